//! The dispatcher's contract, for one watched SM and one of its block slots.

use warpwright_hdl::*;

use super::{BlockDispatcherPorts, Refund, Room, Rooms, record};
use crate::ledger::{Free, Holding, Ledger, warps_of};
use crate::messages::{BLOCK, Block, Command, KERNEL_TAG, unspread};
use crate::spec::{Circle, Total, at_most, earlier, equals, exact_sum, nth, number, same};
use crate::{Config, Placement};

pub(super) struct State<'a> {
    pub kernel: Command<Reg>,
    pub placed: Reg,
    pub ledger: Ledger<'a>,
    pub holdings: Holding<Mem>,
    pub owners: Mem,
    pub owed: Mem,
    pub owing: Reg,
    pub stale: Reg,
    pub turn: Reg,
}

/// The dispatcher's books at some point within a cycle.
pub(super) struct Moment<'a> {
    watched: Bits,
    used: Vec<Bits>,
    free: Free<'a>,
    rooms: Rooms,
}

impl<'a> Moment<'a> {
    pub fn of(watched: Bits, ledger: &Ledger<'a>, room: &Room) -> Self {
        let (used, free) = (ledger.used(watched), ledger.free(watched));
        Self { watched, used, free, rooms: room.latest() }
    }
}

/// What happens in a cycle, in order.
pub(super) struct Cycle<'a> {
    pub at_start: Moment<'a>,
    pub refund: Refund,
    /// And after the survey.
    pub after_refund: Moment<'a>,
    /// What the outputs will show.
    pub block: Block,
    pub sm: Bits,
}

pub(super) fn state(m: &Scope, config: &Config, ports: &BlockDispatcherPorts, state: &State, cycle: &Cycle) {
    let running = |sm| state.ledger.slots.read(sm) & !state.owed.read(sm);
    m.require("only_running_blocks_end")
        .holds(all(ports.ended.iter().enumerate().map(|(sm, ended)| ended.within(running(sm)))));
    m.require("a_block_has_threads").given(ports.start.valid).holds(ports.start.data.threads.any());
    m.only_when(ports.block.valid, ports.sm);

    let is_active = each_block_once(m, config, ports, state, cycle);
    let slot = m.any_index("slot", config.blocks);
    ends(m, config, ports, state, cycle, slot);
    credits(m, config, state, cycle, slot);
    placement(m, config, ports, state, cycle, is_active);
}

/// Returns whether the kernel has blocks left to place.
fn each_block_once(m: &Scope, config: &Config, ports: &BlockDispatcherPorts, state: &State, cycle: &Cycle) -> Bit {
    let (kernel, given) = (m.reg("taken", Command::of(config)), m.reg("given", BLOCK));
    when(cycle.block.valid, || given.next(given + 1));
    when(ports.start.fire(), || {
        kernel.next(ports.start.data);
        given.next(0);
    });
    let is_active = given.lt(kernel.blocks);
    m.lemma("keeps_the_kernel").holds(
        same(state.kernel, kernel) & state.placed.eq(given) & given.le(kernel.blocks) & is_active.implies(kernel.threads.any()),
    );
    let Command { kernel: tag, entry, duration, threads, registers, shared, .. } = kernel.map(|_, field| *field);
    let expected = Block { index: *given, kernel: tag, entry, duration, threads, registers, shared, ..cycle.block };
    m.assert("blocks_go_out_once_in_order").given(cycle.block.valid).holds(is_active & same(cycle.block, expected));
    m.assert("takes_a_kernel_after_the_last_block").holds(ports.start.ready.ne(is_active));
    m.assert("shows_a_block_for_one_cycle").holds(
        ports.block.valid.eq(past(cycle.block.valid)) & ports.block.valid.implies(same(ports.block, earlier(cycle.block))),
    );
    is_active
}

