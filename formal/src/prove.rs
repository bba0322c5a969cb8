//! One design's properties, from first check to verdict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warpwright_hdl::Design;
use warpwright_hdl::system::{Operator, Property, PropertyKind, System, TermId};

use crate::bounded::{Reach, Search};
use crate::induction::{self, Step};
use crate::model::{Invariant, Model, is_safety};
use crate::sat::{OutOfTime, Start, Unrolling};
use crate::trace::Trace;
use crate::verdict::{Finding, Kind, Verdict};
use crate::{Witness, lasso, share, walk};

const WALKS: u64 = 40;
/// A starvation trace goes round its loop until it is this long.
const STARVED_CYCLES: usize = 16;

/// How hard to try.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The cycles after reset that a bounded check covers.
    pub depth: usize,
    /// The largest k of k-induction.
    pub induction: usize,
    /// Whatever is undecided after this long is [`Verdict::Unknown`].
    pub time_limit: Duration,
    /// Reports on the promises of instances too. Their input rules are always reported.
    pub instances: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { depth: 20, induction: 8, time_limit: Duration::from_secs(120), instances: true }
    }
}

/// What is known of one term: whether it is ever set.
#[derive(Clone)]
struct Question {
    invariant: Invariant,
    /// It is never set, by induction of this depth.
    proved: Option<usize>,
    /// It is set in the last cycle of this run from reset.
    found: Option<Trace>,
    clear_for: usize,
    last_step: Step,
}

struct Prover<'a> {
    model: &'a Model,
    options: &'a Options,
    deadline: Instant,
    questions: Vec<Question>,
}

/// The two questions of a property.
#[derive(Clone, Copy)]
struct Asked {
    /// Whether it fails, if it can.
    fails: Option<usize>,
    /// Whether it ever applies, or the cover is reached, if that is to be reported.
    happens: Option<usize>,
}

/// Decides each of the design's properties, except the input rules that it assumes.
pub fn prove(design: &Design, options: &Options) -> Vec<Finding> {
    let deadline = Instant::now() + options.time_limit;
    let mut model = Model::new(System::of(design));
    let (mut properties, mut questions) = (model.system.properties.clone(), Vec::new());
    properties.retain(|property| !property.is_assumed());
    let mut ask = |invariant| {
        let (proved, found, clear_for, last_step) = (None, None, 0, Step::Holds);
        questions.push(Question { invariant, proved, found, clear_for, last_step });
        questions.len() - 1
    };
    let asked = properties.iter().map(|property| {
        let is_reported = options.instances || property.is_own || property.kind == PropertyKind::Require;
        let happens = match property.kind {
            PropertyKind::Cover => model.system.apply(Operator::And, &[property.trigger, property.holds]),
            _ => property.trigger,
        };
        Asked {
            fails: is_safety(property).then(|| ask(model.invariant(property))),
            happens: is_reported.then(|| ask(Invariant::never(happens))),
        }
    });
    let asked: Vec<_> = asked.collect();
    let model = Arc::new(model);
    let mut prover = Prover { model: &model, options, deadline, questions };
    let contradictory = prover.assumptions_contradict();
    if !contradictory {
        prover.decide(&asked);
    }

    let finding = |(property, asked): (&Property, &Asked)| {
        let (verdict, trace) = match property.kind {
            PropertyKind::Cover if contradictory => (Verdict::Unreachable, None),
            _ if contradictory => (Verdict::Vacuous, None),
            _ => prover.verdict(property, *asked)?,
        };
        let witness = trace.map(|trace| {
            let marker = match verdict {
                Verdict::Starves { loops_from } => loops_from,
                _ => trace.inputs.len() - 1,
            };
            Witness { design: design.clone(), model: model.clone(), trace, marker }
        });
        if let (Verdict::Refuted { .. }, Some(witness), true) = (verdict, &witness, property.simulated) {
            assert!(witness.failure().is_some(), "the simulator does not see `{}` fail", property.name);
        }
        let (name, source) = (property.name.clone(), property.line);
        Some(Finding { name, kind: Kind::of(property.kind), source, verdict, witness })
    };
    properties.iter().zip(&asked).filter_map(finding).collect()
}

