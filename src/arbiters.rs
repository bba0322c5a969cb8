//! From an arbiter's name to its policy: a built-in one, the program's own, or a Verilog file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use warpwright_rtl::arbiter::{BUILT_IN, MAX_NUMBER, Policy, with_number};

use crate::chip::{ArbiterName, Chip};
use crate::source::{InputError, Place};
use crate::yosys::{Circuit, VerilogArbiter};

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

/// The Verilog file that an arbiter's name stands for, if it does.
fn file(ArbiterName { name, place }: &ArbiterName) -> Option<PathBuf> {
    let folder = match place {
        Some(Place::Text { source, .. }) => source.path().parent(),
        _ => None,
    };
    let path = folder.unwrap_or(Path::new("")).join(name);
    path.extension()
        .is_some_and(|it| ["v", "sv"].iter().any(|known| it.eq_ignore_ascii_case(known)))
        .then_some(path)
}

/// A user's Verilog need only have been written for its own chip.
pub fn fits_any_size(chip: &Chip) -> bool {
    file(&chip.arbiter).is_none()
}

/// The chip's, checked for its number of warp slots.
pub fn of(chip: &Chip) -> Result<&'static dyn Policy, InputError> {
    let found = match file(&chip.arbiter) {
        Some(path) => read(path, chip).map(|(arbiter, _)| arbiter as _),
        None => named(&chip.arbiter.name),
    };
    found.map_err(|error| chip.arbiter.place.iter().fold(error, InputError::at))
}

/// What a proof of the chip's arbiter assumes that its hardware does not ensure.
pub fn caveat(chip: &Chip) -> Option<String> {
    let (_, circuit) = read(file(&chip.arbiter)?, chip).ok()?;
    let (first, others) = circuit.unset.split_first()?;
    let others =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!(
        "no reset reaches `{first}`{others}, so the proof takes zero as the value at power-up"
    ))
}

fn read(path: PathBuf, chip: &Chip) -> Result<(&'static VerilogArbiter, Arc<Circuit>), InputError> {
    let mut files = FILES.lock().expect("no reader panics");
    let arbiter = match files.get(&path) {
        Some(&known) => known,
        None => Box::leak(Box::new(VerilogArbiter::read(&chip.arbiter.name, &path)?)),
    };
    files.insert(path, arbiter);
    Ok((arbiter, arbiter.circuit((chip.warps_per_sm / chip.partitions) as usize)?))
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
