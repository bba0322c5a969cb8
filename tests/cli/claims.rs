//! The verdicts of `prove`, `mutate` and `export` are true of the hardware that runs.

use std::collections::BTreeSet;

use insta::assert_snapshot;

use super::*;

/// Two lines.
const HEAD: &str = "module a #(parameter N = 4) (input clk, input rst, input [N-1:0] request,\n\
    input [N-1:0] launch, input [5*N-1:0] block_slot, input accept, output [N-1:0] grant);\n";
const LOWEST: &str = "assign grant = request & -request;";

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

fn properties(finished: &Finished) -> Vec<Value> {
    finished.json()["properties"].as_array().unwrap().clone()
}

/// With `a.sv`, which has `body` from its third line.
fn with_arbiter(body: &str) -> Folder {
    let folder = Folder::new();
    std::fs::write(folder.path("a.sv"), format!("{HEAD}{body}\nendmodule\n")).unwrap();
    folder
}

impl Folder {
    fn on_arbiter(&self, command: &str) -> Finished {
        self.command(&format!("{command} --chip tiny --arbiter a.sv"))
    }

    /// What `prove` says of the user's statements, and what it refutes of the contract.
    fn verdicts(&self) -> String {
        let row = |it: &Value| match text(it, "result") {
            _ if !text(it, "source").contains(".rs:") => {
                Some(["source", "name", "result"].map(|key| text(it, key)).join(" "))
            }
            "refuted" => Some(format!("{} refuted {}", text(it, "name"), text(it, "detail"))),
            _ => None,
        };
        let properties = properties(&self.on_arbiter("prove --json"));
        properties.iter().filter_map(row).collect::<Vec<_>>().join("\n")
    }

    fn checked_run(&self, options: &str) -> Finished {
        let options = format!("--chip tiny --arbiter a.sv --check {options}");
        self.run_file(&example("vecadd"), &options)
    }
}

