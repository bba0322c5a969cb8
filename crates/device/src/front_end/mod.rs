//! The front ends' side of the device: commands go in, and events come out, a cycle at a time.

mod children;
mod cluster_network;
mod context;
mod engines;
mod flushes;
mod grid_queue;
mod runlist;
mod signals;

use std::ops::Range;

pub use cluster_network::ClusterNetwork;
pub use engines::Engines;
pub use grid_queue::Placement;
use warpwright_hdl::sim::{Domain, NEVER, Simulator, Slot};
use warpwright_hdl::{Bundle, Shape};
use warpwright_rtl::front_end::ModelPorts;
use warpwright_rtl::front_end::engine_arbiter::Assigned;
use warpwright_rtl::messages::{Kernel, StreamEvent};

use self::context::Context;
use self::runlist::Runlist;
use crate::env::Env;
use crate::wiring::{read, slots};
use crate::{Child, Command, Device, Event, Grid, HwContext, OpId, Switch, Tsg, TsgId};

/// The cycles that a command takes through the front end when nothing is in its way.
pub const FRONT_END_LATENCY: u64 = 2;

/// The models and ports of one instance.
pub struct FrontEnd {
    pub sms: Range<usize>,
    pub runlist: Runlist,
    pub contexts: Vec<Context>,
    ports: ModelPorts,
    period: Option<u64>,
    is_pinned: Option<Slot>,
    assigned: Assigned<Slot>,
    engines_done: Slot,
    job_finished: StreamEvent<Slot>,
}

fn stream_of(event: StreamEvent<Slot>, domain: &Domain) -> Option<usize> {
    (domain.get(event.valid) != 0).then(|| domain.get(event.stream) as usize)
}

fn drive_kernel(ports: Kernel<Slot>, tag: u64, grid: &Grid, domain: &mut Domain) {
    let launch = &grid.launch;
    let kernel = Kernel {
        tag,
        blocks: grid.blocks.into(),
        entry: launch.kernel.entry.into(),
        duration: grid.duration,
        threads: launch.footprint.threads.into(),
        registers: launch.footprint.registers_per_warp.into(),
        shared: launch.footprint.shared_bytes.into(),
        cooperative: launch.is_cooperative.into(),
        excluded_sms: 0,
        cluster: launch.cluster_blocks().into(),
        is_paired: launch.is_paired.into(),
        is_parent: launch.kernel.is_parent.into(),
    };
    ports.zip(kernel).map(|_, (slot, value)| domain.set(slot, value));
    for (index, word) in domain.words_mut(ports.excluded_sms).iter_mut().enumerate() {
        *word = grid.mask.excluded(index);
    }
}

impl FrontEnd {
    /// `period` is how long a context runs before it is preempted anyway.
    pub fn new(
        env: &Env,
        instance: usize,
        sms: Range<usize>,
        period: Option<u64>,
        simulator: &mut Simulator,
        ports: &ModelPorts,
    ) -> Self {
        let context = |(index, ports)| {
            Context::new(env, HwContext { instance, index }, sms.len(), simulator, ports)
        };
        Self {
            contexts: ports.hosts.iter().enumerate().map(context).collect(),
            sms,
            runlist: Runlist::new(&env.chip, period, simulator, &ports.driver),
            ports: ports.clone(),
            period,
            is_pinned: ports.is_pinned.map(|port| simulator.slot(port)),
            assigned: slots(simulator, ports.assigned),
            engines_done: simulator.slot(ports.engines_done),
            job_finished: slots(simulator, ports.job_finished),
        }
    }

    /// Returns to the state of [`Self::new`], once the netlist has been reset.
    pub fn reset(&mut self, env: &Env, simulator: &mut Simulator) {
        let (instance, sms) = (self.contexts[0].id.instance, self.sms.clone());
        *self = Self::new(env, instance, sms, self.period, simulator, &self.ports);
    }

    pub fn is_pinned(&self, domain: &Domain) -> bool {
        self.is_pinned.is_some_and(|port| domain.get(port) != 0)
    }

    /// Reports what the front end did in the cycle that has just ended.
    fn observe(
        &mut self,
        env: &mut Env,
        engines: &mut Engines,
        domain: &mut Domain,
        networks_due: &mut u64,
        events: &mut Vec<Event>,
    ) {
        // An engine's stream number has the context's number above the stream slot.
        let slots = 1 << Shape::below(env.config.streams).width();
        domain.set(self.engines_done, 0);
        let (has_switched, reset) = self.runlist.observe(domain, events);
        for context in &mut self.contexts {
            context.end_handshake(env, domain, events);
        }
        if let Some(stream) = stream_of(self.job_finished, domain) {
            self.contexts[stream / slots].finish(env, stream % slots, domain, events);
        }
        if let assigned = read(domain, self.assigned)
            && assigned.valid != 0
        {
            let (stream, engine) = (assigned.stream as usize, assigned.engine as usize);
            let (context, stream) = (&self.contexts[stream / slots], stream % slots);
            engines.start(context.job(stream), context.id.instance, engine, domain.now());
            events.push(Event::EngineAssigned { context: context.id, stream, engine });
        }
        for (index, context) in self.contexts.iter_mut().enumerate() {
            if has_switched || context.may_have_changed(domain) {
                context.observe(env, domain, self.runlist.residency(index), events);
                self.runlist.set_deadline(index, || context.earliest_deadline(env), domain);
                *networks_due = context.flushes.due().min(*networks_due);
            }
        }
        if let Some(index) = reset {
            let (grid_queue, cycle) = (&mut self.contexts[index].grid_queue, domain.now());
            let kernels = grid_queue.begun();
            grid_queue.stop(cycle, events);
            let (context, tsg) = (self.contexts[index].id, self.runlist.tsg(index));
            events.push(Event::Reset { context, tsg, cycle, kernels });
        }
    }
}

