//! The engines: each takes as long over its job as that needs, and a copy moves its data as it goes.

use std::ops::Range;

use warpwright_hdl::sim::NEVER;

use crate::lanes::GlobalMemory;
use crate::memory::L2;
use crate::plan::{Job, Plan};

struct Running<'a> {
    job: &'a Job,
    engine: usize,
    cycles: Range<u64>,
    moved: u64,
}

impl Running<'_> {
    fn bytes_by(&self, cycle: u64) -> u64 {
        let Range { start, end } = self.cycles;
        let elapsed = u128::from(cycle.clamp(start, end) - start);
        (u128::from(self.job.bytes) * elapsed / u128::from(end - start)) as u64
    }

    fn move_until(&mut self, cycle: u64, memory: &mut GlobalMemory) {
        let (before, after) = (self.moved, self.bytes_by(cycle));
        if let Some([to, from]) = self.job.route {
            memory.copy(to + before, from + before, (after - before) as usize);
        }
        self.moved = after;
    }
}

pub struct Engines<'a> {
    plan: &'a Plan,
    running: Vec<Running<'a>>,
    /// Copies within the device take turns at its memory.
    device_free_at: u64,
}

impl<'a> Engines<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, running: Vec::new(), device_free_at: 0 }
    }

    pub fn are_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn next_event(&self) -> u64 {
        self.running.iter().map(|it| it.cycles.end).min().unwrap_or(NEVER)
    }

    /// Returns the cycle in which it will be done.
    pub fn start(&mut self, op: usize, engine: usize, now: u64) -> u64 {
        let job = self.plan.job(op).expect("only a job gets an engine");
        let duration = self.plan.duration(op);
        let takes_turn = job.is_within_device && duration.is_none();
        let start = if takes_turn { now.max(self.device_free_at) } else { now };
        let end = start.saturating_add(duration.unwrap_or(job.cycles).max(1)).min(NEVER - 1);
        if takes_turn {
            self.device_free_at = end;
        }
        self.running.push(Running { job, engine, cycles: start..end, moved: 0 });
        end
    }

    /// A bit for each engine that is done in cycle `now`.
    pub fn done(&mut self, now: u64, memory: &mut GlobalMemory) -> u64 {
        let done = self.running.extract_if(.., |it| it.cycles.end <= now).map(|mut it| {
            it.move_until(now, memory);
            1 << it.engine
        });
        done.sum()
    }

    /// Moves what is due by the end of `window`, and takes the bandwidth that this window needs.
    pub fn work(&mut self, window: Range<u64>, memory: &mut GlobalMemory, l2: &mut L2) {
        for it in &mut self.running {
            it.move_until(window.end, memory);
            let passes = 1 + u64::from(it.job.is_within_device);
            l2.share_dram(passes * (it.moved - it.bytes_by(window.start)), &window);
        }
    }
}
