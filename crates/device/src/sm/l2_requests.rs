//! The memory instructions of one SM that L2 serves at the end of a window.
//!
//! Only what another SM can see is done in L2's order: the timing of L2 itself, and writes. A load
//! reads memory as the window found it, and reads again in its turn only if a write has come between.
//! The SM takes the responses when it next runs, while its state is in the host's cache.

use warpwright_hdl::sim::NEVER;
use warpwright_isa::address_space::GlobalMemory;
use warpwright_isa::op::AccessKind;
use warpwright_lanes::{Access, prefetch};
use warpwright_memory::{L2, Request};
use warpwright_rtl::isa::Group;

use super::{Signal, Sm, WarpPc};
use crate::Supplier;

/// A memory instruction that waits for L2.
pub struct L2Request {
    pub cycle: u64,
    pub resident_kernel: usize,
    pub block: u64,
    pub partition: usize,
    pub warp_pc: WarpPc,
    /// Without a result, the warp may leave its slot before L2 serves the request.
    pub has_result: bool,
    pub request: Request,
}

pub struct L2Requests {
    /// In order of issue.
    pub requests: Vec<L2Request>,
    /// By request. Those past the last are spare.
    #[expect(
        clippy::vec_box,
        reason = "an access is large, and a vector's spare room would be too"
    )]
    accesses: Vec<Box<Access>>,
    /// How many of the requests L2 has served, and how many responses the SM has taken.
    served: usize,
    received: usize,
    /// No response that the SM has yet to take is due before this cycle.
    pub due: u64,
}

impl Default for L2Requests {
    fn default() -> Self {
        Self { requests: Vec::new(), accesses: Vec::new(), served: 0, received: 0, due: NEVER }
    }
}

impl L2Requests {
    #[inline(always)]
    pub fn push(&mut self, request: L2Request, access: &Access) {
        if self.accesses.len() == self.requests.len() {
            self.accesses.push(Box::default());
        }
        self.accesses[self.requests.len()].copy_global_part(access);
        self.requests.push(request);
    }

    /// Asks the host to bring a request into its caches.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let access = std::ptr::from_ref::<Access>(&self.accesses[index]).cast::<u8>();
        prefetch(self.requests.as_ptr().wrapping_add(index));
        [access, access.wrapping_add(64)].into_iter().for_each(prefetch);
    }
}

/// The lines of global memory that may have been written so far in a window, as a Bloom filter.
pub struct WrittenLines {
    bits: Box<[u64; Self::WORDS]>,
    is_empty: bool,
    /// Any line may have been written.
    is_full: bool,
}

impl Default for WrittenLines {
    fn default() -> Self {
        Self { bits: [0; Self::WORDS].into(), is_empty: true, is_full: false }
    }
}

impl WrittenLines {
    const WORDS: usize = 1024;

    fn place(line: u64) -> (usize, u64) {
        // This is 2^64 over the golden ratio. Neighbouring lines share a word.
        let word = (line / 64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::WORDS.ilog2());
        (word as usize, 1 << (line % 64))
    }

    pub fn clear(&mut self) {
        if !std::mem::replace(&mut self.is_empty, true) {
            self.bits.fill(0);
        }
        self.is_full = false;
    }

    pub fn insert_all(&mut self) {
        self.is_full = true;
    }

    fn insert(&mut self, access: &Access) {
        self.is_empty = false;
        access.for_each_line(|line| {
            let (word, bit) = Self::place(line);
            self.bits[word] |= bit;
        });
    }

    fn may_overlap(&self, access: &Access) -> bool {
        let mut overlaps = self.is_full;
        if !self.is_empty {
            access.for_each_line(|line| {
                let (word, bit) = Self::place(line);
                overlaps |= self.bits[word] & bit != 0;
            });
        }
        overlaps
    }
}

impl Sm {
    /// Makes this window's loads from memory as it is before any of the window's writes.
    pub(super) fn load_early(&mut self, memory: &GlobalMemory) {
        let L2Requests { requests, accesses, .. } = &self.for_l2;
        for (it, access) in requests.iter().zip(accesses) {
            if it.has_result && access.global != 0 && access.kind == AccessKind::Load {
                access
                    .load(memory, &mut self.partitions[it.partition].warps[it.warp_pc.warp].lanes);
            }
        }
    }

    /// Has L2 serve the SM's next request, which takes effect at once.
    pub fn serve_next(
        &mut self,
        l2: &mut L2,
        memory: &mut GlobalMemory,
        written: &mut WrittenLines,
        is_monitored: bool,
    ) {
        let index = self.for_l2.served;
        if self.for_l2.accesses[index].is_staged() {
            return self.serve_copy(l2, memory);
        }
        let L2Requests { requests, accesses, served, due, .. } = &mut self.for_l2;
        let (it, access) = (&requests[index], &accesses[index]);
        let is_load = access.kind == AccessKind::Load;
        if access.global != 0 && (!is_load || written.may_overlap(access)) {
            let warps = &mut self.partitions[it.partition].warps;
            let warp = it.has_result.then(|| &mut warps[it.warp_pc.warp].lanes);
            self.progress += u64::from(access.perform(memory, warp));
            if !is_load {
                written.insert(access);
            }
        }
        let traffic = &mut self.resident_kernels[it.resident_kernel].counters.traffic;
        let misses = traffic.l2_misses;
        (*served, *due) = (index + 1, self.port.send(&it.request, it.cycle, l2, traffic).min(*due));
        if is_monitored {
            let supplier = if traffic.l2_misses > misses { Supplier::Dram } else { Supplier::L2 };
            self.partitions[it.partition].supplied_by(it.warp_pc, it.cycle, supplier);
        }
    }

    /// A `cp.async` is received at once, since a later commit of its warp needs its time.
    fn serve_copy(&mut self, l2: &mut L2, memory: &GlobalMemory) {
        self.receive_responses();
        let L2Requests { requests, accesses, served, received, .. } = &mut self.for_l2;
        let (it, access) = (&requests[*served], &accesses[*served]);
        (*served, *received) = (*served + 1, *served + 1);
        let kernel = &mut self.resident_kernels[it.resident_kernel];
        self.port.send(&it.request, it.cycle, l2, &mut kernel.counters.traffic);
        let ready = self.port.receive(&it.request, it.cycle);
        let groups = &mut self.partitions[it.partition].warps[it.warp_pc.warp].groups;
        groups.finish(Group::Copy, ready);
        groups.unserved -= 1;
        let (block, data) = ((kernel.grid.op, it.block), access.copied(memory));
        self.signal(ready, block, Signal::Data(data));
    }

    /// Schedules the results of the requests that L2 has served.
    pub fn receive_responses(&mut self) {
        let L2Requests { requests, served, received, due, .. } = &mut self.for_l2;
        for it in &requests[std::mem::replace(received, *served)..*served] {
            let (ready, partition) =
                (self.port.receive(&it.request, it.cycle), &mut self.partitions[it.partition]);
            if it.has_result || it.request.is_fence() {
                partition.writebacks.push(ready, it.warp_pc);
                partition.due = partition.due.min(ready);
            }
            if it.has_result {
                partition.warps[it.warp_pc.warp].pending_results -= 1;
            }
            self.due = self.due.min(ready);
        }
        *due = NEVER;
    }

    /// Takes the last window's responses, and makes room for this window's requests.
    pub(super) fn begin_l2_requests(&mut self) {
        self.receive_responses();
        self.for_l2.requests.clear();
        (self.for_l2.served, self.for_l2.received) = (0, 0);
        self.port.all_received();
    }
}
