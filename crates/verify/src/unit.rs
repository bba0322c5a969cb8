//! Fuzzing one unit: its RTL and its model take the same stimulus, a cycle at a time.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use warpwright_chip::{Chip, GRANULARITIES, hardware, properties};
use warpwright_hdl::sim::{Engine, Simulator};
use warpwright_hdl::wave::SaveFile;
use warpwright_hdl::{Bench, Design, Module};
use warpwright_io::InputError;
use warpwright_io::output::{Output, defer_error};
use warpwright_rtl::policy::{AnyPolicy, BuiltIn, Point};
use warpwright_rtl::{Config, Granularity, Reconvergence};

use super::case::{Case, Choices, mix};
use super::rig::{Rig, note};
use super::sizes::{self, Size};
use super::{Campaign, Finding, Statistics, Trace, proof_size, solver_driven};

/// Shrinking a case simulates at most about this many cycles.
const SHRINK_CYCLES: usize = 1_000_000;
const SHRINK_ATTEMPTS: usize = 20_000;

/// A failure lists the inputs of this many cycles. Its waveform has them all.
const LISTED_CYCLES: usize = 40;
const CYCLES_IN_VIEW: u64 = 12;
/// What [`Bench::write_vcd`] takes the clock to be.
const BENCH_MHZ: u32 = 1000;

/// A plain model of a unit, with the environment that drives it.
pub trait Model {
    type Unit: Module;

    /// The choices, besides its sizes, that the unit is built with.
    const VARIES: Varies = Varies::Nothing;

    fn unit(config: Config) -> Self::Unit;

    /// The state after reset.
    fn new(config: Config) -> Self;

    /// One cycle: drives legal inputs from the environment, and states the expected outputs.
    fn cycle(&mut self, ports: &Ports<Self>, choices: &mut Choices, rig: &mut Rig);
}

pub type Ports<M> = <<M as Model>::Unit as Module>::Ports;

pub enum Varies {
    Nothing,
    Passing,
    Placement,
    /// Each placement, with kernel passing on in the variant that fills even SMs first.
    PlacementAndPassing,
    /// Each preemption granularity, with migration on for instruction-level preemption.
    Granularity,
    /// Each of the campaign's policies for this point.
    Policy(Point),
    /// The campaign's first two arbiters: to the units around it, one arbiter is much like another.
    /// The second is paired with the other reconvergence scheme.
    TwoArbiters,
}

type Property<'a> = &'a dyn Fn(&Trace) -> bool;
type Checked = Result<Option<Finding>, InputError>;

