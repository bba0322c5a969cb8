//! A workload file's commands. All are read and counted before any repeat is expanded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpwright_driver::Until;
use warpwright_io::time::Time;
use warpwright_io::toml_item::{Item, Table};
use warpwright_io::{InputError, Place};

use super::Names;
use super::contexts::on_gpu;
use super::host::{self, Semaphores};
use super::tasks::{self, Form};
use crate::workload::{
    Call, Event, GraphExec, MAX_COMMANDS, Stream, Task, Thread, Transfer, Workload,
    too_many_commands,
};

const MAX_NESTING: usize = 8;
const MAX_THREAD: u32 = 4095;

const OP_FORMS: [Form; 11] = [
    tasks::FORMS[0],
    tasks::FORMS[1],
    tasks::FORMS[2],
    ("graph", &[]),
    ("record", &[]),
    ("wait", &[]),
    ("hold", &[]),
    ("sync", &[]),
    ("sync_event", &[]),
    ("host", &[]),
    ("repeat", &["commands", "every"]),
];

fn shared_keys(verb: &str) -> &'static [&'static str] {
    match verb {
        "copy" => &[
            "name",
            "stream",
            "context",
            "gpu",
            "thread",
            "at",
            "lock",
            "from_stride",
            "to_stride",
        ],
        "sync" | "sync_event" | "host" => &["name", "context", "gpu", "thread", "at", "lock"],
        "repeat" => &["stream", "context", "gpu", "thread", "at"],
        _ if host::FORMS.iter().any(|form| form.0 == verb) => &["context", "gpu", "thread", "at"],
        _ => &["name", "stream", "context", "gpu", "thread", "at", "lock"],
    }
}

/// The context, thread and stream of a call. The commands inside a repeat inherit them.
#[derive(Clone, Copy)]
struct Caller {
    context: usize,
    thread: u32,
    stream: Stream,
}

struct Command {
    caller: Caller,
    at: Option<Time>,
    name: Option<Arc<str>>,
    lock: Option<String>,
    place: Place,
    action: Action,
}

enum Action {
    Task(usize),
    /// A copy whose destination and source offsets advance by these strides after each submission.
    Strided(Box<Transfer>, [u64; 2]),
    Graph(GraphExec),
    Record(Event),
    Wait(Event),
    Hold(usize),
    /// A call that is not an op.
    Call(Call),
    Sync(Option<Stream>),
    SyncEvent(Event),
    Host(Time),
    Repeat(Repeat),
}

struct Repeat {
    rounds: u32,
    every: Option<Time>,
    body: Vec<Command>,
    /// The context and number of each thread that has a command in the body.
    threads: BTreeSet<(usize, u32)>,
}

pub(super) fn read(
    commands: &Item,
    names: &Names,
    workload: &mut Workload,
) -> Result<(), InputError> {
    let (forms, semaphores) = ([&OP_FORMS[..], &host::FORMS].concat(), Semaphores::default());
    let mut reader =
        Reader { names, workload, forms, events: BTreeMap::new(), semaphores, expanded: 0 };
    let main = Caller { context: 0, thread: 0, stream: Stream::DEFAULT };
    let mut commands = reader.list(commands, main, 0, 1)?;
    reader.check_events()?;
    reader.semaphores.check()?;
    let mut allocated = BTreeSet::new();
    commands.iter_mut().try_for_each(|command| command.make(workload, &mut allocated, 0))
}

struct Reader<'a> {
    names: &'a Names<'a>,
    workload: &'a mut Workload,
    forms: Vec<Form>,
    semaphores: Semaphores,
    /// Events by name and process. An event not yet recorded also has the location of its first
    /// wait.
    events: BTreeMap<(String, usize), (Event, Option<Place>)>,
    /// The number of commands so far, with repeats expanded.
    expanded: u64,
}

