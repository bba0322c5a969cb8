//! `warpwright exec`

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use warpwright_chip::Chip;
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};
use warpwright_io::terminal::Printable;

use super::run::{Options, conclude};
use super::{FAILED, print_json, write_json};
use crate::exec::{self, Executed, Recorder, Share};
use crate::plan::Plan;
use crate::run::{self, Ending};
use crate::workload::MAX_GPUS;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nvcc -cudart shared app.cu -o app
  warpwright exec --chip a100 --html app.html -- ./app input.dat
  warpwright exec --timed 5..6 --record app-run -- ./app
  warpwright exec --share mps -- ./train ::: ./infer

The summary goes to standard error. With --json, so does the programs' output.
The exit status is the program's own, or 1 if the model fails, as it does in a hang,
or 2 if the program or its device code cannot be run.")]
pub struct Exec {
    /// The program and its arguments; `:::` starts another program on the same chip
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Write DIR/workload.toml, which `run` and `compare` replay without the programs
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Give the programs this many GPUs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=MAX_GPUS as i64))]
    gpus: u8,
    /// How several programs share a GPU
    #[arg(long, value_name = "slices|mps|mig=PROFILE,...", default_value = "slices")]
    share: Share,
    #[command(flatten)]
    options: Options,
}

impl Exec {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        self.execute().map_err(InputError::without_rust_place)
    }

    fn execute(&self) -> Result<ExitCode, InputError> {
        let (workload, mut programs) = exec::prepare(&self.words, &self.share, self.gpus.into())?;
        for program in &mut programs {
            program.keeps_stdout_free = self.options.json;
        }
        let (hardware, name) = (&self.options.hardware, OsString::from(&programs[0].name));
        let contexts = Vec::from_iter(programs.iter().flat_map(|it| it.contexts.clone()));
        let (plan, memory) = Plan::with_live_contexts(workload, hardware.chip(None)?, &contexts)?;
        let options = run::Options {
            is_open: true,
            ..self.options.prepare(&name, &plan, self.report.as_deref())?
        };
        let chip = hardware.chip.as_deref().unwrap_or(Chip::DEFAULT);
        let builtin = Chip::builtin_names().find(|&it| it == chip && hardware.set.is_empty());
        let recorder =
            self.record.as_ref().map(|folder| Recorder::new(folder, builtin)).transpose()?;

        let Executed { plan, mut outcome, programs, recorder } =
            exec::run((plan, memory), programs, &options, recorder)?;
        if let Some(recorder) = recorder {
            defer_error(recorder.finish(&plan));
        }
        if let (Ending::PropertyFailed(_), None) = (&outcome.ending, &options.waves) {
            outcome.notes.push("for a waveform, run it again with --trigger failure".into());
        }
        self.options.write_files(&name, &plan, &mut outcome);
        let report = self.options.report(&plan, &outcome);
        if let Some(path) = &self.report {
            defer_error(Output::write(path, |file| write_json(&report, file)));
        }
        if self.options.json {
            defer_error(print_json(&report));
        }
        // The programs have shown what their kernels printed, but for what came after their last wait.
        outcome.printed_bytes.clear();
        _ = match self.options.json {
            true => io::stderr().write_all(&outcome.unflushed),
            false => io::stdout().write_all(&outcome.unflushed).and_then(|()| io::stdout().flush()),
        };
        if let Some(error) = programs.errors.into_iter().next() {
            return Err(error);
        } else if !self.options.json {
            let mut stderr = Printable(io::BufWriter::new(io::stderr()));
            _ = writeln!(stderr)
                .and_then(|()| self.options.summary(&plan, &outcome).write(&mut stderr));
        }

        let code = conclude(&plan, &outcome);
        let is_the_programs = |ending: &Ending| {
            matches!(ending, Ending::Finished | Ending::Fault(_) | Ending::Abandoned(_))
        };
        Ok(match outcome.other_failures.iter().chain([&outcome.ending]).all(is_the_programs) {
            true => programs
                .statuses
                .into_iter()
                .map(shell_status)
                .find(|&it| it != 0)
                .unwrap_or(0)
                .into(),
            false => code,
        })
    }
}

/// What a shell would report. `None` stands for a program that `exec` has killed.
fn shell_status(status: Option<ExitStatus>) -> u8 {
    status
        .and_then(|it| it.code().or(it.signal().map(|signal| 128 + signal)))
        .map_or(FAILED, |code| code as u8)
}