impl Prover<'_> {
    /// No run is as long as the bounded check. A run that ends in a dead end would prove anything.
    fn assumptions_contradict(&self) -> bool {
        let mut unrolling = Unrolling::new(self.model, Start::Reset, []);
        let cone = self.model.cone([self.model.legal]);
        let mut walk = walk::Walk::new(self.model, &cone, 0);
        let mut wish = walk.draw();
        if (0..self.options.depth).all(|_| walk.step(&mut wish, self.deadline)) {
            return false;
        }
        (0..self.options.depth).any(|_| {
            unrolling.add_cycle();
            unrolling.solve(&[], share(self.deadline, 2)) == Ok(false)
        })
    }

    fn decide(&mut self, asked: &[Asked]) {
        let Options { depth, induction, .. } = *self.options;
        let failures: Vec<_> = asked.iter().filter_map(|asked| asked.fails).collect();
        let events: Vec<_> = asked.iter().filter_map(|asked| asked.happens).collect();
        let t = Instant::now();
        let log = |what: &str| if std::env::var_os("WW").is_some() { eprintln!(" {what} {:.1?}", t.elapsed()) };
        self.induct(&failures, 1);
        log("k1");
        self.search(&failures, depth, share(self.deadline, 2), true);
        log("bmc");
        (2..=induction).for_each(|k| self.induct(&failures, k));
        log("k");
        self.explore(&[&failures[..], &events].concat(), WALKS / 8);
        log("walk");
        self.induct(&events, 1);
        self.explore(&events, WALKS);
        log("walk2");
        self.search(&events, depth, self.deadline, false);
        (2..=induction).for_each(|k| self.induct(&events, k));
        log("end");
    }

    fn open(&self, among: &[usize]) -> Vec<usize> {
        let is_open = |&i: &usize| self.questions[i].proved.is_none() && self.questions[i].found.is_none();
        among.iter().copied().filter(is_open).collect()
    }

    fn terms(&self, questions: &[usize]) -> Vec<TermId> {
        questions.iter().map(|&i| self.questions[i].invariant.goal_fails).collect()
    }

    fn search(&mut self, among: &[usize], cycles: usize, deadline: Instant, tidy: bool) {
        let mut open = self.open(among);
        open.retain(|&i| self.questions[i].clear_for < cycles);
        let search = Search { model: self.model, start: Start::Reset, cycles, deadline, tidy };
        for (&i, reach) in open.iter().zip(search.each(&self.terms(&open))) {
            let question = &mut self.questions[i];
            match reach {
                Reach::Found(trace) => question.found = Some(trace),
                Reach::NotWithin(cycles) => question.clear_for = question.clear_for.max(cycles),
            }
        }
    }

    fn explore(&mut self, among: &[usize], walks: u64) {
        let open = self.open(among);
        let traces = walk::explore(self.model, &self.terms(&open), walks, share(self.deadline, 2));
        open.into_iter().zip(traces).for_each(|(i, trace)| self.questions[i].found = trace);
    }

    fn induct(&mut self, among: &[usize], k: usize) {
        self.search(among, k, share(self.deadline, 2), true);
        let mut open = self.open(among);
        open.retain(|&i| {
            let Question { clear_for, last_step, .. } = &self.questions[i];
            *clear_for >= k && !matches!(last_step, Step::OutOfTime)
        });
        let proved = self.questions.iter().filter(|question| question.proved.is_some());
        let proved: Vec<_> = proved.map(|question| question.invariant).collect();
        let candidates: Vec<_> = open.iter().map(|&i| self.questions[i].invariant).collect();
        let steps = induction::step(self.model, &proved, &candidates, k, self.deadline);
        for (i, step) in open.into_iter().zip(steps) {
            let question = &mut self.questions[i];
            match step {
                Step::Holds => question.proved = Some(k),
                // The shortest failing step is the easiest to read.
                Step::Fails(_) | Step::Unsupported if k > 1 => {}
                _ => question.last_step = step,
            }
        }
    }

    /// `None` for a property that is not to be reported.
    fn verdict(&self, property: &Property, asked: Asked) -> Option<(Verdict, Option<Trace>)> {
        let fails = asked.fails.map(|i| &self.questions[i]);
        if let Some(trace) = fails.and_then(|fails| fails.found.clone()) {
            return Some((Verdict::Refuted { cycle: trace.inputs.len() - 1 }, Some(trace)));
        }
        let (happens, depth) = (&self.questions[asked.happens?], self.options.depth);
        let is_cover = property.kind == PropertyKind::Cover;
        let unknown = |why| (Verdict::Unknown { why }, None);
        Some(match (&happens.found, fails) {
            (None, _) if happens.proved.is_some() => {
                (if is_cover { Verdict::Unreachable } else { Verdict::Vacuous }, None)
            }
            (None, _) if happens.clear_for < depth => unknown("out of time"),
            (None, _) if is_cover => unknown("neither reached nor shown unreachable"),
            (None, _) => unknown("no run was found in which it applies"),
            (Some(trace), None) if is_cover => {
                (Verdict::Covered { cycle: trace.inputs.len() - 1 }, Some(trace.clone()))
            }
            (_, None) => self.starvation(property),
            (_, Some(&Question { proved: Some(k), .. })) => (Verdict::Proved { k }, None),
            (_, Some(fails)) if fails.clear_for < depth => unknown("out of time"),
            (_, Some(Question { last_step: Step::OutOfTime, .. })) => unknown("out of time"),
            (_, Some(fails)) => {
                let can_replay = self.model.system.registers.iter().all(|r| r.place.is_some());
                let step = match &fails.last_step {
                    Step::Fails(trace) if can_replay => Some(trace.clone()),
                    _ => None,
                };
                (Verdict::Bounded { cycles: fails.clear_for }, step)
            }
        })
    }

    fn starvation(&self, property: &Property) -> (Verdict, Option<Trace>) {
        match lasso::find(self.model, property, self.options.depth, self.deadline) {
            Ok(Some(lasso::Lasso { mut trace, loops_from })) => {
                let round = trace.inputs[loops_from..].to_vec();
                while trace.inputs.len() < STARVED_CYCLES.max(loops_from + 2 * round.len()) {
                    trace.inputs.extend(round.iter().cloned());
                }
                (Verdict::Starves { loops_from }, Some(trace))
            }
            Ok(None) => (Verdict::Bounded { cycles: self.options.depth }, None),
            Err(OutOfTime) => (Verdict::Unknown { why: "out of time" }, None),
        }
    }
}
