//! The step of k-induction, for many invariants at once.
//!
//! All candidates are assumed for `k` cycles. Each must then hold in the next, given those before
//! it in that cycle too. One that does not is dropped, and the rest are tried again without it.

use std::time::Instant;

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
    loop {
        let open: Vec<_> = (0..steps.len()).filter(|&i| matches!(steps[i], Step::Holds)).collect();
        if open.is_empty() {
            return steps;
        }
        let is_first_round = open.len() == steps.len();
        let assumed: Vec<_> = open.iter().map(|&i| candidates[i]).collect();
        let [mut at_once, mut by_step] = [0, k].map(|k| Window::new(model, proved, &assumed, k));
        for &i in &open {
            // One hard property must leave time for the others.
            let (candidate, mut deadline) = (candidates[i], share(deadline, 2));
            let started = Instant::now();
            if let Ok(q) = std::env::var("Q") {
                deadline = Instant::now() + std::time::Duration::from_secs(q.parse().unwrap());
            }
            let hints = candidate.property.map(|property| &model.system.properties[property]);
            let skip = std::env::var("G")
                .is_ok_and(|g| !g.split(',').any(|g| hints.unwrap().name.contains(g)));
            let is_immediate =
                hints.is_some_and(|hints| hints.after.is_empty() && !hints.because.is_empty());
            let mut fell = false;
            let answer = match is_immediate
                .then(|| if skip { Ok(false) } else { at_once.can_fail(candidate, deadline) })
            {
                _ if skip => Ok(false),
                None | Some(Ok(true)) => {
                    fell = true;
                    by_step.can_fail(candidate, deadline)
                }
                Some(answer) => answer,
            };
            if std::env::var_os("WW").is_some()
                && (started.elapsed().as_millis() > 700 || fell && is_immediate)
            {
                eprintln!(
                    "  k={k} {:?} {answer:?} {} {} {:.1?}",
                    hints.map(|h| &h.name),
                    if fell && is_immediate { "FELL" } else { "" },
                    if fell {
                        by_step.unrolling.solver.count
                    } else {
                        at_once.unrolling.solver.count
                    },
                    started.elapsed()
                );
            }
            if answer != Ok(false) && std::env::var_os("Q").is_some() {
                [&mut at_once, &mut by_step].into_iter().for_each(|window| window.learn(candidate));
            }
            match answer {
                Ok(false) => [&mut at_once, &mut by_step]
                    .into_iter()
                    .for_each(|window| window.learn(candidate)),
                Ok(true) if is_first_round => steps[i] = Step::Fails(by_step.unrolling.trace()),
                Ok(true) => steps[i] = Step::Unsupported,
                Err(OutOfTime) => steps[i] = Step::OutOfTime,
            }
        }
        if std::env::var_os("ONE").is_some() {
            return steps;
        }
        if open.iter().all(|&i| matches!(steps[i], Step::Holds)) {
            return steps;
        }
    }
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

    /// The invariant holds in the last cycle.
    fn learn(&mut self, invariant: Invariant) {
        self.suppose(invariant, self.k);
    }

    fn can_fail(&mut self, invariant: Invariant, deadline: Instant) -> Result<bool, OutOfTime> {
        let Self { model, unrolling, k, known } = self;
        let property = invariant.property.map(|property| &model.system.properties[property]);
        let hints = property.into_iter().flat_map(|property| {
            let before =
                (0..*k).flat_map(|cycle| property.after.iter().map(move |&hint| (hint, cycle)));
            property.because.iter().map(|&hint| (hint, *k)).chain(before)
        });
        unrolling.forget();
        unrolling.patience = PATIENCE[0];
        for (hint, cycle) in hints.filter(|&(hint, cycle)| known[cycle][hint]) {
            unrolling.solver.insist(!unrolling.bit(model.invariants[hint].fails, cycle));
            unrolling.patience = PATIENCE[1];
        }
        for part in unrolling.parts(invariant.goal_fails, false, *k) {
            let t = Instant::now();
            if part != Lit::TRUE && unrolling.solve(&[!part], deadline)? {
                return Ok(true);
            }
            if std::env::var_os("PARTS").is_some() {
                eprint!("{} ", t.elapsed().as_millis());
            }
            unrolling.solver.insist(part);
        }
        Ok(false)
    }
}
