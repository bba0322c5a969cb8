//! The size at which each unit is proved or mutated, and how deep its bounded checks go.

use warpwright_formal::Options;
use warpwright_hdl::Design;
use warpwright_io::InputError;
use warpwright_rtl::policy::Point;
use warpwright_rtl::{Config, Timing};

use crate::lemmas;

/// Units that connect others, each with the depth of its bounded check on a small instance.
const COMPOSITES: [(&str, usize); 5] =
    [("hw_context", 11), ("front_end", 11), ("partition", 6), ("sm", 8), ("chip", 13)];
const FALLBACK_SLOTS: usize = 4;
const LEAF_DEPTH: usize = 12;
/// Deriving lemmas finds a policy's deeper faults sooner than a bounded check does.
const POLICY_DEPTH: usize = 8;
const LEAF_MUTANT_DEPTH: usize = 4;

/// Each unit that has others inside it, with those.
const PARENTS: [(&str, &str); 10] = [
    ("queue_arbiter", "queue_policy"),
    ("grid_scheduler", "grid_policy"),
    ("block_dispatcher", "placement_policy"),
    ("runlist", "runlist_policy"),
    ("preemption_control", "preemption_policy"),
    (
        "hw_context",
        "stream_map hw_queue events queue_arbiter grid_scheduler child_scheduler block_dispatcher cluster_placer cluster_barrier",
    ),
    ("front_end", "hw_context runlist engine_arbiter"),
    (
        "partition",
        "warp_table scoreboard async_groups arbiter progress_guard simt_stack convergence",
    ),
    (
        "sm",
        "partition allocator barrier named_barriers block_timer tensor_allocator lsu_arbiter wakeup preemption preemption_control throttle",
    ),
    ("chip", "front_end sm"),
];

/// The unit that drives the inputs of `unit`, and so must keep its input rules.
pub fn parent_of(unit: &str) -> Option<&'static str> {
    PARENTS.iter().find(|it| it.1.split(' ').any(|it| it == unit)).map(|it| it.0)
}

pub struct Size {
    pub config: Config,
    /// The cycles that a bounded check covers.
    pub depth: usize,
    pub is_composite: bool,
    pub is_fallback: bool,
    /// The unit is proved together with its instances, by the [lemmas](crate::lemmas) that tie them.
    pub has_lemmas: bool,
}

impl Size {
    /// A unit without instances is proved exactly as the chip has it.
    pub fn for_proof(unit: &str, chip: Config) -> Self {
        match COMPOSITES.iter().find(|(name, _)| *name == unit) {
            Some(&(_, depth)) => {
                let mut config = shrunk(chip, 2);
                // The checks of the units inside cover how streams, queues and kernels interact.
                if ["front_end", "chip"].contains(&unit) {
                    (config.streams, config.queues, config.kernels) = (1, 1, 1);
                    (config.cluster_blocks, config.has_child_scheduler) = (0, false);
                }
                if unit == "chip" {
                    (config.contexts, config.engines[1]) = (1, 0);
                }
                // No lemma describes blocks that drain, or that are dropped and run again.
                let has_lemmas = !(["sm", "chip"].contains(&unit) && config.controls_preemption());
                Self { config, depth, is_composite: true, is_fallback: false, has_lemmas }
            }
            None => {
                let depth = if Self::is_users(unit, &chip) { POLICY_DEPTH } else { LEAF_DEPTH };
                Self {
                    config: chip,
                    depth,
                    is_composite: false,
                    is_fallback: false,
                    has_lemmas: false,
                }
            }
        }
    }

    /// A user's assertions are about the chip as it is, so they are checked at its size where that is
    /// in reach: in any unit but those that have a part for every SM and every stream.
    pub fn for_bound(unit: &str, chip: Config) -> Self {
        match Self::for_proof(unit, chip) {
            size if ["hw_context", "front_end", "chip"].contains(&unit) => size,
            size => Self {
                config: chip,
                depth: size.depth.min(LEAF_MUTANT_DEPTH),
                has_lemmas: false,
                ..size
            },
        }
    }

    /// Whether a user may have written the unit's logic, which then comes with no lemmas.
    pub fn is_users(unit: &str, config: &Config) -> bool {
        Point::of_unit(unit).is_some() || config.replacement_of(unit).is_some()
    }

