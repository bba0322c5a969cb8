//! The run loop: the chip's netlist with its models, a window of cycles at a time.
//!
//! A window is as long as a link's latency, so within one the front end and each SM run on their
//! own. Between windows, links deliver and L2 serves what the SMs asked for, in (cycle, SM) order.

mod apart;
mod contention;
mod crew;
mod ending;
mod hang;
mod history;
mod host;
mod instructions;
mod lines;
mod paths;
mod record;
mod sm;
mod spin;
mod tally;
mod trips;
mod verdict;
mod waves;
mod wiring;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use contention::Contention;
pub use ending::Ending;
pub use hang::Waiter;
pub use history::{Follow, History, WarpState};
pub use host::{Reason, Wait};
pub use instructions::InstructionMemory;
pub use lines::Spent;
pub use record::{OpRecord, Switch, Turn};
use rustc_hash::FxHashMap;
pub use tally::{Stall, Tally};
use warpwright_hdl::Design;
use warpwright_hdl::sim::{self, NEVER, Simulator};
use warpwright_hdl::verilog::traffic::Traffic;
use warpwright_hdl::verilog::{RecordError, Recorder};
use warpwright_rtl::chip::{ChipPorts, partitioned};
pub use waves::{Trigger, WaveOptions};

use self::crew::Crew;
use self::ending::Fault;
use self::hang::HangDetector;
use self::history::{Pace, WarpLog};
use self::host::Host;
use self::sm::{BlockName, Images, Sm};
use self::trips::ClusterBarrier;
use self::waves::Waves;
use self::wiring::SmWires;
use crate::lanes::GlobalMemory;
use crate::memory::L2;
use crate::plan::Plan;
use crate::source::InputError;

/// Years of GPU time, and far enough below 2^64 that no deadline wraps.
const MAX_CYCLES: u64 = 1 << 60;
/// As much as CUDA keeps by default.
const MAX_PRINTED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Options {
    pub engine: sim::Engine,
    pub check: bool,
    /// How many SMs may run at once; one if zero.
    pub threads: usize,
    pub max_cycles: Option<u64>,
    /// A context is switched out and in again whenever it has run for this many cycles.
    pub preempt_every: Option<u64>,
    /// Keeps every block's span.
    pub spans: bool,
    /// Measures how warps fare with their arbiter, which takes time.
    pub contention: bool,
    /// Counts stalls by instruction, which does too.
    pub lines: bool,
    /// Keeps a [`History`].
    pub follow: Option<Follow>,
    pub waves: Option<WaveOptions>,
    /// Once this is set, the run ends with its current window.
    pub interrupt: Arc<AtomicBool>,
}

pub struct Outcome {
    pub ending: Ending,
    /// What else went wrong, in other contexts.
    pub further: Vec<Ending>,
    /// The tenants that hang.
    pub hung: Vec<usize>,
    pub cycles: u64,
    /// In order of request.
    pub switches: Vec<Switch>,
    pub turns: Vec<Turn>,
    /// By op. The host may not have submitted them all.
    pub ops: Vec<OpRecord>,
    /// Cycles in which an SM held a block, over all SMs.
    pub active_sm_cycles: u128,
    /// Zeros unless it was measured.
    pub contention: Contention,
    /// By pc, if they were counted.
    pub lines: BTreeMap<u32, Spent>,
    /// Empty unless it was kept.
    pub history: History,
    /// What kernels printed, in order of (cycle, SM, lane).
    pub printed: String,
    pub memory: GlobalMemory,
    /// Why the results may not be a GPU's.
    pub warnings: Vec<String>,
    /// What to tell the user about the waveform.
    pub notes: Vec<String>,
}

impl Outcome {
    /// Everything that went wrong, if anything did.
    pub fn diagnosis(&self, plan: &Plan) -> Option<String> {
        let further = self.further.iter().filter_map(|it| {
            Some(format!("\n{}: {}", it.status(), it.diagnosis(plan, self.cycles)?))
        });
        Some(self.ending.diagnosis(plan, self.cycles)? + &further.collect::<String>())
    }

