//! Dependency order: finding combinational loops, and the program that one step runs.

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use rustc_hash::FxHashSet;

use super::*;
use crate::build::error::BuildError;
use crate::netlist::ModuleDef;

/// What a step does besides the logic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    pub checked: bool,
    pub traced: bool,
    /// The step records which index values are in use.
    pub followed: bool,
}

/// One step of an island, without aliases or anything that the variant does not need.
#[derive(Debug)]
pub struct Program {
    /// In topological order: each node after its arguments, and after the operands of every write
    /// that it sees.
    pub nodes: Vec<FlatNode>,
    pub guards: Vec<Guard>,
    /// Each write comes after every write that its operands see, and otherwise in program order.
    pub writes: Vec<FlatWrite>,
    pub cells: Vec<Cell>,
    /// By cell: the indices of its writes, in order.
    pub writes_of: Vec<Vec<usize>>,
    /// Nodes that are nearly always zero.
    pub rare: FxHashSet<NodeId>,
    /// Nodes hinted by `by_cases`: the JIT specialises a step on which of them are zero.
    pub cases: Vec<NodeId>,
}

impl Program {
    /// The writes, in order, that `node` must not see although they may hit the word that it reads.
    pub fn unseen_writes(&self, node: &FlatNode) -> impl DoubleEndedIterator<Item = usize> {
        let fixed = |address: Option<NodeId>| match self.nodes[address?].op {
            FlatOp::Pure(Operator::Const(address)) => Some(address),
            _ => None,
        };
        let later = match node.op {
            FlatOp::Read { cell, after } => &self.writes_of[cell][after..],
            _ => &[],
        };
        let read = fixed(node.args.first().copied());
        let may_hit = move |&write: &usize| {
            read.zip(fixed(self.writes[write].address)).is_none_or(|(a, b)| a == b)
        };
        later.iter().copied().filter(may_hit)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Vertex {
    Node(NodeId),
    Guard(GuardId),
    Write(usize),
}

/// An edge leads from each node, guard and write to what it needs first.
pub(super) struct Dependencies {
    pub graph: DiGraph<Vertex, ()>,
    first_write: usize,
    writes_of: Vec<Vec<usize>>,
}

pub fn writes_by_cell(cells: &[Cell], writes: &[FlatWrite]) -> Vec<Vec<usize>> {
    let mut writes_of = vec![Vec::new(); cells.len()];
    writes.iter().enumerate().for_each(|(index, write)| writes_of[write.cell].push(index));
    writes_of
}

impl Dependencies {
    pub fn of(island: &Island) -> Self {
        let Island { nodes, guards, writes, cells, .. } = island;
        let (first_guard, first_write) = (nodes.len(), nodes.len() + guards.len());
        let writes_of = writes_by_cell(cells, writes);
        let mut graph = DiGraph::new();
        let vertices =
            (0..nodes.len()).map(Vertex::Node).chain((0..guards.len()).map(Vertex::Guard));
        for vertex in vertices.chain((0..writes.len()).map(Vertex::Write)) {
            graph.add_node(vertex);
        }
        let mut needs = |from: usize, to: Option<usize>| {
            to.map(|to| graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ()));
        };
        for (id, node) in nodes.iter().enumerate() {
            node.args.iter().for_each(|&arg| needs(id, Some(arg)));
            if let FlatOp::Read { cell, after: after @ 1.. } = node.op {
                needs(id, Some(first_write + writes_of[cell][after - 1]));
            }
        }
        for (id, guard) in guards.iter().enumerate() {
            needs(first_guard + id, guard.parent.map(|parent| first_guard + parent));
            needs(first_guard + id, Some(guard.condition));
        }
        for pair in writes_of.iter().flat_map(|writes| writes.windows(2)) {
            needs(first_write + pair[1], Some(first_write + pair[0]));
        }
        for (id, write) in writes.iter().enumerate() {
            needs(first_write + id, write.guard.map(|guard| first_guard + guard));
            needs(first_write + id, write.address);
            needs(first_write + id, Some(write.value));
        }
        Self { graph, first_write, writes_of }
    }

    fn write(&self, write: usize) -> NodeIndex {
        NodeIndex::new(self.first_write + write)
    }
}

pub fn refuse_loops(island: &Island, modules: &[ModuleDef], path: &str) -> Result<(), BuildError> {
    let graph = Dependencies::of(island).graph;
    let is_loop = |set: &Vec<NodeIndex>| set.len() > 1 || graph.contains_edge(set[0], set[0]);
    let Some(component) = kosaraju_scc(&graph).into_iter().find(is_loop) else { return Ok(()) };

    let start = *component.iter().min().expect("a component is not empty");
    let second =
        graph.neighbors(start).find(|next| component.contains(next)).expect("it is in a loop");
    let (_, cycle) = astar(&graph, second, |at| at == start, |_| 1, |_| 0).expect("it leads back");
    let named = cycle.iter().rev().filter_map(|&vertex| {
        let Vertex::Node(node) = graph[vertex] else { return None };
        let frame = island.frames.iter().rfind(|frame| frame.first_node <= node)?;
        let (def, local) = (&modules[frame.module], node - frame.first_node);
        Some((format!("{path}{}.{}", frame.path, def.name_of(local)?), def.nodes[local].line))
    });
    let named: Vec<_> = named.collect();
    let steps: Vec<_> = named.iter().map(|(name, line)| format!("`{name}` ({line})")).collect();
    let (first, line) = named.first().expect("only a wire or an input can close a loop");
    let message = format!(
        "combinational loop: {} -> `{first}`; if different bits of one word are meant, split it",
        steps.join(" -> ")
    );
    Err(BuildError { path: path.into(), line, message })
}

impl Island {
    pub fn program(&self, variant: Variant) -> Program {
        let dependencies = Dependencies::of(self);
        let graph = &dependencies.graph;
        let live = self.live_cells(&dependencies, variant);

        let (mut nodes, mut guards, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut new_node, mut new_guard) = (vec![0; self.nodes.len()], vec![0; self.guards.len()]);
        let mut walk = DfsPostOrder::empty(graph);
        for write in (0..self.writes.len()).filter(|&write| live[self.writes[write].cell]) {
            walk.move_to(dependencies.write(write));
            while let Some(vertex) = walk.next(graph) {
                match graph[vertex] {
                    Vertex::Node(id) => {
                        let FlatNode { op, args, width } = &self.nodes[id];
                        let args: Vec<_> = args.iter().map(|&arg| new_node[arg]).collect();
                        if let FlatOp::Alias = op {
                            new_node[id] = args[0];
                        } else {
                            new_node[id] = nodes.len();
                            nodes.push(FlatNode { op: *op, args, width: *width });
                        }
                    }
                    Vertex::Guard(id) => {
                        let Guard { parent, condition, polarity } = self.guards[id];
                        let parent = parent.map(|parent| new_guard[parent]);
                        new_guard[id] = guards.len();
                        guards.push(Guard { parent, condition: new_node[condition], polarity });
                    }
                    Vertex::Write(id) => {
                        let FlatWrite { guard, cell, address, value } = self.writes[id];
                        let guard = guard.map(|guard| new_guard[guard]);
                        let address = address.map(|address| new_node[address]);
                        writes.push(FlatWrite { guard, cell, address, value: new_node[value] });
                    }
                }
            }
        }
        let writes_of = writes_by_cell(&self.cells, &writes);
        let kept = |hinted: &[NodeId]| {
            let nodes = hinted.iter().map(|&node| self.resolve(node));
            Vec::from_iter(nodes.filter(|&it| walk.discovered[it]).map(|it| new_node[it]))
        };
        let (rare, cases) = (kept(&self.rare).into_iter().collect(), kept(&self.cases));
        Program { nodes, guards, writes, cells: self.cells.clone(), writes_of, rare, cases }
    }

    /// The cells that the variant keeps, and those that their writes read, now or a cycle later.
    fn live_cells(&self, dependencies: &Dependencies, variant: Variant) -> Vec<bool> {
        let is_kept = |&cell: &CellId| match self.cells[cell].kept {
            Kept::Always => true,
            Kept::IfRead => false,
            Kept::IfChecked => variant.checked,
            Kept::IfTraced => variant.traced,
            Kept::IfFollowed => variant.followed,
        };
        let mut live = vec![false; self.cells.len()];
        let mut found: Vec<CellId> = (0..self.cells.len()).filter(is_kept).collect();
        let mut walk = DfsPostOrder::empty(&dependencies.graph);
        while let Some(cell) = found.pop() {
            let Some(&last) = dependencies.writes_of[cell].last() else { continue };
            live[cell] = true;
            walk.move_to(dependencies.write(last));
            while let Some(vertex) = walk.next(&dependencies.graph) {
                if let Vertex::Node(node) = dependencies.graph[vertex]
                    && let FlatOp::Read { cell, .. } = self.nodes[node].op
                {
                    found.push(cell);
                }
            }
        }
        live
    }
}
