//! The hierarchical netlist: what the builder makes, and what `flat`, `system` and `verilog` lower.

use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Shape;

pub type NodeId = usize;
pub type GuardId = usize;
pub type SourceLine = &'static Location<'static>;

/// A pure operation on unsigned words. Results wrap to the node's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Const(u64),
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    /// Up to 64 bits; the builder expands wider ones. Dividing by zero gives all ones.
    Div,
    /// The amount has any width. Shifting past the width gives zero.
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    /// Condition, value if set, value if clear.
    Mux,
    Slice {
        low: usize,
    },
    /// Least significant part first.
    Concat,
    CountOnes,
    /// For a zero operand, the result is the operand's width.
    TrailingZeros,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Pure(Operator),
    /// Driven by the parent module.
    Input,
    /// Driven by a model, whatever the module's depth in the hierarchy.
    ModelInput,
    /// A wire: its one argument is its driver.
    Wire,
    /// A wire that the parent may read.
    Output,
    /// A register that a model may read, whatever the module's depth in the hierarchy.
    ModelOutput,
    /// A node of an instance's module. Logic may use it only if it is a port.
    Child {
        instance: usize,
        node: NodeId,
    },
    /// A store's value after the first `after` of this cycle's writes to it. A memory's one
    /// argument is the address; out of range it reads zero.
    Read {
        store: usize,
        after: usize,
    },
    /// A timer's count is zero.
    Expired {
        store: usize,
    },
    /// A timer's count while `guard` holds, and zero otherwise.
    Remaining {
        store: usize,
        guard: Option<GuardId>,
    },
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Vec<NodeId>,
    pub shape: Shape,
    pub line: SourceLine,
}

/// One arm of the `when` tree: it holds if its parent does and `condition` equals `polarity`.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub parent: Option<GuardId>,
    pub condition: NodeId,
    pub polarity: bool,
}

/// From the `innermost` arm out.
pub fn arms(guards: &[Guard], innermost: Option<GuardId>) -> impl Iterator<Item = Guard> {
    std::iter::successors(innermost.map(|it| guards[it]), |arm| Some(guards[arm.parent?]))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Register {
        reset: u64,
    },
    /// Resets to zeros.
    Memory {
        depth: usize,
    },
    /// Counts down to zero, one a cycle, from the last value written.
    Timer,
    /// A picked index: a constant that a prover leaves free and a simulator draws from its seed.
    Picked {
        below: usize,
    },
}

/// A state element: a register, a memory, a timer or a picked index.
#[derive(Clone, Copy, Debug)]
pub struct Store {
    pub kind: StoreKind,
    pub shape: Shape,
    pub writes: usize,
    /// The store is in the module's `Ports`, so a model may read it even if no logic does.
    pub observed: bool,
}

/// A write at the clock edge. The last write wins; a write out of range is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub guard: Option<GuardId>,
    pub store: usize,
    pub address: Option<NodeId>,
    pub value: NodeId,
    pub line: SourceLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Port,
    Internal,
    MemoryWord,
    /// Shows a property's trigger, its verdict or one of its inputs, each `lag` cycles late.
    Verdict {
        lag: u64,
    },
}

/// A node with a name, which waveforms show.
#[derive(Clone, Debug)]
pub struct Signal {
    pub name: String,
    pub node: NodeId,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertyKind {
    Assert,
    /// Assumed at the top of a proof and asserted everywhere else.
    Require,
    /// Assumed at any depth of a proof, since a model is responsible for it.
    ModelRequire,
    /// Constrains searches for a failure. Real runs may violate it, so no proof assumes it.
    Restrict,
    Lemma,
    Cover,
    /// Liveness: `trigger` does not recur for ever without `holds`. No finite run violates it.
    Eventually,
}

/// The properties of the same module, by name, that a prover should start from.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// Properties to assume in the same cycle.
    pub because: Vec<String>,
    /// Properties to assume in the previous cycle.
    pub after: Vec<String>,
}

