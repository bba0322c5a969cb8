//! The units' proofs at the sizes that a chip file cannot give, and against another prover.

use std::process::Command;

use warpwright_formal::{Finding, Options, Verdict, aiger, prove};
use warpwright_hdl::{Bits, Design, Scope, mux, when};
use warpwright_rtl::arbiter::{BUILT_IN, Policy, Warps};
use warpwright_rtl::{Granularity, Placement, Timing};

use super::*;

/// `few` of everything, with the policies that a default run of `prove` leaves out.
fn sized(few: usize) -> Config {
    config(|c| {
        (c.queues, c.queue_depth, c.sms, c.blocks, c.warps, c.stack_depth) =
            (few, few, few, few, few, few);
        (c.partitions, c.scoreboard_entries, c.lanes) = (few, few, few.min(2));
        (c.convergence_barriers, c.named_barriers, c.groups) = (few, few.min(2), few);
        (c.cluster_blocks, c.dual_issue) = (few, true);
        (c.threads, c.shared, c.registers) = (3 * few, 2 * few, 2 * few);
        c.timings = [(1, 1), (1, few), (few, 1), (few + 2, 2), (2, 2)]
            .map(|(latency, interval)| Timing { latency, interval });
        (c.streams, c.kernels, c.contexts, c.masks) = (few, few, few, few - 1);
        (c.burst, c.pipeline_bytes, c.migrates, c.granularity) =
            (few, 4 * few, true, Granularity::Block);
        c.engines = std::array::from_fn(|pool| if pool < few { (few - pool) as u8 } else { 0 });
        (c.placement, c.arbiter, c.passing) = (Placement::RoundRobin, policy("lrr"), true);
    })
}

fn design(unit: &str, config: Config) -> Design {
    warpwright_rtl::design(unit, config).unwrap().unwrap()
}

fn assert_leaves_are(few: usize, allowed: &[&str]) {
    for unit in UNITS
        .iter()
        .filter(|unit| !["hw_context", "front_end", "partition", "sm", "chip"].contains(unit))
    {
        for Finding { name, verdict, .. } in prove(&design(unit, sized(few)), &Options::default()) {
            assert!(allowed.contains(&verdict.name()), "{unit}.{name}: {verdict:?}");
        }
    }
}

#[test]
fn every_leaf_is_proved_with_three_of_everything() {
    assert_leaves_are(3, &["proved", "covered"]);
}

#[test]
fn every_leaf_is_proved_with_one_of_everything() {
    assert_leaves_are(1, &["proved", "covered", "vacuous", "unreachable"]);
}

#[test]
fn the_dispatcher_is_proved_where_a_count_of_warps_has_no_bit_to_spare() {
    let mut config = sized(1);
    (config.warps, config.threads, config.registers) = (3, 3, 6);
    let findings = prove(&design("block_dispatcher", config), &Options::default());
    assert!(findings.iter().all(|it| ["proved", "covered"].contains(&it.verdict.name())));
}

#[test]
fn the_dispatcher_is_proved_where_ties_go_to_even_sms_first() {
    let mut config = sized(2);
    (config.sms, config.placement, config.evens_first) = (5, Placement::MostRoom, true);
    let findings = prove(&design("block_dispatcher", config), &Options::default());
    assert!(findings.iter().all(|it| ["proved", "covered"].contains(&it.verdict.name())));
}

fn arbiter(policy: &'static dyn Policy) -> Design {
    design("arbiter", config(|c| c.arbiter = policy))
}

