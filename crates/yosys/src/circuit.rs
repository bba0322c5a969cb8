//! A flat Yosys module and its statements, built as our netlist.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_hdl::{Bit, Bits, Reg, Scope, all, any, mux};
use warpwright_io::{InputError, Place};
use warpwright_sva::Fairness;

use crate::checking::{PICKED, Reading};
use crate::files::Files;
use crate::flaws::{order, wire_with};
use crate::logic::{Builder, Cycle, Logic, Register, Undefined, on_line};
use crate::netlist::{Net, UNDEFINED};
use crate::reset;
use crate::statements::{Kind, Statement};
use crate::tables::Table;

pub const CLOCK: &str = "clk";
pub const RESET: &str = "rst";

pub struct Circuit {
    logic: Arc<Logic>,
    /// The module's `file:line`.
    place: String,
    pub statements: Vec<Statement>,
    /// The reset value of each of [`Logic::registers`], with zero for every undefined value.
    resets: Vec<u64>,
    /// What [`reset::of_tables`] gives.
    table_resets: Option<Vec<Vec<bool>>>,
    /// For each register: whether its reset value depends on an undefined value. Only proofs ask.
    varying: OnceLock<Vec<bool>>,
}

/// The module that a circuit is built in.
pub struct Site<'a> {
    pub m: &'a Scope,
    /// The value of each input port.
    pub input: &'a dyn Fn(&str) -> Bits,
    /// The names of the module's other signals and properties.
    pub reserved_names: &'a [&'a str],
    /// The module's second reset, if it has one.
    pub restart: Option<Bit>,
    /// Other hardware drives the inputs, and must keep to the circuit's assumptions.
    pub checks_assumptions: bool,
    /// The outputs that must be registers. They depend on no input.
    pub registered: &'a [&'a str],
}

struct Names(FxHashSet<String>);

