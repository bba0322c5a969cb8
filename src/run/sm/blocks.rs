//! Following an SM's kernels, blocks and warps as they come and go, and keeping their figures.

use warpwright_hdl::sim::Domain;

use super::{Partition, Sm, WarpSlot};
use crate::lanes::lanes_of;
use crate::plan::Op;
use crate::run::apart::Stragglers;
use crate::run::record::Span;
use crate::run::tally::Tally;
use crate::run::wiring::read;

/// A kernel that has blocks on the SM, or had some since its figures were last taken.
pub struct Tenant<'a> {
    pub number: usize,
    pub op: Op<'a>,
    pub tally: Tally,
    presence: Presence,
    /// Its place can go to another kernel.
    has_left: bool,
}

/// Counts the cycles in which there is any block.
#[derive(Default)]
pub struct Presence {
    blocks: usize,
    since: u64,
    pub cycles: u128,
}

impl Presence {
    fn enter(&mut self, now: u64) {
        if self.blocks == 0 {
            self.since = now;
        }
        self.blocks += 1;
    }

    fn leave(&mut self, now: u64) {
        self.cycles += u128::from(now.saturating_sub(self.since));
        (self.blocks, self.since) = (self.blocks - 1, self.since.max(now));
    }
}

impl Sm<'_> {
    /// Follows blocks and warps as the allocator starts and ends them.
    pub(super) fn observe_allocator(&mut self, domain: &Domain) {
        let now = domain.now();
        lanes_of(domain.get(self.wires.ended) as u32).for_each(|slot| self.close(slot, now));
        if let started = read(domain, self.wires.started)
            && started.valid != 0
        {
            let (number, block) = (started.kernel as usize, started.index as u32);
            let (tenant, slot) = (self.admit(number), &mut self.blocks[started.slot as usize]);
            let Tenant { op, presence, .. } = &mut self.tenants[tenant];
            slot.lanes.reset(op.kernel, op.lanes, block.into());
            slot.tenant = tenant;
            slot.span = Some(Span {
                op: number,
                block,
                sm: self.index,
                slot: started.slot as u8,
                start: now,
                end: now,
            });
            presence.enter(now);
            self.presence.enter(now);
        }
        if let launch = read(domain, self.wires.launch)
            && launch.valid != 0
        {
            let partition = &mut self.partitions[domain.get(self.wires.launch_partition) as usize];
            let warp = &mut partition.warps[launch.warp as usize];
            (warp.block_slot, warp.last_issue) = (launch.slot as usize, now);
            warp.tenant = self.blocks[warp.block_slot].tenant;
            warp.stragglers = Stragglers::default();
            warp.index = domain.get(self.wires.launch_index) as u32;
            let op = self.tenants[warp.tenant].op;
            warp.lanes.reset(op.kernel, op.lanes, warp.index);
            partition.meter.give(launch.warp as usize, warp.tenant);
            self.progress += 1;
        }
    }

    /// The place in `tenants` of the kernel of a block that arrives.
    fn admit(&mut self, number: usize) -> usize {
        if let Some(known) = self.tenants.iter().position(|tenant| tenant.number == number) {
            self.tenants[known].has_left = false;
            return known;
        }
        let op = self.plan.kernel(number).expect("a block belongs to a launch");
        if self.presence.blocks == 0 {
            let shared = op.occupancy.blocks_per_sm * op.footprint.shared_bytes;
            self.port.start_kernel(&self.plan.chip, shared);
        }
        let (tally, presence, has_left) = Default::default();
        let tenant = Tenant { number, op, tally, presence, has_left };
        let Some(free) = self.tenants.iter().position(|tenant| tenant.has_left) else {
            self.tenants.push(tenant);
            return self.tenants.len() - 1;
        };
        self.tenants[free] = tenant;
        free
    }

    fn close(&mut self, slot: usize, end: u64) {
        let Some(span) = self.blocks[slot].span.take() else { return };
        self.ended.push(Span { end: end.max(span.start), ..span });
        self.tenants[self.blocks[slot].tenant].presence.leave(end);
        self.presence.leave(end);
        self.progress += 1;
    }

    /// The ops that have blocks here.
    pub fn residents(&self) -> impl Iterator<Item = usize> {
        self.tenants.iter().filter(|it| it.presence.blocks > 0).map(|it| it.number)
    }

    /// When the first of `op`'s blocks that have not been collected started here.
    pub fn started(&self, op: usize) -> Option<u64> {
        let spans = self.blocks.iter().filter_map(|slot| slot.span.as_ref()).chain(&self.ended);
        spans.filter(|span| span.op == op).map(|span| span.start).min()
    }

    /// The most warp slots that any partition has used. The allocator takes the lowest first.
    pub fn warp_slots_used(&self) -> usize {
        let used = |partition: &Partition| {
            partition.warps.iter().filter(|warp| warp.last_issue > 0).count()
        };
        self.partitions.iter().map(used).max().unwrap_or(0)
    }

    pub fn block_id(&self, warp: &WarpSlot) -> [u32; 3] {
        self.blocks[warp.block_slot].lanes.id()
    }

    /// Gives `take` each op, and what it has done here since the last call.
    pub fn take_tallies(&mut self, mut take: impl FnMut(usize, Tally)) {
        for tenant in self.tenants.iter_mut().filter(|tenant| !tenant.has_left) {
            let mut tally = std::mem::take(&mut tenant.tally);
            tally.active_sm_cycles = std::mem::take(&mut tenant.presence.cycles);
            tally.resident_warp_cycles =
                u128::from(tally.warp_instructions + tally.stalls.iter().sum::<u64>());
            if tenant.op.is_timed() {
                (tally.warp_instructions, tally.thread_instructions, tally.stalls) =
                    Default::default();
            }
            tenant.has_left = tenant.presence.blocks == 0;
            take(tenant.number, tally);
        }
    }

    /// Closes the books of a run that stops in cycle `end` with blocks still here.
    pub fn stop(&mut self, end: u64, domain: &Domain) {
        let end_here = end.max(domain.now());
        for partition in &mut self.partitions {
            partition.meter.update(end_here, [0; 7], &mut self.tenants, |it| &mut it.tally);
        }
        (0..self.blocks.len()).for_each(|slot| self.close(slot, end_here));
    }
}
