//! The first cycle in which two simulations differ in a traced signal.

use std::collections::VecDeque;

use super::text::show;
use crate::sim::{Change, Simulator, Traced};

/// Compares two simulations that trace the same signals.
#[derive(Default)]
pub struct Lockstep {
    /// By simulation: the changes that have yet to be compared, and the value of each traced word.
    pending: [VecDeque<Change>; 2],
    values: [Vec<u64>; 2],
}

/// Where two simulations part.
#[non_exhaustive]
pub struct Divergence {
    /// The first cycle in which they differ.
    pub cycle: u64,
    /// The signals that differ in that cycle, each with its two values.
    pub signals: Vec<(Traced, [String; 2])>,
}

impl Lockstep {
    /// Compares the cycles before `now`, which both simulations must have reached.
    pub fn compare(&mut self, simulators: [&mut Simulator; 2], now: u64) -> Option<Divergence> {
        let mut run = 0;
        let [traced, _] = simulators.map(|simulator| {
            self.pending[run].extend(simulator.take_changes());
            let simulator: &Simulator = simulator;
            self.values[run].resize(simulator.traced().last().map_or(0, |it| it.words().end), 0);
            run += 1;
            simulator.traced()
        });
        loop {
            let next = self.pending.iter().filter_map(|it| Some(it.front()?.cycle)).min();
            let (cycle, mut changed) = (next.filter(|&it| it < now)?, Vec::new());
            for (pending, values) in self.pending.iter_mut().zip(&mut self.values) {
                while let Some(change) = pending.pop_front_if(|it| it.cycle == cycle) {
                    values[change.word] = change.value;
                    changed.push(change.word);
                }
            }
            if changed.iter().any(|&word| self.values[0][word] != self.values[1][word]) {
                let shown =
                    |it: &Traced| self.values.each_ref().map(|all| show(it, &all[it.words()]));
                let signals = traced.iter().map(|it| (it.clone(), shown(it)));
                let signals = signals.filter(|(_, [first, second])| first != second).collect();
                return Some(Divergence { cycle, signals });
            }
        }
    }
}
