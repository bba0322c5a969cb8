//! The dispatcher's contract, for one watched SM and one of its block slots.

mod credits;
mod placement;

use warpwright_hdl::*;

use self::credits::credits;
use self::placement::survey;
use super::{BlockDispatcherPorts, record};
use crate::Config;
use crate::ledger::{Free, Holding, Ledger};
use crate::messages::{BLOCK, Block, Kernel};
use crate::planes::{PlaneRegs, Planes};
use crate::spec::{earlier, nth, same};

pub(super) struct State<'a> {
    pub kernel: Kernel<Reg>,
    pub grid: Reg,
    pub placed: Reg,
    pub ledger: Ledger<'a>,
    pub holdings: Holding<Mem>,
    pub owners: Mem,
    pub owed: Mem,
    pub owing: Reg,
    pub stale: Reg,
    pub turn: Reg,
}

impl State<'_> {
    fn is_active(&self) -> Bit {
        self.placed.ne(self.kernel.blocks)
    }
}

/// The dispatcher's books at some point within a cycle.
pub(super) struct Moment<'a> {
    watched: Bits,
    used: Vec<Bits>,
    free: Free<'a>,
    rooms: Planes,
}

impl<'a> Moment<'a> {
    pub fn of(watched: Bits, ledger: &Ledger<'a>, room: &PlaneRegs) -> Self {
        let (used, free) = (ledger.used(watched), ledger.free(watched));
        Self { watched, used, free, rooms: room.latest() }
    }
}

/// The block whose credits come back this cycle.
pub(super) struct Refund {
    pub valid: Bit,
    pub sm: Bits,
    pub slot: Bits,
    /// What each was chosen from.
    pub sms: Bits,
    pub slots: Bits,
    /// The slots that it would have been chosen from on the watched SM.
    pub owed_to_watched: Bits,
}

/// What happens in a cycle, in order.
pub(super) struct Cycle<'a> {
    pub at_start: Moment<'a>,
    pub refund: Refund,
    /// And after the survey.
    pub after_refund: Moment<'a>,
    /// The warps that each partition of the chosen SM can take.
    pub warp_room: Vec<Bits>,
    /// The steps of the search for how to share the warps among them.
    pub levels: Vec<Bits>,
    pub at_end: Moment<'a>,
    /// What the outputs will show.
    pub block: Block,
    pub sm: Bits,
}

pub(super) fn state(
    m: &Scope,
    config: &Config,
    ports: &BlockDispatcherPorts,
    state: &State,
    cycle: &Cycle,
) {
    let running = |sm| state.ledger.slots.read(sm) & !state.owed.read(sm);
    m.require("only_running_blocks_end").holds(all(ports
        .ended
        .iter()
        .enumerate()
        .map(|(sm, ended)| ended.within(running(sm)))));
    m.require("a_kernel_has_a_block_left_with_threads")
        .given(ports.start.valid)
        .holds(ports.kernel.threads.any() & ports.start.first.lt(ports.kernel.blocks));
    m.only_when(ports.block.valid, ports.sm);

    each_block_once(m, config, ports, state, cycle);
    survey(m, config, ports, state, cycle);
    let slot = m.any_index("slot", config.blocks);
    ends(m, config, ports, state, cycle, slot);
    credits(m, config, ports, state, cycle, slot);
}

fn each_block_once(
    m: &Scope,
    config: &Config,
    ports: &BlockDispatcherPorts,
    state: &State,
    cycle: &Cycle,
) {
    let (kernel, given) = (m.reg("taken", Kernel::of(config)), m.reg("given", BLOCK));
    let its_grid = m.reg("its_grid", config.grid());
    when(cycle.block.valid, || given.next(given + 1));
    when(ports.start.valid, || {
        kernel.next(ports.kernel);
        its_grid.next(ports.start.grid);
        given.next(ports.start.first);
    });
    let is_active = given.lt(kernel.blocks);
    m.lemma("keeps_the_kernel").holds(
        same(state.kernel, kernel)
            & state.grid.eq(its_grid)
            & state.placed.eq(given)
            & given.le(kernel.blocks)
            & is_active.implies(kernel.threads.any()),
    );
    m.assert("blocks_go_out_once_in_order").given(cycle.block.valid).holds(
        is_active & !ports.start.valid & same(cycle.block, cycle.block.of_kernel(kernel, *given)),
    );
    let is_midway = given.latest().any() & given.latest().lt(kernel.blocks.latest());
    let could_go_on = is_midway & (ports.may_continue | kernel.cooperative.latest());
    m.assert("says_when_it_is_placing")
        .because(&[
            "keeps_the_kernel",
            "blocks_go_out_once_in_order",
            "a_kernel_has_a_block_left_with_threads",
        ])
        .holds(ports.is_placing.eq(cycle.block.valid | could_go_on));
    m.assert("shows_a_block_for_one_cycle").holds(
        ports.block.valid.eq(past(cycle.block.valid))
            & ports.block.valid.implies(same(ports.block, earlier(cycle.block))),
    );
}

