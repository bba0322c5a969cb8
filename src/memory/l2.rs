//! The L2 cache and the DRAM behind it, whose bandwidths all SMs share.

use std::ops::Range;

use super::cache::Cache;
use super::coalesce::lines_of;
use super::{LINE_BYTES, SECTOR_BYTES, Sectors, Traffic};
use crate::chip::Chip;

/// Moves sectors at a fixed rate, first come, first served.
struct Channel {
    /// In cycles, with `FRACTION_BITS` after the point.
    per_sector: u128,
    free_at: u128,
}

impl Channel {
    const FRACTION_BITS: u32 = 32;

    /// One that moves `bytes` in `cycles`.
    fn new(bytes: u64, cycles: u64) -> Self {
        let per_sector =
            (u128::from(SECTOR_BYTES * cycles) << Self::FRACTION_BITS) / u128::from(bytes);
        Self { per_sector, free_at: 0 }
    }

    /// How many whole cycles after `now` the last of these sectors starts to move.
    fn delay(&mut self, sectors: u32, now: u64) -> u64 {
        let start = self.free_at.max(u128::from(now) << Self::FRACTION_BITS);
        self.free_at = start + self.per_sector * u128::from(sectors);
        ((self.free_at - self.per_sector) >> Self::FRACTION_BITS) as u64 - now
    }
}

/// Write-back. A write takes its sectors without reading them, and does not wait for them.
pub struct L2 {
    cache: Cache,
    crossbar: Channel,
    dram: Channel,
    latency: u64,
    dram_latency: u64,
    /// How long copies keep DRAM busy in a window, as of the one that ended in this cycle.
    copying: (u128, u64),
}

impl L2 {
    pub fn new(chip: &Chip) -> Self {
        Self {
            cache: Cache::new((u64::from(chip.l2_bytes) / LINE_BYTES) as usize),
            crossbar: Channel::new(chip.l2_bytes_per_cycle.into(), 1),
            dram: Channel::new(1000 * u64::from(chip.dram_gb_per_s), chip.clock_mhz.into()),
            latency: chip.l2_latency.into(),
            dram_latency: chip.dram_latency.into(),
            copying: (0, 0),
        }
    }

    /// Copy engines move `bytes` to or from DRAM during `window`, or as many as DRAM can. In the
    /// windows since the last call they have gone on as they were.
    pub fn share_dram(&mut self, bytes: u64, window: &Range<u64>) {
        let (length, (was_busy, since)) = (window.end - window.start, self.copying);
        let busy = self.dram.per_sector * u128::from(bytes) / u128::from(SECTOR_BYTES);
        self.copying = (busy.min(u128::from(length) << Channel::FRACTION_BITS), window.end);
        let skipped = u128::from((window.start - since) / length);
        for (start, busy) in [(since, skipped * was_busy), (window.start, self.copying.0)] {
            self.dram.free_at =
                self.dram.free_at.max(u128::from(start) << Channel::FRACTION_BITS) + busy;
        }
    }

    /// As [`Self::access`], for an SM's state, which goes straight to DRAM or comes from it.
    pub fn stream(&mut self, sectors: u32, now: u64) -> u64 {
        now + self.crossbar.delay(sectors, now).max(self.dram.delay(sectors, now))
            + self.dram_latency
    }

    /// As [`Self::access`], for all of some addresses.
    pub fn access_range(
        &mut self,
        addresses: Range<u64>,
        writes: bool,
        now: u64,
        traffic: &mut Traffic,
    ) -> u64 {
        let answers = lines_of(addresses).map(|it| self.access(it, !writes, writes, now, traffic));
        answers.fold(now, u64::max)
    }

    /// The cycle in which the SM that asked in cycle `now` has the answer. Requests must come in
    /// order of time. An atomic both `reads` and `writes`.
    pub fn access(
        &mut self,
        sectors: Sectors,
        reads: bool,
        writes: bool,
        now: u64,
        traffic: &mut Traffic,
    ) -> u64 {
        let mut answer = now + self.crossbar.delay(sectors.mask.count_ones(), now) + self.latency;
        let (line, evicted) = self.cache.touch(sectors.line);
        let missing = if reads { sectors.mask & !line.present } else { 0 };
        if evicted != 0 {
            answer = answer.max(now + self.dram.delay(evicted.count_ones(), now) + self.latency);
        }
        if missing != 0 {
            line.ready = line
                .ready
                .max(now + self.dram.delay(missing.count_ones(), now) + self.dram_latency);
        }
        if reads {
            answer = answer.max(line.ready);
            traffic.l2_misses += u64::from(missing.count_ones());
            traffic.l2_hits += u64::from((sectors.mask & !missing).count_ones());
        }
        line.present |= sectors.mask;
        line.dirty |= if writes { sectors.mask } else { 0 };
        traffic.dram_bytes += SECTOR_BYTES * u64::from(missing.count_ones() + evicted.count_ones());
        answer
    }
}
