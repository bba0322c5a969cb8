//! The dispatcher's contract, for one watched SM and one of its block slots.

use warpwright_hdl::*;

use super::{BlockDispatcherPorts, Room, Rooms, record, room_above};
use crate::ledger::{Free, Holding, Ledger, warps_of};
use crate::messages::{BLOCK, Block, Command, KERNEL_TAG, unspread};
use crate::spec::{Circle, Total, adds_up, at_most, earlier, equals, exact_sum, nth, number, same};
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
    rooms: Rooms,
}

impl<'a> Moment<'a> {
    pub fn of(watched: Bits, ledger: &Ledger<'a>, room: &Room) -> Self {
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
    m.require("a_block_has_threads").given(ports.start.valid).holds(ports.start.data.threads.any());
    m.only_when(ports.block.valid, ports.sm);

    each_block_once(m, config, ports, state, cycle);
    survey(m, config, ports, state, cycle);
    let slot = m.any_index("slot", config.blocks);
    ends(m, config, ports, state, cycle, slot);
    credits(m, config, state, cycle, slot);
}

fn each_block_once(
    m: &Scope,
    config: &Config,
    ports: &BlockDispatcherPorts,
    state: &State,
    cycle: &Cycle,
) {
    let (kernel, given) = (m.reg("taken", Command::of(config)), m.reg("given", BLOCK));
    when(cycle.block.valid, || given.next(given + 1));
    when(ports.start.fire(), || {
        kernel.next(ports.start.data);
        given.next(0);
    });
    let is_active = given.lt(kernel.blocks);
    m.lemma("keeps_the_kernel").holds(
        same(state.kernel, kernel)
            & state.placed.eq(given)
            & given.le(kernel.blocks)
            & is_active.implies(kernel.threads.any()),
    );
    let Command { kernel: tag, entry, duration, threads, registers, shared, .. } =
        kernel.map(|_, field| *field);
    let expected = Block {
        index: *given,
        kernel: tag,
        entry,
        duration,
        threads,
        registers,
        shared,
        ..cycle.block
    };
    m.assert("blocks_go_out_once_in_order")
        .given(cycle.block.valid)
        .holds(is_active & same(cycle.block, expected));
    m.assert("takes_a_kernel_after_the_last_block").holds(ports.start.ready.ne(is_active));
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
    let owner = m.reg("owner", KERNEL_TAG);
    when(placed_here & block.slot.eq(slot), || owner.next(block.kernel));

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
                & past(reported.bit_at(slot)).implies(ports.done.kernel.eq(past(owner))),
        );
}

