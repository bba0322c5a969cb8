//! `warpwright diverge`

use crate::waves::{changes, marker};
use crate::{Folder, example, number};

#[test]
fn it_finds_the_first_grant_in_which_two_whole_waveforms_differ() {
    let (folder, workload) = (Folder::new(), example("matmul"));
    let grants = ["gto", "lrr"].map(|arbiter| {
        folder.run_file(
            &workload,
            &format!("--chip tiny --arbiter {arbiter} --trace arbiter --to 400 --waves a.vcd"),
        );
        let mut waveform = wellen::simple::read(folder.path("a.vcd")).unwrap();
        let of = |it: usize| {
            changes(&mut waveform, &format!("chip.sm{}.partition{}.arbiter.grant", it / 2, it % 2))
        };
        Vec::from_iter((0..4).map(of))
    });
    let differs = |(a, b): (&Vec<(u64, String)>, &Vec<_>)| {
        a.iter().zip(b).find(|it| it.0 != it.1).map(|(a, b)| a.0.min(b.0))
    };
    let cycle = grants[0].iter().zip(&grants[1]).filter_map(differs).min().unwrap();

    let found = folder
        .command(&format!("diverge {} --chip tiny --arbiter gto --arbiter lrr --json", workload))
        .json();
    assert_eq!(number(&found["cycle"]) as u64, cycle);
    assert_eq!(marker(&folder, "waves/matmul_diverge.gtkw"), cycle);
    let (mut both, signal) = (
        wellen::simple::read(folder.path("waves/matmul_diverge.vcd")).unwrap(),
        &found["signals"][0],
    );
    for (run, top) in ["first", "second"].into_iter().enumerate() {
        let values = changes(&mut both, &format!("{top}.{}", signal["name"].as_str().unwrap()));
        assert_eq!(signal["values"][run], values.into_iter().rfind(|it| it.0 <= cycle).unwrap().1);
    }
}

#[test]
fn it_sees_a_decision_of_any_point_and_says_when_there_is_none() {
    let folder = Folder::new();
    for (command, words) in [
        ("matmul --policy placement=bcs", "block_dispatcher"),
        (
            "frames --policy preemption=save --policy preemption=drain --set preemption=instruction",
            "first differ",
        ),
        ("vecadd --chip tiny --arbiter gto --arbiter gto", "gto and gto decide alike in all"),
    ] {
        let run = folder.command(&format!("diverge {command}"));
        assert!(
            run.code == 0 && run.stdout.contains(words),
            "{command}: {}{}",
            run.stdout,
            run.stderr
        );
    }
    for mistake in
        ["vecadd", "vecadd --arbiter gto --arbiter lrr --arbiter gty", "absent.toml --arbiter lrr"]
    {
        assert_eq!(folder.command(&format!("diverge {mistake}")).code, 2, "{mistake}");
    }
}

#[test]
fn runs_that_fail_alike_are_not_called_well() {
    let folder = Folder::with_kernel("grid = 1, block = 1", "st.global.u32 [%out+4096], 1;");
    let run = folder.command("diverge w.toml --arbiter lrr");
    assert!(run.code == 1 && run.stderr.contains("fault: the run with lrr"), "{}", run.stderr);
}
