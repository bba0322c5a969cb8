//! The L2 cache and the DRAM behind it, which all SMs share.
//!
//! An address picks a slice. A slice has its own tags, crossbar port and DRAM channel, and shares
//! no state with another.

use std::ops::Range;

use warpwright_chip::Chip;
use warpwright_isa::op::AccessKind;

use crate::bus::{Bus, Ticks, ticks};
use crate::cache::{CONTEXT, Cache, WAYS};
use crate::coalesce::lines_of;
use crate::dram::Channel;
use crate::{LINE_BYTES, SECTOR_BYTES, Sectors, Traffic, spread};

/// This many consecutive lines belong to one slice.
const STRIPE: u64 = 4;

struct Slice {
    cache: Cache,
    port: Bus,
    dram: Channel,
}

/// A write-back cache. A write allocates its sectors without reading them, and does not wait.
pub struct L2 {
    slices: Vec<Slice>,
    latency: u64,
    far_latency: u64,
    dram_latency: u64,
    atomic_interval: u64,
    /// How long copies keep each channel busy in a window, and the end of the window last measured.
    copying: (Ticks, u64),
    /// The slice that the next stripe of a context save or restore goes through.
    next_streamed: usize,
}

impl L2 {
    pub fn new(chip: &Chip) -> Self {
        let count = u64::from(chip.l2_slices);
        let slice = |_| Slice {
            cache: Cache::new((u64::from(chip.l2_bytes) / LINE_BYTES / count) as usize),
            port: Bus::new(chip.l2_bytes_per_cycle.into(), count),
            dram: Channel::new(chip),
        };
        Self {
            slices: (0..count).map(slice).collect(),
            latency: chip.l2_latency.into(),
            far_latency: chip.l2_far_latency.clamp(chip.l2_latency, chip.dram_latency).into(),
            dram_latency: chip.dram_latency.into(),
            atomic_interval: chip.atomic_interval.into(),
            copying: (0, 0),
            next_streamed: 0,
        }
    }

    /// Reserves DRAM time for the copy engines to move `bytes` during `window`, or as many as DRAM
    /// can. Windows skipped since the last call are counted at the previous rate.
    pub fn share_dram(&mut self, bytes: u64, window: &Range<u64>) {
        let (length, (was_busy, since)) = (window.end - window.start, self.copying);
        if bytes == 0 && was_busy == 0 {
            self.copying.1 = window.end;
            return;
        }
        let per_stripe = Ticks::from(SECTOR_BYTES) * self.slices.len() as Ticks;
        let busy = self.slices[0].dram.bus.per_sector * Ticks::from(bytes) / per_stripe;
        self.copying = (busy.min(ticks(length)), window.end);
        let skipped = Ticks::from((window.start - since) / length);
        for Slice { dram, .. } in &mut self.slices {
            dram.bus.occupy(skipped * was_busy, since);
            dram.bus.occupy(self.copying.0, window.start);
        }
    }

    /// As [`Self::access`], for a context save or restore, which goes straight to or from DRAM.
    pub fn stream(&mut self, mut sectors: u32, now: u64) -> u64 {
        let mut delay = 0;
        while sectors > 0 {
            let part = sectors.min((STRIPE * LINE_BYTES / SECTOR_BYTES) as u32);
            let Slice { port, dram, .. } = &mut self.slices[self.next_streamed];
            delay = port.delay(part, now).max(dram.bus.delay(part, now)).max(delay);
            sectors -= part;
            self.next_streamed += 1;
            if self.next_streamed == self.slices.len() {
                self.next_streamed = 0;
            }
        }
        now + delay + self.dram_latency
    }

    /// As [`Self::access`], for a range of addresses.
    pub fn access_range(
        &mut self,
        addresses: Range<u64>,
        writes: bool,
        now: u64,
        traffic: &mut Traffic,
    ) -> u64 {
        let kind = if writes { AccessKind::Store } else { AccessKind::Load };
        lines_of(addresses).map(|it| self.access(it, kind, now, traffic)).fold(now, u64::max)
    }

    /// The cycle in which the response to a request of cycle `now` reaches the SM. Requests must
    /// come in order of time.
    pub fn access(
        &mut self,
        sectors: Sectors,
        kind: AccessKind,
        now: u64,
        traffic: &mut Traffic,
    ) -> u64 {
        let (reads, writes) = (kind != AccessKind::Store, kind != AccessKind::Load);
        let (count, stripe) = (self.slices.len() as u64, (sectors.line & !CONTEXT) / STRIPE);
        let Slice { cache, port, dram } = &mut self.slices[spread(stripe, count)];
        let own = (sectors.line & CONTEXT) | (stripe / count * STRIPE + sectors.line % STRIPE);

        let moving = port.per_sector * Ticks::from(sectors.mask.count_ones());
        let updating = ticks(self.atomic_interval * u64::from(sectors.updates));
        port.occupy(updating.saturating_sub(moving), now);
        let arrival = now + port.delay(sectors.mask.count_ones(), now);
        let (line, found) = cache.touch(own);
        let missing = if reads { sectors.mask & !line.present } else { 0 };
        // The near partition keeps copies of the far one's lines, so it holds the newer half.
        let is_far = reads && found.age.is_some_and(|age| age >= WAYS / 2);
        let mut response_at = arrival + if is_far { self.far_latency } else { self.latency };
        let evicted = found.evicted.dirty.count_ones();
        if evicted != 0 {
            let delay = dram.delay(found.evicted.number() & !CONTEXT, evicted, true, now);
            response_at = response_at.max(now + delay + self.latency);
        }
        if missing != 0 {
            let delay = dram.delay(own & !CONTEXT, missing.count_ones(), false, now);
            line.ready = line.ready.max(now + delay + self.dram_latency);
        }
        if reads {
            response_at = response_at.max(line.ready);
            traffic.l2_misses += u64::from(missing.count_ones());
            traffic.l2_hits += u64::from((sectors.mask & !missing).count_ones());
        }
        line.present |= sectors.mask;
        line.dirty |= if writes { sectors.mask } else { 0 };
        traffic.dram_bytes += SECTOR_BYTES * u64::from(missing.count_ones() + evicted);
        response_at
    }
}
