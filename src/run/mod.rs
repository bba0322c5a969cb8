//! Runs a plan: gives its calls to the driver, and keeps what comes back for the report.

mod checking;
mod ending;
mod looping;
mod outcome;
mod record;
mod wave_labels;
mod waves;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use checking::PropertyCoverage;
pub use ending::Ending;
pub use outcome::Outcome;
use warpwright_device::{self as device, Device, WarpLogOptions};
use warpwright_driver::{Driver, Status};
use warpwright_hdl::sim::{self, NEVER, Simulator};
use warpwright_hdl::verilog::traffic::Traffic;
use warpwright_hdl::verilog::{RecordError, Recorder};
use warpwright_io::InputError;
use warpwright_isa::address_space::GlobalMemory;
use warpwright_rtl::chip::ChipPorts;
pub use waves::{Trigger, WaveOptions};

use self::looping::LoopReporter;
pub use self::record::OpRecord;
use self::record::Records;
use self::waves::Waves;
use crate::plan::Plan;

/// Years of GPU time, and far enough below 2^64 that no deadline wraps.
const MAX_CYCLES: u64 = 1 << 60;

#[derive(Default)]
pub struct Options {
    pub engine: sim::Engine,
    pub check: bool,
    /// With `check`: a failure of an earlier run, whose indices are watched from the start.
    pub repeats: Option<sim::Failure>,
    /// How many SMs may run at once; one if zero.
    pub threads: usize,
    pub max_cycles: Option<u64>,
    /// A context is switched out and in again whenever it has run for this many cycles.
    pub preempt_every: Option<u64>,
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
    /// A test bench will replay the run from a single reset.
    pub is_replayed: bool,
    /// Once this is set, the run ends with its current window.
    pub interrupt: Arc<AtomicBool>,
}

/// Runs the workload. `progress` is called with the count of ended blocks and the cycle.
pub fn run(
    plan: &Plan,
    memory: GlobalMemory,
    options: &Options,
    mut progress: impl FnMut(u64, u64),
) -> Result<Outcome, InputError> {
    let (design, ports) = plan.layout().build()?;
    let simulator = Simulator::new(&design, &options.simulation());
    simulate(plan, memory, options, simulator, &ports, |_, blocks, now| {
        progress(blocks, now);
        Ok(())
    })
}

/// Runs the workload, and returns Verilog for `unit` with a bench that replays its first instance.
pub fn record(
    plan: &Plan,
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
pub fn traffic(plan: &Plan, memory: GlobalMemory, cycles: u64) -> Result<Traffic, InputError> {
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
        simulation.trace = self.waves.iter().flat_map(WaveOptions::scopes).collect();
        simulation
    }
}

/// Runs to the end. `after_window` is called with the count of ended blocks and the cycle.
fn simulate(
    plan: &Plan,
    memory: GlobalMemory,
    options: &Options,
    simulator: Simulator,
    ports: &ChipPorts,
    mut after_window: impl FnMut(&mut Simulator, u64, u64) -> Result<(), InputError>,
) -> Result<Outcome, InputError> {
    let mut waves =
        options.waves.as_ref().map(|it| Waves::create(it, plan, &simulator)).transpose()?;
    let mut run = Run::new(plan, memory, options, simulator, ports)?;
    while run.end.is_none() {
        match options.interrupt.load(Ordering::Relaxed) {
            true => run.interrupt(),
            false => _ = run.window(),
        }
        let now = run.end.as_ref().map_or(run.driver.device.now(), |(_, cycles)| *cycles);
        if let Some(waves) = &mut waves {
            waves.record(&mut run, now);
        }
        if options.is_replayed && run.driver.has_reset_the_gpu() {
            let error = InputError::new("a test bench cannot replay a run that resets the GPU");
            return Err(error.help("raise the chip key `contexts`"));
        }
        let blocks_ended = run.driver.device.blocks_ended();
        after_window(run.driver.device.simulator_mut(), blocks_ended, now)?;
    }
    let mut outcome = run.finish(plan, options.check);
    let notes = waves.and_then(|waves| waves.finish(&run.driver.device, &outcome));
    outcome.notes = notes.unwrap_or_default();
    Ok(outcome)
}

/// A run in progress.
pub struct Run {
    pub driver: Driver,
    pub records: Records,
    limit: u64,
    loop_reporter: Option<LoopReporter>,
    /// Once the run has ended: what cut it short, if anything did, and its last cycle.
    pub end: Option<(Option<Ending>, u64)>,
}

impl Run {
    /// Builds the plan's chip, and gives the driver every call that the plan has.
    pub fn start(plan: &Plan, memory: GlobalMemory, options: &Options) -> Result<Self, InputError> {
        let (design, ports) = plan.layout().build()?;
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
            preempt_every: options.preempt_every,
            stops_at_fault: plan.sharing.tsgs.len() == 1,
            contention: options.contention,
            lines: options.lines,
            follow: options.follow,
        };
        let mut device = Device::new(&plan.layout(), ports, simulator, memory, &device_options)?;
        device.load(plan.program());
        let mut driver = Driver::new(device, &plan.sharing);
        for (thread, program) in plan.workload.threads.iter().enumerate() {
            driver.add_thread(program.context);
            for &call in &program.calls {
                driver.call(thread, plan.driver_call(call, 0));
            }
        }
        let ops = vec![OpRecord::default(); plan.op_count()];
        Ok(Self {
            driver,
            records: Records { ops, spans_to_keep: options.spans, ..Records::default() },
            limit: options.max_cycles.unwrap_or(NEVER).min(MAX_CYCLES),
            loop_reporter: options.notify.map(LoopReporter::new),
            end: None,
        })
    }

    /// Runs a window. Returns the cycle in which a live thread waits for a call, if one does.
    pub fn window(&mut self) -> Option<u64> {
        let status = self.driver.run_window(self.limit);
        self.keep_events();
        match status {
            Status::AwaitsCall(now) => return Some(now),
            Status::Ended(stop, cycles) => self.end = Some((stop.map(Ending::from), cycles)),
            Status::Running => {}
        }
        if let Some(reporter) = &mut self.loop_reporter {
            reporter.look(&self.driver.device, matches!(self.end, Some((Some(Ending::Limit), _))));
        }
        None
    }

    fn interrupt(&mut self) {
        self.end = Some((Some(Ending::Interrupted), self.driver.device.now()));
        if let Some(reporter) = &mut self.loop_reporter {
            reporter.look(&self.driver.device, true);
        }
    }

    fn keep_events(&mut self) {
        for event in self.driver.events() {
            self.records.add(event);
        }
    }
}
