//! The report of a run. It holds no host timings, so the same input gives the same bytes.

mod chart;
mod estimates;
mod functional;
mod labels;
mod lines;
mod op;
mod perfetto;
mod printed;
mod schedule;
mod sharing;
mod summary;
mod table;
mod tracks;
mod warps;

use std::hash::Hash;
use std::time::Duration;

pub use labels::Labels;
pub use lines::Lines;
pub use perfetto::write_timeline;
use rustc_hash::FxHashMap;
pub use schedule::{reason_in_words, waits_in_words};
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
pub use sharing::cause_name;
pub use summary::Summary;
pub use table::{percent, table, text_table};
pub use tracks::tracks;
pub use warps::{WarpWords, owner_in_words, triple};
use warpwright_device::{PerfCounters, Stall, StrayLoad, Waiter};

use self::labels::Identity;
use self::lines::Line;
use self::op::OpReport;
use self::sharing::{ContextReport, DeadlineReport, Sharing, SwitchReport};
use crate::plan::Plan;
use crate::run::{Ending, Outcome, WatchedProperty};
use crate::workload::Action;
use warpwright_isa::LANES;
use warpwright_memory::{L1Counts, Traffic};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    format: u32,
    chip: &'a str,
    arbiter: &'a str,
    /// By point: the other policies that are not the default.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    policies: BTreeMap<&'static str, String>,
    /// By unit: the file that stands in for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<&'static str, String>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    diagnosis: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waiting: &'a [Waiter],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "str::is_empty")]
    printed: &'a str,
    time_us: f64,
    #[serde(flatten)]
    figures: Figures,
    l1_by_warp: &'a [L1Counts],
    ops: Ops<'a>,
    events: Vec<EventReport<'a>>,
    contexts: Vec<ContextReport<'a>>,
    switches: Vec<SwitchReport<'a>>,
    deadlines: Vec<DeadlineReport<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Line>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stray_loads: Vec<StrayLoadReport<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    properties: &'a [WatchedProperty],
}

/// One instruction's loads from just outside an allocation.
#[derive(Serialize)]
struct StrayLoadReport<'a> {
    kernel: &'a str,
    source: String,
    instruction: String,
    count: u64,
    first: &'a str,
}

impl<'a> StrayLoadReport<'a> {
    fn new(StrayLoad { op, pc, count, first }: &'a StrayLoad, plan: &'a Plan) -> Self {
        let at = &plan.program().instructions[*pc as usize];
        Self {
            kernel: plan.name(*op),
            source: at.source(),
            instruction: at.text(),
            count: *count,
            first,
        }
    }
}

/// Serialises the ops, building one op's report at a time.
struct Ops<'a> {
    plan: &'a Plan,
    outcome: &'a Outcome,
    with_spans: bool,
}

impl Serialize for Ops<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (&Self { plan, outcome, with_spans }, engines) =
            (self, self.plan.sharing.engine_names());
        let statuses = outcome.statuses(plan);
        let op = |op| OpReport::new(plan, outcome, &engines, &statuses, op, with_spans);
        serializer.collect_seq(outcome.in_order(plan).into_iter().map(op))
    }
}

/// One record of an event, and the time since the previously submitted record.
#[derive(Serialize)]
struct EventReport<'a> {
    name: &'a str,
    time_us: f64,
    since: Option<&'a str>,
    elapsed_us: Option<f64>,
}

#[derive(Serialize)]
struct Figures {
    cycles: u64,
    warp_instructions: u64,
    dual_issued: u64,
    thread_instructions: u64,
    ipc: f64,
    achieved_occupancy: f64,
    lane_use: f64,
    #[serde(serialize_with = "by_name")]
    stalls: [u64; Stall::COUNT],
    traffic: Traffic,
}

fn by_name<S: Serializer>(stalls: &[u64; Stall::COUNT], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Stall::ALL.map(Stall::name).into_iter().zip(stalls))
}

/// `part / whole`, with a `whole` of zero taken as one.
pub fn ratio(part: impl Into<u128>, whole: impl Into<u128>) -> f64 {
    part.into() as f64 / whole.into().max(1) as f64
}

impl Figures {
    fn new(counters: &PerfCounters, cycles: u64, plan: &Plan) -> Self {
        let &PerfCounters { warp_instructions, thread_instructions, stalls, traffic, .. } =
            counters;
        Self {
            cycles,
            warp_instructions,
            dual_issued: counters.pairs,
            thread_instructions,
            ipc: ratio(warp_instructions, cycles),
            achieved_occupancy: counters.occupancy(plan.chip.warps_per_sm),
            lane_use: ratio(thread_instructions, warp_instructions * LANES as u64),
            stalls,
            traffic,
        }
    }

    /// Adds the warp and thread instructions of functional launches, which count in no rate.
    fn with_functional(mut self, counts: impl IntoIterator<Item = [u64; 2]>) -> Self {
        for [warps, threads] in counts {
            self.warp_instructions += warps;
            self.thread_instructions += threads;
        }
        Self {
            lane_use: ratio(self.thread_instructions, self.warp_instructions * LANES as u64),
            ..self
        }
    }
}

impl Outcome {
    pub fn total(&self) -> PerfCounters {
        let mut total = PerfCounters::default();
        self.ops.iter().for_each(|op| total += op.counters);
        // Kernels that share an SM each count its cycles.
        PerfCounters { active_sm_cycles: self.active_sm_cycles, ..total }
    }

    /// The launches that started, in groups that share an [`Identity`].
    pub fn kernels(&self, plan: &Plan) -> Vec<Vec<usize>> {
        let started = self.in_order(plan).into_iter().filter(|&op| self.ops[op].blocks > 0);
        grouped(started, |op| Identity::of(plan, op))
    }

