//! A system's first few cycles as gates, in a solver.

use std::time::Instant;

use warpwright_hdl::system::{Operator, Reset, Term, TermId, TermOp, Value};

use super::arithmetic::Arithmetic;
use super::memory::{History, Write};
use super::words::{constant, number};
use super::{Lit, OutOfTime, Solver, Word};
use crate::model::{Cone, Model};
use crate::trace::{State, Trace};

/// After this many conflicts among wishes, whole inputs are given up rather than some bits.
const PATIENCE: usize = 24;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    Reset,
    At(&'a State),
    /// Any state, reachable or not.
    Anywhere,
}

/// Only legal inputs are considered.
pub struct Unrolling<'a> {
    pub solver: Solver,
    model: &'a Model,
    pub cone: Cone,
    start: Start<'a>,
    /// By cycle, then by term. One outside the cone is empty.
    terms: Vec<Vec<Word>>,
    /// By cycle, then by input.
    inputs: Vec<Vec<Word>>,
    /// By cycle, then by register, up to the cycle after the last.
    registers: Vec<Vec<Word>>,
    memories: Vec<History>,
    arithmetic: Arithmetic,
}

impl<'a> Unrolling<'a> {
    /// No cycle yet, of what `roots` depend on.
    pub fn new(model: &'a Model, start: Start<'a>, roots: impl IntoIterator<Item = TermId>) -> Self {
        let (system, mut solver) = (&model.system, Solver::default());
        let cone = model.cone(roots.into_iter().chain([model.legal]));
        let registers = system.registers.iter().enumerate().map(|(i, register)| {
            match (start, register.reset) {
                (Start::At(state), _) => constant(&state.registers[i]),
                (Start::Reset, Reset::To(value)) => constant(&Value::number(value, register.width)),
                _ => solver.gates.free_word(register.width),
            }
        });
        let registers = vec![registers.collect()];
        let memories = system.memories.iter().enumerate().map(|(i, memory)| {
            let word = |(&address, value): (&usize, &Value)| (number(address as u64), constant(value));
            let words = match start {
                Start::Reset => Some(Vec::new()),
                Start::At(state) => Some(state.memories[i].iter().map(word).collect()),
                Start::Anywhere => None,
            };
            History::new(memory.depth, memory.width, words)
        });
        let (terms, inputs, arithmetic) = Default::default();
        Self { solver, model, cone, start, terms, inputs, registers, memories: memories.collect(), arithmetic }
    }

    pub fn cycles(&self) -> usize {
        self.terms.len()
    }

    pub fn add_cycle(&mut self) {
        let (system, gates) = (&self.model.system, &mut self.solver.gates);
        let inputs: Vec<_> = system.inputs.iter().map(|input| gates.free_word(input.width)).collect();
        let mut words: Vec<Word> = vec![Word::new(); system.terms.len()];
        for &id in &self.cone.terms {
            let Term { op, ref args, width } = system.terms[id];
            let args: Vec<&[Lit]> = args.iter().map(|&arg| &words[arg][..]).collect();
            let is_hard = || {
                matches!(self.start, Start::Anywhere)
                    && args.iter().all(|arg| arg.iter().any(|lit| !lit.is_constant()))
            };
            words[id] = match op {
                TermOp::Pure(Operator::Mul) if is_hard() => self.arithmetic.multiply(gates, args[0], args[1]),
                TermOp::Pure(Operator::Div) if is_hard() => self.arithmetic.divide(gates, args[0], args[1]),
                TermOp::Pure(operator) => gates.apply(operator, &args, width),
                TermOp::Wire => args[0].to_vec(),
                TermOp::Input(input) => inputs[input].clone(),
                TermOp::Register(register) => self.registers[self.terms.len()][register].clone(),
                TermOp::Word(memory) => self.memories[memory].read(gates, args[0]),
            };
        }
        for &memory in &self.cone.memories {
            let writes = system.memories[memory].writes.iter().map(|write| Write {
                enable: words[write.enable][0],
                address: words[write.address].clone(),
                value: words[write.value].clone(),
            });
            self.memories[memory].end_cycle(gates, writes.collect());
        }
        self.registers.push(system.registers.iter().map(|r| words[r.next].clone()).collect());
        self.solver.insist(words[self.model.legal][0]);
        self.inputs.push(inputs);
        self.terms.push(words);
    }

