//! Monitors that are added to the units of a finished design, as SystemVerilog's `bind` does. This is
//! not a stable interface.
//!
//! A monitor becomes part of its unit's module, so every engine treats its properties as the unit's own.

#![allow(missing_docs, reason = "the module is hidden")]

mod reset;
mod tap;

use std::marker::PhantomData;
use std::panic::Location;

use self::reset::AtReset;
use crate::build::arena;
use crate::build::error::BuildErrors;
use crate::flat::flatten;
use crate::netlist::{ModuleDef, Node, NodeId, Op, Operator, Property, PropertyKind, StoreKind};
use crate::sim::value::Value;
use crate::system::LEMMAS;
use crate::{Bit, Bits, Design, Reg, Scope, Shape, any, concat, mux, when};

/// The inputs that reset a unit a second time.
const RESTARTS: [&str; 2] = ["restart", crate::build::restart::RESTART];

pub trait Monitor {
    type Error: From<BuildErrors>;

    fn is_bound_to(&self, unit: &str) -> bool;

    /// The monitor is part of the design's own proof, and no user's.
    fn is_own_proof(&self) -> bool;

    /// Adds the monitor's logic and properties. It may be called again for the same unit.
    fn build(&self, m: &Scope, unit: &mut BoundUnit) -> Result<(), Self::Error>;
}

/// The unit that a monitor is being added to.
pub struct BoundUnit {
    name: String,
    reset: Bit,
    /// Otherwise only a prover evaluates the monitor, and can read any instance in the same cycle.
    is_simulated: bool,
    /// The cycles by which the monitor sees every signal late, so that those from behind a link are in step.
    lag: u64,
    /// The lag that the signals read so far need.
    needed_lag: u64,
    /// By node, as far as any was asked for: its value, if it is a constant.
    constants: Vec<Option<Value>>,
    /// The monitor's registers, each with the value that it takes at a clock edge.
    registers: Vec<(Reg, Bits)>,
    signals: Vec<(Vec<String>, Bits)>,
}

/// A register of a monitor, of any width.
#[derive(Clone)]
pub struct Register {
    parts: Vec<Reg>,
    pub value: Bits,
}

impl Design {
    /// The design with `monitor` in every instance of the units that it is bound to. The design's
    /// handles stay valid.
    #[doc(hidden)]
    pub fn with_monitor<M: Monitor>(&self, monitor: &M) -> Result<Design, M::Error> {
        let mut modules = self.modules.to_vec();
        // A parent comes later than its children, so it can read their monitors' signals.
        for (module, unit) in self.units().into_iter().filter(|it| monitor.is_bound_to(&it.1)) {
            let (with_no_lag, lag) = add(modules.clone(), (module, &unit), monitor, 0)?;
            modules =
                if lag == 0 { with_no_lag } else { add(modules, (module, &unit), monitor, lag)?.0 };
        }
        let top =
            flatten(&modules, self.top_module(), &self.name).map_err(|it| BuildErrors(vec![it]))?;
        Ok(Design { name: self.name.clone(), modules: modules.into(), top })
    }

    fn bound_properties(&self) -> impl Iterator<Item = &Property> {
        self.modules.iter().flat_map(|it| &it.properties).filter(|it| it.bound.is_some())
    }

    /// The name of each liveness assertion that a monitor has added.
    #[doc(hidden)]
    pub fn bound_liveness(&self) -> impl Iterator<Item = &str> {
        self.bound_properties().filter(|it| it.kind == PropertyKind::Eventually).map(|it| &*it.name)
    }

    #[doc(hidden)]
    pub fn has_bound_assumptions(&self) -> bool {
        self.bound_properties().any(|it| it.kind == PropertyKind::ModelRequire)
    }

    /// Each module in use, with its unit: the name of its instances, less any number at the end.
    #[doc(hidden)]
    pub fn units(&self) -> Vec<(usize, String)> {
        let mut units = std::collections::BTreeMap::from([(self.top_module(), self.name.clone())]);
        for module in (0..=self.top_module()).rev() {
            let is_used = units.contains_key(&module);
            for instance in self.modules[module].instances.iter().filter(|_| is_used) {
                units.insert(
                    instance.module,
                    instance.name.trim_end_matches(char::is_numeric).into(),
                );
            }
        }
        units.into_iter().collect()
    }
}

/// Returns the modules with the monitor in one of them, and the lag that it needs.
fn add<M: Monitor>(
    modules: Vec<ModuleDef>,
    (module, name): (usize, &str),
    monitor: &M,
    lag: u64,
) -> Result<(Vec<ModuleDef>, u64), M::Error> {
    let (built, mut arena) = arena::enter(|| {
        arena::with(|arena| {
            arena.modules = modules;
            arena.open_copy(name, module);
        });
        let m = Scope(PhantomData);
        let first_property = arena::with(|it| it.def().properties.len());
        let mut unit = BoundUnit::new(name, lag, !monitor.is_own_proof());
        let restarts = RESTARTS.iter().filter_map(|name| m.declared_input(name)).map(|it| *it);
        let is_held = any(restarts.chain((lag > 0).then(|| is_filling(lag))));
        let mut built = Ok(());
        when(!is_held, || built = monitor.build(&m, &mut unit));
        built?;
        unit.finish(is_held);
        arena::with(|arena| {
            for property in &mut arena.current().def.properties[first_property..] {
                if !monitor.is_own_proof() {
                    property.bound.get_or_insert_default().lag = lag;
                    continue;
                }
                (property.simulated, property.bound) = (false, None);
                if property.kind == PropertyKind::Assert
                    && property.name.split('.').any(|it| it == LEMMAS)
                {
                    property.kind = PropertyKind::Lemma;
                }
            }
            arena.close_copy(module);
        });
        Ok(unit.needed_lag)
    });
    match (built, std::mem::take(&mut arena.errors)) {
        (Err(error), _) => Err(error),
        (Ok(lag), errors) if errors.is_empty() => Ok((arena.modules, lag)),
        (_, errors) => Err(BuildErrors(errors).into()),
    }
}

