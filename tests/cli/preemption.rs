//! Saving and restoring: the same results wherever a kernel is stopped, and what a switch costs.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::examples::examples;
use crate::schedule::Schedule;
use crate::{Folder, example, number, repository};

const URGENT: &str = "contexts.urgent = { priority = -1 }";

fn sum(switches: &[Value], key: &str) -> f64 {
    switches.iter().map(|switch| number(&switch[key])).sum()
}

fn all_give_their_results_when_preempted(options: &str) {
    for name in examples() {
        let run = Folder::new().run_file(&example(&name), &format!("{options} --check --json"));
        let report = Schedule(run.json());
        assert_eq!(
            report.0["status"],
            if name == "spinlock" { "deadlock" } else { "finished" },
            "{name}: {}",
            run.stderr
        );
        let switches = report.list("switches");
        assert!(
            switches
                .iter()
                .all(|it| it["cause"] == "preempt_every"
                    && it["saved_bytes"] == it["restored_bytes"])
        );
        assert!(sum(switches, "saved_bytes") > 0.0, "{name}");
    }
}

#[test]
fn every_example_gives_its_results_when_preempted_again_and_again() {
    all_give_their_results_when_preempted("--chip tiny --preempt-every 211");
}

#[test]
fn every_example_gives_its_results_when_its_blocks_move_to_other_sms() {
    all_give_their_results_when_preempted(
        "--chip p100 --set sms=3 --set migrate=true --arbiter lrr --preempt-every 997",
    );
}

#[test]
fn a_kernel_gets_on_even_if_it_is_stopped_after_every_cycle() {
    let body =
        "mul.wide.u32 %a1, %t, 4;\nadd.u64 %a1, %a1, %out;\nbar.sync 0;\nst.global.u32 [%a1], %t;";
    let out = Folder::with_kernel("grid = 2, block = 64", body).out("--preempt-every 1");
    assert!(out[..64].iter().copied().eq(0..64));
}

/// An urgent context scrubs the SMs at random times, some of them during a restore.
#[test]
fn another_context_can_take_the_sms_at_any_cycle() {
    let (mut random, mut during_a_restore) = (fastrand::Rng::with_seed(5), 0);
    for name in examples().into_iter().filter(|name| name != "spinlock") {
        let (folder, mut at) = (Folder::new(), 0);
        for file in std::fs::read_dir(repository(&format!("examples/{name}"))).unwrap() {
            let file = file.unwrap();
            std::fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
        }
        let mut text = std::fs::read_to_string(folder.path("workload.toml")).unwrap();
        text += "\n[contexts.urgent]\npriority = -1\n";
        for round in 0..16 {
            at += random.u32(100..400 + 200 * round);
            text += &format!(
                "[[commands]]\nlaunch = 'scrub'\ncontext = 'urgent'\nat = '{at}ns'\ngrid = 4\nblock = 256\nduration = '1ns'\n"
            );
        }
        std::fs::write(folder.path("w.toml"), text).unwrap();
        let report = Schedule(folder.report("--chip tiny"));
        assert_eq!(report.0["status"], "finished", "{name}: {}", report.0["diagnosis"]);
        assert!(sum(report.list("switches"), "restored_bytes") > 0.0, "{name}");
        let is_cut_short = |pair: &&[Value]| {
            number(&pair[0]["restored_bytes"]) > 0.0
                && number(&pair[1]["request_us"]) < number(&pair[0]["done_us"]) + 0.002
        };
        during_a_restore += report.list("switches").windows(2).filter(is_cut_short).count();
    }
    assert!(during_a_restore >= 10, "{during_a_restore}");
}

#[test]
fn engines_and_threads_agree_on_a_run_with_switches() {
    let report = |options: &str| {
        let options =
            format!("--chip tiny --set migrate=true --preempt-every 300 --blocks --json {options}");
        Folder::new().run_file(&example("persistent"), &options).stdout
    };
    assert!(report("").contains("preempt_every"));
    assert_eq!([report("--engine reference"), report("--threads 2")], [report(""), report("")]);
}

#[test]
fn preempting_that_saves_nothing_is_a_warning() {
    let warns = |options: &str| {
        let options = format!("--chip tiny --preempt-every 100 {options}");
        Folder::new().run_file(&example("vecadd"), &options).stderr.contains("saved nothing")
    };
    assert_eq!(["", "--set preemption=kernel"].map(warns), [false, true]);
}

#[test]
fn each_granularity_stops_a_kernel_at_its_own_points() {
    let commands = "{ launch = 'long', grid = 6, block = 256, duration = '100us' },
        { launch = 'quick', context = 'urgent', at = '150us', TINY, duration = '20us' }";
    let times = |granularity| {
        let options = format!(
            "--set preemption={granularity} --set switch_overhead=0us --set dram_gb_per_s=9000 --set l2_bytes_per_cycle=9000"
        );
        Schedule::of(URGENT, commands, &options).times(100.0)
    };
    assert_eq!(times("kernel"), "long 0-3, quick 3-3.2");
    assert_eq!(times("block"), "long 0-3.2, quick 2-2.2");
    assert_eq!(times("instruction"), "long 0-3.2, quick 1.5-1.7");
}