    /// A smaller size for what cannot be decided at this one, if the unit has one.
    pub fn fallback(&self, unit: &str) -> Option<Self> {
        let (point, mut config) = (Point::of_unit(unit)?, self.config);
        let Config { warps, sms, queues, kernels, contexts, blocks, partitions, .. } = &mut config;
        for count in [warps, sms, queues, kernels, contexts, blocks] {
            *count = FALLBACK_SLOTS.min(*count);
        }
        *partitions = 1;
        (point.slots(&self.config) > FALLBACK_SLOTS).then_some(Self {
            config,
            is_fallback: true,
            ..*self
        })
    }

    /// A size at which a user's assertion can rely on the unit's lemmas at every index, unless this is one.
    pub fn small_for_bound(&self, unit: &str) -> Option<Self> {
        let mut small = Self { is_fallback: true, ..Self::for_proof(unit, self.config) };
        if !small.is_composite {
            (small.config, small.has_lemmas) = (shrunk(self.config, 2), true);
        }
        (small.config != self.config && !Self::is_users(unit, &self.config)).then_some(small)
    }

    /// Mostly three of everything, which shows faults that two hide: wrap-around, and indices out
    /// of range.
    pub fn for_mutation(unit: &str, chip: Config) -> Self {
        match Self::for_proof(unit, chip) {
            // A user's unit has one size.
            size if chip.replacement_of(unit).is_some() => {
                Self { depth: LEAF_MUTANT_DEPTH, ..size }
            }
            // A bounded check may run for each of hundreds of mutants.
            size if size.is_composite => Self { depth: size.depth - 2, has_lemmas: false, ..size },
            size => {
                let mut config = shrunk(chip, 3);
                config.contexts = 3;
                // Each warp has a memory for every bit of an address.
                if unit == "convergence" {
                    config.warps = config.warps.min(2);
                }
                if unit == "lsu_arbiter" {
                    config.partitions = 3;
                }
                if unit == "cluster_placer" {
                    (config.sms, config.sm_groups, config.cluster_blocks) = (7, 2, 4);
                }
                Self { config, depth: LEAF_MUTANT_DEPTH, ..size }
            }
        }
    }

    /// The prover's options for `unit` at this size, except for the time limit.
    pub fn options(&self, unit: &str) -> Options {
        let mut options = Options::default();
        (options.depth, options.instances, options.composes) = (self.depth, false, self.has_lemmas);
        (options.small_values, options.derives_lemmas) =
            (self.is_composite, Self::is_users(unit, &self.config));
        if self.is_composite || options.derives_lemmas {
            options.induction = 1;
        }
        options
    }

    /// `design`, which is the unit at this size, as it is proved.
    pub fn with_lemmas(&self, design: Design) -> Result<Design, InputError> {
        if self.has_lemmas { lemmas::bind(&design, &self.config) } else { Ok(design) }
    }

    pub fn describe(&self, unit: &str) -> String {
        warpwright_chip::hardware::describe(unit, &self.config)
    }
}

/// The chip's policies, with about `few` of everything.
fn shrunk(chip: Config, few: usize) -> Config {
    let mut small = chip;
    small.replacements = Default::default();
    for count in [
        &mut small.contexts,
        &mut small.streams,
        &mut small.queues,
        &mut small.kernels,
        &mut small.sms,
        &mut small.blocks,
        &mut small.warps,
        &mut small.stack_depth,
        &mut small.convergence_barriers,
        &mut small.named_barriers,
        &mut small.groups,
    ] {
        *count = few.min(*count);
    }
    (small.queue_depth, small.scoreboard_entries) = (2 * few - 3, few - 1);
    (small.partitions, small.lanes, small.link_latency) = (chip.partitions.min(2), 2, 1);
    small.engines = std::array::from_fn(|pool| [1, few as u8 - 1].get(pool).copied().unwrap_or(0));
    (small.drain_limit, small.save_bytes_per_cycle) = (2 * few, few);
    (small.burst, small.pipeline_bytes) = (3 * few, 4 * few);
    // Each of these can be the first to run out.
    small.threads = (small.partitions * small.warps * small.lanes).max(4) - 2;
    (small.shared, small.registers) = (4 * few - 6, 4 * few - 6);
    (small.guard_cycles, small.guard_polls) = (2 * few - 2, few - 1);
    (small.tensor_units, small.tensor_unit_bytes) = (2 * few - 2, 2);
    let timing = |latency, interval| Timing { latency, interval };
    small.timings =
        [timing(few - 1, few - 1), timing(1, 1), timing(few, 2), timing(few, 1), timing(1, 1)];
    (small.cluster_blocks, small.sm_groups) = (chip.cluster_blocks.min(few), 1);
    small
}
