//! Reads a warp's splits from the SIMT stack or from the independent thread scheduler.

use warpwright_hdl::Bundle;
use warpwright_hdl::sim::{Domain, Simulator, Slot};
use warpwright_lanes::lanes_of;
use warpwright_rtl::isa::NO_JOIN;
use warpwright_rtl::sm::partition::PartitionPorts;
use warpwright_rtl::sm::partition::reconvergence::Path;

use crate::wiring::slots;

/// The lanes of a warp that are at one PC.
#[derive(Clone, Copy, PartialEq)]
pub struct WarpSplit {
    pub pc: u32,
    pub lanes: u32,
    /// The other scheduling state that decides when these lanes run.
    pub order: u64,
    /// The lanes wait at `pc` for other lanes.
    pub is_syncing: bool,
}

/// A warp's paths, for people. It is empty while the warp has only one.
#[derive(Clone, Default, PartialEq)]
pub struct Divergence {
    /// The running path first. No lane is in two.
    pub splits: Vec<WarpSplit>,
    /// Where the running path next waits for others.
    pub join: Option<u32>,
}

pub enum Paths {
    Stack {
        running: Path<Slot>,
        live: Slot,
        returned: Slot,
        depth: Slot,
        entries: Path<Slot>,
        is_call: Slot,
    },
    Threads {
        pc: Slot,
        running: Slot,
        live: Slot,
        inactive: Slot,
        syncing: Slot,
        order: [Slot; 3],
        addresses: Vec<Slot>,
        join: Slot,
    },
    /// A user's stack shows only its ports, from which its contract follows each lane.
    Lanes { live: Slot, known: Slot, pcs: Vec<Slot>, chosen: Slot },
}

impl Paths {
    pub fn new(simulator: &Simulator, partition: &PartitionPorts) -> Self {
        let slot = |memory| simulator.slot(memory);
        match (&partition.stack, &partition.threads) {
            (Some(it), _) => Self::Stack {
                running: slots(simulator, it.running),
                live: slot(it.live),
                returned: slot(it.returned),
                depth: slot(it.depth),
                entries: slots(simulator, it.entries),
                is_call: slot(it.is_call),
            },
            (_, Some(it)) => Self::Threads {
                pc: slot(it.pc),
                running: slot(it.running),
                live: slot(it.live),
                inactive: slot(it.inactive),
                syncing: slot(it.syncing),
                order: [it.blocked, it.rr_ptr, it.depth].map(slot),
                addresses: it.addresses.iter().copied().map(slot).collect(),
                join: slot(it.innermost.join),
            },
            _ => {
                let it = partition.lanes.as_ref().expect("a partition has one of the three");
                let pcs = it.pcs.iter().copied().map(slot).collect();
                Self::Lanes {
                    live: slot(it.live),
                    known: slot(it.known),
                    pcs,
                    chosen: slot(it.chosen),
                }
            }
        }
    }

    /// The lanes of a warp that have not exited.
    pub fn live(&self, domain: &Domain, warp: usize) -> u32 {
        let (Self::Stack { live, .. } | Self::Threads { live, .. } | Self::Lanes { live, .. }) =
            *self;
        domain.words(live)[warp] as u32
    }

    /// The address of a warp's next instruction.
    pub fn pc(&self, domain: &Domain, warp: usize) -> u32 {
        let (Self::Stack { running: Path { pc, .. }, .. }
        | Self::Threads { pc, .. }
        | Self::Lanes { chosen: pc, .. }) = *self;
        domain.words(pc)[warp] as u32
    }

    pub fn divergence(&self, domain: &Domain, warp: usize) -> Divergence {
        let (mut splits, mut listed) = (self.state(domain, warp), 0);
        for split in &mut splits {
            (split.lanes, split.order) = (split.lanes & !listed, 0);
            listed |= split.lanes;
        }
        if splits[1..].iter().all(|it| it.lanes == 0) {
            return Divergence::default();
        }
        let word = |memory: Slot| domain.words(memory)[warp] as u32;
        let join = match *self {
            Self::Stack { running, .. } => word(running.join),
            Self::Threads { join, order: [.., depth], .. } if word(depth) > 0 => word(join),
            _ => NO_JOIN,
        };
        Divergence { splits, join: Some(join).filter(|&it| it != NO_JOIN) }
    }

    /// Each address at which lanes wait for others, and those lanes.
    pub fn syncing(
        &self,
        domain: &Domain,
        warp: usize,
    ) -> impl Iterator<Item = (u32, u32)> + use<> {
        let any =
            matches!(*self, Self::Threads { syncing, .. } if domain.words(syncing)[warp] != 0);
        let splits = if any { self.state(domain, warp) } else { Vec::new() };
        splits.into_iter().filter(|it| it.is_syncing).map(|it| (it.pc, it.lanes))
    }

    /// A warp's running split, then its waiting splits. On a stack, their lanes can overlap.
    pub fn state(&self, domain: &Domain, warp: usize) -> Vec<WarpSplit> {
        let word = |memory: Slot, address: usize| domain.words(memory)[address];
        let split = |pc: u64, lanes: u64, order| WarpSplit {
            pc: pc as u32,
            lanes: lanes as u32,
            order,
            is_syncing: false,
        };
        match *self {
            Self::Stack { running, live, returned, depth, entries, is_call } => {
                let first = warp * domain.words(is_call).len() / domain.words(live).len();
                let mut returned = word(returned, warp);
                let waiting = (first..first + word(depth, warp) as usize).rev().map(|address| {
                    let path = entries.map(|_, memory| word(memory, address));
                    returned &= !(path.lanes * word(is_call, address));
                    split(path.pc, path.lanes & word(live, warp) & !returned, path.join)
                });
                let running = running.map(|_, memory| word(memory, warp));
                [split(running.pc, running.lanes, running.join)]
                    .into_iter()
                    .chain(waiting)
                    .collect()
            }
            Self::Lanes { live, known, ref pcs, chosen } => {
                let (live, chosen) = (word(live, warp), word(chosen, warp));
                let mut splits = vec![split(chosen, 0, 0)];
                for lane in lanes_of(live as u32) {
                    let is_known = word(known, warp) >> lane & 1 != 0;
                    let pc = if is_known { word(pcs[lane], warp) } else { chosen };
                    match splits.iter_mut().find(|it| u64::from(it.pc) == pc) {
                        Some(same) => same.lanes |= 1 << lane,
                        None => splits.push(split(pc, 1 << lane, 0)),
                    }
                }
                splits
            }
            Self::Threads { pc, running, inactive, syncing, order, ref addresses, .. } => {
                let [blocked, rr_ptr, depth] = order.map(|it| word(it, warp));
                let mut splits = vec![split(
                    word(pc, warp),
                    word(running, warp),
                    blocked | rr_ptr << 32 | depth << 40,
                )];
                let mut left = word(inactive, warp);
                while left != 0 {
                    let lane = left.trailing_zeros();
                    let mut lanes = left;
                    let mut bit_of = |memory: Slot| {
                        let bit = word(memory, warp) >> lane & 1;
                        lanes &= !(word(memory, warp) ^ bit.wrapping_neg());
                        bit
                    };
                    let (address, waits) = (
                        addresses
                            .iter()
                            .rev()
                            .fold(0, |it, &bit_slice| it << 1 | bit_of(bit_slice)),
                        bit_of(syncing),
                    );
                    splits.push(WarpSplit {
                        is_syncing: waits != 0,
                        ..split(address - waits, lanes, 0)
                    });
                    left &= !lanes;
                }
                splits
            }
        }
    }
}
