//! The size at which each unit is proved or mutated, and how deep its bounded checks go.

use warpwright_rtl::{Config, Placement, Timing};

/// Units that join others. Their properties are checked on a small one, for a number of cycles.
const COMPOSITES: [(&str, usize); 5] =
    [("hw_context", 11), ("front_end", 11), ("partition", 6), ("sm", 8), ("chip", 13)];
const PROVED_CONTEXTS: usize = 8;
const LEAF_DEPTH: usize = 12;
const LEAF_MUTANT_DEPTH: usize = 4;

pub struct Size {
    pub config: Config,
    /// The cycles that a bounded check covers.
    pub depth: usize,
    pub is_composite: bool,
}

impl Size {
    /// A unit without instances is proved at the chip's own size.
    pub fn for_proof(unit: &str, chip: Config) -> Self {
        match COMPOSITES.iter().find(|(name, _)| *name == unit) {
            Some(&(_, depth)) => {
                let mut config = shrunk(chip, 2);
                // The checks of the units inside cover how these meet.
                if ["front_end", "chip"].contains(&unit) {
                    (config.streams, config.queues, config.kernels, config.masks) = (1, 1, 1, 0);
                }
                if unit == "chip" {
                    (config.contexts, config.engines[1]) = (1, 0);
                }
                Self { config, depth, is_composite: true }
            }
            None => {
                let mut config = chip;
                config.contexts = PROVED_CONTEXTS;
                Self { config, depth: LEAF_DEPTH, is_composite: false }
            }
        }
    }

    /// Three of a thing show faults that two hide: in wrapping, and in indices out of range.
    pub fn for_mutation(unit: &str, chip: Config) -> Self {
        match Self::for_proof(unit, chip) {
            // A bounded check may run for each of hundreds of mutants.
            size if size.is_composite => Self { depth: size.depth - 2, ..size },
            size => {
                let mut config = shrunk(chip, 3);
                config.contexts = 3;
                Self { config, depth: LEAF_MUTANT_DEPTH, ..size }
            }
        }
    }

    /// What matters of it to `unit`.
    pub fn describe(&self, unit: &str) -> String {
        let Config { queues, queue_depth, sms, blocks, partitions, warps, lanes, .. } = self.config;
        let Config { stack_depth, scoreboard_entries: entries, arbiter, .. } = self.config;
        let Config { streams, kernels, passing, contexts, granularity, .. } = self.config;
        let granularity = format!("{granularity:?}").to_lowercase();
        let engines = self.config.pool_of_each_engine().count();
        let placement =
            if self.config.placement == Placement::MostRoom { "most_room" } else { "round_robin" };
        let (arbiter, sm) =
            (arbiter.name(), format!("{blocks} blocks, {partitions} x {warps} warps"));
        match unit {
            "hw_queue" => format!("{queues} queues of {queue_depth}"),
            "stream_map" | "events" => format!("{streams} streams, {queues} queues"),
            "queue_arbiter" => format!("{queues} queues"),
            "engine_arbiter" => format!("{engines} engines in {} pools", self.config.pools()),
            "grid_scheduler" if passing => format!("{kernels} kernels, passing"),
            "grid_scheduler" => format!("{kernels} kernels"),
            "block_dispatcher" => format!("{sms} SMs of {sm}, {placement}"),
            "runlist" => format!("{contexts} contexts, {sms} SMs, by {granularity}"),
            "front_end" => format!("{contexts} contexts, {sms} SMs of {blocks} blocks"),
            "hw_context" => {
                format!("{streams} streams, {queues} queues, {sms} SMs of {blocks} blocks")
            }
            "warp_table" => format!("{warps} warps"),
            "scoreboard" => format!("{warps} warps, {entries} entries"),
            "arbiter" => format!("{warps} warps, {arbiter}"),
            "simt_stack" => format!("{warps} warps of {lanes} lanes, depth {stack_depth}"),
            "partition" => format!("{warps} warps of {lanes} lanes, {arbiter}"),
            "barrier" | "block_timer" => format!("{blocks} blocks"),
            "chip" => format!("{sms} SMs of {sm}"),
            _ => sm,
        }
    }
}

/// The chip's policies, with about `few` of everything.
fn shrunk(chip: Config, few: usize) -> Config {
    let mut small = chip;
    for count in [
        &mut small.streams,
        &mut small.queues,
        &mut small.kernels,
        &mut small.sms,
        &mut small.blocks,
        &mut small.warps,
        &mut small.stack_depth,
    ] {
        *count = few.min(*count);
    }
    (small.queue_depth, small.scoreboard_entries) = (2 * few - 3, few - 1);
    (small.partitions, small.lanes, small.link_latency) = (chip.partitions.min(2), 2, 1);
    small.engines = std::array::from_fn(|pool| [1, few as u8 - 1].get(pool).copied().unwrap_or(0));
    (small.masks, small.burst, small.pipeline_bytes) = (chip.masks.min(few - 1), 3 * few, 4 * few);
    // Each of these can be the first to run out.
    small.threads = (small.partitions * small.warps * small.lanes).max(4) - 2;
    (small.shared, small.registers) = (4 * few - 6, 4 * few - 6);
    let timing = |latency, interval| Timing { latency, interval };
    small.timings = [timing(few - 1, few - 1), timing(1, 1), timing(few, 2), timing(few, 1)];
    small
}
