//! Chooses a GPU for each node of a graph that leaves that to the driver.
//!
//! This is list scheduling by earliest finish time (HEFT, Topcuoglu et al. 2002). Nodes are taken
//! by their remaining critical path, so the critical path is placed first.

use crate::graph::remaining_paths;
use crate::topological_order;

pub struct Unplaced<'a> {
    /// The node's GPU, if the graph names one.
    pub gpu: Option<usize>,
    pub cycles: u64,
    /// The delay before a node on another GPU can use this node's results.
    pub transfer_cycles: u64,
    pub after: &'a [usize],
}

/// Each node's GPU, of `gpus`. A GPU is taken to run one node at a time.
pub fn place(nodes: &[Unplaced], gpus: usize) -> Vec<usize> {
    let after: Vec<_> = nodes.iter().map(|node| node.after).collect();
    let remaining = remaining_paths(&after, |node| nodes[node].cycles);
    let (mut placed, mut ends) = (vec![0; nodes.len()], vec![0_u64; nodes.len()]);
    let mut free_at = vec![0_u64; gpus];
    for node in topological_order(&after, |node| remaining[node]) {
        let start = |gpu: usize| {
            let arrival = |&first: &usize| {
                let transfer = if placed[first] == gpu { 0 } else { nodes[first].transfer_cycles };
                ends[first].saturating_add(transfer)
            };
            after[node].iter().map(arrival).fold(free_at[gpu], u64::max)
        };
        let gpu =
            nodes[node].gpu.or((0..gpus).min_by_key(|&gpu| start(gpu))).expect("there is a GPU");
        let end = start(gpu).saturating_add(nodes[node].cycles);
        (placed[node], ends[node], free_at[gpu]) = (gpu, end, end);
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_path_keeps_one_gpu_and_a_dear_transfer_keeps_its_neighbour_there() {
        let placement = |transfer_cycles| {
            let shape: [(u64, &[usize]); 5] =
                [(10, &[]), (20, &[0]), (50, &[0]), (50, &[2]), (10, &[1, 3])];
            place(
                &shape.map(|(cycles, after)| Unplaced {
                    gpu: None,
                    cycles,
                    transfer_cycles,
                    after,
                }),
                2,
            )
        };
        assert_eq!(placement(5), [0, 1, 0, 0, 0]);
        assert_eq!(placement(500), [0; 5]);
    }
}
