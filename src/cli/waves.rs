//! The options that ask for a waveform.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use warpwright_hdl::sim::NEVER;
use warpwright_hdl::wave::Window;
use warpwright_io::InputError;
use warpwright_io::time::Time;

use crate::plan::Plan;
use crate::run::{Trigger, WaveFiles, WaveOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Waveform (each of these implies --waves)")]
pub struct WaveArgs {
    /// Write a VCD or an FST, and a GTKWave save file beside it [default: waves/NAME.vcd]
    #[arg(long, value_name = "FILE.vcd|FILE.fst")]
    waves: Option<Option<PathBuf>>,
    /// Trace this scope, such as sm3, sm0.partition1 or arbiter [default: front_end and sm0]
    #[arg(long, value_name = "SCOPE")]
    trace: Vec<String>,
    /// Leave out what comes before this time, such as 2.5us, or this cycle
    #[arg(long, value_name = "TIME", value_parser = TimeOrCycle::parse)]
    from: Option<TimeOrCycle>,
    /// Leave out what comes after this time or cycle
    #[arg(long, value_name = "TIME", value_parser = TimeOrCycle::parse)]
    to: Option<TimeOrCycle>,
    /// Keep only the cycles around a failure, a context switch, a kernel's start, or the first in which an expression is true
    #[arg(long, value_name = "failure|switch[=N]|kernel=NAME|when=EXPRESSION", value_parser = parse_trigger, conflicts_with_all = ["from", "to"])]
    trigger: Option<Trigger>,
    /// How many cycles to keep on each side of the trigger
    #[arg(long, value_name = "CYCLES", default_value_t = 500, requires = "trigger")]
    pub around: u32,
}

#[derive(Clone, Copy)]
pub enum TimeOrCycle {
    Cycle(u64),
    Time(Time),
}

impl TimeOrCycle {
    pub fn parse(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Cycle).or_else(|_| text.parse().map(Self::Time))
    }

    pub fn cycle(self, plan: &Plan) -> u64 {
        match self {
            Self::Cycle(cycle) => cycle,
            Self::Time(time) => time.cycles(plan.chip.clock_mhz),
        }
    }
}

fn parse_trigger(text: &str) -> Result<Trigger, String> {
    match text.split_once('=').map_or((text, None), |(kind, value)| (kind, Some(value))) {
        ("failure", None) => Ok(Trigger::Failure),
        ("switch", None) => Ok(Trigger::Switch(1)),
        ("switch", Some(number)) => match number.parse() {
            Ok(number @ 1..) => Ok(Trigger::Switch(number)),
            _ => Err("switches are counted from 1".into()),
        },
        ("kernel", Some(name)) => Ok(Trigger::Kernel(name.into())),
        ("when", Some(condition)) if !condition.trim().is_empty() => {
            Ok(Trigger::When(condition.into()))
        }
        _ => {
            Err("expected `failure`, `switch`, `switch=N`, `kernel=NAME` or `when=EXPRESSION`"
                .into())
        }
    }
}

impl WaveArgs {
    pub fn options(&self, name: &OsStr, plan: &Plan) -> Result<Option<WaveOptions>, InputError> {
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
        let files = wave_files(waves.clone().flatten(), name)?;
        let window = if trigger.is_some() {
            Window::Around((*around).into())
        } else {
            Window::Between(from, to)
        };
        Ok(Some(WaveOptions { files, scopes: trace.clone(), window, trigger: trigger.clone() }))
    }
}

/// The files at `path`, or else those in `waves/` that are called `name`.
pub fn wave_files(path: Option<PathBuf>, name: &OsStr) -> Result<WaveFiles, InputError> {
    let path = path
        .unwrap_or_else(|| Path::new("waves").join([name, ".vcd".as_ref()].join(OsStr::new(""))));
    if path.extension().is_some_and(|it| it == "gtkw" || it == "filter") {
        let error = InputError::new(format!(
            "{} is the name of the save file or its filter",
            path.display()
        ));
        return Err(error.help("give --waves a name that ends in .vcd or .fst"));
    }
    Ok(WaveFiles(path))
}
