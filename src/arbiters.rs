//! From an arbiter's name to its policy: a built-in one, the program's own, or a Verilog file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use warpwright_rtl::arbiter::{BUILT_IN, MAX_NUMBER, Policy, with_number};

use crate::chip::{ArbiterName, Chip};
use crate::source::{InputError, Place};
use crate::yosys::VerilogArbiter;

static ADDED: OnceLock<Vec<&'static dyn Policy>> = OnceLock::new();
/// Each is read once, however many runs use it.
static FILES: Mutex<BTreeMap<PathBuf, &'static VerilogArbiter>> = Mutex::new(BTreeMap::new());

/// Lets this process know `policies` by their names.
pub fn add(policies: &[&'static dyn Policy]) -> Result<(), InputError> {
    ADDED.get_or_init(|| policies.into());
    let names: Vec<_> = all().map(Policy::name).collect();
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
    };
    match names
        .iter()
        .enumerate()
        .find(|&(place, name)| !is_plain(name) || names[..place].contains(name))
    {
        Some((_, name)) => {
            let error = InputError::new(format!("an arbiter cannot be called `{name}`"));
            Err(error.help("give it a name of its own, of letters, digits, `_` and `-`"))
        }
        None => Ok(()),
    }
}

/// Those that have a name of their own.
pub fn all() -> impl Iterator<Item = &'static dyn Policy> {
    BUILT_IN.iter().chain(ADDED.get().into_iter().flatten()).copied()
}

/// The chip's, checked for its number of warp slots.
pub fn of(chip: &Chip) -> Result<&'static dyn Policy, InputError> {
    let ArbiterName { name, place } = &chip.arbiter;
    let found = if Path::new(name).extension().is_some_and(|it| it == "v" || it == "sv") {
        let folder = match place {
            Some(Place::Text { source, .. }) => source.path().parent(),
            _ => None,
        };
        from_file(name, folder.unwrap_or(Path::new("")).join(name), chip)
    } else {
        named(name)
    };
    found.map_err(|error| place.iter().fold(error, InputError::at))
}

fn from_file(name: &str, path: PathBuf, chip: &Chip) -> Result<&'static dyn Policy, InputError> {
    let mut files = FILES.lock().expect("no reader panics");
    let arbiter = match files.get(&path) {
        Some(&known) => known,
        None => Box::leak(Box::new(VerilogArbiter::read(name, &path)?)),
    };
    files.insert(path, arbiter);
    arbiter.circuit((chip.warps_per_sm / chip.partitions) as usize)?;
    Ok(arbiter)
}

fn named(name: &str) -> Result<&'static dyn Policy, InputError> {
    let (stem, number) =
        name.split_once(':').map_or((name, None), |(stem, number)| (stem, Some(number)));
    let Some(policy) = all().find(|policy| policy.name() == stem) else {
        return Err(InputError::unknown(
            "arbiter",
            stem,
            all().map(Policy::name).chain(["FILE.v", "FILE.sv"]),
        ));
    };
    match number.map(|number| with_number(stem, number.parse().unwrap_or(0))) {
        None => Ok(policy),
        Some(Some(numbered)) => Ok(Box::leak(numbered)),
        Some(None) if with_number(stem, 1).is_some() => Err(InputError::new(format!(
            "`{stem}` takes a number from 1 to {MAX_NUMBER}, as in `{stem}:2`"
        ))),
        Some(None) => Err(InputError::new(format!("`{stem}` takes no number"))),
    }
}