/// Each end is reported once, lowest SM and slot first, and frees its slot.
fn ends(m: &Scope, config: &Config, ports: &BlockDispatcherPorts, state: &State, cycle: &Cycle, slot: Bits) {
    let &Cycle { ref refund, block, sm, at_start: Moment { watched, .. }, .. } = cycle;
    let (placed_here, refunded_here) = (block.valid & sm.eq(watched), refund.valid & refund.sm.eq(watched));
    let (in_use, unreported) = (m.reg("in_use", config.blocks), m.reg("unreported", config.blocks));
    let to_report = unreported | nth(watched, ports.ended.iter().copied());
    let reported = mux(refunded_here, refund.slot.to_onehot(config.blocks), 0);
    unreported.next(to_report & !reported);
    in_use.next(in_use & !reported | mux(placed_here, block.slot.to_onehot(config.blocks), 0));
    let owner = m.reg("owner", KERNEL_TAG);
    when(placed_here & block.slot.eq(slot), || owner.next(block.kernel));

    m.lemma("room_needs_a_free_slot").holds_for_each(watched, [sm], |sm| {
        let is_current = state.placed.ne(state.kernel.blocks) & !state.stale.bit_at(sm);
        is_current.implies(cycle.at_start.rooms.of(sm).le((!state.ledger.slots.read(sm)).count_ones()))
    });
    m.lemma("knows_each_slot").holds(
        state.ledger.slots.read(watched).eq(in_use)
            & state.owed.read(watched).eq(unreported)
            & state.owing.bit_at(watched).eq(unreported.any())
            & unreported.within(in_use)
            & in_use.bit_at(slot).implies(state.owners.read(record(config, watched, slot)).eq(owner)),
    );
    m.assert("takes_the_lowest_free_slot")
        .given(placed_here)
        .holds(block.slot.to_onehot(config.blocks).eq((!in_use | reported).lowest()) & (!in_use | reported).any());
    m.assert("every_end_is_reported_in_order").given(to_report.any()).holds(refund.valid & refund.sm.le(watched));
    m.assert("an_end_is_reported_once").given(refunded_here).holds(reported.any() & reported.eq(to_report.lowest()));
    m.assert("done_names_the_blocks_kernel").holds(
        ports.done.valid.eq(past(refund.valid))
            & past(reported.bit_at(slot)).implies(ports.done.kernel.eq(past(owner))),
    );
}

/// The books of one resource are the sum of what the SM's blocks hold, and within its capacity.
fn credits(m: &Scope, config: &Config, state: &State, cycle: &Cycle, slot: Bits) {
    let Cycle { at_start, refund, after_refund, block, sm } = cycle;
    let watched = at_start.watched;
    let resource = m.any_index("resource", at_start.used.len());
    let shape = Shape::number(at_start.used.iter().map(|used| used.width()).max().unwrap_or(1));
    let of_resource = |amounts: &[Bits]| nth(resource, amounts.iter().map(|amount| amount.resize(shape)));
    let (held, changed) = (Total::new(m, "held", config.blocks, shape), [refund.slot, block.slot]);
    let in_use = !at_start.free.slots;

    held.adds_up(m, "holdings_add_up", in_use, &changed);
    m.lemma("remembers_what_a_block_holds").holds_for_each(slot, [refund.slot], |slot| {
        let holding = state.holdings.read(record(config, watched, slot));
        in_use.bit_at(slot).implies(of_resource(&state.ledger.amounts(holding)).eq(held.of(slot)))
    });
    m.lemma("the_books_are_the_sum").holds(of_resource(&at_start.used).eq(held.sum()));
    let Config { threads, shared, warps, registers, partitions, .. } = *config;
    let capacities = [vec![threads, shared], vec![warps; partitions], vec![registers; partitions]].concat();
    let capacity = |resource| nth(resource, capacities.iter().map(|&most| Bits::lit(shape, most as u64)));
    m.assert("never_overcommits").holds(held.sum().le(capacity(resource)));
    m.assert("all_credits_come_back").given(in_use.none()).holds(of_resource(&at_start.used).none());

    when(refund.valid & refund.sm.eq(watched), || held.change(refund.slot, |sum| sum - held.of(refund.slot)));
    m.lemma("no_account_is_overdrawn").holds_for_each(resource, (0..capacities.len()).map(number), |resource| {
        let used = |moment: &Moment| nth(resource, moment.used.iter().map(|used| used.resize(shape)));
        used(at_start).le(capacity(resource)) & used(after_refund).le(capacity(resource))
    });
    held.adds_up(m, "holdings_add_up_after_a_refund", !after_refund.free.slots, &changed);
    when(block.valid & sm.eq(watched), || {
        let shares = unspread(config, block.spread);
        let files = shares.iter().map(|share| product(*share, block.registers));
        let taken: Vec<_> = [block.threads, block.shared].into_iter().chain(shares.clone()).chain(files).collect();
        let taken = of_resource(&taken);
        held.change(block.slot, |sum| sum + taken);
    });
}

