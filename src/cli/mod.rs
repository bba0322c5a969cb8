//! The command line.

mod compare;
mod completions;
mod demo;
mod diverge;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod exec;
mod export;
mod fuzz;
mod hardware;
mod inspect;
mod list;
mod mutate;
mod new;
mod occupancy;
mod progress;
mod prove;
mod rerun;
mod run;
mod signals;
mod synth;
mod timing;
mod waves;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use warpwright_chip::{Chip, policies, verilog_notes};
use warpwright_io::terminal::{Printable, printable};
use warpwright_io::{InputError, output};
use warpwright_rtl::policy::{AnyPolicy, Policy};

pub(crate) use self::fuzz::quoted;
pub(crate) use self::hardware::Hardware;

/// The design or the workload failed.
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
/// The most errors to print: on a full disk, thousands of files may fail.
const MOST_ERRORS: usize = 10;

/// Runs CUDA kernels on a GPU's schedulers, described as register-transfer hardware.
#[derive(Parser)]
#[command(
    name = "warpwright",
    version,
    after_help = "Examples:
  warpwright demo                          list the built-in examples
  warpwright demo matmul --waves           run one, and write a waveform for GTKWave
  warpwright exec --chip a100 -- ./app     run a program built with `nvcc -cudart shared`
  warpwright inspect kernels.ptx           see what your own PTX needs
  warpwright run work.toml --html run.html

Exit status: 0 on success, 1 if the design or the workload failed, 2 for bad input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the built-in examples, run one, or write out its files
    Demo(Box<demo::Args>),
    /// Run a workload on a chip, check its results and report how it was scheduled
    Run(Box<run::Run>),
    /// Run a CUDA program on a simulated chip, and report how its kernels were scheduled
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Exec(Box<exec::Exec>),
    /// List a PTX file's kernels, their parameters and anything unsupported, or print a workload for them
    Inspect(inspect::Inspect),
    /// Name the built-in chips, policies and units
    List(list::List),
    /// Write a point's default policy as Verilog, to start your own from
    New(new::New),
    /// Work out how many blocks of a launch fit on one SM, and what limits them
    Occupancy(occupancy::Query),
    /// Prove the units' properties, or find a waveform that breaks one
    Prove(prove::Prove),
    /// Plant faults in the units, and count those that their properties catch
    Mutate(mutate::Mutate),
    /// Test units, and the whole chip, on random stimulus against plain models
    Fuzz(fuzz::Fuzz),
    /// Write a unit as Verilog, as AIGER or as a block diagram
    Export(export::Export),
    /// Count a unit's cells, flip-flops and logic depth with Yosys
    Synth(synth::Synth),
    /// Run workloads with several policies and chips, and compare speed, fairness and area
    Compare(Box<compare::Compare>),
    /// Find the first cycle in which two policies decide differently, and write a waveform of both
    Diverge(Box<diverge::Diverge>),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Completions),
}

/// Runs the `warpwright` command with this process's arguments.
pub fn main() -> ExitCode {
    main_with(&[])
}

/// As [`main`], with `arbiters` added to the built-in ones. `examples/arbiter` shows its use.
pub fn main_with(arbiters: &[&'static dyn Policy]) -> ExitCode {
    main_with_policies(&arbiters.iter().map(|&it| AnyPolicy::Warp(it)).collect::<Vec<_>>())
}

/// As [`main`], with `policies` for any points added to the built-in ones.
pub fn main_with_policies(policies: &[AnyPolicy]) -> ExitCode {
    let refuse = |cause| InputError::new(format!("cannot watch for signals: {cause}"));
    let ready = policies::add(policies).and_then(|()| signals::watch().map_err(refuse));
    let result = ready.and_then(|()| match parse_arguments().command {
        Command::Demo(demo) => demo.run(),
        Command::Completions(completions) => completions.run(),
        Command::Run(run) => run.run(),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Command::Exec(exec) => exec.run(),
        Command::Inspect(inspect) => inspect.run(),
        Command::List(list) => list.run(),
        Command::New(new) => new.run(),
        Command::Occupancy(query) => query.run(),
        Command::Prove(prove) => prove.run(),
        Command::Mutate(mutate) => mutate.run(),
        Command::Fuzz(fuzz) => fuzz.run(),
        Command::Export(export) => export.run(),
        Command::Synth(synth) => synth.run(),
        Command::Compare(compare) => compare.run(),
        Command::Diverge(diverge) => diverge.run(),
    });
    let (code, errors) = (result.clone().ok(), output::take_deferred_errors());
    for error in errors.iter().take(MOST_ERRORS).chain(&result.err()) {
        // `anstream` strips the colours unless standard error is a terminal.
        _ = writeln!(anstream::stderr(), "{}", error.in_colour());
    }
    if let more @ 1.. = errors.len().saturating_sub(MOST_ERRORS) {
        tell(format!("and {more} more files could not be written"));
    }
    code.filter(|_| errors.is_empty()).unwrap_or(ExitCode::from(BAD_INPUT))
}

/// Parses the command line. A usage error quotes an argument, which may be any file name that a
/// shell pattern matched, so control characters are escaped.
fn parse_arguments() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        let shown = std::env::args_os().map(|it| printable(&it.to_string_lossy()));
        Cli::try_parse_from(shown).err().unwrap_or(error).exit()
    })
}

/// Counts `things` as they are done, on standard error if that is a terminal.
fn counting_bar(count: usize, things: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}, {elapsed}");
    let bar = ProgressBar::new(count as u64).with_style(style.expect("the template is valid"));
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    bar.with_message(things.to_owned())
}

fn warn_of_unchecked_statements(chip: &Chip) {
    for warning in verilog_notes::unchecked_statements(chip) {
        tell(format!("warning: {warning}\n"));
    }
}

/// Prints a message on standard error. A closed standard error is ignored.
fn tell(message: impl std::fmt::Display) {
    _ = writeln!(Printable(io::stderr().lock()), "{message}");
}

/// Writes the command's result on standard output. A broken pipe is not an error.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), InputError> {
    let mut out = Printable(io::BufWriter::new(io::stdout().lock()));
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(InputError::new(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

fn print_json(document: &impl Serialize) -> Result<(), InputError> {
    print(|out| write_json(document, out))
}

fn write_json(document: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}
