//! A file's commands that the host does alone, and that are not ops of the report: allocating,
//! freeing and writing memory, polling, and semaphores.

use std::collections::{BTreeMap, BTreeSet};

use warpwright_chip::Direction;
use warpwright_io::toml_item::{Item, Table};
use warpwright_io::{InputError, Place};

use super::Names;
use super::tasks::{self, Form};
use crate::workload::{Call, End, Transfer, Workload};

pub const FORMS: [Form; 8] = [
    ("malloc", &[]),
    ("free", &[]),
    (
        "write",
        &[
            "from",
            "fill",
            "from_offset",
            "to_offset",
            "bytes",
            "rows",
            "layers",
            "from_pitch",
            "to_pitch",
        ],
    ),
    ("pause", &[]),
    ("await", &[]),
    ("release", &[]),
    ("poll", &["every"]),
    ("poll_event", &["every"]),
];

/// The names that `malloc` commands give, at any depth. A malformed command is refused later.
pub fn allocated_buffers(commands: Option<&Item>) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for table in commands.iter().flat_map(|it| it.list()).flatten().flat_map(Item::table) {
        names.extend(table.get("malloc").and_then(|it| it.text().ok()));
        names.extend(allocated_buffers(table.get("commands")));
    }
    names
}

/// Refuses a `malloc` of a buffer that is `allocated`, and a `free` of one that is not.
pub fn follow_allocation(
    call: Call,
    allocated: &mut BTreeSet<usize>,
    workload: &Workload,
) -> Result<(), InputError> {
    let (buffer, state) = match call {
        Call::Malloc(buffer) if !allocated.insert(buffer) => (buffer, "already"),
        Call::Free(buffer) if !allocated.remove(&buffer) => (buffer, "not"),
        _ => return Ok(()),
    };
    Err(InputError::new(format!(
        "`{}` is {state} allocated at this point",
        workload.buffers[buffer].name
    )))
}

/// The semaphores of a file, which all contexts share.
#[derive(Default)]
pub struct Semaphores {
    /// Each has its number, and the place of its first wait until a `release` names it.
    by_name: BTreeMap<String, (usize, Option<Place>)>,
}

impl Semaphores {
    pub fn number(&mut self, verb: &Item) -> Result<usize, InputError> {
        let new = (self.by_name.len(), Some(verb.place.clone()));
        let (number, unreleased) = self.by_name.entry(verb.text()?.into()).or_insert(new);
        unreleased.take_if(|_| &*verb.key == "release");
        Ok(*number)
    }

    pub fn check(&self) -> Result<(), InputError> {
        match self.by_name.iter().find_map(|(name, (_, place))| Some((name, place.as_ref()?))) {
            Some((name, place)) => Err(place.error(format!("no command releases `{name}`"))),
            None => Ok(()),
        }
    }
}

/// Reads a `malloc`, a `free` or a `write`.
pub(super) fn memory_call(
    verb: &Item,
    table: Table,
    names: &Names,
    workload: &mut Workload,
) -> Result<Call, InputError> {
    let buffer = End::of(names.buffers.get(verb)?);
    match &*verb.key {
        "malloc" => return Ok(Call::Malloc(buffer.index())),
        "free" if !workload.buffers[buffer.index()].is_dynamic => {
            return Err(verb.place.error("only a buffer that `malloc` allocates can be freed"));
        }
        "free" => return Ok(Call::Free(buffer.index())),
        _ => {}
    }
    let from = table.optional("from", |item| names.buffers.get(item).map(End::of))?;
    if from.is_some() == table.get("fill").is_some() {
        return Err(verb.key_place.error("a `write` needs one of `from` and `fill`"));
    }
    let mut write =
        Transfer { from, to: Some(buffer), ..Transfer::without_data(Direction::HostToDevice) };
    write.label.place = verb.place.clone();
    let write = tasks::with_layout(write, table)?;
    write.check(workload, false)?;
    workload.writes.push(write);
    Ok(Call::Write(workload.writes.len() - 1))
}
