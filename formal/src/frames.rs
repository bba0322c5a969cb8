//! Some cycles of a circuit as gates, one after another.

use crate::circuit::Circuit;
use crate::sat::{Gate, Gates, Lit, Word};

pub struct Frames {
    pub gates: Gates,
    /// By cycle, then by gate of the circuit.
    copies: Vec<Vec<Lit>>,
}

impl Frames {
    pub fn new(circuit: &Circuit, cycles: usize, starts_at_reset: bool) -> Self {
        let mut frames = Self { gates: Gates::default(), copies: Vec::new() };
        for cycle in 0..cycles {
            let mut copy = vec![None; circuit.gates.list.len()];
            for ((latch, _), &next) in circuit.latches.iter().zip(&circuit.next) {
                copy[latch.gate()] = match cycle.checked_sub(1) {
                    Some(before) => Some(frames.at(next, before)),
                    None => starts_at_reset.then_some(Lit::FALSE),
                };
            }
            let (gates, mut made) = (&mut frames.gates, Vec::<Lit>::new());
            for (gate, latch) in circuit.gates.list.iter().zip(copy) {
                let of = |lit: Lit| made[lit.gate()].inverted_if(lit.is_inverted());
                made.push(match *gate {
                    Gate::False => Lit::FALSE,
                    Gate::Free => latch.unwrap_or_else(|| gates.free()),
                    Gate::And([a, b]) => gates.and(of(a), of(b)),
                    Gate::Xor([a, b]) => gates.xor(of(a), of(b)),
                    Gate::Mux([c, a, b]) => gates.mux(of(c), of(a), of(b)),
                });
            }
            frames.copies.push(made);
        }
        frames
    }

    /// The circuit's `lit` in `cycle`.
    pub fn at(&self, lit: Lit, cycle: usize) -> Lit {
        self.copies[cycle][lit.gate()].inverted_if(lit.is_inverted())
    }

    pub fn word_at(&self, word: &[Lit], cycle: usize) -> Word {
        word.iter().map(|&lit| self.at(lit, cycle)).collect()
    }
}
