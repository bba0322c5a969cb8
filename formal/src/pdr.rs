//! Property-directed reachability: finds the lemmas that induction lacks, as clauses over state.
//!
//! Frame `k` holds in every state that `k` cycles reach. A bad state in the last frame is traced
//! back until it is ruled out or reaches reset. Two equal frames are an invariant.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_hdl::system::{Operator, TermId};

use crate::circuit::Circuit;
use crate::guess::unseen_cubes;
use crate::model::{Invariant, Model};
use crate::relations::{self, Fact};
use crate::sat::words::number;
use crate::sat::{Gate, Lit, Solver, Word};

/// The search gives up after this many SAT queries, so that a verdict does not depend on the
/// machine's speed.
const MAX_QUERIES: usize = 40_000;
/// Guessed relations are tested this many at a time, and one by one if that takes more conflicts.
const GROUP: usize = 16;
const GROUP_CONFLICTS: i32 = 150;
const MAX_STATE_BITS: usize = 4096;

pub enum Answer {
    Never { clauses: usize },
    Within { cycles: usize },
}

/// A sorted list of latch literals, standing for the states in which all of them are set.
type Cube = Vec<Lit>;

struct Frame {
    /// The activation literal for this frame's clauses, and those of all later frames.
    is_on: Lit,
    /// The cubes that this frame blocks and the next does not.
    cubes: Vec<Cube>,
}

pub struct Pdr {
    solver: Solver,
    /// The term that is asked about.
    value: Word,
    legal: Lit,
    /// What earlier proofs have shown.
    known: Lit,
    /// Each latch's next value, by the latch's gate.
    next: FxHashMap<usize, Lit>,
    /// By gate: it depends on a latch.
    reads_state: Vec<bool>,
    /// By a latch's gate: how many clauses it has been in.
    uses: FxHashMap<usize, usize>,
    /// Guessed cubes that are blocked in every frame.
    guessed: Vec<Cube>,
    /// How many guessed relations are part of `known`.
    pub relations: usize,
    /// Frame 0 is the reset state.
    frames: Vec<Frame>,
    queries_left: usize,
    deadline: Instant,
}

/// Whether `cube` contains the reset state, in which every latch is clear.
fn holds_reset(cube: &[Lit]) -> bool {
    cube.iter().all(|lit| lit.is_inverted())
}

fn roots(model: &Model, term: TermId, proved: &[Invariant]) -> Vec<TermId> {
    proved.iter().map(|it| it.fails).chain([term, model.legal]).collect()
}

fn covers(wide: &[Lit], narrow: &[Lit]) -> bool {
    wide.iter().all(|lit| narrow.binary_search(lit).is_ok())
}

impl Pdr {
    /// A solver for bounds on the value of `term`. `None` if `term` depends on too much state.
    pub fn new(
        model: &Model,
        term: TermId,
        proved: &[Invariant],
        deadline: Instant,
    ) -> Option<Self> {
        let roots = || roots(model, term, proved);
        (model.state_bits(roots()) <= MAX_STATE_BITS).then_some(())?;

        let Circuit { mut gates, latches, next, words, .. } = Circuit::of(model, roots());
        let known = gates.all(proved.iter().map(|it| !words[it.fails][0]));
        let mut pdr = Self {
            solver: Solver::plain(gates),
            value: words[term].clone(),
            legal: words[model.legal][0],
            known,
            next: latches.iter().map(|(lit, _)| lit.gate()).zip(next).collect(),
            reads_state: Vec::new(),
            uses: FxHashMap::default(),
            guessed: Vec::new(),
            relations: 0,
            frames: Vec::new(),
            queries_left: MAX_QUERIES,
            deadline,
        };
        [pdr.legal, known].into_iter().for_each(|lit| pdr.solver.add_unit(lit));
        pdr.add_frame();
        let at_reset = pdr.frames[0].is_on;
        latches.iter().for_each(|&(latch, _)| pdr.solver.add_clause([!at_reset, !latch]));
        Some(pdr)
    }

