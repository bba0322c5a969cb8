//! One simulation domain: it steps the active islands, and skips ahead when all are idle.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::follow::Follower;
use super::{Change, NEVER, jit, reference};
use crate::flat::{CellId, Island, Program, Reset, effect, words_for};
use crate::netlist::{ModuleDef, Property, PropertyKind};

/// Where a simulation keeps an input, a register or a memory. See [`super::Simulator::slot`].
///
/// Remote instances of equal modules are laid out alike, so one's slots serve for all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub(super) domain: u32,
    pub(super) part: u32,
    pub(super) offset: u32,
    pub(super) words: u32,
    /// The valid bits of the first word.
    pub(super) mask: u64,
}

impl Slot {
    /// The index of the slot's domain in [`super::Simulator::domains`].
    pub fn domain(self) -> usize {
        self.domain as usize
    }

    /// One slot that spans all of `slots`, which must be model ports declared consecutively.
    pub fn span(slots: impl IntoIterator<Item = Slot>) -> Slot {
        let join = |all: Slot, next: Slot| {
            assert_eq!(all.offset + all.words, next.offset, "the ports do not lie side by side");
            Slot { words: all.words + next.words, ..all }
        };
        slots.into_iter().reduce(join).expect("there is a port")
    }

    /// The slot's word `index`. Values for words after the first must fit the signal's width.
    pub(crate) fn word(self, index: usize) -> Self {
        Self { offset: self.offset + index as u32, words: 1, ..self }
    }
}

/// A property that does not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The property's name under its hierarchy path.
    pub name: String,
    /// The first cycle in which it fails.
    pub cycle: u64,
    /// The cycle in which the failure was detected: later than `cycle` if a replay with other index
    /// values found it.
    pub found_in: u64,
    line: String,
    /// The picked indices' values. Only a run with `Options::follow` has them.
    pub(super) picked: Option<Box<Picked>>,
}

