//! The design under construction on this thread.

use std::any::Any;
use std::cell::RefCell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashMap;

use super::error::BuildError;
use crate::netlist::*;
use crate::{Bits, Shape};

thread_local! {
    static ARENA: RefCell<Option<Arena>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub struct Arena {
    pub modules: Vec<ModuleDef>,
    /// Parallel to `modules`: the `Module` value that was built and the ports that it returned.
    pub built: Vec<Box<dyn Any>>,
    pub errors: Vec<BuildError>,
    /// The stack of modules being built, innermost last.
    open: Vec<Open>,
}

pub struct Open {
    pub def: ModuleDef,
    pub guard: Option<GuardId>,
    /// The register that `past` made of each node.
    pub pasts: FxHashMap<NodeId, Bits>,
    path: String,
    signal_named: FxHashMap<String, usize>,
}

/// Runs `build` in a new arena, and returns both.
pub fn enter<T>(build: impl FnOnce() -> T) -> (T, Arena) {
    let outer = ARENA.replace(Some(Arena::default()));
    let result = build();
    (result, ARENA.replace(outer).expect("the arena stays until its design is built"))
}

pub fn with<T>(edit: impl FnOnce(&mut Arena) -> T) -> T {
    ARENA.with_borrow_mut(|arena| {
        edit(arena.as_mut().expect("signals can only be combined inside `Module::build`"))
    })
}

#[track_caller]
pub fn error(message: String) {
    let line = Location::caller();
    with(|arena| arena.error(line, message));
}

#[track_caller]
pub fn node(op: Op, args: &[Bits], shape: Shape) -> Bits {
    let line = Location::caller();
    with(|arena| {
        let args = args.iter().map(|&arg| arena.operand(arg, line)).collect();
        arena.push(Node { op, args, shape, line })
    })
}

/// The value of `bits`, if it is a constant.
pub fn constant(bits: Bits) -> Option<u64> {
    with(|arena| match arena.def().nodes.get(bits.node)?.op {
        Op::Pure(Operator::Const(value)) if bits.stamp == arena.def().stamp => Some(value),
        _ => None,
    })
}

impl Arena {
    pub fn open_module(&mut self, name: &str, module: String) {
        static NEXT_STAMP: AtomicU32 = AtomicU32::new(0);
        let stamp = NEXT_STAMP.fetch_add(1, Ordering::Relaxed);
        let path = self.open.last().map_or(name.into(), |parent| format!("{}.{name}", parent.path));
        let def = ModuleDef { name: module, stamp, ..ModuleDef::default() };
        let (pasts, signal_named) = Default::default();
        self.open.push(Open { def, guard: None, pasts, path, signal_named });
    }

    /// Opens a copy of a finished module, to add to it.
    pub fn open_copy(&mut self, name: &str, module: usize) {
        self.open_module(name, String::new());
        let def = self.modules[module].clone();
        let signals = def.signals.iter().enumerate();
        self.current().signal_named = signals.map(|(at, it)| (it.name.clone(), at)).collect();
        self.current().def = def;
    }

    /// Puts the copy that is open in the place of its original.
    pub fn close_copy(&mut self, module: usize) {
        self.modules[module] = self.open.pop().expect("a module is open").def;
    }

    pub fn close_module(&mut self, built: Box<dyn Any>) -> usize {
        for (line, name) in self.undriven() {
            self.error(line, format!("`{name}` is never driven"));
        }
        for (line, rule) in super::dependence::violations(self.def(), &self.modules) {
            self.error(line, rule);
        }
        let open = self.open.pop().expect("a module is open");
        self.modules.push(open.def);
        self.built.push(built);
        self.modules.len() - 1
    }

    fn undriven(&self) -> Vec<(SourceLine, String)> {
        let def = self.def();
        let mut undriven = Vec::new();
        for id in def.nodes_where(|op| matches!(op, Op::Wire)) {
            if def.nodes[id].args.is_empty() {
                undriven.push((def.nodes[id].line, self.describe(id)));
            }
        }
        for instance in &def.instances {
            let child = &self.modules[instance.module];
            for input in child.nodes_where(|op| matches!(op, Op::Input)) {
                let sent = instance.sends.iter().any(|send| send.input == input);
                if !sent && !instance.drivers.contains_key(&input) {
                    let name = child.name_of(input).unwrap_or_default();
                    undriven.push((instance.line, format!("{}.{name}", instance.name)));
                }
            }
        }
        undriven
    }

    pub fn current(&mut self) -> &mut Open {
        self.open.last_mut().expect("a module is open")
    }

    pub fn def(&self) -> &ModuleDef {
        &self.open.last().expect("a module is open").def
    }

    pub fn error(&mut self, line: SourceLine, message: String) {
        let path = self.current().path.clone();
        self.errors.push(BuildError { path, line, message });
    }

    pub fn push(&mut self, mut node: Node) -> Bits {
        if node.shape.width == 0 {
            self.error(node.line, "a signal needs at least one bit".into());
            node.shape.width = 1;
        }
        let (def, shape) = (&mut self.current().def, node.shape);
        def.nodes.push(node);
        Bits { stamp: def.stamp, node: def.nodes.len() - 1, shape }
    }

    /// The handle's node. Another module's handle is a build error, and yields a placeholder.
    pub fn own(&mut self, bits: Bits, line: SourceLine) -> NodeId {
        if bits.stamp == self.def().stamp {
            return bits.node;
        }
        self.error(line, "this signal belongs to another module; pass it through a port".into());
        let op = Op::Pure(Operator::Const(0));
        self.push(Node { op, args: Vec::new(), shape: bits.shape, line }).node
    }

    /// As [`Self::own`], for a value that logic reads.
    pub fn operand(&mut self, bits: Bits, line: SourceLine) -> NodeId {
        let id = self.own(bits, line);
        if let Op::Child { instance, node } = self.def().nodes[id].op
            && !self.def().instances[instance].shows(node, &self.modules)
        {
            self.error(line, format!("`{}` is not an output", self.describe(id)));
        }
        id
    }

    /// A node's name for messages.
    pub fn describe(&self, mut node: NodeId) -> String {
        let (mut def, mut path) = (self.def(), String::new());
        while let Op::Child { instance, node: inner } = def.nodes[node].op {
            let instance = &def.instances[instance];
            path += &format!("{}.", instance.name);
            (def, node) = (&self.modules[instance.module], inner);
        }
        path + def.name_of(node).unwrap_or("(unnamed)")
    }

    /// Names a node. An output may take the name of the signal that drives it.
    pub fn name(&mut self, name: String, node: NodeId, role: Role, line: SourceLine) {
        let Open { def, signal_named, .. } = self.current();
        let Some(&taken) = signal_named.get(&name) else {
            signal_named.insert(name.clone(), def.signals.len());
            return def.signals.push(Signal { name, node, role });
        };
        let Node { op, args, .. } = &def.nodes[node];
        if matches!(op, Op::Output | Op::ModelOutput) && *args == [def.signals[taken].node] {
            def.signals[taken].role = role;
        } else {
            self.error(line, format!("two signals are named `{name}`"));
        }
    }
}