    /// Seeds the search with the guessed lemmas that prove to hold.
    pub fn with_guesses(
        mut self,
        model: &Model,
        term: TermId,
        proved: &[Invariant],
    ) -> Option<Self> {
        // Equal roots give equal gates.
        let circuit = Circuit::of(model, roots(model, term, proved));
        let widths: Vec<_> = model.system.inputs.iter().map(|input| input.width).collect();
        let mut cubes = unseen_cubes(&circuit, self.legal, &widths, self.deadline);
        circuit.next.iter().for_each(|&lit| _ = self.solver.load(lit));
        loop {
            let (count, is_on) = (cubes.len(), self.solver.gates.free());
            cubes.iter().for_each(|cube| self.forbid(cube, is_on));
            for cube in cubes.clone() {
                let wanted = [vec![is_on], self.primed(&cube)].concat();
                if cubes.contains(&cube)
                    && self.solver.solve(&wanted, i32::MAX, self.deadline).ok()??
                {
                    cubes.retain(|it| {
                        !self.primed(it).into_iter().all(|lit| self.solver.value(lit))
                    });
                }
            }
            self.solver.add_unit(is_on.inverted_if(cubes.len() < count));
            if cubes.len() == count {
                return Some(Self { guessed: cubes, ..self });
            }
        }
    }

    /// Adds the guessed relations between numbers that prove to hold. Call it first. `slots` is the
    /// number of fields that a register may have.
    pub fn with_relations(
        mut self,
        model: &Model,
        term: TermId,
        proved: &[Invariant],
        slots: usize,
    ) -> Option<Self> {
        let mut circuit = Circuit::of(model, roots(model, term, proved));
        let widths: Vec<_> = model.system.inputs.iter().map(|input| input.width).collect();
        // The solver's gates begin with the circuit's.
        circuit.gates = std::mem::take(&mut self.solver.gates);
        // The first sample is the reset state, so that is the base case.
        let mut facts = relations::guesses(&mut circuit, self.legal, &widths, slots);
        self.solver.gates = circuit.gates;
        facts.iter().for_each(|it| _ = self.solver.load(it[1]));
        loop {
            let (count, is_on) = (facts.len(), self.solver.gates.free());
            facts.iter().for_each(|it| self.solver.add_clause([!is_on, it[0]]));
            for group in facts.clone().chunks(GROUP) {
                if !self.drop_broken(&mut facts, group, is_on, GROUP_CONFLICTS)? {
                    for one in group.chunks(1) {
                        self.drop_broken(&mut facts, one, is_on, i32::MAX)?;
                    }
                }
            }
            self.solver.add_unit(is_on.inverted_if(facts.len() < count));
            if facts.len() == count {
                self.known =
                    self.solver.gates.all(facts.iter().map(|it| it[0]).chain([self.known]));
                return Some(Self { relations: count, ..self });
            }
        }
    }

    /// Takes out of `facts` whatever a step breaks, until no step breaks one of `group`. False if the
    /// `conflicts` run out first.
    fn drop_broken(
        &mut self,
        facts: &mut Vec<Fact>,
        group: &[Fact],
        is_on: Lit,
        conflicts: i32,
    ) -> Option<bool> {
        loop {
            let fails = !self
                .solver
                .gates
                .all(group.iter().filter(|it| facts.contains(it)).map(|it| it[1]));
            match self.solver.solve(&[is_on, fails], conflicts, self.deadline).ok()? {
                Some(true) => facts.retain(|it| self.solver.value(it[1])),
                answer => return Some(answer.is_some()),
            }
        }
    }

    /// No state is in `cube` while `is_on`.
    fn forbid(&mut self, cube: &[Lit], is_on: Lit) {
        self.solver.add_clause(cube.iter().chain([&is_on]).map(|&lit| !lit));
    }

    fn passes(&mut self, limit: u64) -> Lit {
        let mut limit = number(limit);
        limit.resize(self.value.len(), Lit::FALSE);
        self.solver.gates.apply(Operator::Lt, &[&limit, &self.value], 1)[0]
    }

