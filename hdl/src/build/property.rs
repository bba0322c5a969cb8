//! Properties: what a module promises, and what it needs from its neighbours.

use std::panic::Location;

use super::arena;
use super::bits::sized;
use super::control::{enclosing_condition, under};
use super::state::store;
use crate::netlist::{Op, Property, PropertyKind, SourceLine, StoreKind};
use crate::{Bit, Bits, Bundle, Operand, Reg, Scope, Shape, all, mux, past};

/// A property being stated. It applies under the enclosing `when`.
#[must_use = "a property does nothing until it ends in `holds` or one of its kin"]
pub struct Claim {
    kind: PropertyKind,
    name: String,
    line: SourceLine,
    trigger: Bit,
}

impl Scope {
    /// A promise of this module.
    #[track_caller]
    pub fn assert(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Assert, name.into())
    }

    /// A rule for this module's inputs: assumed at the top of a proof, asserted everywhere else.
    #[track_caller]
    pub fn require(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Require, name.into())
    }

    /// A rule for what models drive: assumed in a proof however deep this module is, and asserted
    /// in simulation.
    #[track_caller]
    pub fn model_require(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::ModelRequire, name.into())
    }

    /// An invariant of the module's state that later properties rest on.
    #[track_caller]
    pub fn lemma(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Lemma, name.into())
    }

    /// Something that must be able to happen.
    #[track_caller]
    pub fn cover(&self, name: impl Into<String>, happens: impl Operand) {
        Claim::new(PropertyKind::Cover, name.into()).holds(happens);
    }

    /// A constant index below `count` for properties to follow. A prover tries them all; a
    /// simulator draws one from its seed.
    #[track_caller]
    pub fn any_index(&self, name: impl Into<String>, count: usize) -> Bits {
        self.name(name, picked(count))
    }

    /// These `outputs` mean something only in cycles with `valid`. A change to them in other
    /// cycles is no change of behaviour.
    #[track_caller]
    pub fn only_when(&self, valid: impl Operand, outputs: impl Bundle<Leaf = Bits>) {
        let (valid, line) = (sized(valid, 1), Location::caller());
        arena::with(|arena| {
            let valid = arena.operand(valid, line);
            for output in outputs.leaves() {
                let output = arena.own(output, line);
                if !matches!(arena.def().nodes[output].op, Op::Output | Op::ModelOutput) {
                    arena.error(line, format!("`{}` is not an output", arena.describe(output)));
                }
                arena.current().def.qualifiers.insert(output, valid);
            }
        });
    }
}

#[track_caller]
fn picked(count: usize) -> Bits {
    store(StoreKind::Picked { below: count }, Shape::below(count))
}

impl Claim {
    #[track_caller]
    fn new(kind: PropertyKind, name: String) -> Self {
        Self { kind, name, line: Location::caller(), trigger: enclosing_condition() }
    }

    /// Applies only in cycles with `condition`.
    #[track_caller]
    pub fn given(self, condition: impl Operand) -> Self {
        Self { trigger: self.trigger & condition, ..self }
    }

    /// `condition` is set in the same cycle.
    #[track_caller]
    pub fn holds(self, condition: impl Operand) {
        let holds = sized(condition, 1);
        self.state(holds, holds);
    }

    /// `condition` is set for every index below `count`. A prover shows that for one index that it
    /// picks, and may then rely on it there and at each of `used_at`.
    #[track_caller]
    pub fn holds_for_each(
        self,
        count: usize,
        used_at: impl IntoIterator<Item = Bits>,
        condition: impl Fn(Bits) -> Bit,
    ) {
        let goal = sized(condition(picked(count)), 1);
        let at = |index: Bits| {
            let wide = index.resize(index.width().max(Shape::up_to(count).width()));
            wide.lt(count).implies(condition(index.resize(Shape::below(count))))
        };
        let holds = goal & all(used_at.into_iter().map(at));
        // An assumption at the picked index alone would leave the others unconstrained.
        if matches!(self.kind, PropertyKind::Require | PropertyKind::ModelRequire) {
            arena::error("an input rule cannot use `holds_for_each`; use `all`".into());
        }
        self.state(holds, goal);
    }

    /// The property does not apply again and again for ever without a cycle with `condition`. No
    /// simulation can break this. A prover looks for a loop that does, and calls it starvation.
    #[track_caller]
    pub fn holds_eventually(self, condition: impl Operand) {
        if self.kind != PropertyKind::Assert {
            arena::error("only an `assert` can use `holds_eventually`".into());
        }
        Self { kind: PropertyKind::Eventually, ..self }.holds(condition);
    }

    fn state(self, holds: Bit, goal: Bit) {
        let Self { kind, name, line, trigger } = self;
        arena::with(|arena| {
            let [trigger, holds, goal] = [trigger, holds, goal].map(|bit| arena.operand(bit, line));
            if arena.def().properties.iter().any(|other| other.name == name) {
                arena.error(line, format!("two properties are named `{name}`"));
            }
            let property = Property { kind, name, line, trigger, holds, goal };
            arena.current().def.properties.push(property);
        });
    }

    /// `condition` is set one cycle later.
    #[track_caller]
    pub fn holds_next(self, condition: impl Operand) {
        Self { trigger: past(self.trigger), ..self }.holds(condition);
    }

    /// `condition` is set in the same cycle or one of the next `cycles`.
    #[track_caller]
    pub fn holds_within(self, cycles: usize, condition: impl Operand) {
        // The oldest unanswered trigger has the nearest deadline, so one counter serves them all.
        let waited = Reg(store(StoreKind::Register { reset: 0 }, Shape::up_to(cycles)));
        let owed = self.trigger | waited.any();
        let unmet = !sized(condition, 1);
        under(None, || waited.next(mux(owed & unmet, waited + 1, 0)));
        Self { trigger: owed, ..self }.holds(!(unmet & waited.ge(cycles)));
    }
}
