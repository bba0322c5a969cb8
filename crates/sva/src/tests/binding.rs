//! Signals under a unit, through each way of instantiating one.

use warpwright_hdl::sim::{Engine, Options, Simulator};
use warpwright_hdl::{Bits, Design, Module, Scope, when};

use super::files;
use crate::Assumptions;

/// Counts from 3 to 20, and stays there.
#[derive(PartialEq)]
struct Counter;

impl Module for Counter {
    type Ports = Bits;

    fn build(&self, m: &Scope) -> Bits {
        let count = m.reg_init("count", 70, 3);
        when(count.lt(20), || count.next(m.name("next", count + 1)));
        m.mem("seen", 2, 8).write(count.bit(0), count.resize(8));
        m.output("count", count)
    }
}

#[derive(PartialEq)]
struct Middle;

impl Module for Middle {
    type Ports = ();

    fn build(&self, m: &Scope) {
        m.registered_instance("inner1", Counter);
    }
}

#[derive(PartialEq)]
struct Top;

impl Module for Top {
    type Ports = ();

    fn build(&self, m: &Scope) {
        m.instance("inner0", Counter);
        m.remote_instance("far", Middle, 5);
        m.registered_instance("near", Middle);
    }
}

fn failure(unit: &str, connections: &str, property: &str) -> Option<String> {
    let text = format!(
        "module rules (input clk, rst, input [69:0] p, q);\nit: assert property (@(posedge clk) {property});\nendmodule\n\
         bind {unit} rules r (.clk, .rst, {connections});"
    );
    let design = files(&text)
        .unwrap()
        .bind(&Design::build("unit", Top).unwrap().0, Assumptions::Checked)
        .unwrap();
    let [jit, reference] = [Engine::Jit, Engine::Reference].map(|engine| {
        let mut options = Options::default();
        options.engine = engine;
        let mut simulator = Simulator::new(&design, &options);
        simulator.run(60).and_then(|()| simulator.check_liveness(59)).err().map(|it| it.to_string())
    });
    assert_eq!(jit, reference);
    jit
}

#[test]
fn signals_from_every_depth_are_in_step_and_a_failure_has_the_units_own_cycle() {
    for path in ["inner0", "near.inner1", "far.inner1", "unit.far.inner1"] {
        let connections = format!(".p(inner0.count), .q({path}.next)");
        assert_eq!(
            failure("unit", &connections, "q == p + 1 && $past(q) <= q && $past(p) >= 3"),
            None,
            "{path}"
        );
        assert_eq!(
            failure("unit", &connections, "q != 11").unwrap(),
            "`unit.r.it` (r.sv:2) fails in cycle 7"
        );
        assert_eq!(
            failure("unit", &connections, "$past(rst) |-> p == 4").unwrap(),
            "`unit.r.it` (r.sv:2) fails in cycle 0"
        );
        assert_eq!(
            failure(
                "unit",
                &connections,
                &format!("p > 5 |-> {path}.seen[!p[0]] inside {{p - 1, 19}}")
            ),
            None
        );
    }
}

#[test]
fn a_wait_that_outlasts_the_run_fails_at_its_end() {
    let waits_for = |count| {
        failure("inner", ".p(count), .q(next)", &format!("p == 5 |-> s_eventually p == {count}"))
    };
    assert_eq!(waits_for(20), None);
    assert!(waits_for(21).unwrap().ends_with(
        "inner0.r.it` (r.sv:2) fails in cycle 59, since the run ends while it still waits"
    ));
}
