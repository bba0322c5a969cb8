//! A partition's input rules for its SM and models, and what its units do together for one warp.

use warpwright_hdl::*;

use super::PartitionPorts;
use crate::arbiter::{self, ArbiterPorts};
use crate::common::spec::{earlier, equals, same};
use crate::isa::{Counter, CounterOp, Decoded, Flow, NO_JOIN, PC, PairedInstruction, Unit};
use crate::messages::WarpContextEntry;
use crate::replacement::Replaceable;
use crate::sm::barrier::Event;
use crate::sm::named_barriers::Arrival;
use crate::sm::partition::progress_guard::ProgressGuardPorts;
use crate::sm::partition::reconvergence::Outcome;
use crate::{Config, Reconvergence};

pub(super) struct Internals {
    pub arbiter: ArbiterPorts,
    pub guard: Option<ProgressGuardPorts>,
    pub request: Bits,
    pub grant: Bits,
    pub is_clocked: Bit,
    pub restart: Bit,
    /// The context entry that a save would take this cycle.
    pub top: WarpContextEntry,
    pub in_flight: Bits,
    pub stall: Bits,
    pub pairs: Bit,
    pub product_steps: Bits,
    pub leader: Option<Bits>,
    /// Every live lane of the warp that issued counts as having reached its barrier.
    pub all_arrived: Bit,
    pub pc_pending: Bits,
    pub outcome: Bits,
}

