//! Graphs as a program builds and inspects them.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::{Pod, Zeroable};

use super::copy::Transfer;
use super::launch::{Launch, Shape};
use super::stream::{HostFunction, Operation};
use super::{Call, require};
use crate::error::{Error, Result};

/// The place of `bytesize` in `cudaMemAllocNodeParams`. The address that is allocated follows it.
const ALLOCATION_SIZE_OFFSET: u64 = 104;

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

    fn edges(&self) -> impl Iterator<Item = [u64; 2]> {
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
        }
    }
}

/// `cudaKernelNodeParams`, with which the driver API's struct begins too.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelParameters {
    function: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    padding: u32,
    arguments: [u64; 2],
}

/// `cudaMemsetParams`
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SetParameters {
    to: [u64; 2],
    value: u32,
    element_bytes: u32,
    size: [u64; 2],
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
        "GetNodes" | "GetRootNodes" => call.graph(a).map(|it| it.nodes.clone()).and_then(|nodes| {
            let wanted =
                nodes.iter().filter(|(_, node)| name == "GetNodes" || node.after.is_empty());
            call.put_lists([b], c, wanted.map(|(&handle, _)| [handle]).collect())
        }),
        "GetEdges" => call
            .graph(a)
            .map(|it| it.edges().collect())
            .and_then(|edges| call.put_lists([b, c], if has_edge_data { e } else { d }, edges)),
        "NodeGetType" => call
            .node(a)
            .map(|it| it.operation.node_type())
            .and_then(|it| call.process.memory.put(b, it)),
        "KernelNodeGetParams" => call.put_kernel_parameters(a, b),
        _ => {
            if let Some(kind) = name.strip_prefix("Add") {
                let operation = call.node_operation(kind, &words[4..])?;
                operation.and_then(|operation| {
                    let after = call.process.memory.array(c, d)?;
                    let node = call.add_node(b, after, operation, call.thread.gpu)?;
                    call.process.memory.put(a, node)
                })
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

    fn graph_of(&mut self, node: u64) -> Result<&mut Graph> {
        self.graph(*self.process.nodes.get(&node).ok_or(Error::InvalidValue)?)
    }

    fn node(&mut self, handle: u64) -> Result<&mut Node> {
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

    /// Puts the columns of `rows` in the program's `lists`, which have room for the number at `count`.
    /// If the lists are null, it puts only the number of rows there.
    fn put_lists<const N: usize>(
        &self,
        lists: [u64; N],
        count: u64,
        mut rows: Vec<[u64; N]>,
    ) -> Result {
        let memory = &self.process.memory;
        if lists[0] != 0 {
            rows.truncate(memory.get(count)?);
            for (column, list) in lists.into_iter().enumerate() {
                memory.write(
                    list,
                    bytemuck::cast_slice(&Vec::from_iter(rows.iter().map(|row| row[column]))),
                )?;
            }
        }
        memory.put(count, rows.len())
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
            "MemcpyNode" if self.is_runtime() => self.transfer_3d(a).map(copy),
            "MemcpyNode1D" => Ok(copy(Transfer::linear(a, b, c, d))),
            "MemcpyNodeToSymbol" => self.transfer_to_symbol([a, b, c, d, e]).map(copy),
            "MemcpyNodeFromSymbol" => self.transfer_from_symbol([a, b, c, d, e]).map(copy),
            "MemsetNode" => {
                memory.get(a).and_then(|SetParameters { to, value, element_bytes, size }| {
                    require(matches!(element_bytes, 1 | 2 | 4), Error::InvalidValue)?;
                    Ok(copy(Transfer::set(to, (value.into(), element_bytes as usize), size)))
                })
            }
            "HostNode" => memory.get(a).map(|[function, data]: [u64; 2]| {
                Operation::Host(HostFunction([function, data, 0, 0]))
            }),
            "ChildGraphNode" => self.graph(a).map(|graph| Operation::Graph(graph.clone())),
            "EventRecordNode" => Ok(Operation::Record(a)),
            "EventWaitNode" => Ok(Operation::Wait(a)),
            // Each launch of the graph uses the same memory again, so that stays allocated.
            "MemAllocNode" => {
                memory.get(a.wrapping_add(ALLOCATION_SIZE_OFFSET)).and_then(|bytes| {
                    let address = self.allocate_on_device(bytes, self.thread.gpu)?;
                    self.process
                        .memory
                        .put(a + ALLOCATION_SIZE_OFFSET + 8, address)
                        .map(|()| Operation::Nothing)
                })
            }
            "EmptyNode" | "MemFreeNode" => Ok(Operation::Nothing),
            _ => return None,
        })
    }

    fn put_kernel_parameters(&mut self, node: u64, result: u64) -> Result {
        let Operation::Launch(Launch { function, kernel }) = self.node(node)?.operation.clone()
        else {
            return Err(Error::InvalidValue);
        };
        let pointers =
            kernel.arguments.iter().map(|bytes| self.give(bytes)).collect::<Result<Vec<_>>>()?;
        let (arguments, spec) = ([self.give(bytemuck::cast_slice(&pointers))?, 0], kernel.spec);
        let parameters = KernelParameters {
            function,
            grid: spec.grid,
            block: spec.block,
            shared: spec.shared,
            padding: 0,
            arguments,
        };
        self.process.memory.put(result, parameters)
    }
}