/// The books of one resource are the sum of what the SM's blocks hold, and within its capacity.
fn credits(m: &Scope, config: &Config, state: &State, cycle: &Cycle, slot: Bits) {
    let Cycle { at_start, refund, after_refund, at_end, block, sm, .. } = cycle;
    let (watched, placed_here) = (at_start.watched, block.valid & sm.eq(at_start.watched));
    let Config { threads, shared, warps, registers, partitions, .. } = *config;
    let capacities =
        [vec![threads, shared], vec![warps; partitions], vec![registers; partitions]].concat();
    let resource = m.any_index("resource", capacities.len());
    let shape = Shape::number(at_start.used.iter().map(|used| used.width()).max().unwrap_or(1));
    let of = |resource, amounts: &[Bits]| {
        nth(resource, amounts.iter().map(|amount| amount.resize(shape)))
    };
    let capacity =
        |resource| of(resource, &capacities.iter().copied().map(number).collect::<Vec<_>>());
    let stays_within = |claim: Claim, moment: &Moment| {
        let every = (0..capacities.len()).map(number);
        claim.holds_for_each(resource, every, |resource| {
            of(resource, &moment.used).le(capacity(resource))
        });
    };
    let (held, in_use) = (Total::new(m, "held", config.blocks, shape), !at_start.free.slots);

    m.model_require("a_sum_is_at_least_each_term").holds(held.bounds(refund.slot));
    m.lemma("remembers_what_a_block_holds")
        .after(&[
            "takes_the_lowest_free_slot",
            "an_end_is_reported_once",
            "knows_each_slot",
            "room_needs_a_free_slot",
        ])
        .holds_for_each(slot, [refund.slot], |slot| {
            let holding = state.holdings.read(record(config, watched, slot));
            held.of(slot).eq(mux(
                in_use.bit_at(slot),
                of(resource, &state.ledger.amounts(holding)),
                0,
            ))
        });
    m.assert("the_books_are_what_the_blocks_hold")
        .after(&["a_block_is_charged_what_it_takes"])
        .holds(of(resource, &at_start.used).eq(held.sum()));
    m.assert("never_overcommits")
        .after(&[
            "all_credits_come_back",
            "a_refund_overdraws_nothing",
            "places_only_a_block_that_fits",
        ])
        .holds(held.is_exact() & held.sum().le(capacity(resource)));
    stays_within(
        m.lemma("the_books_are_within_capacity")
            .because(&["the_books_are_what_the_blocks_hold", "never_overcommits"]),
        at_start,
    );

    when(refund.valid & refund.sm.eq(watched), || held.subtract(refund.slot, held.of(refund.slot)));
    m.assert("all_credits_come_back")
        .because(&[
            "remembers_what_a_block_holds",
            "the_books_are_what_the_blocks_hold",
            "knows_each_slot",
            "an_end_was_running",
            "an_end_is_reported_once",
        ])
        .holds(of(resource, &after_refund.used).eq(held.sum()));
    stays_within(
        m.lemma("a_refund_overdraws_nothing").because(&[
            "all_credits_come_back",
            "never_overcommits",
            "a_sum_is_at_least_each_term",
        ]),
        after_refund,
    );

    placement(m, config, state, cycle);
    when(placed_here, || {
        let shares = unspread(config, block.spread);
        let files = shares.iter().map(|share| product(*share, block.registers));
        let taken: Vec<_> =
            [block.threads, block.shared].into_iter().chain(shares.clone()).chain(files).collect();
        held.add(block.slot, of(resource, &taken));
    });
    m.lemma("a_block_is_charged_what_it_takes")
        .because(&[
            "all_credits_come_back",
            "a_refund_overdraws_nothing",
            "places_only_a_block_that_fits",
        ])
        .holds(of(resource, &at_end.used).eq(held.sum()));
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

/// A kernel makes every SM's room stale, and a refund one SM's. The lowest is surveyed.
fn survey(m: &Scope, config: &Config, ports: &BlockDispatcherPorts, state: &State, cycle: &Cycle) {
    let (watched, unsurveyed) = (cycle.at_start.watched, unsurveyed(config, state, cycle));
    m.assert("surveys_an_sm_a_cycle").holds(
        state.stale.latest().bit_at(watched).eq(ports.start.fire() | unsurveyed.bit_at(watched)),
    );
    m.assert("places_only_after_the_survey")
        .given(cycle.block.valid)
        .holds(unsurveyed.none() & cycle.sm.le(config.sms - 1));
}

fn unsurveyed(config: &Config, state: &State, Cycle { refund, .. }: &Cycle) -> Bits {
    let stale = mux(refund.valid, state.stale.with_bit(refund.sm, true), state.stale);
    mux(state.is_active() & stale.any(), stale.with_bit(stale.lowest_index(), false), stale)
        .resize(config.sms)
}

fn placement(m: &Scope, config: &Config, state: &State, cycle: &Cycle) {
    let &Cycle { ref at_start, ref after_refund, ref at_end, ref warp_room, block, sm, .. } = cycle;
    let (watched, kernel, free) = (at_start.watched, state.kernel, &after_refund.free);
    let room_in = |free: &Free| free.block_room(*kernel.threads, *kernel.registers, *kernel.shared);
    let (room, placed_here) = (after_refund.rooms.of(watched), block.valid & sm.eq(watched));
    let unsurveyed = unsurveyed(config, state, cycle);
    let (is_surveyed, warps) =
        (state.is_active() & unsurveyed.none(), warps_of(config, *kernel.threads));

    m.lemma("room_is_exact")
        .after(&["room_is_exact_after_the_survey", "a_block_takes_one_blocks_room"])
        .given(state.is_active() & !state.stale.bit_at(watched))
        .holds(at_start.rooms.of(watched).eq(room_in(&at_start.free)));
    m.lemma("room_is_exact_after_the_survey")
        .because(&["room_is_exact"])
        .given(state.is_active() & !unsurveyed.bit_at(watched))
        .holds(room.eq(room_in(free)));

    let shares = unspread(config, block.spread);
    let [before, after] = [free, &at_end.free].map(|free| free.warp_room(*kernel.registers));
    when(placed_here, || {
        m.lemma("the_partitions_have_room_for_the_block")
            .because(&[
                "room_is_exact_after_the_survey",
                "a_refund_overdraws_nothing",
                "keeps_the_kernel",
                "places_only_after_the_survey",
            ])
            .holds(
                room.any()
                    & all(warp_room
                        .iter()
                        .zip(&before)
                        .map(|(seen, &room)| seen.eq(room) & seen.le(config.warps)))
                    & warps.any()
                    & at_most(warps, exact_sum(warp_room.clone())),
            );
        let mut before_it = "the_partitions_have_room_for_the_block".to_string();
        for (bit, &level) in cycle.levels.iter().rev().enumerate().rev() {
            let is_top = !at_most(exact_sum([level, number(1 << bit)]), number(config.warps));
            let [enough, too_little] =
                [level, level + (1_usize << bit)].map(|level| room_above(warp_room, level));
            let name = format!("the_level_is_found_down_to_bit{bit}");
            m.lemma(&name)
                .because(&[
                    "the_partitions_have_room_for_the_block",
                    &std::mem::replace(&mut before_it, name.clone()),
                ])
                .holds(
                    level.le(config.warps)
                        & at_most(warps, enough)
                        & (is_top | !at_most(warps, too_little)),
                );
        }
        let level = cycle.levels[cycle.levels.len() - 1];
        let [upto, sure] = [level, level + 1].map(|level| {
            warp_room.iter().map(|room| room.saturating_sub(level)).collect::<Vec<_>>()
        });
        let more_than_sure = |whole: &[Bits]| {
            let more: Vec<_> =
                whole.iter().zip(&sure).map(|(whole, &sure)| whole.ne(sure)).collect();
            adds_up(whole, [&sure, &more])
        };
        m.lemma("a_partition_gets_at_most_one_warp_more")
            .because(&["the_partitions_have_room_for_the_block", "the_level_is_found_down_to_bit0"])
            .holds(more_than_sure(&upto) & more_than_sure(&shares));
        m.lemma("shares_out_the_warps")
            .because(&[
                "the_partitions_have_room_for_the_block",
                "the_level_is_found_down_to_bit0",
                "a_partition_gets_at_most_one_warp_more",
            ])
            .holds(
                all(shares.iter().zip(warp_room).map(|(share, &room)| share.le(room)))
                    & equals(exact_sum(shares.clone()), warps),
            );
        let left: Vec<_> =
            warp_room.iter().zip(&shares).map(|(&room, &share)| room - share).collect();
        let pairs =
            (0..config.partitions).flat_map(|p| (0..config.partitions).map(move |q| (p, q)));
        let is_even = pairs.map(|(p, q)| {
            shares[p].any().implies(at_most(left[q], exact_sum([left[p], number((p < q).into())])))
        });
        m.assert("fills_the_emptiest_partition_first")
            .because(&["the_partitions_have_room_for_the_block", "the_level_is_found_down_to_bit0"])
            .holds(all(is_even));
        m.assert("places_only_a_block_that_fits")
            .because(&[
                "room_is_exact_after_the_survey",
                "the_partitions_have_room_for_the_block",
                "shares_out_the_warps",
                "a_refund_overdraws_nothing",
            ])
            .holds(fits(config, free, kernel, &shares));

        let less = |after: Bits, before: Bits, taken: Bits| {
            after.eq(before - taken.resize(before.shape()))
        };
        let by_partition = (0..config.partitions).map(|p| {
            less(at_end.free.warps[p], free.warps[p], shares[p])
                & less(
                    at_end.free.registers[p],
                    free.registers[p],
                    product(shares[p], *kernel.registers),
                )
        });
        m.lemma("a_block_leaves_less_free").because(&["keeps_the_kernel"]).holds(
            less(at_end.free.threads, free.threads, *kernel.threads)
                & less(at_end.free.shared, free.shared, *kernel.shared)
                & all(by_partition),
        );
        m.lemma("a_block_takes_its_warps_room")
            .because(&[
                "a_block_leaves_less_free",
                "places_only_a_block_that_fits",
                "shares_out_the_warps",
                "the_partitions_have_room_for_the_block",
                "a_refund_overdraws_nothing",
            ])
            .holds(
                adds_up(&before, [&after, &shares])
                    & less(
                        sum(warps.shape(), after.clone()),
                        sum(warps.shape(), before.clone()),
                        warps,
                    ),
            );
        m.lemma("a_block_takes_one_blocks_room")
            .because(&[
                "a_block_leaves_less_free",
                "places_only_a_block_that_fits",
                "a_block_takes_its_warps_room",
                "the_partitions_have_room_for_the_block",
                "takes_the_lowest_free_slot",
            ])
            .holds(room_in(&at_end.free).eq(room_in(free) - 1));
    });
    let some_way: Vec<_> = (0..config.partitions)
        .map(|p| m.any_index(format!("share{p}"), config.warps + 1))
        .collect();
    m.assert("places_whenever_a_block_fits")
        .because(&[
            "room_is_exact_after_the_survey",
            "a_refund_overdraws_nothing",
            "keeps_the_kernel",
        ])
        .given(is_surveyed & fits(config, free, kernel, &some_way))
        .holds(room.any() & block.valid);

    match config.placement {
        Placement::MostRoom => {
            let most = after_refund.rooms.of(sm);
            m.assert("takes_the_most_room_then_the_lowest_sm")
                .because(&["places_only_after_the_survey"])
                .given(block.valid)
                .holds(most.gt(room) | most.eq(room) & sm.le(watched));
        }
        Placement::RoundRobin => {
            let circle = Circle::new(m, "sm", *state.turn);
            when(block.valid, || circle.serve(sm));
            m.assert("skips_no_sm_with_room")
                .given(block.valid & room.any())
                .holds(circle.is_fair(sm, watched));
        }
    }
    m.cover("waits_for_room", is_surveyed & !block.valid);
}
