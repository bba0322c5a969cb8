//! A graph of work, built once and launched many times.

use std::sync::Arc;
use std::time::Duration;

use warpwright_driver::topological_order;
use warpwright_io::time::Time;
use warpwright_io::{InputError, Place};

use super::handle::{Handle, Owner};
use super::work::Label;
use super::{GraphExec, Task, Work, Workload};

/// The limit on nodes over all of a workload's graphs.
const MAX_NODES: usize = 65_536;

/// Work with dependencies. [`Workload::instantiate`] makes it ready to launch.
#[derive(Debug)]
pub struct Graph {
    owner: Owner,
    pub(super) label: Label,
    nodes: Vec<(Task, NodeOptions)>,
    /// The GPU of each node that names none.
    pub(super) gpu: NodeGpu,
    /// Each edge is a node, a node that depends on it, and the dependency's source location.
    edges: Vec<(Node, Node, Place)>,
    critical_path_first: bool,
    variation: f64,
    seed: u64,
}

/// Where a node runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NodeGpu {
    /// On the GPU of the stream that the graph is launched in.
    #[default]
    OfLaunch,
    Fixed(usize),
    /// The driver chooses.
    Auto,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeOptions {
    pub estimate: Option<Time>,
    pub gpu: NodeGpu,
    /// What a node on another GPU must be sent before it can follow this one.
    pub output_bytes: u64,
}

/// One launch, copy or engine job in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(Handle);

/// A graph that has been checked.
#[derive(Debug)]
pub struct Shape {
    pub name: Arc<str>,
    pub nodes: Vec<NodeSpec>,
    pub critical_path_first: bool,
    pub variation: f64,
    pub seed: u64,
    /// The number of launches of the graph so far.
    pub(super) launches: u32,
}

#[derive(Debug)]
pub struct NodeSpec {
    pub task: usize,
    pub options: NodeOptions,
    /// The context that runs the node, once it is placed. `None` for the launch's context.
    pub context: Option<usize>,
    /// The nodes that this node depends on, without duplicates.
    pub after: Vec<usize>,
}

impl Graph {
    /// Creates an empty graph. Where dependencies allow, nodes start in the order they were added.
    #[track_caller]
    pub fn new(name: &str) -> Self {
        let (nodes, gpu, edges, critical_path_first, variation, seed) = Default::default();
        let (owner, label) = (Owner::new(), Label::new(name));
        Self { owner, label, nodes, gpu, edges, critical_path_first, variation, seed }
    }

    /// Adds a node with no dependencies.
    pub fn add(&mut self, work: impl Into<Work>) -> Node {
        self.add_task(work.into().0, NodeOptions::default())
    }

    /// As [`Self::add`], with the node's expected duration for [`Self::critical_path_first`].
    pub fn add_with_estimate(&mut self, work: impl Into<Work>, estimate: Duration) -> Node {
        let estimate = Some(estimate.into());
        self.add_task(work.into().0, NodeOptions { estimate, ..NodeOptions::default() })
    }

    /// Makes `then` start only when `first` has finished.
    #[track_caller]
    pub fn add_dependency(&mut self, first: Node, then: Node) {
        self.add_edge(first, then, Place::caller());
    }

    /// Among ready nodes, starts the node with the longest remaining path first.
    pub fn critical_path_first(&mut self) {
        self.critical_path_first = true;
    }

    /// Leaves each node's GPU to the driver, which places the critical path first.
    pub fn run_on_any_gpu(&mut self) {
        self.gpu = NodeGpu::Auto;
    }

    /// Varies each timed node's duration in each launch, by up to `fraction` of it either way.
    pub fn vary(&mut self, fraction: f64, seed: u64) {
        (self.variation, self.seed) = (fraction, seed);
    }

    pub(super) fn add_task(&mut self, task: Task, options: NodeOptions) -> Node {
        self.nodes.push((task, options));
        Node(self.owner.handle(self.nodes.len() - 1))
    }

    pub(super) fn add_edge(&mut self, first: Node, then: Node, place: Place) {
        self.edges.push((first, then, place));
    }
}

impl Workload {
    /// Checks a graph and makes it ready to launch. A cycle is an error that names its nodes.
    pub fn instantiate(&mut self, graph: Graph) -> Result<GraphExec, InputError> {
        let Graph { owner, label, nodes, gpu, edges, critical_path_first, variation, seed } = graph;
        let Label { name, place, .. } = label;
        let others = self.graph_nodes;
        if nodes.is_empty() {
            return Err(place.error(format!("graph `{name}` has no nodes")));
        } else if others + nodes.len() > MAX_NODES {
            return Err(place.error(format!("a workload's graphs have at most {MAX_NODES} nodes")));
        } else if !(0.0..=1.0).contains(&variation) {
            return Err(place.error("a graph's variation must be from 0 to 1"));
        }
        let node = |(task, mut options): (Task, NodeOptions)| {
            if options.gpu == NodeGpu::OfLaunch {
                options.gpu = gpu;
            }
            if task.slices() > 1 {
                return Err(task.label().place.error("a graph's node cannot be cut into slices"));
            }
            Ok(NodeSpec { task: self.add_task(task)?, options, context: None, after: Vec::new() })
        };
        let mut nodes = nodes.into_iter().map(node).collect::<Result<Vec<_>, InputError>>()?;
        for (first, then, place) in &edges {
            let [first, then] = [first, then].map(|node| owner.index(node.0, "node", place));
            nodes[then?].after.push(first?);
        }
        for node in &mut nodes {
            node.after.sort_unstable();
            node.after.dedup();
        }
        let shape = Shape { name, nodes, critical_path_first, variation, seed, launches: 0 };
        if let Some(cycle) = shape.cycle() {
            let name =
                |&node: &usize| format!("`{}`", self.tasks[shape.nodes[node].task].label().name);
            let names: Vec<_> = cycle.iter().map(name).collect();
            let closes = edges.iter().find(|edge| [edge.1.0.index, edge.0.0.index] == cycle[..2]);
            let message =
                format!("graph `{}` has a cycle: {}", shape.name, names.join(" waits for "));
            return Err(closes.map_or(&place, |edge| &edge.2).error(message));
        }
        self.graph_nodes += shape.nodes.len();
        self.graphs.push(shape);
        Ok(GraphExec(self.owner.handle(self.graphs.len() - 1)))
    }
}

impl Shape {
    /// The number of commands that one launch counts as, against the workload's limit.
    pub(super) fn size(&self) -> u64 {
        1 + self.nodes.iter().map(|node| node.after.len().max(1) as u64).sum::<u64>()
    }

    /// Finds a cycle, as a list in which each node waits for the next and the last repeats the
    /// first.
    fn cycle(&self) -> Option<Vec<usize>> {
        let mut is_stuck = vec![true; self.nodes.len()];
        let after: Vec<_> = self.nodes.iter().map(|node| &node.after[..]).collect();
        for node in topological_order(&after, |_| 0) {
            is_stuck[node] = false;
        }
        let (mut path, mut place_in_path) = (Vec::new(), vec![None; self.nodes.len()]);
        let mut node = is_stuck.iter().position(|&stuck| stuck)?;
        while place_in_path[node].is_none() {
            place_in_path[node] = Some(path.len());
            path.push(node);
            node = *self.nodes[node].after.iter().find(|&&first| is_stuck[first])?;
        }
        path.push(node);
        Some(path.split_off(place_in_path[node]?))
    }
}
