//! `warpwright export`

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpwright_chip::{Chip, hardware, policies, properties};
use warpwright_formal::{aiger, aiger_of_composition};
use warpwright_hdl::{Design, diagram, verilog};
use warpwright_io::InputError;
use warpwright_io::output::Output;
use warpwright_rtl::Config;
use warpwright_verify::proof_size::Size;

use super::Hardware;
use super::progress::progress_bar;
use super::run::conclude;
use crate::plan::Plan;
use crate::run;
use crate::workload::Workload;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpwright export arbiter -o arbiter.v --arbiter lrr
  warpwright export sm -o sm.v --chip tiny --testbench work.toml
  warpwright export barrier -o barrier.aig
  warpwright export partition -o partition.dot")]
pub struct Export {
    /// The unit, with everything inside it; `warpwright list` names them
    unit: String,
    /// The file to write; its extension chooses the format
    #[arg(short, long, value_name = "FILE.v|FILE.aig|FILE.dot")]
    output: PathBuf,
    /// Run this workload, and add a Verilog bench that replays and checks the unit's ports
    #[arg(long, value_name = "WORKLOAD.toml")]
    testbench: Option<PathBuf>,
    /// Write AIGER of exactly what `prove` proves: its size, its stand-in policies and its lemmas
    #[arg(long)]
    as_proved: bool,
    #[command(flatten)]
    hardware: Hardware,
}

impl Export {
    pub fn run(&self) -> Result<ExitCode, InputError> {
        let unit = hardware::unit(&self.unit)?;
        self.refuse_to_write_over_a_source()?;
        match (self.output.extension().and_then(OsStr::to_str), &self.testbench) {
            (Some("v" | "dot"), _) if self.as_proved => {
                return Err(InputError::new("--as-proved writes only AIGER").help("write FILE.aig"));
            }
            (Some("v"), Some(workload)) => return self.with_bench(unit, workload),
            (Some("v"), None) => {
                self.write(verilog::export(&self.design(unit, hardware::config)?))?
            }
            (Some("aig"), None) => {
                let mut config = hardware::for_proof(&self.hardware.chip(None)?)?;
                let size = self
                    .as_proved
                    .then(|| Size::for_proof(unit, self.hardware.for_proof_of(unit, config)));
                if let Some(size) = &size {
                    self.hardware.refuse_composites(&[unit])?;
                    config = size.config;
                }
                let design = self.design(unit, |_| Ok(config))?;
                let bytes = match size.filter(|it| it.has_lemmas) {
                    Some(size) => aiger_of_composition(&size.with_lemmas(design)?),
                    None => aiger(&design),
                };
                let bytes = bytes.map_err(|cause| {
                    let error = InputError::new(format!("`{unit}` is too large: {cause}"));
                    error.help("make it smaller with --chip tiny or --set")
                })?;
                self.write(bytes)?;
            }
            (Some("dot"), None) => {
                self.write(diagram::dot(&self.design(unit, hardware::config)?))?
            }
            (Some("aig" | "dot"), Some(_)) => {
                let error = InputError::new("only Verilog can hold a bench");
                return Err(error.help("leave out --testbench, or write FILE.v"));
            }
            _ => {
                let name = self.output.display();
                let error = InputError::new(format!("cannot tell what to write to {name}"));
                return Err(error
                    .help("end its name in .v for Verilog, .aig for AIGER or .dot for Graphviz"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn refuse_to_write_over_a_source(&self) -> Result<(), InputError> {
        let Ok(output) = self.output.canonicalize() else { return Ok(()) };
        let workload = self.testbench.as_deref().map(Workload::read).transpose()?;
        let chip = self.hardware.chip(workload.as_ref())?;
        let of_properties =
            properties::files(&chip.verilog)?.into_iter().flat_map(|it| &it.sources);
        let mut sources =
            policies::modules(&chip)?.into_iter().flat_map(|it| it.sources()).chain(of_properties);
        if sources.any(|it| it.path().canonicalize().is_ok_and(|it| it == output)) {
            let cause = format!("-o would write over the source {}", self.output.display());
            return Err(InputError::new(cause).help("give it another name"));
        }
        Ok(())
    }

    fn design(
        &self,
        unit: &str,
        config: impl Fn(&Chip) -> Result<Config, InputError>,
    ) -> Result<Design, InputError> {
        let chip = self.hardware.chip(None)?;
        let design = hardware::checked_design(&chip, unit, config(&chip)?)?;
        self.hardware.refuse_unused_properties(&chip, &[unit])?;
        super::warn_of_unchecked_statements(&chip);
        for name in design.bound_liveness() {
            super::tell(format!(
                "warning: `{name}` is left out, since no finite run breaks it; `prove` decides it"
            ));
        }
        Ok(design)
    }

    /// A run that fails still gets its bench, which ends where the run did.
    fn with_bench(&self, unit: &str, workload: &Path) -> Result<ExitCode, InputError> {
        let workload = Workload::read(workload)?;
        let chip = self.hardware.chip(Some(&workload))?;
        let (mut plan, memory) = Plan::new(workload, chip)?;
        let progress = progress_bar(&plan);
        let (outcome, text) = run::record(&mut plan, memory, unit, progress)?;
        super::warn_of_unchecked_statements(&plan.chip);
        self.write(text)?;
        Ok(conclude(&plan, &outcome))
    }

    fn write(&self, contents: impl AsRef<[u8]>) -> Result<(), InputError> {
        Output::write(&self.output, |file| file.write_all(contents.as_ref()))
    }
}
