//! The sizes and policies of a chip, from which each unit takes its parameters.

use warpwright_hdl::{Design, Shape};

use crate::arbiter::built_in::Gto;
use crate::front_end::hw_context::grid_policy::OldestOfHighest;
use crate::front_end::hw_context::placement_policy::MostRoom;
use crate::front_end::hw_context::queue_policy::HighestInTurn;
use crate::front_end::runlist_policy::TimeSlices;
use crate::policy::{
    GridPolicy, PlacementPolicy, Point, Policy, PreemptionPolicy, QueuePolicy, RunlistPolicy,
    ThrottlePolicy, Unconstrained,
};
use crate::replacement::{Replaceable, Replacement};
use crate::sm::preemption_policy::{self, Always};
use crate::sm::throttle::{NoThrottle, Throttle};
use crate::{PartitionSize, SmSize};

/// The most kinds of engine that a chip can have.
pub const MAX_POOLS: usize = 16;

/// The preemption granularity: the points at which a context can be made to give up the SMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Granularity {
    /// When the context's running kernels have ended.
    Kernel,
    /// When the context's resident blocks have ended.
    Block,
    /// Between any two instructions.
    Instruction,
}

/// How the lanes of a warp reconverge after a divergent branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reconvergence {
    /// A SIMT stack, as before Volta.
    Stack,
    /// Independent thread scheduling.
    Independent,
}

/// A pipelined execution unit of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Cycles from an instruction's issue to the first issue that can use its result. At least 1.
    pub latency: usize,
    /// The initiation interval: cycles between two issues to the unit. At least 1.
    pub interval: usize,
}

/// The sizes and policies of a chip. The default is a very small one, for tests.
#[derive(Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Contexts that are time-sliced on the SMs, at most 64.
    pub contexts: usize,
    /// The points at which a context can be preempted.
    pub granularity: Granularity,
    /// A restore gives each SM's state to the other SM of its pair.
    pub migrates: bool,
    /// The most bytes of an SM's state that a save or restore moves in one memory request.
    pub burst: usize,
    /// Bytes of pipeline state that each SM saves for a graphics context.
    pub pipeline_bytes: usize,
    /// Stream slots of each context: the streams that can have commands in the hardware at once.
    pub streams: usize,
    /// Hardware queues of each context.
    pub queues: usize,
    /// Commands that each queue holds, and jobs that can wait for each pool.
    pub queue_depth: usize,
    /// The number of engines in each pool, then zeros. There is at least one pool.
    pub engines: [u8; MAX_POOLS],
    /// Kernels that can be resident in a grid scheduler together.
    pub kernels: usize,
    /// Kernels can launch kernels, so each context has a child scheduler.
    pub has_child_scheduler: bool,
    /// A later kernel may bypass one that has no room, and place blocks first.
    pub passing: bool,
    /// SMs under one front end.
    pub sms: usize,
    /// Groups of SMs. All the blocks of a cluster go to one group.
    pub sm_groups: usize,
    /// The most blocks in a cluster. With zero there is no cluster placer.
    pub cluster_blocks: usize,
    /// Cycles that each link to or from an SM takes.
    pub link_latency: u64,
    /// Block slots in an SM, at most 32.
    pub blocks: usize,
    /// Threads that an SM holds.
    pub threads: usize,
    /// Bytes of shared memory in an SM.
    pub shared: usize,
    /// An SM has tensor memory, and an allocator for it.
    pub has_tensor_memory: bool,
    /// The allocation units (groups of columns) in an SM's tensor memory, at least one.
    pub tensor_units: usize,
    /// Bytes in each allocation unit of tensor memory.
    pub tensor_unit_bytes: usize,
    /// Partitions in an SM, each with a scheduler of its own.
    pub partitions: usize,
    /// Warp slots in a partition.
    pub warps: usize,
    /// 32-bit registers in a partition.
    pub registers: usize,
    /// Threads in a warp: a power of two.
    pub lanes: usize,
    /// Which unit handles divergence, and so chooses a warp's active lanes.
    pub reconvergence: Reconvergence,
    /// Entries in a warp's SIMT stack, not counting its running path.
    pub stack_depth: usize,
    /// Convergence barriers of a warp, with independent thread scheduling.
    pub convergence_barriers: usize,
    /// Named barriers of a block, at most 16.
    pub named_barriers: usize,
    /// Asynchronous groups of one kind that a warp can have pending, at most 255.
    pub groups: usize,
    /// A warp can issue two instructions in a cycle.
    pub dual_issue: bool,
    /// Registers and predicates that the scoreboard tells apart in a warp.
    pub scoreboard_entries: usize,
    /// The timing of each of [`Unit::PIPELINED`](crate::isa::Unit::PIPELINED).
    pub timings: [Timing; 5],
    /// The policy that chooses which warp issues.
    pub arbiter: &'static dyn Policy,
    /// The policy that limits an SM's blocks, and the warps that may issue or load.
    pub throttle: &'static dyn ThrottlePolicy,
    /// The policy that chooses which SM gets the next block.
    pub placement: &'static dyn PlacementPolicy,
    /// The policy that chooses which hardware queue's head goes.
    pub queue_policy: &'static dyn QueuePolicy,
    /// The policy that chooses which kernel's blocks are placed.
    pub grid_policy: &'static dyn GridPolicy,
    /// The policy that chooses which context has the SMs.
    pub runlist_policy: &'static dyn RunlistPolicy,
    /// The policy that chooses how an SM is preempted.
    pub preemption_policy: &'static dyn PreemptionPolicy,
    /// For each of [`Replaceable::ALL`]: the logic that stands
    /// in for it, if any.
    pub replacements: [Option<&'static dyn Replacement>; 5],
    /// The most cycles for which the preemption policy may let an SM drain. At least 1.
    pub drain_limit: usize,
    /// The bytes that an SM saves in a cycle while all of them save, for that policy's estimates.
    pub save_bytes_per_cycle: usize,
    /// Each arbiter also claims [exactly-once fairness](crate::policy::FAIRNESS), for a prover.
    pub states_fairness: bool,
    /// Each partition has a [progress guard](crate::sm::partition::progress_guard).
    pub progress_guard: bool,
    /// Cycles in one period of the progress guard. At least 1.
    pub guard_cycles: usize,
    /// Iterations of polling loops that also end a period of the progress guard. At least 1.
    pub guard_polls: usize,
}

