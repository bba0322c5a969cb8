//! A design as one transition system, for `warpwright-formal`. This is not a stable interface.
//!
//! The hierarchy, the `when` tree, timers and links are all lowered to terms, so that a prover
//! knows only operators, registers and memories.

#![allow(missing_docs, reason = "the module is hidden")]

mod lower;
mod replay;

pub use crate::netlist::{Operator, PropertyKind, SourceLine};
pub use crate::sim::value::Value;

pub type TermId = usize;

/// An assertion in a scope of this name is a lemma, if it is bound to a design as part of its own proof.
pub const LEMMAS: &str = "lemmas";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermOp {
    Pure(Operator),
    /// A copy of the one argument.
    Wire,
    Input(usize),
    Register(usize),
    /// The word of this memory at the argument's address when the cycle starts; zero out of range.
    Word(usize),
}

#[derive(Clone, Debug)]
pub struct Term {
    pub op: TermOp,
    pub args: Vec<TermId>,
    pub width: usize,
}

/// A node of one instance: the instances from the top down, then the node.
#[derive(Clone, Debug, Default)]
pub struct Place(Vec<usize>, usize);

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub width: usize,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub value: TermId,
    /// The output is meaningful only while this term is set.
    pub valid: Option<TermId>,
}

#[derive(Clone, Copy, Debug)]
pub enum Reset {
    To(u64),
    /// A picked index: a constant that the prover chooses below this count.
    Picked(usize),
}

#[derive(Clone, Debug)]
pub struct Register {
    /// Empty for an unnamed register.
    pub name: String,
    pub width: usize,
    pub reset: Reset,
    pub next: TermId,
    /// It counts down by itself.
    pub is_timer: bool,
    /// `None` for a stage of a link.
    pub place: Option<Place>,
}

#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub enable: TermId,
    pub address: TermId,
    pub value: TermId,
}

/// A memory, which resets to zeros. The last write wins, and a write out of range is dropped.
#[derive(Clone, Debug)]
pub struct Memory {
    pub name: String,
    pub depth: usize,
    pub width: usize,
    pub writes: Vec<Write>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Property {
    pub kind: PropertyKind,
    /// The property's path below the top module.
    pub name: String,
    pub line: SourceLine,
    /// The `file:line` of the property, in the user's source if it was imported.
    pub place: String,
    /// The top module states the property, rather than an instance.
    pub is_own: bool,
    /// A user has bound the property to its module, and it sees its signals this many cycles late.
    pub bound: Option<u64>,
    pub simulated: bool,
    pub trigger: TermId,
    /// In a gated instance: `trigger` as it would be in a cycle with a clock edge.
    pub trigger_if_clocked: Option<TermId>,
    pub holds: TermId,
    /// The part of `holds` that implies the rest, once it is shown for every picked index.
    pub goal: TermId,
    /// For a liveness property: how long the wait has lasted.
    pub measure: Option<TermId>,
    /// For a liveness property: conditions that recur wherever `trigger` does.
    pub fairness: Vec<TermId>,
    /// For a liveness property: the levels of a lexicographic ranking, as a hint.
    pub ranking: Vec<TermId>,
    /// Hints: the properties that this one follows from in the same cycle.
    pub because: Vec<usize>,
    /// Hints: the properties that this one follows from in the previous cycle.
    pub after: Vec<usize>,
}

impl Property {
    pub fn is_assumed(&self) -> bool {
        self.kind == PropertyKind::ModelRequire || self.kind == PropertyKind::Require && self.is_own
    }

    pub fn is_restriction(&self) -> bool {
        self.kind == PropertyKind::Restrict
    }
}

/// What a term is in the top module's source.
#[derive(Clone, Debug)]
pub enum Role {
    /// An operator, with its name if it has one.
    Logic(Option<String>),
    /// The condition of one `when` arm.
    Condition,
    /// The enable of a write to the named state.
    Enable(String),
    /// The data of a write to the named state.
    Written(String),
    /// A `latest` read of the named state, and the same read without forwarding.
    Latest(String, TermId),
    /// The value of the named register, whose reset value is the design's choice.
    Register(String),
    /// The named input of an instance.
    Connection(String),
}

/// A mutation site: a place in the top module's own logic where a fault can be injected.
#[derive(Clone, Debug)]
pub struct Site {
    pub term: TermId,
    pub role: Role,
    pub line: SourceLine,
    /// The original `file:line`, if the logic was imported.
    pub origin: Option<std::sync::Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct System {
    /// In topological order: each term after its arguments.
    pub terms: Vec<Term>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub registers: Vec<Register>,
    pub memories: Vec<Memory>,
    /// An instance's properties come before its parent's; otherwise in program order.
    pub properties: Vec<Property>,
    pub sites: Vec<Site>,
}

impl System {
    pub fn push(&mut self, op: TermOp, args: &[TermId], width: usize) -> TermId {
        self.terms.push(Term { op, args: args.to_vec(), width });
        self.terms.len() - 1
    }

    pub fn constant(&mut self, value: u64, width: usize) -> TermId {
        self.push(TermOp::Pure(Operator::Const(value)), &[], width)
    }

    /// An operator whose width follows from its operands.
    pub fn apply(&mut self, operator: Operator, args: &[TermId]) -> TermId {
        let compares = matches!(operator, Operator::Eq | Operator::Ne | Operator::Lt);
        let widest = args[usize::from(operator == Operator::Mux)];
        self.push(TermOp::Pure(operator), args, if compares { 1 } else { self.terms[widest].width })
    }

    /// Restores topological order, and returns each term's new index.
    pub fn sort(&mut self) -> Vec<TermId> {
        let mut graph = petgraph::Graph::<(), ()>::new();
        let vertices: Vec<_> = self.terms.iter().map(|_| graph.add_node(())).collect();
        for (term, &vertex) in self.terms.iter().zip(&vertices) {
            term.args.iter().for_each(|&arg| _ = graph.add_edge(vertex, vertices[arg], ()));
        }
        let (mut moved, mut sorted) = (vec![0; vertices.len()], Vec::new());
        let mut walk = petgraph::visit::DfsPostOrder::empty(&graph);
        for vertex in vertices {
            walk.move_to(vertex);
            while let Some(next) = walk.next(&graph) {
                let term = &self.terms[next.index()];
                moved[next.index()] = sorted.len();
                sorted.push(Term { args: term.args.iter().map(|&a| moved[a]).collect(), ..*term });
            }
        }
        self.terms = sorted;
        let follow = |term: &mut TermId| *term = moved[*term];
        self.registers.iter_mut().for_each(|register| follow(&mut register.next));
        for Write { enable, address, value } in self.memories.iter_mut().flat_map(|m| &mut m.writes)
        {
            [enable, address, value].into_iter().for_each(follow);
        }
        for Output { value, valid, .. } in &mut self.outputs {
            valid.iter_mut().chain([value]).for_each(follow);
        }
        for Property {
            trigger, trigger_if_clocked, holds, goal, measure, fairness, ranking, ..
        } in &mut self.properties
        {
            [trigger, holds, goal]
                .into_iter()
                .chain(measure)
                .chain(fairness)
                .chain(ranking)
                .chain(trigger_if_clocked)
                .for_each(follow);
        }
        for site in &mut self.sites {
            follow(&mut site.term);
            if let Role::Latest(_, stale) = &mut site.role {
                follow(stale);
            }
        }
        moved
    }
}
