//! One mutant's fate: first by replaying known runs, then by asking the solver.

use std::sync::{Arc, OnceLock, RwLock};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use warpwright_hdl::Design;
use warpwright_hdl::system::{Operator, Property, PropertyKind, System, TermId, Value};

use super::fault::{Change, Fault};
use super::miter::Miter;
use super::{Fate, MutationOptions, resampling};
use crate::bounded::{Effort, Reach, Search};
use crate::compose::prove_together;
use crate::induction::{Induction, Step};
use crate::model::{Cone, Invariant, Model};
use crate::pdr::{Answer, Pdr};
use crate::sat::Start;
use crate::share;
use crate::trace::{Interpreter, State, Trace};
use crate::verdict::Verdict;
use crate::walk::Walk;

const WALKS: u64 = 40;
const WALK_CYCLES: usize = 60;
/// How many short random runs continue from the prefix that leads to each cover.
const CONTINUATIONS: u64 = 64;
/// A run that shows a change is tried again with this many other picked indices.
const REPICKS: u64 = 24;
/// The solver's run ends at the change. A property may need this many more cycles to notice it.
const PROPAGATION_CYCLES: usize = 12;
/// The cycles that the solver looks ahead from the end of a random run.
const LOOKAHEAD: usize = 4;
/// The cycles past the depth that get a quick search.
const FURTHER: usize = 4;

pub struct Trials<'a> {
    options: &'a MutationOptions,
    /// The design without faults, under its restrictions.
    pub original: Model,
    /// The design's `legal` term without the restrictions, which proofs use.
    unrestricted: TermId,
    /// What the outputs depend on.
    pub behaviour: Cone,
    /// What the input rules depend on.
    legal: Cone,
    properties: Vec<Invariant>,
    proved: OnceLock<Vec<Invariant>>,
    /// Legal runs. What the solver finds for one mutant is tried first on the next.
    runs: RwLock<Vec<Arc<Trace>>>,
}

/// The terms of a miter that a trial watches.
struct Trial {
    miter: Miter,
    /// For each property that the fault can reach: the term for its failure in the mutant.
    failures: Vec<TermId>,
    any_failure: TermId,
    /// The `legal` term as a proof of the mutant would see it.
    legal_for_mutant: TermId,
    /// No property fails in the original design. A run in which one does would kill any mutant.
    original_holds: TermId,
    cone: Cone,
}

/// A mutant's outputs against the original design's, in every run.
enum Comparison {
    Same,
    Differs(Trace),
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    change: bool,
    failure: bool,
}

impl<'a> Trials<'a> {
    pub fn new(design: &Design, options: &'a MutationOptions) -> Self {
        let model = Model::new(System::of(design));
        let (mut original, unrestricted) = (model.restricted(), model.legal);
        let cover_prefixes = cover_prefixes(&mut original, options);
        let behaviour = original.cone(original.system.outputs.iter().map(|output| output.value));
        let (legal, proved) = (original.cone([original.legal]), OnceLock::new());
        let runs = (0..WALKS).into_par_iter().map(|seed| random_run(&original, &legal, seed));
        let mut runs: Vec<_> = runs.collect();
        let continuations =
            cover_prefixes.iter().flat_map(|inputs| (0..CONTINUATIONS).map(move |it| (inputs, it)));
        runs.par_extend(continuations.collect::<Vec<_>>().into_par_iter().map(|(inputs, seed)| {
            let mut walk = Walk::new(&original, &legal, WALKS + seed);
            walk.follow(inputs);
            walk.run_random(PROPAGATION_CYCLES, 1);
            Arc::new(walk.trace)
        }));
        let (properties, runs) = (unbroken(&original, &runs, options), RwLock::new(runs));
        Self { options, original, unrestricted, behaviour, legal, properties, proved, runs }
    }

    /// The properties that were seen to fail without any fault.
    pub fn broken(&self) -> impl Iterator<Item = &Property> {
        let is_kept = |index| self.properties.iter().any(|it| it.property == Some(index));
        let all = self.original.obligations().into_iter().filter_map(|it| it.property);
        all.filter(move |&index| !is_kept(index)).map(|it| &self.original.system.properties[it])
    }

