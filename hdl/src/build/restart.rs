//! A second reset, for a module and everything in it.

use std::marker::PhantomData;
use std::panic::Location;

use super::arena;
use super::bits::sized;
use super::scope::Scope;
use crate::netlist::*;
use crate::{Bit, Mem, Operand, Reg, when};

/// The input that restarts an instance. The `$` keeps it apart from the module's own names.
pub const RESTART: &str = "restart$";

impl Scope {
    /// In cycles with `condition`, returns all state that the module has declared so far to its
    /// reset value, and all state of its instances. Call it after the module's writes.
    #[track_caller]
    pub fn restart_when(&self, condition: impl Operand) {
        let condition = sized(condition, 1);
        let (stores, instances) = arena::with(|arena| {
            // A later `past` must not share a register that restarts.
            arena.current().pasts.clear();
            (arena.def().stores.clone(), arena.def().instances.len())
        });
        when(condition, || {
            for (store, Store { kind, shape, .. }) in stores.into_iter().enumerate() {
                let handle = arena::node(Op::Read { store, after: 0 }, &[], shape);
                match kind {
                    StoreKind::Register { reset } => Reg(handle).next(reset),
                    StoreKind::Timer => Reg(handle).next(0),
                    StoreKind::Memory { depth } => {
                        (0..depth).for_each(|at| Mem(handle).write(at, 0))
                    }
                    StoreKind::Picked { .. } => {}
                }
            }
        });
        for instance in 0..instances {
            restart_instance(instance, condition);
        }
    }
}

/// Gives the instance a copy of its module that has one more input. Other instances of that module
/// stay as they are, and the copy's nodes keep their numbers.
#[track_caller]
fn restart_instance(index: usize, condition: Bit) {
    let line = Location::caller();
    let Instance { name, module, coupling, .. } =
        arena::with(|arena| arena.def().instances[index].clone());
    if matches!(coupling, Coupling::Remote { .. }) {
        return arena::error(format!("a module that restarts cannot have the remote `{name}`"));
    }
    arena::with(|arena| arena.open_copy(&name, module));
    let m = Scope(PhantomData);
    let input = m.input(RESTART, 1);
    m.restart_when(input);
    arena::with(|arena| {
        let module = arena.close_module(Box::new(()));
        let condition = arena.operand(condition, line);
        let mut coupling = coupling;
        if let Coupling::Inline { enable: Some(enable) } = &mut coupling {
            let (op, args) = (Op::Pure(Operator::Or), vec![*enable, condition]);
            *enable = arena.push(Node { op, args, shape: input.shape(), line }).node;
        }
        let instance = &mut arena.current().def.instances[index];
        (instance.module, instance.coupling) = (module, coupling);
        instance.drivers.insert(input.node, condition);
    });
}