#[test]
fn every_built_in_arbiter_is_proved_and_either_starves_or_has_a_bound() {
    let outcomes = BUILT_IN.iter().map(|&policy| {
        let design = design("arbiter", config(|c| (c.arbiter, c.warps) = (policy, 5)));
        let findings = prove(&design, &Options::default());
        let (wait, others) = findings.split_last().unwrap();
        for Finding { name, verdict, .. } in others {
            assert!(
                ["proved", "covered"].contains(&verdict.name()),
                "{}.{name}: {verdict:?}",
                policy.name()
            );
        }
        format!("{:12} {:8} {}", policy.name(), wait.verdict.name(), wait.verdict)
    });
    insta::assert_snapshot!(outcomes.collect::<Vec<_>>().join("\n"), @r"
    gto          starves  for ever, from cycle 3
    lrr          proved   the wait is at most 4 cycles
    gty          starves  for ever, from cycle 3
    gtl          starves  for ever, from cycle 3
    oldest       starves  for ever, from cycle 3
    fixed        starves  for ever, from cycle 3
    two_level    starves  for ever, from cycle 3
    gto_limited  starves  for ever, from cycle 3
    gto_bounded  proved   the wait is at most 72 cycles
    ");
}

#[test]
fn the_trace_of_gto_starving_a_warp_is_kept() {
    let findings = prove(&arbiter(policy("gto")), &Options::default());
    let starving = findings.iter().find(|it| matches!(it.verdict, Verdict::Starves { .. }));
    let (mut vcd, mut save_file) = (Vec::new(), Vec::new());
    let witness = starving.unwrap().witness.as_ref().unwrap();
    assert_eq!(witness.failure(), None, "the run is legal, and breaks no promise");
    witness.write(&mut vcd, "gto_starves.vcd", &mut save_file).unwrap();
    keep_files("gto_starves", vcd, save_file);
}

/// Grants nothing after five grants in a row to slot 3.
struct Sulks;

impl Policy for Sulks {
    fn name(&self) -> &str {
        "sulks"
    }

    fn build(&self, m: &Scope, warps: &Warps) -> Bits {
        let streak = m.reg("streak", 3);
        let grant = mux(streak.eq(5), 0, warps.request.lowest());
        when(warps.accept, || streak.next(mux(grant.bit(3), streak + 1, 0)));
        grant
    }
}

/// Grants slot 0 along with slot 2, once slot 2 has had a launch.
struct Doubles;

impl Policy for Doubles {
    fn name(&self) -> &str {
        "doubles"
    }

    fn build(&self, m: &Scope, warps: &Warps) -> Bits {
        let (launched, grant) = (m.flag("launched", false), warps.request.lowest());
        launched.set(warps.launch.bit(2));
        grant | (launched & grant.bit(2)).resize(grant.width())
    }
}

#[test]
fn a_wrong_arbiter_is_refuted_in_the_first_cycle_that_shows_it() {
    for (policy, cycle) in [(&Sulks as &dyn Policy, 6), (&Doubles, 1)] {
        let findings = prove(&arbiter(policy), &Options::default());
        let one_grant = findings.iter().find(|it| it.name == "one_grant_if_any_request").unwrap();
        assert_eq!(one_grant.verdict, Verdict::Refuted { cycle });
    }
}

#[test]
#[ignore = "needs Yosys's ABC"]
fn abc_agrees_with_each_verdict() {
    let (folder, mut refuted) = (tempfile::tempdir().unwrap(), 0);
    let abc = |design: &Design, script: &str| {
        std::fs::write(folder.path().join("a.aig"), aiger(design).unwrap()).unwrap();
        let script = format!("read a.aig; {script}");
        let output = Command::new("yosys-abc").args(["-c", &script]).current_dir(&folder).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    for design in [policy("gto"), policy("lrr"), &Sulks, &Doubles].map(arbiter) {
        let symbols = String::from_utf8_lossy(&aiger(&design).unwrap()).into_owned();
        for Finding { name, verdict, .. } in prove(&design, &Options::default()) {
            let (engine, expected) = match verdict {
                Verdict::Proved { .. } => ("pdr -T 60", "Property proved".into()),
                Verdict::Refuted { cycle } => {
                    refuted += 1;
                    ("bmc3 -F 20", format!("was asserted in frame {cycle}."))
                }
                _ => continue,
            };
            let bad = symbols
                .lines()
                .find_map(|line| line.strip_prefix('b')?.strip_suffix(&format!(" {name}")));
            let said = abc(&design, &format!("cone -s -O {}; scleanup; {engine}", bad.unwrap()));
            assert!(said.contains(&expected), "{name}: {said}");
        }
    }
    assert_eq!(refuted, 3);

    // A unit's properties go to ABC as one. Given a promise alone, it must find the lemmas again.
    let pdr = ("orpos; scleanup; pdr -T 60", "Property proved");
    // `pdr` finds no invariant for timers or stacks, which induction decides.
    let induction = ("orpos; dprove -T 60", "Networks are equivalent");
    for (unit, few, (script, proved)) in [
        ("warp_table", 3, pdr),
        ("barrier", 2, pdr),
        ("scoreboard", 2, pdr),
        ("simt_stack", 1, induction),
        ("allocator", 2, pdr),
        ("block_timer", 3, induction),
    ] {
        let design = design(unit, sized(few));
        for Finding { name, verdict, .. } in prove(&design, &Options::default()) {
            let holds = ["proved", "covered", "vacuous", "unreachable"].contains(&verdict.name());
            assert!(holds, "{unit}.{name}: {verdict:?}");
        }
        let said = abc(&design, script);
        assert!(said.contains(proved), "{unit}: {said}");
    }
    for (script, proved) in [pdr, induction] {
        let said = abc(&arbiter(&Sulks), script);
        assert!(said.contains("was asserted in frame") && !said.contains(proved), "{said}");
    }
}
