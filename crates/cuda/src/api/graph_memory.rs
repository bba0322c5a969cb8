//! The memory of graphs' allocation nodes. Each launch of a graph uses the same memory again, so a
//! block stays allocated for as long as a graph names it.

use warpwright_driver::Until;

use super::Call;
use super::graph::Graph;
use super::stream::Operation;
use crate::error::{Error, Result};

impl Graph {
    fn allocates(&self, address: u64) -> bool {
        self.nodes.values().any(|node| match &node.operation {
            Operation::Allocate(own) => *own == address,
            Operation::Graph(child) => child.allocates(address),
            _ => false,
        })
    }
}

impl Call<'_> {
    pub(super) fn allocate_for_graph(&mut self, bytes: u64, gpu: usize) -> Result<u64> {
        let address = self.allocate_in_pool(bytes, gpu)?;
        self.process.graph_memory.insert(address, false);
        Ok(address)
    }

    /// The operation of a node that frees `address`.
    pub(super) fn free_in_graph(&mut self, address: u64) -> Result<Operation> {
        if self.give_back_to_graph(address) {
            Ok(Operation::Free)
        } else {
            Err(Error::InvalidValue)
        }
    }

    /// Returns whether `address` is a graph's. If so, it is freed once no graph names it.
    pub(super) fn give_back_to_graph(&mut self, address: u64) -> bool {
        self.process.graph_memory.get_mut(&address).map(|is_freed| *is_freed = true).is_some()
    }

    pub(super) fn free_unused_graph_memory(&mut self) {
        for (address, is_freed) in self.process.graph_memory.clone() {
            let ready = self.process.graph_execs.values().map(|it| &it.graph);
            let is_needed = !is_freed
                || self.process.graphs.values().chain(ready).any(|it| it.allocates(address));
            let block = self.process.blocks[&address];
            if !is_needed && self.is_complete(Until::Context(self.process.contexts[block.gpu])) {
                self.process.blocks.remove(&address);
                self.release(address, block);
            }
        }
    }

    pub(super) fn graph_memory_bytes(&mut self, gpu: usize) -> u64 {
        self.free_unused_graph_memory();
        let blocks = self.process.graph_memory.keys().map(|it| self.process.blocks[it]);
        blocks.filter(|it| it.gpu == gpu).map(|it| it.bytes).sum()
    }
}
