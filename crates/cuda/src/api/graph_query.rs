//! What a program may ask about a graph and its nodes.

use std::fmt::Write;

use super::Call;
use super::graph::{Graph, KernelParameters};
use super::launch::Launch;
use super::stream::Operation;
use crate::error::{Error, Result};

pub fn call(call: &mut Call, name: &str) -> Option<Result> {
    let (name, [a, b, c, d, e, ..]) = (name.strip_prefix("Graph")?, call.thread.words);
    let has_edge_data = call.has_version(2);
    Some(match name {
        "GetNodes" | "GetRootNodes" => call.graph(a).map(|it| it.nodes.clone()).and_then(|nodes| {
            let wanted =
                nodes.iter().filter(|(_, node)| name == "GetNodes" || node.after.is_empty());
            call.put_lists([b], c, wanted.map(|(&handle, _)| [handle]).collect())
        }),
        "GetEdges" => call
            .graph(a)
            .map(|it| it.edges().collect())
            .and_then(|edges| call.put_lists([b, c], if has_edge_data { e } else { d }, edges)),
        "NodeGetDependencies" | "NodeGetDependentNodes" => {
            let own = usize::from(name == "NodeGetDependencies");
            let others = |graph: &mut Graph| {
                graph.edges().filter(|edge| edge[own] == a).map(|edge| [edge[1 - own]]).collect()
            };
            let count = if has_edge_data { d } else { c };
            call.graph_of(a).map(others).and_then(|others| call.put_lists([b], count, others))
        }
        "NodeGetType" => call
            .node(a)
            .map(|it| it.operation.node_type())
            .and_then(|it| call.process.memory.put(b, it)),
        "KernelNodeGetParams"
        | "MemsetNodeGetParams"
        | "HostNodeGetParams"
        | "EventRecordNodeGetEvent"
        | "EventWaitNodeGetEvent" => call.put_parameters(name, a, b),
        "DebugDotPrint" => call.graph(a).map(|graph| dot(graph)).and_then(|text| {
            std::fs::write(call.path(b)?, text).map_err(|_| Error::OperatingSystem)
        }),
        _ => return None,
    })
}

/// The graph in Graphviz's language.
fn dot(graph: &Graph) -> String {
    let mut text = String::from("digraph {\n");
    for (handle, node) in &graph.nodes {
        let label = match &node.operation {
            Operation::Launch(launch) => &launch.kernel.name,
            other => other.node_kind(),
        };
        _ = writeln!(text, "  n{handle:x} [label={label:?}];");
    }
    for [first, then] in graph.edges() {
        _ = writeln!(text, "  n{first:x} -> n{then:x};");
    }
    text + "}\n"
}

impl Call<'_> {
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

    /// `function` starts with the kind of node that it is for.
    fn put_parameters(&mut self, function: &str, node: u64, result: u64) -> Result {
        let (operation, memory) = (self.node(node)?.operation.clone(), &self.process.memory);
        match operation {
            _ if !function.starts_with(operation.node_kind()) => Err(Error::InvalidValue),
            Operation::Launch(launch) => self.put_kernel_parameters(launch, result),
            Operation::Transfer { transfer, .. } => memory.put(result, transfer.set_parameters()),
            Operation::Host(function) => memory.put(result, [function.address, function.data]),
            Operation::Record(event) | Operation::Wait(event) => memory.put(result, event),
            _ => Err(Error::InvalidValue),
        }
    }

    fn put_kernel_parameters(
        &mut self,
        Launch { function, kernel }: Launch,
        result: u64,
    ) -> Result {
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
