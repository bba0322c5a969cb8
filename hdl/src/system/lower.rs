//! From the hierarchical netlist to a transition system.

use super::*;
use crate::Design;
use crate::netlist::{self, Coupling, GuardId, Instance, ModuleDef, NodeId, Op, StoreKind};

impl System {
    pub fn of(design: &Design) -> Self {
        let mut system = System::default();
        let always = system.constant(1, 1);
        let (module, path, instances) = (design.top_module(), String::new(), Vec::new());
        Frame::lower(&mut system, &design.modules, module, path, instances, always);
        system.sort();
        system
    }

    /// The bits of state in `design`, counted without lowering it.
    pub fn state_bits(design: &Design) -> u64 {
        let mut bits = Vec::new();
        // A module is finished before any that instantiates it.
        for def in design.modules.iter() {
            let stores = def.stores.iter().map(|store| match store.kind {
                StoreKind::Memory { depth } => depth * store.shape.width,
                _ => store.shape.width,
            });
            let instances = def.instances.iter().map(|instance| {
                let Coupling::Remote { latency } = instance.coupling else {
                    return bits[instance.module];
                };
                let child = &design.modules[instance.module];
                let ports = child.nodes_where(|op| matches!(op, Op::Input | Op::Output));
                let width: usize = ports.map(|port| child.nodes[port].shape.width).sum();
                bits[instance.module] + latency * width as u64
            });
            bits.push(stores.sum::<usize>() as u64 + instances.sum::<u64>());
        }
        bits[design.top_module()]
    }
}

/// One instance being lowered. Its node `n` is the wire `first + n`.
struct Frame<'a> {
    system: &'a mut System,
    modules: &'a [ModuleDef],
    def: &'a ModuleDef,
    /// The hierarchy path: empty, or each instance's name followed by a dot.
    path: String,
    instances: Vec<usize>,
    first: TermId,
    enable: TermId,
    /// By guard: the term that is set while the guard is taken.
    guards: Vec<TermId>,
}

enum Lowered {
    /// The register's value before any write, and after each write.
    Register(Vec<TermId>),
    Memory(usize),
}

impl<'a> Frame<'a> {
    /// Returns the term of the module's first node. The caller drives an instance's inputs.
    fn lower(
        system: &'a mut System,
        modules: &'a [ModuleDef],
        module: usize,
        path: String,
        instances: Vec<usize>,
        enable: TermId,
    ) -> TermId {
        let (def, first) = (&modules[module], system.terms.len());
        def.nodes.iter().for_each(|node| _ = system.push(TermOp::Wire, &[], node.shape.width));
        let mut frame =
            Frame { system, modules, def, path, instances, first, enable, guards: Vec::new() };
        let is_gated = !matches!(frame.system.terms[enable].op, TermOp::Pure(Operator::Const(_)));
        frame.lower_guards();
        let stores: Vec<_> = (0..def.stores.len()).map(|store| frame.store(store)).collect();
        let children: Vec<_> = (0..def.instances.len()).map(|i| frame.instance(i)).collect();
        (0..def.nodes.len()).for_each(|node| frame.node(node, &stores, &children));
        if frame.instances.is_empty() {
            frame.note_origins();
        }
        let first_property = frame.system.properties.len();
        let find = |names: &[String]| {
            let place =
                |name: &String| def.properties.iter().position(|property| property.name == *name);
            names.iter().filter_map(place).map(|place| first_property + place).collect()
        };
        for property in &def.properties {
            let trigger = frame.system.apply(Operator::And, &[enable, first + property.trigger]);
            frame.system.properties.push(Property {
                kind: property.kind,
                name: format!("{}{}", frame.path, property.name),
                line: property.line,
                place: def.place(property.trigger, property.line),
                is_own: frame.instances.is_empty(),
                bound: property.bound.map(|it| it.lag),
                simulated: property.simulated,
                trigger,
                trigger_if_clocked: is_gated.then_some(first + property.trigger),
                holds: first + property.holds,
                goal: first + property.goal,
                measure: property.measure.map(|count| first + count),
                fairness: property.fairness.iter().map(|it| first + it).collect(),
                ranking: property.ranking.iter().map(|it| first + it).collect(),
                because: find(&property.hints.because),
                after: find(&property.hints.after),
            });
        }
        first
    }