fn register(width: usize, reset: u64) -> Reg {
    Reg(crate::build::state::store(StoreKind::Register { reset }, width.into()))
}

/// Set for the first `lag` cycles, in which the signals of cycle 0 are on their way.
fn is_filling(lag: u64) -> Bit {
    let left = register(Shape::up_to(lag as usize).width(), lag);
    left.next(left.saturating_sub(1));
    left.any()
}

impl BoundUnit {
    fn new(name: &str, lag: u64, is_simulated: bool) -> Self {
        // A wire of its own is no constant to `Self::constant`.
        let reset = arena::node(Op::Wire, &[Bits::lit(1, 0)], 1.into());
        let (constants, registers, signals) = Default::default();
        Self {
            name: name.into(),
            reset,
            is_simulated,
            lag,
            needed_lag: 0,
            constants,
            registers,
            signals,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The reset, which is clear in every cycle that is checked. The monitor's registers start as one
    /// cycle with the reset set would leave them, with the unit's state reset and its inputs zero.
    pub fn reset(&self) -> Bit {
        self.reset
    }

    /// The value of `bits`, if it depends on no signal.
    pub fn constant(&mut self, bits: Bits) -> Option<Value> {
        arena::with(|arena| {
            for node in arena.def().nodes.iter().take(bits.node + 1).skip(self.constants.len()) {
                let known = |&arg: &NodeId| self.constants.get(arg)?.clone();
                let value = match node.op {
                    Op::Pure(Operator::Mux) => known(&node.args[0])
                        .and_then(|it| known(&node.args[if it.bit(0) { 1 } else { 2 }])),
                    Op::Pure(operator) => {
                        node.args.iter().map(known).collect::<Option<Vec<_>>>().map(|args| {
                            Value::apply(
                                operator,
                                &Vec::from_iter(0..args.len()),
                                &args,
                                node.shape.width,
                            )
                        })
                    }
                    _ => None,
                };
                self.constants.push(value);
            }
        });
        self.constants[bits.node].clone()
    }

    /// Whether `bits` is logic of nothing but the reset.
    pub fn follows_only_the_reset(&self, bits: Bits) -> bool {
        arena::with(|arena| {
            let (mut waiting, mut seen) = (vec![bits.node], rustc_hash::FxHashSet::default());
            while let Some(node) = waiting.pop() {
                match &arena.def().nodes[node] {
                    _ if node == self.reset.node || !seen.insert(node) => {}
                    Node { op: Op::Pure(_), args, .. } => waiting.extend(args),
                    _ => return false,
                }
            }
            true
        })
    }

    /// The count of nodes in the unit's module.
    pub fn size(&self) -> usize {
        arena::with(|arena| arena.def().nodes.len())
    }

    /// A register that holds `initial` before the reset.
    pub fn register(&mut self, initial: &Value) -> Register {
        let mut words = vec![0; initial.width().div_ceil(64)];
        initial.write_to(&mut words);
        let part = |(at, word): (usize, u64)| register(64.min(initial.width() - 64 * at), word);
        let parts: Vec<_> = words.into_iter().enumerate().map(part).collect();
        let value = if let [only] = parts[..] { *only } else { concat(parts.iter().copied()) };
        Register { parts, value }
    }

    /// Says what `register` takes at each clock edge.
    pub fn drive(&mut self, register: &Register, next: Bits) {
        for (at, &part) in register.parts.iter().enumerate() {
            self.registers.push((part, next.slice(64 * at, part.width())));
        }
    }

    /// `value` a cycle ago.
    pub fn delayed(&mut self, value: Bits) -> Bits {
        self.delayed_while(value, None)
    }

    /// `value` in the last earlier cycle with `gate`.
    pub fn delayed_while(&mut self, value: Bits, gate: Option<Bit>) -> Bits {
        let register = self.register(&Value::number(0, value.width()));
        self.drive(&register, gate.map_or(value, |it| mux(it | self.reset, value, register.value)));
        register.value
    }

    /// Gives the registers their reset values and their writes.
    fn finish(&mut self, is_held: Bit) {
        let resets = arena::with(|arena| {
            let mut def = std::mem::take(&mut arena.current().def);
            let mut at_reset = AtReset::new(&arena.modules, &def, Some(self.reset.node));
            let resets: Vec<_> = self.registers.iter().map(|it| at_reset.word(it.1.node)).collect();
            for (&(register, _), &reset) in self.registers.iter().zip(&resets) {
                let Op::Read { store, .. } = def.nodes[register.node].op else {
                    unreachable!("it is a register")
                };
                def.stores[store].kind = StoreKind::Register { reset };
            }
            arena.current().def = def;
            resets
        });
        self.registers.iter().for_each(|&(register, next)| register.next(next));
        if self.constant(is_held).is_none() {
            when(is_held, || {
                self.registers.iter().zip(resets).for_each(|(it, reset)| it.0.next(reset))
            });
        }
    }
}

impl Scope {
    /// Says that the property which was stated last fails if a run ends with `waits` set.
    #[doc(hidden)]
    pub fn fails_if_it_ends_with(&self, waits: Bit) {
        let waits = waits & crate::build::control::enclosing_condition();
        arena::with(|arena| {
            let waits = arena.operand(waits, Location::caller());
            let property = arena.current().def.properties.last_mut().expect("one was stated");
            property.bound.get_or_insert_default().is_unmet = Some(waits);
        });
    }
}
