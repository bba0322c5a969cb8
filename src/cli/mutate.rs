//! `warpwright mutate`

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use warpwright_chip::{Chip, hardware, properties};
use warpwright_formal::{Fate, Mutant, MutationOptions, prove, share_killed, try_mutate};
use warpwright_io::InputError;
use warpwright_io::time::Time;
use warpwright_rtl::policy::Point;

use super::prove::POLICY_TIME;
use super::{FAILED, Hardware, counting_bar, print, print_json, tell};
use crate::report::table;
use warpwright_verify::proof_size::Size;

/// The units that have an arbiter in them.
const AROUND_AN_ARBITER: [&str; 3] = ["partition", "sm", "chip"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright mutate barrier
  warpwright mutate scoreboard --at-least 95
  warpwright mutate --arbiter gto --json")]
pub struct Mutate {
    /// The units to plant faults in [default: all, or only those that --policy and --unit give]
    #[arg(value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    hardware: Hardware,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Try at most this many mutants of each unit
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    mutants: u32,
    /// Draws the mutants of a unit that has more
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The time for each mutant, after which it counts as a survivor
    #[arg(long, value_name = "TIME", default_value = "20s")]
    timeout: Time,
    /// Exit with 1 unless each unit's properties catch this share of its mutants. Hard mutants get
    /// no more time once they do
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    at_least: Option<u8>,
}

#[derive(Clone, Serialize)]
struct Survivor {
    unit: &'static str,
    source: String,
    fault: String,
    /// If false, the mutant is undecided: no change was seen, and none was ruled out.
    changes_behaviour: bool,
}

#[derive(Default, Serialize)]
struct Score {
    mutants: usize,
    killed: usize,
    /// The mutants that are proved to change no output.
    equivalent: usize,
    /// Always equal to `equivalent`.
    proved_equivalent: usize,
    survivors: Vec<Survivor>,
}

/// A property that fails before any fault is planted.
#[derive(Serialize)]
struct Refuted {
    unit: &'static str,
    size: String,
    name: String,
    source: String,
}

#[derive(Serialize)]
struct Unit {
    unit: &'static str,
    size: String,
    #[serde(flatten)]
    score: Score,
}

#[derive(Default, Serialize)]
struct Document {
    #[serde(flatten)]
    total: Score,
    units: Vec<Unit>,
    /// Properties that fail with no fault planted. A unit that has any gets no score.
    refuted: Vec<Refuted>,
}

impl Score {
    fn count(&mut self, unit: &'static str, mutant: &Mutant) {
        self.mutants += 1;
        match mutant.fate {
            Fate::Killed => self.killed += 1,
            Fate::Equivalent => {
                self.equivalent += 1;
                self.proved_equivalent += 1;
            }
            fate => self.survivors.push(Survivor {
                unit,
                source: mutant.place.clone(),
                fault: mutant.fault.clone(),
                changes_behaviour: fate == Fate::Survived,
            }),
        }
    }

    fn caught(&self) -> f64 {
        share_killed(self.killed, self.mutants - self.equivalent)
    }

    fn cells(&self) -> Vec<String> {
        let Self { mutants, killed, equivalent, survivors, .. } = self;
        let changing = survivors.iter().filter(|it| it.changes_behaviour).count();
        let counts = [*mutants, *equivalent, *killed, changing, survivors.len() - changing];
        // Rounded down, so that a score with a survivor never shows as 100%.
        let caught = (1000 * killed).checked_div(mutants - equivalent);
        let caught =
            caught.map_or("-".into(), |caught| format!("{}.{}%", caught / 10, caught % 10));
        counts.iter().map(usize::to_string).chain([caught]).collect()
    }
}

impl Mutate {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let (chip, mut document) = (self.hardware.chip(None)?, Document::default());
        let (config, mut units) = (hardware::config(&chip)?, self.hardware.units(&self.units)?);
        self.hardware.refuse_composites(&units)?;
        self.hardware.refuse_unused_properties(&chip, &units)?;
        super::warn_of_unchecked_statements(&chip);
        for point in Point::ALL {
            let is_inside = |unit: &&str| {
                *unit == point.unit()
                    || point == Point::Warp
                        && self.hardware.chooses(point)
                        && AROUND_AN_ARBITER.contains(unit)
            };
            if units.iter().any(is_inside) {
                let refuted = refutations_of_the_policy(&chip, point.unit())?;
                units.retain(|unit| refuted.is_empty() || !is_inside(unit));
                document.refuted.extend(refuted);
            }
        }
        let (pass_mark, mut below) = (self.at_least.map(|it| f64::from(it) / 100.0), Vec::new());
        for unit in units {
            let (own, mut options) =
                (self.hardware.for_proof_of(unit, config), MutationOptions::default());
            options.only_bound = properties::reach(&chip, unit)?;
            let size = if options.only_bound {
                Size::for_bound(unit, own)
            } else {
                Size::for_mutation(unit, own)
            };
            (options.mutants, options.seed) = (self.mutants as usize, self.seed);
            (options.depth, options.time_limit) = (size.depth, self.timeout.into());
            options.pass_mark = pass_mark;
            let bar = counting_bar(0, &format!("mutants of {unit}"));
            let mutants = try_mutate(
                &hardware::checked_design(&chip, unit, size.config)?,
                &options,
                |count| {
                    bar.set_length(count as u64);
                    bar.inc(1);
                },
            );
            bar.finish_and_clear();
            let mutants = match mutants {
                Ok(mutants) => mutants,
                Err(broken) => {
                    document.refuted.extend(broken.into_iter().map(|it| Refuted {
                        unit,
                        size: size.describe(unit),
                        name: it.name,
                        source: it.place,
                    }));
                    continue;
                }
            };
            let mut score = Score::default();
            for mutant in &mutants {
                score.count(unit, mutant);
                document.total.count(unit, mutant);
            }
            if pass_mark.is_some_and(|mark| score.caught() < mark) {
                below.push(unit);
            }
            document.units.push(Unit { unit, size: size.describe(unit), score });
        }
        if self.json {
            print_json(&document)?;
        } else if !document.units.is_empty() {
            print(|out| report(&document, out))?;
            if !chip.verilog.properties.is_empty() {
                tell("\nIn a unit that --props binds to, only your own assertions count.");
            }
        }
        for Refuted { unit, size, name, source } in &document.refuted {
            tell(format!(
                "refuted: `{unit}.{name}` ({source}; {size}) fails with no fault planted"
            ));
        }
        for unit in &below {
            tell(format!("the properties of `{unit}` catch fewer mutants than --at-least asks"));
        }
        if document.refuted.is_empty() {
            return Ok(if below.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(FAILED) });
        }
        tell(
            "Hardware that is already wrong gets no score; `warpwright prove` shows how it fails.",
        );
        Ok(ExitCode::from(FAILED))
    }
}

