//! A whole simulation: its domains, and the links between them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::assemble::{Assembly, selects};
use super::domain::{Code, Mark, Part, part_bit};
use super::{Change, Domain, Failure, NEVER, Slot, Traced, follow};
use crate::build::shape::Format;
use crate::flat::{CellId, Frame, Member, top_mask};
use crate::netlist::{NodeId, Op, PropertyKind, Signal};
use crate::{Bits, Design, Ports};

/// What evaluates the netlist. Both give the same value for every signal in every cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Engine {
    /// Native code from Cranelift.
    #[default]
    Jit,
    /// A plain interpreter.
    Reference,
}

/// How to simulate.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What evaluates the netlist.
    pub engine: Engine,
    /// Evaluates every property on every cycle.
    pub check: bool,
    /// Records the signals of each scope whose path contains one of these patterns, such as
    /// `sm0.barrier`. Names match whole, and `sm` matches `sm0`, `sm1` and so on.
    pub trace: Vec<String>,
    /// The seed for the values of [`Scope::any_index`](crate::Scope::any_index).
    pub seed: u64,
    /// With `check`: steers each `any_index` to values that the run uses. The
    /// caller may then change only inputs, and no other state.
    pub follow: bool,
    /// With `follow`: reproduces this failure of an earlier run. The failing instance keeps the
    /// failure's index values from reset on, so a waveform shows them.
    pub repeats: Option<Failure>,
    /// The JIT may compile on threads of its own, while the simulation goes on.
    pub compiles_in_background: bool,
    /// For tests: the JIT compiles each case of [`Scope::by_cases`](crate::Scope::by_cases) at first sight.
    #[doc(hidden)]
    pub specialise_at_once: bool,
}

/// A design in simulation, starting just after reset.
#[derive(Clone)]
pub struct Simulator {
    design: Design,
    domains: Vec<Domain>,
    traced: Arc<[Traced]>,
    lookahead: u64,
}

/// A node of one instance.
struct Located<'a> {
    domain: usize,
    part: usize,
    frame: &'a Frame,
    node: NodeId,
}

impl Simulator {
    /// Compiles `design`.
    pub fn new(design: &Design, options: &Options) -> Self {
        let Assembly { domains, traced, lookahead, .. } = Assembly::of(design, options);
        Self { design: design.clone(), domains, traced: traced.into(), lookahead }
    }

    /// Where the value of `handle` is stored. It must be the top module's handle to an input, a
    /// register, a memory or an output that is a register.
    ///
    /// # Panics
    /// If the handle is none of those.
    pub fn slot(&self, handle: impl Ports) -> Slot {
        self.slot_behind(&self.locate(handle))
    }

    /// As [`Self::slot`], for a node of the instance that `instances` lead to from the top.
    pub(crate) fn slot_at(&self, instances: &[usize], node: NodeId) -> Slot {
        let descend = |outer, &instance| self.descend(&outer, instance, node);
        self.slot_behind(&instances.iter().fold(self.at_top(node), descend))
    }

    fn slot_behind(&self, located: &Located) -> Slot {
        let island = &self.part(located).island;
        let cell = island.cell_behind(located.frame.first_node + located.node);
        self.slot_of(located, cell.expect("only an input or state has a value between cycles"))
    }

    /// Where a traced step leaves the value of a named signal.
    pub(crate) fn probe(&self, handle: impl Ports) -> Slot {
        let located = self.locate(handle);
        let def = &self.design.modules[located.frame.module];
        // An output that shares its register's name is traced as that register.
        let is_it = |node| node == located.node || def.nodes[located.node].args == [node];
        let signal = def.signals.iter().rposition(|signal| is_it(signal.node));
        self.slot_of(&located, located.frame.probes[signal.expect("the signal has no name")])
    }

    fn part(&self, located: &Located) -> &Part {
        &self.domains[located.domain].parts[located.part]
    }

