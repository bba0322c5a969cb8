//! Proves a small design's properties together with those of every instance in it.
//!
//! Nothing is taken from the instances' own proofs. Their assertions, lemmas and input rules are all
//! candidates of one induction, so no property can rest on itself by way of a contract.

use std::sync::Mutex;
use std::time::Instant;

use rayon::prelude::*;
use warpwright_hdl::system::{LEMMAS, Property, PropertyKind, System};

use crate::circuit::Circuit;
use crate::expansion::{Expanded, expanded};
use crate::frames::Frames;
use crate::model::{Model, is_safety};
use crate::ranking::Wait;
use crate::sat::{Lit, Solver};
use crate::share;
use crate::verdict::Verdict;

/// The depths of induction that are tried. One cycle gives each `past` and each registered output its
/// meaning, so that no lemma has to. A bound on a latency spans the most.
const DEPTHS: [usize; 3] = [2, 3, DEEPEST];
const DEEPEST: usize = 8;
/// The conflicts that a candidate gets with the facts of one instance alone.
const LOCAL_CONFLICTS: i32 = 100_000;

/// One copy of a property, or an assumption.
struct Fact<'a> {
    holds: Lit,
    /// The property of the design; past its last for an ungated lemma.
    property: usize,
    /// The instances around the property.
    scope: Vec<&'a str>,
    /// The deepest induction to try. What has lost its support seldom finds it in more cycles.
    depth: usize,
}

/// One round of the induction. Each candidate may assume all candidates in earlier cycles, the candidates
/// before it in its own cycle, and what is known throughout.
struct Round<'a> {
    known: &'a [Fact<'a>],
    candidates: &'a [Fact<'a>],
    deadline: Instant,
}

impl Round<'_> {
    /// Those of `places` that are not shown to hold in the `last` cycle from the facts within `scope`.
    fn failing(
        &self,
        frames: &Frames,
        last: usize,
        scope: &[&str],
        places: &[usize],
    ) -> Vec<usize> {
        let queue = Mutex::new(places.iter().copied());
        let conflicts = if scope.is_empty() { i32::MAX } else { LOCAL_CONFLICTS };
        let assume = |solver: &mut Solver, facts: &[Fact], cycle| {
            let within = facts.iter().filter(|it| it.scope.starts_with(scope));
            within.for_each(|it| solver.add_unit(frames.at(it.holds, cycle)));
        };
        let work = |_| {
            let (mut solver, mut failing, mut assumed) = (None, Vec::new(), 0);
            while let Some(place) = { queue.lock().expect("no worker panics").next() } {
                let solver = solver.get_or_insert_with(|| {
                    let mut solver = Solver::default();
                    solver.gates.list = frames.gates.list.clone();
                    (0..=last).for_each(|cycle| assume(&mut solver, self.known, cycle));
                    (0..last).for_each(|cycle| assume(&mut solver, self.candidates, cycle));
                    solver
                });
                assume(
                    solver,
                    &self.candidates[std::mem::replace(&mut assumed, place)..place],
                    last,
                );
                let fails = !frames.at(self.candidates[place].holds, last);
                // One hard property must leave time for the others.
                if solver.solve(&[fails], conflicts, share(self.deadline, 2)) != Ok(Some(false)) {
                    failing.push(place);
                }
            }
            failing
        };
        let workers = 0..rayon::current_num_threads().min(places.len());
        let mut failing: Vec<_> = workers.into_par_iter().flat_map_iter(work).collect();
        failing.sort_unstable();
        failing
    }

    /// Tries each of `open` in the instances around it, from the innermost, where a solver has far less to
    /// look at. Returns those that need more.
    fn failing_locally(&self, frames: &Frames, last: usize, mut open: Vec<usize>) -> Vec<usize> {
        let deepest = self.candidates.iter().map(|it| it.scope.len()).max().unwrap_or(0);
        for length in (1..=deepest).rev() {
            let scope = |place: &usize| self.candidates[*place].scope.get(..length);
            let in_scope = |places: &[usize]| match scope(&places[0]) {
                Some(scope) => self.failing(frames, last, scope, places),
                None => places.into(),
            };
            open = open.par_chunk_by(|a, b| scope(a) == scope(b)).flat_map_iter(in_scope).collect();
        }
        open
    }

    /// The deepest induction that each candidate was tried with, and some candidates that fail.
    fn depths(&self, base: &Frames, step: &Frames) -> (Vec<usize>, Vec<usize>) {
        let mut depths = Vec::from_iter(self.candidates.iter().map(|it| it.depth));
        let (mut open, mut failing, mut checked) = (Vec::from_iter(0..depths.len()), Vec::new(), 0);
        for depth in DEPTHS {
            failing.extend(open.extract_if(.., |it| self.candidates[*it].depth < depth));
            let false_early =
                Vec::from_iter((checked..depth).flat_map(|it| self.failing(base, it, &[], &open)));
            if !false_early.is_empty() {
                return (self.candidates.iter().map(|it| it.depth).collect(), false_early);
            }
            open.iter().for_each(|&it| depths[it] = depth);
            open = self.failing_locally(step, depth, open);
            (open, checked) = (self.failing(step, depth, &[], &open), depth);
        }
        (depths, [failing, open].concat())
    }
}

