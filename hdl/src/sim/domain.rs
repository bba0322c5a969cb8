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
    /// The instance's bit in a [`PartSet`].
    pub(super) part: PartSet,
    pub(super) offset: u32,
    pub(super) words: u32,
    /// The valid bits of the first word.
    pub(super) mask: u64,
}

/// A bit for each part of a domain. Parts from the last bit on share it, and so step together.
pub(super) type PartSet = u64;

pub(super) const LAST_BIT: usize = PartSet::BITS as usize - 1;

pub(super) fn part_bit(part: usize) -> PartSet {
    1 << part.min(LAST_BIT)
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

    /// The slot's first `words` words.
    #[inline]
    pub fn first(self, words: u32) -> Self {
        debug_assert!(words <= self.words);
        Self { words, ..self }
    }

    #[inline]
    fn range(self) -> std::ops::Range<usize> {
        self.offset as usize..self.offset as usize + self.words as usize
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
    /// The length of the instance's path at the start of `name`.
    scope_length: usize,
    is_bound: bool,
    /// The run has ended while a liveness property still waited.
    is_unmet: bool,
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

impl Failure {
    /// The path of the instance that has the property.
    pub fn scope(&self) -> &str {
        &self.name[..self.scope_length]
    }

    /// A user has bound the property to its unit.
    #[doc(hidden)]
    pub fn is_bound(&self) -> bool {
        self.is_bound
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` ({}) fails in cycle {}", self.name, self.line, self.cycle)?;
        if self.is_unmet {
            write!(f, ", since the run ends while it still waits")?;
        }
        match self.picked.as_ref().filter(|it| !it.described.is_empty()) {
            Some(picked) => write!(f, " for {}", picked.described.join(", ")),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Failure {}

#[repr(u8)]
pub(super) enum Code {
    Reference(Program),
    Jit(jit::Compiled),
}

impl Code {
    pub fn program(&self) -> &Program {
        match self {
            Self::Jit(compiled) => compiled.program(),
            Self::Reference(program) => program,
        }
    }

    /// Steps one island, and returns its effects.
    #[inline(always)]
    pub fn step(&self, block: &mut [u64], now: u64) -> u64 {
        self.finish_step(self.try_step(block, now), block, now)
    }

    /// The usual part of [`Self::step`]. With any effect but a change of state, there is more to do.
    #[inline(always)]
    fn try_step(&self, block: &mut [u64], now: u64) -> u64 {
        match self {
            Self::Jit(compiled) => compiled.try_step(block, now),
            Self::Reference(program) => reference::step(program, block, now),
        }
    }

    #[inline(always)]
    fn finish_step(&self, effects: u64, block: &mut [u64], now: u64) -> u64 {
        match self {
            Self::Jit(compiled) => compiled.finish_step(effects, block, now),
            Self::Reference(_) => effects,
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
    /// The part has traced signals or a follower to update after each step.
    pub is_observed: bool,
    /// The part is observed, or shares its bit.
    pub needs_more: bool,
    /// The cycle in which one of the part's timers wakes it.
    pub deadline: u64,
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
#[repr(C, align(64))]
pub struct Domain {
    pub(super) now: u64,
    /// The parts that must be stepped in cycle `now`.
    pub(super) awake: PartSet,
    /// The parts whose state may have changed in the cycle before `now`.
    pub(super) changed: PartSet,
    /// No timer ends, and nothing arrives, before this cycle.
    pub(super) alarm: u64,
    pub(super) state: Vec<u64>,
    /// Parallel to `parts`.
    pub(super) steppers: Vec<Stepper>,
    pub(super) failure: Option<Box<Failure>>,
    pub(super) parts: Vec<Part>,
    /// The link that carries the domain's outputs to its parent.
    pub(super) uplink: Option<Link>,
    /// Words in flight to this domain, in order of arrival.
    pub(super) inbox: VecDeque<Delivery>,
    pub(super) outbox: Vec<Delivery>,
    pub(super) changes: Vec<Change>,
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
        if self.awake != 0 { self.now } else { self.alarm.max(self.now) }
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

    /// All of a value, as 64-bit words from the least significant. A memory has the lowest word of
    /// each of its values, then the second word of each, and so on.
    #[inline]
    pub fn words(&self, slot: Slot) -> &[u64] {
        &self.state[slot.range()]
    }

    /// Gives an input of up to 64 bits a value from this cycle on. Bits past its width are dropped.
    #[inline]
    pub fn set(&mut self, slot: Slot, value: u64) {
        self.put(slot.part, slot.offset as usize, value & slot.mask);
    }

    /// As [`Self::set`] for any width. There must be a word for every 64 bits, and no bit may be
    /// set beyond the input's width.
    #[inline]
    pub fn set_words(&mut self, slot: Slot, words: &[u64]) {
        assert_eq!(words.len(), slot.words as usize);
        for (i, &word) in words.iter().enumerate() {
            self.put(slot.part, slot.offset as usize + i, word);
        }
    }

    /// Mutable access to the words of some inputs. No bit may be set beyond an input's width. The
    /// instance is stepped in this cycle even if nothing changes, which is quicker than comparing
    /// inputs that nearly always change.
    #[inline]
    pub fn words_mut(&mut self, slot: Slot) -> &mut [u64] {
        self.awake |= slot.part;
        &mut self.state[slot.range()]
    }

    #[inline]
    fn put(&mut self, part: PartSet, offset: usize, value: u64) {
        if std::mem::replace(&mut self.state[offset], value) != value {
            self.awake |= part;
        }
    }

    /// Has every instance step in this cycle, even if nothing can change.
    #[doc(hidden)]
    pub fn wake_all(&mut self) {
        self.awake = PartSet::MAX >> (LAST_BIT - (self.parts.len() - 1).min(LAST_BIT));
    }

    /// Whether a register of the instance that holds `slot` may have changed in the last cycle.
    /// `false` guarantees that none did.
    #[inline]
    pub fn may_have_changed(&self, slot: Slot) -> bool {
        self.changed & slot.part != 0
    }

    /// The first property that failed, if properties are checked.
    #[inline]
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_deref()
    }

    /// Runs one cycle.
    #[inline(always)]
    pub fn step(&mut self) {
        let now = self.now;
        if self.alarm <= now {
            self.wake_on_alarm();
        }
        // A step may wake later parts for this cycle, in `self.awake`, and any part for the next.
        let (mut changed, mut awake_next) = (0, 0);
        while self.awake != 0 {
            let (part, rest) =
                (self.awake.trailing_zeros() as usize, self.awake & (self.awake - 1));
            let bit = std::mem::replace(&mut self.awake, rest) ^ rest;
            let Stepper { ref code, base, needs_more, .. } = self.steppers[part];
            let mut effects = code.try_step(&mut self.state[base as usize..], now);
            if (effects & !effect::STATE != 0) | needs_more {
                effects = self.finish_steps(part, effects, &mut awake_next);
            }
            changed |= bit & (effects & effect::STATE).wrapping_neg();
        }
        (self.now, self.changed, self.awake) = (now + 1, changed, changed | awake_next);
    }

    /// Finishes the step of part `first`, and steps the parts that share its bit. Returns their effects.
    #[inline(never)]
    fn finish_steps(&mut self, first: usize, tried: u64, awake_next: &mut PartSet) -> u64 {
        let (now, mut all_effects) = (self.now, 0);
        for part in first..if first == LAST_BIT { self.steppers.len() } else { first + 1 } {
            let Stepper { ref code, base, is_observed, .. } = self.steppers[part];
            let block = &mut self.state[base as usize..];
            let effects = if part == first {
                code.finish_step(tried, block, now)
            } else {
                code.step(block, now)
            };
            if is_observed {
                *awake_next |= self.post_step(part, effects);
            }
            *awake_next |= self.propagate_effects(part, effects);
            all_effects |= effects;
        }
        self.awake &= !part_bit(first);
        all_effects
    }

    /// Takes what arrives in this cycle, and wakes the parts whose timers end.
    #[inline(never)]
    fn wake_on_alarm(&mut self) {
        let now = self.now;
        while let Some(delivery) = self.inbox.pop_front_if(|delivery| delivery.cycle <= now) {
            self.put(part_bit(delivery.part), delivery.offset, delivery.value);
        }
        for part in 0..self.steppers.len() {
            if self.steppers[part].deadline <= now {
                self.awake |= part_bit(part);
                self.find_deadline(part);
            }
        }
        self.set_alarm();
    }

    /// Finds the next cycle after this one in which one of a part's timers ends.
    fn find_deadline(&mut self, part: usize) {
        let deadlines = self.parts[part].timers.iter().map(|&timer| self.state[timer]);
        self.steppers[part].deadline = deadlines.filter(|&it| it > self.now).min().unwrap_or(NEVER);
        self.set_alarm();
    }

    fn set_alarm(&mut self) {
        let arrival = self.inbox.front().map_or(NEVER, |delivery| delivery.cycle);
        self.alarm = self.steppers.iter().map(|it| it.deadline).fold(arrival, u64::min);
    }

    /// Records a part's traced signals, and lets the follower change its picked indices. Returns the
    /// part if it must step in the next cycle.
    #[inline(never)]
    fn post_step(&mut self, index: usize, effects: u64) -> PartSet {
        let (now, part) = (self.now, &mut self.parts[index]);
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
            self.failure =
                replay.failed.and_then(|it| self.failure_in(index, &replay.block, it, now));
            self.find_deadline(index);
            return part_bit(index);
        }
        0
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
            for frame in &part.island.frames {
                let marks = frame.marks.iter().zip(&self.modules[frame.module].properties);
                let marks = marks.filter(|it| it.1.kind != PropertyKind::Eventually).map(|it| it.0);
                for &cell in marks.chain(&frame.applied).chain(frame.states.iter().map(|it| &it.1))
                {
                    state[offset(cell)] = self.state[offset(cell)];
                }
            }
            if let Some(follower) = &mut part.follower {
                follower.stop(self.now.saturating_sub(1));
            }
            stepper.deadline = NEVER;
        }
        (self.state, self.now, self.alarm) = (state, cycle, NEVER);
        self.changed = 0;
        self.wake_all();
        self.inbox.clear();
        self.outbox.clear();
    }

    /// Queues what another domain has sent.
    pub(super) fn receive(&mut self, delivery: Delivery) {
        if self.inbox.back().is_none_or(|last| last.cycle <= delivery.cycle) {
            self.inbox.push_back(delivery);
        } else {
            let place = self.inbox.partition_point(|other| other.cycle <= delivery.cycle);
            self.inbox.insert(place, delivery);
        }
        self.alarm = self.alarm.min(delivery.cycle);
    }

    /// Returns the part's parent if that must step in the next cycle.
    fn propagate_effects(&mut self, index: usize, effects: u64) -> PartSet {
        let Part { ref children, parent, .. } = self.parts[index];
        if effects >= effect::child(0) {
            for (child, &part) in children.iter().enumerate() {
                self.awake |= if effects & effect::child(child) != 0 { part_bit(part) } else { 0 };
            }
        }
        let has_output = effects & effect::OUTPUT != 0;
        if let (true, None, Some(link)) = (has_output, parent, &self.uplink) {
            link.post(&mut self.outbox, self.now + 1, |offset| self.state[offset]);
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
        if effects & effect::TIMER != 0 {
            self.find_deadline(index);
        }
        if effects & effect::FAILED != 0 && self.failure.is_none() {
            let block = &self.state[self.parts[index].base..];
            self.failure = self.failure_in(index, block, self.now, self.now);
        }
        parent.filter(|_| has_output).map_or(0, part_bit)
    }

    /// The failure in `cycle` of the property of `part` whose failure flag is set in `block`.
    pub(super) fn failure_in(
        &self,
        part: usize,
        block: &[u64],
        cycle: u64,
        found_in: u64,
    ) -> Option<Box<Failure>> {
        let value = |cell: CellId| block[self.parts[part].island.cells[cell].offset];
        let can_fail = |kind| !matches!(kind, PropertyKind::Cover | PropertyKind::Eventually);
        let mark = self.marks(part).find(|it| can_fail(it.property.kind) && value(it.cell) != 0)?;
        Some(self.failure_of(part, &mark, block, [cycle, found_in]))
    }

    /// The failure of a liveness property, if one is unmet in the last `cycle` of a run.
    pub(super) fn unmet_in(&self, cycle: u64) -> Option<Box<Failure>> {
        (0..self.parts.len()).find_map(|part| {
            let mark = self
                .marks(part)
                .find(|it| it.property.kind == PropertyKind::Eventually && it.set)?;
            Some(self.failure_of(part, &mark, &self.state[self.parts[part].base..], [cycle; 2]))
        })
    }

    fn failure_of(
        &self,
        part: usize,
        mark: &Mark,
        block: &[u64],
        [cycle, found_in]: [u64; 2],
    ) -> Box<Failure> {
        let Part { island, path, follower, .. } = &self.parts[part];
        let value = |cell: CellId| block[island.cells[cell].offset];
        let picked = follower.as_ref().map(|follower| Picked {
            path: path.clone(),
            values: island.indices().map(|(cell, _)| (cell, value(cell))).collect(),
            described: follower.indices.describe(mark.cell, block),
        });
        let (name, line) =
            (mark.path(), mark.module.place(mark.property.trigger, mark.property.line));
        let is_unmet = mark.property.kind == PropertyKind::Eventually;
        let cycle =
            cycle.saturating_sub(mark.property.bound.filter(|_| !is_unmet).map_or(0, |it| it.lag));
        let (scope_length, is_bound) = (mark.scope.concat().len(), mark.property.bound.is_some());
        Failure {
            name,
            cycle,
            found_in,
            line,
            scope_length,
            is_bound,
            is_unmet,
            picked: picked.map(Box::new),
        }
        .into()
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
    /// The name of the instance that has the property, less any number at its end.
    pub fn unit(&self) -> String {
        let scope = self.scope.concat();
        scope.rsplit('.').next().unwrap_or_default().trim_end_matches(char::is_numeric).into()
    }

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
