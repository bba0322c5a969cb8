//! A streaming multiprocessor (SM): its partitions, and the units that their warps share.
//!
//! The SM's outputs are registered, and so are each partition's.

pub mod allocator;
pub mod barrier;
pub mod block_timer;
pub mod lsu_arbiter;
pub mod named_barriers;
pub mod partition;
pub mod preemption;
pub mod preemption_control;
pub mod preemption_policy;
mod properties;
pub mod tensor_allocator;
pub mod throttle;
mod throttling;
pub mod wakeup;

use warpwright_hdl::*;

use crate::Config;
use crate::common::spec::{exact_sum, number};
use crate::messages::{Block, BlockLimits, CtxswCommand, Launch, Retired, WarpContextEntry};
use crate::replacement;
use crate::sm::allocator::{Allocator, Started};
use crate::sm::barrier::Barrier;
use crate::sm::block_timer::BlockTimer;
use crate::sm::lsu_arbiter::{LsuArbiter, LsuArbiterPorts};
use crate::sm::named_barriers::{NamedBarriers, Waiter};
use crate::sm::partition::{Partition, PartitionPorts};
use crate::sm::preemption::{BarrierReadback, Preemption, SaveMemoryPorts};
use crate::sm::preemption_control::PreemptionControl;
use crate::sm::tensor_allocator::{TensorAllocator, TensorLanePorts};
use crate::sm::wakeup::{Wakeup, WakeupLanePorts};

/// One SM.
#[derive(PartialEq)]
pub struct Sm(pub Config);

ports! {
    /// The ports of [`Sm`].
    pub struct SmPorts {
        /// A new block, which must fit in the SM's free resources.
        pub block: Block<In>,
        /// The context-switch command from the runlist.
        pub ctxsw: CtxswCommand<In>,
        /// For the chip's proof to peek at: `block` and `ctxsw` as they arrive, in one signal.
        pub received: Bits,
        /// The SM finished a save, discard or restore in the last cycle.
        pub ctxsw_ack: Bit,
        /// A thread faulted in the last cycle.
        pub faulted: Bit,
        /// The limits on the SM's blocks, if its throttle sets any.
        pub limits: Option<BlockLimits>,
        /// For models, if the SM has preemption control: blocks whose effects can be seen outside them.
        pub has_effects: Option<In>,
        /// For models: the memory interface for context saves and restores.
        pub memory: SaveMemoryPorts,
        /// For models: the lanes' interface to the tensor memory allocator, if the SM has one.
        pub tensor: Option<TensorLanePorts>,
        /// For models: the load-store unit's interface to its arbiter.
        pub lsu: LsuArbiterPorts,
        /// For models: the lanes' interface to the wake-up unit.
        pub wakeup: WakeupLanePorts,
        /// A bit for each block slot whose last warp retired in the last cycle.
        pub ended: Bits,
        /// For models: the block that arrived in the last cycle.
        pub started: Started,
        /// For models: the warp being launched.
        pub launch: Launch,
        /// For models: the partition that receives `launch`.
        pub launch_partition: Bits,
        /// For models: the launched warp's index within its block.
        pub launch_index: Bits,
        /// For models: each partition's ports.
        pub partitions: Vec<PartitionPorts>,
    }
}

impl Module for Sm {
    type Ports = SmPorts;

