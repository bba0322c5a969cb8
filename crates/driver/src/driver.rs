//! The driver's loop: runs the host's threads and the device together, a window at a time.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpwright_device::{self as device, Device, Idle, OpId, TsgId};
use warpwright_hdl::sim::NEVER;
use warpwright_io::time::Time;

use crate::binding::Bindings;
use crate::streams::{Command, Streams};
use crate::thread::{Host, Locks, Thread};
use crate::{Action, Call, Event, Failures, Sharing, Stop, StreamInfo};

/// Where a run stands when [`Driver::run_window`] returns.
pub enum Status {
    Running,
    /// Time stands still in this cycle until the live thread has a call, or is no longer live.
    AwaitsCall(u64),
    /// The run has ended in this cycle. [`Driver::failures`] has what went wrong on the device.
    Ended(Option<Stop>, u64),
}

pub struct Driver {
    pub device: Device,
    pub(crate) threads: Vec<Thread>,
    pub(crate) locks: Locks,
    pub(crate) streams: Streams,
    pub(crate) bindings: Bindings,
    /// By context: its TSG, if it has one, and its launch overhead.
    contexts: Vec<(Option<TsgId>, Time)>,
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
    pub(crate) failures: Failures,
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
        let mut driver = Self {
            bindings: Bindings::new(sharing, &mut device),
            device,
            threads: Vec::new(),
            locks: Locks::default(),
            streams: Streams::default(),
            contexts: sharing
                .tsg_of
                .iter()
                .copied()
                .zip(sharing.launch_overheads.clone())
                .collect(),
            first_engines: sharing.instances.iter().map(|it| it.first_engine).collect(),
            last_on_engine: FxHashMap::default(),
            unqueued: Vec::new(),
            due: 0,
            is_in_window: false,
            last_activity: 0,
            failures: Failures::default(),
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

    /// Creates the host thread with the next number, in a context that has a TSG.
    pub fn add_thread(&mut self, context: usize) {
        let (tsg, launch_overhead) = self.contexts[context];
        let tsg = tsg.expect("a context with a thread has a TSG");
        self.threads.push(Thread::new(self.threads.len(), context, tsg, launch_overhead));
    }

    /// While a thread is live, the run waits for the client whenever the thread has no call left.
    pub fn set_live(&mut self, thread: usize, is_live: bool) {
        self.threads[thread].is_live = is_live;
    }

    /// Adds a call after the thread's others.
    pub fn call(&mut self, thread: usize, call: Call) {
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
            if self.advance_threads(now) {
                self.due = now;
                return Status::AwaitsCall(now);
            }
            if self.is_over() {
                done_at = Some(now);
                break;
            }
            self.offer_commands(now);
            let next = self.device.step();
            self.monitor(next);
            let events = self.threads.iter().map(|it| self.next_event(it, next));
            self.due = events.min().unwrap_or(NEVER);
        }
        self.is_in_window = false;
        self.device.end_window();
        self.monitor(self.device.now());
        self.check_for_end(done_at)
    }

    /// Returns whether a live thread waits for a call.
    fn advance_threads(&mut self, now: u64) -> bool {
        let Self { threads, streams, locks, events, .. } = self;
        let (before, mut host) =
            (events.len(), Host { now, chip: self.device.chip(), streams, locks, events });
        let awaits_call = threads.iter_mut().any(|thread| thread.advance(&mut host));
        if events[before..].iter().any(|it| matches!(it, Event::Returned { .. })) {
            self.last_activity = now;
        }
        awaits_call
    }

    /// When the thread next has something to do from `now` on, unless the chip unblocks it sooner.
    pub(crate) fn next_event(&self, thread: &Thread, now: u64) -> u64 {
        thread.next_call(&self.locks).min(self.next_offer(thread, now).map_or(NEVER, |it| it.1))
    }

    /// The thread's next command, and the first cycle from `now` on in which it can be offered.
    /// `None` while the hardware has no context or stream slot for it.
    fn next_offer(&self, thread: &Thread, now: u64) -> Option<(&Command, u64)> {
        let command = thread.next_command(&self.streams)?;
        let cycle = command.submission.arrives.max(now);
        match self.bindings.context_of(thread.tsg) {
            Some(context) => (context.has_slot_for(command.progress.stream))
                .then(|| (command, self.opens_at(context, cycle))),
            None => self.bindings.vacancy(thread.tsg, &self.device).map(|_| (command, cycle)),
        }
    }

    /// Offers each TSG's earliest command that has arrived. A vacant hardware context goes to the
    /// TSG of the highest priority, and then to the earliest command.
    fn offer_commands(&mut self, now: u64) {
        let turn = |(index, thread): (usize, &Thread)| {
            let (command, _) = self.next_offer(thread, now).filter(|it| it.1 == now)?;
            let priority = self.bindings.tsgs[thread.tsg].entry.priority;
            Some((Reverse(priority), command.progress.id, index))
        };
        let mut turns: Vec<_> = self.threads.iter().enumerate().filter_map(turn).collect();
        turns.sort_unstable();
        for (.., index) in turns {
            let tsg = self.threads[index].tsg;
            if self.bindings.context_of(tsg).is_none()
                && let Some(vacancy) = self.bindings.vacancy(tsg, &self.device)
            {
                self.bindings.bind(tsg, vacancy, now, &mut self.device);
            }
            let own = self.bindings.context_of(tsg);
            let free = own.filter(|it| it.offering.is_none() && it.since <= now);
            let Some(context) = free.map(|it| it.id).map(|id| self.bindings.context(id)) else {
                continue;
            };
            let command = self.threads[index].next_command(&self.streams).expect("it has a turn");
            // A finished command's slot may have been in another hardware context.
            let first = command.dependency.as_ref().map(|(first, _)| Arc::as_ref(first));
            let first = first.filter(|it| it.finished_at() == NEVER).and_then(|it| it.queued.get());
            context.offering = Some(index);
            let command = device::Command {
                stream: context.take_slot(command.progress.stream),
                priority: command.submission.priority,
                after: first.map_or(0, |it| it.slot),
                count: first.map_or(0, |it| it.count),
                work: command.work.clone(),
            };
            self.device.offer(context.id, command);
        }
    }
}
