//! Property tests of the units, and the sizes at which units are proved.
//!
//! In a property test, a unit runs beside a plain model of its contract, with its own properties
//! checked.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

pub mod case;
pub mod isolation;
mod lemmas;
mod models;
pub mod proof_size;
mod rig;
mod sizes;
mod solver_driven;
mod trace;
mod unit;

use std::path::{Path, PathBuf};

use warpwright_chip::Chip;
use warpwright_io::InputError;
use warpwright_rtl::policy::{AnyPolicy, Point};

use self::case::Case;
pub use self::rig::{Covers, note};
pub use self::trace::Trace;
use self::unit::Fuzzer;

/// The fuzzer for each of [`warpwright_rtl::UNITS`] but the chip, which takes whole workloads.
const FUZZERS: &[(&str, Fuzzer)] = &[
    ("stream_map", Fuzzer::of::<models::stream_map::Fuzzed>()),
    ("hw_queue", Fuzzer::of::<models::hw_queue::Fuzzed>()),
    ("events", Fuzzer::of::<models::events::Fuzzed>()),
    ("queue_policy", Fuzzer::of::<models::policy_units::Queue>()),
    ("queue_arbiter", Fuzzer::of::<models::queue_arbiter::Fuzzed>()),
    ("engine_arbiter", Fuzzer::of::<models::engine_arbiter::Fuzzed>()),
    ("grid_policy", Fuzzer::of::<models::policy_units::Grid>()),
    ("grid_scheduler", Fuzzer::of::<models::grid_scheduler::Fuzzed>()),
    ("child_scheduler", Fuzzer::of::<models::child_scheduler::Fuzzed>()),
    ("placement_policy", Fuzzer::of::<models::policy_units::Placement>()),
    ("block_dispatcher", Fuzzer::of::<models::block_dispatcher::Fuzzed>()),
    ("cluster_placer", Fuzzer::of::<models::cluster_placer::Fuzzed>()),
    ("cluster_barrier", Fuzzer::of::<models::cluster_barrier::Fuzzed>()),
    ("hw_context", Fuzzer::of::<models::hw_context::Fuzzed>()),
    ("runlist_policy", Fuzzer::of::<models::policy_units::Runlist>()),
    ("runlist", Fuzzer::of::<models::runlist::Fuzzed>()),
    ("front_end", Fuzzer::of::<models::front_end::Fuzzed>()),
    ("warp_table", Fuzzer::of::<models::warp_table::Fuzzed>()),
    ("scoreboard", Fuzzer::of::<models::scoreboard::Fuzzed>()),
    ("async_groups", Fuzzer::of::<models::async_groups::Fuzzed>()),
    ("arbiter", Fuzzer::of::<models::arbiter::Fuzzed>()),
    ("progress_guard", Fuzzer::of::<models::progress_guard::Fuzzed>()),
    ("simt_stack", Fuzzer::of::<models::simt_stack::Fuzzed>()),
    ("convergence", Fuzzer::of::<models::convergence::Fuzzed>()),
    ("partition", Fuzzer::of::<models::partition::Fuzzed>()),
    ("allocator", Fuzzer::of::<models::allocator::Fuzzed>()),
    ("barrier", Fuzzer::of::<models::barrier::Fuzzed>()),
    ("named_barriers", Fuzzer::of::<models::named_barriers::Fuzzed>()),
    ("block_timer", Fuzzer::of::<models::block_timer::Fuzzed>()),
    ("tensor_allocator", Fuzzer::of::<models::tensor_allocator::Fuzzed>()),
    ("lsu_arbiter", Fuzzer::of::<models::lsu_arbiter::Fuzzed>()),
    ("wakeup", Fuzzer::of::<models::wakeup::Fuzzed>()),
    ("preemption", Fuzzer::of::<models::preemption::Fuzzed>()),
    ("preemption_policy", Fuzzer::of::<models::policy_units::Preemption>()),
    ("preemption_control", Fuzzer::of::<models::preemption_control::Fuzzed>()),
    ("throttle", Fuzzer::of::<models::policy_units::Throttling>()),
    ("sm", Fuzzer::of::<models::sm::Fuzzed>()),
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
        (fuzzer_of(unit)?.campaign)(unit, self)
    }
}

fn fuzzer_of(unit: &str) -> Result<&'static Fuzzer, InputError> {
    let known = FUZZERS.iter().find(|it| it.0 == unit).map(|it| &it.1);
    known.ok_or_else(|| InputError::new(format!("`{unit}` takes workloads, and no other stimulus")))
}

/// Runs one case on `unit` of `chip`. It fails as in a campaign, and also if its trace lacks `property`.
pub fn check_unit(
    unit: &str,
    chip: &Chip,
    case: &Case,
    property: &dyn Fn(&Trace) -> bool,
    folder: &Path,
) -> Result<Option<Finding>, InputError> {
    (fuzzer_of(unit)?.case)(unit, chip, case, property, folder)
}

#[test]
fn every_unit_has_a_fuzzer() {
    let units = FUZZERS.iter().map(|fuzzer| fuzzer.0).chain(["chip"]);
    assert_eq!(units.collect::<Vec<_>>(), warpwright_rtl::UNITS);
}
