//! The bars of a page's timeline.

use std::collections::BTreeSet;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use warpwright_device::Switch;
use warpwright_driver::Instance;

use crate::plan::Plan;
use crate::report::{Labels, cause_name, tracks, waits_in_words};
use crate::run::{Ending, Outcome};

/// One row of bars, in time order. A bar is a start, an end, and the indices that identify it.
pub type Lane<const N: usize> = Vec<[u64; N]>;

#[derive(Serialize)]
struct Track {
    name: String,
    /// A track needs several lanes because a graph's bar overlaps the bars of its nodes.
    lanes: Vec<Lane<3>>,
}

#[derive(Serialize)]
struct Op {
    name: String,
    kind: &'static str,
    /// Warps per block.
    warps: u32,
    waited_for: String,
    /// A copy's bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<String>,
    /// Why the op has not finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    fate: Option<&'static str>,
}

#[derive(Serialize)]
struct SwitchBar {
    request: u64,
    done: u64,
    text: String,
}

#[derive(Serialize)]
struct Runlist {
    name: String,
    turns: Lane<3>,
    switches: Vec<SwitchBar>,
}

#[derive(Serialize)]
pub struct Timeline<'a> {
    warp_slots: usize,
    contexts: Vec<&'a str>,
    ops: Vec<Op>,
    tracks: Vec<Track>,
    deadlines: Vec<Lane<4>>,
    runlists: Vec<Runlist>,
    sms: Vec<Vec<Lane<4>>>,
    issued: Lane<3>,
}

impl<'a> Timeline<'a> {
    pub fn new(plan: &'a Plan, outcome: &Outcome, labels: &Labels) -> Self {
        let op = |op| Op {
            name: labels.of(op),
            kind: plan.workload.kind_of(op),
            warps: plan.kernel(op).map_or(0, |it| it.footprint.warps),
            waited_for: waits_in_words(plan, outcome, &[op]),
            size: plan.job(op).filter(|it| it.bytes > 0).map(|it| size(it.bytes)),
            fate: fate(plan, outcome, op),
        };
        let tracks = tracks(plan, outcome).into_iter().map(|(track, ops)| {
            let bars = ops.into_iter().map(|(op, cycles)| [cycles.start, cycles.end, op as u64]);
            Track { name: track.name(plan), lanes: lanes(bars.collect()) }
        });
        let instances = plan.sharing.instances.iter().filter(|_| outcome.is_shared(plan));
        Self {
            warp_slots: plan.sms() * plan.chip.warps_per_sm as usize,
            contexts: plan.sharing.tsgs.iter().map(|it| &*it.name).collect(),
            ops: (0..plan.op_count()).map(op).collect(),
            tracks: tracks.collect(),
            deadlines: deadlines(plan, outcome),
            runlists: instances.map(|it| Runlist::new(plan, outcome, it)).collect(),
            sms: blocks(plan, outcome),
            issued: outcome.history.ipc.intervals(outcome.cycles).collect(),
        }
    }
}

fn size(bytes: u64) -> String {
    format!("{} ({} bytes)", HumanBytes(bytes), HumanCount(bytes))
}

/// `None` for an op that has finished, or has not begun.
fn fate(plan: &Plan, outcome: &Outcome, op: usize) -> Option<&'static str> {
    outcome.ops[op].active.as_ref().filter(|_| !outcome.ops[op].is_finished)?;
    let reset = plan.task(op).and_then(|_| outcome.reset_of(plan.tsg_of(op)));
    let hangs =
        || outcome.hung.contains(&plan.tsg_of(op)) || matches!(outcome.ending, Ending::Deadlock(_));
    Some(match reset.map(|it| &it.fault) {
        Some(Some(fault)) if fault.grid.op == op => "faulted",
        Some(Some(_)) => "killed",
        Some(None) => "timed out",
        None if plan.kernel(op).is_some() && hangs() => "hung",
        None => "unfinished",
    })
}

impl Runlist {
    fn new(plan: &Plan, outcome: &Outcome, instance: &Instance) -> Self {
        let turns = outcome.time_slices.iter().filter(|it| instance.tsgs.contains(&it.tsg));
        let switches = outcome.switches.iter().filter(|it| instance.tsgs.contains(&it.to));
        let bar = |it: &Switch| {
            let [from, to] = [it.from, it.to].map(|tsg| &plan.sharing.tsgs[tsg].name);
            let [saved, restored] = [it.saved_bytes, it.restored_bytes].map(HumanBytes);
            let cause = cause_name(it.cause).replace('_', " ");
            let text = format!("{from} to {to} ({cause}): {saved} saved, {restored} restored");
            SwitchBar { request: it.request, done: it.done, text }
        };
        Self {
            name: match plan.sharing.instances.len() {
                1 => String::new(),
                _ => format!(" of SMs {} to {}", instance.sms.start, instance.sms.end - 1),
            },
            turns: turns.map(|it| [it.cycles.start, it.cycles.end, it.tsg as u64]).collect(),
            switches: switches.map(bar).collect(),
        }
    }
}

/// Packs the bars into as few lanes as possible without overlap.
fn lanes<const N: usize>(mut bars: Lane<N>) -> Vec<Lane<N>> {
    let (mut lanes, mut ends, mut free) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    bars.sort_unstable();
    for bar in bars {
        free.extend(ends.extract_if(..=(bar[0], usize::MAX), |_| true).map(|(_, lane)| lane));
        let lane = free.pop_first().unwrap_or(lanes.len());
        lanes.resize_with(lanes.len().max(lane + 1), Vec::new);
        lanes[lane].push(bar);
        ends.insert((bar[1], lane));
    }
    lanes
}

/// A bar from each op's submission to its deadline.
fn deadlines(plan: &Plan, outcome: &Outcome) -> Vec<Lane<4>> {
    let bar = |op: usize| {
        let (submitted, allowed) = outcome.deadline(plan, op)?;
        let verdict = match outcome.missed_deadline(plan, op) {
            false if !outcome.ops[op].is_finished => 2,
            missed => missed.into(),
        };
        Some([submitted?, submitted?.saturating_add(allowed), op as u64, verdict])
    };
    lanes((0..plan.op_count()).filter_map(bar).collect())
}

/// A bar for each block, by SM and block slot.
fn blocks(plan: &Plan, outcome: &Outcome) -> Vec<Vec<Lane<4>>> {
    let mut sms = vec![Vec::<Lane<4>>::new(); plan.sms()];
    for span in outcome.ops.iter().flat_map(|op| &op.spans) {
        let (lanes, slot) = (&mut sms[span.sm], usize::from(span.slot));
        lanes.resize_with(lanes.len().max(slot + 1), Vec::new);
        lanes[slot].push([span.start, span.end, span.op as u64, span.block.into()]);
    }
    sms.iter_mut().flatten().for_each(|lane| lane.sort_unstable());
    sms
}