impl Device {
    /// Gives a hardware context to `tsg`. The context must hold no command.
    pub fn bind(&mut self, HwContext { instance, index }: HwContext, tsg: Tsg) {
        let (front_end, domain) =
            (&mut self.front_ends[instance], &mut self.simulator.domains_mut()[0]);
        front_end.runlist.bind(&self.env.chip, index, tsg, domain, &mut self.events);
        front_end.contexts[index].bind(&self.env, tsg, domain);
    }

    /// Keeps restores from moving the instance's blocks to other SMs, which SM masks cannot allow.
    pub fn pin_blocks(&mut self, instance: usize) {
        if let Some(port) = self.front_ends[instance].is_pinned {
            self.simulator.domains_mut()[0].set(port, 1);
        }
    }

    /// The hardware context that has the instance's SMs, or is getting them.
    pub fn current_context(&self, instance: usize) -> HwContext {
        HwContext { instance, index: self.front_ends[instance].runlist.current }
    }

    /// The TSG in [`Self::current_context`].
    pub fn current_tsg(&self, instance: usize) -> TsgId {
        let runlist = &self.front_ends[instance].runlist;
        runlist.tsg(runlist.current)
    }

    /// The context switches in progress.
    pub fn switches(&self) -> impl Iterator<Item = &Switch> {
        self.front_ends.iter().filter_map(|it| it.runlist.switch.as_ref())
    }

    /// `None` unless the kernel is in a grid scheduler.
    pub fn placement(&self, grid: &Grid) -> Option<Placement> {
        self.front_ends
            .iter()
            .flat_map(|it| &it.contexts)
            .find_map(|it| it.grid_queue.placement(grid))
    }

    pub(crate) fn next_front_end_event(&self, host: u64) -> u64 {
        let domain = &self.simulator.domains()[0];
        domain
            .next_event()
            .min(host.min(self.engines.next_event()).min(self.networks_due).max(domain.now()))
    }

    /// Leaps to the window's next cycle in which a front end has something to do, or to cycle
    /// `host` if that is sooner. `None` once the front ends are through the window.
    pub fn next_cycle(&mut self, host: u64) -> Option<u64> {
        let (next, domain) =
            (self.next_front_end_event(host), &mut self.simulator.domains_mut()[0]);
        if next >= self.now || domain.failure().is_some() {
            self.engines.move_until(self.now, &mut self.memory);
            return None;
        }
        domain.leap_to(next);
        Some(next)
    }

    /// Offers a command in this cycle. [`Event::Answered`] says whether a queue took it.
    pub fn offer(&mut self, HwContext { instance, index }: HwContext, command: Command) {
        let domain = &mut self.simulator.domains_mut()[0];
        self.front_ends[instance].contexts[index].offer(&mut self.env, command, domain);
    }

    /// Sends a launch from the device to the context of its parent.
    pub fn launch_child(&mut self, HwContext { instance, index }: HwContext, child: Child) {
        self.networks_due = self.networks_due.min(child.due);
        let children = self.front_ends[instance].contexts[index].children.as_mut();
        children.expect("a kernel that launches others has a chip that lets it").launch(child);
    }

    /// Ends a marker that is [ready](crate::ChildStage::Ready).
    pub fn end_marker(&mut self, HwContext { instance, index }: HwContext, op: OpId) {
        self.networks_due = 0;
        let children = self.front_ends[instance].contexts[index].children.as_mut();
        children.expect("it has reported the marker").end_marker(op);
    }

    /// Tells an instance's SMs that a [prerequisite](crate::Prerequisite) finished in `cycle`.
    pub fn announce_finish(&mut self, instance: usize, cycle: u64) {
        for sm in &mut self.sms[self.front_ends[instance].sms.clone()] {
            sm.recheck_sleepers(cycle + u64::from(self.env.chip.link_latency));
        }
    }

    /// Runs the front ends for one cycle, and returns the number of the next.
    pub fn step(&mut self) -> u64 {
        let domain = &mut self.simulator.domains_mut()[0];
        let cycle = domain.now();
        self.engines.finish(cycle, &mut self.memory, |op, instance, engine| {
            let port = self.front_ends[instance].engines_done;
            domain.set(port, domain.get(port) | 1 << engine);
            self.events.push(Event::EngineDone { op, cycle });
        });
        if self.networks_due <= cycle {
            for context in self.front_ends.iter_mut().flat_map(|it| &mut it.contexts) {
                context.drive_networks(&mut self.env, domain);
            }
            domain.step();
            self.networks_due = NEVER;
            for context in self.front_ends.iter_mut().flat_map(|it| &mut it.contexts) {
                context.observe_networks(domain);
                self.networks_due = self.networks_due.min(context.due());
            }
        } else {
            domain.step();
        }
        // After an assertion has failed, the netlist's reports to the models may make no sense.
        if domain.failure().is_some() {
            return domain.now();
        }
        for front_end in &mut self.front_ends {
            front_end.observe(
                &mut self.env,
                &mut self.engines,
                domain,
                &mut self.networks_due,
                &mut self.events,
            );
        }
        domain.now()
    }

    pub(crate) fn stop_front_ends(&mut self, end: u64) {
        for front_end in &mut self.front_ends {
            for context in &mut front_end.contexts {
                context.grid_queue.stop(end, &mut self.events);
            }
            front_end.runlist.end_time_slice(end, &mut self.events);
        }
        self.events.extend(self.engines.stop(end));
    }
}
