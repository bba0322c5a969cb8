//! From a policy's name to the policy: a built-in one, the program's own, or a Verilog file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use warpwright_io::InputError;
use warpwright_rtl::policy::{AnyPolicy, BuiltIn, CATALOGUE, Point};
use warpwright_yosys::{Undefined, VerilogModule, VerilogOptions, VerilogPolicy};

use crate::{Chip, PolicyName, hardware};

static ADDED: OnceLock<Vec<AnyPolicy>> = OnceLock::new();

/// A file with its parameters and options, for a unit.
type FileKey = (&'static str, PathBuf, String, VerilogOptions);
/// Each Verilog file is read once, however many runs use it.
static MODULES: Mutex<BTreeMap<FileKey, &'static VerilogModule>> = Mutex::new(BTreeMap::new());

/// Registers `policies` by name, for the rest of the process.
pub fn add(policies: &[AnyPolicy]) -> Result<(), InputError> {
    ADDED.get_or_init(|| policies.into());
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it))
    };
    for point in Point::ALL {
        let names: Vec<_> = all(point).map(AnyPolicy::name).collect();
        let mut numbered = names.iter().enumerate();
        if let Some((_, name)) =
            numbered.find(|&(at, name)| !is_plain(name) || names[..at].contains(name))
        {
            let article = if point == Point::Warp { "an" } else { "a" };
            let error =
                InputError::new(format!("{article} {} cannot be called `{name}`", noun(point)));
            return Err(error.help("give it a name of its own, of letters, digits, `_` and `-`"));
        }
    }
    Ok(())
}

/// What messages call a point's policy.
pub fn noun(point: Point) -> String {
    if point == Point::Warp { "arbiter".into() } else { format!("{} policy", point.name()) }
}

/// The built-in and registered policies of a point. The first is its default.
pub fn all(point: Point) -> impl Iterator<Item = AnyPolicy> {
    let built_in = CATALOGUE.iter().filter(move |it| it.point == point).map(BuiltIn::policy);
    built_in.chain(ADDED.get().into_iter().flatten().copied().filter(move |it| it.point() == point))
}

/// Those, and then the plain arbiters that also work at the point.
pub fn usable_at(point: Point) -> impl Iterator<Item = AnyPolicy> {
    let plain = all(Point::Warp).filter(move |_| point != Point::Warp);
    all(point).chain(plain.filter_map(move |it| it.at(point)))
}

/// Whether the chip's hardware builds at any size. A user's Verilog need only fit its own chip.
pub fn fits_any_size(chip: &Chip) -> bool {
    chip.verilog.units.is_empty()
        && chip.verilog.properties.is_empty()
        && Point::ALL.iter().all(|&point| chip.policy(point).file().is_none())
}

/// The chip's policy at `point`, checked for the chip's size.
pub fn of(chip: &Chip, point: Point) -> Result<AnyPolicy, InputError> {
    policy(chip, point, Undefined::Zero)
}

/// As [`of`], with a free input for each value that a user's Verilog leaves undefined. A proof then
/// holds for the policy that runs, and for whatever a synthesis tool makes of those values.
pub fn for_proof(chip: &Chip, point: Point) -> Result<AnyPolicy, InputError> {
    policy(chip, point, Undefined::Free)
}

fn policy(chip: &Chip, point: Point, undefined: Undefined) -> Result<AnyPolicy, InputError> {
    let found = verilog(chip, point, undefined).and_then(|verilog| match verilog {
        Some(policy) => {
            match policy.loaded.unchecked.clone().filter(|_| undefined == Undefined::Free) {
                Some(error) => Err(error),
                None => Ok(point.policy(Box::leak(Box::new(policy)))),
            }
        }
        None => named(chip, point),
    });
    found.map_err(|error| chip.policy(point).place.iter().fold(error, InputError::at))
}

/// The chip's policy at `point`, if that is in Verilog.
pub(crate) fn verilog(
    chip: &Chip,
    point: Point,
    undefined: Undefined,
) -> Result<Option<VerilogPolicy>, InputError> {
    let (name, slots) = (&chip.policy(point).name, point.slots(&hardware::sizes(chip)));
    module(chip, point)?.map(|it| VerilogPolicy::new(name, it, point, slots, undefined)).transpose()
}

/// The text of the chip's policy at `point`, if that is in Verilog.
pub fn module(chip: &Chip, point: Point) -> Result<Option<&'static VerilogModule>, InputError> {
    let outputs: Vec<_> = point.outputs().iter().map(|it| it.name).collect();
    let read = |path: &_| VerilogModule::read(path, &chip.verilog, &outputs);
    read_once(point.unit(), chip.policy(point), &chip.verilog, read)
}

