//! A flat Yosys module, built as our netlist.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_hdl::sim::Engine;
use warpwright_hdl::{Bench, Bits, Design, Module, Reg, Scope, concat, ports};

use super::cells;
use super::flaws::{order, wire_with};
use super::netlist::{self, Cell, Net, ONE};
use crate::source::{InputError, Source};

pub const CLOCK: &str = "clk";
pub const RESET: &str = "rst";
const MAX_CELLS: usize = 100_000;
/// A register's reset value has at most this many bits, so a wider one is cut up.
const REGISTER_BITS: usize = 64;

pub struct Circuit {
    logic: Arc<Logic>,
    /// For each of [`Logic::registers`].
    resets: Vec<u64>,
    /// The registers that have neither a reset nor an initial value.
    pub unset: Vec<String>,
}

struct Logic {
    module: netlist::Module,
    /// The cells that can be built, each after those that it reads within a cycle.
    order: Vec<String>,
}

impl Circuit {
    /// Logic that reaches no output or assertion is kept for waveforms, and dropped if it has a flaw.
    pub fn new(module: netlist::Module, source: &Source) -> Result<Self, InputError> {
        if let count = module.cells.len()
            && count > MAX_CELLS
        {
            let name = source.path().display();
            return Err(InputError::new(format!(
                "{name} has {count} cells, and the limit is {MAX_CELLS}"
            )));
        }
        let logic = Arc::new(Logic { order: order(&module, source)?, module });
        let after_reset = |unset| -> Result<Vec<u64>, InputError> {
            let (design, ports) = Design::build("arbiter", InReset { logic: logic.clone(), unset })
                .map_err(|errors| {
                    InputError::new(format!(
                        "{} does not build:\n{errors}",
                        source.path().display()
                    ))
                })?;
            let mut bench = Bench::of(&design, Engine::Reference, 0);
            bench.tick();
            Ok(ports.registers.iter().map(|&it| bench.get(it)).collect())
        };
        let (resets, from_ones) = (after_reset(false)?, after_reset(true)?);
        let differing =
            logic.registers().zip(resets.iter().zip(from_ones)).filter(|(_, (a, b))| *a != b);
        let unset = differing
            .filter_map(|((nets, _), _)| Some(wire_with(&logic.module, nets[0])?.0.into()))
            .collect();
        Ok(Self { logic, resets, unset })
    }

    /// Builds it in the state that a cycle of reset leaves, and returns `output`. `input` gives each
    /// port's value, and `taken` has the names that `m` is using.
    pub fn build(
        &self,
        m: &Scope,
        input: impl Fn(&str) -> Bits,
        taken: &[&str],
        output: &str,
    ) -> Bits {
        let module = &self.logic.module;
        let input = |name: &str| if name == RESET { Bits::lit(1, 0) } else { input(name) };
        let mut built = self.logic.build(m, input, &self.resets, taken);
        for (name, wire) in
            module.named_wires().filter(|(name, _)| !module.ports.contains_key(*name))
        {
            if !built.registers.iter().any(|(own, _)| own == name)
                && wire.bits.iter().all(|&it| built.has(it))
            {
                m.name(built.claim(name), built.word(&wire.bits));
            }
        }
        for (label, cell) in module.cells.iter().filter(|(_, cell)| cell.is_assertion()) {
            let line = cell
                .source()
                .rsplit(':')
                .next()
                .and_then(|it| it.split('.').next())
                .unwrap_or_default();
            let name = if label.contains('$') {
                format!("assertion_on_line_{line}")
            } else {
                label.clone()
            };
            let claim = m.assert(built.claim(&name));
            claim.given(built.word(cell.port("EN"))).holds(built.word(cell.port("A")));
        }
        built.word(&module.ports[output].bits)
    }
}

#[derive(Default)]
struct Built {
    /// Each net's word, and its place there.
    nets: FxHashMap<Net, (usize, usize)>,
    words: Vec<Bits>,
    /// With the wire that each is named after.
    registers: Vec<(String, Reg)>,
    names: FxHashSet<String>,
}

impl Built {
    fn has(&self, net: Net) -> bool {
        matches!(net, Net::Constant(_)) || self.nets.contains_key(&net)
    }

    fn add(&mut self, nets: &[Net], word: Bits) {
        self.nets
            .extend(nets.iter().enumerate().map(|(place, &net)| (net, (self.words.len(), place))));
        self.words.push(word);
    }

