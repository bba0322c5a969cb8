//! Graphs that are ready to launch.
//!
//! The machine's graphs hold kernels and the copies that an engine does alone. Any other node is an
//! operation of the launch's stream, between two such graphs.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpwright_driver::topological_order;

use super::graph::{self, Graph};
use super::stream::{Operation, Stream};
use super::{Call, require};
use crate::error::{Error, Result};
use crate::{MachineCall, Node, Work};

/// `cudaGraphExecUpdateResult`
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;
/// The place of `result_out` in `cudaGraphInstantiateParams`.
const INSTANTIATION_RESULT_OFFSET: u64 = 24;

pub struct GraphExec {
    graph: Graph,
    /// What a launch submits, from the first launch until a node changes.
    parts: Option<Rc<[Part]>>,
}

enum Part {
    /// A graph of the machine, with the operations in it.
    Graph(usize, Vec<Operation>),
    Alone(Operation),
}

/// A node whose graph has no graphs in it.
struct Flat {
    operation: Operation,
    gpu: usize,
    after: Vec<usize>,
}

/// Adds the nodes of `graph` to `flat`, each after those that it waits for and after `before`. Returns
/// the last ones.
fn flatten(graph: &Graph, before: &[usize], flat: &mut Vec<Flat>) -> Result<Vec<usize>> {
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
            Operation::Graph(_) | Operation::Nothing => firsts,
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
        "NodeSetEnabled" => call.node_to_change(a, b).map(|node| node.is_enabled = c as u32 != 0),
        _ => {
            let operation = call.changed_operation(name.strip_prefix("Exec")?, &words[2..])?;
            operation.and_then(|operation| graph::replace(call.node_to_change(a, b)?, operation))
        }
    })
}

impl Call<'_> {
    fn graph_exec(&mut self, handle: u64) -> Result<&mut GraphExec> {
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

    fn launch_graph(&mut self, handle: u64, word: u64) -> Result {
        let stream = self.stream(word)?;
        if stream.capture.is_some() {
            let child = Operation::Graph(self.graph_exec(handle)?.graph.clone());
            return self.capture(stream, child);
        }
        self.check_against_captures(&stream)?;
        let parts = match self.graph_exec(handle)?.parts.clone() {
            Some(parts) => parts,
            None => self.divide(handle, &stream)?,
        };
        self.graph_exec(handle)?.parts = Some(parts.clone());
        (0..parts.len()).try_for_each(|index| {
            let (parts, stream) = (parts.clone(), stream.clone());
            self.then(move |call| call.launch_part(&parts[index], &stream))
        })
    }

    fn launch_part(&mut self, part: &Part, stream: &Stream) -> Result {
        let (graph, operations) = match part {
            Part::Alone(operation) => return self.perform(stream, operation),
            Part::Graph(graph, operations) => (*graph, operations),
        };
        for operation in operations {
            match operation {
                Operation::Launch(launch) => self.before_kernel(&launch.kernel),
                // The memory may have been freed since, or be registered and have changed.
                Operation::Transfer { transfer, .. } => _ = self.engine_copy(transfer)?,
                _ => {}
            }
        }
        self.submit(MachineCall::Graph { stream: stream.id, graph })
    }

    fn divide(&mut self, handle: u64, stream: &Stream) -> Result<Rc<[Part]>> {
        let mut flat = Vec::new();
        flatten(&self.graph_exec(handle)?.graph, &[], &mut flat)?;
        if flat
            .iter()
            .any(|it| it.gpu != stream.gpu && matches!(it.operation, Operation::Launch(_)))
        {
            return self.unsupported("a graph with a kernel of another device than its stream's");
        }
        let (mut parts, mut nodes, mut operations, count) =
            (Vec::new(), Vec::new(), Vec::new(), flat.len());
        for (index, Flat { operation, after, .. }) in flat.into_iter().enumerate() {
            let work = match &operation {
                Operation::Launch(launch) => Some(Work::Kernel(launch.kernel.clone())),
                Operation::Transfer { transfer, .. } => self.engine_copy(transfer)?.map(Work::Copy),
                _ => None,
            };
            // The stream orders a node after those of earlier parts.
            let first = index - nodes.len();
            let alone = match work {
                Some(work) => {
                    nodes.push(Node {
                        work,
                        after: after.iter().filter_map(|it| it.checked_sub(first)).collect(),
                    });
                    operations.push(operation);
                    None
                }
                None => Some(Part::Alone(operation)),
            };
            if !nodes.is_empty() && (alone.is_some() || index + 1 == count) {
                let graph = self
                    .machine
                    .add_graph(self.process.contexts[stream.gpu], std::mem::take(&mut nodes));
                parts.push(Part::Graph(
                    graph.map_err(|error| self.give_up(error))?,
                    std::mem::take(&mut operations),
                ));
            }
            parts.extend(alone);
        }
        Ok(parts.into())
    }
}
