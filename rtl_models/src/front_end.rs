//! The front end: everything between the host and a set of SMs.

use warpwright_hdl::*;

use crate::Config;
use crate::block_dispatcher::BlockDispatcher;
use crate::grid_scheduler::GridScheduler;
use crate::hw_queue::HwQueue;
use crate::isa::NO_JOIN;
use crate::messages::{BLOCK, Block, Command, Done};
use crate::spec::{earlier, same};

/// The queues, the grid scheduler and the dispatcher, joined.
#[derive(PartialEq)]
pub struct FrontEnd(pub Config);

ports! {
    /// The ports that the host uses.
    pub struct HostPorts {
        /// A command is offered. It is taken unless its queue is full, and must hold until then.
        pub valid: In,
        /// The queue that it goes to.
        pub queue: In,
        /// The command.
        pub command: Command<In>,
        /// A bit for each queue that is full.
        pub full: Bits,
        /// A kernel has ended.
        pub finished: Done,
    }
}

ports! {
    /// The ports of [`FrontEnd`].
    pub struct FrontEndPorts {
        /// Driven and read by a model.
        pub host: HostPorts,
        /// A block to start.
        pub block: Block,
        /// The SM that it goes to.
        pub sm: Bits,
        /// From each SM: a bit for each block slot whose block ends now.
        pub ended: Vec<In>,
    }
}

impl Module for FrontEnd {
    type Ports = FrontEndPorts;

    fn build(&self, m: &Scope) -> FrontEndPorts {
        let config = &self.0;
        let queues = m.instance("hw_queue", HwQueue(*config));
        let grids = m.instance("grid_scheduler", GridScheduler(*config));
        let dispatcher = m.instance("block_dispatcher", BlockDispatcher(*config));

        let host = HostPorts {
            valid: m.model_input("host_valid", 1),
            queue: m.model_input("host_queue", Shape::below(config.queues)),
            command: m.model_input("host", Command::of(config)),
            full: m.model_output("full", queues.full),
            finished: m.model_output("finished", grids.finished),
        };
        queues.push.valid.drive(host.valid);
        queues.push.data.drive(host.command);
        queues.push_queue.drive(host.queue);

        grids.occupied.drive(queues.occupied);
        grids.head.drive(queues.head);
        queues.select.drive(grids.select);
        queues.pop.drive(grids.pop);

        grids.start.connect(dispatcher.start);
        grids.block_done.drive(dispatcher.done);

        let ended: Vec<In> =
            (0..config.sms).map(|sm| m.input(format!("ended{sm}"), config.blocks)).collect();
        dispatcher.ended.iter().zip(&ended).for_each(|(input, &ended)| input.drive(ended));
        let (block, sm) = (m.output("block", dispatcher.block), m.output("sm", dispatcher.sm));
        let ports = FrontEndPorts { host, block, sm, ended };
        properties(m, config, &ports);
        ports
    }
}

fn properties(m: &Scope, config: &Config, ports: &FrontEndPorts) {
    let FrontEndPorts { host, block, sm, ended } = ports;
    let (command, is_full) = (host.command, host.full.bit_at(host.queue));
    m.only_when(block.valid, *sm);
    m.model_require("a_command_is_a_kernel_for_a_queue").given(host.valid).holds(
        host.queue.le(config.queues - 1)
            & command.blocks.any()
            & command.threads.any()
            & command.entry.ne(NO_JOIN),
    );
    m.model_require("the_host_waits_for_a_full_queue")
        .given(host.valid & is_full)
        .holds_next(host.valid & stable(host.queue) & same(command, earlier(command)));
    let out = m.mem("out", config.sms, config.blocks);
    let running = |index| out.read(index);
    m.require("only_running_blocks_end")
        .holds(all(ended.iter().enumerate().map(|(index, ended)| ended.within(running(index)))));
    for (index, &ended) in ended.iter().enumerate() {
        when(ended.any(), || out.write(index, running(index) & !ended));
    }
    when(block.valid, || out.write(*sm, out.latest(*sm).with_bit(block.slot, true)));
    m.assert("a_block_goes_to_a_free_slot")
        .given(block.valid)
        .holds((!out.read(*sm)).bit_at(block.slot));

    // Follow each command that finds the front end empty, as nothing can then pass it.
    let (taken, unfinished) = (
        host.valid & !is_full,
        m.reg("unfinished", Shape::up_to(config.queues * config.queue_depth + 2)),
    );
    let (followed, first, sent) =
        (m.flag("followed", false), m.reg("first", Command::of(config)), m.reg("sent", BLOCK));
    when(block.valid, || sent.next(sent + 1));
    when(host.finished.valid, || {
        unfinished.next(unfinished - 1);
        followed.next(false);
    });
    let begins = taken & unfinished.latest().none();
    when(taken, || unfinished.next(unfinished.latest() + 1));
    when(begins, || {
        followed.next(true);
        first.next(command);
        sent.next(0);
    });
    let Command { kernel, blocks, entry, duration, threads, registers, shared } =
        first.map(|_, field| *field);
    let expected =
        Block { index: *sent, kernel, entry, duration, threads, registers, shared, ..*block };
    let all_ended = sent.eq(blocks) & all((0..config.sms).map(|index| running(index).none()));
    let is_small =
        command.threads.le(config.lanes) & command.registers.none() & command.shared.none();
    m.assert("runs_only_what_the_host_gave")
        .given(block.valid | host.finished.valid)
        .holds(unfinished.any());
    m.assert("blocks_are_the_commands")
        .given(followed & block.valid)
        .holds(sent.lt(blocks) & same(*block, expected));
    m.assert("finishes_after_the_last_block")
        .given(followed & host.finished.valid)
        .holds(all_ended & host.finished.kernel.eq(kernel));
    m.assert("an_idle_front_end_starts_at_once")
        .given(begins & is_small)
        .holds_within(config.sms + 3, block.valid);
    m.assert("reports_the_end_promptly")
        .given(followed & all_ended)
        .holds_within(config.sms * config.blocks, host.finished.valid);

    let queue = m.any_index("queue", config.queues);
    let pushes = m.reg("pushes", Shape::up_to(config.queue_depth));
    when(taken & host.queue.eq(queue) & pushes.lt(config.queue_depth), || pushes.next(pushes + 1));
    m.assert("only_pushes_fill_a_queue")
        .given(host.full.bit_at(queue))
        .holds(pushes.eq(config.queue_depth));
    m.cover("a_kernel_waits_for_the_one_before", host.finished.valid & unfinished.gt(1));
}