pub(super) fn state(m: &Scope, config: &Config, ports: &PartitionPorts, inside: &Internals) {
    let &PartitionPorts { launch, issue, executed, next, fetch, fetched, status, .. } = ports;
    let asked = m.reg("asked", config.warps);
    let awaited = asked | mux(fetch.valid, fetch.warp.to_onehot(config.warps), 0);
    asked.next(mux(fetched.valid, awaited.with_bit(fetched.warp, false), awaited));
    let has_a_unit = |Decoded { unit, writes, .. }: Decoded<In>, port: usize| {
        let second = ports.paired.get(port);
        let is_right = |unit: In, writes: In| unit.ne(Unit::Control) | writes.none();
        is_right(unit, writes)
            & all(second.map(|it| it.valid.implies(is_right(it.unit, it.writes))))
    };
    let (is_stack, CounterOp { counter, index, count }) =
        (config.reconvergence == Reconvergence::Stack, ports.counter_op);
    let is_named = counter.eq(Counter::Barrier) | counter.eq(Counter::Arrive);
    let is_barrier =
        index.le(config.named_barriers - 1) & count.le(config.partitions * config.warps);
    let branches = executed.flow.eq(Flow::Branch) | executed.flow.eq(Flow::Poll);
    let goes_on = executed.flow.eq(Flow::Next);
    let is_warp_wide_product = counter.eq(Counter::Product) & executed.flow.eq(Flow::Sync);
    let suits_its_flow = mux(counter.eq(Counter::Poll), branches, goes_on | is_warp_wide_product);
    m.require("a_warp_starts_in_an_empty_slot").given(launch.valid).holds(
        (!status.resident).bit_at(launch.warp)
            & launch.slot.le(config.blocks - 1)
            & launch.lanes.any(),
    );
    m.require("a_warp_starts_at_an_instruction").given(launch.valid).holds(launch.pc.ne(NO_JOIN));
    m.model_require("the_lanes_answer_for_what_issued").given(issue.valid).holds(
        executed.taken.within(issue.lanes)
            & (executed.flow.le(Flow::Barrier) | !is_stack)
            & counter.le(Counter::Product)
            & mux(is_named, is_barrier, counter.eq(Counter::None) | suits_its_flow)
            & executed.target.ne(NO_JOIN)
            & issue.pc.lt(NO_JOIN - 2),
    );
    m.model_require("next_is_for_the_warp_that_issued")
        .given(issue.valid & next.valid)
        .holds(next.warp.eq(issue.warp) & has_a_unit(next, 0));
    m.model_require("only_a_fetch_is_answered")
        .given(fetched.valid)
        .holds(awaited.bit_at(fetched.warp) & has_a_unit(fetched, 1));

    let (warp, request) = (m.any_index("warp", config.warps), inside.request);
    let moves = preemption(m, config, ports, inside, warp);
    let waits = threads(m, config, ports, inside, warp, moves);
    instructions(m, config, ports, inside, warp, waits);
    let is_issuing = issue.valid & issue.warp.eq(warp);
    let is_idle = status.resident
        & !(status.finished | status.buffered | awaited | ports.overflowed | inside.pc_pending);
    m.assert("a_warp_without_an_instruction_gets_a_fetch")
        .given(is_idle.bit_at(warp) & !is_issuing)
        .holds_next(fetch.valid);
    let can_issue = inside.grant.any() | inside.arbiter.request.any() & !config.arbiter.throttles();
    m.assert("issues_whenever_a_warp_can").holds(issue.valid.eq(past(can_issue)));
    m.assert("issues_the_granted_warp")
        .given(issue.valid)
        .holds(past(inside.grant).bit_at(issue.warp) & issue.is_pair.eq(past(inside.pairs)));
    if let Some((leader, chosen)) = ports.leader.zip(inside.leader) {
        m.only_when(issue.valid, leader);
        m.assert("issues_with_the_chosen_leader").given(issue.valid).holds(leader.eq(past(chosen)));
    }
    m.assert("the_scoreboard_hears_of_each_product").holds(inside.product_steps.eq(mux(
        issue.valid & counter.eq(Counter::Product),
        count,
        0,
    )));
    m.assert("only_running_warps_request")
        .holds(request.within(status.resident & !status.finished));
    m.assert("shows_who_requested").holds(status.requested.eq(past(request)));
    m.assert("the_arbiter_sees_each_launch").holds(
        inside.arbiter.launch.bit_at(warp).eq(launch.valid & launch.warp.eq(warp) | moves.returns)
            & inside.arbiter.accept
            & inside.restart.eq(ports.save & !inside.top.is_stack_entry)
            & inside.is_clocked.eq(inside.arbiter.request.any()
                | inside.arbiter.inputs.any_event(arbiter::INPUTS)
                    & (!ports.halt | inside.arbiter.launch.any())
                | inside.restart),
    );
    let (arbiter, arbiter_grant) =
        (&inside.arbiter, mux(inside.arbiter.request.any(), inside.arbiter.grant, 0));
    let (arbiter_request, grant, is_guarded) = match &inside.guard {
        Some(guard) => {
            let is_connected = guard.request.eq(request)
                & guard.arbiter_grant.eq(arbiter_grant)
                & guard.launch.eq(arbiter.launch)
                & guard.is_restored.eq(ports.restore.valid & !ports.restore.is_stack_entry)
                & guard.polls.eq(issue.valid & counter.eq(Counter::Poll));
            (guard.arbiter_request, guard.grant, is_connected)
        }
        None => (request, arbiter_grant, Bits::lit(1, 1)),
    };
    let is_offered = match &ports.throttle {
        None => arbiter.request.eq(arbiter_request),
        Some(link) => {
            let allows = |name| link.limits.is(name, |it| it.bit_at(warp));
            let sees = arbiter.request.bit_at(warp);
            let is_free = arbiter_request.bit_at(warp) & allows("may_issue") & allows("may_load");
            sees.implies(arbiter_request.bit_at(warp) & allows("may_issue"))
                & is_free.implies(mux(allows("prefer"), sees, arbiter.request.any()))
        }
    };
    m.assert("only_the_guard_and_the_throttle_come_between_the_arbiter_and_the_warps")
        .holds(is_guarded & is_offered & inside.grant.eq(grant));
    m.cover("switches_warps_without_a_gap", issue.valid & past(issue.valid) & !stable(issue.warp));
}

/// The address after the instruction, or pair, that issued.
fn after(ports: &PartitionPorts) -> Bits {
    ports.issue.pc + 1 + ports.issue.is_pair.resize(PC)
}

/// The watched warp is saved, or is restored.
#[derive(Clone, Copy)]
struct Moves {
    leaves: Bit,
    returns: Bit,
}

