//! An amount for each slot, and their sum.

use warpwright_hdl::*;

use super::{at_most, exact_sum};

/// The sum is kept in step with the amounts, since a solver takes minutes to see that changing one
/// of 32 terms changes their sum by as much. In return proofs assume [`Self::bounds`].
pub struct Total {
    amounts: Mem,
    sum: Reg,
    wrapped: Reg,
}

impl Total {
    pub fn new(m: &Scope, name: &str, slots: usize, shape: Shape) -> Self {
        let (amounts, sum) = (m.mem(name, slots, shape), m.reg(format!("{name}_sum"), shape));
        Self { amounts, sum, wrapped: m.flag(format!("{name}_has_wrapped"), false) }
    }

    /// At the start of the cycle.
    pub fn of(&self, slot: Bits) -> Bits {
        self.amounts.read(slot)
    }

    /// With this cycle's changes so far, like the methods below.
    pub fn sum(&self) -> Bits {
        self.sum.latest()
    }

    /// No amount has gone below zero, and the sum has not overflowed.
    pub fn is_exact(&self) -> Bit {
        !self.wrapped.latest()
    }

    /// An exact sum is at least this term. That is arithmetic: it holds whatever the design does.
    pub fn bounds(&self, slot: Bits) -> Bit {
        self.is_exact().implies(self.amounts.latest(slot).le(self.sum()))
    }

    /// Under the enclosing `when`.
    pub fn add(&self, slot: Bits, amount: Bits) {
        self.wrapped.set(!at_most(exact_sum([self.sum(), amount]), Bits::ones(self.sum.width())));
        self.amounts.write(slot, self.amounts.latest(slot) + amount);
        self.sum.next(self.sum() + amount);
    }

    /// Under the enclosing `when`.
    pub fn subtract(&self, slot: Bits, amount: Bits) {
        self.wrapped.set(amount.gt(self.amounts.latest(slot)));
        self.amounts.write(slot, self.amounts.latest(slot) - amount);
        self.sum.next(self.sum() - amount);
    }
}
