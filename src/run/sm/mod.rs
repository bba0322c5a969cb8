//! The models behind one SM's ports: lanes, instruction memory and the memory port.
//!
//! They answer what the netlist asks, and never pick a warp or a path.

mod answers;
mod blocks;

use multiversion::multiversion;
use warpwright_hdl::sim::{Domain, NEVER};

use self::blocks::{Presence, Tenant};
use super::apart::Stragglers;
use super::ending::Fault;
use super::record::Span;
use super::spin::Watch;
use super::tally::StallMeter;
use super::wiring::{PartitionWires, SmWires};
use crate::lanes::{Access, Block, GlobalMemory, Warp};
use crate::memory::{Due, InstructionCache, MemoryPort, Request};
use crate::plan::Plan;

pub struct Sm<'a> {
    pub plan: &'a Plan,
    pub index: usize,
    pub tenants: Vec<Tenant<'a>>,
    wires: &'a SmWires,
    pub partitions: Vec<Partition<'a>>,
    blocks: Vec<BlockSlot>,
    icache: InstructionCache,
    port: MemoryPort,
    port_is_busy: bool,
    access: Access,
    /// The first cycle in which a model has an input to change.
    due: u64,
    /// In order of issue.
    pub for_l2: Vec<Deferred>,
    /// Blocks that have ended, until the run takes them.
    pub ended: Vec<Span>,
    pub presence: Presence,
    /// Grows whenever a warp comes or goes or memory changes.
    pub progress: u64,
    /// Its warps are being watched for spinning.
    pub watched: bool,
    pub fault: Option<Fault>,
    /// The first barrier or warp-wide instruction that a warp met in parts.
    pub met_apart: Option<u32>,
}

pub struct Partition<'a> {
    pub wires: &'a PartitionWires,
    pub warps: Vec<WarpSlot>,
    fetches: Due<Answer>,
    writebacks: Due<Answer>,
    /// One of those is on its port.
    offering: bool,
    /// When one of those next comes or goes.
    due: u64,
    meter: StallMeter,
}

#[derive(Default)]
pub struct WarpSlot {
    pub lanes: Warp,
    pub block_slot: usize,
    pub tenant: usize,
    /// Its number in its block.
    pub index: u32,
    pub last_issue: u64,
    pub last_pc: u32,
    /// Results that L2 has yet to put in its registers.
    awaited: u32,
    pub watch: Watch,
    stragglers: Stragglers,
}

#[derive(Default)]
struct BlockSlot {
    lanes: Block,
    tenant: usize,
    span: Option<Span>,
}

#[derive(Clone, Copy)]
struct Answer {
    warp: usize,
    pc: u32,
}

/// An instruction that waits for its turn at L2.
pub struct Deferred {
    pub cycle: u64,
    pub op: usize,
    partition: usize,
    answer: Answer,
    request: Request,
    access: Access,
}

impl<'a> Sm<'a> {
    pub fn new(plan: &'a Plan, index: usize, wires: &'a SmWires) -> Self {
        let partition = |wires| Partition {
            wires,
            warps: (0..plan.config.warps).map(|_| WarpSlot::default()).collect(),
            fetches: Due::default(),
            writebacks: Due::default(),
            offering: false,
            due: NEVER,
            meter: StallMeter::default(),
        };
        Self {
            plan,
            index,
            tenants: Vec::new(),
            wires,
            partitions: wires.partitions.iter().map(partition).collect(),
            blocks: (0..plan.config.blocks).map(|_| BlockSlot::default()).collect(),
            icache: InstructionCache::new(&plan.chip),
            port: MemoryPort::new(&plan.chip),
            port_is_busy: false,
            access: Access::default(),
            due: NEVER,
            for_l2: Vec::new(),
            ended: Vec::new(),
            presence: Presence::default(),
            progress: 0,
            watched: false,
            fault: None,
            met_apart: None,
        }
    }

    #[inline(always)]
    pub fn next_event(&self, domain: &Domain) -> u64 {
        domain.next_event().min(self.due.max(domain.now()))
    }

    /// Runs up to cycle `end`, or until something fails.
    pub fn run_until(&mut self, domain: &mut Domain, end: u64, memory: &GlobalMemory) {
        run_until(self, domain, end, memory);
    }
}

#[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
fn run_until(sm: &mut Sm, domain: &mut Domain, end: u64, memory: &GlobalMemory) {
    while let now = sm.next_event(domain)
        && now < end
        && domain.failure().is_none()
    {
        domain.leap_to(now);
        if sm.due <= now {
            sm.drive(domain);
        }
        domain.step();
        if domain.just_stepped(sm.wires.ended) {
            sm.observe_allocator(domain);
        }
        for p in 0..sm.partitions.len() {
            if domain.just_stepped(sm.partitions[p].wires.issue.valid) {
                sm.observe_partition(p, domain, memory);
            }
        }
        if sm.fault.is_some() {
            // One more cycle, in which the waveform shows the instruction.
            return domain.step();
        }
    }
}
