//! The prover gives every operation the simulator's meaning, and its short cuts lose no run.

use std::process::Command;

use fastrand::Rng;
use warpwright_formal::aiger;
use warpwright_hdl::sim::Engine;

use super::random_netlist::RandomModule;
use super::*;

const CYCLES: usize = 8;

fn literal(words: &[u64], width: usize) -> Bits {
    concat(words.iter().map(|&word| Bits::lit(64, word))).resize(width)
}

fn random_words(random: &mut Rng, width: usize) -> Vec<u64> {
    let sparse = random.bool();
    let word = |i: usize| {
        random.u64(..) >> if sparse { 61 } else { 0 }
            & u64::MAX >> (64 * (i + 1)).saturating_sub(width)
    };
    (0..width.div_ceil(64)).map(word).collect()
}

/// A random netlist whose inputs are held to one run's. Its result must be what was simulated,
/// and then its run ends.
fn replayed(seed: u64) -> Design {
    let mut random = Rng::with_seed(seed);
    let module = RandomModule::from_bytes(&(0..300).map(|_| random.u8(..)).collect::<Vec<_>>());
    let (alone, ports) = Design::build("alone", module.clone()).unwrap();
    let mut bench = Bench::of(&alone, Engine::Reference, 0);
    let run: Vec<_> = (0..CYCLES)
        .map(|_| {
            let inputs: Vec<_> =
                ports.inputs.iter().map(|input| random_words(&mut random, input.width())).collect();
            ports
                .inputs
                .iter()
                .zip(&inputs)
                .for_each(|(&input, words)| _ = bench.set_words(input, words));
            let result = bench.get_words(ports.result);
            bench.tick();
            (inputs, result)
        })
        .collect();
    design(move |m| {
        let (ports, cycle) =
            (m.instance("random", module.clone()), m.reg_init("cycle", CYCLES + 1, 1));
        cycle.next(cycle << 1);
        let is_now = |signal: Bits, words: &dyn Fn(usize) -> Vec<u64>| {
            all((0..CYCLES)
                .map(|i| cycle.bit(i).implies(signal.eq(literal(&words(i), signal.width())))))
        };
        for (index, port) in ports.inputs.iter().enumerate() {
            let input = m.input(format!("in{index}"), port.width());
            port.drive(input);
            m.require(format!("in{index}_is_replayed"))
                .holds(is_now(*input, &|i| run[i].0[index].clone()));
        }
        m.assert("agrees").holds(is_now(ports.result, &|i| run[i].1.clone()));
        m.assert("goes_on").holds(!cycle.bit(CYCLES));
    })
}

#[test]
fn random_netlists_mean_what_they_do_in_the_simulator() {
    for seed in 0..30 {
        let found = verdicts_with(&replayed(seed), |options| {
            (options.depth, options.induction) = (CYCLES + 1, 1)
        });
        let [agrees, goes_on] = found[..] else { panic!() };
        assert!(
            matches!(agrees, Verdict::Bounded { .. } | Verdict::Proved { .. }),
            "seed {seed}: {agrees:?}"
        );
        assert_eq!(goes_on, Verdict::Refuted { cycle: CYCLES }, "seed {seed}");
    }
}

/// Wide bitwise state, and arithmetic: what induction does not take at face value. Returns its
/// inputs, and bits that depend on them and on the cycle before.
fn tricky(m: &Scope, seed: u64) -> (Vec<In>, Bits) {
    let mut random = Rng::with_seed(seed);
    let inputs: Vec<In> = [70, 70, 7, 7, 2, 6, 6]
        .iter()
        .enumerate()
        .map(|(i, &width)| m.input(format!("in{i}"), width))
        .collect();
    let (state, words) = (m.reg("state", 70), m.mem("words", 3, 70));
    let mut wide = vec![*inputs[0], *inputs[1], *state, words.read(inputs[4]), words.read(1)];
    let (mut indices, mut bits) = (vec![*inputs[2], *inputs[3]], vec![inputs[4].bit(0)]);
    for _ in 0..16 {
        let [a, b] = [(); 2].map(|()| wide[random.usize(..wide.len())]);
        let (index, bit) =
            (indices[random.usize(..indices.len())], bits[random.usize(..bits.len())]);
        wide.push(
            [a & b, a | b, a ^ b, !a, mux(bit, a, b), a.with_bit(index, bit)][random.usize(..6)],
        );
        bits.push([a.bit_at(index), a.bit_at(index), a.any(), a.within(b)][random.usize(..4)]);
        indices.extend(random.bool().then(|| a.trailing_zeros()));
    }
    state.next(wide[wide.len() - 1]);
    when(bits[bits.len() - 1], || words.write(inputs[4], wide[wide.len() - 2]));
    let (a, b) = (*inputs[5], *inputs[6]);
    let counts = [a, past(a)].map(Bits::count_ones);
    let arithmetic = [a / b, (a - b) / b, past(a) / b, (a / b) * b, (a - (a >> 3) * b) / b];
    (inputs, concat(bits.into_iter().chain(counts).chain(arithmetic)))
}

#[derive(PartialEq)]
struct Tricky(u64);

ports! {
    struct TrickyPorts {
        inputs: Vec<In>,
        seen: Bits,
    }
}

impl Module for Tricky {
    type Ports = TrickyPorts;

    fn build(&self, m: &Scope) -> TrickyPorts {
        let (inputs, seen) = tricky(m, self.0);
        TrickyPorts { inputs, seen: m.output("seen", seen) }
    }
}

#[test]
fn induction_never_rules_out_a_step_that_the_simulator_takes() {
    for seed in 0..60 {
        let (mut random, (mut bench, ports)) = (Rng::with_seed(seed), Bench::new(Tricky(seed)));
        let mut cycle = || {
            ports.inputs.iter().for_each(|&input| {
                _ = bench.set_words(input, &random_words(&mut random, input.width()))
            });
            let seen = bench.get_words(ports.seen);
            bench.tick();
            seen
        };
        let seen = [cycle(), cycle()];
        let design = design(move |m| {
            let now = tricky(m, seed).1;
            let [first, second] = seen.clone().map(|words| now.eq(literal(&words, now.width())));
            m.assert("never_happens").holds(!(past(first) & second));
        });
        let found = verdicts_with(&design, |options| (options.depth, options.induction) = (2, 1));
        assert_eq!(found, [Verdict::Refuted { cycle: 1 }], "seed {seed}");
    }
}

#[test]
#[ignore = "needs Yosys's ABC"]
fn abc_finds_random_netlists_to_mean_the_same() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..30 {
        std::fs::write(folder.path().join("a.aig"), aiger(&replayed(seed)).unwrap()).unwrap();
        let script = format!("read a.aig; bmc3 -F {}", CYCLES + 1);
        let output = Command::new("yosys-abc").args(["-c", &script]).current_dir(&folder).output();
        let said = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(
            said.contains(&format!("Output 1 of miter \"a\" was asserted in frame {CYCLES}.")),
            "seed {seed}: {said}"
        );
    }
}
