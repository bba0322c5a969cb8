//! The simulated host that the CUDA calls are made on.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_chip::Chip;
use warpwright_cuda::{self as cuda, Machine, MachineCall, Node, Wake, Work};
use warpwright_device::{Origin, Pitched, SmMask};
use warpwright_driver::{self as driver, Reset, StreamSpec, Until};
use warpwright_io::{InputError, Place, Source};
use warpwright_isa::address_space::{Bytes, CONTEXT_SHIFT, GlobalMemory, region_start};
use warpwright_ptx::Loader;

use super::Recorder;
use crate::plan::Plan;
use crate::run::{self, Ending, Outcome, Run, Waves};
use crate::workload::{
    self, Arg, Buffer, End, Graph, Launch, Storage, Task, Thread, Transfer, Variable,
};

/// The time that a query takes if its answer is no.
pub const QUERY_TIME: Duration = Duration::from_micros(1);
/// Device memory lies above the region at this address, so that no pointer of a program is in or near it.
const LAST_HOST_REGION: u64 = 1 << cuda::HOST_ADDRESS_BITS;
/// A variable's name is cut to this, so that its buffer can be saved as a file.
const MAX_NAME_BYTES: usize = 180;

pub struct Host {
    plan: Plan,
    run: Run,
    waves: Option<Waves>,
    recorder: Option<Recorder>,
    /// The buffers that have not been freed, by address.
    buffers: FxHashMap<u64, Buffer>,
    variable_names: FxHashSet<String>,
    /// By the start of their names: how many things have been named.
    counts: FxHashMap<String, usize>,
    /// The buffers from this index on may be variables that are not bound yet.
    first_unbound: usize,
    semaphores: usize,
    /// The cycle in which the last thread woke.
    now: u64,
}

impl Host {
    pub fn new(
        plan: Plan,
        mut memory: GlobalMemory,
        options: &run::Options,
        recorder: Option<Recorder>,
    ) -> Result<Self, InputError> {
        let contexts = plan.workload.contexts.len();
        for context in 0..contexts as u64 {
            memory.reserve(context << CONTEXT_SHIFT | LAST_HOST_REGION);
        }
        let mut run = Run::start(&plan, memory, options)?;
        run.records.unflushed = vec![Vec::new(); contexts];
        let waves = Waves::create(options, &plan, &mut run)?;
        let (buffers, counts, variable_names) =
            (FxHashMap::default(), FxHashMap::default(), FxHashSet::default());
        Ok(Self {
            plan,
            run,
            waves,
            recorder,
            buffers,
            variable_names,
            counts,
            first_unbound: 0,
            semaphores: 0,
            now: 0,
        })
    }

    /// Lets the GPUs finish their work, unless the run is `cut_short`.
    pub fn finish(
        mut self,
        cut_short: Option<Ending>,
        is_checked: bool,
    ) -> (Plan, Outcome, Option<Recorder>) {
        self.record(|recorder, plan, memory| recorder.flush(plan, memory));
        self.run.driver.close();
        if self.run.end.is_none() && cut_short.is_some() {
            self.run.stop(cut_short);
            self.trace();
        }
        while self.run.end.is_none() {
            self.run.window();
            self.trace();
        }
        let outcome = self.run.finish(&mut self.plan, is_checked, self.waves);
        (self.plan, outcome, self.recorder)
    }

    fn trace(&mut self) {
        if let Some(waves) = &mut self.waves {
            waves.record(&self.plan, &mut self.run);
        }
    }

    fn record(&mut self, note: impl FnOnce(&mut Recorder, &Plan, &GlobalMemory)) {
        if let Some(recorder) = &mut self.recorder {
            note(recorder, &self.plan, self.run.driver.device.memory());
        }
    }

    /// Such as `stream3`.
    fn numbered(&mut self, kind: &str) -> String {
        let count = self.counts.entry(kind.into()).or_default();
        *count += 1;
        format!("{kind}{count}")
    }

