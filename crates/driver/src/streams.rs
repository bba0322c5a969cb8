//! The streams: turns each call into commands that say what they wait for.
//!
//! A queued command waits only for earlier commands, so the queues cannot deadlock. The hardware
//! cannot see another GPU or the host, so the driver holds back a command that waits for one of
//! those, and all that follows it. A command is kept only while another may yet be said to have
//! waited for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_device::{Grid, OpId, Prerequisite, TsgId, Work};
use warpwright_hdl::sim::NEVER;

use crate::{Graph, Reason, StreamInfo, Until};

/// A sequence of commands that run in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StreamId {
    /// A stream that the client has created.
    Created(usize),
    /// Chain `number` of a graph, from 1. Chain 0 runs in the stream of the graph's launch.
    Branch { graph: usize, number: usize },
    /// Where the kernels of a created stream run while they overlap the kernel before them. They
    /// take turns between two sides.
    Overlap { stream: usize, is_odd: bool },
}

/// How far a command has come. Whatever waits for the command shares this.
pub struct Progress {
    /// Commands are numbered in call order.
    pub id: u64,
    pub op: OpId,
    pub is_node: bool,
    pub stream: StreamId,
    /// `None` for a semaphore, which finishes when it is released.
    pub tsg: Option<TsgId>,
    /// The driver submits the command once it can, and the call does not wait for that.
    is_deferred: bool,
    /// A kernel's [`Grid::gap`], or zero.
    pub gap: u64,
    pub queued: OnceLock<Queued>,
    pub dispatched: OnceLock<u64>,
    pub finished: OnceLock<u64>,
}

/// Where and when a command entered the hardware.
pub struct Queued {
    pub cycle: u64,
    pub queue: u8,
    pub slot: usize,
    /// The value of the stream slot's count once the command has finished.
    pub count: u64,
}

impl Progress {
    fn semaphore() -> Arc<Self> {
        let (queued, dispatched, finished) = Default::default();
        let stream = StreamId::Created(usize::MAX);
        Self {
            id: 0,
            op: 0,
            is_node: false,
            stream,
            tsg: None,
            is_deferred: false,
            gap: 0,
            queued,
            dispatched,
            finished,
        }
        .into()
    }

    pub fn is_held_back(&self) -> bool {
        self.is_deferred && self.queued_at() == NEVER && self.finished_at() == NEVER
    }

    pub fn queued_at(&self) -> u64 {
        self.queued.get().map_or(NEVER, |it| it.cycle)
    }

    pub fn dispatched_at(&self) -> u64 {
        self.dispatched.get().copied().unwrap_or(NEVER)
    }

    pub fn finished_at(&self) -> u64 {
        self.finished.get().copied().unwrap_or(NEVER)
    }
}

impl Prerequisite for Progress {
    fn finished_at(&self) -> u64 {
        Progress::finished_at(self)
    }
}

/// What a command waits for, besides its stream.
pub struct Dependency {
    pub first: Arc<Progress>,
    /// `None` if the wait is part of the op's own work.
    pub reason: Option<Reason>,
    /// The cycles that word of `first` takes to arrive.
    delay: u64,
    /// `first` need only have signalled.
    pub is_early: bool,
}

impl Dependency {
    pub fn met_at(&self) -> u64 {
        self.first.finished_at().saturating_add(self.delay)
    }
}

/// What a command is to its op.
pub enum Role {
    /// The op itself.
    Own,
    /// The marker that ends a launch of a graph with this many nodes.
    Join(usize),
    /// A marker that the op needs before it, or that keeps its place in the stream that it runs beside.
    Prelude,
    /// The marker at which a launch starts to run functionally, and the semaphore that it releases
    /// at its end.
    Functional(Grid, Arc<Progress>),
}

