//! Modules, and what one can declare: ports, state, names and instances.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::Location;

use heck::ToSnakeCase;

use super::arena;
use super::bits::{natural, sized};
use super::state::store;
use crate::netlist::*;
use crate::{Bits, Bundle, In, Mem, Operand, Ports, Reg, Shape, Wire};

/// Deeper memories are left out of waveforms.
const MAX_TRACED_DEPTH: usize = 64;

/// A parameterised piece of hardware. Equal values are built and compiled once, however many
/// instances there are.
pub trait Module: PartialEq + 'static {
    /// The handles that a parent or a testbench uses.
    type Ports: Ports;

    /// Describes the hardware.
    fn build(&self, m: &Scope) -> Self::Ports;
}

/// The builder for one module. A method that takes a shape or a value also takes a record of them.
pub struct Scope(pub(crate) PhantomData<*const ()>);

/// An input of the module that is being built, which has it only if some logic asks for it.
#[track_caller]
pub fn optional_input(name: &str, shape: impl Into<Shape>) -> Bits {
    let m = Scope(PhantomData);
    match m.declared_input(name) {
        Some(input) => *input,
        None => *m.input(name, shape.into()),
    }
}

/// Makes a node for each field of `bundle`, named `name_field`.
fn declare<B: Bundle, H: Copy>(
    name: String,
    bundle: B,
    role: Role,
    line: SourceLine,
    make: impl Fn(B::Leaf) -> Bits,
    handle: impl Fn(Bits) -> H,
) -> B::With<H> {
    bundle.map(|field, leaf| {
        let first_error = arena::with(|arena| arena.errors.len());
        let bits = make(leaf);
        arena::with(|arena| {
            // `#[track_caller]` does not reach through a closure.
            arena.errors[first_error..].iter_mut().for_each(|error| error.line = line);
            let node = arena.operand(bits, line);
            arena.current().def.nodes[node].line = line;
            arena.name(field_name(&name, field), node, role, line);
        });
        handle(bits)
    })
}

#[track_caller]
fn declare_output<V: Bundle<Leaf: Operand>>(op: Op, name: String, value: V) -> V::With<Bits> {
    let make = |value| {
        let value = natural(value);
        arena::node(op, &[value], value.shape)
    };
    let fields = RefCell::new(Vec::new());
    let keep = |bits| *fields.borrow_mut().push_mut(bits);
    let outputs = declare(name, value, Role::Port, Location::caller(), make, keep);
    let mut is_valid = Vec::new();
    value.map(|field, _| is_valid.push(field == "valid"));
    if let Some(place) = is_valid.iter().position(|&is_valid| is_valid) {
        let mut fields = fields.into_inner();
        let valid = fields.remove(place);
        fields.into_iter().for_each(|field| Scope(PhantomData).only_when(valid, field));
    }
    outputs
}

fn field_name(name: &str, field: &str) -> String {
    if field.is_empty() { name.into() } else { format!("{name}_{field}") }
}

