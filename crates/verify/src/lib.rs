//! Property tests of the units, and the sizes at which units are proved.
//!
//! In a property test, a unit runs beside a plain model of its contract, with its own properties
//! checked.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

pub mod case;
mod models;
pub mod proof_size;
mod rig;
mod sizes;
mod solver_driven;
mod unit;

use std::path::PathBuf;

use warpwright_chip::Chip;
use warpwright_io::InputError;
use warpwright_rtl::policy::{AnyPolicy, Point};

pub use self::rig::{Covers, note};

type Fuzzer = fn(&'static str, &Campaign) -> Result<Statistics, InputError>;

/// The fuzzer for each of [`warpwright_rtl::UNITS`] but the chip, which takes whole workloads.
const FUZZERS: &[(&str, Fuzzer)] = &[
    ("stream_map", unit::fuzz::<models::stream_map::Fuzzed>),
    ("hw_queue", unit::fuzz::<models::hw_queue::Fuzzed>),
    ("events", unit::fuzz::<models::events::Fuzzed>),
    ("queue_policy", unit::fuzz::<models::policy_units::Queue>),
    ("queue_arbiter", unit::fuzz::<models::queue_arbiter::Fuzzed>),
    ("engine_arbiter", unit::fuzz::<models::engine_arbiter::Fuzzed>),
    ("grid_policy", unit::fuzz::<models::policy_units::Grid>),
    ("grid_scheduler", unit::fuzz::<models::grid_scheduler::Fuzzed>),
    ("child_scheduler", unit::fuzz::<models::child_scheduler::Fuzzed>),
    ("placement_policy", unit::fuzz::<models::policy_units::Placement>),
    ("block_dispatcher", unit::fuzz::<models::block_dispatcher::Fuzzed>),
    ("cluster_placer", unit::fuzz::<models::cluster_placer::Fuzzed>),
    ("cluster_barrier", unit::fuzz::<models::cluster_barrier::Fuzzed>),
    ("hw_context", unit::fuzz::<models::hw_context::Fuzzed>),
    ("runlist_policy", unit::fuzz::<models::policy_units::Runlist>),
    ("runlist", unit::fuzz::<models::runlist::Fuzzed>),
    ("front_end", unit::fuzz::<models::front_end::Fuzzed>),
    ("warp_table", unit::fuzz::<models::warp_table::Fuzzed>),
    ("scoreboard", unit::fuzz::<models::scoreboard::Fuzzed>),
    ("async_groups", unit::fuzz::<models::async_groups::Fuzzed>),
    ("arbiter", unit::fuzz::<models::arbiter::Fuzzed>),
    ("progress_guard", unit::fuzz::<models::progress_guard::Fuzzed>),
    ("simt_stack", unit::fuzz::<models::simt_stack::Fuzzed>),
    ("convergence", unit::fuzz::<models::convergence::Fuzzed>),
    ("partition", unit::fuzz::<models::partition::Fuzzed>),
    ("allocator", unit::fuzz::<models::allocator::Fuzzed>),
    ("barrier", unit::fuzz::<models::barrier::Fuzzed>),
    ("named_barriers", unit::fuzz::<models::named_barriers::Fuzzed>),
    ("block_timer", unit::fuzz::<models::block_timer::Fuzzed>),
    ("tensor_allocator", unit::fuzz::<models::tensor_allocator::Fuzzed>),
    ("lsu_arbiter", unit::fuzz::<models::lsu_arbiter::Fuzzed>),
    ("wakeup", unit::fuzz::<models::wakeup::Fuzzed>),
    ("preemption", unit::fuzz::<models::preemption::Fuzzed>),
    ("preemption_policy", unit::fuzz::<models::policy_units::Preemption>),
    ("preemption_control", unit::fuzz::<models::preemption_control::Fuzzed>),
    ("throttle", unit::fuzz::<models::policy_units::Throttling>),
    ("sm", unit::fuzz::<models::sm::Fuzzed>),
];

/// What to fuzz with. The same campaign always runs the same cases.
pub struct Campaign {
    /// The chip whose own size is fuzzed, besides the small sizes.
    pub chip: Chip,
    /// The policies to fuzz with; at least one for each point.
    pub policies: Vec<AnyPolicy>,
    pub seed: u64,
    /// Cases for each size and policy. A larger count begins with the same cases.
    pub cases: usize,
    /// Where a failure leaves its files.
    pub folder: PathBuf,
}

/// What ran for one unit.
pub struct Statistics {
    pub unit: &'static str,
    pub sizes: Vec<String>,
    pub cases: usize,
    pub cycles: u64,
    pub covers: Covers,
    /// Whether each property has applied, and each state of a state machine has been reached.
    pub properties: Covers,
    pub states: Covers,
    /// The failure that ended the unit's run.
    pub finding: Option<Finding>,
}

/// A failure, shrunk.
pub struct Finding {
    /// The hardware that failed, such as "at size 3 with gto".
    pub place: String,
    /// Counted from zero.
    pub case_number: usize,
    pub cause: String,
    /// The shrunk case, as readable text.
    pub story: String,
    /// A GTKWave save file, unless the run never started.
    pub waveform: Option<PathBuf>,
    /// The workload and options with which `warpwright run` repeats the failure, if it can.
    pub rerun: Option<(PathBuf, String)>,
}

impl Statistics {
    pub fn new(unit: &'static str) -> Self {
        let (covers, properties, states) = Default::default();
        Self {
            unit,
            sizes: Vec::new(),
            cases: 0,
            cycles: 0,
            covers,
            properties,
            states,
            finding: None,
        }
    }
}

impl Campaign {
    pub fn policies_at(&self, point: Point) -> impl Iterator<Item = AnyPolicy> + Clone {
        self.policies.iter().copied().filter(move |it| it.point() == point)
    }

    /// The same campaign, with no other policy at the point of `policy`.
    pub fn with_only(mut self, policy: AnyPolicy) -> Self {
        self.policies.retain(|it| it.point() != policy.point());
        self.policies.push(policy);
        self
    }

    pub fn fuzz_unit(&self, unit: &'static str) -> Result<Statistics, InputError> {
        if self.chip.verilog.units.iter().any(|it| it.0.name() == unit) {
            return solver_driven::fuzz(unit, self);
        }
        let fuzzer = FUZZERS.iter().find(|(name, _)| *name == unit);
        fuzzer.ok_or_else(|| InputError::new(format!("`{unit}` has no fuzzer")))?.1(unit, self)
    }
}

#[test]
fn every_unit_has_a_fuzzer() {
    let units = FUZZERS.iter().map(|fuzzer| fuzzer.0).chain(["chip"]);
    assert_eq!(units.collect::<Vec<_>>(), warpwright_rtl::UNITS);
}
