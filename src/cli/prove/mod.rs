//! `warpwright prove`

mod cache;
mod job;
mod results;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rayon::prelude::*;
use warpwright_chip::{Chip, hardware, properties, verilog_notes};
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};
use warpwright_io::time::Time;
use warpwright_rtl::policy::Point;
use warpwright_verify::proof_size::Size;

use self::job::{Job, Subject};
use self::results::{Document, Property, Proved};
use super::{FAILED, Hardware, counting_bar, print, print_json, tell};
use crate::html;

const UNIT_TIME: Duration = Duration::from_mins(10);
/// The time limit for a policy is shorter, because its author is waiting for the result.
pub const POLICY_TIME: Duration = Duration::from_mins(2);
/// The slowest proofs, which start first so that no core waits for one at the end.
const SLOWEST: [&str; 9] = [
    "chip",
    "block_dispatcher",
    "throttle",
    "named_barriers",
    "convergence",
    "front_end",
    "allocator",
    "simt_stack",
    "sm",
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright prove barrier scoreboard
  warpwright prove --arbiter mine.v --fairness
  warpwright prove --policy placement=mine.sv
  warpwright prove --props my_rules.sv --html proofs.html")]
pub struct Prove {
    /// The units to prove [default: all, or only those that --policy, --unit and --props give]
    #[arg(value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    hardware: Hardware,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// The cycles that a bounded check covers [default: 6 to 13, by unit]
    #[arg(long, value_name = "CYCLES", value_parser = clap::value_parser!(u16).range(1..=1000))]
    depth: Option<u16>,
    /// The time for each unit, after which what is undecided is `unknown` [default: 10min; 2min for a policy or for your own unit]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Time>,
    /// The registers that the scoreboard tells apart [default: as in `export`, a thread's most]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    entries: Option<u16>,
    /// Also decide whether each arbiter serves no requester twice while another waits
    #[arg(long)]
    fairness: bool,
    /// Also write a waveform for each cover that is reached
    #[arg(long)]
    covers: bool,
    /// Also exit with 1 if anything is bounded, vacuous, unreachable, unknown or not checked
    #[arg(long)]
    strict: bool,
    /// Write a page of every claim, with its assumptions and its unit's mutation score
    #[arg(long, value_name = "FILE.html")]
    html: Option<PathBuf>,
    /// The mutants of each unit that the page's scores are from
    #[arg(long, value_name = "N", default_value_t = 40, requires = "html")]
    mutants: u32,
    /// Prove every unit afresh, even one that has not changed since it was last proved
    #[arg(long)]
    no_cache: bool,
}

impl Prove {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let chip = self.hardware.chip(None)?;
        self.html.iter().try_for_each(|it| Output::check_writable("--html", "html", it))?;
        let jobs = self.jobs(&chip)?;
        let bar = counting_bar(jobs.len(), "units");
        let mut queue: Vec<_> = jobs.iter().enumerate().collect();
        queue.sort_by_key(|(_, job)| {
            SLOWEST.iter().position(|&slow| slow == job.unit).unwrap_or(usize::MAX)
        });
        let prove =
            |(place, job): (usize, &Job)| (place, job.prove_or_shrink().inspect(|_| bar.inc(1)));
        let mut results: Vec<_> = queue.into_iter().par_bridge().map(prove).collect();
        bar.finish_and_clear();
        results.sort_by_key(|(place, _)| *place);
        let results: Vec<_> =
            results.into_iter().map(|(_, result)| result).collect::<Result<_, _>>()?;
        let results: Vec<Proved> = results.into_iter().flatten().collect();

        let document = Document::of(&results);
        let fails = |property: &&Property| match &*property.result {
            "refuted" => true,
            "bounded" | "vacuous" | "unreachable" | "unknown" => self.strict,
            _ => false,
        };
        let has_failed = document.properties.iter().any(fails)
            || self.strict && !verilog_notes::unchecked_statements(&chip).is_empty();
        if let Some(path) = &self.html {
            let page = document.for_page(&chip.name, self.hardware.options(), &results, path);
            defer_error(Output::write(path, |file| html::write_proofs(&page, file)));
        }
        if self.json {
            print_json(&document)?;
        } else {
            // All units' properties take hundreds of lines, so they are listed only for chosen units.
            let Hardware { policy, verilog, .. } = &self.hardware;
            let is_chosen =
                self.units.len() + policy.len() + verilog.unit.len() + verilog.props.len() > 0;
            print(|out| document.write(&results, is_chosen, out))?;
        }
        Ok(if has_failed { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
    }

    /// A point that `--policy` does not name is proved with each policy that has a name.
    fn jobs<'a>(&'a self, chip: &'a Chip) -> Result<Vec<Job<'a>>, InputError> {
        let mut config = hardware::for_proof(chip)?;
        config.scoreboard_entries = self.entries.map_or(config.scoreboard_entries, usize::from);
        super::warn_of_unchecked_statements(chip);
        config.states_fairness = self.fairness;
        for warning in verilog_notes::unset_registers(chip) {
            tell(format!("warning: {warning}\n"));
        }
        let mut jobs = Vec::new();
        let units = self.hardware.units(&self.units)?;
        self.hardware.refuse_composites(&units)?;
        self.hardware.refuse_unused_properties(chip, &units)?;
        for unit in units {
            let mut variants = vec![self.hardware.for_proof_of(unit, config)];
            if let Some(point) = Point::of_unit(unit) {
                for policy in self.hardware.policies(chip, point)?.split_off(1) {
                    policy.install(variants.push_mut(config));
                }
            } else {
                variants[0].states_fairness = false;
            }
            for config in variants {
                let job = |size, subject| Job { command: self, chip, unit, size, subject };
                let (own, for_bound) =
                    (Size::for_proof(unit, config), Size::for_bound(unit, config));
                let sizes = match properties::reach(chip, unit)? {
                    false => vec![job(own, Subject::Own)],
                    true if own.config == for_bound.config => vec![job(own, Subject::Both)],
                    true => vec![job(own, Subject::Own), job(for_bound, Subject::Bound)],
                };
                // A fault in the user's file should not wait for the proofs before it.
                sizes
                    .iter()
                    .filter(|it| it.subject != Subject::Own)
                    .try_for_each(|it| it.design().map(drop))?;
                jobs.extend(sizes);
            }
        }
        Ok(jobs)
    }
}
