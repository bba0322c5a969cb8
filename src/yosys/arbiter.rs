//! A user's Verilog file as an arbiter's policy.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warpwright_hdl::{Bits, Scope};
use warpwright_rtl::arbiter::{BLOCK_SLOT_BITS, Policy, Warps};

use super::circuit::{CLOCK, Circuit, RESET};
use super::netlist::{Module, Net, Netlist};
use super::{line_named, run};
use crate::source::{InputError, Source};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const REQUEST: &str = "request";
const GRANT: &str = "grant";
/// Each with its bits for each slot; none for a single bit.
const PORTS: [(&str, usize); 10] = [
    (CLOCK, 0),
    (RESET, 0),
    (REQUEST, 1),
    ("launch", 1),
    ("resident", 1),
    ("long_stall", 1),
    ("at_barrier", 1),
    ("block_slot", BLOCK_SLOT_BITS),
    ("accept", 0),
    (GRANT, 1),
];
/// What the unit around a policy calls its other signals.
const OTHER_NAMES: [&str; 3] = ["restart", "watched", "waited"];

/// It sets `N`. Yosys's `-chparam` would make that unsigned.
const WRAPPER: &str = "warpwright_wrapper";

/// To one flat module of flip-flops and word-wide cells, with every named wire kept. Two drivers are
/// looked for without those, as blocks may share a loop's variable. A word whose bits feed each
/// other looks like a loop, so only those cells are split into gates.
const LOWERING: &str = "hierarchy -auto-top; setattr -mod -unset keep_hierarchy; \
    setattr -unset keep_hierarchy; proc; flatten; rename -top arbiter; tribuf -logic; \
    design -push-copy; opt_clean -purge; check; design -pop; setattr -set keep 1 w:* w:*$* %d; \
    memory_collect; memory_map; async2sync t:$adff t:$aldff t:$dffsr t:$check; dffunmap; \
    techmap t:$bmux t:$demux; opt_expr -keepdc; opt_clean; scc -select; techmap; select -clear; \
    opt_expr -keepdc; opt_merge; wreduce -keepdc; opt_clean; write_json";

pub struct VerilogArbiter {
    name: String,
    source: Source,
    top: String,
    /// Its slots, if it has no parameter `N`.
    fixed_slots: Option<usize>,
    throttles: bool,
    /// By number of slots.
    circuits: Mutex<BTreeMap<usize, Arc<Circuit>>>,
}

fn netlist(source: &Source, script: &str) -> Result<Netlist, InputError> {
    let printed = run(source, script, TIME_LIMIT)?;
    // What the file's `initial` blocks display comes first.
    let json = printed.rfind("{\n  \"creator\"").map_or(&*printed, |start| &printed[start..]);
    serde_json::from_str(json)
        .map_err(|cause| InputError::new(format!("cannot read Yosys's netlist: {cause}")))
}

impl VerilogArbiter {
    pub fn read(name: &str, path: &Path) -> Result<Self, InputError> {
        let source = Source::read(path)?;
        let Netlist { modules } = netlist(&source, "proc; write_json")?;
        let is_inside = |name: &String| {
            let mut others = modules.iter().filter(|(other, _)| *other != name);
            others.any(|(_, it)| {
                !it.ports.is_empty() && it.cells.values().any(|cell| cell.kind == *name)
            })
        };
        let mut tops: Vec<_> =
            modules.iter().filter(|(name, it)| !it.ports.is_empty() && !is_inside(name)).collect();
        let has_the_ports =
            |it: &Module| [REQUEST, GRANT].iter().all(|&port| it.ports.contains_key(port));
        if tops.iter().any(|(_, it)| has_the_ports(it)) {
            tops.retain(|(_, it)| has_the_ports(it));
        }
        let is_plain = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let (top, module) = match tops[..] {
            [(top, module)] if is_plain(top) => (top.clone(), module),
            _ => {
                let names: Vec<_> = tops.iter().map(|(name, _)| format!("`{name}`")).collect();
                let found = if names.is_empty() { "none".into() } else { names.join(", ") };
                let error = InputError::new(format!(
                    "{} needs one top module, and has {found}",
                    path.display()
                ));
                return Err(
                    error.help("keep one arbiter in a file, named with letters, digits and `_`")
                );
            }
        };
        let parameters = &module.parameter_default_values;
        let slots = module.ports.get(REQUEST).map_or(1, |port| port.bits.len());
        Ok(Self {
            name: name.into(),
            top,
            fixed_slots: (!parameters.has("N")).then_some(slots),
            throttles: parameters.is_set("THROTTLES"),
            source,
            circuits: Mutex::default(),
        })
    }

