//! Abstraction refinement: products, quotients and population counts are free words, constrained by
//! facts of arithmetic.
//!
//! A SAT solver takes minutes to reason through two dividers, and a moment when it is told that
//! `(a - b) / b = a / b - 1`. So a fact is added whenever a solution violates it, and the exact
//! circuit only when a solution satisfies every fact and is still wrong. Both verdicts stay exact.

mod facts;

use rustc_hash::FxHashMap;
use warpwright_hdl::Shape;
use warpwright_hdl::system::Operator;

use self::facts::Kind::{self, Count, Product, Quotient};
use self::facts::{FACTS, Fact, Operation};
use super::words::{resized, trimmed};
use super::{Gates, Lit, Solver, Word};

impl Operation {
    fn is_exact(&self, gates: &mut Gates) -> Lit {
        let (defined, exact) = match self.kind {
            Product => (Lit::TRUE, gates.multiply(&self.a, &self.b, self.result.len())),
            Quotient => (gates.nonzero(&self.b), gates.divide(&self.a, &self.b)),
            Count => (Lit::TRUE, gates.apply(Operator::CountOnes, &[&self.a], self.result.len())),
        };
        let same = gates.equal(&self.result, &exact);
        gates.implies([defined], same)
    }

    fn lits(&self) -> impl Iterator<Item = Lit> {
        self.a.iter().chain(&self.b).chain(&self.result).copied()
    }
}

/// Every way to choose operations of these kinds that a fact can say something about: with one
/// divisor, or counting words of one width.
fn choices(kinds: &[Kind], answers: &[Operation]) -> Vec<Vec<usize>> {
    let are_alike = |x: &Operation, y: &Operation| {
        trimmed(&x.b) == trimmed(&y.b) && (x.kind != Count || x.a.len() == y.a.len())
    };
    kinds.iter().fold(vec![Vec::new()], |choices, &kind| {
        let longer = |choice: Vec<usize>| {
            let first = choice.first().map(|&first| &answers[first]);
            let fits = move |&i: &usize| {
                answers[i].kind == kind && first.is_none_or(|first| are_alike(first, &answers[i]))
            };
            (0..answers.len()).filter(fits).map(move |i| [&choice[..], &[i]].concat())
        };
        choices.into_iter().flat_map(longer).collect()
    })
}

#[derive(Default)]
pub struct Arithmetic {
    operations: Vec<Operation>,
    known: FxHashMap<(Kind, Word, Word), usize>,
}

impl Arithmetic {
    fn result(&mut self, gates: &mut Gates, kind: Kind, a: &[Lit], b: &[Lit]) -> &[Lit] {
        let index = *self.known.entry((kind, a.to_vec(), b.to_vec())).or_insert_with(|| {
            let result = gates.free_word(match kind {
                Product => a.len() + b.len(),
                Quotient => a.len(),
                Count => Shape::up_to(a.len()).width(),
            });
            self.operations.push(Operation { kind, a: a.to_vec(), b: b.to_vec(), result });
            self.operations.len() - 1
        });
        &self.operations[index].result
    }

    /// The operator's result as a free word, if the operator is one that is abstracted.
    pub fn hold(&mut self, gates: &mut Gates, operator: Operator, args: &[&[Lit]]) -> Option<Word> {
        Some(match (operator, args) {
            (Operator::Mul, &[a, b]) => {
                // The narrower factor is taken to be the count, and the wider the size of each.
                let mut factors = [trimmed(a), trimmed(b)];
                factors.sort_by_key(|factor| factor.len());
                resized(self.result(gates, Product, factors[0], factors[1]), a.len())
            }
            (Operator::Div, &[a, b]) => {
                let (defined, quotient) =
                    (gates.nonzero(b), self.result(gates, Quotient, trimmed(a), trimmed(b)));
                gates.choose(defined, quotient, &vec![Lit::TRUE; a.len()])
            }
            (Operator::CountOnes, &[a]) => self.result(gates, Count, a, &[]).to_vec(),
            _ => return None,
        })
    }

    /// Loads the counts that the solver lacks, and returns whether there were any. Until then they
    /// read as zero, which can hide that a solution violates a fact.
    pub fn load_counts(&self, solver: &mut Solver) -> bool {
        let counts = self.operations.iter().filter(|op| op.kind == Count);
        let unknown: Vec<_> =
            counts.map(|op| op.result[0]).filter(|&it| !solver.knows(it)).collect();
        unknown.iter().for_each(|&lit| _ = solver.load(lit));
        !unknown.is_empty()
    }

    /// Rules out the solver's solution if its arithmetic is wrong, and returns whether it did.
    /// Without `by_circuit`, it adds only facts.
    pub fn refine(&self, solver: &mut Solver, by_circuit: bool) -> bool {
        let in_use = |op: &&Operation| op.result.iter().any(|&lit| solver.knows(lit));
        let used: Vec<_> = self.operations.iter().filter(in_use).collect();
        let lits = used.iter().flat_map(|op| op.lits());
        let unknown: Vec<_> = lits.filter(|&lit| !solver.knows(lit)).collect();
        if !unknown.is_empty() {
            unknown.into_iter().for_each(|lit| _ = solver.load(lit));
            return true;
        }
        // On constants, gates fold to the fact's truth.
        let value = |word: &Word| word.iter().map(|&lit| solver.value(lit).into()).collect();
        let answered = |op: &&Operation| Operation {
            kind: op.kind,
            a: value(&op.a),
            b: value(&op.b),
            result: value(&op.result),
        };
        let answers: Vec<_> = used.iter().map(answered).collect();
        let gates = &mut solver.gates;
        let is_wrong = |&i: &usize| answers[i].is_exact(gates) == Lit::FALSE;
        let wrong: Vec<_> = (0..used.len()).filter(is_wrong).collect();

        let mut refinements = Vec::new();
        for Fact(kinds, fact) in &FACTS {
            for choice in choices(kinds, &answers) {
                let values: Vec<_> = choice.iter().map(|&i| &answers[i]).collect();
                if choice.iter().any(|i| wrong.contains(i)) && fact(gates, &values) == Lit::FALSE {
                    refinements
                        .push(fact(gates, &choice.iter().map(|&i| used[i]).collect::<Vec<_>>()));
                }
            }
        }
        if refinements.is_empty() && by_circuit {
            refinements.extend(wrong.iter().map(|&i| used[i].is_exact(gates)));
        }
        refinements.iter().for_each(|&lesson| solver.add_unit(lesson));
        !refinements.is_empty()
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
                let ops: Vec<_> = arithmetic.operations.iter().collect();
                let broken = !fact(&mut solver.gates, &ops);
                assert_eq!(
                    solver.solve(&[broken], i32::MAX, deadline),
                    Ok(Some(true)),
                    "fact {number}"
                );
                for op in &arithmetic.operations {
                    let exact = op.is_exact(&mut solver.gates);
                    solver.add_unit(exact);
                }
                assert_eq!(
                    solver.solve(&[broken], i32::MAX, deadline),
                    Ok(Some(false)),
                    "fact {number}"
                );
            }
        }
    }
}
