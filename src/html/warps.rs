//! What a page says of warps: one SM's states, and the totals by kernel and by line.

use std::collections::BTreeMap;

use serde::Serialize;

use super::timeline::Lane;
use crate::plan::Plan;
use crate::report::{Lines, ratio};
use crate::run::{Outcome, Stall, WarpState};

/// One more than the page shows, so that it knows when there are others.
const MOST_LINES: usize = 41;

#[derive(Serialize)]
struct Row {
    name: String,
    bars: Lane<4>,
}

#[derive(Serialize)]
struct States {
    sm: usize,
    until: u64,
    rows: Vec<Row>,
    /// By PC.
    code: BTreeMap<u32, String>,
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: &'a str,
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
pub struct Warps<'a> {
    states: Vec<String>,
    warps: States,
    kernels: Vec<Kernel<'a>>,
    lines: Vec<Line>,
}

fn by_state(issued: u64, stalls: [u64; Stall::COUNT]) -> Vec<u64> {
    [issued].into_iter().chain(stalls).collect()
}

impl<'a> Warps<'a> {
    pub fn new(plan: &'a Plan, outcome: &Outcome) -> Self {
        let kernel = |ops: Vec<usize>| {
            let total = outcome.tally_of(&ops);
            Kernel {
                name: plan.name(ops[0]),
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
        let until = full_at.fold(outcome.cycles, u64::min);
        let (mut rows, mut code) = (Vec::new(), BTreeMap::new());
        for (partition, log) in history.partitions.iter().enumerate() {
            for warp in 0..plan.config.warps {
                let bars = log.stretches(warp, until).map(|(cycles, state)| match state {
                    WarpState::Issued(pc) => {
                        let text = || plan.program.instructions[pc as usize].text();
                        code.entry(pc).or_insert_with(text);
                        [cycles.start, cycles.end, 0, pc.into()]
                    }
                    WarpState::Stalled(stall) => [cycles.start, cycles.end, 1 + stall as u64, 0],
                });
                let name = format!("partition {partition} warp {warp}");
                rows.push(Row { name, bars: bars.collect() });
            }
        }
        rows.retain(|row| !row.bars.is_empty());
        Self { sm: history.sm, until, rows, code }
    }
}
