//! The options that shape the hardware.

use std::path::PathBuf;

use warpwright_chip::{
    Chip, PolicyChoice, PolicyName, Setting, VerilogOptions, hardware, policies, properties,
};
use warpwright_io::InputError;
use warpwright_rtl::policy::{AnyPolicy, Point};
use warpwright_rtl::replacement::Replaceable;
use warpwright_rtl::{Config, UNITS};

use crate::workload::Workload;

#[derive(clap::Args)]
pub struct Hardware {
    /// A built-in chip or a chip file [default: h100, unless a workload names one]
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub chip: Option<String>,
    /// Override a chip key, such as sms=16
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<Setting>,
    /// A point's policy: one that `warpwright list` names, or a Verilog file. Without a point, the warp arbiter
    #[arg(long, visible_alias = "arbiter", value_name = "[POINT=]NAME|FILE[:PARAMETER=VALUE,...]")]
    pub policy: Vec<PolicyChoice>,
    #[command(flatten)]
    pub verilog: VerilogArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Verilog")]
pub struct VerilogArgs {
    /// Your own Verilog instead of hw_queue, block_dispatcher, scoreboard, simt_stack or preemption
    #[arg(id = "replaced", long = "unit", value_name = "UNIT=FILE[:PARAMETER=VALUE,...]", value_parser = warpwright_chip::units::parse)]
    pub unit: Vec<(Replaceable, String)>,
    /// SystemVerilog assertions, with a `bind` for each unit that they are about
    #[arg(long, value_name = "FILE.sv")]
    pub props: Vec<PathBuf>,
    /// Look for included files in this folder too
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", value_parser = define)]
    define: Vec<String>,
    /// Read this file first, such as a package or a module that is instantiated
    #[arg(long, value_name = "FILE")]
    source: Vec<PathBuf>,
    /// Take this module as the top of the file that has it
    #[arg(long, value_name = "MODULE")]
    top: Vec<String>,
}

fn define(text: &str) -> Result<String, String> {
    let name = text.split('=').next().unwrap_or(text);
    let is_name = name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    match is_name && !text.contains(char::is_control) {
        true => Ok(text.into()),
        false => Err("expected NAME or NAME=VALUE on one line, as in WIDTH=8".into()),
    }
}

impl VerilogArgs {
    pub fn options(&self) -> VerilogOptions {
        let Self { unit, props, include, define, source, top } = self;
        VerilogOptions {
            include_folders: include.clone(),
            defines: define.clone(),
            sources: source.clone(),
            tops: top.clone(),
            units: unit.clone(),
            properties: props.clone(),
        }
    }
}

impl Hardware {
    /// Loads the chip. The command line overrides the workload.
    pub fn chip(&self, workload: Option<&Workload>) -> Result<Chip, InputError> {
        self.chip_with(workload, &self.policy)
    }

    /// As [`Self::chip`], with `choices` in place of the `--policy` options.
    pub fn chip_with(
        &self,
        workload: Option<&Workload>,
        choices: &[PolicyChoice],
    ) -> Result<Chip, InputError> {
        let mut chip =
            workload.unwrap_or(&Workload::new()).load_chip(self.chip.as_deref(), &self.set)?;
        chip.verilog = self.verilog.options();
        for (place, PolicyChoice { point, name }) in choices.iter().enumerate() {
            if choices[..place].iter().any(|it| it.point == *point) {
                let error =
                    InputError::new(format!("the {} is given twice", policies::noun(*point)));
                return Err(error.help("`warpwright compare` runs several, one after another"));
            }
            *chip.policy_mut(*point) = PolicyName::new(name);
        }
        policies::check_tops([&chip])?;
        hardware::config(&chip)?;
        properties::files(&chip.verilog)?;
        Ok(chip)
    }

    /// Whether `--policy` names a policy for `point`.
    pub fn chooses(&self, point: Point) -> bool {
        self.policy.iter().any(|it| it.point == point)
    }

    /// The policy that `--policy` gives `point`; otherwise the chip's own and every named one. A user's
    /// assertions are about the chip's own alone.
    pub fn policies(&self, chip: &Chip, point: Point) -> Result<Vec<AnyPolicy>, InputError> {
        let own = policies::of(chip, point)?;
        let is_alone = self.chooses(point) || !self.verilog.props.is_empty();
        let others = policies::all(point).filter(|&it| !is_alone && it != own);
        Ok([own].into_iter().chain(others).collect())
    }

