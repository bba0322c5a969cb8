//! A host thread's calls.

use std::sync::Arc;
use std::time::Duration;

use super::{
    Event, GraphExec, Job, Launch, MAX_COMMANDS, Stream, Task, Transfer, Workload,
    too_many_commands,
};
use crate::source::{InputError, Place};
use crate::time::Time;

/// What one thread does, in order.
#[derive(Debug)]
pub struct Program {
    pub context: usize,
    pub number: u8,
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Op(usize),
    SleepUntil(Time),
    /// A round of a periodic loop, `depth` loops deep, begins this long after its first. The first
    /// begins at the latest time that the thread has waited for.
    Round {
        depth: usize,
        after: Time,
    },
}

/// One line of the report. A graph's nodes follow its launch, and have no call of their own.
#[derive(Debug)]
pub struct Operation {
    pub name: Arc<str>,
    pub thread: usize,
    pub stream: Option<usize>,
    pub action: Action,
    /// Which of its launch's slices it is.
    pub slice: u32,
    /// Its thread holds this lock for the call.
    pub lock: Option<usize>,
}

impl Operation {
    pub fn is_node(&self) -> bool {
        matches!(self.action, Action::Node { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Task(usize),
    Graph(usize),
    /// In launch number `round` of its graph.
    Node {
        graph: usize,
        node: usize,
        round: u32,
    },
    Record(usize),
    Wait(usize),
    /// For the op's stream, or else for the device.
    Sync,
    SyncEvent(usize),
    Host(Time),
}

/// Adds calls to one host thread. All but the `synchronize` calls, [`Self::work`] and
/// [`Self::sleep_until`] are asynchronous: they take the launch overhead at most, unless a queue
/// is full.
pub struct Thread<'a> {
    workload: &'a mut Workload,
    index: usize,
    lock: Option<usize>,
    /// Where a file has the call, and the name that it gives it.
    written: Option<(&'a Place, Option<&'a Arc<str>>)>,
}

impl<'a> Thread<'a> {
    pub(super) fn of(workload: &'a mut Workload, context: usize, number: u8) -> Self {
        let threads = &mut workload.threads;
        let known = threads.iter().position(|it| (it.context, it.number) == (context, number));
        let index = known.unwrap_or_else(|| {
            threads.push(Program { context, number, calls: Vec::new() });
            threads.len() - 1
        });
        Self { workload, index, lock: None, written: None }
    }

    pub(super) fn written(self, place: &'a Place, name: Option<&'a Arc<str>>) -> Self {
        Self { written: Some((place, name)), ..self }
    }

    /// Each call made through the result first waits for the host's lock of this name, and holds it
    /// until it returns. Threads of every context get a lock in the order that they ask for it.
    pub fn holding(&mut self, lock: &str) -> Thread<'_> {
        let locks = &mut self.workload.locks;
        let next = locks.len();
        let lock = Some(*locks.entry(lock.into()).or_insert(next));
        Thread { workload: self.workload, index: self.index, lock, written: self.written }
    }

    /// Launches a kernel.
    #[track_caller]
    pub fn launch(&mut self, stream: Stream, launch: Launch) -> Result<(), InputError> {
        let task = self.workload.add_task(Task::Launch(launch))?;
        self.submit(stream, task)
    }

    /// Starts a copy.
    #[track_caller]
    pub fn copy(&mut self, stream: Stream, transfer: Transfer) -> Result<(), InputError> {
        let task = self.workload.add_task(Task::Transfer(transfer))?;
        self.submit(stream, task)
    }

    /// Gives a job to a fixed-function engine.
    #[track_caller]
    pub fn job(&mut self, stream: Stream, job: Job) -> Result<(), InputError> {
        let task = self.workload.add_task(Task::Job(job))?;
        self.submit(stream, task)
    }

    /// Launches a graph, as one piece of work in `stream`. Launches of one graph never overlap.
    #[track_caller]
    pub fn launch_graph(&mut self, stream: Stream, graph: GraphExec) -> Result<(), InputError> {
        let graph = self.workload.owner.index(graph.0, "graph", &self.place())?;
        let shape = &self.workload.graphs[graph];
        let (name, size) = (shape.name.clone(), shape.size());
        self.add(name, Some(stream), Action::Graph(graph), size)?;
        let Workload { graphs, tasks, ops, .. } = self.workload;
        let (shape, stream) = (&mut graphs[graph], ops.last().and_then(|op| op.stream));
        ops.extend(shape.nodes.iter().enumerate().map(|(node, spec)| Operation {
            name: tasks[spec.task].label().name.clone(),
            thread: self.index,
            stream,
            action: Action::Node { graph, node, round: shape.launches },
            slice: 0,
            lock: None,
        }));
        shape.launches += 1;
        Ok(())
    }

    /// The event comes when the work that is in `stream` now has finished.
    #[track_caller]
    pub fn record(&mut self, stream: Stream, event: Event) -> Result<(), InputError> {
        self.add_for_event(Some(stream), event, Action::Record)
    }

    /// Later work in `stream` waits for the event's latest record at the time of this call. If it
    /// has none, this does nothing.
    #[track_caller]
    pub fn wait(&mut self, stream: Stream, event: Event) -> Result<(), InputError> {
        self.add_for_event(Some(stream), event, Action::Wait)
    }

    /// The thread waits for all of its context's work so far, of every thread.
    #[track_caller]
    pub fn synchronize(&mut self) -> Result<(), InputError> {
        self.add("sync".into(), None, Action::Sync, 1)
    }

    /// The thread waits for the work that is in `stream` now.
    #[track_caller]
    pub fn synchronize_stream(&mut self, stream: Stream) -> Result<(), InputError> {
        self.add("sync".into(), Some(stream), Action::Sync, 1)
    }

    /// The thread waits for the event's latest record.
    #[track_caller]
    pub fn synchronize_event(&mut self, event: Event) -> Result<(), InputError> {
        self.add_for_event(None, event, Action::SyncEvent)
    }

    /// The thread computes for this long.
    #[track_caller]
    pub fn work(&mut self, duration: Duration) -> Result<(), InputError> {
        let time = Time::from(duration).checked(&self.place())?;
        self.add("host".into(), None, Action::Host(time), 1)
    }

    /// The thread waits until this long after the start of the run, unless that is past.
    #[track_caller]
    pub fn sleep_until(&mut self, time: Duration) -> Result<(), InputError> {
        let time = Time::from(time).checked(&self.place())?;
        self.push(Call::SleepUntil(time));
        Ok(())
    }

    /// Submits one of the workload's tasks, which may have been submitted before.
    #[track_caller]
    pub(super) fn submit(&mut self, stream: Stream, task: usize) -> Result<(), InputError> {
        let name = self.workload.tasks[task].label().name.clone();
        for slice in 0..self.workload.tasks[task].slices() {
            self.add(name.clone(), Some(stream), Action::Task(task), 1)?;
            self.workload.ops.last_mut().expect("it was just added").slice = slice;
        }
        Ok(())
    }

    pub(super) fn push(&mut self, call: Call) {
        self.workload.threads[self.index].calls.push(call);
    }

    #[track_caller]
    fn place(&self) -> Place {
        self.written.map_or(Place::caller(), |(place, _)| place.clone())
    }

    #[track_caller]
    fn add_for_event(
        &mut self,
        stream: Option<Stream>,
        event: Event,
        action: fn(usize) -> Action,
    ) -> Result<(), InputError> {
        let event = self.workload.event_index(event, &self.place())?;
        let (name, owner) = &self.workload.events[event];
        if *owner != self.workload.threads[self.index].context {
            return Err(self.workload.foreign("this event", *owner, &self.place()));
        }
        self.add(name.as_str().into(), stream, action(event), 1)
    }

    #[track_caller]
    fn add(
        &mut self,
        name: Arc<str>,
        stream: Option<Stream>,
        action: Action,
        commands: u64,
    ) -> Result<(), InputError> {
        let (place, thread) = (self.place(), self.index);
        let context = self.workload.threads[thread].context;
        let stream =
            stream.map(|it| self.workload.stream_index(it, context, &place)).transpose()?;
        if self.workload.commands + commands > MAX_COMMANDS.into() {
            return Err(too_many_commands(&place));
        }
        self.workload.commands += commands;
        let name = self.written.and_then(|(_, name)| name.cloned()).unwrap_or(name);
        self.push(Call::Op(self.workload.ops.len()));
        self.workload.ops.push(Operation {
            name,
            thread,
            stream,
            action,
            slice: 0,
            lock: self.lock,
        });
        Ok(())
    }
}

impl Workload {
    /// What an op gives the device to do, by its index in `tasks`.
    pub(crate) fn task_of(&self, op: usize) -> Option<usize> {
        match self.ops[op].action {
            Action::Task(task) => Some(task),
            Action::Node { graph, node, .. } => Some(self.graphs[graph].nodes[node].task),
            _ => None,
        }
    }

    /// What the report calls an op's kind.
    pub(crate) fn kind_of(&self, op: usize) -> &'static str {
        match (self.task_of(op).map(|task| &self.tasks[task]), self.ops[op].action) {
            (Some(Task::Launch(_)), _) => "kernel",
            (Some(Task::Transfer(_)), _) => "copy",
            (Some(Task::Job(_)), _) => "engine",
            (_, Action::Graph(_)) => "graph",
            (_, Action::Record(_)) => "record",
            (_, Action::Wait(_)) => "wait",
            (_, Action::Host(_)) => "host",
            _ => "sync",
        }
    }
}
