//! The 32 lanes of a warp: registers, memory contents and what each instruction computes.
//!
//! Nothing here decides which warp or path runs, or how long anything takes.

mod access;
mod atomic;
mod collective;
mod convert;
mod execute;
mod float;
mod global;
mod integer;
mod local;
mod memory;
mod registers;
mod rounding;
mod state;
#[cfg(test)]
pub mod tests;

pub use crate::ptx::op::AccessKind;
pub use access::Access;
pub use collective::members;
pub use execute::{Context, Fault, execute};
pub use global::{CONTEXT_SHIFT, GlobalMemory, window};
pub use registers::{LANES, lanes_of};
pub use state::{Block, Launch, Warp};
