//! Monitors the grid scheduler's pending queue, to report what each kernel waited for there.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpwright_chip::occupancy::Limiter;
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, Simulator, Slot};
use warpwright_rtl::front_end::hw_context::HostPorts;
use warpwright_rtl::front_end::hw_context::block_dispatcher::Shortage;

use super::FRONT_END_LATENCY;
use crate::wiring::slots;
use crate::{Event, Grid, GridStall, OpId, SmMask};

/// A kernel with blocks left to place.
struct Waiting {
    grid: Grid,
    /// The cycle up to which the kernel's waits have been reported.
    since: u64,
    placed: u32,
    /// What the kernel lacked when it last found no room.
    lacked: Option<GridStall>,
}

/// A kernel that became the head of the pending queue.
struct Head {
    since: u64,
    op: OpId,
    mask: SmMask,
}

/// Whether a context has the SMs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Residency {
    Running,
    Stopping,
    SwitchedOut,
}

/// How far a kernel has come in the grid scheduler.
#[derive(Clone, Copy, PartialEq)]
pub struct Placement {
    pub placed: u32,
    /// What its next block waits for or, once all are placed, what keeps them from running.
    pub stall: Option<GridStall>,
}

pub struct GridQueueMonitor {
    sms: usize,
    placed: Slot,
    stalled: Slot,
    short_of: Shortage<Slot>,
    /// The context's residency, and the cycle in which that last changed.
    residency: (Residency, u64),
    /// The kernels that have placed a block and not finished, with their names.
    begun: BTreeMap<OpId, Arc<str>>,
    waiting: FxHashMap<OpId, Waiting>,
    head: Option<OpId>,
    /// The heads that a waiting kernel may yet report having waited for, oldest first.
    heads: VecDeque<Head>,
    /// What the head lacks, if the dispatcher has stalled.
    lack: Option<GridStall>,
}

impl GridQueueMonitor {
    pub fn new(sms: usize, simulator: &Simulator, ports: &HostPorts) -> Self {
        Self {
            sms,
            placed: simulator.slot(ports.placed),
            stalled: simulator.slot(ports.stalled),
            short_of: slots(simulator, ports.short_of),
            residency: (Residency::SwitchedOut, 0),
            begun: BTreeMap::new(),
            waiting: FxHashMap::default(),
            head: None,
            heads: VecDeque::new(),
            lack: None,
        }
    }

    pub fn join(&mut self, grid: &Grid, now: u64) {
        let waiting = Waiting { grid: grid.clone(), since: now, placed: 0, lacked: None };
        self.waiting.insert(grid.op, waiting);
    }

    pub fn leave(&mut self, op: OpId) {
        self.begun.remove(&op);
    }

    /// The names of the kernels that have placed a block and not finished.
    pub fn begun(&self) -> Vec<Arc<str>> {
        self.begun.values().cloned().collect()
    }

    /// `None` unless the kernel is in this context's pending queue, or has left it and not finished.
    pub fn placement(&self, grid: &Grid) -> Option<Placement> {
        let waiting = self.waiting.get(&grid.op);
        let placed =
            waiting.map(|it| it.placed).or(self.begun.get(&grid.op).map(|_| grid.blocks))?;
        let stall = match self.residency.0 {
            Residency::SwitchedOut => Some(GridStall::Context),
            _ if waiting.is_none() => None,
            Residency::Stopping if placed == 0 || self.lack.is_none() => Some(GridStall::Context),
            _ if self.head != Some(grid.op) => Some(GridStall::KernelAhead(self.head)),
            _ => self.lack,
        };
        Some(Placement { placed, stall })
    }

    /// Samples the context after a step that left `head` at the head of the queue. Returns whether
    /// a block was placed.
    ///
    /// Checking properties adds steps in which nothing else changes, so no figure may depend on how
    /// often this is called.
    pub fn observe(
        &mut self,
        domain: &Domain,
        head: Option<&Grid>,
        residency: Residency,
        events: &mut Vec<Event>,
    ) -> bool {
        let now = domain.now();
        // A wait for the context is reported all at once, when the residency changes.
        let has_sms = self.residency.0 != Residency::SwitchedOut;
        if let Some(op) = self.head.filter(|_| has_sms) {
            self.account(op, now, events);
        }
        if residency != self.residency.0 {
            self.change_residency(residency, now, events);
        }
        if head.map(|grid| grid.op) != self.head {
            match head {
                Some(grid) => {
                    if has_sms {
                        self.account(grid.op, now, events);
                    }
                    self.push_head(Head { since: now, op: grid.op, mask: grid.mask.clone() });
                }
                None => self.heads.clear(),
            }
            self.head = head.map(|grid| grid.op);
        }
        let is_stalled = domain.get(self.stalled) != 0;
        self.lack = head.filter(|_| is_stalled).map(|grid| self.lack_of(grid, domain));
        let Some(grid) = head else { return false };
        let has_placed = domain.get(self.placed) != 0;
        if let Some(waiting) = self.waiting.get_mut(&grid.op) {
            waiting.lacked = self.lack.or(waiting.lacked);
            waiting.placed += u32::from(has_placed);
            if has_placed && waiting.placed == 1 {
                self.begun.insert(grid.op, grid.launch.name.clone());
            }
            if waiting.placed == grid.blocks {
                self.waiting.remove(&grid.op);
            }
        }
        has_placed
    }

