//! An SM: the models of its partitions, allocator, barriers and timers, joined.

use warpwright_rtl::Config;
use warpwright_rtl::sm::{Sm, SmPorts};

use super::allocator::{Allocation, Outputs};
use super::barrier::Barriers;
use super::block_timer::Timers;
use super::partition::{Scheduler, Surroundings};
use super::resources::Block;
use crate::fuzz::case::Choices;
use crate::fuzz::rig::Rig;
use crate::fuzz::unit::{Model, Varies};

pub struct Fuzzed {
    allocation: Allocation,
    barriers: Barriers,
    timers: Timers,
    partitions: Vec<Scheduler>,
}

impl Model for Fuzzed {
    type Unit = Sm;
    const VARIES: Varies = Varies::Arbiter;

    fn unit(config: Config) -> Sm {
        Sm(config)
    }

    fn new(config: Config) -> Self {
        Self {
            allocation: Allocation::new(config),
            barriers: Barriers::new(config),
            timers: Timers::new(config),
            partitions: (0..config.partitions).map(|_| Scheduler::new(config)).collect(),
        }
    }

    fn cycle(&mut self, ports: &SmPorts, choices: &mut Choices, rig: &mut Rig) {
        let Self { allocation, barriers, timers, partitions } = self;
        let (launched, release, timed) = (allocation.launched, barriers.release, timers.running());
        rig.cover("a barrier opens", release != 0);

        let retired: Vec<_> = partitions.iter().map(|it| it.table.retired).collect();
        let &SmPorts { started, launch, launch_partition, launch_index, ended, .. } = ports;
        let outputs =
            Outputs { started, launch, partition: launch_partition, index: launch_index, ended };
        let block = allocation.cycle(outputs, &retired, choices, rig);
        Block::drive(block.as_ref(), ports.block, rig);

        partitions.iter().filter_map(|it| it.report).for_each(|report| barriers.report(report));
        barriers.clock(timed);
        timers.clock(1, block.as_ref().map(|block| (block.slot, block.kernel.duration)));
        block.inspect(|block| barriers.start(block.slot, block.kernel.threads));

        for (index, (partition, ports)) in partitions.iter_mut().zip(&ports.partitions).enumerate()
        {
            let launch = launched.filter(|warp| warp.partition == index).map(|warp| warp.launch);
            partition.cycle(ports, Surroundings { launch, release, timed }, choices, rig);
        }
    }
}
