//! Fuzzing the whole chip: random kernels on random chips, against a reference interpreter.

mod generate;
mod kernel;
mod machine;
mod ptx;
mod reference_interpreter;
#[cfg(test)]
pub mod tests;
mod trial;

use std::fs;

use rayon::prelude::*;
use warpwright_chip::policies::fits_any_size;
use warpwright_chip::{Chip, PolicyChoice, PolicyName, hardware};
use warpwright_device::Layout;
use warpwright_hdl::sim::Engine::{Jit, Reference};
use warpwright_hdl::wave::Window;
use warpwright_io::InputError;
use warpwright_io::output::defer_error;
use warpwright_rtl::policy::Point;
use warpwright_verify::case::{Case, mix};
use warpwright_verify::{Campaign, Finding, Statistics, note};

use self::machine::{STACK_DEPTH, Shape};
use self::trial::{Passed, Trial, WORKLOAD_FILE};
use crate::run::{Trigger, WatchedProperty, WaveFiles, WaveOptions};

const STEPS: usize = 80;
const SHRINK_ATTEMPTS: usize = 600;
const JIT_SHRINK_ATTEMPTS: usize = 100;

/// The shipped chip takes far longer over a case, so it gets one in this many.
const SHIPPED_SHARE: usize = 16;

/// A waveform has the last cycles of a failure, and every SM unless there are more than this.
const TRACED_CYCLES: u64 = 5000;
const TRACED_SMS: u32 = 8;

/// Fuzzes one of [`warpwright_rtl::UNITS`].
pub fn fuzz(unit: &'static str, campaign: &Campaign) -> Result<Statistics, InputError> {
    if unit == "chip" { fuzz_chip(unit, campaign) } else { campaign.fuzz_unit(unit) }
}

/// Runs the campaign's cases on random chips and then on the campaign's chip, until one fails.
fn fuzz_chip(unit: &'static str, campaign: &Campaign) -> Result<Statistics, InputError> {
    let mut shipped = campaign.chip.clone();
    shipped.stack_depth = shipped.stack_depth.max(STACK_DEPTH);
    if let Some(reason) = Shape::LEAST.occupancy(&shipped).never_fits {
        return Err(InputError::new(format!("no kernel can run on this chip: {reason}")));
    }
    // A fault in the user's file is an error, and not a failure of the first case.
    if !shipped.verilog.properties.is_empty() {
        Layout { chip: &shipped, config: hardware::config(&shipped)?, instances: vec![&shipped] }
            .build()?;
    }
    let mut statistics = Statistics::new(unit);
    let own = (&*shipped.name, Some(&shipped), campaign.cases.div_ceil(SHIPPED_SHARE));
    let random = Some(("random", None, 2 * campaign.cases)).filter(|_| fits_any_size(&shipped));
    for (size, chip, cases) in random.into_iter().chain([own]) {
        statistics.sizes.push(size.into());
        let run = |number: usize| {
            let case = Case::new(mix((campaign.seed, unit, size, number)), STEPS);
            let trial = Trial::new(&case, chip, &campaign.policies);
            let engine = if chip.is_none() && number % 4 == 3 { Reference } else { Jit };
            (trial.run(engine, None), trial)
        };
        // In batches, so that a failure ends the search soon but no thread decides which is first.
        let batch = 4 * rayon::current_num_threads();
        let batches = (0..cases).step_by(batch).map(|first| first..cases.min(first + batch));
        let results = batches.flat_map(|it| it.into_par_iter().map(run).collect::<Vec<_>>());
        for (number, (result, trial)) in results.enumerate() {
            statistics.cases += 1;
            trial
                .covers
                .iter()
                .for_each(|(name, &reached)| note(&mut statistics.covers, name, reached));
            let Ok(passed) = result else {
                statistics.finding = Some(explain(trial, number, chip, campaign));
                return Ok(statistics);
            };
            statistics.cycles += passed.cycles;
            note_coverage(&passed, &mut statistics);
        }
    }
    Ok(statistics)
}

fn note_coverage(Passed { coverage, watched, .. }: &Passed, statistics: &mut Statistics) {
    let applied = coverage.applied().map(|it| (it, true));
    for ((unit, name), has_applied) in applied.chain(coverage.never_applied().map(|it| (it, false)))
    {
        note(&mut statistics.properties, &format!("{unit}.{name}"), has_applied);
    }
    for (unit, state, reached) in coverage.states() {
        note(&mut statistics.states, &format!("{unit}.{state}"), reached);
    }
    for WatchedProperty { unit, name, result } in watched {
        let all = if result.ends_with("covered") {
            &mut statistics.covers
        } else {
            &mut statistics.properties
        };
        note(all, &format!("{unit}.{name}"), ["covered", "held"].contains(result));
    }
}

/// Shrinks a failure, and leaves its workload and waveform in a folder of their own.
fn explain(trial: Trial, case_number: usize, chip: Option<&Chip>, campaign: &Campaign) -> Finding {
    // On a small chip the interpreter ends a short run before the JIT has compiled it.
    let engine =
        if chip.is_none() && trial.run(Reference, None).is_err() { Reference } else { Jit };
    let attempts = if engine == Jit { JIT_SHRINK_ATTEMPTS } else { SHRINK_ATTEMPTS };
    let trial_of = |case: &Case| Trial::new(case, chip, &campaign.policies);
    let trial = trial_of(&trial.case.shrink(attempts, |case| {
        let trial = trial_of(case);
        trial.run(engine, None).is_err().then_some(trial.case)
    }));
    let cause = trial.run(engine, None).expect_err("a case always does the same");

    let folder = campaign.folder.join("fuzz_chip");
    let saved = defer_error(trial.save(&folder));
    let (path, waveform) = (folder.join("chip.vcd"), folder.join("chip.gtkw"));
    // A run that is refused or panics leaves no waveform, and an earlier failure's would mislead.
    _ = fs::remove_file(&waveform);
    let scopes = (trial.chip.sms <= TRACED_SMS).then(|| "chip".into()).into_iter().collect();
    let (window, trigger) = (Window::Around(TRACED_CYCLES), Some(Trigger::Failure));
    if saved.is_some() {
        _ = trial
            .run(engine, Some(WaveOptions { files: WaveFiles(path), scopes, window, trigger }));
    }

    let engine = if engine == Jit { "jit" } else { "reference" };
    let chosen =
        trial.policies.iter().map(|it| PolicyChoice { point: it.point(), name: it.name().into() });
    let chosen: Vec<_> = chosen
        .filter(|it| it.point == Point::Warp || it.name != PolicyName::default_at(it.point))
        .collect();
    let policies: String = chosen.iter().map(|it| format!(" {} {it}", it.option())).collect();
    let (names, limit) = (
        chosen.iter().map(PolicyChoice::to_string).collect::<Vec<_>>().join(", "),
        trial.max_cycles(),
    );
    let period = trial.preempt_every.map_or(String::new(), |it| format!(" --preempt-every {it}"));
    let options =
        format!("--check --blocks{policies} --engine {engine} --max-cycles {limit}{period}");
    Finding {
        place: format!("on {} with {names}", chip.map_or("a random chip", |chip| &chip.name)),
        case_number,
        cause,
        story: format!("Shrunk to:\n{}", trial.story()),
        waveform: waveform.exists().then_some(waveform),
        rerun: saved.map(|()| (folder.join(WORKLOAD_FILE), options)),
    }
}
