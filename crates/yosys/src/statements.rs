//! A user's `assert`, `assume` and `cover` statements, from Yosys's cells.

use rustc_hash::FxHashMap;
use warpwright_io::{InputError, Place};

use crate::circuit::CLOCK;
use crate::files::Files;
use crate::files::line_of;
use crate::netlist::{Cell, Module, Net, ONE, ZERO};
use crate::sva::LIVENESS;

/// Run before `flatten`, which mixes an instance's place into a cell's. Yosys 0.23 puts registers in
/// front of a clocked statement, and those must be told from the user's own before they are merged.
pub const MARKING: &str = "select -set statements t:$assert t:$assume t:$cover t:$check t:$live t:$fair; \
    attrmap -rename src stated_at @statements; setattr -set keep 1 @statements; \
    select -set registers t:$dff t:$adff t:$aldff t:$dffsr; \
    setattr -set is_clocked 1 @registers %co2:+[Q,EN] @statements %i";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Assert,
    Assume,
    Cover,
}

#[derive(Clone)]
pub struct Statement {
    pub kind: Kind,
    /// The statement's label, or else its kind and its line.
    pub name: String,
    pub place: Place,
    /// The statement applies while all of these nets have these values.
    pub conditions: Vec<(Net, bool)>,
    pub holds: Net,
    /// The statement says only that `holds` is never clear for ever.
    pub is_liveness: bool,
}

impl Statement {
    pub fn nets(&self) -> impl Iterator<Item = Net> {
        self.conditions.iter().map(|it| it.0).chain([self.holds])
    }
}

fn flavour(cell: &Cell) -> Option<&str> {
    match &*cell.kind {
        "$check" => Some(cell.parameters.text("FLAVOR")),
        "$assert" | "$assume" | "$cover" | "$live" | "$fair" => Some(&cell.kind[1..]),
        _ => None,
    }
}

/// Takes the statements out of `module`, in the order of their lines.
pub fn extract(module: &mut Module, files: &Files) -> Result<Vec<Statement>, InputError> {
    let cells: Vec<_> = module.cells.extract_if(.., |_, cell| flavour(cell).is_some()).collect();
    let clock = module.ports.get(CLOCK).and_then(|port| port.bits.first().copied());
    let timing = Timing { module, drivers: module.drivers(), clock };
    let statement = |(label, cell): &(String, Cell)| {
        let place = place(cell.attributes.text("stated_at"), files);
        let (kind, noun) = match flavour(cell) {
            Some("assert") => (Kind::Assert, "assertion"),
            Some("assume") => (Kind::Assume, "assumption"),
            Some("cover") => (Kind::Cover, "cover"),
            _ => {
                let error = place.error("this `s_eventually` has no clock of its own");
                return Err(
                    error.help("write it outside any `always` block, after `@(posedge clk)`")
                );
            }
        };
        let (conditions, holds) = timing.of(cell, kind).map_err(|error| error.at(&place))?;
        let of_liveness = label
            .split_once(LIVENESS)
            .and_then(|(scope, rest)| Some((scope, rest.split_once('_')?.1)));
        let name = match of_liveness.unwrap_or(("", label)) {
            (_, own) if own.is_empty() || label.contains('$') => {
                format!("{noun}_on_line_{}", place.line())
            }
            (scope, own) => format!("{scope}{own}"),
        };
        Ok(Statement { kind, name, place, conditions, holds, is_liveness: of_liveness.is_some() })
    };
    let mut statements = cells.iter().map(statement).collect::<Result<Vec<_>, _>>()?;
    statements.sort_by_cached_key(|it| it.place.line());
    Ok(statements)
}

