//! What every waveform format is given: its variables, and then their values in order of time.

use std::collections::BTreeMap;
use std::io;

use super::names::Names;
use crate::build::shape::Format;
use crate::sim::{Direction, Simulator};

/// The variables that come before the traced signals. The notes come after those.
pub(super) const CLOCK: usize = 0;
pub(super) const CYCLE: usize = 1;
pub(super) const FIRST_SIGNAL: usize = 2;

/// A variable whose value the caller supplies, such as the instruction that has issued.
#[derive(Clone, Debug)]
pub struct Note {
    /// The instance names from the top down, joined by dots.
    pub scope: String,
    /// The name within `scope`.
    pub name: String,
    /// The bits of a number, or `None` for text.
    pub width: Option<usize>,
}

/// A variable of a file.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub(super) path: String,
    /// `None` for text.
    pub(super) width: Option<usize>,
    pub(super) direction: Option<Direction>,
}

/// The value that a variable takes.
#[derive(Clone, Copy, Debug)]
pub enum Sample<'a> {
    /// From the lowest word.
    Bits(&'a [u64]),
    /// Every bit is `x`.
    Unknown,
    /// Never empty.
    Text(&'a str),
}

/// A waveform format.
pub trait Sink {
    /// Called once, first. A variable is known by its place in `variables`.
    fn declare(&mut self, variables: &[Declaration]) -> io::Result<()>;

    /// Later changes happen at this time.
    fn advance(&mut self, picoseconds: u64) -> io::Result<()>;

    /// Gives a variable a new value.
    fn change(&mut self, variable: usize, sample: Sample) -> io::Result<()>;

    /// Completes the file.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub(super) fn declarations(simulator: &Simulator, notes: &[Note]) -> Vec<Declaration> {
    let mut names = Names::default();
    let mut declare = |scope: &str, name: &str, width, direction| Declaration {
        path: names.signal(scope, name),
        width,
        direction,
    };
    let mut all = vec![
        declare(simulator.name(), "clk", Some(1), Some(Direction::Input)),
        declare(simulator.name(), "cycle", Some(64), None),
    ];
    for it in simulator.traced() {
        let width = (!matches!(it.shape.format, Format::Enum(_))).then_some(it.shape.width);
        all.push(declare(&it.wave_scope(), &it.name, width, it.direction));
    }
    all.extend(notes.iter().map(|it| declare(&it.scope, &it.name, it.width, None)));
    all
}

pub(super) enum Item<'a> {
    Scope(&'a str),
    /// The variable's number and its name within the scope.
    Variable(usize, &'a str),
    EndOfScope,
}

/// The variables in the order of a file's header.
pub(super) fn hierarchy(variables: &[Declaration]) -> Vec<Item<'_>> {
    let mut scopes = BTreeMap::<Vec<&str>, Vec<_>>::new();
    for (number, Declaration { path, .. }) in variables.iter().enumerate() {
        let mut scope: Vec<&str> = path.split('.').collect();
        let name = scope.pop().expect("a split is never empty");
        scopes.entry(scope).or_default().push(Item::Variable(number, name));
    }
    let (mut open, mut items) = (Vec::new(), Vec::new());
    for (scope, variables) in scopes {
        while !scope.starts_with(&open) {
            open.pop();
            items.push(Item::EndOfScope);
        }
        items.extend(scope[open.len()..].iter().map(|name| Item::Scope(name)).chain(variables));
        open = scope;
    }
    items.extend(open.iter().map(|_| Item::EndOfScope));
    items
}

/// The binary digits of `bits` of `words`, from the highest.
pub(super) fn digits(words: &[u64], bits: usize) -> impl Iterator<Item = u8> {
    (0..bits).rev().map(|bit| b'0' + (words[bit / 64] >> (bit % 64) & 1) as u8)
}
