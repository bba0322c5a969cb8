//! The models behind one SM's ports: lanes, instruction memory and the memory port.
//!
//! The models respond to the netlist's requests, and never pick a warp or a path.

mod async_ops;
mod blocks;
mod divergent_sync;
mod dma;
mod issue;
mod l2_requests;
mod policy_inputs;
mod ports;
mod register_file;
mod sleep;
mod stretch;
mod switching;
mod tensor;

use std::ops::Range;

pub use async_ops::{BlockName, Purpose, RemoteRequest, Signal};
pub use dma::Burst;
pub use l2_requests::WrittenLines;
use multiversion::multiversion;
pub use policy_inputs::PolicyWires;
pub use register_file::bank_reads;
pub use switching::Images;
use warpwright_chip::Chip;
use warpwright_hdl::sim::{Domain, NEVER};
use warpwright_rtl::isa::Group;
use warpwright_rtl::sm::preemption::Mode;

use self::async_ops::{AsyncOps, Groups};
use self::blocks::{ResidentKernel, ResidentTime};
use self::divergent_sync::DivergentSyncCheck;
use self::dma::Dma;
use self::l2_requests::L2Requests;
use self::register_file::RegisterFile;
use self::sleep::Sleepers;
use self::stretch::Stretch;
use self::switching::Switching;
use crate::env::Env;
use crate::hang::{NoProgressInterval, SpinDetector};
use crate::measure::contention::ContentionMeter;
use crate::measure::lines::LineMeter;
use crate::measure::perf_counters::StallMeter;
use crate::measure::warp_monitor::WarpMonitor;
use crate::{Fault, OpId, Span, StrayLoad, TsgId};
use warpwright_isa::address_space::GlobalMemory;
use warpwright_lanes::{Access, Block, Warp, prefetch};
use warpwright_memory::{EventQueue, InstructionCache, MemoryPort};

const HOT_LINES: usize = 2;

/// The fields that most cycles need come first, so that they share lines of the host's cache.
#[repr(C, align(64))]
pub struct Sm {
    /// The first cycle in which a model must change an input of the netlist.
    due: u64,
    /// A bit for each partition that has used the memory port in this cycle.
    lsu_requests: u64,
    /// Those of the last cycle, if there were several. Only then does their order matter.
    lsu_tie: u64,
    /// The cycles in which the SM stepped when it last ran, which predict the next window's work.
    pub steps: u64,
    pub partitions: Vec<Partition>,
    pub resident_kernels: Vec<ResidentKernel>,
    blocks: Vec<BlockSlot>,
    /// The interval without progress in which this SM's warps are watched for spinning, if any.
    pub watched: Option<NoProgressInterval>,
    /// Grows whenever a warp is launched or exits, or memory changes.
    pub progress: u64,
    /// A warp has faulted, so no instruction has an effect until the SM has been emptied.
    pub has_faulted: bool,
    /// A fault found between windows has yet to be driven into the netlist.
    is_fault_due: bool,
    /// Some warp has reached a barrier or a warp-wide instruction diverged.
    has_divergent_sync: bool,
    port_is_busy: bool,
    pub for_l2: L2Requests,
    sleepers: Sleepers,
    pub switching: Switching,
    pub port: MemoryPort,
    icache: InstructionCache,
    pub async_ops: AsyncOps,
    pub dma: Dma,
    pub index: usize,
    pub instance: usize,
    /// All the SMs of the instance.
    pub instance_sms: Range<usize>,
    /// The op and the number of each block that has been discarded, and may start again.
    discarded: Vec<(OpId, u32)>,
    /// The op for which shared memory was last carved out of L1.
    carved_for: Option<OpId>,
    /// The most warp slots that any partition has used. The allocator takes the lowest first.
    pub warp_slots_used: usize,
    /// Block spans that have ended, until the run loop collects them.
    pub ended: Vec<Span>,
    pub resident_time: ResidentTime,
    /// The instructions in the resident kernels' counters that `newly_issued` has already reported.
    sampled_instructions: u64,
    /// The time-slice groups that hang. Their warps' fetches are withheld while the SM runs.
    hung_tsgs: Vec<TsgId>,
    /// The stray loads of this window.
    pub stray_loads: Vec<StrayLoad>,
    /// The first fault, until the run loop collects it.
    pub fault: Option<Fault>,
    access: Access,
}

