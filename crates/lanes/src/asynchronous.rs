//! Asynchronous instructions: each checks its operands and queues an [`AsyncOp`].

use warpwright_isa::address_space::region_start;
use warpwright_isa::op::{Op, Operand};
use warpwright_isa::special::{Async, Mbarrier};
use warpwright_rtl::isa::Group;

use crate::access::Access;
use crate::cluster::{SharedAddress, without_window};
use crate::execute::Fault;
use crate::mbarrier;
use crate::memory::{Memories, addresses};
use crate::registers::{Lanes, each, has, lanes_of};
use crate::state::Block;

const BULK_UNIT: u64 = 16;

/// An operation that an instruction has started, for the timing model to complete.
pub enum AsyncOp {
    Print(Vec<u8>),
    Load {
        from: u64,
        to: SharedAddress,
        bytes: u32,
        barrier: SharedAddress,
    },
    Send {
        data: Vec<u8>,
        to: SharedAddress,
        barrier: SharedAddress,
    },
    Store(BulkStore),
    Commit(Group),
    ArriveAfter {
        kind: Group,
        barrier: SharedAddress,
    },
    /// A matrix product on the tensor cores, in tiles of 16 x 8 x 16.
    Product {
        tiles: u32,
    },
    Sleep {
        nanoseconds: u32,
    },
    /// The warp sleeps, up to a time limit, while the mbarrier at offset `barrier` is in `phase`.
    AwaitPhase {
        barrier: u32,
        phase: bool,
    },
    ClusterArrive {
        lanes: u32,
    },
    /// `odd` are the lanes that have passed the cluster's barrier an odd number of times.
    ClusterExit {
        lanes: u32,
        arrived: u32,
        odd: u32,
    },
    ClusterPoll {
        lanes: u32,
    },
}

/// A bulk copy from a block's shared memory to global memory.
#[derive(Clone)]
pub struct BulkStore {
    pub from: usize,
    pub to: u64,
    /// A snapshot of the source at issue, for a copy that outlasts its block.
    pub data: Vec<u8>,
}

/// The data of a copy in flight to a block's shared memory: an equal chunk for each offset.
pub struct Copied {
    pub offsets: Vec<u32>,
    pub data: Vec<u8>,
}

impl Copied {
    pub fn write_to(&self, block: &mut Block) {
        let bytes = self.data.len() / self.offsets.len();
        for (index, &offset) in self.offsets.iter().enumerate() {
            block.shared[offset as usize..][..bytes]
                .copy_from_slice(&self.data[index * bytes..][..bytes]);
        }
    }
}

impl Memories<'_> {
    /// Checks `bytes` of shared memory for `what`, whose address must be a multiple of `align`.
    pub(super) fn shared(
        &self,
        what: &str,
        lane: usize,
        address: u64,
        [bytes, align]: [u64; 2],
    ) -> Result<SharedAddress, Fault> {
        let size = self.block.shared.len() as u64;
        let found = self.block.locate(without_window(address), self.launch);
        let problem = match found.filter(|it| u64::from(it.offset) + bytes <= size) {
            Some(found) if address.is_multiple_of(align) => return Ok(found),
            Some(_) => format!("is not a multiple of {align}"),
            None => format!("is out of bounds of shared memory ({size} bytes)"),
        };
        Err(Fault { lane, cause: format!("{what} of {bytes} bytes at {address:#x} {problem}") })
    }

    /// Like [`Self::shared`], for an address that must be in this block. Returns its offset.
    pub(super) fn own_shared(
        &self,
        what: &str,
        lane: usize,
        address: u64,
        size: [u64; 2],
    ) -> Result<usize, Fault> {
        match self.shared(what, lane, address, size)? {
            SharedAddress { rank: None, offset } => Ok(offset as usize),
            _ => Err(Fault { lane, cause: format!("{what} at {address:#x} is in another block") }),
        }
    }

    fn check_global(
        &self,
        what: &str,
        lane: usize,
        address: u64,
        [bytes, align]: [u64; 2],
    ) -> Result<(), Fault> {
        let offset = address.wrapping_sub(region_start(address));
        let problem = match self.global.nearest(region_start(address)) {
            Some(it) if !it.admits(self.launch.context) || it.constant => {
                format!("is in `{}`, which it may not use", it.name)
            }
            Some(it) if offset.saturating_add(bytes) > it.bytes.len() as u64 => {
                format!(
                    "is out of bounds: offset {} of `{}` ({} bytes)",
                    offset as i64,
                    it.name,
                    it.bytes.len()
                )
            }
            Some(_) if address.is_multiple_of(align) => return Ok(()),
            Some(_) => format!("is not a multiple of {align}"),
            None => "is not in or near any buffer".into(),
        };
        Err(Fault { lane, cause: format!("{what} of {bytes} bytes at {address:#x} {problem}") })
    }

    /// Each lane's address: `operand` plus `offset`. An address in shared memory has 32 bits.
    fn operand_addresses(&self, operand: Operand, offset: u64, is_global: bool) -> Lanes<u64> {
        let bases = self.warp.registers.read_bits(operand, if is_global { 64 } else { 32 });
        each(|i| bases[i].wrapping_add(offset) & if is_global { u64::MAX } else { u32::MAX.into() })
    }

    fn barrier(&self, lane: usize, address: u64) -> Result<SharedAddress, Fault> {
        self.shared("the mbarrier", lane, address, [8, 8])
    }
}

