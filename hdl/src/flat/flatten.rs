//! From the hierarchical netlist to islands.

mod child_inputs;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::*;
use crate::build::error::BuildError;
use crate::build::shape::Format;
use crate::netlist::*;

/// Flattens `top` and, once each, the registered and remote modules under it.
pub fn flatten(modules: &[ModuleDef], top: usize, name: &str) -> Result<Arc<Island>, BuildError> {
    Flattener::island(modules, &mut FxHashMap::default(), top, name, false)
}

struct Flattener<'a> {
    modules: &'a [ModuleDef],
    done: &'a mut FxHashMap<usize, Arc<Island>>,
    path: &'a str,
    island: Island,
    /// Cells stored in a registered instance's block: the instance's index, and the offset there.
    borrowed: FxHashMap<CellId, (usize, usize)>,
    /// Cells that remote instances share: by the guard and the value that they are written with.
    messages: FxHashMap<(Option<GuardId>, NodeId), CellId>,
    /// For each property: its frame, the write that records its antecedent if it is simulated, and
    /// whether every run records that.
    antecedents: Vec<(usize, Option<usize>, bool)>,
}

/// Where one frame's nodes, guards and stores start in the island.
#[derive(Clone, Copy)]
struct Origin {
    node: NodeId,
    guard: GuardId,
    cell: CellId,
    enable: Option<GuardId>,
}

impl Origin {
    fn guard(self, guard: Option<GuardId>) -> Option<GuardId> {
        guard.map(|guard| self.guard + guard).or(self.enable)
    }
}

/// The antecedent of `condition`, if it is an implication.
fn premise(def: &ModuleDef, condition: NodeId) -> Option<NodeId> {
    let Node { op: Op::Pure(Operator::Or), args, .. } = &def.nodes[condition] else { return None };
    let Node { op: Op::Pure(Operator::Not), args, .. } = &def.nodes[args[0]] else { return None };
    Some(args[0])
}

/// The parent's side of an inline instance.
type Parent<'a> = Option<(&'a Instance, Origin)>;

impl<'a> Flattener<'a> {
    fn island(
        modules: &'a [ModuleDef],
        done: &'a mut FxHashMap<usize, Arc<Island>>,
        module: usize,
        path: &'a str,
        registered: bool,
    ) -> Result<Arc<Island>, BuildError> {
        if let Some(island) = done.get(&module) {
            return Ok(island.clone());
        }
        let (island, borrowed, messages, antecedents) = Default::default();
        let mut this = Self { modules, done, path, island, borrowed, messages, antecedents };
        this.frame(module, String::new(), None, None)?;
        this.add_applied_marks();
        order::refuse_loops(&this.island, modules, path)?;
        this.keep_outputs(registered)?;
        this.add_probes();
        this.add_mentions();
        this.add_state_marks();
        this.lay_out();
        let island = Arc::new(this.island);
        this.done.insert(module, island.clone());
        Ok(island)
    }

    fn cell(&mut self, width: usize, on_change: u64, kept: Kept) -> CellId {
        let cell = Cell { offset: 0, width, depth: 1, on_change, kept, reset: Reset::To(0) };
        self.island.cells.push(cell);
        self.island.cells.len() - 1
    }

    fn node(&mut self, op: FlatOp, args: &[NodeId], width: usize) -> NodeId {
        self.island.nodes.push(FlatNode { op, args: args.to_vec(), width });
        self.island.nodes.len() - 1
    }

    fn pure(&mut self, operator: Operator, args: &[NodeId], width: usize) -> NodeId {
        self.node(FlatOp::Pure(operator), args, width)
    }

    fn read(&mut self, cell: CellId) -> NodeId {
        self.node(FlatOp::Read { cell, after: 0 }, &[], self.island.cells[cell].width)
    }

    fn guard(&mut self, parent: Option<GuardId>, condition: NodeId, polarity: bool) -> GuardId {
        self.island.guards.push(Guard { parent, condition, polarity });
        self.island.guards.len() - 1
    }

