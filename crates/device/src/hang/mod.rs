//! Hang detection: finds that a time-slice group (TSG) can never end.
//!
//! Checking, tracing and the JIT each add steps in which only their own state changes, and so add
//! windows that the same run would otherwise skip. No verdict here may depend on those windows.

mod delay;
mod places;
mod spin;
mod warps;

pub use spin::SpinDetector;
pub use warps::Waiter;

use self::warps::{STARVING_CYCLES, residents, waiters};
use crate::sm::Sm;
use crate::{Device, HwContext, OpId, TsgId};

/// Spin detection starts after this many cycles with no launch, exit or change to memory.
const NO_PROGRESS_CYCLES: u64 = 2048;

/// Spin detection costs time and memory, and a single SM that is not stuck rules out a hang.
const MOST_WATCHED_SMS: usize = 16;

/// A TSG, and the cycle since which it has made no progress.
pub type NoProgressInterval = (TsgId, u64);

/// A TSG none of whose warps can ever make progress.
pub struct Hang {
    pub tsg: TsgId,
    pub waiters: Vec<Waiter>,
}

/// The state of hang detection for one hardware context.
#[derive(Default)]
pub struct HangDetector {
    front_end_progress: u64,
    /// The later of `last_progress` and the last change that another GPU may have made to memory.
    no_progress_since: u64,
    last_progress: u64,
    is_watching: bool,
    /// At the last look, no warp could go on unless memory changed.
    is_stuck: bool,
    is_hung: bool,
}

impl HangDetector {
    fn restart(&mut self, now: u64, sms: &mut [Sm]) {
        (self.no_progress_since, self.is_stuck) = (now, false);
        if std::mem::take(&mut self.is_watching) {
            for sm in sms {
                sm.watched = None;
            }
        }
    }
}

/// The cycle in which each warp slot last issued.
fn last_issues(sms: &[Sm]) -> impl Iterator<Item = u64> {
    let warps = sms
        .iter()
        .flat_map(|sm| sm.partitions.iter().flat_map(|it| &it.warps[..sm.warp_slots_used]));
    warps.map(|warp| warp.last_issue)
}

impl Device {
    /// Examines an instance after each window. If its current TSG has long made no progress, returns
    /// that TSG and its kernels on the SMs.
    pub fn stuck_kernels(&mut self, instance: usize) -> Option<(TsgId, Vec<OpId>)> {
        let (tsg, env, now) = (self.current_tsg(instance), &self.env, self.now);
        let front_end = &mut self.front_ends[instance];
        let (own, context) = (&front_end.sms, &mut front_end.contexts[front_end.runlist.current]);
        let active = self.active.iter().filter(|sm| own.contains(sm));
        let progress: u64 = active.map(|&sm| std::mem::take(&mut self.sms[sm].progress)).sum();
        let sms = &mut self.sms[own.clone()];

        let detector = &mut context.hang_detector;
        let was = std::mem::replace(&mut detector.front_end_progress, context.progress);
        if progress > 0 || was != context.progress {
            detector.last_progress = now;
            detector.restart(now, sms);
        }
        let is_settled =
            |sm: &Sm| sm.switching.is_fully_resident && sm.async_ops.is_changing_until < now;
        // Only a window in which a warp has issued, or one long after the last issue, is sure to
        // be run with and without the options that observe.
        let window = u64::from(env.chip.link_latency);
        let is_due = || {
            last_issues(sms).any(|cycle| cycle + window >= now)
                || last_issues(sms).all(|cycle| cycle + STARVING_CYCLES <= now)
        };
        let is_stuck = !detector.is_hung
            && now - detector.no_progress_since >= NO_PROGRESS_CYCLES
            && context.jobs == 0
            && sms.iter().all(is_settled)
            && is_due();
        is_stuck.then(|| (tsg, sms.iter().flat_map(Sm::residents).collect()))
    }

    /// Whether a context may yet change memory of its own accord.
    pub fn may_progress(&self, HwContext { instance, index }: HwContext) -> bool {
        let context = &self.front_ends[instance].contexts[index];
        let has_kernel = self
            .env
            .grids
            .values()
            .any(|it| it.tsg == self.front_ends[instance].runlist.tsg(index));
        context.jobs > 0 || has_kernel && !context.hang_detector.is_stuck
    }