    /// The units in `names`, or all of them. With `--policy` or `--unit` they are instead those options' units,
    /// and any that are named. A named unit has a warp arbiter inside it, so that adds no unit. With
    /// no `names`, the units that `--props` binds to are among them too.
    pub fn units(&self, names: &[String]) -> Result<Vec<&'static str>, InputError> {
        let mut wanted =
            names.iter().map(|name| hardware::unit(name)).collect::<Result<Vec<_>, _>>()?;
        let points = self
            .policy
            .iter()
            .map(|it| it.point)
            .filter(|&it| names.is_empty() || it != Point::Warp);
        wanted
            .extend(points.map(Point::unit).chain(self.verilog.unit.iter().map(|it| it.0.name())));
        if names.is_empty() {
            wanted.extend(properties::bound_units(&self.verilog.options())?);
        }
        Ok(UNITS.iter().copied().filter(|it| wanted.is_empty() || wanted.contains(it)).collect())
    }

    /// The hardware in which `unit` is proved: `config` with each policy replaced by its contract. A
    /// warp arbiter that the command line names stays, and so do the policies that size a user's unit.
    /// A user's assertions may be about the chip's own policies, so with those all stay.
    pub fn for_proof_of(&self, unit: &str, config: Config) -> Config {
        if config.replacement_of(unit).is_some() || !self.verilog.props.is_empty() {
            return config;
        }
        let mut general = config.with_any_policies(unit);
        if self.chooses(Point::Warp) {
            general.arbiter = config.arbiter;
        }
        general
    }

    /// Fails if one of `units` joins others and has a user's unit inside. Such a unit is checked at a
    /// small size, which the user's does not have.
    pub fn refuse_composites(&self, units: &[&str]) -> Result<(), InputError> {
        for &(replaced, _) in &self.verilog.unit {
            let around: &[_] = match replaced {
                Replaceable::HwQueue | Replaceable::BlockDispatcher => {
                    &["hw_context", "front_end", "chip"]
                }
                Replaceable::Scoreboard | Replaceable::SimtStack => &["partition", "sm", "chip"],
                Replaceable::Preemption => &["sm", "chip"],
            };
            if let Some(outer) = units.iter().find(|it| around.contains(it)) {
                let cause = format!(
                    "`{outer}` is checked at a small size, which your `{}` does not have",
                    replaced.name()
                );
                return Err(InputError::new(cause)
                    .help("name no unit, to check yours against its contract"));
            }
        }
        Ok(())
    }

    /// Fails if `--props` is given, and none of its assertions is in any of `units`.
    pub fn refuse_unused_properties(&self, chip: &Chip, units: &[&str]) -> Result<(), InputError> {
        let bound = properties::bound_units(&chip.verilog)?;
        if bound.is_empty() || units.iter().any(|it| properties::reach(chip, it).unwrap_or(true)) {
            return Ok(());
        }
        let error = InputError::new(format!(
            "--props binds to `{}`, which these units do not have",
            bound.join("`, `")
        ));
        Err(error.help("name that unit, or one that has it inside"))
    }

    /// The same options again, each with its value.
    pub fn options(&self) -> Vec<(&'static str, String)> {
        let VerilogArgs { unit, props, include, define, source, top } = &self.verilog;
        let path = |it: &PathBuf| it.display().to_string();
        (self.chip.iter().map(|chip| ("--chip", chip.clone())))
            .chain(self.set.iter().map(|setting| ("--set", setting.to_string())))
            .chain(self.policy.iter().map(|it| (it.option(), it.to_string())))
            .chain(unit.iter().map(|(unit, file)| ("--unit", format!("{}={file}", unit.name()))))
            .chain(props.iter().map(|it| ("--props", path(it))))
            .chain(include.iter().map(|it| ("-I", path(it))))
            .chain(define.iter().map(|it| ("-D", it.clone())))
            .chain(source.iter().map(|it| ("--source", path(it))))
            .chain(top.iter().map(|it| ("--top", it.clone())))
            .collect()
    }
}
