//! A partition: one warp scheduler, issuing from one warp a cycle.
//!
//! ```text
//! cycle t      the arbiter grants a warp that the scoreboard finds ready
//! cycle t + 1  `issue` shows the instruction. The lanes return `executed`, and instruction memory
//!              the following instruction, `next`. A warp that continues there can win a grant now.
//! cycle t + 2  otherwise `fetch` requests the warp's new PC, and `fetched` responds when it can
//! ```
//!
//! With dual issue, the instruction after the granted one may issue with it. The arbiter sees only the
//! requests that the SM's throttle allows. The progress guard overrules both for a warp that has
//! starved.
//!
//! The models behind these ports supply values and delays, and make no scheduling decision.
//!
//! While the partition is halted nothing is granted. Once it is quiescent, a save can remove its
//! warps, youngest first, one context entry at a time. A restored warp is launched like a new one,
//! and fetches its instruction again.

pub mod arbiter;
pub mod async_groups;
pub mod convergence;
mod pipeline;
mod policy_signals;
pub mod progress_guard;
mod properties;
pub mod reconvergence;
pub mod scoreboard;
pub mod simt_stack;
pub mod warp_table;

use warpwright_hdl::*;

pub use self::policy_signals::ThrottleLink;
use self::policy_signals::{PolicySignals, Sources, Wanted};
use crate::arbiter::restartable::Arbiter;
use crate::isa::{Counter, CounterOp, Decoded, Executed, Flow, PC, PairedInstruction, SyncInfo};
use crate::messages::{Launch, Retired, WarpContextEntry};
use crate::policy::Named;
use crate::policy::edges::drive_elapsed;
use crate::replacement;
use crate::sm::barrier::{Event, Report};
use crate::sm::named_barriers::{Arrival, NamedBarriers};
use crate::sm::partition::async_groups::{AsyncGroups, GroupComplete, Request};
use crate::sm::partition::convergence::{Convergence, ThreadState};
use crate::sm::partition::progress_guard::ProgressGuard;
use crate::sm::partition::reconvergence::Outcome;
use crate::sm::partition::scoreboard::{Scoreboard, Writeback};
use crate::sm::partition::simt_stack::{LaneState, SimtStack, StackState};
use crate::sm::partition::warp_table::{Progress, WarpTable};
use crate::{Config, Reconvergence};

/// One partition of an SM.
#[derive(PartialEq)]
pub struct Partition(pub Config);

record! {
    /// An instruction for the lanes to run.
    pub struct Issue {
        /// An instruction issues this cycle.
        valid,
        /// The issuing warp's slot.
        warp,
        /// The instruction's address.
        pc,
        /// The active mask: the lanes that run the instruction.
        lanes,
        /// With dual issue: the lanes also run the following instruction.
        is_pair,
    }
}

record! {
    /// A request to instruction memory.
    pub struct Fetch {
        /// A fetch is requested this cycle.
        valid,
        /// The warp that needs the instruction.
        warp,
        /// The instruction's address.
        pc,
    }
}

record! {
    /// Registers that say what each warp did in the last cycle, with a bit for each warp.
    pub struct Status {
        /// The warp slot holds a warp.
        resident,
        /// The warp requested to issue.
        requested,
        /// The warp has finished and waits to retire.
        finished,
        /// The warp waits at a barrier.
        at_barrier,
        /// The warp waits for an asynchronous group, or sleeps.
        awaiting,
        /// The warp has an instruction in its buffer.
        buffered,
        /// The warp's buffered instruction has a data hazard.
        blocked,
        /// The warp's buffered instruction waits for a result from global memory.
        loading,
        /// A single bit: the partition was halted.
        halted,
    }
}

