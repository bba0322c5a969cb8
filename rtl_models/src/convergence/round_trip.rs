//! What a save takes from a warp's threads, and what a restore puts back.

use warpwright_hdl::*;

use super::ThreadState;
use super::properties::{Moment, Seen};
use crate::Config;
use crate::messages::Piece;
use crate::reconvergence::{Inputs, ReconvergencePorts};
use crate::spec::equals;

/// A piece is exactly the state that its spill removes and its fill adds. So fills undo spills.
pub(super) fn state(
    m: &Scope,
    config: &Config,
    ports: &ReconvergencePorts,
    state: &ThreadState,
    seen: &Seen,
) {
    let Inputs { spill, spill_warp, launch, step, fill, .. } = ports.inputs;
    let (fill, top) = (fill.bits(), ports.top);
    let is_still = !launch.valid & !step & seen.unsettled.none();
    m.require("only_a_settled_warp_is_spilled")
        .given(spill)
        .holds(is_still & !fill.valid & state.live.read(spill_warp).any());
    let [live, running, parked, depth] =
        [state.live, state.running, state.parked, state.depth].map(|it| it.read(fill.warp));
    let is_path = fill.lanes.within(live & !running & !parked)
        & fill.returned.within(fill.live)
        & fill.live.within(fill.lanes);
    let is_warp = fill.lanes.any() & fill.lanes.within(fill.live) & fill.join.le(config.lanes - 1);
    m.model_require("a_fill_undoes_a_spill").given(fill.valid).holds(
        is_still
            & fill.warp.le(config.warps - 1)
            & mux(
                fill.is_entry,
                live.any() & mux(fill.flag, depth.lt(config.convergence_barriers), is_path),
                live.none() & is_warp,
            ),
    );

    // `with` has `piece` on top of what `without` has.
    let differs_by = |piece: Piece, with: &Moment, without: &Moment| {
        let by_barrier = with.keeps_lanes_of(without)
            & with.asleep.eq(without.asleep)
            & with.turn.eq(without.turn)
            & with.depth.eq(without.depth + 1)
            & with.barrier.join.eq(piece.pc)
            & with.barrier.members.eq(piece.lanes);
        let adds = |more: Bits, fewer: Bits, lanes: Bits| {
            more.eq(fewer | lanes) & (fewer & piece.lanes).none()
        };
        let by_path = adds(with.parked, without.parked, piece.lanes)
            & adds(with.syncing, without.syncing, piece.live)
            & adds(with.asleep, without.asleep, piece.returned)
            & with.address.eq(mux(with.has(piece.lanes), piece.pc, without.address))
            & with.turn.eq(without.turn)
            & concat([with.pc, with.running, with.live, with.depth]).eq(concat([
                without.pc,
                without.running,
                without.live,
                without.depth,
            ]));
        let by_warp = concat([with.pc, with.running, with.live]).eq(concat([
            piece.pc,
            piece.lanes,
            piece.live,
        ])) & (with.parked | without.live).none()
            & with.depth.none()
            & equals(with.turn, piece.join);
        mux(piece.is_entry, mux(piece.flag, by_barrier, by_path), by_warp)
    };
    let (before, after) = (&seen.at_start, &seen.at_end);
    let [spills, fills] = [top, fill].map(|piece| piece.valid & piece.warp.eq(seen.warp));
    let is_path = top.is_entry & !top.flag;
    m.assert("a_spill_takes_the_top_piece").given(spills).holds(
        differs_by(top, before, after)
            & top.flag.eq(before.depth.any())
            & top.is_entry.implies(top.join.none())
            & mux(
                is_path,
                before.parked.lowest().within(top.lanes)
                    & before
                        .has(top.lanes)
                        .eq(before.has(before.parked) & before.address.eq(top.pc)),
                top.live.eq(before.live) & top.returned.none(),
            ),
    );
    m.assert("a_fill_puts_it_back").given(fills).holds(differs_by(fill, after, before));
    m.assert("a_piece_is_of_one_warp").holds(
        top.valid.eq(spill) & top.warp.eq(spill_warp) & top.slot.none() & top.barrier.none(),
    );
}
