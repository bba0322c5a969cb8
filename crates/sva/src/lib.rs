//! SystemVerilog assertions: files of them that are bound to units, and the meaning of each operator.
//!
//! A file is preprocessed, parsed, and elaborated once for each unit that it is bound to. Each
//! concurrent property becomes an [automaton](temporal), which is also how the assertions inside a
//! user's policy or unit reach Yosys.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

mod claims;
mod elaborate;
mod files;
mod parse;
mod preprocess;
mod syntax;
pub mod temporal;
#[cfg(test)]
mod tests;
pub mod token;

pub use claims::{Assumptions, Fairness};
pub use files::PropertyFiles;
pub use parse::Cursor;
pub use syntax::{Check, CheckKind, Item};

type Result<T> = std::result::Result<T, warpwright_io::InputError>;

/// The most levels of any construct inside another, such as the terms of one sum.
const MAX_NESTING: usize = 2000;
