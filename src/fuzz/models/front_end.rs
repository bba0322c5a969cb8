//! The front end: the models of its three units, joined.

use warpwright_rtl::Config;
use warpwright_rtl::front_end::{FrontEnd, FrontEndPorts};

use super::block_dispatcher::{Dispatcher, Links};
use super::grid_scheduler::Grids;
use super::hw_queue::Queues;
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

pub struct Fuzzed {
    queues: Queues,
    grids: Grids,
    dispatcher: Dispatcher,
}

impl Model for Fuzzed {
    type Unit = FrontEnd;
    const VARIES: Varies = Varies::Placement;

    fn unit(config: Config) -> FrontEnd {
        FrontEnd(config)
    }

    fn new(config: Config) -> Self {
        let (queues, dispatcher) = (Queues::new(config), Dispatcher::new(config));
        Self { queues, grids: Grids::default(), dispatcher }
    }

    fn cycle(&mut self, ports: &FrontEndPorts, choices: &mut Choices, rig: &mut Rig) {
        let (Self { queues, grids, dispatcher }, host) = (self, &ports.host);
        let offer = queues.any_offer(choices);
        rig.drive(host.valid, &offer.is_some());
        if let Some((queue, command)) = offer {
            rig.drive(host.queue, &queue);
            rig.drive_record(host.command, command);
        }
        rig.expect(host.full, &queues.full());
        rig.expect_message(host.finished, grids.finished);

        let pop = grids.clock(queues, dispatcher.is_ready(), dispatcher.done.is_some());
        let links = Links { block: ports.block, sm: ports.sm, ended: &ports.ended };
        dispatcher.cycle(pop.and_then(|queue| queues.head(queue)), links, choices, rig);
        queues.clock(pop);
    }
}