    fn write(&mut self, guard: Option<GuardId>, cell: CellId, value: NodeId) {
        self.island.writes.push(FlatWrite { guard, cell, address: None, value });
    }

    fn mark(&mut self, guard: Option<GuardId>, cell: CellId) {
        let one = self.pure(Operator::Const(1), &[], 1);
        self.write(guard, cell, one);
    }

    fn error(&self, frame_path: &str, line: SourceLine, message: String) -> BuildError {
        BuildError { path: format!("{}{frame_path}", self.path), line, message }
    }

    fn frame(
        &mut self,
        module: usize,
        path: String,
        parent: Parent,
        enable: Option<GuardId>,
    ) -> Result<usize, BuildError> {
        let def = &self.modules[module];
        let Island { nodes, guards, cells, frames, .. } = &mut self.island;
        let origin = Origin { node: nodes.len(), guard: guards.len(), cell: cells.len(), enable };
        // Every node starts as an alias, and is given what it stands for below.
        let alias =
            |node: &Node| FlatNode { op: FlatOp::Alias, args: vec![], width: node.shape.width };
        nodes.extend(def.nodes.iter().map(alias));
        guards.extend(def.guards.iter().map(|guard| Guard {
            parent: origin.guard(guard.parent),
            condition: origin.node + guard.condition,
            polarity: guard.polarity,
        }));
        let index = frames.len();
        let (members, probes, marks, applied, states) = Default::default();
        let first_node = origin.node;
        frames.push(Frame { module, path, first_node, members, probes, marks, applied, states });

        self.island.rare.extend(def.rare.iter().map(|node| origin.node + node));
        self.island.cases.extend(def.cases.iter().map(|node| origin.node + node));
        def.stores.iter().for_each(|store| self.store(store));
        let mut ports = Vec::new();
        for instance in &def.instances {
            ports.push(self.instance(index, instance, origin)?);
        }
        for (id, node) in def.nodes.iter().enumerate() {
            if let (Op::Expired { .. }, Some(_)) = (node.op, enable) {
                let message = "a timer cannot be inside a gated instance".into();
                return Err(self.error(&self.island.frames[index].path, node.line, message));
            }
            let (op, args) = self.lower(id, node, origin, parent, &ports);
            self.island.nodes[origin.node + id] = FlatNode { op, args, width: node.shape.width };
        }
        for write in &def.writes {
            let mut value = origin.node + write.value;
            if def.stores[write.store].kind == StoreKind::Timer {
                value = self.deadline(value);
            }
            self.island.writes.push(FlatWrite {
                guard: origin.guard(write.guard),
                cell: origin.cell + write.store,
                address: write.address.map(|address| origin.node + address),
                value,
            });
        }
        for property in &def.properties {
            let is_cover = property.kind == PropertyKind::Cover;
            let is_always_checked = property.is_always_checked || property.bound.is_some();
            let kept = if is_always_checked { Kept::Always } else { Kept::IfChecked };
            let is_unmet = property.bound.and_then(|it| it.is_unmet);
            let cell =
                self.cell(1, if is_cover || is_unmet.is_some() { 0 } else { effect::FAILED }, kept);
            let mut applies = None;
            if property.simulated {
                let triggered = self.guard(enable, origin.node + property.trigger, true);
                let marked = self.guard(Some(triggered), origin.node + property.holds, is_cover);
                self.mark(Some(marked), cell);
                let premise = premise(def, property.holds)
                    .map(|premise| self.guard(Some(triggered), origin.node + premise, true));
                applies = Some(self.island.writes.len());
                self.mark(premise.or(Some(triggered)), cell);
            } else if let Some(is_unmet) = is_unmet {
                // A gated instance may not be clocked in the cycle that ends its wait.
                self.write(None, cell, origin.node + is_unmet);
                let triggered = self.guard(enable, origin.node + property.trigger, true);
                applies = Some(self.island.writes.len());
                self.mark(Some(triggered), cell);
            }
            self.antecedents.push((index, applies, property.bound.is_some()));
            self.island.frames[index].marks.push(cell);
        }
        Ok(index)
    }

