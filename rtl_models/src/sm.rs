//! A streaming multiprocessor: partitions, and what their warps share.
//!
//! Its outputs are registers, and so are each partition's.

use warpwright_hdl::*;

use crate::Config;
use crate::allocator::{Allocator, Started};
use crate::barrier::{Barrier, Event};
use crate::block_timer::BlockTimer;
use crate::isa::{NO_JOIN, PC};
use crate::ledger::{Holding, Ledger};
use crate::messages::{Block, DURATION, Launch, unspread};
use crate::partition::{Partition, PartitionPorts};
use crate::spec::{earlier, nth, same};

/// One SM.
#[derive(PartialEq)]
pub struct Sm(pub Config);

ports! {
    /// The ports of [`Sm`].
    pub struct SmPorts {
        /// A new block. It must fit.
        pub block: Block<In>,
        /// A bit for each block slot whose last warp retired in the last cycle.
        pub ended: Bits,
        /// For models: the block that arrived in the last cycle.
        pub started: Started,
        /// For models: the warp being launched.
        pub launch: Launch,
        /// For models: the partition that gets it.
        pub launch_partition: Bits,
        /// For models: its number in its block.
        pub launch_index: Bits,
        /// For models: each partition's side.
        pub partitions: Vec<PartitionPorts>,
    }
}

impl Module for Sm {
    type Ports = SmPorts;

    fn build(&self, m: &Scope) -> SmPorts {
        let config = &self.0;
        let block = m.input("block", Block::of(config));
        let allocator = m.instance("allocator", Allocator(*config));
        let timer = m.instance("block_timer", BlockTimer(*config));
        let barrier = m.instance("barrier", Barrier(*config));

        allocator.block.drive(block);
        timer.start.drive(block.valid);
        timer.slot.drive(block.slot);
        timer.duration.drive(block.duration);
        barrier.start.drive(block.valid);
        barrier.slot.drive(block.slot);
        barrier.threads.drive(block.threads);
        barrier.hold.drive(timer.running);

        let partition = |p: usize| {
            let partition = m.registered_instance(format!("partition{p}"), Partition(*config));
            // The others see zeros, so that a launch does not wake them.
            let chosen = allocator.launch.valid & allocator.partition.eq(p);
            partition.launch.drive(allocator.launch.map(|_, field| mux(chosen, field, 0)));
            partition.release.drive(barrier.release);
            barrier.reports[p].drive(partition.report);
            allocator.retired[p].drive(partition.retired);
            partition
        };
        let ports = SmPorts {
            partitions: (0..config.partitions).map(partition).collect(),
            block,
            ended: m.output("ended", allocator.ended),
            started: m.model_output("started", allocator.started),
            launch: m.model_output("launch", allocator.launch),
            launch_partition: m.model_output("launch_partition", allocator.partition),
            launch_index: m.model_output("launch_index", allocator.index),
        };
        properties(m, config, &ports);
        ports
    }
}

/// One block slot, from the SM's ports and its partitions'.
fn properties(m: &Scope, config: &Config, ports: &SmPorts) {
    let (block, launch, partitions) = (ports.block, ports.launch, &ports.partitions);
    [ports.launch_partition, ports.launch_index]
        .into_iter()
        .for_each(|output| m.only_when(launch.valid, output));
    let shares = m.mem("shares", config.blocks, Holding::of(Block::of(config)));
    let (ledger, sm, arriving) =
        (Ledger::new(m, config, 1), Bits::lit(1, 0), Holding::of(block.map(|_, field| *field)));
    when(ports.ended.any(), || {
        ledger.refund(sm, ports.ended.lowest_index(), shares.read(ports.ended.lowest_index()))
    });
    when(block.valid, || {
        let is_free = (!ledger.slots.latest(sm)).bit_at(block.slot);
        ledger.charge(sm, *block.slot, arriving);
        shares.write(block.slot, arriving);
        m.require("a_block_fits").holds(
            is_free
                & ledger.is_within_capacity(sm)
                & arriving.is_well_formed(config)
                & block.entry.ne(NO_JOIN),
        );
    });

    let slot = m.any_index("slot", config.blocks);
    let (starts, entry) = (block.valid & block.slot.eq(slot), m.reg("entry", PC));
    let [unlaunched, live, waiting] =
        ["unlaunched", "live", "waiting"].map(|name| m.reg(name, config.thread_count()));
    let (resident, timer) = (m.reg("resident", config.warp_count()), m.timer(DURATION.width()));
    let is_over = ledger.slots.read(sm).bit_at(slot) & unlaunched.none() & resident.none();
    for (p, partition) in partitions.iter().enumerate() {
        let (warp, report, retired) = (partition.launch, partition.report, partition.retired);
        let is_chosen = launch.valid & ports.launch_partition.eq(p);
        m.assert(format!("partition{p}_gets_its_warps"))
            .holds(warp.valid.eq(is_chosen) & is_chosen.implies(same(warp, launch)));
        when(is_chosen & launch.slot.eq(slot), || resident.next(resident.latest() + 1));
        when(retired.valid & retired.slot.eq(slot), || resident.next(resident.latest() - 1));
        let threads = mux(report.slot.eq(slot), report.threads.resize(live.shape()), 0);
        when(report.event.eq(Event::Exit), || live.next(live.latest() - threads));
        when(report.event.eq(Event::Arrive), || waiting.next(waiting.latest() + threads));
    }
    let is_due = waiting.latest().any() & waiting.latest().eq(live.latest()) & timer.expired();
    when(is_due, || waiting.next(0));
    when(launch.valid & launch.slot.eq(slot), || {
        let threads = launch.lanes.count_ones().resize(live.shape());
        unlaunched.next(unlaunched - threads);
        m.assert("launches_only_the_blocks_threads")
            .holds(threads.le(unlaunched) & launch.pc.eq(entry));
    });
    when(starts, || {
        entry.next(block.entry);
        [unlaunched, live].into_iter().for_each(|count| count.next(block.threads));
        timer.load(block.duration);
    });

    let started = earlier(Started::of(block.map(|_, field| *field)));
    m.assert("tells_the_models_of_each_block").holds(
        ports.started.valid.eq(started.valid) & started.valid.implies(same(ports.started, started)),
    );
    m.assert("warps_go_where_the_block_says").given(launch.valid).holds(
        nth(ports.launch_partition, unspread(config, shares.spread.read(launch.slot))).any(),
    );
    m.assert("keeps_launching_while_threads_wait")
        .given(unlaunched.any() & !past(block.valid))
        .holds(launch.valid);
    m.assert("releases_a_block_when_it_is_due").holds(all(partitions
        .iter()
        .map(|partition| partition.release.bit_at(slot).eq(past(is_due)))));
    m.assert("a_block_ends_after_all_its_threads")
        .given(ports.ended.bit_at(slot))
        .holds(is_over & live.none());
    m.assert("a_block_that_is_over_ends").given(is_over).holds(ports.ended.any());
    m.cover("a_timed_block_is_held", waiting.any() & waiting.eq(live));
}
