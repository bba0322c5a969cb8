//! What is wrong or not supported gets its line, and nothing panics.

use warpwright_hdl::Design;

use super::{Stimulus, file_of, files};
use crate::Assumptions;

fn refusal(text: &str) -> Option<String> {
    let design = Design::build("unit", Stimulus).unwrap().0;
    files(text).and_then(|it| it.bind(&design, Assumptions::Checked)).err().map(|it| it.in_brief())
}

#[test]
fn each_fault_has_its_line_and_cause() {
    let clocked = |property: &str| format!("assert property (@(posedge clk) {property});");
    let bodies = [
        clocked("d"),
        clocked("x[8]"),
        clocked("x[0:3]"),
        clocked("a |->"),
        clocked("a ##[3:1] b"),
        clocked("a ##x b"),
        clocked("a ##5000 b"),
        clocked("(a ##1 b) && c"),
        clocked("(a, x = 1) |=> b"),
        clocked("accept_on (a) b"),
        clocked("s_eventually (a |=> b)"),
        clocked("a |-> disable iff (b) c"),
        clocked("a |-> ##[1:30] b ##30 c"),
        clocked("x == 8'hx0"),
        clocked("$random(x)"),
        clocked("clk"),
        clocked("inner.deep"),
        clocked(&format!("{}a{}", "(".repeat(5000), ")".repeat(5000))),
        clocked(&vec!["a"; 5000].join(" + ")),
        "assert property (a);".into(),
        "assert property (@(negedge clk) a);".into(),
        "always @(posedge clk or posedge a) assert (b);".into(),
        "property p; p; endproperty assert property (@(posedge clk) p);".into(),
        "property p; int v; a; endproperty".into(),
        "assert final (a) else x = 1;".into(),
        "logic v; assert final (v);".into(),
        "logic v = a;".into(),
        "wire v = a; assign v = b;".into(),
        "assign a = b;".into(),
        "wire v = !v;".into(),
        "logic v; always_comb if (a) v = b; assert final (v);".into(),
        "logic v; always @(posedge clk) begin v = a; v <= b; end".into(),
        "logic v; always_comb for (int i = 0; i < x; i++) v = a;".into(),
        "logic v; always_comb for (int i = 0; i < 1; i = i) v = a;".into(),
        "function f(input v); return f(v); endfunction wire v = f(a);".into(),
        "logic [1 << 20:0] v;".into(),
        "typedef struct packed { logic v; } t;".into(),
        "rules again (.*);".into(),
        "`define LOOP `LOOP\n`LOOP".into(),
        "`FORMOL".into(),
        "`ifdef FORMAL".into(),
        "`include \"absent.svh\"".into(),
        "initial #5 $finish;".into(),
        "wire v = a ¬ b;".into(),
    ];
    let binds = [
        "bind unit rules r (.clk);",
        "bind unit rulez r (.*);",
        "bind units rules r (.*);",
        "bind unit rules r (.z(a), .*);",
        "bind unit rules r (.y(x), .*);",
        "bind unit rules #(.N(1)) r (.*);",
        "bind unit.inner rules r (.*);",
        "bind unit rules r (.a(aa), .*);",
        "",
    ];
    let texts = bodies
        .iter()
        .map(|it| file_of(it))
        .chain(binds.map(|it| file_of("").replace("bind unit rules r (.*);", it)));
    let refusals: Vec<_> = texts.map(|it| refusal(&it).unwrap_or_else(|| panic!("{it}"))).collect();
    insta::assert_snapshot!(refusals.join("\n"), @r"
    r.sv:2: unknown name `d`
    r.sv:2: this selects outside [7:0]
    r.sv:2: this range runs against [7:0]
    r.sv:2: expected an expression beside `|->`
    r.sv:2: this range ends before it starts
    r.sv:2: this must be a constant
    r.sv:2: a count of cycles is from 0 to 4096
    r.sv:2: `##` cannot be inside a Boolean expression
    r.sv:2: an action in a sequence is not supported here
    r.sv:2: `accept_on` is not supported here
    r.sv:2: `s_eventually` needs a sequence here, not a property
    r.sv:2: a property has one `disable iff` with a condition, before all else
    r.sv:2: this property has too many states
    r.sv:2: the hardware has no `x` or `z`
    r.sv:2: `$random` is not supported here
    r.sv:2: the clock can only follow `posedge`
    r.sv:2: `unit` has no instance `inner`
    r.sv:2: this property is too long, or nested more than 200 deep
    r.sv:2: this is nested more than 2000 deep
    r.sv:2: this property has no clock
    r.sv:2: this is not the rising edge of the clock
    r.sv:2: this is not the rising edge of the clock
    r.sv:2: this property is too long, or nested more than 200 deep
    r.sv:2: a local variable of a property is not supported here
    r.sv:2: an assignment in an assertion's action is not supported here
    r.sv:2: `v` is read where nothing drives it
    r.sv:2: an initial value must be a constant
    r.sv:2: `v` is driven in more than one place
    r.sv:1: `a` is driven in more than one place
    r.sv:2: `v` depends on itself within one cycle
    r.sv:2: `v` is not assigned on every path of its block
    r.sv:2: a register is assigned to with `<=` or with `=`, but not with both
    r.sv:2: a loop needs bounds that are constants
    r.sv:2: the logic for `unit` has more than 2000000 operations
    r.sv:2: this is nested more than 2000 deep
    r.sv:2: a value has at most 65536 bits
    r.sv:2: `struct` is not supported here
    r.sv:1: this is nested more than 2000 deep
    r.sv:3: macros and included files nest more than 64 deep
    r.sv:2: unknown macro `FORMOL`
    r.sv:2: this condition has no `endif
    r.sv:2: cannot read absent.svh: No such file or directory (os error 2)
    r.sv:2: `#` is not supported here
    r.sv:2: unexpected `¬`
    r.sv:4: the input `rst` is not connected
    r.sv:4: unknown module `rulez`
    r.sv:4: unknown unit `units`
    r.sv:4: unknown port `z`
    r.sv:1: `y` has 5 bits, and its signal in `unit` has 8
    r.sv:4: unknown parameter `N`
    r.sv:4: a `bind` names a unit, and applies to every instance of it
    r.sv:4: `unit` has no signal `aa`
    r.sv:1: no `bind` says which unit these assertions are about
    ");
}

#[test]
fn a_file_with_any_token_left_out_or_doubled_is_read_or_refused() {
    let text = file_of(&format!(
        "{}\nassert property (@(posedge clk) a ##[1:2] b[*2] |=> s_eventually c);",
        super::logic::HELPERS
    ));
    let (words, mut random, mut refused) = (
        Vec::from_iter(text.split_inclusive([' ', '(', ')', '[', ']', ';', ':'])),
        fastrand::Rng::with_seed(3),
        0,
    );
    for _ in 0..1500 {
        let (mut changed, at) = (words.clone(), random.usize(..words.len()));
        match random.u8(..3) {
            0 => _ = changed.remove(at),
            1 => changed[at] = words[random.usize(..words.len())],
            _ => changed.truncate(at),
        }
        if let Some(refusal) = refusal(&changed.concat()) {
            assert!(refusal.starts_with("r.sv:"), "{refusal}");
            refused += 1;
        }
    }
    assert!(refused > 1000, "{refused}");
}
