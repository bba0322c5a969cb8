//! GTKWave save files: which signals to show, how, and where to look.

use std::fmt::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::MAX_BINARY_WIDTH;
use super::names::under_top;
use super::sink::{CLOCK, CYCLE, FIRST_SIGNAL, Note, declarations};
use super::waveform::picoseconds;
use crate::build::shape::Format;
use crate::netlist::Role;
use crate::sim::{Simulator, Traced};

// GTKWave's display flags.
const HEX: u32 = 0x22;
const DECIMAL: u32 = 0x24;
const BINARY: u32 = 0x28;
const TEXT: u32 = 0x20;
const TRANSLATED: u32 = 0x2000;
const GROUP_BEGIN: u32 = 0x80_0200;
const GROUP_END: u32 = 0x100_0200;
const CLOSED: u32 = 0x40_0000;
const HIDDEN: u32 = 0x1000;

/// A little over the width of the waveform pane in the window that a save file asks for. GTKWave
/// ignores a view that would reach past the file's end.
const PANE_PIXELS: f64 = 1195.0;

/// A `.gtkw` save file for the output of a [`super::Waveform`]. `Display` gives the file's text.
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
    /// A save file that initially shows only the clock and the cycle number. `dump` is the waveform's
    /// file name, in the same folder. `notes` are those of the waveform.
    pub fn new(simulator: &'a Simulator, dump: &str, clock_mhz: u32, notes: &[Note]) -> Self {
        Self::under(simulator.name(), simulator, dump, clock_mhz, notes)
    }

    /// As [`Self::new`], for the run that [`super::Capture::merge`] has put under `top`.
    pub fn under(
        top: &str,
        simulator: &'a Simulator,
        dump: &str,
        clock_mhz: u32,
        notes: &[Note],
    ) -> Self {
        // GTKWave finds the dump relative to the save file when it is told both their names.
        let dump = dump.replace(char::is_control, "?");
        let head = format!("[dumpfile] \"{dump}\"\n[savefile] \"{dump}.gtkw\"\n[size] 1600 1000\n");
        let (by_scope, lines) = Default::default();
        let mut file = Self {
            traced: &[],
            by_scope,
            lines,
            clock_mhz,
            head,
            opens_formal: false,
            rows: Vec::new(),
        };
        file.rows = file.take_signals_from(top, simulator, notes).into();
        file
    }

    /// Makes later calls add the signals of the run under `top`. Returns the rows of its clock and cycle.
    pub fn take_signals_from(
        &mut self,
        top: &str,
        simulator: &'a Simulator,
        notes: &[Note],
    ) -> [(u32, String); 2] {
        let (traced, variables) = (simulator.traced(), declarations(simulator, notes));
        let path = |variable: usize| under_top(top, &variables[variable].path);
        self.lines.clear();
        self.by_scope.clear();
        for (at, signal @ Traced { scope, name, shape, .. }) in traced.iter().enumerate() {
            let (path, top) = (path(FIRST_SIGNAL + at), shape.width - 1);
            let line = match shape.format {
                Format::Enum(_) => (TEXT, path),
                _ if top == 0 => (BINARY, path),
                Format::Number => (DECIMAL, format!("{path}[{top}:0]")),
                _ if top < MAX_BINARY_WIDTH => (BINARY, format!("{path}[{top}:0]")),
                _ => (HEX, format!("{path}[{top}:0]")),
            };
            self.lines.insert(format!("{scope}.{name}"), line);
            self.by_scope.entry(scope).or_default().push(signal);
        }
        for (at, Note { scope, name, width }) in notes.iter().enumerate() {
            let path = path(FIRST_SIGNAL + traced.len() + at);
            let line =
                width.map_or((TEXT, path.clone()), |it| (DECIMAL, format!("{path}[{}:0]", it - 1)));
            self.lines.insert(format!("{scope}.{name}"), line);
        }
        self.traced = traced;
        [(BINARY, path(CLOCK)), (DECIMAL, format!("{}[63:0]", path(CYCLE)))]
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

    /// Adds the signal or note `name` of `scope`, if the waveform has it.
    pub fn signal(&mut self, scope: &str, name: &str) {
        self.rows.extend(self.line(scope, name));
    }

    /// As [`Self::signal`], with a digit for each bit.
    pub fn mask(&mut self, scope: &str, name: &str) {
        self.rows.extend(self.line(scope, name).map(|(_, row)| (BINARY, row)));
    }

    /// As [`Self::signal`], through the GTKWave translate filter of that file name, in the same folder.
    pub fn translated(&mut self, scope: &str, name: &str, filter: &str) {
        let filter = filter.replace(char::is_control, "?");
        let line = self.line(scope, name);
        self.rows
            .extend(line.map(|(flags, row)| (flags | TRANSLATED, format!("^1 {filter}\n{row}"))));
    }

    fn line(&self, scope: &str, name: &str) -> Option<(u32, String)> {
        self.lines.get(&format!("{scope}.{name}")).cloned()
    }

    /// Adds the registers and wires of `scope`, and then the words of its memories in a folded group.
    pub fn state(&mut self, scope: &str) {
        self.signals(scope, |it| (it.role, it.is_formal) == (Role::Internal, false));
        let is_word = |it: &Traced| (it.role, it.is_formal) == (Role::MemoryWord, false);
        self.group("memories", false, |file| file.signals(scope, is_word));
    }

    /// Adds a group with the trigger, the verdict and the inputs of the property with that path, if
    /// [`Design::with_verdicts`](crate::Design::with_verdicts) has made them signals. The property's unit
    /// follows, with its group `formal` open.
    pub fn property(&mut self, path: &str) {
        let label = path.rsplit('.').next().unwrap_or(path);
        self.group(&format!("property {label}"), true, |file| file.verdict(path));
        self.opens_formal = true;
    }

    /// Adds the signals of [`Self::property`] without a group.
    pub fn verdict(&mut self, path: &str) {
        self.signals(path, |_| true);
    }

    /// Whether the file shows only the clock and the cycle number so far.
    pub fn is_bare(&self) -> bool {
        self.rows.len() <= FIRST_SIGNAL
    }

    fn signals(&mut self, scope: &str, is_shown: impl Fn(&Traced) -> bool) {
        for signal in self.by_scope.get(scope).cloned().unwrap_or_default() {
            if is_shown(signal) {
                self.signal(scope, &signal.name);
            }
        }
    }

    /// Adds the ports of `scope`, then its other signals except memory words. Signals that only
    /// properties read come last, in the group `formal`.
    pub fn scope(&mut self, scope: &str) {
        let add = |file: &mut Self, kind| file.signals(scope, |it| (it.role, it.is_formal) == kind);
        add(self, (Role::Port, false));
        add(self, (Role::Internal, false));
        self.group("formal", self.opens_formal, |file| add(file, (Role::Internal, true)));
    }

    /// Adds every traced scope as a folded group, with those under it inside.
    pub fn all_scopes(&mut self, opens_first: bool) {
        let mut scopes: Vec<&str> =
            self.traced.iter().map(|signal| signal.scope.as_str()).collect();
        let mut seen = FxHashSet::default();
        scopes.retain(|&scope| seen.insert(scope));
        scopes.retain(|scope| self.by_scope[scope].iter().any(|it| !it.is_verdict()));
        let top = scopes.first().and_then(|it| it.split('.').next()).unwrap_or_default();
        self.nested(top, &scopes, opens_first);
    }

    /// `scopes` are in the order of a walk from the top, so those under one follow it.
    fn nested(&mut self, parent: &str, mut scopes: &[&str], mut is_open: bool) {
        while let [scope, rest @ ..] = scopes {
            let is_under =
                |it: &&&str| it.strip_prefix(scope).is_some_and(|it| it.starts_with('.'));
            let (inner, later) = rest.split_at(rest.iter().take_while(is_under).count());
            let title =
                scope.strip_prefix(parent).and_then(|it| it.strip_prefix('.')).unwrap_or(scope);
            self.group(title, std::mem::take(&mut is_open), |file| {
                file.scope(scope);
                file.nested(scope, inner, false);
            });
            scopes = later;
        }
    }
}

impl fmt::Display for SaveFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}[signals_width] 360\n[sst_expanded] 0", self.head)?;
        self.rows.iter().try_for_each(|(flags, row)| writeln!(f, "@{flags:x}\n{row}"))
    }
}