impl Names {
    fn claim(&mut self, name: &str) -> String {
        let mut name = name.to_owned();
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

impl Circuit {
    /// Logic that reaches no output or statement is kept for waveforms, and dropped if it has a flaw.
    pub fn new(Reading { module, statements }: Reading, files: &Files) -> Result<Self, InputError> {
        let order = order(&module, statements.iter().flat_map(Statement::nets), files)?;
        let place = files.innermost_place(module.source()).unwrap_or(files.main().place(0..0));
        let logic = Arc::new(Logic::new(module, order, files));
        let resets = reset::values(&logic).map_err(|errors| {
            InputError::new(format!("{} does not build:\n{errors}", files.main().path().display()))
        })?;
        let table_resets = reset::of_tables(&logic);
        Ok(Self {
            logic,
            place: place.to_string(),
            statements,
            resets,
            table_resets,
            varying: OnceLock::new(),
        })
    }

    /// Such a circuit cannot be built, since our memories reset to zeros.
    pub fn has_tables_that_reset_to_ones(&self) -> bool {
        self.table_resets.is_none()
    }

    pub fn has_port(&self, name: &str) -> bool {
        self.logic.module.ports.contains_key(name)
    }

    /// An input on which `output` depends within a cycle, with the output's place.
    pub fn input_behind(&self, output: &str, files: &Files) -> Option<(&str, Place)> {
        let module = &self.logic.module;
        let cone = self.logic.within_a_cycle(&module.ports[output].bits);
        let mut inputs =
            module.ports.iter().filter(|(name, it)| it.direction == "input" && *name != RESET);
        let (name, _) = inputs.find(|(_, port)| port.bits.iter().any(|net| cone.contains(net)))?;
        let place = files.innermost_place(module.netnames[output].attributes.text("src"));
        Some((name, place.unwrap_or(files.main().place(0..0))))
    }

    fn varying(&self) -> &[bool] {
        let find = || reset::varying(&self.logic, &self.resets).expect("the same logic has built");
        self.varying.get_or_init(find)
    }

    /// The named registers that reset does not give one value. Loop variables are left out.
    pub fn unset(&self) -> Vec<&str> {
        let (module, drivers) = (&self.logic.module, self.logic.module.drivers());
        let statements = self.statements.iter().flat_map(Statement::nets);
        let observed = module.cone(module.port_nets("output").chain(statements));
        let takes_only_constants = |register: &Register| {
            let (mut waiting, mut seen) = (register.next.to_vec(), FxHashSet::default());
            while let Some(net) = waiting.pop() {
                match drivers.get(&net) {
                    _ if register.nets.contains(&net) || !seen.insert(net) => {}
                    Some((cell, _)) if ["$mux", "$pmux"].contains(&&*cell.kind) => {
                        waiting.extend([cell.port("A"), cell.port("B")].concat());
                    }
                    _ if matches!(net, Net::Constant(_)) => {}
                    _ => return false,
                }
            }
            true
        };
        let varying = self.logic.registers().zip(self.varying()).filter(|it| *it.1).map(|it| it.0);
        let kept = varying.filter(|it| {
            !it.is_for_checking
                && (it.nets.iter().any(|net| observed.contains(net)) || !takes_only_constants(it))
        });
        let mut names: Vec<_> =
            kept.filter_map(|it| Some(wire_with(module, it.nets[0])?.0)).collect();
        names.dedup();
        names
    }

    /// Builds the circuit in the state that a cycle of reset leaves, and returns `outputs`.
    pub fn build(&self, site: &Site, undefined: Undefined, outputs: &[&str]) -> Vec<Bits> {
        site.m.written_at(&self.place, || self.build_all(site, undefined, outputs))
    }

    fn build_all(&self, site: &Site, undefined: Undefined, outputs: &[&str]) -> Vec<Bits> {
        let (m, logic, module) = (site.m, &*self.logic, &self.logic.module);
        let mut names = Names(site.reserved_names.iter().map(|&name| name.into()).collect());
        let inner = || module.named_wires().filter(|(name, _)| !module.ports.contains_key(*name));
        let wholes: FxHashMap<_, _> = inner().map(|(name, wire)| (&wire.bits[..], name)).collect();
        let registers =
            logic.registers().zip(&self.resets).enumerate().map(|(index, (it, &reset))| {
                let name =
                    wholes.get(it.nets).map_or(format!("register{index}"), |&name| name.into());
                m.written_at(it.place, || m.reg_init(names.claim(&name), it.nets.len(), reset))
            });
        let registers: Vec<_> = registers.collect();

        let mut builder = Builder::new(m, logic, undefined);
        let mut state: Vec<_> = registers.iter().map(|register| **register).collect();
        let is_computed = self.computed_resets(undefined);
        if is_computed.contains(&true) {
            let is_first = m.flag(names.claim("reset_has_just_ended"), true);
            is_first.next(false);
            let first = reset::after_reset(&builder, logic, UNDEFINED);
            for index in (0..state.len()).filter(|&it| is_computed[it]) {
                state[index] = mux(is_first, first[index], state[index]);
            }
        }
        for ((name, writes, place), cleared) in
            logic.tables().zip(self.table_resets.iter().flatten())
        {
            let table = || {
                Table::new(m, &names.claim(name), writes, undefined == Undefined::Free, |port| {
                    cleared[port]
                })
            };
            builder.tables.insert(name, m.written_at(place, table));
        }
        let input = |name: &str| if name == RESET { Bits::lit(1, 0) } else { (site.input)(name) };
        let cycle = builder.cycle(input, &state, false);
        for (it, register) in logic.registers().zip(&registers) {
            m.written_at(it.place, || register.next(cycle.word(it.next, &on_line(it.place))));
        }

        for (name, writes, place) in logic.tables() {
            m.written_at(place, || builder.tables[name].write(writes, &cycle, place));
        }

        let named: FxHashSet<_> = logic.registers().filter_map(|it| wholes.get(it.nets)).collect();
        for (name, wire) in inner().filter(|(name, _)| !named.contains(name)) {
            if wire.bits.iter().all(|&it| cycle.has(it)) {
                m.name(names.claim(name), cycle.shown(&wire.bits));
            }
        }
        self.state_properties(site, &cycle, &mut names);
        let mut retimed = self.retimed(site, &builder, &registers, &mut names);
        let output = |&it: &&str| {
            retimed
                .remove(it)
                .unwrap_or_else(|| cycle.word(&module.ports[it].bits, &format!("in_{it}")))
        };
        outputs.iter().map(output).collect()
    }

    /// A register for each output that must be one. It takes the output's value in the next state,
    /// so it always has the value in this one.
    fn retimed<'a>(
        &self,
        site: &Site<'a>,
        builder: &Builder,
        registers: &[Reg],
        names: &mut Names,
    ) -> FxHashMap<&'a str, Bits> {
        if site.registered.is_empty() {
            return FxHashMap::default();
        }
        let (m, logic) = (site.m, &self.logic);
        let nets: Vec<_> =
            site.registered.iter().map(|&it| logic.module.ports[it].bits.clone()).collect();
        let next_state: Vec<_> = registers.iter().map(|it| it.latest()).collect();
        let next = builder.cone(&nets.concat(), &next_state);
        let resets = reset::of_nets(logic, &self.resets, &nets);
        let register = |((&name, nets), reset): ((&&'a str, &Vec<Net>), Option<u64>)| {
            if reset.is_none() {
                m.refuse(format!("reset must clear the bits of `{name}` above the 64th"));
            }
            let register = m.reg_init(
                names.claim(&format!("{name}_register")),
                nets.len(),
                reset.unwrap_or(0),
            );
            register.next(next.word(nets, &format!("in_{name}")));
            (name, *register)
        };
        site.registered.iter().zip(&nets).zip(resets).map(register).collect()
    }

    /// For each register: whether its reset value is not a constant, so the circuit computes it.
    fn computed_resets(&self, undefined: Undefined) -> Vec<bool> {
        let is_free = undefined == Undefined::Free;
        let has_picks = self.logic.has_picks();
        let is_computed = |(index, it): (usize, Register)| {
            (is_free || has_picks && it.is_for_checking) && self.varying()[index]
        };
        self.logic.registers().enumerate().map(is_computed).collect()
    }

    /// The user's assumptions narrow only the user's own assertions and covers: the module's other
    /// properties must hold on every legal input. Where hardware drives the inputs, it must keep them.
    fn state_properties(&self, site: &Site, cycle: &Cycle, names: &mut Names) {
        let &Site { m, restart, checks_assumptions, .. } = site;
        let bit = |net: Net| cycle.word(&[net], "in_a_statement");
        let applies = |it: &Statement| {
            let conditions =
                it.conditions.iter().map(|&(net, set)| if set { bit(net) } else { !bit(net) });
            all(conditions.chain(restart.map(|it| !it)))
        };
        let (fair, assumptions): (Vec<&Statement>, Vec<_>) = self
            .statements
            .iter()
            .filter(|it| it.kind == Kind::Assume)
            .partition(|it| it.is_liveness);
        let waits = |it: &Statement| applies(it) & !bit(it.holds);
        let fairness = Fairness::new(m, "fairness.", &Vec::from_iter(fair.into_iter().map(waits)));
        let is_assumed = (!assumptions.is_empty()).then(|| {
            let was_broken = m.flag(names.claim("an_assumption_was_broken"), false);
            let is_broken =
                was_broken | any(assumptions.iter().map(|it| applies(it) & !bit(it.holds)));
            was_broken.next(is_broken);
            !is_broken
        });
        for it in &self.statements {
            let name = names.claim(&it.name);
            m.written_at(&it.place.to_string(), || {
                let narrowed = all([applies(it)].into_iter().chain(is_assumed));
                match it.kind {
                    Kind::Assert if it.is_liveness => {
                        fairness.assert_end_of(m, &name, narrowed, narrowed & waits(it), &[])
                    }
                    Kind::Assume if it.is_liveness => {}
                    Kind::Assert => m.assert(name).given(narrowed).holds(bit(it.holds)),
                    Kind::Cover => m.cover(name, narrowed & bit(it.holds)),
                    Kind::Assume if checks_assumptions && !self.reads_a_pick(it) => {
                        m.require(name).given(applies(it)).holds(bit(it.holds));
                    }
                    Kind::Assume => {}
                }
            });
        }
    }

    /// An assumption that reads an `anyconst` constrains the prover's choice, not the inputs.
    fn reads_a_pick(&self, statement: &Statement) -> bool {
        let (module, cone) = (&self.logic.module, self.logic.module.cone(statement.nets()));
        let picks = module.cells.values().filter(|cell| cell.kind == PICKED);
        picks.flat_map(|cell| cell.output()).any(|net| cone.contains(net))
    }
}
