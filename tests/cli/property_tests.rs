//! `warpwright::testing`: a user's `quickcheck` properties.

use std::sync::LazyLock;

use quickcheck::{Arbitrary, Gen, QuickCheck};
use warpwright::testing::{Failure, RandomWorkload, Stimulus, TestChip};

use super::*;

/// `quickcheck` takes only functions, which capture nothing.
static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("property_tests"));

fn chip(options: &str) -> TestChip {
    TestChip::new(options.split(' ')).unwrap().saving_in(&*FOLDER)
}

fn seeded() -> Gen {
    Gen::from_size_and_seed(12, 1)
}

#[test]
fn a_failing_workload_is_shrunk_to_a_file_that_run_opens() {
    fn no_launch_has_three_blocks(workload: RandomWorkload) -> Result<(), Failure> {
        chip("--chip tiny").check(&workload, |results| {
            let report = results.report();
            report["ops"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["spans"].as_array().is_none_or(|it| it.len() < 3))
        })
    }
    _ = std::fs::remove_file(FOLDER.join("workload.toml"));
    let result =
        QuickCheck::new().rng(seeded()).quicktest(no_launch_has_three_blocks as fn(_) -> _);
    let message = format!("{:?}", result.unwrap_err());
    assert!(message.contains("workload.toml --check --chip tiny"), "{message}");
    let report = Folder::new()
        .run_file(FOLDER.join("workload.toml").to_str().unwrap(), "--chip tiny --json --blocks")
        .json();
    let [op] = &report["ops"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((op["spans"].as_array().unwrap().len(), &op["stream"]), (3, &"s0".into()));
}

#[test]
fn random_workloads_finish_on_old_and_new_chips_with_an_op_for_each_command() {
    let mut random = seeded();
    for options in [
        "--chip tiny",
        "--chip tiny --set threads_per_block=40 --set reconvergence=stack",
        "--chip h100 --set sms=1 --set sm_groups=1",
    ] {
        for workload in (0..3).map(|_| RandomWorkload::arbitrary(&mut random)) {
            let has_each_op = |it: &warpwright::Results| {
                it.report()["ops"].as_array().unwrap().len() == workload.commands.len()
            };
            chip(options)
                .saving_in(Folder::new().path("failed"))
                .check(&workload, has_each_op)
                .unwrap();
        }
    }
}

#[test]
fn a_units_stimulus_is_shrunk_to_the_cycles_that_matter() {
    let stimulus = Stimulus::arbitrary(&mut Gen::from_size_and_seed(200, 1));
    let check = |arbiter: &str| {
        chip(&format!("--chip tiny --arbiter {arbiter}")).check_unit(
            "arbiter",
            &stimulus,
            |trace| {
                let (requests, grants) = (trace.signal("request"), trace.signal("grant"));
                requests
                    .iter()
                    .zip(grants)
                    .all(|(request, grant)| grant == request & request.wrapping_neg())
            },
        )
    };
    check("fixed").unwrap();
    let message = format!("{:?}", check("lrr").unwrap_err());
    let cycles: u32 =
        message.split_once(" cycles to ").unwrap().1.split_once('.').unwrap().0.parse().unwrap();
    assert!(cycles <= 4 && FOLDER.join("fuzz_arbiter.gtkw").exists(), "{message}");
    let unknown = chip("--chip tiny").check_unit("arbitr", &stimulus, |_| true).unwrap_err();
    assert!(format!("{unknown:?}").contains("`arbiter`"), "{unknown:?}");
}