pub struct Command {
    pub progress: Arc<Progress>,
    pub role: Role,
    pub work: Work,
    pub submission: Submission,
    pub dependency: Option<Dependency>,
    /// The preceding command in the same hardware queue.
    pub ahead: Option<Arc<Progress>>,
    pub was_refused: bool,
    /// A kernel that starts early waits for this command in `griddepcontrol.wait`.
    pub is_prerequisite: bool,
    /// When the command's TSG got the hardware context that the command is in.
    pub bound: u64,
}

impl Command {
    /// A kernel or a job, or the marker that stands for a launch which runs functionally.
    pub fn is_work(&self) -> bool {
        !self.is_marker() || matches!(self.role, Role::Functional(..))
    }

    pub fn is_marker(&self) -> bool {
        matches!(self.work, Work::Marker)
    }

    /// The first cycle in which the command may enter a queue. `None` while that is not known.
    fn ready_at(&self) -> Option<u64> {
        let met_at = match &self.dependency {
            Some(it) if it.first.tsg != Some(self.submission.tsg) => it.met_at(),
            Some(it) if it.first.queued_at() == NEVER && it.first.finished_at() == NEVER => NEVER,
            _ => 0,
        };
        (met_at != NEVER).then_some(met_at.max(self.submission.arrives))
    }
}

/// What the commands of one op share.
#[derive(Clone, Copy)]
pub struct Submission {
    pub op: OpId,
    pub is_node: bool,
    pub tsg: TsgId,
    /// The stream that the call named.
    pub origin: usize,
    pub stream: StreamId,
    pub priority: u32,
    pub called: u64,
    /// When the command is ready to enter a queue.
    pub arrives: u64,
}

#[derive(Default)]
pub struct Stream {
    pub commands: VecDeque<Command>,
    /// How many of `commands` have entered a queue.
    pub queued: usize,
    /// How many of `commands` have left their queue.
    pub dispatched: usize,
    /// The next command is deferred and found its queue full, and nothing has left a queue since.
    pub is_refused: bool,
    /// How many markers in a row came just before `commands`.
    pub earlier_markers: usize,
    /// This stream's latest command that the default stream has waited for.
    awaited: Option<u64>,
    /// The default stream's latest command that this stream has waited for.
    awaits: Option<u64>,
    /// The stream's latest kernel that may signal, and the number of the command that ends it here.
    signaller: Option<(Arc<Progress>, u64)>,
}

impl Stream {
    /// The command that left its queue last, while it has not finished.
    pub fn running(&self) -> Option<&Command> {
        self.commands
            .get(self.dispatched.checked_sub(1)?)
            .filter(|it| it.progress.finished_at() == NEVER)
    }
}

#[derive(Default)]
pub struct Streams {
    /// By created stream.
    pub infos: Vec<StreamInfo>,
    pub streams: FxHashMap<StreamId, Stream>,
    /// The streams that have an unfinished command.
    pub busy: BTreeSet<StreamId>,
    /// The streams that have a command held back.
    pub held: BTreeSet<StreamId>,
    /// The launches that have yet to be submitted, and are to run functionally.
    pub untimed: FxHashSet<OpId>,
    semaphores: FxHashMap<usize, Arc<Progress>>,
    /// The delay from one GPU to another.
    peer_latency: u64,
    /// By event: its latest record.
    pub records: BTreeMap<usize, Arc<Progress>>,
    /// By graph: the end of its latest launch.
    launches: BTreeMap<usize, Arc<Progress>>,
    /// The commands that have been added since a thread last took them.
    pub added: VecDeque<Arc<Progress>>,
    commands_so_far: u64,
}

impl Streams {
    pub fn new(peer_latency: u64) -> Self {
        Self { peer_latency, ..Self::default() }
    }

    pub fn semaphore(&mut self, number: usize) -> &Arc<Progress> {
        self.semaphores.entry(number).or_insert_with(Progress::semaphore)
    }

