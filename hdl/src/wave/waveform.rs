//! A window of a simulation's traced signals, streamed to a format as the simulation runs.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::sink::{CLOCK, CYCLE, FIRST_SIGNAL, Note, Sample, Sink, declarations};
use crate::build::shape::Format;
use crate::sim::{Change, NEVER, Simulator, Traced};

/// The clock runs through an idle stretch of up to this many cycles, such as a wait for DRAM.
const LONGEST_CLOCKED_GAP: u64 = 2000;
/// So that idle cycles stay a small part of a long file, they are rationed: this many at first, and
/// this many more for each cycle in which something changes.
const IDLE_ALLOWANCE: [u64; 2] = [20_000, 8];
/// The cycles that have a clock at each end of any other idle stretch.
const GAP_MARGIN: u64 = 4;

/// The cycles that a file holds.
#[derive(Clone, Copy, Debug)]
pub enum Window {
    /// From the first cycle up to, but not including, the second.
    Between(u64, u64),
    /// This many cycles before and after the cycle given to [`Waveform::trigger`], or the run's last
    /// cycle if there is no trigger.
    Around(u64),
}

impl Window {
    /// The whole run.
    pub const ALL: Window = Window::Between(0, NEVER);
}

/// The value of a [`Note`], which starts empty or zero.
#[derive(Clone, Debug, PartialEq)]
pub enum NoteValue {
    /// For a note without a width.
    Text(String),
    /// For a note with one.
    Number(u64),
}

impl From<String> for NoteValue {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// What a finished file holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The cycles in the file.
    pub cycles: Range<u64>,
    /// The cycle in which the most variables change, excluding the file's first.
    pub busiest: u64,
    /// By note: it has text in some cycle of the file.
    pub used_notes: Vec<bool>,
}

/// Writes a simulation's traced signals, with a clock and a cycle count. Time is in picoseconds.
pub struct Waveform<'a> {
    sink: Box<dyn Sink + 'a>,
    clock_mhz: u32,
    window: Window,
    traced: Arc<[Traced]>,
    /// By traced word: its current value, and its signal.
    values: Vec<u64>,
    signal_of: Vec<usize>,
    notes: Vec<NoteValue>,
    used_notes: Vec<bool>,
    /// The signals and notes that have changed since the last cycle in the file, as a list and a set.
    changed: Vec<usize>,
    has_changed: Vec<bool>,
    /// Changes buffered until it is known whether they fall inside the window.
    held: VecDeque<Change>,
    held_notes: VecDeque<(u64, usize, NoteValue)>,
    /// The most cycles by which a signal's changes come late.
    lag: u64,
    /// The word whose first rise is the trigger.
    awaited: Option<usize>,
    triggered: Option<u64>,
    /// The last cycle in the file.
    written: Option<u64>,
    is_complete: bool,
    idle_allowance: u64,
    /// How many variables changed in the busiest cycle, and that cycle.
    busiest: (usize, u64),
}

/// The time of `cycle` in a file.
pub fn picoseconds(cycle: u64, clock_mhz: u32) -> u64 {
    (u128::from(cycle) * 1_000_000 / u128::from(clock_mhz)) as u64
}

impl<'a> Waveform<'a> {
    /// Declares the variables.
    pub fn new(
        mut sink: Box<dyn Sink + 'a>,
        simulator: &Simulator,
        clock_mhz: u32,
        notes: &[Note],
        window: Window,
    ) -> io::Result<Self> {
        sink.declare(&declarations(simulator, notes))?;
        let traced: Arc<[Traced]> = simulator.traced().into();
        let signal_of = traced.iter().enumerate().flat_map(|(at, it)| it.words().map(move |_| at));
        let (signal_of, count) = (Vec::from_iter(signal_of), traced.len() + notes.len());
        Ok(Self {
            sink,
            clock_mhz,
            window,
            values: vec![0; signal_of.len()],
            signal_of,
            notes: notes
                .iter()
                .map(|it| it.width.map_or(NoteValue::Text(String::new()), |_| NoteValue::Number(0)))
                .collect(),
            used_notes: vec![false; notes.len()],
            changed: (0..count).collect(),
            has_changed: vec![true; count],
            held: VecDeque::new(),
            held_notes: VecDeque::new(),
            lag: traced.iter().map(Traced::lag).max().unwrap_or(0),
            traced,
            awaited: None,
            triggered: None,
            written: None,
            is_complete: false,
            idle_allowance: IDLE_ALLOWANCE[0],
            busiest: (0, 0),
        })
    }