    /// By context: `finished`, or else what kept it from that.
    pub fn statuses(&self, plan: &Plan) -> Vec<&'static str> {
        let is_reset = |tenant: usize| {
            let mut endings = std::iter::once(&self.ending).chain(&self.further);
            endings.any(|it| matches!(it, Ending::Fault(resets) if resets.iter().any(|it| it.tenant == tenant)))
        };
        let mut statuses = vec![Ending::Finished.status(); plan.workload.contexts.len()];
        for op in (0..plan.op_count()).filter(|&op| !self.ops[op].is_finished) {
            statuses[plan.workload.context_of(op)] = match &self.ending {
                _ if is_reset(plan.tenant_of(op)) => "fault",
                Ending::Fault(_) if !self.hung.is_empty() => "deadlock",
                ending => ending.status(),
            };
        }
        statuses
    }
}

/// Runs the workload. `progress` is told the blocks that have ended and the cycle, as they grow.
pub fn run(
    plan: &Plan,
    memory: GlobalMemory,
    options: &Options,
    mut progress: impl FnMut(u64, u64),
) -> Result<Outcome, InputError> {
    let (design, ports) = build(plan)?;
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
    let options = Options::default();
    let (design, ports) = build(plan)?;
    let (mut recorder, simulator) =
        Recorder::new(&design, unit, &options.simulation()).map_err(refuse)?;
    let outcome = simulate(plan, memory, &options, simulator, &ports, |simulator, blocks, now| {
        progress(blocks, now);
        recorder.record(simulator, now).map_err(refuse)
    })?;
    Ok((outcome, recorder.finish()))
}

/// Runs the workload for up to so many `cycles`, and returns all that crossed the chip's ports.
pub fn traffic(plan: &Plan, memory: GlobalMemory, cycles: u64) -> Result<Traffic, InputError> {
    let (design, ports) = build(plan)?;
    let (mut traffic, simulator) = Traffic::new(&design);
    let options = Options { max_cycles: Some(cycles), ..Options::default() };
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
        simulation.trace = self.waves.iter().flat_map(WaveOptions::scopes).collect();
        simulation
    }
}

fn build(plan: &Plan) -> Result<(Design, ChipPorts), InputError> {
    Design::build("chip", partitioned::Chip(plan.sharing.configs(plan.config)))
        .map_err(|errors| InputError::new(format!("the hardware does not build:\n{errors}")))
}

