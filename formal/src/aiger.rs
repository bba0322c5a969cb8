//! A design's properties as a model-checking problem in binary AIGER 1.9, for other provers.

use std::fmt;

use warpwright_hdl::Design;
use warpwright_hdl::system::System;

use crate::circuit::Circuit;
use crate::compose::with_all_claims;
use crate::model::{Invariant, Model};
use crate::sat::{Gate, Lit};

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

/// The bytes of the AIGER file. Each property that [`crate::prove`] must show is a bad state under
/// its own name. Assumptions are folded in: no state is bad once an assumption has been violated.
pub fn aiger(design: &Design) -> Result<Vec<u8>, TooLarge> {
    Ok(problem(&Model::new(lowered(design)?)))
}

/// As [`aiger`], for the claims of a proof with [`crate::Options::composes`].
#[doc(hidden)]
pub fn aiger_of_composition(design: &Design) -> Result<Vec<u8>, TooLarge> {
    Ok(problem(&Model::new(with_all_claims(lowered(design)?).system)))
}

fn lowered(design: &Design) -> Result<System, TooLarge> {
    match System::state_bits(design) {
        bits if bits > MAX_STATE_BITS => Err(TooLarge(bits)),
        _ => Ok(System::of(design)),
    }
}

fn problem(model: &Model) -> Vec<u8> {
    let obligations = model.obligations();
    let mut circuit =
        Circuit::of(model, obligations.iter().map(|it| it.goal_fails).chain([model.legal]));
    let Circuit { gates, latches, next, words, .. } = &mut circuit;
    let was_illegal = gates.free();
    let is_illegal = gates.or(was_illegal, !words[model.legal][0]);
    latches.push((was_illegal, "$was_illegal[0]".into()));
    next.push(is_illegal);
    let bad = |invariant: Invariant| {
        let name = invariant.property.map_or("", |it| &model.system.properties[it].name);
        (gates.and(!is_illegal, words[invariant.goal_fails][0]), name.escape_debug().to_string())
    };
    let bad: Vec<_> = obligations.into_iter().map(bad).collect();
    encode(&circuit, &bad)
}

fn encode(circuit: &Circuit, bad: &[(Lit, String)]) -> Vec<u8> {
    let mut codes = vec![0; circuit.gates.list.len()];
    let named = circuit.inputs.iter().chain(&circuit.latches);
    (1..).zip(named).for_each(|(variable, (lit, _))| codes[lit.gate()] = 2 * variable);
    let code = |codes: &[usize], lit: Lit| codes[lit.gate()] ^ usize::from(lit.is_inverted());

    let (mut ands, mut variables) = (Vec::new(), circuit.inputs.len() + circuit.latches.len());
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
    for (index, gate) in circuit.gates.list.iter().enumerate() {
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

    let [inputs, latches, bad_states] =
        [&circuit.inputs[..], &circuit.latches, bad].map(<[_]>::len);
    let mut head = format!(
        "aig {variables} {inputs} {latches} 0 {} {bad_states}\n",
        variables - inputs - latches
    );
    let roots = circuit.next.iter().chain(bad.iter().map(|(lit, _)| lit));
    head.extend(roots.map(|&lit| format!("{}\n", code(&codes, lit))));
    let lists = [('i', &circuit.inputs[..]), ('l', &circuit.latches), ('b', bad)];
    // Tools want distinct names, so state without one gets none.
    let symbols = lists.into_iter().flat_map(|(kind, list)| {
        let named = list.iter().enumerate().filter(|(_, (_, name))| !name.starts_with('['));
        named.map(move |(i, (_, name))| format!("{kind}{i} {name}\n"))
    });
    [head.into_bytes(), ands, symbols.collect::<String>().into_bytes()].concat()
}
