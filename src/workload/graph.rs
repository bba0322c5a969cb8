//! A graph of work, built once and launched many times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use super::handle::{Handle, Owner};
use super::work::Label;
use super::{GraphExec, Task, Work, Workload};
use crate::source::{InputError, Place};
use crate::time::Time;

/// In all of a workload's graphs. Each may need a stream in the hardware.
const MAX_NODES: usize = 65_536;

/// Work with dependencies. [`Workload::instantiate`] makes it ready to launch.
#[derive(Debug)]
pub struct Graph {
    owner: Owner,
    pub(super) label: Label,
    nodes: Vec<(Task, Option<Time>)>,
    /// A node, one that waits for it, and where that was said.
    edges: Vec<(Node, Node, Place)>,
    critical_path_first: bool,
    variation: f64,
    seed: u64,
}

/// One piece of work in a [`Graph`].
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
    /// How often it has been launched so far.
    pub(super) launches: u32,
}

#[derive(Debug)]
pub struct NodeSpec {
    pub task: usize,
    pub estimate: Option<Time>,
    /// The nodes that it waits for, each once.
    pub after: Vec<usize>,
}

impl Graph {
    /// An empty one, whose nodes go in the order that they are added where dependencies allow.
    #[track_caller]
    pub fn new(name: &str) -> Self {
        let (nodes, edges, critical_path_first, variation, seed) = Default::default();
        let (owner, label) = (Owner::new(), Label::new(name));
        Self { owner, label, nodes, edges, critical_path_first, variation, seed }
    }

    /// Adds a node that waits for nothing.
    pub fn add(&mut self, work: impl Into<Work>) -> Node {
        self.add_task(work.into().0, None)
    }

    /// As [`Self::add`], saying how long it is expected to take, for [`Self::critical_path_first`].
    pub fn add_with_estimate(&mut self, work: impl Into<Work>, estimate: Duration) -> Node {
        self.add_task(work.into().0, Some(estimate.into()))
    }

    /// `then` starts only when `first` has finished.
    #[track_caller]
    pub fn add_dependency(&mut self, first: Node, then: Node) {
        self.add_edge(first, then, Place::caller());
    }

    /// Of the nodes that can go, the one with the longest path still to come goes first.
    pub fn critical_path_first(&mut self) {
        self.critical_path_first = true;
    }

    /// In each launch, each timed node's duration is off by up to `fraction` of itself, either way.
    pub fn vary(&mut self, fraction: f64, seed: u64) {
        (self.variation, self.seed) = (fraction, seed);
    }

    pub(super) fn add_task(&mut self, task: Task, estimate: Option<Time>) -> Node {
        self.nodes.push((task, estimate));
        Node(self.owner.handle(self.nodes.len() - 1))
    }

    pub(super) fn add_edge(&mut self, first: Node, then: Node, place: Place) {
        self.edges.push((first, then, place));
    }
}

impl Workload {
    /// Checks a graph. A cycle is an error that names its nodes.
    pub fn instantiate(&mut self, graph: Graph) -> Result<GraphExec, InputError> {
        let Graph { owner, label, nodes, edges, critical_path_first, variation, seed } = graph;
        let Label { name, place, .. } = label;
        let others: usize = self.graphs.iter().map(|graph| graph.nodes.len()).sum();
        if nodes.is_empty() {
            return Err(place.error(format!("graph `{name}` has no nodes")));
        } else if others + nodes.len() > MAX_NODES {
            return Err(place.error(format!("a workload's graphs have at most {MAX_NODES} nodes")));
        } else if !(0.0..=1.0).contains(&variation) {
            return Err(place.error("a graph's variation must be from 0 to 1"));
        }
        let node = |(task, estimate): (Task, _)| {
            if task.slices() > 1 {
                return Err(task.label().place.error("a graph's node cannot be cut into slices"));
            }
            Ok(NodeSpec { task: self.add_task(task)?, estimate, after: Vec::new() })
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
        self.graphs.push(shape);
        Ok(GraphExec(self.owner.handle(self.graphs.len() - 1)))
    }
}

impl Shape {
    /// What one launch counts towards a workload's limit.
    pub(super) fn size(&self) -> u64 {
        1 + self.nodes.iter().map(|node| node.after.len().max(1) as u64).sum::<u64>()
    }

    /// Each node after those that it waits for; otherwise the largest `rank` first, then the first
    /// added. Nodes in or behind a cycle are left out.
    pub fn in_order(&self, rank: impl Fn(usize) -> u64) -> Vec<usize> {
        let mut unmet: Vec<_> = self.nodes.iter().map(|node| node.after.len()).collect();
        let mut followers = vec![Vec::new(); unmet.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.after.iter().for_each(|&first| followers[first].push(index));
        }
        let key = |node| (rank(node), Reverse(node));
        let mut ready: BinaryHeap<_> =
            (0..unmet.len()).filter(|&node| unmet[node] == 0).map(key).collect();
        let next = || {
            let (_, Reverse(node)) = ready.pop()?;
            for &follower in &followers[node] {
                unmet[follower] -= 1;
                ready.extend((unmet[follower] == 0).then(|| key(follower)));
            }
            Some(node)
        };
        std::iter::from_fn(next).collect()
    }

    /// Nodes that each wait for the next. The last is the first again.
    fn cycle(&self) -> Option<Vec<usize>> {
        let mut is_stuck = vec![true; self.nodes.len()];
        self.in_order(|_| 0).into_iter().for_each(|node| is_stuck[node] = false);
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