/// `holds` is checked in cycles with `trigger`. A cover is reached when both are set.
#[derive(Clone, Debug)]
pub struct Property {
    pub kind: PropertyKind,
    pub name: String,
    pub line: SourceLine,
    pub trigger: NodeId,
    pub holds: NodeId,
    /// The part of `holds` that a prover must show; the rest follows from it.
    pub goal: NodeId,
    /// For `holds_for_each`: the node through which `goal` reads the picked index.
    pub for_each: Option<NodeId>,
    pub hints: Hints,
    /// Simulations check the property. If not, only the prover does.
    pub simulated: bool,
    /// A simulation checks the property even if it checks no others.
    pub is_always_checked: bool,
    /// For a liveness property: how long the wait has lasted.
    pub measure: Option<NodeId>,
    /// For a liveness property: conditions that recur wherever `trigger` does.
    pub fairness: Vec<NodeId>,
    /// For a liveness property: the levels of a lexicographic ranking, as a hint.
    pub ranking: Vec<NodeId>,
    /// The property is a user's, which was bound to the finished module.
    pub bound: Option<Bound>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bound {
    /// The cycles by which the property sees its signals late.
    pub lag: u64,
    /// For a liveness property: a run that ends with this node set breaks it.
    pub is_unmet: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coupling {
    /// Combinational paths may cross the ports. The instance is clocked only while `enable` is set.
    Inline { enable: Option<NodeId> },
    /// The instance's outputs are registers, so a simulator steps it separately.
    Registered,
    /// As `Registered`, behind `latency` stages of flip-flops each way.
    Remote { latency: u64 },
}

/// A value that a remote instance's input carries for one cycle. Otherwise the input is zero.
#[derive(Clone, Copy, Debug)]
pub struct Send {
    pub guard: Option<GuardId>,
    pub input: NodeId,
    pub value: NodeId,
}

#[derive(Clone, Debug)]
pub struct Instance {
    pub name: String,
    pub module: usize,
    pub coupling: Coupling,
    pub line: SourceLine,
    /// From the module's input to the parent's node that drives it.
    pub drivers: FxHashMap<NodeId, NodeId>,
    pub sends: Vec<Send>,
}

impl Instance {
    /// The parent's logic may read this node of the instance's module.
    pub fn shows(&self, node: NodeId, modules: &[ModuleDef]) -> bool {
        match modules[self.module].nodes[node].op {
            Op::Output => true,
            Op::Input => !matches!(self.coupling, Coupling::Remote { .. }),
            _ => false,
        }
    }
}

/// A module, shared by all its instances.
#[derive(Clone, Debug, Default)]
pub struct ModuleDef {
    /// The Rust type's name, in snake case. Unequal modules of one type share it.
    pub name: String,
    /// Tags this module's handles, so that using one in another module is an error.
    pub stamp: u32,
    pub nodes: Vec<Node>,
    pub guards: Vec<Guard>,
    pub stores: Vec<Store>,
    /// Memory names, by store. A register is named by its signal.
    pub memory_names: FxHashMap<usize, String>,
    /// In program order.
    pub writes: Vec<Write>,
    pub signals: Vec<Signal>,
    pub properties: Vec<Property>,
    pub instances: Vec<Instance>,
    /// From an output to its `only_when` valid bit.
    pub qualifiers: FxHashMap<NodeId, NodeId>,
    /// Nodes that are nearly always zero: a hint to the JIT, with no effect on behaviour.
    pub rare: Vec<NodeId>,
    /// Nodes hinted by `by_cases`: the JIT specialises a step on which of them are zero.
    pub cases: Vec<NodeId>,
    /// Nodes that a monitor in a module above reads.
    pub tapped: Vec<NodeId>,
    /// The path of each signal that a monitor reads, and the node through which it does.
    pub taps: Vec<(String, NodeId)>,
    /// Constants that exported Verilog declares.
    pub parameters: Vec<(String, u32)>,
    /// The nodes that were imported from another language, with their file and line there.
    pub origins: FxHashMap<NodeId, Arc<str>>,
}

impl ModuleDef {
    /// The file and line of `node`, which Rust built at `line`.
    pub fn place(&self, node: NodeId, line: SourceLine) -> String {
        self.origins.get(&node).map_or_else(|| line.to_string(), Arc::to_string)
    }

    pub fn name_of(&self, node: NodeId) -> Option<&str> {
        self.signals.iter().find(|signal| signal.node == node).map(|signal| signal.name.as_str())
    }

    /// A write's guard conditions, address and value.
    pub fn operands(&self, write: &Write) -> impl Iterator<Item = NodeId> {
        arms(&self.guards, write.guard)
            .map(|it| it.condition)
            .chain(write.address)
            .chain([write.value])
    }

    /// The nodes that determine an instance's inputs and clock enable.
    pub fn drivers(&self, instance: &Instance) -> Vec<NodeId> {
        let sent =
            |send: &Send| arms(&self.guards, send.guard).map(|it| it.condition).chain([send.value]);
        let mut drivers: Vec<_> = instance
            .drivers
            .values()
            .copied()
            .chain(instance.sends.iter().flat_map(sent))
            .collect();
        if let Coupling::Inline { enable } = instance.coupling {
            drivers.extend(enable);
        }
        drivers
    }

    /// The nodes whose operation passes `wanted`.
    pub fn nodes_where(&self, wanted: impl Fn(Op) -> bool) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len()).filter(move |&id| wanted(self.nodes[id].op))
    }
}
