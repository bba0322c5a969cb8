//! The dispatcher's books, for one resource of the watched SM.

use warpwright_hdl::*;

use super::placement::placement;
use super::{Cycle, Moment, State};
use crate::Config;
use crate::block_dispatcher::{BlockDispatcherPorts, record};
use crate::messages::unspread;
use crate::spec::{Total, nth, number, product};

/// The books of one resource are the sum of what the SM's blocks hold, and within its capacity.
pub(super) fn credits(
    m: &Scope,
    config: &Config,
    ports: &BlockDispatcherPorts,
    state: &State,
    cycle: &Cycle,
    slot: Bits,
) {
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

    placement(m, config, ports, state, cycle);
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