    /// The wait of a command of `tsg` for `first`. From another GPU, `first` sends results that take
    /// `output_cycles`.
    pub fn dependency(
        &self,
        tsg: TsgId,
        first: &Arc<Progress>,
        reason: Reason,
        output_cycles: u64,
    ) -> Dependency {
        let is_remote = first.tsg.is_some_and(|it| it != tsg);
        let delay = if is_remote { self.peer_latency + output_cycles } else { 0 };
        Dependency { first: first.clone(), reason: Some(reason), delay, is_early: false }
    }

    /// Adds an op's command, which waits for `dependency` and as the legacy default stream
    /// requires.
    pub fn submit(
        &mut self,
        submission: Submission,
        work: Work,
        dependency: Option<Dependency>,
    ) -> Arc<Progress> {
        let mut dependencies = self.legacy_order(submission.origin);
        dependencies.extend(dependency);
        let kernel = match &work {
            Work::Kernel(grid) if !self.untimed.contains(&grid.op) => Some(&grid.launch),
            _ => None,
        };
        // A dependent that filled the SMs would wait for ever for a parent's children.
        let signals = kernel.is_some_and(|it| it.kernel.signals_dependents && !it.kernel.is_parent);
        let may_overlap = kernel.is_some_and(|it| it.is_programmatic)
            && dependencies.iter().all(|it| it.first.stream == submission.stream);
        let stream = self.get_mut(submission.stream);
        let last =
            stream.commands.back().map(|it| &it.progress).filter(|it| it.finished_at() == NEVER);
        let primary = stream
            .signaller
            .take()
            .filter(|it| may_overlap && last.is_some_and(|last| last.id == it.1));
        let own = match (primary, work) {
            (Some((primary, _)), Work::Kernel(grid)) => self.overlap(submission, grid, primary),
            (_, work) => self.add(submission, Role::Own, work, dependencies),
        };
        let end = self.last(submission.stream).progress.id;
        self.get_mut(submission.stream).signaller = signals.then(|| (own.clone(), end));
        own
    }

    /// Adds a kernel that starts once `primary` has signalled. It runs beside its stream, in which a
    /// marker waits for it.
    fn overlap(
        &mut self,
        submission: Submission,
        grid: Grid,
        primary: Arc<Progress>,
    ) -> Arc<Progress> {
        let last = self.get_mut(submission.stream).commands.back_mut().expect("it ends `primary`");
        last.is_prerequisite = true;
        let work = Work::Kernel(Grid { prerequisite: Some(last.progress.clone()), ..grid });
        let is_odd = matches!(primary.stream, StreamId::Overlap { is_odd: false, .. });
        let beside = Submission {
            stream: StreamId::Overlap { stream: submission.origin, is_odd },
            ..submission
        };
        let signal =
            Dependency { first: primary, reason: Some(Reason::Stream), delay: 0, is_early: true };
        let own = self.push(beside, Role::Own, work, Some(signal));
        let end = self.dependency(submission.tsg, &own, Reason::Stream, 0);
        self.push(submission, Role::Prelude, Work::Marker, Some(end));
        own
    }

