//! Graphs as a program builds them.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::{Pod, Zeroable};

use super::copy::Transfer;
use super::host_turn::HostFunction;
use super::launch::Shape;
use super::stream::Operation;
use super::{Call, require};
use crate::error::{Error, Result};

/// The place of `bytesize` in `cudaMemAllocNodeParams`. The address that is allocated follows it.
const ALLOCATION_SIZE_OFFSET: u64 = 104;

/// By `cudaGraphNodeType`: the kind, as the name of the function that adds such a node spells it.
const NODE_KINDS: [&str; 12] = [
    "KernelNode",
    "MemcpyNode",
    "MemsetNode",
    "HostNode",
    "ChildGraphNode",
    "EmptyNode",
    "EventWaitNode",
    "EventRecordNode",
    "",
    "",
    "MemAllocNode",
    "MemFreeNode",
];

#[derive(Clone)]
pub struct Node {
    pub operation: Operation,
    pub after: Vec<u64>,
    pub gpu: usize,
    pub is_enabled: bool,
}

#[derive(Clone, Default)]
pub struct Graph {
    /// By handle, which is in order of creation.
    pub nodes: BTreeMap<u64, Node>,
    /// A call has spoiled the capture that this graph is for.
    pub is_invalidated: bool,
    /// In a clone: by node of the original, its copy.
    copies: BTreeMap<u64, u64>,
}

impl Graph {
    /// The nodes that no other waits for.
    pub fn last_nodes(&self) -> impl Iterator<Item = u64> {
        let awaited: BTreeSet<_> = self.nodes.values().flat_map(|node| &node.after).collect();
        self.nodes.keys().filter(move |it| !awaited.contains(it)).copied()
    }

    pub fn edges(&self) -> impl Iterator<Item = [u64; 2]> {
        self.nodes
            .iter()
            .flat_map(|(&then, node)| node.after.iter().map(move |&first| [first, then]))
    }
}

impl Operation {
    /// `cudaGraphNodeType`
    pub fn node_type(&self) -> u32 {
        match self {
            Self::Launch(_) => 0,
            Self::Transfer { transfer, .. } => 1 + u32::from(transfer.is_set()),
            Self::Host(_) => 3,
            Self::Graph(_) => 4,
            Self::Nothing => 5,
            Self::Wait(_) => 6,
            Self::Record(_) => 7,
            Self::Allocate(_) => 10,
            Self::Free => 11,
        }
    }

    pub fn node_kind(&self) -> &'static str {
        NODE_KINDS[self.node_type() as usize]
    }
}

/// `cudaKernelNodeParams`, with which the driver API's struct begins too.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct KernelParameters {
    pub function: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub padding: u32,
    pub arguments: [u64; 2],
}

/// `cudaMemsetParams`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SetParameters {
    pub to: [u64; 2],
    pub value: u32,
    pub element_bytes: u32,
    pub size: [u64; 2],
}

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let (name, words @ [a, b, c, d, e, ..]) = (name.strip_prefix("Graph")?, call.thread.words);
    let has_edge_data = call.has_version(2);
    Some(match name {
        "Create" => {
            let handle = call.add_graph(Graph::default());
            call.process.memory.put(a, handle)
        }
        "Destroy" => call.destroy_graph(a),
        "Clone" => call.clone_graph(a, b),
        "NodeFindInClone" => {
            (call.graph(c).and_then(|it| it.copies.get(&b).copied().ok_or(Error::InvalidValue)))
                .and_then(|copy| call.process.memory.put(a, copy))
        }
        "DestroyNode" => call.graph_of(a).map(|graph| {
            graph.nodes.remove(&a);
            for node in graph.nodes.values_mut() {
                node.after.retain(|&first| first != a);
            }
        }),
        "AddDependencies" | "RemoveDependencies" => {
            call.change_edges(a, [b, c], if has_edge_data { e } else { d }, name.starts_with("Add"))
        }
        "AddNode" => {
            let [count, parameters] = if has_edge_data { [e, words[5]] } else { [d, e] };
            call.operation_of_any_kind(parameters)
                .and_then(|it| call.add_node_after(a, b, [c, count], it))
        }
        "NodeSetParams" => call.operation_of_any_kind(b).and_then(|it| replace(call.node(a)?, it)),
        _ => {
            if let Some(kind) = name.strip_prefix("Add") {
                let operation = call.node_operation(kind, &words[4..])?;
                operation.and_then(|operation| call.add_node_after(a, b, [c, d], operation))
            } else {
                let operation = call.changed_operation(name, &words[1..])?;
                operation.and_then(|operation| replace(call.node(a)?, operation))
            }
        }
    })
}

