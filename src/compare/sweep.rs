//! What a sweep is made of, and checking that before any run starts.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rustc_hash::FxBuildHasher;
use warpwright_chip::policy_name::{key, point_named};
use warpwright_chip::{
    Chip, PolicyChoice, PolicyName, Setting, VerilogOptions, hardware, policies,
};
use warpwright_io::{InputError, Source};
use warpwright_rtl::policy::Point;
use warpwright_yosys::Library;

use super::checked::Checked;
use super::{SweepSpec, suite};
use crate::run::Selection;
use crate::workload::Workload;

const MAX_RUNS: usize = 20_000;

/// A swept chip key or policy parameter, and its values, written `KEY=V1,V2`.
#[derive(Clone)]
pub struct Axis {
    key: String,
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(key, values)| (key.trim(), values)) {
            Some((key, values)) => Ok(Self {
                key: key.into(),
                values: values.split(',').map(|it| it.trim().into()).collect(),
            }),
            None => Err("expected KEY=V1,V2, as in sms=2,4".into()),
        }
    }
}

/// The point and the parameter that a key such as `warp.limit` names.
fn parameter_of(key: &str) -> Option<(Point, &str)> {
    let (point, parameter) = key.split_once('.')?;
    Some((point_named(point).ok()?, parameter))
}

/// Every Nth run of a sweep, starting with the Ith, written `I/N`.
#[derive(Clone, Copy)]
pub struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text
            .split_once('/')
            .map(|(index, count)| (index.parse::<usize>(), count.parse::<usize>()))
        {
            // Arrays of jobs count from 0 or from 1, so 0 is the same as N.
            Some((Ok(index), Ok(count @ 1..))) if index <= count => {
                Ok(Self { index: index % count, count })
            }
            _ => Err("expected I/N with I from 1 to N, as in 2/8".into()),
        }
    }
}

/// A workload file, or the name of one in the suite.
#[derive(Clone)]
pub struct Subject(pub PathBuf);

impl Subject {
    pub fn suite() -> Vec<Self> {
        suite::names().map(|name| Self(name.into())).collect()
    }

    /// The workloads of a class of the suite, or else the one that `path` names.
    pub fn named(path: &Path) -> Vec<Self> {
        let class = suite::CLASSES.iter().find(|it| path == Path::new(it.0));
        class.map_or(vec![Self(path.into())], |it| {
            it.1.iter().map(|name| Self(name.into())).collect()
        })
    }

    pub(super) fn read(&self) -> Result<Workload, InputError> {
        let error = || {
            InputError::unknown(
                "workload",
                &self.0.to_string_lossy(),
                suite::names().chain(suite::CLASSES.map(|it| it.0)).chain(["FILE.toml"]),
            )
        };
        match self.0.to_str().and_then(suite::read) {
            None if self.0.extension().is_none() && !self.0.exists() => Err(error()),
            built_in => built_in.unwrap_or_else(|| Workload::read(&self.0)),
        }
    }
}

pub struct Sweep<'a> {
    pub subjects: Vec<Subject>,
    pub candidates: Vec<PolicyChoice>,
    pub verilog: VerilogOptions,
    pub axes: &'a [Axis],
    pub chip: Option<&'a str>,
    pub set: &'a [Setting],
    pub max_cycles: Option<u64>,
    /// The launches to time, if not all.
    pub timed: Option<Vec<Selection>>,
    pub library: Option<Library>,
    pub shard: Option<Shard>,
}

fn repeated<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::BTreeSet::new();
    names.into_iter().find(|&name| !seen.insert(name))
}