    /// The circuit for this many slots.
    pub fn circuit(&self, slots: usize) -> Result<Arc<Circuit>, InputError> {
        let mut circuits = self.circuits.lock().expect("no reader panics");
        if let Some(known) = circuits.get(&slots) {
            return Ok(known.clone());
        }
        let size =
            if self.fixed_slots.is_none() { format!("#(.N({slots}))") } else { String::new() };
        let (text, top) = (self.source.text(), &self.top);
        let wrapped = Source::new(
            self.source.path(),
            &format!("{text}\nmodule {WRAPPER}; {top} {size} it (); endmodule\n"),
        );
        let script = format!("hierarchy -check -top {WRAPPER}; delete {WRAPPER}; {LOWERING}");
        let mut modules = netlist(&wrapped, &script)?.modules.into_values();
        let mut module = modules
            .find(Module::is_top)
            .ok_or_else(|| InputError::new("Yosys gave no top module"))?;
        // Other outputs are only traced.
        module
            .ports
            .retain(|name, port| port.direction != "output" || PORTS.iter().any(|it| it.0 == name));
        self.check_ports(&module, slots)?;
        let circuit = Arc::new(Circuit::new(module, &self.source)?);
        Ok(circuits.entry(slots).or_insert(circuit).clone())
    }

    fn check_ports(&self, module: &Module, slots: usize) -> Result<(), InputError> {
        let at = |port: &str, error: InputError| {
            let wire = module.netnames.get(port).map(|wire| wire.attributes.text("src"));
            let place = wire
                .into_iter()
                .chain([module.source()])
                .find_map(|it| line_named(&self.source, it));
            place.iter().fold(error, InputError::at)
        };
        for (name, port) in &module.ports {
            let Some(&(_, each)) = PORTS.iter().find(|(known, _)| known == name) else {
                return Err(at(name, InputError::unknown("port", name, PORTS.map(|it| it.0))));
            };
            let (direction, width) =
                (if name == GRANT { "output" } else { "input" }, (each * slots).max(1));
            if port.direction != direction {
                return Err(at(name, InputError::new(format!("`{name}` must be an {direction}"))));
            } else if name != GRANT && port.bits.iter().any(|it| matches!(it, Net::Constant(_))) {
                let error =
                    InputError::new(format!("the input `{name}` is also driven from inside"));
                return Err(at(name, error.help("assign each signal in one place only")));
            } else if let found = port.bits.len()
                && found != width
            {
                let error = InputError::new(format!(
                    "`{name}` has {found} bits, and needs {width} for {slots} warp slots"
                ));
                return Err(at(
                    name,
                    error.help(
                        "size the ports by `parameter N`, which is set to the number of slots",
                    ),
                ));
            }
        }
        match [REQUEST, GRANT].into_iter().find(|&port| !module.ports.contains_key(port)) {
            Some(port) => {
                let error = InputError::new(format!("`{}` has no port `{port}`", self.top));
                Err(at(
                    port,
                    error.help(
                        "an arbiter needs `input [N-1:0] request` and `output [N-1:0] grant`",
                    ),
                ))
            }
            None => Ok(()),
        }
    }
}

impl Policy for VerilogArbiter {
    fn name(&self) -> &str {
        &self.name
    }

    fn throttles(&self) -> bool {
        self.throttles
    }

    fn build(&self, m: &Scope, warps: &Warps) -> Bits {
        let &Warps {
            request, launch, resident, long_stall, at_barrier, block_slot, accept, ..
        } = warps;
        let values = [request, launch, resident, long_stall, at_barrier, block_slot, accept];
        let input = |name: &str| {
            values[PORTS[2..].iter().position(|it| it.0 == name).expect("the ports are checked")]
        };
        // Proofs and fuzzing also use small partitions, which leave a fixed arbiter's other slots empty.
        match self.circuit(self.fixed_slots.unwrap_or(0).max(warps.slots())) {
            Ok(circuit) => {
                let taken = [&PORTS.map(|it| it.0)[..], &OTHER_NAMES].concat();
                circuit.build(m, input, &taken, GRANT).resize(warps.slots())
            }
            Err(error) => {
                m.refuse(format!("with N = {}, {error}", warps.slots()));
                request
            }
        }
    }
}