    fn store(&mut self, store: &Store) {
        let kept = if store.observed { Kept::Always } else { Kept::IfRead };
        let id = self.cell(store.shape.width, effect::STATE, kept);
        let cell = &mut self.island.cells[id];
        match store.kind {
            StoreKind::Register { reset } => cell.reset = Reset::To(reset),
            StoreKind::Picked { below } => cell.reset = Reset::DrawnBelow(below),
            StoreKind::Memory { depth } => cell.depth = depth,
            StoreKind::Timer => {
                (cell.width, cell.on_change) = (64, effect::STATE | effect::TIMER);
                self.island.timers.push(id);
            }
        }
    }

    /// Adds an instance, and returns the node that stands for each of its ports.
    fn instance(
        &mut self,
        frame: usize,
        instance: &Instance,
        origin: Origin,
    ) -> Result<FxHashMap<NodeId, NodeId>, BuildError> {
        let path = format!("{}.{}", self.island.frames[frame].path, instance.name);
        let def = &self.modules[instance.module];
        let inputs = def.nodes_where(|op| matches!(op, Op::Input));
        let outputs = def.nodes_where(|op| matches!(op, Op::Output));
        let mut ports: FxHashMap<_, _> = instance
            .drivers
            .iter()
            .map(|(&input, &driver)| (input, origin.node + driver))
            .collect();

        if let Coupling::Inline { enable } = instance.coupling {
            let gate = enable.map(|enable| self.guard(origin.enable, origin.node + enable, true));
            let parent = Some((instance, origin));
            let inner = self.frame(instance.module, path, parent, gate.or(origin.enable))?;
            let first_node = self.island.frames[inner].first_node;
            let shown = outputs.chain(def.tapped.iter().copied());
            ports.extend(shown.map(|node| (node, first_node + node)));
            self.island.frames[frame].members.push(Member::Frame(inner));
            return Ok(ports);
        }
        if origin.enable.is_some() {
            let message = "a registered or remote instance cannot be inside a gated one".into();
            return Err(self.error(&path, instance.line, message));
        }
        let full_path = format!("{}{path}", self.path);
        let island = Flattener::island(self.modules, self.done, instance.module, &full_path, true)?;
        let port_cell = |port| (island.port_cells[&port], island.cells[island.port_cells[&port]]);

        let member = if let Coupling::Remote { latency } = instance.coupling {
            let sent = self.cell(1, effect::SENT | effect::STATE, Kept::Always);
            let near_inputs = self.sends(&instance.sends, &island, origin, sent);
            let mut near_outputs = Vec::new();
            for output in outputs {
                let (far, Cell { width, reset, .. }) = port_cell(output);
                let near = self.cell(width, 0, Kept::IfRead);
                self.island.cells[near].reset = reset;
                self.island.inputs.push(near);
                near_outputs.push((near, far));
                ports.insert(output, self.read(near));
            }
            let (inputs, outputs) = (near_inputs, near_outputs);
            self.island.remotes.push(Remote { path, island, latency, sent, inputs, outputs });
            Member::Remote(self.island.remotes.len() - 1)
        } else {
            let (child, mut driven) = (self.island.children.len(), Vec::new());
            for port in inputs.chain(outputs) {
                let Cell { width, offset, .. } = port_cell(port).1;
                let cell = self.cell(width, effect::child(child), Kept::Always);
                self.borrowed.insert(cell, (child, offset));
                match ports.get(&port) {
                    Some(&driver) => driven.push((cell, driver - origin.node)),
                    None => {
                        self.island.inputs.push(cell);
                        ports.insert(port, self.read(cell));
                    }
                }
            }
            self.drive_child(
                child,
                driven,
                &self.modules[self.island.frames[frame].module],
                origin,
            );
            self.island.children.push(Child { path, island, offset: 0 });
            Member::Child(child)
        };
        self.island.frames[frame].members.push(member);
        Ok(ports)
    }

