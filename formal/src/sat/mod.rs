//! From terms over time to questions for a SAT solver.

mod arithmetic;
mod gates;
mod memory;
mod solver;
mod unrolling;
pub mod words;

pub use gates::{Gate, Gates, Lit};
pub use solver::{OutOfTime, Solver};
pub use unrolling::{Start, Unrolling};
pub use words::Word;