/// Each end is reported once, lowest SM and slot first, and frees its slot.
fn ends(
    m: &Scope,
    config: &Config,
    ports: &BlockDispatcherPorts,
    state: &State,
    cycle: &Cycle,
    slot: Bits,
) {
    let &Cycle { ref refund, block, sm, at_start: Moment { watched, .. }, .. } = cycle;
    let (placed_here, refunded_here) =
        (block.valid & sm.eq(watched), refund.valid & refund.sm.eq(watched));
    let (in_use, unreported) = (m.reg("in_use", config.blocks), m.reg("unreported", config.blocks));
    let to_report = unreported | nth(watched, ports.ended.iter().copied());
    let reported = mux(refunded_here, refund.slot.to_onehot(config.blocks), 0);
    unreported.next(to_report & !reported);
    in_use.next(in_use & !reported | mux(placed_here, block.slot.to_onehot(config.blocks), 0));
    let owner = m.reg("owner", config.grid());
    when(placed_here & block.slot.eq(slot), || owner.next(state.grid));

    m.lemma("room_needs_a_free_slot").holds_for_each(watched, [sm], |sm| {
        let is_current = state.is_active() & !state.stale.bit_at(sm);
        is_current
            .implies(cycle.at_start.rooms.of(sm).le((!state.ledger.slots.read(sm)).count_ones()))
    });
    m.lemma("knows_each_slot")
        .after(&[
            "hears_of_each_end",
            "an_end_was_running",
            "refunds_from_what_it_heard",
            "an_end_is_reported_once",
            "takes_the_lowest_free_slot",
        ])
        .holds(
            state.ledger.slots.read(watched).eq(in_use)
                & state.owed.read(watched).eq(unreported)
                & state.owing.bit_at(watched).eq(unreported.any())
                & unreported.within(in_use)
                & in_use
                    .bit_at(slot)
                    .implies(state.owners.read(record(config, watched, slot)).eq(owner)),
        );
    m.lemma("hears_of_each_end").because(&["knows_each_slot"]).holds(
        refund.owed_to_watched.eq(to_report) & refund.sms.bit_at(watched).eq(to_report.any()),
    );
    m.lemma("an_end_was_running")
        .because(&["knows_each_slot", "only_running_blocks_end"])
        .holds(to_report.within(in_use));
    m.lemma("refunds_from_what_it_heard")
        .because(&["knows_each_slot"])
        .given(refunded_here)
        .holds(refund.slots.eq(to_report));
    m.assert("takes_the_lowest_free_slot")
        .because(&["places_only_after_the_survey", "room_needs_a_free_slot", "knows_each_slot"])
        .given(placed_here)
        .holds(
            block.slot.to_onehot(config.blocks).eq((!in_use | reported).lowest())
                & (!in_use | reported).any(),
        );
    m.assert("every_end_is_reported_in_order")
        .because(&["hears_of_each_end"])
        .given(to_report.any())
        .holds(refund.valid & refund.sm.le(watched));
    m.assert("an_end_is_reported_once")
        .because(&["hears_of_each_end", "refunds_from_what_it_heard"])
        .given(refunded_here)
        .holds(reported.any() & reported.eq(to_report.lowest()));
    m.assert("done_names_the_blocks_kernel")
        .after(&["knows_each_slot", "an_end_is_reported_once"])
        .holds(
            ports.done.valid.eq(past(refund.valid))
                & past(reported.bit_at(slot)).implies(ports.done.grid.eq(past(owner))),
        );
}