    /// Writes what is sent into cells for the simulator to pick up, and sets `sent`. Returns each
    /// input's cell here and in the remote `island`.
    fn sends(
        &mut self,
        sends: &[Send],
        island: &Island,
        origin: Origin,
        sent: CellId,
    ) -> Vec<(CellId, CellId)> {
        let inputs: FxHashSet<_> = sends.iter().map(|send| send.input).collect();
        let is_one_message =
            inputs.len() == sends.len() && sends.iter().all(|send| send.guard == sends[0].guard);
        let mut cells = Vec::<(CellId, CellId)>::new();
        for send in sends {
            let (far, value) = (island.port_cells[&send.input], origin.node + send.value);
            let (guard, width) = (origin.guard(send.guard), island.cells[far].width);
            if is_one_message {
                // Only `sent` needs the innermost arm, so instances that are alternative targets of
                // one message share its cells, and the code does not grow with their number.
                let outer = guard.and_then(|guard| self.island.guards[guard].parent);
                let near = self.messages.get(&(outer, value)).copied().unwrap_or_else(|| {
                    let near = self.cell(width, 0, Kept::Always);
                    self.write(outer, near, value);
                    near
                });
                self.messages.insert((outer, value), near);
                cells.push((near, far));
            } else {
                let known = cells.iter().find(|pair| pair.1 == far).copied();
                let (near, _) = known.unwrap_or_else(|| {
                    let (near, zero) = (
                        self.cell(width, 0, Kept::Always),
                        self.pure(Operator::Const(0), &[], width),
                    );
                    self.write(None, near, zero);
                    *cells.push_mut((near, far))
                });
                self.write(guard, near, value);
            }
        }
        for sends in sends.chunk_by(|a, b| a.guard == b.guard) {
            self.mark(origin.guard(sends[0].guard), sent);
        }
        cells
    }

    fn lower(
        &mut self,
        id: NodeId,
        node: &Node,
        origin: Origin,
        parent: Parent,
        instance_ports: &[FxHashMap<NodeId, NodeId>],
    ) -> (FlatOp, Vec<NodeId>) {
        let args = node.args.iter().map(|arg| origin.node + arg).collect();
        let alias = |node| (FlatOp::Alias, vec![node]);
        match (node.op, parent) {
            (Op::Pure(operator), _) => (FlatOp::Pure(operator), args),
            (Op::Wire | Op::Output | Op::ModelOutput, _) => (FlatOp::Alias, args),
            (Op::Input, Some((instance, outer))) => alias(outer.node + instance.drivers[&id]),
            (Op::Input | Op::ModelInput, _) => {
                let cell = self.cell(node.shape.width, 0, Kept::IfRead);
                self.island.inputs.push(cell);
                if let Op::Input = node.op {
                    self.island.port_cells.insert(id, cell);
                }
                (FlatOp::Read { cell, after: 0 }, args)
            }
            (Op::Child { instance, node }, _) => match instance_ports[instance].get(&node) {
                Some(&port) => alias(port),
                // Not a port: the builder has checked that no logic reads it.
                None => (FlatOp::Pure(Operator::Const(0)), args),
            },
            (Op::Read { store, after }, _) => {
                (FlatOp::Read { cell: origin.cell + store, after }, args)
            }
            (Op::Expired { store }, _) => {
                let (now, deadline) = (self.now(), self.read(origin.cell + store));
                (FlatOp::Pure(Operator::Not), vec![self.pure(Operator::Lt, &[now, deadline], 1)])
            }
            (Op::Remaining { store, guard }, _) => {
                let count = self.remaining(origin.cell + store, origin.guard(guard));
                (FlatOp::Pure(Operator::Slice { low: 0 }), vec![count])
            }
        }
    }

    fn now(&mut self) -> NodeId {
        self.node(FlatOp::Now, &[], 64)
    }

    /// The cycle in which a timer loaded now with `count` reaches zero.
    fn deadline(&mut self, count: NodeId) -> NodeId {
        let padding = self.pure(Operator::Const(0), &[], 64 - self.island.nodes[count].width);
        let count = self.pure(Operator::Concat, &[count, padding], 64);
        let (now, one) = (self.now(), self.pure(Operator::Const(1), &[], 64));
        let next = self.pure(Operator::Add, &[now, one], 64);
        self.pure(Operator::Add, &[next, count], 64)
    }

