//! The warp table: what each warp slot of a partition holds, from launch to retirement.
//!
//! - A new warp, and one that has lost its place in the instruction stream, needs a fetch. One is
//!   asked for each cycle, lowest slot first.
//! - A warp that reaches a barrier waits until its block is released.
//! - A finished warp retires once no result is on its way to it, so that none reaches the slot's
//!   next warp. One retires each cycle.

use warpwright_hdl::*;

use crate::Config;
use crate::arbiter::BLOCK_SLOT_BITS;
use crate::messages::{Launch, Retired};
use crate::spec::equals;

/// A partition's warp table.
#[derive(PartialEq)]
pub struct WarpTable(pub Config);

record! {
    /// What became of the warp that issued in the last cycle.
    pub struct Progress {
        /// There is one.
        valid,
        /// Its slot.
        warp,
        /// It needs a fetch.
        refetch,
        /// It has reached a barrier.
        arrives,
        /// It has no lane left.
        finishes,
    }
}

ports! {
    /// The ports of [`WarpTable`]. Vectors have a bit for each warp.
    pub struct WarpTablePorts {
        /// A new warp.
        pub launch: Launch<In>,
        /// What became of the warp that issued.
        pub progress: Progress<In>,
        /// That warp's block slot.
        pub progress_slot: Bits,
        /// A bit for each block slot whose barrier opens.
        pub release: In,
        /// Warps whose next address is not known yet.
        pub unsettled: In,
        /// Warps that await a result.
        pub in_flight: In,
        /// A fetch is asked for this cycle.
        pub fetch: Bit,
        /// For this warp.
        pub fetch_warp: Bits,
        /// Warps that wait at a barrier, with this cycle's arrival and release.
        pub waiting: Bits,
        /// Each warp's block slot, as an arbiter sees it.
        pub block_slots: Bits,
        /// The warp that retired in the last cycle.
        pub retired: Retired,
        /// Slots that hold a warp.
        pub resident: Bits,
        /// Warps that wait at a barrier at the start of this cycle.
        pub at_barrier: Bits,
        /// Warps that have finished and not retired.
        pub finished: Bits,
    }
}

impl Module for WarpTable {
    type Ports = WarpTablePorts;

    fn build(&self, m: &Scope) -> WarpTablePorts {
        let config = &self.0;
        let warps = config.warps;
        let bit = Shape::bits(1);
        let launch = m.input("launch", Launch::of(config));
        let shape =
            Progress { valid: bit, warp: config.warp(), refetch: bit, arrives: bit, finishes: bit };
        let progress = m.input("progress", shape);
        let release = m.input("release", config.blocks);
        let (unsettled, in_flight) = (m.input("unsettled", warps), m.input("in_flight", warps));

        let slots = m.mem("slot", warps, config.slot());
        let [resident, needs_fetch, at_barrier, finished] =
            ["resident", "needs_fetch", "at_barrier", "finished"].map(|name| m.reg(name, warps));
        let retired = m.reg("retired", Retired::of(config));

        let drained = finished & !in_flight;
        retired.valid.next(drained.any());
        when(drained.any(), || {
            retired.warp.next(drained.lowest_index());
            retired.slot.next(slots.read(drained.lowest_index()));
            resident.clear(drained.lowest());
            finished.clear(drained.lowest());
        });
        when(release.any(), || {
            at_barrier.clear(Bits::from_fn(warps, |w| release.bit_at(slots.read(w))))
        });
        when(progress.valid, || {
            when(progress.refetch, || needs_fetch.set_bit(progress.warp, true));
            when(progress.arrives, || at_barrier.set_bit(progress.warp, true));
            when(progress.finishes, || finished.set_bit(progress.warp, true));
        });
        when(launch.valid, || {
            slots.write(launch.warp, launch.slot);
            resident.set_bit(launch.warp, true);
            needs_fetch.set_bit(launch.warp, true);
        });
        let fetchable = needs_fetch.latest() & !unsettled;
        when(fetchable.any(), || needs_fetch.clear(fetchable.lowest()));

        let block_slots = concat((0..warps).map(|w| slots.read(w).resize(BLOCK_SLOT_BITS)));
        let ports = WarpTablePorts {
            launch,
            progress,
            progress_slot: m.output("progress_slot", slots.read(progress.warp)),
            release,
            unsettled,
            in_flight,
            fetch: m.output("fetch", fetchable.any()),
            fetch_warp: m.output("fetch_warp", fetchable.lowest_index()),
            waiting: m.output("waiting", at_barrier.latest()),
            block_slots: m.output("block_slots", block_slots),
            retired: m.output("retired", retired),
            resident: m.output("resident", resident),
            at_barrier: m.output("at_barrier", at_barrier),
            finished: m.output("finished", finished),
        };
        properties(m, config, &ports, *needs_fetch, slots);
        ports
    }
}

