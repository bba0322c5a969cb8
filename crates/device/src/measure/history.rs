//! A run's history over time, in bounded memory: instructions issued, and one SM's warp states.

use std::ops::Range;

use warpwright_rtl::Config;

use super::warp_monitor::{Change, Owner, WarpChange, WarpState};

const MAX_INTERVALS: usize = 8192;
/// The most state changes logged for a partition: a few thousand cycles of a busy one.
const MOST_CHANGES: usize = 40_000;

/// Which SM's warps to log, and from which cycle.
#[derive(Clone, Copy)]
pub struct WarpLogOptions {
    pub sm: usize,
    pub from: u64,
}

#[derive(Default)]
pub struct History {
    pub ipc: IpcSeries,
    pub sm: usize,
    pub from: u64,
    pub partitions: Vec<WarpLog>,
}

impl History {
    pub fn new(WarpLogOptions { sm, from }: WarpLogOptions, config: &Config, window: u64) -> Self {
        let log = |_| WarpLog {
            from,
            slots: vec![SlotLog::default(); config.warps],
            count: 0,
            full_at: None,
        };
        Self {
            ipc: IpcSeries::new(window),
            sm,
            from,
            partitions: (0..config.partitions).map(log).collect(),
        }
    }
}

/// Instructions issued in intervals of equal length. The length doubles when there are too many.
#[derive(Default)]
pub struct IpcSeries {
    length: u64,
    /// The index and instruction count of each interval in which anything issued.
    issued: Vec<(u64, u64)>,
}

impl IpcSeries {
    pub fn new(length: u64) -> Self {
        Self { length, issued: Vec::new() }
    }

    pub fn add(&mut self, cycle: u64, issued: u64) {
        match self.issued.last_mut() {
            Some((last, total)) if *last == cycle / self.length => *total += issued,
            _ if issued > 0 => self.issued.push((cycle / self.length, issued)),
            _ => {}
        }
        if self.issued.len() > MAX_INTERVALS {
            let old = std::mem::replace(self, Self::new(2 * self.length));
            old.issued.iter().for_each(|&(number, issued)| self.add(number * old.length, issued));
        }
    }

    /// The start, end and instruction count of each interval, in a run of length `cycles`.
    pub fn intervals(&self, cycles: u64) -> impl Iterator<Item = [u64; 3]> {
        self.issued.iter().map(move |&(number, issued)| {
            let start = number * self.length;
            [start, cycles.clamp(start + 1, start + self.length), issued]
        })
    }
}

/// The values that something has had, each with its first cycle. `None` is an empty slot.
type Changes<T> = Vec<(u64, Option<T>)>;

#[derive(Clone, Default)]
struct SlotLog {
    states: Changes<WarpState>,
    owners: Changes<Owner>,
}

/// Each change in a partition's warp slots.
pub struct WarpLog {
    from: u64,
    slots: Vec<SlotLog>,
    count: usize,
    /// The cycle in which the log filled. After it, only the end of each current state is logged.
    pub full_at: Option<u64>,
}

fn is_open<T>(changes: &Changes<T>, full_at: Option<u64>) -> bool {
    full_at.is_none_or(|full_at| changes.last().is_some_and(|it| it.0 < full_at && it.1.is_some()))
}

impl WarpLog {
    /// Returns whether later changes are of any use.
    pub fn add(&mut self, changes: &[WarpChange]) -> bool {
        for &WarpChange { cycle, slot, ref change, .. } in changes {
            if self.count >= MOST_CHANGES {
                self.full_at.get_or_insert(cycle);
            }
            let SlotLog { states, owners } = &mut self.slots[slot];
            // Of the changes up to `from` only the last counts, with its own cycle.
            let kept = if cycle <= self.from { 0 } else { usize::MAX };
            match change {
                &Change::State(state) if is_open(states, self.full_at) => {
                    states.truncate(kept);
                    states.push((cycle, state));
                    self.count += usize::from(cycle > self.from);
                }
                Change::Owner(owner) if is_open(owners, self.full_at) => {
                    owners.truncate(kept);
                    owners.push((cycle, owner.clone()));
                }
                _ => {}
            }
        }
        self.slots.iter().any(|it| is_open(&it.states, self.full_at))
    }

    pub fn had_warps(&self) -> bool {
        self.slots.iter().any(|it| !it.states.is_empty())
    }

    /// The states of a warp slot that overlap `shown`, each with its full range of cycles in a run
    /// of length `cycles`. `shown` must end by [`Self::full_at`].
    pub fn states(
        &self,
        slot: usize,
        cycles: u64,
        shown: &Range<u64>,
    ) -> Vec<(Range<u64>, &WarpState)> {
        intervals(&self.slots[slot].states, cycles, shown)
    }

    /// As [`Self::states`], for the warps that the slot has held.
    pub fn owners(
        &self,
        slot: usize,
        cycles: u64,
        shown: &Range<u64>,
    ) -> Vec<(Range<u64>, &Owner)> {
        intervals(&self.slots[slot].owners, cycles, shown)
    }
}

fn intervals<'a, T>(
    changes: &'a Changes<T>,
    cycles: u64,
    shown: &Range<u64>,
) -> Vec<(Range<u64>, &'a T)> {
    let ends = changes.iter().skip(1).map(|it| it.0).chain([cycles]);
    let interval = |((start, value), end): (&'a (u64, Option<T>), u64)| {
        let is_shown = shown.start.max(*start) < end.min(shown.end);
        Some((*start..end.min(cycles), value.as_ref()?)).filter(|_| is_shown)
    };
    changes.iter().zip(ends).filter_map(interval).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ipc_series_keeps_every_instruction_in_bounded_memory() {
        let mut ipc = IpcSeries::new(10);
        (0..100_000).for_each(|window| ipc.add(10 * window + 9, window % 3));
        let intervals: Vec<_> = ipc.intervals(1_000_000).collect();
        assert_eq!(intervals.len(), 6250);
        assert_eq!(intervals.iter().map(|it| it[2]).sum::<u64>(), 99_999);
        assert!(intervals.windows(2).all(|pair| pair[0][1] == pair[1][0]));
    }
}
