//! A failed write or a signal loses no work.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::{Folder, number};

const SHORT: &str = "chip = 'tiny'
    buffers = { a = { type = 'u32', len = 2000 }, b = { type = 'u32', len = 2000 } }
    commands = [{ launch = 'k', grid = 40, block = 32, duration = '10ns' }]";
const ENDLESS: &str = "chip = 'tiny'\ncommands = [{ launch = 'k', grid = 2_000_000_000, block = 32, duration = '10ns' }]";

fn names(folder: &Folder, inside: &str) -> BTreeSet<String> {
    let entries = fs::read_dir(folder.path(inside)).unwrap();
    entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
}

fn text(folder: &Folder, name: &str) -> String {
    fs::read_to_string(folder.path(name)).unwrap()
}

fn start(folder: &Folder, command: &mut Command) -> Child {
    command.current_dir(&folder.0).stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn start_with(folder: &Folder, words: &str) -> Child {
    start(folder, &mut folder.invocation(&words.split(' ').collect::<Vec<_>>()))
}

fn send(signals: &str, child: &Child) {
    let script = format!("for it in {signals}; do kill -$it {}; done", child.id());
    assert!(Command::new("bash").args(["-c", &script]).status().unwrap().success());
}

/// Until a file that is being written inside `folder` has more than so many `bytes`.
pub fn wait_for_a_part(folder: &Folder, inside: &str, bytes: u64) {
    let is_there = || {
        let mut entries = fs::read_dir(folder.path(inside)).into_iter().flatten().flatten();
        entries.any(|it| {
            it.path().extension().is_some_and(|it| it == "part")
                && it.metadata().is_ok_and(|it| it.len() > bytes)
        })
    };
    let mut tries = (0..60_000).inspect(|_| std::thread::sleep(Duration::from_millis(2)));
    assert!(tries.any(|_| is_there()), "nothing is being written");
}

#[test]
fn a_failed_write_leaves_the_earlier_file_and_no_other() {
    for (command, files) in [
        (
            "run w.toml --html p.html --timeline t.json --save . --waves w.vcd",
            "p.html t.json a.npy b.npy w.vcd w.gtkw",
        ),
        ("compare w.toml --arbiter gto --html p.html", "p.html"),
        ("export scoreboard -o s.v", "s.v"),
    ] {
        let folder = Folder::with_workload(SHORT);
        files.split(' ').for_each(|name| fs::write(folder.path(name), "earlier").unwrap());
        let before = names(&folder, "");
        let finished = folder.shell(&format!("ulimit -f 2; warpwright {command}"));
        assert_eq!(finished.code, 2, "{command}: {}", finished.stderr);
        assert!(finished.stderr.contains("File too large"), "{}", finished.stderr);
        files.split(' ').for_each(|name| assert_eq!(text(&folder, name), "earlier", "{name}"));
        assert_eq!(names(&folder, ""), before);
    }
}

#[test]
fn links_pipes_and_permissions_outlast_a_write() {
    let folder = Folder::with_workload(SHORT);
    let script = "umask 027; mkdir real; echo earlier > real/p.html; chmod 604 real/p.html
        ln -s real/p.html p.html; ln -s real/new.vcd w.vcd; mkfifo t.json; cat t.json > piped &
        warpwright run w.toml --html p.html --waves w.vcd --timeline t.json; wait
        ln -s /dev/stdout out.v; warpwright export arbiter -o out.v > held
        exec 3> open.v; ln -s /dev/fd/3 three.v; warpwright export arbiter -o three.v
        cat /dev/fd/3 > seen; warpwright run w.toml --waves /dev/fd/4 4>&1 > /dev/null | tail -1";
    let finished = folder.shell(script);
    assert_eq!(finished.code, 0, "{}", finished.stderr);
    assert!(finished.stdout.lines().last().unwrap().starts_with('#'), "{}", finished.stderr);
    assert!(!finished.stderr.contains("error"), "{}", finished.stderr);
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("real/p.html"), mode("real/new.vcd")), (0o604, 0o640));
    assert!(["p.html", "w.vcd", "out.v"].iter().all(|name| folder.path(name).is_symlink()));
    assert!(text(&folder, "real/p.html").starts_with("<!DOCTYPE html>"));
    assert!(text(&folder, "piped").contains("traceEvents") && !folder.path("t.json").is_file());
    assert!(["held", "seen"].iter().all(|name| text(&folder, name).contains("endmodule")));
    assert_eq!(names(&folder, "real").len(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn an_output_that_cannot_be_written_costs_no_other() {
    let files = ["w.vcd", "a.npy", "b.npy", "t.json", "p.html"];
    let options = "--json --waves w.vcd --save . --timeline t.json --html p.html";
    let report = Folder::with_workload(SHORT).run("--json").json();
    for full in ["w.vcd", "a.npy", "t.json", "p.html"] {
        let folder = Folder::with_workload(SHORT);
        symlink("/dev/full", folder.path(full)).unwrap();
        let finished = folder.run(options);
        assert_eq!((finished.code, &finished.json()), (2, &report));
        assert!(finished.stderr.contains(&format!("{full}: No space left")), "{}", finished.stderr);
        assert!(files.iter().all(|&name| folder.path(name).is_file() || name == full), "{full}");
        assert_eq!(folder.path("w.gtkw").exists(), full != "w.vcd");
    }

    let folder = Folder::with_workload(SHORT);
    let finished = folder.shell("warpwright run w.toml --max-cycles 9 --html p.html > /dev/full");
    assert!(finished.code == 2 && finished.stderr.contains("limit of 9 cycles"));
    assert!(folder.path("p.html").is_file());
    let finished = folder.command("compare w.toml --arbiter gto --json --html /dev/full");
    assert_eq!((finished.code, &finished.json()["runs"][0]["status"]), (2, &"finished".into()));
}

#[test]
fn a_proof_keeps_its_verdicts_and_a_demo_can_be_written_again_after_a_failed_write() {
    let folder = Folder::new();
    fs::write(folder.path("waves"), "no folder").unwrap();
    let finished = folder.command("prove --chip tiny --arbiter gto --json");
    let properties = finished.json()["properties"].as_array().unwrap().clone();
    assert!(finished.code == 2 && properties.iter().any(|it| it["result"] == "starves"));

    assert_eq!(folder.shell("ulimit -f 8; warpwright demo vecadd --write mine").code, 2);
    assert_eq!(folder.command("demo vecadd --write mine").code, 0);
}

#[test]
fn sigterm_and_sighup_end_a_run_as_ctrl_c_does() {
    // `timeout` sends its signal twice.
    for (signals, code) in [("TERM TERM", 143), ("HUP", 129)] {
        let folder = Folder::with_workload(ENDLESS);
        // The tests themselves may be running under `nohup`.
        let mut command = Command::new("env");
        command.args(["--default-signal", env!("CARGO_BIN_EXE_warpwright"), "run", "w.toml"]);
        let run = start(&folder, command.args(["--json", "--waves", "w.vcd", "--html", "p.html"]));
        // This is well past the header, and so past the first warps.
        wait_for_a_part(&folder, "", 1_000_000);
        send(signals, &run);
        let output = run.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["status"], "limit");
        let waveform = wellen::simple::read(folder.path("w.vcd")).unwrap();
        assert_eq!(
            *waveform.time_table().last().unwrap() as f64,
            1000.0 * number(&report["cycles"])
        );
        assert_eq!(
            Vec::from_iter(names(&folder, "")),
            ["p.html", "w.filter", "w.gtkw", "w.toml", "w.vcd"]
        );
    }
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let folder = Folder::with_workload(ENDLESS);
    let mut command = Command::new("nohup");
    command.args([env!("CARGO_BIN_EXE_warpwright"), "run", "w.toml", "--waves", "w.vcd"]);
    let run = start(&folder, &mut command);
    wait_for_a_part(&folder, "", 0);
    send("HUP TERM", &run);
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(143));
}

