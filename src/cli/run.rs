//! `warpwright run`

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::ValueEnum;
use warpwright_device::WarpLogOptions;
use warpwright_hdl::sim::{self, Failure, NEVER};
use warpwright_hdl::wave::Window;
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};
use warpwright_io::vfs::Vfs;
use warpwright_isa::address_space::GlobalMemory;

use super::progress::progress_bar;
use super::timing::TimingArgs;
use super::waves::{TimeOrCycle, WaveArgs, wave_files};
use super::{FAILED, Hardware, print, print_json, signals, tell};
use crate::html;
use crate::plan::Plan;
use crate::report::{Report, Summary, text_table, write_timeline};
use crate::run::{self, Ending, Outcome, WatchedProperty, WaveOptions};
use crate::workload::Workload;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright run work.toml --chip a100 --html run.html
  warpwright run work.toml --set sms=1 --arbiter lrr --lines
  warpwright run work.toml --trigger failure --trace sm3

Ctrl-C or SIGTERM ends a run early, with its report and waveform so far.")]
pub struct Run {
    /// The workload file
    #[arg(value_name = "WORKLOAD.toml")]
    workload: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub(super) hardware: Hardware,
    /// Print the report as one JSON document, in place of the summary
    #[arg(long)]
    pub json: bool,
    /// Add each block's SM and times to the report
    #[arg(long)]
    blocks: bool,
    /// Add the source lines on which warps spent the most cycles, and why
    #[arg(long)]
    lines: bool,
    /// Write each buffer there as NAME.npy when the run ends
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Write a trace of streams, engines and each SM's blocks, for ui.perfetto.dev
    #[arg(long, value_name = "FILE.json")]
    timeline: Option<PathBuf>,
    /// Write a page with a timeline, one SM's warps cycle by cycle, and stalls
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    /// The SM whose warps the page shows
    #[arg(long, value_name = "SM", default_value_t = 0, requires = "html")]
    html_sm: usize,
    /// The time or cycle from which it shows them
    #[arg(long, value_name = "TIME", value_parser = TimeOrCycle::parse, requires = "html")]
    html_from: Option<TimeOrCycle>,
    /// Evaluate every property of the hardware on every cycle
    #[arg(long)]
    check: bool,
    /// What simulates the netlist; both give the same report
    #[arg(long, value_enum, default_value_t = Engine::Jit)]
    engine: Engine,
    /// Use at most this many threads; the report is the same [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    timing: TimingArgs,
    /// Stop after this many cycles
    #[arg(long, value_name = "N")]
    max_cycles: Option<u64>,
    /// Save and restore the running context whenever it has run for this many cycles
    #[arg(long, value_name = "CYCLES", value_parser = clap::value_parser!(u64).range(1..))]
    preempt_every: Option<u64>,
    #[command(flatten)]
    waves: WaveArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Jit,
    Reference,
    /// For tests: takes at once the short cuts that only a long run would
    #[value(hide = true)]
    EagerJit,
}

impl Run {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        self.options.run(&name_of(&self.workload), &self.workload, Vfs::Disk)
    }
}

/// A run is named after its workload file, or after the folder if the file is `workload.toml`.
pub fn name_of(workload: &Path) -> OsString {
    let whole = std::path::absolute(workload).unwrap_or_default();
    let (folder, stem) =
        (whole.parent().and_then(Path::file_name), workload.file_stem().unwrap_or_default());
    folder.filter(|_| stem == "workload").unwrap_or(stem).into()
}

/// Checks each option's output path before the run, so that a mistaken name does not waste a run.
pub fn check_output_paths(
    files: impl IntoIterator<Item = (&'static str, &'static str, Option<PathBuf>)>,
) -> Result<(), InputError> {
    let mut seen = Vec::new();
    for (option, extension, path) in files {
        let Some(path) = path else { continue };
        let whole = std::path::absolute(&path).ok();
        if seen.contains(&whole) {
            return Err(InputError::new(format!("two options would write {}", path.display())));
        }
        seen.push(whole);
        // A waveform's folder is made only once its scopes have been found.
        if option != "--waves" || path.exists() {
            Output::check_writable(option, extension, &path)?;
        } else {
            Output::check_name(option, extension, &path)?;
        }
    }
    Ok(())
}

