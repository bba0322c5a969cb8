//! The proof of one unit at one size.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warpwright_chip::{Chip, PolicyName, hardware, policies, verilog_notes};
use warpwright_formal::{
    Fate, Finding, Keeper, Kind, MutationOptions, Options, Verdict, Witness, fingerprint, prove,
    try_mutate,
};
use warpwright_hdl::Design;
use warpwright_hdl::system::System;
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};
use warpwright_io::time::Time;
use warpwright_rtl::policy::{FAIRNESS, Point};
use warpwright_verify::isolation;
use warpwright_verify::proof_size::{Size, parent_of};

use super::results::{Assumption, Property, Proved, Score};
use super::{POLICY_TIME, Prove, UNIT_TIME, cache};

/// The input restriction in the bounded check of every composite unit.
const SMALL_VALUES: &str = "inputs of more than 16 bits are from -8 to 7";
/// The time for a user's assertions at one size. What is open by then has more hope at a small size.
const BOUND_TIME: Duration = Duration::from_mins(1);
/// The time for each mutant of a page's score.
const MUTANT_TIME: Duration = Duration::from_secs(4);

/// Whose properties a job decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Own,
    /// Those of `--props`.
    Bound,
    Both,
}

pub struct Job<'a> {
    pub command: &'a Prove,
    pub chip: &'a Chip,
    pub unit: &'static str,
    pub size: Size,
    pub subject: Subject,
}

/// What a job finds, in the form in which it is cached.
#[derive(Default, Serialize, Deserialize)]
struct Found {
    properties: Vec<Property>,
    assumptions: Vec<Assumption>,
    /// The waveforms, each with its path.
    files: Vec<(PathBuf, String)>,
}

fn is_open(property: &Property) -> bool {
    ["bounded", "unknown"].contains(&&*property.result)
}