fn preemption(
    m: &Scope,
    config: &Config,
    ports: &PartitionPorts,
    inside: &Internals,
    warp: Bits,
) -> Moves {
    let &PartitionPorts { halt, is_quiescent, save, saved, restore, launch, issue, status, .. } =
        ports;
    let is_left_alone =
        halt & past(halt) & !launch.valid & ports.release.none() & ports.wake.none();
    m.require("a_save_waits_for_quiescence")
        .given(save)
        .holds(is_quiescent & is_left_alone & status.resident.any() & !restore.valid & !past(save));
    // A warp cannot run without the entries that it has lost, and the arbiter forgets every warp when the
    // first one is evicted.
    let has_evicted = m.flag("has_evicted", false);
    let is_emptying = has_evicted & status.resident.any();
    has_evicted.next(is_emptying | save);
    m.require("a_save_takes_every_warp")
        .given(is_emptying)
        .holds(halt & !launch.valid & !restore.valid);
    // Stack entries are restored right after their warp, and no more than a stack holds.
    let (last_put, room) = (
        m.reg("last_put", Shape::below(config.warps)),
        m.reg("room", Shape::up_to(config.entries_per_warp())),
    );
    when(!halt | save, || room.next(0)).else_when(restore.valid, || {
        last_put.next(restore.warp);
        room.next(mux(restore.is_stack_entry, room - 1, config.entries_per_warp()));
    });
    let is_there = status.resident.bit_at(restore.warp);
    let can_run = restore.lanes.any()
        & restore.lanes.within(restore.live & !restore.returned)
        & (restore.pc.ne(restore.join) | (config.reconvergence != Reconvergence::Stack));
    m.model_require("a_restore_undoes_a_save").given(restore.valid).holds(
        is_left_alone
            & !issue.valid
            & !past(inside.pc_pending.any())
            & restore.warp.le(config.warps - 1)
            & restore.slot.le(config.blocks - 1)
            & mux(
                restore.is_stack_entry,
                room.any() & restore.warp.eq(last_put),
                !is_there & can_run,
            ),
    );
    m.assert("nothing_issues_while_it_is_halted")
        .given(halt)
        .holds_next(!issue.valid & status.halted);
    m.assert("is_quiescent_only_with_nothing_in_flight").given(is_quiescent).holds(
        past(halt)
            & !ports.fetch.valid
            & !ports.retired.valid
            & ports.report.event.eq(Event::None)
            & !ports.arrival.valid
            & (inside.in_flight | status.finished).none(),
    );
    let is_drained = (status.resident & !status.buffered | inside.in_flight).none() & !issue.valid;
    m.assert("is_quiescent_once_it_has_drained")
        .given(halt & is_drained & !launch.valid & !restore.valid & !save)
        .holds_next(is_quiescent);
    let top = earlier(inside.top);
    m.assert("saves_the_top_entry").holds(
        saved.valid.eq(past(save))
            & status.halted.eq(past(halt))
            & ports.resident.eq(status.resident)
            & saved.valid.implies(same(
                saved,
                WarpContextEntry {
                    slot: saved.slot,
                    flag: mux(
                        top.is_stack_entry,
                        top.flag,
                        past(status.at_barrier).bit_at(top.warp),
                    ),
                    ..top
                },
            )),
    );
    Moves {
        leaves: save & !inside.top.is_stack_entry & inside.top.warp.eq(warp),
        returns: restore.valid & !restore.is_stack_entry & restore.warp.eq(warp),
    }
}