    /// The variable's own name, unless another buffer could have it too.
    fn name_of_variable(&mut self, name: &str) -> String {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let is_like_a_numbered_one = ["device", "pinned", "managed", "registered"]
            .contains(&name.trim_end_matches(|it: char| it.is_ascii_digit()));
        match !is_like_a_numbered_one && self.variable_names.insert(name.into()) {
            true => name.into(),
            false => self.numbered(&format!("{name}~")),
        }
    }

    fn end(&self, rows: Pitched, [_, count, layers]: [u64; 3]) -> End {
        let start = region_start(rows.address);
        let pitches = [(count, 0), (layers, 1)]
            .map(|(count, axis)| if count > 1 { rows.pitches[axis] } else { 0 });
        End { offset: rows.address - start, pitches, ..End::of(self.buffers[&start]) }
    }

    fn task(&self, work: Work) -> Task {
        match work {
            Work::Kernel(cuda::Kernel { name, spec, arguments }) => {
                let plain = Launch::new("", 1, 1).named(&name);
                let args =
                    arguments.iter().map(|bytes| Arg::raw(bytes, &plain.label.place)).collect();
                Task::Launch(Launch { spec, args, ..plain })
            }
            Work::Copy(cuda::Copy { name, direction, extent, ends, is_pageable }) => {
                let mut plain = Transfer::without_data(direction).named(name);
                plain.pinned = !is_pageable;
                let Some((to, from)) = ends else {
                    return Task::Transfer(plain.bytes(extent.iter().product()));
                };
                let mut transfer = plain.bytes(extent[0]);
                (transfer.to, transfer.counts) =
                    (Some(self.end(to, extent)), [extent[1], extent[2]]);
                match from {
                    Origin::Memory(rows) => transfer.from = Some(self.end(rows, extent)),
                    Origin::Pattern(pattern) => transfer.fill = Some(pattern),
                }
                Task::Transfer(transfer)
            }
        }
    }

    /// Adds the op that `add` makes to the plan, and gives the driver its call.
    fn add_op(
        &mut self,
        thread: usize,
        context: usize,
        add: impl FnOnce(&mut Thread) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let workload = &mut self.plan.workload;
        let (sizes, number) =
            ([workload.tasks.len(), workload.ops.len()], workload.threads[thread].number);
        workload.commands = 0;
        let added = add(&mut Thread::of(workload, context, number));
        let calls = std::mem::take(&mut workload.threads[thread].calls);
        self.plan.prepare_added(added, sizes, context, &mut self.run.driver.device)?;
        self.run.add_ops(&self.plan);
        for call in calls {
            self.run.driver.call(thread, self.plan.driver_call(call, 0));
        }
        self.record(|recorder, plan, memory| recorder.op(plan, memory, sizes[1]));
        Ok(())
    }

    fn tsg(&self, context: usize) -> usize {
        self.plan.sharing.tsg_of[context].expect("a program's context is live")
    }
}

impl Machine for Host {
    fn chip(&self, context: usize) -> &Chip {
        &self.plan.sharing.instance_of(context).expect("a program's context is live").chip
    }

    fn sms(&self, context: usize) -> u32 {
        self.plan.sharing.sms_of(self.default_stream(context)).expect("a program's context is live")
            as u32
    }

    fn mask(&self, context: usize) -> &SmMask {
        &self.plan.sharing.streams[self.default_stream(context)].mask
    }

    fn memory(&mut self) -> &mut GlobalMemory {
        self.run.driver.device.memory_mut()
    }

    fn loader(&self) -> &Loader {
        &self.plan.modules.loader
    }

    fn load(&mut self, source: Source) -> Result<usize, InputError> {
        self.plan.modules.load(&source)?;
        self.plan.workload.ptx.push(source);
        Ok(self.plan.workload.ptx.len() - 1)
    }

    fn add_thread(&mut self, context: usize) -> usize {
        let number = self.plan.workload.threads.iter().filter(|it| it.context == context).count();
        self.run.driver.add_thread(context);
        Thread::of(&mut self.plan.workload, context, number as u32).index()
    }

    fn default_stream(&self, context: usize) -> usize {
        self.plan.workload.contexts[context].default_stream
    }

