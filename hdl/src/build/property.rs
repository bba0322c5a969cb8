//! Properties: what a module asserts, and what it requires of its environment.

use std::panic::Location;

use super::arena;
use super::bits::sized;
use super::control::{enclosing_condition, under};
use super::state::{store, store_of};
use crate::netlist::{Hints, Node, NodeId, Op, Property, PropertyKind, SourceLine, StoreKind};
use crate::{Bit, Bits, Bundle, Operand, Reg, Scope, Shape, all, mux, past};

/// A property under construction, which [`Self::holds`] or another `holds_*` method completes. It
/// applies under the enclosing `when`. [`Bench`](crate::Bench) has an example.
#[must_use = "a property does nothing until it ends in `holds` or one of its kin"]
pub struct Claim {
    kind: PropertyKind,
    name: String,
    line: SourceLine,
    trigger: Bit,
    simulated: bool,
    is_always_checked: bool,
    measure: Option<Bits>,
    fairness: Vec<Bit>,
    ranking: Vec<Bits>,
    hints: Hints,
}

impl Scope {
    /// An assertion: something that this module guarantees.
    #[track_caller]
    pub fn assert(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Assert, name.into())
    }

    /// A constraint on this module's inputs: assumed when the module is the top of a proof, and
    /// asserted everywhere else.
    #[track_caller]
    pub fn require(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Require, name.into())
    }

    /// A constraint on [model inputs](Self::model_input): assumed in a proof at any depth of the
    /// hierarchy, and asserted in simulation.
    #[track_caller]
    pub fn model_require(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::ModelRequire, name.into())
    }

    /// Limits a bounded check to the runs that satisfy the condition, at any depth of the
    /// hierarchy. A restriction is not a property of the hardware: no proof assumes it, no
    /// simulation checks it, and no export contains it.
    #[track_caller]
    pub fn restrict(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Restrict, name.into()).only_in_proofs()
    }

    /// A helper invariant of the module's state, which the proofs of later properties rely on.
    #[track_caller]
    pub fn lemma(&self, name: impl Into<String>) -> Claim {
        Claim::new(PropertyKind::Lemma, name.into())
    }

    /// A cover property: some run must be able to set `happens`.
    #[track_caller]
    pub fn cover(&self, name: impl Into<String>, happens: impl Operand) {
        Claim::new(PropertyKind::Cover, name.into()).holds(happens);
    }

    /// A *picked index*: a symbolic constant below `count`, with which a property watches one
    /// arbitrary item, such as a warp. A prover covers every value; a simulator draws one from its
    /// seed.
    #[track_caller]
    pub fn any_index(&self, name: impl Into<String>, count: usize) -> Bits {
        self.name(name, store(StoreKind::Picked { below: count }, Shape::below(count)))
    }

    /// Declares `outputs` as don't-care in cycles without `valid`: a change to them in those cycles
    /// does not count as a change of behaviour.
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

impl Bits {
    /// The value of a handle in an instance's ports as seen inside the instance, such as a model
    /// output or an input at the far end of a link. Only properties with [`Claim::only_in_proofs`]
    /// may depend on the result; no named signal may.
    #[track_caller]
    pub fn peek(self) -> Bits {
        let line = Location::caller();
        arena::with(|arena| {
            let args = vec![arena.own(self, line)];
            arena.push(Node { op: Op::Wire, args, shape: self.shape, line })
        })
    }
}

impl Claim {
    #[track_caller]
    fn new(kind: PropertyKind, name: String) -> Self {
        Self {
            kind,
            name,
            line: Location::caller(),
            trigger: enclosing_condition(),
            simulated: true,
            is_always_checked: false,
            measure: None,
            fairness: Vec::new(),
            ranking: Vec::new(),
            hints: Hints::default(),
        }
    }

    /// Adds an antecedent: the property applies only in cycles with `condition`.
    #[track_caller]
    pub fn given(self, condition: impl Operand) -> Self {
        Self { trigger: self.trigger & condition, ..self }
    }

    /// Hints that the property follows from the earlier `properties` in the same cycle. A hint
    /// changes no verdict, but the solver is far quicker with a few lemmas than with all.
    pub fn because(mut self, properties: &[&str]) -> Self {
        self.hints.because.extend(properties.iter().map(|&name| name.into()));
        self
    }

    /// Hints that the property follows from itself and `properties` in the previous cycle. Unlike
    /// with [`Self::because`], they need not be stated earlier.
    pub fn after(mut self, properties: &[&str]) -> Self {
        self.hints
            .after
            .extend(properties.iter().map(|&name| name.into()).chain([self.name.clone()]));
        self
    }

    /// Excludes the property from simulation. Use it for a property that uses [`Bits::peek`], or
    /// that reads a running timer, which would stop the simulator from skipping idle cycles.
    pub fn only_in_proofs(self) -> Self {
        Self { simulated: false, ..self }
    }