    pub fn judge(&self, fault: &Fault, time_limit: Duration) -> Fate {
        let mut trial = self.trial(fault);
        let mut seen = Seen::default();
        let runs = self.runs.read().expect("no trial panics").clone();
        if runs.iter().rev().any(|run| trial.replay(run, &mut seen)) {
            return Fate::Killed;
        }
        let deadline = Instant::now() + time_limit;
        if !seen.change && self.is_equivalent(fault, deadline) {
            return Fate::Equivalent;
        }
        let legal = [self.original.legal, trial.legal_for_mutant, trial.original_holds];
        let goals = [trial.any_failure, trial.miter.outputs_differ];
        let [fails, differs] =
            resampling::find(&trial.miter.model, &runs, &legal, goals, share(deadline, 4));
        if let Some(run) = fails {
            self.keep(run);
            return Fate::Killed;
        }
        if let Some(run) = differs {
            if trial.replay(&run, &mut seen) {
                return Fate::Killed;
            }
        } else if !seen.change && self.is_equivalent_at_every_index(fault, share(deadline, 4)) {
            return Fate::Equivalent;
        }
        for walk in runs.iter().take(WALKS as usize) {
            let found = trial.look_ahead(walk, seen, share(deadline, 2));
            if found.is_some_and(|run| trial.replay(&self.keep(self.continued(run)), &mut seen)) {
                return Fate::Killed;
            }
        }
        let mut unseen = Fate::Undecided;
        if !seen.change {
            let Miter { model, outputs_differ, .. } = &trial.miter;
            let mut found = self.search(model, *outputs_differ, share(deadline, 2));
            if found.as_ref().is_err_and(|&cycles| cycles == self.options.depth) {
                unseen = Fate::EquivalentSoFar;
                match self.compare_for_ever(&trial.miter, share(deadline, 2)) {
                    Comparison::Same => return Fate::Equivalent,
                    Comparison::Differs(run) => found = Ok(run),
                    Comparison::Unknown => {}
                }
            }
            if let Ok(run) = found {
                trial.replay(&self.keep(self.continued(run)), &mut seen);
            }
            if seen.failure {
                return Fate::Killed;
            }
        }
        trial.miter.model.legal = trial.legal_for_mutant;
        let goal = trial.miter.model.any(trial.failures);
        match self.search(&trial.miter.model, goal, deadline) {
            Ok(run) => {
                self.keep(run);
                Fate::Killed
            }
            Err(_) if seen.change => Fate::Survived,
            Err(_) => unseen,
        }
    }

    fn trial(&self, fault: &Fault) -> Trial {
        let mut miter = Miter::new(&self.original, fault, true);
        let reached = |term: TermId| Some(miter.copies[term]).filter(|&copy| copy != term);
        let is_bound = |index: usize| self.original.system.properties[index].bound.is_some();
        let killers = self
            .properties
            .iter()
            .filter(|it| !self.options.only_bound || it.property.is_some_and(is_bound));
        let failures = killers.clone().filter_map(|p| reached(p.goal_fails)).collect();
        let everywhere: Vec<_> = killers.filter_map(|p| reached(p.fails)).collect();
        let (any_failure, legal_for_mutant) =
            (miter.model.any(everywhere), miter.copies[self.original.legal]);
        let cone = miter.model.cone([
            miter.outputs_differ,
            any_failure,
            legal_for_mutant,
            self.original.legal,
        ]);
        let original_fails = miter.model.any(self.properties.iter().map(|it| it.goal_fails));
        let original_holds = miter.model.system.apply(Operator::Not, &[original_fails]);
        Trial { miter, failures, any_failure, legal_for_mutant, original_holds, cone }
    }

    /// Saves `run` for later trials to replay.
    fn keep(&self, run: Trace) -> Arc<Trace> {
        self.runs.write().expect("no trial panics").push_mut(run.into()).clone()
    }

    fn continued(&self, mut run: Trace) -> Trace {
        let mut walk = Walk::new(&self.original, &self.legal, run.inputs.len() as u64);
        walk.follow(&run.inputs);
        walk.run_random(PROPAGATION_CYCLES, 1);
        run.inputs.append(&mut walk.trace.inputs.split_off(run.inputs.len()));
        run
    }

    /// The run that sets the goal, or the cycles that were searched.
    fn search(&self, model: &Model, goal: TermId, deadline: Instant) -> Result<Trace, usize> {
        let (small, cycles) = (&Model { small_values: true, ..model.clone() }, self.options.depth);
        let search =
            Search { model: small, start: Start::Reset, cycles, deadline, effort: Effort::Full };
        match search.one(goal) {
            Reach::Found(run) => Ok(run),
            Reach::NotWithin(searched) => {
                quick_search(model, goal, cycles, deadline).ok_or(searched)
            }
        }
    }

    fn proved(&self) -> &[Invariant] {
        self.proved.get_or_init(|| {
            let model = Model { legal: self.unrestricted, ..self.original.clone() };
            holding(&model, &[], &self.properties, Instant::now() + self.options.time_limit)
        })
    }

