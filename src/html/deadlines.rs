//! A page's list of missed deadlines, each with the work that was in its way.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::plan::Plan;
use crate::report::{Labels, duration};
use crate::run::Outcome;

/// Each miss is held against this many kinds of work, the longest first.
const MOST_RIVALS: usize = 200;
const MOST_NAMED: usize = 3;

#[derive(Serialize)]
pub struct Miss {
    op: usize,
    submitted: u64,
    due: u64,
    /// The run's end, if the op did not finish.
    end: u64,
    is_finished: bool,
    in_the_way: String,
}

/// The intervals in which something ran. They may overlap.
struct Activity {
    /// The starts, and the ends: in order, each with the sum of those before it.
    edges: [Vec<(u64, u128)>; 2],
}

impl Activity {
    fn new(intervals: &[Range<u64>]) -> Self {
        let with_sums = |mut cycles: Vec<u64>| {
            cycles.sort_unstable();
            let sums = cycles.into_iter().chain([u64::MAX]).scan(0, |sum: &mut u128, cycle| {
                Some((cycle, std::mem::replace(sum, *sum + u128::from(cycle))))
            });
            sums.collect()
        };
        let (starts, ends) = intervals.iter().map(|it| (it.start, it.end)).unzip();
        Self { edges: [starts, ends].map(with_sums) }
    }

    fn cycles_in(&self, range: &Range<u64>) -> u64 {
        let before = |cycle: u64| {
            let [started, ended] = self.edges.each_ref().map(|edges| {
                let count = edges.partition_point(|it| it.0 < cycle);
                count as u128 * u128::from(cycle) - edges[count].1
            });
            started - ended
        };
        (before(range.end) - before(range.start)) as u64
    }
}

/// Work that may be in an op's way: a time-slice group's turns, or its ops of one label.
struct Rival {
    tsg: usize,
    label: Option<String>,
    activity: Activity,
}

fn rivals(plan: &Plan, outcome: &Outcome, labels: &Labels) -> Vec<Rival> {
    let mut intervals = FxHashMap::<_, Vec<_>>::default();
    for slice in &outcome.time_slices {
        intervals.entry((slice.tsg, None)).or_default().push(slice.cycles.clone());
    }
    for op in (0..plan.op_count()).filter(|&op| plan.task(op).is_some()) {
        intervals
            .entry((plan.tsg_of(op), Some(labels.of(op))))
            .or_default()
            .extend(outcome.ops[op].active.clone());
    }
    let rival = |((tsg, label), intervals): (_, Vec<_>)| Rival {
        tsg,
        label,
        activity: Activity::new(&intervals),
    };
    let mut rivals = Vec::from_iter(intervals.into_iter().map(rival));
    let cost = |it: &Rival| std::cmp::Reverse(it.activity.cycles_in(&(0..outcome.cycles)));
    rivals.sort_by_cached_key(|it| (it.label.is_some(), cost(it), it.tsg, it.label.clone()));
    rivals.truncate(plan.sharing.tsgs.len() + MOST_RIVALS);
    rivals
}

/// In the order of the ops.
pub fn misses(plan: &Plan, outcome: &Outcome, labels: &Labels) -> Vec<Miss> {
    let (rivals, tsgs) =
        (std::cell::LazyCell::new(|| rivals(plan, outcome, labels)), &plan.sharing.tsgs);
    let miss = |op: usize| {
        let ((submitted, allowed), record) = (outcome.deadline(plan, op)?, &outcome.ops[op]);
        let (submitted, tsg, label) = (submitted?, plan.tsg_of(op), labels.of(op));
        let end = record
            .active
            .as_ref()
            .filter(|_| record.is_finished)
            .map_or(outcome.cycles, |it| it.end);
        // What runs while a graph does may be its own nodes.
        let start = record.active.as_ref().map_or(end, |it| it.start).max(submitted);
        let beside = submitted..if plan.task(op).is_some() { end } else { start };
        let share = |rival: &Rival| match &rival.label {
            None if rival.tsg != tsg && tsgs[rival.tsg].instance == tsgs[tsg].instance => {
                let cycles = |it: &Rival| it.activity.cycles_in(&(submitted..end));
                let work = rivals.iter().filter(|it| it.tsg == rival.tsg && it.label.is_some());
                let most = work.max_by_key(|it| cycles(it)).filter(|it| cycles(it) > 0);
                let most = most
                    .and_then(|it| it.label.as_ref())
                    .map_or(String::new(), |it| format!(" with {it}"));
                Some((cycles(rival), format!("the context {}{most}", tsgs[rival.tsg].name)))
            }
            Some(other) if rival.tsg == tsg => {
                let own = if *other == label { beside.end - start } else { 0 };
                Some((rival.activity.cycles_in(&beside).saturating_sub(own), other.clone()))
            }
            _ => None,
        };
        let mut shares = Vec::from_iter(rivals.iter().filter_map(share).filter(|it| it.0 > 0));
        shares.sort_by_key(|it| std::cmp::Reverse(it.0));
        let named = shares.iter().take(MOST_NAMED).map(|(cycles, name)| {
            format!("{name} for {}", duration(*cycles.min(&(end - submitted)), plan))
        });
        let (due, in_the_way) =
            (submitted.saturating_add(allowed), Vec::from_iter(named).join(", "));
        Some(Miss { op, submitted, due, end, is_finished: record.is_finished, in_the_way })
    };
    (0..plan.op_count()).filter(|&op| outcome.missed_deadline(plan, op)).filter_map(miss).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_intervals_each_count_for_their_part_of_a_range() {
        let activity = Activity::new(&[10..20, 0..15, 40..50]);
        assert_eq!([0..5, 12..45, 20..40, 0..99].map(|it| activity.cycles_in(&it)), [5, 16, 0, 35]);
    }
}
