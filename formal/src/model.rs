//! A system with the terms that every check needs: which inputs are legal, and what must hold.

use warpwright_hdl::system::{Operator, Property, PropertyKind, Reset, System, TermId, TermOp};

#[derive(Clone)]
pub struct Model {
    pub system: System,
    /// Every assumption holds, and every picked index is in range.
    pub legal: TermId,
    /// Runs from a known state try only small values, and their complements, for wide inputs.
    pub small_values: bool,
    /// The assumptions that a user has bound to the design are among those that hold.
    pub assumes_bound: bool,
    /// By property.
    pub invariants: Vec<Invariant>,
}

/// Something to be proved for every cycle, given as two failure terms.
#[derive(Clone, Copy)]
pub struct Invariant {
    /// Set if the invariant fails at any index that it is stated for.
    pub fails: TermId,
    /// Set if it fails at the picked index. If this is never set, neither is `fails`.
    pub goal_fails: TermId,
    /// The index of the property that states the invariant, if any.
    pub property: Option<usize>,
}

impl Invariant {
    pub fn never(term: TermId) -> Self {
        Self { fails: term, goal_fails: term, property: None }
    }
}

/// A cone of influence: what some terms depend on, in any cycle.
#[derive(Default)]
pub struct Cone {
    /// In topological order.
    pub terms: Vec<TermId>,
    pub registers: Vec<usize>,
    pub memories: Vec<usize>,
}

pub fn is_safety(property: &Property) -> bool {
    !property.is_assumed()
        && !property.is_restriction()
        && !matches!(property.kind, PropertyKind::Cover | PropertyKind::Eventually)
}

impl Model {
    pub fn new(mut system: System) -> Self {
        let properties = system.properties.clone();
        let invariant = |(index, property): (usize, &Property)| {
            let [fails, goal_fails] = [property.holds, property.goal].map(|holds| {
                let broken = system.apply(Operator::Not, &[holds]);
                system.apply(Operator::And, &[property.trigger, broken])
            });
            Invariant { fails, goal_fails, property: Some(index) }
        };
        let invariants: Vec<_> = properties.iter().enumerate().map(invariant).collect();
        let mut model =
            Self { legal: 0, small_values: false, assumes_bound: true, system, invariants };
        model.assume(model.assumptions().collect());
        model
    }

    /// For each assumption: the term that is set when it is violated.
    fn assumptions(&self) -> impl Iterator<Item = TermId> {
        let pairs = self.invariants.iter().zip(&self.system.properties);
        pairs.filter(|(_, it)| self.assumes(it)).map(|(invariant, _)| invariant.fails)
    }

    pub fn assumes(&self, property: &Property) -> bool {
        property.is_assumed() && (self.assumes_bound || property.bound.is_none())
    }

    /// The model in which the design's own properties must hold: a user's assumptions do not narrow it.
    pub fn without_bound_assumptions(&self) -> Self {
        let mut model = Self { assumes_bound: false, ..self.clone() };
        if self.assumptions().count() > model.assumptions().count() {
            model.assume(model.assumptions().collect());
        }
        model
    }

    /// The model limited to runs that satisfy the design's restrictions. It can show that something
    /// happens, but never that something cannot. Every term keeps its number.
    pub fn restricted(&self) -> Self {
        let pairs = self.invariants.iter().zip(&self.system.properties);
        let broken = pairs.filter(|(_, it)| it.is_restriction()).map(|(it, _)| it.fails);
        let mut model = self.clone();
        if self.is_restrictable() {
            model.assume(self.assumptions().chain(broken).collect());
        }
        model
    }

    pub fn is_restrictable(&self) -> bool {
        self.system.properties.iter().any(Property::is_restriction)
    }

    /// The model without the assumptions that depend on earlier cycles, if there are any. It
    /// includes every run of this model, and may be far easier to reason about.
    pub fn relaxed(&self) -> Option<Self> {
        let is_stateless = |&broken: &TermId| {
            let Cone { registers, memories, .. } = self.cone([broken]);
            let is_picked =
                |&it: &usize| matches!(self.system.registers[it].reset, Reset::Picked(_));
            memories.is_empty() && registers.iter().all(is_picked)
        };
        let (kept, dropped): (Vec<_>, Vec<_>) = self.assumptions().partition(is_stateless);
        let mut model = (!dropped.is_empty()).then(|| self.clone())?;
        model.assume(kept);
        Some(model)
    }

