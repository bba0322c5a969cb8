//! Any name gives a legal identifier, distinct from the rest.

use insta::assert_snapshot;
use warpwright_hdl::*;

use super::tools::Tools;
use super::{exported, run_at_random, with_bench};
use crate::Sketch;

/// Keywords, characters that Verilog lacks, and names that the exporter or its bench would use.
const AWKWARD: &str = "dist|logic|priority|module|reg|process|bool|goto|queue|a b|a[0]|a_b|a_b_2|a.b|\
    größe|grüße|9lives||$finish|`define|x\ny|*/ \"%d\\|clk|rst|clk_en|unused|word|t1|fn_i|drive|cycle|\
    slots|check|sketch|sketch_tb|Idle|IDLE";

states! {
    enum Mode { Idle, Größe }
}

/// Its type's name is a keyword.
#[derive(PartialEq)]
struct Table(&'static str);

impl Module for Table {
    type Ports = ();

    fn build(&self, m: &Scope) {
        let (count, words) = (m.reg(self.0, 4), m.mem(self.0, 2, 4));
        let mode = m.reg("mode", Mode::SHAPE);
        mode.next(mux(count.count_ones().eq(2), Mode::Idle, Mode::Größe));
        when(mode.eq(Mode::Größe), || words.write(count, count));
        count.next(count + words.read(1) + 1);
        m.model_output(self.0, count);
        m.assert(self.0).holds(mode.ne(Mode::Idle) | count.any());
    }
}

fn awkward(m: &Scope) -> Vec<In> {
    let inputs: Vec<_> = AWKWARD.split('|').map(|name| m.input(name, 3)).collect();
    for (name, &input) in AWKWARD.split('|').zip(&inputs) {
        m.output(name, input);
        m.instance(name, Table(name));
    }
    inputs
}

fn declared<'a>(verilog: &'a str, keyword: &str) -> Vec<&'a str> {
    let lines = verilog.lines().map(str::trim).filter(|line| line.starts_with(keyword));
    lines.filter_map(|line| line.trim_end_matches([',', '(', ' ']).rsplit(' ').next()).collect()
}

#[test]
fn awkward_names_become_legal_and_stay_distinct() {
    let verilog =
        exported(Sketch(|m| AWKWARD.split('|').map(|name| m.input(name, 3)).collect::<Vec<_>>()));
    assert_snapshot!(declared(&verilog, "input").join(" "), @"clk rst dist_ logic_ priority_ module_ reg_ process_ bool_ goto_ queue_ a_b a_0_ a_b_2 a_b_2_2 a_b_3 gr__e gr__e_2 _9lives _ _finish _define x_y _____d_ clk_2 rst_2 clk_en_2 unused word t1 fn_i_2 drive cycle slots check sketch_2 sketch_tb Idle IDLE");
}

#[test]
fn unequal_modules_of_one_type_get_a_name_each_and_equal_ones_share() {
    let verilog = exported(Sketch(|m| {
        for (name, kind) in [("a", "x"), ("b", "y"), ("c", "x")] {
            m.instance(name, Table(kind));
        }
    }));
    assert_eq!(declared(&verilog, "module"), ["sketch", "table_2", "table_"]);
    assert_eq!(declared(&verilog, "table_ "), ["a", "c"]);
}

#[test]
#[ignore = "needs Verilator, Icarus and Yosys"]
fn every_tool_takes_awkward_names() {
    let (design, inputs) = Design::build("*/ top\n", Sketch(awkward)).unwrap();
    let (verilog, cycles) = with_bench(&design, "sketch", |it| run_at_random(it, &inputs));
    let tools = Tools::on(&verilog);
    tools.lint(&["-DSYNTHESIS"]).expect_success();
    tools.lint(&["-DFORMAL", "--timing"]).expect_success();
    tools.icarus().expect_pass(cycles);
    tools.yosys("-formal", "prep -top sketch").expect_success();
}
