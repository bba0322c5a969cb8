//! The timeline in text.

use std::fmt;
use std::ops::Range;

use super::tracks::{Track, tracks};
use super::{duration, text_table};
use crate::plan::Plan;
use crate::run::Outcome;
use crate::workload::Action;

const COLUMNS: usize = 72;
const MOST_STREAMS: usize = 20;

pub struct Chart<'a> {
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
}

impl Chart<'_> {
    /// The nearest edge of a column.
    fn column(&self, cycle: u64) -> usize {
        let whole = u128::from(self.outcome.cycles.max(1));
        (((u128::from(cycle) * COLUMNS as u128 + whole / 2) / whole) as usize).min(COLUMNS)
    }

    /// `None` if the track has nothing to show.
    fn row(&self, track: Track, ops: &[(usize, Range<u64>)]) -> Option<String> {
        let mut cells = [' '; COLUMNS];
        let is_shown = |(op, cycles): &&(usize, Range<u64>)| match track {
            Track::Thread(_) => self.column(cycles.end - cycles.start) > 0,
            _ => self.plan.task(*op).is_some(),
        };
        if let Track::Stream(_) = track {
            for (op, cycles) in ops.iter().filter(is_shown) {
                let submitted = self.outcome.ops[*op].submitted.unwrap_or(0).min(cycles.start);
                cells[self.column(submitted)..self.column(cycles.start)].fill('.');
            }
        }
        for (op, cycles) in ops.iter().filter(is_shown) {
            let first = self.column(cycles.start).min(COLUMNS - 1);
            let bar = &mut cells[first..self.column(cycles.end).max(first + 1)];
            let is_call = !matches!(self.plan.workload.ops[*op].action, Action::Host(_));
            let fill = if matches!(track, Track::Thread(_)) && is_call { '.' } else { '=' };
            let letters = "|"
                .chars()
                .chain(self.plan.name(*op).escape_debug())
                .chain(std::iter::repeat(fill));
            bar.iter_mut().zip(letters).for_each(|(cell, letter)| *cell = letter);
        }
        Some(String::from_iter(cells)).filter(|row| !row.trim().is_empty())
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut rows, mut streams) = (Vec::new(), 0);
        for (track, ops) in tracks(self.plan, self.outcome) {
            let Some(row) = self.row(track, &ops) else { continue };
            let is_stream = matches!(track, Track::Stream(_));
            streams += usize::from(is_stream);
            if !is_stream || streams <= MOST_STREAMS {
                rows.push([track.name(self.plan).escape_debug().to_string(), row]);
            }
        }
        let tick = |quarters: u64| {
            let time = duration(self.outcome.cycles * quarters / 4, self.plan);
            format!("|{time:width$}", width = COLUMNS / 4 - 1)
        };
        let axis: String = (0..4).map(tick).collect();
        writeln!(f, "{}", text_table(["timeline", &axis], rows.into_iter()))?;
        if let more @ 1.. = streams.saturating_sub(MOST_STREAMS) {
            writeln!(f, "and {more} more streams, which --timeline has")?;
        }
        Ok(())
    }
}