impl Reader<'_> {
    /// Reads commands that lie inside `depth` repeats, and so run `times` times.
    fn list(
        &mut self,
        list: &Item,
        outer: Caller,
        depth: usize,
        times: u64,
    ) -> Result<Vec<Command>, InputError> {
        if list.list()?.is_empty() {
            return Err(list.must_be("a list of at least one command"));
        }
        let read = |item: &Item| {
            let table = item.table().map_err(|_| item.must_be("a list of tables"))?;
            let verb = tasks::verb(table, &self.forms, shared_keys)?;
            let caller = self.caller(verb, table, outer)?;
            let action = match &*verb.key {
                "repeat" => Action::Repeat(self.repeat(verb, table, caller, depth, times)?),
                _ => self.action(verb, table, caller)?,
            };
            let each = match &action {
                Action::Repeat(_) => 0,
                Action::Graph(graph) => self.workload.graphs[graph.0.index].size(),
                &Action::Task(task) => self.workload.tasks[task].slices().into(),
                _ => 1,
            };
            self.expanded = self.expanded.saturating_add(times.saturating_mul(each));
            if self.expanded > MAX_COMMANDS.into() {
                return Err(too_many_commands(&verb.place));
            }
            let name = table.optional("name", Item::text)?.map(Arc::from);
            let (at, place) = (table.optional("at", Item::time)?, verb.place.clone());
            let lock = table.optional("lock", Item::text)?.map(String::from);
            Ok(Command { caller, at, name, lock, place, action })
        };
        list.list()?.iter().map(read).collect()
    }

    fn caller(&self, verb: &Item, table: Table, outer: Caller) -> Result<Caller, InputError> {
        let synced =
            (matches!(&*verb.key, "sync" | "poll") && verb.text()? != "device").then_some(verb);
        let named = table.get("stream").or(synced);
        let (stream, its_context) = named.map(|it| self.names.streams.get(it)).transpose()?.unzip();
        let given = table.optional("context", |item| self.names.contexts.get(item))?;
        if let (Some(item), Some(own), Some(given)) = (named, its_context.flatten(), given)
            && self.workload.primary(own) != given
        {
            return Err(self.workload.foreign("this stream", own, &item.place));
        }
        let context = its_context.flatten().or(given).unwrap_or(outer.context);
        let on_gpu = on_gpu(table, context, self.workload)?;
        if let (Some(item), Some(own), Some(given)) = (named, its_context.flatten(), on_gpu)
            && own != given
        {
            let gpu = self.workload.contexts[own].gpu;
            return Err(item.place.error(format!("this stream is on GPU {gpu}")));
        }
        let context = on_gpu.unwrap_or(context);
        let inherited = if context == outer.context { outer.stream } else { Stream::DEFAULT };
        let thread = table.optional("thread", |item| item.integer(0..=MAX_THREAD))?;
        let (thread, stream) = (thread.unwrap_or(outer.thread), stream.unwrap_or(inherited));
        Ok(Caller { context, thread, stream })
    }

    fn action(&mut self, verb: &Item, table: Table, caller: Caller) -> Result<Action, InputError> {
        let context = self.workload.primary(caller.context);
        let poll = |until| {
            let every = table.optional("every", Item::time)?.unwrap_or(Time::ZERO);
            Ok::<_, InputError>(Action::Call(Call::Poll { until, every }))
        };
        Ok(match &*verb.key {
            "malloc" | "free" | "write" => {
                Action::Call(host::memory_call(verb, table, self.names, self.workload)?)
            }
            "hold" => Action::Hold(self.semaphores.number(verb)?),
            "pause" => Action::Call(Call::Pause(verb.time()?)),
            "await" => Action::Call(Call::Await(self.semaphores.number(verb)?)),
            "release" => Action::Call(Call::Release(self.semaphores.number(verb)?)),
            "poll_event" => poll(Until::Event(self.event(verb, context)?.0.index))?,
            "poll" if verb.text()? == "device" => poll(Until::Context(caller.context))?,
            "poll" => poll(Until::Stream(self.workload.stream_index(
                caller.stream,
                caller.context,
                &verb.place,
            )?))?,
            "graph" => Action::Graph(self.names.graphs.get(verb)?),
            "record" => Action::Record(self.event(verb, context)?),
            "wait" => Action::Wait(self.event(verb, context)?),
            "sync_event" => Action::SyncEvent(self.event(verb, context)?),
            "sync" if verb.text()? == "device" => Action::Sync(None),
            "sync" => Action::Sync(Some(self.names.streams.get(verb)?.0)),
            "host" => Action::Host(verb.time()?),
            _ => {
                let [to, from] = ["to_stride", "from_stride"].map(|key| tasks::bytes(table, key));
                let strides = [to?, from?].map(Option::unwrap_or_default);
                match tasks::read(verb, table, self.names)? {
                    Task::Transfer(first) if strides != [0; 2] => {
                        Action::Strided(first.into(), strides)
                    }
                    task => Action::Task(self.workload.add_task(task)?),
                }
            }
        })
    }

    fn event(&mut self, verb: &Item, context: usize) -> Result<Event, InputError> {
        let name = verb.text()?;
        self.workload.current = context;
        let new = || (self.workload.event(name), Some(verb.place.clone()));
        let (event, unrecorded) = self.events.entry((name.into(), context)).or_insert_with(new);
        unrecorded.take_if(|_| &*verb.key == "record");
        self.workload.current = 0;
        Ok(*event)
    }

    /// Refuses a wait for an event that only another context records. Each context has its own
    /// events, so that wait would do nothing.
    fn check_events(&self) -> Result<(), InputError> {
        self.events.iter().try_for_each(|((name, _), (_, unrecorded))| {
            let mut same_name = self.events.range((name.clone(), 0)..(name.clone(), usize::MAX));
            match (unrecorded, same_name.find(|(_, (_, unrecorded))| unrecorded.is_none())) {
                (Some(place), Some((&(_, owner), _))) => {
                    Err(self.workload.foreign("this event", owner, place))
                }
                _ => Ok(()),
            }
        })
    }

    fn repeat(
        &mut self,
        verb: &Item,
        table: Table,
        caller: Caller,
        depth: usize,
        times: u64,
    ) -> Result<Repeat, InputError> {
        if depth == MAX_NESTING {
            let message = format!("repeats nest deeper than the limit of {MAX_NESTING}");
            return Err(verb.key_place.error(message));
        }
        let rounds = verb.integer(1..=MAX_COMMANDS)?;
        let times = times.saturating_mul(rounds.into());
        let body = self.list(table.required("commands")?, caller, depth + 1, times)?;
        let threads = body.iter().flat_map(Command::threads);
        let threads =
            threads.map(|(context, number)| (self.workload.primary(context), number)).collect();
        Ok(Repeat { rounds, every: table.optional("every", Item::time)?, body, threads })
    }
}

