//! Fuzzing a design that has no model of its environment: its own input rules say what is legal.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpwright_hdl::Design;
use warpwright_hdl::system::{Operator, PropertyKind, System, TermId, Value};

use crate::Witness;
use crate::model::{Cone, Model, is_safety};
use crate::trace::{Interpreter, Trace};
use crate::walk::Walk;

/// Shrinking a failure simulates at most about this many cycles.
const SHRINK_CYCLES: usize = 30_000;

/// What [`random_runs`] did.
pub struct RandomRuns {
    /// The runs that were made, of which only the last can have failed.
    pub runs: usize,
    /// The cycles of all runs.
    pub cycles: usize,
    /// Each cover's name, and whether a run reached it.
    pub covers: Vec<(String, bool)>,
    /// The name of each property that is checked, and whether it applied.
    pub applied: Vec<(String, bool)>,
    /// A shrunk run that breaks a property, and the cycles that it had at first.
    pub failure: Option<(Witness, usize)>,
}

/// Makes a run of legal random inputs for each seed, of up to `cycles`, until one breaks a property
/// that simulation checks.
pub fn random_runs(design: &Design, seeds: Range<u64>, cycles: usize) -> RandomRuns {
    let mut model = Model::new(System::of(design));
    let properties = model.system.properties.clone();
    let checked =
        properties.iter().zip(&model.invariants).filter(|(it, _)| is_safety(it) && it.simulated);
    let (triggers, applied): (Vec<_>, _) =
        checked.clone().map(|(it, _)| (it.trigger, (it.name.clone(), false))).unzip();
    let checked: Vec<_> = checked.map(|(_, it)| it.fails).collect();
    let fails = model.any(checked);
    let covers = properties.iter().filter(|it| it.kind == PropertyKind::Cover);
    let events: Vec<_> = covers
        .clone()
        .map(|it| model.system.apply(Operator::And, &[it.trigger, it.holds]))
        .collect();
    let (model, covers) = (Arc::new(model), covers.map(|it| (it.name.clone(), false)).collect());
    let cone = model.cone(events.iter().copied().chain([fails, model.legal]));

    let mut done = RandomRuns { runs: 0, cycles: 0, covers, applied, failure: None };
    let never = Instant::now() + Duration::from_hours(24);
    for seed in seeds {
        let (mut walk, mut preferred, mut held) = (Walk::new(&model, &cone, seed), Vec::new(), 0);
        done.runs += 1;
        for _ in 0..cycles {
            if held == 0 {
                (preferred, held) = (walk.draw(), walk.hold());
            }
            held -= 1;
            if !walk.step(&mut preferred, never) {
                break;
            }
            done.cycles += 1;
            for (seen, &event) in
                done.covers.iter_mut().zip(&events).chain(done.applied.iter_mut().zip(&triggers))
            {
                seen.1 |= walk.run.is_set(event);
            }
            if walk.run.is_set(fails) {
                let (before, trace) =
                    (walk.trace.inputs.len(), shrink(&model, &cone, fails, walk.trace));
                let marker = trace.inputs.len() - 1;
                let (design, model, property) = (design.clone(), model.clone(), String::new());
                let mut witness = Witness { design, model, trace, property, marker };
                let failed = witness.failure().map(|it| it.name).unwrap_or_default();
                witness.property = failed.split_once('.').map_or("", |(_, below)| below).into();
                done.failure = Some((witness, before));
                return done;
            }
        }
    }
    done
}

/// Takes out runs of cycles, and then clears each input, while the run stays legal and fails.
fn shrink(model: &Model, cone: &Cone, fails: TermId, mut trace: Trace) -> Trace {
    let mut budget = SHRINK_CYCLES;
    let mut attempt = |trace: &mut Trace, mut inputs: Vec<Vec<Value>>| {
        let mut run = Interpreter::new(&model.system, cone, trace.start.clone());
        for cycle in 0..inputs.len().min(budget) {
            budget -= 1;
            run.settle(&inputs[cycle]);
            if !run.is_set(model.legal) {
                break;
            } else if run.is_set(fails) {
                inputs.truncate(cycle + 1);
                trace.inputs = inputs;
                return true;
            }
            run.clock();
        }
        false
    };
    for power in (0..=trace.inputs.len().ilog2()).rev() {
        let (length, mut start) = (1 << power, 0);
        while start + length < trace.inputs.len() {
            let shorter = [&trace.inputs[..start], &trace.inputs[start + length..]].concat();
            start += if attempt(&mut trace, shorter) { 0 } else { length };
        }
    }
    for (index, input) in model.system.inputs.iter().enumerate() {
        let mut cleared = trace.inputs.clone();
        cleared.iter_mut().for_each(|cycle| cycle[index] = Value::number(0, input.width));
        attempt(&mut trace, cleared);
    }
    trace
}
