//! The driver's loop: runs the host's threads and the device together, a window at a time.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpwright_device::{self as device, Device, Idle, OpId, TsgId};
use warpwright_hdl::sim::NEVER;
use warpwright_io::time::Time;

use crate::binding::Bindings;
use crate::device_runtime::DeviceRuntime;
use crate::functional::FunctionalLaunch;
use crate::stream_monitor::StreamMonitor;
use crate::streams::{Command, Streams};
use crate::thread::{Host, Locks, Thread};
use crate::{Action, Call, Event, Failures, Sharing, Stop, StreamId, StreamInfo, Until};

/// Where a run stands when [`Driver::run_window`] returns.
pub enum Status {
    Running,
    /// Time stands still in this cycle until the live thread has a call, or is no longer live.
    AwaitsCall {
        thread: usize,
        cycle: u64,
    },
    /// The run has ended in this cycle. [`Driver::failures`] has what went wrong on the device.
    Ended(Option<Stop>, u64),
}

/// Who offers a command to the hardware.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Submitter {
    Thread(usize),
    /// The driver itself, for a command that it has held back in this stream.
    Driver(StreamId),
}

pub struct Driver {
    pub device: Device,
    pub(crate) threads: Vec<Thread>,
    /// In an open run: the threads that have been given calls in this cycle, which go in this order.
    /// The thread that was last asked for a call goes first, as it would if it had had the call already.
    called: VecDeque<usize>,
    last_asked: Option<usize>,
    pub(crate) locks: Locks,
    pub(crate) streams: Streams,
    pub(crate) bindings: Bindings,
    /// By context: the TSGs of its process, and its launch overhead.
    pub(crate) contexts: Vec<(Vec<TsgId>, Time)>,
    pub(crate) runtime: DeviceRuntime,
    pub(crate) functional: Vec<FunctionalLaunch>,
    pub(crate) functional_blocks_ended: u64,
    /// The client may add threads and calls, so the run goes on whatever happens to those it has.
    pub is_open: bool,
    /// By instance: the chip-wide number of its first engine.
    pub(crate) first_engines: Vec<usize>,
    /// By engine: the last op that it was given.
    pub(crate) last_on_engine: FxHashMap<usize, OpId>,
    /// By created stream: the kernels and jobs that have yet to enter a queue, called or not.
    pub(crate) unqueued: Vec<usize>,
    /// The first cycle in which a thread has something to do.
    pub(crate) due: u64,
    /// The front ends are part of the way through a window.
    is_in_window: bool,
    /// The last cycle in which a call returned, or a marker or a job was done.
    pub(crate) last_activity: u64,
    /// The last cycle in which the host or a functional launch may have changed memory.
    pub(crate) last_outside_write: u64,
    pub(crate) failures: Failures,
    pub(crate) stream_monitor: Option<StreamMonitor>,
    pub(crate) from_device: Vec<device::Event>,
    /// The events that the client has yet to take.
    pub(crate) events: Vec<Event>,
}

impl Driver {
    /// `device` must have `sharing`'s instances.
    pub fn new(mut device: Device, sharing: &Sharing) -> Self {
        for stream in sharing.streams.iter().filter(|it| it.mask.is_partial()) {
            device.pin_blocks(sharing.tsgs[stream.tsg.expect("only a TSG has masks")].instance);
        }
        let tsgs_of = |peers: &u64| {
            let own =
                sharing.tsg_of.iter().enumerate().filter(|(context, _)| peers >> context & 1 != 0);
            own.filter_map(|(_, tsg)| *tsg).collect()
        };
        let mut driver = Self {
            bindings: Bindings::new(sharing, &mut device),
            streams: Streams::new(device.chip().peer_latency()),
            device,
            threads: Vec::new(),
            called: VecDeque::new(),
            last_asked: None,
            locks: Locks::default(),
            contexts: sharing
                .peers
                .iter()
                .map(tsgs_of)
                .zip(sharing.launch_overheads.clone())
                .collect(),
            runtime: DeviceRuntime::new(sharing),
            functional: Vec::new(),
            functional_blocks_ended: 0,
            is_open: false,
            first_engines: sharing.instances.iter().map(|it| it.first_engine).collect(),
            last_on_engine: FxHashMap::default(),
            unqueued: Vec::new(),
            due: 0,
            is_in_window: false,
            last_activity: 0,
            last_outside_write: 0,
            failures: Failures::default(),
            stream_monitor: None,
            from_device: Vec::new(),
            events: Vec::new(),
        };
        for stream in &sharing.streams {
            driver.add_stream(stream.clone());
        }
        driver
    }