    /// Makes every simulation check the property, even one that checks no other.
    pub fn always_checked(self) -> Self {
        Self { is_always_checked: true, ..self }
    }

    /// For [`Self::holds_eventually`]: `count` is how long the wait has lasted, saturating at all
    /// ones. A prover that finds no starvation looks for an upper bound on `count`.
    pub fn measured_by(self, count: impl Into<Bits>) -> Self {
        Self { measure: Some(count.into()), ..self }
    }

    /// For [`Self::holds_eventually`]: the property applies again and again only in runs in which each
    /// of `conditions` is set again and again. A prover takes that on trust.
    #[doc(hidden)]
    pub fn under_fairness(self, conditions: &[Bit]) -> Self {
        Self { fairness: conditions.into(), ..self }
    }

    /// A hint for [`Self::holds_eventually`]: each of `levels` can only fall while those before it are
    /// constant.
    #[doc(hidden)]
    pub fn ranked_by(self, levels: &[Bits]) -> Self {
        Self { ranking: levels.into(), ..self }
    }

    /// Claims that `condition` is set in every cycle in which the property applies.
    #[track_caller]
    pub fn holds(self, condition: impl Operand) {
        let holds = sized(condition, 1);
        self.state(holds, holds, None);
    }

    /// Claims that `condition` is set for every value of `index`, which is from
    /// [`Scope::any_index`]. A prover proves it at `index`, and may then assume it at each of
    /// `used_at` as well. So `condition` may read state at its argument, but may not store the
    /// argument, as `past` would.
    #[track_caller]
    pub fn holds_for_each(
        self,
        index: Bits,
        used_at: impl IntoIterator<Item = Bits>,
        condition: impl Fn(Bits) -> Bit,
    ) {
        let kind = store_of(index).map(|store| arena::with(|arena| arena.def().stores[store].kind));
        let Some(StoreKind::Picked { below: count }) = kind else {
            return arena::error("`holds_for_each` needs an index from `any_index`".into());
        };
        // A node of its own, so that any other use of the index can be refused.
        let argument = index.resize(index.shape());
        let goal = sized(condition(argument), 1);
        let at = |place: Bits| {
            let wide = place.resize(place.width().max(Shape::up_to(count).width()));
            wide.lt(count).implies(condition(place.resize(index.shape())))
        };
        let holds = goal & all(used_at.into_iter().map(at));
        self.state(holds, goal, Some(argument.node));
    }

    /// Claims liveness: the property cannot keep applying for ever without a cycle with
    /// `condition`. No simulation can violate this. A prover looks for a loop that does, and
    /// reports it as starvation.
    #[track_caller]
    pub fn holds_eventually(self, condition: impl Operand) {
        if self.kind != PropertyKind::Assert {
            arena::error("only an `assert` can use `holds_eventually`".into());
        }
        Self { kind: PropertyKind::Eventually, simulated: false, ..self }.holds(condition);
    }

    fn state(self, holds: Bit, goal: Bit, for_each: Option<NodeId>) {
        let Self {
            kind,
            name,
            line,
            trigger,
            simulated,
            is_always_checked,
            measure,
            fairness,
            ranking,
            hints,
        } = self;
        arena::with(|arena| {
            let [trigger, holds, goal] = [trigger, holds, goal].map(|bit| arena.operand(bit, line));
            if arena.def().properties.iter().any(|other| other.name == name) {
                arena.error(line, format!("two properties are named `{name}`"));
            }
            let measure = measure.map(|count| arena.operand(count, line));
            let [fairness, ranking] = [fairness, ranking]
                .map(|all| all.into_iter().map(|it| arena.operand(it, line)).collect());
            let property = Property {
                kind,
                name,
                line,
                trigger,
                holds,
                goal,
                for_each,
                hints,
                simulated,
                is_always_checked,
                measure,
                fairness,
                ranking,
                bound: None,
            };
            arena.current().def.properties.push(property);
        });
    }

    /// Claims that `condition` is set one cycle after the property applies.
    #[track_caller]
    pub fn holds_next(self, condition: impl Operand) {
        Self { trigger: past(self.trigger), ..self }.holds(condition);
    }

    /// Claims that `condition` is set in the cycle in which the property applies, or in one of the
    /// next `cycles`.
    #[track_caller]
    pub fn holds_within(self, cycles: usize, condition: impl Operand) {
        // The oldest pending trigger has the nearest deadline, so one counter serves all triggers.
        let waited = Reg(store(StoreKind::Register { reset: 0 }, Shape::up_to(cycles)));
        let pending = self.trigger | waited.any();
        let unmet = !sized(condition, 1);
        under(None, || waited.next(mux(pending & unmet, waited + 1, 0)));
        Self { trigger: pending, ..self }.holds(!(unmet & waited.ge(cycles)));
    }
}
