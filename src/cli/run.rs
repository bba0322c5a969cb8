//! `warpwright run`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use warpwright_hdl::sim::{self, Failure, NEVER};
use warpwright_hdl::wave::Window;

use super::{FAILED, Hardware, print, print_json, tell};
use crate::lanes::GlobalMemory;
use crate::output::Output;
use crate::plan::Plan;
use crate::report::{Report, Summary, write_timeline};
use crate::run::{self, Ending, Outcome, Trigger, WaveOptions};
use crate::source::InputError;
use crate::time::Time;
use crate::workload::Workload;

/// A run that is over sooner shows no progress bar.
const QUIET_START: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Run {
    /// The workload file
    #[arg(value_name = "WORKLOAD.toml")]
    workload: PathBuf,
    #[command(flatten)]
    hardware: Hardware,
    /// Print the report as one JSON document, in place of the summary
    #[arg(long)]
    json: bool,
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
    /// Evaluate every property of the hardware on every cycle
    #[arg(long)]
    check: bool,
    /// What simulates the netlist; both give the same report
    #[arg(long, value_enum, default_value_t = Engine::Jit)]
    engine: Engine,
    /// Simulate SMs on this many threads; the report is the same
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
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
}

#[derive(clap::Args)]
#[command(next_help_heading = "Waveform (each of these implies --waves)")]
struct WaveArgs {
    /// Write a VCD, and a GTKWave save file beside it [default: waves/NAME.vcd]
    #[arg(long, value_name = "FILE.vcd")]
    waves: Option<Option<PathBuf>>,
    /// Trace this scope, such as sm3, sm0.partition1 or arbiter [default: front_end and sm0]
    #[arg(long, value_name = "SCOPE")]
    trace: Vec<String>,
    /// Leave out what comes before this time, such as 2.5us, or this cycle
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    from: Option<Moment>,
    /// Leave out what comes after this time or cycle
    #[arg(long, value_name = "TIME", value_parser = Moment::parse)]
    to: Option<Moment>,
    /// Keep only the cycles around a failure, the first context switch, or a kernel's start
    #[arg(long, value_name = "failure|switch|kernel=NAME", value_parser = parse_trigger, conflicts_with_all = ["from", "to"])]
    trigger: Option<Trigger>,
    /// How many cycles to keep on each side of the trigger
    #[arg(long, value_name = "CYCLES", default_value_t = 500, requires = "trigger")]
    around: u32,
}

#[derive(Clone, Copy)]
enum Moment {
    Cycle(u64),
    Time(Time),
}

impl Moment {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Cycle).or_else(|_| text.parse().map(Self::Time))
    }

    fn cycle(self, plan: &Plan) -> u64 {
        match self {
            Self::Cycle(cycle) => cycle,
            Self::Time(time) => time.cycles(plan.chip.clock_mhz),
        }
    }
}

fn parse_trigger(text: &str) -> Result<Trigger, String> {
    match (text, text.strip_prefix("kernel=")) {
        ("failure", _) => Ok(Trigger::Failure),
        ("switch", _) => Ok(Trigger::Switch),
        (_, Some(name)) => Ok(Trigger::Kernel(name.into())),
        _ => Err("expected `failure`, `switch` or `kernel=NAME`".into()),
    }
}

impl WaveArgs {
    fn options(&self, workload: &Path, plan: &Plan) -> Result<Option<WaveOptions>, InputError> {
        let Self { waves, trace, from, to, trigger, around } = self;
        if waves.is_none() && trace.is_empty() && from.or(*to).is_none() && trigger.is_none() {
            return Ok(None);
        }
        let (from, to) =
            (from.map_or(0, |from| from.cycle(plan)), to.map_or(NEVER, |to| to.cycle(plan)));
        if from >= to {
            return Err(InputError::new(format!(
                "--from (cycle {from}) is not before --to (cycle {to})"
            )));
        }
        let path = waves.clone().flatten().unwrap_or_else(|| default_vcd(workload));
        let extension = path.extension().unwrap_or_default();
        if extension == "gtkw" || extension != "vcd" && path.exists() {
            let error =
                InputError::new(format!("--waves would write a VCD over {}", path.display()));
            return Err(error.help("give it a name that ends in .vcd"));
        }
        let window = if trigger.is_some() {
            Window::Around((*around).into())
        } else {
            Window::Between(from, to)
        };
        Ok(Some(WaveOptions { path, scopes: trace.clone(), window, trigger: trigger.clone() }))
    }
}

/// Named after the workload file, or after its folder if the file is just `workload.toml`.
fn default_vcd(workload: &Path) -> PathBuf {
    let folder = workload.parent().and_then(Path::file_name);
    let stem = workload.file_stem().unwrap_or_default();
    Path::new("waves")
        .join(folder.filter(|_| stem == "workload").unwrap_or(stem))
        .with_added_extension("vcd")
}