impl Scope {
    /// An input that the parent drives.
    #[track_caller]
    pub fn input<S>(&self, name: impl Into<String>, shape: S) -> S::With<In>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        let make = |shape: S::Leaf| arena::node(Op::Input, &[], shape.into());
        declare(name.into(), shape, Role::Port, Location::caller(), make, In)
    }

    /// An input driven by a *model*: software outside the design. The model reaches it directly, at
    /// any depth of the hierarchy.
    #[track_caller]
    pub fn model_input<S>(&self, name: impl Into<String>, shape: S) -> S::With<In>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        let make = |shape: S::Leaf| arena::node(Op::ModelInput, &[], shape.into());
        declare(name.into(), shape, Role::Port, Location::caller(), make, In)
    }

    /// An output. It may share the name of the register or named value that drives it. In a record
    /// with a field `valid`, the other fields are meaningful [only when](Self::only_when) `valid`
    /// is set.
    #[track_caller]
    pub fn output<V>(&self, name: impl Into<String>, value: V) -> V::With<Bits>
    where
        V: Bundle<Leaf: Operand>,
    {
        declare_output(Op::Output, name.into(), value)
    }

    /// An output read by a model outside the design, at any depth of the hierarchy. `value` must be
    /// a register.
    #[track_caller]
    pub fn model_output<V>(&self, name: impl Into<String>, value: V) -> V::With<Bits>
    where
        V: Bundle<Leaf: Operand>,
    {
        declare_output(Op::ModelOutput, name.into(), value)
    }

    /// Gives a value a name in waveforms and errors.
    #[track_caller]
    pub fn name<V>(&self, name: impl Into<String>, value: V) -> V::With<Bits>
    where
        V: Bundle<Leaf: Operand>,
    {
        declare(name.into(), value, Role::Internal, Location::caller(), natural, |bits| bits)
    }

    /// A forward declaration: a wire to be driven later with [`Wire::drive`].
    #[track_caller]
    pub fn wire<S>(&self, name: impl Into<String>, shape: S) -> S::With<Wire>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        let make = |shape: S::Leaf| arena::node(Op::Wire, &[], shape.into());
        declare(name.into(), shape, Role::Internal, Location::caller(), make, Wire)
    }

    /// A register that resets to zero.
    #[track_caller]
    pub fn reg<S>(&self, name: impl Into<String>, shape: S) -> S::With<Reg>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        self.reg_init(name, shape, 0)
    }

    /// A register that resets to `reset`.
    #[track_caller]
    pub fn reg_init<S>(&self, name: impl Into<String>, shape: S, reset: u64) -> S::With<Reg>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        let make = |shape: S::Leaf| {
            let shape = Bits::lit(shape, reset).shape;
            store(StoreKind::Register { reset }, shape)
        };
        declare(name.into(), shape, Role::Internal, Location::caller(), make, Reg)
    }

    /// A one-bit register.
    #[track_caller]
    pub fn flag(&self, name: impl Into<String>, reset: bool) -> Reg {
        self.reg_init(name, 1, reset.into())
    }

    /// A register for numbers below `count`, with a lemma that it stays in range.
    #[track_caller]
    pub fn reg_below(&self, name: impl Into<String>, count: usize) -> Reg {
        let name = name.into();
        let reg = self.reg(&name, Shape::below(count));
        if count < 1 << reg.width() {
            self.lemma(format!("{name}_is_in_range")).holds(reg.lt(count));
        }
        reg
    }

    /// A memory of `depth` words. Waveforms show word `i` as `name_i`, up to a depth of 64.
    #[track_caller]
    pub fn mem<S>(&self, name: impl Into<String>, depth: usize, shape: S) -> S::With<Mem>
    where
        S: Bundle<Leaf: Into<Shape>>,
    {
        let (name, line) = (name.into(), Location::caller());
        if depth == 0 {
            arena::error(format!("memory `{name}` needs at least one word"));
        }
        shape.map(|field, shape| {
            let mem = Mem(store(StoreKind::Memory { depth }, shape.into()));
            if let Some(store) = super::state::store_of(mem.0) {
                let name = field_name(&name, field);
                arena::with(|arena| arena.current().def.memory_names.insert(store, name));
            }
            for i in (0..depth).filter(|_| depth <= MAX_TRACED_DEPTH) {
                let (name, word) = (format!("{}_{i}", field_name(&name, field)), mem.read(i));
                arena::with(|arena| arena.name(name, word.node, Role::MemoryWord, line));
            }
            mem
        })
    }

    /// The input of this name, if the module has declared one so far.
    pub fn declared_input(&self, name: &str) -> Option<In> {
        arena::with(|arena| {
            let def = arena.def();
            let node = def.signals.iter().find(|it| it.name == name)?.node;
            let Node { op, shape, .. } = def.nodes[node];
            matches!(op, Op::Input).then_some(In(Bits { stamp: def.stamp, node, shape }))
        })
    }

    /// Declares a `parameter` in the exported Verilog, for information only: no logic uses it.
    pub fn parameter(&self, name: impl Into<String>, value: u32) {
        arena::with(|arena| arena.current().def.parameters.push((name.into(), value)));
    }

    /// Fails the build, with `reason` as the error.
    #[track_caller]
    pub fn refuse(&self, reason: impl Into<String>) {
        arena::error(reason.into());
    }

    /// An instance of `module`. Combinational paths may cross its ports.
    #[track_caller]
    pub fn instance<M: Module>(&self, name: impl Into<String>, module: M) -> M::Ports {
        instantiate(name.into(), module, Coupling::Inline { enable: None })
    }

    /// An instance that is clocked, and its properties checked, only in cycles with `enable`.
    /// It cannot hold a timer, or a registered or remote instance.
    #[track_caller]
    pub fn gated_instance<M: Module>(
        &self,
        name: impl Into<String>,
        module: M,
        enable: impl Operand,
    ) -> M::Ports {
        let (enable, line) = (sized(enable, 1), Location::caller());
        let enable = Some(arena::with(|arena| arena.operand(enable, line)));
        instantiate(name.into(), module, Coupling::Inline { enable })
    }

    /// An instance whose outputs are all registers. The simulator compiles its module once and
    /// steps the instance only while its state or inputs change.
    #[track_caller]
    pub fn registered_instance<M: Module>(&self, name: impl Into<String>, module: M) -> M::Ports {
        instantiate(name.into(), module, Coupling::Registered)
    }

    /// A registered instance behind a *link*: a pipeline of `latency` cycles each way. Drive its
    /// inputs with [`In::send`]. The simulator can run it independently of its parent for that many
    /// cycles.
    #[track_caller]
    pub fn remote_instance<M: Module>(
        &self,
        name: impl Into<String>,
        module: M,
        latency: u64,
    ) -> M::Ports {
        if latency == 0 {
            arena::error("a link takes at least one cycle".into());
        }
        instantiate(name.into(), module, Coupling::Remote { latency })
    }
}

