//! The engines agree on random netlists, however those are cut into instances.

use quickcheck::{Arbitrary, Gen};
use warpwright_hdl::sim::{Engine, Options, Simulator};
use warpwright_hdl::*;

use crate::random_netlist::RandomModule;
use crate::{Sketch, for_all};

/// Input words for a run, each held for a few cycles so that instances fall asleep.
pub fn stimulus(seed: u64, inputs: &[In]) -> Vec<(Vec<Vec<u64>>, u64)> {
    let mut random = Gen::from_size_and_seed(100, seed);
    let word = |random: &mut Gen, bits: usize| u64::arbitrary(random) >> (64 - bits.min(64));
    let round = |_| {
        let words = |input: &In| {
            (0..input.width())
                .step_by(64)
                .map(|low| word(&mut random, input.width() - low))
                .collect()
        };
        (inputs.iter().map(words).collect(), *random.choose(&[1, 1, 1, 2, 9]).unwrap())
    };
    (0..16).map(round).collect()
}

/// Every named signal in every cycle.
fn trace(module: RandomModule, engine: Engine, seed: u64) -> String {
    let (design, ports) = Design::build("top", module).unwrap();
    let mut tb = Bench::of(&design, engine, 0);
    for (values, cycles) in stimulus(seed, &ports.inputs) {
        ports.inputs.iter().zip(&values).for_each(|(&input, words)| _ = tb.set_words(input, words));
        tb.run(cycles);
    }
    let mut vcd = Vec::new();
    tb.write_vcd(&mut vcd).unwrap();
    String::from_utf8(vcd).unwrap()
}

/// The result and the exposed values after each round, with nothing traced, so that dead logic is dropped.
fn results(module: RandomModule, engine: Engine, seed: u64) -> Vec<Vec<u64>> {
    let (design, ports) = Design::build("top", module.clone()).unwrap();
    let mut options = Options::default();
    (options.engine, options.specialise_at_once) = (engine, module.exposed);
    let mut simulator = Simulator::new(&design, &options);
    let round = |(values, cycles): (Vec<Vec<u64>>, u64)| {
        for (&input, words) in ports.inputs.iter().zip(&values) {
            let slot = simulator.slot(input);
            simulator.domains_mut()[0].set_words(slot, words);
        }
        simulator.run(cycles).unwrap();
        let words = |&port| simulator.domains()[0].words(simulator.slot(port)).to_vec();
        ports.exposed.iter().chain([&ports.result]).flat_map(words).collect()
    };
    stimulus(seed, &ports.inputs).into_iter().map(round).collect()
}

#[test]
fn the_jit_matches_the_reference_on_every_signal() {
    fn agree(bytes: Vec<u8>, seed: u64) -> bool {
        let module = RandomModule::from_bytes(&bytes);
        trace(module.clone(), Engine::Jit, seed) == trace(module, Engine::Reference, seed)
    }
    for_all(150, 900, agree as fn(_, _) -> _);
}

#[test]
fn stepping_instances_apart_matches_one_flat_module() {
    fn agree(bytes: Vec<u8>, seed: u64) -> bool {
        let module = RandomModule::from_bytes(&bytes);
        let flat = RandomModule { flat: true, ..module.clone() };
        results(module, Engine::Jit, seed) == results(flat, Engine::Reference, seed)
    }
    for_all(150, 900, agree as fn(_, _) -> _);
}

#[test]
fn the_code_for_each_case_matches_the_reference() {
    fn agree(bytes: Vec<u8>, seed: u64) -> bool {
        let module = RandomModule { exposed: true, ..RandomModule::from_bytes(&bytes) };
        results(module.clone(), Engine::Jit, seed) == results(module, Engine::Reference, seed)
    }
    for_all(150, 900, agree as fn(_, _) -> _);
}

#[test]
fn a_value_from_the_middle_of_one_arm_can_be_used_in_another() {
    let (design, ports) = Design::build(
        "top",
        Sketch(|m| {
            let (enable, words) = (m.input("enable", 1), m.mem("words", 2, 8));
            let (inside, outside) = (m.reg("inside", 8), m.reg("outside", 8));
            let mut between = None;
            when(enable, || {
                words.write(1, 5);
                inside.next(*between.insert(words.latest(1)));
                words.write(1, 9);
            });
            outside.next(between.unwrap());
            m.output("both", concat([inside, outside]));
            vec![enable]
        }),
    )
    .unwrap();
    for engine in [Engine::Jit, Engine::Reference] {
        let mut tb = Bench::of(&design, engine, 0);
        tb.set(ports[0], 1).run(2);
        assert!(tb.wave(["both"]).ends_with("|0000|0505"), "{engine:?}");
    }
}