fn create_timeline(path: &Path) -> Result<(Output, BufWriter<File>), InputError> {
    if path.extension().is_none_or(|it| it != "json") && path.is_file() {
        let error = InputError::new(format!("--timeline would write over {}", path.display()));
        return Err(error.help("give it a name that ends in .json"));
    }
    Output::create(path)
}

/// Shows a long run's progress on standard error, if that is a terminal.
pub fn progress_bar(plan: &Plan) -> impl FnMut(u64, u64) {
    let blocks =
        (0..plan.op_count()).filter_map(|op| plan.kernel(op)).map(|op| u64::from(op.blocks)).sum();
    let style =
        ProgressStyle::with_template("{bar:30} {human_pos}/{human_len} blocks, {msg}, {elapsed}");
    let bar = ProgressBar::new(blocks).with_style(style.expect("the template is valid"));
    let (bar, mut redraw) =
        (bar.with_finish(ProgressFinish::AndClear), Instant::now() + QUIET_START);
    move |blocks, cycle| {
        if !bar.is_hidden() && Instant::now() >= redraw {
            redraw = Instant::now() + REDRAW;
            bar.set_message(format!("cycle {}", HumanCount(cycle)));
            bar.set_position(blocks);
        }
    }
}

impl Run {
    fn plan(&self) -> Result<(Plan, GlobalMemory), InputError> {
        let workload = Workload::read(&self.workload)?;
        let chip = self.hardware.chip(Some(&workload))?;
        Plan::new(workload, chip)
    }

    /// Runs again, for a waveform of the cycles up to a failure. Returns what to tell the user.
    fn trace(&self, failure: &Failure, options: run::Options) -> Result<Vec<String>, InputError> {
        let (plan, memory) = self.plan()?;
        // The instances around the property, as far down as a partition.
        let scope: Vec<_> = failure.name.split('.').collect();
        let scope = scope[..(scope.len() - 1).min(3)].join(".");
        let waves = WaveOptions {
            path: default_vcd(&self.workload),
            scopes: vec![scope],
            window: Window::Between(failure.cycle.saturating_sub(self.waves.around.into()), NEVER),
            trigger: None,
        };
        let options = run::Options { waves: Some(waves), ..options };
        Ok(run::run(&plan, memory, &options, progress_bar(&plan))?.notes)
    }

    pub fn run(&self) -> Result<ExitCode, InputError> {
        let (plan, memory) = self.plan()?;
        let options = run::Options {
            engine: match self.engine {
                Engine::Jit => sim::Engine::Jit,
                Engine::Reference => sim::Engine::Reference,
            },
            check: self.check,
            threads: self.threads.into(),
            max_cycles: self.max_cycles,
            preempt_every: self.preempt_every,
            spans: self.blocks || self.timeline.is_some(),
            contention: false,
            lines: self.lines,
            waves: self.waves.options(&self.workload, &plan)?,
        };
        // Before the run, so that a mistaken folder does not cost one.
        self.save.iter().try_for_each(|folder| Output::create_folder(folder))?;
        let timeline = self.timeline.as_deref().map(create_timeline).transpose()?;
        let mut outcome = run::run(&plan, memory, &options, progress_bar(&plan))?;
        if self.preempt_every.is_some() && outcome.switches.iter().all(|it| it.saved_bytes == 0) {
            let causes = "the run is too short, or the chip's `preemption` is not `instruction`";
            outcome.warnings.push(format!("--preempt-every saved nothing: {causes}"));
        }
        if let (Ending::PropertyFailed(failure), None) = (&outcome.ending, &options.waves) {
            outcome.notes =
                self.trace(failure, options).unwrap_or_else(|error| vec![error.to_string()]);
        }

        if let Some(folder) = &self.save {
            for (buffer, &address) in plan.workload.buffers.iter().zip(&plan.addresses) {
                let path = folder.join(&buffer.name).with_added_extension("npy");
                Output::write(&path, |file| buffer.write_npy(outcome.memory.bytes(address), file))?;
            }
        }
        if let Some((output, mut file)) = timeline {
            output
                .finish(write_timeline(&plan, &outcome, &mut file).and_then(|()| file.flush()))?;
        }
        if self.json {
            print_json(&Report::new(&plan, &outcome, self.blocks))?;
        } else {
            print(|out| {
                write!(
                    out,
                    "{}",
                    Summary { plan: &plan, outcome: &outcome, with_spans: self.blocks }
                )
            })?;
        }
        Ok(conclude(&plan, &outcome))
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
    if diagnosis.is_some() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}
