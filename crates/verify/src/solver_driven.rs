//! Fuzzing without a model of the unit, on inputs that a solver keeps within its rules and the user's
//! assumptions.

use std::io::Write;
use std::ops::Range;

use warpwright_chip::hardware;
use warpwright_formal::{RandomRuns, random_runs};
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};

use crate::case::mix;
use crate::{Campaign, Finding, Statistics};

const CYCLES: usize = 400;

pub fn fuzz(unit: &'static str, campaign: &Campaign) -> Result<Statistics, InputError> {
    let design = hardware::checked_design(&campaign.chip, unit, hardware::config(&campaign.chip)?)?;
    let first = mix((campaign.seed, unit)) >> 1;
    let seeds: Range<u64> = first..first + campaign.cases as u64;
    let RandomRuns { runs, cycles, covers, applied, failure } = random_runs(&design, seeds, CYCLES);
    let finding = failure.map(|(witness, before)| {
        let dump = format!("fuzz_{unit}.vcd");
        let (vcd, mut save_file) = (campaign.folder.join(&dump), Vec::new());
        let waveform = vcd.with_extension("gtkw");
        let written = Output::write(&vcd, |file| witness.write(file, &dump, &mut save_file))
            .and_then(|()| Output::write(&waveform, |file| file.write_all(&save_file)));
        Finding {
            place: format!("at size {}", campaign.chip.name),
            case_number: runs - 1,
            cause: witness.failure().expect("the run was shrunk to a failure").to_string(),
            story: format!("Shrunk from {before} cycles to {}.", witness.cycles()),
            waveform: defer_error(written).map(|()| waveform),
            rerun: None,
        }
    });
    let sizes = vec![campaign.chip.name.clone()];
    Ok(Statistics {
        unit,
        sizes,
        cases: runs,
        cycles: cycles as u64,
        covers: covers.into_iter().collect(),
        properties: applied.into_iter().collect(),
        states: Default::default(),
        finding,
    })
}
