//! `warpwright prove` and `warpwright mutate`

use warpwright_rtl::UNITS;

use super::*;
use crate::passed::for_changed_units;

fn properties(finished: &Finished) -> Vec<Value> {
    finished.json()["properties"].as_array().unwrap().clone()
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap()
}

#[test]
fn gto_is_proved_for_sixteen_warps_and_starves_one_in_a_waveform() {
    let folder = Folder::new();
    let finished = folder.command("prove --arbiter gto --json");
    assert_eq!(finished.code, 0, "starvation is a finding, not a failure");
    let mut properties = properties(&finished);
    assert!(properties.iter().all(|it| it["unit"] == "arbiter" && it["size"] == "16 warps, gto"));
    properties.retain(|it| !["proved", "covered"].contains(&text(it, "result")));
    let [starving] = &properties[..] else { panic!("{properties:?}") };
    assert_eq!(starving["result"], "starves");
    let trace = folder.path(text(starving, "trace"));
    assert!(wellen::simple::read(&trace).unwrap().hierarchy().lookup_scope(&["arbiter"]).is_some());
    assert!(trace.with_extension("gtkw").exists());
}

#[test]
fn a_chosen_unit_is_listed_in_full_and_bounded_is_not_called_proved() {
    let Finished { code, stdout, .. } =
        Folder::new().command("prove sm --policy preemption=drain --depth 2 --timeout 20s");
    assert_eq!(code, 0);
    let row = stdout.lines().find(|line| line.contains("barrier.partition0_reports")).unwrap();
    let detail = "for the first 2 cycles only, in restricted runs, and not seen to apply in them";
    assert!(row.contains(" bounded ") && row.ends_with(detail), "{stdout}");
    assert!(stdout.contains("`bounded` is no proof"), "{stdout}");
}

#[test]
fn a_partition_is_proved_for_all_time_and_discharges_its_units_rules() {
    for options in ["", " --set reconvergence=stack --set dual_issue=true --arbiter gto"] {
        let finished =
            Folder::new().command(&format!("prove partition warp_table --strict --json{options}"));
        assert_eq!(finished.code, 0, "{}", verdicts(&finished).join("\n"));
        let assumptions = finished.json()["assumptions"].as_array().unwrap().clone();
        let of_table = assumptions.iter().filter(|it| it["unit"] == "warp_table");
        let statuses =
            Vec::from_iter(of_table.map(|it| [text(it, "discharged_by"), text(it, "status")]));
        assert_eq!(statuses, [["partition", "proved"]; 4]);
    }
}

#[test]
#[ignore = "needs Yosys and its ABC"]
fn abc_confirms_the_partition_as_it_is_proved_and_a_late_fault_in_a_child_breaks_the_proof() {
    let folder = Folder::new();
    let script = "warpwright export partition --as-proved -o p.aig\n\
        yosys-abc -c 'read p.aig; orpos; bmc3 -F 3; ind -F 3'";
    let said = folder.shell(script).stdout;
    assert!(
        said.contains("No output asserted in 3 frames") && said.contains("are equivalent"),
        "{said}"
    );

    folder.write(
        "late.v",
        "module late #(parameter N = 2) (input clk, rst, input [N-1:0] request, output [N-1:0] grant);\n\
         reg [31:0] edges; always @(posedge clk) edges <= rst ? 0 : edges + 1;\n\
         assign grant = edges[31] ? 1 : request & -request;\nendmodule\n",
    );
    let results = verdicts(
        &folder.command("prove partition --arbiter late.v --depth 3 --timeout 2min --json"),
    );
    let rule =
        results.iter().find_map(|it| it.strip_prefix("scoreboard.only_a_ready_warp_issues "));
    assert!(matches!(rule, Some("bounded" | "unknown")), "{results:?}");
}

#[test]
fn covers_are_written_only_when_asked_for() {
    let folder = Folder::new();
    let path = folder.path("waves/prove_hw_queue_fills.vcd");
    assert!(folder.command("prove hw_queue --chip tiny").code == 0 && !path.exists());
    assert!(folder.command("prove hw_queue --chip tiny --covers").code == 0 && path.exists());
}

#[test]
fn strict_fails_on_what_is_unknown_or_vacuous() {
    let one_warp = "arbiter --arbiter gto --chip tiny --set partitions=8";
    for (options, result) in [("barrier --timeout 0s", "unknown"), (one_warp, "vacuous")] {
        let finished = Folder::new().command(&format!("prove {options} --json"));
        assert!(properties(&finished).iter().any(|it| it["result"] == result), "{options}");
        let strict = Folder::new().command(&format!("prove {options} --strict"));
        assert_eq!([finished.code, strict.code], [0, 1], "{options}");
    }
}

