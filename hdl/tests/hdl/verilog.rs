//! Verilog export: its text, and what outside tools make of it.

mod formal;
mod meaning;
mod names;
mod recorder;
mod text;
mod tools;

use warpwright_hdl::sim::{Engine, Options, Simulator};
use warpwright_hdl::verilog::Recorder;
use warpwright_hdl::*;

use crate::engines::stimulus;

fn exported(module: impl Module) -> String {
    verilog::export(&Design::build("top", module).unwrap().0)
}

/// The module called `name` with a bench for what `run` does to `design`, and its length in cycles.
fn with_bench(design: &Design, name: &str, run: impl FnOnce(&mut Simulator)) -> (String, u64) {
    let mut options = Options::default();
    options.engine = Engine::Reference;
    let (mut recorder, mut simulator) = Recorder::new(design, name, &options).unwrap();
    run(&mut simulator);
    let cycles = simulator.now();
    recorder.record(&mut simulator, cycles).unwrap();
    (recorder.finish(), cycles)
}

fn set(simulator: &mut Simulator, input: In, words: &[u64]) {
    let slot = simulator.slot(input);
    simulator.domains_mut()[slot.domain()].set_words(slot, words);
}

fn run_at_random(simulator: &mut Simulator, inputs: &[In]) {
    for (values, cycles) in (0..6).flat_map(|seed| stimulus(seed, inputs)) {
        inputs.iter().zip(&values).for_each(|(&input, words)| set(simulator, input, words));
        simulator.run(cycles).unwrap();
    }
}
