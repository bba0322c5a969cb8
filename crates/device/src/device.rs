//! The device as a whole: powering it on, loading code, and reaching its memory and front ends.

use rustc_hash::FxHashMap;
use warpwright_chip::Chip;
use warpwright_hdl::sim::{NEVER, Simulator};
use warpwright_isa::Program;
use warpwright_isa::address_space::GlobalMemory;
use warpwright_lanes::{MicroCode, WorkerPool};
use warpwright_memory::L2;
use warpwright_rtl::Config;
use warpwright_rtl::chip::ChipPorts;

use crate::env::Env;
use crate::front_end::{Engines, FrontEnd};
use crate::instructions::InstructionMemory;
use crate::sm::{Images, Sm, WrittenLines};
use crate::wiring::SmWires;
use crate::{Event, History, Layout, Traced, WarpLogOptions};

/// A window gets a thread for this many cycles in which an SM steps. Waking one takes about as long.
const STEPS_PER_THREAD: u64 = 150;

#[derive(Default)]
pub struct Options {
    /// How many SMs may run at once; one if zero.
    pub threads: usize,
    /// For tests: uses the threads even for windows that are quicker on one.
    pub always_uses_threads: bool,
    /// The models take no short cut: each instruction is computed by the general path as it issues, and
    /// each load reads memory in its turn. The results are the same.
    pub is_plain: bool,
    /// A context is switched out and in again whenever it has run for this many cycles.
    pub preempt_every: Option<u64>,
    /// The run ends at a fault, so the faulting SM need not go on.
    pub stops_at_fault: bool,
    /// Measures contention at the warp arbiters, which slows the run.
    pub contention: bool,
    /// Counts stalls by instruction, which slows the run.
    pub lines: bool,
    /// Keeps a [`History`].
    pub follow: Option<WarpLogOptions>,
}

pub struct Device {
    pub(crate) env: Env,
    pub(crate) simulator: Simulator,
    /// By instance: the part of the chip that it sees.
    pub(crate) instances: Vec<Chip>,
    /// By instance.
    pub(crate) front_ends: Vec<FrontEnd>,
    pub(crate) engines: Engines,
    /// One for each of the simulator's domains after the first, in the same order.
    pub(crate) sms: Vec<Sm>,
    /// The SMs that ran in the last window.
    pub(crate) active: Vec<usize>,
    pub(crate) workers: WorkerPool,
    pub(crate) steps_per_thread: u64,
    /// By instance.
    pub(crate) l2s: Vec<L2>,
    pub(crate) memory: GlobalMemory,
    pub(crate) written_lines: WrittenLines,
    pub(crate) is_plain: bool,
    /// The first cycle in which the SMs' networks or the device runtime have something for a context.
    pub(crate) networks_due: u64,
    /// The events that the driver has yet to take.
    pub(crate) events: Vec<Event>,
    pub(crate) history: Option<History>,
    pub(crate) traced: Option<Traced>,
    pub(crate) blocks_ended: u64,
    /// The cycle in which a block last left an SM.
    pub(crate) last_span_end: u64,
    /// The first cycle of the last window that began.
    pub(crate) window_start: u64,
    /// The end of that window.
    pub(crate) now: u64,
}

impl Device {
    /// `simulator` and `ports` are those of the design that `layout` builds.
    pub fn new(
        layout: &Layout,
        ports: &ChipPorts,
        mut simulator: Simulator,
        memory: GlobalMemory,
        options: &Options,
    ) -> Self {
        let env = Env {
            chip: layout.chip.clone(),
            config: layout.config,
            program: Program::default(),
            instructions: InstructionMemory::new(&layout.config, options.is_plain),
            grids: FxHashMap::default(),
            wires: SmWires::new(&simulator, &ports.sms[0]),
            images: Images::default(),
            stops_at_fault: options.stops_at_fault,
        };
        simulator.limit_words(&env.wires.register_masks, env.instructions.words());
        let (mut front_ends, mut sms) = (Vec::new(), Vec::new());
        for (instance, (chip, ports)) in layout.instances.iter().zip(&ports.front_ends).enumerate()
        {
            let own = sms.len()..sms.len() + chip.sms as usize;
            sms.extend(own.clone().map(|sm| Sm::new(&env, chip, instance, own.clone(), sm)));
            let period = options.preempt_every;
            front_ends.push(FrontEnd::new(&env, instance, own, period, &mut simulator, ports));
        }
        let mut device = Self {
            env,
            simulator,
            instances: layout.instances.iter().map(|&chip| chip.clone()).collect(),
            front_ends,
            engines: Engines::default(),
            sms,
            active: Vec::new(),
            workers: WorkerPool::new(options.threads),
            steps_per_thread: if options.always_uses_threads { 1 } else { STEPS_PER_THREAD },
            l2s: layout.instances.iter().map(|chip| L2::new(chip)).collect(),
            memory,
            written_lines: WrittenLines::default(),
            is_plain: options.is_plain,
            networks_due: NEVER,
            events: Vec::new(),
            history: None,
            traced: None,
            blocks_ended: 0,
            last_span_end: 0,
            window_start: 0,
            now: 0,
        };
        device.start_measuring(options);
        device
    }

    /// Writes to instruction memory the kernels of `program` that the device does not have yet.
    /// Each call's program must begin with the last call's.
    pub fn load(&mut self, program: &Program) {
        let Env { program: own, instructions, wires, .. } = &mut self.env;
        let words = instructions.words();
        own.instructions.extend_from_slice(&program.instructions[own.instructions.len()..]);
        own.kernels.extend_from_slice(&program.kernels[own.kernels.len()..]);
        instructions.extend(own);
        if instructions.words() != words {
            self.simulator.limit_words(&wires.register_masks, instructions.words());
        }
    }

    pub fn chip(&self) -> &Chip {
        &self.env.chip
    }

    pub fn config(&self) -> &Config {
        &self.env.config
    }

    pub fn memory(&self) -> &GlobalMemory {
        &self.memory
    }

    pub fn memory_mut(&mut self) -> &mut GlobalMemory {
        &mut self.memory
    }

    pub fn program(&self) -> &Program {
        &self.env.program
    }

    /// What a launch needs to run without the netlist. A plain device has no micro-ops.
    pub fn functional_parts(
        &mut self,
    ) -> (&Program, Option<&MicroCode>, &WorkerPool, &mut GlobalMemory) {
        let micro_code = (!self.is_plain).then_some(&self.env.instructions.micro_code);
        (&self.env.program, micro_code, &self.workers, &mut self.memory)
    }

    pub fn chip_and_memory(&mut self) -> (&Chip, &mut GlobalMemory) {
        (&self.env.chip, &mut self.memory)
    }

    pub fn stops_at_fault(&self) -> bool {
        self.env.stops_at_fault
    }

    pub fn simulator(&self) -> &Simulator {
        &self.simulator
    }

    pub fn simulator_mut(&mut self) -> &mut Simulator {
        &mut self.simulator
    }

    /// The end of the last window that began.
    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn blocks_ended(&self) -> u64 {
        self.blocks_ended
    }

    /// Moves what has happened since the last call to the end of `events`, in order.
    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        events.append(&mut self.events);
    }
}