    /// Creates the stream with the next number.
    pub fn add_stream(&mut self, stream: StreamInfo) {
        self.streams.infos.push(stream);
        self.unqueued.push(0);
    }

    /// Creates the host thread with the next number, in the process of `context`.
    pub fn add_thread(&mut self, context: usize) {
        let (tsgs, launch_overhead) = self.contexts[context].clone();
        self.threads.push(Thread::new(self.threads.len(), tsgs, launch_overhead));
    }

    /// While a thread is live, the run waits for the client whenever the thread has no call left.
    pub fn set_live(&mut self, thread: usize, is_live: bool) {
        self.threads[thread].is_live = is_live;
        self.attend_to_threads();
    }

    /// Lets an open run end, once the calls that it has are made and their work is done.
    pub fn close(&mut self) {
        self.is_open = false;
        for thread in 0..self.threads.len() {
            self.set_live(thread, false);
        }
    }

    /// Within a window, time stands in the cycle that is due already.
    fn attend_to_threads(&mut self) {
        if !self.is_in_window {
            self.due = self.due.min(self.device.now());
        }
    }

    /// Makes a launch that has yet to be submitted run functionally.
    pub fn leave_untimed(&mut self, op: OpId) {
        self.streams.untimed.insert(op);
    }

    /// The blocks that have ended so far, timed or not.
    pub fn blocks_ended(&self) -> u64 {
        self.device.blocks_ended() + self.functional_blocks_ended
    }

    /// Whether nothing will happen until the client adds a call.
    pub fn is_idle(&self) -> bool {
        !self.is_in_window && self.device.next_event(self.due) == NEVER
    }

    /// Whether a wait for `until` would return at once.
    pub fn is_complete(&self, until: Until) -> bool {
        self.streams.unfinished(until).is_empty()
    }

    /// Adds a call after the thread's others.
    pub fn call(&mut self, thread: usize, call: Call) {
        self.attend_to_threads();
        if self.is_open && self.threads[thread].calls.is_empty() {
            let place = if self.last_asked == Some(thread) { 0 } else { self.called.len() };
            self.called.insert(place, thread);
        }
        match &call {
            Call::Op { action: Action::Submit { stream, .. }, .. } => self.unqueued[*stream] += 1,
            Call::Op { action: Action::Graph { stream, graph, .. }, .. } => {
                self.unqueued[*stream] += graph.spec.nodes.len()
            }
            _ => {}
        }
        self.threads[thread].calls.push_back(call);
    }

    /// The cycle in which an event's latest record completed, if it has.
    pub fn completed_at(&self, event: usize) -> Option<u64> {
        self.streams.records.get(&event)?.finished.get().copied()
    }

