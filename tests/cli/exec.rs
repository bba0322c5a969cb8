//! `exec`, with a client of the driver API that needs only a C compiler.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use super::*;

const ILLEGAL_ADDRESS: i64 = 700;
/// More rounds than any test waits for.
const ENDLESS: &str = "count=0xffffffff";

/// With `client`, whose arguments are the steps that it takes, and `tmp` for temporary files.
fn with_client() -> Folder {
    let folder = Folder::new();
    let source = repository("tests/programs/client.c");
    let built = folder.shell(&format!("mkdir tmp; cc {source:?} -o client -ldl"));
    assert_eq!(built.code, 0, "{}", built.stderr);
    folder
}

impl Folder {
    /// Runs `exec` with `words`, which are split at spaces. Returns its report too.
    #[track_caller]
    pub fn exec(&self, words: &str) -> (Finished, Value) {
        let run = self.command(&format!("exec --report report.json {words}"));
        let report = std::fs::read(self.path("report.json")).expect(&run.stderr);
        (run, serde_json::from_slice(&report).unwrap())
    }

    /// Asserts that a recording in `recorded` gives the figures and the ops of `report`.
    #[track_caller]
    pub fn assert_replays(&self, report: &Value) {
        let replay = self.run_file("recorded/workload.toml", "--json").json();
        for field in ["status", "cycles", "warp_instructions", "stalls", "traffic", "ops"] {
            assert_eq!(replay[field], report[field], "{field}");
        }
    }
}

