//! What an op waited for, worked out from when things happened.
//!
//! Where two causes overlap, the time goes to the cause that would have delayed the op anyway.

use warpwright_chip::Chip;
use warpwright_chip::occupancy::Limiter;
use warpwright_device::{FRONT_END_LATENCY, GridStall, OpId, Work};
use warpwright_hdl::sim::NEVER;

use crate::streams::{Command, Stream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Lock,
    LaunchOverhead,
    FullQueue,
    Stream,
    Event,
    Host,
    DefaultStream,
    Graph,
    KernelGap,
    SharedQueue,
    KernelLimit,
    KernelAhead,
    Resource(Limiter),
    RoomForAll,
    Engine,
    Context,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::LaunchOverhead => "launch_overhead",
            Self::FullQueue => "full_queue",
            Self::Stream => "stream",
            Self::Event => "event",
            Self::Host => "host",
            Self::DefaultStream => "default_stream",
            Self::Graph => "graph",
            Self::KernelGap => "kernel_gap",
            Self::SharedQueue => "shared_queue",
            Self::KernelLimit => "kernel_limit",
            Self::KernelAhead => "kernel_ahead",
            Self::Resource(limiter) => limiter.name(),
            Self::RoomForAll => "room_for_all",
            Self::Engine => "engine",
            Self::Context => "context",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub reason: Reason,
    /// The op that was waited for.
    pub on: Option<OpId>,
    /// Some of the waiting op's blocks had already been placed.
    pub had_started: bool,
    pub cycles: u64,
}

impl Wait {
    pub(crate) fn of(stall: GridStall, had_started: bool, cycles: u64) -> Self {
        let (reason, on) = match stall {
            GridStall::KernelAhead(on) => (Reason::KernelAhead, on),
            GridStall::Resource(limiter) => (Reason::Resource(limiter), None),
            GridStall::RoomForAll => (Reason::RoomForAll, None),
            GridStall::Context => (Reason::Context, None),
        };
        Self { reason, on, had_started, cycles }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Waits(pub Vec<Wait>);

impl Waits {
    pub fn add(&mut self, wait: Wait) {
        let key = |it: &Wait| (it.reason, it.on, it.had_started);
        match self.0.iter_mut().rev().take(8).find(|known| key(known) == key(&wait)) {
            Some(known) => known.cycles += wait.cycles,
            None => self.0.extend(Some(wait).filter(|wait| wait.cycles > 0)),
        }
    }
}

/// The waits of a stream's command `index`, from its call until it left its queue or until `end`.
pub(crate) fn in_queue(chip: &Chip, stream: &Stream, index: usize, end: u64) -> Waits {
    let mut waits = Waits::default();
    for_each_wait(chip, stream, index, end, |_, wait| waits.add(wait));
    waits
}

/// As [`in_queue`], but calls `take` with each wait in order, after its first cycle.
pub(crate) fn for_each_wait(
    chip: &Chip,
    stream: &Stream,
    index: usize,
    end: u64,
    mut take: impl FnMut(u64, Wait),
) {
    let command = &stream.commands[index];
    let (own, arrives) = (&*command.progress, command.submission.arrives);
    // A kernel or job inherits the waits of the markers just before it, such as for an event.
    let is_part =
        |other: &&Command| other.progress.op == own.op || other.is_marker() && !command.is_marker();
    let first = index + 1 - stream.commands.range(..=index).rev().take_while(is_part).count();
    let parts = || stream.commands.range(first..=index);
    let forgotten = if first == 0 && !command.is_marker() { stream.earlier_markers } else { 0 };

    let mut reached = command.submission.called;
    let mut wait = |reason: Option<Reason>, on: Option<OpId>, until: u64, least: u64| {
        let cycles = until.min(end).saturating_sub(reached);
        reached += cycles;
        if let Some(reason) = reason.filter(|_| cycles > least) {
            take(reached - cycles, Wait { reason, on, had_started: false, cycles });
        }
    };
    wait(Some(Reason::LaunchOverhead), None, arrives, 0);
    wait(Some(Reason::Context), None, command.bound, 0);
    let queued = own.queued_at();
    match parts().any(|part| part.progress.op == own.op && part.was_refused) {
        true => wait(Some(Reason::FullQueue), None, queued, 0),
        false => wait(None, None, queued.min(arrives.saturating_add(FRONT_END_LATENCY)), 0),
    }
    let before = first.checked_sub(1).map(|before| &stream.commands[before].progress);
    if let Some(before) = before {
        let reason = if own.is_node && before.is_node { Reason::Graph } else { Reason::Stream };
        wait(Some(reason), Some(before.op), before.finished_at(), 0);
    }
    for it in parts().filter_map(|part| part.dependency.as_ref()) {
        wait(it.reason, it.first.tsg.map(|_| it.first.op), it.met_at(), 0);
    }
    let awaited = parts().filter_map(|part| Some(&part.dependency.as_ref()?.first));
    for kernel in before.into_iter().chain(awaited).filter(|it| it.finished_at() != NEVER) {
        let flushed = kernel.finished_at() + kernel.gap;
        wait(Some(Reason::KernelGap), Some(kernel.op), flushed, FRONT_END_LATENCY);
    }
    // Any other time before the queue was spent behind a refused command, or without a stream slot.
    let arbitration_cycles = u64::from(chip.queues) * (forgotten + parts().count()) as u64;
    wait(Some(Reason::FullQueue), None, queued, FRONT_END_LATENCY + arbitration_cycles);
    for ahead in parts().filter_map(|part| part.ahead.as_ref()).filter(|it| it.stream != own.stream)
    {
        wait(Some(Reason::SharedQueue), Some(ahead.op), ahead.dispatched_at(), FRONT_END_LATENCY);
    }
    let unit = match command.work {
        Work::Marker => None,
        Work::Kernel(_) => Some(Reason::KernelLimit),
        Work::Job(_) => Some(Reason::Engine),
    };
    let least = FRONT_END_LATENCY + arbitration_cycles;
    wait(unit.filter(|_| queued != NEVER), None, own.dispatched_at(), least);
}
