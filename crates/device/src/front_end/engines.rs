//! The copy and fixed-function engines: times each job, and moves a copy's data as it progresses.
//!
//! Copies that need more bandwidth than their link or DRAM has share it in proportion.

use std::sync::Arc;

use warpwright_hdl::sim::NEVER;
use warpwright_isa::address_space::GlobalMemory;

use crate::{Channel, Event, Job, JobRun, OpId};

/// Work is counted in cycles at full speed, with this many bits after the point.
const FRACTION_BITS: u32 = 20;
const FULL_SPEED: u128 = 1 << FRACTION_BITS;

struct Running {
    job: Arc<Job>,
    op: OpId,
    instance: usize,
    engine: usize,
    /// `None` if the job has a fixed duration.
    channel: Option<Channel>,
    work: u128,
    /// The work done by cycle `since`.
    done: u128,
    since: u64,
    /// The work done in each cycle from `since` on.
    speed: u128,
    end: u64,
    moved: u64,
}

impl Running {
    fn done_by(&self, cycle: u64) -> u128 {
        (self.done + self.speed * u128::from(cycle - self.since)).min(self.work)
    }

    fn move_until(&mut self, cycle: u64, memory: &mut GlobalMemory) {
        let after = (u128::from(self.job.bytes) * self.done_by(cycle) / self.work) as u64;
        if let Some(route) = &self.job.route {
            route.transfer(self.moved..after, memory);
        }
        self.moved = after;
    }
}

#[derive(Default)]
pub struct Engines {
    running: Vec<Running>,
}

impl Engines {
    /// Reports the jobs in progress as cut short in cycle `end`.
    pub fn stop(&mut self, end: u64) -> impl Iterator<Item = Event> {
        self.running.drain(..).map(move |it| Event::EngineDone { op: it.op, cycle: end })
    }

    pub fn next_event(&self) -> u64 {
        self.running.iter().map(|it| it.end).min().unwrap_or(NEVER)
    }

    /// `engine` is counted within `instance`.
    pub fn start(&mut self, run: JobRun, instance: usize, engine: usize, now: u64) {
        let JobRun { op, job, cycles } = run;
        let channel = job.channel.filter(|_| !job.is_timed);
        let work = u128::from(cycles.max(1)) << FRACTION_BITS;
        self.running.push(Running {
            job,
            op,
            instance,
            engine,
            channel,
            work,
            done: 0,
            since: now,
            speed: 0,
            end: NEVER,
            moved: 0,
        });
        self.share_bandwidth(now);
    }

    fn share_bandwidth(&mut self, now: u64) {
        let loads: Vec<_> = self.running.iter().map(|it| (it.channel, it.job.gb_per_s)).collect();
        for it in &mut self.running {
            let sharers =
                loads.iter().filter(|other| it.channel.is_some() && other.0 == it.channel);
            let wanted: u128 = sharers.map(|other| u128::from(other.1)).sum();
            let speed = (FULL_SPEED * u128::from(it.job.channel_gb_per_s)).checked_div(wanted);
            let speed = speed.unwrap_or(FULL_SPEED).clamp(1, FULL_SPEED);
            (it.done, it.since, it.speed) = (it.done_by(now), now, speed);
            it.end = (u128::from(now) + (it.work - it.done).div_ceil(speed)).min((NEVER - 1).into())
                as u64;
        }
    }

    /// Calls `ended` with the op, instance and engine of each job that is done in cycle `now`.
    pub fn finish(
        &mut self,
        now: u64,
        memory: &mut GlobalMemory,
        mut ended: impl FnMut(OpId, usize, usize),
    ) {
        let done = self.running.extract_if(.., |it| it.end <= now).map(|mut it| {
            it.move_until(now, memory);
            ended(it.op, it.instance, it.engine);
        });
        if done.count() > 0 {
            self.share_bandwidth(now);
        }
    }

    pub fn move_until(&mut self, cycle: u64, memory: &mut GlobalMemory) {
        self.running.iter_mut().for_each(|it| it.move_until(cycle, memory));
    }

    /// The bytes that copies take from an instance's DRAM in `cycles`, at their present speeds.
    pub fn dram_bytes(&self, instance: usize, cycles: u64) -> u64 {
        let bytes = |it: &Running| {
            let passes = u128::from(it.job.dram_passes);
            (passes * u128::from(it.job.bytes) * it.speed * u128::from(cycles) / it.work) as u64
        };
        self.running
            .iter()
            .filter(|it| it.instance == instance)
            .map(bytes)
            .fold(0, u64::saturating_add)
    }
}
