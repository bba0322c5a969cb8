//! What `prove` has found, as text, as JSON and for the page.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::report::text_table;

#[derive(Default, Serialize, Deserialize)]
pub struct Property {
    pub unit: String,
    pub size: String,
    pub name: String,
    pub kind: String,
    pub source: String,
    pub result: String,
    pub detail: String,
    /// What the verdict is limited to: a bounded check's restrictions, or the user's assumptions.
    pub restrictions: Vec<String>,
    /// The names of the unit's assumptions under which the result holds.
    pub assumes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applies_within_bound: Option<bool>,
    /// The proved bound on a wait, in cycles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_wait: Option<u64>,
    pub trace: Option<PathBuf>,
    /// For a bounded result: the step that induction fails on.
    pub induction_trace: Option<PathBuf>,
    /// The property is from `--props`.
    #[serde(default, rename = "from_props", skip_serializing_if = "std::ops::Not::not")]
    pub is_bound: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Assumption {
    pub unit: String,
    pub name: String,
    pub source: String,
    /// The unit that must keep it, or `models`, or `user`.
    pub discharged_by: String,
    /// How far this command has shown that it is kept.
    pub status: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub killed: usize,
    /// The mutants that are not proved equivalent.
    pub mutants: usize,
    /// Only the properties from `--props` counted.
    pub only_bound: bool,
}

#[derive(Serialize)]
pub struct Proved {
    pub unit: &'static str,
    pub size: String,
    /// `None` if the results are from the cache.
    #[serde(skip)]
    pub time: Option<Duration>,
    pub properties: Vec<Property>,
    #[serde(skip)]
    pub assumptions: Vec<Assumption>,
    pub score: Option<Score>,
}

#[derive(Serialize)]
pub struct Document<'a> {
    pub properties: Vec<&'a Property>,
    assumptions: Vec<Assumption>,
}

#[derive(Serialize)]
pub struct Page<'a> {
    chip: &'a str,
    options: Vec<(&'static str, String)>,
    units: &'a [Proved],
    assumptions: &'a [Assumption],
    /// The names that lead from the page's folder to the one that the waveforms' paths start in.
    to_waveforms: Vec<String>,
}

/// The results of an input rule in the proofs of its parent, the weakest first.
const WEAKEST_FIRST: [&str; 5] = ["refuted", "unknown", "bounded", "proved", "vacuous"];

impl Assumption {
    fn status(&self, properties: &[&Property]) -> &str {
        let is_its_rule = |it: &&&Property| {
            let instance = it.name.strip_suffix(&format!(".{}", self.name));
            it.unit == self.discharged_by
                && instance.is_some_and(|it| it.trim_end_matches(char::is_numeric) == self.unit)
        };
        let results = || properties.iter().filter(is_its_rule).map(|it| &*it.result);
        match WEAKEST_FIRST.into_iter().find(|&it| results().any(|other| other == it)) {
            Some("vacuous") => "proved",
            Some(weakest) => weakest,
            None => &self.status,
        }
    }
}

fn indented<const N: usize>(mut row: [String; N]) -> [String; N] {
    row[0].insert_str(0, "  ");
    row
}

/// The names that lead from the folder of `page` to the working folder.
fn way_back(page: &Path) -> Vec<String> {
    let whole = |path: &Path| Path::new(".").join(path).canonicalize().unwrap_or_default();
    let (from, to) = (whole(page.parent().unwrap_or(page)), whole(Path::new("")));
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let ups = from.iter().skip(shared).map(|_| "..".into());
    ups.chain(to.iter().skip(shared).map(|it| it.to_string_lossy().into())).collect()
}

impl<'a> Document<'a> {
    pub fn of(results: &'a [Proved]) -> Self {
        let properties: Vec<_> = results.iter().flat_map(|it| &it.properties).collect();
        let mut assumptions = Vec::<Assumption>::new();
        for it in results.iter().flat_map(|it| &it.assumptions) {
            if assumptions.iter().all(|known| (&known.unit, &known.name) != (&it.unit, &it.name)) {
                assumptions
                    .push(Assumption { status: it.status(&properties).into(), ..it.clone() });
            }
        }
        Self { properties, assumptions }
    }

    pub fn for_page(
        &'a self,
        chip: &'a str,
        options: Vec<(&'static str, String)>,
        units: &'a [Proved],
        path: &Path,
    ) -> Page<'a> {
        Page { chip, options, units, assumptions: &self.assumptions, to_waveforms: way_back(path) }
    }

    fn write_unit(
        &self,
        Proved { unit, size, properties, assumptions, .. }: &Proved,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let rows = properties
            .iter()
            .map(|it| [&it.kind, &it.name, &it.result, &it.detail].map(String::from));
        writeln!(
            out,
            "{unit} ({size})\n{}\n",
            text_table(["  kind", "property", "result", ""], rows.map(indented))
        )?;
        let rules = assumptions.iter().filter(|it| it.discharged_by != "user");
        let rows: Vec<_> = rules
            .map(|it| [&it.name, &it.discharged_by, it.status(&self.properties)].map(String::from))
            .collect();
        if !rows.is_empty() {
            writeln!(
                out,
                "{}\n",
                text_table(["  assumed", "kept by", ""], rows.into_iter().map(indented))
            )?;
        }
        Ok(())
    }

    /// With `in_full`, every property has a line.
    pub fn write(&self, results: &[Proved], in_full: bool, out: &mut dyn Write) -> io::Result<()> {
        results.iter().filter(|_| in_full).try_for_each(|it| self.write_unit(it, out))?;
        let row = |Proved { unit, size, time, properties, .. }: &Proved| {
            let mut results: Vec<_> = properties.iter().map(|property| &*property.result).collect();
            results.sort_by_key(|&result| (result != "proved", result));
            let counts: Vec<_> = results
                .chunk_by(|a, b| a == b)
                .map(|same| format!("{} {}", same.len(), same[0]))
                .collect();
            [
                unit.to_string(),
                size.clone(),
                time.map_or("cached".into(), |it| format!("{:.1} s", it.as_secs_f64())),
                counts.join(", "),
            ]
        };
        writeln!(
            out,
            "{}",
            text_table(["unit", "size", "time", "properties"], results.iter().map(row))
        )?;

        let properties = results.iter().flat_map(|proved| &proved.properties);
        if properties.clone().any(|property| property.result == "bounded") {
            writeln!(out, "\n`bounded` is no proof: it holds for the cycles that were checked.")?;
        }
        for Proved { unit, properties, .. } in results {
            let mut bounded = properties.iter().filter(|it| it.result == "bounded");
            if let Some(it) = bounded.find(|it| !it.restrictions.is_empty()) {
                writeln!(out, "  `{unit}` was checked only where: {}", it.restrictions.join("; "))?;
            }
        }
        for property in properties {
            let Property { unit, size, name, source, result, detail, .. } = property;
            let waveform = property.trace.as_ref().or(property.induction_trace.as_ref());
            if waveform.is_some() || !matches!(&**result, "proved" | "covered" | "bounded") {
                writeln!(out, "\n{result}: `{unit}.{name}` ({source}; {size}): {detail}")?;
            }
            if let Some(path) = waveform {
                let what = if property.trace.is_some() {
                    "waveform"
                } else {
                    "the step that induction fails on"
                };
                writeln!(out, "  {what}: gtkwave {}", path.with_extension("gtkw").display())?;
            }
        }
        Ok(())
    }
}
