//! Property coverage of a checked run: which hardware properties applied, and which never did.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use warpwright_hdl::sim::Simulator;

use super::{Ending, Run};

const LINE_WIDTH: usize = 100;

/// Which properties applied in a run, and which states the state machines were in. A property applies
/// in a cycle in which its antecedent holds. One that never applied in any instance of its unit says
/// nothing about the run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PropertyCoverage {
    properties: ByUnit,
    states: ByUnit,
}

/// By unit and name: whether any instance has seen it.
type ByUnit = BTreeMap<(String, String), bool>;

fn by_unit<'a>(seen: impl IntoIterator<Item = (&'a str, String, bool)>) -> ByUnit {
    let mut merged = ByUnit::new();
    for (unit, name, is_seen) in seen {
        *merged.entry((unit.into(), name)).or_default() |= is_seen;
    }
    merged
}

fn matching(all: &ByUnit, seen: bool) -> impl Iterator<Item = (&str, &str)> {
    let matching = all.iter().filter(move |&(_, &it)| it == seen);
    matching.map(|((unit, name), _)| (unit.as_str(), name.as_str()))
}

impl PropertyCoverage {
    pub(super) fn of(simulator: &Simulator) -> Self {
        let states = simulator.states().into_iter();
        Self {
            properties: by_unit(
                simulator.applied().map(|(unit, name, it)| (unit, name.into(), it)),
            ),
            states: by_unit(
                states.map(|(unit, register, state, it)| (unit, format!("{register}={state}"), it)),
            ),
        }
    }

    /// The unit and the name of each property that applied, in alphabetical order.
    pub fn applied(&self) -> impl Iterator<Item = (&str, &str)> {
        matching(&self.properties, true)
    }

    /// The unit and the name of each property that never applied, in alphabetical order.
    pub fn never_applied(&self) -> impl Iterator<Item = (&str, &str)> {
        matching(&self.properties, false)
    }

    /// Each unit with each of its states, such as `mode=Saving`, and whether the run reached it.
    pub fn states(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        self.states.iter().map(|((unit, name), &it)| (unit.as_str(), name.as_str(), it))
    }
}

/// Writes how many of `all` were seen, and lists the others.
fn summarise(f: &mut fmt::Formatter, all: &ByUnit, [seen, unseen]: [&str; 2]) -> fmt::Result {
    let missing: Vec<_> = matching(all, false).collect();
    write!(f, "{} of {} {seen}", all.len() - missing.len(), all.len())?;
    if !missing.is_empty() {
        write!(f, "; {unseen}:")?;
    }
    for of_unit in missing.chunk_by(|a, b| a.0 == b.0) {
        let mut line = format!("  {}:", of_unit[0].0);
        for (_, name) in of_unit {
            // A property may be the user's, and have any name.
            let name = name.escape_debug().to_string();
            if line.len() + name.len() >= LINE_WIDTH {
                write!(f, "\n{}", std::mem::replace(&mut line, "   ".into()))?;
            }
            line = format!("{line} {name}");
        }
        write!(f, "\n{line}")?;
    }
    Ok(())
}

impl fmt::Display for PropertyCoverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        summarise(f, &self.properties, ["properties applied", "these never did"])?;
        writeln!(f)?;
        summarise(f, &self.states, ["states were reached", "these never were"])
    }
}

/// What became of a statement that a user has bound to a unit, over all instances of that unit.
#[derive(Debug, Serialize)]
pub struct WatchedProperty {
    pub unit: String,
    pub name: String,
    pub result: &'static str,
}

impl WatchedProperty {
    pub(super) fn all(simulator: &Simulator, ending: &Ending) -> Vec<Self> {
        let mut all = Vec::<(String, &str, bool, bool)>::new();
        for (unit, name, has_applied, is_cover) in simulator.bound_properties() {
            match all.iter_mut().find(|it| (&it.0, it.1) == (&unit, name)) {
                Some(known) => known.2 |= has_applied,
                None => all.push((unit, name, has_applied, is_cover)),
            }
        }
        let watched = |(unit, name, has_applied, is_cover): (String, &str, _, _)| {
            let is_it = |scope: &str| scope.trim_end_matches(char::is_numeric).ends_with(&unit);
            let result = match (ending, is_cover, has_applied) {
                (Ending::PropertyFailed(it), ..)
                    if it.name.strip_suffix(&format!(".{name}")).is_some_and(is_it) =>
                {
                    "failed"
                }
                (_, true, true) => "covered",
                (_, true, false) => "not covered",
                (_, false, true) => "held",
                (_, false, false) => "never applied",
            };
            Self { unit, name: name.into(), result }
        };
        all.into_iter().map(watched).collect()
    }
}