    /// Centres a [`Window::Around`] on `cycle`, unless it is centred already. Call it before the
    /// [`Self::record`] that covers that cycle.
    pub fn trigger(&mut self, cycle: u64) {
        self.triggered.get_or_insert(cycle);
        if let Window::Around(cycles) = self.window {
            self.window = Window::Between(cycle.saturating_sub(cycles), cycle + 1 + cycles);
        }
    }

    /// Makes the first cycle in which `signal` is set the trigger.
    pub fn trigger_on(&mut self, signal: &Traced) {
        self.awaited = Some(signal.first_word);
    }

    /// The cycle of the trigger, once it has come.
    pub fn triggered(&self) -> Option<u64> {
        self.triggered
    }

    /// The first cycle after the window, as far as it is known.
    pub fn end(&self) -> u64 {
        if let Window::Between(_, to) = self.window { to } else { NEVER }
    }

    /// Whether [`Self::record`] has reached [`Self::end`].
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Keeps the cycles up to `end` too. The window must not be complete.
    pub fn extend(&mut self, end: u64) {
        if let Window::Between(_, to) = &mut self.window {
            *to = end.max(*to);
        }
    }

    /// Gives a note its value from `cycle` on. Call it before the [`Self::record`] that covers that cycle.
    pub fn note(&mut self, cycle: u64, note: usize, value: impl Into<NoteValue>) {
        self.held_notes.push_back((
            cycle.max(self.written.map_or(0, |it| it + 1)),
            note,
            value.into(),
        ));
    }

    /// Writes the changes since the last call. Every domain must have reached cycle `now`.
    pub fn record(&mut self, simulator: &mut Simulator, now: u64) -> io::Result<()> {
        self.hold(simulator.take_changes());
        self.write_until(now.saturating_sub(self.lag))
    }

    /// Drops the changes that [`Self::record`] would take, for a run that goes on after a failed write.
    pub fn skip(simulator: &mut Simulator) {
        simulator.take_changes();
    }

    pub(crate) fn hold(&mut self, changes: impl IntoIterator<Item = Change>) {
        for mut change in changes {
            if self.lag > 0 {
                let lag = self.traced[self.signal_of[change.word]].lag();
                change.cycle = change.cycle.saturating_sub(lag);
            }
            if change.value != 0 && self.awaited == Some(change.word) {
                self.trigger(change.cycle);
            }
            self.held.push_back(change);
        }
        if self.lag > 0 {
            self.held.make_contiguous().sort_by_key(|it| it.cycle);
        }
        self.held_notes.make_contiguous().sort_by_key(|it| it.0);
    }

    /// Closes the file with a timestamp after its last cycle. The run's last cycle was `end - 1`.
    pub fn finish(mut self, end: u64) -> io::Result<Written> {
        self.trigger(end.saturating_sub(1));
        self.write_until(end)?;
        let Window::Between(from, to) = self.window else { unreachable!("it is triggered") };
        let written = match self.written {
            Some(written) => written,
            // The run ended before the window: show how it ended.
            None => self.write_cycle(end).map(|()| end)?,
        };
        let last = end.min(to).max(written + 1);
        self.idle(written + 1..last)?;
        self.sink.advance(picoseconds(last, self.clock_mhz))?;
        self.sink.finish()?;
        let cycles = from.min(end)..to.min(end);
        Ok(Written { cycles, busiest: self.busiest.1, used_notes: self.used_notes })
    }

    fn write_until(&mut self, now: u64) -> io::Result<()> {
        let (from, to) = match self.window {
            Window::Between(from, to) => (from, to),
            Window::Around(cycles) => {
                // The cycle before `now` may yet turn out to be the trigger.
                self.apply_until(now.saturating_sub(cycles + 1));
                return Ok(());
            }
        };
        self.apply_until(from.min(now));
        if self.written.is_none() && from < now.min(to) {
            self.write_cycle(from)?;
        }
        while let Some(next) = self.next_change().filter(|&next| next < now.min(to)) {
            self.write_cycle(next)?;
        }
        if now >= to {
            self.is_complete = true;
            self.held.clear();
            self.held_notes.clear();
        }
        Ok(())
    }

