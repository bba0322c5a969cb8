//! Yosys: reading a user's arbiter, and sizing a unit in gates.

mod arbiter;
mod cells;
mod circuit;
mod flaws;
mod netlist;
mod synth;

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

pub use arbiter::VerilogArbiter;
pub use circuit::Circuit;
use process_control::{ChildExt, Control};
pub use synth::{Area, synthesise};

use crate::source::{InputError, Place, Source};

/// What Yosys calls the file that it is given.
const STDIN: &str = "<stdin>";

pub fn is_installed() -> bool {
    Command::new("yosys").arg("-V").output().is_ok()
}

/// Reads `source`, runs `script` on it, and returns what that prints. The text goes through a pipe,
/// so that no file's name is ever part of a script.
fn run(source: &Source, script: &str, limit: Duration) -> Result<String, InputError> {
    let (path, mut command) = (source.path(), Command::new("yosys"));
    let dialect = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("sv")) {
        "verilog -noblackbox -sv"
    } else {
        "verilog -noblackbox"
    };
    // Included files and memory images are relative to the file.
    command.current_dir(Path::new(".").join(path.parent().unwrap_or(path)));
    command.args(["-q", "-e", "conflicting drivers", "-f", dialect, "-p", script, "-"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let finished = command.spawn().and_then(|mut child| {
        // If it stops reading, what it prints says why.
        _ = child.stdin.take().expect("it is piped").write_all(source.text().as_bytes());
        child.controlled_with_output().time_limit(limit).terminate_for_timeout().wait()
    });
    let name = path.display();
    match finished {
        Ok(Some(it)) if it.status.success() => Ok(String::from_utf8_lossy(&it.stdout).into()),
        Ok(Some(it)) => Err(complaint(source, &String::from_utf8_lossy(&it.stderr))),
        Ok(None) => {
            let limit = humantime::format_duration(limit);
            let error = InputError::new(format!("Yosys did not finish with {name} in {limit}"));
            Err(error.help("look for a loop that never ends, or make the design smaller"))
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let error = InputError::new(format!("{name} needs Yosys, which is not on PATH"));
            Err(error.help("install version 0.23 or newer, for one with `apt install yosys`"))
        }
        Err(cause) => Err(InputError::new(format!("cannot run Yosys: {cause}"))),
    }
}

/// Yosys's error, at its line if it gives one.
fn complaint(source: &Source, printed: &str) -> InputError {
    let (before, cause) = printed.split_once("ERROR: ").unwrap_or(("", printed));
    let (at, cause) = (before.rsplit('\n').next().unwrap_or(before), cause.trim());
    let name = source.path().display().to_string();
    let place = [at, cause].into_iter().find_map(|text| line_named(source, text));
    let at = if at.contains(STDIN) { "" } else { at };
    let error =
        InputError::new(format!("Yosys cannot read {name}: {at}{}", cause.replace(STDIN, &name)));
    let error = place.iter().fold(error, InputError::at);
    if cause.contains("conflicting drivers") {
        error.help("assign each signal in one place only")
    } else if name.ends_with(".v") {
        error.help(
            "if it is SystemVerilog, end its name in .sv; put a test bench under `ifndef SYNTHESIS",
        )
    } else {
        error.help(
            "Yosys reads only part of SystemVerilog; put a test bench under `ifndef SYNTHESIS",
        )
    }
}

/// The line that Yosys means by `<stdin>:12` or `<stdin>:12.5-14.8`. Of several, the shortest range
/// is the innermost.
fn line_named(source: &Source, text: &str) -> Option<Place> {
    let number =
        |text: &str| text.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok();
    let ranges = text.split(STDIN).skip(1).filter_map(|range| {
        let (first, last) =
            (number(range.strip_prefix(':')?)?, range.split_once('-').and_then(|it| number(it.1)));
        Some((last.unwrap_or(first).saturating_sub(first), first.checked_sub(1)?))
    });
    let (_, line) = ranges.min()?;
    let mut lines = source.text().split_inclusive('\n');
    let start: usize = lines.by_ref().take(line).map(str::len).sum();
    let text = lines.next()?.trim_end();
    Some(source.place(start + text.len() - text.trim_start().len()..start + text.len()))
}
