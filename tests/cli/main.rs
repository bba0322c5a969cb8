//! The `warpwright` command, run as a user runs it.

mod accuracy;
mod arbiters;
mod assertions;
mod browsers;
mod checking;
mod children;
mod claims;
mod compare;
mod demos;
mod diagrams;
mod diverge;
mod examples;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod exec;
mod export;
mod failures;
mod functional;
mod fuzz;
mod gpus;
mod graphs;
mod host;
mod host_memory;
mod html;
mod library;
mod limits;
mod lowering;
mod manual;
mod mig;
mod modern;
mod observers;
mod one_chip;
mod outputs;
mod passed;
mod placement;
mod policies;
mod portable;
mod preemption;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod programs;
mod progress;
mod property_tests;
mod prove;
mod random_streams;
mod reports;
mod schedule;
mod shared_units;
mod sharing;
mod short_cuts;
mod sm_examples;
mod streams;
mod synchronisation;
mod tensor_memory;
mod textures;
mod timeline;
mod timing;
mod tutorial;
mod units;
mod usage;
mod values;
mod verilog;
mod wave_notes;
mod waves;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

struct Finished {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Finished {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no report: {}", self.stderr))
    }
}

/// An empty folder to run in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// With `w.toml`.
    fn with_workload(workload: &str) -> Self {
        let folder = Self::new();
        std::fs::write(folder.path("w.toml"), workload).unwrap();
        folder
    }

    /// With `w.toml`, which launches `body` as the kernel `k` in `k.ptx`, from line 10 on.
    /// `%out` points to the 1,024 words of the buffer `out`, and `%t` is the thread's index.
    fn with_kernel(launch: &str, body: &str) -> Self {
        let folder = Self::with_workload(&format!(
            "chip = 'tiny'\nptx = ['k.ptx']\nbuffers.out = {{ type = 'u32', len = 1024 }}\n\
             commands = [{{ launch = 'k', args = ['out'], {launch} }}]"
        ));
        let ptx = format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out) {{\n\
             .reg .pred %p<4>; .reg .b32 %t, %r<200>; .reg .f32 %f<9>; .reg .b64 %out, %a<4>;\n\
             .shared .align 4 .b8 tile[4096];\n\
             ld.param.u64 %out, [out];\nmov.u32 %t, %tid.x;\n\n{body}\nret;\n}}\n"
        );
        std::fs::write(folder.path("k.ptx"), ptx).unwrap();
        folder
    }

    fn invocation(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpwright"));
        command.args(args);
        command
    }

    fn warpwright(&self, args: &[&str]) -> Finished {
        self.finish(&mut self.invocation(args))
    }

    /// With `words`, which are split at spaces.
    fn command(&self, words: &str) -> Finished {
        self.warpwright(&words.split(' ').collect::<Vec<_>>())
    }

    /// Runs a script in which `warpwright` is the command under test.
    fn shell(&self, script: &str) -> Finished {
        let script = format!("warpwright() {{ \"$0\" \"$@\"; }}\n{script}");
        self.finish(Command::new("bash").args(["-ec", &script, env!("CARGO_BIN_EXE_warpwright")]))
    }

    fn finish(&self, command: &mut Command) -> Finished {
        // No test may take its verdicts from another, or leave any in the user's own cache.
        let cache = TempDir::new().unwrap();
        let output =
            command.current_dir(&self.0).env("XDG_CACHE_HOME", cache.path()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs `workload` with `options`, which are split at spaces.
    fn run_file(&self, workload: &str, options: &str) -> Finished {
        self.warpwright(&[vec!["run", workload], options.split_whitespace().collect()].concat())
    }

    fn run(&self, options: &str) -> Finished {
        self.run_file("w.toml", options)
    }

    #[track_caller]
    fn report(&self, options: &str) -> Value {
        self.run(&format!("--json --check {options}")).json()
    }

    /// The cause and the place of a run's refusal of its input.
    #[track_caller]
    fn refusal(&self, options: &str) -> String {
        let Finished { code, stderr, .. } = self.run(options);
        assert_eq!(code, 2, "{stderr}");
        let [cause, place] = [0, 1].map(|line| stderr.lines().nth(line).unwrap());
        format!("{} {cause}", place.trim().trim_start_matches("--> "))
    }

    /// The buffer `out` after a run.
    #[track_caller]
    fn out(&self, options: &str) -> Vec<u32> {
        assert_eq!(self.report(&format!("--save saved {options}"))["status"], "finished");
        let file = std::fs::File::open(self.path("saved/out.npy")).unwrap();
        npyz::NpyFile::new(file).unwrap().into_vec().unwrap()
    }
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn example(name: &str) -> String {
    repository(&format!("examples/{name}/workload.toml")).to_str().unwrap().into()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Each property in what `prove --json` printed, as its name and its result.
fn verdicts(finished: &Finished) -> Vec<String> {
    let verdict = |it: &Value| ["name", "result"].map(|key| it[key].as_str().unwrap()).join(" ");
    finished.json()["properties"].as_array().unwrap().iter().map(verdict).collect()
}
