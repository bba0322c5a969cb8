//! How long `warpwright prove` takes for every unit at the H100's sizes, on all cores.

use std::process::Command;
use std::time::Instant;

const TARGET_SECONDS: f64 = 300.0;

fn main() {
    let (folder, started) = (tempfile::tempdir().unwrap(), Instant::now());
    let mut prove = Command::new(env!("CARGO_BIN_EXE_warpwright"));
    assert!(prove.args(["prove", "--no-cache"]).current_dir(&folder).status().unwrap().success());
    let seconds = started.elapsed().as_secs_f64();
    println!("\n{seconds:.0} s, {:.2} of the {TARGET_SECONDS} s target", seconds / TARGET_SECONDS);
}