ports! {
    /// The ports of [`Partition`].
    pub struct PartitionPorts {
        /// From the SM: a new warp.
        pub launch: Launch<In>,
        /// From the SM: a bit for each block slot whose barrier opens.
        pub release: In,
        /// From the SM: warps whose named barrier opens.
        pub wake: In,
        /// From the SM: grant nothing.
        pub halt: In,
        /// To the SM: the partition was halted in the last cycle, with nothing in flight or
        /// changing.
        pub is_quiescent: Bit,
        /// To the SM: a bit for each warp slot that holds a warp.
        pub resident: Bits,
        /// From the SM: hand over the next warp context entry for a save.
        pub save: In,
        /// To the SM: the warp context entry, a cycle after `save`.
        pub saved: WarpContextEntry,
        /// From the SM: a warp context entry that is being restored.
        pub restore: WarpContextEntry<In>,
        /// To the SM: threads that arrive at a barrier or exit.
        pub report: Report,
        /// To the SM: a warp that arrives at a named barrier.
        pub arrival: Arrival,
        /// To the SM: a warp that has retired.
        pub retired: Retired,
        /// To the lanes: the instruction that issues.
        pub issue: Issue,
        /// With `issue`, if threads are independent: the lane whose member mask or return address
        /// goes first. If its guard is false, the next lane up whose guard holds stands in for it.
        pub leader: Option<Bits>,
        /// From the lanes, in the same cycle as `issue`: the instruction's control-flow result.
        pub executed: Executed<In>,
        /// With `executed`, if threads are independent: the instruction's warp sync information.
        pub sync: Option<SyncInfo<In>>,
        /// With `executed`: the named barrier, asynchronous group, poll or product that the
        /// instruction counts.
        pub counter_op: CounterOp<In>,
        /// From instruction memory, in the same cycle as `issue`: the following instruction, unless
        /// it misses the cache.
        pub next: Decoded<In>,
        /// To instruction memory: a fetch request.
        pub fetch: Fetch,
        /// From instruction memory: the response to a `fetch`, in the same cycle or any later one.
        pub fetched: Decoded<In>,
        /// With dual issue: the instructions after `next` and after `fetched`.
        pub paired: Vec<PairedInstruction<In>>,
        /// From memory: an asynchronous group has completed.
        pub group_complete: GroupComplete<In>,
        /// From memory: registers whose results have been written.
        pub writeback: Writeback<In>,
        /// From memory: the memory port accepts no instruction this cycle.
        pub memory_busy: In,
        /// From the register file: its banks are still supplying earlier instructions' operands.
        pub operands_busy: In,
        /// From the lanes and from L1: those of their signals that a policy reads, by name.
        pub for_policies: Named<In>,
        /// To and from the SM's throttle, if it has one.
        pub throttle: Option<ThrottleLink>,
        /// Warps whose SIMT stack has overflowed.
        pub overflowed: Bits,
        /// Each warp's state in the last cycle, for performance counters.
        pub status: Status,
        /// The SIMT stack's state, if the partition has one, for diagnosing a hang.
        pub stack: Option<StackState>,
        /// The per-thread state, if threads are independent, for diagnosing a hang.
        pub threads: Option<ThreadState>,
        /// Each lane's place, if the stack is a user's, for diagnosing a hang.
        pub lanes: Option<LaneState>,
    }
}

impl Module for Partition {
    type Ports = PartitionPorts;