/// The keyword in a range such as `<stdin>:3.18-6.36`. Yosys begins the range where the token before
/// the statement ends, and puts all of a macro on the last line of its use.
fn place(range: &str, files: &Files) -> Place {
    let (file, range) = range.rsplit_once(':').unwrap_or_default();
    let source = files.named(file).unwrap_or(files.main());
    let numbers: Vec<usize> = range.split(['.', '-']).filter_map(|it| it.parse().ok()).collect();
    let &[first_line, _, last_line, last_column] = &numbers[..] else { return source.place(0..0) };
    let offset = |line: usize| -> usize {
        source.text().split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum()
    };
    let within = offset(first_line)..offset(last_line + 1).min(offset(last_line) + last_column);
    let keyword = files
        .statements_in(source.text())
        .into_iter()
        .rfind(|it| it.start < within.end && within.start < it.end);
    // A keyword whose statement has ended before the last line is an earlier statement's.
    let keyword =
        keyword.filter(|it| !source.text()[it.end..offset(last_line).max(it.end)].contains(';'));
    let place = keyword.map(|it| source.place(it)).or_else(|| line_of(source, last_line));
    place.unwrap_or(source.place(0..0))
}

/// When a statement is evaluated. A clocked one is checked in the cycle that its edge ends.
struct Timing<'a> {
    module: &'a Module,
    drivers: FxHashMap<Net, (&'a Cell, usize)>,
    clock: Option<Net>,
}

impl Timing<'_> {
    fn of(&self, cell: &Cell, kind: Kind) -> Result<(Vec<(Net, bool)>, Net), InputError> {
        let [enable, holds] = ["EN", "A"].map(|it| cell.port(it).first().copied().unwrap_or(ZERO));
        let (edges, has_edges) = (cell.port("TRG"), cell.parameters.is_set("TRG_ENABLE"));
        let other_clock = || {
            let error = format!("this statement is not clocked by the rising edge of `{CLOCK}`");
            InputError::new(error).help("there is one clock: use `posedge clk`, and an `if`")
        };
        if cell.attributes.is_set("is_clocked") {
            let [enable, holds] = [enable, holds].map(|net| self.before_the_edge(net));
            let (enable, holds) = enable.zip(holds).ok_or_else(other_clock)?;
            return Ok((vec![(enable, true)], holds));
        }
        let is_initial = has_edges && edges.is_empty()
            || self.drivers.get(&enable).is_some_and(|(cell, _)| cell.kind == "$initstate");
        if is_initial {
            // Every run begins with a reset, which is what an initial assumption about a signal is
            // there to say. An assumption about `anyconst` values holds in every cycle.
            return match (kind, holds) {
                (Kind::Assume, _) if self.changes(holds) => Ok((vec![(ZERO, true)], holds)),
                (Kind::Assume, _) => Ok((Vec::new(), holds)),
                (_, ZERO | ONE) => Ok((vec![(if has_edges { enable } else { ONE }, true)], holds)),
                _ => Err(InputError::new("this statement reads a signal before the first reset")
                    .help("move it from the `initial` block to an `always` block")),
            };
        }
        // The other edges of a block are its asynchronous resets.
        let rises = cell.parameters.text("TRG_POLARITY").chars().rev().map(|it| it == '1');
        let (clocks, resets): (Vec<_>, Vec<_>) =
            edges.iter().copied().zip(rises).partition(|&(net, _)| Some(net) == self.clock);
        if has_edges && !clocks.iter().any(|&(_, rises)| rises) {
            return Err(other_clock());
        }
        let inactive = resets.into_iter().map(|(net, rises)| (net, !rises));
        Ok((inactive.chain([(enable, true)]).collect(), holds))
    }

    /// Whether `net` depends on an input or a register.
    fn changes(&self, net: Net) -> bool {
        let cone = self.module.cone([net].into_iter());
        let is_register = |net| self.drivers.get(net).is_some_and(|it| it.0.is_register());
        self.module.port_nets("input").any(|it| cone.contains(&it)) || cone.iter().any(is_register)
    }

    /// What the register behind `net` takes at the next edge, if it is clocked by `clk`.
    fn before_the_edge(&self, net: Net) -> Option<Net> {
        let Some(&(cell, bit)) = self.drivers.get(&net) else { return Some(net) };
        match &*cell.kind {
            // An asynchronous reset has become a multiplexer after the register.
            "$mux" => ["A", "B"].into_iter().find_map(|arm| {
                let net = cell.port(arm)[bit];
                self.drivers.get(&net).filter(|it| it.0.is_register())?;
                self.before_the_edge(net)
            }),
            _ => cell.is_clocked_by(self.clock).then(|| cell.port("D")[bit]),
        }
    }
}
