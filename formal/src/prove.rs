//! One design's properties, from first check to verdict.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpwright_hdl::Design;
use warpwright_hdl::system::{Operator, Property, PropertyKind, System, TermId};

use crate::bounded::{Effort, Reach, Search};
use crate::compose::prove_together;
use crate::induction::{Induction, Step};
use crate::model::{Invariant, Model, is_safety};
use crate::pdr::{Answer, Pdr};
use crate::sat::{Start, Unrolling};
use crate::trace::Trace;
use crate::verdict::{Assumption, Finding, Kind, Verdict};
use crate::{Witness, share, wait, walk};

/// Seeds of the first random walks, which test the unproved properties as well as events. An event
/// is a cover being reached, or a property's antecedent holding.
const FIRST_WALKS: Range<u64> = 0..4;
/// Seeds of the walks that only look for events.
const MORE_WALKS: Range<u64> = 4..60;
/// Seeds of the walks for events that would otherwise stay unknown.
const LAST_WALKS: Range<u64> = 60..240;
const QUICK_CYCLES: usize = 6;
const APPLYING_CONFLICTS: i32 = 3000;
/// A failure of the relaxed model may take this many more cycles to set up in the real one.
const SETUP_CYCLES: [usize; 2] = [24, 96];
const SETUP_CONFLICTS: i32 = 100_000;
/// A user's property may span many cycles, so its bounded check goes on for as long as that is easy.
const BOUND_CYCLES: usize = 64;
const BOUND_CONFLICTS: i32 = 10_000;
const BOUND_INDUCTION: usize = 4;

/// The prover's effort limits, and what it reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The cycles after reset that a bounded check covers.
    pub depth: usize,
    /// The largest k of k-induction.
    pub induction: usize,
    /// Whatever is undecided after this long is [`Verdict::Unknown`].
    pub time_limit: Duration,
    /// Also reports on the assertions of instances. Their `require` rules are always reported.
    pub instances: bool,
    /// Bounded checks try only the numbers from -8 to 7 for inputs of more than 16 bits, such as
    /// addresses, and so go much deeper. Proofs still cover every value.
    pub small_values: bool,
    /// Where induction fails, searches for the missing lemmas with property-directed reachability.
    /// That suits a design of some hundreds of bits.
    pub derives_lemmas: bool,
    /// First proves the design's properties together with those of its instances, at every value of each
    /// small index. That suits a small design whose lemmas tie its instances together. Those lemmas are
    /// not reported.
    pub composes: bool,
    /// Reports only refuted properties, and spends no time on covers, vacuity or liveness.
    pub only_refutations: bool,
    /// Decides only the properties that a user has bound to the design, without its own lemmas.
    #[doc(hidden)]
    pub only_bound: bool,
    /// The time for those properties, if that is less than `time_limit`.
    #[doc(hidden)]
    pub bound_time_limit: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            depth: 20,
            induction: 8,
            time_limit: Duration::from_secs(120),
            instances: true,
            small_values: false,
            derives_lemmas: false,
            composes: false,
            only_refutations: false,
            only_bound: false,
            bound_time_limit: Duration::MAX,
        }
    }
}

/// What is known of one term: whether it is ever set.
#[derive(Clone)]
struct Query {
    invariant: Invariant,
    /// The verdict, once the term is proved never to be set.
    proved: Option<Verdict>,
    /// A run from reset that sets the term in its last cycle.
    found: Option<Trace>,
    /// The bounded check has shown the term clear for this many cycles.
    clear_for: usize,
    last_step: Step,
}

impl Query {
    fn new(invariant: Invariant) -> Self {
        Self { invariant, proved: None, found: None, clear_for: 0, last_step: Step::Holds }
    }
}

struct Prover<'a> {
    /// The model with every legal run, for proofs.
    model: &'a Model,
    /// The model under the design's restrictions, for searches.
    restricted: &'a Model,
    /// As `restricted`, with small values if the options ask for them.
    bounded: &'a Model,
    options: &'a Options,
    deadline: Instant,
    queries: &'a mut Vec<Query>,
    /// By property: what the composition has proved.
    composed: Vec<Option<Verdict>>,
}

/// A property's two queries, as indices into `Prover::queries`.
#[derive(Clone, Copy)]
struct PropertyQueries {
    property: usize,
    /// Whether the property fails, if it is one that can.
    fails: Option<usize>,
    /// Whether the property ever applies, or the cover is reached, if that is to be reported.
    happens: Option<usize>,
    is_rule: bool,
}

