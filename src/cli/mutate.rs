//! `warpwright mutate`

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use warpwright_formal::{Fate, Mutant, MutationOptions, mutate};

use super::{Hardware, counting_bar, print, print_json};
use crate::hardware;
use crate::proof_size::Size;
use crate::report::table;
use crate::source::InputError;
use crate::time::Time;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright mutate barrier
  warpwright mutate --arbiter gto --json")]
pub struct Mutate {
    /// The units to plant faults in [default: all, or only the arbiter if --arbiter is given]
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
}

#[derive(Clone, Serialize)]
struct Survivor {
    unit: &'static str,
    source: String,
    fault: String,
    /// Otherwise time ran out before that was known.
    changes_behaviour: bool,
}

#[derive(Default, Serialize)]
struct Score {
    mutants: usize,
    killed: usize,
    equivalent: usize,
    /// The others of `equivalent` change nothing in a bounded check and in random runs.
    proved_equivalent: usize,
    survivors: Vec<Survivor>,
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
}

impl Score {
    fn count(&mut self, unit: &'static str, mutant: &Mutant) {
        self.mutants += 1;
        match mutant.fate {
            Fate::Killed => self.killed += 1,
            Fate::Equivalent | Fate::EquivalentSoFar => {
                self.equivalent += 1;
                self.proved_equivalent += usize::from(mutant.fate == Fate::Equivalent);
            }
            fate => self.survivors.push(Survivor {
                unit,
                source: mutant.source.to_string(),
                fault: mutant.fault.clone(),
                changes_behaviour: fate == Fate::Survived,
            }),
        }
    }

    fn cells(&self) -> Vec<String> {
        let Self { mutants, killed, equivalent, proved_equivalent, survivors } = self;
        let counts = [
            *mutants,
            *proved_equivalent,
            equivalent - proved_equivalent,
            *killed,
            survivors.len(),
        ];
        // Rounded down, so that a miss never shows as a hit.
        let caught = (1000 * killed).checked_div(killed + survivors.len());
        let caught =
            caught.map_or("-".into(), |caught| format!("{}.{}%", caught / 10, caught % 10));
        counts.iter().map(usize::to_string).chain([caught]).collect()
    }
}

impl Mutate {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let (config, mut document) =
            (hardware::shipped(&self.hardware.chip(None)?)?, Document::default());
        for unit in self.hardware.units(&self.units)? {
            let (size, mut options) =
                (Size::for_mutation(unit, config), MutationOptions::default());
            (options.mutants, options.seed) = (self.mutants as usize, self.seed);
            (options.depth, options.time_limit) = (size.depth, self.timeout.into());
            let bar = counting_bar(0, &format!("mutants of {unit}"));
            let mutants = mutate(&hardware::design(unit, size.config)?, &options, |count| {
                bar.set_length(count as u64);
                bar.inc(1);
            });
            bar.finish_and_clear();
            let mut score = Score::default();
            for mutant in &mutants {
                [&mut score, &mut document.total]
                    .into_iter()
                    .for_each(|score| score.count(unit, mutant));
            }
            document.units.push(Unit { unit, size: size.describe(unit), score });
        }
        if self.json { print_json(&document) } else { print(|out| report(&document, out)) }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn report(Document { total, units }: &Document, out: &mut dyn Write) -> io::Result<()> {
    let header =
        ["unit", "mutants", "proved equivalent", "no change seen", "killed", "survived", "caught"];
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
        let doubt = if *changes_behaviour { "" } else { " (out of time; it may change nothing)" };
        writeln!(out, "  {unit}: {source}: {fault}{doubt}")
    })
}