    fn locate(&self, handle: impl Ports) -> Located<'_> {
        let mut handles = Vec::new();
        handle.rebind(&mut |bits| *handles.push_mut(bits));
        let [Bits { stamp, node, .. }] = handles[..] else { panic!("expected one handle") };
        let mut located = self.at_top(node);
        let def = |located: &Located| &self.design.modules[located.frame.module];
        assert_eq!(stamp, def(&located).stamp, "the handle is not from this design's top module");
        while let Op::Child { instance, node } = def(&located).nodes[located.node].op {
            located = self.descend(&located, instance, node);
        }
        located
    }

    fn at_top(&self, node: NodeId) -> Located<'_> {
        Located { domain: 0, part: 0, frame: &self.design.top.frames[0], node }
    }

    fn descend(&self, outer: &Located, instance: usize, node: NodeId) -> Located<'_> {
        let Part { children, links, .. } = self.part(outer);
        let (domain, part, frame) = match outer.frame.members[instance] {
            Member::Frame(inline) => (outer.domain, outer.part, inline),
            Member::Child(child) => (outer.domain, children[child], 0),
            Member::Remote(remote) => (links[remote].domain, 0, 0),
        };
        Located {
            domain,
            part,
            frame: &self.domains[domain].parts[part].island.frames[frame],
            node,
        }
    }

    fn slot_of(&self, located: &Located, cell: CellId) -> Slot {
        let part = self.part(located);
        let cell = &part.island.cells[cell];
        Slot {
            domain: located.domain as u32,
            part: part_bit(located.part),
            offset: (part.base + cell.offset) as u32,
            words: cell.words() as u32,
            mask: top_mask(cell.width.min(64)),
        }
    }

    /// Promises that `inputs`, which belong to one instance, have never had a bit set past their
    /// first `words` words, and will not before the next call. The promise covers every instance
    /// of that module. The JIT then leaves out the logic for the words that must stay zero.
    pub fn limit_words(&mut self, inputs: &[Slot], words: usize) {
        let Some(first) = inputs.first() else { return };
        let mut parts = self.domains[first.domain()].parts.iter();
        // A child's block comes after its parent's own words.
        let owner = parts.rfind(|it| it.base <= first.offset as usize);
        let Part { island, base, .. } = owner.expect("the first part starts the state");
        let is_input = |&cell: &CellId| {
            inputs.iter().any(|slot| slot.offset as usize == base + island.cells[cell].offset)
        };
        let cells: Vec<_> = island.inputs.iter().copied().filter(is_input).collect();
        assert_eq!(cells.len(), inputs.len(), "these are not inputs of one instance");

        // Each entry holds the old code too, so that its address stays a distinct key.
        let (island, mut replacements) = (island.clone(), FxHashMap::default());
        let parts = self.domains.iter_mut().flat_map(|it| it.parts.iter().zip(&mut it.steppers));
        for (_, stepper) in parts.filter(|(part, _)| Arc::ptr_eq(&part.island, &island)) {
            let Code::Jit(compiled) = &*stepper.code else { continue };
            let narrow = || Arc::new(Code::Jit(compiled.narrowed(&cells, words)));
            let (_, new) = replacements
                .entry(Arc::as_ptr(&stepper.code))
                .or_insert_with(|| (stepper.code.clone(), narrow()));
            stepper.code = Arc::clone(new);
        }
    }

    /// The top module's domain, then each remote instance's in the order they were built.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// The domains, which may each run for up to [`Self::lookahead`] cycles between calls to
    /// [`Self::exchange`].
    pub fn domains_mut(&mut self) -> &mut [Domain] {
        &mut self.domains
    }

    /// The shortest link latency: no domain can affect another in fewer cycles.
    pub fn lookahead(&self) -> u64 {
        self.lookahead
    }

    /// Hands what the domains have put on their links to the domains at the other ends.
    pub fn exchange(&mut self) {
        for from in 0..self.domains.len() {
            if !self.domains[from].outbox.is_empty() {
                let mut outbox = std::mem::take(&mut self.domains[from].outbox);
                outbox
                    .drain(..)
                    .for_each(|delivery| self.domains[delivery.domain].receive(delivery));
                self.domains[from].outbox = outbox;
            }
        }
    }

    /// Runs all domains in lockstep for `cycles`, or to the end of a cycle in which a property
    /// fails.
    pub fn run(&mut self, cycles: u64) -> Result<(), Failure> {
        let end = self.now() + cycles;
        while self.now() < end && self.failure().is_none() {
            let next = self.domains.iter().map(Domain::next_event).min().unwrap_or(NEVER).min(end);
            for domain in &mut self.domains {
                domain.leap_to(next);
                if next < end {
                    domain.step();
                }
            }
            self.exchange();
        }
        self.failure().cloned().map_or(Ok(()), Err)
    }

    /// Resets the whole design just before `cycle`, which no domain may have passed. Every input
    /// returns to zero. Picked indices, and the record of which properties have applied, are kept.
    pub fn reset(&mut self, cycle: u64) {
        for domain in &mut self.domains {
            domain.reset(cycle);
        }
    }

    /// The top module's name.
    pub fn name(&self) -> &str {
        &self.design.name
    }

    /// The top module's current cycle.
    pub fn now(&self) -> u64 {
        self.domains[0].now()
    }

    /// The earliest failure of a property.
    pub fn failure(&self) -> Option<&Failure> {
        self.domains.iter().filter_map(Domain::failure).min_by_key(|failure| failure.found_in)
    }

    /// Ends a run with [`Options::follow`]: replays it with other combinations of the index values
    /// that were in use, within a bounded amount of work.
    pub fn check_other_indices(&mut self) -> Result<(), Failure> {
        if self.failure().is_none() {
            follow::sweep(&mut self.domains);
        }
        self.failure().cloned().map_or(Ok(()), Err)
    }

    /// Ends a run whose last cycle is `cycle`. A user's liveness property fails if it still waits.
    #[doc(hidden)]
    pub fn check_liveness(&self, cycle: u64) -> Result<(), Failure> {
        self.domains.iter().find_map(|it| it.unmet_in(cycle)).map_or(Ok(()), |it| Err(*it))
    }

    /// For each instance of a property that a user has bound to a unit: the unit, the property's name, and
    /// whether it has applied. The last value says whether it is a cover, which applies when it is reached.
    #[doc(hidden)]
    pub fn bound_properties(&self) -> impl Iterator<Item = (String, &str, bool, bool)> {
        let is_watched = |it: &Mark| {
            it.property.bound.is_some_and(|bound| it.property.simulated || bound.is_unmet.is_some())
        };
        self.marks().filter(is_watched).map(|it| {
            let is_cover = it.property.kind == PropertyKind::Cover;
            (
                it.unit(),
                &*it.property.name,
                if is_cover { it.set } else { it.has_applied },
                is_cover,
            )
        })
    }

    /// For each instance of a register of an enum, and each of its values: the module, the register, the
    /// value, and whether a checked run has seen the register hold it.
    pub fn states(&self) -> Vec<(&str, &str, &'static str, bool)> {
        let mut states = Vec::new();
        for (domain, Part { island, base, .. }) in
            self.domains.iter().flat_map(|d| d.parts.iter().map(move |it| (d, it)))
        {
            for (frame, &(signal, cell)) in
                island.frames.iter().flat_map(|f| f.states.iter().map(move |it| (f, it)))
            {
                let (def, seen) = (
                    &self.design.modules[frame.module],
                    &domain.state[base + island.cells[cell].offset..],
                );
                let Signal { ref name, node, .. } = def.signals[signal];
                let Format::Enum(values) = def.nodes[node].shape.format else {
                    unreachable!("it is an enum")
                };
                states.extend(values.iter().enumerate().map(|(at, &value)| {
                    (&*def.name, &**name, value, seen[at / 64] >> (at % 64) & 1 == 1)
                }));
            }
        }
        states
    }

    fn marks(&self) -> impl Iterator<Item = Mark<'_>> {
        self.domains.iter().flat_map(|d| (0..d.parts.len()).flat_map(|p| d.marks(p)))
    }

    /// Every cover under its path, and whether a checked run has reached it.
    pub fn covers(&self) -> Vec<(String, bool)> {
        let covers = self.marks().filter(|mark| mark.property.kind == PropertyKind::Cover);
        covers.map(|mark| (mark.path(), mark.set)).collect()
    }

    /// For each instance of a property that a simulation checks: its module, its name, and whether
    /// its antecedent has held in a checked run.
    pub fn applied(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let is_checked = |it: &Mark| {
            it.property.simulated
                && it.property.kind != PropertyKind::Cover
                && it.property.bound.is_none()
        };
        self.marks()
            .filter(is_checked)
            .map(|it| (it.module.name.as_str(), it.property.name.as_str(), it.has_applied))
    }

    /// The signals that [`Options::trace`] selects.
    pub fn traced(&self) -> &[Traced] {
        &self.traced
    }

    /// Whether `pattern`, an entry of [`Options::trace`], selects any traced scope.
    pub fn traces(&self, pattern: &str) -> bool {
        self.traced.iter().any(|signal| selects(pattern, &signal.scope))
    }

    /// The changes to traced signals since the last call, in order of time.
    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        self.domains.iter_mut().for_each(|domain| changes.append(&mut domain.changes));
        changes.sort_by_key(|change| change.cycle);
        changes
    }
}
