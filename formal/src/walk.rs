//! Random legal runs, for what lies too deep for a bounded check, such as a full queue.

use std::time::Instant;

use fastrand::Rng;
use warpwright_hdl::system::{TermId, Value};

use crate::bounded::{Reach, Search};
use crate::model::{Cone, Model};
use crate::sat::{Start, Unrolling};
use crate::trace::{Interpreter, State, Trace};

/// How many cycles the solver looks ahead from a state that a walk has reached.
const LOOKAHEAD: usize = 3;

pub struct Walk<'a> {
    model: &'a Model,
    random: Rng,
    pub run: Interpreter<'a>,
    pub trace: Trace,
    /// By input: how likely it is to be zero, in eighths. Walks that differ in this go further.
    quiet: Vec<u8>,
}

impl<'a> Walk<'a> {
    /// `cone` must have the model's `legal`. Even seeds pick index zero, which designs serve first.
    pub fn new(model: &'a Model, cone: &'a Cone, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let start = State::reset(&model.system, |count| random.usize(..count) * (seed % 2) as usize);
        let quiet = model.system.inputs.iter().map(|_| [0, 1, 4, 7][random.usize(..4)]).collect();
        let run = Interpreter::new(&model.system, cone, start.clone());
        Self { model, random, run, trace: Trace { start, inputs: Vec::new() }, quiet }
    }

    /// Small numbers, single bits and extremes, since those meet each other and the limits.
    pub fn draw(&mut self) -> Vec<Value> {
        let random = &mut self.random;
        let inputs = self.model.system.inputs.iter().zip(&self.quiet).map(|(input, &quiet)| {
            let (width, place) = (input.width, random.usize(..input.width));
            match random.u8(..8) {
                _ if random.u8(..8) < quiet => Value::number(0, width),
                _ if width == 1 => Value::number(1, 1),
                0 => Value::from_fn(width, |_| true),
                1 => Value::from_fn(width, |i| i == place),
                2 | 3 => Value::from_fn(width, |_| random.bool()),
                4 => Value::from_fn(width, |i| i <= place && random.bool()),
                _ => Value::from_fn(width, |i| i < 3 && random.bool()),
            }
        });
        inputs.collect()
    }

    /// Starts a cycle with the legal inputs nearest to `wish`. False if there are none, or no time.
    pub fn step(&mut self, wish: &mut Vec<Value>, deadline: Instant) -> bool {
        self.run.settle(wish);
        if !self.run.is_set(self.model.legal) {
            let mut unrolling = Unrolling::new(self.model, Start::At(&self.run.state), []);
            unrolling.add_cycle();
            if unrolling.solve_near(&[], wish, &mut self.random, deadline) != Ok(true) {
                return false;
            }
            *wish = unrolling.trace().inputs.remove(0);
            self.run.settle(wish);
        }
        self.trace.inputs.push(wish.clone());
        self.run.clock();
        Instant::now() < deadline
    }
}

/// Looks for a run that sets each of `goals`, in up to `walks` walks.
pub fn explore(model: &Model, goals: &[TermId], walks: u64, deadline: Instant) -> Vec<Option<Trace>> {
    let cone = model.cone(goals.iter().copied().chain([model.legal]));
    let mut traces: Vec<Option<Trace>> = vec![None; goals.len()];
    for seed in 0..walks {
        let mut walk = Walk::new(model, &cone, seed);
        'walk: for stretch in 0..24 {
            let open: Vec<_> = (0..goals.len()).filter(|&i| traces[i].is_none()).collect();
            if open.is_empty() {
                return traces;
            }
            if stretch % 6 == 5 {
                let start = Start::At(&walk.run.state);
                let search = Search { model, start, cycles: LOOKAHEAD, deadline: crate::share(deadline, 16), tidy: false };
                let reaches = search.each(&open.iter().map(|&i| goals[i]).collect::<Vec<_>>());
                for (&i, reach) in open.iter().zip(reaches) {
                    if let Reach::Found(ahead) = reach {
                        traces[i].insert(walk.trace.clone()).inputs.extend(ahead.inputs);
                    }
                }
            }
            // Inputs that are held for long fill queues and run timers out.
            let mut wish = walk.draw();
            for _ in 0..[1, 1, 1, 1, 2, 3, 8, 160][walk.random.usize(..8)] {
                if !walk.step(&mut wish, deadline) {
                    break 'walk;
                }
                for &i in open.iter().filter(|&&i| walk.run.is_set(goals[i])) {
                    traces[i].get_or_insert_with(|| walk.trace.clone());
                }
            }
        }
    }
    traces
}
