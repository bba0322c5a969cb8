//! Verilator's model of the exported chip, with `replay.cpp` around it.

use std::fs;
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;
use warpwright::hdl::verilog::{self, traffic::Traffic};

use crate::{in_benches, sharing};

const OPTIONS: &str = "--cc --exe --build -j 0 -O3 -fno-dfg --x-assign fast --x-initial fast \
                       --no-assert --no-timing -Wno-fatal --top-module chip";

pub struct Model {
    folder: TempDir,
    verilog: String,
    pub version: String,
    /// How long it took to build.
    pub seconds: f64,
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

impl Model {
    pub fn build(traffic: &Traffic) -> Self {
        let version = output(Command::new("verilator").arg("--version"));
        let version = version.split(' ').take(2).collect::<Vec<_>>().join(" ");
        let (folder, verilog) =
            (TempDir::new().expect("a folder"), verilog::export(&traffic.design));
        let words = traffic
            .words
            .iter()
            .map(|it| format!("WORD({}, {}, {})\n", it.port, it.index, it.is_output));
        for (name, text) in [
            ("chip.v", sharing::without_functions(&verilog)),
            ("shared.vlt", sharing::configuration(&verilog)),
            ("words.h", words.collect()),
        ] {
            fs::write(folder.path().join(name), text).expect("room for it");
        }
        let (started, mut build) = (Instant::now(), Command::new("verilator"));
        build.args(OPTIONS.split_whitespace()).args(["shared.vlt", "chip.v"]);
        build.args(["-MAKEFLAGS", "OPT_FAST=-O3", "-CFLAGS", "-march=native -I.."]);
        output(build.arg(in_benches("speed/replay.cpp")).current_dir(&folder));
        Self { folder, verilog, version, seconds: started.elapsed().as_secs_f64() }
    }

    fn run(&self, mode: &str) -> String {
        let mut model = Command::new(self.folder.path().join("obj_dir/Vchip"));
        output(model.arg(mode).current_dir(&self.folder))
    }

    /// Gives it the traffic to replay, and has it compare every output in every cycle.
    pub fn load(&self, traffic: &Traffic) {
        assert!(verilog::export(&traffic.design) == self.verilog, "it was built for another chip");
        let changes = traffic.changes.iter().map(|it| (it.cycle, it.word, it.value));
        let words = changes
            .chain([(traffic.cycles, 0, 0)])
            .flat_map(|(cycle, word, value)| [u64::from(word) << 32 | u64::from(cycle), value]);
        let bytes: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
        fs::write(self.folder.path().join("traffic"), bytes).expect("room for it");
        self.run("check");
    }

    /// Returns the seconds that it takes, without the reading of the traffic.
    pub fn replay(&self) -> f64 {
        self.run("time").trim().parse().expect("a time")
    }
}
