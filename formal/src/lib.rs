//! Proofs for designs built with `warpwright-hdl`.

mod bounded;
mod induction;
mod lasso;
mod model;
mod mutate;
mod prove;
mod sat;
mod trace;
mod verdict;
mod walk;
mod witness;

use std::time::Instant;

pub use mutate::{Fate, Mutant, MutationOptions, mutate};
pub use prove::{Options, prove};
pub use verdict::{Finding, Kind, Verdict};
pub use witness::Witness;

/// The moment when one of `parts` equal parts of the time until `deadline` is used up.
fn share(deadline: Instant, parts: u32) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) / parts
}