/// The module that `name` stands for in `unit`, with its parameters set, if it is a file's.
pub(crate) fn read_once(
    unit: &'static str,
    name: &PolicyName,
    options: &VerilogOptions,
    read: impl FnOnce(&Path) -> Result<VerilogModule, InputError>,
) -> Result<Option<&'static VerilogModule>, InputError> {
    let Some(path) = name.file() else { return Ok(None) };
    let key = (unit, path, name.name.clone(), options.clone());
    let mut modules = MODULES.lock().expect("no reader panics");
    if !modules.contains_key(&key) {
        let mut module = read(&key.1)?;
        let parameters: Vec<String> = module.parameters().map(String::from).collect();
        let values = name.values(&parameters.iter().map(|it| &**it).collect::<Vec<_>>())?;
        for (parameter, value) in parameters.iter().zip(values) {
            value.map(|value| module.set(parameter, value)).transpose()?;
        }
        modules.insert(key.clone(), Box::leak(Box::new(module)));
    }
    Ok(Some(modules[&key]))
}

/// Every Verilog module of the chip.
pub fn modules(chip: &Chip) -> Result<Vec<&'static VerilogModule>, InputError> {
    let policies = Point::ALL.into_iter().filter_map(|point| module(chip, point).transpose());
    policies.chain(crate::units::texts(chip)?.into_iter().map(Ok)).collect()
}

/// Fails if `--top` names a module that no Verilog file of these chips has.
pub fn check_tops<'a>(chips: impl IntoIterator<Item = &'a Chip>) -> Result<(), InputError> {
    let (mut named, mut taken) = (&[][..], Vec::new());
    for chip in chips {
        named = &chip.verilog.tops;
        taken.extend(modules(chip).into_iter().flatten().map(VerilogModule::top));
    }
    match named.iter().find(|it| !taken.is_empty() && !taken.contains(&it.as_str())) {
        Some(name) => {
            Err(InputError::new(format!("--top names `{name}`, which is the top of no file"))
                .help("check its spelling, and give the file that has it with --source"))
        }
        None => Ok(()),
    }
}

/// The names of the parameters that the chip's policy at `point` has.
pub fn parameters(chip: &Chip, point: Point) -> Result<Vec<&'static str>, InputError> {
    let built_in = BuiltIn::named(point, chip.policy(point).split().0);
    let of_built_in = built_in.into_iter().flat_map(|it| it.parameters).map(|it| it.name);
    Ok(of_built_in
        .chain(module(chip, point)?.into_iter().flat_map(VerilogModule::parameters))
        .collect())
}

fn named(chip: &Chip, point: Point) -> Result<AnyPolicy, InputError> {
    let name = chip.policy(point);
    let stem = name.split().0;
    let Some(built_in) = BuiltIn::named(point, stem) else {
        let policy =
            usable_at(point).find(|it| it.name() == stem).ok_or_else(|| unknown(point, stem))?;
        return name.values(&[]).map(|_| policy);
    };
    let parameters: Vec<_> = built_in.parameters.iter().map(|it| it.name).collect();
    let mut values = Vec::new();
    for (parameter, given) in built_in.parameters.iter().zip(name.values(&parameters)?) {
        let (range, is_lone) = (&parameter.range, parameters.len() == 1);
        let number = |text: &str| {
            text.parse().ok().filter(|it| range.contains(it)).ok_or_else(|| {
                let (what, name) = if is_lone {
                    ("a number".into(), String::new())
                } else {
                    (format!("`{}`", parameter.name), format!("{}=", parameter.name))
                };
                InputError::new(format!(
                    "`{stem}` takes {what} from {} to {}, as in `{stem}:{name}{}`",
                    range.start(),
                    range.end(),
                    2.min(*range.end())
                ))
            })
        };
        let of_chip = (parameter.name == "evens_first" && chip.even_sms_first).then_some(1);
        values.push(given.map(number).transpose()?.or(of_chip));
    }
    Ok(built_in.with(&values))
}

fn unknown(point: Point, name: &str) -> InputError {
    let names = usable_at(point).map(AnyPolicy::name).chain(["FILE.v", "FILE.sv"]);
    let error = InputError::unknown(&noun(point), name, names);
    match Point::ALL.into_iter().find(|&other| all(other).any(|it| it.name() == name)) {
        Some(other) => error.help(format!(
            "`{name}` is for another point: write `--policy {}={name}`",
            other.name()
        )),
        None => error,
    }
}
