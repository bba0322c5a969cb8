//! Bounded model checking: an exhaustive search of the first few cycles.

use std::time::Instant;

use warpwright_hdl::system::{TermId, Value};

use crate::model::Model;
use crate::sat::{Lit, OutOfTime, Start, Unrolling};
use crate::trace::Trace;

#[derive(Clone, Copy)]
pub enum Effort {
    /// A goal is skipped in any cycle in which it takes more than this many conflicts.
    Quick(i32),
    Full,
    /// As `Full`, and irrelevant inputs are zeroed, since people will read the traces.
    Tidy,
    /// As `Tidy`, but the search ends with the first goal that takes more than this many conflicts.
    WhileEasy(i32),
}

pub enum Reach {
    /// A shortest run, in whose last cycle the term is set.
    Found(Trace),
    /// The term is clear for this many cycles.
    NotWithin(usize),
}

pub struct Search<'a> {
    pub model: &'a Model,
    pub start: Start<'a>,
    pub cycles: usize,
    pub deadline: Instant,
    pub effort: Effort,
}

impl Search<'_> {
    /// Looks for a run that sets each of `goals`. What it rules out helps it with the later ones.
    pub fn each(&self, goals: &[TermId]) -> Vec<Reach> {
        let mut unrolling = Unrolling::new(self.model, self.start, goals.iter().copied());
        let mut reaches: Vec<_> = goals.iter().map(|_| Reach::NotWithin(0)).collect();
        while unrolling.cycles() < self.cycles
            && reaches.iter().any(|reach| matches!(reach, Reach::NotWithin(_)))
            && self.deepen(&mut unrolling, goals, &mut reaches).is_ok()
        {}
        reaches
    }

    pub fn one(&self, goal: TermId) -> Reach {
        self.each(&[goal]).remove(0)
    }

    /// Any run that sets `goal`, cut at the first such cycle. Shorter runs are not ruled out, which
    /// is far quicker if some nearly reach the goal.
    pub fn any(&self, goal: TermId, conflicts: i32) -> Option<Trace> {
        let mut unrolling = Unrolling::new(self.model, self.start, [goal]);
        (0..self.cycles).for_each(|_| unrolling.add_cycle());
        let goals: Vec<_> = (0..self.cycles).map(|cycle| unrolling.bit(goal, cycle)).collect();
        let ever = unrolling.solver.gates.any(goals.iter().copied());
        goals.iter().for_each(|&it| _ = unrolling.solver.load(it));
        unrolling.solver.solve(&[ever], conflicts, self.deadline).ok()??.then_some(())?;
        let mut trace = unrolling.trace();
        trace.inputs.truncate(1 + goals.iter().position(|&it| unrolling.solver.value(it))?);
        Some(trace)
    }

    fn deepen(
        &self,
        unrolling: &mut Unrolling,
        goals: &[TermId],
        reaches: &mut [Reach],
    ) -> Result<(), OutOfTime> {
        let cycle = unrolling.cycles();
        unrolling.add_cycle();
        for (&goal, reach) in goals.iter().zip(reaches) {
            let (goal, &mut Reach::NotWithin(clear_for)) =
                (unrolling.bit(goal, cycle), &mut *reach)
            else {
                continue;
            };
            let answer = match self.effort {
                _ if goal == Lit::FALSE => Some(false),
                Effort::Quick(conflicts) => {
                    unrolling.solver.solve(&[goal], conflicts, self.deadline)?
                }
                Effort::WhileEasy(conflicts) => Some(
                    unrolling.solver.solve(&[goal], conflicts, self.deadline)?.ok_or(OutOfTime)?,
                ),
                _ => Some(unrolling.solve(&[goal], self.deadline)?),
            };
            match (answer, self.effort) {
                (Some(true), Effort::Tidy | Effort::WhileEasy(_)) => {
                    *reach = Reach::Found(tidy(self.model, unrolling, goal, self.deadline))
                }
                (Some(true), _) => *reach = Reach::Found(unrolling.trace()),
                (Some(false), _) => {
                    unrolling.solver.add_unit(!goal);
                    *reach = Reach::NotWithin(clear_for + usize::from(clear_for == cycle));
                }
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// After SAT for `goal`: a trace with few input bits set, if there is time to find one.
pub fn tidy(model: &Model, unrolling: &mut Unrolling, goal: Lit, deadline: Instant) -> Trace {
    let untidy = unrolling.trace();
    let zeros: Vec<_> =
        model.system.inputs.iter().map(|input| Value::number(0, input.width)).collect();
    match unrolling.solve_near(
        &[goal],
        &zeros,
        &mut fastrand::Rng::with_seed(0),
        crate::share(deadline, 8),
    ) {
        Ok(true) => unrolling.trace(),
        _ => untidy,
    }
}
