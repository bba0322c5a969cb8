//! A run that the prover found, replayed in the simulator.

use std::io::{self, Write};
use std::sync::Arc;

use warpwright_hdl::Design;
use warpwright_hdl::sim::{Domain, Engine, Failure, Options, Simulator};
use warpwright_hdl::system::Value;
use warpwright_hdl::wave::{SaveFile, Vcd, Waveform, Window};

use crate::model::Model;
use crate::trace::Trace;

/// A cycle is a nanosecond.
const CLOCK_MHZ: u32 = 1000;
const CYCLES_IN_VIEW: u64 = 24;

/// A run of a design that demonstrates a verdict, such as a counterexample.
#[derive(Clone)]
pub struct Witness {
    pub(crate) design: Design,
    pub(crate) model: Arc<Model>,
    pub(crate) trace: Trace,
    /// The path of the property that the run is about, below the design's top.
    pub(crate) property: String,
    /// The cycle to look at.
    pub(crate) marker: usize,
}

impl Witness {
    /// The length of the run.
    pub fn cycles(&self) -> usize {
        self.trace.inputs.len()
    }

    /// The first property that fails when the simulator replays the run.
    pub fn failure(&self) -> Option<Failure> {
        self.replay(&self.design, true).failure().cloned()
    }

    /// Writes the run's waveform, and a GTKWave save file that refers to it as `vcd_name`.
    pub fn write(
        &self,
        vcd: impl Write,
        vcd_name: &str,
        mut save_file: impl Write,
    ) -> io::Result<()> {
        let property = format!("{}.{}", self.design.name(), self.property);
        let mut simulator = self.replay(&self.design.with_verdict_of(&property), false);
        let (sink, end) = (Box::new(Vcd::new(vcd)), self.cycles() as u64);
        let mut vcd = Waveform::new(sink, &simulator, CLOCK_MHZ, &[], Window::ALL)?;
        vcd.record(&mut simulator, end)?;
        vcd.finish(end)?;
        let mut save = SaveFile::new(&simulator, vcd_name, CLOCK_MHZ, &[]);
        save.view(end.saturating_sub(CYCLES_IN_VIEW)..end, Some(self.marker as u64));
        save.property(&property);
        save.all_scopes(true);
        write!(save_file, "{save}")
    }

    fn replay(&self, design: &Design, check: bool) -> Simulator {
        let (system, Trace { start, inputs }) = (&self.model.system, &self.trace);
        let mut options = Options::default();
        (options.engine, options.check) = (Engine::Reference, check);
        options.trace.extend((!check).then(|| self.design.name().into()));
        let mut simulator = Simulator::new(design, &options);
        for (register, value) in system.registers.iter().zip(&start.registers) {
            register
                .place
                .iter()
                .for_each(|place| place.set(&mut simulator, std::slice::from_ref(value)));
        }
        for (memory, words) in system.memories.iter().zip(&start.memories) {
            let word = |at| words.get(&at).cloned().unwrap_or(Value::number(0, memory.width));
            memory.place.set(&mut simulator, &(0..memory.depth).map(word).collect::<Vec<_>>());
        }
        for values in inputs {
            for (input, value) in system.inputs.iter().zip(values) {
                input.place.set(&mut simulator, std::slice::from_ref(value));
            }
            // A waveform goes on past the failure of a property that every run checks.
            simulator.domains_mut().iter_mut().for_each(Domain::step);
            simulator.exchange();
        }
        simulator
    }
}