    /// Adds a graph's nodes, `node_interval` cycles apart, between a fork marker and a join marker.
    pub fn submit_graph(
        &mut self,
        launch: Submission,
        graph: &Graph,
        round: u32,
        [node_interval, gap]: [u64; 2],
    ) {
        let mut dependencies = self.legacy_order(launch.origin);
        let last_launch = self.launches.get(&graph.id);
        dependencies
            .extend(last_launch.map(|end| self.dependency(launch.tsg, end, Reason::Graph, 0)));
        let fork = self.add(launch, Role::Prelude, Work::Marker, dependencies);
        let nodes = &graph.spec.nodes;
        let (mut added, mut lasts) = (vec![fork.clone(); nodes.len()], Vec::new());
        let mut arrives = launch.arrives;
        for (place, step) in (0..).zip(&graph.steps) {
            let (op, node) = (launch.op + 1 + step.node, &nodes[step.node]);
            let home = &self.infos[node.home.unwrap_or(launch.origin)];
            let (tsg, mask) =
                (home.tsg.expect("a context with a node has a TSG"), home.mask.clone());
            let firsts =
                node.after.iter().map(|&first| (&added[first], nodes[first].output_cycles));
            let firsts = firsts.chain(node.after.is_empty().then_some((&fork, 0)));
            let dependencies = firsts
                .map(|(first, output)| self.dependency(tsg, first, Reason::Graph, output))
                .collect();
            arrives = launch.arrives.saturating_add(node_interval.saturating_mul(place));
            let stream = match step.chain {
                0 => launch.stream,
                number => StreamId::Branch { graph: graph.id, number },
            };
            let priority = launch.priority | step.hardware_priority;
            let submission =
                Submission { op, is_node: true, tsg, stream, priority, arrives, ..launch };
            let vary = |cycles| graph.vary(cycles, step.node, round);
            let due = node.deadline.map(|it| launch.called.saturating_add(it));
            let work = node.task.work(op, tsg, &mask, [0, 1], gap, vary).due_in(due);
            added[step.node] = self.add(submission, Role::Own, work, dependencies);
            let last = || self.dependency(launch.tsg, &added[step.node], Reason::Graph, 0);
            lasts.extend(step.is_last.then(last));
        }
        let join = Submission { arrives, ..launch };
        let join = self.add(join, Role::Join(nodes.len()), Work::Marker, lasts);
        self.launches.insert(graph.id, join);
    }

    /// The last unfinished command of each stream that a host's wait covers. A wait for the default
    /// stream covers the blocking streams.
    pub fn unfinished(&self, until: Until) -> Vec<Arc<Progress>> {
        let (context, stream) = match until {
            Until::Context(context) => (context, None),
            Until::Stream(stream) => (self.infos[stream].context, Some(stream)),
            Until::Event(event) => {
                return self
                    .records
                    .get(&event)
                    .filter(|it| it.finished_at() == NEVER)
                    .cloned()
                    .into_iter()
                    .collect();
            }
        };
        let is_default = stream.is_some_and(|it| self.infos[it].default_stream == it);
        let is_meant = |other: &&StreamId| match **other {
            StreamId::Created(other) if self.infos[other].context == context => {
                stream.is_none_or(|it| it == other) || is_default && !self.infos[other].non_blocking
            }
            _ => false,
        };
        self.busy.iter().filter(is_meant).map(|&it| self.last(it).progress.clone()).collect()
    }

    /// The last command of a busy stream.
    pub fn last(&self, stream: StreamId) -> &Command {
        self.streams[&stream].commands.back().expect("an unfinished command is kept")
    }

    pub fn get_mut(&mut self, stream: StreamId) -> &mut Stream {
        self.streams.entry(stream).or_default()
    }

    /// The new dependencies that the legacy default stream puts on the next command of `stream`.
    fn legacy_order(&mut self, stream: usize) -> Vec<Dependency> {
        let StreamInfo { default_stream, non_blocking, .. } = self.infos[stream];
        let (default, mut firsts) = (StreamId::Created(default_stream), Vec::new());
        if stream == default_stream {
            firsts = self.unfinished(Until::Stream(stream));
            firsts.retain(|it| self.get_mut(it.stream).awaited.replace(it.id) != Some(it.id));
        } else if !non_blocking && self.busy.contains(&default) {
            let last = self.last(default).progress.clone();
            let awaits = &mut self.get_mut(StreamId::Created(stream)).awaits;
            firsts.extend((awaits.replace(last.id) != Some(last.id)).then_some(last));
        }
        let reason = Some(Reason::DefaultStream);
        firsts
            .into_iter()
            .map(|first| Dependency { first, reason, delay: 0, is_early: false })
            .collect()
    }