    fn site(&mut self, term: TermId, role: Role, line: SourceLine) -> TermId {
        if self.instances.is_empty() {
            self.system.sites.push(Site { term, role, line, origin: None });
        }
        term
    }

    /// Gives each site its imported source location. A write takes that of its register.
    fn note_origins(&mut self) {
        let def = self.def;
        let named = |name: &str| def.signals.iter().find(|it| it.name == name).map(|it| it.node);
        for site in self.system.sites.iter_mut().filter(|_| !def.origins.is_empty()) {
            let node = match &site.role {
                Role::Register(name) | Role::Enable(name) | Role::Written(name) => named(name),
                _ => site.term.checked_sub(self.first),
            };
            site.origin = node.and_then(|node| def.origins.get(&node)).cloned();
        }
    }

    /// A separate wire from `term`, so that a fault on it does not affect other readers of `term`.
    fn branch(&mut self, term: TermId, role: Role, line: SourceLine) -> TermId {
        let wire = self.system.push(TermOp::Wire, &[term], self.system.terms[term].width);
        self.site(wire, role, line)
    }

    fn guard(&self, guard: Option<GuardId>) -> TermId {
        guard.map_or(self.enable, |guard| self.guards[guard])
    }

    fn lower_guards(&mut self) {
        for guard in &self.def.guards {
            let mut condition = self.first + guard.condition;
            if !guard.polarity {
                condition = self.system.apply(Operator::Not, &[condition]);
            }
            let line = self.def.nodes[guard.condition].line;
            let args = [self.guard(guard.parent), self.branch(condition, Role::Condition, line)];
            self.guards.push(self.system.apply(Operator::And, &args));
        }
    }

    /// The node that names a store, and its name.
    fn handle(&self, store: usize) -> (NodeId, &'a str) {
        let is_it = |op| matches!(op, Op::Read { store: read, .. } if read == store);
        let handle = self.def.nodes_where(is_it).next().expect("a store is made with its handle");
        let name =
            self.def.name_of(handle).or(self.def.memory_names.get(&store).map(|name| &**name));
        (handle, name.unwrap_or_default())
    }

    fn register(&mut self, name: &str, width: usize, reset: Reset) -> (usize, TermId) {
        let index = self.system.registers.len();
        let next = self.system.push(TermOp::Register(index), &[], width);
        let name = if name.is_empty() { String::new() } else { format!("{}{name}", self.path) };
        self.system.registers.push(Register {
            name,
            width,
            reset,
            next,
            is_timer: false,
            place: None,
        });
        (index, next)
    }

    fn store(&mut self, store: usize) -> Lowered {
        let (netlist::Store { kind, shape, .. }, (handle, name)) =
            (self.def.stores[store], self.handle(store));
        let mut writes = Vec::new();
        for write in self.def.writes.iter().filter(|write| write.store == store) {
            let (enable, value) = (self.guard(write.guard), self.first + write.value);
            writes.push(Write {
                enable: self.branch(enable, Role::Enable(name.into()), write.line),
                address: self.first + write.address.unwrap_or(0),
                value: self.branch(value, Role::Written(name.into()), write.line),
            });
        }
        let reset = match kind {
            StoreKind::Memory { depth } => {
                let (name, place) = (format!("{}{name}", self.path), self.place(handle));
                self.system.memories.push(Memory {
                    name,
                    depth,
                    width: shape.width,
                    writes,
                    place,
                });
                return Lowered::Memory(self.system.memories.len() - 1);
            }
            StoreKind::Register { reset } => Reset::To(reset),
            StoreKind::Timer => Reset::To(0),
            StoreKind::Picked { below } => Reset::Picked(below),
        };
        let (index, value) = self.register(name, shape.width, reset);
        self.site(value, Role::Register(name.into()), self.def.nodes[handle].line);
        let (mut values, mut next) = (vec![value], value);
        if kind == StoreKind::Timer {
            self.system.registers[index].is_timer = true;
            let [zero, one] = [0, 1].map(|value| self.system.constant(value, shape.width));
            let expired = self.system.apply(Operator::Eq, &[value, zero]);
            let less = self.system.apply(Operator::Sub, &[value, one]);
            next = self.system.apply(Operator::Mux, &[expired, zero, less]);
        }
        for write in writes {
            next = *values
                .push_mut(self.system.apply(Operator::Mux, &[write.enable, write.value, next]));
        }
        self.system.registers[index].next = next;
        self.system.registers[index].place = Some(self.place(handle));
        Lowered::Register(values)
    }

