//! A waveform's rows for the streams: what each one's first unfinished op does or waits for.

use warpwright_device::OpId;
use warpwright_driver::{Reason, Stage, StreamChange, StreamId, StreamState};
use warpwright_hdl::wave::{SaveFile, Waveform};

use super::notes::Notes;
use crate::plan::Plan;
use crate::report::{duration, reason_in_words};

/// A file declares its variables first, and a program may create streams for ever. So rows are reused.
const ROWS: usize = 64;
const ROWS_IN_VIEW: usize = 8;

type Cause = (Reason, Option<OpId>);

struct Row {
    stream: StreamId,
    since: u64,
    state: Option<StreamState>,
    /// The longest wait of the row's op before it began, and its cycles.
    longest: Option<(Cause, u64)>,
}

pub struct StreamNotes {
    notes: Vec<usize>,
    rows: Vec<Row>,
}

fn name(plan: &Plan, op: OpId) -> &str {
    if op < plan.op_count() { plan.name(op) } else { "a launch from the device" }
}

fn cause_in_words(plan: &Plan, (reason, on): Cause) -> String {
    reason_in_words(reason) + &on.map_or(String::new(), |op| format!(" ({})", name(plan, op)))
}

fn has_begun(state: &StreamState) -> bool {
    matches!(state.stage, Stage::Running | Stage::Placing { placed: 1.., .. })
}

impl Row {
    fn change(&mut self, cycle: u64, state: Option<StreamState>) {
        let cycles = cycle - std::mem::replace(&mut self.since, cycle);
        match std::mem::replace(&mut self.state, state) {
            Some(old) if state.is_some_and(|it| it.op == old.op) => {
                let is_longest = !has_begun(&old) && self.longest.is_none_or(|it| it.1 < cycles);
                self.longest =
                    old.wait.filter(|_| is_longest).map(|it| (it, cycles)).or(self.longest);
            }
            _ => self.longest = None,
        }
    }

    fn text(&self, plan: &Plan) -> String {
        let Some(StreamState { op, stage, wait, next }) = self.state else { return String::new() };
        let mut text = format!("{}: {} ", plan.stream_name(self.stream), name(plan, op));
        let cause = wait.map(|it| format!("waits for {}", cause_in_words(plan, it)));
        text += &match (stage, cause) {
            (Stage::Called, cause) => cause.unwrap_or("has been called".into()),
            (Stage::InQueue(queue), None) => format!("is in queue {queue}"),
            (Stage::InQueue(queue), Some(cause)) => format!("{cause} in queue {queue}"),
            (Stage::Placing { placed, blocks }, Some(cause)) => {
                format!("{cause} with {placed} of {blocks} blocks placed")
            }
            (Stage::Placing { placed, blocks }, None) if placed < blocks => {
                format!("has {placed} of {blocks} blocks placed")
            }
            (Stage::Placing { .. } | Stage::Running, _) => "runs".into(),
        };
        if let Some((cause, cycles)) = self.longest.filter(|it| Some(it.0) != wait) {
            text += &format!(
                "; it waited {} for {}",
                duration(cycles, plan),
                cause_in_words(plan, cause)
            );
        }
        text + &next.map_or(String::new(), |op| format!("; {} is behind it", name(plan, op)))
    }
}

impl StreamNotes {
    pub fn new(notes: &mut Notes) -> Self {
        Self {
            notes: (0..ROWS).map(|row| notes.add("chip.streams", format!("row{row}"))).collect(),
            rows: Vec::new(),
        }
    }

    /// The stream's own row, or else a new one, or else the one that has been idle for longest.
    fn row_of(&mut self, stream: StreamId, cycle: u64) -> Option<usize> {
        let (own, new) = (
            self.rows.iter().position(|it| it.stream == stream),
            Row { stream, since: cycle, state: None, longest: None },
        );
        if own.is_some() {
            return own;
        } else if self.rows.len() < ROWS {
            self.rows.push(new);
            return Some(self.rows.len() - 1);
        }
        let idle =
            (0..ROWS).filter(|&it| self.rows[it].state.is_none() && self.rows[it].since <= cycle);
        let row = idle.min_by_key(|&it| self.rows[it].since)?;
        self.rows[row] = new;
        Some(row)
    }

    pub fn record(&mut self, plan: &Plan, changes: Vec<StreamChange>, waveform: &mut Waveform) {
        for StreamChange { cycle, stream, state } in changes {
            let Some(row) = self.row_of(stream, cycle) else { continue };
            self.rows[row].change(cycle, state);
            waveform.note(cycle, self.notes[row], self.rows[row].text(plan));
        }
    }

    pub fn show(&self, save: &mut SaveFile, notes: &Notes, is_alone: bool) {
        let is_open = is_alone || notes.used(self.notes.clone()).len() <= ROWS_IN_VIEW;
        save.group("streams", is_open, |save| notes.show(save, self.notes.clone()));
    }
}