/// What can be done with one unit's model.
pub struct Fuzzer {
    pub campaign: fn(&'static str, &Campaign) -> Result<Statistics, InputError>,
    pub case: fn(&str, &Chip, &Case, Property, &Path) -> Checked,
}

impl Fuzzer {
    pub const fn of<M: Model>() -> Self {
        Self { campaign: fuzz::<M>, case: check::<M> }
    }
}

fn check<M: Model>(
    unit: &str,
    chip: &Chip,
    case: &Case,
    property: Property,
    folder: &Path,
) -> Checked {
    let config = hardware::config(chip)?;
    let own = |point: Point| vec![point.of(&config)];
    let is_modelled = variants(M::VARIES, config, own).iter().any(|it| it.1 == config);
    if !is_modelled || !chip.verilog.units.is_empty() {
        let error = InputError::new(format!(
            "the stimulus for `{unit}` needs its built-in units and policies"
        ));
        return Err(error.help("check the policy's own unit, or check whole workloads"));
    }
    let mut tester = Tester::<M>::new(unit, config, chip, property)?;
    Ok(tester.run(case).err().map(|failed| tester.explain(failed, String::new(), 0, folder)))
}

/// Runs the campaign's cases at every size, smallest first, until one fails.
fn fuzz<M: Model>(unit: &'static str, campaign: &Campaign) -> Result<Statistics, InputError> {
    let mut statistics = Statistics::new(unit);
    for Size { name, config, cycles } in sizes::all(&campaign.chip)? {
        statistics.sizes.push(name.clone());
        let mut variants =
            variants(M::VARIES, config, |point| campaign.policies_at(point).collect());
        if !campaign.chip.verilog.properties.is_empty() {
            // A user's assertions are about the chip as it is.
            variants.retain(|it| it.1 == config);
            if variants.is_empty() || needs_a_solver(unit, config, campaign)? {
                return solver_driven::fuzz(unit, campaign);
            }
        }
        for (variant, config) in variants {
            let mut tester = Tester::<M>::new(unit, config, &campaign.chip, &|_| true)?;
            for number in 0..campaign.cases {
                let case = Case::new(mix((campaign.seed, unit, &name, number)), cycles);
                let failed = tester.run(&case).err();
                statistics.cases += 1;
                statistics.cycles +=
                    failed.as_ref().map_or(cycles, |it| it.case.steps.len()) as u64;
                note_coverage(tester.rig.bench.simulator(), &mut statistics);
                if let Some(failed) = failed {
                    let place = format!("at size {name}{variant}");
                    statistics.finding =
                        Some(tester.explain(failed, place, number, &campaign.folder));
                    break;
                }
            }
            let corners = tester.rig.covers.iter();
            for (corner, &reached) in corners {
                note(&mut statistics.covers, corner, reached);
            }
            if statistics.finding.is_some() {
                return Ok(statistics);
            }
        }
    }
    Ok(statistics)
}

/// A model's stimulus knows nothing of a user's assumptions, and may break one at once. The solver keeps
/// them, but is too slow for a unit that joins others.
fn needs_a_solver(unit: &str, config: Config, campaign: &Campaign) -> Result<bool, InputError> {
    let design = hardware::checked_design(&campaign.chip, unit, config)?;
    Ok(design.has_bound_assumptions() && !proof_size::Size::for_proof(unit, config).is_composite)
}

fn note_coverage(simulator: &Simulator, statistics: &mut Statistics) {
    for (path, reached) in simulator.covers() {
        // A cover reached in one instance counts for all its numbered siblings.
        let is_users = simulator.bound_properties().any(|it| path.ends_with(it.1));
        let merged = path.split('.').map(|it| it.trim_end_matches(char::is_numeric));
        let merged = if is_users { path.clone() } else { merged.collect::<Vec<_>>().join(".") };
        note(&mut statistics.covers, &merged, reached);
    }
    for (unit, name, has_applied) in simulator.applied() {
        note(&mut statistics.properties, &format!("{unit}.{name}"), has_applied);
    }
    for (unit, name, has_applied, _) in simulator.bound_properties().filter(|it| !it.3) {
        note(&mut statistics.properties, &format!("{unit}.{name}"), has_applied);
    }
    for (unit, register, state, reached) in simulator.states() {
        note(&mut statistics.states, &format!("{unit}.{register}={state}"), reached);
    }
}

fn variants(
    varies: Varies,
    config: Config,
    policies_at: impl Fn(Point) -> Vec<AnyPolicy>,
) -> Vec<(String, Config)> {
    let with = |change: &dyn Fn(&mut Config)| {
        let mut config = config;
        // A mechanism's model knows only the default policies, and those that its variants choose.
        for point in Point::ALL.into_iter().filter(|&it| it != Point::Warp) {
            point.of(&Config::default()).install(&mut config);
        }
        change(&mut config);
        config
    };
    match varies {
        Varies::Nothing => vec![(String::new(), with(&|_| {}))],
        Varies::Passing => [("", false), (" with passing", true)]
            .map(|(name, it)| (name.into(), with(&|config| config.passing = it)))
            .into(),
        Varies::Placement | Varies::PlacementAndPassing => {
            let placements = [("most_room", None), ("round_robin", None), ("most_room", Some(1))];
            let variant = |(name, evens_first): (&str, Option<usize>)| {
                let policy = BuiltIn::named(Point::Placement, name)
                    .expect("it is built in")
                    .with(&[evens_first]);
                let passing =
                    evens_first.is_some() && matches!(varies, Varies::PlacementAndPassing);
                let change = |config: &mut Config| {
                    policy.install(config);
                    config.passing = passing;
                };
                (
                    format!(" with {}{}", policy.name(), if passing { " and passing" } else { "" }),
                    with(&change),
                )
            };
            placements.map(variant).into()
        }
        Varies::Granularity => GRANULARITIES
            .map(|(name, it)| {
                let change = |config: &mut Config| {
                    (config.granularity, config.migrates) = (it, it == Granularity::Instruction)
                };
                (format!(" with preemption by {name}"), with(&change))
            })
            .into(),
        Varies::Policy(point) => (policies_at(point).into_iter())
            .map(|it| (format!(" with {}", it.name()), with(&|config| it.install(config))))
            .collect(),
        Varies::TwoArbiters => {
            let mut ways = [
                (Reconvergence::Stack, "a stack"),
                (Reconvergence::Independent, "independent threads"),
            ];
            ways.sort_by_key(|way| way.0 != config.reconvergence);
            let variant = |(it, (way, name)): (AnyPolicy, _)| {
                let change = |config: &mut Config| {
                    it.install(config);
                    config.reconvergence = way;
                };
                (format!(" with {} and {name}", it.name()), with(&change))
            };
            policies_at(Point::Warp).into_iter().zip(ways).map(variant).collect()
        }
    }
}

/// One unit at one size, compiled once for all its cases.
struct Tester<'a, M: Model> {
    property: Property<'a>,
    config: Config,
    ports: Ports<M>,
    design: Design,
    rig: Rig,
}

