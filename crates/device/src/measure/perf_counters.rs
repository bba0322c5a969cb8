//! Performance counters, kept outside the netlist so that nothing in it has to count every cycle.

use std::ops::AddAssign;

use warpwright_memory::Traffic;
use warpwright_rtl::sm::partition::Status;

/// Why a resident warp does not issue in a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stall {
    Memory,
    Dependency,
    Barrier,
    Asynchronous,
    Fetch,
    UnitBusy,
    NotSelected,
    Draining,
    Switching,
}

impl Stall {
    pub const COUNT: usize = 9;
    pub const ALL: [Stall; Self::COUNT] = [
        Stall::Memory,
        Stall::Dependency,
        Stall::Barrier,
        Stall::Asynchronous,
        Stall::Fetch,
        Stall::UnitBusy,
        Stall::NotSelected,
        Stall::Draining,
        Stall::Switching,
    ];

    pub fn name(self) -> &'static str {
        [
            "memory",
            "dependency",
            "barrier",
            "async",
            "fetch",
            "unit_busy",
            "not_selected",
            "draining",
            "switching",
        ][self as usize]
    }

    /// A mask of warps for each of [`Self::ALL`], given the one-hot warp that `issued`.
    #[inline(always)]
    pub fn masks(status: Status<u64>, issued: u64) -> [u64; Stall::COUNT] {
        let Status {
            resident,
            requested,
            finished,
            at_barrier,
            awaiting,
            buffered,
            blocked,
            loading,
            halted,
        } = status;
        if halted != 0 {
            return [0, 0, 0, 0, 0, 0, 0, 0, resident];
        }
        let waiting = resident & !(requested | finished | at_barrier | awaiting);
        let decoded = waiting & buffered;
        [
            decoded & loading,
            decoded & blocked & !loading,
            at_barrier,
            awaiting,
            waiting & !buffered,
            decoded & !blocked,
            requested & !issued,
            finished,
            0,
        ]
    }

    /// The stall of one warp; `None` if the warp issued or is not resident.
    pub fn of(warp: usize, masks: &[u64; Stall::COUNT]) -> Option<Stall> {
        Self::ALL.into_iter().find(|&stall| masks[stall as usize] >> warp & 1 != 0)
    }
}

/// Performance counters, summed over a set of warps.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerfCounters {
    pub warp_instructions: u64,
    /// Instructions that issued as the second of a pair.
    pub pairs: u64,
    pub thread_instructions: u64,
    /// Warp-cycles for each of [`Stall::ALL`].
    pub stalls: [u64; Stall::COUNT],
    /// Warp-cycles of residency. A timed kernel's count here, but as neither issues nor stalls.
    pub resident_warp_cycles: u128,
    /// Cycles in which an SM held a block, over all SMs.
    pub active_sm_cycles: u128,
    pub traffic: Traffic,
}

impl PerfCounters {
    /// Warp-cycles in which a warp issued.
    pub fn issue_cycles(&self) -> u64 {
        self.warp_instructions.saturating_sub(self.pairs)
    }

    /// The share of warp slots in use, on SMs that held a block.
    pub fn occupancy(&self, warps_per_sm: u32) -> f64 {
        let slot_cycles = self.active_sm_cycles * u128::from(warps_per_sm);
        self.resident_warp_cycles as f64 / slot_cycles.max(1) as f64
    }
}

impl AddAssign for PerfCounters {
    fn add_assign(&mut self, other: Self) {
        self.warp_instructions += other.warp_instructions;
        self.pairs += other.pairs;
        self.thread_instructions += other.thread_instructions;
        self.stalls.iter_mut().zip(other.stalls).for_each(|(mine, more)| *mine += more);
        self.resident_warp_cycles += other.resident_warp_cycles;
        self.active_sm_cycles += other.active_sm_cycles;
        self.traffic += other.traffic;
    }
}

