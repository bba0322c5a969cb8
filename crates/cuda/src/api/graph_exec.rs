//! Graphs that are ready to launch.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpwright_driver::topological_order;

use super::graph::{self, Graph};
use super::graph_launch::Part;
use super::stream::Operation;
use super::{Call, require};
use crate::error::{Error, Result};

/// `cudaGraphExecUpdateResult`
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;
/// The place of `result_out` in `cudaGraphInstantiateParams`.
const INSTANTIATION_RESULT_OFFSET: u64 = 24;

pub struct GraphExec {
    pub graph: Graph,
    /// What a launch submits, from the first launch until a node changes.
    pub parts: Option<Rc<[Part]>>,
}

/// A node whose graph has no graphs in it.
pub struct Flat {
    pub operation: Operation,
    pub gpu: usize,
    pub after: Vec<usize>,
}

/// Adds the nodes of `graph` to `flat`, each after those that it waits for and after `before`. Returns
/// the last ones.
pub fn flatten(graph: &Graph, before: &[usize], flat: &mut Vec<Flat>) -> Result<Vec<usize>> {
    let (nodes, places) = (Vec::from_iter(graph.nodes.values()), places(graph));
    let after: Vec<Vec<_>> =
        nodes.iter().map(|node| node.after.iter().map(|it| places[it]).collect()).collect();
    let order = topological_order(&Vec::from_iter(after.iter().map(Vec::as_slice)), |_| 0);
    require(order.len() == nodes.len(), Error::InvalidValue)?;
    // By node: what must finish before the nodes that wait for it.
    let mut ends = vec![Vec::new(); nodes.len()];
    for index in order {
        let firsts = after[index].iter().flat_map(|&first| &ends[first]);
        let mut firsts: Vec<_> =
            firsts.chain(if after[index].is_empty() { before } else { &[] }).copied().collect();
        firsts.sort_unstable();
        firsts.dedup();
        let graph::Node { operation, gpu, is_enabled, .. } = nodes[index];
        ends[index] = match operation {
            Operation::Graph(child) if !child.nodes.is_empty() => flatten(child, &firsts, flat)?,
            Operation::Graph(_) | Operation::Nothing | Operation::Allocate(_) | Operation::Free => {
                firsts
            }
            _ if !is_enabled => firsts,
            _ => {
                flat.push(Flat { operation: operation.clone(), gpu: *gpu, after: firsts });
                vec![flat.len() - 1]
            }
        };
    }
    Ok(graph.last_nodes().flat_map(|node| ends[places[&node]].clone()).collect())
}

/// By node: its place in order of creation.
fn places(graph: &Graph) -> FxHashMap<u64, usize> {
    graph.nodes.keys().copied().zip(0..).collect()
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let (name, words @ [a, b, c, d, ..]) = (name.strip_prefix("Graph")?, call.thread.words);
    Some(match name {
        "Instantiate" | "InstantiateWithFlags" => call.instantiate_graph(a, b),
        "InstantiateWithParams" => call.instantiate_graph(a, b).and_then(|()| {
            call.process.memory.put(c.wrapping_add(INSTANTIATION_RESULT_OFFSET), 0_u32)
        }),
        "ExecDestroy" => call.process.graph_execs.remove(&a).map(drop).ok_or(Error::InvalidValue),
        "Upload" => call.graph_exec(a).map(drop),
        "Launch" => call.launch_graph(a, b),
        "ExecUpdate" => {
            call.update_graph(a, b, if call.is_runtime() || call.has_version(2) { c } else { d })
        }
        "ExecNodeSetParams" => call
            .operation_of_any_kind(c)
            .and_then(|it| graph::replace(call.node_to_change(a, b)?, it)),
        "NodeGetEnabled" => (call
            .graph_exec(a)
            .map(|it| it.graph.nodes.get(&b).map(|node| node.is_enabled)))
        .and_then(|it| call.process.memory.put(c, u32::from(it.ok_or(Error::InvalidValue)?))),
        "NodeSetEnabled" => call.node_to_change(a, b).map(|node| node.is_enabled = c as u32 != 0),
        _ => {
            let operation = call.changed_operation(name.strip_prefix("Exec")?, &words[2..])?;
            operation.and_then(|operation| graph::replace(call.node_to_change(a, b)?, operation))
        }
    })
}

impl Call<'_> {
    pub(super) fn graph_exec(&mut self, handle: u64) -> Result<&mut GraphExec> {
        self.process.graph_execs.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    fn node_to_change(&mut self, handle: u64, node: u64) -> Result<&mut graph::Node> {
        let GraphExec { graph, parts } = self.graph_exec(handle)?;
        *parts = None;
        graph.nodes.get_mut(&node).ok_or(Error::InvalidValue)
    }

    fn instantiate_graph(&mut self, result: u64, graph: u64) -> Result {
        let (graph, handle) = (self.graph(graph)?.clone(), self.process.new_handle());
        flatten(&graph, &[], &mut Vec::new())?;
        self.process.graph_execs.insert(handle, GraphExec { graph, parts: None });
        self.process.memory.put(result, handle)
    }

    /// Takes the operations of a graph of the same shape. `result` gets the reason for a refusal.
    fn update_graph(&mut self, handle: u64, new: u64, result: u64) -> Result {
        let new = self.graph(new)?.clone();
        let GraphExec { graph, parts } = self.graph_exec(handle)?;
        let shape = |graph: &Graph| {
            let places = places(graph);
            Vec::from_iter(graph.nodes.values().map(|node| {
                std::collections::BTreeSet::from_iter(node.after.iter().map(|it| places[it]))
            }))
        };
        let types = |graph: &Graph| {
            Vec::from_iter(graph.nodes.values().map(|node| node.operation.node_type()))
        };
        let refusal = (shape(graph) != shape(&new))
            .then_some(TOPOLOGY_CHANGED)
            .or((types(graph) != types(&new)).then_some(NODE_TYPE_CHANGED));
        if refusal.is_none() {
            *parts = None;
            for (node, new) in graph.nodes.values_mut().zip(new.nodes.into_values()) {
                node.operation = new.operation;
            }
        }
        self.process.memory.put_if_wanted(result, refusal.unwrap_or(0))?;
        require(refusal.is_none(), Error::GraphExecUpdateFailure)
    }
}