fn module_name<M>() -> String {
    let path = std::any::type_name::<M>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().to_snake_case()
}

/// Builds `module` unless an equal one is already built. Returns its index and its own handles.
pub fn elaborate<M: Module>(name: &str, module: M) -> (usize, M::Ports) {
    let known = arena::with(|arena| {
        arena.built.iter().enumerate().find_map(|(index, built)| {
            let (other, ports) = built.downcast_ref::<(M, M::Ports)>()?;
            (*other == module).then(|| (index, ports.rebind(&mut |bits| bits)))
        })
    });
    known.unwrap_or_else(|| {
        arena::with(|arena| arena.open_module(name, module_name::<M>()));
        let ports = module.build(&Scope(PhantomData));
        arena::with(|arena| {
            let kept = ports.rebind(&mut |bits| {
                let node = arena.own(bits, Location::caller());
                let def = &mut arena.current().def;
                if let Op::Read { store, .. } = def.nodes[node].op {
                    def.stores[store].observed = true;
                }
                Bits { node, ..bits }
            });
            (arena.close_module(Box::new((module, kept))), ports)
        })
    })
}

#[track_caller]
fn instantiate<M: Module>(name: String, module: M, coupling: Coupling) -> M::Ports {
    let line = Location::caller();
    let (module, ports) = elaborate(&name, module);
    arena::with(|arena| {
        if arena.current().guard.is_some() {
            arena.error(line, format!("`{name}` is inside `when`; use `gated_instance`"));
        }
        if arena.def().instances.iter().any(|other| other.name == name) {
            arena.error(line, format!("two instances are named `{name}`"));
        }
        let instances = &mut arena.current().def.instances;
        let (drivers, sends) = Default::default();
        instances.push(Instance { name, module, coupling, line, drivers, sends });
        let instance = instances.len() - 1;
        ports.rebind(&mut |Bits { node, shape, .. }| {
            arena.push(Node { op: Op::Child { instance, node }, args: Vec::new(), shape, line })
        })
    })
}
