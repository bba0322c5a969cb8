//! Properties of an SM's units together, for one block slot, at the SM's and partitions' ports.

use warpwright_hdl::*;

use super::SmPorts;
use crate::common::credits::{BlockResources, Credits};
use crate::common::spec::{earlier, nth, same};
use crate::isa::{NO_JOIN, PC};
use crate::messages::{Block, CtxswOpcode, DURATION, split_by_partition};
use crate::sm::allocator::Started;
use crate::sm::barrier::Event;
use crate::sm::block_timer::BlockTimerPorts;
use crate::sm::named_barriers::NamedBarriersPorts;
use crate::sm::partition::PartitionPorts;
use crate::sm::preemption::{Item, PreemptionPorts};
use crate::sm::wakeup::WakeupPorts;
use crate::{Config, SmSize};

#[derive(Clone, Copy)]
pub(super) struct Units<'a> {
    pub preemption: &'a PreemptionPorts,
    pub named: &'a NamedBarriersPorts,
    pub timer: &'a BlockTimerPorts,
    pub wakeup: &'a WakeupPorts,
}

pub(super) fn state(m: &Scope, config: &Config, ports: &SmPorts, units: Units) {
    let (was_halted, save_ends) = switches(m, ports);
    m.assert("a_halt_wakes_the_sleeping_warps").holds(units.wakeup.halt.eq(units.preemption.halt));
    // A block is watched until the first save or fault. After that, the units' own properties
    // apply.
    blocks(m, config.sm_size(), ports, units, [was_halted, save_ends]);
}

/// Returns whether the SM is halted or ever was, and whether a save ends in this cycle.
fn switches(m: &Scope, ports: &SmPorts) -> (Bit, Bit) {
    let &SmPorts { ctxsw, block, ctxsw_ack, ref partitions, .. } = ports;
    let [ack_is_due, is_stopped, was_halted, is_saving] =
        ["ack_is_due", "is_stopped", "was_halted", "is_saving"].map(|name| m.flag(name, false));
    when(ctxsw_ack, || ack_is_due.next(false));
    when(ctxsw.opcode.ne(CtxswOpcode::None), || {
        for flag in [ack_is_due, is_stopped] {
            flag.next(ctxsw.opcode.ne(CtxswOpcode::Resume));
        }
        is_saving.next(ctxsw.opcode.lt(CtxswOpcode::Restore));
    });
    was_halted.set(any(partitions.iter().map(|it| *it.halt)));
    m.require("a_ctxsw_command_waits_for_the_last")
        .given(ctxsw.opcode.ne(CtxswOpcode::None))
        .holds(ctxsw.opcode.le(CtxswOpcode::Resume) & (!ack_is_due | ctxsw_ack) & !block.valid);
    m.require("blocks_come_only_while_it_runs").given(block.valid).holds(!is_stopped);
    let may_fault = |it: &PartitionPorts| {
        it.issue.valid.peek() | it.overflowed.peek().any() & !is_saving.latest()
    };
    m.model_require("only_an_instruction_faults")
        .only_in_proofs()
        .holds(ports.memory.fault.peek().implies(any(partitions.iter().map(may_fault))));
    // A restored image must have been saved first, and a bounded check is too short for both. No proof
    // is narrowed by this.
    let (loaded, was_used) =
        (ports.memory.loaded.map(|_, it| it.peek()), m.flag("was_used", false));
    was_used.set(block.valid);
    m.restrict("a_restore_goes_to_an_unused_sm")
        .holds(ctxsw.opcode.eq(CtxswOpcode::Restore).implies(!was_used & !was_halted.latest()));
    m.restrict("a_restored_image_is_empty")
        .holds(loaded.item.eq(Item::Pipeline) & loaded.payload.none());
    if ports.has_effects.is_some() {
        // The preemption control relies on the runlist's order of commands, and on the link's delay.
        let is_in_order = mux(ctxsw.opcode.eq(CtxswOpcode::Resume), !is_saving, !is_stopped);
        m.restrict("commands_and_blocks_come_as_from_a_front_end").holds(
            ctxsw
                .opcode
                .ne(CtxswOpcode::None)
                .implies(ctxsw.context.none() & !ack_is_due & is_in_order)
                & block.valid.implies(ports.ended.none()),
        );
    }

    // Dropped blocks have no image, so their context's restore leaves an empty SM as it is.
    let awaits_reruns = all(partitions.iter().map(|it| it.resident.none())) & !is_saving;
    m.assert("a_stopped_sm_is_halted")
        .given(is_stopped & (!ack_is_due & !awaits_reruns | ports.has_effects.is_none()))
        .holds(all(partitions.iter().map(|it| *it.halt)));
    m.assert("acks_only_a_ctxsw_command").given(ctxsw_ack).holds(ack_is_due);
    m.assert("a_save_leaves_nothing_behind")
        .given(ctxsw_ack & is_saving)
        .holds(all(partitions.iter().map(|it| it.resident.none())));
    (was_halted.latest(), ctxsw_ack & is_saving)
}