    fn build(&self, m: &Scope) -> SmPorts {
        let config = &self.0;
        let block = m.input("block", Block::of(config.sm_size()));
        let ctxsw = m.input("ctxsw", CtxswCommand::SHAPE);
        let preemption = replacement::instance::<Preemption>(m, config);
        let allocator = m.instance("allocator", Allocator::new(config));
        let timer = m.instance("block_timer", BlockTimer::new(config));
        let barrier = m.instance("barrier", Barrier::new(config));
        let named = m.instance("named_barriers", NamedBarriers::new(config));

        let (setup, halt) = (preemption.setup, preemption.halt);
        m.rarely([
            *block.valid,
            *ctxsw.opcode,
            setup.valid,
            preemption.restore.valid,
            allocator.ended,
        ]);
        let control = config.controls_preemption().then(|| {
            let control = m.instance("preemption_control", PreemptionControl::new(config));
            control.ctxsw.drive(ctxsw);
            control.block.drive(block);
            control.passed_ack.drive(preemption.ctxsw_ack);
            control.admitted.drive(preemption.admitted);
            control.ended.drive(allocator.ended);
            control.is_halted.drive(halt);
            control
        });
        preemption.ctxsw.drive(control.as_ref().map_or(ctxsw.bits(), |it| it.passed_ctxsw));
        preemption.block.drive(control.as_ref().map_or(block.bits(), |it| it.passed_block));
        preemption.ended.drive(allocator.ended);
        preemption.is_quiescent.drive(allocator.is_quiescent & named.is_quiescent);
        let (threads, arrived) = (barrier.readback_threads, barrier.readback_arrived);
        preemption.readback.drive(BarrierReadback {
            threads,
            arrived,
            named: named.readback_counts,
            duration: timer.left,
        });
        allocator.block.drive(preemption.admitted);
        allocator.restored_warp.drive(preemption.restored_warp);
        allocator.is_saving.drive(preemption.is_saving);
        timer.start.drive(setup.valid);
        timer.slot.drive(setup.slot);
        timer.duration.drive(setup.duration);
        timer.pause.drive(halt);
        barrier.start.drive(setup.valid);
        barrier.slot.drive(setup.slot);
        barrier.threads.drive(setup.threads);
        barrier.arrived.drive(setup.arrived);
        barrier.hold.drive(mux(halt, Bits::ones(config.blocks), timer.running));
        named.start.drive(setup.valid);
        named.slot.drive(setup.slot);
        named.counts.drive(setup.named);
        let rounded = exact_sum([*preemption.block.threads, number(config.lanes - 1)]);
        let warps = (rounded >> config.lanes.ilog2() as usize).resize(named.warps.shape());
        named.warps.drive(mux(preemption.block.valid, warps, 0));

        let tensor = preemption.tensor.as_ref().map(|saved| {
            let tensor = m.instance("tensor_allocator", TensorAllocator::new(config));
            tensor.start.drive(setup.valid);
            tensor.slot.drive(setup.slot);
            tensor.units.drive(saved.setup_units);
            saved.readback_units.drive(tensor.readback_units);
            tensor.ended.drive(allocator.ended);
            tensor.halt.drive(halt);
            tensor.lanes.clone()
        });

        let lsu = m.registered_instance("lsu_arbiter", LsuArbiter::new(config));
        let wakeup = m.registered_instance("wakeup", Wakeup::new(config));
        wakeup.halt.drive(halt);

        let partition = |p: usize| {
            let partition = m.registered_instance(format!("partition{p}"), Partition(*config));
            // The other partitions see zeros, so that a launch does not wake them.
            let chosen = allocator.launch.valid & allocator.partition.eq(p);
            partition.launch.drive(allocator.launch.map(|_, field| mux(chosen, field, 0)));
            partition.release.drive(barrier.release);
            partition.halt.drive(control.as_ref().map_or(halt, |it| halt | it.halt));
            partition.save.drive(preemption.save.bit(p));
            let valid = preemption.restore.valid & preemption.restore_partition.eq(p);
            let restore = WarpContextEntry { valid, ..preemption.restore }
                .map(|_, field| mux(valid, field, 0));
            partition.restore.drive(restore);

            m.rarely([partition.arrival.valid, partition.saved.valid, partition.retired.valid]);
            m.rarely([partition.report.event, chosen]);
            let (link, leaving) = (&named.links[p], Waiter::of_warp(partition.saved));
            link.arrival.drive(partition.arrival);
            // A saved warp retires too, but has not exited.
            let has_exited = partition.retired.valid & !preemption.is_saving;
            link.retired.drive(Retired { valid: has_exited, ..partition.retired });
            partition.wake.drive(link.wake);
            link.save.drive(leaving.valid);
            link.save_warp.drive(leaving.warp);
            link.restore.drive(Waiter::of_warp(restore));
            preemption.saved[p]
                .drive(WarpContextEntry { barrier: link.save_barrier, ..partition.saved });
            barrier.reports[p].drive(partition.report);
            allocator.retired[p].drive(partition.retired);
            partition
        };
        let partitions: Vec<_> = (0..config.partitions).map(partition).collect();
        preemption.quiescent.drive(concat(partitions.iter().map(|it| it.is_quiescent)));
        preemption.occupied.drive(concat(partitions.iter().map(|it| it.resident.any())));
        let ports = SmPorts {
            limits: throttling::connect(m, config, &partitions),
            has_effects: control.as_ref().map(|it| it.has_effects),
            partitions,
            block,
            ctxsw,
            received: concat([block.leaves(), ctxsw.leaves()].concat()),
            ctxsw_ack: m
                .output("ctxsw_ack", control.map_or(preemption.ctxsw_ack, |it| it.ctxsw_ack)),
            faulted: m.output("faulted", preemption.faulted),
            memory: preemption.memory.clone(),
            tensor,
            lsu,
            wakeup: wakeup.lanes.clone(),
            ended: m.output("ended", allocator.ended),
            started: m.model_output("started", allocator.started),
            launch: m.model_output("launch", allocator.launch),
            launch_partition: m.model_output("launch_partition", allocator.partition),
            launch_index: m.model_output("launch_index", allocator.index),
        };
        let units = properties::Units {
            preemption: &preemption,
            named: &named,
            timer: &timer,
            wakeup: &wakeup,
        };
        properties::state(m, config, &ports, units);
        ports
    }
}
