//! The grid scheduler: one kernel at a time, from the queues in turn.

use warpwright_rtl::Config;
use warpwright_rtl::grid_scheduler::{GridScheduler, GridSchedulerPorts};
use warpwright_rtl::messages::Done;

use super::hw_queue::Queues;
use super::next_in_turn;
use super::resources::Command;
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::Model;

#[derive(Default)]
pub struct Grids {
    last_queue: Option<usize>,
    /// The queue whose head is offered to the dispatcher.
    pub starting: Option<usize>,
    /// The kernel, with the blocks that have yet to end.
    running: Option<Command>,
    pub finished: Option<Done<usize>>,
}

impl Grids {
    /// Ends a cycle in which the dispatcher was `ready` or not. Returns the queue that is popped.
    pub fn clock(&mut self, queues: &Queues, ready: bool, block_done: bool) -> Option<usize> {
        self.finished = None;
        if let Some(kernel) = &mut self.running {
            kernel.blocks -= usize::from(block_done);
            let ended = self.running.take_if(|kernel| kernel.blocks == 0);
            self.finished = ended.map(|Command { kernel, .. }| Done { valid: 1, kernel });
        } else if self.starting.is_none() {
            let has_command = |queue| queues.head(queue).is_some();
            self.starting = next_in_turn(queues.count(), self.last_queue, has_command);
        } else if ready {
            self.last_queue = self.starting.take();
            self.running = self.last_queue.and_then(|queue| queues.head(queue));
            return self.last_queue;
        }
        None
    }
}

pub struct Fuzzed {
    grids: Grids,
    queues: Queues,
}

impl Model for Fuzzed {
    type Unit = GridScheduler;

    fn unit(config: Config) -> GridScheduler {
        GridScheduler(config)
    }

    fn new(config: Config) -> Self {
        Self { grids: Grids::default(), queues: Queues::new(config) }
    }

    fn cycle(&mut self, ports: &GridSchedulerPorts, choices: &mut Choices, rig: &mut Rig) {
        let Self { grids, queues } = self;
        queues.any_offer(choices);
        rig.drive(ports.occupied, &queues.occupied());
        rig.expect_message(ports.finished, grids.finished);
        rig.expect(ports.start.valid, &grids.starting.is_some());
        if let Some(queue) = grids.starting {
            let head = queues.head(queue).expect("only the scheduler pops");
            rig.expect(ports.select, &queue);
            rig.drive_record(ports.head, head);
            rig.expect_record(ports.start.data, head);
            rig.cover("turns go round", grids.last_queue.is_some_and(|last| queue < last));
        }
        let ready = choices.happens("the dispatcher is ready");
        rig.drive(ports.start.ready, &ready);
        rig.cover("a kernel waits for the dispatcher", grids.starting.is_some() && !ready);
        let done = grids.running.filter(|_| choices.happens("a block ends"));
        rig.drive_message(ports.block_done, done.map(|it| Done { valid: 1, kernel: it.kernel }));

        let pop = grids.clock(queues, ready, done.is_some());
        rig.expect(ports.pop, &pop.is_some());
        queues.clock(pop);
    }
}