fn product(a: Bits, b: Bits) -> Bits {
    let width = a.width() + b.width();
    a.resize(width) * b.resize(width)
}

/// A block fits if it can take `shares` of its warps from the partitions. No division is needed.
fn fits(config: &Config, free: &Free, kernel: Command<Reg>, shares: &[Bits]) -> Bit {
    let partitions = shares.iter().zip(&free.warps).zip(&free.registers);
    free.slots.any()
        & at_most(kernel.threads, free.threads)
        & at_most(kernel.shared, free.shared)
        & equals(exact_sum(shares.iter().copied()), warps_of(config, *kernel.threads))
        & all(partitions.map(|((&share, &warps), &registers)| {
            at_most(share, warps) & at_most(product(share, *kernel.registers), registers)
        }))
}

fn placement(m: &Scope, config: &Config, ports: &BlockDispatcherPorts, state: &State, cycle: &Cycle, is_active: Bit) {
    let &Cycle { ref at_start, ref refund, ref after_refund, block, sm } = cycle;
    let (watched, kernel, free) = (at_start.watched, state.kernel, &after_refund.free);
    let room_in = |free: &Free| free.block_room(*kernel.threads, *kernel.registers, *kernel.shared);
    let (room, placed_here) = (after_refund.rooms.of(watched), block.valid & sm.eq(watched));

    // A kernel makes every SM's room stale, and a refund one SM's. The lowest is surveyed.
    let to_survey = state.stale | mux(refund.valid, refund.sm.to_onehot(config.sms), 0);
    let unsurveyed = mux(is_active, to_survey & !to_survey.lowest(), to_survey);
    let is_surveyed = is_active & unsurveyed.none();
    m.assert("surveys_an_sm_a_cycle").holds(state.stale.latest().eq(mux(ports.start.fire(), Bits::ones(config.sms), unsurveyed)));
    m.assert("places_only_after_the_survey").given(block.valid).holds(is_surveyed & sm.le(config.sms - 1));
    m.lemma("room_is_exact")
        .given(is_active & !state.stale.bit_at(watched))
        .holds(at_start.rooms.of(watched).eq(room_in(&at_start.free)));
    m.lemma("room_is_exact_after_the_survey").given(is_surveyed).holds(room.eq(room_in(free)));

    let shares = unspread(config, block.spread);
    let left: Vec<_> = free.warp_room(*kernel.registers).into_iter().zip(&shares).map(|(room, &share)| room - share).collect();
    let pairs = (0..config.partitions).flat_map(|p| (0..config.partitions).map(move |q| (p, q)));
    let is_even = pairs.map(|(p, q)| shares[p].any().implies(at_most(left[q], exact_sum([left[p], number((p < q).into())]))));
    m.assert("places_only_a_block_that_fits").given(placed_here).holds(fits(config, free, kernel, &shares));
    m.assert("fills_the_emptiest_partition_first").given(placed_here).holds(all(is_even));
    let some_way: Vec<_> = (0..config.partitions).map(|p| m.any_index(format!("share{p}"), config.warps + 1)).collect();
    m.assert("places_whenever_a_block_fits")
        .given(is_surveyed & fits(config, free, kernel, &some_way))
        .holds(block.valid & room.any());

    match config.placement {
        Placement::MostRoom => {
            let most = after_refund.rooms.of(sm);
            m.assert("takes_the_most_room_then_the_lowest_sm")
                .given(block.valid)
                .holds(most.gt(room) | most.eq(room) & sm.le(watched));
        }
        Placement::RoundRobin => {
            let circle = Circle::new(m, "sm", *state.turn);
            when(block.valid, || circle.serve(sm));
            m.assert("skips_no_sm_with_room").given(block.valid & room.any()).holds(circle.is_fair(sm, watched));
        }
    }
    m.cover("waits_for_room", is_surveyed & !block.valid);
}
