//! Launches that run without timing: `--functional` and `--timed`.

use super::*;
use crate::examples::examples;

fn timed(report: &Value) -> Vec<bool> {
    report["ops"].as_array().unwrap().iter().filter_map(|op| op["timed"].as_bool()).collect()
}

#[test]
fn every_example_gives_its_expected_results_without_timing() {
    let workloads = ["examples/sm", "examples/streams"].map(repository).map(std::fs::read_dir);
    let workloads = workloads.into_iter().flat_map(Result::unwrap).map(|it| it.unwrap().path());
    let checked = workloads
        .filter(|path| std::fs::read_to_string(path).is_ok_and(|it| it.contains("expect = ")))
        .map(|path| path.to_str().unwrap().to_owned());
    for workload in examples().iter().map(|it| example(it)).chain(checked) {
        let run = Folder::new().run_file(&workload, "--functional --json");
        assert_eq!(run.code, 0, "{workload}: {}", run.stderr);
        assert!(
            number(&run.json()["warp_instructions"]) > 0.0 && !timed(&run.json()).contains(&true)
        );
    }
}

/// Four launches, each of which doubles `out[0]` and adds 1. The third is called `third`.
fn with_four_launches() -> Folder {
    let body = "ld.global.u32 %r0, [%out]; mad.lo.u32 %r0, %r0, 2, 1; st.global.u32 [%out], %r0;";
    let launch = "{ launch = 'k', args = ['out'], grid = 1, block = 1";
    Folder::with_kernel(
        &format!("grid = 1, block = 1 }}, {launch} }}, {launch}, name = 'third' }}, {launch}"),
        body,
    )
}

#[test]
fn only_the_chosen_launches_are_timed_and_the_results_are_the_same() {
    let folder = with_four_launches();
    let all = folder.report("");
    for (options, want) in [
        ("--timed 2..3", [false, true, true, false]),
        ("--timed third --timed 1", [true, false, true, false]),
        ("--timed 4..", [false, false, false, true]),
        ("--functional", [false; 4]),
    ] {
        let report = folder.report(options);
        assert_eq!((timed(&report), folder.out(options)[0]), (want.into(), 15), "{options}");
        assert_eq!(report["warp_instructions"], all["warp_instructions"]);
        assert!(number(&report["cycles"]) < number(&all["cycles"]));
        assert!(folder.run(&format!("{options} --html page.html")).stdout.contains("\nnot timed "));
        assert!(
            std::fs::read_to_string(folder.path("page.html"))
                .unwrap()
                .contains("launches not timed")
        );
    }
}

#[test]
fn a_choice_of_no_launch_is_refused() {
    for (choice, said) in
        [("5..9", "the last launch is number 4"), ("thrid", "`third`"), ("0..1", "from 1")]
    {
        let run = with_four_launches().run(&format!("--timed {choice}"));
        assert!(run.code == 2 && run.stderr.contains(said), "{choice}: {}", run.stderr);
    }
}

#[test]
fn warps_keep_in_step_at_their_stores_to_shared_memory() {
    // Thread 0 reads the second warp's word with no barrier, as Rodinia's first `pathfinder` does.
    let body = "mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t;
        setp.ne.u32 %p0, %t, 0; @%p0 ret; ld.shared.u32 %r3, [tile+160]; st.global.u32 [%out], %r3;";
    let folder = Folder::with_kernel("grid = 1, block = 64", body);
    assert_eq!(["", "--functional"].map(|options| folder.out(options)[0]), [40; 2]);
}

#[test]
fn faults_and_hangs_are_found_without_timing() {
    for (body, status) in [
        ("st.global.u32 [%out+4096], 1;", "fault"),
        (
            "again: ld.volatile.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;",
            "deadlock",
        ),
        ("shr.u32 %r0, %t, 5; bar.sync %r0;", "deadlock"),
    ] {
        let report = Folder::with_kernel("grid = 2, block = 64", body).report("--functional");
        assert_eq!(report["status"], status, "{body}");
        assert!(report["diagnosis"].as_str().unwrap().contains("k.ptx:10"), "{report}");
    }
}
