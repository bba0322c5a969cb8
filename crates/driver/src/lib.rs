//! The driver of a simulated GPU: what a real driver decides in software.
//!
//! It divides the chip among processes, loads kernels, and turns host threads' calls into commands
//! that say what they wait for. It multiplexes streams onto the hardware's stream slots, and
//! processes onto its contexts. Calls may be added at any time during a run.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

pub mod attributes;
mod binding;
mod call;
mod cluster;
mod device_runtime;
mod drain;
mod driver;
mod event;
mod functional;
mod graph;
mod job;
mod launch;
mod mig;
mod modules;
mod monitor;
mod placement;
mod process;
mod registers;
mod sharing;
mod stream_monitor;
mod streams;
mod termination;
mod thread;
mod waits;

pub use call::{Action, Call, Task, Until};
pub use cluster::most_resident_clusters;
pub use device_runtime::FIRST_CHILD;
pub use driver::{Driver, Status};
pub use event::Event;
pub use graph::{Graph, GraphSpec, NodeSpec, expected_cycles, topological_order};
pub use job::{CopySpec, copy, fixed_function};
pub use launch::{LaunchSpec, Target};
pub use modules::Modules;
pub use placement::{Unplaced, place};
pub use process::{MAX_WEIGHT, Mig, Process, StreamSpec};
pub use registers::{DEFAULT_REGISTERS, bounded_registers};
pub use sharing::{Instance, Sharing, StreamInfo};
pub use stream_monitor::{Stage, StreamChange, StreamState};
pub use streams::StreamId;
pub use termination::{Failures, Reset, Stop};
pub use waits::{Reason, Wait, Waits};
