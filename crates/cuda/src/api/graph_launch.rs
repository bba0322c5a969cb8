//! Launching a graph.
//!
//! The machine's graphs hold one GPU's kernels and the copies that an engine does alone. A graph with
//! other nodes is launched in stages: each has a machine's graph for each GPU, which run together,
//! and then the other nodes, as operations of the launch's stream.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Call;
use super::graph_exec::{Flat, flatten};
use super::stream::{Operation, Stream};
use crate::error::Result;
use crate::{MachineCall, Node, Work};

pub enum Part {
    /// By GPU: a graph of the machine, with the operations in it.
    Graphs(BTreeMap<usize, (usize, Vec<Operation>)>),
    Alone(Operation),
}

/// What a stage has, before it is given to the machine.
#[derive(Default)]
struct Stage {
    by_gpu: BTreeMap<usize, (Vec<Node>, Vec<Operation>)>,
    alone: Vec<Operation>,
}

impl Call<'_> {
    pub(super) fn launch_graph(&mut self, handle: u64, word: u64) -> Result {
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
            self.then(move |call| match &parts[index] {
                Part::Alone(Operation::Transfer { transfer, .. }) => {
                    call.transfer_in_order(&stream, transfer)
                }
                Part::Alone(operation) => call.perform(&stream, operation),
                Part::Graphs(graphs) => call.launch_together(graphs, &stream),
            })
        })
    }

    fn launch_together(
        &mut self,
        graphs: &BTreeMap<usize, (usize, Vec<Operation>)>,
        own: &Stream,
    ) -> Result {
        for operation in graphs.values().flat_map(|it| &it.1) {
            match operation {
                Operation::Launch(launch) => self.before_kernel(&launch.kernel),
                // The memory may have been freed since, or be registered and have changed.
                Operation::Transfer { transfer, .. } => _ = self.engine_copy(transfer)?,
                _ => {}
            }
        }
        let mut streams = Vec::new();
        for &gpu in graphs.keys() {
            streams.push(if gpu == own.gpu { own.clone() } else { self.borrow_stream(gpu)? });
        }
        let others = || streams.iter().filter(|it| it.id != own.id);
        others().try_for_each(|other| self.order_streams(own, other))?;
        for (stream, &(graph, _)) in streams.iter().zip(graphs.values()) {
            self.submit(MachineCall::Graph { stream: stream.id, graph })?;
        }
        others().try_for_each(|other| self.order_streams(other, own))
    }

    /// Makes the later work of `then` wait for what `first` has now.
    fn order_streams(&mut self, first: &Stream, then: &Stream) -> Result {
        let event = self.machine.add_event(self.process.contexts[first.gpu], Some("graph edge"));
        self.submit(MachineCall::Record { stream: first.id, event })?;
        self.submit(MachineCall::WaitEvent { stream: then.id, event })
    }

    fn divide(&mut self, handle: u64, stream: &Stream) -> Result<Rc<[Part]>> {
        let (mut flat, mut stages) = (Vec::new(), Vec::<Stage>::new());
        flatten(&self.graph_exec(handle)?.graph, &[], &mut flat)?;
        // By node: its stage, and unless it is alone, its GPU and its index in that GPU's graph.
        let mut places = Vec::<(usize, Option<(usize, usize)>)>::new();
        for Flat { operation, gpu, after } in flat {
            let work = match &operation {
                Operation::Launch(launch) => Some((gpu, Work::Kernel(launch.kernel.clone()))),
                Operation::Transfer { transfer, .. } => {
                    self.engine_copy(transfer)?.map(|copy| (stream.gpu, Work::Copy(copy)))
                }
                _ => None,
            };
            let earliest = |&first: &usize| match (places[first], &work) {
                ((stage, _), None) => stage,
                ((stage, place), Some((gpu, _))) => {
                    stage + usize::from(place.is_none_or(|it| it.0 != *gpu))
                }
            };
            let stage = after.iter().map(earliest).max().unwrap_or(0);
            stages.resize_with(stages.len().max(stage + 1), Stage::default);
            let Some((gpu, work)) = work else {
                stages[stage].alone.push(operation);
                places.push((stage, None));
                continue;
            };
            let (nodes, operations) = stages[stage].by_gpu.entry(gpu).or_default();
            let in_stage = after.iter().map(|&first| places[first]).filter(|it| it.0 == stage);
            nodes.push(Node { work, after: in_stage.filter_map(|it| Some(it.1?.1)).collect() });
            operations.push(operation);
            places.push((stage, Some((gpu, nodes.len() - 1))));
        }

        let mut parts = Vec::new();
        for Stage { by_gpu, alone } in stages {
            let mut graphs = BTreeMap::new();
            for (gpu, (nodes, operations)) in by_gpu {
                let graph = self.machine.add_graph(self.process.contexts[gpu], nodes);
                graphs.insert(gpu, (graph.map_err(|error| self.give_up(error))?, operations));
            }
            parts.push(Part::Graphs(graphs));
            parts.extend(alone.into_iter().map(Part::Alone));
        }
        Ok(parts.into())
    }
}
