//! Gives each node of a graph that spans several GPUs its context.

use warpwright_chip::Chip;
use warpwright_chip::occupancy::Occupancy;
use warpwright_driver::{self as driver, DEFAULT_REGISTERS, Unplaced};
use warpwright_io::InputError;

use crate::workload::{Action, NodeGpu, Task, Workload};

pub fn place_graphs(workload: &mut Workload, chip: &Chip) -> Result<(), InputError> {
    let mut is_placed = vec![false; workload.graphs.len()];
    for op in 0..workload.ops.len() {
        match workload.ops[op].action {
            Action::Graph { graph, .. } if !std::mem::replace(&mut is_placed[graph], true) => {
                place(workload, graph, workload.ops[op].context, chip)?
            }
            Action::Node { graph, node } => {
                // Another process's launch keeps its context, and is refused later.
                let (own, launcher) =
                    (workload.graphs[graph].nodes[node].context, workload.ops[op].context);
                let own = own.filter(|&it| workload.primary(it) == workload.primary(launcher));
                workload.ops[op].context = own.unwrap_or(launcher);
            }
            _ => {}
        }
    }
    Ok(())
}

/// `context` is that of the graph's first launch.
fn place(
    workload: &mut Workload,
    graph: usize,
    context: usize,
    chip: &Chip,
) -> Result<(), InputError> {
    let nodes = &workload.graphs[graph].nodes;
    if nodes.iter().all(|node| node.options.gpu == NodeGpu::OfLaunch) {
        return Ok(());
    }
    let unplaced = nodes.iter().map(|node| Unplaced {
        gpu: match node.options.gpu {
            NodeGpu::OfLaunch => Some(workload.contexts[context].gpu),
            NodeGpu::Fixed(gpu) => Some(gpu),
            NodeGpu::Auto => None,
        },
        cycles: node.options.estimate.map_or_else(
            || expected_cycles(&workload.tasks[node.task], chip),
            |it| it.cycles(chip.clock_mhz),
        ),
        transfer_cycles: chip.peer_latency()
            + chip.transfer_cycles(node.options.output_bytes, chip.peer_link_gb_per_s),
        after: &node.after,
    });
    for (node, gpu) in
        driver::place(&Vec::from_iter(unplaced), workload.gpus).into_iter().enumerate()
    {
        let place = &workload.tasks[workload.graphs[graph].nodes[node].task].label().place;
        workload.graphs[graph].nodes[node].context =
            Some(workload.context_on(context, gpu, place)?);
    }
    Ok(())
}

/// A kernel is loaded only once it has a GPU, so its own registers and shared memory are not known.
fn expected_cycles(task: &Task, chip: &Chip) -> u64 {
    let duration = task.duration().map(|it| it.cycles(chip.clock_mhz));
    let Task::Launch(launch) = task else { return duration.unwrap_or(0) };
    let (spec, registers) = (&launch.spec, launch.spec.registers.unwrap_or(DEFAULT_REGISTERS));
    let per_sm =
        Occupancy::of(chip, spec.threads_per_block(), registers, spec.shared.into()).blocks_per_sm;
    driver::expected_cycles(duration, [spec.blocks(), per_sm * chip.sms], chip.clock_mhz)
}