    fn place(&self, node: NodeId) -> Place {
        Place(self.instances.clone(), node)
    }

    /// Returns the term of the instance's first node.
    fn instance(&mut self, index: usize) -> TermId {
        let instance = &self.def.instances[index];
        let mut enable = self.enable;
        if let Coupling::Inline { enable: Some(gate) } = instance.coupling {
            let role = Role::Connection(format!("{}'s clock enable", instance.name));
            let gate = self.branch(self.first + gate, role, instance.line);
            enable = self.system.apply(Operator::And, &[enable, gate]);
        }
        let path = format!("{}{}.", self.path, instance.name);
        let instances = [&self.instances[..], &[index]].concat();
        let first =
            Frame::lower(self.system, self.modules, instance.module, path, instances, enable);

        let child = &self.modules[instance.module];
        for input in child.nodes_where(|op| matches!(op, Op::Input)) {
            let driver = match instance.coupling {
                Coupling::Remote { latency } => {
                    let sent = self.sent(instance, input, child.nodes[input].shape.width);
                    self.delay(sent, latency, 0)
                }
                _ => self.first + instance.drivers[&input],
            };
            let name = format!("{}.{}", instance.name, child.name_of(input).unwrap_or_default());
            let driver = self.branch(driver, Role::Connection(name), instance.line);
            self.system.terms[first + input].args = vec![driver];
        }
        first
    }

    fn sent(&mut self, instance: &Instance, input: NodeId, width: usize) -> TermId {
        let sends = instance.sends.iter().filter(|send| send.input == input);
        sends.fold(self.system.constant(0, width), |earlier, send| {
            let args = [self.guard(send.guard), self.first + send.value, earlier];
            self.system.apply(Operator::Mux, &args)
        })
    }

    fn delay(&mut self, value: TermId, cycles: u64, reset: u64) -> TermId {
        (0..cycles).fold(value, |value, _| {
            let (index, later) =
                self.register("", self.system.terms[value].width, Reset::To(reset));
            self.system.registers[index].next = value;
            later
        })
    }

    /// The reset value of the register that `term` is.
    fn reset_behind(&self, mut term: TermId) -> u64 {
        loop {
            match self.system.terms[term].op {
                TermOp::Register(register) => match self.system.registers[register].reset {
                    Reset::To(value) => return value,
                    Reset::Picked(_) => return 0,
                },
                _ => term = self.system.terms[term].args[0],
            }
        }
    }