    fn build(&self, m: &Scope) -> PartitionPorts {
        let config = &self.0;
        let Config { warps, blocks, lanes, scoreboard_entries: entries, .. } = *config;
        let (valid, warp) = (Shape::bits(1), Shape::below(warps));
        let launch = m.input("launch", Launch::of(config.partition_size()));
        let (release, wake) = (m.input("release", blocks), m.input("wake", warps));
        let (halt, save, restore) = (
            m.input("halt", 1),
            m.input("save", 1),
            m.input("restore", WarpContextEntry::of(config)),
        );
        let executed = m.model_input("executed", Executed::of(lanes));
        let counter_op = m.model_input("counter_op", CounterOp::SHAPE);
        let group_complete = m.model_input("group_complete", GroupComplete::of(warps));
        let next = m.model_input("next", Decoded::of(warps, entries));
        let fetched = m.model_input("fetched", Decoded::of(warps, entries));
        let writeback = m.model_input("writeback", Writeback::of(warps, entries));
        let memory_busy = m.model_input("memory_busy", 1);
        let operands_busy = m.model_input("operands_busy", 1);
        let issue = m
            .reg("issue", Issue { valid, warp, pc: PC, lanes: Shape::bits(lanes), is_pair: valid });
        let fetch = m.reg("fetch", Fetch { valid, warp, pc: PC });
        let report = m.reg("report", Report::of(blocks, lanes));
        let arrival = m.reg("arrival", NamedBarriers::new(config).arrival());

        m.rarely([launch.valid, release, wake, halt, save, restore.valid].map(|it| *it));
        m.rarely([counter_op.counter, group_complete.valid, fetched.valid].map(|it| *it));
        m.by_cases([*issue.valid, *executed.flow, *next.valid, *fetched.valid]);
        m.by_cases([*writeback.valid, *memory_busy, *halt, *save, *restore.valid]);

        // The instruction that issued in the last cycle moves its warp on.
        let stack = match config.reconvergence {
            Reconvergence::Stack => replacement::instance::<SimtStack>(m, config),
            Reconvergence::Independent => m.instance("convergence", Convergence::new(config)),
        };
        let sync = stack.sync.map(|_| m.model_input("sync", SyncInfo::of(lanes)));
        if let Some((input, sync_info)) = stack.sync.zip(sync) {
            input.drive(sync_info);
        }
        stack.is_pair.drive(issue.is_pair);
        stack.launch.drive(launch);
        stack.step.drive(issue.valid);
        stack.step_warp.drive(issue.warp);
        stack.executed.drive(executed);

        let continues = stack.outcome.eq(Outcome::Continues);
        let is_barrier = executed.flow.eq(Flow::Barrier) & executed.taken.any();
        let arrives = mux(is_barrier, stack.arriving.any(), false);
        let is_named =
            counter_op.counter.eq(Counter::Barrier) | counter_op.counter.eq(Counter::Arrive);
        let waits = arrives & counter_op.counter.ne(Counter::Arrive);
        let exits = executed.flow.eq(Flow::Exit) & executed.taken.any();
        m.rarely([is_barrier, exits]);
        let table = m.instance("warp_table", WarpTable::new(config));
        let returns = restore.valid & !restore.is_stack_entry;
        let returning = Launch {
            valid: restore.valid,
            warp: restore.warp,
            slot: restore.slot,
            pc: restore.pc,
            lanes: restore.lanes,
        };
        let new_warp = returning.zip(launch).map(|_, (old, new)| mux(returns, old, new));
        table.launch.drive(new_warp);
        table.launch_waits.drive(returns & restore.flag);
        table.release.drive(release);
        table.wake.drive(wake);
        table.pc_pending.drive(stack.pc_pending);
        table.progress.drive(Progress {
            valid: *issue.valid,
            warp: *issue.warp,
            refetch: stack.outcome.eq(Outcome::Jumps) | continues & !next.valid,
            arrives: waits,
            finishes: stack.outcome.eq(Outcome::Finishes),
        });
        when(issue.valid & (arrives & !is_named | exits), || {
            report.event.next(mux(arrives, Event::Arrive, Event::Exit));
            report.slot.next(table.progress_slot);
            report.threads.next(mux(arrives, stack.arriving, executed.taken).count_ones());
        })
        .otherwise(|| report.event.next(Event::None));
        when(issue.valid & arrives & is_named, || {
            let barrier = counter_op.index.resize(arrival.barrier.shape());
            let expected = counter_op.count.resize(arrival.expected.shape());
            let (valid, warp, slot) = (*issue.valid, *issue.warp, table.progress_slot);
            arrival.next(Arrival { valid, waits, warp, slot, barrier, expected });
        })
        .otherwise(|| arrival.valid.next(false));

        let groups = m.instance("async_groups", AsyncGroups::new(config));
        let commits = counter_op.counter.eq(Counter::Commit);
        groups.request.drive(Request {
            valid: issue.valid & (commits | counter_op.counter.eq(Counter::Groups)),
            warp: *issue.warp,
            kind: counter_op.index.resize(groups.request.kind.shape()),
            commits,
            allowed: counter_op.count.min(config.groups).resize(groups.request.allowed.shape()),
        });
        groups.group_complete.drive(group_complete);

        stack.fetch_warp.drive(table.fetch_warp);
        fetch.valid.next(table.fetch);
        when(table.fetch, || {
            fetch.warp.next(table.fetch_warp);
            fetch.pc.next(stack.fetch_pc);
        });

        // New instructions and results decide who is ready.
        let scoreboard = replacement::instance::<Scoreboard>(m, config);
        let falls_into_next = issue.valid & continues & next.valid;
        scoreboard.decoded[0].drive(Decoded { valid: falls_into_next, ..next.bits() });
        scoreboard.decoded[1].drive(fetched);
        let names = ["after_next", "after_fetched"].into_iter().filter(|_| config.dual_issue);
        let paired: Vec<_> =
            names.map(|name| m.model_input(name, PairedInstruction::of(entries))).collect();
        for (input, &second) in scoreboard.paired.iter().zip(&paired) {
            input.drive(second);
        }
        scoreboard.writeback.drive(writeback);
        scoreboard.memory_busy.drive(memory_busy);
        let is_product = issue.valid & counter_op.counter.eq(Counter::Product);
        scoreboard.product_steps.drive(mux(is_product, counter_op.count, 0));
        let in_flight = scoreboard.in_flight | groups.in_flight;
        table.in_flight.drive(in_flight);

        let (saved, evicts) =
            (m.reg("saved", WarpContextEntry::of(config)), save & !stack.top.is_stack_entry);
        stack.spill.drive(save);
        stack.spill_warp.drive(table.youngest);
        stack.fill.drive(restore);
        table.halt.drive(halt);
        table.evict.drive(evicts);
        scoreboard.evicted.drive(mux(evicts, table.youngest.to_onehot(warps), 0));
        saved.valid.next(save);
        when(save, || {
            let flag = mux(evicts, table.at_barrier.bit_at(table.youngest), stack.top.flag);
            saved.next(WarpContextEntry { slot: table.youngest_slot, flag, ..stack.top });
        });
        let (halted, is_quiescent) = (m.flag("halted", false), m.flag("is_quiescent", false));
        m.rarely([*halted]);
        when(halt | halted, || {
            let is_changing = issue.valid | new_warp.valid | evicts;
            let is_waiting = in_flight
                | stack.pc_pending
                | table.resident & !(scoreboard.buffered | stack.overflowed);
            halted.next(halt);
            is_quiescent.next(halt & !is_changing & (is_waiting | table.finished).none());
        });

        // One ready warp issues.
        let ready = scoreboard.ready & !(table.waiting | groups.stall);
        let request = m.name("request", mux(halt | operands_busy, 0, ready));
        let sources = Sources {
            issue: issue.bits(),
            executed: executed.bits(),
            counter_op: counter_op.bits(),
            decoded: [0, 1].map(|port| scoreboard.decoded[port].bits()),
            buffered: scoreboard.buffered,
            stack: &stack,
        };
        let signals = PolicySignals::new(m, warps, Wanted::new(config), &sources);
        let clocked = m.wire("arbiter_edge", 1);
        let arbiter = m.gated_instance("arbiter", Arbiter(*config), clocked);
        arbiter.restart.drive(evicts);
        let (restart, arbiter) = (*arbiter.restart, arbiter.plain);
        let launched = mux(new_warp.valid, new_warp.warp.to_onehot(warps), 0);
        arbiter.launch.drive(launched);
        arbiter.resident.drive(table.resident);
        arbiter.long_stall.drive(scoreboard.long_stall | groups.stall);
        arbiter.at_barrier.drive(table.waiting);
        arbiter.block_slot.drive(table.block_slots);
        arbiter.accept.drive(true);

        signals.drive_arbiter(&arbiter.inputs, &sources);
        drive_elapsed(m, &arbiter.inputs, *clocked);

        let guard =
            config.progress_guard.then(|| m.instance("progress_guard", ProgressGuard::new(config)));
        let guarded = guard.as_ref().map_or(request, |it| it.arbiter_request);
        arbiter.request.drive(signals.throttled(guarded));
        let is_asked = if signals.has_throttle() { arbiter.request.any() } else { request.any() };
        // A save resets the arbiter, and a late event must not show it the warps that are leaving.
        let is_told = arbiter.inputs.any_event(arbiter::INPUTS) & (!halt | launched.any());
        clocked.drive(is_asked | is_told | evicts);
        let arbiter_grant = mux(is_asked, arbiter.grant, 0);
        if let Some(guard) = &guard {
            guard.request.drive(request);
            guard.launch.drive(launched);
            guard.is_restored.drive(returns);
            guard.polls.drive(issue.valid & counter_op.counter.eq(Counter::Poll));
            guard.arbiter_grant.drive(arbiter_grant);
        }
        let grant = guard.as_ref().map_or(arbiter_grant, |it| it.grant);
        let (granted, granted_warp) = (grant.any(), grant.lowest_index());
        scoreboard.issue.drive(granted);
        scoreboard.issue_warp.drive(granted_warp);
        stack.issue_warp.drive(granted_warp);
        let requested = m.reg("requested", warps);
        requested.next(request);
        issue.valid.next(granted);
        when(granted, || {
            issue.warp.next(granted_warp);
            issue.pc.next(stack.issue_pc);
            issue.lanes.next(stack.issue_lanes);
            issue.is_pair.next(scoreboard.pairs);
        });

        let leader = stack.issue_leader.map(|lane| {
            let leader = m.reg("leader", lane.shape());
            when(granted, || leader.next(lane));
            m.model_output("leader", leader)
        });

        let running = table.resident & !table.finished;
        let throttle = signals.link(
            m,
            &[
                ("request", request),
                ("resident", running),
                ("at_barrier", table.waiting & running),
                ("launch", launched),
                ("issued", grant),
                ("long_stall", *arbiter.long_stall),
                ("block_slot", table.block_slots),
            ],
        );
        let status = Status {
            resident: table.resident,
            requested: *requested,
            finished: table.finished,
            at_barrier: table.at_barrier,
            awaiting: groups.stalled,
            buffered: scoreboard.buffered,
            blocked: scoreboard.blocked,
            loading: scoreboard.loading,
            halted: *halted,
        };
        let ports = PartitionPorts {
            launch,
            release,
            wake,
            halt,
            is_quiescent: m.output("is_quiescent", is_quiescent),
            resident: m.output("resident", table.resident),
            save,
            saved: m.output("saved", saved),
            restore,
            report: m.output("report", report),
            arrival: m.output("arrival", arrival),
            retired: m.output("retired", table.retired),
            issue: m.model_output("issue", issue),
            leader,
            executed,
            sync,
            counter_op,
            next,
            fetch: m.model_output("fetch", fetch),
            fetched,
            paired,
            group_complete,
            writeback,
            memory_busy,
            operands_busy,
            for_policies: signals.from_models.clone(),
            throttle,
            overflowed: m.model_output("overflowed", stack.overflowed),
            status: m.model_output("status", status),
            stack: stack.stack.clone(),
            threads: stack.threads.clone(),
            lanes: stack.lanes.clone(),
        };
        let inside = properties::Internals {
            arbiter: arbiter.clone(),
            guard,
            request,
            grant,
            is_clocked: *clocked,
            restart,
            top: stack.top,
            in_flight,
            stall: groups.stall,
            pairs: scoreboard.pairs,
            product_steps: *scoreboard.product_steps,
            leader: stack.issue_leader,
            all_arrived: stack.arriving.any(),
            pc_pending: stack.pc_pending,
            outcome: stack.outcome,
        };
        properties::state(m, config, &ports, &inside);
        ports
    }
}