impl Default for Config {
    fn default() -> Self {
        let timing = |latency, interval| Timing { latency, interval };
        Self {
            contexts: 2,
            granularity: Granularity::Instruction,
            migrates: false,
            burst: 64,
            pipeline_bytes: 100,
            streams: 4,
            queues: 2,
            queue_depth: 2,
            engines: std::array::from_fn(|pool| (pool < 2).into()),
            kernels: 4,
            has_child_scheduler: false,
            passing: false,
            sms: 2,
            sm_groups: 1,
            cluster_blocks: 0,
            link_latency: 2,
            blocks: 4,
            threads: 32,
            shared: 100,
            has_tensor_memory: false,
            tensor_units: 4,
            tensor_unit_bytes: 16,
            partitions: 2,
            warps: 4,
            registers: 100,
            lanes: 4,
            reconvergence: Reconvergence::Stack,
            stack_depth: 4,
            convergence_barriers: 3,
            named_barriers: 2,
            groups: 3,
            dual_issue: false,
            scoreboard_entries: 4,
            timings: [timing(2, 1), timing(3, 1), timing(4, 4), timing(5, 2), timing(3, 2)],
            arbiter: &Gto,
            throttle: &NoThrottle,
            placement: &MostRoom { evens_first: false },
            queue_policy: &HighestInTurn,
            grid_policy: &OldestOfHighest,
            runlist_policy: &TimeSlices,
            preemption_policy: &Always::Save,
            replacements: [None; 5],
            drain_limit: 20,
            save_bytes_per_cycle: 8,
            states_fairness: false,
            progress_guard: true,
            guard_cycles: 64,
            guard_polls: 4,
        }
    }
}

