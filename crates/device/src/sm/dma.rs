//! The engine that moves an SM's context image to or from memory.
//!
//! The engine takes the preemption unit's requests as they come and joins them into one transfer, so
//! the netlist is idle while the image is on its way.

use warpwright_hdl::sim::NEVER;
use warpwright_memory::MemoryPort;

/// A burst that is not full leaves after this many cycles without a request.
const GATHER_CYCLES: u64 = 8;

/// Bytes of an image in flight through the memory system.
pub struct Burst {
    pub cycle: u64,
    pub bytes: u64,
    pub is_restored: bool,
}

#[derive(Default)]
pub struct Dma {
    queued_bytes: u64,
    last_request: u64,
    /// The bursts that L2 serves at the end of this window.
    pub bursts: Vec<Burst>,
}

impl Dma {
    pub fn request(&mut self, bytes: u64, now: u64) {
        (self.queued_bytes, self.last_request) = (self.queued_bytes + bytes, now);
    }

    pub fn is_empty(&self) -> bool {
        self.queued_bytes == 0
    }

    /// Sends the bursts that can leave in cycle `now`. Returns the cycle in which a burst that waits
    /// only for more requests leaves.
    pub fn advance(&mut self, port: &mut MemoryPort, now: u64, is_restored: bool) -> u64 {
        while let Some(most) = port.room_for_burst().filter(|_| !self.is_empty()) {
            if self.queued_bytes < most && now < self.last_request + GATHER_CYCLES {
                return self.last_request + GATHER_CYCLES;
            }
            let bytes = self.queued_bytes.min(most);
            self.queued_bytes -= bytes;
            port.stream(bytes);
            self.bursts.push(Burst { cycle: now, bytes, is_restored });
        }
        NEVER
    }
}

#[cfg(test)]
mod tests {
    use warpwright_chip::Chip;
    use warpwright_memory::L2;

    use super::*;

    #[test]
    fn images_move_whole_at_the_rate_of_dram_in_full_bursts() {
        for (sms, requests) in [(2, 8000), (16, 1000), (132, 64)] {
            let mut chip = Chip::load("h100", "".as_ref(), []).unwrap();
            (chip.sms, chip.l1_miss_sectors) = (sms, 0);
            let (mut l2, mut moved, mut done) = (L2::new(&chip), Vec::new(), 0);
            let mut engines =
                Vec::from_iter((0..sms).map(|_| (Dma::default(), MemoryPort::new(&chip))));
            for now in 0..100_000 {
                for (dma, port) in &mut engines {
                    port.busy_until(now);
                    if now < requests {
                        dma.request(4096, now);
                    }
                    dma.advance(port, now, false);
                    for Burst { bytes, .. } in dma.bursts.drain(..) {
                        done = port.serve_stream(*moved.push_mut(bytes), now, &mut l2).max(done);
                    }
                }
            }
            let (count, bytes) = (u64::from(sms) * requests, moved.iter().sum::<u64>());
            assert_eq!(bytes, 4096 * count);
            let full = MemoryPort::new(&chip).room_for_burst().unwrap();
            assert!(moved.iter().filter(|&&it| it != full).count() <= engines.len());
            let per_cycle = 10 * chip.dram_gb_per_s * chip.dram_available_percent / chip.clock_mhz;
            let least = bytes / u64::from(per_cycle + 1);
            assert!(
                (least..least + least / 50 + 2000).contains(&done),
                "{sms} SMs: {done}, {least}"
            );
        }
    }
}