impl Options {
    fn plan(&self, workload: &Path, vfs: Vfs) -> Result<(Plan, GlobalMemory), InputError> {
        let workload = Workload::read_from(vfs, workload)?;
        let chip = self.hardware.chip(Some(&workload))?;
        Plan::new(workload, chip)
    }

    fn follow(&self, plan: &Plan) -> Result<Option<WarpLogOptions>, InputError> {
        let (sm, sms) = (self.html_sm, plan.sms());
        if sm >= sms {
            return Err(InputError::new(format!("--html-sm {sm}: the last SM is {}", sms - 1)));
        }
        let from = self.html_from.map_or(0, |it| it.cycle(plan));
        Ok(self.html.as_ref().map(|_| WarpLogOptions { sm, from }))
    }

    fn check_outputs(
        &self,
        waves: Option<&WaveOptions>,
        report: Option<&Path>,
    ) -> Result<(), InputError> {
        let files = [
            ("--report", "json", report.map(PathBuf::from)),
            ("--timeline", "json", self.timeline.clone()),
            ("--html", "html", self.html.clone()),
        ];
        let waves = waves.into_iter().flat_map(|it| it.files.paths());
        check_output_paths(
            files.into_iter().chain(waves.map(|(extension, path)| ("--waves", extension, path))),
        )?;
        self.save.iter().try_for_each(|folder| Output::create_folder(folder))
    }

    /// Runs again, for a waveform of the cycles up to a failure. Returns what to tell the user.
    fn trace(
        &self,
        name: &OsStr,
        (mut plan, memory): (Plan, GlobalMemory),
        failure: &Failure,
        options: run::Options,
    ) -> Result<Vec<String>, InputError> {
        // The instances around the property, as far down as a partition.
        let scope = failure.scope().split('.').take(3).collect::<Vec<_>>().join(".");
        let waves = WaveOptions {
            files: wave_files(None, name)?,
            scopes: vec![scope],
            window: Window::Between(failure.cycle.saturating_sub(self.waves.around.into()), NEVER),
            trigger: None,
        };
        let options =
            run::Options { waves: Some(waves), repeats: Some(failure.clone()), ..options };
        let progress = progress_bar(&plan);
        Ok(run::run(&mut plan, memory, &options, progress)?.notes)
    }

    /// The options of a run of `plan`, once its output files are known to be writable. Files that the
    /// user does not name are called `name`.
    pub(super) fn prepare(
        &self,
        name: &OsStr,
        plan: &Plan,
        report: Option<&Path>,
    ) -> Result<run::Options, InputError> {
        let options = run::Options {
            engine: match self.engine {
                Engine::Jit | Engine::EagerJit => sim::Engine::Jit,
                Engine::Reference => sim::Engine::Reference,
            },
            is_eager: matches!(self.engine, Engine::EagerJit),
            check: self.check,
            repeats: None,
            threads: self.threads.map_or_else(run::cores, usize::from),
            max_cycles: self.max_cycles,
            preempt_every: self.preempt_every,
            timed: self.timing.selections(),
            spans: match self.html {
                _ if self.blocks || self.timeline.is_some() => usize::MAX,
                Some(_) => html::MOST_SPANS,
                None => 0,
            },
            contention: false,
            lines: self.lines || self.html.is_some(),
            follow: self.follow(plan)?,
            waves: self.waves.options(name, plan)?,
            notify: Some(warpwright_io::terminal::note),
            is_open: false,
            is_replayed: false,
            interrupt: signals::interrupt_flag(),
        };
        self.check_outputs(options.waves.as_ref(), report)?;
        if self.check || !plan.chip.verilog.properties.is_empty() {
            super::warn_of_unchecked_statements(&plan.chip);
        }
        Ok(options)
    }