    fn remaining(&mut self, timer: CellId, guard: Option<GuardId>) -> NodeId {
        let (now, deadline) = (self.now(), self.read(timer));
        let running = self.pure(Operator::Lt, &[now, deadline], 1);
        let mut arm = Some(self.guard(guard, running, true));
        // A count that is read differs in the next cycle, so the island must not sleep.
        let last_read = self.cell(64, effect::STATE, Kept::IfRead);
        let next = self.pure(Operator::Not, &[now], 64);
        self.write(arm, last_read, next);

        // Made from that cell, so that its write is kept exactly if the count is used.
        let was_read = self.read(last_read);
        let zero = self.pure(Operator::Xor, &[was_read, was_read], 64);
        let mut count = self.pure(Operator::Sub, &[deadline, now], 64);
        while let Some(Guard { parent, condition, polarity }) = arm.map(|g| self.island.guards[g]) {
            let (if_set, if_clear) = if polarity { (count, zero) } else { (zero, count) };
            count = self.pure(Operator::Mux, &[condition, if_set, if_clear], 64);
            arm = parent;
        }
        count
    }

    /// Keeps the registers behind the outputs that are read between steps.
    fn keep_outputs(&mut self, registered: bool) -> Result<(), BuildError> {
        for frame in 0..self.island.frames.len() {
            let Frame { module, first_node, .. } = self.island.frames[frame];
            let def = &self.modules[module];
            let is_read = |op| matches!((op, frame), (Op::Output, 0) | (Op::ModelOutput, _));
            for output in def.nodes_where(is_read) {
                let Node { op, line, .. } = def.nodes[output];
                let is_state =
                    |&cell: &CellId| self.island.cells[cell].on_change & effect::STATE != 0;
                if let Some(cell) = self.island.cell_behind(first_node + output).filter(is_state) {
                    self.island.cells[cell].kept = Kept::Always;
                    if registered && matches!(op, Op::Output) {
                        self.island.cells[cell].on_change |= effect::OUTPUT;
                        self.island.port_cells.insert(output, cell);
                    }
                } else if registered || matches!(op, Op::ModelOutput) {
                    let name = def.name_of(output).unwrap_or_default();
                    let message = format!("output `{name}` must be one of its registers");
                    return Err(self.error(&self.island.frames[frame].path, line, message));
                }
            }
        }
        Ok(())
    }

    /// These cells are allocated after the logic's, since a cell's number seeds its picked index.
    fn add_applied_marks(&mut self) {
        for (frame, write, is_always_kept) in std::mem::take(&mut self.antecedents) {
            let cell = self.cell(1, 0, if is_always_kept { Kept::Always } else { Kept::IfChecked });
            self.island.frames[frame].applied.push(cell);
            if let Some(write) = write {
                self.island.writes[write].cell = cell;
            }
        }
    }

    /// Records, for coverage, which values each named register of an enum has taken.
    fn add_state_marks(&mut self) {
        for frame in 0..self.island.frames.len() {
            let Frame { module, first_node, .. } = self.island.frames[frame];
            let def = &self.modules[module];
            for (index, signal) in def.signals.iter().enumerate() {
                let Node { op, ref args, shape, .. } = def.nodes[signal.node];
                if let (Op::Read { after: 0, .. }, [], Format::Enum(states)) =
                    (op, &args[..], shape.format)
                {
                    let (cell, count) = (self.cell(states.len(), 0, Kept::IfChecked), states.len());
                    let (seen, one) = (self.read(cell), self.pure(Operator::Const(1), &[], count));
                    let now = self.pure(Operator::Shl, &[one, first_node + signal.node], count);
                    let all = self.pure(Operator::Or, &[seen, now], count);
                    self.write(None, cell, all);
                    self.island.frames[frame].states.push((index, cell));
                }
            }
        }
    }