/// Decides each of the design's properties, except the input rules that it assumes.
pub fn prove(design: &Design, options: &Options) -> Vec<Finding> {
    let mut model = Model::new(System::of(design));
    let (properties, mut queries) = (model.system.properties.clone(), Vec::new());
    let mut ask = |invariant| {
        queries.push(Query::new(invariant));
        queries.len() - 1
    };
    let asked = properties.iter().zip(model.invariants.clone()).map(|(property, invariant)| {
        let is_wanted =
            options.instances || property.is_own || property.kind == PropertyKind::Require;
        let is_wanted = is_wanted && !(options.composes && property.kind == PropertyKind::Lemma);
        let is_wanted = property.bound.is_some() || is_wanted && !options.only_bound;
        let is_reported = is_wanted && !property.is_assumed() && !property.is_restriction();
        let happens = match property.kind {
            PropertyKind::Cover => {
                model.system.apply(Operator::And, &[property.trigger, property.holds])
            }
            _ => property.trigger,
        };
        PropertyQueries {
            property: invariant.property.expect("it is a property's"),
            fails: (is_reported && is_safety(property)).then(|| ask(invariant)),
            happens: is_reported.then(|| ask(Invariant::never(happens))),
            is_rule: property.kind == PropertyKind::Require,
        }
    });
    let asked: Vec<_> = asked.collect();
    let reported = properties.iter().zip(asked).filter(|it| it.1.happens.is_some());
    let (bound, own): (Vec<_>, Vec<_>) = reported.partition(|it| it.0.bound.is_some());

    // A user's properties lean on the design's own, and never the other way round.
    let mut findings =
        findings(design, model.without_bound_assumptions(), options, &own, &mut queries);
    let induction = options.induction.max(BOUND_INDUCTION);
    let time_limit = options.time_limit.min(options.bound_time_limit);
    let options = Options {
        derives_lemmas: true,
        only_bound: true,
        induction,
        time_limit,
        ..options.clone()
    };
    findings.extend(self::findings(design, model, &options, &bound, &mut queries));
    findings
}

/// Decides `asked`, and leaves in `queries` what it has proved.
fn findings(
    design: &Design,
    model: Model,
    options: &Options,
    asked: &[(&Property, PropertyQueries)],
    queries: &mut Vec<Query>,
) -> Vec<Finding> {
    if asked.is_empty() {
        return Vec::new();
    }
    let (deadline, restricted, model) =
        (Instant::now() + options.time_limit, &model.restricted(), Arc::new(model));
    let bounded = &Model { small_values: options.small_values, ..restricted.clone() };
    let composed = vec![None; model.invariants.len()];
    let mut prover =
        Prover { model: &model, restricted, bounded, options, deadline, queries, composed };
    let properties = model.system.properties.iter();
    let restrictions =
        properties.clone().filter(|it| it.is_restriction()).map(|it| it.name.clone());
    let assumed = properties.filter(|it| model.assumes(it));
    let contradictory = prover.has_time() && prover.assumptions_contradict();
    if !contradictory {
        prover.compose(design);
        prover.decide(&Vec::from_iter(asked.iter().map(|it| it.1)));
    }

    let finding = |&(property, asked): &(&Property, PropertyQueries)| {
        let happens = asked.happens?;
        if options.only_refutations {
            prover.queries[asked.fails?].found.as_ref()?;
        }
        let (verdict, trace) = match property.kind {
            PropertyKind::Cover if contradictory => (Verdict::Unreachable, None),
            _ if contradictory => (Verdict::Vacuous, None),
            _ => prover.verdict(asked, happens),
        };
        let applies_within_bound = match verdict {
            Verdict::Bounded { cycles } => Some(
                prover.queries[happens].found.as_ref().is_some_and(|it| it.inputs.len() <= cycles),
            ),
            _ => None,
        };
        let verdict = verdict.earlier_by(property.bound.unwrap_or(0) as usize);
        let witness = trace.map(|trace| {
            let marker = match verdict {
                Verdict::Starves { loops_from: cycle }
                | Verdict::Refuted { cycle }
                | Verdict::Covered { cycle } => cycle,
                _ => trace.inputs.len() - 1,
            };
            let property = property.name.clone();
            Witness { design: design.clone(), model: model.clone(), trace, property, marker }
        });
        if let (Verdict::Refuted { .. }, Some(witness), true) =
            (verdict, &witness, property.simulated)
        {
            assert!(
                witness.failure().is_some(),
                "the simulator does not see `{}` fail",
                property.name
            );
        }
        Some(Finding {
            name: property.name.clone(),
            kind: Kind::of(property.kind),
            source: property.line,
            place: property.place.clone(),
            verdict,
            restrictions: restrictions.clone().filter(|_| applies_within_bound.is_some()).collect(),
            assumptions: assumed.clone().map(Assumption::of).collect(),
            applies_within_bound,
            is_bound: property.bound.is_some(),
            witness,
        })
    };
    asked.iter().filter_map(finding).collect()
}