#[test]
fn a_second_ctrl_c_leaves_no_part_of_a_file() {
    let folder = Folder::with_workload(ENDLESS);
    fs::write(folder.path("w.vcd"), "earlier").unwrap();
    // The whole waveform is written when the run ends. Then the page waits for ever for a reader.
    folder.shell("mkfifo p.html");
    let options =
        "--max-cycles 100000 --trigger failure --around 100000 --waves w.vcd --html p.html";
    let mut run = start_with(&folder, &format!("run w.toml {options}"));
    // This is well past the header, which is written before the run.
    wait_for_a_part(&folder, "", 2_000_000);
    while run.try_wait().unwrap().is_none() {
        send("INT", &run);
    }
    assert_eq!(run.wait().unwrap().signal(), Some(2));
    let waveform = text(&folder, "w.vcd");
    assert!(waveform == "earlier" || waveform.ends_with("#100000000\n"));
    assert!(names(&folder, "").iter().all(|name| !name.starts_with('.')));
}

#[test]
fn a_signal_ends_a_comparison_with_the_runs_that_have_finished() {
    let folder = Folder::with_workload(SHORT);
    fs::write(folder.path("endless.toml"), format!("ptx = ['k.ptx']\n{ENDLESS}")).unwrap();
    let mut command = folder.invocation(&["compare", "w.toml", "endless.toml", "--arbiter", "gto"]);
    command.args(["--json", "--html", "p.html"]).env("RAYON_NUM_THREADS", "1").env("PATH", "");
    folder.shell("mkfifo k.ptx next.ptx");
    let run = start(&folder, &mut command);
    // The PTX is read when the sweep is checked, and again when its run begins.
    let ptx = "echo .version 8.0 .target sm_80 .address_size 64";
    let script = format!("exec 3> k.ptx; mv next.ptx k.ptx; {ptx} >&3; exec 3>&-; {ptx} > k.ptx");
    assert_eq!(folder.shell(&format!("timeout 100 bash -c '{script}'")).code, 0);
    send("TERM", &run);
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(143));
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(comparison["runs"].as_array().unwrap().len(), 1);
    assert_eq!(comparison["runs"][0]["status"], "finished");
    assert!(text(&folder, "p.html").contains("interrupted after 1 of 2 runs"));
}

#[test]
fn a_name_that_promises_another_format_is_refused_before_the_run() {
    let folder = Folder::with_workload(ENDLESS);
    for options in [
        "--waves a/w.lxt",
        "--waves w.FST",
        "--waves w.vcd.gz",
        "--waves w.ghw",
        "--timeline t.json.gz",
        "--html p.pdf",
    ] {
        let refusal = folder.run(&format!("{options} --max-cycles 9"));
        assert!(refusal.code == 2 && refusal.stderr.contains("promises"), "{options}");
        assert_eq!(Vec::from_iter(names(&folder, "")), ["w.toml"]);
    }
    assert_eq!(folder.run("--waves w.1 --max-cycles 9").code, 1);
    assert!(text(&folder, "w.1").contains("$enddefinitions"));
}