#[test]
fn a_block_has_a_span_for_each_stay_and_its_time_away_does_not_count() {
    let commands = "{ launch = 'long', TINY, duration = '100us' },
        { launch = 'quick', context = 'urgent', at = '30us', TINY, duration = '50us' }";
    let report = Schedule::of(URGENT, commands, "--blocks --set migrate=true");
    assert_eq!(report.sms("long"), [0, 1]);
    let stays = report.op("long")["spans"].as_array().unwrap();
    assert!((sum(stays, "end_us") - sum(stays, "start_us") - 100.0).abs() < 0.05, "{stays:?}");
    assert!(number(&stays[0]["end_us"]) < number(&report.op("quick")["start_us"]));
    assert_eq!(report.op("long")["blocks_waited_for"][0]["reason"], "context");
}

#[test]
fn a_switch_takes_as_long_as_its_bytes_need_and_a_full_a100_about_100_us() {
    let report = Schedule::of_example("sharing/switch_cost", "");
    let cost = |switch: &Value| number(&switch["done_us"]) - number(&switch["request_us"]);
    let saves: Vec<_> = report.list("switches").iter().filter(|it| it["to"] == "urgent").collect();
    // Each SM's registers and shared memory, with the kilobyte that a block reserves.
    for (switch, kib) in saves.iter().zip([3.0, 130.0, 258.0, 420.0]) {
        let bytes = number(&switch["saved_bytes"]);
        assert!((1.0..1.05).contains(&(bytes / (108.0 * 1024.0 * kib))), "{switch}");
        assert!((0.0..3.0).contains(&(cost(switch) - 40.0 - bytes / 1555e3)), "{switch}");
    }
    let both_ways = report
        .list("switches")
        .iter()
        .filter(|it| it["from"] == "rival" && it["cause"] == "time_slice");
    let costs: Vec<_> = both_ways.map(cost).collect();
    assert!(
        saves.len() == 4 && costs.len() > 2 && costs.iter().all(|it| (90.0..110.0).contains(it)),
        "{costs:?}"
    );
}

#[test]
fn a_graphics_context_stops_between_blocks_and_saves_only_its_pipeline() {
    let commands =
        "{ launch = 'draw', context = 'game', grid = 6, block = 256, duration = '100us' },
        { launch = 'quick', context = 'urgent', at = '150us', TINY, duration = '20us' }";
    let report =
        Schedule::of(&format!("{URGENT}\ncontexts.game = {{ graphics = true }}"), commands, "");
    assert_eq!(report.switches(100.0), "game>urgent priority 1.5-2, urgent>game no_work 2.2-2.2");
    assert!((512.0..640.0).contains(&number(&report.list("switches")[0]["saved_bytes"])));
}

#[test]
fn caches_are_as_cold_as_the_other_context_left_them() {
    let misses = |other: &str| {
        let ptx = repository("examples/streams/kernels.ptx");
        let buffers = "buffers = { own = { type = 'u32', len = 1024 }, big = { type = 'u32', len = 65536 }, a = { type = 'u32', len = 1 }, b = { type = 'u32', len = 1 } }";
        let sweep = "{ launch = 'sweep', TINY, args = ['own', 256, 'a']";
        let commands = format!(
            "{sweep} }}, {{ context = 'urgent', at = '20us', {other} }}, {sweep}, name = 'again', at = '900us' }}"
        );
        let report = Schedule::of(&format!("{URGENT}\nptx = [{ptx:?}]\n{buffers}"), &commands, "");
        number(&report.op("again")["traffic"]["l2_misses"])
    };
    assert_eq!(misses("launch = 'idle', TINY, duration = '9us'"), 0.0);
    assert_eq!(
        misses("launch = 'sweep', grid = 2, block = 256, args = ['big', 16384, 'b']"),
        128.0
    );
}

#[test]
fn the_waveform_of_a_whole_save_and_restore_is_kept() {
    let (folder, workload) = (Folder::new(), repository("examples/sharing/save_and_restore.toml"));
    let run = folder.run_file(
        workload.to_str().unwrap(),
        "--trigger switch --trace runlist --trace preemption --trace partition0.warp_table --waves",
    );
    assert_eq!(run.code, 0, "{}", run.stderr);
    for name in ["waves/save_and_restore.vcd", "waves/save_and_restore.gtkw"] {
        let fresh = std::fs::read(folder.path(name)).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(repository(name), &fresh).unwrap();
        }
        assert!(
            std::fs::read(repository(name)).unwrap() == fresh,
            "{name} is stale: run the tests with UPDATE_DOCS=1"
        );
    }
    let text = std::fs::read_to_string(folder.path("waves/save_and_restore.vcd")).unwrap();
    let states: BTreeSet<_> =
        text.lines().filter_map(|line| line.strip_prefix('s')?.split(' ').next()).collect();
    assert!(
        ["Draining", "Saving", "Stopped", "Restoring", "Warp", "Block"]
            .iter()
            .all(|it| states.contains(it)),
        "{states:?}"
    );
}
