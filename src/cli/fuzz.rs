//! `warpwright fuzz`

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::HumanCount;
use rayon::prelude::*;
use warpwright_io::InputError;
use warpwright_rtl::policy::Point;

use super::{FAILED, Hardware, counting_bar, print};
use crate::report::table;
use warpwright_verify::{Campaign, Covers, Finding, Statistics};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright fuzz scoreboard simt_stack --seed 7
  warpwright fuzz --arbiter mine.v")]
pub struct Fuzz {
    /// The units to test [default: all, or only those that --policy and --unit give]
    #[arg(value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    hardware: Hardware,
    /// Decides every case
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Cases for each unit at each size, with each policy
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    cases: u32,
}

impl Fuzz {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let campaign = self.campaign()?;
        let unit_stats = self.fuzz(&campaign)?;
        print(|out| self.report(&unit_stats, out))?;
        Ok(exit_code(&unit_stats))
    }

    fn campaign(&self) -> Result<Campaign, InputError> {
        let chip = self.hardware.chip(None)?;
        let mut policies = Vec::new();
        for point in Point::ALL {
            policies.extend(self.hardware.policies(&chip, point)?);
        }
        let (seed, cases) = (self.seed, self.cases as usize);
        Ok(Campaign { chip, policies, seed, cases, folder: "waves".into() })
    }

    /// Fuzzes the units, with a progress bar on standard error if that is a terminal.
    fn fuzz(&self, campaign: &Campaign) -> Result<Vec<Statistics>, InputError> {
        let mut units = self.hardware.units(&self.units)?;
        // The mechanisms' models know only the built-in policies and units, so the whole chip tests the others.
        let has_own = self.hardware.policy.iter().any(|it| it.point != Point::Warp)
            || !self.hardware.verilog.unit.is_empty();
        if has_own && !units.contains(&"chip") {
            units.push("chip");
        }
        self.hardware.refuse_unused_properties(&campaign.chip, &units)?;
        super::warn_of_unchecked_statements(&campaign.chip);
        let bar = counting_bar(units.len(), "units");
        let fuzz = |unit| crate::fuzz::fuzz(unit, campaign).inspect(|_| bar.inc(1));
        let unit_stats: Vec<_> = units.into_par_iter().with_max_len(1).map(fuzz).collect();
        bar.finish_and_clear();
        unit_stats.into_iter().collect()
    }

    fn report(&self, unit_stats: &[Statistics], out: &mut dyn Write) -> io::Result<()> {
        let share = |all: &Covers| match all.len() {
            0 => "-".into(),
            count => format!("{}/{count}", all.values().filter(|&&it| it).count()),
        };
        let row = |it: &Statistics| {
            let Statistics { unit, sizes, cases, cycles, covers, properties, states, finding } = it;
            let cells = [
                sizes.join(" "),
                HumanCount(*cases as u64).to_string(),
                HumanCount(*cycles).to_string(),
                share(covers),
                share(properties),
                share(states),
                if finding.is_some() { "FAILED" } else { "passed" }.into(),
            ];
            (*unit, cells.into())
        };
        let header =
            ["unit", "sizes", "cases", "cycles", "covers", "properties", "states", "result"];
        writeln!(out, "seed {}\n\n{}", self.seed, table(&header, unit_stats.iter().map(row)))?;

        let headings = [
            "Covers that no case reached",
            "Properties that never applied",
            "States that no case reached",
        ];
        for (list, heading) in headings.into_iter().enumerate() {
            let passed = unit_stats.iter().filter(|statistics| statistics.finding.is_none());
            let missed = passed.flat_map(|statistics| {
                let all = [&statistics.covers, &statistics.properties, &statistics.states][list];
                let missed = all.iter().filter(|(_, reached)| !**reached);
                missed.map(|(name, _)| format!("\n  {}: {name}", statistics.unit))
            });
            if let missed = missed.collect::<String>()
                && !missed.is_empty()
            {
                writeln!(out, "\n{heading}:{missed}")?;
            }
        }
        let mut findings = unit_stats.iter().filter_map(|it| Some((it.unit, it.finding.as_ref()?)));
        findings.try_for_each(|(unit, finding)| self.explain(unit, finding, out))
    }

    fn explain(&self, unit: &str, finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
        let (Finding { place, case_number, cause, story, waveform, rerun }, seed) =
            (finding, self.seed);
        writeln!(out, "\n`{unit}` fails {place}, in case {case_number} of seed {seed}:")?;
        writeln!(out, "  {}\n{story}", cause.replace('\n', "\n  "))?;
        if let Some(waveform) = waveform {
            writeln!(out, "waveform: open {} in GTKWave", waveform.display())?;
        }
        let options = [("--seed", seed.to_string()), ("--cases", self.cases.to_string())];
        let options = options.into_iter().chain(self.hardware.options());
        let options: String =
            options.map(|(name, value)| format!(" {name} {}", quoted(&value))).collect();
        writeln!(out, "repeat: warpwright fuzz {unit}{options}")?;
        if let Some((workload, options)) = rerun {
            let workload = quoted(&workload.to_string_lossy());
            let own = self
                .hardware
                .options()
                .into_iter()
                .filter(|it| ["--props", "-I", "-D"].contains(&it.0));
            let own: String =
                own.map(|(name, value)| format!(" {name} {}", quoted(&value))).collect();
            writeln!(out, "the shrunk case alone: warpwright run {workload} {options}{own}")?;
        }
        Ok(())
    }
}