impl<'a> Sweep<'a> {
    fn outline(&self) -> Result<SweepSpec, InputError> {
        let sizes = self
            .axes
            .iter()
            .map(|axis| axis.values.len())
            .chain([self.subjects.len(), self.candidates.len()]);
        let labels: Vec<_> = self.candidates.iter().map(PolicyChoice::to_string).collect();
        if sizes.fold(1, usize::saturating_mul) > MAX_RUNS {
            return Err(InputError::new(format!("a sweep has at most {MAX_RUNS} runs")));
        } else if let Some(name) = repeated(&labels)
            .or(repeated(self.axes.iter().map(|axis| &axis.key)))
            .or(self.axes.iter().find_map(|axis| repeated(&axis.values)))
        {
            return Err(InputError::new(format!("`{name}` is given twice")));
        }
        let keys = self
            .set
            .iter()
            .map(Setting::to_string)
            .chain(self.axes.iter().map(|it| format!("{}=", it.key)));
        for setting in keys {
            let point = self.candidates[0].point;
            if self.candidates.iter().all(|it| it.point == point)
                && setting.starts_with(&format!("{}=", key(point)))
            {
                let (noun, option) = (policies::noun(point), self.candidates[0].option());
                return Err(InputError::new(format!("give each {noun} with {option}")));
            }
        }
        let named = self
            .candidates
            .iter()
            .map(|it| &it.name)
            .chain(self.verilog.units.iter().map(|it| &it.1));
        let named: Vec<_> = named.map(|it| PolicyName::new(it)).collect();
        let files = (named.iter().map(|it| Path::new(it.split().0)))
            .chain(self.verilog.sources.iter().map(|it| &**it))
            .chain(self.chip.map(Path::new))
            .chain(self.subjects.iter().map(|it| &*it.0));
        let of_properties = warpwright_chip::properties::files(&self.verilog)?
            .into_iter()
            .flat_map(|it| it.sources.clone());
        let texts =
            files.flat_map(Source::read).chain(of_properties).map(|it| it.text().to_owned());
        let texts: Vec<_> = texts.chain(self.library.iter().map(|it| it.text.clone())).collect();
        let mut points = vec![BTreeMap::new()];
        for Axis { key, values } in self.axes {
            let with = |point: &BTreeMap<_, _>, value: &String| {
                point.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
            };
            points = points
                .iter()
                .flat_map(|point| values.iter().map(move |value| with(point, value)))
                .collect();
        }
        let options = self.chip.iter().map(|chip| format!("--chip {chip}"));
        let options = options.chain(self.set.iter().map(|setting| format!("--set {setting}")));
        let options = options.chain(self.verilog.defines.iter().map(|it| format!("-D {it}")));
        let options = options.chain(self.verilog.tops.iter().map(|it| format!("--top {it}")));
        let options = options.chain(
            self.verilog.units.iter().map(|(unit, file)| format!("--unit {}={file}", unit.name())),
        );
        Ok(SweepSpec {
            fingerprint: format!(
                "{:016x}",
                FxBuildHasher.hash_one((env!("CARGO_PKG_VERSION"), texts))
            ),
            workloads: self.subjects.iter().map(|it| it.0.display().to_string()).collect(),
            arbiters: labels,
            points,
            options: options
                .chain(self.max_cycles.map(|it| format!("--max-cycles {it}")))
                .chain(self.timed.iter().flatten().map(|it| format!("--timed {it}")))
                .chain(self.timed.iter().filter(|it| it.is_empty()).map(|_| "--functional".into()))
                .collect(),
        })
    }

    /// The chip of a workload at one point of the sweep, with its own policies.
    pub(super) fn chip(
        &self,
        workload: &Workload,
        point: &BTreeMap<String, String>,
    ) -> Result<Chip, InputError> {
        let swept = point.iter().filter(|it| parameter_of(it.0).is_none()).map(|(key, value)| {
            Setting::parse("--sweep", &format!("{key}={value}")).expect("it has a `=`")
        });
        let mut chip = workload
            .load_chip(self.chip, &self.set.iter().cloned().chain(swept).collect::<Vec<_>>())?;
        chip.verilog = self.verilog.clone();
        Ok(chip)
    }

    /// Checks the sweep's input before any run starts.
    pub fn check(self) -> Result<Checked<'a>, InputError> {
        let (outline, mut chips, mut mistakes) = (self.outline()?, Vec::new(), BTreeMap::new());
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        // By swept parameter: the parameters that the policies at its point have.
        let mut known = BTreeMap::<_, Vec<_>>::new();
        for (place, subject) in self.subjects.iter().enumerate() {
            let workload = subject.read()?;
            for number in (0..outline.run_count()).filter(|&run| outline.place(run)[1] == place) {
                let [point, _, candidate] = outline.place(number);
                let mut chip = self
                    .chip(&workload, &outline.points[point])
                    .map_err(|it| self.with_advice(it))?;
                let choice = &self.candidates[candidate];
                *chip.policy_mut(choice.point) = PolicyName::new(&choice.name);
                for (key, value) in &outline.points[point] {
                    let Some((point, parameter)) = parameter_of(key) else { continue };
                    let parameters = policies::parameters(&chip, point)?;
                    if parameters.contains(&parameter) {
                        chip.policy_mut(point).set(parameter, value);
                    }
                    known.entry(parameter).or_default().extend(parameters);
                }
                // A policy is an error here only if it fits no chip. Otherwise the runs on the
                // chips that it does not fit are refused one by one.
                if mistakes.get(&candidate).is_none_or(Option::is_some) {
                    mistakes.insert(candidate, hardware::config(&chip).err());
                }
                chips.push((number, chip));
            }
        }
        policies::check_tops(chips.iter().map(|it| &it.1))?;
        mistakes.into_values().flatten().try_for_each(Err)?;
        if let Some((parameter, mut others)) = known.into_iter().find(|(it, all)| !all.contains(it))
        {
            others.sort_unstable();
            others.dedup();
            return Err(InputError::unknown("parameter of the policies", parameter, others));
        }
        chips.retain(|(number, _)| (number + 1) % count == index);
        Ok(Checked::new(self, outline, chips))
    }

    /// Says how to sweep a parameter, if the unknown chip key in `error` is one of a Verilog file.
    fn with_advice(&self, error: InputError) -> InputError {
        let is_upper = |key: &&str| key.chars().all(|it| !it.is_lowercase());
        match self
            .axes
            .iter()
            .map(|it| &*it.key)
            .filter(is_upper)
            .find(|it| error.to_string().contains(*it))
        {
            Some(key) => {
                let point = self.candidates[self.candidates.len() - 1].point.name();
                error.help(format!("for a policy's parameter, write `--sweep {point}.{key}=...`"))
            }
            None => error,
        }
    }
}