    /// `x` and `z` are zero.
    fn word(&self, nets: &[Net]) -> Bits {
        let continues = |a: &Net, b: &Net| match [a, b].map(|net| self.nets.get(net)) {
            [Some(&(word, place)), Some(&next)] => next == (word, place + 1),
            [a, b] => a.is_none() && b.is_none(),
        };
        let part = |run: &[Net]| match self.nets.get(&run[0]) {
            Some(&(word, _)) if self.words[word].width() == run.len() => vec![self.words[word]],
            Some(&(word, place)) => vec![self.words[word].slice(place, run.len())],
            None => run
                .chunks(REGISTER_BITS)
                .map(|it| Bits::lit(it.len(), number(it.iter().map(|&net| net == ONE))))
                .collect(),
        };
        match &nets.chunk_by(continues).flat_map(part).collect::<Vec<_>>()[..] {
            [] => Bits::lit(1, 0),
            &[only] => only,
            parts => concat(parts.iter().copied()),
        }
    }

    fn claim(&mut self, name: &str) -> String {
        let mut name = name.to_owned();
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

/// From its lowest bit up.
fn number(bits: impl DoubleEndedIterator<Item = bool>) -> u64 {
    bits.rev().fold(0, |high, bit| high << 1 | u64::from(bit))
}

impl Logic {
    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.order.iter().map(|name| &self.module.cells[name])
    }

    /// The nets of each, and of its next value.
    fn registers(&self) -> impl Iterator<Item = (&[Net], &[Net])> {
        let registers = self.cells().filter(|cell| cell.is_register());
        registers.flat_map(|it| {
            it.port("Q").chunks(REGISTER_BITS).zip(it.port("D").chunks(REGISTER_BITS))
        })
    }

    fn build(
        &self,
        m: &Scope,
        input: impl Fn(&str) -> Bits,
        resets: &[u64],
        taken: &[&str],
    ) -> Built {
        let (module, mut built) = (&self.module, Built::default());
        built.names.extend(taken.iter().map(|&name| name.into()));
        for (name, port) in
            module.ports.iter().filter(|(name, it)| it.direction == "input" && *name != CLOCK)
        {
            built.add(&port.bits, input(name).resize(port.bits.len()));
        }
        let inner = || module.named_wires().filter(|(name, _)| !module.ports.contains_key(*name));
        let wholes: FxHashMap<_, _> = inner().map(|(name, wire)| (&wire.bits[..], name)).collect();
        for (index, ((nets, _), &reset)) in self.registers().zip(resets).enumerate() {
            let name = wholes.get(nets).map_or(format!("register{index}"), |&name| name.into());
            let register = m.reg_init(built.claim(&name), nets.len(), reset);
            built.add(nets, *register);
            built.registers.push((name, register));
        }
        for cell in self.cells().filter(|cell| !cell.is_register()) {
            built.add(cell.output(), cells::lower(cell, |nets| built.word(nets)));
        }
        for ((_, next), (_, register)) in self.registers().zip(&built.registers) {
            register.next(built.word(next));
        }
        built
    }
}

/// The logic from power-up, with reset held and every other input clear.
struct InReset {
    logic: Arc<Logic>,
    /// What a bit without an initial value starts as.
    unset: bool,
}

impl PartialEq for InReset {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.logic, &other.logic) && self.unset == other.unset
    }
}

ports! {
    struct State {
        registers: Vec<Bits>,
    }
}

impl Module for InReset {
    type Ports = State;

    fn build(&self, m: &Scope) -> State {
        let wires = self.logic.module.netnames.values();
        let initial =
            wires.flat_map(|wire| wire.bits.iter().zip(wire.attributes.text("init").chars().rev()));
        let known: FxHashMap<_, _> = initial.filter(|&(_, bit)| bit != 'x').collect();
        let starts = |net| known.get(net).map_or(self.unset, |&bit| bit == '1');
        let values: Vec<_> =
            self.logic.registers().map(|(nets, _)| number(nets.iter().map(starts))).collect();
        let built = self.logic.build(m, |name| Bits::lit(1, (name == RESET).into()), &values, &[]);
        State { registers: built.registers.into_iter().map(|(_, register)| *register).collect() }
    }
}
