//! Telling a warp that spins from one in a long loop.
//!
//! While shared and global memory do not change, a warp's future depends only on its paths, its local
//! memory, and the registers that reach a branch, an address or a stored value. If those are exactly
//! as they were some instructions ago, it repeats them for ever. A finite loop never gets there,
//! and a counter that only counts the spins does not hide them.

use super::paths::Strand;
use crate::lanes::{Warp, lanes_of};
use crate::ptx::{Flow, Kernel, Program};

/// The longest loop that is recognised, in instructions issued.
const MAX_PERIOD: usize = 8192;
const FIRST_PERIOD: usize = 16;

/// What is known about one warp since memory last changed.
#[derive(Default)]
pub struct Watch {
    /// Its state when `trace` began.
    paths: Vec<Strand>,
    warp: Warp,
    /// The pc and lanes of each instruction since.
    trace: Vec<(u32, u32)>,
    /// The trace starts again at this length, which doubles, as in Brent's cycle search.
    period: usize,
    /// By entry: the lanes that mattered when the trace was last looked at.
    relevant: Vec<u32>,
    spins: bool,
}

impl Watch {
    /// The addresses of the loop that the warp can never leave.
    pub fn endless_loop(&self) -> Option<impl Iterator<Item = u32> + Clone> {
        self.spins.then(|| self.trace.iter().map(|&(pc, _)| pc))
    }

    /// The warp is about to run the first of `paths`. Its registers are `settled` unless a load has
    /// yet to fill one.
    pub fn issued(
        &mut self,
        paths: Vec<Strand>,
        is_pair: bool,
        warp: &Warp,
        settled: bool,
        kernel: &Kernel,
        program: &Program,
    ) {
        if self.spins {
            return;
        }
        let Strand { pc, lanes, .. } = paths[0];
        if self.trace.len() >= self.period {
            self.period = (self.period.max(2 * self.trace.len())).clamp(FIRST_PERIOD, MAX_PERIOD);
            self.trace.clear();
        }
        if self.trace.is_empty() {
            if !settled {
                return;
            }
            self.paths = paths;
            self.warp.clone_from(warp);
            self.relevant.clear();
        } else if settled && paths == self.paths && self.is_as_it_was(warp) {
            match relevant_lanes(&self.trace, kernel, program) {
                Some(relevant) => self.relevant = relevant,
                None => return self.trace.clear(),
            }
            if self.is_as_it_was(warp) {
                self.spins = true;
                return;
            }
        }
        self.trace.extend((pc..=pc + u32::from(is_pair)).map(|pc| (pc, lanes)));
    }

    fn is_as_it_was(&self, warp: &Warp) -> bool {
        let mut relevant = (0..).zip(&self.relevant).filter(|&(_, &lanes)| lanes != 0);
        relevant.all(|(entry, &lanes)| {
            let ((values, bits), (old_values, old_bits)) =
                (warp.register(entry), self.warp.register(entry));
            (bits ^ old_bits) & lanes == 0
                && lanes_of(lanes).all(|lane| values[lane] == old_values[lane])
        }) && warp.has_stacks_of(&self.warp)
    }
}

/// By entry, the lanes whose values at the start of `trace` steer it, now or in a later round.
/// `None` if the clock does.
fn relevant_lanes(trace: &[(u32, u32)], kernel: &Kernel, program: &Program) -> Option<Vec<u32>> {
    let mut at_start = vec![0; kernel.registers];
    loop {
        let mut needed = at_start.clone();
        for &(pc, lanes) in trace.iter().rev() {
            let instruction = &program.instructions[pc as usize];
            let is_memory = instruction.uses_memory_port();
            let mut matters =
                is_memory || instruction.flow != Flow::Next || instruction.has_effect();
            for &entry in &instruction.writes {
                matters |= needed[usize::from(entry)] & lanes != 0;
                needed[usize::from(entry)] &=
                    if instruction.is_guarded() { u32::MAX } else { !lanes };
            }
            if matters && instruction.reads_clock() {
                return None;
            }
            for &entry in instruction.reads.iter().filter(|_| matters) {
                needed[usize::from(entry)] |= lanes;
            }
        }
        if needed.iter().zip(&at_start).all(|(needed, known)| needed & !known == 0) {
            return Some(at_start);
        }
        at_start.iter_mut().zip(needed).for_each(|(known, needed)| *known |= needed);
    }
}