    /// Probes each signal that a property relates to a picked index.
    fn add_mentions(&mut self) {
        let island = &self.island;
        let relations = (0..island.nodes.len()).filter_map(|it| Some((it, island.relation(it)?)));
        let relations: Vec<_> = relations.collect();
        // A compared signal may be meaningful only with a `valid`, or inside a `when`.
        let (mut partners, mut arms) = (FxHashMap::default(), FxHashMap::default());
        let compared: FxHashSet<_> = relations.iter().map(|it| it.0).collect();
        for node in island.nodes.iter().filter(|it| it.op == FlatOp::Pure(Operator::And)) {
            for (own, other) in [(node.args[0], node.args[1]), (node.args[1], node.args[0])] {
                if compared.contains(&own) {
                    partners.entry(own).or_insert(other);
                }
            }
        }
        for guard in island.guards.iter().filter(|it| compared.contains(&it.condition)) {
            arms.entry(guard.condition).or_insert(guard.parent);
        }

        let mut known = FxHashSet::default();
        for (node, (index, relation, signal)) in relations {
            let (mut guard, mut partner) = (None, None);
            if relation == Relation::Equals {
                (guard, partner) = (arms.get(&node).copied().flatten(), partners.get(&node));
            }
            if !known.insert((index, relation, signal, guard, partner)) {
                continue;
            }
            let guard = partner.map(|&it| self.guard(guard, it, true)).or(guard);
            let mut value = signal;
            if relation == Relation::Equals {
                let one = self.pure(Operator::Const(1), &[], 1);
                let width = 1 + self.island.nodes[signal].width;
                value = self.pure(Operator::Concat, &[one, signal], width);
            }
            let probe = self.cell(self.island.nodes[value].width, 0, Kept::IfFollowed);
            self.write(guard, probe, value);
            self.island.mentions.push(Mention { index, relation, probe });
        }
    }

    fn add_probes(&mut self) {
        let logic = std::mem::take(&mut self.island.writes);
        let mut after_logic = Vec::new();
        for frame in 0..self.island.frames.len() {
            let Frame { module, first_node, .. } = self.island.frames[frame];
            for signal in &self.modules[module].signals {
                let value = self.island.resolve(first_node + signal.node);
                let cell = self.cell(self.island.nodes[value].width, 0, Kept::IfTraced);
                self.island.frames[frame].probes.push(cell);
                let write = FlatWrite { guard: None, cell, address: None, value };
                // State is cheapest to copy before anything has written it.
                let is_state = self.island.cell_behind(value).is_some();
                if is_state || signal.role == Role::MemoryWord {
                    self.island.writes.push(write);
                } else {
                    after_logic.push(write);
                }
            }
        }
        self.island.writes.extend(logic.into_iter().chain(after_logic));
    }

    /// Assigns offsets. Model ports come first, in declaration order, so that a record is
    /// contiguous. Then come the small cells of the logic, so that a step touches few cache lines.
    fn lay_out(&mut self) {
        let mut ports = FxHashMap::default();
        for &Frame { module, first_node, .. } in &self.island.frames {
            let is_port = |op| matches!(op, Op::ModelInput | Op::ModelOutput);
            for node in self.modules[module].nodes_where(is_port).map(|it| first_node + it) {
                ports.entry(self.island.cell_behind(node)).or_insert(node);
            }
        }
        let Island { cells, children, words, .. } = &mut self.island;
        let mut own: Vec<_> =
            (0..cells.len()).filter(|id| !self.borrowed.contains_key(id)).collect();
        own.sort_by_key(|&id| {
            let port = ports.get(&Some(id)).copied().unwrap_or(NodeId::MAX);
            (port, cells[id].kept.max(Kept::IfRead), cells[id].words())
        });
        for id in own {
            cells[id].offset = *words;
            *words += cells[id].words();
        }
        for child in children.iter_mut() {
            child.offset = *words;
            *words += child.island.words;
        }
        for (&cell, &(child, offset)) in &self.borrowed {
            cells[cell].offset = children[child].offset + offset;
        }
    }
}
