//! Block timers: how a timed kernel's blocks last as long as they should.
//!
//! A timed kernel's warps wait at a barrier and then exit. The SM holds that barrier while the
//! block's timer runs, so the block takes its resources through the same hardware as any other.

use warpwright_hdl::*;

use crate::Config;
use crate::messages::DURATION;
use crate::spec::nth;

/// A timer for each block slot.
#[derive(PartialEq)]
pub struct BlockTimer(pub Config);

ports! {
    /// The ports of [`BlockTimer`].
    pub struct BlockTimerPorts {
        /// A block starts.
        pub start: In,
        /// Its block slot.
        pub slot: In,
        /// Its length in cycles; zero if it is not timed.
        pub duration: In,
        /// A bit for each block slot, set for `duration` cycles after its start.
        pub running: Bits,
    }
}

impl Module for BlockTimer {
    type Ports = BlockTimerPorts;

    fn build(&self, m: &Scope) -> BlockTimerPorts {
        let blocks = self.0.blocks;
        let (start, slot) = (m.input("start", 1), m.input("slot", self.0.slot()));
        let duration = m.input("duration", DURATION);

        let timers: Vec<_> = (0..blocks).map(|_| m.timer(DURATION.width())).collect();
        let running = m.reg("running", blocks);
        // Nothing looks at the timers unless one runs.
        when(running.any(), || running.clear(Bits::from_fn(blocks, |i| timers[i].expired())));
        let timed = start & duration.any();
        when(timed, || {
            running.set_bit(slot, true);
            for (i, timer) in timers.iter().enumerate() {
                when(slot.eq(i), || timer.load(duration - 1));
            }
        });

        m.require("a_block_starts_in_an_idle_slot")
            .given(start)
            .holds(slot.le(blocks - 1) & !running.bit_at(slot));
        let block = m.any_index("block", blocks);
        let reference = m.timer(DURATION.width());
        when(start & slot.eq(block), || reference.load(duration));
        let count = nth(block, timers.iter().map(|timer| timer.remaining()));
        m.lemma("a_timer_runs_out_a_cycle_early")
            .only_in_proofs()
            .given(running.bit_at(block))
            .holds((reference.remaining() - 1).eq(count));
        m.assert("runs_for_its_duration").holds(running.bit_at(block).ne(reference.expired()));
        m.cover("runs_out", past(running.any()) & running.none());

        BlockTimerPorts { start, slot, duration, running: m.output("running", running) }
    }
}
