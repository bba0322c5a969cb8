//! What a warp arbiter may rely on.

use warpwright_hdl::*;

use super::{BLOCK_SLOT_BITS, INPUTS, Warps, state_l1_rules};
use crate::policy::Named;

pub fn state_input_rules(m: &Scope, warps: &Warps, inputs: &Named<In>) {
    let &Warps { request, launch, resident, long_stall, at_barrier, .. } = warps;
    let restart = warps.restart.unwrap_or_else(|| Bits::lit(1, 0));
    // A bench may clock an arbiter in any cycle. In a partition, simulation checks the clock gate.
    m.require("a_clocked_cycle_has_a_request_or_a_launch")
        .only_in_proofs()
        .holds(request.any() | inputs.any_event(INPUTS) | restart);
    m.require("a_launch_takes_one_empty_slot")
        .holds(launch.is_onehot0() & launch.within(!resident));
    m.require("only_a_warp_that_is_there_waits")
        .holds((long_stall | at_barrier).within(resident | launch));
    m.require("only_a_warp_that_is_free_asks")
        .holds(request.within(resident & !(long_stall | at_barrier)));
    // The partition's lemmas read these by name. An exported arbiter that is read back has the names already.
    let at_last_edge = |(name, it)| match format!("last_edge_{name}") {
        name if m.names().contains(&name) => past(it),
        name => m.name(name, past(it)),
    };
    let [was_resident, was_launched, was_in_block] =
        [("resident", resident), ("launch", launch), ("block_slot", warps.block_slot)]
            .map(at_last_edge);
    // A context save resets the arbiter before the last warp has left the partition.
    m.require("a_warp_comes_by_a_launch")
        .given(!restart)
        .holds(resident.within(was_resident | was_launched));
    let (stays, moved) = (was_resident & resident, was_in_block ^ warps.block_slot);
    let keeps_its_block =
        |warp| stays.bit(warp).implies(moved.slice(warp * BLOCK_SLOT_BITS, BLOCK_SLOT_BITS).none());
    m.require("a_warp_stays_in_its_block").holds(all((0..warps.slots()).map(keeps_its_block)));
    let branches = ["branched", "branch_taken", "branch_diverged", "spinning"];
    if let Some(warp) = branches.iter().filter_map(|it| Some(*inputs.get(it)?)).reduce(|a, b| a | b)
    {
        m.require("one_warp_branches_at_a_time").holds(warp.is_onehot0());
    }
    state_l1_rules(m, inputs);
}