    /// What has happened since the last call, in order.
    pub fn events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }

    /// Runs the next window in which anything happens, but not past cycle `limit`.
    pub fn run_window(&mut self, limit: u64) -> Status {
        if !self.is_in_window {
            self.recover_contexts();
            match self.device.begin_window(self.due, limit) {
                Ok(()) => self.is_in_window = true,
                Err(Idle::UntilTheLimit) => return Status::Ended(Some(Stop::Limit), limit),
                Err(Idle::ForEver) => return self.end_in_deadlock(limit),
            }
        }
        let mut done_at = None;
        while let Some(now) = self.device.next_cycle(self.due) {
            self.run_functional_launches(now);
            if let Some(thread) = self.advance_threads(now) {
                self.due = now;
                return Status::AwaitsCall { thread, cycle: now };
            }
            if self.is_over() {
                done_at = Some(now);
                break;
            }
            self.offer_commands(now);
            let next = self.device.step();
            self.monitor(next);
            let functional = self.functional.iter().map(|it| it.due);
            self.due = functional.fold(self.next_host_event(next), u64::min);
        }
        self.end_window();
        self.check_for_end(done_at)
    }

    /// Runs the SMs to the end of the window that has begun, if one has.
    pub fn end_window(&mut self) {
        if std::mem::take(&mut self.is_in_window) {
            self.device.end_window(&mut self.runtime);
            self.events.append(&mut self.runtime.events);
            for child in self.runtime.outbox.drain(..) {
                if let Some(context) = self.bindings.context_of(child.grid.tsg) {
                    self.device.launch_child(context.id, child);
                }
            }
            self.monitor(self.device.now());
        }
    }

    /// Returns the first live thread that waits for a call.
    fn advance_threads(&mut self, now: u64) -> Option<usize> {
        let Self { threads, streams, locks, events, device, .. } = self;
        let (before, (chip, memory)) = (events.len(), device.chip_and_memory());
        let mut host = Host {
            now,
            chip,
            streams,
            locks,
            memory,
            events,
            has_released: false,
            has_written: false,
        };
        let mut awaits_call = None;
        while awaits_call.is_none()
            && let Some(thread) = self.called.pop_front()
        {
            awaits_call = threads[thread].advance(&mut host).then_some(thread);
        }
        let mut next = 0;
        while awaits_call.is_none() && next < threads.len() {
            awaits_call = threads[next].advance(&mut host).then_some(next);
            next = if std::mem::take(&mut host.has_released) { 0 } else { next + 1 };
        }
        self.last_asked = awaits_call;
        // A client that is asked for a call may write memory first.
        if host.has_written || awaits_call.is_some() {
            self.last_outside_write = now;
        }
        if events[before..].iter().any(|it| matches!(it, Event::Returned { .. })) {
            self.last_activity = now;
        }
        awaits_call
    }

    pub(crate) fn submitters(&self) -> impl Iterator<Item = Submitter> + Clone {
        let held = self.streams.held.iter().copied().map(Submitter::Driver);
        (0..self.threads.len()).map(Submitter::Thread).chain(held)
    }

    /// The submitter's next command, and the cycle from which it is ready to enter a queue.
    pub(crate) fn next_command(&self, submitter: Submitter) -> Option<(&Command, u64)> {
        match submitter {
            Submitter::Thread(thread) => self.threads[thread].next_command(&self.streams),
            Submitter::Driver(stream) if self.streams.streams[&stream].is_refused => None,
            Submitter::Driver(stream) => {
                self.streams.next_to_queue(stream).filter(|(next, _)| next.progress.is_held_back())
            }
        }
    }

    /// When a submitter next has something to do from `now` on, unless the chip unblocks it sooner.
    pub(crate) fn next_event(&self, submitter: Submitter, now: u64) -> u64 {
        let call = match submitter {
            Submitter::Thread(thread) => self.threads[thread].next_call(&self.locks),
            Submitter::Driver(_) => NEVER,
        };
        call.min(self.next_offer(submitter, now).map_or(NEVER, |it| it.1))
    }

    pub(crate) fn next_host_event(&self, now: u64) -> u64 {
        self.submitters().map(|it| self.next_event(it, now)).min().unwrap_or(NEVER)
    }

    /// The submitter's next command, and the first cycle from `now` on in which it can be offered.
    /// `None` while the hardware has no context or stream slot for it.
    fn next_offer(&self, submitter: Submitter, now: u64) -> Option<(&Command, u64)> {
        let (command, ready_at) = self.next_command(submitter)?;
        let (tsg, cycle) = (command.submission.tsg, ready_at.max(now));
        match self.bindings.context_of(tsg) {
            Some(context) => (context.has_slot_for(command.progress.stream))
                .then(|| (command, self.opens_at(context, cycle))),
            None => self.bindings.vacancy(tsg, &self.device).map(|_| (command, cycle)),
        }
    }

    /// Offers each TSG's earliest command that has arrived. A vacant hardware context goes to the
    /// TSG of the highest priority, and then to the earliest command.
    fn offer_commands(&mut self, now: u64) {
        let turn = |submitter| {
            let (command, _) = self.next_offer(submitter, now).filter(|it| it.1 == now)?;
            let tsg = command.submission.tsg;
            Some((
                Reverse(self.bindings.tsgs[tsg].entry.priority),
                command.progress.id,
                tsg,
                submitter,
            ))
        };
        let mut turns: Vec<_> = self.submitters().filter_map(turn).collect();
        turns.sort_unstable();
        for (.., tsg, submitter) in turns {
            if self.bindings.context_of(tsg).is_none()
                && let Some(vacancy) = self.bindings.vacancy(tsg, &self.device)
            {
                self.bindings.bind(tsg, vacancy, now, &mut self.device);
            }
            let own = self.bindings.context_of(tsg);
            let Some(id) =
                own.filter(|it| it.offering.is_none() && it.since <= now).map(|it| it.id)
            else {
                continue;
            };
            let (command, _) = self.next_command(submitter).expect("it has a turn");
            // A finished command's slot may have been in another hardware context.
            let first = command.dependency.as_ref().map(|it| Arc::as_ref(&it.first));
            let first = first.filter(|it| it.finished_at() == NEVER).and_then(|it| it.queued.get());
            let (after, count) = first.map_or((0, 0), |it| (it.slot, it.count));
            let is_early = command.dependency.as_ref().is_some_and(|it| it.is_early);
            let (stream, priority, work) =
                (command.progress.stream, command.submission.priority, command.work.clone());
            let context = self.bindings.context(id);
            context.offering = Some(submitter);
            let command = device::Command {
                stream: context.take_slot(stream),
                priority,
                after,
                count,
                is_early,
                work,
            };
            self.device.offer(id, command);
        }
    }
}
