//! Runs a plan: gives its calls to the driver, and keeps what comes back for the report.

mod checking;
mod children;
pub mod diverge;
mod ending;
mod looping;
mod outcome;
mod record;
mod timing;
mod waves;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use checking::{PropertyCoverage, WatchedProperty};
pub use ending::Ending;
pub use outcome::Outcome;
pub use timing::Selection;
use warpwright_device::{self as device, Device, WarpLogOptions};
use warpwright_driver::{Driver, Status};
use warpwright_hdl::sim::{self, NEVER, Simulator};
use warpwright_hdl::verilog::traffic::Traffic;
use warpwright_hdl::verilog::{RecordError, Recorder};
use warpwright_io::InputError;
use warpwright_isa::address_space::GlobalMemory;
use warpwright_rtl::chip::ChipPorts;
pub use waves::{Trigger, WaveFiles, WaveOptions, Waves};

use self::looping::LoopReporter;
pub use self::record::OpRecord;
use self::record::Records;
use self::timing::Timing;
use crate::plan::Plan;

/// Years of GPU time, and far enough below 2^64 that no deadline wraps.
const MAX_CYCLES: u64 = 1 << 60;

#[derive(Default)]
pub struct Options {
    pub engine: sim::Engine,
    /// For tests: takes the short cuts that only a long run would. The JIT recompiles each case of the
    /// netlist at first sight, and every window uses all threads.
    pub is_eager: bool,
    pub check: bool,
    /// With `check`: a failure of an earlier run, whose indices are watched from the start.
    pub repeats: Option<sim::Failure>,
    /// How many SMs may run at once; one if zero.
    pub threads: usize,
    pub max_cycles: Option<u64>,
    /// A context is switched out and in again whenever it has run for this many cycles.
    pub preempt_every: Option<u64>,
    /// The launches to time, if not all.
    pub timed: Option<Vec<Selection>>,
    /// How many spans of block residency to keep.
    pub spans: usize,
    /// Measures contention at the warp arbiters, which slows the run.
    pub contention: bool,
    /// Counts stalls by instruction, which slows the run.
    pub lines: bool,
    /// Keeps a [`History`](device::History).
    pub follow: Option<WarpLogOptions>,
    pub waves: Option<WaveOptions>,
    /// Called with the warps' locations when no block has ended for a long time.
    pub notify: Option<fn(String)>,
    /// Threads and calls may be added at any time.
    pub is_open: bool,
    /// A test bench will replay the run from a single reset.
    pub is_replayed: bool,
    /// Once this is set, the run ends with its current window.
    pub interrupt: Arc<AtomicBool>,
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs the workload. `progress` is called with the count of ended blocks and the cycle.
pub fn run(
    plan: &mut Plan,
    memory: GlobalMemory,
    options: &Options,
    mut progress: impl FnMut(u64, u64),
) -> Result<Outcome, InputError> {
    let (design, ports) = plan.layout().build()?;
    let simulator =
        Simulator::new(&waves::with_explanations(design, options)?, &options.simulation());
    simulate(plan, memory, options, simulator, &ports, |_, blocks, now| {
        progress(blocks, now);
        Ok(())
    })
}

/// Runs the workload, and returns Verilog for `unit` with a bench that replays its first instance.
pub fn record(
    plan: &mut Plan,
    memory: GlobalMemory,
    unit: &str,
    mut progress: impl FnMut(u64, u64),
) -> Result<(Outcome, String), InputError> {
    let refuse = |error: RecordError| {
        InputError::new(error.to_string())
            .help("choose a shorter workload, or a smaller chip or unit")
    };
    let options = Options { is_replayed: true, ..Options::default() };
    let (design, ports) = plan.layout().build()?;
    let (mut recorder, simulator) =
        Recorder::new(&design, unit, &options.simulation()).map_err(refuse)?;
    let outcome = simulate(plan, memory, &options, simulator, &ports, |simulator, blocks, now| {
        progress(blocks, now);
        recorder.record(simulator, now).map_err(refuse)
    })?;
    Ok((outcome, recorder.finish()))
}

/// Runs the workload for at most `cycles`, and returns all that crossed the chip's ports.
pub fn traffic(plan: &mut Plan, memory: GlobalMemory, cycles: u64) -> Result<Traffic, InputError> {
    let (design, ports) = plan.layout().build()?;
    let (mut traffic, simulator) = Traffic::new(&design);
    let options = Options { max_cycles: Some(cycles), is_replayed: true, ..Options::default() };
    simulate(plan, memory, &options, simulator, &ports, |simulator, _, now| {
        traffic.record(simulator, now);
        Ok(())
    })?;
    Ok(traffic)
}

impl Options {
    fn simulation(&self) -> sim::Options {
        let mut simulation = sim::Options::default();
        (simulation.engine, simulation.check) = (self.engine, self.check);
        (simulation.follow, simulation.repeats) = (self.check, self.repeats.clone());
        simulation.compiles_in_background = self.threads > 1;
        simulation.specialise_at_once = self.is_eager;
        simulation.trace = self.waves.iter().flat_map(WaveOptions::scopes).collect();
        simulation
    }
}

/// Runs to the end. `after_window` is called with the count of ended blocks and the cycle.
fn simulate(
    plan: &mut Plan,
    memory: GlobalMemory,
    options: &Options,
    simulator: Simulator,
    ports: &ChipPorts,
    mut after_window: impl FnMut(&mut Simulator, u64, u64) -> Result<(), InputError>,
) -> Result<Outcome, InputError> {
    let mut run = Run::new(plan, memory, options, simulator, ports)?;
    let mut waves = Waves::create(options, plan, &mut run)?;
    while run.end.is_none() {
        run.window();
        if let Some(waves) = &mut waves {
            waves.record(plan, &mut run);
        }
        if options.is_replayed && run.driver.has_reset_the_gpu() {
            let error = InputError::new("a test bench cannot replay a run that resets the GPU");
            return Err(error.help("raise the chip key `contexts`"));
        }
        let (blocks_ended, now) = (run.driver.blocks_ended(), run.now());
        after_window(run.driver.device.simulator_mut(), blocks_ended, now)?;
    }
    Ok(run.finish(plan, options.check, waves))
}

/// A run in progress.
pub struct Run {
    pub driver: Driver,
    pub records: Records,
    limit: u64,
    timing: Timing,
    loop_reporter: Option<LoopReporter>,
    interrupt: Arc<AtomicBool>,
    /// Once the run has ended: what cut it short, if anything did, and its last cycle.
    pub end: Option<(Option<Ending>, u64)>,
}

impl Run {
    /// Builds the plan's chip, and gives the driver every call that the plan has.
    pub fn start(plan: &Plan, memory: GlobalMemory, options: &Options) -> Result<Self, InputError> {
        let (design, ports) = plan.layout().build()?;
        let design = waves::with_explanations(design, options)?;
        Self::new(plan, memory, options, Simulator::new(&design, &options.simulation()), &ports)
    }

