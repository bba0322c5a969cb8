//! Credits: how much of each SM's threads, warp slots, registers, shared memory and block slots is
//! allocated to blocks.
//!
//! Registers and shared memory are counted, not addressed, so they never fragment.

use warpwright_hdl::*;

use crate::SmSize;
use crate::common::spec::{equals, exact_sum};
use crate::messages::{Block, split_by_partition};

record! {
    /// What one block holds.
    pub struct BlockResources { threads, registers, shared, warps_per_partition }
}

impl<T: Copy> BlockResources<T> {
    pub fn of(Block { threads, registers, shared, warps_per_partition, .. }: Block<T>) -> Self {
        Self { threads, registers, shared, warps_per_partition }
    }
}

impl BlockResources {
    /// The block has threads, and `warps_per_partition` has exactly the warps that they need.
    pub fn is_well_formed(self, size: SmSize) -> Bit {
        let shares = split_by_partition(size, self.warps_per_partition);
        self.threads.any()
            & all(shares.iter().map(|share| share.le(size.warps)))
            & equals(warps_of(size, self.threads), exact_sum(shares))
    }
}

record! {
    /// For each resource: whether an SM has too little of it for another block.
    pub struct Shortage {
        /// Too few warp slots.
        warps,
        /// Too few threads.
        threads,
        /// Too few registers, in partitions that have enough warp slots.
        registers,
        /// Too little shared memory.
        shared,
        /// No block slot.
        blocks,
    }
}

/// One resource: an SM's capacity, and how much of that each SM has allocated.
struct CreditPool {
    capacity: usize,
    /// By SM. Wide enough to exceed the capacity, so that overcommitting shows rather than wraps.
    used: Mem,
    shape: Shape,
}

impl CreditPool {
    fn new(m: &Scope, name: String, sms: usize, capacity: usize) -> Self {
        let shape = Self::shape(capacity);
        Self { capacity, used: m.mem(name, sms, shape), shape }
    }

    fn shape(capacity: usize) -> Shape {
        Shape::up_to(2 * capacity.max(32))
    }
}

/// The credits of `sms` SMs. A plain struct: it adds no level of hierarchy. Its methods see this
/// cycle's earlier allocations and releases.
pub struct Credits {
    size: SmSize,
    /// By SM: a bit for each block slot in use.
    pub slots: Mem,
    /// Threads, shared memory, each partition's warp slots, and each partition's registers.
    pools: Vec<CreditPool>,
}

impl Credits {
    pub fn new(m: &Scope, size: SmSize, sms: usize) -> Self {
        let slots = m.mem("slots_used", sms, size.blocks);
        let whole = [("threads".into(), size.threads), ("shared".into(), size.shared)];
        let by_partition =
            |name, capacity| (0..size.partitions).map(move |p| (format!("{name}{p}"), capacity));
        let pools = (whole.into_iter())
            .chain(by_partition("warps", size.warps))
            .chain(by_partition("registers", size.registers))
            .map(|(name, capacity)| CreditPool::new(m, name + "_used", sms, capacity));
        Self { size, slots, pools: pools.collect() }
    }

    pub fn free(&self, sm: Bits) -> FreeResources {
        let left =
            |(pool, used): (&CreditPool, Bits)| Bits::lit(pool.shape, pool.capacity as u64) - used;
        let left: Vec<_> = self.pools.iter().zip(self.used(sm)).map(left).collect();
        let (warps, registers) = left[2..].split_at(self.size.partitions);
        FreeResources {
            size: self.size,
            slots: !self.slots.latest(sm),
            threads: left[0],
            shared: left[1],
            warps: warps.into(),
            registers: registers.into(),
        }
    }

    /// By credit pool: how much of the SM is allocated.
    pub fn used(&self, sm: Bits) -> Vec<Bits> {
        self.pools.iter().map(|pool| pool.used.latest(sm)).collect()
    }

    /// By credit pool: how much a block takes.
    pub fn amounts(&self, resources: BlockResources) -> Vec<Bits> {
        let (warps, shape) = (
            split_by_partition(self.size, resources.warps_per_partition),
            self.pools[2 + self.size.partitions].shape,
        );
        let registers =
            warps.iter().map(|warps| warps.resize(shape) * resources.registers.resize(shape));
        let amounts =
            [resources.threads, resources.shared].into_iter().chain(warps.clone()).chain(registers);
        amounts.zip(&self.pools).map(|(amount, pool)| amount.resize(pool.shape)).collect()
    }

