//! Named barriers: a list of the warps that have arrived at one that is not complete.

use warpwright_rtl::Config;
use warpwright_rtl::named_barriers::{Arrival, NamedBarriers, NamedBarriersPorts, Waiter};

use crate::fuzz::case::Choices;
use crate::fuzz::rig::{Rig, packed};
use crate::fuzz::unit::Model;

pub struct Named {
    /// Each with its partition.
    arrived: Vec<(usize, Arrival<usize>)>,
    /// By partition.
    pub wake: Vec<usize>,
}

impl Named {
    pub fn new(config: Config) -> Self {
        Self { arrived: Vec::new(), wake: vec![0; config.partitions] }
    }

    /// One cycle, with what comes from each partition.
    pub fn clock(&mut self, arrivals: impl IntoIterator<Item = Option<Arrival<usize>>>) {
        self.wake.fill(0);
        for (partition, new) in arrivals.into_iter().enumerate() {
            let Some(new) = new else { continue };
            let is_there =
                |it: &(usize, Arrival<usize>)| (it.1.slot, it.1.barrier) == (new.slot, new.barrier);
            self.arrived.push((partition, new));
            if self.arrived.iter().filter(|it| is_there(it)).count() >= new.expected {
                let woken = self.arrived.extract_if(.., |it| is_there(it));
                woken.for_each(|(partition, it)| self.wake[partition] |= it.waits << it.warp);
            }
        }
    }

    /// A new block has the slot.
    pub fn start(&mut self, slot: usize) {
        self.arrived.retain(|it| it.1.slot != slot);
    }

    fn waiter(&self, partition: usize, warp: usize) -> Option<Arrival<usize>> {
        let mut here = self.arrived.iter().filter(|it| it.0 == partition).map(|it| it.1);
        here.find(|it| it.warp == warp && it.waits == 1)
    }
}

pub struct Fuzzed {
    config: Config,
    named: Named,
    /// A warp that a save has taken, with its partition. The model keeps it.
    away: Option<(usize, Arrival<usize>)>,
}

impl Model for Fuzzed {
    type Unit = NamedBarriers;

    fn unit(config: Config) -> NamedBarriers {
        NamedBarriers(config)
    }

    fn new(config: Config) -> Self {
        Self { config, named: Named::new(config), away: None }
    }

    fn cycle(&mut self, ports: &NamedBarriersPorts, choices: &mut Choices, rig: &mut Rig) {
        let Self { config, named, away } = self;
        let (slot, returning) = (choices.amount(0, config.blocks - 1), away.take());
        let count = |barrier| {
            named.arrived.iter().filter(|it| (it.1.slot, it.1.barrier) == (slot, barrier)).count()
        };
        let counts = packed(
            (0..config.named_barriers).map(count),
            ports.counts.width() / config.named_barriers,
        );
        // A save and a restore of the counts, in one cycle.
        let is_still = returning.is_some() || choices.one_in(12);
        rig.expect(ports.shown_counts, &counts);
        rig.drive(ports.slot, &slot);
        rig.drive(ports.counts, &counts);
        rig.drive(ports.start, &is_still);

        let mut arrivals = Vec::new();
        for (p, side) in ports.sides.iter().enumerate() {
            rig.expect(side.wake, &named.wake[p]);
            let warp = choices.below(config.warps);
            let waiter = named.waiter(p, warp).filter(|&it| returning != Some((p, it)));
            let leaves = is_still && returning.is_none() && away.is_none();
            *away = away.or(waiter.filter(|_| leaves).map(|it| (p, it)));
            rig.drive(side.leaving_warp, &warp);
            rig.drive(side.leaves, &leaves);
            rig.expect(side.waited_at, &waiter.map_or(0, |it| it.barrier + 1));
            let back = |(_, Arrival { warp, slot, barrier, .. }): (_, Arrival<usize>)| Waiter {
                valid: 1,
                warp,
                slot,
                barrier: barrier + 1,
            };
            rig.drive_message(side.returning, returning.filter(|it| it.0 == p).map(back));

            let arrival =
                (!is_still && waiter.is_none() && choices.happens("an arrival")).then(|| Arrival {
                    valid: 1,
                    waits: (!choices.one_in(3)).into(),
                    warp,
                    slot: choices.one_of(&[0, slot]),
                    barrier: choices.amount(0, config.named_barriers - 1),
                    expected: choices.between(1, 4.min(config.partitions * config.warps)),
                });
            rig.drive_message(side.arrival, arrival);
            arrivals.push(arrival);
        }
        rig.cover("a waiting warp is restored", returning.is_some());
        named.clock(arrivals);
    }
}