    /// For a mutant whose state may differ: derives an invariant by which its outputs never do, or
    /// finds the longer run in which one does.
    fn compare_for_ever(&self, miter: &Miter, deadline: Instant) -> Comparison {
        let (goal, proved) = (miter.outputs_differ, self.proved());
        let model = Model { legal: self.unrestricted, ..miter.model.clone() };
        let pdr = Pdr::new(&model, goal, proved, deadline);
        let pdr = pdr.and_then(|it| it.with_guesses(&model, goal, proved));
        match pdr.and_then(|mut it| it.ever_passes(0)) {
            Some(Answer::Never { .. }) => Comparison::Same,
            Some(Answer::Within { cycles }) => {
                let (model, effort) = (&miter.model, Effort::Full);
                let search = Search { model, start: Start::Reset, cycles, deadline, effort };
                search.any(goal, i32::MAX).map_or(Comparison::Unknown, Comparison::Differs)
            }
            None => Comparison::Unknown,
        }
    }

    /// Whether one cycle of the mutant matches the original, from any state that the proved
    /// properties allow.
    fn is_equivalent(&self, fault: &Fault, deadline: Instant) -> bool {
        let (proved, mut miter) = (self.proved(), Miter::new(&self.original, fault, false));
        miter.model.legal = self.unrestricted;
        let same = Invariant::never(miter.anything_differs(&self.behaviour));
        !matches!(fault.change, Change::Reset(_))
            && !holding(&miter.model, proved, &[same], share(deadline, 2)).is_empty()
    }

    /// As [`Self::is_equivalent`], with each property known at every value of its index. That is slower.
    fn is_equivalent_at_every_index(&self, fault: &Fault, deadline: Instant) -> bool {
        if matches!(fault.change, Change::Reset(_)) {
            return false;
        }
        let mut miter = Miter::new(&self.original, fault, false);
        let differs = miter.anything_differs(&self.behaviour);
        let (mut system, proved) = (miter.model.system, self.proved());
        let all = std::mem::take(&mut system.properties);
        let Some(like) = proved.first().and_then(|it| it.property).map(|it| &all[it]) else {
            return false;
        };
        let known = proved.iter().filter_map(|it| Some(&all[it.property?]));
        let known = known.chain(all.iter().filter(|it| it.is_assumed() && it.bound.is_none()));
        system.properties = known.filter(|it| it.bound.is_none()).cloned().collect();
        let mut verdicts = vec![Some(Verdict::Proved { k: 1 }); system.properties.len()];
        let (trigger, holds) = (system.constant(1, 1), system.apply(Operator::Not, &[differs]));
        let (kind, name) = (PropertyKind::Assert, String::new());
        let same =
            Property { kind, name, bound: None, trigger, holds, goal: holds, ..like.clone() };
        system.properties.push(same);
        verdicts.push(None);
        prove_together(system, false, &mut verdicts, deadline);
        verdicts.pop().flatten().is_some()
    }
}

fn random_run(model: &Model, legal: &Cone, seed: u64) -> Arc<Trace> {
    let mut walk = Walk::new(model, legal, seed);
    walk.run_random(WALK_CYCLES, [1, 1, 2, 5][seed as usize / 2 % 4]);
    Arc::new(walk.trace)
}

/// Those of `properties` that hold all through `run`.
fn holding_in(model: &Model, properties: &[Invariant], run: &Trace) -> Vec<Invariant> {
    let cone = model.cone(properties.iter().map(|property| property.goal_fails));
    let mut interpreter = Interpreter::new(&model.system, &cone, run.start.clone());
    let mut holding = properties.to_vec();
    for inputs in &run.inputs {
        interpreter.settle(inputs);
        holding.retain(|property| !interpreter.is_set(property.goal_fails));
        interpreter.clock();
    }
    holding
}

/// For each of the module's own covers that is quickly reached: the inputs up to the cycle before
/// it. Random runs seldom reach such states, and much of the logic matters only there.
fn cover_prefixes(model: &mut Model, options: &MutationOptions) -> Vec<Vec<Vec<Value>>> {
    let deadline = Instant::now() + options.time_limit;
    let mut covers = model.system.properties.clone();
    covers.retain(|it| it.is_own && it.kind == PropertyKind::Cover);
    let prefix = |cover: Property| {
        let goal = model.system.apply(Operator::And, &[cover.trigger, cover.holds]);
        let mut inputs = quick_search(model, goal, options.depth, deadline)?.inputs;
        inputs.pop().map(|_| inputs)
    };
    covers.into_iter().filter_map(prefix).collect()
}

/// A search with a small conflict budget. Runs that exist are mostly easy to find, even where
/// ruling them out is too slow: past the depth, and among all values of wide inputs.
fn quick_search(model: &Model, goal: TermId, depth: usize, deadline: Instant) -> Option<Trace> {
    [(true, depth + FURTHER), (false, depth)].into_iter().find_map(|(small_values, cycles)| {
        let (model, effort) = (&Model { small_values, ..model.clone() }, Effort::Quick(3000));
        match (Search { model, start: Start::Reset, cycles, deadline, effort }).one(goal) {
            Reach::Found(run) => Some(run),
            Reach::NotWithin(_) => None,
        }
    })
}