/// `after_window` is given the blocks that have ended and the cycle.
fn simulate(
    plan: &Plan,
    memory: GlobalMemory,
    options: &Options,
    mut simulator: Simulator,
    ports: &ChipPorts,
    mut after_window: impl FnMut(&mut Simulator, u64, u64) -> Result<(), InputError>,
) -> Result<Outcome, InputError> {
    let mut waves =
        options.waves.as_ref().map(|waves| Waves::create(waves, plan, &simulator)).transpose()?;

    let crew = Crew::new(options.threads)?;
    let (wires, images) = (SmWires::new(&simulator, &ports.sms[0]), Images::default());
    let instances = || plan.sharing.instances.iter();
    let sms = instances().flat_map(|instance| instance.sms.clone().map(move |sm| (instance, sm)));
    let mut run = Run {
        plan,
        host: Host::new(plan, options.preempt_every, &mut simulator, &ports.front_ends),
        sms: sms.map(|(instance, sm)| Sm::new(plan, instance, sm, &wires, &images)).collect(),
        images: &images,
        cluster_barriers: FxHashMap::default(),
        printed: String::new(),
        active: Vec::new(),
        simulator,
        crew,
        l2s: instances().map(|instance| L2::new(&instance.chip)).collect(),
        memory,
        hangs: instances().map(|it| vec![HangDetector::default(); it.tenants.len()]).collect(),
        faults: Vec::new(),
        hung: Vec::new(),
        waiters: Vec::new(),
        ops: vec![OpRecord::default(); plan.op_count()],
        keep_spans: options.spans,
        blocks_ended: 0,
        now: 0,
    };
    run.sms.iter_mut().filter(|_| options.contention).for_each(Sm::measure_contention);
    let partitions = run.sms.iter_mut().flat_map(|sm| &mut sm.partitions);
    partitions.filter(|_| options.lines).for_each(|it| it.lines = Some(Box::default()));
    let mut history = History { pace: Pace::new(run.simulator.lookahead()), ..History::default() };
    if let Some(Follow { sm, from }) = options.follow {
        history.sm = sm;
        let log = || Some(WarpLog::new(plan.config.warps, from).into());
        run.sms[sm].partitions.iter_mut().for_each(|it| it.log = log());
    }
    let (stopped, cycles) = loop {
        let end = match options.interrupt.load(Ordering::Relaxed) {
            true => Some((Some(Ending::Interrupted), run.now)),
            false => run.window(options.max_cycles.unwrap_or(NEVER).min(MAX_CYCLES)),
        };
        if options.follow.is_some() {
            let issued = run.active.iter().map(|&sm| run.sms[sm].newly_issued()).sum();
            history.pace.add(run.now.saturating_sub(1), issued);
        }
        let now = end.as_ref().map_or(run.now, |(_, cycles)| *cycles);
        if let Some(waves) = &mut waves {
            let switches = run
                .host
                .fronts
                .iter()
                .filter_map(|it| it.runlist.switches.first().or(it.runlist.switch.as_ref()));
            waves.record(&mut run.simulator, &run.sms, switches.map(|it| it.request).min(), now)?;
        }
        run.collect();
        after_window(&mut run.simulator, run.blocks_ended, now)?;
        if let Some(end) = end {
            break end;
        }
    };

    let domains = &run.simulator.domains()[1..];
    run.sms.iter_mut().zip(domains).for_each(|(sm, domain)| sm.stop(cycles, domain));
    run.collect();
    run.host.stop(cycles, &mut run.ops);
    run.ops.iter_mut().for_each(|op| op.spans.sort_by_key(|span| span.block));
    let mut failures = run.failures(stopped).into_iter();
    let ending = failures.next().unwrap_or(Ending::Finished);
    let runlists = || run.host.fronts.iter().map(|front| &front.runlist);
    let mut switches: Vec<_> = runlists().flat_map(|it| it.switches.clone()).collect();
    switches.sort_by_key(|switch| switch.request);
    let turns = runlists().flat_map(|it| it.turns.clone()).collect();
    let notes = waves
        .map(|waves| waves.finish(&run.simulator, &run.sms, &ending, switches.first(), cycles))
        .transpose()?;
    let met_apart: BTreeSet<u32> = run.sms.iter().filter_map(|sm| sm.met_apart).collect();
    let mut warnings = plan.warnings();
    warnings.extend(met_apart.into_iter().map(|pc| apart::warning(&plan.program, pc)));
    let mut contention = Contention::default();
    run.sms.iter().flat_map(Sm::contention).for_each(|more| contention += more);
    let mut lines = BTreeMap::<u32, Spent>::new();
    let meters = run.sms.iter().flat_map(|sm| &sm.partitions).filter_map(|it| it.lines.as_ref());
    meters
        .flat_map(|it| &it.by_pc)
        .for_each(|(&pc, &spent)| *lines.entry(pc).or_default() += spent);
    if run.printed.len() > MAX_PRINTED_BYTES {
        warnings.push(format!(
            "only the first {} MiB that kernels printed is kept",
            MAX_PRINTED_BYTES >> 20
        ));
    }
    let logs = run.sms[history.sm].partitions.iter_mut().filter_map(|it| it.log.take());
    history.partitions = logs.map(|log| *log).collect();
    Ok(Outcome {
        history,
        contention,
        lines,
        printed: run.printed,
        ending,
        further: failures.collect(),
        hung: run.hung,
        cycles,
        switches,
        turns,
        ops: run.ops,
        active_sm_cycles: run.sms.iter().map(|sm| sm.presence.cycles).sum(),
        memory: run.memory,
        warnings,
        notes: notes.unwrap_or_default(),
    })
}

/// What an SM has asked for in a window.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    Access,
    Burst,
    Trip,
}

struct Run<'a> {
    plan: &'a Plan,
    simulator: Simulator,
    host: Host<'a>,
    /// Beside the simulator's domains after the first.
    sms: Vec<Sm<'a>>,
    images: &'a Images,
    /// By each cluster's first block.
    cluster_barriers: FxHashMap<BlockName, ClusterBarrier>,
    printed: String,
    /// The SMs that ran in the last window.
    active: Vec<usize>,
    crew: Crew,
    /// By instance.
    l2s: Vec<L2>,
    memory: GlobalMemory,
    /// By instance, for each of its tenants.
    hangs: Vec<Vec<HangDetector>>,
    faults: Vec<Fault>,
    /// The tenants that hang, and what their warps wait for.
    hung: Vec<usize>,
    waiters: Vec<Waiter>,
    ops: Vec<OpRecord>,
    keep_spans: bool,
    blocks_ended: u64,
    /// The end of the last window.
    now: u64,
}