#[test]
fn prove_decides_the_properties_that_export_writes() {
    let folder = Folder::new();
    let proved = properties(&folder.command("prove --chip tiny --timeout 0s --json"));
    let composites = ["hw_context", "front_end", "partition", "sm", "chip"];
    let mut only_proved = Vec::new();
    for unit in warpwright_rtl::UNITS.iter().filter(|unit| !composites.contains(unit)) {
        assert_eq!(folder.command(&format!("export {unit} --chip tiny -o u.v")).code, 0);
        let verilog = std::fs::read_to_string(folder.path("u.v")).unwrap();
        let label = |line: &str| {
            let before = line.split_once(": assert (").or(line.split_once(": cover ("))?.0;
            Some(before.rsplit(' ').next()?.trim_end_matches("_2").to_owned())
        };
        // A policy inside the unit is a module of its own, and is proved by itself.
        let exported: BTreeSet<_> =
            verilog.lines().take_while(|&it| it != "endmodule").filter_map(label).collect();
        let size = &proved.iter().find(|it| it["unit"] == *unit).unwrap()["size"];
        let own = proved.iter().filter(|it| it["unit"] == *unit && it["size"] == *size);
        let mut names: BTreeSet<_> = own.map(|it| text(it, "name").to_owned()).collect();
        names.retain(|name| {
            !name.contains('.') && !verilog.contains(&format!("can break it: {name}\n"))
        });
        assert!(names.is_superset(&exported), "{unit}: {names:?} {exported:?}");
        only_proved.extend(names.difference(&exported).map(|name| format!("{unit}.{name}")));
    }
    // These are about ports that a stand-in policy has, and the default policy lacks.
    insta::assert_snapshot!(only_proved.join("\n"), @r"
    queue_arbiter.gives_the_policy_the_elapsed_cycles
    queue_arbiter.times_the_policy_edges
    grid_scheduler.gives_the_policy_the_elapsed_cycles
    grid_scheduler.times_the_policy_edges
    block_dispatcher.counts_the_finished_blocks
    block_dispatcher.gives_the_policy_the_elapsed_cycles
    block_dispatcher.times_the_policy_edges
    runlist.gives_the_policy_the_elapsed_cycles
    runlist.the_alarm_rings_on_time
    runlist.times_the_alarm
    runlist.times_the_policy_edges
    preemption_control.gives_the_ages_the_elapsed_cycles
    preemption_control.gives_the_policy_the_elapsed_cycles
    preemption_control.the_alarm_rings_on_time
    preemption_control.times_the_ages_edges
    preemption_control.times_the_alarm
    preemption_control.times_the_policy_edges
    ");
    let queues = proved.iter().find(|it| it["unit"] == "hw_queue").unwrap();
    assert_eq!(text(queues, "size"), "4 queues of 4");
}

#[test]
fn a_bounded_verdict_names_its_restrictions_and_fails_strict() {
    let folder = Folder::new();
    let finished = folder
        .command("prove sm --policy preemption=drain --depth 2 --timeout 20s --strict --json");
    assert_eq!(finished.code, 1);
    let bounded = properties(&finished).into_iter().find(|it| it["result"] == "bounded").unwrap();
    assert!(
        text(&bounded, "detail").starts_with("for the first 2 cycles only, in restricted runs")
    );
    assert!(bounded["applies_within_bound"].is_boolean(), "{bounded}");
    let restrictions = bounded["restrictions"].as_array().unwrap();
    assert!(restrictions.contains(&"a_restored_image_is_empty".into()), "{bounded}");
    assert_eq!(folder.command("export sm --chip tiny -o sm.v").code, 0);
    let verilog = std::fs::read_to_string(folder.path("sm.v")).unwrap();
    assert!(restrictions.iter().all(|it| !verilog.contains(it.as_str().unwrap())));
}

#[test]
#[ignore = "needs Yosys"]
fn a_guarded_statement_is_proved_and_checked_at_its_own_line() {
    let folder = with_arbiter(&format!(
        "{LOWEST}\n`ifndef SYNTHESIS\nalways @* wrong: assert (!grant[1]);\n`endif\n\
         `ifdef FORMAL\nreg [N-1:0] before_now = 0;\n\
         always @(posedge clk) begin\nbefore_now <= grant;\n// assert (0);\n\n\
         assert (before_now ==\n$past(grant));\nif (request[0])\ncover (request[1]);\n\
         cover (grant == 3);\nend\n`include \"rules.vh\"\n`RULE(grant != 5)\n`endif\n\
         // synthesis translate_off\nalways @* grant_was_requested: assert (grant <= request);\n\
         // synthesis translate_on\nendmodule\n\
         `ifndef SYNTHESIS\nmodule bench; a it (); initial begin @(posedge it.clk); $finish; end\n\
         `else\nmodule nothing;\n`endif"
    ));
    let rules = "`define RULE(rule) always @* assert (rule);\n\nalways @* assert (grant != 2);\n";
    std::fs::write(folder.path("rules.vh"), rules).unwrap();
    assert_snapshot!(folder.verdicts(), @r"
    rules.vh:3 assertion_on_line_3 refuted
    a.sv:5 wrong refuted
    a.sv:13 assertion_on_line_13 proved
    a.sv:16 cover_on_line_16 covered
    a.sv:17 cover_on_line_17 unreachable
    a.sv:20 assertion_on_line_20 proved
    a.sv:23 grant_was_requested_ proved
    ");
    let run = folder.checked_run("");
    assert!(run.code == 1 && run.stderr.contains("(rules.vh:3) fails"), "{}", run.stderr);
    assert_eq!(folder.run_file(&example("vecadd"), "--chip tiny --arbiter a.sv").code, 0);
}

#[test]
#[ignore = "needs Yosys"]
fn an_assertion_is_about_the_logic_that_runs_even_if_formal_changes_that() {
    let differing = |formal: &str| {
        with_arbiter(&format!(
            "`ifdef FORMAL\nassign grant = {formal};\nalways @* low: assert (!grant[1]);\n\
             `else\n{LOWEST}\n`endif"
        ))
    };
    assert_eq!(differing("request & {N{accept}} & 1").verdicts(), "a.sv:5 low refuted");
    assert_eq!(differing("request + 1 - request").verdicts(), "a.sv:5 low refuted");
    assert!(differing("0").verdicts().contains("assertions_see_the_logic_that_runs refuted"));
}

#[test]
#[ignore = "needs Yosys"]
fn no_assertion_is_proved_of_a_signal_that_the_hardware_does_not_have() {
    let guarded = |formal: &str, otherwise: &str, after: &str| {
        with_arbiter(&format!(
            "{LOWEST}\n`ifdef FORMAL\n{formal}\n`else\n{otherwise}\n`endif\n{after}"
        ))
    };
    let counter = "sub s (clk);\nendmodule\nmodule sub (input clk);\n\
        reg [1:0] c = 0; always @(posedge clk) c <= c + 1;";
    let sized =
        "reg [W-1:0] c; always @(posedge clk) c <= rst ? 0 : c + 1; always @* assert (c < 4);";
    for (folder, cause) in [
        (guarded("always @* assert (s.c != 3);", "", counter), "`s.c` is used but never driven"),
        (guarded("always @* assert (typo <= 2);", "", ""), "`typo` is used but never driven"),
        (guarded("localparam W = 2;", "localparam W = 3;", sized), "`c` has 3 bits, but 2"),
    ] {
        let Finished { code, stderr, .. } = folder.on_arbiter("prove");
        assert!(code == 2 && stderr.contains(cause), "{stderr}");
    }
    let tied = guarded("wire bug = 0;", "wire bug = request[1];", "always @* assert (!bug);");
    assert!(tied.verdicts().contains("assertions_see_the_logic_that_runs refuted"));
}

#[test]
#[ignore = "needs Yosys"]
fn a_macros_statement_is_named_if_it_is_left_out_and_fails_strict() {
    let folder = with_arbiter(&format!(
        "{LOWEST}\n`define CHECK(it) always @* assert (it);\n`define NEVER(it) `CHECK(!(it))\n\
         `NEVER(\ngrant == 3)\n`ifdef MINE\n`NEVER(grant[1])\n`endif\n\
         `define RULES \"rules.vh\"\n`include `RULES"
    ));
    let rules = "`ifdef FORMAL\n(* anyconst *) reg k;\ninitial assume (!k);\nalways @* assert (!k);\n`endif\n";
    std::fs::write(folder.path("rules.vh"), rules).unwrap();
    assert!(folder.verdicts().contains("rules.vh:4 assertion_on_line_4 proved"));
    for (command, status) in [("prove --strict", 1), ("export arbiter -o e.v", 0)] {
        let Finished { code, stderr, .. } = folder.on_arbiter(command);
        assert!(code == status && stderr.contains("checked: `NEVER` at a.sv:9. "), "{stderr}");
    }
}

#[test]
#[ignore = "needs Yosys"]
fn a_statement_that_cannot_be_checked_is_refused_or_named() {
    let concurrent = "assert property (@(posedge clk) accept_on (accept) request[1]);";
    let folder = with_arbiter(&format!("{LOWEST}\n`ifdef FORMAL\n{concurrent}\n`endif"));
    for command in ["prove", "mutate"] {
        let Finished { code, stderr, .. } = folder.on_arbiter(command);
        assert!(code == 2 && stderr.contains("--> a.sv:5:1"), "{stderr}");
    }
    let Finished { code, stderr, .. } = folder.checked_run("");
    assert!(code == 0 && stderr.contains("are not checked: a.sv:5"), "{stderr}");

    let folder = with_arbiter(&format!("{LOWEST}\n`ifdef MINE\nalways @* assert (0);\n`endif"));
    let Finished { code, stderr, .. } = folder.on_arbiter("prove");
    assert!(code == 0 && stderr.contains("not checked: `assert` at a.sv:5"), "{stderr}");
    for refused in ["always @(posedge accept) assert (grant[0]);", "initial assert (grant == 0);"] {
        let Finished { code, stderr, .. } =
            with_arbiter(&format!("{LOWEST}\n{refused}")).on_arbiter("prove");
        assert!(code == 2 && stderr.contains("--> a.sv:4:"), "{stderr}");
    }
}

#[test]
#[ignore = "needs Yosys"]
fn an_assumption_narrows_the_users_claims_only_and_a_run_must_keep_it() {
    let folder = with_arbiter(
        "assign grant = request[1] ? 3 : request & -request;\n\
         always @* begin\nassume (!request[1]);\nassert (!grant[1]);\ncover (grant[1]);\nend",
    );
    assert_snapshot!(folder.verdicts(), @r"
    a.sv:5 assumption_on_line_5 assumed
    a.sv:6 assertion_on_line_6 proved
    a.sv:7 cover_on_line_7 unreachable
    grant_was_requested refuted in cycle 1
    one_grant_if_any_request refuted in cycle 1
    ");
    let all = properties(&folder.on_arbiter("prove --json"));
    assert_eq!(all[1]["restrictions"], serde_json::json!(["assumption_on_line_5"]));

    let folder = with_arbiter(&format!("{LOWEST}\nalways @* assume (!request[1]);"));
    let run = folder.checked_run("");
    assert!(
        run.code == 1 && run.stderr.contains("assumption_on_line_4` (a.sv:4)"),
        "{}",
        run.stderr
    );
    let folder = with_arbiter(&format!("{LOWEST}\nalways @* begin assume (0); assert (0); end"));
    assert!(folder.verdicts().ends_with("assertion_on_line_4 vacuous"));

    let folder = with_arbiter(&format!(
        "{LOWEST}\n`ifdef FORMAL\n(* anyconst *) reg [3:0] slot;\ninitial assume (rst);\n\
         always @* begin\nassume (slot < N);\nassert (request[slot] || !grant[slot]);\n\
         assert (slot != N - 1);\nend\n`endif"
    ));
    assert_snapshot!(folder.verdicts(), @r"
    a.sv:6 assumption_on_line_6 assumed
    a.sv:8 assumption_on_line_8 assumed
    a.sv:9 assertion_on_line_9 proved
    a.sv:10 assertion_on_line_10 refuted
    ");
}

#[test]
#[ignore = "needs Yosys"]
fn an_arbiter_may_rely_on_its_clocking_and_gate_its_grant_with_accept() {
    let folder = with_arbiter(
        "assign grant = accept ? request & -request : 0;\nreg [7:0] idle;\n\
         always @(posedge clk or posedge rst) if (rst) idle <= 0; else begin\n\
         if (request == 0 && launch == 0) idle <= idle + 1;\nassert (idle == 0);\nend\n\
         always @* assert (request != 0 || launch != 0);",
    );
    assert_snapshot!(folder.verdicts(), @r"
    a.sv:7 assertion_on_line_7 proved
    a.sv:9 assertion_on_line_9 proved
    ");
    for finished in [folder.checked_run("--preempt-every 300"), folder.on_arbiter("fuzz --cases 4")]
    {
        assert_eq!(finished.code, 0, "{}{}", finished.stdout, finished.stderr);
    }
    let withholds = with_arbiter("assign grant = accept ? 0 : request & -request;");
    assert_eq!(withholds.verdicts(), "one_grant_if_any_request refuted in cycle 1");
}

#[test]
#[ignore = "needs Yosys"]
fn an_undefined_value_is_zero_in_a_run_and_anything_in_a_proof() {
    let memory = "reg [N-1:0] m [1:4]; always @(posedge clk) m[1 + block_slot[1:0]] <= 0;";
    let initial = "integer i; initial for (i = 1; i < 5; i = i + 1) m[i] = 0;";
    for noise in [
        "wire [N-1:0] noise = 'x;",
        "wire [N-1:0] noise = launch[0] ? 'z : 0;",
        "wire [N-1:0] noise = (request & 0) / launch;",
        "wire [N-1:0] noise = (request & 0) % launch;",
        "wire [3:0] zeros = {4{launch[0] && launch[1]}}; wire noise = zeros[request];",
        &format!("{memory} {initial} wire [N-1:0] noise = m[request];"),
        &format!("{memory} wire [N-1:0] noise = m[1 + request[1:0]];"),
        "reg [N-1:0] noise; always @(posedge clk) noise <= noise;",
        "reg p, q, noise; always @(posedge clk) begin p <= !p; q <= !q; noise <= p ^ q; end",
        "reg noise; always @* (* full_case *) case (launch[0]) 0: noise = 0; endcase",
    ] {
        let folder = with_arbiter(&format!("{noise}\nassign grant = request & -request | noise;"));
        let verdicts = folder.verdicts();
        let first = verdicts.lines().next().unwrap_or_default();
        assert!(first.ends_with(", if an undefined value is not zero"), "{noise}: {verdicts}");
        let run = folder.checked_run("");
        assert_eq!(run.code, 0, "{noise}: {}", run.stderr);
    }
    // Any first value of this pointer will do, and the `x` is never chosen.
    let harmless = with_arbiter(
        "reg [1:0] from; always @(posedge clk) from <= from + 1;\n\
         wire [N-1:0] high = request >> from << from, pool = |high ? high : |request ? request : 'x;\n\
         assign grant = |request ? pool & -pool : 0;",
    );
    assert_eq!(harmless.verdicts(), "");
    assert_eq!(harmless.on_arbiter("prove partition --depth 2 --timeout 5s").code, 0);
}

#[test]
#[ignore = "needs Yosys"]
fn a_run_ignores_a_hint_on_a_case_as_a_simulator_does_and_a_proof_allows_for_it() {
    for (before, after) in [("(* full_case *)", ""), ("", "// synopsys full_case"), ("unique", "")]
    {
        let folder = with_arbiter(&format!(
            "reg [N-1:0] pick; assign grant = pick;\nalways @* begin pick = request & -request;\n\
             {before} case (request) {after}\n1: pick = 1;\nendcase end"
        ));
        assert_eq!(folder.checked_run("").code, 0, "{before}{after}");
        assert!(folder.verdicts().contains("grant_was_requested refuted"), "{before}{after}");
    }
}

#[test]
#[ignore = "needs Yosys"]
fn a_loops_variable_is_no_register_and_a_counter_hides_no_starvation() {
    let folder = with_arbiter(
        "reg [31:0] tick; reg [N-1:0] seen; integer i;\n\
         wire [N-1:0] rest = request & ~(tick[31] ? seen & 2 : 0), pool = |rest ? rest : request;\n\
         assign grant = pool & -pool;\n\
         always @(posedge clk) if (rst) {tick, seen} <= 0; else begin tick <= tick + 1;\n\
         if (accept) for (i = 0; i < N; i = i + 1) if (grant[i]) seen[i] <= 1; end",
    );
    let finished = folder.on_arbiter("prove --json");
    assert_eq!((&*finished.stderr, text(&properties(&finished)[2], "result")), ("", "starves"));
}

#[test]
#[ignore = "needs Yosys"]
fn mutate_scores_no_refuted_arbiter_and_calls_only_what_is_proved_equivalent() {
    // The second is wrong only with more slots than its mutants have.
    for wrong in ["request == 3", "request[N-1] && N > 3"] {
        let folder = with_arbiter(&format!("assign grant = {wrong} ? 3 : request & -request;"));
        let finished = folder.on_arbiter("mutate --json");
        assert_eq!((finished.code, &finished.json()["mutants"]), (1, &0.into()));
        assert!(finished.stderr.contains("refuted: `arbiter."), "{}", finished.stderr);
    }
    let folder = with_arbiter(
        "reg [39:0] tick;\nalways @(posedge clk) tick <= rst ? 0 : tick + 1;\n\
         wire [N-1:0] pool = tick[39] && |request[N-1:1] ? request & ~1 : request;\n\
         assign grant = pool & -pool;",
    );
    let score = folder.on_arbiter("mutate --json --timeout 1s").json();
    assert_eq!(score["equivalent"], score["proved_equivalent"]);
    let survivors = score["survivors"].as_array().unwrap();
    assert!(survivors.iter().all(|it| !text(it, "source").starts_with("src/")), "{survivors:?}");
    let late = survivors.iter().find(|it| it["fault"] == "a write to `tick` is dropped").unwrap();
    assert_eq!(
        [&late["source"], &late["changes_behaviour"]],
        [&Value::from("a.sv:4"), &false.into()]
    );
}
