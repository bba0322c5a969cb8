//! Follows the device's events: advances the commands, and tells the client about their ops.

use warpwright_device::{self as device, FRONT_END_LATENCY, HwContext, Measurements, TsgId};
use warpwright_rtl::replacement::PATIENCE;

use crate::driver::Submitter;
use crate::functional::FunctionalLaunch;
use crate::streams::{Queued, Role};
use crate::{Driver, Event, Reason, Reset, StreamId, Wait, waits};

impl Driver {
    /// Takes the device's events. The front ends' own happened just before cycle `now`.
    pub(crate) fn monitor(&mut self, now: u64) {
        self.log_queued_commands(now);
        let mut events = std::mem::take(&mut self.from_device);
        self.device.take_events(&mut events);
        for event in events.drain(..) {
            match event {
                device::Event::Dispatched { context, .. }
                | device::Event::EngineAssigned { context, .. }
                | device::Event::Finished { context, .. }
                | device::Event::Child { context, .. }
                    if self.bindings.context(context).is_abandoned => {}
                device::Event::Answered { context, queue } => self.answer(context, queue, now),
                device::Event::Dispatched { context, stream } => {
                    self.dispatch(context, stream, now)
                }
                device::Event::EngineAssigned { context, stream, engine } => {
                    self.assign(context, stream, engine, now)
                }
                device::Event::EngineDone { op, cycle } => {
                    self.last_activity = self.last_activity.max(cycle);
                    self.events.push(Event::EngineDone { op, cycle });
                }
                device::Event::Finished { context, stream } => {
                    let stream = self.bindings.context(context).stream_in(stream);
                    let op =
                        self.streams.get_mut(stream).running().expect("it has ended").progress.op;
                    self.events.push(Event::Finished { op, active: None });
                    self.runtime.complete(op, now);
                    self.events.append(&mut self.runtime.events);
                    self.finish(context, stream, now);
                }
                device::Event::Child { context, op, stage } => {
                    for marker in self.runtime.advance(op, stage, now) {
                        self.device.end_marker(context, marker);
                    }
                    self.events.append(&mut self.runtime.events);
                }
                device::Event::Stalled { op, stall, had_started, cycles } => self
                    .events
                    .push(Event::Waited { op, wait: Wait::of(stall, had_started, cycles) }),
                device::Event::Fault(fault) => self.failures.resets.push(Reset::of(fault)),
                device::Event::Reset { context, .. }
                    if self.bindings.context(context).is_abandoned => {}
                device::Event::Reset { tsg, cycle, kernels, .. } => {
                    self.failures.resets.push(Reset { tsg, cycle, fault: None, kernels });
                    self.kill(tsg, cycle);
                }
                device::Event::Observed(it) => self.events.push(Event::Observed(it)),
            }
        }
        self.from_device = events;
        self.log_running_commands(now);
    }

    /// Tells a submitter whether a queue took its command.
    fn answer(&mut self, context: HwContext, queue: Option<u8>, now: u64) {
        let context = self.bindings.context(context);
        let (id, mut thread) = match context.offering.take().expect("there was an offer") {
            Submitter::Thread(thread) => {
                (self.threads[thread].outbox[0].stream, Some(&mut self.threads[thread]))
            }
            Submitter::Driver(stream) => (stream, None),
        };
        let stream = self.streams.get_mut(id);
        let is_last = stream.queued + 1 == stream.commands.len();
        let command = &mut stream.commands[stream.queued];
        let Some(queue) = queue else {
            command.was_refused = true;
            // The built-in queues get room only by a dispatch. A user's may take some cycles more.
            let config = self.device.config();
            let tries =
                config.replacement_of("hw_queue").map_or(0, |_| (PATIENCE + 2) * config.queues);
            context.refusals += 1;
            *thread.map_or(&mut stream.is_refused, |it| &mut it.is_refused) =
                context.refusals > tries;
            if stream.queued == stream.dispatched && stream.running().is_none() {
                context.free_slot(id);
            }
            return;
        };
        if let Some(thread) = &mut thread {
            thread.outbox.pop_front();
        }
        stream.queued += 1;
        context.refusals = 0;
        let slot = context.take_slot(id);
        context.counts[slot] += 1;
        command.progress.queued.get_or_init(|| Queued {
            cycle: now,
            queue,
            slot,
            count: context.counts[slot],
        });
        command.ahead = context.last_in_queue[usize::from(queue)].replace(command.progress.clone());
        command.bound = context.since;
        self.unqueued[command.submission.origin] -= usize::from(command.is_work());
        let queued = Event::Queued { op: command.progress.op, stream: id, queue };
        self.events.extend((!matches!(command.role, Role::Prelude)).then_some(queued));
        if is_last {
            self.streams.held.remove(&id);
        }
    }