    /// The register and the count of the first picked index that `term` depends on.
    fn first_pick(&self, term: TermId) -> Option<(usize, usize)> {
        let count = |index: usize| match self.system.registers[index].reset {
            Reset::Picked(count) => Some((index, count)),
            Reset::To(_) => None,
        };
        self.cone([term]).registers.into_iter().filter_map(count).min()
    }

    /// The count of the design's first picked index. In an arbiter that is its number of slots.
    pub fn slots(&self) -> Option<usize> {
        self.system.registers.iter().find_map(|it| match it.reset {
            Reset::Picked(count) => Some(count),
            Reset::To(_) => None,
        })
    }

    /// A case split: one model for each value of the first picked index that `term` depends on.
    /// Together they have this model's runs, and each is far simpler.
    pub fn cases(&self, term: TermId) -> impl Iterator<Item = Self> {
        let picked = self.first_pick(term);
        (0..picked.map_or(1, |(_, count)| count)).map(move |value| {
            let mut model = self.clone();
            let is_it = |op| matches!((op, picked), (TermOp::Register(it), Some((index, _))) if it == index);
            for term in model.system.terms.iter_mut().filter(|term| is_it(term.op)) {
                term.op = TermOp::Pure(Operator::Const(value as u64));
            }
            model
        })
    }

    fn assume(&mut self, mut broken: Vec<TermId>) {
        let system = &mut self.system;
        for register in system.registers.clone() {
            // A picked constant is its own next value.
            if let Reset::Picked(count) = register.reset {
                let last = system.constant(count.max(1) as u64 - 1, register.width);
                broken.push(system.apply(Operator::Lt, &[last, register.next]));
            }
        }
        let broken = self.any(broken);
        self.legal = self.system.apply(Operator::Not, &[broken]);
    }

    /// The properties that are to be shown for every cycle.
    pub fn obligations(&self) -> Vec<Invariant> {
        let pairs = self.invariants.iter().zip(&self.system.properties);
        pairs.filter(|(_, property)| is_safety(property)).map(|(&invariant, _)| invariant).collect()
    }

    pub fn any(&mut self, terms: impl IntoIterator<Item = TermId>) -> TermId {
        let none = self.system.constant(0, 1);
        terms.into_iter().fold(none, |any, term| self.system.apply(Operator::Or, &[any, term]))
    }

    /// The bits of state that `roots` depend on.
    pub fn state_bits(&self, roots: impl IntoIterator<Item = TermId>) -> usize {
        let (Cone { registers, memories, .. }, system) = (self.cone(roots), &self.system);
        let words =
            memories.iter().map(|&it| system.memories[it].depth * system.memories[it].width);
        words.chain(registers.iter().map(|&it| system.registers[it].width)).sum()
    }

    pub fn cone(&self, roots: impl IntoIterator<Item = TermId>) -> Cone {
        let (system, mut cone) = (&self.system, Cone::default());
        let (mut seen, mut waiting) = (vec![false; system.terms.len()], Vec::from_iter(roots));
        while let Some(term) = waiting.pop() {
            if std::mem::replace(&mut seen[term], true) {
                continue;
            }
            waiting.extend(&system.terms[term].args);
            match system.terms[term].op {
                TermOp::Register(register) => {
                    cone.registers.push(register);
                    waiting.push(system.registers[register].next);
                }
                TermOp::Word(memory) if !cone.memories.contains(&memory) => {
                    cone.memories.push(memory);
                    let writes = system.memories[memory].writes.iter();
                    waiting.extend(writes.flat_map(|w| [w.enable, w.address, w.value]));
                }
                _ => {}
            }
        }
        cone.terms = (0..seen.len()).filter(|&term| seen[term]).collect();
        cone
    }
}