    fn add_stream(
        &mut self,
        context: usize,
        priority: i32,
        non_blocking: bool,
    ) -> Result<usize, InputError> {
        let spec = StreamSpec::new(&self.numbered("stream"), context, priority, non_blocking);
        self.plan.workload.add_stream(spec, &Place::caller())?;
        self.plan.add_last_stream(&mut self.run.driver)?;
        Ok(self.plan.workload.streams.len() - 1)
    }

    fn add_event(&mut self, context: usize, name: Option<&str>) -> usize {
        let name = name.map_or_else(|| self.numbered("event"), String::from);
        self.plan.workload.events.push((name, context));
        self.plan.workload.events.len() - 1
    }

    fn add_semaphore(&mut self) -> usize {
        self.semaphores += 1;
        self.semaphores
    }

    fn add_graph(&mut self, context: usize, nodes: Vec<Node>) -> Result<usize, InputError> {
        let (mut graph, mut added) = (Graph::new(&self.numbered("graph")), Vec::new());
        for Node { work, after } in nodes {
            added.push(graph.add(workload::Work(self.task(work))));
            for first in after {
                graph.add_dependency(added[first], added[added.len() - 1]);
            }
        }
        let workload = &mut self.plan.workload;
        let sizes = [workload.tasks.len(), workload.ops.len()];
        workload.graph_nodes = 0;
        let added = workload.instantiate(graph);
        self.plan.prepare_added(added, sizes, context, &mut self.run.driver.device)?;
        Ok(self.plan.workload.graphs.len() - 1)
    }

    fn allocate(&mut self, thread: usize, buffer: cuda::Buffer) -> u64 {
        let cuda::Buffer { name, context, address, bytes, contexts, is_on_host, variable } = buffer;
        let name =
            if variable.is_some() { self.name_of_variable(&name) } else { self.numbered(&name) };
        let (mut storage, is_shared) = (
            Storage::of_bytes(&name, bytes.len() as u64, is_on_host, context),
            matches!(bytes, Bytes::Shared(_)),
        );
        storage.is_dynamic = variable.is_none();
        storage.variable = variable.map(|cuda::Variable { module, name, is_managed }| Variable {
            name,
            module: Some(module),
            is_managed,
            keeps_initial_value: true,
            place: Place::caller(),
        });
        let memory = self.memory();
        memory.enter(context);
        // A replay has its variables from the start, so each needs an address that nothing has had.
        let address = address.or_else(|| (!storage.is_dynamic).then(|| memory.unused_address()));
        if let Some(address) = address {
            memory.place(address, Default::default());
        }
        let address = address.unwrap_or_else(|| memory.allocate("", Vec::new()));
        let allocation = memory.allocation_mut(address);
        (allocation.name, allocation.bytes, allocation.contexts) = (name, bytes, contexts);

        self.buffers.insert(address, self.plan.workload.push_buffer(storage));
        self.plan.addresses.push(address);
        self.plan.buffer_owners.push(context);
        self.record(|recorder, plan, memory| recorder.allocate(plan, memory, thread, is_shared));
        address
    }

    fn initialise_variables(&mut self) -> Result<(), InputError> {
        let new = std::mem::replace(&mut self.first_unbound, self.plan.addresses.len())
            ..self.plan.addresses.len();
        self.plan.bind_variables(new.clone(), self.run.driver.device.memory_mut())?;
        self.record(|recorder, plan, memory| recorder.variables_are_initialised(plan, memory, new));
        Ok(())
    }

    fn free(&mut self, thread: usize, address: u64) {
        let buffer = End::of(self.buffers.remove(&address).expect("it was allocated")).index();
        self.record(|recorder, plan, _| recorder.free(plan, thread, buffer));
        self.memory().free(address);
    }

