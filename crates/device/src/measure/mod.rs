//! Measurements of the SMs: performance counters, and what an option asks for besides.

pub mod contention;
pub mod history;
pub mod lines;
pub mod perf_counters;
pub mod warp_monitor;

use std::collections::BTreeMap;

use warpwright_memory::L1Counts;

use self::contention::ContentionMeter;
use self::warp_monitor::WarpMonitor;
use crate::sm::Sm;
use crate::{Contention, Device, History, InstructionCounters, OpId, Options, TsgId, WarpChange};

/// What is known only once a run has stopped.
#[derive(Default)]
pub struct Measurements {
    /// Cycles in which an SM held a block, over all SMs.
    pub active_sm_cycles: u128,
    /// By warp slot, over all partitions of all SMs. Slots that were never used are left out.
    pub l1_by_warp: Vec<L1Counts>,
    /// All zeros without [`Options::contention`].
    pub contention: Contention,
    /// Issues and stalls by PC. Empty without [`Options::lines`].
    pub lines: BTreeMap<u32, InstructionCounters>,
    /// Empty without [`Options::follow`].
    pub history: History,
}

/// What a waveform shows besides signals.
#[derive(Default)]
pub struct Traced {
    pub warps: Vec<WarpChange>,
    pub transfers: Vec<Transfer>,
}

/// A burst of a save or a restore.
pub struct Transfer {
    pub cycle: u64,
    pub instance: usize,
    pub tsg: TsgId,
    pub is_restored: bool,
    /// Of the whole save or restore so far.
    pub bytes: u64,
}

impl Device {
    pub(crate) fn start_measuring(&mut self, options: &Options) {
        let config = self.env.config;
        for partition in self.sms.iter_mut().flat_map(|sm| &mut sm.partitions) {
            partition.contention = options.contention.then(|| ContentionMeter::new().into());
            partition.lines = options.lines.then(Box::default);
            partition.is_measured = options.contention || options.lines;
        }
        if let Some(follow) = options.follow {
            self.history = Some(History::new(follow, &config, self.simulator.lookahead()));
            (0..config.partitions).for_each(|partition| _ = self.monitor(follow.sm, partition));
        }
    }

    fn monitor(&mut self, sm: usize, p: usize) -> &mut WarpMonitor {
        let partition = &mut self.sms[sm].partitions[p];
        partition.is_measured = true;
        partition
            .monitor
            .get_or_insert_with(|| WarpMonitor::new(sm, p, self.env.config.warps).into())
    }

    /// Starts to keep a [`Traced`], with the warps of `partitions`, each after its SM.
    pub fn trace(&mut self, partitions: impl IntoIterator<Item = (usize, usize)>) {
        self.traced = Some(Traced::default());
        partitions
            .into_iter()
            .for_each(|(sm, partition)| self.monitor(sm, partition).is_traced = true);
    }

    /// What has happened since the last call.
    pub fn take_traced(&mut self) -> Traced {
        self.traced.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Keeps no more of what [`Self::trace`] asked for.
    pub fn stop_tracing(&mut self) {
        if self.traced.take().is_none() {
            return;
        }
        let followed = self.history.as_ref().map(|it| it.sm);
        for sm in self.sms.iter_mut().filter(|it| Some(it.index) != followed) {
            sm.partitions.iter_mut().for_each(|it| it.monitor = None);
        }
    }

    /// Hands on what the monitors have logged, and drops those that nothing reads any longer.
    pub(crate) fn collect_warp_changes(&mut self) {
        let followed = self.history.as_ref().map(|it| it.sm);
        let sms = if self.traced.is_some() {
            0..self.sms.len()
        } else {
            followed.map_or(0..0, |it| it..it + 1)
        };
        for sm in &mut self.sms[sms] {
            for (p, partition) in sm.partitions.iter_mut().enumerate() {
                let Some(monitor) = &mut partition.monitor else { continue };
                let history = self.history.as_mut().filter(|it| it.sm == sm.index);
                let is_logged = history.is_some_and(|it| it.partitions[p].add(&monitor.changes));
                match self.traced.as_mut().filter(|_| monitor.is_traced) {
                    Some(traced) => traced.warps.append(&mut monitor.changes),
                    None if is_logged => monitor.changes.clear(),
                    None => partition.monitor = None,
                }
            }
        }
    }

    /// Reports the spans, stalls and time slices that are still open, as ending in cycle `end`.
    pub(crate) fn stop_sms_and_front_ends(&mut self, end: u64) {
        for index in 0..self.sms.len() {
            let (sm, domain) = (&mut self.sms[index], &self.simulator.domains()[1 + index]);
            // An SM that did not stop early has run to the end of the window. Its last step does
            // not show that cycle, since checking and tracing add steps.
            let stopped_early =
                domain.failure().is_some() || sm.has_faulted && self.env.stops_at_fault;
            sm.stop(if stopped_early { end } else { end.max(self.now) }, domain);
            self.collect(index);
        }
        self.stop_front_ends(end);
    }

    /// Ends a run in cycle `end`, with the events of all that is still in progress.
    pub fn stop(&mut self, end: u64) -> Measurements {
        self.stop_sms_and_front_ends(end);
        let mut measured = Measurements {
            active_sm_cycles: self.sms.iter().map(|sm| sm.resident_time.cycles).sum(),
            l1_by_warp: self.l1_by_warp(),
            ..Measurements::default()
        };
        for partition in self.sms.iter().flat_map(|sm| &sm.partitions) {
            if let Some(meter) = &partition.contention {
                measured.contention += meter.total;
            }
            for (&pc, &counters) in partition.lines.iter().flat_map(|meter| &meter.by_pc) {
                *measured.lines.entry(pc).or_default() += counters;
            }
        }
        measured.history = self.history.take().unwrap_or_default();
        measured
    }

    fn l1_by_warp(&self) -> Vec<L1Counts> {
        let mut sums = vec![L1Counts::default(); self.warp_slots_used()];
        for partition in
            self.sms.iter().flat_map(|it| it.port.by_warp.chunks(self.env.config.warps))
        {
            sums.iter_mut().zip(partition).for_each(|(sum, &counts)| *sum += counts);
        }
        sums
    }

    /// When the earliest of `op`'s resident blocks started.
    pub fn resident_since(&self, op: OpId) -> Option<u64> {
        self.sms.iter().filter_map(|sm: &Sm| sm.resident_since(op)).min()
    }

    /// Whether an SM has ever been halted for a context switch.
    pub fn has_halted_an_sm(&self) -> bool {
        self.sms.iter().any(|sm| sm.switching.halted_at > 0)
    }

    /// The most warp slots that any partition has used.
    pub fn warp_slots_used(&self) -> usize {
        self.sms.iter().map(|sm| sm.warp_slots_used).max().unwrap_or(0)
    }
}