/// The watched warp's control flow, and its reports to the SM. Returns whether it is at a barrier.
fn threads(
    m: &Scope,
    config: &Config,
    ports: &PartitionPorts,
    inside: &Internals,
    warp: Bits,
    moves: Moves,
) -> Bit {
    let &PartitionPorts {
        restore, saved, launch, issue, executed, report, retired, status, ..
    } = ports;
    let (launches, issues) =
        (launch.valid & launch.warp.eq(warp), issue.valid & issue.warp.eq(warp));
    let taking = |flow| mux(issues & executed.flow.eq(flow), executed.taken, 0);
    let (block, live) = (m.reg("block", Shape::below(config.blocks)), m.reg("live", config.lanes));
    live.clear(taking(Flow::Exit));

    // A lane's address is unknown from a return, or a wait for other lanes, until it next runs.
    let is_stack = config.reconvergence == Reconvergence::Stack;
    let may_stay =
        [Flow::Return, Flow::Sync, Flow::Barrier].map(|flow| taking(flow).any() & !is_stack);
    let (lane, own_pc) = (m.any_index("lane", config.lanes), m.reg("own_pc", PC));
    when(issues & issue.lanes.bit_at(lane), || {
        let jumps = (taking(Flow::Branch) | taking(Flow::Poll) | taking(Flow::Call)).bit_at(lane);
        own_pc.next(mux(
            taking(Flow::Return).bit_at(lane) | any(may_stay),
            NO_JOIN,
            mux(jumps, executed.target, after(ports)),
        ));
        m.assert("a_lane_runs_its_own_instructions")
            .holds(issue.pc.eq(own_pc) | own_pc.eq(NO_JOIN));
    });
    when(launches, || {
        block.next(launch.slot);
        live.next(launch.lanes);
        own_pc.next(launch.pc);
    });
    // The stack's own properties cover the entries that a restored warp comes with.
    let is_restored = m.flag("is_restored", false);
    when(launches | moves.returns, || is_restored.next(moves.returns));
    when(issues & is_restored, || own_pc.next(NO_JOIN));
    when(moves.leaves, || live.next(0));
    when(moves.returns, || {
        block.next(restore.slot);
        live.next(restore.live);
        own_pc.next(mux(restore.lanes.bit_at(lane), restore.pc, NO_JOIN));
    });
    m.assert("a_context_entry_names_its_block")
        .given(saved.valid & saved.warp.eq(warp))
        .holds(saved.slot.eq(block));
    m.assert("an_instruction_has_live_lanes")
        .given(issues)
        .holds(issue.lanes.any() & issue.lanes.within(live));
    let meets = m.reg_init("meets", PC, NO_JOIN.into());
    let is_whole = issue.lanes.eq(live) & executed.reconverge.eq(after(ports) + 1);
    when(issues, || {
        meets.next(mux(
            is_whole & taking(Flow::Branch).any() & executed.target.eq(executed.reconverge),
            executed.reconverge,
            NO_JOIN,
        ))
    });
    let skipped = m.flag("skipped", false);
    when(issues, || {
        skipped.next(meets.eq(after(ports)) & executed.flow.eq(Flow::Next) & issue.lanes.ne(live))
    });
    when(launches, || {
        meets.next(NO_JOIN);
        skipped.next(false);
    });
    // Independent threads can run out of barriers. This counts at least the open ones, up to one too many.
    let splits = m.reg("splits", Shape::up_to(config.convergence_barriers + 1));
    let has_barriers = splits.le(config.convergence_barriers);
    let branching = taking(Flow::Branch) | taking(Flow::Poll);
    let parts = taking(Flow::Call).any() | branching.any() & branching.ne(issue.lanes);
    let [more, fewer] = [parts, issues & skipped].map(|it| it.resize(splits.shape()));
    when(launches, || splits.next(0))
        .else_when(has_barriers, || splits.next(splits + more - fewer));
    m.assert("lanes_meet_after_skipping_an_instruction")
        .given(issues & skipped & !is_restored & (has_barriers | is_stack))
        .holds(issue.lanes.eq(live));

    let CounterOp { counter, index, count } = ports.counter_op;
    let (is_there, exiting) =
        (taking(Flow::Barrier).any() & inside.all_arrived, taking(Flow::Exit));
    let (goes_on, arrives) = (counter.eq(Counter::Arrive), is_there & counter.eq(Counter::None));
    let Arrival { barrier, expected, .. } = ports.arrival.map(|_, field| field.shape());
    let (barrier, expected) = (index.resize(barrier), count.resize(expected));
    let named = Arrival {
        valid: is_there & !arrives,
        waits: !goes_on,
        warp,
        slot: *block,
        barrier,
        expected,
    };
    m.assert("reports_a_named_barrier").given(issues).holds_next(mux(
        past(named.valid),
        same(ports.arrival, earlier(named)),
        !ports.arrival.valid,
    ));
    let event = mux(arrives, Event::Arrive, mux(exiting.any(), Event::Exit, Event::None));
    let has_threads = equals(report.threads, past(mux(arrives, live, exiting).count_ones()));
    m.assert("reports_arrivals_and_exits").given(issues).holds_next(
        report.event.eq(past(event))
            & report.event.ne(Event::None).implies(report.slot.eq(past(block)) & has_threads),
    );
    m.assert("reports_nothing_else")
        .given(report.event.ne(Event::None) | ports.arrival.valid)
        .holds(past(issue.valid));
    for field in [report.slot, report.threads] {
        m.only_when(report.event.ne(Event::None), field);
    }

    let waits = status.at_barrier.bit_at(warp)
        & !(ports.release.bit_at(block) | ports.wake.bit_at(warp) | moves.leaves)
        | is_there & !goes_on
        | moves.returns & restore.flag;
    m.assert("a_warp_waits_until_its_block_is_released")
        .holds(status.at_barrier.bit_at(warp).eq(past(waits)));
    m.assert("a_warp_finishes_with_its_last_lane")
        .holds((status.resident & !status.finished).bit_at(warp).eq(live.any()));
    m.assert("a_warp_retires_for_its_own_block")
        .given(retired.valid & retired.warp.eq(warp))
        .holds(retired.slot.eq(block));
    waits
}

