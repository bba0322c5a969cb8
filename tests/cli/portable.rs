//! The code for processors without AVX2 and FMA, on an emulated one.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::process::Command;

use crate::examples::examples;
use crate::{Folder, example};

const WARPWRIGHT: &str = env!("CARGO_BIN_EXE_warpwright");

/// The report, and each buffer by name.
fn results(mut command: Command, workload: &str) -> (String, BTreeMap<OsString, Vec<u8>>) {
    let folder = Folder::new();
    command.args(["run", workload, "--chip", "tiny", "--json", "--save", "saved"]);
    let run = folder.finish(&mut command);
    let files = fs::read_dir(folder.path("saved")).expect(&run.stderr).map(Result::unwrap);
    (run.stdout, files.map(|it| (it.file_name(), fs::read(it.path()).unwrap())).collect())
}

#[test]
#[ignore = "needs QEMU"]
fn every_example_gives_the_same_bytes_with_only_sse2() {
    for workload in examples().iter().map(|name| example(name)) {
        let mut emulated = Command::new("qemu-x86_64");
        emulated.args(["-cpu", "qemu64", WARPWRIGHT]);
        let native = results(Command::new(WARPWRIGHT), &workload);
        assert!(results(emulated, &workload) == native, "{workload}");
    }
}
