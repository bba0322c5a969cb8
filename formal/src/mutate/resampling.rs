//! Long runs of a mutant, 64 at once, made of the inputs of known runs in a new order.
//!
//! A fault in a deep state, such as the third entry of a second warp's stack, is beyond a bounded check,
//! and each cycle of a random walk may need the solver. Inputs that were legal once are often legal again.

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use warpwright_hdl::system::{System, TermId, Value};

use crate::circuit::{Circuit, settle, value};
use crate::model::Model;
use crate::sat::Lit;
use crate::trace::{State, Trace};

const RUNS: usize = 64;
/// The inputs that are offered to each run. It stays where it is while they are illegal.
const STEPS: usize = 300;
/// The cycles that are drawn from each known run.
const POOL: usize = 48;
const MAX_BATCHES: u64 = 400;
const MAX_STATE_BITS: usize = 1 << 15;

/// By bit of the system's inputs: its value in each run.
type Inputs = Vec<u64>;

/// Each run draws on one known run, and so keeps that one's bias.
fn pool(known: &[Arc<Trace>], bits: usize, random: &mut Rng) -> Vec<Inputs> {
    let mut pool = vec![vec![0; bits]; POOL];
    for run in 0..RUNS {
        let source = &known[random.usize(..known.len())].inputs;
        for inputs in &mut pool {
            let values = random.choice(source).into_iter().flatten();
            let drawn = values.flat_map(|it| (0..it.width()).map(|bit| it.bit(bit)));
            inputs.iter_mut().zip(drawn).for_each(|(all, bit)| *all |= u64::from(bit) << run);
        }
    }
    pool
}

/// One cycle of the pool, with some of its words from other cycles.
fn draw(system: &System, pool: &[Inputs], random: &mut Rng) -> Inputs {
    let (base, mixes, mut inputs) = (random.usize(..POOL), random.u8(..4), Vec::new());
    for input in &system.inputs {
        let from = if random.u8(..8) < mixes { random.usize(..POOL) } else { base };
        inputs.extend(&pool[from][inputs.len()..][..input.width]);
    }
    inputs
}

/// The first run that is found for each of `goals`. The search ends when it sets the first goal. Every
/// cycle of a run sets all of `legal`.
pub fn find<const N: usize>(
    model: &Model,
    known: &[Arc<Trace>],
    legal: &[TermId],
    goals: [TermId; N],
    deadline: Instant,
) -> [Option<Trace>; N] {
    let (system, mut found) = (&model.system, [const { None }; N]);
    let roots = || legal.iter().chain(&goals).copied();
    if model.state_bits(roots()) > MAX_STATE_BITS {
        return found;
    }
    let circuit = Circuit::of(model, roots());
    let bits = system.inputs.iter().map(|it| it.width).sum();
    for seed in (0..MAX_BATCHES).take_while(|_| Instant::now() < deadline) {
        let (mut random, mut values) = (Rng::with_seed(seed), vec![0; circuit.gates.list.len()]);
        let (pool, mut history) = (pool(known, bits, &mut random), Vec::new());
        let starts = [(); RUNS].map(|()| State::reset(system, |count| random.usize(..count)));
        for (register, word) in &circuit.picks {
            for (bit, lit) in word.iter().enumerate() {
                let set = |run: usize| u64::from(starts[run].registers[*register].bit(bit)) << run;
                values[lit.gate()] = (0..RUNS).map(set).sum();
            }
        }
        for _ in 0..STEPS {
            let inputs = draw(system, &pool, &mut random);
            circuit.inputs.iter().zip(&inputs).for_each(|(it, &all)| values[it.0.gate()] = all);
            settle(&circuit.gates, &mut values);
            let of = |term: TermId| value(&values, circuit.words[term][0]);
            let moves = legal.iter().fold(!0, |all, &it| all & of(it));
            history.push((inputs, moves));
            for (goal, found) in goals.iter().zip(&mut found) {
                let run = (of(*goal) & moves).trailing_zeros() as usize;
                if run < RUNS && found.is_none() {
                    let inputs = inputs_of(system, &history, run);
                    *found = Some(Trace { start: starts[run].clone(), inputs });
                }
            }
            if found[0].is_some() {
                return found;
            }
            let next = Vec::from_iter(circuit.next.iter().map(|&it: &Lit| value(&values, it)));
            for ((latch, _), next) in circuit.latches.iter().zip(next) {
                values[latch.gate()] ^= (values[latch.gate()] ^ next) & moves;
            }
        }
    }
    found
}

/// `history` has each step's inputs, and the runs that took them.
fn inputs_of(system: &System, history: &[(Inputs, u64)], run: usize) -> Vec<Vec<Value>> {
    let cycle = |(inputs, _): &(Inputs, u64)| {
        let mut rest = &inputs[..];
        let word = |width: usize| {
            let bits = rest.split_off(..width).expect("each input has its bits");
            Value::from_fn(width, |bit| bits[bit] >> run & 1 == 1)
        };
        system.inputs.iter().map(|it| it.width).map(word).collect()
    };
    history.iter().filter(|it| it.1 >> run & 1 == 1).map(cycle).collect()
}