    pub fn run(&self, name: &OsStr, workload: &Path, vfs: Vfs) -> Result<ExitCode, InputError> {
        let (mut plan, memory) = self.plan(workload, vfs)?;
        let options = self.prepare(name, &plan, None)?;
        let progress = progress_bar(&plan);
        let mut outcome = run::run(&mut plan, memory, &options, progress)?;
        if let (Ending::PropertyFailed(failure), None) = (&outcome.ending, &options.waves) {
            let notes =
                self.plan(workload, vfs).and_then(|it| self.trace(name, it, failure, options));
            outcome.notes = notes.unwrap_or_else(|error| vec![error.to_string()]);
        }
        self.write_files(name, &plan, &mut outcome);
        match self.json {
            true => defer_error(print_json(&self.report(&plan, &outcome))),
            false => defer_error(print(|out| self.summary(&plan, &outcome).write(out))),
        };
        Ok(conclude(&plan, &outcome))
    }

    /// Writes the files that the options ask for, and leaves in `outcome` what its report shows.
    pub(super) fn write_files(&self, name: &OsStr, plan: &Plan, outcome: &mut Outcome) {
        if self.preempt_every.is_some() && outcome.switches.iter().all(|it| it.saved_bytes == 0) {
            let causes = "the run is too short, or the chip's `preemption` is not `instruction`";
            outcome.warnings.push(format!("--preempt-every saved nothing: {causes}"));
        }
        if let Some(folder) = &self.save {
            for (buffer, &address) in plan.workload.buffers.iter().zip(&plan.addresses) {
                let Some(bytes) = buffer.contents(address, &outcome.memory) else { continue };
                let path = folder.join(format!("{}.npy", buffer.name));
                defer_error(Output::write(&path, |file| buffer.write_npy(bytes, file)));
            }
        }
        if let Some(path) = &self.timeline {
            defer_error(Output::write(path, |file| write_timeline(plan, outcome, file)));
        }
        if let Some(path) = &self.html {
            let (title, rerun) = (name.to_string_lossy(), super::rerun::rerun());
            defer_error(Output::write(path, |file| {
                html::write_run(&title, &rerun, plan, outcome, file)
            }));
        }
        if !self.lines {
            outcome.lines.clear();
        }
    }

    pub(super) fn report<'a>(&self, plan: &'a Plan, outcome: &'a Outcome) -> Report<'a> {
        Report::new(plan, outcome, self.blocks)
    }

    pub(super) fn summary<'a>(&self, plan: &'a Plan, outcome: &'a Outcome) -> Summary<'a> {
        Summary { plan, outcome, with_spans: self.blocks }
    }
}

/// Tells the user what went wrong in a run, if anything did.
pub fn conclude(plan: &Plan, outcome: &Outcome) -> ExitCode {
    outcome.warnings.iter().for_each(|warning| tell(format!("\nwarning: {warning}")));
    let diagnosis = outcome.diagnosis(plan);
    diagnosis
        .iter()
        .for_each(|diagnosis| tell(format!("\n{}: {diagnosis}", outcome.ending.status())));
    if !outcome.notes.is_empty() {
        tell(format!("\n{}", outcome.notes.join("\n")));
    }
    if !outcome.watched.is_empty() {
        let row = |it: &WatchedProperty| [format!("{}.{}", it.unit, it.name), it.result.into()];
        tell(format!("\n{}", text_table(["your properties", ""], outcome.watched.iter().map(row))));
    }
    if let (Some(coverage), None) = (&outcome.coverage, &diagnosis) {
        tell(format!("\nchecked: {coverage}"));
    }
    match (&outcome.ending, diagnosis) {
        (Ending::Interrupted, _) => signals::exit_code(),
        (_, Some(_)) => ExitCode::from(FAILED),
        (_, None) => ExitCode::SUCCESS,
    }
}