    fn next_change(&self) -> Option<u64> {
        let firsts = [self.held.front().map(|it| it.cycle), self.held_notes.front().map(|it| it.0)];
        firsts.into_iter().flatten().min()
    }

    fn apply_until(&mut self, end: u64) {
        let mut mark = |variable: usize| {
            if !std::mem::replace(&mut self.has_changed[variable], true) {
                self.changed.push(variable);
            }
        };
        while let Some(change) = self.held.pop_front_if(|change| change.cycle < end) {
            self.values[change.word] = change.value;
            mark(self.signal_of[change.word]);
        }
        while let Some((_, note, value)) = self.held_notes.pop_front_if(|it| it.0 < end) {
            if std::mem::replace(&mut self.notes[note], value) != self.notes[note] {
                mark(self.traced.len() + note);
            }
        }
    }

    fn write_cycle(&mut self, cycle: u64) -> io::Result<()> {
        self.apply_until(cycle + 1);
        if let Some(last) = self.written.replace(cycle) {
            self.idle(last + 1..cycle)?;
            if self.changed.len() > self.busiest.0 {
                self.busiest = (self.changed.len(), cycle);
            }
        }
        self.idle_allowance += IDLE_ALLOWANCE[1];
        self.rise(cycle)?;
        for variable in self.changed.drain(..) {
            self.has_changed[variable] = false;
            let number;
            let sample = match self.traced.get(variable) {
                Some(signal) => match (signal.shape.format, &self.values[signal.words()]) {
                    (Format::Enum(names), &[value]) => {
                        number = value.to_string();
                        Sample::Text(names.get(value as usize).copied().unwrap_or(&number))
                    }
                    (_, words) => Sample::Bits(words),
                },
                None => {
                    let note = variable - self.traced.len();
                    match &self.notes[note] {
                        NoteValue::Number(value) => Sample::Bits(std::slice::from_ref(value)),
                        NoteValue::Text(text) if text.is_empty() => Sample::Text(" "),
                        NoteValue::Text(text) => {
                            self.used_notes[note] = true;
                            Sample::Text(text)
                        }
                    }
                }
            };
            self.sink.change(FIRST_SIGNAL + variable, sample)?;
        }
        self.fall(cycle)
    }

    /// Writes `cycles`, in which nothing changes. In a long stretch, the clock and the count are `x`.
    fn idle(&mut self, cycles: Range<u64>) -> io::Result<()> {
        let length = cycles.end - cycles.start;
        if length <= self.idle_allowance.clamp(2 * GAP_MARGIN, LONGEST_CLOCKED_GAP) {
            self.idle_allowance = self.idle_allowance.saturating_sub(length);
            return self.tick(cycles);
        }
        self.tick(cycles.start..cycles.start + GAP_MARGIN)?;
        self.sink.advance(picoseconds(cycles.start + GAP_MARGIN, self.clock_mhz))?;
        [CLOCK, CYCLE].into_iter().try_for_each(|it| self.sink.change(it, Sample::Unknown))?;
        self.tick(cycles.end - GAP_MARGIN..cycles.end)
    }

    fn tick(&mut self, mut cycles: Range<u64>) -> io::Result<()> {
        cycles.try_for_each(|cycle| self.rise(cycle).and_then(|()| self.fall(cycle)))
    }

    fn rise(&mut self, cycle: u64) -> io::Result<()> {
        self.sink.advance(picoseconds(cycle, self.clock_mhz))?;
        self.sink.change(CLOCK, Sample::Bits(&[1]))?;
        self.sink.change(CYCLE, Sample::Bits(&[cycle]))
    }

    fn fall(&mut self, cycle: u64) -> io::Result<()> {
        let [start, end] = [cycle, cycle + 1].map(|it| picoseconds(it, self.clock_mhz));
        self.sink.advance(start.midpoint(end))?;
        self.sink.change(CLOCK, Sample::Bits(&[0]))
    }
}
