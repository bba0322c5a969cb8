//! Tracing chosen nodes of one instance, whether or not they have names.

use rustc_hash::FxHashMap;

use super::interface::Port;
use crate::Design;
use crate::netlist::{Coupling, ModuleDef, NodeId, Role, Signal};
use crate::sim::{Options, Simulator, Traced};

/// A node of one instance.
pub struct Probe {
    pub scope: String,
    module: usize,
    node: NodeId,
}

/// A simulation that traces `probes`, which lie under `scope`, and each probe's traced signal.
pub fn tracing(
    design: &Design,
    scope: &str,
    probes: &[Probe],
    options: &Options,
) -> (Simulator, Vec<Traced>) {
    let options = Options { trace: vec![scope.into()], ..options.clone() };
    let simulator = Simulator::new(&with_only(design, probes), &options);
    let traced = simulator.traced().iter();
    let traced: FxHashMap<_, _> = traced.map(|it| ((&it.scope, it.name.clone()), it)).collect();
    let signals = probes.iter().map(|it| traced[&(&it.scope, it.name())].clone()).collect();
    (simulator, signals)
}

impl Probe {
    /// For a port of `module`, whose instance is `scope`.
    pub fn of(design: &Design, scope: String, module: usize, port: &Port) -> Self {
        let (scope, module, _) = descend(&design.modules, scope, module, &port.instances);
        Self { scope, module, node: port.node }
    }

    fn name(&self) -> String {
        format!("{}_{}", self.module, self.node)
    }
}

/// The instances on the way from `from` down to a module of that name.
pub fn first_instance(modules: &[ModuleDef], from: usize, name: &str) -> Option<Vec<usize>> {
    if modules[from].name == name {
        return Some(Vec::new());
    }
    modules[from].instances.iter().enumerate().find_map(|(index, instance)| {
        Some([vec![index], first_instance(modules, instance.module, name)?].concat())
    })
}

/// The scope and the module at the end of `path`, and the enables of the gates on the way.
pub fn descend(
    modules: &[ModuleDef],
    mut scope: String,
    mut module: usize,
    path: &[usize],
) -> (String, usize, Vec<Probe>) {
    let mut gates = Vec::new();
    for &index in path {
        let instance = &modules[module].instances[index];
        if let Coupling::Inline { enable: Some(node) } = instance.coupling {
            gates.push(Probe { scope: scope.clone(), module, node });
        }
        (scope, module) = (format!("{scope}.{}", instance.name), instance.module);
    }
    (scope, module, gates)
}

/// `design` with signals for `probes` and no others. A gate's enable has no name of its own, and
/// tracing every signal would slow the run many times.
fn with_only(design: &Design, probes: &[Probe]) -> Design {
    let mut modules = design.modules.to_vec();
    modules.iter_mut().for_each(|module| module.signals.clear());
    for probe in probes {
        let signals = &mut modules[probe.module].signals;
        if signals.iter().all(|signal| signal.node != probe.node) {
            signals.push(Signal { name: probe.name(), node: probe.node, role: Role::Port });
        }
    }
    design.with_modules(modules)
}