impl Prover<'_> {
    /// Whether no legal run is as long as the bounded check. Such a dead end would prove anything.
    fn assumptions_contradict(&self) -> bool {
        let mut unrolling = Unrolling::new(self.restricted, Start::Reset, []);
        let cone = self.restricted.cone([self.restricted.legal]);
        let mut walk = walk::Walk::new(self.restricted, &cone, 0);
        let mut preferred = walk.draw();
        if (0..self.options.depth).all(|_| walk.step(&mut preferred, self.deadline)) {
            return false;
        }
        (0..self.options.depth).any(|_| {
            unrolling.add_cycle();
            unrolling.solve(&[], share(self.deadline, 2)) == Ok(false)
        })
    }

    fn compose(&mut self, design: &Design) {
        if !self.options.composes || !self.has_time() {
            return;
        }
        for query in self.queries.iter().filter(|it| it.proved.is_some()) {
            query.invariant.property.into_iter().for_each(|it| self.composed[it] = query.proved);
        }
        // What is left of the time is for a counterexample, if the proof fails.
        let deadline = self.deadline - (self.deadline - Instant::now()) / 4;
        prove_together(System::of(design), self.options.only_bound, &mut self.composed, deadline);
        for invariant in self.model.obligations() {
            let Some(verdict) = invariant.property.and_then(|it| self.composed[it]) else {
                continue;
            };
            let place =
                self.queries.iter().position(|it| it.invariant.property == invariant.property);
            let query = match place {
                Some(place) => &mut self.queries[place],
                None => self.queries.push_mut(Query::new(invariant)),
            };
            query.proved.get_or_insert(verdict);
        }
    }

    /// Runs the cheap methods before the expensive ones.
    fn decide(&mut self, asked: &[PropertyQueries]) {
        let induction = self.options.induction;
        let failures: Vec<_> = asked.iter().filter_map(|asked| asked.fails).collect();
        self.induct(&failures, 1);
        if self.options.only_bound {
            self.search(&failures, Effort::WhileEasy(BOUND_CONFLICTS), share(self.deadline, 4));
            (2..=induction).for_each(|k| self.induct(&failures, k));
        }
        if self.options.derives_lemmas {
            self.open(&failures).into_iter().for_each(|query| self.derive(query));
        }
        self.search(&failures, Effort::Tidy, share(self.deadline, 2));
        (2..=induction).for_each(|k| self.induct(&failures, k));
        if self.options.only_refutations {
            return self.explore(&failures, FIRST_WALKS);
        }

        // An instance's rule need not ever apply. That matters only before it is called proved.
        let is_proved =
            |asked: &PropertyQueries| asked.fails.is_some_and(|i| self.queries[i].proved.is_some());
        let must_happen = asked.iter().filter(|asked| !asked.is_rule || is_proved(asked));
        let events: Vec<_> = must_happen.filter_map(|asked| asked.happens).collect();
        if self.options.only_bound {
            // A user will read the run that reaches a cover, and a random one is long.
            self.search(&events, Effort::WhileEasy(BOUND_CONFLICTS), share(self.deadline, 4));
        }
        self.explore(&[&failures[..], &events].concat(), FIRST_WALKS);
        self.search(&events, Effort::Quick(20_000), share(self.deadline, 4));
        if self.options.composes && self.model.is_restrictable() && self.has_time() {
            // The proof has no restriction, so a run beyond them may show that a property applies.
            let (cycles, deadline) = (2 * self.options.depth, share(self.deadline, 4));
            let effort = Effort::Quick(20_000);
            self.run(
                Search { model: self.model, start: Start::Reset, cycles, deadline, effort },
                &events,
            );
        }
        self.explore(&events, MORE_WALKS);
        self.induct(&events, 1);
        self.search(&events, Effort::Full, share(self.deadline, 2));
        (2..=induction).for_each(|k| self.induct(&events, k));
        self.explore(&events, LAST_WALKS);
        if self.options.only_bound {
            self.open(&events).into_iter().for_each(|query| self.derive(query));
        }

        // A bounded result says whether its property applied within the bound, so that needs a short run.
        let is_bounded =
            |it: &&PropertyQueries| it.fails.is_some_and(|i| !self.open(&[i]).is_empty());
        let is_late = |&i: &usize| {
            self.queries[i].found.as_ref().is_none_or(|it| it.inputs.len() > self.options.depth)
        };
        let late: Vec<_> =
            asked.iter().filter(is_bounded).filter_map(|it| it.happens).filter(is_late).collect();
        if !late.is_empty() && self.has_time() {
            let (cycles, effort) = (self.options.depth, Effort::Quick(APPLYING_CONFLICTS));
            let search = Search {
                model: self.bounded,
                start: Start::Reset,
                cycles,
                deadline: share(self.deadline, 2),
                effort,
            };
            for (&i, reach) in late.iter().zip(search.each(&self.terms(&late))) {
                if let Reach::Found(trace) = reach {
                    self.queries[i].found = Some(trace);
                }
            }
        }
    }

    /// Each stage asks first, since setting one up takes long on a large design.
    fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    fn open(&self, among: &[usize]) -> Vec<usize> {
        let is_open =
            |&i: &usize| self.queries[i].proved.is_none() && self.queries[i].found.is_none();
        among.iter().copied().filter(is_open).collect()
    }

    fn proved(&self) -> Vec<Invariant> {
        let proved = self.queries.iter().filter(|query| query.proved.is_some());
        proved.map(|query| query.invariant).collect()
    }

    fn derive(&mut self, query: usize) {
        let (goal, proved) = (self.queries[query].invariant.goal_fails, self.proved());
        for model in self.model.relaxed().iter().chain([self.model]) {
            if !self.has_time() {
                return;
            } else if let Some(clauses) = self.by_relations(model, goal, &proved) {
                self.queries[query].proved = Some(Verdict::Derived { clauses });
                return;
            }
            let deadline = share(self.deadline, 4);
            let pdr = Pdr::new(model, goal, &proved, deadline);
            let pdr = pdr.and_then(|it| it.with_guesses(model, goal, &proved));
            match pdr.and_then(|mut it| it.ever_passes(0)) {
                Some(Answer::Never { clauses }) => {
                    self.queries[query].proved = Some(Verdict::Derived { clauses });
                }
                Some(Answer::Within { cycles }) => self.realise(query, cycles, deadline),
                None => return,
            }
            if self.open(&[query]).is_empty() {
                return;
            }
        }
    }

    /// How many relations between the design's numbers, such as that its ranks differ, rule out
    /// `goal`, if any do.
    fn by_relations(&self, model: &Model, goal: TermId, proved: &[Invariant]) -> Option<usize> {
        let deadline = share(self.deadline, 3);
        let rules_out = |case: Model| {
            let pdr = Pdr::new(&case, goal, proved, deadline);
            let pdr = pdr.and_then(|it| it.with_relations(&case, goal, proved, model.slots()?));
            pdr.and_then(|mut it| it.is_known_to_keep(0).then_some(it.relations))
        };
        model.cases(goal).map(rules_out).sum()
    }

    /// Looks for a legal run like a counterexample of `cycles` that may come from the relaxed
    /// model.
    fn realise(&mut self, query: usize, cycles: usize, deadline: Instant) {
        let (model, goal) = (self.restricted, self.queries[query].invariant.goal_fails);
        let search =
            |cycles| Search { model, start: Start::Reset, cycles, deadline, effort: Effort::Tidy };
        let shortest = search(cycles + QUICK_CYCLES);
        if !self.run(Search { deadline: share(deadline, 2), ..shortest }, &[query]).is_empty() {
            let longer = |setup| search(cycles + setup).any(goal, SETUP_CONFLICTS);
            self.queries[query].found = SETUP_CYCLES.into_iter().find_map(longer);
        }
    }

    fn terms(&self, queries: &[usize]) -> Vec<TermId> {
        queries.iter().map(|&i| self.queries[i].invariant.goal_fails).collect()
    }

    /// The bounded check.
    fn search(&mut self, among: &[usize], effort: Effort, deadline: Instant) {
        if !self.has_time() {
            return;
        }
        let depth = self.options.depth;
        // Finding an event is much cheaper than ruling one out, so that search can go further.
        let cycles = match effort {
            Effort::Quick(_) => depth.min(QUICK_CYCLES),
            Effort::Tidy => depth,
            Effort::Full => 2 * depth,
            Effort::WhileEasy(_) => depth.max(BOUND_CYCLES),
        };
        let model = self.bounded;
        let search = Search { model, start: Start::Reset, cycles, deadline, effort };
        for (i, cycles) in self.run(search, among) {
            self.queries[i].clear_for = cycles.max(self.queries[i].clear_for);
        }
    }

    /// Runs `search` and keeps its traces. Returns the queries still open, with the cycles ruled
    /// out.
    fn run(&mut self, search: Search, among: &[usize]) -> Vec<(usize, usize)> {
        let (open, mut clear) = (self.open(among), Vec::new());
        for (&i, reach) in open.iter().zip(search.each(&self.terms(&open))) {
            match reach {
                Reach::Found(trace) => self.queries[i].found = Some(trace),
                Reach::NotWithin(cycles) => clear.push((i, cycles)),
            }
        }
        clear
    }

    fn explore(&mut self, among: &[usize], seeds: Range<u64>) {
        if !self.has_time() {
            return;
        }
        let open = self.open(among);
        let traces =
            walk::explore(self.restricted, &self.terms(&open), seeds, share(self.deadline, 2));
        open.into_iter().zip(traces).for_each(|(i, trace)| self.queries[i].found = trace);
    }

    fn induct(&mut self, among: &[usize], k: usize) {
        if !self.has_time() {
            return;
        }
        let (model, deadline) = (self.model, share(self.deadline, 2));
        let base = Search { model, start: Start::Reset, cycles: k, deadline, effort: Effort::Tidy };
        let mut open = self.run(Search { model: self.restricted, ..base }, among);
        if model.is_restrictable() {
            // A proof needs its first cycles in every run, and not only in the restricted ones.
            let goals = self.terms(&open.iter().map(|&(i, _)| i).collect::<Vec<_>>());
            let reaches = Search { effort: Effort::Full, ..base }.each(&goals);
            for ((_, cycles), reach) in open.iter_mut().zip(reaches) {
                *cycles = if let Reach::NotWithin(clear_for) = reach { clear_for } else { 0 };
            }
        }
        open.retain(|&(i, cycles)| {
            cycles == k && !matches!(self.queries[i].last_step, Step::OutOfTime)
        });
        let open: Vec<_> = open.into_iter().map(|(i, _)| i).collect();
        let proved = self.proved();
        let candidates: Vec<_> = open.iter().map(|&i| self.queries[i].invariant).collect();
        let steps =
            Induction { model, proved: &proved, k, deadline: self.deadline, is_parallel: true }
                .step(&candidates);
        for (i, step) in open.into_iter().zip(steps) {
            let query = &mut self.queries[i];
            match step {
                Step::Holds => query.proved = Some(Verdict::Proved { k }),
                // The shortest failing step is the easiest to read.
                Step::Fails(_) | Step::Unsupported if k > 1 => {}
                _ => query.last_step = step,
            }
        }
    }

    fn verdict(&self, asked: PropertyQueries, happens: usize) -> (Verdict, Option<Trace>) {
        let property = &self.model.system.properties[asked.property];
        let fails = asked.fails.map(|i| &self.queries[i]);
        if let Some(trace) = fails.and_then(|fails| fails.found.clone()) {
            return (Verdict::Refuted { cycle: trace.inputs.len() - 1 }, Some(trace));
        }
        let (happens, depth) = (&self.queries[happens], self.options.depth);
        let is_cover = property.kind == PropertyKind::Cover;
        let unknown = |why| (Verdict::Unknown { why }, None);
        let must_happen = property.kind != PropertyKind::Require
            || fails.is_some_and(|fails| fails.proved.is_some());
        match (&happens.found, fails) {
            (None, _) if happens.proved.is_some() => {
                (if is_cover { Verdict::Unreachable } else { Verdict::Vacuous }, None)
            }
            (None, _) if must_happen && happens.clear_for < depth => unknown("out of time"),
            (None, _) if is_cover => unknown("neither reached nor shown unreachable"),
            (None, _) if must_happen => unknown("no run was found in which it applies"),
            (Some(trace), None) if is_cover => {
                (Verdict::Covered { cycle: trace.inputs.len() - 1 }, Some(trace.clone()))
            }
            (_, None) => match self.composed[asked.property] {
                Some(verdict) => (verdict, None),
                None => wait::decide(self.model, property, &self.proved(), depth, self.deadline),
            },
            (_, Some(&Query { proved: Some(verdict), .. })) => (verdict, None),
            (_, Some(fails)) if fails.clear_for < depth => unknown("out of time"),
            (_, Some(Query { last_step: Step::OutOfTime, .. })) => unknown("out of time"),
            (_, Some(fails)) => {
                let can_replay = self.model.system.registers.iter().all(|r| r.place.is_some());
                let step = match &fails.last_step {
                    Step::Fails(trace) if can_replay => Some(trace.clone()),
                    _ => None,
                };
                (Verdict::Bounded { cycles: fails.clear_for }, step)
            }
        }
    }
}
