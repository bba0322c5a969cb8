//! The models behind the front end's ports: the host's threads, its driver, and the engines.
//!
//! They supply commands and delays. The netlist picks each queue, command, kernel and engine.

mod driver;
mod engines;
mod line;
mod thread;
mod waits;

use std::ops::Range;

pub use waits::{Reason, Wait, Waits};
use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, NEVER, Simulator, Slot};
use warpwright_rtl::front_end::HostPorts;
use warpwright_rtl::messages::{Command, Kernel, Kind, Notice};

use self::driver::{Driver, Id};
use self::engines::Engines;
use self::line::Line;
use self::thread::Thread;
use super::OpRecord;
use super::wiring::{HostWires, read};
use crate::lanes::GlobalMemory;
use crate::memory::L2;
use crate::plan::Plan;
use crate::workload::Action;

pub struct Host<'a> {
    plan: &'a Plan,
    wires: HostWires,
    threads: Vec<Thread<'a>>,
    driver: Driver<'a>,
    engines: Engines<'a>,
    line: Line<'a>,
    /// By hardware queue and by engine: the last command that it got.
    last_in_queue: Vec<Option<Id>>,
    last_on_engine: Vec<Option<Id>>,
    /// By stream of the workload: the kernels and jobs that have yet to enter a queue.
    to_come: Vec<usize>,
    /// The first cycle in which a thread or an engine has something to do.
    due: u64,
    /// Grows whenever the front end does anything.
    pub progress: u64,
    /// When every thread and all their work had finished.
    pub done_at: Option<u64>,
}

impl<'a> Host<'a> {
    pub fn new(plan: &'a Plan, simulator: &Simulator, ports: &HostPorts) -> Self {
        let mut to_come = vec![0; plan.workload.streams.len()];
        let work = (0..plan.op_count()).filter(|&op| plan.task(op).is_some());
        work.filter_map(|op| plan.workload.ops[op].stream).for_each(|stream| to_come[stream] += 1);
        Self {
            plan,
            wires: HostWires::new(simulator, ports),
            threads: (0..plan.workload.threads.len()).map(|it| Thread::new(plan, it)).collect(),
            driver: Driver::new(plan),
            engines: Engines::new(plan),
            line: Line::new(plan, simulator, ports),
            last_in_queue: vec![None; plan.config.queues],
            last_on_engine: vec![None; plan.config.pool_of_each_engine().count()],
            to_come,
            due: 0,
            progress: 0,
            done_at: None,
        }
    }

    pub fn next_event(&self, front_end: &Domain) -> u64 {
        front_end.next_event().min(self.due.max(front_end.now()))
    }

    /// Runs the front end through a window.
    pub fn run(
        &mut self,
        front_end: &mut Domain,
        window: Range<u64>,
        ops: &mut [OpRecord],
        memory: &mut GlobalMemory,
        l2: &mut L2,
    ) {
        while let now = self.next_event(front_end)
            && now < window.end
            && front_end.failure().is_none()
        {
            front_end.leap_to(now);
            self.threads.iter_mut().for_each(|thread| thread.advance(now, &mut self.driver, ops));
            if self.driver.busy.is_empty() && self.threads.iter().all(Thread::is_done) {
                self.done_at = Some(now);
                return;
            }
            let offer = self.offer(front_end);
            front_end.set(self.wires.engines_done, self.engines.done(now, memory));
            front_end.step();
            front_end.set(self.wires.valid, 0);
            front_end.set(self.wires.engines_done, 0);
            offer.into_iter().for_each(|(id, thread)| self.answer(front_end, id, thread, ops));
            self.observe(front_end, ops);
            let threads = self.threads.iter().map(|thread| thread.next_event(&self.driver));
            self.due = threads.fold(self.engines.next_event(), u64::min);
            self.progress += 1;
        }
        self.engines.work(window, memory, l2);
    }

    /// Puts the earliest command that has arrived on the port. Returns it, and its thread.
    fn offer(&mut self, front_end: &mut Domain) -> Option<(Id, usize)> {
        let (plan, entries) = (self.plan, &self.driver.entries);
        let offers = self.threads.iter().map(|thread| thread.offer(&self.driver));
        let offers = offers.zip(0..).filter_map(|(id, thread)| Some((id?, thread)));
        let (id, thread) = offers.filter(|it| entries[it.0].arrives <= front_end.now()).min()?;

        let entry = &entries[id];
        let first = entry.need.map(|(first, _)| &entries[first]);
        let mut command = Command {
            kind: Kind::Marker.into(),
            pool: 0,
            urgency: entry.urgency.into(),
            stream: entry.stream as u64,
            after: first.map_or(0, |first| first.stream as u64),
            count: first.map_or(0, |first| first.number as u64 + 1),
        };
        if let Some(job) = plan.job(entry.op).filter(|_| entry.is_own) {
            (command.kind, command.pool) = (Kind::Job.into(), job.pool as u64);
        } else if let Some(op) = plan.kernel(entry.op).filter(|_| entry.is_own) {
            command.kind = Kind::Kernel.into();
            let kernel = Kernel {
                tag: entry.op as u64,
                blocks: op.launch.blocks().into(),
                entry: op.kernel.entry.into(),
                duration: plan.duration(entry.op).unwrap_or(0),
                threads: op.footprint.threads.into(),
                registers: op.footprint.registers_per_warp.into(),
                shared: op.footprint.shared_bytes.into(),
                cooperative: op.launch.cooperative.into(),
            };
            self.wires.kernel.zip(kernel).map(|_, (slot, value)| front_end.set(slot, value));
        }
        self.wires.command.zip(command).map(|_, (slot, value)| front_end.set(slot, value));
        front_end.set(self.wires.valid, 1);
        Some((id, thread))
    }

