//! The step of k-induction, for many invariants at once.
//!
//! All candidates are assumed for `k` cycles. Each must then hold in the next, given those before
//! it in that cycle too. One that does not is dropped, and those that relied on it are tried again.

use std::time::Instant;

use warpwright_hdl::system::TermId;

use crate::model::{Invariant, Model};
use crate::sat::{Lit, OutOfTime, Start, Unrolling};
use crate::share;
use crate::trace::Trace;

/// The conflicts that the solver gets with few facts, without hints and with them.
const PATIENCE: [i32; 2] = [20_000, 1_000_000];

#[derive(Clone)]
pub enum Step {
    Holds,
    /// It fails at the end of this run, which may start in an unreachable state.
    Fails(Trace),
    /// It would hold if the candidates that failed did.
    Unsupported,
    OutOfTime,
}

/// Together with a bounded check of the first `k` cycles, [`Step::Holds`] is a proof.
pub fn step(
    model: &Model,
    proved: &[Invariant],
    candidates: &[Invariant],
    k: usize,
    deadline: Instant,
) -> Vec<Step> {
    let mut steps = vec![Step::Holds; candidates.len()];
    // By candidate: the `fails` terms that its proof assumes; `None` until it has one.
    let mut supports: Vec<Option<Vec<TermId>>> = vec![None; candidates.len()];
    for round in 0.. {
        let (open, dropped): (Vec<_>, Vec<_>) =
            (0..steps.len()).partition(|&i| matches!(steps[i], Step::Holds));
        for support in &mut supports {
            support
                .take_if(|support| dropped.iter().any(|&i| support.contains(&candidates[i].fails)));
        }
        if open.iter().all(|&i| supports[i].is_some()) {
            break;
        }
        let assumed: Vec<_> = open.iter().map(|&i| candidates[i]).collect();
        let [mut at_once, mut by_step] = [0, k].map(|k| Window::new(model, proved, &assumed, k));
        for i in open {
            // One hard property must leave time for the others.
            let (candidate, deadline) = (candidates[i], share(deadline, 2));
            let hints = candidate.property.map(|property| &model.system.properties[property]);
            let answer = match supports[i].take() {
                Some(support) => Ok(Some(support)),
                None if hints.is_some_and(|it| it.after.is_empty() && !it.because.is_empty()) => {
                    let answer = at_once.show(candidate, deadline).transpose();
                    answer.map_or_else(|| by_step.show(candidate, deadline), |it| it.map(Some))
                }
                None => by_step.show(candidate, deadline),
            };
            match answer {
                Ok(Some(support)) => {
                    supports[i] = Some(support);
                    at_once.suppose(candidate, 0);
                    by_step.suppose(candidate, k);
                }
                Ok(None) if round == 0 => steps[i] = Step::Fails(by_step.unrolling.trace()),
                Ok(None) => steps[i] = Step::Unsupported,
                Err(OutOfTime) => steps[i] = Step::OutOfTime,
            }
        }
    }
    steps
}

/// Any `k + 1` cycles in a row, and what may be assumed in them.
struct Window<'a> {
    model: &'a Model,
    unrolling: Unrolling<'a>,
    k: usize,
    /// By cycle, then by property.
    known: Vec<Vec<bool>>,
}

impl<'a> Window<'a> {
    fn new(model: &'a Model, proved: &[Invariant], candidates: &[Invariant], k: usize) -> Self {
        let roots = proved
            .iter()
            .chain(candidates)
            .flat_map(|invariant| [invariant.fails, invariant.goal_fails]);
        let assumed = model.system.properties.iter().map(|property| property.is_assumed());
        let (unrolling, known) =
            (Unrolling::new(model, Start::Anywhere, roots), vec![assumed.collect(); k + 1]);
        let mut window = Self { model, unrolling, k, known };
        for cycle in 0..=k {
            window.unrolling.add_cycle();
            let candidates = if cycle < k { candidates } else { &[] };
            proved.iter().chain(candidates).for_each(|&invariant| window.suppose(invariant, cycle));
        }
        window
    }

    fn suppose(&mut self, invariant: Invariant, cycle: usize) {
        self.unrolling.suppose(invariant.fails, false, cycle);
        invariant.property.into_iter().for_each(|property| self.known[cycle][property] = true);
    }

    /// Shows that the invariant holds in the last cycle, and returns the terms that this assumes.
    /// `None` if it can fail there.
    fn show(
        &mut self,
        invariant: Invariant,
        deadline: Instant,
    ) -> Result<Option<Vec<TermId>>, OutOfTime> {
        let Self { model, unrolling, k, known } = self;
        let property = invariant.property.map(|property| &model.system.properties[property]);
        let hints = property.into_iter().flat_map(|property| {
            let before =
                (0..*k).flat_map(|cycle| property.after.iter().map(move |&hint| (hint, cycle)));
            property.because.iter().map(|&hint| (hint, *k)).chain(before)
        });
        let mut support = Vec::new();
        unrolling.forget();
        unrolling.patience = PATIENCE[0];
        for (hint, cycle) in hints.filter(|&(hint, cycle)| known[cycle][hint]) {
            let fails = *support.push_mut(model.invariants[hint].fails);
            unrolling.solver.insist(!unrolling.bit(fails, cycle));
            unrolling.patience = PATIENCE[1];
        }
        for part in unrolling.parts(invariant.goal_fails, false, *k) {
            if part != Lit::TRUE && unrolling.solve(&[!part], deadline)? {
                return Ok(None);
            }
            unrolling.solver.insist(part);
        }
        support.extend(unrolling.relied_on());
        Ok(Some(support))
    }
}