    /// The end of the last window in which a context made progress.
    pub fn last_progress(&self, HwContext { instance, index }: HwContext) -> u64 {
        self.front_ends[instance].contexts[index].hang_detector.last_progress
    }

    /// Starts an instance's search for a hang afresh, if it began before `cycle`. Returns whether so.
    pub fn restarts_hang_search(&mut self, instance: usize, cycle: u64) -> bool {
        let front_end = &mut self.front_ends[instance];
        let detector = &mut front_end.contexts[front_end.runlist.current].hang_detector;
        let is_stale = detector.no_progress_since < cycle;
        if is_stale {
            detector.restart(cycle, &mut self.sms[front_end.sms.clone()]);
        }
        is_stale
    }

    /// Watches the warps of [`Self::stuck_kernels`], which the host cannot release. Returns their
    /// TSG, once only, if none of them can ever make progress and no watchdog will reset it.
    /// `is_alone` says that no other GPU can release them either.
    pub fn detect_hang(&mut self, instance: usize, is_alone: bool) -> Option<Hang> {
        let (tsg, env, now) = (self.current_tsg(instance), &self.env, self.now);
        let front_end = &mut self.front_ends[instance];
        let detector = &mut front_end.contexts[front_end.runlist.current].hang_detector;
        let own = front_end.sms.clone();
        let (sms, domains) = (&mut self.sms[own.clone()], &self.simulator.domains()[1..][own]);
        let interval = Some((tsg, detector.no_progress_since));
        let (mut sms_not_stuck, mut any_warp) = (0, false);
        detector.is_watching = true;
        for (sm, domain) in sms.iter_mut().zip(domains) {
            let was_watched = std::mem::replace(&mut sm.watched, interval) == interval;
            let warps: Vec<_> = residents(env, sm, domain, now).collect();
            any_warp |= !warps.is_empty();
            let is_stuck = warps.iter().all(|warp| warp.is_stuck(&warps));
            sms_not_stuck += usize::from(!is_stuck || !was_watched && !warps.is_empty());
            if sms_not_stuck == MOST_WATCHED_SMS {
                break;
            }
        }
        detector.is_stuck = any_warp && sms_not_stuck == 0;
        detector.is_hung = detector.is_stuck && is_alone;
        if !detector.is_hung {
            return None;
        }
        // The hung warps need no more simulation, so time can leap to the next event.
        for sm in sms.iter_mut() {
            sm.withhold_fetches(tsg);
        }
        let has_watchdog = self.simulator.domains()[0].get(front_end.runlist.watchdog_armed) != 0;
        (!has_watchdog).then(|| Hang { tsg, waiters: waiters(env, sms, domains, now) })
    }

    /// Whether a context has a kernel that will never get the SMs, because the runlist chooses only
    /// among contexts that hang.
    pub fn is_starved(&self, HwContext { instance, index }: HwContext) -> bool {
        let (front_end, domain) = (&self.front_ends[instance], &self.simulator.domains()[0]);
        let contenders = domain.get(front_end.runlist.contenders);
        let mut contexts = front_end.contexts.iter().enumerate();
        contenders != 0
            && domain.get(front_end.runlist.watchdog_armed) == 0
            && contexts.all(|(index, it)| contenders >> index & 1 == 0 || it.hang_detector.is_hung)
            && domain.get(front_end.runlist.passed_over) >> index & 1 == 1
    }

    /// What every resident warp waits for in cycle `now`.
    pub fn waiters(&self, now: u64) -> Vec<Waiter> {
        waiters(&self.env, &self.sms, &self.simulator.domains()[1..], now)
    }

    /// The last cycle in which a warp issued, a block left an SM or a context switch ended.
    pub fn last_activity(&self) -> u64 {
        let switches = self.front_ends.iter().map(|it| it.runlist.last_switch);
        last_issues(&self.sms).chain(switches).fold(self.last_span_end, u64::max)
    }
}