impl Run {
    /// Checks the finished run for the indices that were in use but not watched. A property failure
    /// replaces `stopped`.
    pub(super) fn finish_checking(&mut self, stopped: Option<Ending>) -> Option<Ending> {
        if matches!(stopped, Some(Ending::Interrupted | Ending::PropertyFailed(_))) {
            return stopped;
        }
        self.driver
            .device
            .simulator_mut()
            .check_other_indices()
            .err()
            .map(Ending::PropertyFailed)
            .or(stopped)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use warpwright_hdl::sim::Engine;
    use warpwright_hdl::{Bits, Scope, mux};
    use warpwright_rtl::arbiter::{Policy, Warps};

    use crate::plan::Plan;
    use crate::run::{self, Ending, Options, Outcome};
    use crate::workload::Workload;

    /// Asserts that the lowest requester wins, but lets the next warp overtake the `skipped` one.
    struct Lowest {
        skipped: usize,
    }

    impl Policy for Lowest {
        fn name(&self) -> &str {
            "lowest"
        }

        fn build(&self, m: &Scope, warps: &Warps) -> Bits {
            let (request, slots) = (warps.request, warps.slots());
            let pair = Bits::lit(slots, 3) << self.skipped;
            let slips = request.lowest().bit_at(self.skipped) & pair.within(request);
            let grant = mux(slips, request.lowest() << 1, request.lowest());
            let (low, high) = (m.any_index("low", slots), m.any_index("high", slots));
            m.assert("the_lower_wins")
                .given(low.lt(high) & request.bit_at(low))
                .holds(!grant.bit_at(high));
            grant
        }
    }

    /// `vecadd` on four of the H100's SMs, in which it uses eight of each partition's 16 warp slots.
    fn vecadd(arbiter: &'static dyn Policy, options: Options) -> Outcome {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/vecadd/workload.toml");
        let workload = Workload::read(&file).unwrap();
        let mut chip = workload.load_chip(None, &[]).unwrap();
        (chip.sms, chip.sm_groups, chip.blocks_per_sm) = (4, 1, 4);
        let (mut plan, memory) = Plan::new(workload, chip).unwrap();
        plan.config.arbiter = arbiter;
        run::run(&mut plan, memory, &Options { check: true, ..options }, |_, _| {}).unwrap()
    }

    #[test]
    fn a_fault_at_one_pair_of_warps_in_use_is_caught() {
        for arbiter in [&Lowest { skipped: 2 }, &Lowest { skipped: 5 }] {
            let ending = vecadd(arbiter, Options::default()).ending;
            let Ending::PropertyFailed(failure) = ending else { panic!("{}", ending.status()) };
            let pair = format!("low = {}, high = {}", arbiter.skipped, arbiter.skipped + 1);
            assert!(failure.name.ends_with("the_lower_wins"), "{failure}");
            assert!(failure.to_string().ends_with(&pair), "{failure}");

            // The other engine finds the failure in the same cycle, as a rerun for a waveform must.
            let (engine, repeats) = (Engine::Reference, Some(failure.clone()));
            let again = vecadd(arbiter, Options { engine, repeats, ..Options::default() });
            assert_eq!(again.cycles, failure.cycle + 1);
            assert!(matches!(again.ending, Ending::PropertyFailed(it) if it.name == failure.name));
        }
    }

    #[test]
    fn a_fault_at_a_warp_that_is_not_in_use_never_shows() {
        let outcome = vecadd(&Lowest { skipped: 12 }, Options::default());
        assert_eq!(outcome.ending.status(), "finished");
        assert!(outcome.coverage.unwrap().applied().any(|it| it == ("arbiter", "the_lower_wins")));
    }
}
