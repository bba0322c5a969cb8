//! The block dispatcher: a list of blocks for each SM, and room counted afresh for each placement.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use warpwright_hdl::{Bits, In};
use warpwright_rtl::block_dispatcher::{BlockDispatcher, BlockDispatcherPorts};
use warpwright_rtl::messages::{self, Done};
use warpwright_rtl::{Config, Placement};

use super::next_in_turn;
use super::resources::{Block, Command, Residents, any_command};
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

/// The dispatcher, and the SMs that end its blocks.
pub struct Dispatcher {
    placement: Placement,
    sms: Vec<Residents>,
    /// The kernel and its next block, while it has one.
    kernel: Option<(Command, usize)>,
    /// SMs that must be looked at, one a cycle, before a block is placed.
    unsurveyed: BTreeSet<usize>,
    last_sm: Option<usize>,
    /// By SM: the slots of blocks that have reached it and not ended.
    running: Vec<Vec<usize>>,
    /// The SM and slot of blocks that have ended, but whose credits have not come back.
    ended: BTreeSet<(usize, usize)>,
    placed: Option<(usize, Block)>,
    pub done: Option<Done<usize>>,
}

/// The ports between a dispatcher and its SMs.
pub struct Links<'a> {
    pub block: messages::Block,
    pub sm: Bits,
    pub ended: &'a [In],
}

impl Dispatcher {
    pub fn new(config: Config) -> Self {
        Self {
            placement: config.placement,
            sms: vec![Residents::new(config); config.sms],
            kernel: None,
            unsurveyed: BTreeSet::new(),
            last_sm: None,
            running: vec![Vec::new(); config.sms],
            ended: BTreeSet::new(),
            placed: None,
            done: None,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.kernel.is_none()
    }

    /// One cycle, in which it is offered the kernel `start`.
    pub fn cycle(
        &mut self,
        start: Option<Command>,
        links: Links,
        choices: &mut Choices,
        rig: &mut Rig,
    ) {
        self.end_any_blocks(links.ended, choices, rig);
        let placed = self.placed.take();
        Block::expect(placed.as_ref().map(|(_, block)| block), links.block, rig);
        if let Some((sm, block)) = placed {
            rig.expect(links.sm, &sm);
            self.running[sm].push(block.slot);
        }

        self.done = self.ended.pop_first().map(|(sm, slot)| {
            self.unsurveyed.insert(sm);
            let block = self.sms[sm].slots[slot].take().expect("it was placed");
            Done { valid: 1, kernel: block.command.kernel }
        });
        if let Some((command, index)) = self.kernel {
            self.unsurveyed.pop_first();
            if self.unsurveyed.is_empty() {
                self.place(command, index);
            }
        } else if let Some(command) = start {
            self.kernel = Some((command, 0));
            self.unsurveyed = (0..self.sms.len()).collect();
        }
        rig.cover(
            "credits come back as a block is placed",
            self.done.and(self.placed.as_ref()).is_some(),
        );
        rig.cover(
            "an SM uses every block slot",
            self.running.iter().any(|it| it.len() == self.sms[0].slots.len()),
        );
    }

    fn place(&mut self, command: Command, index: usize) {
        let (count, room) = (self.sms.len(), |sm: usize| self.sms[sm].room(&command));
        let chosen = if self.placement == Placement::RoundRobin {
            next_in_turn(count, self.last_sm, |sm| room(sm) > 0)
        } else {
            (0..count).min_by_key(|&sm| Reverse(room(sm))).filter(|&sm| room(sm) > 0)
        };
        let Some(sm) = chosen else { return };
        let slot = self.sms[sm].free_slots().next().expect("it has room");
        self.placed = Some((sm, self.sms[sm].admit(command, index, slot)));
        self.last_sm = Some(sm);
        self.kernel = (index + 1 < command.blocks).then_some((command, index + 1));
    }

    /// One SM may end a block, or every SM may.
    fn end_any_blocks(&mut self, ports: &[In], choices: &mut Choices, rig: &mut Rig) {
        let busy = (0..ports.len()).filter(|&sm| !self.running[sm].is_empty());
        let one = choices.maybe("a block ends", busy);
        let all = one.is_some() && choices.happens("blocks end together") && choices.one_in(4);
        let (which, before) = (one.map_or(0, |_| choices.below(256)), self.ended.len());
        for (sm, running) in self.running.iter_mut().enumerate() {
            let ends = !running.is_empty() && (all || one == Some(sm));
            let slot = ends.then(|| running.remove(which % running.len()));
            rig.drive(ports[sm], &slot.map_or(0_usize, |slot| 1 << slot));
            self.ended.extend(slot.map(|slot| (sm, slot)));
        }
        rig.cover("three blocks end at once", self.ended.len() >= before + 3);
    }
}

pub struct Fuzzed {
    config: Config,
    dispatcher: Dispatcher,
    offer: Option<Command>,
}

impl Model for Fuzzed {
    type Unit = BlockDispatcher;
    const VARIES: Varies = Varies::Placement;

    fn unit(config: Config) -> BlockDispatcher {
        BlockDispatcher(config)
    }

    fn new(config: Config) -> Self {
        Self { config, dispatcher: Dispatcher::new(config), offer: None }
    }

    fn cycle(&mut self, ports: &BlockDispatcherPorts, choices: &mut Choices, rig: &mut Rig) {
        if self.offer.is_none() && choices.happens("a kernel starts") {
            let command = any_command(&self.config, choices);
            rig.drive_record(ports.start.data, command);
            self.offer = Some(command);
        }
        let ready = self.dispatcher.is_ready();
        rig.drive(ports.start.valid, &self.offer.is_some());
        rig.expect(ports.start.ready, &ready);
        rig.expect_message(ports.done, self.dispatcher.done);
        let links = Links { block: ports.block, sm: ports.sm, ended: &ports.ended };
        self.dispatcher.cycle(self.offer.take_if(|_| ready), links, choices, rig);
    }
}
