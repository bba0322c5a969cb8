//! Occupancy as one of a launch's three figures varies.

use serde::Serialize;

use super::Occupancy;
use crate::chip::Chip;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Block,
    Registers,
    Shared,
}

impl Axis {
    pub fn in_words(self) -> &'static str {
        ["threads in a block", "registers a thread", "shared bytes a block"][self as usize]
    }
}

/// The values from one to another, inclusive, that have one answer.
#[derive(Serialize)]
pub struct Step {
    pub from: u64,
    pub to: u64,
    #[serde(flatten)]
    pub answer: Occupancy,
}

#[derive(Serialize)]
pub struct Curve {
    pub axis: Axis,
    pub given: u64,
    pub steps: Vec<Step>,
}

impl Curve {
    /// Over all that the chip allows, with the other two figures as given.
    pub fn of(chip: &Chip, axis: Axis, threads: u32, registers: u32, shared: u64) -> Self {
        let (given, values) = match axis {
            Axis::Block => (threads.into(), 1..=chip.threads_per_block),
            Axis::Registers => (registers.into(), 1..=chip.registers_per_thread),
            Axis::Shared => (shared, 0..=chip.shared_per_block),
        };
        let at = |value: u32| Occupancy {
            never_fits: None,
            ..match axis {
                Axis::Block => Occupancy::of(chip, value, registers, shared),
                Axis::Registers => Occupancy::of(chip, threads, value, shared),
                Axis::Shared => Occupancy::of(chip, threads, registers, value.into()),
            }
        };
        let mut steps = Vec::<Step>::new();
        for (value, answer) in values.map(|value| (value.into(), at(value))) {
            match steps.last_mut() {
                Some(step) if step.answer == answer => step.to = value,
                _ => steps.push(Step { from: value, to: value, answer }),
            }
        }
        Self { axis, given, steps }
    }
}