/// The values of the picked indices with which a property fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Picked {
    /// The part's path.
    pub path: String,
    pub values: Vec<(CellId, u64)>,
    /// `name = value` for each index that the property depends on.
    described: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` ({}) fails in cycle {}", self.name, self.line, self.cycle)?;
        match self.picked.as_ref().filter(|it| !it.described.is_empty()) {
            Some(picked) => write!(f, " for {}", picked.described.join(", ")),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

pub(super) enum Code {
    Reference(Program),
    Jit(jit::Compiled),
}

impl Code {
    /// Steps one island, and returns its effects.
    #[inline(always)]
    pub fn step(&self, block: &mut [u64], now: u64) -> u64 {
        match self {
            Self::Jit(compiled) => compiled.step(block, now),
            Self::Reference(program) => reference::step(program, block, now),
        }
    }
}

/// One instance of an island. A part comes before its children.
#[derive(Clone)]
pub(super) struct Part {
    /// Where the part's block starts in the domain's state.
    pub base: usize,
    /// `None` for a domain's first part.
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// The offset of each timer's deadline in the domain's state.
    pub timers: Vec<usize>,
    pub watches: Vec<Watch>,
    /// The link to each remote instance.
    pub links: Vec<Link>,
    pub island: Arc<Island>,
    pub path: String,
    pub follower: Option<Box<Follower>>,
}

/// The hot fields of a part, stored separately so that they stay in the processor's cache.
#[derive(Clone)]
pub(super) struct Stepper {
    pub code: Arc<Code>,
    pub base: u32,
    /// The part has timers, traced signals or a follower to update after each step.
    pub needs_post_step: bool,
    /// The first cycle in which the part must be stepped.
    pub wake: u64,
    /// The cycle after the part's last step, if that step may have changed its state.
    pub changed_until: u64,
}

/// One word of a traced signal.
#[derive(Clone, Copy)]
pub(super) struct Watch {
    pub offset: usize,
    pub word: usize,
    pub last: u64,
}

/// One direction of a link.
#[derive(Clone)]
pub(super) struct Link {
    pub domain: usize,
    pub part: usize,
    pub latency: u64,
    /// For each word: its offset in the sender's state and in the receiver's.
    pub words: Vec<(usize, usize)>,
}

/// A word in flight on a link.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub cycle: u64,
    pub domain: usize,
    part: usize,
    offset: usize,
    value: u64,
}

/// The top module or a remote instance, with the registered instances in it.
///
/// A domain may run ahead of the others by up to [`super::Simulator::lookahead`] cycles.
#[derive(Clone)]
pub struct Domain {
    pub(super) now: u64,
    /// No part wakes, and nothing arrives, before this cycle.
    pub(super) wake: u64,
    pub(super) state: Vec<u64>,
    /// Parallel to `parts`.
    pub(super) steppers: Vec<Stepper>,
    pub(super) parts: Vec<Part>,
    /// The link that carries the domain's outputs to its parent.
    pub(super) uplink: Option<Link>,
    /// Words in flight to this domain, in order of arrival.
    pub(super) inbox: VecDeque<Delivery>,
    pub(super) outbox: Vec<Delivery>,
    pub(super) changes: Vec<Change>,
    pub(super) failure: Option<Failure>,
    pub(super) modules: Arc<[ModuleDef]>,
}

impl Domain {
    /// The cycle that the next [`Self::step`] runs.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The first cycle, from now on, in which anything can change unless an input does.
    #[inline]
    pub fn next_event(&self) -> u64 {
        self.wake.max(self.now)
    }

    /// Skips to `cycle`, which must not be past [`Self::next_event`].
    #[inline]
    pub fn leap_to(&mut self, cycle: u64) {
        debug_assert!((self.now..=self.next_event()).contains(&cycle));
        self.now = cycle;
    }

    /// The low 64 bits of an input or a register.
    #[inline]
    pub fn get(&self, slot: Slot) -> u64 {
        self.state[slot.offset as usize]
    }

    /// All of a value, or of a memory, as 64-bit words from the least significant.
    #[inline]
    pub fn words(&self, slot: Slot) -> &[u64] {
        &self.state[slot.offset as usize..][..slot.words as usize]
    }

    /// Gives an input of up to 64 bits a value from this cycle on. Bits past its width are dropped.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: u64) {
        self.put(slot.part as usize, slot.offset as usize, value & slot.mask);
    }

    /// As [`Self::set`] for any width. There must be a word for every 64 bits, and no bit may be
    /// set beyond the input's width.
    #[inline]
    pub fn set_words(&mut self, slot: Slot, words: &[u64]) {
        assert_eq!(words.len(), slot.words as usize);
        for (i, &word) in words.iter().enumerate() {
            self.put(slot.part as usize, slot.offset as usize + i, word);
        }
    }

    /// Mutable access to the words of some inputs. No bit may be set beyond an input's width. The
    /// instance is stepped in this cycle even if nothing changes, which is quicker than comparing
    /// inputs that nearly always change.
    #[inline]
    pub fn words_mut(&mut self, slot: Slot) -> &mut [u64] {
        (self.steppers[slot.part as usize].wake, self.wake) = (self.now, self.now);
        &mut self.state[slot.offset as usize..][..slot.words as usize]
    }

    #[inline]
    fn put(&mut self, part: usize, offset: usize, value: u64) {
        if std::mem::replace(&mut self.state[offset], value) != value {
            (self.steppers[part].wake, self.wake) = (self.now, self.now);
        }
    }

    /// Whether a register of the instance that holds `slot` may have changed in the last cycle.
    /// `false` guarantees that none did.
    #[inline]
    pub fn may_have_changed(&self, slot: Slot) -> bool {
        self.steppers[slot.part as usize].changed_until == self.now
    }

    /// The first property that failed, if properties are checked.
    #[inline]
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// Runs one cycle.
    #[inline(always)]
    pub fn step(&mut self) {
        let now = self.now;
        while let Some(delivery) = self.inbox.pop_front_if(|delivery| delivery.cycle <= now) {
            self.put(delivery.part, delivery.offset, delivery.value);
        }
        for part in 0..self.steppers.len() {
            let stepper = &mut self.steppers[part];
            if stepper.wake > now {
                continue;
            }
            let block = &mut self.state[stepper.base as usize..];
            let effects = stepper.code.step(block, now);
            stepper.wake = if effects & effect::STATE != 0 { now + 1 } else { NEVER };
            stepper.changed_until = stepper.wake;
            if stepper.needs_post_step {
                self.post_step(part, effects);
            }
            if effects & !effect::STATE != 0 {
                self.propagate_effects(part, effects);
            }
        }
        let arrival = self.inbox.front().map_or(NEVER, |delivery| delivery.cycle);
        self.wake = self.steppers.iter().map(|stepper| stepper.wake).fold(arrival, u64::min);
        self.now += 1;
    }

    /// Schedules an idle part's next timer wake-up, records its traced signals, and lets the
    /// follower change its picked indices.
    fn post_step(&mut self, index: usize, effects: u64) {
        let (now, part, wake) = (self.now, &mut self.parts[index], &mut self.steppers[index].wake);
        if *wake == NEVER {
            let deadlines = part.timers.iter().map(|&timer| self.state[timer]);
            *wake = deadlines.filter(|&deadline| deadline > now).min().unwrap_or(NEVER);
        }
        for watch in &mut part.watches {
            let value = self.state[watch.offset];
            if std::mem::replace(&mut watch.last, value) != value {
                self.changes.push(Change { cycle: now, word: watch.word, value });
            }
        }
        if let Some(follower) = &mut part.follower
            && effects & effect::FAILED == 0
            && self.failure.is_none()
            && let Some(replay) = follower.after_step(&mut self.state[part.base..], &part.path, now)
        {
            *wake = now + 1;
            self.failure =
                replay.failed.and_then(|it| self.failure_in(index, &replay.block, it, now));
        }
    }

    pub(super) fn reset(&mut self, cycle: u64) {
        let mut state = vec![0; self.state.len()];
        for (part, stepper) in self.parts.iter_mut().zip(&mut self.steppers) {
            let offset = |cell: CellId| part.base + part.island.cells[cell].offset;
            for (index, cell) in part.island.cells.iter().enumerate() {
                state[offset(index)] |= match cell.reset {
                    Reset::To(value) => value,
                    Reset::DrawnBelow(_) => self.state[offset(index)],
                };
            }
            for &cell in part.island.frames.iter().flat_map(|it| it.marks.iter().chain(&it.applied))
            {
                state[offset(cell)] = self.state[offset(cell)];
            }
            if let Some(follower) = &mut part.follower {
                follower.stop(self.now.saturating_sub(1));
            }
            (stepper.wake, stepper.changed_until) = (cycle, NEVER);
        }
        (self.state, self.now, self.wake) = (state, cycle, cycle);
        self.inbox.clear();
        self.outbox.clear();
    }

    /// Queues what another domain has sent.
    pub(super) fn receive(&mut self, delivery: Delivery) {
        let place = self.inbox.partition_point(|other| other.cycle <= delivery.cycle);
        self.inbox.insert(place, delivery);
        self.wake = self.wake.min(delivery.cycle);
    }

    fn propagate_effects(&mut self, index: usize, effects: u64) {
        for child in 0..self.parts[index].children.len() {
            if effects & effect::child(child) != 0 {
                let child = self.parts[index].children[child];
                self.steppers[child].wake = self.now;
            }
        }
        if effects & effect::OUTPUT != 0 {
            if let Some(parent) = self.parts[index].parent {
                self.steppers[parent].wake = self.now + 1;
            } else if let Some(link) = &self.uplink {
                link.post(&mut self.outbox, self.now + 1, |offset| self.state[offset]);
            }
        }
        if effects & effect::SENT != 0 {
            let Part { links, island, base, .. } = &self.parts[index];
            for (link, remote) in links.iter().zip(&island.remotes) {
                if std::mem::take(&mut self.state[base + island.cells[remote.sent].offset]) != 0 {
                    link.post(&mut self.outbox, self.now, |offset| self.state[offset]);
                    link.post(&mut self.outbox, self.now + 1, |_| 0);
                }
            }
        }
        if effects & effect::FAILED != 0 && self.failure.is_none() {
            let block = &self.state[self.parts[index].base..];
            self.failure = self.failure_in(index, block, self.now, self.now);
        }
    }

    /// The failure in `cycle` of the property of `part` whose failure flag is set in `block`.
    pub(super) fn failure_in(
        &self,
        part: usize,
        block: &[u64],
        cycle: u64,
        found_in: u64,
    ) -> Option<Failure> {
        let Part { island, path, follower, .. } = &self.parts[part];
        let value = |cell: CellId| block[island.cells[cell].offset];
        let has_failed = |it: &Mark| it.property.kind != PropertyKind::Cover && value(it.cell) != 0;
        let mark = self.marks(part).find(has_failed)?;
        let picked = follower.as_ref().map(|follower| Picked {
            path: path.clone(),
            values: island.indices().map(|(cell, _)| (cell, value(cell))).collect(),
            described: follower.indices.describe(mark.cell, block),
        });
        let (name, line) =
            (mark.path(), mark.module.place(mark.property.trigger, mark.property.line));
        Some(Failure { name, cycle, found_in, line, picked: picked.map(Box::new) })
    }

    /// Every property of one part.
    pub(super) fn marks(&self, part: usize) -> impl Iterator<Item = Mark<'_>> {
        let Part { island, base, path, .. } = &self.parts[part];
        let is_set = move |cell: CellId| self.state[base + island.cells[cell].offset] != 0;
        island.frames.iter().flat_map(move |frame| {
            let module = &self.modules[frame.module];
            let cells = frame.marks.iter().zip(&frame.applied);
            module.properties.iter().zip(cells).map(move |(property, (&cell, &applied))| Mark {
                scope: [path, &frame.path],
                module,
                property,
                cell,
                set: is_set(cell),
                has_applied: is_set(applied),
            })
        })
    }
}

pub(super) struct Mark<'a> {
    /// The part's path, and the frame's from there.
    scope: [&'a str; 2],
    pub module: &'a ModuleDef,
    pub property: &'a Property,
    cell: CellId,
    pub set: bool,
    pub has_applied: bool,
}

impl Mark<'_> {
    pub fn path(&self) -> String {
        format!("{}.{}", self.scope.concat(), self.property.name)
    }
}

impl Link {
    /// `ports` has each port's offset in this domain and in the other, and its width.
    pub fn words_of(ports: impl Iterator<Item = (usize, usize, usize)>) -> Vec<(usize, usize)> {
        let words =
            |(here, there, width)| (0..words_for(width)).map(move |i| (here + i, there + i));
        ports.flat_map(words).collect()
    }

    fn post(&self, outbox: &mut Vec<Delivery>, sent: u64, value: impl Fn(usize) -> u64) {
        let (cycle, domain, part) = (sent + self.latency, self.domain, self.part);
        let delivery =
            |&(here, offset)| Delivery { cycle, domain, part, offset, value: value(here) };
        outbox.extend(self.words.iter().map(delivery));
    }
}
