//! Greedy, then oldest.

use warpwright_hdl::*;

use super::{Policy, Warps};
use crate::age::AgeMatrix;

/// Greedy, then oldest: the warp last taken while it requests, else the requester launched first.
/// A launch into the last slot ends the greed. It can starve a warp by design, which the prover
/// shows with a trace.
pub struct Gto;

impl Policy for Gto {
    fn name(&self) -> &str {
        "gto"
    }

    fn build(&self, m: &Scope, &Warps { request, launch, accept, .. }: &Warps) -> Bits {
        let n = request.width();
        let age = AgeMatrix::new(m, n);
        let last = m.reg("last", n);

        let greedy = m.name("greedy", (request & last).any());
        let grant = mux(greedy, last, age.oldest_of(*request));
        let taken = accept & request.any();
        when(taken, || last.next(grant)).otherwise(|| last.clear(launch));

        // The same policy without the matrix, for two slots that the solver picks.
        let (a, b) = (m.any_index("a", n), m.any_index("b", n));
        let a_was_last = m.flag("a_was_last", false);
        when(accept & grant.any(), || a_was_last.next(grant.bit_at(a)))
            .else_when(launch.bit_at(a), || a_was_last.next(false));
        let a_first = age.follow(m, *launch, a, b);

        m.lemma("last_is_the_warp_last_taken")
            .holds(last.is_onehot0() & last.bit_at(a).eq(a_was_last));
        m.assert("stays_greedy").given(a_was_last & request.bit_at(a)).holds(grant.bit_at(a));
        m.assert("otherwise_the_older_wins")
            .given(a_first & request.bit_at(a) & !last.bit_at(b))
            .holds(!grant.bit_at(b));
        // For whoever reads the trace of a starving warp.
        let passed_over = m.reg("a_passed_over", Shape::number(16));
        when(accept & request.bit_at(a), || {
            passed_over.next(mux(grant.bit_at(a), 0, passed_over + 1))
        });
        m.assert("serves_every_requester")
            .given(accept & request.bit_at(a))
            .holds_eventually(accept & grant.bit_at(a) | !request.bit_at(a));
        m.cover("greed_beats_age", greedy & grant.ne(age.oldest_of(*request)));

        age.update(*launch);
        grant
    }
}