/// Gives a node another operation of the same type.
pub fn replace(node: &mut Node, operation: Operation) -> Result {
    require(node.operation.node_type() == operation.node_type(), Error::InvalidValue)?;
    node.operation = operation;
    Ok(())
}

impl Call<'_> {
    pub(super) fn graph(&mut self, handle: u64) -> Result<&mut Graph> {
        self.process.graphs.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    pub(super) fn graph_of(&mut self, node: u64) -> Result<&mut Graph> {
        self.graph(*self.process.nodes.get(&node).ok_or(Error::InvalidValue)?)
    }

    pub(super) fn node(&mut self, handle: u64) -> Result<&mut Node> {
        self.graph_of(handle)?.nodes.get_mut(&handle).ok_or(Error::InvalidValue)
    }

    pub(super) fn add_graph(&mut self, graph: Graph) -> u64 {
        let handle = self.process.new_handle();
        self.process.nodes.extend(graph.nodes.keys().map(|&node| (node, handle)));
        self.process.graphs.insert(handle, graph);
        handle
    }

    pub(super) fn destroy_graph(&mut self, handle: u64) -> Result {
        for node in self.process.graphs.remove(&handle).ok_or(Error::InvalidValue)?.nodes.keys() {
            self.process.nodes.remove(node);
        }
        Ok(())
    }

    fn clone_graph(&mut self, result: u64, original: u64) -> Result {
        let nodes = self.graph(original)?.nodes.clone();
        let copies: BTreeMap<_, _> =
            nodes.keys().map(|&node| (node, self.process.new_handle())).collect();
        let copy = |(handle, node): (u64, Node)| {
            (
                copies[&handle],
                Node { after: node.after.iter().map(|it| copies[it]).collect(), ..node },
            )
        };
        let nodes = nodes.into_iter().map(copy).collect();
        let handle = self.add_graph(Graph { nodes, is_invalidated: false, copies });
        self.process.memory.put(result, handle)
    }

    pub(super) fn add_node(
        &mut self,
        handle: u64,
        after: Vec<u64>,
        operation: Operation,
        gpu: usize,
    ) -> Result<u64> {
        let node = self.process.new_handle();
        let graph = self.graph(handle)?;
        require(after.iter().all(|first| graph.nodes.contains_key(first)), Error::InvalidValue)?;
        graph.nodes.insert(node, Node { operation, after, gpu, is_enabled: true });
        self.process.nodes.insert(node, handle);
        Ok(node)
    }

    /// Adds a node after the `count` nodes in the program's `list`, and puts its handle at `result`.
    fn add_node_after(
        &mut self,
        result: u64,
        graph: u64,
        [list, count]: [u64; 2],
        operation: Operation,
    ) -> Result {
        let after = self.process.memory.array(list, count)?;
        let node = self.add_node(graph, after, operation, self.thread.gpu)?;
        self.process.memory.put(result, node)
    }

    /// Reads a `cudaGraphNodeParams`, whose union starts at byte 16.
    pub(super) fn operation_of_any_kind(&mut self, parameters: u64) -> Result<Operation> {
        let (number, union) = (self.process.memory.get::<u32>(parameters)?, parameters + 16);
        let kind = NODE_KINDS.get(number as usize).unwrap_or(&"");
        let word = match *kind {
            "MemcpyNode" => union + 16,
            "ChildGraphNode" | "EventWaitNode" | "EventRecordNode" | "MemFreeNode" => {
                self.process.memory.get(union)?
            }
            _ => union,
        };
        let operation = self.node_operation(kind, &[word, 0, 0, 0, 0]);
        operation.unwrap_or_else(|| self.unsupported(&format!("a graph's node of type {number}")))
    }

    fn change_edges(&mut self, graph: u64, lists: [u64; 2], count: u64, adds: bool) -> Result {
        let [firsts, thens] = lists.map(|list| self.process.memory.array::<u64>(list, count));
        let nodes = &mut self.graph(graph)?.nodes;
        for (first, then) in firsts?.into_iter().zip(thens?) {
            require(nodes.contains_key(&first) && first != then, Error::InvalidValue)?;
            let after = &mut nodes.get_mut(&then).ok_or(Error::InvalidValue)?.after;
            require(after.contains(&first) != adds, Error::InvalidValue)?;
            after.retain(|&it| it != first);
            after.extend(adds.then_some(first));
        }
        Ok(())
    }

    /// The operation that a function such as `KernelNodeSetParams` gives a node.
    pub(super) fn changed_operation(
        &mut self,
        function: &str,
        words: &[u64],
    ) -> Option<Result<Operation>> {
        let (kind, form) = function.split_once("SetParams").or(function.split_once("SetEvent"))?;
        self.node_operation(&format!("{kind}{form}"), words)
    }

    /// The operation of a node of `kind`, as the name of the function that adds one spells that.
    fn node_operation(&mut self, kind: &str, words: &[u64]) -> Option<Result<Operation>> {
        let (&[a, b, c, d, e], memory) = (words.first_chunk()?, &self.process.memory);
        let copy = |transfer| Operation::Transfer { transfer, is_async: true };
        Some(match kind {
            "KernelNode" => memory.get(a).and_then(
                |KernelParameters { function, grid, block, shared, arguments, .. }| {
                    let shape = Shape { grid, block, shared: shared.into(), ..Shape::default() };
                    self.prepare_launch(function, shape, arguments).map(Operation::Launch)
                },
            ),
            "MemcpyNode" if self.is_runtime() => self.transfer_3d(a, false).map(copy),
            "MemcpyNode" => self.driver_transfer_3d(a).map(copy),
            "MemcpyNode1D" => Ok(copy(Transfer::linear(a, b, c, d))),
            "MemcpyNodeToSymbol" => self.transfer_to_symbol([a, b, c, d, e]).map(copy),
            "MemcpyNodeFromSymbol" => self.transfer_from_symbol([a, b, c, d, e]).map(copy),
            "MemsetNode" => {
                memory.get(a).and_then(|SetParameters { to, value, element_bytes, size }| {
                    require(matches!(element_bytes, 1 | 2 | 4), Error::InvalidValue)?;
                    Ok(copy(Transfer::set(to, (value.into(), element_bytes as usize), size)))
                })
            }
            "HostNode" => memory.get(a).map(|[address, data]: [u64; 2]| {
                Operation::Host(HostFunction { address, data, callback_stream: None })
            }),
            "ChildGraphNode" => self.graph(a).map(|graph| Operation::Graph(graph.clone())),
            "EventRecordNode" => Ok(Operation::Record(a)),
            "EventWaitNode" => Ok(Operation::Wait(a)),
            "MemAllocNode" => {
                memory.get(a.wrapping_add(ALLOCATION_SIZE_OFFSET)).and_then(|bytes| {
                    let address = self.allocate_for_graph(bytes, self.thread.gpu)?;
                    self.process
                        .memory
                        .put(a + ALLOCATION_SIZE_OFFSET + 8, address)
                        .map(|()| Operation::Allocate(address))
                })
            }
            "MemFreeNode" => self.free_in_graph(a),
            "EmptyNode" => Ok(Operation::Nothing),
            _ => return None,
        })
    }
}
