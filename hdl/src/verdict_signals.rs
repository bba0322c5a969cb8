//! Copies of a design with other signals for a waveform: those that explain a property, or only a few.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::Design;
use crate::flat::flatten;
use crate::netlist::{
    ModuleDef, Node, NodeId, Op, Operator, Property, PropertyKind, Role, Signal, StoreKind,
};

/// A property over a whole memory can read hundreds of signals. The nearest are shown.
const MOST_INPUTS: usize = 24;

impl Design {
    /// The design with a scope of signals for each property that `is_shown`, given its name and whether a
    /// simulation checks it unasked. The scope is named after the property. It has `applies`, the verdict
    /// (`fails`, `waits` or `happens`), and a copy of each named signal that the property reads.
    #[doc(hidden)]
    pub fn with_verdicts(&self, is_shown: impl Fn(&str, bool) -> bool) -> Design {
        self.edited(|modules, def| {
            for property in def.properties.clone() {
                let is_always_checked = property.is_always_checked || property.bound.is_some();
                if is_shown(&property.name, is_always_checked) {
                    add_verdict(modules, def, &property);
                }
            }
        })
    }

    /// As [`Self::with_verdicts`], for the property that has this path in a simulation.
    #[doc(hidden)]
    pub fn with_verdict_of(&self, path: &str) -> Design {
        self.with_verdicts(|name, _| path.strip_suffix(name).is_some_and(|it| it.ends_with('.')))
    }

    /// The design without the properties of that name. Their signals stay.
    #[doc(hidden)]
    pub fn without_property(&self, name: &str) -> Design {
        self.edited(|_, def| def.properties.retain(|it| it.name != name))
    }

    /// The design with no signals but `kept`, each after its unit. Tracing all would slow a run many times.
    #[doc(hidden)]
    pub fn with_only_signals(&self, kept: &[(&str, &str)]) -> Design {
        let mut modules = self.modules.to_vec();
        for (module, unit) in self.units() {
            modules[module].signals.retain(|it| kept.contains(&(&unit, &it.name)));
        }
        self.with_modules(modules)
    }

    fn edited(&self, edit: impl Fn(&[ModuleDef], &mut ModuleDef)) -> Design {
        let mut modules = self.modules.to_vec();
        modules.iter_mut().for_each(|def| edit(&self.modules, def));
        self.with_modules(modules)
    }

    /// `modules` may differ from the design's own only in what has no effect.
    pub(crate) fn with_modules(&self, modules: Vec<ModuleDef>) -> Design {
        let top = flatten(&modules, self.top_module(), &self.name);
        let top =
            top.unwrap_or_else(|_| unreachable!("the design was flattened with other signals"));
        Design { modules: modules.into(), top, ..self.clone() }
    }
}

fn add_verdict(modules: &[ModuleDef], def: &mut ModuleDef, property: &Property) {
    let &Property { kind, trigger, holds, line, .. } = property;
    let inputs = inputs(modules, def, [holds, trigger]);
    let mut gate = |operator, args: &[NodeId]| {
        def.nodes.push(Node { op: Op::Pure(operator), args: args.into(), shape: 1.into(), line });
        def.nodes.len() - 1
    };
    let (name, outcome) = match kind {
        PropertyKind::Cover => ("happens", holds),
        PropertyKind::Eventually => ("waits", gate(Operator::Not, &[holds])),
        _ => ("fails", gate(Operator::Not, &[holds])),
    };
    let verdict =
        [("applies".into(), trigger), (name.into(), gate(Operator::And, &[trigger, outcome]))];
    let (role, mut taken) =
        (Role::Verdict { lag: property.bound.map_or(0, |it| it.lag) }, FxHashSet::default());
    for (mut name, node) in verdict.into_iter().chain(inputs) {
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        def.signals.push(Signal { name: format!("{}.{name}", property.name), node, role });
    }
}

/// The named values that `roots` read, through any logic and registers that have no name.
fn inputs(modules: &[ModuleDef], def: &ModuleDef, roots: [NodeId; 2]) -> Vec<(String, NodeId)> {
    let signals = || def.signals.iter().filter(|it| !matches!(it.role, Role::Verdict { .. }));
    let (mut waiting, mut seen, mut found) =
        (VecDeque::from(roots), FxHashSet::default(), Vec::new());
    while let Some(node) = waiting.pop_front().filter(|_| found.len() < MOST_INPUTS) {
        if !seen.insert(node) {
            continue;
        }
        let own = signals()
            .find(|it| it.node == node)
            .map(|it| it.name.rsplit('.').next().unwrap_or_default());
        let tapped = def.taps.iter().find(|it| it.1 == node).map(|it| it.0.as_str());
        if let Some(name) = own.or(tapped) {
            found.push((name.replace('.', "_"), node));
            continue;
        }
        waiting.extend(&def.nodes[node].args);
        match def.nodes[node].op {
            Op::Child { instance, node: inner } => {
                let instance = &def.instances[instance];
                let name = modules[instance.module].name_of(inner);
                found.extend(name.map(|name| (format!("{}_{name}", instance.name), node)));
            }
            Op::Read { store, .. } => {
                let shows_it = |it: &&Signal| matches!(def.nodes[it.node].op, Op::Read { store: own, .. } if own == store);
                match (signals().find(shows_it), def.stores[store].kind) {
                    (Some(word), StoreKind::Memory { .. }) => {
                        found.push((
                            word.name.strip_suffix("_0").unwrap_or(&word.name).replace('.', "_"),
                            node,
                        ));
                    }
                    (Some(register), _) => waiting.push_back(register.node),
                    (None, _) => {
                        let writes = def.writes.iter().filter(|it| it.store == store);
                        waiting.extend(writes.flat_map(|it| def.operands(it)));
                    }
                }
            }
            _ => {}
        }
    }
    found
}