    /// Whether what is already proved keeps the term at or below `limit`.
    pub fn is_known_to_keep(&mut self, limit: u64) -> bool {
        let passes = self.passes(limit);
        self.ask(&[passes]) == Some(false)
    }

    /// Whether the term ever exceeds `limit`; `None` if the search gives up. After
    /// [`Answer::Within`] it may be called again, and keeps what it has learned.
    pub fn ever_passes(&mut self, limit: u64) -> Option<Answer> {
        let bad = self.passes(limit);
        loop {
            let last = self.frames.len() - 1;
            while self.ask(&[self.frames[last].is_on, bad])? {
                let cube = self.states_that_set(vec![bad]);
                if let Some(cycles) = self.rule_out(cube, last)? {
                    return Some(Answer::Within { cycles });
                }
            }
            self.add_frame();
            if let Some(level) = self.propagate()? {
                return self.certify(level, bad);
            }
        }
    }

    fn ask(&mut self, wanted: &[Lit]) -> Option<bool> {
        self.queries_left = self.queries_left.checked_sub(1)?;
        self.solver.solve(wanted, i32::MAX, self.deadline).ok()?
    }

    fn add_frame(&mut self) {
        let is_on = self.solver.gates.free();
        if let Some(last) = self.frames.last() {
            self.solver.add_clause([!last.is_on, is_on]);
        }
        self.frames.push(Frame { is_on, cubes: Vec::new() });
    }

    fn primed(&self, cube: &[Lit]) -> Vec<Lit> {
        cube.iter().map(|lit| self.next[&lit.gate()].inverted_if(lit.is_inverted())).collect()
    }

    /// After SAT: the few latches that, with the inputs found, are enough to set `targets`.
    fn states_that_set(&mut self, mut targets: Vec<Lit>) -> Cube {
        for (index, gate) in self.solver.gates.list.iter().enumerate().skip(self.reads_state.len())
        {
            let reads = gate.inputs().iter().any(|input| self.reads_state[input.gate()]);
            self.reads_state.push(reads || self.next.contains_key(&index));
        }
        let (mut cube, mut seen) = (Cube::new(), FxHashSet::default());
        targets.push(self.legal);
        while let Some(lit) = targets.pop() {
            if !self.reads_state[lit.gate()] || !seen.insert(lit.gate()) {
                continue;
            }
            let is_set = |lit| self.solver.value(lit);
            match self.solver.gates.list[lit.gate()] {
                Gate::And(inputs) if !inputs.into_iter().all(is_set) => {
                    let is_costly =
                        |it: &Lit| self.reads_state[it.gate()] && !seen.contains(&it.gate());
                    targets
                        .extend(inputs.into_iter().filter(|&it| !is_set(it)).min_by_key(is_costly));
                }
                Gate::And(inputs) | Gate::Xor(inputs) => targets.extend(inputs),
                Gate::Mux([condition, if_set, if_clear]) => {
                    targets.extend([condition, if is_set(condition) { if_set } else { if_clear }]);
                }
                Gate::Free | Gate::False => cube.push(lit.inverted_if(!is_set(lit))),
            }
        }
        cube.sort_unstable();
        cube
    }

    /// Relative induction: whether a state of frame `level` outside `cube` steps into `cube`. If
    /// not, `Ok` has the unsatisfiable core of `cube`; if so, `Err` has the predecessor, if
    /// `is_traced`.
    fn step_into(
        &mut self,
        cube: &[Lit],
        level: usize,
        is_traced: bool,
    ) -> Option<Result<Cube, Cube>> {
        let (primed, is_outside) = (self.primed(cube), self.solver.gates.free());
        self.forbid(cube, is_outside);
        let wanted = [&[self.frames[level].is_on, is_outside], &primed[..]].concat();
        let answer = if self.ask(&wanted)? {
            Err(if is_traced { self.states_that_set(primed) } else { Cube::new() })
        } else {
            let in_core = cube.iter().zip(primed).filter(|&(_, next)| self.solver.is_in_core(next));
            let mut core: Cube = in_core.map(|(&lit, _)| lit).collect();
            if holds_reset(&core) {
                core.extend(cube.iter().find(|lit| !lit.is_inverted()));
                core.sort_unstable();
            }
            Ok(core)
        };
        self.solver.add_unit(!is_outside);
        Some(answer)
    }