pub fn start(
    action: Async,
    op: &Op,
    mut memories: Memories,
    access: &mut Access,
    lanes: u32,
) -> Result<(), Fault> {
    let own = addresses(op, memories.warp);
    let async_op = match action {
        Async::Copy { bytes, from, is_ignored, bypass_l1 } => {
            let (registers, whole) = (&memories.warp.registers, u32::from(bytes));
            let (sizes, ignored) =
                (registers.read::<u32>(op.operands[2]), registers.predicate(op.operands[2]));
            let sizes = each(|i| {
                if is_ignored { whole * u32::from(!has(ignored, i)) } else { sizes[i].min(whole) }
            });
            let (sources, mut offsets) =
                (memories.operand_addresses(op.operands[1], from, true), [0; 32]);
            for lane in lanes_of(lanes) {
                let offset = memories.own_shared(
                    "the copy's destination",
                    lane,
                    own[lane],
                    [bytes.into(); 2],
                )?;
                offsets[lane] = offset as u32;
                if sizes[lane] > 0 {
                    memories.check_global(
                        "the copy's source",
                        lane,
                        sources[lane],
                        [sizes[lane].into(), bytes.into()],
                    )?;
                }
            }
            access.stage(lanes, sources, [offsets, sizes], whole, bypass_l1);
            return Ok(());
        }
        Async::Bulk { .. } => {
            return lanes_of(lanes).try_for_each(|lane| bulk(action, op, &mut memories, lane));
        }
        Async::Commit(kind) | Async::Wait { kind, commits: true, .. } => AsyncOp::Commit(kind),
        Async::Wait { .. } => return Ok(()),
        Async::ArriveAfter { kind, is_awaited } => {
            for lane in lanes_of(lanes) {
                let barrier = memories.barrier(lane, own[lane])?;
                if !is_awaited {
                    let offset = memories.own_shared("the mbarrier", lane, own[lane], [8, 8])?;
                    memories.block.change_barrier(offset as u32, Mbarrier::Await, 1);
                }
                memories.block.async_ops.push(AsyncOp::ArriveAfter { kind, barrier });
            }
            return Ok(());
        }
        Async::TestPhase { by_parity, sleeps } => {
            let (known, mut ended, mut awaited) =
                (memories.warp.registers.read::<u64>(op.operands[1]), 0, None);
            for lane in lanes_of(lanes) {
                let barrier = memories.own_shared("the mbarrier", lane, own[lane], [8, 8])? as u32;
                let phase =
                    if by_parity { known[lane] & 1 != 0 } else { mbarrier::phase(known[lane]) };
                match memories.block.phase(barrier) == phase {
                    true => awaited = Some(AsyncOp::AwaitPhase { barrier, phase }),
                    false => ended |= 1 << lane,
                }
            }
            memories.warp.registers.write_predicate(op.results[0], ended, lanes);
            memories.block.async_ops.extend(awaited.filter(|_| sleeps && ended == 0));
            return Ok(());
        }
        Async::PendingCount => {
            let words = memories.warp.registers.read::<u64>(op.operands[0]);
            memories.warp.registers.write(
                op.results[0],
                &each(|i| mbarrier::pending(words[i])),
                lanes,
            );
            return Ok(());
        }
        Async::Sleep => {
            let times = memories.warp.registers.read::<u32>(op.operands[0]);
            AsyncOp::Sleep {
                nanoseconds: lanes_of(lanes).map(|lane| times[lane]).min().unwrap_or(0),
            }
        }
        Async::ClusterArrive => {
            if let Some(lane) = lanes_of(memories.warp.cluster_arrived & lanes).next() {
                return Err(Fault {
                    lane,
                    cause: "it arrives at the cluster's barrier twice without waiting".into(),
                });
            }
            memories.warp.cluster_arrived |= lanes;
            AsyncOp::ClusterArrive { lanes }
        }
        Async::ClusterPoll => AsyncOp::ClusterPoll { lanes },
    };
    memories.block.async_ops.push(async_op);
    Ok(())
}

fn bulk(action: Async, op: &Op, memories: &mut Memories, lane: usize) -> Result<(), Fault> {
    let Async::Bulk { offsets, from_global, to_global, is_multicast } = action else {
        return Ok(());
    };
    let address = |operand: usize, offset, is_global| {
        memories.operand_addresses(op.operands[operand], offset, is_global)[lane]
    };
    let (to, from) = (address(0, offsets[0], to_global), address(1, offsets[1], from_global));
    let (bytes, barrier, blocks) =
        (address(2, 0, false), address(3, offsets[2], false), address(4, 0, false));
    if !bytes.is_multiple_of(BULK_UNIT) {
        return Err(Fault {
            lane,
            cause: format!("a bulk copy of {bytes} bytes is not a multiple of {BULK_UNIT}"),
        });
    }
    let (size, mut offset, mut data) = ([bytes, BULK_UNIT], 0, Vec::new());
    if from_global {
        memories.check_global("the copy's source", lane, from, size)?;
    } else {
        offset = memories.own_shared("the copy's source", lane, from, size)?;
        data = memories.block.shared[offset..][..bytes as usize].into();
    }
    if to_global {
        memories.check_global("the copy's destination", lane, to, size)?;
        memories.block.async_ops.push(AsyncOp::Store(BulkStore { from: offset, to, data }));
        return Ok(());
    }
    let (to, barrier) = (
        memories.shared("the copy's destination", lane, to, size)?,
        memories.barrier(lane, barrier)?,
    );
    let ranks =
        lanes_of(blocks as u32 & 0xffff).filter(|_| is_multicast).map(|rank| Some(rank as u32));
    for rank in ranks.chain((!is_multicast).then_some(None)) {
        let [to, barrier] = [to, barrier].map(|it| SharedAddress { rank: rank.or(it.rank), ..it });
        memories.block.async_ops.push(match from_global {
            true => AsyncOp::Load { from, to, bytes: bytes as u32, barrier },
            false => AsyncOp::Send { data: data.clone(), to, barrier },
        });
    }
    Ok(())
}
