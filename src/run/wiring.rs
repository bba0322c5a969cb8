//! Where the simulator keeps the ports that the models drive and read.

use warpwright_hdl::sim::{Domain, Simulator, Slot};
use warpwright_hdl::{Bundle, Ports};
use warpwright_rtl::allocator::Started;
use warpwright_rtl::async_groups::Landed;
use warpwright_rtl::isa::{Counted, Decoded, Executed, Meeting, Second};
use warpwright_rtl::messages::{Launch, Order};
use warpwright_rtl::partition::{Fetch, Issue, PartitionPorts, Status};
use warpwright_rtl::preemption::{Request, Word};
use warpwright_rtl::scoreboard::Writeback;
use warpwright_rtl::sm::SmPorts;

use super::paths::Paths;

pub fn slots<B: Bundle<Leaf: Ports>>(simulator: &Simulator, ports: B) -> B::With<Slot> {
    ports.map(|_, port| simulator.slot(port))
}

/// The value of each field.
#[inline(always)]
pub fn read<B: Bundle<Leaf = Slot>>(domain: &Domain, slots: B) -> B::With<u64> {
    slots.map(|_, slot| domain.get(slot))
}

/// All SMs are laid out alike, so they share one of these.
pub struct SmWires {
    pub partitions: Vec<PartitionWires>,
    pub started: Started<Slot>,
    pub launch: Launch<Slot>,
    pub launch_partition: Slot,
    pub launch_index: Slot,
    pub ended: Slot,
    pub switching: SwitchingWires,
}

pub struct SwitchingWires {
    pub mode: Slot,
    pub order: Order<Slot>,
    pub request: Request<Slot>,
    pub word: Word<Slot>,
    pub word_bytes: u64,
    pub ready: Slot,
    pub loaded: Word<Slot>,
    pub is_busy: Slot,
    pub fault: Slot,
}

impl SmWires {
    pub fn new(simulator: &Simulator, sm: &SmPorts) -> Self {
        Self {
            partitions: sm.partitions.iter().map(|p| PartitionWires::new(simulator, p)).collect(),
            started: slots(simulator, sm.started),
            launch: slots(simulator, sm.launch),
            launch_partition: simulator.slot(sm.launch_partition),
            launch_index: simulator.slot(sm.launch_index),
            ended: simulator.slot(sm.ended),
            switching: SwitchingWires {
                mode: simulator.slot(sm.memory.mode),
                order: slots(simulator, sm.memory.order),
                request: slots(simulator, sm.memory.request),
                word: slots(simulator, sm.memory.word),
                word_bytes: sm.memory.word.map(|_, field| field.shape()).bytes() as u64,
                ready: simulator.slot(sm.memory.ready),
                loaded: slots(simulator, sm.memory.loaded),
                is_busy: simulator.slot(sm.memory.is_busy),
                fault: simulator.slot(sm.memory.fault),
            },
        }
    }
}

pub struct PartitionWires {
    pub issue: Issue<Slot>,
    pub executed: Executed<Slot>,
    pub next: Decoded<Slot>,
    pub fetch: Fetch<Slot>,
    pub fetched: Decoded<Slot>,
    pub writeback: Writeback<Slot>,
    pub memory_busy: Slot,
    pub overflowed: Slot,
    pub status: Status<Slot>,
    pub meeting: Option<Meeting<Slot>>,
    pub counted: Counted<Slot>,
    pub seconds: Vec<Second<Slot>>,
    pub landed: Landed<Slot>,
    pub paths: Paths,
}

impl PartitionWires {
    fn new(simulator: &Simulator, partition: &PartitionPorts) -> Self {
        Self {
            issue: slots(simulator, partition.issue),
            executed: slots(simulator, partition.executed),
            next: slots(simulator, partition.next),
            fetch: slots(simulator, partition.fetch),
            fetched: slots(simulator, partition.fetched),
            writeback: slots(simulator, partition.writeback),
            memory_busy: simulator.slot(partition.memory_busy),
            overflowed: simulator.slot(partition.overflowed),
            status: slots(simulator, partition.status),
            meeting: partition.meeting.map(|it| slots(simulator, it)),
            counted: slots(simulator, partition.counted),
            seconds: partition.seconds.iter().map(|&it| slots(simulator, it)).collect(),
            landed: slots(simulator, partition.landed),
            paths: Paths::new(simulator, partition),
        }
    }
}
