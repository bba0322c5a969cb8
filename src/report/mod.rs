//! The report of a run. It holds no host timings, so the same input gives the same bytes.

mod summary;
mod table;

use serde::{Serialize, Serializer};
pub use summary::Summary;
pub use table::{table, text_table};

use crate::lanes::LANES;
use crate::memory::Traffic;
use crate::plan::Plan;
use crate::run::{Ending, OpRecord, Outcome, Stall, Tally, Waiter};

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    format: u32,
    chip: &'a str,
    arbiter: &'a str,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    diagnosis: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    waiting: &'a [Waiter],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    time_us: f64,
    #[serde(flatten)]
    figures: Figures,
    ops: Vec<OpReport<'a>>,
    /// With one context there are none.
    switches: [(); 0],
}

#[derive(Serialize)]
struct OpReport<'a> {
    name: &'a str,
    kind: &'static str,
    context: &'static str,
    stream: &'static str,
    status: &'static str,
    submit_us: Option<f64>,
    start_us: Option<f64>,
    end_us: Option<f64>,
    missed_deadline: bool,
    #[serde(flatten)]
    figures: Figures,
    #[serde(skip_serializing_if = "Option::is_none")]
    spans: Option<Vec<SpanReport>>,
}

#[derive(Serialize)]
struct SpanReport {
    block: u32,
    sm: usize,
    start_us: f64,
    end_us: f64,
}

#[derive(Serialize)]
struct Figures {
    cycles: u64,
    warp_instructions: u64,
    thread_instructions: u64,
    ipc: f64,
    achieved_occupancy: f64,
    lane_use: f64,
    #[serde(serialize_with = "by_name")]
    stalls: [u64; 7],
    traffic: Traffic,
}

fn by_name<S: Serializer>(stalls: &[u64; 7], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Stall::ALL.map(Stall::name).into_iter().zip(stalls))
}

/// Zero if there is nothing to divide by.
fn ratio(part: impl Into<u128>, whole: impl Into<u128>) -> f64 {
    part.into() as f64 / whole.into().max(1) as f64
}

impl Figures {
    fn new(tally: &Tally, cycles: u64, plan: &Plan) -> Self {
        let &Tally { warp_instructions, thread_instructions, stalls, traffic, .. } = tally;
        let slot_cycles = tally.active_sm_cycles * u128::from(plan.chip.warps_per_sm);
        Self {
            cycles,
            warp_instructions,
            thread_instructions,
            ipc: ratio(warp_instructions, cycles),
            achieved_occupancy: ratio(tally.resident_warp_cycles, slot_cycles),
            lane_use: ratio(thread_instructions, warp_instructions * LANES as u64),
            stalls,
            traffic,
        }
    }
}

impl OpRecord {
    fn cycles(&self) -> u64 {
        self.active.as_ref().map_or(0, |active| active.end - active.start)
    }
}

impl Outcome {
    fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.ops.iter().for_each(|op| total += op.tally);
        total
    }

    /// The op ended after its deadline, or the run did with the op unfinished.
    fn missed_deadline(&self, plan: &Plan, op: usize) -> bool {
        let (Some(deadline), Some(submitted)) =
            (plan.op(op).launch.deadline, self.submitted.get(op))
        else {
            return false;
        };
        let end = self.ops[op]
            .active
            .as_ref()
            .filter(|_| op < self.finished_ops)
            .map_or(self.cycles, |active| active.end);
        end > submitted + deadline.cycles(plan.chip.clock_mhz)
    }
}

fn microseconds(cycles: u64, plan: &Plan) -> f64 {
    ratio(cycles, plan.chip.clock_mhz)
}

impl<'a> Report<'a> {
    pub fn new(plan: &'a Plan, outcome: &'a Outcome, with_spans: bool) -> Self {
        let (status, time) = (outcome.ending.status(), |cycles| microseconds(cycles, plan));
        let op = |(number, record): (usize, &OpRecord)| {
            let finished = number < outcome.finished_ops;
            let spans = record.spans.iter().map(|span| SpanReport {
                block: span.block,
                sm: span.sm,
                start_us: time(span.start),
                end_us: time(span.end),
            });
            OpReport {
                name: &plan.op(number).launch.name,
                kind: "kernel",
                context: "main",
                stream: "default",
                status: match record.active {
                    _ if finished => "finished",
                    Some(_) => status,
                    None => "not_started",
                },
                submit_us: outcome
                    .submitted
                    .get(number)
                    .copied()
                    .filter(|&cycle| cycle <= outcome.cycles)
                    .map(time),
                start_us: record.active.as_ref().map(|active| time(active.start)),
                end_us: record.active.as_ref().filter(|_| finished).map(|active| time(active.end)),
                missed_deadline: outcome.missed_deadline(plan, number),
                figures: Figures::new(&record.tally, record.cycles(), plan),
                spans: with_spans.then(|| spans.collect()),
            }
        };
        Self {
            format: FORMAT,
            chip: &plan.chip.name,
            arbiter: plan.config.arbiter.name(),
            status,
            diagnosis: outcome.ending.diagnosis(plan, outcome.cycles),
            waiting: if let Ending::Deadlock(waiters) = &outcome.ending { waiters } else { &[] },
            warnings: &outcome.warnings,
            time_us: time(outcome.cycles),
            figures: Figures::new(&outcome.total(), outcome.cycles, plan),
            ops: outcome.ops.iter().enumerate().map(op).collect(),
            switches: [],
        }
    }
}
