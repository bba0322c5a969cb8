//! Property tests of your own with `quickcheck`, over random workloads or a unit's random stimulus.
//!
//! `examples/properties.rs` has one of each.

mod workload;

use std::ffi::OsString;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Parser;
use quickcheck::{Arbitrary, Gen};
use warpwright_chip::{Chip, policies};
use warpwright_io::InputError;
use warpwright_io::output::Output;
use warpwright_io::vfs::Vfs;
use warpwright_rtl::policy::AnyPolicy;
pub use warpwright_verify::Trace;
use warpwright_verify::case::Case;

pub use self::workload::{Action, Command, Kernel, RandomWorkload};
use self::workload::{PTX, PTX_FILE};
use crate::cli::{Hardware, quoted};
use crate::plan::Plan;
use crate::{Results, Workload, run};

const WORKLOAD_FILE: &str = "workload.toml";

/// The hardware that a property test runs on. All of its own properties are checked too.
pub struct TestChip {
    hardware: Hardware,
    chip: Chip,
    folder: PathBuf,
}

/// Legal inputs for any unit, for as many cycles as `quickcheck`'s size. [`TestChip::check_unit`] shrinks it.
#[derive(Clone, Debug)]
pub struct Stimulus {
    seed: u64,
    cycles: usize,
}

impl Arbitrary for Stimulus {
    fn arbitrary(random: &mut Gen) -> Self {
        Self { seed: u64::arbitrary(random), cycles: random.size().max(1) }
    }
}

/// Why a case failed, and where its files are. `quickcheck` prints it.
pub struct Failure(String);

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self(error.to_string())
    }
}

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Options {
    #[command(flatten)]
    hardware: Hardware,
}

impl TestChip {
    /// `options` are those of the command line that shape the hardware, such as `--chip` and `--props`.
    pub fn new(
        options: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, InputError> {
        let Options { hardware } =
            Options::try_parse_from(options).map_err(|it| InputError::new(it.to_string()))?;
        Ok(Self { chip: hardware.chip(None)?, hardware, folder: "waves".into() })
    }

    /// As [`Self::new`], where the options may name `policies`. A process has one such list.
    pub fn with_policies(
        policies: &[AnyPolicy],
        options: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<Self, InputError> {
        policies::add(policies).and_then(|()| Self::new(options))
    }

    /// Leaves a failure's files in `folder` instead of `waves`. Tests that run side by side need one each.
    pub fn saving_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Fails unless `workload` finishes and its results have `property`. Each failure is saved as
    /// `workload.toml`, so the one that stays is the smallest that `quickcheck` has found.
    pub fn check(
        &self,
        workload: &RandomWorkload,
        property: impl FnOnce(&Results) -> bool,
    ) -> Result<(), Failure> {
        // Shrinking tries a workload of no commands too, which no file can hold.
        if workload.commands.is_empty() {
            return Ok(());
        }
        let text = workload.to_toml(&self.chip);
        let files = [(WORKLOAD_FILE, text.as_bytes()), (PTX_FILE, PTX.as_bytes())];
        let workload = Workload::read_from(Vfs::Memory(&files), Path::new(WORKLOAD_FILE))?;
        let (mut plan, memory) = Plan::new(workload, self.chip.clone())?;
        let options = run::Options { check: true, spans: usize::MAX, ..Default::default() };
        let results = Results { outcome: run::run(&mut plan, memory, &options, |_, _| {})?, plan };
        let cause = match results.failure() {
            Some(diagnosis) => diagnosis,
            None if property(&results) => return Ok(()),
            None => "the property is false".into(),
        };
        for (name, bytes) in files {
            Output::write(&self.folder.join(name), |file| file.write_all(bytes))?;
        }
        let path = self.folder.join(WORKLOAD_FILE);
        let options = self
            .hardware
            .options()
            .into_iter()
            .map(|(name, value)| format!(" {name} {}", quoted(&value)));
        Err(Failure(format!(
            "{cause}\nrepeat: warpwright run {} --check{}",
            quoted(&path.to_string_lossy()),
            String::from_iter(options)
        )))
    }

    /// Fails unless the signals of `unit` have `property` under `stimulus`. A failure is shrunk, and leaves a
    /// waveform.
    pub fn check_unit(
        &self,
        unit: &str,
        stimulus: &Stimulus,
        property: impl Fn(&Trace) -> bool,
    ) -> Result<(), Failure> {
        let (unit, case) =
            (warpwright_chip::hardware::unit(unit)?, Case::new(stimulus.seed, stimulus.cycles));
        match warpwright_verify::check_unit(unit, &self.chip, &case, &property, &self.folder)? {
            None => Ok(()),
            Some(it) => {
                let waveform =
                    it.waveform.map(|it| format!("\nwaveform: open {} in GTKWave", it.display()));
                Err(Failure(format!("{}\n{}{}", it.cause, it.story, waveform.unwrap_or_default())))
            }
        }
    }
}
