//! The data of a run's page. `page/run.js` describes it.

use std::io::{self, Write};

use indicatif::HumanCount;
use serde::Serialize;
use warpwright_chip::policies;
use warpwright_rtl::policy::Point;

use super::deadlines::{Miss, misses};
use super::timeline::Timeline;
use super::warps::Warps;
use crate::plan::Plan;
use crate::report::{Labels, duration, percent, ratio};
use crate::run::Outcome;

/// The limit on block spans. A page with this many takes about 30 MB.
pub const MOST_SPANS: usize = 1_000_000;
const SCRIPTS: [&str; 11] = [
    include_str!("page/view.js"),
    include_str!("page/controls.js"),
    include_str!("page/panel.js"),
    include_str!("page/cursor.js"),
    include_str!("page/rows.js"),
    include_str!("page/timeline.js"),
    include_str!("page/warps.js"),
    include_str!("page/deadlines.js"),
    include_str!("page/stalls.js"),
    include_str!("page/glossary.js"),
    include_str!("page/run.js"),
];

/// The command of a run, without the options that choose its outputs. Its words are quoted for a shell.
#[derive(Default, Serialize)]
pub struct Rerun {
    pub command: String,
    pub options: Vec<String>,
    /// What must come after every option.
    pub program: String,
}

#[derive(Serialize)]
struct Run<'a> {
    title: String,
    rerun: &'a Rerun,
    /// The chip, and the policy at each point.
    setup: Vec<(String, String)>,
    figures: Vec<(&'static str, String)>,
    messages: Vec<String>,
    /// Later blocks are missing, so an SM without a bar need not have been idle.
    is_cut: bool,
    cycles: u64,
    clock_mhz: u32,
    misses: Vec<Miss>,
    #[serde(flatten)]
    timeline: Timeline<'a>,
    #[serde(flatten)]
    warps: Warps,
}

fn setup(plan: &Plan) -> Vec<(String, String)> {
    let chip = &plan.chip;
    let policy = |&point: &Point| {
        Some((policies::noun(point), policies::of(chip, point).ok()?.name().into()))
    };
    let size = format!("{}, with {} SMs at {} MHz", chip.name, plan.sms(), chip.clock_mhz);
    [("chip".into(), size)].into_iter().chain(Point::ALL.iter().filter_map(policy)).collect()
}

fn figures(plan: &Plan, outcome: &Outcome) -> Vec<(&'static str, String)> {
    let (total, count) = (outcome.total(), |number: u64| HumanCount(number).to_string());
    let mut figures = vec![
        ("status", outcome.ending.status().replace('_', " ")),
        ("GPU time", duration(outcome.cycles, plan)),
        ("cycles", count(outcome.cycles)),
        ("blocks", count(outcome.ops.iter().map(|op| op.blocks).sum())),
        ("occupancy of busy SMs", percent(total.occupancy(plan.chip.warps_per_sm))),
    ];
    if total.warp_instructions > 0 {
        figures.push(("warp instructions", count(total.warp_instructions)));
        figures.push(("IPC", format!("{:.2}", ratio(total.warp_instructions, outcome.cycles))));
    }
    if let untimed @ 1.. = outcome.ops.iter().filter(|op| op.functional.is_some()).count() {
        figures.push(("launches not timed", count(untimed as u64)));
    }
    if plan.workload.gpus > 1 {
        figures.push(("GPUs", plan.workload.gpus.to_string()));
    }
    if !outcome.switches.is_empty() {
        figures.push(("context switches", count(outcome.switches.len() as u64)));
    }
    let due = || {
        (0..plan.op_count()).filter(|&op| matches!(outcome.deadline(plan, op), Some((Some(_), _))))
    };
    if let all @ 1.. = due().count() {
        let missed = due().filter(|&op| outcome.missed_deadline(plan, op)).count();
        figures.push(("deadlines missed", format!("{missed} of {all}")));
    }
    figures
}

/// The run must have kept its spans, lines and history.
pub fn write_run(
    name: &str,
    rerun: &Rerun,
    plan: &Plan,
    outcome: &Outcome,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_cut = outcome.ops.iter().map(|op| op.spans.len()).sum::<usize>() == MOST_SPANS;
    let cut = is_cut.then(|| "Occupancy and the SMs show only the first million blocks.".into());
    let labels = Labels::new(plan);
    let run = Run {
        title: format!("{name} on {} with {}", plan.chip.name, plan.policies()),
        rerun,
        setup: setup(plan),
        figures: figures(plan, outcome),
        misses: misses(plan, outcome, &labels),
        messages: outcome
            .diagnosis(plan)
            .into_iter()
            .chain(outcome.warnings.clone())
            .chain(cut)
            .collect(),
        is_cut,
        cycles: outcome.cycles,
        clock_mhz: plan.chip.clock_mhz,
        timeline: Timeline::new(plan, outcome, &labels),
        warps: Warps::new(plan, outcome, &labels),
    };
    super::write_page(&run, &SCRIPTS, "showRun", out)
}
