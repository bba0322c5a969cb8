//! One cycle of a system as gates, with every bit of state a latch that starts clear.

use rustc_hash::FxHashMap;
use warpwright_hdl::system::{Reset, Term, TermId, TermOp};

use crate::model::Model;
use crate::sat::words::{number, resized};
use crate::sat::{Gate, Gates, Lit, Word};

/// Imported registers are split at this width, into parts with numbered names.
const SPLIT_BITS: usize = 64;

#[derive(Default)]
pub struct Circuit {
    pub gates: Gates,
    pub inputs: Vec<(Lit, String)>,
    /// Every latch starts clear.
    pub latches: Vec<(Lit, String)>,
    /// Each latch's next value, parallel to `latches`.
    pub next: Vec<Lit>,
    /// Each term's bits. A term outside the cone has none.
    pub words: Vec<Word>,
    /// Each register and memory word, but no picked index, in this cycle and in the next. The parts of
    /// a register that was split when it was imported are one again.
    pub state: Vec<[Word; 2]>,
    /// Each picked index's register, and the inputs that give its value in the first cycle.
    pub picks: Vec<(usize, Word)>,
}

fn declare(gates: &mut Gates, list: &mut Vec<(Lit, String)>, name: &str, width: usize) -> Word {
    let (word, name) = (gates.free_word(width), name.escape_debug());
    list.extend(word.iter().enumerate().map(|(i, &lit)| (lit, format!("{name}[{i}]"))));
    word
}

/// The value of `lit` in 64 runs, given that of each gate.
pub fn value(values: &[u64], lit: Lit) -> u64 {
    if lit.is_inverted() { !values[lit.gate()] } else { values[lit.gate()] }
}

/// Works out every gate in 64 runs at once, from the inputs and latches in `values`.
pub fn settle(gates: &Gates, values: &mut [u64]) {
    for (index, gate) in gates.list.iter().enumerate() {
        let of = |lit| value(values, lit);
        values[index] = match *gate {
            Gate::False | Gate::Free => continue,
            Gate::And([a, b]) => of(a) & of(b),
            Gate::Xor([a, b]) => of(a) ^ of(b),
            Gate::Mux([c, a, b]) => of(c) & of(a) | !of(c) & of(b),
        };
    }
}

impl Circuit {
    /// Each word of [`Self::state`] that `roots` depend on, in any cycle.
    pub fn state_behind(
        &self,
        roots: impl IntoIterator<Item = Lit>,
    ) -> impl Iterator<Item = &Word> {
        let next: FxHashMap<_, _> =
            self.latches.iter().map(|it| it.0.gate()).zip(&self.next).collect();
        let (mut seen, mut waiting) = (vec![false; self.gates.list.len()], Vec::from_iter(roots));
        while let Some(lit) = waiting.pop() {
            if !std::mem::replace(&mut seen[lit.gate()], true) {
                let inputs = self.gates.list[lit.gate()].inputs();
                waiting.extend(inputs.iter().chain(next.get(&lit.gate()).copied()));
            }
        }
        let words = self.state.iter().map(|[now, _]| now);
        words.filter(move |word| word.iter().any(|it| seen[it.gate()]))
    }

    /// The circuit for the cone of influence of `roots`.
    pub fn of(model: &Model, roots: impl IntoIterator<Item = TermId>) -> Self {
        let (system, cone, mut circuit) = (&model.system, model.cone(roots), Self::default());
        let Self { gates, inputs, latches, next, words, state, picks } = &mut circuit;
        let ports: Vec<_> = system
            .inputs
            .iter()
            .map(|input| declare(gates, inputs, &input.name, input.width))
            .collect();
        let started = declare(gates, latches, "$started", 1)[0];

        // Bits that reset to one are stored inverted. A picked index is an input in the first
        // cycle.
        let (mut registers, mut flips) = (vec![Word::new(); system.registers.len()], Vec::new());
        for &index in &cone.registers {
            let register = &system.registers[index];
            let stored = declare(gates, latches, &register.name, register.width);
            let flip = number(if let Reset::To(value) = register.reset { value } else { 0 });
            registers[index] = match register.reset {
                Reset::To(_) => gates.differences(&stored, &flip)[..register.width].into(),
                Reset::Picked(_) => {
                    let picked = declare(
                        gates,
                        inputs,
                        &format!("{}$picked", register.name),
                        register.width,
                    );
                    gates.choose(started, &stored, &picks.push_mut((index, picked)).1)
                }
            };
            flips.push(flip);
        }
        let mut memories = vec![Vec::new(); system.memories.len()];
        for &index in &cone.memories {
            let memory = &system.memories[index];
            let word = |at| declare(gates, latches, &format!("{}_{at}", memory.name), memory.width);
            memories[index] = (0..memory.depth).map(word).collect();
        }

        *words = vec![Word::new(); system.terms.len()];
        for &id in &cone.terms {
            let Term { op, ref args, width } = system.terms[id];
            let args: Vec<&[Lit]> = args.iter().map(|&arg| &words[arg][..]).collect();
            words[id] = match op {
                TermOp::Pure(operator) => gates.apply(operator, &args, width),
                TermOp::Wire => args[0].into(),
                TermOp::Input(input) => ports[input].clone(),
                TermOp::Register(register) => registers[register].clone(),
                TermOp::Word(memory) => {
                    (0..).zip(&memories[memory]).fold(Word::new(), |others, (at, word)| {
                        let is_it = gates.equal(args[0], &number(at));
                        gates.choose(is_it, word, &others)
                    })
                }
            };
        }

        next.push(Lit::TRUE);
        for (&index, flip) in cone.registers.iter().zip(flips) {
            let value = &words[system.registers[index].next];
            next.extend(&gates.differences(value, &flip)[..value.len()]);
        }
        let mut split = None;
        for (register, now) in system.registers.iter().zip(&registers) {
            if !now.is_empty() && matches!(register.reset, Reset::To(_)) {
                let stem = register.name.trim_end_matches(char::is_numeric);
                if split != Some(stem) {
                    state.push(Default::default());
                }
                let whole = state.last_mut().expect("it has a first part");
                whole[0].extend(now);
                whole[1].extend(resized(&words[register.next], now.len()));
                split = (now.len() == SPLIT_BITS).then_some(stem);
            }
        }
        for &index in &cone.memories {
            for (at, word) in (0..).zip(&memories[index]) {
                let first = next.len();
                next.extend(system.memories[index].writes.iter().fold(
                    word.clone(),
                    |word, write| {
                        let is_it = gates.equal(&words[write.address], &number(at));
                        let hit = gates.and(is_it, words[write.enable][0]);
                        gates.choose(hit, &words[write.value], &word)
                    },
                ));
                state.push([word.clone(), next[first..].into()]);
            }
        }
        circuit
    }
}