    fn dispatch(&mut self, context: HwContext, slot: usize, now: u64) {
        self.bindings.context(context).refusals = 0;
        let id = self.bindings.context(context).stream_in(slot);
        for held in &self.streams.held {
            self.streams.streams.get_mut(held).expect("it has a command").is_refused = false;
        }
        let stream = self.streams.get_mut(id);
        let command = &stream.commands[stream.dispatched];
        command.progress.dispatched.get_or_init(|| now);
        let (op, role, is_marker) = (command.progress.op, &command.role, command.is_marker());
        for thread in self.threads.iter_mut().filter(|it| it.tsgs.contains(&command.submission.tsg))
        {
            thread.is_refused = false;
        }
        match role {
            Role::Own => {
                let waits = waits::in_queue(self.device.chip(), stream, stream.dispatched, now);
                self.events.extend(waits.0.into_iter().map(|wait| Event::Waited { op, wait }));
                self.events
                    .extend(is_marker.then_some(Event::Finished { op, active: Some(now..now) }));
            }
            &Role::Join(nodes) => self.events.push(Event::GraphFinished { op, nodes, cycle: now }),
            Role::Functional(grid, end) => {
                self.functional.push(FunctionalLaunch::new(grid.clone(), end.clone(), now))
            }
            Role::Prelude => {}
        }
        if is_marker && !matches!(role, Role::Prelude) {
            self.last_activity = now;
        }
        stream.dispatched += 1;
        if is_marker {
            self.finish(context, id, now);
        }
    }

    fn finish(&mut self, context: HwContext, id: StreamId, now: u64) {
        if self.streams.get_mut(id).running().is_some_and(|it| it.is_prerequisite) {
            self.device.announce_finish(context.instance, now);
        }
        self.streams.finish(id, now);
        if let stream = self.streams.get_mut(id)
            && stream.queued == stream.dispatched
        {
            self.bindings.context(context).free_slot(id);
        }
    }

    fn assign(&mut self, context: HwContext, slot: usize, engine: usize, now: u64) {
        let stream = self.streams.get_mut(self.bindings.context(context).stream_in(slot));
        let progress = &stream.running().expect("its job has an engine").progress;
        let (op, cycles) = (progress.op, now - progress.dispatched_at());
        let engine = self.first_engines[context.instance] + engine;
        let on = self.last_on_engine.insert(engine, op);
        let wait = Wait { reason: Reason::Engine, on, had_started: false, cycles };
        self.events.extend((cycles > FRONT_END_LATENCY).then_some(Event::Waited { op, wait }));
        self.events.push(Event::EngineStarted { op, engine: engine as u16, cycle: now });
    }

    /// Kills the processes of a TSG that the runlist has reset.
    pub(crate) fn kill(&mut self, tsg: TsgId, now: u64) {
        self.bindings.tsgs[tsg].is_lost = true;
        let before = self.events.len();
        for thread in self.threads.iter_mut().filter(|thread| thread.tsgs.contains(&tsg)) {
            thread.kill(now, &mut self.locks, &mut self.events);
        }
        if self.events.len() > before {
            self.last_activity = now;
        }
    }

    /// Ends the run in cycle `end`, with the events of all that is still in progress.
    pub fn stop(&mut self, end: u64) -> Measurements {
        let measurements = self.device.stop(end);
        self.monitor(end);
        for id in &self.streams.busy {
            let stream = self.streams.streams.get_mut(id).expect("it has a command");
            for command in stream.commands.range_mut(stream.queued..) {
                let context = self.bindings.context_of(command.submission.tsg);
                command.bound = context.map_or(end, |it| it.since);
            }
            for (index, command) in stream.commands.iter().enumerate().skip(stream.dispatched) {
                if matches!(command.role, Role::Own | Role::Join(_)) {
                    let (op, waits) = (
                        command.progress.op,
                        waits::in_queue(self.device.chip(), stream, index, end),
                    );
                    self.events.extend(waits.0.into_iter().map(|wait| Event::Waited { op, wait }));
                }
            }
        }
        measurements
    }
}
