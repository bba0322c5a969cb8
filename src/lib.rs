//! Runs CUDA kernels on a GPU's scheduling hierarchy, described as register-transfer hardware.
//!
//! The hardware is in `warpwright-rtl`. This crate is the bench around it, and one run flows one
//! way through it: workload, plan, chip and its models, report.

mod chip;
mod cli;
mod fuzz;
mod hardware;
mod lanes;
mod memory;
mod occupancy;
mod output;
mod plan;
mod proof_size;
mod ptx;
mod report;
mod run;
mod source;
mod time;
mod toml_item;
mod workload;

pub use cli::main;
