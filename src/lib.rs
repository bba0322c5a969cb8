//! Runs CUDA kernels on a GPU's scheduling hierarchy, described as register-transfer hardware.
//!
//! The hardware is in `warpwright-rtl`. This crate has the files, the reports and the command, and
//! the API through which a Rust program uses the driver.
//!
//! Build a [`Workload`] with CUDA-style calls, or read one from a file, and then run it:
//!
//! ```
//! use std::time::Duration;
//! use warpwright::{Launch, Transfer, Workload};
//!
//! let mut gpu = Workload::new();
//! gpu.set_chip("a100");
//! let input = gpu.malloc_host("input", &[7_u32; 1024])?;
//! let on_device = gpu.malloc("on_device", &[0_u32; 1024])?;
//! let (copies, kernels) = (gpu.stream("copies")?, gpu.stream("kernels")?);
//! let (copied, done) = (gpu.event("copied"), gpu.event("done"));
//!
//! let mut host = gpu.thread(0);
//! host.copy(copies, Transfer::new(on_device, input))?;
//! host.record(copies, copied)?;
//! host.wait(kernels, copied)?;
//! host.launch(kernels, Launch::new("filter", 216, 1024).timed(Duration::from_millis(2)))?;
//! host.record(kernels, done)?;
//!
//! let results = gpu.run()?;
//! assert_eq!(results.read::<u32>(on_device)?, [7; 1024]);
//! assert_eq!(results.elapsed(copied, done).unwrap().as_millis(), 2);
//! println!("{results}");
//! # Ok::<(), warpwright::Error>(())
//! ```
//!
//! A program that decides its next call from a result uses a running [`Gpu`] instead.

mod cli;
mod compare;
mod demos;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod exec;
mod fuzz;
mod gpu;
mod html;
mod plan;
mod report;
mod results;
mod run;
pub mod testing;
mod workload;

pub use cli::{main, main_with, main_with_policies};
pub use gpu::Gpu;
pub use results::Results;
pub use run::PropertyCoverage;
pub use warpwright_chip::Direction;
pub use warpwright_driver::Process;
pub use warpwright_hdl as hdl;
pub use warpwright_io::{ErrorKind, InputError as Error};
pub use warpwright_rtl::AgeMatrix;
pub use warpwright_rtl::policy::{self, Policy, Warps};
pub use workload::{
    Arg, Buffer, Context, Element, Event, Graph, GraphExec, Job, Launch, Node, Stream, Thread,
    Transfer, Work, Workload,
};
