//! A context: one process's queues and schedulers, or those that MPS clients share.
//!
//! ```text
//! host - stream_map - hw_queue - queue_arbiter -+- grid_scheduler - block_dispatcher - SMs
//!                                     |         `- job - engines
//!                                   events, told of each kernel's and job's end
//!
//! device runtime - child_scheduler - grid_scheduler
//! ```
//!
//! A context accepts commands and starts copies whether or not it has the SMs. Its dispatcher's
//! credits count only its own blocks, so they stay correct while those blocks are switched out. The
//! context's outputs are registers.
//!
//! A child enters the grid scheduler in a cycle in which no kernel of the host does. A cooperative
//! kernel with clusters begins only when the context has no block on the SMs.

pub mod block_dispatcher;
pub mod child_scheduler;
pub mod cluster_barrier;
pub mod cluster_placer;
pub mod events;
pub mod grid_policy;
pub mod grid_scheduler;
pub mod hw_queue;
pub mod placement_policy;
mod properties;
pub mod queue_arbiter;
pub mod queue_policy;
pub mod stream_map;

use warpwright_hdl::*;

use crate::Config;
use crate::front_end::hw_context::block_dispatcher::{BlockDispatcher, Shortage};
use crate::front_end::hw_context::child_scheduler::{ChildScheduler, RuntimePorts};
use crate::front_end::hw_context::cluster_barrier::{ClusterBarrier, ClusterBarrierPorts};
use crate::front_end::hw_context::cluster_placer::ClusterPlacer;
use crate::front_end::hw_context::events::{Events, Signal};
use crate::front_end::hw_context::grid_scheduler::GridScheduler;
use crate::front_end::hw_context::hw_queue::HwQueue;
use crate::front_end::hw_context::queue_arbiter::QueueArbiter;
use crate::front_end::hw_context::stream_map::StreamMap;
use crate::front_end::runlist::Activity;
use crate::messages::{Block, BlockLimits, Command, Kernel, Kind, PRIORITY, StreamEvent, TIE_BITS};
use crate::replacement;

/// One context: the units from the host's port to the block dispatcher, connected.
#[derive(PartialEq)]
pub struct HwContext(pub Config);

record! {
    /// A command that has entered a hardware queue.
    pub struct Queued {
        /// A command's entry into a queue is reported this cycle.
        valid,
        /// The queue that the command entered.
        queue,
    }
}

record! {
    /// A job that has left its queue, and waits for the engine arbiter to take it.
    pub struct Job {
        /// The job's stream.
        stream,
        /// The engine pool that the job needs.
        pool,
    }
}

ports! {
    /// The ports that the host's model uses. Outputs report on the last cycle.
    pub struct HostPorts {
        /// The host submits `command`.
        pub valid: In,
        /// The command that the host submits.
        pub command: Command<In>,
        /// The submitted command's kernel, if the command is a launch.
        pub kernel: Kernel<In>,
        /// The last cycle's command was accepted into this queue. A command that is refused stays
        /// refused until some command has been dispatched.
        pub taken: Queued,
        /// This stream's next command left its queue. If it is a marker, it has also finished.
        pub dispatched: StreamEvent,
        /// The stream of the kernel at the head of the grid scheduler's pending queue.
        pub head: StreamEvent,
        /// The dispatcher placed a block.
        pub placed: Bit,
        /// The dispatcher found no room for the kernel that `head` names.
        pub stalled: Bit,
        /// While `stalled`: the SMs that have too little of each resource for the head's block.
        pub short_of: Shortage,
        /// The last block of this stream's kernel ended. Unless the kernel is a parent or a child,
        /// it has finished.
        pub kernel_finished: StreamEvent,
        /// A bit for each hardware queue that the driver has closed to new commands.
        pub closed_queues: In,
        /// From the SMs' network: blocks of a kernel let its programmatic dependents start.
        pub signal: Signal<In>,
        /// From memory: a bit for each stream whose last kernel's writes are being flushed.
        pub flushing: In,
        /// The device runtime's interface to the child scheduler, if the chip has one.
        pub runtime: Option<RuntimePorts>,
        /// The SMs' network's interface to the cluster barriers, if the chip has clusters.
        pub cluster_barrier: Option<ClusterBarrierPorts>,
    }
}

ports! {
    /// The ports of [`HwContext`].
    pub struct HwContextPorts {
        /// The ports that the host's model drives and reads.
        pub host: HostPorts,
        /// To the engine arbiter: the jobs that leave their queues, one at a time.
        pub job: Source<Job>,
        /// A bit for each engine pool that can take no job.
        pub full_pools: In,
        /// This context's job in this stream has finished.
        pub job_finished: StreamEvent<In>,
        /// To the runlist: what the context did in the last cycle.
        pub activity: Activity,
        /// From the runlist: the context may place a kernel's first block.
        pub may_begin: In,
        /// From the runlist: the context may place a kernel's later blocks.
        pub may_continue: In,
        /// From the runlist: the context has died, and must start nothing more.
        pub is_dead: In,
        /// A block to start on an SM.
        pub block: Block,
        /// The SM that `block` goes to.
        pub sm: Bits,
        /// From each SM: a bit for each block slot whose block ends now.
        pub ended: Vec<In>,
        /// From each SM, if its throttle sets any: the limits on its blocks.
        pub limits: Vec<BlockLimits<In>>,
    }
}

