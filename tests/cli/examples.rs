//! Every example, on real and tiny chips, under both arbiters and both engines.

use crate::{Folder, example, number, repository};

pub fn examples() -> Vec<String> {
    let folders =
        std::fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    let folders = folders.filter(|folder| folder.join("workload.toml").exists());
    let names: Vec<_> =
        folders.map(|folder| folder.file_name().unwrap().to_str().unwrap().into()).collect();
    assert!(names.len() >= 14);
    names
}

fn all_give_their_expected_results(chip: &str, arbiter: &str) {
    for name in examples() {
        let options = format!("--chip {chip} --arbiter {arbiter} --check --json");
        let run = Folder::new().run_file(&example(&name), &options);
        let expected =
            if name == "spinlock" && chip != "h100" { ("deadlock", 1) } else { ("finished", 0) };
        let report = run.json();
        assert_eq!(
            (report["status"].as_str().unwrap(), run.code),
            expected,
            "{name}: {}",
            run.stderr
        );
        assert_eq!([&report["chip"], &report["arbiter"]], [chip, arbiter]);
    }
}

macro_rules! on_each {
    ($($test:ident: $chip:literal $arbiter:literal),+) => {$(
        #[test]
        fn $test() {
            all_give_their_expected_results($chip, $arbiter);
        }
    )+};
}

on_each!(tiny_gto: "tiny" "gto", tiny_lrr: "tiny" "lrr", p100_gto: "p100" "gto", p100_lrr: "p100" "lrr",
    h100_gto: "h100" "gto", h100_lrr: "h100" "lrr");

#[test]
fn every_built_in_chip_runs_a_kernel() {
    let folder = Folder::new();
    let names = folder.warpwright(&["list", "--json"]).json();
    assert_eq!(names["chips"].as_array().unwrap().len(), 9);
    for chip in names["chips"].as_array().unwrap() {
        let run = folder
            .run_file(&example("scan"), &format!("--chip {} --check", chip.as_str().unwrap()));
        assert_eq!(run.code, 0, "{chip}: {}", run.stderr);
    }
}

#[test]
fn odd_sizes_of_chip_give_the_same_results() {
    for keys in [
        "sms=1 partitions=1 blocks_per_sm=1 queues=1 queue_depth=1 link_latency=1",
        "sms=5 partitions=3 warps_per_sm=15 threads_per_sm=480 registers_per_sm=15360 blocks_per_sm=3 queue_depth=3",
        "partitions=1 warps_per_sm=64 threads_per_sm=2048 registers_per_sm=65536 placement=round_robin",
        "int_latency=1 fp32_latency=64 sfu_interval=64 shared_latency=2 fetch_latency=9 icache_bytes=1024",
    ] {
        let options: String = keys.split(' ').map(|key| format!(" --set {key}")).collect();
        for name in ["scan", "call_local", "persistent"] {
            let run =
                Folder::new().run_file(&example(name), &format!("--chip tiny --check{options}"));
            assert_eq!(run.code, 0, "{name} with {keys}: {}", run.stderr);
        }
    }
}

#[test]
fn both_engines_give_the_same_report_and_waveform() {
    for (name, chip) in
        [("persistent", "tiny"), ("call_local", "tiny"), ("spinlock", "p100"), ("vecadd", "h100")]
    {
        let [jit, reference] = ["jit", "reference"].map(|engine| {
            let folder = Folder::new();
            let options = format!("--chip {chip} --json --blocks --waves w.vcd --engine {engine}");
            (
                folder.run_file(&example(name), &options).stdout,
                std::fs::read(folder.path("w.vcd")).unwrap(),
            )
        });
        assert!(jit.0.contains("spans") && jit == reference, "{name}");
    }
}

#[test]
fn checking_tracing_and_threads_change_nothing() {
    let report = |options| Folder::new().run_file(&example("persistent"), options).json();
    assert_eq!(
        report("--chip tiny --json"),
        report("--chip tiny --json --check --trace chip --threads 2")
    );
}

#[test]
fn the_report_adds_up() {
    let report = Folder::new().run_file(&example("scan"), "--chip tiny --json").json();
    let ops = report["ops"].as_array().unwrap();
    for figure in
        ["/warp_instructions", "/thread_instructions", "/stalls/memory", "/traffic/l2_misses"]
    {
        let total: f64 = ops.iter().map(|op| number(op.pointer(figure).unwrap())).sum();
        assert!(total > 0.0 && total == number(report.pointer(figure).unwrap()), "{figure}");
    }
    assert!(ops.windows(2).all(|pair| number(&pair[0]["end_us"]) < number(&pair[1]["start_us"])));
}

#[test]
fn the_summary_and_the_report_keep_their_form() {
    let run = |options| Folder::new().run_file(&example("reduce_tree"), options).stdout;
    insta::assert_snapshot!(run("--chip tiny"));
    insta::assert_snapshot!(run("--chip tiny --json"));
}