impl Command {
    fn threads(&self) -> BTreeSet<(usize, u32)> {
        match &self.action {
            Action::Repeat(repeat) => repeat.threads.clone(),
            _ => [(self.caller.context, self.caller.thread)].into(),
        }
    }

    /// Adds the command's calls to the workload. The command lies inside `depth` repeats.
    /// `allocated` has the buffers whose last command so far is a `malloc`.
    fn make(
        &mut self,
        workload: &mut Workload,
        allocated: &mut BTreeSet<usize>,
        depth: usize,
    ) -> Result<(), InputError> {
        let Self { caller: Caller { context, thread, stream }, at, ref name, ref place, .. } =
            *self;
        if let Action::Repeat(repeat) = &mut self.action {
            return repeat.make(workload, allocated, at, depth, place);
        } else if let Action::Call(call) = self.action {
            host::follow_allocation(call, allocated, workload).map_err(|it| it.at(place))?;
        }
        let mut host = Thread::of(workload, context, thread).written(place, name.as_ref());
        at.into_iter().for_each(|at| host.push(Call::SleepUntil(at)));
        let mut host = if let Some(lock) = &self.lock { host.holding(lock) } else { host };
        match &mut self.action {
            &mut Action::Task(task) => host.submit(stream, task),
            Action::Strided(next, strides) => {
                let transfer = (**next).clone();
                for (end, stride) in [&mut next.to, &mut next.from].into_iter().zip(*strides) {
                    end.iter_mut().for_each(|end| end.offset += stride);
                }
                host.copy(stream, transfer)
            }
            &mut Action::Graph(graph) => host.launch_graph(stream, graph),
            &mut Action::Record(event) => host.record(stream, event),
            &mut Action::Wait(event) => host.wait(stream, event),
            &mut Action::Hold(semaphore) => host.hold(stream, semaphore),
            &mut Action::Call(call) => {
                host.push(call);
                Ok(())
            }
            Action::Sync(None) => host.synchronize(),
            &mut Action::Sync(Some(stream)) => host.synchronize_stream(stream),
            &mut Action::SyncEvent(event) => host.synchronize_event(event),
            &mut Action::Host(time) => host.work(time.into()),
            Action::Repeat(_) => unreachable!("it was made above"),
        }
    }
}

impl Repeat {
    fn make(
        &mut self,
        workload: &mut Workload,
        allocated: &mut BTreeSet<usize>,
        at: Option<Time>,
        depth: usize,
        place: &Place,
    ) -> Result<(), InputError> {
        for round in 0..self.rounds {
            let due =
                at.unwrap_or(Time::ZERO).after_periods(round, self.every.unwrap_or(Time::ZERO));
            let due =
                due.ok_or_else(|| place.error("this repeat goes on past the limit of 24 h"))?;
            let sleep = match (at, self.every) {
                (Some(_), _) => {
                    (round == 0 || self.every.is_some()).then_some(Call::SleepUntil(due))
                }
                (None, every) => every.map(|_| Call::Round { depth, after: due }),
            };
            for &(context, number) in &self.threads {
                sleep.into_iter().for_each(|call| Thread::of(workload, context, number).push(call));
            }
            self.body
                .iter_mut()
                .try_for_each(|command| command.make(workload, allocated, depth + 1))?;
        }
        Ok(())
    }
}
