//! Monitors a partition's warp slots: whose each is, what it does or waits for, and where its lanes are.
//!
//! The netlist says that a warp has a hazard. The monitor follows the instructions in flight, to say on which.

use std::sync::Arc;

use warpwright_hdl::sim::{Domain, NEVER};
use warpwright_rtl::isa::Unit;

use super::perf_counters::Stall;
use crate::env::Env;
use crate::paths::Divergence;
use crate::sm::{Sm, WarpPc};
use crate::wiring::Outputs;

/// Which warp a slot holds.
#[derive(Clone)]
pub struct Owner {
    pub kernel: Arc<str>,
    pub block: [u32; 3],
    /// The warp's number in its block.
    pub warp: u32,
}

/// What supplies an instruction's result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Supplier {
    /// An execution unit with a fixed latency.
    Pipeline,
    /// The memory port, without a cache: shared memory or a shuffle.
    Port,
    L1,
    L2,
    Dram,
    /// The shared memory of another SM of the cluster.
    OtherSm,
}

/// An instruction whose result is pending.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Producer {
    pub pc: u32,
    pub supplier: Supplier,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum WarpState {
    Issued {
        pc: u32,
        lanes: u32,
        /// The next instruction issued too.
        is_pair: bool,
    },
    Stalled {
        stall: Stall,
        /// The instruction that cannot issue, or the barrier or wait that has.
        pc: Option<u32>,
        producer: Option<Producer>,
    },
}

#[derive(Clone)]
pub enum Change {
    /// `None` for an empty slot, as in `State`.
    Owner(Option<Owner>),
    State(Option<WarpState>),
    Divergence(Divergence),
}

#[derive(Clone)]
pub struct WarpChange {
    pub cycle: u64,
    pub sm: usize,
    pub partition: usize,
    pub slot: usize,
    pub change: Change,
}

#[derive(Clone)]
struct InFlight {
    producer: Producer,
    issued: u64,
    /// [`NEVER`] for a result from the memory port, which signals its own write-back.
    written: u64,
}

#[derive(Clone, Default)]
struct Slot {
    state: Option<WarpState>,
    divergence: Divergence,
    /// In order of issue.
    in_flight: Vec<InFlight>,
}

pub struct WarpMonitor {
    sm: usize,
    partition: usize,
    /// A waveform shows the partition.
    pub is_traced: bool,
    slots: Vec<Slot>,
    stalls: [u64; Stall::COUNT],
    /// The warp that issued when the partition was last sampled, one-hot. Its path has moved on since.
    issued: u64,
    /// Those of this window, in order of time for each slot. A supplier is final once L2 has served the window.
    pub changes: Vec<WarpChange>,
}

impl WarpMonitor {
    pub fn new(sm: usize, partition: usize, warps: usize) -> Self {
        let (slots, stalls) = (vec![Slot::default(); warps], [0; Stall::COUNT]);
        Self { sm, partition, is_traced: false, slots, stalls, issued: 0, changes: Vec::new() }
    }

    fn log(&mut self, cycle: u64, slot: usize, change: Change) {
        self.changes.push(WarpChange {
            cycle,
            sm: self.sm,
            partition: self.partition,
            slot,
            change,
        });
    }

    fn set_state(&mut self, cycle: u64, slot: usize, state: Option<WarpState>) {
        if std::mem::replace(&mut self.slots[slot].state, state) != state {
            self.log(cycle, slot, Change::State(state));
        }
    }

    fn add_in_flight(&mut self, env: &Env, cycle: u64, WarpPc { warp, pc }: WarpPc) {
        let in_flight = &mut self.slots[warp].in_flight;
        in_flight.retain(|it| it.written > cycle);
        let (supplier, written) = match env.program.instructions[pc as usize].unit {
            _ if env.instructions.writes(pc).iter().all(|&it| it == 0) => return,
            Unit::Shared => (Supplier::Port, NEVER),
            Unit::Global => (Supplier::L1, NEVER),
            unit => match env.config.timings.get(unit as usize) {
                Some(timing) => (Supplier::Pipeline, cycle + timing.latency as u64),
                None => return,
            },
        };
        in_flight.push(InFlight { producer: Producer { pc, supplier }, issued: cycle, written });
    }

    /// Of the results that the instruction at `pc` awaits in `cycle`, the one that is likely to come last.
    fn producer(&self, env: &Env, cycle: u64, WarpPc { warp, pc }: WarpPc) -> Option<Producer> {
        let masks = &env.instructions.decoded(pc)[1..];
        let is_awaited = |it: &&InFlight| {
            let results = env.instructions.writes(it.producer.pc).iter().cycle();
            it.written > cycle
                && masks.iter().zip(results).any(|(used, written)| used & written != 0)
        };
        let awaited = self.slots[warp].in_flight.iter().filter(is_awaited);
        let is_global =
            |it: &InFlight| env.program.instructions[it.producer.pc as usize].unit == Unit::Global;
        awaited.max_by_key(|it| (it.written, is_global(it))).map(|it| it.producer)
    }

