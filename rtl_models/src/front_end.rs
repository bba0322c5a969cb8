//! The front end: everything between the host and a set of SMs.
//!
//! ```text
//! host - stream_map - hw_queue - queue_arbiter -+- grid_scheduler - block_dispatcher - SMs
//!                                     |         `- engine_arbiter - engines
//!                                   events, which both tell of each end
//! ```

mod properties;

use warpwright_hdl::*;

use crate::Config;
use crate::block_dispatcher::{BlockDispatcher, Books};
use crate::engine_arbiter::{Assigned, EngineArbiter};
use crate::events::Events;
use crate::grid_scheduler::GridScheduler;
use crate::hw_queue::HwQueue;
use crate::messages::{Block, Command, Kernel, Kind, Notice, TIE_BITS, URGENCY};
use crate::queue_arbiter::QueueArbiter;
use crate::stream_map::StreamMap;

/// The units from the host's port to the dispatcher, joined.
#[derive(PartialEq)]
pub struct FrontEnd(pub Config);

record! {
    /// A command that has entered a hardware queue.
    pub struct Queued {
        /// There is one this cycle.
        valid,
        /// The queue.
        queue,
    }
}

ports! {
    /// The ports that the host and the engines' models use. Outputs tell of the last cycle.
    pub struct HostPorts {
        /// A command is offered.
        pub valid: In,
        /// The command.
        pub command: Command<In>,
        /// Its kernel, if it is a launch.
        pub kernel: Kernel<In>,
        /// The offer was taken. If not, it would be refused until a command has been dispatched.
        pub taken: Queued,
        /// A stream's next command left its queue. A marker has finished with that.
        pub dispatched: Notice,
        /// The kernel at the head of the grid scheduler's line.
        pub head: Notice,
        /// The dispatcher placed a block.
        pub placed: Bit,
        /// The dispatcher found no room for the head.
        pub stalled: Bit,
        /// What the dispatcher has given out, for saying what a kernel lacks.
        pub books: Books,
        /// A kernel finished.
        pub kernel_finished: Notice,
        /// A job got an engine.
        pub assigned: Assigned,
        /// A bit for each engine whose job is done now.
        pub engines_done: In,
        /// A job finished.
        pub job_finished: Notice,
    }
}

ports! {
    /// The ports of [`FrontEnd`].
    pub struct FrontEndPorts {
        /// Driven and read by models.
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
        let map = m.instance("stream_map", StreamMap(*config));
        let queues = m.instance("hw_queue", HwQueue(*config));
        let events = m.instance("events", Events(*config));
        let arbiter = m.instance("queue_arbiter", QueueArbiter(*config));
        let engines = m.instance("engine_arbiter", EngineArbiter(*config));
        let grids = m.instance("grid_scheduler", GridScheduler(*config));
        let dispatcher = m.instance("block_dispatcher", BlockDispatcher(*config));

        let taken = m.reg("taken", Queued { valid: Shape::bits(1), queue: map.queue.shape() });
        let dispatched = m.reg("dispatched", Notice::of(config));
        let host = HostPorts {
            valid: m.model_input("host_valid", 1),
            command: m.model_input("host", Command::of(config)),
            kernel: m.model_input("host_kernel", Kernel::of(config)),
            taken: m.model_output("taken", taken),
            dispatched: m.model_output("dispatched", dispatched),
            head: m.model_output("head", grids.head),
            placed: m.model_output("placed", dispatcher.block.valid),
            stalled: m.model_output("stalled", dispatcher.stalled),
            books: dispatcher.books.clone(),
            kernel_finished: m.model_output("kernel_finished", grids.finished),
            assigned: m.model_output("assigned", engines.assigned),
            engines_done: m.model_input("engines_done", engines.done.width()),
            job_finished: m.model_output("job_finished", engines.finished),
        };

        map.offer.drive(Notice { valid: host.valid, stream: host.command.stream });
        map.full.drive(queues.full);
        map.occupied.drive(queues.occupied);
        queues.push.drive(map.push);
        queues.push_queue.drive(map.queue);
        queues.command.drive(host.command);
        queues.kernel.drive(host.kernel);
        taken.valid.next(map.push);
        when(map.push, || taken.queue.next(map.queue));

        for (queue, head) in queues.heads.iter().enumerate() {
            events.heads[queue].drive(head.needs());
            arbiter.heads[queue].drive(head.route());
        }
        arbiter.met.drive(mux(queues.occupied.any(), queues.occupied & events.met, 0));
        arbiter.kernel_room.drive(grids.room);
        arbiter.full_pools.drive(engines.full);
        queues.select.drive(arbiter.select);
        queues.pop.drive(arbiter.pop);

        let Command { kind, pool, urgency, stream, .. } = queues.selected;
        let popped = Notice { valid: arbiter.pop, stream };
        let [marker, kernel, job] = [Kind::Marker, Kind::Kernel, Kind::Job]
            .map(|wanted| Notice { valid: arbiter.pop & kind.eq(wanted), stream });
        dispatched.valid.next(popped.valid);
        when(popped.valid, || dispatched.stream.next(stream));
        map.popped.drive(popped);
        events.started.drive(popped);
        let ends = [marker, grids.finished, engines.finished];
        events.finished.iter().zip(ends).for_each(|(input, end)| input.drive(end));

        engines.job.drive(job);
        engines.pool.drive(pool);
        engines.done.drive(host.engines_done);

        grids.admit.drive(kernel);
        grids.urgency.drive(urgency.slice(TIE_BITS, URGENCY.width()));
        grids.kernel.drive(queues.selected_kernel);
        grids.placed.drive(dispatcher.block.valid);
        grids.stalled.drive(dispatcher.stalled);
        grids.done.drive(dispatcher.done);
        dispatcher.start.drive(grids.start);
        dispatcher.kernel.drive(grids.start_kernel);

        let ended: Vec<In> =
            (0..config.sms).map(|sm| m.input(format!("ended{sm}"), config.blocks)).collect();
        dispatcher.ended.iter().zip(&ended).for_each(|(input, &ended)| input.drive(ended));
        let (block, sm) = (m.output("block", dispatcher.block), m.output("sm", dispatcher.sm));
        let ports = FrontEndPorts { host, block, sm, ended };
        properties::state(m, config, &ports);
        ports
    }
}
