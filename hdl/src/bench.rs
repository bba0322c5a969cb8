//! A testbench for one module.

use std::io;

use rustc_hash::FxHashMap;

use crate::build::shape::Format;
use crate::flat::{top_mask, words_for};
use crate::netlist::{NodeId, Op};
use crate::sim::{Change, Engine, Failure, Options, Simulator, Slot, Traced};
use crate::wave::{self, Vcd, Waveform};
use crate::{Bits, Design, In, Module, Ports};

/// Drives one module a cycle at a time, checking every property and recording every signal.
///
/// ```
/// # use warpwright_hdl::*;
/// /// Holds one word of a stream.
/// #[derive(PartialEq)]
/// struct Stage;
///
/// ports! {
///     struct StagePorts { push: Sink, pop: Source }
/// }
///
/// impl Module for Stage {
///     type Ports = StagePorts;
///
///     fn build(&self, m: &Scope) -> StagePorts {
///         let (word, full) = (m.reg("word", 8), m.flag("full", false));
///         let (push, pop) = (m.sink("push", 8, !full), m.source("pop", full, *word));
///         when(push.fire(), || word.next(push.data));
///         when(push.fire() | pop.fire(), || full.next(!full));
///         m.assert("offers_what_it_took").given(push.fire()).holds_next(pop.valid);
///         StagePorts { push, pop }
///     }
/// }
///
/// let (mut tb, stage) = Bench::new(Stage);
/// tb.set(stage.push.valid, 1).set(stage.push.data, 42).run(2);
/// assert_eq!(tb.get(stage.pop.data), 42);
/// assert!(tb.wave(["full"]).ends_with("full  ___/‾‾"));
/// // The stream's own rule: an offer may not be withdrawn.
/// let failure = tb.set(stage.push.valid, 0).try_run(1).err().unwrap();
/// assert_eq!(failure.name, "top.push_holds_until_taken");
/// ```
pub struct Bench {
    design: Design,
    at_reset: Simulator,
    simulator: Simulator,
    history: Vec<Change>,
    /// Cache of the slots that [`Self::last`] has looked up, by the handle's stamp and node.
    probes: FxHashMap<(u32, NodeId), Slot>,
}

impl Bench {
    /// A bench on the reference engine, with the module called `top`.
    ///
    /// # Panics
    /// If the module does not build.
    #[track_caller]
    pub fn new<M: Module>(module: M) -> (Bench, M::Ports) {
        Self::named("top", module)
    }

    /// As [`Self::new`], with the module called `name`.
    #[track_caller]
    pub fn named<M: Module>(name: &str, module: M) -> (Bench, M::Ports) {
        match Design::build(name, module) {
            Ok((design, ports)) => (Self::of(&design, Engine::Reference, 0), ports),
            Err(errors) => panic!("{errors}"),
        }
    }

    /// A bench for a built design. `seed` draws the values of [`crate::Scope::any_index`].
    pub fn of(design: &Design, engine: Engine, seed: u64) -> Bench {
        let options = Options {
            engine,
            check: true,
            trace: vec![design.name.clone()],
            seed,
            ..Options::default()
        };
        let (simulator, history, probes) =
            (Simulator::new(design, &options), Vec::new(), FxHashMap::default());
        Self { design: design.clone(), at_reset: simulator.clone(), simulator, history, probes }
    }

    /// Resets the bench as [`Self::of`] would with `seed`, without compiling again.
    pub fn restart(&mut self, seed: u64) {
        self.simulator = self.at_reset.clone();
        self.simulator.domains_mut().iter_mut().for_each(|domain| domain.draw_indices(seed));
        self.history.clear();
    }

    /// Gives an input a value from this cycle on.
    ///
    /// # Panics
    /// If the value does not fit.
    #[track_caller]
    pub fn set(&mut self, input: In, value: u64) -> &mut Self {
        self.set_words(input, &[value])
    }

    /// As [`Self::set`], with 64-bit words from the least significant.
    #[track_caller]
    pub fn set_words(&mut self, input: In, words: &[u64]) -> &mut Self {
        let (width, mut padded) = (input.width(), words.to_vec());
        padded.resize(words_for(width), 0);
        let fits = words.len() <= padded.len() && padded[padded.len() - 1] <= top_mask(width);
        assert!(fits, "{words:?} does not fit in {width} bits");
        let slot = self.simulator.slot(input);
        self.simulator.domains_mut()[slot.domain()].set_words(slot, &padded);
        self
    }

    /// The low 64 bits of a named signal in this cycle, with the inputs as they are now.
    pub fn get(&self, signal: impl Ports) -> u64 {
        self.get_words(signal)[0]
    }

    /// As [`Self::get`], as 64-bit words from the least significant.
    pub fn get_words(&self, signal: impl Ports) -> Vec<u64> {
        let probe = self.simulator.probe(signal);
        let mut scratch = self.simulator.domains()[probe.domain()].clone();
        scratch.step();
        scratch.words(probe).to_vec()
    }

