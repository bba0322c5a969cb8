//! GTKWave save files: which signals to show, how, and where to look.

use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::MAX_BINARY_WIDTH;
use super::names::Names;
use super::vcd::picoseconds;
use crate::build::shape::Format;
use crate::netlist::Role;
use crate::sim::{Simulator, Traced};

// GTKWave's display flags.
const HEX: u32 = 0x22;
const DECIMAL: u32 = 0x24;
const BINARY: u32 = 0x28;
const TEXT: u32 = 0x20;
const GROUP_BEGIN: u32 = 0x80_0200;
const GROUP_END: u32 = 0x100_0200;
const CLOSED: u32 = 0x40_0000;
const HIDDEN: u32 = 0x1000;

/// A little over the width of the waveform pane in the window that a save file asks for. GTKWave
/// ignores a view that would reach past the file's end.
const PANE_PIXELS: f64 = 1195.0;

/// A `.gtkw` save file for the output of [`super::Vcd`]. `Display` gives the file's text.
pub struct SaveFile<'a> {
    traced: &'a [Traced],
    by_scope: FxHashMap<&'a str, Vec<&'a Traced>>,
    /// From a signal's path in the design to its line in the save file, with its display flags.
    lines: FxHashMap<String, (u32, String)>,
    clock_mhz: u32,
    head: String,
    opens_formal: bool,
    rows: Vec<(u32, String)>,
}

impl<'a> SaveFile<'a> {
    /// A save file that initially shows only the cycle number. `dump` is the VCD's file name, in
    /// the same folder. `labels` has the scope and name of each label, as given to the VCD.
    pub fn new(
        simulator: &'a Simulator,
        dump: &str,
        clock_mhz: u32,
        labels: &[(String, String)],
    ) -> Self {
        let (traced, mut names) = (simulator.traced(), Names::default());
        let (cycle, mut lines) = (names.signal(simulator.name(), "cycle"), FxHashMap::default());
        for signal @ Traced { scope, name, shape, .. } in traced {
            let (path, top) = (names.signal(&signal.wave_scope(), name), shape.width - 1);
            let line = match shape.format {
                Format::Enum(_) => (TEXT, path),
                _ if top == 0 => (BINARY, path),
                Format::Number => (DECIMAL, format!("{path}[{top}:0]")),
                _ if top < MAX_BINARY_WIDTH => (BINARY, format!("{path}[{top}:0]")),
                _ => (HEX, format!("{path}[{top}:0]")),
            };
            lines.insert(format!("{scope}.{name}"), line);
        }
        for (scope, name) in labels {
            lines.insert(format!("{scope}.{name}"), (TEXT, names.signal(scope, name)));
        }
        let mut by_scope = FxHashMap::<_, Vec<_>>::default();
        traced.iter().for_each(|signal| by_scope.entry(&*signal.scope).or_default().push(signal));
        let rows = vec![(DECIMAL, format!("{cycle}[63:0]"))];
        // GTKWave finds the dump relative to the save file when it is told both their names.
        let dump = dump.replace(char::is_control, "?");
        let head = format!("[dumpfile] \"{dump}\"\n[savefile] \"{dump}.gtkw\"\n[size] 1600 1000\n");
        Self { traced, by_scope, lines, clock_mhz, head, opens_formal: false, rows }
    }

    /// Sets the initial view to `cycles`, with the marker at cycle `marker`.
    pub fn view(&mut self, cycles: std::ops::Range<u64>, marker: Option<u64>) {
        let time = |cycle| picoseconds(cycle, self.clock_mhz);
        let (start, length) = (time(cycles.start), time(cycles.end) - time(cycles.start));
        // At zoom 0, a unit of time is 200 pixels; each step halves that.
        let zoom = -(200.0 * length.max(1) as f64 / PANE_PIXELS).log2().max(0.0);
        let marker = marker.map_or("-1".into(), |cycle| time(cycle).to_string());
        let named_markers = format!(" {marker}{}", " -1".repeat(25));
        _ = writeln!(self.head, "[timestart] {start}\n*{zoom:.3} {marker}{named_markers}");
    }

    /// Adds a titled group with whatever `fill` adds. An empty one is left out.
    pub fn group(&mut self, title: &str, open: bool, fill: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.rows);
        fill(self);
        let inner = std::mem::replace(&mut self.rows, outer);
        if inner.is_empty() {
            return;
        }
        let title = format!("-{}", title.replace(char::is_control, "?"));
        let (closed, hidden) = if open { (0, 0) } else { (CLOSED, HIDDEN) };
        self.rows.push((GROUP_BEGIN | closed, title.clone()));
        self.rows.extend(inner.into_iter().map(|(flags, row)| (flags | hidden, row)));
        self.rows.push((GROUP_END | closed | hidden, title));
    }

    /// Adds the signal or label `name` of `scope`, if the VCD has it.
    pub fn signal(&mut self, scope: &str, name: &str) {
        self.rows.extend(self.lines.get(&format!("{scope}.{name}")).cloned());
    }

    /// Makes later calls to [`Self::scope`] leave the group `formal` open, to show a failed
    /// property.
    pub fn open_formal(&mut self) {
        self.opens_formal = true;
    }

    /// Adds the ports of `scope`, then its other signals except memory words. Signals that only
    /// properties read come last, in the group `formal`.
    pub fn scope(&mut self, scope: &str) {
        let traced = self.by_scope.get(scope).cloned().unwrap_or_default();
        let add = |file: &mut Self, role, is_formal| {
            for signal in &traced {
                if (signal.role, signal.is_formal) == (role, is_formal) {
                    file.signal(scope, &signal.name);
                }
            }
        };
        add(self, Role::Port, false);
        add(self, Role::Internal, false);
        self.group("formal", self.opens_formal, |file| add(file, Role::Internal, true));
    }

    /// Adds every traced scope as a group. Only the first `open` groups start expanded.
    pub fn all_scopes(&mut self, open: usize) {
        let mut scopes: Vec<&str> =
            self.traced.iter().map(|signal| signal.scope.as_str()).collect();
        let mut seen = FxHashSet::default();
        scopes.retain(|&scope| seen.insert(scope));
        for (index, scope) in scopes.into_iter().enumerate() {
            let title = scope.split_once('.').map_or(scope, |(_, below_top)| below_top);
            self.group(title, index < open, |file| file.scope(scope));
        }
    }
}

impl fmt::Display for SaveFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}[signals_width] 360\n[sst_expanded] 0", self.head)?;
        self.rows.iter().try_for_each(|(flags, row)| writeln!(f, "@{flags:x}\n{row}"))
    }
}