    /// Tells a thread what became of its offer.
    fn answer(&mut self, front_end: &Domain, id: Id, thread: usize, ops: &mut [OpRecord]) {
        let (taken, is_marker) = (read(front_end, self.wires.taken), self.driver.is_marker(id));
        let entry = &mut self.driver.entries[id];
        if taken.valid == 0 {
            (entry.was_refused, self.threads[thread].is_refused) = (true, true);
            return;
        }
        self.threads[thread].offer_was_taken();
        self.driver.streams[entry.stream].queued += 1;
        entry.queued = front_end.now();
        entry.ahead = self.last_in_queue[taken.queue as usize].replace(id);
        (ops[entry.op].queue, ops[entry.op].track) = (Some(taken.queue as u8), Some(entry.stream));
        if let Some(stream) = self.plan.workload.ops[entry.op].stream.filter(|_| !is_marker) {
            self.to_come[stream] -= 1;
        }
    }

    /// Notes what the front end did in the cycle that just ended.
    fn observe(&mut self, front_end: &Domain, ops: &mut [OpRecord]) {
        let now = front_end.now();
        let stream_of = |notice: Notice<Slot>| {
            (front_end.get(notice.valid) != 0).then(|| front_end.get(notice.stream) as usize)
        };
        for stream in [self.wires.kernel_finished, self.wires.job_finished].map(stream_of) {
            if let Some(id) = stream.map(|stream| self.driver.running(stream)) {
                self.driver.finish(id, now);
                ops[self.driver.entries[id].op].is_finished = true;
            }
        }
        stream_of(self.wires.dispatched).into_iter().for_each(|it| self.dispatch(it, now, ops));
        if let assigned = read(front_end, self.wires.assigned)
            && assigned.valid != 0
        {
            self.assign(assigned.stream as usize, assigned.engine as usize, now, ops);
        }
        let head =
            stream_of(self.wires.head).map(|it| self.driver.entries[self.driver.running(it)].op);
        self.line.observe(front_end, head, ops);
    }

    fn dispatch(&mut self, stream: usize, now: u64, ops: &mut [OpRecord]) {
        self.threads.iter_mut().for_each(|thread| thread.is_refused = false);
        self.driver.streams[stream].dispatched += 1;
        let id = self.driver.running(stream);
        self.driver.entries[id].dispatched = now;
        if self.driver.is_marker(id) {
            self.driver.finish(id, now);
        }
        let driver::Entry { op, is_own: true, .. } = self.driver.entries[id] else { return };
        if let Action::Graph(graph) = self.plan.workload.ops[op].action {
            let nodes = &ops[op + 1..][..self.plan.workload.graphs[graph].nodes.len()];
            let start = nodes.iter().filter_map(|node| Some(node.active.as_ref()?.start)).min();
            return ops[op].finish(start.unwrap_or(now)..now);
        }
        self.explain(id, now, ops);
        if self.driver.is_marker(id) {
            ops[op].finish(now..now);
        } else if self.plan.kernel(op).is_some() {
            self.line.join(op, now);
        }
    }

    fn explain(&self, id: Id, end: u64, ops: &mut [OpRecord]) {
        let record = &mut ops[self.driver.entries[id].op];
        let called = record.submitted.expect("a command comes from a call");
        record.waits = waits::in_its_queue(self.plan, &self.driver, id, called, end);
    }

    fn assign(&mut self, stream: usize, engine: usize, now: u64, ops: &mut [OpRecord]) {
        let (id, entries) = (self.driver.running(stream), &self.driver.entries);
        let (op, cycles) = (entries[id].op, now - entries[id].dispatched);
        let on = self.last_on_engine[engine].replace(id).map(|last| entries[last].op);
        if cycles > waits::PASSAGE {
            ops[op].waits.add(Wait { reason: Reason::Engine, on, had_started: false, cycles });
        }
        ops[op].engine = Some(engine as u8);
        ops[op].active = Some(now..self.engines.start(op, engine, now));
    }

    /// Something is still to come that might free kernels that spin: a copy, or work in a stream
    /// other than those of the `stuck` ops.
    pub fn may_help(&self, stuck: impl Iterator<Item = usize>) -> bool {
        if self.due == NEVER || !self.engines.are_idle() {
            return self.due != NEVER;
        }
        let mut to_come = self.to_come.clone();
        stuck.filter_map(|op| self.plan.workload.ops[op].stream).for_each(|it| to_come[it] = 0);
        to_come.iter().any(|&count| count > 0)
    }

    /// Closes the books of a run that stops in cycle `end`.
    pub fn stop(&mut self, end: u64, ops: &mut [OpRecord]) {
        self.line.stop(end, ops);
        for (id, entry) in self.driver.entries.iter().enumerate() {
            if entry.is_own && entry.dispatched == NEVER {
                self.explain(id, end, ops);
            }
        }
        for record in ops.iter_mut().filter(|record| record.engine.is_some() && !record.is_finished)
        {
            record.active.iter_mut().for_each(|it| it.end = it.end.min(end).max(it.start));
        }
    }
}