/// The properties, less those seen to fail without any fault: they would kill every mutant.
fn unbroken(original: &Model, runs: &[Arc<Trace>], options: &MutationOptions) -> Vec<Invariant> {
    let (mut model, mut properties) = (original.clone(), original.obligations());
    for run in runs {
        properties = holding_in(original, &properties, run);
    }
    let deadline = Instant::now() + options.time_limit / 4;
    loop {
        let any_fails = model.any(properties.iter().map(|property| property.goal_fails));
        match quick_search(&model, any_fails, options.depth, deadline) {
            Some(run) => properties = holding_in(original, &properties, &run),
            None => return properties,
        }
    }
}

/// Those of `candidates` that 1-induction proves.
fn holding(
    model: &Model,
    proved: &[Invariant],
    candidates: &[Invariant],
    deadline: Instant,
) -> Vec<Invariant> {
    let goals: Vec<_> = candidates.iter().map(|candidate| candidate.goal_fails).collect();
    let reaches = Search { model, start: Start::Reset, cycles: 1, deadline, effort: Effort::Full }
        .each(&goals);
    let at_first =
        candidates.iter().zip(reaches).filter(|(_, reach)| matches!(reach, Reach::NotWithin(1)));
    let at_first: Vec<_> = at_first.map(|(&candidate, _)| candidate).collect();
    let steps = Induction { model, proved, k: 1, deadline, is_parallel: false }.step(&at_first);
    at_first
        .into_iter()
        .zip(steps)
        .filter(|(_, step)| matches!(step, Step::Holds))
        .map(|(kept, _)| kept)
        .collect()
}

impl Trial {
    /// `walk`, and then a few cycles that show what has not been `seen`. Random inputs reach deep
    /// states, but seldom the rare arms that only matter there.
    fn look_ahead(&self, walk: &Trace, seen: Seen, deadline: Instant) -> Option<Trace> {
        let model = &self.miter.model;
        let mut run = Interpreter::new(&model.system, &self.cone, self.miter.start(&walk.start));
        for inputs in &walk.inputs {
            run.settle(inputs);
            run.clock();
        }
        let (start, effort) = (Start::At(&run.state), Effort::Quick(100));
        let goal = if seen.change { self.any_failure } else { self.miter.outputs_differ };
        let search = Search { model, start, cycles: LOOKAHEAD, deadline, effort };
        let Reach::Found(ahead) = search.one(goal) else { return None };
        Some(Trace {
            start: walk.start.clone(),
            inputs: [&walk.inputs[..], &ahead.inputs].concat(),
        })
    }

    /// Adds what `run` shows to `seen`, and says whether the mutant is now killed.
    fn replay(&self, run: &Trace, seen: &mut Seen) -> bool {
        let (system, was_changed) = (&self.miter.model.system, seen.change);
        let changes_in = self.replay_from(self.miter.start(&run.start), &run.inputs, seen);
        let Some(cycle) = changes_in.filter(|_| !seen.failure) else {
            return seen.change && seen.failure;
        };
        // Later inputs respond to the original design, so they may violate the mutant's assumptions
        // and hide its failure.
        let zeros = system.inputs.iter().map(|input| Value::number(0, input.width)).collect();
        let idle = [&run.inputs[..=cycle], &vec![zeros; PROPAGATION_CYCLES]].concat();
        for seed in 0..if was_changed { 1 } else { REPICKS } {
            for inputs in [&idle, &run.inputs] {
                let mut random = fastrand::Rng::with_seed(seed);
                self.replay_from(State::reset(system, |count| random.usize(..count)), inputs, seen);
                if seen.failure {
                    return true;
                }
            }
        }
        false
    }

    /// Returns the first cycle in which an output differs.
    fn replay_from(&self, start: State, inputs: &[Vec<Value>], seen: &mut Seen) -> Option<usize> {
        let model = &self.miter.model;
        let mut interpreter = Interpreter::new(&model.system, &self.cone, start);
        let (mut for_original, mut for_mutant, mut changes_in) = (true, true, None);
        for (cycle, inputs) in inputs.iter().enumerate() {
            interpreter.settle(inputs);
            for_original &= interpreter.is_set(model.legal);
            for_mutant &= interpreter.is_set(self.legal_for_mutant);
            if for_original && interpreter.is_set(self.miter.outputs_differ) {
                (seen.change, changes_in) = (true, changes_in.or(Some(cycle)));
            }
            seen.failure |= for_mutant && interpreter.is_set(self.any_failure);
            if (seen.change || !for_original) && (seen.failure || !for_mutant) {
                break;
            }
            interpreter.clock();
        }
        changes_in
    }
}