    pub fn allocate(&self, sm: Bits, slot: Bits, resources: BlockResources) {
        self.slots.write(sm, self.slots.latest(sm).with_bit(slot, true));
        for (CreditPool { used, .. }, amount) in self.pools.iter().zip(self.amounts(resources)) {
            used.write(sm, used.latest(sm) + amount);
        }
    }

    pub fn release(&self, sm: Bits, slot: Bits, resources: BlockResources) {
        self.slots.write(sm, self.slots.latest(sm).with_bit(slot, false));
        for (CreditPool { used, .. }, amount) in self.pools.iter().zip(self.amounts(resources)) {
            used.write(sm, used.latest(sm) - amount);
        }
    }

    /// Frees everything on `sm`.
    pub fn clear(&self, sm: Bits) {
        self.pools.iter().map(|it| it.used).chain([self.slots]).for_each(|it| it.write(sm, 0));
    }

    /// No resource of the SM is overcommitted.
    pub fn is_within_capacity(&self, sm: Bits) -> Bit {
        all(self.pools.iter().map(|pool| pool.used.latest(sm).le(pool.capacity)))
    }
}

/// The warps of a block of `threads`.
pub fn warps_of(size: SmSize, threads: Bits) -> Bits {
    let rounded_up = threads.resize(threads.width() + 1) + (size.lanes - 1);
    let warps = rounded_up >> size.lanes.ilog2();
    warps.resize(Shape::number(warps.width().max(size.warp_count().width())))
}

/// What one SM has left.
pub struct FreeResources {
    size: SmSize,
    /// A bit for each free block slot.
    pub slots: Bits,
    pub threads: Bits,
    pub shared: Bits,
    /// By partition: the free warp slots.
    pub warps: Vec<Bits>,
    /// By partition: the free registers.
    pub registers: Vec<Bits>,
}

impl FreeResources {
    /// What an empty SM has.
    pub fn all(size: SmSize) -> Self {
        let whole = |capacity: usize| Bits::lit(CreditPool::shape(capacity), capacity as u64);
        Self {
            size,
            slots: Bits::ones(size.blocks),
            threads: whole(size.threads),
            shared: whole(size.shared),
            warps: vec![whole(size.warps); size.partitions],
            registers: vec![whole(size.registers); size.partitions],
        }
    }

    /// How many more warps each partition can take, if each warp needs `registers`.
    pub fn warp_room(&self, registers: Bits) -> Vec<Bits> {
        let room = |(slots, &file): (&Bits, &Bits)| {
            times(file, registers, slots.resize(self.size.warp_count()))
        };
        self.warps.iter().zip(&self.registers).map(room).collect()
    }

    /// What the SM lacks for one more block with these needs.
    pub fn shortage(&self, threads: Bits, registers: Bits, shared: Bits) -> Shortage {
        let each = warps_of(self.size, threads);
        let slots =
            sum(each.shape(), self.warps.iter().map(|it| it.resize(self.size.warp_count())));
        let exceeds = |wanted: Bits, free: Bits| wanted.resize(free.shape()).gt(free);
        Shortage {
            warps: slots.lt(each),
            threads: exceeds(threads, self.threads),
            registers: slots.ge(each) & sum(each.shape(), self.warp_room(registers)).lt(each),
            shared: exceeds(shared, self.shared),
            blocks: self.slots.none(),
        }
    }

    /// How many more blocks with these needs the SM can take.
    pub fn block_room(&self, threads: Bits, registers: Bits, shared: Bits) -> Bits {
        let each = warps_of(self.size, threads);
        let by_warps = sum(each.shape(), self.warp_room(registers)) / each;
        let by_slots = self.slots.count_ones();
        let wide = Shape::number(by_warps.width().max(by_slots.width()));
        let room = by_slots.resize(wide).min(by_warps.resize(wide)).resize(by_slots.shape());
        times(self.shared, shared, times(self.threads, threads, room))
    }
}

/// How many times `each` fits in `free`, up to `most`.
fn times(free: Bits, each: Bits, most: Bits) -> Bits {
    let times = free / each.resize(free.shape());
    let wide = Shape::number(free.width().max(most.width()));
    mux(each.none(), most, most.resize(wide).min(times.resize(wide)).resize(most.shape()))
}
