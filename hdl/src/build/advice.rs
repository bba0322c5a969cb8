//! Advice to the JIT, which changes nothing but speed.

use std::panic::Location;

use super::arena;
use crate::netlist::{ModuleDef, NodeId};
use crate::{Bits, Scope};

impl Scope {
    /// Advises the JIT that each of `signals` is zero in nearly every cycle. Logic that matters only
    /// otherwise is then kept out of the way. It changes nothing but speed.
    #[track_caller]
    pub fn rarely(&self, signals: impl IntoIterator<Item = Bits>) {
        hint(signals, |def| &mut def.rare);
    }

    /// Advises the JIT that much of the logic depends on which of `signals`, all inputs or registers,
    /// are zero. Each case that keeps coming up then gets its own code. It changes nothing but speed.
    #[track_caller]
    pub fn by_cases(&self, signals: impl IntoIterator<Item = Bits>) {
        hint(signals, |def| &mut def.cases);
    }
}

#[track_caller]
fn hint(signals: impl IntoIterator<Item = Bits>, list: fn(&mut ModuleDef) -> &mut Vec<NodeId>) {
    let (signals, line) = (Vec::from_iter(signals), Location::caller());
    arena::with(|arena| {
        for signal in signals {
            let node = arena.operand(signal, line);
            list(&mut arena.current().def).push(node);
        }
    });
}
