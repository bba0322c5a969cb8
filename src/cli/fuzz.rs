//! `warpwright fuzz`

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rayon::prelude::*;
use warpwright_rtl::arbiter::BUILT_IN;

use super::{FAILED, Hardware, print};
use crate::fuzz::{Campaign, Finding, Tally};
use crate::hardware;
use crate::report::table;
use crate::source::InputError;

#[derive(clap::Args)]
pub struct Fuzz {
    /// The units to test [default: all, or only the arbiter if --arbiter is given]
    #[arg(value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    hardware: Hardware,
    /// Decides every case
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Cases for each unit at each size, with each placement or arbiter
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    cases: u32,
}

impl Fuzz {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let campaign = self.campaign()?;
        let tallies = self.fuzz(&campaign)?;
        print(|out| self.report(&tallies, out))?;
        Ok(exit_code(&tallies))
    }

    fn campaign(&self) -> Result<Campaign, InputError> {
        let chip = self.hardware.chip(None)?;
        let arbiters = match self.hardware.arbiter {
            Some(_) => vec![hardware::arbiter(&chip)?],
            None => BUILT_IN.to_vec(),
        };
        let (seed, cases) = (self.seed, self.cases as usize);
        Ok(Campaign { chip, arbiters, seed, cases, folder: "waves".into() })
    }

    /// Shows its progress on standard error, if that is a terminal.
    fn fuzz(&self, campaign: &Campaign) -> Result<Vec<Tally>, InputError> {
        let units = self.hardware.units(&self.units)?;
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} units, {elapsed}");
        let bar = ProgressBar::new(units.len() as u64);
        bar.set_style(style.expect("the template is valid"));
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
        let fuzz = |unit| campaign.fuzz(unit).inspect(|_| bar.inc(1));
        let tallies: Vec<_> = units.into_par_iter().with_max_len(1).map(fuzz).collect();
        bar.finish_and_clear();
        tallies.into_iter().collect()
    }

    fn report(&self, tallies: &[Tally], out: &mut dyn Write) -> io::Result<()> {
        let row = |Tally { unit, sizes, cases, cycles, covers, finding }: &Tally| {
            let reached = covers.values().filter(|&&reached| reached).count();
            let cells = [
                sizes.join(" "),
                HumanCount(*cases as u64).to_string(),
                HumanCount(*cycles).to_string(),
                format!("{reached}/{}", covers.len()),
                if finding.is_some() { "FAILED" } else { "passed" }.into(),
            ];
            (*unit, cells.into())
        };
        let header = ["unit", "sizes", "cases", "cycles", "covers", "result"];
        writeln!(out, "seed {}\n\n{}", self.seed, table(&header, tallies.iter().map(row)))?;

        let passed = tallies.iter().filter(|tally| tally.finding.is_none());
        let missed = passed.flat_map(|tally| {
            let missed = tally.covers.iter().filter(|(_, reached)| !**reached);
            missed.map(|(name, _)| format!("\n  {}: {name}", tally.unit))
        });
        if let missed = missed.collect::<String>()
            && !missed.is_empty()
        {
            writeln!(out, "\nCovers that no case reached:{missed}")?;
        }
        let mut findings = tallies.iter().filter_map(|it| Some((it.unit, it.finding.as_ref()?)));
        findings.try_for_each(|(unit, finding)| self.explain(unit, finding, out))
    }

    fn explain(&self, unit: &str, finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
        let (Finding { place, case_number, cause, story, waveform, rerun }, seed) =
            (finding, self.seed);
        writeln!(out, "\n`{unit}` fails at {place}, in case {case_number} of seed {seed}:")?;
        writeln!(out, "  {cause}\n{story}")?;
        if let Some(waveform) = waveform {
            writeln!(out, "waveform: open {} in GTKWave", waveform.display())?;
        }
        let Hardware { chip, set, arbiter } = &self.hardware;
        let options =
            [("--seed", seed.to_string()), ("--cases", self.cases.to_string())].into_iter();
        let options = options
            .chain(chip.iter().map(|chip| ("--chip", chip.clone())))
            .chain(set.iter().map(|setting| ("--set", setting.to_string())))
            .chain(arbiter.iter().map(|name| ("--arbiter", name.clone())));
        let options: String =
            options.map(|(name, value)| format!(" {name} {}", quoted(&value))).collect();
        writeln!(out, "repeat: warpwright fuzz {unit}{options}")?;
        if let Some(words) = rerun {
            let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
            writeln!(out, "the shrunk case alone: warpwright run {}", words.join(" "))?;
        }
        Ok(())
    }
}

fn exit_code(tallies: &[Tally]) -> ExitCode {
    let has_failed = tallies.iter().any(|tally| tally.finding.is_some());
    if has_failed { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}

/// `word` as a shell must be given it.
fn quoted(word: &str) -> String {
    if word.chars().all(|letter| letter.is_alphanumeric() || "-_=./".contains(letter)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