/// `system` with all that [`prove_together`] claims of it.
pub fn with_all_claims(mut system: System) -> Expanded {
    // A gated instance states its lemmas only while it is clocked, but its state keeps them in between.
    let lemmas = system.properties.iter().filter(|it| it.kind == PropertyKind::Lemma);
    let ungated =
        lemmas.filter_map(|it| Some(Property { trigger: it.trigger_if_clocked?, ..it.clone() }));
    system.properties.extend(Vec::from_iter(ungated));
    expanded(&system)
}

/// Adds what it proves to `verdicts`, which is by property. With `of_user` that covers a user's bound
/// properties under their assumptions, and otherwise the design's own.
pub fn prove_together(
    system: System,
    of_user: bool,
    verdicts: &mut [Option<Verdict>],
    deadline: Instant,
) {
    // A scope that is bound after the unit's lemmas has claims that no other property needs.
    let last_lemma =
        system.properties.iter().rposition(|it| it.name.split('.').next() == Some(LEMMAS));
    let later_claims = last_lemma.map_or(0..0, |it| it + 1..system.properties.len());
    let Expanded { system, originals } = with_all_claims(system);
    let whole = Model::new(system);
    let whole = if of_user { whole } else { whole.without_bound_assumptions() };
    let counts =
        |it: &Property| (is_safety(it) || it.is_assumed()) && (of_user || it.bound.is_none());
    let properties = || whole.system.properties.iter().enumerate().filter(|it| counts(it.1));
    // Each copy claims its own index alone, since another copy may turn out false.
    let fails = |copy: usize| whole.invariants[copy].goal_fails;
    let is_liveness = |it: &Property| {
        it.kind == PropertyKind::Eventually && it.is_own && of_user == it.bound.is_some()
    };
    let liveness = whole.system.properties.iter().zip(&originals).filter(|it| is_liveness(it.0));
    let waits = Vec::from_iter(liveness.map(|(it, &original)| (original, Wait::of(&whole, it))));
    let roots = properties().map(|it| fails(it.0)).chain(waits.iter().flat_map(|it| it.1.terms()));
    let circuit = Circuit::of(&whole, roots.chain([whole.legal]));
    let legal =
        Fact { holds: circuit.words[whole.legal][0], property: 0, scope: Vec::new(), depth: 0 };
    let (mut known, mut stages) = (vec![legal], [Vec::new(), Vec::new()]);
    for (copy, property) in properties() {
        let path = property.name.rsplit_once('.').into_iter().flat_map(|it| it.0.split('.'));
        let scope = path.take_while(|&it| it != LEMMAS).collect();
        let mut fact = Fact {
            holds: !circuit.words[fails(copy)][0],
            property: originals[copy],
            scope,
            depth: DEEPEST,
        };
        if property.is_assumed() || verdicts.get(fact.property).is_some_and(Option::is_some) {
            known.push(fact);
        } else if of_user == property.bound.is_some() {
            let is_later = later_claims.contains(&fact.property);
            fact.scope.retain(|_| !is_later && !of_user);
            stages[usize::from(is_later)].push(fact);
        }
    }
    let (base, step) =
        (Frames::new(&circuit, DEEPEST, true), Frames::new(&circuit, DEEPEST + 1, false));

    for mut candidates in stages {
        // Only a round in which nothing fails is a proof, since each candidate has assumed the others.
        while !candidates.is_empty() && Instant::now() < deadline {
            let round = Round { known: &known, candidates: &candidates, deadline };
            let (tried, failing) = round.depths(&base, &step);
            candidates.iter_mut().zip(tried).for_each(|(fact, depth)| fact.depth = depth);
            let dropped = Vec::from_iter(failing.into_iter().map(|it| candidates[it].property));
            candidates.retain(|it| !dropped.contains(&it.property));
            if dropped.is_empty() {
                for copies in candidates.chunk_by(|a, b| a.property == b.property) {
                    let k = copies.iter().map(|it| it.depth).max();
                    if let Some(verdict) = verdicts.get_mut(copies[0].property) {
                        *verdict = k.map(|k| Verdict::Proved { k });
                    }
                }
                known.append(&mut candidates);
            }
        }
    }

    let facts = Vec::from_iter(known.iter().map(|it| it.holds));
    let ranked = waits.par_chunk_by(|a, b| a.0 == b.0).map(|copies| {
        let each = copies.iter().map(|it| it.1.rank(&circuit, &facts, deadline));
        (copies[0].0, each.collect::<Option<Vec<_>>>().and_then(|mut it| it.pop()))
    });
    for (property, verdict) in ranked.collect::<Vec<_>>() {
        verdicts[property] = verdict;
    }
}
