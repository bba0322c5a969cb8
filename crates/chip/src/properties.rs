//! From `--props FILE` to a design that has the user's assertions.

use std::collections::BTreeMap;
use std::sync::Mutex;

use warpwright_hdl::Design;
use warpwright_io::{InputError, Source};
use warpwright_rtl::UNITS;
pub use warpwright_sva::Assumptions;
use warpwright_sva::PropertyFiles;
use warpwright_yosys::VerilogOptions;

use crate::{Chip, hardware};

/// The files are read once, however many designs get them.
static FILES: Mutex<BTreeMap<VerilogOptions, &PropertyFiles>> = Mutex::new(BTreeMap::new());

/// The chip's files of assertions, if it has any.
pub fn files(options: &VerilogOptions) -> Result<Option<&'static PropertyFiles>, InputError> {
    let mut known = FILES.lock().expect("no reader panics");
    if !options.properties.is_empty() && !known.contains_key(options) {
        let sources =
            options.properties.iter().map(|it| Source::read(it)).collect::<Result<_, _>>()?;
        let files = PropertyFiles::new(sources, &options.include_folders, &options.defines, UNITS)?;
        known.insert(options.clone(), Box::leak(files.into()));
    }
    Ok(known.get(options).copied())
}

/// The units that the chip's files bind to, in the order of [`UNITS`].
pub fn bound_units(options: &VerilogOptions) -> Result<Vec<&'static str>, InputError> {
    let files = files(options)?;
    let is_bound =
        |unit: &&str| files.is_some_and(|it| it.bound_units().any(|it| it.name() == *unit));
    Ok(UNITS.iter().copied().filter(is_bound).collect())
}

/// `design`, with the chip's assertions in each instance of their units.
pub fn bind(chip: &Chip, design: Design, assumptions: Assumptions) -> Result<Design, InputError> {
    match files(&chip.verilog)? {
        Some(files) => files.bind(&design, assumptions),
        None => Ok(design),
    }
}

/// `design`, with a cover of `expression` in its chip. `name` is the cover's instance and label, joined by a
/// dot. Errors name `origin` as their file.
pub fn bind_cover(
    design: &Design,
    origin: &str,
    name: &str,
    expression: &str,
) -> Result<Design, InputError> {
    let (instance, label) = name.split_once('.').expect("it has two parts");
    // The expression has a line of its own, which an error quotes.
    let module = format!(
        "module {instance} (input clk); {label}: cover property (@(posedge clk) (\n{expression}\n\
         )); endmodule bind chip {instance} {instance} (.*);"
    );
    let files = PropertyFiles::new(vec![Source::new(origin, &module)], &[], &[], UNITS)?;
    files.bind(design, Assumptions::Checked)
}

/// Fails if a `bind` names a unit that is nowhere in `design`, since nothing would be checked.
pub fn require_units(chip: &Chip, design: &Design) -> Result<(), InputError> {
    let Some(files) = files(&chip.verilog)? else { return Ok(()) };
    let present = design.units();
    match files.bound_units().find(|unit| present.iter().all(|it| it.1 != unit.name())) {
        Some(unit) => Err(unit
            .error(format!("the chip `{}` has no `{}`", chip.name, unit.name()))
            .help("choose a chip or a policy that has this unit")),
        None => Ok(()),
    }
}

/// Whether any of the chip's assertions is in `unit` or under it.
pub fn reach(chip: &Chip, unit: &str) -> Result<bool, InputError> {
    let bound = bound_units(&chip.verilog)?;
    if bound.is_empty() || bound.contains(&unit) {
        return Ok(!bound.is_empty());
    }
    let design = hardware::design(unit, hardware::config(chip)?)?;
    Ok(design.units().iter().any(|it| bound.contains(&&*it.1)))
}

/// A warning for each module of the chip's files that nothing checks.
pub fn unbound_modules(chip: &Chip) -> Vec<String> {
    let modules =
        files(&chip.verilog).ok().flatten().into_iter().flat_map(PropertyFiles::unbound_modules);
    modules
        .map(|it| {
            format!("not checked: `{}` at {}, since no `bind` leads to it", it.name(), it.place)
        })
        .collect()
}