/// The watched warp issues the instruction that was fetched for it, once its loads have arrived.
fn instructions(
    m: &Scope,
    config: &Config,
    ports: &PartitionPorts,
    inside: &Internals,
    warp: Bits,
    waits: Bit,
) {
    let &PartitionPorts { issue, next, fetch, fetched, writeback, retired, status, .. } = ports;
    let (issues, requests) = (issue.valid & issue.warp.eq(warp), inside.request.bit_at(warp));
    let (address, held) =
        (m.reg("address", PC), m.reg("held", Decoded::of(config.warps, config.scoreboard_entries)));
    m.assert("issues_what_was_fetched").given(issues).holds(issue.pc.eq(address));
    when(issues, || {
        address.next(after(ports));
        held.next(next);
    });
    when(fetch.valid & fetch.warp.eq(warp), || address.next(fetch.pc));
    when(fetched.valid & fetched.warp.eq(warp), || held.next(fetched));

    let Decoded { unit, reads, writes, .. } = held.map(|_, field| field.latest());
    let loads = m.reg("loads", config.scoreboard_entries);
    when(writeback.valid & writeback.warp.eq(warp), || loads.clear(writeback.registers));
    let needs_a_load = (loads.latest() & (reads | writes)).any();
    let is_granted = requests & inside.grant.bit_at(warp);
    when(is_granted & unit.eq(Unit::Global), || loads.set(writes));
    if let [after_next, after_fetched] = ports.paired[..] {
        let second = m.reg("held_second", PairedInstruction::of(config.scoreboard_entries));
        when(issues, || second.next(after_next));
        when(fetched.valid & fetched.warp.eq(warp), || second.next(after_fetched));
        let PairedInstruction { valid, unit, writes, .. } = second.map(|_, field| field.latest());
        when(is_granted & inside.pairs, || {
            m.assert("pairs_only_what_follows").holds(valid);
            when(unit.eq(Unit::Global), || loads.set(writes));
        });
    }
    let (CounterOp { counter, count, .. }, is_held) = (ports.counter_op, inside.stall.bit_at(warp));
    let counts = counter.eq(Counter::Commit) | counter.eq(Counter::Groups);
    m.assert("a_warp_that_sleeps_is_held").holds(
        (issues & counter.eq(Counter::Commit) & count.none()).implies(is_held)
            & is_held.implies(status.awaiting.bit_at(warp) | issues & counts)
            & status.awaiting.eq(past(inside.stall)),
    );
    let is_for_memory = unit.eq(Unit::Shared) | unit.eq(Unit::Global);
    let port_is_busy = ports.operands_busy | is_for_memory & ports.memory_busy;
    let must_wait = ports.halt | waits | is_held | needs_a_load | port_is_busy;
    m.assert("a_warp_that_must_wait_does_not_request").given(must_wait).holds(!requests);

    let (buffered, in_flight) = (status.buffered.bit_at(warp), inside.in_flight.bit_at(warp));
    let has_instruction = buffered | fetched.valid & fetched.warp.eq(warp);
    let is_free = !in_flight & (is_for_memory | unit.eq(Unit::Control));
    let is_prompt = config.has_built_in(&[Replaceable::Scoreboard]);
    m.assert("a_warp_with_nothing_to_wait_for_requests")
        .given(is_prompt)
        .given(has_instruction & is_free & !must_wait)
        .holds(requests);
    m.assert("a_warp_that_continues_needs_no_fetch")
        .given(issues & next.valid & inside.outcome.eq(Outcome::Continues))
        .holds_next(!(fetch.valid & fetch.warp.eq(warp)));
    m.assert("shows_a_long_stall")
        .given(is_prompt)
        .given(buffered)
        .holds(status.loading.bit_at(warp).eq(past(needs_a_load)));
    let is_drained = status.finished.bit_at(warp) & !in_flight;
    m.assert("a_warp_retires_once_its_results_are_in").holds(
        (retired.valid & retired.warp.eq(warp)).implies(past(is_drained))
            & past(is_drained).implies(retired.valid),
    );
}