impl Config {
    /// How many pools of engines there are.
    pub fn pools(&self) -> usize {
        self.engines.iter().take_while(|&&count| count > 0).count()
    }

    /// The pool of each engine, in order. Engines are numbered pool by pool.
    pub fn pool_of_each_engine(&self) -> impl Iterator<Item = usize> {
        (0..self.pools()).flat_map(|pool| std::iter::repeat_n(pool, self.engines[pool].into()))
    }

    /// The stream slots that a grid scheduler tells apart: the host's, and then those of children.
    pub fn kernel_streams(&self) -> usize {
        self.streams + if self.has_child_scheduler { self.kernels } else { 0 }
    }

    /// The SMs of each group. Groups are as equal as whole pairs of SMs allow.
    pub fn groups_of_sms(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let pairs = self.sms.div_ceil(2);
        let groups = self.sm_groups.min(pairs);
        let first = move |group: usize| self.sms.min(2 * (group * pairs / groups));
        (0..groups).map(move |group| first(group)..first(group + 1))
    }

    /// The most warp context entries that a save takes from a warp, besides the warp's own.
    pub fn entries_per_warp(&self) -> usize {
        match self.reconvergence {
            Reconvergence::Stack => self.stack_depth,
            Reconvergence::Independent => self.convergence_barriers + self.lanes - 1,
        }
    }

    /// How many sizes of tensor memory a warp can request. Each is a power of two of units.
    pub fn tensor_sizes(&self) -> usize {
        self.tensor_units.ilog2() as usize + 1
    }

    /// The logic that stands in for the unit of this name, if any.
    pub fn replacement_of(&self, unit: &str) -> Option<&'static dyn Replacement> {
        self.replacements[Replaceable::named(unit)? as usize]
    }

    /// Whether none of `units` is replaced, so that properties may rely on their timing.
    pub(crate) fn has_built_in(&self, units: &[Replaceable]) -> bool {
        units.iter().all(|&it| self.replacements[it as usize].is_none())
    }

    /// The same hardware for a proof of `unit`, with each policy replaced by its contract. A policy's
    /// own unit keeps it. No throttle or preemption control is added where the chip has none.
    pub fn with_any_policies(mut self, unit: &str) -> Self {
        let is_there = |point| match point {
            Point::Throttle => Throttle::ports(&self).is_some(),
            Point::Preemption => self.controls_preemption() || unit == "preemption_control",
            _ => true,
        };
        let points = Point::ALL.into_iter().filter(|&it| is_there(it) && it.unit() != unit);
        for point in points.collect::<Vec<_>>() {
            point.policy(&Unconstrained).install(&mut self);
        }
        self
    }

    fn throttle_sets(&self, limits: &[&str]) -> bool {
        Throttle::ports(self).is_some_and(|it| limits.iter().any(|name| it.outputs.has(name)))
    }

    /// Whether the throttle sets any limit on an SM's blocks.
    pub(crate) fn limits_blocks(&self) -> bool {
        self.throttle_sets(&["block_limit", "kernel_limit", "kernel_share"])
    }

    /// Whether the throttle sets limits on each kernel's blocks.
    pub(crate) fn limits_kernels(&self) -> bool {
        self.throttle_sets(&["kernel_limit", "kernel_share"])
    }

    /// Whether the preemption policy can do anything but save.
    pub fn controls_preemption(&self) -> bool {
        !Design::ports_of(preemption_policy::Unit::new(self)).outputs.is_empty()
    }

    pub(crate) fn sm_size(&self) -> SmSize {
        let Self { blocks, threads, shared, partitions, warps, registers, lanes, .. } = *self;
        SmSize { blocks, threads, shared, partitions, warps, registers, lanes }
    }

    pub(crate) fn partition_size(&self) -> PartitionSize {
        self.sm_size().partition()
    }

    pub(crate) fn pool(&self) -> Shape {
        Shape::below(self.pools())
    }

    pub(crate) fn stream(&self) -> Shape {
        Shape::below(self.streams)
    }
}
