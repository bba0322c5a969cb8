//! A flat Yosys module, checked to have one clock and no latch or loop, and built as our netlist.

use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};
use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_hdl::sim::Engine;
use warpwright_hdl::{Bench, Bits, Design, Module, Reg, Scope, concat, ports};

use super::netlist::{self, Cell, Net, ONE};
use super::{STDIN, cells, line_named};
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

/// Why a cell or a net cannot be built.
#[derive(Clone, Copy)]
enum Flaw {
    Latch,
    Clock,
    ClockAsData,
    Loop,
    Undriven,
    Unsupported,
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

/// The sound cells in the order that they are built, or else the flaw that reaches an output.
fn order(module: &netlist::Module, source: &Source) -> Result<Vec<String>, InputError> {
    let cells: Vec<(&String, &Cell)> = module.cells.iter().collect();
    let driven = cells
        .iter()
        .enumerate()
        .flat_map(|(index, (_, cell))| cell.output().iter().map(move |&net| (net, index)));
    let drivers: FxHashMap<Net, usize> = driven.collect();
    let ports = |direction| {
        module
            .ports
            .values()
            .filter(move |it| it.direction == direction)
            .flat_map(|it| it.bits.iter().copied())
    };
    let inputs: FxHashSet<Net> = ports("input").collect();
    let clock = module.ports.get(CLOCK).map_or(&[][..], |port| &port.bits);
    let flaw_of = |net: Net| match net {
        _ if clock.contains(&net) => Some((Flaw::ClockAsData, net)),
        // One without a name is Yosys's own `x`, such as a word past the end of an array.
        Net::Wire(_) if !inputs.contains(&net) && !drivers.contains_key(&net) => {
            wire_with(module, net).map(|_| (Flaw::Undriven, net))
        }
        _ => None,
    };

    // An edge leads from each cell to one that it reads. The last vertex reads the outputs.
    let (mut reads, root) = (DiGraph::<(), ()>::new(), NodeIndex::new(cells.len()));
    (0..=cells.len()).for_each(|_| _ = reads.add_node(()));
    let assertions =
        cells.iter().filter(|(_, cell)| cell.is_assertion()).flat_map(|(_, cell)| cell.inputs());
    let mut read_by: Vec<Vec<Net>> =
        cells.iter().map(|(_, cell)| cell.inputs().collect()).collect();
    read_by.push(ports("output").chain(assertions).collect());
    for (index, nets) in read_by.iter().enumerate() {
        let needed: FxHashSet<_> = nets.iter().filter_map(|net| drivers.get(net)).collect();
        needed
            .into_iter()
            .for_each(|&it| _ = reads.add_edge(NodeIndex::new(index), NodeIndex::new(it), ()));
    }
    let mut flaws: Vec<_> =
        read_by.iter().map(|nets| nets.iter().find_map(|&net| flaw_of(net))).collect();
    for ((_, cell), flaw) in cells.iter().zip(&mut flaws) {
        let own = match &*cell.kind {
            "$dff" if cell.port("CLK") == clock && cell.parameters.is_set("CLK_POLARITY") => None,
            "$dff" => Some(Flaw::Clock),
            "$dlatch" | "$adlatch" | "$dlatchsr" | "$sr" => Some(Flaw::Latch),
            _ => (!cells::is_supported(cell)).then_some(Flaw::Unsupported),
        };
        *flaw = own.map(|it| (it, cell.output().first().copied().unwrap_or(ONE))).or(*flaw);
    }

    let mut within_a_cycle = reads.clone();
    let holds_state =
        |index: usize| cells.get(index).is_some_and(|(_, cell)| !cell.port("Q").is_empty());
    within_a_cycle.retain_edges(|graph, edge| {
        graph.edge_endpoints(edge).is_some_and(|(from, _)| !holds_state(from.index()))
    });
    let knots = kosaraju_scc(&within_a_cycle);
    for knot in knots.iter().filter(|it| it.len() > 1 || within_a_cycle.contains_edge(it[0], it[0]))
    {
        let mut nets = knot.iter().flat_map(|it| cells[it.index()].1.output());
        let named = nets.find(|&&net| wire_with(module, net).is_some());
        flaws[knot[0].index()] = Some((Flaw::Loop, named.copied().unwrap_or(ONE)));
    }

    if let Some((at, (flaw, net))) =
        Dfs::new(&reads, root).iter(&reads).find_map(|at| Some((at, flaws[at.index()]?)))
    {
        return Err(flaw.error(module, cells.get(at.index()).map(|it| it.1), net, source));
    }
    let mut spoiled = Dfs::empty(Reversed(&reads));
    spoiled.stack.extend((0..cells.len()).filter(|&it| flaws[it].is_some()).map(NodeIndex::new));
    let spoiled: FxHashSet<_> = spoiled.iter(Reversed(&reads)).collect();
    let sound = knots.into_iter().flatten().filter(|it| *it != root && !spoiled.contains(it));
    let sound = sound.map(|it| cells[it.index()]).filter(|(_, cell)| !cell.output().is_empty());
    Ok(sound.map(|(name, _)| name.clone()).collect())
}

/// Of the named wires that have `net`, the outermost. A port is mostly a copy of another.
fn wire_with(module: &netlist::Module, net: Net) -> Option<(&str, &netlist::Wire)> {
    let wires = module
        .named_wires()
        .filter(|(_, wire)| matches!(net, Net::Wire(_)) && wire.bits.contains(&net));
    wires.min_by_key(|(name, _)| (name.matches('.').count(), module.ports.contains_key(*name)))
}

impl Flaw {
    fn error(
        self,
        module: &netlist::Module,
        cell: Option<&Cell>,
        net: Net,
        source: &Source,
    ) -> InputError {
        let wire = wire_with(module, net);
        let name = wire.map_or("a signal".into(), |(name, _)| format!("`{name}`"));
        let (message, help) = match self {
            Self::Latch => (
                format!("{name} is a latch"),
                "assign it on every path of its block, as with a default at the top",
            ),
            Self::Clock => (
                format!("{name} is not clocked by the rising edge of `{CLOCK}`"),
                "there is one clock: use `posedge clk`, and an `if` to enable it",
            ),
            Self::ClockAsData => {
                (format!("logic reads `{CLOCK}`"), "use it only in `always @(posedge clk)`")
            }
            Self::Loop => (
                format!("{name} is in a combinational loop"),
                "break the loop, or put a register in it",
            ),
            Self::Undriven => (
                format!("{name} is used but never driven"),
                "check its spelling, and assign all its bits",
            ),
            Self::Unsupported => (
                format!(
                    "{name} needs Yosys's `{}` cell, which is not supported",
                    cell.map_or("", |it| &it.kind)
                ),
                "write it with other operators",
            ),
        };
        let [of_cell, of_wire] =
            [cell.map(Cell::source), wire.map(|(_, it)| it.attributes.text("src"))];
        let places =
            if matches!(self, Self::Undriven) { [of_wire, of_cell] } else { [of_cell, of_wire] };
        let place = places
            .into_iter()
            .flatten()
            .chain([module.source()])
            .find_map(|it| line_named(source, it));
        let included = of_cell
            .and_then(|it| it.split('|').find(|it| !it.is_empty() && !it.starts_with(STDIN)));
        let message = message + &included.map_or(String::new(), |it| format!(", at {it}"));
        place.iter().fold(InputError::new(message).help(help), InputError::at)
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