fn blocks(
    m: &Scope,
    size: SmSize,
    ports: &SmPorts,
    units: Units,
    [was_halted, save_ends]: [Bit; 2],
) {
    let Units { preemption, named, .. } = units;
    let (block, launch, partitions) = (ports.block, ports.launch, &ports.partitions);
    for output in [ports.launch_partition, ports.launch_index] {
        m.only_when(launch.valid, output);
    }
    let shares = m.mem("shares", size.blocks, BlockResources::of(Block::of(size)));
    let (credits, sm) = (Credits::new(m, size, 1), Bits::lit(1, 0));
    let [was_saved, has_faulted] = ["was_saved", "has_faulted"].map(|name| m.flag(name, false));
    was_saved.set(ports.ctxsw_ack);
    has_faulted.set(ports.faulted);
    m.restrict("no_block_comes_after_a_save").holds(!(was_saved & block.valid));
    when(save_ends, || {
        credits.clear(sm);
        has_faulted.next(false);
    });
    // Where a policy may drop blocks and run them again, the credits are known only until the first save.
    let knows_credits = !was_saved | ports.has_effects.is_none();
    m.require("a_restore_finds_an_empty_sm")
        .given(ports.ctxsw.opcode.eq(CtxswOpcode::Restore) & knows_credits)
        .holds(credits.slots.latest(sm).none() & !has_faulted.latest());
    when(ports.ended.any(), || {
        credits.release(sm, ports.ended.lowest_index(), shares.read(ports.ended.lowest_index()))
    });
    let returns = preemption.admitted.valid & preemption.restored_warp.valid;
    let comer = preemption.admitted.zip(block).map(|_, (old, new)| mux(returns, old, new));
    when(comer.valid, || {
        let (is_free, resources) =
            ((!credits.slots.latest(sm)).bit_at(comer.slot), BlockResources::of(comer));
        credits.allocate(sm, comer.slot, resources);
        shares.write(comer.slot, resources);
        let fits = is_free & credits.is_within_capacity(sm) & resources.is_well_formed(size);
        m.require("a_block_fits")
            .given(!returns & knows_credits)
            .holds(fits & block.entry.ne(NO_JOIN));
        m.model_require("a_restored_block_fits").given(returns & knows_credits).holds(fits);
    });

    let slot = m.any_index("slot", size.blocks);
    let (starts, entry) = (block.valid & block.slot.eq(slot), m.reg("entry", PC));
    let [unlaunched, live, waiting] =
        ["unlaunched", "live", "waiting"].map(|name| m.reg(name, size.thread_count()));
    let (resident, timer) = (m.reg("resident", size.warp_count()), m.timer(DURATION.width()));
    let time_left = timer.remaining();
    let is_over = credits.slots.read(sm).bit_at(slot) & unlaunched.none() & resident.none();
    let may_wake = past(any(partitions.iter().map(|it| it.arrival.valid)) | !named.is_quiescent);
    for (p, partition) in partitions.iter().enumerate() {
        let (warp, report, retired) = (partition.launch, partition.report, partition.retired);
        let is_chosen = launch.valid & ports.launch_partition.eq(p);
        m.assert(format!("partition{p}_gets_its_warps"))
            .holds(warp.valid.eq(is_chosen) & is_chosen.implies(same(warp, launch)));
        m.assert(format!("partition{p}_is_woken_only_when_a_barrier_may_open"))
            .given(partition.wake.any())
            .holds(may_wake);
        let has_exited = retired.valid & !preemption.is_saving;
        let reported = named.links[p].retired;
        m.assert(format!("named_barriers_hear_of_each_exit_in_partition{p}")).holds(
            reported.valid.eq(has_exited) & has_exited.implies(reported.slot.eq(retired.slot)),
        );
        let arrival = partition.arrival;
        m.assert(format!("partition{p}_passes_a_barrier_for_one_warp"))
            .given(arrival.valid & arrival.waits & arrival.expected.le(1))
            .holds_next(partition.wake.bit_at(past(arrival.warp)));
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
            .given(!was_saved)
            .holds(threads.le(unlaunched) & launch.pc.eq(entry));
    });
    when(starts, || {
        entry.next(block.entry);
        for count in [unlaunched, live] {
            count.next(block.threads);
        }
        timer.load(block.duration);
    });

    let started = earlier(Started::of(preemption.block.bits()));
    m.assert("tells_the_models_of_each_block").holds(
        ports.started.valid.eq(started.valid) & started.valid.implies(same(ports.started, started)),
    );
    when(!was_halted, || {
        m.lemma("times_the_block")
            .only_in_proofs()
            .holds(time_left.eq(nth(slot, units.timer.remaining.iter().map(|it| it.peek()))));
        m.assert("warps_go_where_the_block_says").given(launch.valid).holds(
            nth(
                ports.launch_partition,
                split_by_partition(size, shares.warps_per_partition.read(launch.slot)),
            )
            .any(),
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
    });
    m.cover("a_timed_block_is_held", waiting.any() & waiting.eq(live));
}
