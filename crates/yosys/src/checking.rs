//! What a file has only for checking: its text under `ifdef FORMAL` or `ifndef SYNTHESIS`.
//!
//! The file is read twice. The hardware is always what synthesis sees. The second reading adds only
//! its statements and its own logic, which read the hardware's signals by name. So an assertion is
//! about the arbiter that runs, even if `FORMAL` changes the logic.

use rustc_hash::{FxHashMap, FxHashSet};
use warpwright_io::{InputError, Place};

use crate::netlist::{Cell, Module, Net, ONE, Wire, ZERO};
use crate::statements::{Kind, Statement};

/// Begins the name of each cell that is only for checking.
pub const PREFIX: &str = "$checking$";
/// The cell for `(* anyconst *)`, which only the second reading may have.
pub const PICKED: &str = "$picked";
const MAX_PICKED_BITS: usize = 32;
const INTEGER_BITS: usize = 32;

/// The hardware's net for each net of the second reading, and pairs of nets that must agree.
type SharedNets = (FxHashMap<Net, Net>, Vec<(Net, Net)>);

/// The result of reading a file through Yosys once.
#[derive(Clone)]
pub struct Reading {
    pub module: Module,
    pub statements: Vec<Statement>,
}

impl Reading {
    /// Adds the statements and logic of the `checking` reading. `place` is the top module's.
    pub fn with_checks_of(mut self, checking: Self, place: &Place) -> Result<Self, InputError> {
        let first = self.module.unused_net();
        let own = |net| if let Net::Wire(number) = net { Net::Wire(first + number) } else { net };
        let (shared, must_agree) =
            shared_nets(&self.module, &checking.module).map_err(|error| error.at(place))?;
        let read = |net| shared.get(&net).copied().unwrap_or_else(|| own(net));
        let agreement = Net::Wire(first + checking.module.unused_net());

        for (name, mut cell) in checking.module.cells {
            if cell.output().iter().all(|net| shared.contains_key(net)) {
                continue;
            }
            if cell.kind == "$anyconst" && cell.output().len() <= MAX_PICKED_BITS {
                cell.kind = PICKED.into();
            }
            cell.reconnect(read, own);
            self.module.cells.insert(format!("{PREFIX}{name}"), cell);
        }
        for (name, Wire { bits, mut attributes }) in checking.module.netnames {
            // The hidden copy has the initial value, which must not reach the hardware's registers.
            let hidden = Wire {
                bits: bits.iter().copied().map(own).collect(),
                attributes: attributes.clone(),
            };
            self.module.netnames.insert(format!("{PREFIX}{name}"), hidden);
            attributes.set("init", "");
            let shown = Wire { bits: bits.into_iter().map(read).collect(), attributes };
            self.module.netnames.entry(name).or_insert(shown);
        }

        let places: FxHashSet<_> =
            checking.statements.iter().map(|it| it.place.to_string()).collect();
        self.statements.retain(|it| !places.contains(&it.place.to_string()));
        for mut statement in checking.statements {
            statement.holds = read(statement.holds);
            statement.conditions.iter_mut().for_each(|(net, _)| *net = read(*net));
            self.statements.push(statement);
        }
        if !must_agree.is_empty() {
            let (taken, real): (Vec<_>, Vec<_>) = must_agree.into_iter().unzip();
            let ports = [("A", &taken[..]), ("B", &real), ("Y", &[agreement])];
            let cell = Cell::new("$eq", self.module.source(), &ports);
            self.module.cells.insert(format!("{PREFIX}agreement"), cell);
            self.statements.push(Statement {
                kind: Kind::Assert,
                name: "assertions_see_the_logic_that_runs".into(),
                place: place.clone(),
                conditions: Vec::new(),
                holds: agreement,
                is_liveness: false,
            });
        }
        Ok(self)
    }
}

/// Maps each net of `checking` to the hardware's net of the same name. Where `checking` has tied a
/// wire to a constant or two names together, and the hardware has not, its statements are right
/// only if the hardware's nets agree. Those pairs of nets are the second result.
fn shared_nets(hardware: &Module, checking: &Module) -> Result<SharedNets, InputError> {
    let (drivers, inputs) =
        (hardware.drivers(), hardware.port_nets("input").collect::<FxHashSet<_>>());
    let is_driven =
        |net: &Net| [ZERO, ONE].contains(net) || inputs.contains(net) || drivers.contains_key(net);
    let (mut shared, mut must_agree) = (FxHashMap::default(), Vec::new());
    let observed = hardware.cone(hardware.port_nets("output"));
    for (name, wire) in checking.named_wires() {
        let Some(real) = hardware.netnames.get(name) else { continue };
        let (width, real_width) = (wire.bits.len(), real.bits.len());
        if width != real_width {
            let cause = format!("`{name}` has {real_width} bits, but {width} where it is checked");
            return Err(InputError::new(cause).help("give it one width with and without `FORMAL`"));
        }
        // A loop's variable may also serve a loop that only checks, and end at another value there.
        let is_loop_variable = width == INTEGER_BITS
            && !real.bits.iter().any(|net| matches!(net, Net::Wire(_)) && observed.contains(net));
        for (&net, &real) in wire.bits.iter().zip(&real.bits).filter(|(_, real)| is_driven(real)) {
            let taken = match net {
                Net::Wire(_) => *shared.entry(net).or_insert(real),
                ZERO | ONE if !is_loop_variable => net,
                _ => real,
            };
            must_agree.extend((taken != real).then_some((taken, real)));
        }
    }
    Ok((shared, must_agree))
}
