//! A design's properties as a model-checking problem in binary AIGER 1.9, for other provers.

use std::fmt;

use warpwright_hdl::Design;
use warpwright_hdl::system::{Reset, System, Term, TermOp};

use crate::model::Model;
use crate::sat::words::number;
use crate::sat::{Gate, Gates, Lit, Word};

/// AIGER has no memories, so every bit of one is a latch with gates of its own.
const MAX_STATE_BITS: u64 = 1_000_000;

/// A design has too much state to be written as AIGER.
#[derive(Clone, Copy, Debug)]
pub struct TooLarge(u64);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "it has {} bits of state, and the limit for AIGER is {MAX_STATE_BITS}", self.0)
    }
}

impl std::error::Error for TooLarge {}

/// The file's bytes. Each property that [`crate::prove`] must show is a bad state under its own
/// name. The assumptions are folded in: none is bad once an assumption has been broken.
pub fn aiger(design: &Design) -> Result<Vec<u8>, TooLarge> {
    match System::state_bits(design) {
        bits if bits > MAX_STATE_BITS => Err(TooLarge(bits)),
        _ => Ok(Circuit::of(&Model::new(System::of(design))).encode()),
    }
}

#[derive(Default)]
struct Circuit {
    gates: Gates,
    inputs: Vec<(Lit, String)>,
    /// Each starts clear.
    latches: Vec<(Lit, String)>,
    /// Beside each latch.
    next: Vec<Lit>,
    bad: Vec<(Lit, String)>,
}

fn declare(gates: &mut Gates, list: &mut Vec<(Lit, String)>, name: &str, width: usize) -> Word {
    let (word, name) = (gates.free_word(width), name.escape_debug());
    list.extend(word.iter().enumerate().map(|(i, &lit)| (lit, format!("{name}[{i}]"))));
    word
}

impl Circuit {
    fn of(model: &Model) -> Self {
        let (system, obligations, mut circuit) =
            (&model.system, model.obligations(), Self::default());
        let Self { gates, inputs, latches, next, bad } = &mut circuit;
        let cone = model.cone(obligations.iter().map(|it| it.goal_fails).chain([model.legal]));
        let ports: Vec<_> = system
            .inputs
            .iter()
            .map(|input| declare(gates, inputs, &input.name, input.width))
            .collect();
        let [started, was_illegal] =
            ["$started", "$was_illegal"].map(|name| declare(gates, latches, name, 1)[0]);

        // A register that resets to ones is stored inverted, and a picked one is read in at first.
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
                    gates.choose(started, &stored, &picked)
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

        let mut words = vec![Word::new(); system.terms.len()];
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

        let is_illegal = gates.or(was_illegal, !words[model.legal][0]);
        next.extend([Lit::TRUE, is_illegal]);
        for (&index, flip) in cone.registers.iter().zip(flips) {
            let value = &words[system.registers[index].next];
            next.extend(&gates.differences(value, &flip)[..value.len()]);
        }
        for &index in &cone.memories {
            for (at, word) in (0..).zip(&memories[index]) {
                next.extend(system.memories[index].writes.iter().fold(
                    word.clone(),
                    |word, write| {
                        let is_it = gates.equal(&words[write.address], &number(at));
                        let hit = gates.and(is_it, words[write.enable][0]);
                        gates.choose(hit, &words[write.value], &word)
                    },
                ));
            }
        }
        for invariant in obligations {
            let name = invariant.property.map_or("", |property| &system.properties[property].name);
            bad.push((
                gates.and(!is_illegal, words[invariant.goal_fails][0]),
                name.escape_debug().to_string(),
            ));
        }
        circuit
    }

    fn encode(&self) -> Vec<u8> {
        let mut codes = vec![0; self.gates.list.len()];
        let named = self.inputs.iter().chain(&self.latches);
        (1..).zip(named).for_each(|(variable, (lit, _))| codes[lit.gate()] = 2 * variable);
        let code = |codes: &[usize], lit: Lit| codes[lit.gate()] ^ usize::from(lit.is_inverted());

        let (mut ands, mut variables) = (Vec::new(), self.inputs.len() + self.latches.len());
        let mut and = |a: usize, b: usize| {
            variables += 1;
            for mut delta in [2 * variables - a.max(b), a.abs_diff(b)] {
                while delta >= 0x80 {
                    ands.push(delta as u8 | 0x80);
                    delta >>= 7;
                }
                ands.push(delta as u8);
            }
            2 * variables
        };
        for (index, gate) in self.gates.list.iter().enumerate() {
            let [condition, if_set, if_clear] = match *gate {
                Gate::False | Gate::Free => continue,
                Gate::And([a, b]) => {
                    codes[index] = and(code(&codes, a), code(&codes, b));
                    continue;
                }
                Gate::Xor([a, b]) => [a, !b, b],
                Gate::Mux(inputs) => inputs,
            }
            .map(|lit| code(&codes, lit));
            let arms = [and(condition, if_set), and(condition ^ 1, if_clear)];
            codes[index] = and(arms[0] ^ 1, arms[1] ^ 1) ^ 1;
        }

        let [inputs, latches, bad] = [&self.inputs, &self.latches, &self.bad].map(Vec::len);
        let mut head = format!(
            "aig {variables} {inputs} {latches} 0 {} {bad}\n",
            variables - inputs - latches
        );
        let roots = self.next.iter().chain(self.bad.iter().map(|(lit, _)| lit));
        head.extend(roots.map(|&lit| format!("{}\n", code(&codes, lit))));
        let lists = [('i', &self.inputs), ('l', &self.latches), ('b', &self.bad)];
        // Tools want distinct names, so state without one gets none.
        let symbols = lists.into_iter().flat_map(|(kind, list)| {
            let named = list.iter().enumerate().filter(|(_, (_, name))| !name.starts_with('['));
            named.map(move |(i, (_, name))| format!("{kind}{i} {name}\n"))
        });
        [head.into_bytes(), ands, symbols.collect::<String>().into_bytes()].concat()
    }
}
