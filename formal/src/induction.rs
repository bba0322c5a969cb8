//! The step of k-induction, for many invariants at once.
//!
//! All candidates are assumed for `k` cycles. Each must then hold in the next, given those before
//! it in that cycle too. One that does not is dropped, and the rest are tried again without it.

use std::time::Instant;

use crate::model::{Invariant, Model};
use crate::sat::{Lit, OutOfTime, Start, Unrolling};
use crate::trace::Trace;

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
    loop {
        let open: Vec<_> = (0..steps.len()).filter(|&i| matches!(steps[i], Step::Holds)).collect();
        let is_first_round = open.len() == steps.len();
        if open.is_empty() {
            return steps;
        }
        let assumed: Vec<_> = open.iter().map(|&i| &candidates[i]).chain(proved).collect();
        let roots = assumed.iter().flat_map(|invariant| [invariant.fails, invariant.goal_fails]);
        let mut unrolling = Unrolling::new(model, Start::Anywhere, roots);
        for cycle in 0..=k {
            unrolling.add_cycle();
            for invariant in &assumed[if cycle < k { 0 } else { open.len() }..] {
                unrolling.solver.insist(!unrolling.bit(invariant.fails, cycle));
            }
        }
        for &i in &open {
            let Invariant { fails, goal_fails } = candidates[i];
            let started = Instant::now();
            let goal = unrolling.bit(goal_fails, k);
            // One hard property must leave time for the others.
            let answer = if goal == Lit::FALSE { Ok(false) } else { unrolling.solve(&[goal], crate::share(deadline, 2)) };
            if std::env::var_os("WW").is_some() && started.elapsed().as_millis() > 300 { eprintln!("  k={k} {:?} {answer:?} {:.1?}", model.system.properties.iter().find(|p| model.system.terms[fails].args.first() == Some(&p.trigger)).map(|p| &p.name), started.elapsed()); }
            match answer {
                Ok(false) => unrolling.solver.insist(!unrolling.bit(fails, k)),
                Ok(true) if is_first_round => steps[i] = Step::Fails(unrolling.trace()),
                Ok(true) => steps[i] = Step::Unsupported,
                Err(OutOfTime) => steps[i] = Step::OutOfTime,
            }
        }
        if std::env::var_os("ONE").is_some() { return steps; }
        if open.iter().all(|&i| matches!(steps[i], Step::Holds)) {
            return steps;
        }
    }
}