/// What each of the client's steps has printed.
fn results(run: &Finished) -> Vec<i64> {
    run.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn statuses(report: &Value) -> Vec<&str> {
    report["contexts"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect()
}

#[test]
fn a_programs_kernels_are_watched_by_the_users_assertions() {
    let folder = with_client();
    for (rule, status) in [("$onehot0(grant)", "finished"), ("grant == 0", "property_failed")] {
        let module = format!(
            "module r (input clk, input [3:0] grant); assert property (@(posedge clk) {rule}); endmodule"
        );
        folder.write("r.sv", &format!("{module}\nbind arbiter r rules (.*);"));
        let (_, report) = folder.exec("--chip tiny --props r.sv ./client start count=5 read");
        assert_eq!(report["status"], status);
    }
}

#[test]
fn a_program_keeps_its_input_its_output_and_its_status() {
    let folder = with_client();
    let run = folder
        .shell("printf A | warpwright exec --chip tiny ./client start count=5 read input exit=7");
    assert_eq!((results(&run), run.code), (vec![0, 0, 1005, 65], 7));
    assert!(run.stderr.contains("tiny (2 SMs, gto): finished"), "{}", run.stderr);

    let run = folder.command("exec --chip tiny --json ./client start count=5 read");
    assert_eq!((number(&run.json()["warp_instructions"]), &*run.stderr), (54.0, "0\n0\n1005\n"));
}

#[test]
fn polling_lets_time_pass_and_every_run_and_its_recording_give_one_report() {
    let (folder, steps) = (with_client(), "./client start count=900 poll count=7 read");
    let (run, report) = folder.exec(&format!("--chip tiny --record recorded {steps}"));
    let polls = results(&run)[2] as f64;
    assert_eq!(polls, number(&report["ops"][1]["end_us"]).ceil());
    assert_eq!(folder.exec(&format!("--chip tiny --check --threads 2 {steps}")).1, report);
    folder.assert_replays(&report);

    // A recording keeps what was waited for, so it follows a slower chip.
    let slower = "--set int_latency=9";
    let replay = folder.run_file("recorded/workload.toml", &format!("--json {slower}")).json();
    assert_eq!(replay["ops"], folder.exec(&format!("--chip tiny {slower} {steps}")).1["ops"]);
    let compared = folder.command("compare recorded/workload.toml --arbiter lrr --arbiter gto");
    assert_eq!(compared.code, 0, "{}", compared.stderr);
}

#[test]
fn a_stray_store_is_a_fault_that_sticks() {
    let folder = with_client();
    let (run, report) =
        folder.exec("--chip tiny --record recorded ./client start offset=-4 sync read count=1");
    assert_eq!(results(&run)[1..], [0, ILLEGAL_ADDRESS, ILLEGAL_ADDRESS, ILLEGAL_ADDRESS]);
    assert_eq!((run.code, &report["status"]), (0, &"fault".into()));
    assert!(run.stderr.contains("store at"), "{}", run.stderr);
    assert_eq!(number(&report["stray_loads"][0]["count"]), 2.0);
    folder.assert_replays(&report);
}

#[test]
fn programs_take_turns_or_run_together_as_they_are_told() {
    let folder = with_client();
    let programs = "./client start count=4000 read ::: ./client start count=3000 read";
    let shared = ["slices", "mps=50", "mig=half"].map(|share| {
        let (run, report) =
            folder.exec(&format!("--chip tiny --record recorded --share {share} {programs}"));
        assert!([4000, 5000].iter().all(|it| results(&run).contains(it)), "{}", run.stdout);
        assert_eq!(statuses(&report), ["finished"; 2]);
        folder.assert_replays(&report);
        let switches = report["switches"].as_array().map_or(0, Vec::len);
        (number(&report["cycles"]), switches)
    });
    let [(sliced, switches), (mps, 0), (mig, 0)] = shared else { panic!("{shared:?}") };
    assert!(switches > 4 && mps < 0.7 * sliced && mig < 0.7 * sliced, "{shared:?}");
}

#[test]
fn a_program_cannot_load_from_anothers_memory() {
    let folder = with_client();
    let owner = "./client start address count=500 read";
    let (run, _) = folder.exec(&format!("--chip tiny {owner} ::: true"));
    let address = results(&run)[1];
    let (run, report) =
        folder.exec(&format!("--chip tiny {owner} ::: ./client start address={address} sync"));
    assert!([1500, ILLEGAL_ADDRESS].iter().all(|it| results(&run).contains(it)), "{}", run.stdout);
    assert_eq!(statuses(&report), ["finished", "fault"]);
    assert!(run.stderr.contains("belongs to another context"), "{}", run.stderr);
}

#[test]
fn the_driver_links_ptx_and_copies_rows() {
    let (run, _) = with_client().exec("--chip tiny ./client start link count=4 read rows");
    assert_eq!(results(&run), [0, 0, 0, 1004, 4]);
}

#[test]
fn a_hang_is_the_models_failure() {
    let (run, report) = with_client().exec("--chip tiny ./client start await=1 sync");
    assert_eq!((run.code, &report["status"]), (1, &"deadlock".into()));
    assert_eq!(results(&run), [0, 0]);
}

#[test]
fn the_child_of_a_fork_has_the_gpu() {
    let (run, _) = with_client().exec("--chip tiny ./client fork start count=2 read");
    assert_eq!((results(&run), run.code), (vec![0, 0, 0, 1002], 0));
}

#[test]
fn a_program_that_dies_ends_the_run_and_leaves_its_report() {
    let (run, report) =
        with_client().exec(&format!("--chip tiny ./client start count=3 sync {ENDLESS} signal=9"));
    assert_eq!((run.code, &report["status"]), (137, &"limit".into()));
    assert!(run.stderr.contains("`client` was killed by signal 9"), "{}", run.stderr);
    assert_eq!(report["ops"][1]["status"], "finished");
}

/// Starts a client that waits for an endless kernel. Returns `exec`, and the client's process id.
fn start_endless(folder: &Folder) -> (Child, String) {
    // The limit ends the run if a failed test never does.
    let options = "--chip tiny --max-cycles 500000000 --report report.json";
    let words = format!("exec {options} ./client start {ENDLESS} pid flush sync");
    let mut command = folder.invocation(&Vec::from_iter(words.split(' ')));
    command.current_dir(&folder.0).env("TMPDIR", folder.path("tmp"));
    let mut exec = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = BufReader::new(exec.stdout.as_mut().unwrap()).lines().nth(2).unwrap().unwrap();
    (exec, pid)
}

fn temporary_files(folder: &Folder) -> Vec<PathBuf> {
    std::fs::read_dir(folder.path("tmp")).unwrap().map(|it| it.unwrap().path()).collect()
}

#[test]
fn when_either_side_is_killed_the_other_ends_and_nothing_is_left() {
    let folder = with_client();
    for (kills_exec, signal, status, said) in [
        (true, "KILL", None, "`warpwright exec`"),
        (true, "TERM", Some(143), "interrupted"),
        (false, "KILL", Some(137), "`client` was killed by signal 9"),
    ] {
        let (exec, client) = start_endless(&folder);
        let [link] = &temporary_files(&folder)[..] else { panic!("there is one folder") };
        assert_eq!(link.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        folder.shell(&format!(
            "kill -{signal} {}",
            if kills_exec { exec.id().to_string() } else { client }
        ));
        // The pipes close only when every process that has them has ended.
        let output = exec.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == status && stderr.contains(said), "{stderr}");
        assert_eq!(temporary_files(&folder), [] as [PathBuf; 0]);
        assert_eq!(std::fs::remove_file(folder.path("report.json")).is_ok(), status.is_some());
    }
}

#[test]
fn what_cannot_be_run_is_named() {
    let folder = with_client();
    std::fs::write(folder.path("cut.fatbin"), b"\x50\xed\x55\xba\x01\0\x10\0\xff\0\0\0\0\0\0\0")
        .unwrap();
    std::fs::write(folder.path("workload.toml"), "chip = 'tiny'").unwrap();
    for (words, code, last, said) in [
        ("./client start unsupported", 0, Some(801), "`cuGraphicsMapResources` is not supported"),
        ("./client start load=cut.fatbin", 0, Some(200), "damaged: it is cut short"),
        (
            "./client start empty",
            0,
            Some(1),
            "`count` with the grid [0, 1, 1], the block [32, 1, 1]",
        ),
        ("./client start table", 2, Some(0), "nvcc -cudart shared"),
        ("./client count=1", 0, Some(3), "finished"),
        ("./client start sync signal=6", 134, None, "warning: `client` was killed by signal 6"),
        ("--record . ./client", 2, None, "workload.toml, which is not a recording"),
        ("client", 2, None, "write ./client"),
        ("./client :::", 2, None, "needs a program on each side"),
        ("--share mps=1,2,3 ./client ::: ./client", 2, None, "3 values, and there are 2 programs"),
    ] {
        let run = folder.command(&format!("exec --chip tiny {words}"));
        assert!(run.code == code && run.stderr.contains(said), "{words}: {}", run.stderr);
        assert!(results(&run).pop() == last, "{words}: {}", run.stdout);
    }
}