/// A policy's refuted properties at the chip's size, or else at the size used for mutation. A user's
/// policy may be wrong at either size.
fn refutations_of_the_policy(chip: &Chip, unit: &'static str) -> Result<Vec<Refuted>, InputError> {
    let config = hardware::for_proof(chip)?;
    for size in [Size::for_proof(unit, config), Size::for_mutation(unit, config)] {
        let mut options = size.options(unit);
        (options.only_refutations, options.time_limit) = (true, POLICY_TIME);
        let findings = prove(&hardware::design(unit, size.config)?, &options);
        if !findings.is_empty() {
            let refuted = findings.into_iter().map(|it| (it.name, it.place));
            let refuted = refuted.map(|(name, source)| Refuted {
                unit,
                size: size.describe(unit),
                name,
                source,
            });
            return Ok(refuted.collect());
        }
    }
    Ok(Vec::new())
}

fn report(Document { total, units, .. }: &Document, out: &mut dyn Write) -> io::Result<()> {
    let header =
        ["unit", "mutants", "proved equivalent", "killed", "survived", "undecided", "caught"];
    let rows = units.iter().map(|unit| (unit.unit, unit.score.cells()));
    writeln!(
        out,
        "{}",
        table(&header, rows.chain((units.len() > 1).then(|| ("(all)", total.cells()))))
    )?;
    if !total.survivors.is_empty() {
        writeln!(out, "\nNo property catches these:")?;
    }
    total.survivors.iter().try_for_each(|Survivor { unit, source, fault, changes_behaviour }| {
        let doubt = if *changes_behaviour { "" } else { " (undecided: it may change nothing)" };
        writeln!(out, "  {unit}: {source}: {fault}{doubt}")
    })
}
