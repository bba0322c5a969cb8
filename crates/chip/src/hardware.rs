//! From a chip file's keys to the parameters of the netlist.

use warpwright_hdl::{BuildErrors, Design};
use warpwright_io::InputError;
use warpwright_isa::Feature;
use warpwright_isa::runtime::DEVICE_LAUNCH_CAPABILITY;
use warpwright_isa::tensor_memory::{TENSOR_UNIT_BYTES, TENSOR_UNITS};
use warpwright_rtl::policy::Point;
use warpwright_rtl::{Config, MAX_POOLS, Timing, UNITS};

use warpwright_yosys::Undefined;

use crate::{Chip, WARP_SIZE, policies, properties, units};

/// The registers of a warp whose threads have 32 each.
const BURST_BYTES: usize = 4096;
const NAMED_BARRIERS: usize = 16;
/// The most asynchronous groups that a six-bit counter holds.
const GROUPS: usize = 63;
/// A period of the progress guard. In a kernel that does not poll, a warp rarely waits this long.
const GUARD_CYCLES: usize = 1 << 20;
const GUARD_POLLS: usize = 64;
/// Days of any chip's time, which a timer can still hold.
const MAX_DRAIN_CYCLES: u64 = 1 << 50;

/// The unit of this name. A point's name stands for its policy's unit, unless a unit has that name.
pub fn unit(name: &str) -> Result<&'static str, InputError> {
    let known = UNITS.iter().copied();
    let of_point = Point::ALL.into_iter().find(|it| it.name() == name).map(Point::unit);
    known.clone().find(|&unit| unit == name).or(of_point).ok_or_else(|| {
        let error = InputError::unknown("unit", name, known);
        let has_it = |&point: &Point| policies::all(point).any(|it| it.name() == name);
        match Point::ALL.into_iter().find(has_it).or(name.contains('.').then_some(Point::Warp)) {
            Some(Point::Warp) => error.help(format!("for an arbiter, write `--arbiter {name}`")),
            Some(point) => {
                error.help(format!("for a policy, write `--policy {}={name}`", point.name()))
            }
            None => error,
        }
    })
}

/// The netlist of one of [`UNITS`].
pub fn design(unit: &str, config: Config) -> Result<Design, InputError> {
    let built = warpwright_rtl::design(unit, config).expect("the unit's name was checked");
    built.map_err(unbuildable)
}

/// As [`design`], with the user's assertions.
pub fn checked_design(chip: &Chip, unit: &str, config: Config) -> Result<Design, InputError> {
    properties::bind(chip, design(unit, config)?, properties::Assumptions::Checked)
}

pub fn unbuildable(errors: BuildErrors) -> InputError {
    InputError::new(format!("the hardware does not build:\n{errors}"))
}

/// As [`config`], but for a prover: a value that a policy leaves undefined may be anything.
pub fn for_proof(chip: &Chip) -> Result<Config, InputError> {
    let mut config = sizes(chip);
    for point in Point::ALL {
        policies::for_proof(chip, point)?.install(&mut config);
    }
    units::install(chip, &mut config, Undefined::Free)?;
    Ok(config)
}

fn engines(chip: &Chip) -> [u8; MAX_POOLS] {
    let pools = chip.pools();
    std::array::from_fn(|i| pools.get(i).map_or(0, |pool| pool.count as u8))
}

/// The hardware of a MIG instance that sees `instance` of a chip whose hardware is `whole`.
pub fn for_instance(mut whole: Config, instance: &Chip) -> Config {
    (whole.sms, whole.sm_groups) = (instance.sms as usize, instance.sm_groups as usize);
    whole.engines = engines(instance);
    whole
}

/// The hardware queues that the driver opens for `processes` which share a hardware context.
pub fn open_queues(chip: &Chip, processes: usize) -> usize {
    (chip.queues as usize * processes).min(chip.mps_queues as usize).max(chip.queues as usize)
}

/// The hardware for `chip`. Every command that runs, proves, exports or synthesises starts here.
pub fn config(chip: &Chip) -> Result<Config, InputError> {
    let mut config = with_built_in_units(chip)?;
    units::install(chip, &mut config, Undefined::Zero)?;
    Ok(config)
}

pub(crate) fn with_built_in_units(chip: &Chip) -> Result<Config, InputError> {
    let mut config = sizes(chip);
    for point in Point::ALL {
        policies::of(chip, point)?.install(&mut config);
    }
    Ok(config)
}