    /// The result of the instruction that issued in cycle `issued` comes from further away than L1.
    pub fn supplied_by(&mut self, WarpPc { warp, pc }: WarpPc, issued: u64, supplier: Supplier) {
        let Slot { state, in_flight, .. } = &mut self.slots[warp];
        let is_meant = |it: &&mut InFlight| (it.issued, it.producer.pc) == (issued, pc);
        let Some(load) = in_flight.iter_mut().find(is_meant) else { return };
        load.producer.supplier = supplier;
        let since = self.changes.iter_mut().filter(|it| it.slot == warp && it.cycle > issued);
        let logged = since.filter_map(|it| match &mut it.change {
            Change::State(state) => Some(state),
            _ => None,
        });
        for state in logged.chain([state]) {
            if let Some(WarpState::Stalled { producer: Some(producer), .. }) = state
                && producer.pc == pc
            {
                producer.supplier = supplier;
            }
        }
    }

    /// A result from the memory port arrives in `cycle`. The warp may go on waiting, for another.
    #[cold]
    pub fn written_back(&mut self, env: &Env, cycle: u64, WarpPc { warp, pc }: WarpPc) {
        self.slots[warp].in_flight.retain(|it| it.producer.pc != pc);
        if let Some(WarpState::Stalled { stall, pc: Some(pc), producer: Some(_) }) =
            self.slots[warp].state
            && let producer @ Some(_) = self.producer(env, cycle, WarpPc { warp, pc })
        {
            self.set_state(cycle, warp, Some(WarpState::Stalled { stall, pc: Some(pc), producer }));
        }
    }

    /// The SM has been reset in `cycle`.
    pub fn clear(&mut self, cycle: u64) {
        (self.stalls, self.issued) = ([0; Stall::COUNT], 0);
        (0..self.slots.len()).for_each(|slot| self.vacate(cycle, slot));
    }

    fn vacate(&mut self, cycle: u64, slot: usize) {
        if std::mem::take(&mut self.slots[slot]).state.is_some() {
            let changes = [
                Change::Owner(None),
                Change::State(None),
                Change::Divergence(Divergence::default()),
            ];
            changes.into_iter().for_each(|change| self.log(cycle, slot, change));
        }
    }
}

impl Sm {
    /// Samples partition `p` for the cycle that has just ended, before its instruction is executed.
    #[inline(never)]
    pub(crate) fn monitor_warps(&mut self, env: &Env, p: usize, domain: &Domain) {
        let Some(mut monitor) = self.partitions[p].monitor.take() else { return };
        let (wires, cycle) = (&env.wires.partitions[p], domain.now() - 1);
        let Outputs { issue, fetch, status, .. } = wires.read(domain);
        let issued = issue.valid << issue.warp;
        let stalls = Stall::masks(status, issued);
        let before = std::mem::replace(&mut monitor.stalls, stalls);
        let moved =
            issued | std::mem::replace(&mut monitor.issued, issued) | fetch.valid << fetch.warp;
        let changed = before.iter().zip(stalls).fold(moved, |any, (old, new)| any | old ^ new);
        for (slot, warp) in
            self.partitions[p].warps.iter().enumerate().filter(|it| changed >> it.0 & 1 != 0)
        {
            let state = match Stall::of(slot, &stalls) {
                _ if issued >> slot & 1 != 0 => {
                    let (pc, lanes) = (issue.pc as u32, issue.lanes as u32);
                    for pc in pc..=pc + issue.is_pair as u32 {
                        monitor.add_in_flight(env, cycle, WarpPc { warp: slot, pc });
                    }
                    WarpState::Issued { pc, lanes, is_pair: issue.is_pair != 0 }
                }
                Some(stall) => {
                    let pc = match stall {
                        Stall::Draining | Stall::Switching => None,
                        Stall::Barrier | Stall::Asynchronous => Some(warp.last_pc),
                        _ => Some(wires.paths.pc(domain, slot)),
                    };
                    let pc = pc.filter(|&pc| (pc as usize) < env.program.instructions.len());
                    let hazard = pc.filter(|_| matches!(stall, Stall::Memory | Stall::Dependency));
                    let producer = hazard
                        .and_then(|pc| monitor.producer(env, cycle, WarpPc { warp: slot, pc }));
                    WarpState::Stalled { stall, pc, producer }
                }
                None => {
                    monitor.vacate(cycle, slot);
                    continue;
                }
            };
            if monitor.slots[slot].state.is_none() {
                let kernel = self.resident_kernels[warp.resident_kernel].grid.launch.name.clone();
                let owner = Owner { kernel, block: self.block_id(warp), warp: warp.index };
                monitor.log(cycle, slot, Change::Owner(Some(owner)));
            }
            monitor.set_state(cycle, slot, Some(state));
            if monitor.is_traced && status.halted == 0 {
                let divergence = wires.paths.divergence(domain, slot);
                if divergence != monitor.slots[slot].divergence {
                    monitor.slots[slot].divergence.clone_from(&divergence);
                    monitor.log(cycle, slot, Change::Divergence(divergence));
                }
            }
        }
        self.partitions[p].monitor = Some(monitor);
    }
}