fn properties(m: &Scope, config: &Config, ports: &WarpTablePorts, needs_fetch: Bits, slots: Mem) {
    let &WarpTablePorts { launch, progress, retired, resident, at_barrier, finished, .. } = ports;
    m.only_when(progress.valid, ports.progress_slot);
    m.only_when(ports.fetch, ports.fetch_warp);
    m.require("a_warp_starts_in_an_empty_slot")
        .given(launch.valid)
        .holds((!resident).bit_at(launch.warp));
    m.require("only_a_running_warp_progresses")
        .given(progress.valid)
        .holds((resident & !finished & !at_barrier & !needs_fetch).bit_at(progress.warp));
    m.require("a_finished_warp_does_nothing_more")
        .given(progress.valid & progress.finishes)
        .holds(!progress.refetch & !progress.arrives);
    m.lemma("only_resident_warps_have_a_state").holds(
        finished.within(resident) & (needs_fetch | at_barrier).within(resident & !finished),
    );

    // Follow one warp slot.
    let warp = m.any_index("warp", config.warps);
    let (launches, moves) = (launch.valid & launch.warp.eq(warp), progress.valid & progress.warp.eq(warp));
    let (block, unfetched) = (m.reg("block", config.slot()), m.flag("unfetched", false));
    let fetches = ports.fetch & ports.fetch_warp.eq(warp);
    let wants_fetch = unfetched | launches | moves & progress.refetch;
    when(launches, || block.next(launch.slot));
    unfetched.next(wants_fetch & !fetches);
    m.lemma("the_table_is_up_to_date").holds(needs_fetch.bit_at(warp).eq(unfetched) & slots.read(warp).eq(block));

    let can_fetch = wants_fetch & !ports.unsettled.bit_at(warp);
    m.assert("fetches_for_the_lowest_warp_that_can").given(can_fetch).holds(ports.fetch & ports.fetch_warp.le(warp));
    m.assert("fetches_once_for_each_need")
        .given(ports.fetch)
        .holds(ports.fetch_warp.le(config.warps - 1) & fetches.implies(can_fetch));
    m.assert("shows_each_warps_block").holds(
        moves.implies(ports.progress_slot.eq(block))
            & equals((ports.block_slots >> (warp.resize(16) * BLOCK_SLOT_BITS)).resize(BLOCK_SLOT_BITS), block),
    );
    let waits = at_barrier.bit_at(warp) & !ports.release.bit_at(block) | moves & progress.arrives;
    m.assert("a_barrier_holds_until_its_own_release")
        .holds(ports.waiting.bit_at(warp).eq(waits) & at_barrier.bit_at(warp).eq(past(waits)));

    let (drained, left) = ((finished & !ports.in_flight).bit_at(warp), retired.valid & retired.warp.eq(warp));
    m.assert("the_lowest_drained_warp_retires").given(drained).holds_next(retired.valid & retired.warp.le(warp));
    m.assert("retires_with_nothing_in_flight")
        .given(retired.valid)
        .holds(retired.warp.le(config.warps - 1) & left.implies(past(drained) & retired.slot.eq(past(block))));
    m.assert("a_warp_stays_until_it_retires").holds(
        resident.bit_at(warp).eq(past(resident.bit_at(warp) | launches) & !left)
            & finished.bit_at(warp).eq(past(finished.bit_at(warp) | moves & progress.finishes) & !left),
    );
    m.cover("waits_to_retire", (finished & ports.in_flight).any());
}
