//! Deciding a liveness property: a bound on its wait, or a run in which the wait never ends.

use std::time::Instant;

use rayon::prelude::*;
use warpwright_hdl::system::{Property, TermId};

use crate::lasso::{self, Lasso};
use crate::model::{Invariant, Model};
use crate::pdr::{Answer, Pdr};
use crate::sat::OutOfTime;
use crate::trace::Trace;
use crate::verdict::Verdict;
use crate::{long_run, ranking, recurrence, share};

/// A starvation trace goes round its loop until it is this long.
const STARVED_CYCLES: usize = 16;
/// If no bound is found, loops up to this many times the depth get a quick search.
const LONGER: usize = 4;
/// The conflict budget of a quick search, for each loop length.
const QUICK_CONFLICTS: i32 = 10_000;

pub fn decide(
    model: &Model,
    property: &Property,
    proved: &[Invariant],
    depth: usize,
    deadline: Instant,
) -> (Verdict, Option<Trace>) {
    let starves = |cycles, conflicts| {
        Ok(lasso::find(model, property, cycles, conflicts, deadline)?.map(starvation))
    };
    let starves_if_held = || {
        let found = recurrence::find(model, property, depth, share(deadline, 4));
        found.ok().flatten().map(starvation)
    };
    let decide = || {
        let Some(measure) = property.measure else {
            let starving = starves(depth, i32::MAX)?.or_else(starves_if_held);
            return Ok(starving.unwrap_or((Verdict::Bounded { cycles: depth }, None)));
        };
        let waits = |at_most| (Verdict::Waits { at_most }, None);
        if let Some(at_most) = known_bound(model, measure, proved, deadline) {
            return Ok(waits(at_most));
        }
        // Only an arbiter's own claim is reported with its bound.
        let ranked = property
            .bound
            .and_then(|_| ranking::decide(model, property, proved, share(deadline, 4)));
        if let Some(verdict) = ranked {
            return Ok((verdict, None));
        }
        let relaxed = model.relaxed();
        if let Some(at_most) =
            related_bound(relaxed.as_ref().unwrap_or(model), measure, proved, share(deadline, 2))
        {
            return Ok(waits(at_most));
        }
        let starves_late = || long_run::find(model, property, share(deadline, 4)).map(starvation);
        if let Some(starving) =
            starves(depth, QUICK_CONFLICTS)?.or_else(starves_if_held).or_else(starves_late)
        {
            return Ok(starving);
        }
        let least = |model| least_bound(model, measure, proved, share(deadline, 3));
        if let Some(at_most) = relaxed.iter().chain([model]).find_map(least) {
            return Ok(waits(at_most));
        }
        let why = "neither a bound nor starvation was found";
        Ok(starves(LONGER * depth, QUICK_CONFLICTS)?.unwrap_or((Verdict::Unknown { why }, None)))
    };
    decide().unwrap_or_else(|OutOfTime| (Verdict::Unknown { why: "out of time" }, None))
}

fn starvation(Lasso { mut trace, loops_from }: Lasso) -> (Verdict, Option<Trace>) {
    let round = trace.inputs[loops_from..].to_vec();
    let rounds = if round.len() > STARVED_CYCLES { 1 } else { 2 };
    while trace.inputs.len() < STARVED_CYCLES.max(loops_from + rounds * round.len()) {
        trace.inputs.extend(round.iter().cloned());
    }
    (Verdict::Starves { loops_from }, Some(trace))
}

/// The value at which a measure saturates, which is therefore no bound.
fn ceiling(model: &Model, measure: TermId) -> u64 {
    u64::MAX >> 64_usize.saturating_sub(model.system.terms[measure].width)
}

/// The least bound on `measure` that the proved properties imply.
fn known_bound(
    model: &Model,
    measure: TermId,
    proved: &[Invariant],
    deadline: Instant,
) -> Option<u64> {
    implied_bound(Pdr::new(model, measure, proved, deadline)?, ceiling(model, measure))
}

/// The bound that relations between the design's numbers imply, if that is one less than its slots.
/// No arbiter has a lower one, since all slots may ask at once.
fn related_bound(
    model: &Model,
    measure: TermId,
    proved: &[Invariant],
    deadline: Instant,
) -> Option<u64> {
    let slots = model.slots()?;
    let bound = |case: &Model| {
        let pdr = Pdr::new(case, measure, proved, deadline)?
            .with_relations(case, measure, proved, slots)?;
        implied_bound(pdr, ceiling(model, measure).min(slots as u64))
    };
    // The last slot is the likeliest to starve, so it is tried first and alone.
    let mut cases: Vec<_> = model.cases(measure).collect();
    let last = bound(&cases.pop()?)?;
    cases.par_iter().map(bound).try_reduce(|| last, |a, b| Some(a.max(b)))
}

/// The least bound below `ceiling` that what `pdr` knows implies.
fn implied_bound(mut pdr: Pdr, ceiling: u64) -> Option<u64> {
    let (mut low, mut high) = (0, ceiling);
    while low < high {
        match low.midpoint(high) {
            limit if pdr.is_known_to_keep(limit) => high = limit,
            limit => low = limit + 1,
        }
    }
    (high < ceiling).then_some(high)
}

fn least_bound(
    model: &Model,
    measure: TermId,
    proved: &[Invariant],
    deadline: Instant,
) -> Option<u64> {
    let mut limit = 0;
    for case in model.cases(measure) {
        let mut pdr = Pdr::new(&case, measure, proved, deadline)?;
        while let Answer::Within { .. } = pdr.ever_passes(limit)? {
            limit = Some(limit + 1).filter(|&it| it < ceiling(model, measure))?;
        }
    }
    Some(limit)
}