    fn call(&mut self, thread: usize, call: MachineCall) -> Result<(), InputError> {
        let workload = &self.plan.workload;
        let own = workload.threads[thread].context;
        let (stream_at, event_at) = (|it| workload.stream_at(it), |it| workload.event_at(it));
        match call {
            MachineCall::Submit { stream, work } => {
                let (stream, task) = (stream_at(stream), self.task(work));
                self.add_op(thread, own, |host| host.add_task(stream, task))
            }
            MachineCall::Graph { stream, graph } => {
                let (stream, graph) = (stream_at(stream), workload.graph_at(graph));
                self.add_op(thread, own, |host| host.launch_graph(stream, graph))
            }
            MachineCall::Record { stream, event } => {
                let (stream, event) = (stream_at(stream), event_at(event));
                self.add_op(thread, own, |host| host.record(stream, event))
            }
            MachineCall::WaitEvent { stream, event } => {
                let (stream, event) = (stream_at(stream), event_at(event));
                self.add_op(thread, own, |host| host.wait(stream, event))
            }
            MachineCall::Hold { stream, semaphore } => {
                let stream = stream_at(stream);
                self.add_op(thread, own, |host| host.hold(stream, semaphore))
            }
            MachineCall::Synchronize(Until::Context(context)) => {
                self.add_op(thread, context, |host| host.synchronize())
            }
            MachineCall::Synchronize(Until::Stream(stream)) => {
                let stream = stream_at(stream);
                self.add_op(thread, own, |host| host.synchronize_stream(stream))
            }
            MachineCall::Synchronize(Until::Event(event)) => {
                let event = event_at(event);
                self.add_op(thread, own, |host| host.synchronize_event(event))
            }
            MachineCall::Release(semaphore) => {
                self.record(|recorder, plan, memory| {
                    recorder.release(plan, memory, thread, semaphore)
                });
                self.run.driver.call(thread, driver::Call::Release(semaphore));
                Ok(())
            }
            MachineCall::Wait(until) => {
                self.record(|recorder, plan, memory| {
                    recorder.wait(plan, memory, thread, until, false)
                });
                self.run
                    .driver
                    .call(thread, driver::Call::Poll { until, every: Default::default() });
                Ok(())
            }
            MachineCall::FailedQuery(until) => {
                self.record(|recorder, plan, memory| {
                    recorder.failed_query(plan, memory, thread, until)
                });
                self.run.driver.call(thread, driver::Call::Pause(QUERY_TIME.into()));
                Ok(())
            }
        }?;
        self.run.driver.set_live(thread, true);
        Ok(())
    }

    fn advance(&mut self, may_idle: bool) -> Wake {
        self.record(|recorder, plan, memory| recorder.add_shared_writes(plan, memory));
        if may_idle && self.run.driver.is_idle() {
            return Wake::Idle;
        }
        let Some((thread, now)) = self.run.window() else {
            self.trace();
            return if self.run.end.is_some() { Wake::Ended } else { Wake::Nothing };
        };
        self.now = now;
        self.run.driver.set_live(thread, false);
        Wake::Thread(thread)
    }

    fn pause(&mut self) {
        self.record(|recorder, _, memory| recorder.time_has_passed(memory));
    }

    fn is_complete(&self, until: Until) -> bool {
        self.run.driver.is_complete(until)
    }

    fn completed_at(&self, event: usize) -> Option<u64> {
        self.run.driver.completed_at(event)
    }

    fn take_printed(&mut self, context: usize) -> Vec<u8> {
        std::mem::take(&mut self.run.records.unflushed[context])
    }

    fn reset_of(&self, context: usize) -> Option<&Reset> {
        self.run.driver.reset_of(self.tsg(context))
    }

    fn revive(&mut self, context: usize) {
        self.run.driver.revive(self.tsg(context), self.now);
        self.record(|recorder, _, _| recorder.outlives_a_fault = true);
    }

    fn is_hung(&self, context: usize) -> bool {
        self.run.driver.is_hung(self.tsg(context))
    }

    fn note_write(&mut self, thread: usize, rows: Pitched, extent: [u64; 3]) {
        let to = self.end(rows, extent);
        self.record(|recorder, plan, memory| recorder.write(plan, memory, thread, to, extent));
    }

    fn note_host_code(&mut self, thread: usize) {
        self.record(|recorder, _, _| recorder.host_has_run(thread));
    }

    fn note_completion(&mut self, thread: usize, until: Until) {
        self.record(|recorder, plan, memory| recorder.wait(plan, memory, thread, until, true));
    }

    fn note_order(&mut self, earlier: usize, thread: usize) {
        self.record(|recorder, plan, memory| recorder.order(plan, memory, earlier, thread));
    }
}