impl Module for HwContext {
    type Ports = HwContextPorts;

    fn build(&self, m: &Scope) -> HwContextPorts {
        let config = &self.0;
        let map = m.instance("stream_map", StreamMap::new(config));
        let queues = replacement::instance::<HwQueue>(m, config);
        let events = m.instance("events", Events::new(config));
        let arbiter = m.instance("queue_arbiter", QueueArbiter::new(config));
        let grids = m.instance("grid_scheduler", GridScheduler::new(config));
        let dispatcher = replacement::instance::<BlockDispatcher>(m, config);
        let children = (config.has_child_scheduler)
            .then(|| m.instance("child_scheduler", ChildScheduler::new(config)));
        let none = StreamEvent { valid: Bits::lit(1, 0), stream: Bits::lit(config.stream(), 0) };
        let (kernel_finished, parent_finished) = (children.as_ref())
            .map_or((grids.finished, none), |it| (it.kernel_finished, it.parent_finished));

        let taken = m.reg("taken", Queued { valid: Shape::bits(1), queue: map.queue.shape() });
        let dispatched = m.reg("dispatched", StreamEvent::of(config.streams));
        let host = HostPorts {
            valid: m.model_input("host_valid", 1),
            command: m.model_input("host", Command::of(config)),
            kernel: m.model_input("host_kernel", Kernel::of(config)),
            taken: m.model_output("taken", taken),
            dispatched: m.model_output("dispatched", dispatched),
            head: m.model_output("head", grids.head),
            placed: m.model_output("placed", dispatcher.block.valid),
            stalled: m.model_output("stalled", dispatcher.stalled),
            short_of: m.model_output("short_of", dispatcher.short_of),
            kernel_finished: m.model_output("kernel_finished", grids.finished),
            closed_queues: m.model_input("closed_queues", config.queues),
            signal: events.signal,
            flushing: m.model_input("flushing", config.streams),
            runtime: children.as_ref().map(|it| it.runtime.clone()),
            cluster_barrier: (config.cluster_blocks > 0)
                .then(|| m.instance("cluster_barrier", ClusterBarrier::new(config))),
        };
        let [may_begin, may_continue, is_dead] =
            ["may_begin", "may_continue", "is_dead"].map(|name| m.input(name, 1));
        let full_pools = m.input("full_pools", config.pools());
        let job_finished = m.input("job_finished", StreamEvent::of(config.streams));
        let has_job = m.flag("job_valid", false);
        let held_job = m.reg("job", Job { stream: config.stream(), pool: config.pool() });
        let job = m.source("job", has_job, held_job);

        map.submit.drive(StreamEvent { valid: host.valid, stream: host.command.stream });
        map.full.drive(queues.full | host.closed_queues);
        // A user's queue may be full before it shows a command.
        map.occupied.drive(queues.occupied | *map.full);
        queues.push.drive(map.push);
        queues.push_queue.drive(map.queue);
        queues.command.drive(host.command);
        queues.kernel.drive(host.kernel);
        taken.valid.next(map.push);
        when(map.push, || taken.queue.next(map.queue));

        for (queue, head) in queues.heads.iter().enumerate() {
            events.heads[queue].drive(head.dependencies());
            arbiter.heads[queue].drive(head.route());
        }
        arbiter.deps_met.drive(mux(
            queues.occupied.any() & !is_dead,
            queues.occupied & events.deps_met,
            0,
        ));
        arbiter.kernel_room.drive(grids.room);
        arbiter.full_pools.drive(mux(has_job, Bits::ones(config.pools()), full_pools));
        queues.select.drive(arbiter.select);
        queues.pop.drive(arbiter.pop);

        let Command { kind, pool, priority, stream, .. } = queues.selected;
        let popped = StreamEvent { valid: arbiter.pop, stream };
        let [marker, kernel, new_job] = [Kind::Marker, Kind::Kernel, Kind::Job]
            .map(|wanted| StreamEvent { valid: arbiter.pop & kind.eq(wanted), stream });
        dispatched.valid.next(popped.valid);
        when(popped.valid, || dispatched.stream.next(stream));
        map.popped.drive(popped);
        events.started.drive(popped);
        events.flushing.drive(host.flushing);
        events.blocks.drive(queues.selected_kernel.blocks);
        let ends = [marker, kernel_finished, job_finished.bits(), parent_finished];
        for (input, end) in events.finished.iter().zip(ends) {
            input.drive(end);
        }

        when(new_job.valid, || {
            has_job.next(true);
            held_job.next(Job { stream, pool });
        })
        .else_when(job.ready, || has_job.next(false));

        let mut admit = StreamEvent { stream: stream.resize(grids.admit.stream.shape()), ..kernel };
        let (mut priority, mut admitted) =
            (priority.slice(TIE_BITS, PRIORITY.width()), queues.selected_kernel);
        if let Some(children) = &children {
            children.parent.drive(StreamEvent { valid: kernel.valid & admitted.is_parent, stream });
            children.parent_tag.drive(admitted.tag);
            children.room.drive(grids.room & !kernel.valid & !is_dead);
            children.ended.drive(grids.finished);
            let is_child = children.admit.valid;
            admit = children.admit.zip(admit).map(|_, (child, own)| mux(is_child, child, own));
            admitted =
                children.admit_kernel.zip(admitted).map(|_, (it, own)| mux(is_child, it, own));
            priority = mux(is_child, children.admit_priority, priority);
        }
        grids.admit.drive(admit);
        grids.priority.drive(priority);
        grids.kernel.drive(admitted);
        grids.placed.drive(dispatcher.block.valid);
        grids.stalled.drive(dispatcher.stalled);
        grids.done.drive(dispatcher.done);
        dispatcher.start.drive(grids.start);
        dispatcher.kernel.drive(grids.start_kernel);
        let blocks = m.reg("blocks", Shape::up_to(config.sms * config.blocks + 1));
        let (mut allowed, mut cluster_in_progress) = (grids.allowed, Bits::lit(1, 0));
        let placer = (config.cluster_blocks > 0)
            .then(|| m.instance("cluster_placer", ClusterPlacer::new(config)));
        if let Some(placer) = &placer {
            let awaits_empty_sms = m.flag("awaits_empty_sms", false);
            awaits_empty_sms.clear(dispatcher.block.valid);
            // The last block's end retries bypassed kernels, so no stall may follow from that cycle.
            let has_blocks = blocks.ne(dispatcher.done.valid.resize(blocks.shape()));
            allowed = mux(awaits_empty_sms.latest() & has_blocks, 0, allowed);
            let Kernel { cooperative, cluster, .. } = grids.start_kernel;
            when(grids.start.valid, || awaits_empty_sms.next(cooperative & cluster.any()));
            placer.start.drive(grids.start.valid);
            placer.size.drive(grids.start_kernel.cluster);
            placer.is_paired.drive(grids.start_kernel.is_paired);
            placer.allowed.drive(allowed);
            placer.has_room.drive(dispatcher.has_room);
            placer.placed.drive(dispatcher.block.valid);
            placer.sm.drive(dispatcher.sm);
            (allowed, cluster_in_progress) = (placer.eligible, placer.cluster_in_progress);
        }
        grids.cluster_in_progress.drive(cluster_in_progress);
        dispatcher.allowed.drive(allowed);
        dispatcher.may_begin.drive(may_begin);
        dispatcher.may_continue.drive(may_continue | cluster_in_progress);

        // `has_work` stays set between a kernel's end and its successor's dispatch from the queue.
        let kernels = m.reg("kernels", Shape::up_to(config.kernels + 1));
        for (count, comes, goes) in [
            (kernels, admit.valid, grids.finished.valid),
            (blocks, dispatcher.block.valid, dispatcher.done.valid),
        ] {
            when(comes.ne(goes), || count.next(mux(comes, count + 1, count - 1)));
        }
        let activity = m.reg("activity", Activity::of());
        let children_go_on = children.as_ref().map(|it| it.is_busy | it.parent_finished.valid);
        let goes_on = marker.valid | host.flushing.any() | any(children_go_on);
        activity.next(Activity {
            has_work: kernels.any() | admit.valid | activity.has_work & goes_on,
            is_placing: dispatcher.is_placing,
            has_blocks: blocks.latest().any(),
            block_ended: dispatcher.done.valid,
            kernel_ended: grids.finished.valid,
        });

        let ended: Vec<In> =
            (0..config.sms).map(|sm| m.input(format!("ended{sm}"), config.blocks)).collect();
        for (input, &ended) in dispatcher.ended.iter().zip(&ended) {
            input.drive(ended);
        }
        let mut limits = Vec::new();
        if let Some(quota) = &dispatcher.quota {
            for (sm, input) in quota.limits.iter().enumerate() {
                input.drive(*limits.push_mut(m.input(format!("limits{sm}"), BlockLimits::SHAPE)));
            }
            if let Some((input, is_contended)) = quota.is_contended.zip(grids.is_contended) {
                input.drive(is_contended);
            }
        }
        let (block, sm) = (m.output("block", dispatcher.block), m.output("sm", dispatcher.sm));
        let ports = HwContextPorts {
            host,
            job,
            full_pools,
            job_finished,
            activity: m.output("activity", activity),
            may_begin,
            may_continue,
            is_dead,
            block,
            sm,
            ended,
            limits,
        };
        let units = properties::Units {
            map: &map,
            queues: &queues,
            events: &events,
            arbiter: &arbiter,
            grids: &grids,
            dispatcher: &dispatcher,
            placer: placer.as_ref(),
            children: children.as_ref(),
            blocks: *blocks,
        };
        properties::state(m, config, &ports, &units);
        ports
    }
}
