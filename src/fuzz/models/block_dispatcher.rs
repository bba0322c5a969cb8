//! The block dispatcher: a list of blocks for each SM, and room counted afresh for each placement.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use warpwright_hdl::{Bits, In};
use warpwright_rtl::block_dispatcher::{BlockDispatcher, BlockDispatcherPorts};
use warpwright_rtl::messages::{self, Done, Start};
use warpwright_rtl::{Config, Placement};

use super::next_in_turn;
use super::resources::{Block, Kernel, Residents, any_kernel};
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

/// The dispatcher, and the SMs that end its blocks.
pub struct Dispatcher {
    config: Config,
    sms: Vec<Residents>,
    /// The kernel and its next block, while it has one.
    kernel: Option<(Kernel, usize)>,
    /// Its slot in the grid scheduler, and that of each block's kernel, by SM and slot.
    grid: usize,
    owners: BTreeMap<(usize, usize), usize>,
    /// SMs that must be looked at, one a cycle, before a block is placed.
    unsurveyed: BTreeSet<usize>,
    last_sm: Option<usize>,
    /// By SM: the slots of blocks that have reached it and not ended.
    running: Vec<Vec<usize>>,
    /// The SM and slot of blocks that have ended, but whose credits have not come back.
    ended: BTreeSet<(usize, usize)>,
    pub placed: Option<(usize, Block)>,
    pub stalled: bool,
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
            config,
            sms: vec![Residents::new(config); config.sms],
            kernel: None,
            grid: 0,
            owners: BTreeMap::new(),
            unsurveyed: BTreeSet::new(),
            last_sm: None,
            running: vec![Vec::new(); config.sms],
            ended: BTreeSet::new(),
            placed: None,
            stalled: false,
            done: None,
        }
    }

    /// One cycle, in which it may be turned to another kernel.
    pub fn cycle(
        &mut self,
        start: Option<(Start<usize>, Kernel)>,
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
            self.sms[sm].slots[slot] = None;
            Done { valid: 1, grid: self.owners[&(sm, slot)] }
        });
        self.stalled = false;
        if let Some((kernel, index)) = self.kernel {
            self.unsurveyed.pop_first();
            if self.unsurveyed.is_empty() && start.is_none() {
                self.place(kernel, index);
                self.stalled = self.placed.is_none();
                let is_half_placed = kernel.cooperative == 1 && index > 0;
                assert!(
                    !(self.stalled && is_half_placed),
                    "a cooperative kernel fits once it has begun"
                );
            }
        }
        if let Some((start, kernel)) = start {
            (self.kernel, self.grid) = (Some((kernel, start.first)), start.grid);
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

    fn place(&mut self, kernel: Kernel, index: usize) {
        let (count, room) = (self.sms.len(), |sm: usize| self.sms[sm].room(&kernel));
        let chosen = if self.config.placement == Placement::RoundRobin {
            next_in_turn(count, self.last_sm, |sm| room(sm) > 0)
        } else {
            let is_late = |sm| self.config.evens_first && sm % 2 == 1;
            (0..count).min_by_key(|&sm| (Reverse(room(sm)), is_late(sm))).filter(|&sm| room(sm) > 0)
        };
        let needed = if kernel.cooperative == 1 && index == 0 { kernel.blocks } else { 1 };
        let Some(sm) = chosen.filter(|_| (0..count).map(room).sum::<usize>() >= needed) else {
            return;
        };
        let slot = self.sms[sm].free_slots().next().expect("it has room");
        self.placed = Some((sm, self.sms[sm].admit(kernel, index, slot)));
        self.owners.insert((sm, slot), self.grid);
        self.last_sm = Some(sm);
        self.kernel = (index + 1 < kernel.blocks).then_some((kernel, index + 1));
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
}

impl Model for Fuzzed {
    type Unit = BlockDispatcher;
    const VARIES: Varies = Varies::Placement;

    fn unit(config: Config) -> BlockDispatcher {
        BlockDispatcher(config)
    }

    fn new(config: Config) -> Self {
        Self { config, dispatcher: Dispatcher::new(config) }
    }

    fn cycle(&mut self, ports: &BlockDispatcherPorts, choices: &mut Choices, rig: &mut Rig) {
        let Self { config, dispatcher } = self;
        let may_start = dispatcher.kernel.is_none() || choices.one_in(4 * config.sms);
        let start = (may_start && choices.happens("a kernel starts")).then(|| {
            let kernel = any_kernel(config, choices);
            let first = choices.amount(0, kernel.blocks - 1) * (1 - kernel.cooperative);
            rig.drive_record(ports.kernel, kernel);
            (Start { valid: 1, grid: choices.below(config.kernels), first }, kernel)
        });
        rig.drive_message(ports.start, start.map(|(start, _)| start));
        rig.expect(ports.stalled, &dispatcher.stalled);
        rig.expect_message(ports.done, dispatcher.done);
        rig.cover(
            "a kernel is dropped for another",
            start.is_some() && dispatcher.kernel.is_some(),
        );
        let links = Links { block: ports.block, sm: ports.sm, ended: &ports.ended };
        dispatcher.cycle(start, links, choices, rig);
    }
}
