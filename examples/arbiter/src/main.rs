//! An arbiter of one's own, with every command of `warpwright`:
//! `cargo run --release -- compare --arbiter gto --arbiter same_block`

use warpwright::hdl::*;
use warpwright::{AgeMatrix, Policy, Warps};

/// Stays with one block while any of its warps can issue, so that they reach its barriers together.
/// Otherwise, and within that block, the oldest goes first.
struct SameBlock;

impl Policy for SameBlock {
    fn name(&self) -> &str {
        "same_block"
    }

    fn build(&self, m: &Scope, warps: &Warps) -> Bits {
        let blocks: Vec<Bits> = (0..warps.slots()).map(|warp| warps.block_of(warp)).collect();
        let current = m.reg("current", Shape::number(5));
        let age = AgeMatrix::new(m, warps.slots());

        let in_current = Bits::from_fn(warps.slots(), |warp| blocks[warp].eq(current));
        let favoured = m.name("favoured", warps.request & in_current);
        let grant = age.oldest_of(mux(favoured.any(), favoured, warps.request));

        age.update(warps.launch);
        when(warps.accept & grant.any(), || current.next(select(grant, blocks)));

        // `prove` checks this beside the contract that every arbiter has.
        m.assert("stays_with_its_block").given(favoured.any()).holds(grant.within(in_current));
        grant
    }
}

fn main() -> std::process::ExitCode {
    warpwright::main_with(&[&SameBlock])
}