#[repr(C, align(64))]
pub struct Partition {
    pub warps: Vec<WarpSlot>,
    /// The next cycle in which a fetch, a write-back, a group completion or `operands_busy` changes.
    due: u64,
    /// The cycle in which `operands_busy` falls, or [`NEVER`] if it is low.
    operands_free_at: u64,
    register_file: RegisterFile,
    /// A bit for each warp whose stretch has a load from shared memory.
    readers: u64,
    /// The `counter_op` port still holds an earlier instruction's operation.
    drove_counter_op: bool,
    /// A fetch, write-back or group completion is being driven this cycle.
    is_driving: bool,
    /// One of `contention`, `lines` and `monitor` is kept.
    pub is_measured: bool,
    meter: StallMeter,
    fetches: EventQueue<WarpPc>,
    writebacks: EventQueue<WarpPc>,
    group_completions: EventQueue<(usize, Group)>,
    /// The fetches of warps whose time-slice group hangs.
    withheld: Vec<WarpPc>,
    pub contention: Option<Box<ContentionMeter>>,
    pub lines: Option<Box<LineMeter>>,
    pub monitor: Option<Box<WarpMonitor>>,
}

/// The state of one warp slot. The fields that every instruction needs come first, within
/// [`HOT_LINES`] lines of the host's cache.
#[derive(Default)]
#[repr(C, align(64))]
pub struct WarpSlot {
    pub block_slot: usize,
    pub resident_kernel: usize,
    pub last_issue: u64,
    pub last_pc: u32,
    /// The warp's index in its block.
    pub index: u32,
    stretch: Stretch,
    /// Results that L2 has yet to write to the warp's registers.
    pending_results: u32,
    /// The first cycle in which the warp can get an instruction.
    starts_at: u64,
    /// The registers lack the values of `stretch`.
    pub lanes: Warp,
    pub groups: Groups,
    /// Only a warp that has been watched has one.
    pub spin_detector: Option<Box<SpinDetector>>,
    pub watched_in: Option<NoProgressInterval>,
    divergent_sync: DivergentSyncCheck,
}

#[derive(Default)]
struct BlockSlot {
    lanes: Block,
    resident_kernel: usize,
    span: Option<Span>,
    /// A stretch of one of the block's warps may have a load from shared memory.
    has_readers: bool,
}

#[derive(Clone, Copy)]
pub struct WarpPc {
    pub warp: usize,
    pub pc: u32,
}

impl Sm {
    /// `chip` is the part of the chip that the SM's instance sees.
    pub fn new(
        env: &Env,
        chip: &Chip,
        instance: usize,
        instance_sms: Range<usize>,
        index: usize,
    ) -> Self {
        let partition = |_| Partition {
            warps: (0..env.config.warps).map(|_| WarpSlot::default()).collect(),
            fetches: EventQueue::default(),
            writebacks: EventQueue::default(),
            group_completions: EventQueue::default(),
            register_file: RegisterFile::default(),
            operands_free_at: NEVER,
            readers: 0,
            drove_counter_op: false,
            withheld: Vec::new(),
            is_driving: false,
            is_measured: false,
            due: NEVER,
            meter: StallMeter::default(),
            contention: None,
            lines: None,
            monitor: None,
        };
        let mut port = MemoryPort::new(chip);
        port.events = env.wires.policies.has_l1_events.then(Default::default);
        Self {
            index,
            instance,
            instance_sms,
            resident_kernels: Vec::new(),
            partitions: (0..env.config.partitions).map(partition).collect(),
            blocks: (0..env.config.blocks).map(|_| BlockSlot::default()).collect(),
            icache: InstructionCache::new(&env.chip),
            port,
            port_is_busy: false,
            access: Access::default(),
            due: NEVER,
            for_l2: L2Requests::default(),
            dma: Dma::default(),
            async_ops: AsyncOps::default(),
            sleepers: Sleepers::default(),
            lsu_requests: 0,
            lsu_tie: 0,
            steps: 0,
            switching: Switching::default(),
            discarded: Vec::new(),
            carved_for: None,
            warp_slots_used: 0,
            ended: Vec::new(),
            resident_time: ResidentTime::default(),
            sampled_instructions: 0,
            progress: 0,
            watched: None,
            hung_tsgs: Vec::new(),
            stray_loads: Vec::new(),
            fault: None,
            has_faulted: false,
            is_fault_due: false,
            has_divergent_sync: false,
        }
    }

