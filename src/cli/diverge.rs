//! `warpwright diverge`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;
use warpwright_chip::{PolicyChoice, policies};
use warpwright_io::InputError;
use warpwright_io::vfs::Vfs;

use super::hardware::Hardware;
use super::run::{check_output_paths, name_of};
use super::waves::wave_files;
use super::{FAILED, print, print_json, signals, tell};
use crate::demos::DEMOS;
use crate::plan::Plan;
use crate::report::{duration, text_table};
use crate::run::diverge::{Comparison, Search, first_difference};
use crate::run::{self, Options};
use crate::workload::Workload;

const MOST_SIGNALS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright diverge matmul --arbiter gto --arbiter lrr
  warpwright diverge work.toml --policy mine.sv --waves parted.fst

Give one point two policies, or one policy to hold against the chip's own.")]
pub struct Diverge {
    /// A workload file, or the name of a demo
    #[arg(value_name = "WORKLOAD.toml|DEMO")]
    workload: PathBuf,
    #[command(flatten)]
    hardware: Hardware,
    /// Print the result as one JSON document
    #[arg(long)]
    json: bool,
    /// Stop after this many cycles
    #[arg(long, value_name = "N")]
    max_cycles: Option<u64>,
    /// Where to write the waveform of both runs [default: waves/NAME_diverge.vcd]
    #[arg(long, value_name = "FILE.vcd|FILE.fst")]
    waves: Option<PathBuf>,
    /// Trace this scope too, besides the one in which the runs part
    #[arg(long, value_name = "SCOPE")]
    trace: Vec<String>,
    /// How many cycles to keep on each side of the first difference
    #[arg(long, value_name = "CYCLES", default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=100_000))]
    around: u32,
}

impl Diverge {
    /// The `--policy` options of each run.
    fn choices(&self) -> Result<[Vec<PolicyChoice>; 2], InputError> {
        let all = &self.hardware.policy;
        let is_repeated =
            |it: &&PolicyChoice| all.iter().filter(|other| other.point == it.point).count() > 1;
        let (varied, shared): (Vec<_>, Vec<_>) = all.iter().partition(is_repeated);
        match (&varied[..], &shared[..]) {
            (&[first, second], _) => {
                Ok([first, second]
                    .map(|own| shared.iter().copied().chain([own]).cloned().collect()))
            }
            ([], &[only]) => Ok([Vec::new(), vec![only.clone()]]),
            _ => Err(InputError::new("the runs must differ in the policy of one point")
                .help("give that point two policies, as in `--arbiter gto --arbiter lrr`")),
        }
    }

    pub fn run(&self) -> Result<ExitCode, InputError> {
        let demo =
            DEMOS.iter().find(|it| self.workload == Path::new(it.name) && !self.workload.is_file());
        let (vfs, path) = demo.map_or((Vfs::Disk, &*self.workload), |it| {
            (Vfs::Memory(it.files), Path::new(it.files[0].0))
        });
        let choices = self.choices()?;
        let plan = |choices: &[PolicyChoice]| {
            let workload = Workload::read_from(vfs, path)?;
            let chip = self.hardware.chip_with(Some(&workload), choices)?;
            Plan::new(workload, chip)
        };
        let plans = || Ok::<_, InputError>([plan(&choices[0])?, plan(&choices[1])?]);
        let mut name = name_of(&self.workload);
        name.push("_diverge");
        let files = wave_files(self.waves.clone(), &name)?;
        check_output_paths(files.paths().map(|(extension, path)| ("--waves", extension, path)))?;

        let (first, point) = (plans()?, choices[1].last().expect("it has its own policy").point);
        let [a, b] = [&first[0], &first[1]]
            .map(|it| policies::of(&it.0.chip, point).map(|it| it.name().to_string()));
        let names = [a?, b?];
        let (interrupt, max_cycles) = (signals::interrupt_flag(), self.max_cycles);
        let options =
            Options { threads: run::cores(), max_cycles, interrupt, ..Options::default() };
        let found = first_difference(first, &options)?;
        if options.interrupt.load(std::sync::atomic::Ordering::Relaxed) {
            return Ok(signals::exit_code());
        }
        let plans = plans()?;
        self.report(&names, &found, &plans[0].0)?;
        if let Some(divergence) = &found.divergence {
            let (tops, scopes, around) = (["first", "second"], &self.trace, self.around.into());
            let titles = [0, 1].map(|run| format!("{}: {}", tops[run], names[run]));
            let note = Comparison { files: &files, tops, titles, scopes, around }
                .write(plans, &options, divergence)?;
            note.into_iter().for_each(|it| tell(format!("\n{it}")));
        }
        for (name, status) in names.iter().zip(found.failures).filter_map(|it| Some((it.0, it.1?)))
        {
            tell(format!(
                "\n{status}: the run with {name} has ended by then; `warpwright run` says why"
            ));
        }
        Ok(if found.failures == [None; 2] { ExitCode::SUCCESS } else { FAILED.into() })
    }

    fn report(
        &self,
        names: &[String; 2],
        Search { divergence, cycle, .. }: &Search,
        plan: &Plan,
    ) -> Result<(), InputError> {
        let signals = divergence.iter().flat_map(|it| &it.signals);
        let rows = signals.map(|(it, [a, b])| {
            [format!("{}.{}", it.scope.trim_start_matches("chip."), it.name), a.clone(), b.clone()]
        });
        let (rows, [first, second]) = (Vec::from_iter(rows), names);
        if self.json {
            let signals = Vec::from_iter(
                rows.iter().map(|[name, a, b]| json!({ "name": name, "values": [a, b] })),
            );
            return print_json(
                &json!({ "policies": names, "cycle": divergence.as_ref().map(|it| it.cycle), "signals": signals }),
            );
        }
        print(|out| match divergence {
            None => {
                writeln!(out, "{first} and {second} decide alike in all {cycle} cycles")
            }
            Some(_) => {
                writeln!(
                    out,
                    "{first} and {second} first differ in cycle {cycle}, at {}\n",
                    duration(*cycle, plan)
                )?;
                writeln!(
                    out,
                    "{}",
                    text_table(["signal", first, second], rows.iter().take(MOST_SIGNALS).cloned())
                )?;
                match rows.len().saturating_sub(MOST_SIGNALS) {
                    0 => Ok(()),
                    more => writeln!(out, "and {more} more, which --json lists"),
                }
            }
        })
    }
}
