//! Simulation: two engines that agree on every signal, under one scheduler.
//!
//! The top module and each remote instance is a [`Domain`] with its own cycle count. Within a
//! domain only the registered instances whose state or inputs changed are stepped. When none
//! changed, time skips to the next timer expiry or link delivery.

mod assemble;
mod domain;
mod follow;
mod jit;
mod reference;
mod simulator;
pub(crate) mod value;

pub use domain::{Domain, Failure, Slot};
pub use simulator::{Engine, Options, Simulator};

use crate::Shape;

/// The cycle of an event that never comes.
pub const NEVER: u64 = u64::MAX;

/// A named signal that a simulation records.
#[derive(Clone, Debug)]
pub struct Traced {
    /// The instance names from the top down, joined by dots.
    pub scope: String,
    /// The signal's name within `scope`.
    pub name: String,
    pub(crate) shape: Shape,
    pub(crate) role: crate::netlist::Role,
    /// `None` unless the signal is a port.
    pub(crate) direction: Option<Direction>,
    /// Only properties read the signal.
    pub(crate) is_formal: bool,
    /// Where the signal's words start among the words of all traced signals.
    pub(crate) first_word: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    Input,
    Output,
}

impl Traced {
    pub(crate) fn is_verdict(&self) -> bool {
        matches!(self.role, crate::netlist::Role::Verdict { .. })
    }

    /// The cycles by which the signal's values come late.
    pub(crate) fn lag(&self) -> u64 {
        if let crate::netlist::Role::Verdict { lag } = self.role { lag } else { 0 }
    }

    /// The signal's scope in a waveform. Signals that only properties read go under `formal`.
    pub(crate) fn wave_scope(&self) -> String {
        if self.is_formal { format!("{}.formal", self.scope) } else { self.scope.clone() }
    }

    pub(crate) fn words(&self) -> std::ops::Range<usize> {
        self.first_word..self.first_word + crate::flat::words_for(self.shape.width)
    }
}

/// One word of a traced signal takes a new value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub cycle: u64,
    pub word: usize,
    pub value: u64,
}
