//! From an arbiter's name to its policy: a built-in one, the program's own, or a Verilog file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use warpwright_io::{InputError, Place};
use warpwright_rtl::arbiter::{BUILT_IN, MAX_NUMBER, Policy, with_number};
use warpwright_yosys::{Loaded, Undefined, VerilogArbiter};

use crate::{ArbiterName, Chip};

static ADDED: OnceLock<Vec<&'static dyn Policy>> = OnceLock::new();
/// Each Verilog file is read once, however many runs use it.
static FILES: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct File {
    arbiter: &'static VerilogArbiter,
    policy: &'static dyn Policy,
    for_proof: &'static dyn Policy,
}

/// Registers `policies` by name, for the rest of the process.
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

/// The built-in and registered policies.
pub fn all() -> impl Iterator<Item = &'static dyn Policy> {
    BUILT_IN.iter().chain(ADDED.get().into_iter().flatten()).copied()
}

/// The Verilog file that an arbiter's name stands for, if it does.
pub fn file(ArbiterName { name, place }: &ArbiterName) -> Option<PathBuf> {
    let folder = match place {
        Some(Place::Text { source, .. }) => source.path().parent(),
        _ => None,
    };
    is_verilog(name).then(|| folder.unwrap_or(Path::new("")).join(name))
}

fn is_verilog(name: &str) -> bool {
    let extension = Path::new(name).extension();
    extension.is_some_and(|it| ["v", "sv"].iter().any(|known| it.eq_ignore_ascii_case(known)))
}

/// Whether the arbiter builds at any size. A user's Verilog need only fit its own chip.
pub fn fits_any_size(chip: &Chip) -> bool {
    file(&chip.arbiter).is_none()
}

/// The chip's arbiter policy, checked for its number of warp slots.
pub fn of(chip: &Chip) -> Result<&'static dyn Policy, InputError> {
    policy(chip, Undefined::Zero)
}

/// As [`of`], with a free input for each value that a user's Verilog leaves undefined. A proof then
/// holds for the arbiter that runs, and for whatever a synthesis tool makes of those values.
pub fn for_proof(chip: &Chip) -> Result<&'static dyn Policy, InputError> {
    policy(chip, Undefined::Free)
}

fn policy(chip: &Chip, undefined: Undefined) -> Result<&'static dyn Policy, InputError> {
    let found = match file(&chip.arbiter) {
        Some(path) => read(path, chip).and_then(|file| {
            let loaded = file.arbiter.load(slots(chip), undefined)?;
            match (undefined, &loaded.unchecked) {
                (Undefined::Zero, _) => Ok(file.policy),
                (Undefined::Free, None) => Ok(file.for_proof),
                (Undefined::Free, Some(error)) => Err(error.clone()),
            }
        }),
        None => named(&chip.arbiter.name),
    };
    found.map_err(|error| chip.arbiter.place.iter().fold(error, InputError::at))
}

fn slots(chip: &Chip) -> usize {
    (chip.warps_per_sm / chip.partitions) as usize
}

/// The chip's arbiter, if that is in Verilog.
fn loaded(chip: &Chip, undefined: Undefined) -> Option<Arc<Loaded>> {
    read(file(&chip.arbiter)?, chip).ok()?.arbiter.load(slots(chip), undefined).ok()
}

/// A warning for the statements in the chip's arbiter that nothing checks, if it has any.
pub fn unchecked_statements(chip: &Chip) -> Option<String> {
    let loaded = loaded(chip, Undefined::Zero)?;
    if let Some(error) = &loaded.unchecked {
        return Some(format!(
            "the arbiter's guarded assertions are not checked: {}",
            error.in_brief()
        ));
    }
    let named = |it: &Place| {
        let keyword = it.text().trim_start_matches('`').split(['(', ' ', '\n']).next();
        format!("`{}` at {it}", keyword.unwrap_or_default())
    };
    let places: Vec<_> = loaded.unused.iter().map(named).collect();
    (!places.is_empty()).then(|| {
        format!(
            "not checked: {}. The arbiter leaves out a test bench, a module that it does not \
             instantiate itself, what is under a false `ifdef` or `generate` condition, and what \
             an included file has under `translate_off`",
            places.join(", ")
        )
    })
}

/// A warning for the registers of the chip's arbiter that start undefined, if it has any.
pub fn unset_registers(chip: &Chip) -> Option<String> {
    let loaded = loaded(chip, Undefined::Free)?;
    let unset = loaded.unset();
    let (first, others) = unset.split_first()?;
    let others =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!(
        "no reset reaches `{first}`{others}, so the value at power-up is zero in a run, and any in a proof"
    ))
}

/// The name and the `file:line` of each `assume` in the chip's arbiter.
pub fn assumptions(chip: &Chip) -> Vec<(String, String)> {
    let Some(loaded) = loaded(chip, Undefined::Free) else { return Vec::new() };
    loaded.assumptions().map(|(name, place)| (name.into(), place.to_string())).collect()
}

fn read(path: PathBuf, chip: &Chip) -> Result<File, InputError> {
    let mut files = FILES.lock().expect("no reader panics");
    if let Some(&known) = files.get(&path) {
        return Ok(known);
    }
    let arbiter = &*Box::leak(Box::new(VerilogArbiter::read(&chip.arbiter.name, &path)?));
    let [policy, for_proof] =
        [Undefined::Zero, Undefined::Free].map(|it| &*Box::leak(arbiter.policy(it)));
    Ok(*files.entry(path).or_insert(File { arbiter, policy, for_proof }))
}

fn named(name: &str) -> Result<&'static dyn Policy, InputError> {
    let (stem, number) =
        name.split_once(':').map_or((name, None), |(stem, number)| (stem, Some(number)));
    if is_verilog(stem) {
        let error =
            InputError::new(format!("a Verilog arbiter takes no value after its name `{stem}`"));
        return Err(error.help("set its parameters in the file; only `N` is set from outside"));
    }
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
