//! A chip's configuration: its keys, their ranges, and the rules between them.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

mod direction;
mod engines;
mod features;
mod file;
pub mod hardware;
mod mig;
pub mod occupancy;
pub mod policies;
pub mod policy_name;
pub mod properties;
mod setting;
mod spelling;
#[cfg(test)]
mod tests;
pub mod units;
pub mod verilog_notes;

use std::path::Path;
use std::time::Duration;

pub use direction::Direction;
pub use engines::Pool;
pub use features::Features;
pub use mig::{MEMORY_SLICES, Profile, place};
pub use policy_name::{PolicyChoice, PolicyName};
pub use setting::Setting;
use warpwright_rtl::policy::{BuiltIn, Point};
use warpwright_rtl::{Granularity, Reconvergence};
pub use warpwright_yosys::VerilogOptions;

use self::policy_name::key;
use self::spelling::Spelling;
use warpwright_io::InputError;
use warpwright_io::time::Time;
use warpwright_io::toml_item::{Item, Keys, Value};

pub const WARP_SIZE: u32 = warpwright_isa::LANES as u32;
pub const GRANULARITIES: [(&str, Granularity); 3] = [
    ("kernel", Granularity::Kernel),
    ("block", Granularity::Block),
    ("instruction", Granularity::Instruction),
];
pub const RECONVERGENCES: [(&str, Reconvergence); 2] =
    [("stack", Reconvergence::Stack), ("independent", Reconvergence::Independent)];
pub const LOWERINGS: [(&str, Lowering); 2] = [("ptxas", Lowering::Ptxas), ("none", Lowering::None)];
/// The default timeout of the Windows GPU watchdog.
const USUAL_WATCHDOG: Duration = Duration::from_secs(2);
const USUAL_DRAIN_LIMIT: Duration = Duration::from_millis(1);
const MAX_WARPS_PER_PARTITION: u32 = 64;
const MAX_SM_STORAGE: u32 = 1 << 24;
const MIN_CACHE_BYTES: u32 = 1 << 10;
const MAX_LATENCY: u32 = 10_000;

/// What is done to PTX before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lowering {
    /// The changes that ptxas would make.
    Ptxas,
    None,
}