#[test]
fn an_unknown_unit_is_bad_input_with_the_nearest_name() {
    for name in ["prove", "mutate"] {
        let Finished { code, stderr, .. } = Folder::new().command(&format!("{name} scorebord"));
        assert!(code == 2 && stderr.contains("scoreboard"), "{stderr}");
    }
}

#[test]
fn the_manual_lists_every_property() {
    let pages = std::fs::read_dir(repository("docs/units")).unwrap();
    let manual: String =
        pages.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let without_numbers = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
    let (manual, finished) =
        (without_numbers(&manual), Folder::new().command("prove --timeout 0s --json"));
    let missing: Vec<_> = (properties(&finished).iter())
        .map(|it| without_numbers(text(it, "name").rsplit('.').next().unwrap()))
        .map(|name| name.strip_prefix("b_").map_or(name.clone(), |rest| format!("a_{rest}")))
        .filter(|name| !manual.contains(&format!("`{name}`")))
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
#[ignore = "takes minutes; `.ci/run` runs it"]
fn every_unit_is_proved_at_the_h100s_sizes_and_its_neighbours_meet_its_rules() {
    let is_expected = |it: &Value| match text(it, "result") {
        "starves" => text(it, "name") == "serves_every_requester",
        result => ["proved", "covered"].contains(&result),
    };
    for_changed_units("prove", UNITS, |units| {
        let finished =
            Folder::new().command(&format!("prove --json --timeout 30min {}", units.join(" ")));
        let mut unexpected = properties(&finished);
        let is_full_size = |it: &Value| text(it, "size").starts_with("132 SMs");
        assert!(unexpected.iter().any(is_full_size) || !units.contains(&"block_dispatcher"));
        unexpected.retain(|it| !is_expected(it));
        assert_eq!((unexpected, finished.code), (Vec::new(), 0));
    });
}

fn assert_nineteen_in_twenty_are_caught(options: &str) {
    // A long time limit keeps the verdict from depending on the load. Few mutants use it.
    let command = format!("mutate --json --at-least 95 --timeout 3m {options}");
    let report = Folder::new().command(&command).json();
    for score in report["units"].as_array().unwrap().iter().chain([&report]) {
        let [mutants, killed, equivalent] =
            ["mutants", "killed", "equivalent"].map(|key| number(&score[key]));
        assert_eq!(
            mutants,
            killed + equivalent + score["survivors"].as_array().unwrap().len() as f64
        );
        assert!(killed > 0.0 && killed >= 0.95 * (mutants - equivalent), "{score}");
    }
}

#[test]
fn a_unit_below_the_pass_mark_fails_mutation() {
    // With no time for the solver, the mutants that random runs miss stay undecided.
    for (mark, code) in [(10, 0), (100, 1)] {
        let run = Folder::new()
            .command(&format!("mutate runlist --mutants 60 --timeout 1ns --at-least {mark}"));
        assert_eq!(run.code, code, "{}{}", run.stdout, run.stderr);
        assert_eq!(run.stderr.contains("`runlist` catch fewer mutants"), code == 1);
    }
}

#[test]
fn the_small_units_properties_catch_their_mutants() {
    assert_nineteen_in_twenty_are_caught(
        "stream_map hw_queue events queue_arbiter engine_arbiter runlist warp_table async_groups \
         arbiter progress_guard barrier block_timer cluster_barrier lsu_arbiter wakeup queue_policy \
         grid_policy placement_policy runlist_policy",
    );
    for arbiter in "lrr gty gtl oldest fixed two_level:2 gto_limited:2 gto_bounded:3".split(' ') {
        assert_nineteen_in_twenty_are_caught(&format!("--arbiter {arbiter}"));
    }
}

#[test]
#[ignore = "takes minutes; `.ci/run` runs it"]
fn the_large_units_properties_catch_their_mutants() {
    let large = "grid_scheduler child_scheduler block_dispatcher cluster_placer scoreboard simt_stack allocator \
                 named_barriers tensor_allocator preemption";
    for (units, options) in [(large, ""), ("convergence", " --mutants 60")] {
        for_changed_units("mutate", &Vec::from_iter(units.split(' ')), |units| {
            let units = units.join(" ");
            assert_nineteen_in_twenty_are_caught(&format!("{units}{options}"));
        });
    }
}

#[test]
fn aiger_has_a_bad_state_for_each_property_and_a_limit_on_its_size() {
    let folder = Folder::new();
    assert_eq!(folder.command("export arbiter -o a.aig --arbiter lrr").code, 0);
    let file = String::from_utf8_lossy(&std::fs::read(folder.path("a.aig")).unwrap()).into_owned();
    assert!(
        file.starts_with("aig ") && file.ends_with("\nb5 one_grant_if_any_request\n"),
        "{file}"
    );
    let Finished { code, stderr, .. } = folder.command("export chip -o c.aig");
    assert!(code == 2 && stderr.contains("the limit for AIGER is 1000000"), "{stderr}");
    assert!(!folder.path("c.aig").exists());
}
