//! An amount for each slot, and their sum.

use warpwright_hdl::*;

use super::{at_most, exact_sum};

/// The sum is kept in step with the amounts, since a solver takes minutes to see that changing one
/// of 32 terms changes their sum by as much. In return proofs assume [`Self::bounds`].
pub struct RunningSum {
    amounts: Mem,
    sum: Reg,
    wrapped: Reg,
}

impl RunningSum {
    pub fn new(m: &Scope, name: &str, slots: usize, shape: Shape) -> Self {
        let (amounts, sum) = (m.mem(name, slots, shape), m.reg(format!("{name}_sum"), shape));
        Self { amounts, sum, wrapped: m.flag(format!("{name}_has_wrapped"), false) }
    }

    /// A slot's amount at the start of the cycle.
    pub fn of(&self, slot: Bits) -> Bits {
        self.amounts.read(slot)
    }

    /// The sum. Like the methods below, it includes this cycle's changes so far.
    pub fn sum(&self) -> Bits {
        self.sum.latest()
    }

    /// No amount has gone below zero, and the sum has not overflowed.
    pub fn is_exact(&self) -> Bit {
        !self.wrapped.latest()
    }

    /// An exact sum is at least this slot's amount. That is arithmetic, and true of any design.
    pub fn bounds(&self, slot: Bits) -> Bit {
        self.is_exact().implies(self.amounts.latest(slot).le(self.sum()))
    }

    /// Adds to a slot's amount, under the enclosing `when`.
    pub fn add(&self, slot: Bits, amount: Bits) {
        self.wrapped.set(!at_most(exact_sum([self.sum(), amount]), Bits::ones(self.sum.width())));
        self.amounts.write(slot, self.amounts.latest(slot) + amount);
        self.sum.next(self.sum() + amount);
    }

    /// Subtracts from a slot's amount, under the enclosing `when`.
    pub fn subtract(&self, slot: Bits, amount: Bits) {
        self.wrapped.set(amount.gt(self.amounts.latest(slot)));
        self.amounts.write(slot, self.amounts.latest(slot) - amount);
        self.sum.next(self.sum() - amount);
    }
}

#[cfg(test)]
mod tests {
    use warpwright_formal::{Options, prove};

    use super::*;

    /// No chip has more block slots in an SM, or a wider amount than the bytes of its shared memory.
    const SLOTS: usize = 32;
    const AMOUNT: Shape = Shape::number(20);

    #[derive(PartialEq)]
    struct Changes;

    impl Module for Changes {
        type Ports = ();

        fn build(&self, m: &Scope) {
            let total = RunningSum::new(m, "total", SLOTS, AMOUNT);
            let (slot, amount) =
                (*m.input("slot", Shape::below(SLOTS)), *m.input("amount", AMOUNT));
            let adds = m.input("add", 1);
            // The sums of the first slots keep each step of the proof to three numbers.
            let mut sums = vec![Bits::lit(AMOUNT, 0)];
            for last in 0..SLOTS - 1 {
                let sum = m.reg(format!("sum_to{last}"), AMOUNT);
                when(slot.le(last), || sum.next(mux(adds, sum + amount, sum - amount)));
                sums.push(*sum);
            }
            sums.push(total.sum());
            let (is_exact, of) = (total.is_exact(), |slot: usize| total.amounts.read(slot));
            let lemma = |name: String| m.lemma(name).given(is_exact);
            for at in 0..SLOTS {
                lemma(format!("slot{at}_adds_up")).holds(sums[at + 1].eq(sums[at] + of(at)));
            }
            for at in (0..SLOTS).rev() {
                lemma(format!("slot{at}_is_within_its_sum")).holds(of(at).le(sums[at + 1]));
                lemma(format!("sum{at}_is_within_the_next")).holds(sums[at].le(sums[at + 1]));
                lemma(format!("sum{at}_is_within_the_whole")).holds(sums[at].le(total.sum()));
            }
            m.assert("bounds").holds(total.bounds(*m.input("any_slot", Shape::below(SLOTS))));
            when(adds, || total.add(slot, amount)).otherwise(|| total.subtract(slot, amount));
        }
    }

    #[test]
    fn what_proofs_assume_of_a_sum_is_proved_from_its_terms_at_full_size() {
        let findings = prove(&Design::build("total", Changes).unwrap().0, &Options::default());
        let open = findings.iter().filter(|it| it.verdict.name() != "proved").map(|it| &it.name);
        assert_eq!((findings.len(), Vec::from_iter(open)), (4 * SLOTS + 1, Vec::new()));
    }
}
