//! What the Verilog looks like.

use insta::assert_snapshot;
use warpwright_hdl::*;

use super::exported;
use crate::Sketch;

states! {
    enum Phase { Idle, Filling, CoolingDown }
}

#[derive(PartialEq)]
struct Tally;

ports! {
    struct TallyPorts {
        bucket: In,
        count: Bits,
    }
}

impl Module for Tally {
    type Ports = TallyPorts;

    fn build(&self, m: &Scope) -> TallyPorts {
        let (bucket, stop) = (m.input("bucket", 2), m.model_input("stop", 1));
        let (phase, counts) = (m.reg("phase", Phase::SHAPE), m.mem("counts", 3, 8));
        let (count, timer) = (m.reg_init("count", 8, 7), m.timer(4));
        let filling = m.name("filling", phase.eq(Phase::Filling));
        when(filling & stop, || {
            phase.next(Phase::CoolingDown);
            timer.load(9);
        })
        .else_when(filling, || counts.write(bucket, counts.read(bucket) + 1))
        .else_when(timer.expired(), || phase.next(Phase::Filling));
        count.next(counts.latest(0));

        let watched = m.any_index("watched", 3);
        m.require("names_a_bucket").holds(bucket.lt(3));
        m.model_require("stops_once").given(stop).holds_next(!stop);
        m.assert("only_filling_counts").given(!filling).holds_next(stable(counts.read(watched)));
        m.assert("fills_again").given(phase.eq(Phase::Idle)).holds_eventually(filling);
        m.cover("cools_down", phase.eq(Phase::CoolingDown));
        TallyPorts { bucket, count: m.output("count", count) }
    }
}

/// So that editing this file does not change a snapshot.
fn without_line_numbers(verilog: &str) -> String {
    let lines = verilog.lines().map(|line| match line.split_once("// from text.rs:") {
        Some((code, _)) => format!("{code}// from text.rs:LINE"),
        None => line.into(),
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_module_keeps_its_names_enums_and_when_tree_and_fences_off_its_properties() {
    assert_snapshot!(without_line_numbers(&exported(Tally)));
}

#[test]
fn instances_have_gates_links_and_their_model_ports_at_the_top() {
    let verilog = exported(Sketch(|m| {
        let (go, data) = (m.input("go", 1), m.input("data", 8));
        let far = m.remote_instance("far", Tally, 100);
        when(go, || far.bucket.send(data.slice(0, 2)));
        let slow = m.gated_instance(
            "slow",
            Sketch(|m| vec![m.output("was", past(m.model_input("sensor", 8)))]),
            go,
        );
        m.output("total", far.count + slow[0]);
    }));
    let is_wanted = |module: &&str| !module.contains("module tally");
    let modules: Vec<_> = verilog.split_inclusive("endmodule\n").filter(is_wanted).collect();
    assert_snapshot!(modules.concat());
}

#[test]
fn a_comment_names_no_folder_even_for_a_line_in_the_standard_library() {
    // Called through `map`, the builder sees a line of the compiler's own sources.
    let verilog = exported(Sketch(|m| {
        let shared = [*m.input("a", 8)].map(Bits::count_ones)[0];
        m.output("b", shared * shared);
    }));
    let comment = verilog.lines().find_map(|line| line.split_once("// from ")).unwrap().1;
    assert!(comment.starts_with("function.rs:"), "{comment}");
}