    fn push_head(&mut self, head: Head) {
        self.heads.push_back(head);
        let earliest = self.waiting.values().map(|it| it.since).min().unwrap_or(u64::MAX);
        while self.heads.get(1).is_some_and(|next| next.since <= earliest) {
            self.heads.pop_front();
        }
    }

    /// While a context is switched out, all its kernels wait for it, wherever they are in the
    /// queue.
    fn change_residency(&mut self, residency: Residency, now: u64, events: &mut Vec<Event>) {
        for op in Vec::from_iter(self.waiting.keys().copied()) {
            self.account(op, now, events);
        }
        if let (Residency::SwitchedOut, since) =
            std::mem::replace(&mut self.residency, (residency, now))
        {
            for &op in self.begun.keys().filter(|op| !self.waiting.contains_key(op)) {
                let (stall, cycles) = (GridStall::Context, now - since);
                events.push(Event::Stalled { op, stall, had_started: true, cycles });
            }
        }
    }

    /// Reports the last waits of a context that stops in cycle `end` with kernels still pending.
    pub fn stop(&mut self, end: u64, events: &mut Vec<Event>) {
        self.change_residency(Residency::SwitchedOut, end.max(self.residency.1), events);
        self.waiting.clear();
        self.begun.clear();
    }

    fn account(&mut self, op: OpId, now: u64, events: &mut Vec<Event>) {
        let Some(Waiting { grid, since, placed, lacked }) = self.waiting.get_mut(&op) else {
            return;
        };
        let (since, had_started) = (std::mem::replace(since, now), *placed > 0);
        let mut wait = |stall, cycles| {
            events.extend((cycles > 0).then_some(Event::Stalled { op, stall, had_started, cycles }))
        };
        // The dispatcher stalls only on a kernel that the runlist lets it place.
        let goes_on = had_started && self.head == Some(op) && self.lack.is_some();
        let is_held_back = self.residency.0 == Residency::Stopping && !goes_on;
        if self.residency.0 == Residency::SwitchedOut || is_held_back {
            // The runlist takes a moment to notice a kernel on an idle chip.
            let (cycles, is_first) = (now.saturating_sub(since), self.residency.1 == 0);
            if !is_first || cycles > FRONT_END_LATENCY {
                wait(GridStall::Context, cycles);
            }
        } else if self.head != Some(op) {
            let first = self.heads.partition_point(|it| it.since <= since).saturating_sub(1);
            let ends = self.heads.range(first..).skip(1).map(|it| it.since).chain([now]);
            for (head, end) in self.heads.range(first..).zip(ends) {
                let cycles = end.saturating_sub(head.since.max(since));
                if cycles > FRONT_END_LATENCY && head.op != op {
                    let own = lacked.filter(|_| grid.mask.is_disjoint(&head.mask, self.sms));
                    wait(own.unwrap_or(GridStall::KernelAhead(Some(head.op))), cycles);
                }
            }
        } else if let Some(lack) = self.lack {
            wait(lack, now.saturating_sub(since));
        }
    }

    /// The resource that the dispatcher finds the most of the kernel's SMs short of.
    fn lack_of(&self, grid: &Grid, domain: &Domain) -> GridStall {
        let count = |sms: &dyn Fn(usize) -> u64| -> usize {
            let within = |word| (sms(word) & !grid.mask.excluded(word)).count_ones() as usize;
            (0..self.sms.div_ceil(64)).map(within).sum()
        };
        let Shortage { warps, threads, registers, shared, blocks } =
            self.short_of.map(|_, slot| domain.words(slot));
        let shortages = [
            (Limiter::Blocks, blocks),
            (Limiter::Shared, shared),
            (Limiter::Registers, registers),
            (Limiter::Threads, threads),
            (Limiter::Warps, warps),
        ];
        let full = count(&|word| shortages.iter().fold(0, |any, (_, sms)| any | sms[word]));
        if full < grid.mask.count(self.sms) {
            // Unless the kernel needs room for several blocks at once, the free room is on SMs that
            // a kernel ahead waits for.
            let needs_more = grid.launch.is_cooperative || grid.launch.cluster_blocks() > 0;
            return if needs_more { GridStall::RoomForAll } else { GridStall::KernelAhead(None) };
        }
        let most = shortages.into_iter().max_by_key(|(_, sms)| count(&|word| sms[word]));
        GridStall::Resource(most.expect("there are resources").0)
    }
}
