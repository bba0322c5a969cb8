//! Verilator and Icarus give what the simulator gives, cycle for cycle.

use quickcheck::{Arbitrary, Gen};
use warpwright_hdl::*;

use super::tools::Tools;
use super::{run_at_random, set, with_bench};
use crate::Sketch;
use crate::random_netlist::RandomModule;

/// Random modules side by side on the same inputs, so that one compilation serves them all.
#[derive(PartialEq)]
struct Batch(std::ops::Range<u64>);

impl Module for Batch {
    type Ports = Vec<In>;

    fn build(&self, m: &Scope) -> Vec<In> {
        let mut shared = Vec::new();
        for seed in self.0.clone() {
            let mut random = Gen::from_size_and_seed(256, seed);
            let bytes: Vec<u8> = (0..700).map(|_| u8::arbitrary(&mut random)).collect();
            let module = RandomModule { exposed: true, ..RandomModule::from_bytes(&bytes) };
            let ports = m.instance(format!("seed{seed}"), module);
            if shared.is_empty() {
                let declare = |input: &In| m.input(format!("in{}", input.width()), input.width());
                shared = ports.inputs.iter().map(declare).collect();
            }
            ports.inputs.iter().zip(&shared).for_each(|(input, &value)| input.drive(value));
            m.output(format!("result{seed}"), ports.result);
        }
        shared
    }
}

fn random_netlists(seeds: std::ops::Range<u64>) -> (Tools, u64) {
    let (design, inputs) = Design::build("batch", Batch(seeds)).unwrap();
    let (verilog, cycles) = with_bench(&design, "batch", |it| run_at_random(it, &inputs));
    (Tools::on(&verilog), cycles)
}

#[test]
#[ignore = "needs Icarus"]
fn icarus_matches_on_random_netlists() {
    for first in (0..100).step_by(20) {
        let (tools, cycles) = random_netlists(first..first + 20);
        tools.icarus().expect_pass(cycles);
    }
}

#[test]
#[ignore = "needs Verilator"]
fn verilator_matches_on_random_netlists() {
    let (tools, cycles) = random_netlists(0..20);
    tools.verilator(&[]).expect_pass(cycles);
}

/// What Verilog would get wrong, or leave X, if it were written the plain way.
fn corners(m: &Scope) -> Vec<In> {
    let (a, b) = (m.input("a", 4), m.input("b", 4));
    m.output("less_signed", a.lt_signed(b));
    m.output("shifted_signed", a.shr_signed(b));
    m.output("past_the_width", concat([a << b, a >> b, a << 4, a >> (b.resize(70) << 31)]));
    m.output("wraps_before_it_shifts", (a + b) >> 1);
    m.output("quotient", a / b);
    m.output("wide_quotient", (a.resize(70) << 66) / b.resize(70));
    m.output("bit_out_of_range", concat([a.resize(3).bit_at(b), a.bit(0).bit_at(b)]));
    m.output("lowest", concat([a.lowest_index(), a.resize(3).lowest_index(), a.trailing_zeros()]));
    m.output("only_requester", a.bit(0).lowest_index().to_onehot(1));

    for (depth, step) in [(1, 1), (3, 1), (64, 5), (65, 8), (70_000, 5000)] {
        let words = m.mem(format!("words{depth}"), depth, 4);
        let (to, from) = (a.resize(18) * step, b.resize(18) * step);
        m.output(format!("before{depth}"), words.read(from));
        words.write(to, b);
        when(b.bit(0), || words.write(to, !b));
        m.output(format!("between{depth}"), words.latest(from));
        when(a.bit(1), || words.write(from, a));
    }

    let timer = m.pausable_timer("paused", 4);
    when(b.none(), || timer.load(a)).else_when(b.eq(3), || timer.pause());
    when(b.eq(6), || timer.resume());
    m.output("timer", concat([timer.expired(), timer.remaining()]));

    let far = m.remote_instance("far", Echo, 3);
    when(a.bit(0), || far.left.send(b));
    when(b.bit(0), || far.right.send(a));
    when(a.eq(b), || far.left.send(9));
    m.output("echo", far.heard);
    vec![a, b, far.noise]
}

#[derive(PartialEq)]
struct Echo;

ports! {
    struct EchoPorts {
        left: In,
        right: In,
        noise: In,
        heard: Bits,
    }
}

impl Module for Echo {
    type Ports = EchoPorts;

    fn build(&self, m: &Scope) -> EchoPorts {
        let (left, right) = (m.input("left", 4), m.input("right", 4));
        let (noise, heard) = (m.model_input("noise", 4), m.reg_init("heard", 12, 0xabc));
        heard.next(concat([left, right, noise]));
        EchoPorts { left, right, noise, heard: m.output("heard", heard) }
    }
}

/// With every pair of operands.
fn corners_with_bench() -> (String, u64) {
    let (design, inputs) = Design::build("top", Sketch(corners)).unwrap();
    with_bench(&design, "sketch", |simulator| {
        for cycle in 0..256 {
            let values = [cycle / 16, cycle % 16, cycle % 13];
            inputs.iter().zip(values).for_each(|(&input, value)| set(simulator, input, &[value]));
            simulator.run(1).unwrap();
        }
    })
}

#[test]
#[ignore = "needs Verilator and Icarus"]
fn signs_long_shifts_zero_divisors_and_stray_addresses_mean_the_same_everywhere() {
    let (verilog, cycles) = corners_with_bench();
    let tools = Tools::on(&verilog);
    tools.icarus().expect_pass(cycles);
    tools.verilator(&[]).expect_pass(cycles);
}

#[test]
#[ignore = "needs Verilator and Icarus"]
fn a_corrupted_design_fails_its_bench() {
    let tools = Tools::on(&corners_with_bench().0.replace("(a + b) >> 1", "(a | b) >> 1"));
    for ran in [tools.icarus(), tools.verilator(&[])] {
        // The first sum with a carry is 1 + 1.
        let failure = "FAIL: cycle 17: wraps_before_it_shifts: expected 0x1, actual 0x0\n";
        assert!(ran.output.starts_with(failure), "{}", ran.output);
        assert!(!ran.succeeded && !ran.output.contains("PASS"));
    }
}

#[test]
#[ignore = "needs Icarus"]
fn a_memory_without_its_reset_fails_the_bench_with_x() {
    let verilog = corners_with_bench().0.replace("words3[word] <= 4'd0;", ";");
    let ran = Tools::on(&verilog).icarus();
    assert!(
        ran.output.starts_with("FAIL: cycle 0: before3: expected 0x0, actual 0xx\n"),
        "{}",
        ran.output
    );
}
