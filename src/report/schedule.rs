//! Tables for people: when each op ran and what it waited for, and the time between events.

use std::fmt;

use rustc_hash::FxHashMap;
use warpwright_driver::{Reason, StreamId, Wait};

use super::{Identity, Labels, duration, grouped, text_table};
use crate::plan::Plan;
use crate::run::Outcome;

/// With more ops than this, ops of the same name and stream share a row.
pub const MOST_ROWS: usize = 32;
const MOST_REASONS: usize = 3;

pub struct Schedule<'a> {
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
    pub labels: &'a Labels<'a>,
}

/// Writes a table's footer: how many of its `rows` were left out, if any.
pub fn more(f: &mut fmt::Formatter, rows: usize) -> fmt::Result {
    match rows.saturating_sub(MOST_ROWS) {
        0 => Ok(()),
        more => writeln!(f, "and {more} more, which --json lists"),
    }
}

fn counted(name: &str, count: usize) -> String {
    let name = name.escape_debug();
    if count > 1 { format!("{name} x{count}") } else { name.to_string() }
}

pub fn reason_in_words(reason: Reason) -> String {
    match reason {
        Reason::Resource(limiter) => limiter.resource().into(),
        _ => reason.name().replace('_', " "),
    }
}

/// Describes the longest waits of `ops`, each as a mean per op. Waits under 1% of the ops' time
/// from submission to end are left out.
pub fn waits_in_words(plan: &Plan, outcome: &Outcome, ops: &[usize]) -> String {
    let (mut totals, mut whole) = (FxHashMap::<String, u128>::default(), 0);
    for record in ops.iter().map(|&op| &outcome.ops[op]) {
        let end = record.active.as_ref().map_or(outcome.cycles, |active| active.end);
        whole += u128::from(end.saturating_sub(record.submitted.unwrap_or(end)));
        for &Wait { reason, on, had_started, cycles } in &record.waits.0 {
            let later = match reason {
                _ if !had_started => "",
                Reason::Context => " once begun",
                _ => " between blocks",
            };
            let on = on.map_or(String::new(), |op| {
                let (name, context) = (plan.name(op).escape_debug(), plan.workload.context_of(op));
                match context == plan.workload.context_of(ops[0]) {
                    true => format!(" ({name})"),
                    false => format!(
                        " ({name} of {})",
                        plan.workload.contexts[context].name.escape_debug()
                    ),
                }
            });
            *totals.entry(reason_in_words(reason) + &on + later).or_default() += u128::from(cycles);
        }
    }
    let mut totals: Vec<_> = totals.into_iter().filter(|(_, total)| 100 * total >= whole).collect();
    totals.sort_unstable_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let mean = |total: u128| duration((total / ops.len() as u128) as u64, plan);
    let causes =
        totals.iter().take(MOST_REASONS).map(|(cause, total)| format!("{cause} {}", mean(*total)));
    causes.collect::<Vec<_>>().join(", ")
}

impl Schedule<'_> {
    fn groups(&self) -> Vec<Vec<usize>> {
        let Self { plan, outcome, .. } = self;
        let ops: Vec<_> =
            outcome.in_order(plan).into_iter().filter(|&op| plan.task(op).is_some()).collect();
        let is_few = ops.len() <= MOST_ROWS;
        grouped(ops, |op| {
            let (spec, identity) = (&plan.workload.ops[op], |op| Identity::of(plan, op));
            (identity(op), spec.stream, spec.parent().map(identity), is_few.then_some(op))
        })
    }

    /// The row of one event. An event recorded once shows the time since the previous record of any
    /// event. Otherwise the row shows the mean time between the event's own records.
    fn event_row(&self, records: &[(usize, u64)], places: &[usize]) -> [String; 3] {
        let (plan, (op, cycle)) = (self.plan, records[places[0]]);
        let elapsed = match (places, records[..places[0]].last()) {
            ([_, .., last], _) => {
                let period = records[*last].1.abs_diff(cycle) / (places.len() as u64 - 1);
                format!("every {}", duration(period, plan))
            }
            (_, Some(&(first, then))) => {
                let (time, side) =
                    (cycle.abs_diff(then), if cycle < then { "before" } else { "after" });
                format!("{} {side} {}", duration(time, plan), self.labels.of(first).escape_debug())
            }
            _ => String::new(),
        };
        [counted(&self.labels.of(op), places.len()), duration(cycle, plan), elapsed]
    }

    fn row(&self, ops: &[usize]) -> [String; 5] {
        let Self { plan, outcome, .. } = self;
        let records = || ops.iter().map(|&op| &outcome.ops[op]);
        let cycles = || records().filter_map(|record| record.active.clone());
        let (start, end) = (cycles().map(|it| it.start).min(), cycles().map(|it| it.end).max());
        let end = end.filter(|_| records().all(|record| record.is_finished));
        let time = |cycle: Option<u64>| cycle.map_or("-".into(), |cycle| duration(cycle, plan));
        let stream = plan.workload.ops[ops[0]]
            .stream
            .map(|stream| plan.stream_name(StreamId::Created(stream)));
        let name = counted(&self.labels.of(ops[0]), ops.len());
        let mut stream = stream.unwrap_or_default().escape_debug().to_string();
        if let Some(parent) = plan.workload.ops[ops[0]].parent() {
            stream = format!("from {}", self.labels.of(parent).escape_debug());
        }
        if plan.workload.gpus > 1 {
            let context = &plan.workload.contexts[plan.workload.ops[ops[0]].context];
            stream = format!("GPU {}: {stream}", context.gpu);
        }
        [name, stream, time(start), time(end), waits_in_words(plan, outcome, ops)]
    }
}

impl fmt::Display for Schedule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { plan, outcome, .. } = self;
        let groups = self.groups();
        if !groups.is_empty() {
            let rows = groups.iter().take(MOST_ROWS).map(|ops| self.row(ops));
            writeln!(f, "\n{}", text_table(["op", "stream", "start", "end", "waited for"], rows))?;
            more(f, groups.len())?;
        }
        let records = outcome.records(plan);
        let events = grouped(0..records.len(), |place| Identity::of(plan, records[place].0));
        if !events.is_empty() {
            let rows = events.iter().take(MOST_ROWS).map(|places| self.event_row(&records, places));
            writeln!(f, "\n{}", text_table(["event", "time", "elapsed"], rows))?;
        }
        more(f, events.len())
    }
}
