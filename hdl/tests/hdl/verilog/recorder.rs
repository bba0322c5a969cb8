//! Which instance a bench replays, and how much it holds.

use warpwright_hdl::sim::Options;
use warpwright_hdl::verilog::{RecordError, Recorder};
use warpwright_hdl::*;

use super::tools::Tools;
use super::{run_at_random, with_bench};
use crate::Sketch;

/// Every bit changes in every cycle in which it is clocked.
#[derive(PartialEq)]
struct Blinker(usize);

impl Module for Blinker {
    type Ports = ();

    fn build(&self, m: &Scope) {
        let lamps = m.reg("lamps", self.0);
        lamps.next(!lamps);
        m.model_output("lamps", lamps);
    }
}

fn record(module: impl Module, name: &str, cycles: u64) -> Result<(), RecordError> {
    let (design, _) = Design::build("top", module).unwrap();
    let (mut recorder, mut simulator) = Recorder::new(&design, name, &Options::default())?;
    simulator.run(cycles).unwrap();
    recorder.record(&mut simulator, cycles)
}

#[test]
fn a_module_that_is_not_in_the_design_is_an_error() {
    let error = record(Blinker(1), "winker", 1).unwrap_err();
    assert_eq!(error.to_string(), "the design has no module `winker`");
}

#[test]
fn a_bench_holds_as_many_changes_as_its_limit_and_no_more() {
    // The first cycle has no change, and each later one has 100.
    let (blinker, full) = (|| Blinker(3200), 1 + Recorder::MAX_CHANGES as u64 / 100);
    assert_eq!(record(blinker(), "blinker", full), Ok(()));
    assert_eq!(record(blinker(), "blinker", full + 1), Err(RecordError::TooManyChanges(full)));
}

#[test]
fn a_bench_lasts_as_many_cycles_as_its_limit_and_no_more() {
    let idle = |cycles| record(Sketch(|m| m.input("a", 1)), "sketch", cycles);
    assert_eq!(idle(Recorder::MAX_CYCLES), Ok(()));
    assert_eq!(idle(Recorder::MAX_CYCLES + 1), Err(RecordError::TooManyCycles));
}

#[test]
#[ignore = "needs Icarus"]
fn an_instance_behind_gates_is_clocked_only_when_it_was_in_the_run() {
    fn inner(m: &Scope) -> In {
        let enable = m.input("enable", 1);
        m.gated_instance("blinker", Blinker(2), enable);
        enable
    }
    let outer = |m: &Scope| {
        let enables = m.input("enables", 2);
        m.gated_instance("inner", Sketch(inner), enables.bit(0)).drive(enables.bit(1));
        enables
    };
    let (design, enables) = Design::build("top", Sketch(outer)).unwrap();
    for module in ["blinker", "sketch"] {
        let (verilog, cycles) = with_bench(&design, module, |it| run_at_random(it, &[enables]));
        Tools::on(&verilog).icarus().expect_pass(cycles);
    }
}
