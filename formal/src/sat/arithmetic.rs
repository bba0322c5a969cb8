//! Products and quotients as free words, held in place by facts of arithmetic.
//!
//! A SAT solver takes minutes to see through two dividers, and a moment given `(a - b) / b = a / b
//! - 1`. So it gets a fact whenever its answer breaks one, and a whole circuit only when an answer
//! keeps them all and is still wrong. Both verdicts stay exact.

use rustc_hash::FxHashMap;

use super::words::{number, resized, trimmed};
use super::{Gates, Lit, Solver, Word};

/// Over the natural numbers: `a * b`, or `a / b` unless `b` is zero.
#[derive(Clone)]
struct Operation {
    a: Word,
    b: Word,
    result: Word,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Product,
    Quotient,
}

use Kind::{Product, Quotient};

/// Something that is true of any operations of these kinds. The divisor is always `b`.
struct Fact(&'static [Kind], fn(&mut Gates, &[&Operation]) -> Lit);

const FACTS: [Fact; 7] = [
    // 0 * b = a * 0 = 0, and 1 * b = b
    Fact(&[Product], |g, ops| {
        let Operation { a, b, result } = ops[0];
        let [a_set, b_set, result_set] = [a, b, result].map(|word| g.nonzero(word));
        let (both, is_one, is_b) = (g.and(a_set, b_set), g.equal(a, &number(1)), g.equal(result, b));
        let facts = [!g.xor(both, result_set), g.implies([is_one], is_b)];
        g.all(facts)
    }),
    // a / b = 0 exactly if a < b
    Fact(&[Quotient], |g, ops| {
        let Operation { a, b, result } = ops[0];
        let (defined, is_less, is_set) = (g.nonzero(b), g.less(a, b), g.nonzero(result));
        let agrees = g.xor(is_less, is_set);
        g.implies([defined], agrees)
    }),
    // Equal factors give equal products.
    Fact(&[Product, Product], |g, ops| {
        let same = [g.equal(&ops[0].a, &ops[1].a), g.equal(&ops[0].b, &ops[1].b)];
        let equal = g.equal(&ops[0].result, &ops[1].result);
        g.implies(same, equal)
    }),
    // Equal operands give equal quotients.
    Fact(&[Quotient, Quotient], |g, ops| {
        let same = [share_divisor(g, ops), g.equal(&ops[0].a, &ops[1].a)];
        let equal = g.equal(&ops[0].result, &ops[1].result);
        g.implies(same, equal)
    }),
    // (a - b) / b = a / b - 1
    Fact(&[Quotient, Quotient], |g, ops| {
        let premises = [share_divisor(g, ops), is_difference(g, &ops[1].a, &ops[0].a, &ops[0].b)];
        let one_less = is_difference(g, &ops[1].result, &ops[0].result, &[Lit::TRUE]);
        g.implies(premises, one_less)
    }),
    // k <= a / b exactly if k * b <= a
    Fact(&[Quotient, Product], |g, ops| {
        let (too_many, too_much) = (g.less(&ops[0].result, &ops[1].a), g.less(&ops[0].a, &ops[1].result));
        let (shared, agrees) = (share_divisor(g, ops), !g.xor(too_many, too_much));
        g.implies([shared], agrees)
    }),
    // (a - k * b) / b = a / b - k
    Fact(&[Quotient, Quotient, Product], |g, ops| {
        let premises = [share_divisor(g, ops), is_difference(g, &ops[1].a, &ops[0].a, &ops[2].result)];
        let k_less = is_difference(g, &ops[1].result, &ops[0].result, &ops[2].a);
        g.implies(premises, k_less)
    }),
];

fn share_divisor(gates: &mut Gates, ops: &[&Operation]) -> Lit {
    ops[1..].iter().fold(gates.nonzero(&ops[0].b), |shared, op| {
        let same = gates.equal(&op.b, &ops[0].b);
        gates.and(shared, same)
    })
}

/// `difference = a - b`, without wrapping.
fn is_difference(gates: &mut Gates, difference: &[Lit], a: &[Lit], b: &[Lit]) -> Lit {
    let (wraps, exact) = (gates.less(a, b), gates.subtract(a, b));
    let same = gates.equal(difference, &exact);
    gates.and(!wraps, same)
}

impl Operation {
    fn is_exact(&self, kind: Kind, gates: &mut Gates) -> Lit {
        let (defined, exact) = match kind {
            Product => (Lit::TRUE, gates.multiply(&self.a, &self.b, self.result.len())),
            Quotient => (gates.nonzero(&self.b), gates.divide(&self.a, &self.b)),
        };
        let same = gates.equal(&self.result, &exact);
        gates.implies([defined], same)
    }

    fn lits(&self) -> impl Iterator<Item = Lit> {
        self.a.iter().chain(&self.b).chain(&self.result).copied()
    }
}

#[derive(Default)]
pub struct Arithmetic {
    operations: Vec<(Kind, Operation)>,
    known: FxHashMap<(Kind, Word, Word), usize>,
}

impl Arithmetic {
    fn result(&mut self, gates: &mut Gates, kind: Kind, a: &[Lit], b: &[Lit]) -> &[Lit] {
        let index = *self.known.entry((kind, a.to_vec(), b.to_vec())).or_insert_with(|| {
            let result = gates.free_word(a.len() + if kind == Product { b.len() } else { 0 });
            self.operations.push((kind, Operation { a: a.to_vec(), b: b.to_vec(), result }));
            self.operations.len() - 1
        });
        &self.operations[index].1.result
    }

    /// The narrower factor is taken to be the count, and the wider the size of each.
    pub fn multiply(&mut self, gates: &mut Gates, a: &[Lit], b: &[Lit]) -> Word {
        let mut factors = [trimmed(a), trimmed(b)];
        factors.sort_by_key(|factor| factor.len());
        resized(self.result(gates, Product, factors[0], factors[1]), a.len())
    }

    pub fn divide(&mut self, gates: &mut Gates, a: &[Lit], b: &[Lit]) -> Word {
        let quotient = self.result(gates, Quotient, trimmed(a), trimmed(b)).to_vec();
        let defined = gates.nonzero(b);
        gates.choose(defined, &quotient, &vec![Lit::TRUE; a.len()])
    }

    /// Rules out the solver's answer if its arithmetic is wrong, and says whether it did.
    pub fn refine(&self, solver: &mut Solver) -> bool {
        let in_use = |(_, op): &&(Kind, Operation)| op.result.iter().any(|&lit| solver.knows(lit));
        let used: Vec<_> = self.operations.iter().filter(in_use).collect();
        let lits = used.iter().flat_map(|(_, op)| op.lits());
        let unknown: Vec<_> = lits.filter(|&lit| !solver.knows(lit)).collect();
        if !unknown.is_empty() {
            unknown.into_iter().for_each(|lit| _ = solver.load(lit));
            return true;
        }
        // On constants, gates fold to the fact's truth.
        let value = |word: &Word| word.iter().map(|&lit| solver.value(lit).into()).collect();
        let answered = |(_, op): &&(Kind, Operation)| Operation {
            a: value(&op.a),
            b: value(&op.b),
            result: value(&op.result),
        };
        let answers: Vec<_> = used.iter().map(answered).collect();
        let gates = &mut solver.gates;
        let is_wrong = |&i: &usize| answers[i].is_exact(used[i].0, gates) == Lit::FALSE;
        let wrong: Vec<_> = (0..used.len()).filter(is_wrong).collect();

        let mut lessons = Vec::new();
        for Fact(kinds, fact) in &FACTS {
            let mut choices = vec![Vec::new()];
            for &kind in *kinds {
                let longer = |choice: Vec<usize>| {
                    let divisor = choice.first().map(|&first| trimmed(&answers[first].b));
                    let (used, answers) = (&used, &answers);
                    let fits = move |&i: &usize| {
                        used[i].0 == kind && divisor.is_none_or(|b| b == trimmed(&answers[i].b))
                    };
                    (0..used.len()).filter(fits).map(move |i| [&choice[..], &[i]].concat())
                };
                choices = choices.into_iter().flat_map(longer).collect();
            }
            for choice in choices {
                let values: Vec<_> = choice.iter().map(|&i| &answers[i]).collect();
                if choice.iter().any(|i| wrong.contains(i)) && fact(gates, &values) == Lit::FALSE {
                    lessons.push(fact(gates, &choice.iter().map(|&i| &used[i].1).collect::<Vec<_>>()));
                }
            }
            // Facts about fewer operations are cheaper, and often enough.
            if !lessons.is_empty() {
                break;
            }
        }
        if lessons.is_empty() {
            lessons.extend(wrong.iter().map(|&i| used[i].1.is_exact(used[i].0, gates)));
        }
        lessons.iter().for_each(|&lesson| solver.insist(lesson));
        !lessons.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn every_fact_follows_from_the_circuits_and_says_something() {
        let deadline = Instant::now() + Duration::from_hours(1);
        for (number, Fact(kinds, fact)) in FACTS.iter().enumerate() {
            for widths in [[3, 5], [5, 3], [4, 4]] {
                let (mut solver, mut arithmetic) = (Solver::default(), Arithmetic::default());
                for &kind in *kinds {
                    let [a, b] = widths.map(|width| solver.gates.free_word(width));
                    arithmetic.result(&mut solver.gates, kind, &a, &b);
                }
                let ops: Vec<_> = arithmetic.operations.iter().map(|(_, op)| op).collect();
                let broken = !fact(&mut solver.gates, &ops);
                assert_eq!(solver.solve(&[broken], deadline), Ok(true), "fact {number}");
                for (kind, op) in &arithmetic.operations {
                    let exact = op.is_exact(*kind, &mut solver.gates);
                    solver.insist(exact);
                }
                assert_eq!(solver.solve(&[broken], deadline), Ok(false), "fact {number}");
            }
        }
    }
}