fn exit_code(unit_stats: &[Statistics]) -> ExitCode {
    let has_failed = unit_stats.iter().any(|statistics| statistics.finding.is_some());
    if has_failed { ExitCode::from(FAILED) } else { ExitCode::SUCCESS }
}

/// Quotes `word` for a shell, if it needs quoting.
pub fn quoted(word: &str) -> String {
    if word.chars().all(|letter| letter.is_alphanumeric() || "-_=./".contains(letter)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use warpwright_rtl::policy::AnyPolicy;

    use super::super::{Cli, Command};
    use super::*;
    use crate::fuzz::tests::FalseLrr;

    /// Runs `command` as if `lrr` were wrong. Returns its exit status and what it prints.
    fn with_a_wrong_lrr(command: &str) -> (ExitCode, String) {
        let Command::Fuzz(fuzz) = Cli::parse_from(command.split(' ')).command else { panic!() };
        let (folder, mut out) = (tempfile::tempdir().unwrap(), Vec::new());
        let campaign = Campaign { folder: folder.path().into(), ..fuzz.campaign().unwrap() };
        let campaign = campaign.with_only(AnyPolicy::Warp(&FalseLrr));
        let unit_stats = fuzz.fuzz(&campaign).unwrap();
        fuzz.report(&unit_stats, &mut out).unwrap();
        let printed = String::from_utf8(out).unwrap();
        (exit_code(&unit_stats), printed.replace(folder.path().to_str().unwrap(), "waves"))
    }

    #[test]
    fn a_failure_exits_1_and_prints_its_shrunk_case_and_a_command_that_repeats_it() {
        let (code, printed) =
            with_a_wrong_lrr("warpwright fuzz --arbiter lrr --chip tiny --set sms=3 --seed 7");
        assert_eq!(code, ExitCode::from(1));
        let (table, finding) = printed.split_once("FAILED\n\n").unwrap();
        assert!(table.starts_with("seed 7"));
        insta::assert_snapshot!(finding, @r"
        `arbiter` fails at size 3 with lrr, in case 0 of seed 7:
          `grant` is 0x1 in cycle 2, where the model has 0x4
        Shrunk from 4 cycles to 3. Inputs that change:
          cycle 0: launch=0x1 accept=1
          cycle 1: request=0x1 launch=0x4 resident=0x1
          cycle 2: request=0x5 launch=0x0 resident=0x5
        waveform: open waves/fuzz_arbiter.gtkw in GTKWave
        repeat: warpwright fuzz arbiter --seed 7 --cases 32 --chip tiny --set sms=3 --arbiter lrr
        ");
        let command = printed.lines().find_map(|line| line.strip_prefix("repeat: ")).unwrap();
        assert_eq!(with_a_wrong_lrr(command), (code, printed.clone()));
    }

    #[test]
    fn a_word_is_quoted_only_if_a_shell_would_split_it() {
        assert_eq!(["sms=3", "Al's chip.toml"].map(quoted), ["sms=3", r"'Al'\''s chip.toml'"]);
    }
}