    /// A named signal's value in the cycle that has just ended. Much cheaper than [`Self::get`].
    pub fn last(&mut self, signal: Bits) -> &[u64] {
        let known = self.probes.entry((signal.stamp, signal.node));
        let probe = *known.or_insert_with(|| self.simulator.probe(signal));
        self.simulator.domains()[probe.domain()].words(probe)
    }

    /// A port's path from the module, and `words` formatted as a value of that port.
    pub fn describe(&self, port: Bits, words: &[u64]) -> (String, String) {
        let modules = &self.design.modules;
        let (mut module, mut node) = (&modules[self.design.top_module()], port.node);
        let mut path = String::new();
        while let Op::Child { instance, node: inner } = module.nodes[node].op {
            let instance = &module.instances[instance];
            path = format!("{path}{}.", instance.name);
            (module, node) = (&modules[instance.module], inner);
        }
        // An output that shares its register's name is known by that register.
        let mut nodes = std::iter::once(&node).chain(&module.nodes[node].args);
        path += nodes.find_map(|&node| module.name_of(node)).unwrap_or("?");

        let value = match (port.shape.format, words) {
            (Format::Enum(names), &[value]) if value < names.len() as u64 => {
                names[value as usize].into()
            }
            (Format::Bits, _) if port.width() > 1 => {
                let digits: String = words.iter().rev().map(|it| format!("{it:016x}")).collect();
                format!("0x{:0>1}", digits.trim_start_matches('0'))
            }
            _ => words.iter().rev().map(u64::to_string).collect::<Vec<_>>().join("_"),
        };
        (path, value)
    }

    /// Advances the clock by one cycle.
    ///
    /// # Panics
    /// If a property fails.
    #[track_caller]
    pub fn tick(&mut self) -> &mut Self {
        self.run(1)
    }

    /// As [`Self::tick`], `cycles` times. Idle cycles cost nothing.
    #[track_caller]
    pub fn run(&mut self, cycles: u64) -> &mut Self {
        if let Err(failure) = self.try_run(cycles) {
            panic!("{failure}");
        }
        self
    }

    /// As [`Self::run`], but a failing property is returned.
    pub fn try_run(&mut self, cycles: u64) -> Result<(), Failure> {
        let result = self.simulator.run(cycles);
        self.history.extend(self.simulator.take_changes());
        result
    }

    /// The underlying simulator.
    pub fn simulator(&self) -> &Simulator {
        &self.simulator
    }

    /// The cycles so far as text, a line for each signal. Names are paths from the module.
    ///
    /// # Panics
    /// If there is no such signal.
    #[track_caller]
    pub fn wave<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> String {
        let signals: Vec<_> = names.into_iter().map(|it| (it, self.traced(it))).collect();
        wave::text::draw(&signals, &self.history, self.simulator.now())
    }

    /// A signal's 64-bit words in each of `cycles`, which ascend. `name` is a path from the module.
    ///
    /// # Panics
    /// If there is no such signal.
    #[track_caller]
    pub fn values(&self, name: &str, cycles: impl IntoIterator<Item = u64>) -> Vec<Vec<u64>> {
        wave::text::sample(self.traced(name), &self.history, cycles, <[u64]>::to_vec)
    }

    #[track_caller]
    fn traced(&self, name: &str) -> &Traced {
        let path = format!("{}.{name}", self.simulator.name());
        let mut traced = self.simulator.traced().iter();
        match traced.find(|signal| format!("{}.{}", signal.scope, signal.name) == path) {
            Some(signal) => signal,
            None => panic!("no signal is named `{name}`"),
        }
    }

    /// Writes the cycles so far as VCD, a nanosecond each.
    pub fn write_vcd(&self, out: impl io::Write) -> io::Result<()> {
        let sink = Box::new(Vcd::new(out));
        let mut vcd = Waveform::new(sink, &self.simulator, 1000, &[], wave::Window::ALL)?;
        vcd.hold(self.history.iter().copied());
        vcd.finish(self.simulator.now()).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scope;

    #[derive(PartialEq)]
    struct Drawn;

    impl Module for Drawn {
        type Ports = Bits;

        fn build(&self, m: &Scope) -> Bits {
            m.output("drawn", m.any_index("index", 1000))
        }
    }

    #[test]
    fn a_restart_draws_indices_as_a_new_bench_would() {
        let (design, drawn) = Design::build("top", Drawn).unwrap();
        let mut bench = Bench::of(&design, Engine::Jit, 0);
        let values = [1, 2, 3].map(|seed| {
            bench.restart(seed);
            let value = bench.tick().last(drawn)[0];
            assert_eq!(value, Bench::of(&design, Engine::Reference, seed).get(drawn));
            assert_eq!(bench.simulator().now(), 1);
            value
        });
        assert!(values[0] != values[1] && values[1] != values[2], "{values:?}");
    }
}
