//! The meaning of assertions, on a unit that has only inputs.

mod binding;
mod logic;
mod refusals;
mod temporal;
mod verilator;

use std::cell::RefCell;

use warpwright_hdl::bind::{BoundUnit, Monitor};
use warpwright_hdl::sim::Engine;
use warpwright_hdl::{Bench, Bits, Design, In, Module, Scope};
use warpwright_io::Source;

use crate::elaborate::elaborate;
use crate::files::Unbound;
use crate::{PropertyFiles, Result};

const INPUTS: [(&str, usize); 5] = [("a", 1), ("b", 1), ("c", 1), ("x", 8), ("y", 5)];
const HEADER: &str =
    "module rules (input clk, input rst, input a, b, c, input [7:0] x, input [4:0] y);";

/// The value of each of [`INPUTS`] in one cycle.
type Inputs = [u64; 5];

#[derive(PartialEq)]
struct Stimulus;

impl Module for Stimulus {
    type Ports = Vec<In>;

    fn build(&self, m: &Scope) -> Vec<In> {
        INPUTS.map(|(name, width)| m.input(name, width)).into()
    }
}

fn files(text: &str) -> Result<PropertyFiles> {
    PropertyFiles::new(
        vec![Source::new("r.sv", text)],
        &[],
        &["FROM_OUTSIDE=3".into()],
        &["unit", "inner"],
    )
}

/// A whole file, in which `body` starts on line 2.
fn file_of(body: &str) -> String {
    format!("{HEADER}\n{body}\nendmodule\nbind unit rules r (.*);\n")
}

/// Shows each statement's failure as a signal, and does not stop at it.
struct Shown(PropertyFiles, RefCell<Vec<Bits>>);

impl Monitor for Shown {
    type Error = Unbound;

    fn is_bound_to(&self, _: &str) -> bool {
        true
    }

    fn is_own_proof(&self) -> bool {
        false
    }

    fn build(&self, m: &Scope, unit: &mut BoundUnit) -> std::result::Result<(), Unbound> {
        for (at, statement) in
            elaborate(m, unit, &self.0.text).map_err(Unbound)?.0.into_iter().enumerate()
        {
            let unmet = statement.verdict.liveness.map(|it| it.is_unmet);
            let shown = statement.verdict.fails.or(unmet).expect("a statement has one of them");
            self.1.borrow_mut().push(m.name(format!("shown{at}"), shown.resize(1)));
        }
        Ok(())
    }
}

/// For each statement of `body`: the cycles in which it fails or, for a cover, matches. For a property
/// that only waits, they are the cycles in which it is unmet.
fn failures(body: &str, trace: &[Inputs]) -> Vec<Vec<usize>> {
    let (design, inputs) = Design::build("unit", Stimulus).unwrap();
    let shown = Shown(files(&file_of(body)).unwrap(), RefCell::default());
    let design = design.with_monitor(&shown).map_err(|it| it.0).unwrap();
    let (mut bench, signals) = (Bench::of(&design, Engine::Reference, 0), shown.1.into_inner());
    let mut cycles = vec![Vec::new(); signals.len()];
    for (cycle, values) in trace.iter().enumerate() {
        for (&input, &value) in inputs.iter().zip(values) {
            bench.set(input, value);
        }
        bench.tick();
        for (cycles, &signal) in cycles.iter_mut().zip(&signals) {
            cycles.extend((bench.last(signal)[0] == 1).then_some(cycle));
        }
    }
    cycles
}

fn random_trace(random: &mut fastrand::Rng, cycles: usize) -> Vec<Inputs> {
    // Long runs of one value are needed to match a repetition.
    let bias = random.u8(1..4);
    let mut value = |width: usize| {
        if width == 1 { u64::from(random.u8(..4) < bias) } else { random.u64(..1 << width) }
    };
    (0..cycles).map(|_| INPUTS.map(|it| value(it.1))).collect()
}

/// A trace in which `a`, `b` and `c` are the digits of these texts.
fn trace_of(rows: [&str; 3]) -> Vec<Inputs> {
    let bit = |row: usize, cycle: usize| u64::from(rows[row].as_bytes().get(cycle) == Some(&b'1'));
    (0..rows[0].len()).map(|cycle| [bit(0, cycle), bit(1, cycle), bit(2, cycle), 0, 0]).collect()
}