impl Run<'_> {
    /// Runs the next window in which anything happens. If the run ends, says when, and what cut it
    /// short if anything did.
    fn window(&mut self, limit: u64) -> Option<(Option<Ending>, u64)> {
        let length = self.simulator.lookahead();
        let (front_end, domains) =
            self.simulator.domains_mut().split_first_mut().expect("there is a top");
        let events = self.sms.iter().zip(&*domains).map(|(sm, domain)| sm.next_event(domain));
        let next = events.fold(self.host.next_event(front_end), u64::min);
        if next == NEVER {
            return Some(self.standstill());
        }
        if next >= limit {
            return Some((Some(Ending::Limit), limit));
        }
        // Windows lie on a fixed grid, so what an SM sees does not depend on when others are busy.
        self.now = (next + 1).next_multiple_of(length).min(limit);
        self.host.run(front_end, self.now, &mut self.ops, &mut self.memory);
        let start = next - next % length;
        for (instance, l2) in self.l2s.iter_mut().enumerate() {
            l2.share_dram(self.host.engines.dram_bytes(instance, length), &(start..start + length));
        }
        let (end, memory) = (self.now, &self.memory);
        let awake =
            self.sms.iter_mut().zip(domains).filter(|(sm, domain)| sm.next_event(domain) < end);
        let mut awake: Vec<_> = awake.collect();
        self.crew.for_each(&mut awake, |(sm, domain)| sm.run_until(domain, end, memory));
        self.active.clear();
        self.active.extend(awake.iter().map(|(sm, _)| sm.index));
        self.simulator.exchange();
        self.serve_l2();
        self.verdict()
    }

    fn serve_l2(&mut self) {
        let (mut order, mut trips, mut printed) = (Vec::new(), Vec::new(), Vec::new());
        for &sm in &self.active {
            let Sm { for_l2, bursts, errands, .. } = &mut self.sms[sm];
            order.extend(
                for_l2.iter().enumerate().map(|(index, it)| (it.cycle, sm, Queue::Access, index)),
            );
            order.extend(
                bursts.iter().enumerate().map(|(index, it)| (it.cycle, sm, Queue::Burst, index)),
            );
            for trip in errands.trips.drain(..) {
                order.push((trip.cycle, sm, Queue::Trip, trips.len()));
                trips.push(trip);
            }
            printed.append(&mut errands.printed);
        }
        printed.sort_by_key(|it| it.0);
        for (_, text) in printed {
            self.printed += if self.printed.len() > MAX_PRINTED_BYTES { "" } else { &text };
        }
        order.sort_unstable();
        for (_, sm, queue, index) in order {
            if queue == Queue::Trip {
                self.serve_trip(sm, &trips[index]);
                continue;
            }
            let sm = &mut self.sms[sm];
            let instance = self.plan.sharing.tenants[sm.instance.tenants.start].instance;
            let l2 = &mut self.l2s[instance];
            if queue == Queue::Access {
                let traffic = &mut self.ops[sm.for_l2[index].op].tally.traffic;
                sm.serve(index, l2, &mut self.memory, traffic);
                continue;
            }
            sm.serve_burst(index, l2);
            let switch = self.host.fronts[instance].runlist.switch.as_mut();
            let Switch { saved_bytes, restored_bytes, .. } =
                switch.expect("an SM obeys its runlist");
            *(if sm.bursts[index].is_restored { restored_bytes } else { saved_bytes }) +=
                sm.bursts[index].bytes;
        }
        self.active.iter().for_each(|&sm| self.sms[sm].all_served());
    }

    /// Takes the figures of the SMs on which a block has ended.
    fn collect(&mut self) {
        for sm in self.sms.iter_mut().filter(|sm| !sm.ended.is_empty()) {
            for span in sm.ended.drain(..) {
                let OpRecord { active, blocks, spans, .. } = &mut self.ops[span.op];
                let active = active.get_or_insert(span.start..span.end);
                *active = active.start.min(span.start)..active.end.max(span.end);
                spans.extend(self.keep_spans.then_some(span));
                *blocks += u64::from(span.is_first);
                self.blocks_ended += u64::from(span.is_last);
            }
            sm.take_tallies(|op, tally| self.ops[op].tally += tally);
        }
    }
}