/// The hardware for `chip`, with the default policies.
pub fn sizes(chip: &Chip) -> Config {
    let timing = |latency: u32, interval: u32| Timing {
        latency: latency as usize,
        interval: interval as usize,
    };

    let mut config = Config::default();
    config.contexts = chip.contexts as usize;
    config.streams = chip.streams as usize;
    config.queues = open_queues(chip, chip.mps_clients as usize);
    config.queue_depth = chip.queue_depth as usize;
    config.engines = engines(chip);
    config.granularity = chip.preemption;
    config.migrates = chip.migrate;
    config.burst = BURST_BYTES;
    config.pipeline_bytes = chip.graphics_state_bytes as usize;
    config.kernels = chip.concurrent_kernels as usize;
    config.has_child_scheduler = chip.compute_capability >= DEVICE_LAUNCH_CAPABILITY.into();
    config.passing = chip.kernel_passing;
    config.sms = chip.sms as usize;
    config.link_latency = chip.link_latency.into();
    config.blocks = chip.blocks_per_sm as usize;
    config.threads = chip.threads_per_sm as usize;
    config.shared = chip.shared_per_sm as usize;
    config.has_tensor_memory = chip.features.has(Feature::Tcgen05);
    (config.tensor_units, config.tensor_unit_bytes) = (TENSOR_UNITS, TENSOR_UNIT_BYTES);
    config.partitions = chip.partitions as usize;
    config.warps = (chip.warps_per_sm / chip.partitions) as usize;
    config.registers = (chip.registers_per_sm / chip.partitions) as usize;
    config.lanes = WARP_SIZE as usize;
    config.stack_depth = chip.stack_depth as usize;
    config.reconvergence = chip.reconvergence;
    config.convergence_barriers = chip.convergence_barriers as usize;
    (config.named_barriers, config.groups) = (NAMED_BARRIERS, GROUPS);
    config.dual_issue = chip.dual_issue;
    config.sm_groups = chip.sm_groups as usize;
    config.cluster_blocks =
        if chip.features.has(Feature::Clusters) { chip.cluster_blocks as usize } else { 0 };
    config.scoreboard_entries = (chip.registers_per_thread as usize).next_multiple_of(64);
    config.timings = [
        timing(chip.int_latency, chip.int_interval),
        timing(chip.fp32_latency, chip.fp32_interval),
        timing(chip.fp64_latency, chip.fp64_interval),
        timing(chip.sfu_latency, chip.sfu_interval),
        timing(chip.tensor_latency, chip.tensor_step()),
    ];
    config.progress_guard = chip.progress_guard;
    (config.guard_cycles, config.guard_polls) = (GUARD_CYCLES, GUARD_POLLS);
    config.drain_limit =
        chip.drain_limit.cycles(chip.clock_mhz).clamp(1, MAX_DRAIN_CYCLES) as usize;
    let per_cycle = 1000 * u64::from(chip.dram_gb_per_s) / u64::from(chip.clock_mhz * chip.sms);
    config.save_bytes_per_cycle = per_cycle.max(1) as usize;
    config
}

/// The parameters of `config` that matter to `unit`, as text.
pub fn describe(unit: &str, config: &Config) -> String {
    if let Some(replacement) = config.replacement_of(unit) {
        let mut built_in = *config;
        built_in.replacements = Default::default();
        let size = describe(unit, &built_in);
        let of_policy = format!(", {}", config.placement.name());
        return format!("{}, {}", size.trim_end_matches(&of_policy), replacement.name());
    }
    let Config { queues, queue_depth, sms, blocks, partitions, warps, lanes, .. } = *config;
    let Config { stack_depth, scoreboard_entries: entries, arbiter, .. } = *config;
    let Config { streams, kernels, passing, contexts, granularity, .. } = *config;
    let granularity = format!("{granularity:?}").to_lowercase();
    let engines = config.pool_of_each_engine().count();
    let placement = config.placement.name();
    let (arbiter, sm) = (arbiter.name(), format!("{blocks} blocks, {partitions} x {warps} warps"));
    match unit {
        "preemption_control" => format!("{blocks} blocks, {contexts} contexts"),
        _ if let Some(point) = Point::of_unit(unit).filter(|&it| it != Point::Warp) => {
            format!("{} {}, {}", point.slots(config), point.noun(), point.of(config).name())
        }
        "hw_queue" => format!("{queues} queues of {queue_depth}"),
        "stream_map" | "events" => format!("{streams} streams, {queues} queues"),
        "queue_arbiter" => format!("{queues} queues"),
        "engine_arbiter" => format!("{engines} engines in {} pools", config.pools()),
        "grid_scheduler" if passing => format!("{kernels} kernels, passing"),
        "grid_scheduler" => format!("{kernels} kernels"),
        "child_scheduler" => format!("{streams} streams, {kernels} kernels"),
        "block_dispatcher" => format!("{sms} SMs of {sm}, {placement}"),
        "runlist" => format!("{contexts} contexts, {sms} SMs, by {granularity}"),
        "front_end" => format!("{contexts} contexts, {sms} SMs of {blocks} blocks"),
        "hw_context" => {
            format!("{streams} streams, {queues} queues, {sms} SMs of {blocks} blocks")
        }
        "cluster_placer" => format!(
            "{sms} SMs in {} groups, {} blocks",
            config.groups_of_sms().count(),
            config.cluster_blocks
        ),
        "cluster_barrier" => format!("{} clusters", sms * blocks),
        "lsu_arbiter" => format!("{partitions} partitions"),
        "wakeup" => format!("{partitions} x {warps} warps"),
        "progress_guard" => format!("{warps} warps, periods of {} cycles", config.guard_cycles),
        "warp_table" => format!("{warps} warps"),
        "async_groups" => format!("{warps} warps, {} groups", config.groups),
        "scoreboard" if config.dual_issue => {
            format!("{warps} warps, {entries} entries, dual issue")
        }
        "scoreboard" => format!("{warps} warps, {entries} entries"),
        "arbiter" => format!("{warps} warps, {arbiter}"),
        "simt_stack" => format!("{warps} warps of {lanes} lanes, depth {stack_depth}"),
        "convergence" => {
            format!("{warps} warps of {lanes} lanes, {} barriers", config.convergence_barriers)
        }
        "named_barriers" => format!("{sm}, {} barriers", config.named_barriers),
        "tensor_allocator" => format!("{sm}, {} units", config.tensor_units),
        "partition" => format!("{warps} warps of {lanes} lanes, {arbiter}"),
        "barrier" | "block_timer" => format!("{blocks} blocks"),
        "chip" => format!("{sms} SMs of {sm}"),
        _ => sm,
    }
}