    fn new(
        plan: &Plan,
        memory: GlobalMemory,
        options: &Options,
        simulator: Simulator,
        ports: &ChipPorts,
    ) -> Result<Self, InputError> {
        let device_options = device::Options {
            threads: options.threads,
            always_uses_threads: options.is_eager,
            is_plain: options.engine == sim::Engine::Reference,
            preempt_every: options.preempt_every,
            stops_at_fault: plan.sharing.tsgs.len() == 1 && !plan.workload.resets_after_fault,
            contention: options.contention,
            lines: options.lines,
            follow: options.follow,
        };
        let mut device = Device::new(&plan.layout(), ports, simulator, memory, &device_options);
        device.load(plan.program());
        let mut run = Self {
            driver: Driver::new(device, &plan.sharing),
            records: Records { spans_to_keep: options.spans, ..Records::default() },
            limit: options.max_cycles.unwrap_or(NEVER).min(MAX_CYCLES),
            timing: Timing::new(options.timed.as_deref()),
            loop_reporter: options.notify.map(LoopReporter::new),
            interrupt: options.interrupt.clone(),
            end: None,
        };
        run.driver.is_open = options.is_open;
        run.add_ops(plan);
        if !options.is_open {
            run.timing.check(plan)?;
        }
        for (thread, program) in plan.workload.threads.iter().enumerate() {
            run.driver.add_thread(program.context);
            for &call in &program.calls {
                run.driver.call(thread, plan.driver_call(call, 0));
            }
        }
        Ok(run)
    }

    /// Makes a record for each op that the plan has gained, before the driver gets its call.
    pub fn add_ops(&mut self, plan: &Plan) {
        for op in self.records.ops.len()..plan.op_count() {
            let functional = self.timing.is_functional(plan, op).then(Default::default);
            if functional.is_some() {
                self.driver.leave_untimed(op);
            }
            self.records.ops.push(OpRecord { functional, ..OpRecord::default() });
        }
    }

    /// The run's last cycle, or else the end of the last window.
    pub fn now(&self) -> u64 {
        self.end.as_ref().map_or(self.driver.device.now(), |(_, cycles)| *cycles)
    }

    /// Runs a window. Returns a live thread that waits for a call, and the cycle, if one does.
    pub fn window(&mut self) -> Option<(usize, u64)> {
        if self.interrupt.load(Ordering::Relaxed) {
            self.stop(Some(Ending::Interrupted));
            return None;
        }
        let status = self.driver.run_window(self.limit);
        self.keep_events();
        match status {
            Status::AwaitsCall { thread, cycle } => return Some((thread, cycle)),
            Status::Ended(stop, cycles) => self.end = Some((stop.map(Ending::from), cycles)),
            Status::Running => {}
        }
        self.look_for_loops();
        None
    }

    /// Ends the run with the window that it is in, whatever work is left.
    pub fn stop(&mut self, ending: Option<Ending>) {
        self.driver.end_window();
        self.keep_events();
        self.end = Some((ending, self.driver.device.now()));
        self.look_for_loops();
    }

    fn look_for_loops(&mut self) {
        if let Some(reporter) = &mut self.loop_reporter {
            let is_cut_short =
                matches!(self.end, Some((Some(Ending::Limit | Ending::Interrupted), _)));
            reporter.look(&self.driver.device, is_cut_short);
        }
    }

    fn keep_events(&mut self) {
        for event in self.driver.events() {
            self.records.add(event);
        }
    }
}