    /// A command carries one dependency, so each further dependency takes a marker before it.
    fn add(
        &mut self,
        submission: Submission,
        role: Role,
        work: Work,
        mut dependencies: Vec<Dependency>,
    ) -> Arc<Progress> {
        dependencies.retain(|it| it.first.stream != submission.stream);
        let own_dependency = dependencies.pop();
        for dependency in dependencies {
            self.push(submission, Role::Prelude, Work::Marker, Some(dependency));
        }
        match work {
            Work::Kernel(grid) if self.untimed.remove(&grid.op) => {
                let end = Progress::semaphore();
                self.push(
                    submission,
                    Role::Functional(grid, end.clone()),
                    Work::Marker,
                    own_dependency,
                );
                self.push(
                    submission,
                    role,
                    Work::Marker,
                    Some(Dependency { first: end, reason: None, delay: 0, is_early: false }),
                )
            }
            work => self.push(submission, role, work, own_dependency),
        }
    }

    fn push(
        &mut self,
        submission: Submission,
        role: Role,
        work: Work,
        dependency: Option<Dependency>,
    ) -> Arc<Progress> {
        let must_wait = |it: &Dependency| match it.first.tsg == Some(submission.tsg) {
            true => it.first.is_held_back(),
            false => it.met_at() > submission.called,
        };
        let is_deferred =
            self.held.contains(&submission.stream) || dependency.as_ref().is_some_and(must_wait);
        let progress = Arc::new(Progress {
            tsg: Some(submission.tsg),
            is_deferred,
            gap: if let Work::Kernel(grid) = &work { grid.gap } else { 0 },
            id: self.commands_so_far,
            op: submission.op,
            is_node: submission.is_node,
            stream: submission.stream,
            queued: OnceLock::new(),
            dispatched: OnceLock::new(),
            finished: OnceLock::new(),
        });
        self.commands_so_far += 1;
        self.busy.insert(submission.stream);
        match is_deferred {
            true => _ = self.held.insert(submission.stream),
            false => self.added.push_back(progress.clone()),
        }
        self.get_mut(submission.stream).commands.push_back(Command {
            progress: progress.clone(),
            role,
            work,
            submission,
            dependency,
            ahead: None,
            was_refused: false,
            is_prerequisite: false,
            bound: 0,
        });
        progress
    }

    /// The stream's next command to enter a queue, and the cycle from which it may, once that is
    /// known. What it follows may be with another thread, or held back.
    pub fn next_to_queue(&self, stream: StreamId) -> Option<(&Command, u64)> {
        let stream = &self.streams[&stream];
        let command = stream.commands.get(stream.queued)?;
        Some((command, command.ready_at()?))
    }

    /// Drops the commands of a TSG that has failed, and counts them as finished in cycle `now`.
    pub fn discard(&mut self, tsg: TsgId, now: u64) {
        for id in self.busy.clone() {
            if self.last(id).submission.tsg == tsg {
                for command in std::mem::take(self.get_mut(id)).commands {
                    command.progress.finished.get_or_init(|| now);
                }
                self.busy.remove(&id);
                self.held.remove(&id);
            }
        }
    }

    /// Finishes the stream's running command. Forgets the commands that finished before the next
    /// one was called.
    pub fn finish(&mut self, id: StreamId, now: u64) {
        let stream = self.streams.get_mut(&id).expect("it has a command");
        stream.commands[stream.dispatched - 1].progress.finished.get_or_init(|| now);
        let called =
            stream.commands.get(stream.dispatched).map_or(now, |next| next.submission.called);
        while let Some(old) = stream.commands.pop_front_if(|it| it.progress.finished_at() <= called)
        {
            (stream.queued, stream.dispatched) = (stream.queued - 1, stream.dispatched - 1);
            stream.earlier_markers = if old.is_marker() { stream.earlier_markers + 1 } else { 0 };
        }
        if stream.commands.is_empty() {
            self.busy.remove(&id);
        }
    }
}
