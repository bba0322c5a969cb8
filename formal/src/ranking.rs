//! Liveness by a lexicographic ranking, which needs no bound on the wait.
//!
//! A wait that never ends must go round a loop of states. A value that can never rise, or never fall, is
//! constant on that loop. Once it is known to be constant, other values can only rise or only fall. The
//! wait ends if that leaves no step for the loop, or none in which a fairness assumption is met.

use std::time::Instant;

use warpwright_hdl::system::{Property, TermId, TermOp};

use crate::circuit::Circuit;
use crate::frames::Frames;
use crate::model::{Invariant, Model};
use crate::sat::{Lit, Solver, Word};
use crate::verdict::Verdict;

/// The cycles of the loop that the solver sees, and the one of them whose step is asked about. Those
/// before it give registered outputs their meaning, and those after it show its effects.
const CYCLES: usize = 5;
const ASKED: usize = 2;
/// The bits of a word up to this wide are tried one by one too, since it may be a set.
const SET_BITS: usize = 8;
const MAX_STATE_BITS: usize = 1 << 15;

/// A liveness property as terms.
pub struct Wait {
    holds: TermId,
    /// Each is set again and again in a run that breaks the property.
    recurring: Vec<TermId>,
    /// The levels that the property's author has given, which should only fall, and then the timers.
    /// Without any, every word of state is tried.
    levels: Vec<TermId>,
}

impl Wait {
    pub fn of(model: &Model, property: &Property) -> Self {
        let (system, mut levels) = (&model.system, property.ranking.clone());
        if !levels.is_empty() {
            // A timer has no name by which a level could read it.
            let is_timer = |&term: &TermId| matches!(system.terms[term].op, TermOp::Register(it) if system.registers[it].is_timer);
            levels.extend(model.cone([property.holds]).terms.into_iter().filter(is_timer));
        }
        let recurring = [&property.fairness[..], &[property.trigger]].concat();
        Self { holds: property.holds, recurring, levels }
    }

    pub fn terms(&self) -> impl Iterator<Item = TermId> {
        self.recurring.iter().chain(&self.levels).copied().chain([self.holds])
    }

    /// Proves that the wait ends, given `facts` that hold in every cycle. `circuit` has [`Self::terms`].
    pub fn rank(&self, circuit: &Circuit, facts: &[Lit], deadline: Instant) -> Option<Verdict> {
        let word = |term: &TermId| circuit.words[*term].clone();
        let frames = Frames::new(circuit, CYCLES + 1, false);
        let (gates, is_given) = (frames.gates.clone(), !self.levels.is_empty());
        let mut on_loop = Loop { frames, solver: Solver::plain(gates), deadline };
        facts.iter().for_each(|&fact| on_loop.assume(fact));
        on_loop.assume(!word(&self.holds)[0]);

        let mut words = Vec::from_iter(self.levels.iter().chain(&self.recurring).map(word));
        let state = circuit.state_behind(words.concat().into_iter().chain(word(&self.holds)));
        for word in state.filter(|_| !is_given) {
            let is_set = (2..=SET_BITS).contains(&word.len());
            words.extend(word.iter().filter(|_| is_set).map(|&it| vec![it]).chain([word.clone()]));
        }
        let mut open = Vec::from_iter(words.into_iter().map(|it| on_loop.value(it)));
        let mut recurring = Vec::from_iter(self.recurring.iter().map(|it| word(it)[0]));
        let mut levels = 0;
        loop {
            let before = open.len();
            let moves = open.iter().flat_map(|it| it.moves).collect();
            let never = if is_given { Vec::new() } else { on_loop.impossible(moves)? };
            for value in std::mem::take(&mut open) {
                let is_monotonic = value.moves.iter().any(|it| never.contains(it));
                if !(is_monotonic || is_given && !on_loop.can(value.moves[0])?) {
                    open.push(value);
                    continue;
                }
                on_loop.keep_constant(&value.word);
                levels += usize::from(is_given);
                // What is constant and recurs is always set.
                recurring
                    .extract_if(.., |it| value.word == [*it])
                    .for_each(|it| on_loop.assume(it));
            }
            for it in [Lit::TRUE].into_iter().chain(recurring.iter().copied()) {
                if !on_loop.can(on_loop.frames.at(it, ASKED - 1))? {
                    return Some(Verdict::Ranked { levels: levels.max(1) });
                }
            }
            if open.len() == before {
                return None;
            }
            levels += usize::from(!is_given);
        }
    }
}

/// Proves that the wait of `property` ends, from what is `proved` of a design that is not too large.
pub fn decide(
    model: &Model,
    property: &Property,
    proved: &[Invariant],
    deadline: Instant,
) -> Option<Verdict> {
    let wait = Wait::of(model, property);
    let roots = || proved.iter().map(|it| it.fails).chain(wait.terms()).chain([model.legal]);
    (model.state_bits(roots()) <= MAX_STATE_BITS).then_some(())?;
    let circuit = Circuit::of(model, roots());
    let facts = proved.iter().map(|it| !circuit.words[it.fails][0]);
    wait.rank(&circuit, &Vec::from_iter(facts.chain([circuit.words[model.legal][0]])), deadline)
}

struct Value {
    word: Word,
    /// In the step that is asked about: it rises, and it falls.
    moves: [Lit; 2],
}

/// Some cycles of a loop in which the wait goes on. Its methods give `None` when time is up.
struct Loop {
    frames: Frames,
    solver: Solver,
    deadline: Instant,
}

impl Loop {
    fn assume(&mut self, lit: Lit) {
        (0..CYCLES).for_each(|cycle| self.solver.add_unit(self.frames.at(lit, cycle)));
    }

    fn value(&mut self, word: Word) -> Value {
        let [before, after] = [ASKED, ASKED + 1].map(|cycle| self.frames.word_at(&word, cycle));
        let gates = &mut self.solver.gates;
        Value { word, moves: [gates.less(&before, &after), gates.less(&after, &before)] }
    }

    fn keep_constant(&mut self, word: &[Lit]) {
        for (&lit, cycle) in word.iter().flat_map(|it| (0..CYCLES).map(move |cycle| (it, cycle))) {
            let [now, next] = [cycle, cycle + 1].map(|it| self.frames.at(lit, it));
            self.solver.add_clause([now, !next]);
            self.solver.add_clause([!now, next]);
        }
    }

    fn can(&mut self, lit: Lit) -> Option<bool> {
        self.solver.solve(&[lit], i32::MAX, self.deadline).ok()?
    }

    /// Those of `lits` that are never set. Each solution rules out all that are set in it.
    fn impossible(&mut self, mut lits: Vec<Lit>) -> Option<Vec<Lit>> {
        loop {
            let is_asked = self.solver.gates.free();
            self.solver.add_clause(lits.iter().copied().chain([!is_asked]));
            if !self.can(is_asked)? {
                return Some(lits);
            }
            lits.retain(|&it| !self.solver.value(it));
            self.solver.add_unit(!is_asked);
        }
    }
}
