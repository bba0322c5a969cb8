//! A GPU that lives through a run: the chip's netlist, with the models behind its ports.
//!
//! A driver loads code, allocates memory and offers commands at any time. The device runs a window
//! of cycles at a time, and reports what happened as [`Event`]s. The models supply values and
//! delays. The netlist picks each queue, command, kernel, engine, context, SM and warp.

#![allow(missing_docs, reason = "only the other crates of Warpwright use it")]

mod command;
mod device;
mod env;
mod event;
mod front_end;
mod hang;
mod instructions;
mod layout;
mod measure;
mod paths;
mod remote;
mod reset;
mod route;
mod runtime;
mod sm;
mod window;
mod wiring;

pub use command::{
    Channel, Command, Grid, HwContext, Job, JobRun, Launch, OpId, Prerequisite, Registers, SmMask,
    Tsg, TsgId, Work,
};
pub use device::{Device, Options};
pub use event::{Event, Fault, GridStall, Observation, Span, StrayLoad, Switch, TimeSlice};
pub use front_end::{FRONT_END_LATENCY, Placement};
pub use hang::{Hang, Waiter};
pub use layout::Layout;
pub use measure::contention::Contention;
pub use measure::history::{History, WarpLogOptions};
pub use measure::lines::InstructionCounters;
pub use measure::perf_counters::{PerfCounters, Stall};
pub use measure::warp_monitor::{Change, Owner, Producer, Supplier, WarpChange, WarpState};
pub use measure::{Measurements, Traced, Transfer};
pub use paths::{Divergence, WarpSplit};
pub use route::{Origin, Pitched, Route};
pub use runtime::{Child, ChildKernel, ChildStage, Runtime};
pub use window::Idle;
