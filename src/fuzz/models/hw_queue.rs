//! The hardware queues: a list of commands for each.

use std::collections::VecDeque;

use warpwright_rtl::Config;
use warpwright_rtl::hw_queue::{HwQueue, HwQueuePorts};

use super::resources::{Command, any_command};
use crate::fuzz::case::Choices;
use crate::fuzz::rig::{Rig, mask, members};
use crate::fuzz::unit::Model;

/// The queues, and the host that pushes to them.
pub struct Queues {
    config: Config,
    queues: Vec<VecDeque<Command>>,
    /// What the host offers, and to which queue. It holds until it is taken.
    offer: Option<(usize, Command)>,
}

impl Queues {
    pub fn new(config: Config) -> Self {
        Self { config, queues: vec![VecDeque::new(); config.queues], offer: None }
    }

    pub fn count(&self) -> usize {
        self.queues.len()
    }

    pub fn full(&self) -> usize {
        mask(&self.queues, |queue| queue.len() == self.config.queue_depth)
    }

    pub fn occupied(&self) -> usize {
        mask(&self.queues, |queue| !queue.is_empty())
    }

    pub fn head(&self, queue: usize) -> Option<Command> {
        self.queues[queue].front().copied()
    }

    /// What the host offers in this cycle.
    pub fn any_offer(&mut self, choices: &mut Choices) -> Option<(usize, Command)> {
        if self.offer.is_none() {
            let queue = choices.maybe("push", 0..self.config.queues);
            self.offer = queue.map(|queue| (queue, any_command(&self.config, choices)));
        }
        self.offer
    }

    /// Ends the cycle. Returns whether the offer was taken.
    pub fn clock(&mut self, pop: Option<usize>) -> bool {
        let full = self.full();
        let taken = self.offer.take_if(|(queue, _)| full >> *queue & 1 == 0);
        if let Some((queue, command)) = taken {
            self.queues[queue].push_back(command);
        }
        if let Some(queue) = pop {
            self.queues[queue].pop_front();
        }
        taken.is_some()
    }
}

pub struct Fuzzed(Queues);

impl Model for Fuzzed {
    type Unit = HwQueue;

    fn unit(config: Config) -> HwQueue {
        HwQueue(config)
    }

    fn new(config: Config) -> Self {
        Self(Queues::new(config))
    }

    fn cycle(&mut self, ports: &HwQueuePorts, choices: &mut Choices, rig: &mut Rig) {
        let queues = &mut self.0;
        let (full, occupied) = (queues.full(), queues.occupied());
        rig.expect(ports.full, &full);
        rig.expect(ports.occupied, &occupied);

        let offer = queues.any_offer(choices);
        rig.drive(ports.push.valid, &offer.is_some());
        if let Some((queue, command)) = offer {
            rig.drive(ports.push_queue, &queue);
            rig.drive_record(ports.push.data, command);
        }
        let selected = choices.pick("select", members(occupied));
        if let Some(queue) = selected {
            rig.drive(ports.select, &queue);
            rig.expect_record(ports.head, queues.head(queue).expect("it is occupied"));
        }
        let pop = selected.filter(|_| choices.happens("pop"));
        rig.drive(ports.pop, &pop.is_some());

        let taken = queues.clock(pop);
        if offer.is_some() {
            rig.expect(ports.push.ready, &taken);
        }
        let meet = pop.is_some() && pop == offer.map(|(queue, _)| queue);
        rig.cover("a push and a pop meet in one queue", meet && taken);
        rig.cover("a push waits while its full queue is popped", meet && !taken);
        rig.cover("every queue is full", full.count_ones() as usize == queues.count());
    }
}
