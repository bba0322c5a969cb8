//! The same assertions in Verilator, on random traces.

use std::collections::BTreeSet;
use std::process::Command;

use fastrand::Rng;

use super::temporal::Sequence;
use super::{HEADER, Inputs, failures, random_trace};

fn expression(random: &mut Rng, depth: usize) -> String {
    let leaves = "a b x y x[6:2] x[y[2:0]] x[y[1:0]+:3] $signed(x) $signed(y) 3 4'sb1011 8'hc3 40'd77 $past(x) $past(y,2)";
    let binary = "+ - * & | ^ ~^ << >> >>> < <= > >= == != && ||";
    let (choice, index) = (random.u8(..8), random.usize(..1000));
    let one_of = |all: &'static str| all.split(' ').cycle().nth(index).unwrap();
    let mut inner = || expression(random, depth - 1);
    match choice {
        _ if depth == 0 => one_of(leaves).into(),
        0 => format!(
            "{}({})",
            one_of("~ - ! & | ^ $signed $unsigned $countones $onehot $onehot0 6' 12'"),
            inner()
        ),
        1 => format!("({} ? {} : {})", inner(), inner(), inner()),
        2 => format!("{{y, 7'({})}}", inner()),
        _ => format!("({} {} {})", inner(), one_of(binary), inner()),
    }
}

/// For each property: the cycles in which Verilator sees it fail.
fn in_verilator(helpers: &str, properties: &[String], trace: &[Inputs]) -> Vec<Vec<usize>> {
    let assertion = |(at, it): (usize, &String)| {
        format!("{it} else $display(\"failed {at} %0d\", $time / 10 - 2);\n")
    };
    let assertions: String = properties.iter().enumerate().map(assertion).collect();
    let cycle =
        |[a, b, c, x, y]: &Inputs| format!("step({{1'd{a}, 1'd{b}, 1'd{c}, 8'd{x}, 5'd{y}}});\n");
    let cycles: String = trace.iter().map(cycle).collect();
    let text = format!(
        "{HEADER}\n{helpers}\n{assertions}endmodule
        module unit;
            logic clk = 0, rst = 1, a = 0, b = 0, c = 0; logic [7:0] x = 0; logic [4:0] y = 0;
            task step(input [15:0] all); {{a, b, c, x, y}} = all; #5 clk = 1; #5 clk = 0; endtask
            initial begin step(0); step(0); rst = 0; {cycles} rst = 1; step(0); $finish; end
        endmodule
        bind unit rules r (.*);"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("unit.sv"), text).unwrap();
    let script = "verilator-current --binary --assert -DFORMAL -Wno-fatal -Wno-lint -Wno-style -O0 -CFLAGS -O0 -j 2 --top unit unit.sv >&2 && obj_dir/Vunit";
    let output = Command::new("sh").args(["-c", script]).current_dir(&folder).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    let mut cycles = vec![BTreeSet::new(); properties.len()];
    for (property, cycle) in
        printed.lines().filter_map(|it| it.strip_prefix("failed ")?.split_once(' '))
    {
        cycles[property.parse::<usize>().unwrap()].insert(cycle.parse().unwrap());
    }
    cycles.into_iter().map(Vec::from_iter).collect()
}

#[test]
#[ignore = "needs a current Verilator"]
fn verilator_sees_the_same_failures_in_the_same_cycles() {
    let (mut random, mut properties) = (Rng::with_seed(4), Vec::new());
    for _ in 0..150 {
        properties.push(format!(
            "(({} + 9'd0) >> {}) & 1",
            expression(&mut random, 3),
            random.u8(..9)
        ));
    }
    for _ in 0..80 {
        let [first, second] = [(); 2].map(|()| Sequence::random(&mut random, 1, &[]).text());
        // Verilator misses matches of a range of delays in an antecedent.
        if !first.contains("##[") {
            properties.push(format!("{first} {} {second}", ["|->", "|=>"][random.usize(..2)]));
        }
    }
    let sampled = [
        "$rose(a) |=> $fell(b)",
        "$stable(y[1:0]) |-> $changed(c)",
        "$past(a, 3) |-> b",
        "a ##1 b ##2 c |-> ##[1:3] !a",
    ];
    properties.extend(sampled.map(String::from));
    let clocked = |(at, it): (usize, &String)| {
        let disable = if at % 4 == 3 { "rst || y == 7" } else { "rst" };
        format!("assert property (@(posedge clk) disable iff ({disable}) {it})")
    };
    let properties: Vec<_> = properties.iter().enumerate().map(clocked).collect();
    let trace = [(); 4].map(|()| random_trace(&mut random, 100)).concat();
    let ours = failures(&(properties.join(";\n") + ";"), &trace);
    // Verilator stops at an assertion of the helper logic that fails.
    let theirs = in_verilator(super::logic::HELPERS, &properties, &trace);
    let differing = properties
        .iter()
        .zip(ours.iter().zip(&theirs))
        .filter(|(_, (ours, theirs))| ours != theirs);
    assert_eq!(Vec::from_iter(differing.map(|it| it.0)), Vec::<&String>::new());
    assert!(ours.iter().filter(|it| (1..trace.len()).contains(&it.len())).count() > 100);
}
