//! A page's warp data: one SM's warp states, and the totals by kernel and by line.

use rustc_hash::FxHashMap;
use serde::Serialize;
use warpwright_device::{Stall, WarpState};

use super::timeline::Lane;
use crate::plan::Plan;
use crate::report::{Labels, Lines, WarpWords, owner_in_words, ratio};
use crate::run::Outcome;

/// One more line than the page shows, so that the page can tell when there are more.
const MOST_LINES: usize = 41;

#[derive(Serialize)]
struct Row {
    name: String,
    bars: Lane<4>,
    /// The warps that the slot has held, each with its cycles.
    owners: Vec<(u64, u64, String)>,
    /// The cycles at which the first bar's state began and the last bar's state ended. Either may
    /// lie outside the recorded window.
    extent: [u64; 2],
}

#[derive(Serialize)]
struct States {
    sm: usize,
    /// Whether the SM had a warp at any time in the run.
    had_warps: bool,
    from: u64,
    until: u64,
    rows: Vec<Row>,
    /// What a bar's warp did or waited for.
    details: Vec<String>,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    launches: usize,
    cycles: u64,
    instructions: u64,
    occupancy: f64,
    warp_cycles: Vec<u64>,
}

#[derive(Serialize)]
struct Line {
    source: String,
    instruction: String,
    share: f64,
    warp_cycles: Vec<u64>,
}

#[derive(Serialize)]
pub struct Warps {
    states: Vec<String>,
    warps: States,
    kernels: Vec<Kernel>,
    lines: Vec<Line>,
}

fn by_state(issued: u64, stalls: [u64; Stall::COUNT]) -> Vec<u64> {
    [issued].into_iter().chain(stalls).collect()
}

impl Warps {
    pub fn new(plan: &Plan, outcome: &Outcome, labels: &Labels) -> Self {
        let kernel = |ops: Vec<usize>| {
            let total = outcome.counters_of(&ops);
            Kernel {
                name: labels.of(ops[0]),
                launches: ops.len(),
                cycles: ops.iter().map(|&op| outcome.ops[op].cycles()).sum(),
                instructions: total.warp_instructions,
                occupancy: total.occupancy(plan.chip.warps_per_sm),
                warp_cycles: by_state(total.issue_cycles(), total.stalls),
            }
        };
        let lines = Lines { plan, outcome };
        let whole = lines.warp_cycles();
        let lines = lines.costliest(MOST_LINES).into_iter().map(|line| {
            let warp_cycles = by_state(line.warp_instructions, line.stalls);
            let share = ratio(warp_cycles.iter().sum::<u64>(), whole);
            Line { source: line.source, instruction: line.instruction, share, warp_cycles }
        });
        let stalls = Stall::ALL.map(|it| it.name().replace('_', " "));
        Self {
            states: ["issued".into()].into_iter().chain(stalls).collect(),
            warps: States::new(plan, outcome),
            kernels: outcome.kernels(plan).into_iter().map(kernel).collect(),
            lines: lines.collect(),
        }
    }
}

impl States {
    fn new(plan: &Plan, outcome: &Outcome) -> Self {
        let history = &outcome.history;
        let full_at = history.partitions.iter().filter_map(|it| it.full_at);
        let (from, until) = (history.from, full_at.fold(outcome.cycles, u64::min));
        let (mut rows, mut details, mut places) = (Vec::new(), Vec::new(), FxHashMap::default());
        let mut words = WarpWords::default();
        for (partition, log) in history.partitions.iter().enumerate() {
            for slot in 0..plan.config.warps {
                let states = log.states(slot, outcome.cycles, &(from..until));
                let (Some(first), Some(last)) = (states.first(), states.last()) else { continue };
                let bars = states.iter().map(|&(ref cycles, &state)| {
                    let (kind, state) = match state {
                        WarpState::Issued { pc, is_pair, .. } => {
                            (0, WarpState::Issued { pc, lanes: 0, is_pair })
                        }
                        WarpState::Stalled { stall, .. } => (1 + stall as u64, state),
                    };
                    let detail = *places.entry(state).or_insert_with(|| {
                        details.push(words.state(plan.program(), state));
                        details.len() as u64 - 1
                    });
                    [cycles.start.max(from), cycles.end.min(until), kind, detail]
                });
                let owners = log.owners(slot, outcome.cycles, &(from..until)).into_iter();
                rows.push(Row {
                    name: format!("partition {partition} slot {slot}"),
                    bars: bars.collect(),
                    owners: owners
                        .map(|(cycles, it)| (cycles.start, cycles.end, owner_in_words(it)))
                        .collect(),
                    extent: [first.0.start, last.0.end],
                });
            }
        }
        let had_warps = history.partitions.iter().any(|log| log.had_warps());
        Self { sm: history.sm, had_warps, from, until, rows, details }
    }
}