struct Failed {
    /// What the run read of its case.
    case: Case,
    cause: String,
}

impl<'a, M: Model> Tester<'a, M> {
    fn new(
        unit: &str,
        config: Config,
        chip: &Chip,
        property: Property<'a>,
    ) -> Result<Self, InputError> {
        let (design, ports) = Design::build(unit, M::unit(config))
            .map_err(|errors| InputError::new(format!("`{unit}` does not build:\n{errors}")))?;
        let design = properties::bind(chip, design, properties::Assumptions::Discarding)?;
        let rig = Rig::new(Bench::of(&design, Engine::Jit, 0));
        Ok(Self { property, config, design, ports, rig })
    }

    fn run(&mut self, case: &Case) -> Result<(), Failed> {
        self.rig.bench.restart(case.seed);
        let (mut model, mut steps) = (M::new(self.config), Vec::new());
        let mut cycles = Vec::new();
        for step in &case.steps {
            cycles.push(self.rig.bench.simulator().now());
            let mut choices = step.choices();
            model.cycle(&self.ports, &mut choices, &mut self.rig);
            steps.push(step.as_read(&choices));
            if let Err(cause) = self.rig.tick() {
                return Err(Failed { case: Case { seed: case.seed, steps }, cause });
            }
        }
        // Shrinking also tries a case of no cycles, which has no waveform.
        if steps.is_empty() || (self.property)(&Trace { bench: &self.rig.bench, cycles: &cycles }) {
            return Ok(());
        }
        Err(Failed { case: Case { seed: case.seed, steps }, cause: "the property is false".into() })
    }

    /// Shrinks a failure, and leaves its waveform in `folder`.
    fn explain(
        &mut self,
        Failed { case, .. }: Failed,
        place: String,
        case_number: usize,
        folder: &Path,
    ) -> Finding {
        let before = case.steps.len();
        let attempts = SHRINK_ATTEMPTS.min(SHRINK_CYCLES / before);
        let case = case.shrink(attempts, |case| self.run(case).err().map(|failed| failed.case));
        _ = self.run(&case);
        let property =
            self.rig.bench.simulator().failure().map_or(String::new(), |it| it.name.clone());
        self.rig = Rig::new(Bench::of(&self.design.with_verdict_of(&property), Engine::Jit, 0));
        self.rig.log = Some(Vec::new());
        let Failed { cause, .. } = self.run(&case).expect_err("a case always does the same");

        let (bench, simulator) = (&self.rig.bench, self.rig.bench.simulator());
        let (dump, end) = (format!("fuzz_{}.vcd", simulator.name()), simulator.now());
        let mut save = SaveFile::new(simulator, &dump, BENCH_MHZ, &[]);
        save.view(end.saturating_sub(CYCLES_IN_VIEW)..end, Some(end - 1));
        save.property(&property);
        save.all_scopes(true);
        let (vcd, waveform) = (folder.join(&dump), folder.join(&dump).with_extension("gtkw"));
        let written = Output::write(&vcd, |file| bench.write_vcd(file))
            .and_then(|()| Output::write(&waveform, |file| write!(file, "{save}")));
        let waveform = defer_error(written).map(|()| waveform);

        let (after, inputs) = (case.steps.len(), self.inputs().join("\n"));
        let story =
            format!("Shrunk from {before} cycles to {after}. Inputs that change:\n{inputs}");
        Finding { place, case_number, cause, story, waveform, rerun: None }
    }

    /// A line for each of the last cycles in which an input of the logged run changed.
    fn inputs(&self) -> Vec<String> {
        let (mut values, mut changes) = (BTreeMap::new(), BTreeMap::<u64, String>::new());
        for (cycle, port, words) in self.rig.log.iter().flatten() {
            let (name, value) = self.rig.bench.describe(*port, words);
            let zero = self.rig.bench.describe(*port, &[0]).1;
            if values.insert(name.clone(), value.clone()).unwrap_or(zero) != value {
                *changes.entry(*cycle).or_default() += &format!(" {name}={value}");
            }
        }
        let left_out = changes.len().saturating_sub(LISTED_CYCLES);
        let note = (left_out > 0).then(|| format!("  ({left_out} earlier lines are left out)"));
        let lines = changes.iter().skip(left_out);
        note.into_iter()
            .chain(lines.map(|(cycle, line)| format!("  cycle {cycle}:{line}")))
            .collect()
    }
}
