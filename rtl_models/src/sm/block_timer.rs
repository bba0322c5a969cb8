//! Block timers: keep each block of a timed kernel resident for its given duration.
//!
//! A timed kernel's warps wait at a barrier and then exit. The SM keeps that barrier closed while
//! the block's timer runs, so the block occupies its resources through the same hardware as any
//! other. The timers pause while the SM is halted, so time spent preempted does not count.

use warpwright_hdl::*;

use crate::Config;
use crate::messages::DURATION;

/// A timer for each block slot.
#[derive(PartialEq)]
pub struct BlockTimer {
    /// Block slots in the SM.
    pub blocks: usize,
}

impl BlockTimer {
    /// Takes the parameters from a chip's `config`.
    pub fn new(config: &Config) -> Self {
        Self { blocks: config.blocks }
    }
}

ports! {
    /// The ports of [`BlockTimer`].
    pub struct BlockTimerPorts {
        /// A block starts: loads the timer of `slot` with `duration`.
        pub start: In,
        /// The block slot that `start` loads and that `left` shows.
        pub slot: In,
        /// With `start`: the block's duration in cycles, or zero if the block is not timed.
        pub duration: In,
        /// A bit for each block slot, set for `duration` cycles after the slot's `start`.
        pub running: Bits,
        /// Pauses the timers: none counts in this cycle or the next.
        pub pause: In,
        /// After a cycle with `pause`: the time left in `slot`, as the `duration` to restore.
        pub left: Bits,
        /// For proofs alone: the cycles that each slot's timer has left, while the timers run.
        pub remaining: Vec<Bits>,
    }
}

impl Module for BlockTimer {
    type Ports = BlockTimerPorts;

    fn build(&self, m: &Scope) -> BlockTimerPorts {
        let blocks = self.blocks;
        let (start, slot) = (m.input("start", 1), m.input("slot", Shape::below(blocks)));
        let duration = m.input("duration", DURATION);

        let timers: Vec<_> = (0..blocks).map(|_| m.timer(DURATION.width())).collect();
        let (pause, was_paused) = (m.input("pause", 1), m.flag("was_paused", false));
        let (armed, held) = (m.reg("armed", blocks), m.mem("held", blocks, DURATION));
        let each = || timers.iter().enumerate();
        was_paused.next(pause);
        // The timers are read only while one of them runs.
        when(armed.any(), || {
            when(!was_paused, || {
                armed.clear(Bits::from_fn(blocks, |i| timers[i].expired()));
                when(pause, || {
                    for (i, timer) in each() {
                        held.write(i, timer.remaining());
                    }
                });
            })
            .else_when(!pause, || {
                for (i, timer) in each() {
                    timer.load(held.read(i));
                }
            });
        });
        let running = m.output("running", armed.latest());
        let left = m.output("left", mux(armed.bit_at(slot), held.read(slot), 0));
        // The slot's last block may have ended before its timer expired, so a start cancels that
        // timer.
        when(start, || armed.set_bit(slot, duration.any()));
        when(start & duration.any(), || {
            held.write(slot, duration);
            for (i, timer) in each() {
                when(slot.eq(i), || timer.load(duration));
            }
        });

        m.require("a_block_starts_in_a_slot").given(start).holds(slot.le(blocks - 1));
        let block = m.any_index("block", blocks);
        let (reference, kept) = (m.timer(DURATION.width()), m.reg("kept", DURATION));
        when(pause & !past(pause), || kept.next(reference.remaining()));
        when(past(pause) & !pause, || reference.load(kept));
        when(start & slot.eq(block), || {
            reference.load(duration);
            kept.next(duration);
        });
        m.only_when(was_paused, left);
        m.lemma("a_paused_timer_keeps_its_count").after(&["a_running_timer_has_the_count"]).holds(
            was_paused.eq(past(pause))
                & was_paused.implies(armed.bit_at(block).eq(kept.any()))
                & (was_paused & kept.any()).implies(held.read(block).eq(kept)),
        );
        let agrees = |(i, timer): (usize, &Timer)| {
            block.eq(i).implies(reference.remaining().eq(mux(armed.bit(i), timer.remaining(), 0)))
        };
        m.lemma("a_running_timer_has_the_count")
            .only_in_proofs()
            .after(&["a_paused_timer_keeps_its_count"])
            .holds(all(each().map(|slot| was_paused | agrees(slot))));
        m.assert("runs_for_its_duration").holds(running.bit_at(block).eq(mux(
            was_paused,
            kept.any(),
            !reference.expired(),
        )));
        m.assert("shows_what_is_left").given(was_paused & slot.eq(block)).holds(left.eq(kept));
        m.cover("runs_out", past(running.any()) & running.none());

        let remaining = each().map(|(i, timer)| mux(armed.bit(i), timer.remaining(), 0)).collect();
        BlockTimerPorts { start, slot, duration, running, pause, left, remaining }
    }
}
