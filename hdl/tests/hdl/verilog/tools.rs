//! Verilator, Icarus and Yosys, run on one Verilog file. The command's tests use this too.

use std::process::Command;

use tempfile::TempDir;

pub struct Tools(TempDir);

pub struct Ran {
    pub succeeded: bool,
    pub output: String,
}

impl Ran {
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert!(self.succeeded, "{}", self.output);
        self.output
    }

    #[track_caller]
    pub fn expect_pass(self, cycles: u64) {
        let output = self.expect_success();
        assert_eq!(output.lines().next(), Some(&*format!("PASS: {cycles} cycles")), "{output}");
    }
}

impl Tools {
    pub fn on(verilog: &str) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("design.v"), verilog).unwrap();
        Self(folder)
    }

    fn run(&self, program: &str, args: &[&str]) -> Ran {
        let ran = Command::new(program).args(args).current_dir(&self.0).output();
        let ran = ran.unwrap_or_else(|cause| panic!("cannot run {program}: {cause}"));
        let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into();
        Ran { succeeded: ran.status.success(), output }
    }

    /// Verilator's every warning is an error.
    pub fn lint(&self, options: &[&str]) -> Ran {
        self.run("verilator", &[&["--lint-only", "-Wall", "design.v"], options].concat())
    }

    /// Runs the bench. Icarus must not warn of anything.
    #[track_caller]
    pub fn icarus(&self) -> Ran {
        assert_eq!(self.run("iverilog", &["design.v"]).expect_success(), "");
        self.run("vvp", &["a.out"])
    }

    /// Runs the bench. Compiling takes far longer than that, so the C++ is one file, and not
    /// optimised.
    #[track_caller]
    pub fn verilator(&self, options: &[&str]) -> Ran {
        let build = ["--binary", "--timing", "-Wall", "design.v", "-o", "bench"];
        let quickly = ["--output-split", "100000000", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"];
        self.run("verilator", &[&build[..], &quickly, options].concat()).expect_success();
        self.run(self.0.path().join("obj_dir/bench").to_str().unwrap(), &[])
    }

    /// Reads the file with `options`, and then runs `script`. Every warning is an error.
    pub fn yosys(&self, options: &str, script: &str) -> Ran {
        let script = format!("read_verilog {options} design.v; {script}");
        // The exception is its notice of a memory that is written only at fixed addresses.
        self.run("yosys", &["-q", "-w", "Replacing memory", "-e", ".", "-p", &script])
    }
}
