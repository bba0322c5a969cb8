//! Reading any named signal in or under a unit.

use std::marker::PhantomData;
use std::panic::Location;

use super::reset::AtReset;
use super::{BoundUnit, register};
use crate::build::arena;
use crate::build::control::under;
use crate::netlist::{Coupling, ModuleDef, Node, NodeId, Op};
use crate::verilog::legal;
use crate::{Bits, Scope, concat};

/// A name is the same in the design, in a waveform and in exported Verilog, but for its punctuation and
/// for the mark after a reserved word.
fn is_called(own: &str, name: &str) -> bool {
    own == name || legal(own) == legal(name)
}

fn own_handle(node: NodeId) -> Bits {
    arena::with(|it| Bits { stamp: it.def().stamp, node, shape: it.def().nodes[node].shape })
}

/// Adds to a finished module with `build`.
fn edit<T>(module: usize, build: impl FnOnce() -> T) -> T {
    arena::with(|arena| arena.open_copy("", module));
    let built = build();
    arena::with(|arena| arena.close_copy(module));
    built
}

/// The node `node` of an instance, in the module that is open.
fn child(instance: usize, node: NodeId) -> Bits {
    arena::with(|arena| {
        let module = arena.def().instances[instance].module;
        let (shape, line) = (arena.modules[module].nodes[node].shape, Location::caller());
        arena.push(Node { op: Op::Child { instance, node }, args: Vec::new(), shape, line })
    })
}

/// The instances that `path` leads through, and the node at its end. The error has the names that
/// could stand for the first part of it that is unknown, and that part's place.
fn find<'a>(
    modules: &'a [ModuleDef],
    mut def: &'a ModuleDef,
    path: &[String],
) -> Result<(Vec<usize>, NodeId), (usize, Vec<String>)> {
    let mut instances = Vec::new();
    for (place, name) in path.iter().enumerate() {
        // A signal of a user's Verilog has the names of its own instances in its name.
        let rest = path[place..].join(".");
        if let Some(signal) = def
            .signals
            .iter()
            .find(|it| is_called(&it.name, &rest))
            .filter(|it| place + 1 == path.len() || it.name.contains('.'))
        {
            return Ok((instances, signal.node));
        }
        let is_last = place + 1 == path.len();
        match def.instances.iter().position(|it| is_called(&it.name, name)).filter(|_| !is_last) {
            Some(instance) => def = &modules[def.instances[*instances.push_mut(instance)].module],
            None if is_last => {
                return Err((place, def.signals.iter().map(|it| legal(&it.name)).collect()));
            }
            None => return Err((place, def.instances.iter().map(|it| it.name.clone()).collect())),
        }
    }
    unreachable!("a path has a last name")
}

/// Brings the node at the end of `instances` into the module that is open. Returns it, and how many
/// cycles late it is.
fn bring_up(instances: &[usize], node: NodeId) -> (Bits, u64) {
    let Some((&index, deeper)) = instances.split_first() else { return (own_handle(node), 0) };
    let (module, coupling) =
        arena::with(|it| (it.def().instances[index].module, it.def().instances[index].coupling));
    let Coupling::Remote { latency } = coupling else {
        let (inner, late) = edit(module, || bring_up(deeper, node));
        arena::with(|arena| {
            arena.modules[module].tapped.push(inner.node);
            // Only an inline instance has its values within its parent's step.
            if coupling == Coupling::Registered {
                arena.current().def.instances[index].coupling = Coupling::Inline { enable: None };
            }
        });
        return (child(index, inner.node), late);
    };
    // Only registered outputs cross a link.
    let (outputs, late) = edit(module, || {
        let (inner, late) = bring_up(deeper, node);
        let output =
            |part: Bits| Scope(PhantomData).output(format!("tap{}", part.node), delayed(part)).node;
        (Vec::from_iter(words(inner.peek()).map(output)), late)
    });
    (concat(outputs.into_iter().map(|it| child(index, it))), late + 1 + latency)
}

/// As [`bring_up`], for a prover alone.
fn peek(instances: &[usize], node: NodeId) -> Bits {
    let Some((&index, deeper)) = instances.split_first() else { return own_handle(node) };
    let module = arena::with(|it| it.def().instances[index].module);
    child(index, edit(module, || peek(deeper, node)).node)
}

/// A register that follows `part`, even while a monitor is held.
fn delayed(part: Bits) -> Bits {
    let reset = arena::with(|it| AtReset::new(&it.modules, it.def(), None).word(part.node));
    let copy = register(part.width(), reset);
    under(None, || copy.next(part));
    *copy
}

fn words(bits: Bits) -> impl Iterator<Item = Bits> {
    (0..bits.width()).step_by(64).map(move |low| bits.slice(low, 64.min(bits.width() - low)))
}

impl BoundUnit {
    /// The signal at `path` below the unit. The error has the place of the first name that is unknown,
    /// and the names that could stand there.
    pub fn signal(&mut self, path: &[String]) -> Result<Bits, (usize, Vec<String>)> {
        if let Some(&(_, known)) = self.signals.iter().find(|it| it.0 == path) {
            return Ok(known);
        }
        let (instances, node) = arena::with(|arena| find(&arena.modules, arena.def(), path))?;
        let (tapped, late) = if self.is_simulated {
            bring_up(&instances, node)
        } else {
            (peek(&instances, node), 0)
        };
        self.needed_lag = self.needed_lag.max(late);
        let mut signal = tapped.peek();
        for _ in late..self.lag {
            signal = concat(Vec::from_iter(words(signal).map(delayed)));
        }
        let signal = signal.resize(tapped.shape);
        arena::with(|arena| arena.current().def.taps.push((path.join("."), signal.node)));
        Ok(self.signals.push_mut((path.into(), signal)).1)
    }
}
