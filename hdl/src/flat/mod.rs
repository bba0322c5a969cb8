//! The netlist as both simulators see it.
//!
//! An island is the unit of compilation and stepping: the top module, or a registered or remote
//! one, with its inline instances flattened into it. Its state is one block of 64-bit words.
//! Inputs, timers, links, properties and traced signals are all lowered to cells of that block, so
//! an engine knows only nodes and writes.

mod flatten;
mod indices;
mod order;

use std::sync::Arc;

pub use flatten::flatten;
pub use indices::{Mention, Relation};
pub use order::{Program, Variant, writes_by_cell};
use rustc_hash::FxHashMap;

use crate::netlist::{Guard, GuardId, NodeId, Operator};

pub type CellId = usize;

/// What a step reports: the `on_change` bits of every cell that it changed.
pub mod effect {
    pub const STATE: u64 = 1;
    pub const OUTPUT: u64 = 2;
    pub const FAILED: u64 = 4;
    pub const SENT: u64 = 8;
    pub const TIMER: u64 = 16;
    /// No step has this effect. The JIT's dispatcher says with it that it has no code to call.
    pub const NOT_STEPPED: u64 = 32;

    /// An input of registered instance number `child` changed. Instances from 57 up share a bit.
    pub fn child(child: usize) -> u64 {
        64 << child.min(57)
    }
}

pub fn words_for(width: usize) -> usize {
    width.div_ceil(64)
}

/// The bits of a value's last word that are in use.
pub fn top_mask(width: usize) -> u64 {
    u64::MAX >> (words_for(width) * 64 - width)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FlatOp {
    Pure(Operator),
    /// A copy of the one argument. A [`Program`] has no aliases.
    Alias,
    /// The current cycle.
    Now,
    /// A cell after the first `after` of this cycle's writes to it, at the argument's address.
    Read {
        cell: CellId,
        after: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FlatNode {
    pub op: FlatOp,
    pub args: Vec<NodeId>,
    pub width: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct FlatWrite {
    pub guard: Option<GuardId>,
    pub cell: CellId,
    pub address: Option<NodeId>,
    pub value: NodeId,
}

/// Why a cell's writes are kept although no logic reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    Always,
    IfRead,
    IfChecked,
    IfTraced,
    IfFollowed,
}

#[derive(Clone, Copy, Debug)]
pub enum Reset {
    To(u64),
    DrawnBelow(usize),
}

/// A value or array stored in an island's block: a register, memory, input, probe or flag.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// In words, from the start of the island's block.
    pub offset: usize,
    pub width: usize,
    pub depth: usize,
    pub on_change: u64,
    pub kept: Kept,
    pub reset: Reset,
}

impl Cell {
    pub fn words(&self) -> usize {
        words_for(self.width) * self.depth
    }

    /// Where the words of the value at `address` are, from the least significant. A memory has all its
    /// low words first, so that wide values which are mostly zero take few lines of the host's cache.
    pub fn offsets(&self, address: usize) -> impl Iterator<Item = usize> + use<> {
        (self.offset + address..self.offset + self.words()).step_by(self.depth)
    }
}

/// What an instance became after flattening: an index into `frames`, `children` or `remotes`.
#[derive(Clone, Copy, Debug)]
pub enum Member {
    Frame(usize),
    Child(usize),
    Remote(usize),
}

/// The island's own module, or one inline instance in it.
#[derive(Debug)]
pub struct Frame {
    pub module: usize,
    /// The path from the island's module: empty, or each instance's name after a dot.
    pub path: String,
    pub first_node: NodeId,
    /// By instance.
    pub members: Vec<Member>,
    /// By signal: where a traced step leaves its value.
    pub probes: Vec<CellId>,
    /// By property: the cell that is set once it has failed or, for a cover, been reached. That of a
    /// liveness property is set while the property is unmet.
    pub marks: Vec<CellId>,
    /// By property: the cell that is set once its antecedent has held.
    pub applied: Vec<CellId>,
    /// Each signal that is a register of an enum, and the cell with a bit for each value that it has had.
    pub states: Vec<(usize, CellId)>,
}

/// A registered instance, whose block lies inside its parent's.
#[derive(Debug)]
pub struct Child {
    pub path: String,
    pub island: Arc<Island>,
    pub offset: usize,
}

/// An instance behind a link. Each pair is the parent's cell and the instance's for one port.
#[derive(Debug)]
pub struct Remote {
    pub path: String,
    pub island: Arc<Island>,
    pub latency: u64,
    /// Set by a step that sends anything.
    pub sent: CellId,
    pub inputs: Vec<(CellId, CellId)>,
    pub outputs: Vec<(CellId, CellId)>,
}

/// A module with its inline instances flattened into it, which the simulator compiles and steps as
/// one unit. The top module is an island, and so is each registered or remote module.
#[derive(Debug, Default)]
pub struct Island {
    pub nodes: Vec<FlatNode>,
    pub guards: Vec<Guard>,
    pub writes: Vec<FlatWrite>,
    pub cells: Vec<Cell>,
    /// The size of the block, children included.
    pub words: usize,
    pub frames: Vec<Frame>,
    pub children: Vec<Child>,
    pub remotes: Vec<Remote>,
    /// Nodes that are nearly always zero.
    pub rare: Vec<NodeId>,
    /// Nodes hinted by `by_cases`: the JIT specialises a step on which of them are zero.
    pub cases: Vec<NodeId>,
    /// Cells that hold deadlines.
    pub timers: Vec<CellId>,
    /// Cells that models, the parent, children or links write.
    pub inputs: Vec<CellId>,
    pub mentions: Vec<Mention>,
    /// The cell of each input and output of the island's own module.
    pub port_cells: FxHashMap<NodeId, CellId>,
}

impl Island {
    /// The node behind any aliases.
    pub fn resolve(&self, mut node: NodeId) -> NodeId {
        while let FlatOp::Alias = self.nodes[node].op {
            node = self.nodes[node].args[0];
        }
        node
    }

    /// The cell that `node` reads directly, if any. Only such a node has a value between steps.
    pub fn cell_behind(&self, node: NodeId) -> Option<CellId> {
        match &self.nodes[self.resolve(node)] {
            FlatNode { op: FlatOp::Read { cell, after: 0 }, args, .. } if args.is_empty() => {
                Some(*cell)
            }
            _ => None,
        }
    }
}
