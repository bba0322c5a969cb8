//! `warpwright fuzz`

use warpwright_rtl::UNITS;

use crate::{Finished, Folder};

fn fuzz(options: &str) -> Finished {
    let folder = Folder::new();
    let finished = folder.warpwright(&[vec!["fuzz"], options.split(' ').collect()].concat());
    assert_eq!(folder.path("waves").exists(), finished.code == 1);
    finished
}

/// The table of a run that passes: the words of each unit's row.
#[track_caller]
fn rows(finished: &Finished) -> Vec<Vec<&str>> {
    assert_eq!(finished.code, 0, "{}{}", finished.stdout, finished.stderr);
    let rows = finished.stdout.lines().filter(|line| line.ends_with("passed"));
    rows.map(|row| row.split_whitespace().collect()).collect()
}

#[test]
fn every_unit_agrees_with_its_model_and_reaches_its_covers() {
    let finished = fuzz("--seed 2 --cases 8");
    let rows = rows(&finished);
    assert_eq!(rows.iter().map(|row| row[0]).collect::<Vec<_>>(), UNITS);
    for row in rows {
        let [unit, ref sizes @ .., _, _, covers, _, _, _] = row[..] else { panic!("{row:?}") };
        assert_eq!(sizes.join(" "), if unit == "chip" { "random h100" } else { "1 3 5 7 h100" });
        let (reached, all) = covers.split_once('/').unwrap();
        assert!(reached == all && all != "0", "{}", finished.stdout);
    }
}

#[test]
fn the_seed_decides_every_case() {
    let table =
        |seed| rows(&fuzz(&format!("chip --chip tiny --cases 1 --seed {seed}"))).concat().join(" ");
    let first = table(5);
    assert_eq!(first, table(5));
    assert_ne!(first, table(6));
}

#[test]
fn an_arbiter_that_is_given_runs_alone() {
    let (one, both) = (fuzz("--arbiter lrr --cases 2"), fuzz("arbiter --cases 2"));
    assert!(matches!(rows(&one).concat()[..], ["arbiter", .., "10", _, _, _, _, "passed"]));
    assert!(matches!(rows(&both).concat()[..], ["arbiter", .., "110", _, _, _, _, "passed"]));
}

#[test]
fn ports_wider_than_a_word_are_compared_too() {
    let wide = "--set partitions=8 --set warps_per_sm=512 --set threads_per_sm=16384";
    let finished = fuzz(&format!("block_dispatcher warp_table --chip tiny {wide} --cases 1"));
    assert_eq!(rows(&finished).len(), 2);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    for (options, cause) in [
        ("barier", "unknown unit `barier`"),
        ("--arbiter fifo", "unknown arbiter `fifo`"),
        ("--cases 0", "invalid value '0'"),
        ("--set sms=0", "`sms` must be"),
        ("chip --chip tiny --set shared_reserved=9999", "no kernel can run on this chip"),
    ] {
        let Finished { code, stderr, .. } = fuzz(options);
        assert!(code == 2 && stderr.contains(cause), "{options}: {stderr}");
    }
}
