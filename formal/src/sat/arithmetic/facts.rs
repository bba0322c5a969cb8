//! Facts about products, quotients and population counts. They speak of words only as natural numbers, so
//! that a test can prove them for every width at once.

#[cfg(test)]
mod tests;

use crate::sat::words::{number, resized};
use crate::sat::{Gates, Lit, Word};

/// Over the natural numbers: `a * b`, `a / b` unless `b` is zero, or the bits set in `a`.
#[derive(Clone)]
pub struct Operation {
    pub kind: Kind,
    pub a: Word,
    pub b: Word,
    pub result: Word,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Product,
    Quotient,
    Count,
}

use Kind::{Count, Product, Quotient};

/// Words as numbers. Nothing wraps.
pub trait Naturals {
    fn gates(&mut self) -> &mut Gates;
    fn nonzero(&mut self, a: &[Lit]) -> Lit;
    fn equal(&mut self, a: &[Lit], b: &[Lit]) -> Lit;
    fn less(&mut self, a: &[Lit], b: &[Lit]) -> Lit;
    fn add(&mut self, a: &[Lit], b: &[Lit]) -> Word;
    /// `difference = a - b`
    fn is_difference(&mut self, difference: &[Lit], a: &[Lit], b: &[Lit]) -> Lit;
}

impl Naturals for Gates {
    fn gates(&mut self) -> &mut Gates {
        self
    }

    fn nonzero(&mut self, a: &[Lit]) -> Lit {
        Gates::nonzero(self, a)
    }

    fn equal(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        Gates::equal(self, a, b)
    }

    fn less(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        Gates::less(self, a, b)
    }

    fn add(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        Gates::add(self, a, b)
    }

    fn is_difference(&mut self, difference: &[Lit], a: &[Lit], b: &[Lit]) -> Lit {
        let (wraps, exact) = (self.less(a, b), self.subtract(a, b));
        let same = self.equal(difference, &exact);
        self.and(!wraps, same)
    }
}

/// Something that is true of any operations of these kinds. The divisor is always `b`.
pub struct Fact(pub &'static [Kind], pub fn(&mut dyn Naturals, &[&Operation]) -> Lit);

pub const FACTS: [Fact; 9] = [
    // A count is at most the width, and it shows when no bit or every bit is set.
    Fact(&[Count], |g, ops| {
        let Operation { a, result, .. } = ops[0];
        let width = number(a.len() as u64);
        let [some, counted] = [a, result].map(|word| g.nonzero(word));
        let (every, is_full) = (g.gates().all(a.iter().copied()), g.equal(result, &width));
        let broken =
            [g.less(&width, result), g.gates().xor(some, counted), g.gates().xor(every, is_full)];
        !g.gates().any(broken)
    }),
    // Setting a bit adds one, and clearing a bit takes one away.
    Fact(&[Count, Count], |g, ops| {
        let width = ops[0].a.len().max(ops[1].a.len());
        let [(few_gone, with_new), (few_new, with_gone)] = [[0, 1], [1, 0]].map(|[this, other]| {
            let (mut seen, mut several) = (Lit::FALSE, Lit::FALSE);
            for (here, there) in
                resized(&ops[this].a, width).into_iter().zip(resized(&ops[other].a, width))
            {
                let only_here = g.gates().and(here, !there);
                let again = g.gates().and(seen, only_here);
                (seen, several) = (g.gates().or(seen, only_here), g.gates().or(several, again));
            }
            (!several, g.add(&ops[other].result, &[seen]))
        });
        let agree = g.equal(&with_new, &with_gone);
        g.gates().implies([few_gone, few_new], agree)
    }),
    // 0 * b = a * 0 = 0, and 1 * b = b
    Fact(&[Product], |g, ops| {
        let Operation { a, b, result, .. } = ops[0];
        let [a_set, b_set, result_set] = [a, b, result].map(|word| g.nonzero(word));
        let (both, is_one, is_b) =
            (g.gates().and(a_set, b_set), g.equal(a, &number(1)), g.equal(result, b));
        let facts = [!g.gates().xor(both, result_set), g.gates().implies([is_one], is_b)];
        g.gates().all(facts)
    }),
    // a / b = 0 exactly if a < b
    Fact(&[Quotient], |g, ops| {
        let Operation { a, b, result, .. } = ops[0];
        let (defined, is_less, is_set) = (g.nonzero(b), g.less(a, b), g.nonzero(result));
        let agrees = g.gates().xor(is_less, is_set);
        g.gates().implies([defined], agrees)
    }),
    // Equal factors give equal products.
    Fact(&[Product, Product], |g, ops| {
        let same = [g.equal(&ops[0].a, &ops[1].a), g.equal(&ops[0].b, &ops[1].b)];
        let equal = g.equal(&ops[0].result, &ops[1].result);
        g.gates().implies(same, equal)
    }),
    // Equal operands give equal quotients.
    Fact(&[Quotient, Quotient], |g, ops| {
        let same = [share_divisor(g, ops), g.equal(&ops[0].a, &ops[1].a)];
        let equal = g.equal(&ops[0].result, &ops[1].result);
        g.gates().implies(same, equal)
    }),
    // (a - b) / b = a / b - 1
    Fact(&[Quotient, Quotient], |g, ops| {
        let premises = [share_divisor(g, ops), g.is_difference(&ops[1].a, &ops[0].a, &ops[0].b)];
        let one_less = g.is_difference(&ops[1].result, &ops[0].result, &[Lit::TRUE]);
        g.gates().implies(premises, one_less)
    }),
    // k <= a / b exactly if k * b <= a
    Fact(&[Quotient, Product], |g, ops| {
        let (too_many, too_much) =
            (g.less(&ops[0].result, &ops[1].a), g.less(&ops[0].a, &ops[1].result));
        let (shared, agrees) = (share_divisor(g, ops), !g.gates().xor(too_many, too_much));
        g.gates().implies([shared], agrees)
    }),
    // (a - k * b) / b = a / b - k
    Fact(&[Quotient, Quotient, Product], |g, ops| {
        let premises =
            [share_divisor(g, ops), g.is_difference(&ops[1].a, &ops[0].a, &ops[2].result)];
        let k_less = g.is_difference(&ops[1].result, &ops[0].result, &ops[2].a);
        g.gates().implies(premises, k_less)
    }),
];

fn share_divisor(g: &mut dyn Naturals, ops: &[&Operation]) -> Lit {
    ops[1..].iter().fold(g.nonzero(&ops[0].b), |shared, op| {
        let same = g.equal(&op.b, &ops[0].b);
        g.gates().and(shared, same)
    })
}
