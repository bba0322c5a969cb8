//! What each stream's first unfinished command does or waits for, cycle by cycle, for a waveform.

use rustc_hash::FxHashMap;
use warpwright_device::{OpId, Work};

use crate::streams::{Command, Stream};
use crate::waits::for_each_wait;
use crate::{Driver, Reason, StreamId, Wait};

/// A kernel is looked for among this many of a stream's commands. Those before it are markers.
const MOST_MARKERS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub struct StreamState {
    pub op: OpId,
    pub stage: Stage,
    /// What the op waits for, and the op that is in its way.
    pub wait: Option<(Reason, Option<OpId>)>,
    /// While the op runs: the kernel or job that waits behind it in the stream.
    pub next: Option<OpId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Called,
    InQueue(u8),
    /// A kernel that has left its queue.
    Placing {
        placed: u32,
        blocks: u32,
    },
    /// Anything else that has.
    Running,
}

pub struct StreamChange {
    pub cycle: u64,
    pub stream: StreamId,
    /// `None` once the stream has nothing to do.
    pub state: Option<StreamState>,
}

#[derive(Default)]
pub(crate) struct StreamMonitor {
    /// The cycles before this one have been logged.
    logged: u64,
    states: FxHashMap<StreamId, StreamState>,
    changes: Vec<StreamChange>,
}

impl StreamMonitor {
    fn set(&mut self, cycle: u64, stream: StreamId, state: StreamState) {
        if self.states.insert(stream, state) != Some(state) {
            self.changes.push(StreamChange { cycle, stream, state: Some(state) });
        }
    }
}

/// The place of the next kernel or job to leave its queue, or else of the next marker.
fn next_of(stream: &Stream) -> Option<usize> {
    let pending = || (stream.dispatched..stream.commands.len()).take(MOST_MARKERS);
    pending().find(|&it| stream.commands[it].is_work()).or(pending().next())
}

impl Driver {
    /// Starts or stops keeping what [`Self::take_stream_changes`] returns.
    pub fn monitor_streams(&mut self, is_wanted: bool) {
        self.stream_monitor = is_wanted.then(StreamMonitor::default);
    }

    /// The changes since the last call, in order of time for each stream.
    pub fn take_stream_changes(&mut self) -> Vec<StreamChange> {
        self.stream_monitor.as_mut().map(|it| std::mem::take(&mut it.changes)).unwrap_or_default()
    }

    /// Logs the cycles up to `now`, in which no command has left its queue. A wait can end in any of them.
    pub(crate) fn log_queued_commands(&mut self, now: u64) {
        let Some(monitor) = self.stream_monitor.as_mut().filter(|it| it.logged < now) else {
            return;
        };
        let from = std::mem::replace(&mut monitor.logged, now);
        for &id in &self.streams.busy {
            let stream = &self.streams.streams[&id];
            let Some(index) = next_of(stream).filter(|_| stream.running().is_none()) else {
                continue;
            };
            let Command { progress, submission, .. } = &stream.commands[index];
            let stage = progress.queued.get().map_or(Stage::Called, |it| Stage::InQueue(it.queue));
            let state = |wait| StreamState { op: progress.op, stage, wait, next: None };
            let mut reached = from.max(submission.called);
            for_each_wait(
                self.device.chip(),
                stream,
                index,
                now,
                |start, Wait { reason, on, cycles, .. }| {
                    if start + cycles > reached {
                        if start > reached {
                            monitor.set(reached, id, state(None));
                        }
                        monitor.set(start.max(reached), id, state(Some((reason, on))));
                        reached = start + cycles;
                    }
                },
            );
            if reached < now {
                monitor.set(reached, id, state(None));
            }
        }
    }

    /// Logs the commands that have left their queues, and the streams that are idle, as they are in cycle `now`.
    pub(crate) fn log_running_commands(&mut self, now: u64) {
        let Some(monitor) = &mut self.stream_monitor else { return };
        for &id in &self.streams.busy {
            let stream = &self.streams.streams[&id];
            let Some(Command { progress, work, .. }) = stream.running() else { continue };
            let (stage, stall) = match work {
                Work::Kernel(grid) => {
                    let Some(it) = self.device.placement(grid) else { continue };
                    (Stage::Placing { placed: it.placed, blocks: grid.blocks }, it.stall)
                }
                _ => (Stage::Running, None),
            };
            let wait = stall.map(|it| Wait::of(it, false, 0)).map(|it| (it.reason, it.on));
            let next = next_of(stream).map(|it| &stream.commands[it]).filter(|it| !it.is_marker());
            monitor.set(
                now,
                id,
                StreamState { op: progress.op, stage, wait, next: next.map(|it| it.progress.op) },
            );
        }
        let mut idle: Vec<_> = monitor
            .states
            .extract_if(|id, _| !self.streams.busy.contains(id))
            .map(|it| it.0)
            .collect();
        idle.sort_unstable();
        monitor.changes.extend(idle.into_iter().map(|stream| StreamChange {
            cycle: now,
            stream,
            state: None,
        }));
    }
}
