//! Proofs for designs built with `warpwright-hdl`, with no outside program.
//!
//! [`prove`] decides a design's properties, [`mutate`] measures how many injected faults they
//! catch, and [`aiger`] hands them to another prover.
//!
//! ```
//! use warpwright_formal::{Options, Verdict, prove};
//! use warpwright_hdl::*;
//!
//! #[derive(PartialEq)]
//! struct Counter;
//!
//! impl Module for Counter {
//!     type Ports = ();
//!
//!     fn build(&self, m: &Scope) {
//!         let count = m.reg("count", 3);
//!         when(m.input("enable", 1), || count.next(count.inc_mod(5)));
//!         m.assert("stays_below_five").holds(count.lt(5));
//!         m.assert("stays_below_four").holds(count.lt(4));
//!     }
//! }
//!
//! let (design, ()) = Design::build("counter", Counter).unwrap();
//! let findings = prove(&design, &Options::default());
//! assert_eq!(findings[0].verdict, Verdict::Proved { k: 1 });
//! assert_eq!(findings[1].verdict, Verdict::Refuted { cycle: 4 });
//! ```

mod aiger;
mod bounded;
mod circuit;
mod compose;
mod expansion;
mod fingerprint;
mod frames;
mod guess;
mod induction;
mod isolation;
mod lasso;
mod long_run;
mod model;
mod mutate;
mod pdr;
mod prove;
mod random_runs;
mod ranking;
mod recurrence;
mod relations;
mod sat;
mod trace;
mod verdict;
mod wait;
mod walk;
mod witness;

use std::time::Instant;

pub use aiger::{TooLarge, aiger, aiger_of_composition};
pub use fingerprint::fingerprint;
#[doc(hidden)]
pub use isolation::first_crossing;
pub use mutate::{Broken, Fate, Mutant, MutationOptions, mutate, share_killed, try_mutate};
pub use prove::{Options, prove};
pub use random_runs::{RandomRuns, random_runs};
pub use verdict::{Assumption, Finding, Keeper, Kind, Verdict};
pub use witness::Witness;

/// The moment when one of `parts` equal parts of the time until `deadline` is used up.
fn share(deadline: Instant, parts: u32) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) / parts
}