    /// The value of a one-bit term.
    pub fn bit(&self, term: TermId, cycle: usize) -> Lit {
        self.terms[cycle][term][0]
    }

    /// All state in the cone after the last cycle so far.
    pub fn state(&mut self) -> Word {
        let registers = &self.registers[self.terms.len()];
        let mut state: Word = self.cone.registers.iter().flat_map(|&r| registers[r].clone()).collect();
        for &memory in &self.cone.memories {
            for address in 0..self.model.system.memories[memory].depth {
                state.extend(self.memories[memory].read(&mut self.solver.gates, &number(address as u64)));
            }
        }
        state
    }

    /// Whether all of `wanted` can be set at once.
    pub fn solve(&mut self, wanted: &[Lit], deadline: Instant) -> Result<bool, OutOfTime> {
        while self.solver.solve(wanted, deadline)? {
            if !self.arithmetic.refine(&mut self.solver) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As [`Self::solve`], keeping to the inputs in `wish` for every cycle as far as it easily can.
    pub fn solve_near(
        &mut self,
        wanted: &[Lit],
        wish: &[Value],
        random: &mut fastrand::Rng,
        deadline: Instant,
    ) -> Result<bool, OutOfTime> {
        wanted.iter().for_each(|&lit| _ = self.solver.load(lit));
        let wished = |(word, value): (&Word, &Value)| {
            let bits = word.iter().enumerate().map(|(i, lit)| lit.inverted_if(!value.bit(i)));
            (word.len(), bits.collect::<Word>())
        };
        let mut wishes: Vec<_> =
            self.inputs.iter().flat_map(|inputs| inputs.iter().zip(wish).map(wished)).collect();
        for round in 0.. {
            let bits = wishes.iter().flat_map(|(_, bits)| bits).chain(wanted);
            if self.solve(&bits.copied().collect::<Word>(), deadline)? {
                break;
            }
            let blamed = |lit: &Lit| self.solver.blames(*lit);
            let mut culprits: Vec<_> = wishes.iter_mut().filter(|(_, bits)| bits.iter().any(blamed)).collect();
            // Single bits tend to say whether anything happens at all, so they give way last.
            if culprits.iter().any(|(width, _)| *width > 1) {
                culprits.retain(|(width, _)| *width > 1);
            }
            let Some((_, bits)) = random.choice(culprits) else { return Ok(false) };
            let first = bits.iter().copied().find(blamed);
            bits.retain(|lit| round < PATIENCE && Some(*lit) != first && (!blamed(lit) || random.bool()));
        }
        Ok(true)
    }

    /// After a yes: what the solver found.
    pub fn trace(&self) -> Trace {
        let value = |word: &Word| Value::from_fn(word.len(), |i| self.solver.value(word[i]));
        let values = |words: &Vec<Word>| words.iter().map(value).collect();
        let memories = self.memories.iter().map(|history| {
            let is_known = |(address, _): &&(Word, Word)| {
                address.iter().all(|&lit| lit.is_constant() || self.solver.knows(lit))
            };
            let address = |word: &Word| value(&[&word[..], &[Lit::FALSE]].concat()).index();
            let words = history.first.iter().rev().filter(is_known);
            words.map(|(at, word)| (address(at), value(word))).collect()
        });
        let start = State { registers: values(&self.registers[0]), memories: memories.collect() };
        Trace { start, inputs: self.inputs.iter().map(values).collect() }
    }
}
