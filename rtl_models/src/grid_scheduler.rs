//! The grid scheduler: takes kernels from the queues and sees each through to its last block.
//!
//! - One kernel runs at a time, so a kernel starts only when the one before it has ended.
//! - Queues that have a command take turns.

use warpwright_hdl::*;

use crate::Config;
use crate::messages::{BLOCK, Command, Done, KERNEL_TAG};
use crate::spec::{Circle, earlier, same};

/// The grid scheduler.
#[derive(PartialEq)]
pub struct GridScheduler(pub Config);

ports! {
    /// The ports of [`GridScheduler`].
    pub struct GridSchedulerPorts {
        /// The queues that have a command.
        pub occupied: In,
        /// The queue whose turn it is.
        pub select: Bits,
        /// That queue's oldest command. It holds until it is popped.
        pub head: Command<In>,
        /// Removes it.
        pub pop: Bit,
        /// The kernel for the dispatcher.
        pub start: Source<Command>,
        /// A block has ended.
        pub block_done: Done<In>,
        /// A kernel's last block ended in the last cycle.
        pub finished: Done,
    }
}

states! {
    enum State { Idle, Starting, Running }
}

impl Module for GridScheduler {
    type Ports = GridSchedulerPorts;

    fn build(&self, m: &Scope) -> GridSchedulerPorts {
        let occupied = m.input("occupied", self.0.queues);
        let head = m.input("head", Command::of(&self.0));
        let block_done = m.input("block_done", Done::SHAPE);

        let state = m.reg("state", State::SHAPE);
        let turn = m.reg("turn", self.0.queues);
        let blocks_left = m.reg("blocks_left", BLOCK);
        let finished = m.reg("finished", Done::SHAPE);
        let start = m.source("start", state.eq(State::Starting), head);

        finished.valid.next(false);
        when(state.eq(State::Idle) & occupied.any(), || {
            turn.next(occupied.next_after(turn));
            state.next(State::Starting);
        })
        .else_when(start.fire(), || {
            blocks_left.next(head.blocks);
            finished.kernel.next(head.kernel);
            state.next(State::Running);
        })
        .else_when(block_done.valid, || {
            blocks_left.next(blocks_left - 1);
            when(blocks_left.eq(1), || {
                finished.valid.next(true);
                state.next(State::Idle);
            });
        });

        let select = m.output("select", turn.lowest_index());
        let pop = m.output("pop", start.fire());
        m.only_when(start.valid, select);

        // The running kernel, as the ports show it.
        let (running, unended) = (m.reg("running", KERNEL_TAG), m.reg("unended", BLOCK));
        when(pop, || {
            running.next(head.kernel);
            unended.next(head.blocks);
        });
        when(block_done.valid, || unended.next(unended - 1));
        let (circle, queue) = (Circle::new(m, "queue", *turn), m.any_index("queue", self.0.queues));
        let (chooses, chosen) = (occupied.any() & unended.none() & !start.valid, turn.latest());
        when(chooses, || circle.serve(chosen.lowest_index()));

        m.require("a_grid_has_blocks").given(start.valid).holds(head.blocks.any());
        m.require("the_head_holds_until_popped")
            .given(start.valid & !start.ready)
            .holds_next(same(head, earlier(head)));
        m.require("only_the_running_kernel_ends_blocks")
            .given(block_done.valid)
            .holds(unended.any() & block_done.kernel.eq(running));
        m.lemma("running_means_blocks_left").holds(
            state.le(State::Running)
                & state.eq(State::Running).eq(unended.any())
                & blocks_left.eq(unended)
                & finished.kernel.eq(running),
        );
        m.assert("one_kernel_at_a_time").given(start.valid).holds(unended.none());
        m.assert("a_kernel_starts_when_one_waits")
            .holds(start.valid.eq(past(chooses | start.valid & !start.ready)));
        m.assert("selects_a_queue_with_a_command")
            .given(chooses)
            .holds_next(past(occupied).bit_at(select) & past(chosen).bit_at(select));
        m.assert("queues_take_turns")
            .given(chooses & occupied.bit_at(queue))
            .holds(circle.is_fair(chosen.lowest_index(), queue));
        m.assert("pops_what_it_starts").holds(pop.eq(start.valid & start.ready) & same(start.data, head));
        m.assert("finishes_with_the_last_block").holds(
            finished.valid.eq(past(block_done.valid & unended.eq(1)))
                & finished.valid.implies(finished.kernel.eq(past(block_done.kernel))),
        );
        m.cover("finishes", finished.valid);

        let finished = m.output("finished", finished);
        GridSchedulerPorts { occupied, select, head, pop, start, block_done, finished }
    }
}