impl Job<'_> {
    pub fn design(&self) -> Result<Design, InputError> {
        self.size.with_lemmas(match self.subject {
            Subject::Own => hardware::design(self.unit, self.size.config)?,
            _ => hardware::checked_design(self.chip, self.unit, self.size.config)?,
        })
    }

    /// A user's bounded or unknown properties are tried again at a small size, where most can be decided.
    pub fn prove_or_shrink(&self) -> Result<Vec<Proved>, InputError> {
        let mut whole = self.prove()?;
        whole.score = self.command.html.as_ref().and_then(|_| self.score());
        let open: Vec<_> =
            whole.properties.iter().filter(|it| is_open(it)).map(|it| it.name.clone()).collect();
        let (size, subject) = match (self.subject, self.size.fallback(self.unit)) {
            (subject, Some(fewer_slots)) => (Some(fewer_slots), subject),
            (Subject::Own, None) => (None, Subject::Own),
            _ => (self.size.small_for_bound(self.unit), Subject::Both),
        };
        let Some(size) = size.filter(|_| !open.is_empty()) else { return Ok(vec![whole]) };
        // A user's file may not support so few slots.
        let Ok(mut small) = (Job { size, subject, ..*self }).prove() else {
            return Ok(vec![whole]);
        };
        // What a user has bound may hold only for the chip's own size.
        let is_news = |it: &Property| !is_open(it) && (!it.is_bound || it.result == "proved");
        small.properties.retain(|it| open.contains(&it.name) && is_news(it));
        Ok([whole].into_iter().chain(Some(small).filter(|it| !it.properties.is_empty())).collect())
    }

    fn options(&self) -> Options {
        let (Self { command, unit, size, .. }, mut options) = (self, self.size.options(self.unit));
        options.depth = command.depth.map_or(size.depth, usize::from);
        options.only_bound = self.subject == Subject::Bound;
        let is_users = Size::is_users(unit, &size.config) || options.only_bound;
        options.time_limit =
            command.timeout.map_or(if is_users { POLICY_TIME } else { UNIT_TIME }, Time::into);
        if command.timeout.is_none() && !Size::is_users(unit, &size.config) {
            options.bound_time_limit = BOUND_TIME;
        }
        options
    }

    /// What `work` gave for an equal `fingerprint`, or else gives now. It also says whether to keep that.
    fn cached<T: Serialize + for<'a> Deserialize<'a>>(
        &self,
        fingerprint: u64,
        work: impl FnOnce() -> Result<(T, bool), InputError>,
    ) -> Result<(T, bool), InputError> {
        if let Some(known) = cache::load(fingerprint).filter(|_| !self.command.no_cache) {
            return Ok((known, true));
        }
        let (result, is_final) = work()?;
        if is_final {
            cache::store(fingerprint, &result);
        }
        Ok((result, false))
    }

    fn prove(&self) -> Result<Proved, InputError> {
        let (started, design, options, size) =
            (Instant::now(), self.design()?, self.options(), self.size.describe(self.unit));
        let key = (
            env!("CARGO_PKG_VERSION"),
            &options,
            &size,
            self.command.covers,
            self.size.is_fallback,
            self.verilog_assumptions(),
        );
        let (found, is_cached) = self.cached(fingerprint(&design, &key), || {
            let found = self.find(&design, &options)?;
            // A result that time has cut short may be better on another day.
            let had_time = started.elapsed() < options.time_limit / 4;
            let is_final = found
                .properties
                .iter()
                .all(|it| it.result != "unknown" && (had_time || !is_open(it)));
            Ok((found, is_final))
        })?;
        let Found { mut properties, assumptions, files } = found;
        for (path, text) in files {
            if defer_error(Output::write(&path, |file| file.write_all(text.as_bytes()))).is_none() {
                let traces =
                    properties.iter_mut().flat_map(|it| [&mut it.trace, &mut it.induction_trace]);
                traces.for_each(|trace| _ = trace.take_if(|it| *it == path.with_extension("vcd")));
            }
        }
        let time = (!is_cached).then(|| started.elapsed());
        Ok(Proved { unit: self.unit, size, time, properties, assumptions, score: None })
    }

    /// The point, if the unit is one that has a policy in Verilog.
    fn in_verilog(&self) -> Option<Point> {
        let policy = |point| self.chip.policy(point);
        Point::of_unit(self.unit).filter(|&it| {
            policy(it).file().is_some() && it.of(&self.size.config).name() == policy(it).name
        })
    }

    /// The name and the place of each `assume` inside the user's policy or unit.
    fn verilog_assumptions(&self) -> Vec<(String, String)> {
        let is_users =
            self.size.config.replacement_of(self.unit).is_some() || self.in_verilog().is_some();
        if is_users { verilog_notes::assumptions(self.chip, self.unit) } else { Vec::new() }
    }

    fn find(&self, design: &Design, options: &Options) -> Result<Found, InputError> {
        let (findings, in_verilog, mut found) =
            (prove(design, options), self.verilog_assumptions(), Found::default());
        for (name, source) in &in_verilog {
            self.assume(name, source, Keeper::User, true, &mut found);
        }
        for assumption in findings.iter().flat_map(|it| &it.assumptions) {
            if found.assumptions.iter().all(|it| it.name != assumption.name) {
                let warpwright_formal::Assumption { name, place, keeper, is_simulated, .. } =
                    assumption;
                self.assume(name, place, *keeper, *is_simulated, &mut found);
            }
        }
        for finding in findings {
            let is_imported = finding.place != finding.source.to_string() && !finding.is_bound;
            let of_user = finding
                .assumptions
                .iter()
                .filter(|it| it.keeper == Keeper::User)
                .map(|it| it.name.clone());
            let of_user: Vec<_> = of_user
                .chain(in_verilog.iter().filter(|_| is_imported).map(|it| it.0.clone()))
                .collect();
            let mut property = self.property(finding, &mut found.files);
            if !of_user.is_empty() && !["refuted", "covered"].contains(&&*property.result) {
                property.detail += ", under the file's assumptions";
                property.assumes.extend(of_user.iter().filter(|_| is_imported).cloned());
                property.restrictions.extend(of_user);
            }
            found.properties.push(property);
        }
        if self.unit == "chip" && self.subject != Subject::Bound {
            found.properties.push(self.isolation());
        }
        if let Some(point) = self.in_verilog() {
            blame_undefined_values(
                self.chip,
                point,
                &self.size,
                options.clone(),
                &mut found.properties,
            )?;
        }
        Ok(found)
    }

    fn isolation(&self) -> Property {
        let (result, detail) = match isolation::crossing(self.size.config) {
            None => (
                "proved",
                format!("by the cones of influence of {} instances", isolation::INSTANCES),
            ),
            Some(signal) => ("refuted", format!("another instance reads `{signal}`")),
        };
        Property {
            unit: self.unit.into(),
            size: self.size.describe(self.unit),
            name: isolation::NAME.into(),
            kind: "assert".into(),
            source: isolation::SOURCE.into(),
            result: result.into(),
            detail,
            ..Property::default()
        }
    }

    fn assume(
        &self,
        name: &str,
        source: &str,
        keeper: Keeper,
        is_simulated: bool,
        found: &mut Found,
    ) {
        let discharged_by = match keeper {
            Keeper::Parent => parent_of(self.unit).unwrap_or("user"),
            Keeper::Models => "models",
            _ => "user",
        };
        let [unit, name, source, discharged_by] =
            [self.unit, name, source, discharged_by].map(String::from);
        if keeper == Keeper::User {
            found.properties.push(Property {
                unit: unit.clone(),
                size: self.size.describe(self.unit),
                name: name.clone(),
                kind: "assume".into(),
                source: source.clone(),
                result: "assumed".into(),
                detail: "for the file's own assertions and covers only".into(),
                ..Property::default()
            });
        }
        found.assumptions.push(Assumption {
            unit,
            name,
            source,
            discharged_by,
            status: match keeper {
                Keeper::Parent => "not checked by this command",
                Keeper::Models if is_simulated => "checked by `run --check`",
                _ => "not proved",
            }
            .into(),
        });
    }

    fn property(&self, finding: Finding, files: &mut Vec<(PathBuf, String)>) -> Property {
        let Finding {
            name, kind, place: source, verdict, mut restrictions, witness, is_bound, ..
        } = finding;
        let (size, is_bounded) = (&self.size, matches!(verdict, Verdict::Bounded { .. }));
        let is_wanted = match verdict {
            Verdict::Covered { .. } => self.command.covers,
            _ => !(is_bounded && size.is_composite),
        };
        let trace = witness.filter(|_| is_wanted).map(|it| self.waveform(&it, &name, files));
        let (trace, induction_trace) = if is_bounded { (None, trace) } else { (trace, None) };
        let kind = match kind {
            Kind::Require => "require",
            Kind::Lemma => "lemma",
            Kind::Cover => "cover",
            _ => "assert",
        };
        let narrowed = if restrictions.is_empty() { "" } else { ", in restricted runs" };
        let applies = if finding.applies_within_bound == Some(false) {
            ", and not seen to apply in them"
        } else {
            ""
        };
        restrictions.extend((is_bounded && size.is_composite).then(|| SMALL_VALUES.into()));
        // An arbiter need not be fair, and may starve a requester. What a user asserts must hold.
        let is_users = source != finding.source.to_string();
        let (result, detail, worst_wait) = match verdict {
            Verdict::Refuted { .. } if name == FAIRNESS => ("unfair", verdict.to_string(), None),
            Verdict::Starves { .. } if is_users => ("refuted", format!("it waits {verdict}"), None),
            Verdict::Waits { .. } if is_users => ("proved", "by a bound on its wait".into(), None),
            Verdict::Waits { at_most } => ("proved", verdict.to_string(), Some(at_most)),
            _ => (verdict.name(), format!("{verdict}{narrowed}{applies}"), None),
        };
        Property {
            unit: self.unit.into(),
            size: size.describe(self.unit),
            name,
            kind: kind.into(),
            source,
            result: result.into(),
            detail,
            restrictions,
            assumes: finding.assumptions.into_iter().map(|it| it.name).collect(),
            applies_within_bound: finding.applies_within_bound,
            worst_wait,
            trace,
            induction_trace,
            is_bound,
        }
    }

    /// Adds the VCD of `witness` and a GTKWave save file to `files`, and returns the path of the VCD.
    fn waveform(
        &self,
        witness: &Witness,
        property: &str,
        files: &mut Vec<(PathBuf, String)>,
    ) -> PathBuf {
        let plain = |name: &str| {
            let name = PolicyName::new(name);
            let (stem, values) = name.split();
            let stem = Path::new(stem).file_stem().unwrap_or_default().to_string_lossy();
            format!(
                "{stem}{}",
                values.unwrap_or_default().replace(|it: char| !it.is_alphanumeric(), "_")
            )
        };
        let config = &self.size.config;
        let module = match Point::of_unit(self.unit) {
            Some(Point::Warp) => plain(config.arbiter.name()),
            Some(point) => format!("{}_{}", point.name(), plain(point.of(config).name())),
            None => self.unit.into(),
        };
        let property =
            property.replace(|it: char| !it.is_alphanumeric() && !"._-".contains(it), "_");
        let name = format!(
            "prove_{module}{}_{property}.vcd",
            if self.size.is_fallback { "_small" } else { "" }
        );
        let (path, mut vcd, mut save_file) =
            (Path::new("waves").join(&name), Vec::new(), Vec::new());
        witness.write(&mut vcd, &name, &mut save_file).expect("a vector has room");
        let text = |bytes| String::from_utf8(bytes).expect("a waveform is text");
        files.extend([(path.clone(), text(vcd)), (path.with_extension("gtkw"), text(save_file))]);
        path
    }

    /// How many mutants the job's properties catch. Hardware that is already wrong gets no score.
    fn score(&self) -> Option<Score> {
        let (mut options, only_bound) = (MutationOptions::default(), self.subject != Subject::Own);
        let size = if only_bound { Size::for_bound } else { Size::for_mutation }(
            self.unit,
            self.size.config,
        );
        (options.mutants, options.time_limit) = (self.command.mutants as usize, MUTANT_TIME);
        (options.depth, options.only_bound) = (size.depth, only_bound);
        let design = Job { size, ..*self }.design().ok().filter(|_| options.mutants > 0)?;
        let score = || {
            let mutants = try_mutate(&design, &options, |_| {}).ok();
            let count = |fate| mutants.iter().flatten().filter(|it| it.fate == fate).count();
            let changed = mutants.as_ref().map(|it| it.len() - count(Fate::Equivalent));
            Ok((
                changed.map(|mutants| Score { killed: count(Fate::Killed), mutants, only_bound }),
                true,
            ))
        };
        self.cached(fingerprint(&design, &options), score).ok()?.0
    }
}

/// Marks each refuted property of a policy that is not refuted when undefined values are zero.
fn blame_undefined_values(
    chip: &Chip,
    point: Point,
    size: &Size,
    mut options: Options,
    properties: &mut [Property],
) -> Result<(), InputError> {
    if properties.iter().all(|it| it.result != "refuted") {
        return Ok(());
    }
    let mut config = size.config;
    policies::of(chip, point)?.install(&mut config);
    options.only_refutations = true;
    let [with_zeros, with_inputs] =
        [config, size.config].map(|it| hardware::design(point.unit(), it));
    let (with_zeros, inputs) = (with_zeros?, |design: &Design| System::of(design).inputs.len());
    if inputs(&with_zeros) < inputs(&with_inputs?) {
        let refuted = prove(&with_zeros, &options);
        for it in properties.iter_mut().filter(|it| it.result == "refuted") {
            if refuted.iter().all(|other| other.name != it.name) {
                it.detail += ", if an undefined value is not zero";
            }
        }
    }
    Ok(())
}