/// The stalls of a partition that runs, which are all but [`Stall::Switching`]. They fill one vector.
const RUNNING: usize = Stall::Switching as usize;

/// Counts one partition's stalls, which stay the same until the partition next steps.
#[derive(Default)]
#[repr(C)]
pub struct StallMeter {
    since: u64,
    /// Before this cycle, the partition is known to run the warps of `first` alone, and `recent` cannot
    /// overflow.
    simple_until: u64,
    /// Warp-cycles of `first` that its sums lack.
    recent: [u32; RUNNING],
    first: Share,
    others: Vec<Share>,
}

/// The warps of one kernel.
#[derive(Default)]
#[repr(C)]
struct Share {
    /// How many of them have had each stall since the last step.
    counts: [u32; Stall::COUNT],
    /// The warp-cycles that have yet to be taken.
    sums: [u64; Stall::COUNT],
    owner: usize,
    /// The warp slots that they used last.
    warps: u64,
}

impl StallMeter {
    /// Attributes the stalls of a warp slot, which is empty, to `owner` from here on.
    pub fn assign(&mut self, warp: usize, owner: usize) {
        if self.shares().all(|it| it.owner != owner) {
            self.others.push(Share { owner, ..Share::default() });
            self.simple_until = 0;
        }
        for share in self.shares() {
            share.warps = share.warps & !(1 << warp) | u64::from(share.owner == owner) << warp;
        }
    }

    fn shares(&mut self) -> impl Iterator<Item = &mut Share> {
        [&mut self.first].into_iter().chain(&mut self.others)
    }

    /// Calls `take` with each owner and its stalls since the last call.
    pub fn take(&mut self, mut take: impl FnMut(usize, [u64; Stall::COUNT])) {
        self.add_recent();
        for share in self.shares().filter(|it| it.sums != [0; Stall::COUNT]) {
            take(share.owner, std::mem::take(&mut share.sums));
        }
    }

    /// Drops the shares of the owners that have left, whose stalls have been taken.
    pub fn retain(&mut self, is_resident: impl Fn(usize) -> bool) {
        self.others.retain(|it| is_resident(it.owner));
        if let Some(other) = self.others.pop_if(|_| !is_resident(self.first.owner)) {
            self.first = other;
        }
    }

    fn add_recent(&mut self) {
        for (sum, recent) in self.first.sums.iter_mut().zip(std::mem::take(&mut self.recent)) {
            *sum += u64::from(recent);
        }
    }

    /// Counts the stall cycles before `cycle`. `masks` are the stalls from `cycle` on.
    #[inline(always)]
    pub fn update(&mut self, cycle: u64, masks: [u64; Stall::COUNT]) {
        let cycles = cycle - std::mem::replace(&mut self.since, cycle);
        self.add_recent();
        for share in self.shares() {
            for (sum, count) in share.sums.iter_mut().zip(share.counts) {
                *sum += cycles * u64::from(count);
            }
            share.counts = masks.map(|mask| (mask & share.warps).count_ones());
        }
        let is_simple = self.others.is_empty() && masks[RUNNING] == 0;
        self.simple_until = if is_simple { cycle + u64::from(u32::MAX / u64::BITS) } else { 0 };
    }

    /// As [`Self::update`] in the usual case. Returns false, and does nothing, in any other.
    #[inline(always)]
    pub fn try_update(&mut self, cycle: u64, status: Status<u64>, issued: u64) -> bool {
        if (cycle >= self.simple_until) | (status.halted != 0) {
            return false;
        }
        let cycles = (cycle - std::mem::replace(&mut self.since, cycle)) as u32;
        let masks = Stall::masks(Status { halted: 0, ..status }, issued);
        for (recent, count) in self.recent.iter_mut().zip(self.first.counts) {
            *recent += cycles * count;
        }
        for (count, mask) in self.first.counts.iter_mut().zip(&masks[..RUNNING]) {
            *count = mask.count_ones();
        }
        true
    }
}