    /// How many launches these ops stand for.
    pub fn launches(&self, ops: &[usize]) -> u64 {
        ops.iter().map(|&op| 1 + self.ops[op].unlisted).sum()
    }

    pub fn counters_of(&self, ops: &[usize]) -> PerfCounters {
        let mut counters = PerfCounters::default();
        ops.iter().for_each(|&op| counters += self.ops[op].counters);
        // Launches that share an SM each count its cycles.
        PerfCounters {
            active_sm_cycles: counters.active_sm_cycles.min(self.active_sm_cycles),
            ..counters
        }
    }

    /// The ops in order of submission, and then those that were never submitted. Within a cycle,
    /// threads make their calls one after another.
    fn in_order(&self, plan: &Plan) -> Vec<usize> {
        let mut ops: Vec<_> = (0..self.ops.len()).collect();
        let thread = |op: usize| plan.workload.ops[op].thread;
        ops.sort_by_key(|&op| (self.ops[op].submitted.unwrap_or(u64::MAX), thread(op)));
        ops
    }

    /// The event records that completed, in order of submission, each as its op and its cycle.
    pub fn records(&self, plan: &Plan) -> Vec<(usize, u64)> {
        let is_record = |&op: &usize| matches!(plan.workload.ops[op].action, Action::Record(_));
        let came = |op: usize| Some((op, self.ops[op].active.as_ref()?.end));
        self.in_order(plan).into_iter().filter(is_record).filter_map(came).collect()
    }

    /// For an op with a deadline: its submission cycle and the cycles allowed. A sliced launch has
    /// its deadline on the last slice, counted from the submission of the first.
    pub fn deadline(&self, plan: &Plan, op: usize) -> Option<(Option<u64>, u64)> {
        let (task, slice) = (plan.task(op)?, plan.workload.ops[op].slice);
        let allowed = task.label().deadline.filter(|_| slice + 1 == task.slices())?;
        Some((self.ops[op - slice as usize].submitted, allowed.cycles(plan.chip.clock_mhz)))
    }

    /// The response time, from submission to end, if the op has a deadline and has finished.
    fn response(&self, plan: &Plan, op: usize) -> Option<u64> {
        let active = self.ops[op].active.as_ref().filter(|_| self.ops[op].is_finished)?;
        Some(self.ops[op].children_completed.unwrap_or(active.end) - self.deadline(plan, op)?.0?)
    }

    /// Whether the op ended after its deadline, or was unfinished when the run ended after it.
    pub fn missed_deadline(&self, plan: &Plan, op: usize) -> bool {
        let Some((Some(submitted), allowed)) = self.deadline(plan, op) else { return false };
        self.response(plan, op).unwrap_or(self.cycles.saturating_sub(submitted)) > allowed
    }
}

/// Groups items by key. Groups are in order of each key's first appearance.
fn grouped<K: Hash + Eq>(
    items: impl IntoIterator<Item = usize>,
    key: impl Fn(usize) -> K,
) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

fn microseconds(cycles: u64, plan: &Plan) -> f64 {
    ratio(cycles, plan.chip.clock_mhz)
}

pub fn to_duration(cycles: u64, plan: &Plan) -> Duration {
    Duration::from_secs_f64(microseconds(cycles, plan) / 1e6)
}

/// Formats `cycles` as a time with its unit.
pub fn duration(cycles: u64, plan: &Plan) -> String {
    format!("{:.3?}", to_duration(cycles, plan)).replace(".000ns", "ns")
}

impl<'a> Report<'a> {
    pub fn new(plan: &'a Plan, outcome: &'a Outcome, with_spans: bool) -> Self {
        let (records, time) = (outcome.records(plan), |cycles| microseconds(cycles, plan));
        let event = |(place, &(op, cycle)): (usize, &(usize, u64))| {
            let before = records[..place].last();
            EventReport {
                name: plan.name(op),
                time_us: time(cycle),
                since: before.map(|&(op, _)| plan.name(op)),
                elapsed_us: before.map(|&(_, then)| time(cycle) - time(then)),
            }
        };
        let (sharing, mut endings) = (
            Sharing { plan, outcome },
            [&outcome.ending].into_iter().chain(&outcome.other_failures),
        );
        let waiters =
            |ending: &'a Ending| if let Ending::Deadlock(it) = ending { Some(&**it) } else { None };
        Self {
            format: FORMAT,
            chip: &plan.chip.name,
            arbiter: plan.config.arbiter.name(),
            policies: plan
                .chip
                .chosen_policies()
                .skip(1)
                .map(|it| (it.point.name(), it.name))
                .collect(),
            units: plan
                .chip
                .verilog
                .units
                .iter()
                .map(|(unit, file)| (unit.name(), file.clone()))
                .collect(),
            status: outcome.ending.status(),
            diagnosis: outcome.diagnosis(plan),
            waiting: endings.find_map(waiters).unwrap_or_default(),
            warnings: &outcome.warnings,
            printed: &outcome.printed,
            time_us: time(outcome.cycles),
            figures: Figures::new(&outcome.total(), outcome.cycles, plan)
                .with_functional(outcome.ops.iter().filter_map(|op| op.functional)),
            l1_by_warp: &outcome.l1_by_warp,
            stray_loads: outcome
                .stray_loads
                .iter()
                .map(|it| StrayLoadReport::new(it, plan))
                .collect(),
            properties: &outcome.watched,
            ops: Ops { plan, outcome, with_spans },
            events: records.iter().enumerate().map(event).collect(),
            contexts: sharing.contexts(),
            switches: sharing.switches(),
            deadlines: sharing.deadlines(),
            lines: Lines { plan, outcome }.report(),
        }
    }
}
