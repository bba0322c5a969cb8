//! The builder: `Copy` handles into a thread-local arena that becomes the netlist.

mod advice;
pub mod arena;
pub mod bits;
pub mod bundle;
pub mod control;
mod dependence;
pub mod design;
pub mod error;
pub mod logic;
pub mod open_ports;
mod operators;
mod origin;
pub mod property;
pub mod restart;
pub mod scope;
pub mod shape;
pub mod state;
pub mod stream;
pub mod timer;