    fn node(&mut self, id: NodeId, stores: &[Lowered], children: &[TermId]) {
        let (node, term) = (&self.def.nodes[id], self.first + id);
        let args: Vec<_> = node.args.iter().map(|arg| self.first + arg).collect();
        let (width, is_top) = (node.shape.width, self.instances.is_empty());
        let count = |store: usize| match &stores[store] {
            Lowered::Register(values) => values[0],
            Lowered::Memory(_) => unreachable!("a timer is a register"),
        };
        let driver = match node.op {
            Op::Pure(operator) => {
                self.site(term, Role::Logic(self.def.name_of(id).map(Into::into)), node.line);
                self.system.terms[term] = Term { op: TermOp::Pure(operator), args, width };
                return;
            }
            Op::Input if !is_top => return,
            Op::Input | Op::ModelInput => {
                let (name, place) = (self.port_name(id), self.place(id));
                self.system.inputs.push(Input { name, width, place });
                self.system.push(TermOp::Input(self.system.inputs.len() - 1), &[], width)
            }
            Op::Wire => args[0],
            Op::Output if !is_top => args[0],
            Op::Output | Op::ModelOutput => {
                let valid = self.def.qualifiers.get(&id).map(|valid| self.first + valid);
                let name = self.port_name(id);
                self.system.outputs.push(Output { name, value: term, valid });
                args[0]
            }
            Op::Child { instance, node } => {
                let Instance { coupling, module, .. } = self.def.instances[instance];
                let port = children[instance] + node;
                match (coupling, self.modules[module].nodes[node].op) {
                    (Coupling::Remote { latency }, Op::Output) => {
                        self.delay(port, latency, self.reset_behind(port))
                    }
                    _ => port,
                }
            }
            Op::Read { store, after } => self.read(id, &stores[store], store, after, &args),
            Op::Expired { store } => {
                let zero = self.system.constant(0, self.system.terms[count(store)].width);
                self.system.apply(Operator::Eq, &[count(store), zero])
            }
            Op::Remaining { store, guard } => {
                let zero = self.system.constant(0, width);
                self.system.apply(Operator::Mux, &[self.guard(guard), count(store), zero])
            }
        };
        self.system.terms[term].args = vec![driver];
    }

    /// An output that shares its driver's name is found under the driver.
    fn port_name(&self, port: NodeId) -> String {
        let of_driver = || self.def.name_of(*self.def.nodes[port].args.first()?);
        format!("{}{}", self.path, self.def.name_of(port).or_else(of_driver).unwrap_or_default())
    }

    fn read(
        &mut self,
        id: NodeId,
        lowered: &Lowered,
        store: usize,
        after: usize,
        address: &[TermId],
    ) -> TermId {
        let netlist::Node { shape, line, .. } = self.def.nodes[id];
        let (stale, latest) = match (lowered, address) {
            (Lowered::Register(values), _) => (values[0], values[after]),
            // A memory's handle has no value.
            (Lowered::Memory(_), []) => return self.system.constant(0, shape.width),
            (&Lowered::Memory(memory), &[address, ..]) => {
                let stale = self.system.push(TermOp::Word(memory), &[address], shape.width);
                (stale, self.bypass(memory, after, address, stale))
            }
        };
        if after == 0 {
            return stale;
        }
        self.branch(latest, Role::Latest(self.handle(store).1.into(), stale), line)
    }

    /// The word at `address` after the first `writes` of this cycle.
    fn bypass(&mut self, memory: usize, writes: usize, address: TermId, stale: TermId) -> TermId {
        let depth = self.system.memories[memory].depth;
        (0..writes).fold(stale, |earlier, write| {
            let write = self.system.memories[memory].writes[write];
            let widths = [address, write.address].map(|term| self.system.terms[term].width);
            let width = widths[0].max(widths[1]).max(crate::Shape::up_to(depth).width);
            let [read, written] = [address, write.address].map(|term| self.padded(term, width));
            let end = self.system.constant(depth as u64, width);
            let in_range = self.system.apply(Operator::Lt, &[read, end]);
            let same = self.system.apply(Operator::Eq, &[read, written]);
            let hit = [in_range, write.enable]
                .iter()
                .fold(same, |hit, &also| self.system.apply(Operator::And, &[hit, also]));
            self.system.apply(Operator::Mux, &[hit, write.value, earlier])
        })
    }

    fn padded(&mut self, term: TermId, width: usize) -> TermId {
        match width - self.system.terms[term].width {
            0 => term,
            missing => {
                let zeros = self.system.constant(0, missing);
                self.system.push(TermOp::Pure(Operator::Concat), &[term, zeros], width)
            }
        }
    }
}