    /// Rules `cube` out of frame `last`, or gives the length of a run that reaches it.
    fn rule_out(&mut self, cube: Cube, last: usize) -> Option<Option<usize>> {
        let mut obligations = BinaryHeap::from([Reverse((last, 1, cube))]);
        while let Some(Reverse((mut level, cycles, cube))) = obligations.pop() {
            if holds_reset(&cube) {
                return Some(Some(cycles));
            }
            let mut known = self.frames[level..].iter().flat_map(|frame| &frame.cubes);
            if !known.any(|wide| covers(wide, &cube)) {
                match self.step_into(&cube, level - 1, true)? {
                    Ok(core) => level = self.learn(core, level)?,
                    Err(before) => {
                        obligations.extend(
                            [(level - 1, cycles + 1, before), (level, cycles, cube)].map(Reverse),
                        );
                        continue;
                    }
                }
            }
            obligations.extend((level < last).then_some(Reverse((level + 1, cycles, cube))));
        }
        Some(None)
    }

    /// Generalises `cube`, which frame `level` never reaches, and blocks it in as many frames as
    /// possible. Returns the last such frame.
    fn learn(&mut self, mut cube: Cube, mut level: usize) -> Option<usize> {
        let mut order = cube.clone();
        order.sort_by_key(|lit| self.uses.get(&lit.gate()).copied());
        for dropped in order {
            let wider: Cube = cube.iter().copied().filter(|&lit| lit != dropped).collect();
            if wider.len() < cube.len() && !holds_reset(&wider) {
                cube = self.step_into(&wider, level - 1, false)?.unwrap_or(cube);
            }
        }
        while level + 1 < self.frames.len()
            && let Ok(core) = self.step_into(&cube, level, false)?
        {
            (cube, level) = (core, level + 1);
        }
        cube.iter().for_each(|lit| *self.uses.entry(lit.gate()).or_default() += 1);
        self.add(cube, level);
        Some(level)
    }

    fn add(&mut self, cube: Cube, level: usize) {
        for frame in &mut self.frames[..=level] {
            frame.cubes.retain(|narrow| !covers(&cube, narrow));
        }
        self.forbid(&cube, self.frames[level].is_on);
        self.frames[level].cubes.push(cube);
    }

    /// Moves each clause to the next frame if it holds there. Gives a frame that equals its next.
    fn propagate(&mut self) -> Option<Option<usize>> {
        for level in 1..self.frames.len() - 1 {
            for cube in self.frames[level].cubes.clone() {
                let wanted = [vec![self.frames[level].is_on], self.primed(&cube)].concat();
                if self.frames[level].cubes.contains(&cube) && !self.ask(&wanted)? {
                    self.add(cube, level + 1);
                }
            }
            if self.frames[level].cubes.is_empty() {
                return Some(Some(level));
            }
        }
        Some(None)
    }

    /// Checks the invariant in a new solver, so that the proof does not rest on the search.
    fn certify(&mut self, level: usize, bad: Lit) -> Option<Answer> {
        let cubes: Vec<_> = self
            .frames
            .drain(level..)
            .flat_map(|frame| frame.cubes)
            .chain(self.guessed.drain(..))
            .collect();
        self.solver.forget();
        [self.legal, self.known].into_iter().for_each(|lit| self.solver.add_unit(lit));
        cubes.iter().for_each(|cube| self.forbid(cube, Lit::TRUE));
        let mut is_invariant = !cubes.iter().any(|cube| holds_reset(cube));
        self.queries_left = cubes.len() + 1;
        for escape in
            cubes.iter().map(|cube| self.primed(cube)).chain([vec![bad]]).collect::<Vec<_>>()
        {
            is_invariant &= !self.ask(&escape)?;
        }
        assert!(is_invariant, "the derived clauses are no invariant");
        Some(Answer::Never { clauses: cubes.len() })
    }
}
