//! One runlist's ports: writes its entries, and reports each time slice and switch.

use warpwright_chip::Chip;
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, Simulator, Slot};
use warpwright_io::time::Time;
use warpwright_rtl::front_end::runlist::{
    Cause, DriverPorts, Phase, Reservation, RunlistEntry, RunlistTimings,
};
use warpwright_rtl::messages::DURATION;

use super::grid_queue::Residency;
use crate::sm::Burst;
use crate::wiring::slots;
use crate::{Event, Observation, Switch, TimeSlice, Tsg, TsgId};

const LONGEST: u64 = (1 << DURATION.width()) - 1;

pub struct Runlist {
    entries: Vec<RunlistEntry<Slot>>,
    /// Empty unless the policy reads them.
    reservations: Vec<Reservation<Slot>>,
    /// The phase, the current context, the cause of a switch and the mask of dead contexts.
    wires: [Slot; 4],
    pub contenders: Slot,
    pub passed_over: Slot,
    pub watchdog_armed: Slot,
    /// By hardware context: the time-slice group (TSG) that was last bound to it.
    tsgs: Vec<TsgId>,
    phase: u64,
    /// The hardware context that has the SMs, or is being switched in.
    pub current: usize,
    dead: u64,
    /// The switch in progress.
    pub switch: Option<Switch>,
    /// When the last switch was done.
    pub last_switch: u64,
    /// When the current TSG began to run.
    running_since: Option<u64>,
}

impl Runlist {
    pub fn new(
        chip: &Chip,
        period: Option<u64>,
        simulator: &mut Simulator,
        ports: &DriverPorts,
    ) -> Self {
        let cycles = |time: Time| time.cycles(chip.clock_mhz);
        let timings = RunlistTimings {
            overhead: cycles(chip.switch_overhead),
            watchdog: cycles(chip.watchdog).max((chip.watchdog != Time::ZERO).into()),
            period: period.unwrap_or(0),
        };
        for (slot, value) in slots(simulator, ports.timings).zip(timings).leaves() {
            simulator.domains_mut()[0].set(slot, value.min(LONGEST));
        }
        Self {
            entries: ports.entries.iter().map(|&entry| slots(simulator, entry)).collect(),
            reservations: ports.reservations.iter().map(|&it| slots(simulator, it)).collect(),
            wires: [ports.phase, ports.current, ports.cause, ports.dead]
                .map(|it| simulator.slot(it)),
            contenders: simulator.slot(ports.contenders),
            passed_over: simulator.slot(ports.passed_over),
            watchdog_armed: simulator.slot(ports.watchdog_armed),
            tsgs: vec![0; ports.entries.len()],
            phase: Phase::Idle.into(),
            current: 0,
            dead: 0,
            switch: None,
            last_switch: 0,
            running_since: None,
        }
    }

    pub fn bind(
        &mut self,
        chip: &Chip,
        context: usize,
        tsg: Tsg,
        domain: &mut Domain,
        events: &mut Vec<Event>,
    ) {
        if context == self.current && self.running_since.is_some() {
            self.end_time_slice(domain.now(), events);
            self.running_since = Some(domain.now());
        }
        self.tsgs[context] = tsg.id;
        let entry = RunlistEntry {
            priority: tsg.priority as u64,
            slice: chip.time_slice.cycles(chip.clock_mhz).saturating_mul(tsg.weight.into()),
            is_graphics: tsg.is_graphics.into(),
        };
        self.entries[context]
            .zip(entry)
            .map(|_, (slot, value)| domain.set(slot, value.min(LONGEST)));
        if let Some(ports) = self.reservations.get(context) {
            let [budget, period] = tsg.reservation;
            let values = Reservation { deadline: LONGEST, budget, period };
            ports.zip(values).map(|_, (slot, value)| domain.set(slot, value.min(LONGEST)));
        }
    }

    /// Tells a policy that reads deadlines of the earliest one in a context.
    pub fn set_deadline(
        &self,
        context: usize,
        earliest: impl FnOnce() -> Option<u64>,
        domain: &mut Domain,
    ) {
        if let Some(ports) = self.reservations.get(context) {
            let deadline = earliest().map_or(LONGEST, |it| it.min(LONGEST - 1));
            if domain.get(ports.deadline) != deadline {
                domain.set(ports.deadline, deadline);
            }
        }
    }

    pub fn tsg(&self, context: usize) -> TsgId {
        self.tsgs[context]
    }

    fn is(&self, phase: Phase) -> bool {
        self.phase == phase as u64
    }

    pub fn residency(&self, context: usize) -> Residency {
        match self.current == context {
            true if self.is(Phase::Running) => Residency::Running,
            true if self.is(Phase::Stopping) => Residency::Stopping,
            _ => Residency::SwitchedOut,
        }
    }

    /// Samples the runlist after a step. Returns whether the phase changed, and any context that
    /// has just been reset.
    pub fn observe(&mut self, domain: &Domain, events: &mut Vec<Event>) -> (bool, Option<usize>) {
        let ([phase, current, cause, dead], now) =
            (self.wires.map(|it| domain.get(it)), domain.now());
        let (last, was_idle) = (self.current, self.is(Phase::Idle));
        let reset = (std::mem::replace(&mut self.dead, dead) != dead).then_some(last);
        if std::mem::replace(&mut self.phase, phase) == phase {
            return (false, reset);
        }
        self.current = current as usize;
        let from = self.tsgs[last];
        let begun = |cause| Switch {
            from,
            to: from,
            cause,
            request: now,
            stopped: now,
            done: now,
            saved_bytes: 0,
            restored_bytes: 0,
        };
        if self.is(Phase::Stopping) {
            let causes =
                [Cause::NoWork, Cause::Priority, Cause::Slice, Cause::Period, Cause::Reset];
            self.switch = Some(begun(causes[cause as usize]));
        } else if self.is(Phase::Running) {
            if let Some(switch) = self.switch.take() {
                let switch = Switch { to: self.tsgs[self.current], done: now, ..switch };
                events.push(Event::Observed(Observation::Switch(switch)));
                self.last_switch = now;
            }
            self.running_since = Some(now);
        } else if let Some(since) = self.running_since.take() {
            let slice = TimeSlice { tsg: from, cycles: since..now };
            events.push(Event::Observed(Observation::TimeSlice(slice)));
            if let Some(switch) = &mut self.switch {
                switch.stopped = now;
            }
        } else if was_idle {
            self.switch = Some(begun(Cause::Reset));
        }
        if let Some(switch) = self.switch.as_mut().filter(|_| dead >> last & 1 == 1) {
            switch.cause = Cause::Reset;
        }
        (true, reset)
    }

    /// Adds a burst to the bytes of the switch in progress.
    /// Returns whose state the burst moves, and how much of that has moved.
    pub fn count_burst(&mut self, burst: &Burst) -> (TsgId, u64) {
        let switch = self.switch.as_mut().expect("an SM obeys its runlist");
        let (tsg, total) = match burst.is_restored {
            true => (self.tsgs[self.current], &mut switch.restored_bytes),
            false => (switch.from, &mut switch.saved_bytes),
        };
        *total += burst.bytes;
        (tsg, *total)
    }

    /// Reports the current TSG's time slice as ending in cycle `end`.
    pub fn end_time_slice(&mut self, end: u64, events: &mut Vec<Event>) {
        if let Some(since) = self.running_since.take().filter(|&since| since < end) {
            let slice = TimeSlice { tsg: self.tsgs[self.current], cycles: since..end };
            events.push(Event::Observed(Observation::TimeSlice(slice)));
        }
    }
}
