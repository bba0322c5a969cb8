//! Yosys reads the properties, and its solver finds in them what they mean here.

use warpwright_hdl::*;

use super::exported;
use super::tools::Tools;
use crate::Sketch;

/// No assertion can fail in the first cycles after reset.
#[track_caller]
fn holds<P: Ports>(build: fn(&Scope) -> P) -> bool {
    let script = "prep -flatten -top sketch; memory_map; chformal -cover -remove; \
                  sat -seq 6 -prove-asserts -set-assumes -verify";
    let ran = Tools::on(&exported(Sketch(build))).yosys("-formal", script);
    assert!(ran.succeeded || ran.output.contains("proof did fail"), "{}", ran.output);
    ran.succeeded
}

fn requires_small(m: &Scope) -> In {
    let value = m.input("value", 4);
    m.require("is_small").holds(value.lt(5));
    m.assert("stays_small").holds(past(value).lt(5));
    value
}

#[test]
#[ignore = "needs Yosys"]
fn an_input_rule_is_assumed_at_the_top_and_asserted_below() {
    assert!(holds(requires_small));
    assert!(holds(|m| m.instance("child", Sketch(requires_small)).drive(m.input("any", 4) & 3)));
    assert!(!holds(|m| m.instance("child", Sketch(requires_small)).drive(m.input("any", 4))));
}

#[test]
#[ignore = "needs Yosys"]
fn a_rule_for_a_model_is_assumed_at_any_depth() {
    fn child<const MOST: usize>(m: &Scope) {
        let value = m.model_input("value", 4);
        m.model_require("is_small").holds(value.le(5));
        m.lemma("is_no_larger").holds(value.le(MOST));
    }
    assert!(holds(|m| m.instance("child", Sketch(child::<5>))));
    assert!(!holds(|m| m.instance("child", Sketch(child::<4>))));
}

#[test]
#[ignore = "needs Yosys"]
fn a_picked_index_is_any_constant_in_its_range() {
    assert!(holds(|m| m.assert("is_in_range").holds(m.any_index("index", 3).lt(3))));
    assert!(!holds(|m| m.assert("is_never_last").holds(m.any_index("index", 3).lt(2))));
    assert!(holds(|m| m.assert("stays").holds_next(stable(m.any_index("index", 3)))));
}

#[test]
#[ignore = "needs Yosys"]
fn a_property_applies_only_under_its_trigger_and_its_gate() {
    fn child(m: &Scope) -> In {
        let bits = m.input("bits", 2);
        m.assert("high_with_low").given(bits.bit(0)).holds(bits.bit(1));
        bits
    }
    fn gated<const SKIPPED: usize>(m: &Scope) {
        let bits = m.input("bits", 2);
        m.gated_instance("child", Sketch(child), bits.ne(SKIPPED)).drive(bits);
    }
    assert!(holds(gated::<1>));
    assert!(!holds(gated::<2>));
}

/// Keeps its input for a cycle, this many instances further down.
#[derive(PartialEq)]
struct Keeper(usize);

ports! {
    struct KeeperPorts {
        value: In,
        kept: Reg,
    }
}

impl Module for Keeper {
    type Ports = KeeperPorts;

    fn build(&self, m: &Scope) -> KeeperPorts {
        let value = m.input("value", 4);
        if self.0 > 0 {
            let inner = m.instance("inner", Keeper(self.0 - 1));
            inner.value.drive(value);
            return KeeperPorts { value, kept: inner.kept };
        }
        let kept = m.reg("kept", 4);
        kept.next(value);
        KeeperPorts { value, kept }
    }
}

#[test]
#[ignore = "needs Yosys and Verilator"]
fn a_property_can_peek_down_the_hierarchy_and_across_a_link() {
    fn lags<const CYCLES: usize>(m: &Scope) {
        let sent = m.input("sent", 4);
        let [watched, other] = ["watched", "other"].map(|it| m.remote_instance(it, Keeper(1), 2));
        watched.value.send(sent);
        other.value.send(!sent);
        let before = |cycles| (0..cycles).fold(*sent, |value, _| past(value));
        m.assert("arrives").only_in_proofs().holds(watched.value.peek().eq(before(2)));
        m.assert("is_kept").only_in_proofs().holds(watched.kept.peek().eq(before(CYCLES)));
    }
    assert!(holds(lags::<3>));
    assert!(!holds(lags::<2>));
    let tools = Tools::on(&exported(Sketch(lags::<3>)));
    tools.lint(&[]).expect_success();
    tools.lint(&["-DFORMAL"]).expect_success();
}

#[test]
#[ignore = "needs Yosys"]
fn state_for_properties_is_there_only_with_formal() {
    let tools = Tools::on(&exported(Sketch(|m| {
        let value = requires_small(m);
        m.cover("repeats", stable(value));
    })));
    let no_cells = "hierarchy -top sketch; proc; select -assert-none t:$dff t:$assert t:$cover";
    tools.yosys("", no_cells).expect_success();
    let one_each =
        "prep -top sketch; select -assert-count 1 t:$assert; select -assert-count 1 t:$cover";
    tools.yosys("-formal", one_each).expect_success();
}
