//! Hardware queues: FIFOs of commands between the host and the grid scheduler.
//!
//! - Each queue keeps its order, and loses and repeats nothing.
//! - A push to a full queue waits. Other queues are not affected by it.
//! - A command can be popped from the cycle after its push. No logic leads from one side to the
//!   other, so a full queue takes no push even in a cycle with a pop.

use warpwright_hdl::*;

use crate::Config;
use crate::messages::Command;
use crate::spec::{same, steps_between};

/// The hardware queues.
#[derive(PartialEq)]
pub struct HwQueue(pub Config);

ports! {
    /// The ports of [`HwQueue`].
    pub struct HwQueuePorts {
        /// Commands from the host.
        pub push: Sink<Command<In>>,
        /// The queue that `push` goes to.
        pub push_queue: In,
        /// A bit for each queue that takes no push.
        pub full: Bits,
        /// A bit for each queue that has a command.
        pub occupied: Bits,
        /// The queue that `head` shows and `pop` acts on.
        pub select: In,
        /// Its oldest command.
        pub head: Command,
        /// Removes that command.
        pub pop: In,
    }
}

impl Module for HwQueue {
    type Ports = HwQueuePorts;

    fn build(&self, m: &Scope) -> HwQueuePorts {
        let Config { queues, queue_depth: depth, .. } = self.0;
        let commands = m.mem("commands", queues * depth, Command::of(&self.0));
        let heads = m.mem("heads", queues, Shape::below(depth));
        let levels = m.mem("levels", queues, Shape::up_to(depth));
        let (full, occupied) = (m.reg("full", queues), m.reg("occupied", queues));

        let push_queue = m.input("push_queue", Shape::below(queues));
        let push = m.sink("push", Command::of(&self.0), !full.bit_at(push_queue));
        let (select, pop) = (m.input("select", Shape::below(queues)), m.input("pop", 1));

        let address = Shape::up_to(queues * depth);
        let at = |queue: Bits, place: Bits| queue.resize(address) * depth + place.resize(address);
        let set_level = |queue: In, level: Bits| {
            levels.write(queue, level);
            full.set_bit(queue, level.eq(depth));
            occupied.set_bit(queue, level.any());
        };
        let tail = heads.read(push_queue).add_mod(levels.read(push_queue), depth);
        let head = m.output("head", commands.read(at(*select, heads.read(select))));
        when(push.fire(), || {
            commands.write(at(*push_queue, tail), push.data);
            set_level(push_queue, levels.read(push_queue) + 1);
        });
        when(pop, || {
            heads.write(select, heads.read(select).inc_mod(depth));
            set_level(select, levels.latest(select) - 1);
        });

        m.require("pushes_to_a_queue").given(push.valid).holds(push_queue.le(queues - 1));
        m.require("pops_a_command").given(pop).holds(occupied.bit_at(select));
        m.only_when(occupied.bit_at(select), head);

        // Number one queue's pushes and pops modulo its depth, and follow the commands of one number.
        let (queue, number) = (m.any_index("queue", queues), m.any_index("number", depth));
        let [pushes, pops] = ["pushes", "pops"].map(|name| m.reg(name, Shape::below(depth)));
        let (inside, pushed) = (m.reg("inside", Shape::up_to(depth)), m.reg("pushed", Command::of(&self.0)));
        let (offered, selected) = (push.valid & push_queue.eq(queue), select.eq(queue));
        when(offered & push.ready, || {
            pushes.next(pushes.inc_mod(depth));
            inside.next(inside + 1);
            when(pushes.eq(number), || pushed.next(push.data));
        });
        when(selected & pop, || {
            pops.next(pops.inc_mod(depth));
            inside.next(inside.latest() - 1);
        });

        m.lemma("pointers_are_in_range").holds_for_each(queue, [*push_queue, *select], |queue| {
            let level = levels.read(queue);
            heads.read(queue).le(depth - 1)
                & level.le(depth)
                & full.bit_at(queue).eq(level.eq(depth))
                & occupied.bit_at(queue).eq(level.any())
        });
        m.lemma("pointers_count_pushes_and_pops").holds(
            heads.read(queue).eq(pops) & levels.read(queue).eq(inside) & pops.add_mod(inside, depth).eq(pushes),
        );
        m.lemma("a_command_stays_in_its_place")
            .given(steps_between(*pops, number, depth).lt(inside))
            .holds(same(commands.read(at(queue, number)), pushed));
        m.assert("keeps_order").given(selected & inside.any() & pops.eq(number)).holds(same(head, pushed));
        m.assert("loses_nothing").given(inside.any()).holds(occupied.bit_at(queue));
        m.assert("repeats_nothing").given(inside.none()).holds(!occupied.bit_at(queue));
        m.assert("takes_a_push_unless_full")
            .given(offered)
            .holds(push.ready.eq(inside.lt(depth)) & push.ready.ne(full.bit_at(queue)));
        m.cover("pushes_back", push.valid & !push.ready);

        let (full, occupied) = (m.output("full", full), m.output("occupied", occupied));
        HwQueuePorts { push, push_queue, full, occupied, select, head, pop }
    }
}
