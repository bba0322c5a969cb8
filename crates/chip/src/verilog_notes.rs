//! What a user should know of how a Verilog policy or unit was read.

use std::sync::Arc;

use warpwright_io::Place;
use warpwright_rtl::policy::Point;
use warpwright_yosys::{Loaded, Undefined};

use crate::{Chip, hardware, policies, units};

/// The most places that one warning lists.
const MOST_PLACES: usize = 8;

/// Each Verilog module of the chip: its unit, what messages call it, and how it was read.
fn loaded(chip: &Chip, undefined: Undefined) -> Vec<(&'static str, String, Arc<Loaded>)> {
    let policy = |point: Point| {
        Some((
            point.unit(),
            policies::noun(point),
            policies::verilog(chip, point, undefined).ok()??.loaded,
        ))
    };
    let units =
        hardware::with_built_in_units(chip).and_then(|it| units::verilog(chip, &it, undefined));
    let units = units
        .into_iter()
        .flatten()
        .map(|(unit, it)| (unit.name(), format!("unit `{}`", unit.name()), it.loaded));
    Point::ALL.into_iter().filter_map(policy).chain(units).collect()
}

/// A warning for each Verilog module of the chip that has statements which nothing checks.
pub fn unchecked_statements(chip: &Chip) -> Vec<String> {
    let warning = |(_, noun, loaded): (_, String, Arc<Loaded>)| {
        if let Some(error) = &loaded.unchecked {
            return Some(format!(
                "the {noun}'s guarded assertions are not checked: {}",
                error.in_brief()
            ));
        }
        let named = |it: &Place| {
            let keyword = it.text().trim_start_matches('`').split(['(', ' ', '\n']).next();
            format!("`{}` at {it}", keyword.unwrap_or_default())
        };
        let mut places: Vec<_> = loaded.unused.iter().take(MOST_PLACES).map(named).collect();
        places.extend(
            (loaded.unused.len() > MOST_PLACES)
                .then(|| format!("and {} more", loaded.unused.len() - MOST_PLACES)),
        );
        (!places.is_empty()).then(|| {
            format!(
                "not checked: {}. The {noun} leaves out a test bench, a module that it does not \
                 instantiate itself, what is under a false `ifdef` or `generate` condition, and what \
                 Yosys cannot read in a --source",
                places.join(", ")
            )
        })
    };
    let of_modules = loaded(chip, Undefined::Zero).into_iter().filter_map(warning);
    of_modules.chain(crate::properties::unbound_modules(chip)).collect()
}

/// A warning for each Verilog module of the chip that has registers which start undefined.
pub fn unset_registers(chip: &Chip) -> Vec<String> {
    let warning = |(_, _, loaded): (_, _, Arc<Loaded>)| {
        let unset = loaded.unset();
        let (first, others) = unset.split_first()?;
        let others =
            if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        Some(format!(
            "no reset reaches `{first}`{others}, so the value at power-up is zero in a run, and any in a proof"
        ))
    };
    loaded(chip, Undefined::Free).into_iter().filter_map(warning).collect()
}

/// The name and the `file:line` of each `assume` in the Verilog that the chip has in `unit`.
pub fn assumptions(chip: &Chip, unit: &str) -> Vec<(String, String)> {
    let Some((.., loaded)) = loaded(chip, Undefined::Free).into_iter().find(|it| it.0 == unit)
    else {
        return Vec::new();
    };
    loaded.assumptions().map(|(name, place)| (name.into(), place.to_string())).collect()
}
