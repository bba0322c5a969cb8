//! What a launch, a block and a warp hold.

use super::local::Stacks;
use super::registers::{LANES, Lanes, Registers, each};
use crate::ptx::op::Operand;
use crate::ptx::{Entry, Kernel};

/// Extents are at least 1, and a block has fewer than 2^32 threads.
#[derive(Clone, Debug)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The kernel's `parameter_bytes`, laid out as its parameters say.
    pub parameters: Vec<u8>,
    pub dynamic_shared_bytes: u32,
    /// Whose allocations it may touch.
    pub context: usize,
}

impl Launch {
    pub fn threads_per_block(&self) -> u32 {
        self.block.iter().product()
    }
}

/// Splits a linear index, in which x runs fastest.
fn coordinates(index: u64, extent: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extent.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

#[derive(Clone, Default)]
pub struct Block {
    id: [u32; 3],
    pub(super) shared: Vec<u8>,
}

impl Block {
    /// Becomes the block with this linear `index` in the grid.
    pub fn reset(&mut self, kernel: &Kernel, launch: &Launch, index: u64) {
        self.id = coordinates(index, launch.grid);
        self.shared.clear();
        let bytes = kernel.static_shared_bytes as usize + launch.dynamic_shared_bytes as usize;
        self.shared.resize(bytes, 0);
    }

    /// `%ctaid`
    pub fn id(&self) -> [u32; 3] {
        self.id
    }
}

#[derive(Clone, Default)]
pub struct Warp {
    pub(super) registers: Registers,
    pub(super) stacks: Stacks,
    pub(super) index: u32,
}

impl Warp {
    /// Becomes warp `index` of a block, and returns the lanes that have a thread.
    pub fn reset(&mut self, kernel: &Kernel, launch: &Launch, index: u32) -> u32 {
        self.index = index;
        self.stacks.reset(kernel.local_bytes);
        self.registers.reserve(kernel.registers);
        for &entry in &kernel.read_before_written {
            self.registers.write(entry.into(), &[0_u64; LANES], u32::MAX);
            self.registers.write_predicate(entry.into(), 0, u32::MAX);
        }
        let threads = launch.threads_per_block().saturating_sub(index * LANES as u32);
        !u32::MAX.unbounded_shl(threads)
    }

    /// All that an entry holds: 64 bits a lane, and a mask of predicates. Only the part that
    /// was last written means anything, but the rest does not change.
    pub fn register(&self, entry: Entry) -> ([u64; LANES], u32) {
        let operand = Operand::Register(entry.into());
        (self.registers.read(operand), self.registers.predicate(operand))
    }

    /// Its threads' local memory and call frames are the same as `other`'s.
    pub fn has_stacks_of(&self, other: &Warp) -> bool {
        self.stacks == other.stacks
    }

    /// `%tid` of a lane.
    pub fn thread_id(&self, launch: &Launch, lane: usize) -> [u32; 3] {
        coordinates(u64::from(self.index) * LANES as u64 + lane as u64, launch.block)
    }

    /// One axis of `%tid` for all lanes, by counting, which is cheaper than dividing.
    #[inline(always)]
    pub(super) fn thread_ids(&self, launch: &Launch, axis: usize) -> Lanes<u32> {
        let mut id = self.thread_id(launch, 0);
        if launch.block[0] - id[0] >= LANES as u32 || launch.block[1..] == [1, 1] {
            let (first, step) = (id[axis], u32::from(axis == 0));
            return each(|lane| first + step * lane as u32);
        }
        each(|_| {
            let coordinate = id[axis];
            id[0] += 1;
            if id[0] == launch.block[0] {
                id = if id[1] + 1 == launch.block[1] {
                    [0, 0, id[2] + 1]
                } else {
                    [0, id[1] + 1, id[2]]
                };
            }
            coordinate
        })
    }
}
