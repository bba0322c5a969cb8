//! What `exec` costs over a replay of the same calls.

use std::ffi::OsString;
use std::process::Command;

use crate::process::{best_of, measure};
use crate::{Target, in_benches, row};

pub fn against_replay() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let [client, recorded] = ["client", "recorded"].map(|name| folder.path().join(name));
    let mut cc = Command::new("cc");
    cc.arg(in_benches("../tests/programs/client.c")).arg("-o").arg(&client).arg("-ldl");
    assert!(cc.status().expect("cc runs").success());

    // The client copies a word back after each launch, as a host loop does.
    for (what, launches, rounds, target) in [
        ("launches of 50,000 instructions", 200, 6250, Target::AtMost(1.1)),
        ("launches of 200 instructions", 3000, 23, Target::None),
    ] {
        let steps = [format!("count={rounds}"), "read".into()].map(OsString::from);
        let mut program = vec![client.clone().into(), "start".into()];
        program.extend(steps.into_iter().cycle().take(2 * launches));
        measure(
            "exec",
            &[&["--record".into(), recorded.clone().into()], &program[..]].concat(),
            "",
        );
        let workload = [recorded.join("workload.toml").into()];
        let [exec, replay] =
            best_of(|| [measure("exec", &program, ""), measure("run", &workload, "")]);
        assert!(exec.report == replay.report, "the replay has another report");
        row(&format!("exec against run: {what}"), exec.seconds / replay.seconds, "x", target);
    }
}