    /// Returns to the state of [`Self::new`], and keeps the measurements.
    pub fn reset(&mut self, env: &Env, chip: &Chip, now: u64) {
        let new = Self::new(env, chip, self.instance, self.instance_sms.clone(), self.index);
        let old = std::mem::replace(self, new);
        (self.resident_time, self.warp_slots_used) = (old.resident_time, old.warp_slots_used);
        self.port.by_warp = old.port.by_warp;
        for (new, old) in self.partitions.iter_mut().zip(old.partitions) {
            (new.contention, new.lines, new.monitor) = (old.contention, old.lines, old.monitor);
            new.monitor.iter_mut().for_each(|it| it.clear(now));
            new.is_measured = old.is_measured;
        }
    }

    #[inline(always)]
    pub fn next_event(&self, domain: &Domain) -> u64 {
        domain.next_event().min(self.due.min(self.for_l2.due).max(domain.now()))
    }

    /// Runs up to cycle `end`, or until something fails that ends the run.
    pub fn run_until(&mut self, env: &Env, domain: &mut Domain, end: u64, memory: &GlobalMemory) {
        // The other SMs have evicted the warp slots from the host's caches since the last window.
        let slots = if self.switching.is(Mode::Running) { self.warp_slots_used } else { 0 };
        for warp in self.partitions.iter().flat_map(|it| &it.warps[..slots]) {
            let start = std::ptr::from_ref(warp).cast::<u8>();
            (0..HOT_LINES).for_each(|line| prefetch(start.wrapping_add(64 * line)));
        }
        self.partitions.iter().for_each(|it| it.writebacks.prefetch());
        self.begin_l2_requests();
        self.steps = 0;
        run_until(self, env, domain, end, memory);
        self.load_early(memory);
    }
}

#[multiversion(targets("x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"))]
fn run_until(sm: &mut Sm, env: &Env, domain: &mut Domain, end: u64, memory: &GlobalMemory) {
    if domain.failure().is_some() {
        return;
    }
    while let now = domain.next_event().min(sm.due.max(domain.now()))
        && now < end
    {
        domain.leap_to(now);
        sm.steps += 1;
        if sm.due <= now {
            sm.drive(env, domain);
        }
        domain.step();
        // After an assertion has failed, the netlist's requests to the models may make no sense.
        if domain.failure().is_some() {
            return;
        }
        if domain.may_have_changed(env.wires.ended) {
            domain.set(env.wires.switching.fault, 0);
            sm.observe_allocator(env, domain);
            sm.observe_switching(env, domain);
        }
        if sm.sleepers.count > 0 {
            sm.observe_wakeup(env, domain);
        }
        // The load-store unit queues this cycle's instructions in the order that its arbiter gives.
        let (mut p, partitions) =
            (domain.get(env.wires.lsu_first) as usize, &env.wires.partitions[..]);
        for _ in partitions {
            if domain.may_have_changed(partitions[p].outputs) {
                sm.observe_partition(env, (p, &partitions[p]), domain, memory);
            }
            p = if p + 1 == partitions.len() { 0 } else { p + 1 };
        }
        let requests = std::mem::take(&mut sm.lsu_requests);
        let tie = if requests & requests.wrapping_sub(1) == 0 { 0 } else { requests };
        if std::mem::replace(&mut sm.lsu_tie, tie) != tie {
            domain.set(env.wires.lsu_requests, tie);
        }
        if sm.has_faulted && sm.fault.is_some() && env.stops_at_fault {
            // One more cycle, in which the waveform shows the instruction.
            return domain.step();
        }
    }
}