/// Declares each key once: its field, its type, how it is read, and any default.
macro_rules! chip_keys {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $read:ident($($range:expr)?) $(or $default:expr)?,)*) => {
        /// One field for each key of a chip file. Latencies and intervals are in cycles.
        #[derive(Clone, Debug)]
        pub struct Chip {
            pub name: String,
            /// The policy of each of [`Point::ALL`].
            pub policies: Vec<PolicyName>,
            /// How the policies' Verilog is read. Only the command line sets it.
            pub verilog: VerilogOptions,
            /// The fixed-function engines.
            pub engines: Vec<Pool>,
            pub mig: Vec<Profile>,
            $($(#[$doc])* pub $key: $type,)*
        }

        /// Every key. The first, `extends`, is allowed only in a chip file.
        const KEY_NAMES: &[&str] = &[
            "extends",
            "name",
            key(Point::Warp),
            key(Point::Throttle),
            key(Point::Placement),
            key(Point::Queue),
            key(Point::Grid),
            key(Point::Runlist),
            key(Point::Preemption),
            "engines",
            "mig",
            $(stringify!($key)),*
        ];

        impl Chip {
            fn from_layers(layers: &Layers) -> Result<Self, InputError> {
                Ok(Self {
                    name: layers.last("name").map_or(Ok(&*layers.stem), Item::text)?.to_owned(),
                    policies: (Point::ALL.iter())
                        .map(|&point| PolicyName::read(point, layers.last(key(point))))
                        .collect::<Result<_, _>>()?,
                    verilog: VerilogOptions::default(),
                    engines: engines::read(&layers.items)?,
                    mig: mig::read(layers)?,
                    $($key: match layers.required(stringify!($key)) {
                        $(Err(_) => $default,)?
                        item => item?.$read($($range)?)?,
                    },)*
                })
            }

            /// A chip file with every key but `name`, `arbiter`, and the policies that are not built in.
            pub fn to_toml(&self) -> String {
                let keys = [$(format!("{} = {}\n", stringify!($key), self.$key.spelling())),*];
                let pool = |Pool { name, count }: &Pool| format!("engines.'{name}' = {count}\n");
                let tables = self.engines.iter().map(pool).chain(self.mig.iter().map(Profile::to_toml));
                keys.into_iter().chain(self.built_in_policy_keys()).chain(tables).collect()
            }
        }
    };
}

chip_keys! {
    /// Adds the guard that keeps any warp from starving, whatever the arbiter does.
    progress_guard: bool = boolean() or true,
    /// What a program is told under `exec`: 90 stands for 9.0.
    compute_capability: u32 = integer(10..=999) or 70,
    /// The device memory that a program may allocate under `exec`.
    memory_mib: u32 = integer(1..=1 << 24) or 16_384,
    lowering: Lowering = one_of(&LOWERINGS) or Lowering::Ptxas,
    clock_mhz: u32 = integer(1..=10_000),
    sms: u32 = integer(1..=1024),
    /// Warp schedulers in an SM. Each has an equal share of its warp slots and registers.
    partitions: u32 = integer(1..=8),
    warps_per_sm: u32 = integer(1..=512),
    blocks_per_sm: u32 = integer(1..=32),
    threads_per_sm: u32 = integer(1..=16_384),
    threads_per_block: u32 = integer(1..=1024),
    registers_per_sm: u32 = integer(1..=MAX_SM_STORAGE),
    registers_per_block: u32 = integer(1..=MAX_SM_STORAGE),
    registers_per_thread: u32 = integer(1..=1024),
    /// A warp's registers are rounded up to a multiple of this.
    register_unit: u32 = integer(1..=4096),
    /// A block's warps are rounded up to a multiple of this for the check against
    /// `registers_per_block`, so that a P100 refuses what a four-partition Pascal could not run.
    register_check_partitions: u32 = integer(1..=8),
    shared_per_sm: u32 = integer(0..=MAX_SM_STORAGE),
    shared_per_block: u32 = integer(0..=MAX_SM_STORAGE),
    /// Bytes of shared memory reserved for every block, besides the block's own.
    shared_reserved: u32 = integer(0..=65_536),
    /// A block's shared memory is rounded up to a multiple of this.
    shared_unit: u32 = integer(1..=65_536),
    /// Hardware contexts under each front end.
    contexts: u32 = integer(2..=64) or 8,
    /// Stream slots of each hardware context.
    streams: u32 = integer(2..=4096) or 256,
    /// The hardware queues that the driver opens for each process.
    queues: u32 = integer(1..=32),
    /// The most hardware queues that MPS clients have together.
    mps_queues: u32 = integer(1..=32) or 32,
    queue_depth: u32 = integer(1..=1024),
    /// Levels of stream priority.
    priorities: u32 = integer(1..=8),
    concurrent_kernels: u32 = integer(1..=128),
    /// A kernel that has no room lets a later one place blocks.
    kernel_passing: bool = boolean(),
    /// Among the SMs with the most room, even-numbered SMs win.
    even_sms_first: bool = boolean(),
    reconvergence: Reconvergence = one_of(&RECONVERGENCES),
    stack_depth: u32 = integer(1..=256),
    /// Convergence barriers per warp, with independent thread scheduling.
    convergence_barriers: u32 = integer(1..=32),
    dual_issue: bool = boolean(),
    features: Features = features(),
    /// Groups of SMs. A cluster lies within one.
    sm_groups: u32 = integer(1..=64),
    /// The most blocks in a cluster.
    cluster_blocks: u32 = integer(1..=16),
    /// The latency from an access to another block's shared memory to its use.
    cluster_latency: u32 = integer(2..=MAX_LATENCY),
    /// The time that an SM takes to set up a new block before its warps get an instruction.
    block_start_latency: u32 = integer(0..=MAX_LATENCY) or 0,
    launch_overhead: Time = time(),
    /// The launch overhead of each graph node after the first.
    graph_overhead: Time = time(),
    /// The time from a kernel's end until work that depends on it may start.
    kernel_gap: Time = time() or Time::ZERO,
    /// The same for a node of a graph.
    graph_kernel_gap: Time = time() or Time::ZERO,
    preemption: Granularity = one_of(&GRANULARITIES),
    time_slice: Time = nonzero_time(),
    /// The fixed part of a context switch.
    switch_overhead: Time = time(),
    /// The longest that a preemption policy may let an SM drain.
    drain_limit: Time = nonzero_time() or USUAL_DRAIN_LIMIT.into(),
    /// The watchdog timeout. Zero turns the watchdog off.
    watchdog: Time = watchdog(),
    /// A restore gives each SM's state to the other SM of its pair.
    migrate: bool = boolean(),
    /// The bytes that each SM saves for a graphics context.
    graphics_state_bytes: u32 = integer(0..=MAX_SM_STORAGE),
    mps_clients: u32 = integer(0..=64),
    copy_engines: u32 = integer(1..=8),
    /// The host link's bandwidth in each direction.
    host_link_gb_per_s: u32 = integer(1..=1_000_000),
    pageable_gb_per_s: u32 = integer(1..=1_000_000),
    /// The bandwidth from one GPU to another.
    peer_link_gb_per_s: u32 = integer(1..=1_000_000) or 12,
    /// The delay from one GPU to another.
    peer_link_ns: u32 = integer(0..=1_000_000) or 2000,
    /// The delay of every link to an SM.
    link_latency: u32 = integer(1..=1024),
    int_latency: u32 = integer(1..=64),
    /// Cycles between warp instructions into one partition's unit; so are the other intervals.
    int_interval: u32 = integer(1..=64),
    fp32_latency: u32 = integer(1..=64),
    fp32_interval: u32 = integer(1..=64),
    fp64_latency: u32 = integer(1..=64),
    fp64_interval: u32 = integer(1..=64),
    sfu_latency: u32 = integer(1..=64),
    sfu_interval: u32 = integer(1..=64),
    /// The latency of a 16 x 8 x 16 matrix product.
    tensor_latency: u32 = integer(1..=64),
    tensor_interval: u32 = integer(1..=64),
    /// The share of that rate which `mma.sync` and `wmma` reach.
    mma_sync_percent: u32 = integer(1..=100) or 100,
    /// The initiation interval of an 8 x 8 x 4 product of doubles.
    tensor_fp64_interval: u32 = integer(1..=64) or 16,
    /// The wait for the next instruction after a taken branch.
    fetch_latency: u32 = integer(1..=64),
    icache_bytes: u32 = integer(MIN_CACHE_BYTES..=MAX_SM_STORAGE),
    /// The load-to-use latency, as are the other memory latencies.
    /// The banks of a partition's register file, each of which supplies one operand in a cycle.
    /// Zero stands for no limit.
    register_banks: u32 = integer(0..=64) or 0,
    shared_latency: u32 = integer(2..=MAX_LATENCY),
    /// Of a fetch that hits in L1.
    texture_latency: u32 = integer(2..=MAX_LATENCY) or 100,
    l1_bytes: u32 = integer(MIN_CACHE_BYTES..=2 * MAX_SM_STORAGE),
    /// Shared memory comes out of `l1_bytes`.
    l1_holds_shared: bool = boolean(),
    /// A store updates a line that L1 holds, and does not drop it.
    l1_keeps_written_lines: bool = boolean() or false,
    l1_latency: u32 = integer(2..=MAX_LATENCY),
    /// The lines that L1 looks up in a cycle.
    l1_tags_per_cycle: u32 = integer(1..=32) or 1,
    /// The sectors that an SM may await from L2. Zero stands for twice its share of what keeps L2
    /// or DRAM busy.
    l1_miss_sectors: u32 = integer(0..=1 << 16) or 0,
    /// A miss fetches all four sectors of its line.
    l1_fetches_whole_lines: bool = boolean() or false,
    /// The most that one SM receives from L2. Zero stands for no limit.
    l1_fill_bytes_per_cycle: u32 = integer(0..=1 << 16) or 0,
    l2_bytes: u32 = integer(MIN_CACHE_BYTES..=1 << 30),
    l2_latency: u32 = integer(2..=MAX_LATENCY),
    /// The latency of a hit in the far one of two partitions, if that is above `l2_latency`.
    l2_far_latency: u32 = integer(0..=MAX_LATENCY) or 0,
    /// Each slice has an equal share of L2, and a DRAM channel.
    l2_slices: u32 = integer(1..=1024) or 1,
    /// The cycles that a slice takes for each of the lanes that update one address.
    atomic_interval: u32 = integer(0..=1024) or 0,
    /// The L2 bandwidth of the whole chip.
    l2_bytes_per_cycle: u32 = integer(1..=1 << 20),
    dram_latency: u32 = integer(2..=MAX_LATENCY),
    /// The data sheet's bandwidth.
    dram_gb_per_s: u32 = integer(1..=1_000_000),
    /// The share of that which a stream of reads reaches, after refresh and error correction.
    dram_available_percent: u32 = integer(1..=100) or 100,
    /// The banks of a channel.
    dram_banks: u32 = integer(1..=256) or 16,
    dram_row_bytes: u32 = integer(128..=1 << 16) or 1024,
    /// The least time from opening one row of a bank to opening the next: tRC.
    dram_row_cycle_ns: u32 = integer(0..=1000) or 0,
    /// The time in which a channel opens at most four rows: tFAW.
    dram_four_rows_ns: u32 = integer(0..=1000) or 0,
    /// The bytes that a channel gathers before it writes them.
    dram_write_batch_bytes: u32 = integer(0..=1 << 20) or 0,
    /// The time that a channel loses by turning from reads to a batch of writes and back.
    dram_turnaround_ns: u32 = integer(0..=1000) or 0,
}

const FILE_KEYS: Keys = Keys::of("chip key", KEY_NAMES);
const SETTING_KEYS: Keys = Keys { valid: KEY_NAMES.split_at(1).1, ..FILE_KEYS };

/// The types of value that only chip keys have.
trait ChipValue {
    fn features(&self) -> Result<Features, InputError>;
    fn watchdog(&self) -> Result<Time, InputError>;
}

impl ChipValue for Item {
    fn features(&self) -> Result<Features, InputError> {
        Features::read(self)
    }

    fn watchdog(&self) -> Result<Time, InputError> {
        match &self.value {
            Value::Boolean(true) => Ok(USUAL_WATCHDOG.into()),
            Value::Boolean(false) => Ok(Time::ZERO),
            Value::Text(text) if &**text == "off" => Ok(Time::ZERO),
            _ => self.time().map_err(|error| error.help("give a time, `true` for 2 s, or `false`")),
        }
    }
}

impl Chip {
    pub const DEFAULT: &str = "h100";

    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        file::BUILTIN.iter().map(|&(name, _)| name)
    }

    /// Reads a built-in chip, or a file relative to `base_dir`. Of the `overrides`, the last wins.
    pub fn load<'a>(
        name_or_path: &str,
        base_dir: &Path,
        overrides: impl IntoIterator<Item = &'a Setting>,
    ) -> Result<Self, InputError> {
        let mut layers = file::read(name_or_path, base_dir)?;
        layers.items.extend(overrides.into_iter().map(|setting| setting.0.clone()));
        SETTING_KEYS.check(&layers.items)?;
        let mut chip = Self::from_layers(&layers)?;
        chip.scale_slices(&layers)?;
        chip.check_rules(&layers)?;
        Ok(chip)
    }

    pub fn policy(&self, point: Point) -> &PolicyName {
        &self.policies[point as usize]
    }

    pub fn policy_mut(&mut self, point: Point) -> &mut PolicyName {
        &mut self.policies[point as usize]
    }

    /// The chip's policies that are not their points' defaults, and its warp arbiter in any case.
    pub fn chosen_policies(&self) -> impl Iterator<Item = PolicyChoice> {
        let choices =
            Point::ALL.map(|point| PolicyChoice { point, name: self.policy(point).name.clone() });
        choices
            .into_iter()
            .filter(|it| it.point == Point::Warp || it.name != PolicyName::default_at(it.point))
    }

    fn built_in_policy_keys(&self) -> impl Iterator<Item = String> {
        let is_built_in =
            |it: &PolicyChoice| BuiltIn::named(it.point, self.policy(it.point).split().0).is_some();
        let others = self.chosen_policies().skip(1).filter(is_built_in);
        others.map(|it| format!("{} = {:?}\n", key(it.point), it.name))
    }

    /// Whether PTX is lowered before it runs.
    pub fn lowers(&self) -> bool {
        self.lowering == Lowering::Ptxas
    }

    /// The delay from one GPU to another, in cycles.
    pub fn peer_latency(&self) -> u64 {
        Time::from(Duration::from_nanos(self.peer_link_ns.into())).cycles(self.clock_mhz)
    }

    /// The cycles that `bytes` take at `gb_per_s`.
    pub fn transfer_cycles(&self, bytes: u64, gb_per_s: u32) -> u64 {
        (bytes * u64::from(self.clock_mhz)).div_ceil(1000 * u64::from(gb_per_s))
    }

    /// A chip that inherits its slices and lowers its DRAM's bandwidth gets fewer channels, as a
    /// smaller GPU has. Slower channels would add to every access's latency.
    fn scale_slices(&mut self, layers: &Layers) -> Result<(), InputError> {
        let first_dram = layers.items.iter().position(|it| &*it.key == "dram_gb_per_s");
        let later = &layers.items[first_dram.expect("the key is required")..];
        if later.iter().all(|it| &*it.key != "l2_slices") {
            let inherited: u32 = later[0].integer(1..=1_000_000)?;
            let scaled = (self.l2_slices * self.dram_gb_per_s).div_ceil(inherited);
            self.l2_slices = self.l2_slices.min(scaled);
        }
        Ok(())
    }

    fn check_rules(&self, layers: &Layers) -> Result<(), InputError> {
        macro_rules! rule {
            ($holds:expr, $a:ident $relation:literal $b:ident) => {
                if !$holds {
                    let keys @ [a, b] = [stringify!($a), stringify!($b)];
                    let (a, b) = (format!("`{a}` ({})", self.$a), format!("`{b}` ({})", self.$b));
                    return Err(layers.blame(&keys, format!("{a} must be {} {b}", $relation)));
                }
            };
        }
        rule!(
            self.warps_per_sm.is_multiple_of(self.partitions),
            warps_per_sm "a multiple of" partitions
        );
        rule!(
            self.warps_per_sm <= MAX_WARPS_PER_PARTITION * self.partitions,
            warps_per_sm "at most 64 times" partitions
        );
        rule!(
            self.registers_per_sm.is_multiple_of(self.partitions),
            registers_per_sm "a multiple of" partitions
        );
        rule!(
            !self.l1_holds_shared || self.l1_bytes >= self.shared_per_sm + MIN_CACHE_BYTES,
            l1_bytes "at least 1024 more, with `l1_holds_shared`, than" shared_per_sm
        );
        rule!(self.link_latency < self.l2_latency, link_latency "less than" l2_latency);
        rule!(self.l1_latency <= self.l2_latency, l1_latency "at most" l2_latency);
        rule!(self.l2_latency <= self.dram_latency, l2_latency "at most" dram_latency);
        Ok(())
    }
}

/// Every setting of a chip in order, from the file that it extends to the command line.
struct Layers {
    /// The chip's name, unless it has a `name` key.
    stem: String,
    items: Vec<Item>,
}

impl Layers {
    fn last(&self, key: &str) -> Option<&Item> {
        self.items.iter().rfind(|item| &*item.key == key)
    }

    fn required(&self, key: &str) -> Result<&Item, InputError> {
        self.last(key).ok_or_else(|| {
            InputError::new(format!("chip `{}` has no `{key}`", self.stem))
                .help("give every key, or start from a built-in chip with `extends = \"h100\"`")
        })
    }

    /// An error at whichever of the conflicting `keys` was set last, the likeliest mistake.
    fn blame(&self, keys: &[&str], message: String) -> InputError {
        let item = self.items.iter().rfind(|item| keys.contains(&&*item.key));
        item.expect("rules are between required keys").place.error(message)
    }
}
