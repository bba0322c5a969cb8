//! A system with the terms that every check needs: which inputs are legal, and what must hold.

use warpwright_hdl::system::{Operator, Property, PropertyKind, Reset, System, TermId, TermOp};

#[derive(Clone)]
pub struct Model {
    pub system: System,
    /// Every assumption holds, and every picked index is in range.
    pub legal: TermId,
}

/// Something to be shown for every cycle, as two ways of failing.
#[derive(Clone, Copy)]
pub struct Invariant {
    /// It fails anywhere that it is stated for.
    pub fails: TermId,
    /// It fails at the picked index. If that never happens, neither does `fails`.
    pub goal_fails: TermId,
}

impl Invariant {
    pub fn never(term: TermId) -> Self {
        Self { fails: term, goal_fails: term }
    }
}

/// What some terms depend on, in any cycle.
#[derive(Default)]
pub struct Cone {
    /// In order.
    pub terms: Vec<TermId>,
    pub registers: Vec<usize>,
    pub memories: Vec<usize>,
}

pub fn is_safety(property: &Property) -> bool {
    !property.is_assumed()
        && !matches!(property.kind, PropertyKind::Cover | PropertyKind::Eventually)
}

impl Model {
    pub fn new(mut system: System) -> Self {
        let mut model = Self { legal: system.constant(1, 1), system };
        let mut broken = Vec::new();
        for property in model.system.properties.clone().iter().filter(|p| p.is_assumed()) {
            broken.push(model.invariant(property).fails);
        }
        let system = &mut model.system;
        for register in system.registers.clone() {
            // A picked constant is its own next value.
            if let Reset::Picked(count) = register.reset {
                let last = system.constant(count.max(1) as u64 - 1, register.width);
                broken.push(system.apply(Operator::Lt, &[last, register.next]));
            }
        }
        let broken = model.any(broken);
        model.legal = model.system.apply(Operator::Not, &[broken]);
        model
    }

    pub fn invariant(&mut self, property: &Property) -> Invariant {
        let [fails, goal_fails] = [property.holds, property.goal].map(|holds| {
            let broken = self.system.apply(Operator::Not, &[holds]);
            self.system.apply(Operator::And, &[property.trigger, broken])
        });
        Invariant { fails, goal_fails }
    }

    pub fn any(&mut self, terms: impl IntoIterator<Item = TermId>) -> TermId {
        let none = self.system.constant(0, 1);
        terms.into_iter().fold(none, |any, term| self.system.apply(Operator::Or, &[any, term]))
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
