//! The targets for whole runs.

use std::io::Write;
use std::thread;

use tempfile::NamedTempFile;

use crate::process::{Measured, RUNS, best, best_of, once, once_in_release};
use crate::{Target, in_benches, row, workload};

/// Each with the MiB of its buffers.
const KERNELS: [(&str, f64); 3] = [("triad", 48.0), ("matmul512", 3.0), ("collatz256k", 1.0)];

fn nanoseconds_each(run: &Measured) -> f64 {
    1e9 * run.seconds / run.figure("warp_instructions")
}

pub fn kernels() {
    for (name, buffers) in KERNELS {
        let path = workload(name);
        let [release, plain, two, traced, functional, functional_on_two] = best_of(|| {
            let options =
                ["", "--threads 2", "--trace sm0", "--functional", "--functional --threads 2"];
            let [a, b, c, d, e] = options.map(|options| once(&path, options));
            [once_in_release(&path), a, b, c, d, e]
        });
        let is_alike = plain.report == two.report && functional.report == functional_on_two.report;
        assert!(is_alike, "{name} has another report on two threads");
        let each = nanoseconds_each(&release) / nanoseconds_each(&plain);
        let memory = plain.mebibytes.max(two.mebibytes) - buffers;
        for (what, figure, unit, target) in [
            (
                "warp instructions on one core",
                1e3 / nanoseconds_each(&plain),
                "million/s",
                Target::None,
            ),
            ("against the release", release.seconds / plain.seconds, "x", Target::AtLeast(2.0)),
            ("against the release, by instruction", each, "x", Target::None),
            ("two threads against one", plain.seconds / two.seconds, "x", Target::AtLeast(1.6)),
            (
                "functional against timed",
                plain.seconds / functional.seconds,
                "x",
                Target::AtLeast(5.0),
            ),
            (
                "functional, two threads against one",
                functional.seconds / functional_on_two.seconds,
                "x",
                Target::None,
            ),
            ("peak memory beyond its buffers", memory, "MiB", Target::AtMost(300.0)),
            ("time with one SM traced", traced.seconds / plain.seconds, "x", Target::AtMost(2.0)),
        ] {
            row(&format!("{name}: {what}"), figure, unit, target);
        }
    }
}

pub fn tensor() {
    let names = ["product", "group_product", "attention"];
    let [a, b, c] = names.map(|name| in_benches(&format!("workloads/tensor/{name}.toml")));
    let [plain, runs @ ..] = best([(&workload("matmul512"), ""), (&a, ""), (&b, ""), (&c, "")]);
    for (name, run) in names.iter().zip(runs) {
        let ratio = nanoseconds_each(&run) / nanoseconds_each(&plain);
        row(
            &format!("{name}: time by instruction, against matmul512"),
            ratio,
            "x",
            Target::AtMost(3.0),
        );
    }
}

/// What the machine's second core is worth to two runs that share nothing.
pub fn ceiling() {
    let path = workload("triad");
    let (mut alone, mut together) = (f64::MAX, f64::MAX);
    for _ in 0..RUNS {
        alone = alone.min(once(&path, "").seconds);
        together = together.min(thread::scope(|scope| {
            let other = scope.spawn(|| once(&path, "").seconds);
            once(&path, "").seconds.max(other.join().expect("a run"))
        }));
    }
    row("triad: two processes against one", 2.0 * alone / together, "x", Target::None);
}

pub fn start() {
    let [run] = best([(&workload("matmul512"), "--max-cycles 1")]);
    row("from start to first cycle", run.seconds, "s", Target::AtMost(0.3));
}

/// Launches of `collatz`, whose threads take about as long whatever their number.
fn collatz(launches: u32, blocks: u32) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".toml").expect("a temporary file");
    let (ptx, threads) = (in_benches("workloads/collatz256k/collatz256k.ptx"), 32 * blocks);
    let launch =
        format!("launch = 'collatz', grid = {blocks}, block = 32, args = ['steps', {threads}]");
    let text = format!(
        "ptx = [{ptx:?}]\nbuffers.steps = {{ type = 'u32', len = {threads} }}\n\
         commands = [{{ repeat = {launches}, commands = [{{ {launch} }}] }}]"
    );
    file.write_all(text.as_bytes()).expect("room for it");
    file
}

pub fn scaling() {
    let triad = |blocks: u32| {
        let mut file = NamedTempFile::with_suffix(".toml").expect("a temporary file");
        let text = std::fs::read_to_string(workload("triad")).expect("a workload");
        let ptx = format!("{:?}", in_benches("workloads/triad/triad.ptx"));
        let text = text.replace("\"triad.ptx\"", &ptx).replace("16384", &blocks.to_string());
        file.write_all(text.replace("4194304", &(256 * blocks).to_string()).as_bytes())
            .expect("room for it");
        file
    };
    for (what, [few, many], options) in [
        ("blocks", [triad(4000), triad(40_000)], ["", ""]),
        ("commands", [collatz(200, 1), collatz(2000, 1)], ["", ""]),
        (
            "SMs, and blocks for them",
            [triad(2000), triad(20_000)],
            ["--set sms=13", "--set sms=130"],
        ),
    ] {
        let [few, many] = best([(few.path(), options[0]), (many.path(), options[1])]);
        let growth = many.seconds / few.seconds;
        row(&format!("time with ten times the {what}"), growth, "x", Target::AtMost(12.0));
    }
    let path = workload("matmul512");
    // Both are long enough for the JIT to have compiled its cases, which takes some MiB once.
    let [short, long] = ["--max-cycles 200000", "--max-cycles 2000000"]
        .map(|limit| once(&path, &format!("--set sms=2 {limit}")));
    assert_eq!(long.figure("cycles"), 2e6);
    row(
        "memory with ten times the cycles",
        long.mebibytes / short.mebibytes,
        "x",
        Target::AtMost(1.05),
    );
}

pub fn frames() {
    let path = in_benches("workloads/h100_frames.toml");
    let (release, run, two) = (once_in_release(&path), once(&path, ""), once(&path, "--threads 2"));
    assert!(run.figure("time_us") >= 9.98e6 && run.report == two.report);
    row("10 s of frames that preempt a full chip", run.seconds, "s", Target::None);
    row("frames: against the release", release.seconds / run.seconds, "x", Target::AtLeast(5.0));
    row("frames: two threads against one", run.seconds / two.seconds, "x", Target::None);

    // The last command is the kernel that the frames preempt.
    let text = std::fs::read_to_string(path).expect("a workload");
    let mut file = NamedTempFile::with_suffix(".toml").expect("a temporary file");
    let frames_alone = text.rsplit_once("[[commands]]").expect("two commands").0;
    file.write_all(frames_alone.as_bytes()).expect("room for it");
    let share = once(file.path(), "").seconds / run.seconds;
    row("frames: the share of their time without a preemption", share, "", Target::None);
}

pub fn reference() {
    let path = workload("latency_chase");
    let [jit, reference] = ["", "--engine reference"].map(|options| once(&path, options));
    assert!(jit.report == reference.report, "the engines give different reports");
    let gain = reference.seconds / jit.seconds;
    row("latency_chase: the JIT against the reference engine", gain, "x", Target::AtLeast(10.0));
}
