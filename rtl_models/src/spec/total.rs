//! An amount for each slot, and their sum.
//!
//! A solver cannot see in reasonable time that changing one of 32 terms changes their sum by as
//! much. So every partial sum of a binary tree is kept, and each is tied to just its two halves.

use warpwright_hdl::*;

use super::{equals, exact_sum};

pub struct Total {
    /// The slot whose sums the lemmas are about.
    slot: Bits,
    /// Level `k` has the sum of each `2^k` slots. The last has one word.
    levels: Vec<Mem>,
}

impl Total {
    pub fn new(m: &Scope, name: &str, slots: usize, shape: Shape) -> Self {
        let level = |k: u32| m.mem(format!("{name}_by{}", 1 << k), slots.div_ceil(1 << k), shape);
        let slot = m.any_index(format!("{name}_slot"), slots);
        Self { slot, levels: (0..=slots.next_power_of_two().ilog2()).map(level).collect() }
    }

    /// At the start of the cycle.
    pub fn of(&self, slot: Bits) -> Bits {
        self.levels[0].read(slot)
    }

    /// At the start of the cycle.
    pub fn sum(&self) -> Bits {
        self.levels[self.levels.len() - 1].read(0)
    }

    /// Under the enclosing `when`. `change` must add or subtract something fixed.
    pub fn change(&self, slot: Bits, change: impl Fn(Bits) -> Bits) {
        for (k, level) in self.levels.iter().enumerate() {
            level.write(slot >> k, change(level.latest(slot >> k)));
        }
    }

    /// States, with this cycle's changes so far, that the sum is right and that slots outside
    /// `in_use` have nothing. `changed` has every slot that the cycle changes.
    pub fn adds_up(&self, m: &Scope, name: &str, in_use: Bits, changed: &[Bits]) {
        let unused_is_zero = |k: usize, node: Bits| {
            let first = concat([Bits::lit(k + 1, 0), node]) >> 1;
            let used = (in_use >> first).resize(1 << k).any();
            used | self.levels[k].latest(node).none()
        };
        m.lemma(name).holds_for_each(self.slot, changed.iter().copied(), |slot| {
            let above_slot = (1..self.levels.len()).map(|k| {
                let halves = [0, 1].map(|half| concat([Bits::lit(1, half), slot >> k]));
                let sum = exact_sum(halves.map(|half| self.levels[k - 1].latest(half)));
                equals(self.levels[k].latest(slot >> k), sum)
                    & all(halves.map(|half| unused_is_zero(k - 1, half)))
            });
            all(above_slot) & unused_is_zero(self.levels.len() - 1, Bits::lit(1, 0))
        });
    }
}
