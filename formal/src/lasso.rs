//! Starvation: a run that comes back to an earlier state with a wait still going on.

use std::time::Instant;

use warpwright_hdl::system::Property;

use crate::bounded::tidy;
use crate::model::Model;
use crate::sat::{Lit, OutOfTime, Start, Unrolling, Word};
use crate::trace::Trace;

pub struct Lasso {
    pub trace: Trace,
    /// The cycles from this one on can be repeated for ever.
    pub loops_from: usize,
}

/// Looks within `cycles` for a loop in which the property applies and never holds.
pub fn find(
    model: &Model,
    property: &Property,
    cycles: usize,
    deadline: Instant,
) -> Result<Option<Lasso>, OutOfTime> {
    let mut unrolling = Unrolling::new(model, Start::Reset, [property.trigger, property.holds]);
    // For each cycle: its state, whether the property has applied since, and whether it has held.
    let mut since: Vec<(Word, Lit, Lit)> = Vec::new();
    for cycle in 0..cycles {
        since.push((unrolling.state(), Lit::FALSE, Lit::FALSE));
        unrolling.add_cycle();
        let [applies, holds] = [property.trigger, property.holds].map(|t| unrolling.bit(t, cycle));
        let now = unrolling.state();
        for (loops_from, (then, applied, held)) in since.iter_mut().enumerate().rev() {
            let gates = &mut unrolling.solver.gates;
            (*applied, *held) = (gates.or(*applied, applies), gates.or(*held, holds));
            let is_back = gates.equal(then, &now);
            let starves = gates.all([is_back, *applied, !*held]);
            if unrolling.solve(&[starves], deadline)? {
                let trace = tidy(model, &mut unrolling, starves, deadline);
                return Ok(Some(Lasso { trace, loops_from }));
            }
        }
    }
    Ok(None)
}
