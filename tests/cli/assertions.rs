//! `--props`: the user's own assertions, in every command that builds hardware.

use insta::assert_snapshot;

use super::*;

const RULES: &str = "only_requesters: assert property ((grant & ~request) == 0);\n\
    never_twice: assert property (grant[0] |=> !grant[0]);\n\
    both_ask: cover property (request[0] && request[1]);";

/// With `r.sv`, which is bound to the arbiter and has `body` from its third line.
fn with_rules(body: &str) -> Folder {
    let folder = Folder::new();
    let head = "module r #(N = 1) (input clk, rst, accept, input [N-1:0] request, grant);\n\
        default clocking @(posedge clk); endclocking default disable iff (rst);";
    folder.write("r.sv", &format!("{head}\n{body}\nendmodule\nbind arbiter r rules (.*);\n"));
    folder
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

/// `keys` of each row of the report's `properties` that `is_wanted`.
fn rows(report: &Value, keys: &[&str], is_wanted: impl Fn(&Value) -> bool) -> String {
    let row =
        |it: &Value| Vec::from_iter(keys.iter().map(|key| it[key].as_str().unwrap())).join(" ");
    Vec::from_iter(list(&report["properties"]).filter(|it| is_wanted(it)).map(row)).join("\n")
}

fn of_the_user(report: &Value) -> String {
    let is_users = |it: &Value| !it["source"].as_str().unwrap().contains(".rs:");
    rows(report, &["source", "name", "result"], is_users)
}

impl Folder {
    fn with_props(&self, command: &str) -> Finished {
        self.command(&format!("{command} --chip tiny --props r.sv"))
    }
}

#[test]
fn prove_decides_each_statement_at_its_line_without_yosys() {
    let folder = with_rules(RULES);
    let mut command = folder.invocation(&["prove", "--props", "r.sv", "--json"]);
    let finished = folder.finish(command.env("PATH", ""));
    assert_snapshot!(of_the_user(&finished.json()), @r"
    r.sv:3 rules.only_requesters proved
    r.sv:4 rules.never_twice refuted
    r.sv:5 rules.both_ask covered
    ");
    assert_eq!(finished.code, 1);
    let waves = wellen::simple::read(folder.path("waves/prove_gto_rules.never_twice.vcd")).unwrap();
    assert!(waves.hierarchy().lookup_var(&["arbiter"], "grant").is_some());
}

#[test]
fn the_examples_say_what_their_comments_do() {
    let folder = Folder::new();
    let prove = |file: &str, arbiter: &str| {
        folder.write(
            "r.sv",
            &std::fs::read_to_string(repository("examples/assertions").join(file)).unwrap(),
        );
        let report = folder.with_props(&format!("prove --json --arbiter {arbiter}")).json();
        rows(&report, &["name", "result"], |it| it["from_props"] == true && it["kind"] == "assert")
    };
    let results = [
        ("arbiter_rules.sv", "gto"),
        ("arbiter_rules.sv", "lrr"),
        ("fair_turns.sv", "lrr"),
        ("fair_turns.sv", "gto"),
    ];
    assert_snapshot!(results.map(|(file, arbiter)| format!("{arbiter}\n{}", prove(file, arbiter))).join("\n"), @r"
    gto
    rules.only_requesters proved
    rules.never_idle proved
    rules.stays_with_its_warp proved
    lrr
    rules.only_requesters proved
    rules.never_idle proved
    rules.stays_with_its_warp refuted
    lrr
    turns.is_served_at_last proved
    turns.waits_one_round proved
    gto
    turns.is_served_at_last refuted
    turns.waits_one_round refuted
    ");
}

#[test]
fn an_assumption_narrows_only_the_users_statements_and_a_contradiction_is_vacuous() {
    let folder = with_rules(
        "one: assume property ($onehot0(request));\nsame: assert property (grant == request);",
    );
    let report = folder.with_props("prove --json").json();
    assert_snapshot!(of_the_user(&report), @r"
    r.sv:3 rules.one assumed
    r.sv:4 rules.same proved
    ");
    let assuming = rows(&report, &["name"], |it| list(&it["assumes"]).any(|it| it == "rules.one"));
    assert_eq!(assuming, "rules.same");
    // With one requester at most, the arbiter could starve nobody.
    assert_eq!(rows(&report, &["name"], |it| it["result"] == "starves"), "serves_every_requester");

    let folder = with_rules(
        "a: assume property (request[0]);\nb: assume property (!request[0]);\nno: assert property (0);",
    );
    assert_eq!(
        rows(&folder.with_props("prove --json").json(), &["name"], |it| it["result"] == "vacuous"),
        "rules.no"
    );
    assert_eq!(folder.with_props("prove --strict").code, 1);
}

#[test]
fn a_property_may_read_under_its_unit_and_lean_on_its_lemmas() {
    let folder = Folder::new();
    folder.write(
        "r.sv",
        "module r (input clk, rst, input [15:0] request, grant, input issue_valid);\n\
         follows: assert property (@(posedge clk) disable iff (rst) grant != 0 |=> issue_valid);\n\
         wrong: assert property (@(posedge clk) disable iff (rst) !issue_valid);\nendmodule\n\
         bind partition r rules (.*, .request(arbiter.request), .grant(arbiter.grant));\n\
         module s #(N = 1) (input clk, rst, input [N-1:0] stalled, in_flight, input [3:0] warp);\n\
         a_stall_has_a_cause: assert property (@(posedge clk) stalled[warp] |-> in_flight[warp]);\nendmodule\n\
         bind async_groups s rules (.*);\n",
    );
    assert_snapshot!(of_the_user(&folder.with_props("prove async_groups --json").json()), @r"r.sv:7 rules.a_stall_has_a_cause proved");
    let run = folder.run_file(&example("vecadd"), "--chip tiny --props r.sv --json");
    assert_snapshot!(rows(&run.json(), &["unit", "name", "result"], |_| true), @r"
    partition rules.follows held
    partition rules.wrong failed
    async_groups rules.a_stall_has_a_cause never applied
    ");
}

#[test]
fn a_run_lists_what_held_and_stops_with_a_waveform_where_one_fails() {
    let run =
        |folder: &Folder| folder.run_file(&example("vecadd"), "--chip tiny --props r.sv --json");
    let holding = RULES.replace("grant[0] |=> !grant[0]", "grant == 3 |=> 0")
        + "\nidle: cover property (grant == 3);";
    let folder = with_rules(&holding);
    let mut report = run(&folder).json();
    assert_snapshot!(rows(&report, &["unit", "name", "result"], |_| true), @r"
    arbiter rules.only_requesters held
    arbiter rules.never_twice never applied
    arbiter rules.both_ask covered
    arbiter rules.idle not covered
    ");
    report.as_object_mut().unwrap().remove("properties");
    assert_eq!(report, folder.run_file(&example("vecadd"), "--chip tiny --json").json());

    for statement in [
        "assert property (!grant[1])",
        "assume property (!grant[1])",
        "assert property (s_eventually grant == 3)",
    ] {
        let folder = with_rules(&format!("broken: {statement};"));
        let (finished, waves) = (run(&folder), folder.path("waves"));
        let (report, code) = (finished.json(), finished.code);
        let diagnosis = report["diagnosis"].as_str().unwrap();
        assert!(
            code == 1 && report["status"] == "property_failed" && waves.exists(),
            "{statement}"
        );
        assert!(
            diagnosis.contains("arbiter.rules.broken") && diagnosis.contains("r.sv:3"),
            "{diagnosis}"
        );
    }
}

#[test]
fn fuzz_shrinks_a_failure_and_keeps_an_assumption() {
    let Finished { code, stdout, .. } = with_rules(RULES).with_props("fuzz --cases 2");
    let shrunk = stdout.split_once(" cycles to ").unwrap().1.split_once('.').unwrap().0;
    assert!(code == 1 && shrunk.parse::<u32>().unwrap() <= 4, "{stdout}");
    assert!(stdout.contains("rules.never_twice") && stdout.contains("--props r.sv"), "{stdout}");

    let same = "same: assert property (request != 0 |-> grant == request);";
    for (assumption, code) in [("", 1), ("assume property ($onehot0(request));", 0)] {
        let finished = with_rules(&format!("{assumption}\n{same}")).with_props("fuzz --cases 2");
        assert_eq!(finished.code, code, "{}", finished.stdout);
        assert!(!finished.stdout.contains("arbiter: arbiter.rules.same"), "it never applied");
    }
}

#[test]
fn mutate_scores_the_users_assertions_alone() {
    let killed = |body: &str| {
        number(
            &with_rules(body).with_props("mutate --arbiter fixed --json --mutants 20").json()["killed"],
        )
    };
    let exact = killed("assert property (grant == (request & -request));");
    assert!(
        exact > 0.0 && killed("assert property (request[0] || !request[0]);") == 0.0,
        "{exact}"
    );
}

#[test]
fn a_mistake_has_its_line_and_the_nearest_name() {
    let folder = Folder::new();
    for (text, words) in [
        ("bind arbiter r i (.clk, .it(grnt));", ["r.sv:2", "`grant`"]),
        ("bind arbitr r i (.*);", ["r.sv:2", "`arbiter`"]),
        ("bind partition r i (.clk, .it(arbiter.requst));", ["r.sv:2", "request`"]),
        (
            "bind arbiter r i (.clk, .it(grant));\npackage p; endpackage",
            ["r.sv:3", "not supported"],
        ),
    ] {
        folder.write("r.sv", &format!("module r (input clk, input [15:0] it); assert property (@(posedge clk) it); endmodule\n{text}"));
        for command in ["prove", "fuzz", "mutate", "demo vecadd", "export sm -o sm.v"] {
            let Finished { code, stderr, .. } = folder.with_props(command);
            assert!(code == 2 && words.iter().all(|it| stderr.contains(it)), "{command}: {stderr}");
        }
    }
    let Finished { code, stderr, .. } = with_rules(RULES).with_props("prove barrier");
    assert_eq!(code, 2, "nothing of the file would be checked: {stderr}");
}

#[test]
fn a_file_saved_on_windows_gives_the_same_verdicts() {
    let folder = with_rules(RULES);
    let clean = folder.with_props("prove --json").stdout;
    folder.write("r.sv", &format!("\u{feff}{}", folder.read("r.sv").replace('\n', "\r\n")));
    assert_eq!(folder.with_props("prove --json").stdout, clean);
}

#[test]
fn an_unchanged_unit_is_not_proved_again_and_any_change_is() {
    let folder = with_rules(RULES);
    let script = "prove() { warpwright prove --chip tiny --props r.sv \"$@\" | grep -c ' cached ' || true; }\n\
        prove; rm -r waves; prove; ls waves | grep -c never_twice; prove --no-cache; prove --arbiter lrr\n\
        sed -i 's/|=> !grant/|=> grant/' r.sv; prove; prove\n\
        for entry in $XDG_CACHE_HOME/warpwright/proofs/*; do echo '{' > $entry; done; prove";
    assert_eq!(folder.shell(script).stdout.replace('\n', " "), "0 1 2 0 0 0 1 0 ");
}

#[test]
fn each_assumption_says_who_discharges_it() {
    let report = Folder::new().command("prove async_groups --chip tiny --json").json();
    let keeper = |name: &str| {
        &list(&report["assumptions"]).find(|it| it["name"] == name).unwrap()["discharged_by"]
    };
    assert_eq!(keeper("only_an_unstalled_warp_requests"), "partition");
    assert_eq!(keeper("only_a_pending_group_completes"), "models");
    let proved = list(&report["properties"])
        .find(|it| it["name"] == "in_flight_means_a_group_is_pending")
        .unwrap();
    assert!(list(&proved["assumes"]).any(|it| it == "only_an_unstalled_warp_requests"), "{proved}");
}

#[test]
#[ignore = "needs Verilator and Yosys"]
fn outside_tools_read_the_export_and_agree_with_the_verdicts() {
    for (body, holds) in
        [(RULES.to_owned(), false), (RULES.replace("|=> !grant[0]", "|=> $past(request[0])"), true)]
    {
        let folder = with_rules(&body);
        assert_eq!(folder.with_props("prove --arbiter lrr").code == 0, holds);
        for file in ["a.v", "a.aig"] {
            assert_eq!(
                folder.with_props(&format!("export arbiter --arbiter lrr -o {file}")).code,
                0
            );
        }
        let read = folder.shell("verilator --lint-only -Wall -DFORMAL a.v; yosys -q -p 'read_verilog -formal a.v; prep'");
        assert!(
            read.code == 0 && folder.read("a.v").contains("rules_never_twice: assert"),
            "{}",
            read.stderr
        );
        let abc = folder.shell("yosys-abc -c 'read a.aig; pdr'").stdout;
        assert_eq!(abc.contains("Property proved"), holds, "{abc}");
    }
}

#[test]
#[ignore = "needs Yosys"]
fn liveness_means_the_same_inside_a_policy() {
    let folder = Folder::new();
    folder.write(
        "a.sv",
        "module a #(parameter N = 4) (input clk, rst, accept, input [N-1:0] request, output [N-1:0] grant);\n\
         assign grant = request & -request;\n\
         first: assert property (@(posedge clk) request[0] |-> s_eventually grant[0]);\n\
         second: assert property (@(posedge clk) request[1] |-> s_eventually (grant[1] || !request[1]));\nendmodule\n",
    );
    assert_snapshot!(of_the_user(&folder.command("prove --chip tiny --arbiter a.sv --json").json()), @r"
    a.sv:3 first proved
    a.sv:4 second refuted
    ");
}

/// No checked run has the assumption that the chip's proof makes of a restore.
#[test]
fn real_runs_keep_what_the_proof_of_the_chip_assumes_and_claims() {
    let chip = "--chip tiny --set contexts=2 --set concurrent_kernels=1 --set link_latency=1 --preempt-every 150";
    let file = repository("crates/verify/lemmas/chip.sv");
    let options =
        format!("{chip} --json -D SMS=2 -D SECOND_SM -D BLOCKS=4 --props {}", file.display());
    let report = Folder::new().run_file(&example("vecadd"), &options).json();
    assert!(
        report["status"] == "finished" && list(&report["switches"]).count() > 3,
        "{}",
        report["diagnosis"]
    );
    let is_assumption = |it: &Value| it["name"].as_str().unwrap().ends_with("contexts_blocks");
    assert_eq!(rows(&report, &["result"], is_assumption), "held\nheld");
}

#[test]
fn what_needs_a_lemma_at_every_index_is_proved_at_a_small_size() {
    let folder = Folder::new();
    folder.write(
        "r.sv",
        "module r #(N = 1) (input clk, input [N-1:0] stalled, in_flight);\n\
         all: assert property (@(posedge clk) (stalled & ~in_flight) == 0);\nendmodule\nbind async_groups r rules (.*);",
    );
    let report = folder.command("prove --props r.sv --json --timeout 10s").json();
    let results = rows(&report, &["size", "result"], |it| it["from_props"] == true);
    assert!(results.ends_with("2 warps, 2 groups proved"), "{results}");
}

#[test]
fn a_ranking_proves_a_wait_of_billions_of_cycles_and_no_endless_one() {
    let folder = Folder::new();
    for (step, fairness, is_proved) in [
        ("left - 1", "request[0]", true),
        ("left - 1", "request[1]", false),
        ("left == 32'h1234_5678 ? left : left - 1", "request[0]", false),
        ("left == 32'h1234_5678 ? left + 9 : left - 1", "request[0]", false),
    ] {
        let rules = format!(
            "module rules (input clk, input [3:0] request);
            logic [31:0] left = 0;
            always @(posedge clk) if (left == 0) left <= {{8{{request}}}}; else if (request[0]) left <= {step};
            (* rank *) wire [31:0] to_go = left;
            fair: assume property (@(posedge clk) s_eventually {fairness});
            ends: assert property (@(posedge clk) left != 0 |-> s_eventually left == 0);
            endmodule\nbind arbiter rules r (.*);"
        );
        folder.write("r.sv", &rules);
        let report = folder
            .command("prove --chip tiny --arbiter fixed --props r.sv --timeout 5s --json")
            .json();
        let ends = report["properties"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "r.ends")
            .unwrap();
        assert_eq!(ends["result"] == "proved", is_proved, "{step}, {fairness}: {ends}");
    }
}
