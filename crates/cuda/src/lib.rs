//! Stands in for CUDA's runtime and driver, so that unmodified programs run on a simulated GPU.
//!
//! Small libraries with CUDA's names are preloaded into each program (`shim/`). They pass every call
//! to this crate, which checks it as CUDA would and makes calls of a [`Machine`]. Simulated time
//! stands still while a program is in its own code, and calls are served in a fixed order, so a run
//! does not depend on how fast the host is.

// It relies on `/proc`, and on where Linux puts a program in a 47-bit address space.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

mod api;
mod error;
mod image;
mod launcher;
mod link;
mod machine;
mod server;
mod tasks;

pub use launcher::Program;
pub use machine::{
    Buffer, Copy, HOST_ADDRESS_BITS, Kernel, Machine, MachineCall, Node, Variable, Wake, Work,
};
pub use server::{Ending, Finished, run};
