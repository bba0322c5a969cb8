//! Loose round robin.

use warpwright_hdl::*;

use super::{Policy, Warps};
use crate::spec::{Circle, exact_sum};

/// Loose round robin: the first requester after the slot last taken, in a circle, from slot 0.
/// A requester waits for at most N - 1 grants. Warps advance together, so they also tend to reach
/// their long stalls together.
pub struct Lrr;

impl Policy for Lrr {
    fn name(&self) -> &str {
        "lrr"
    }

    fn build(&self, m: &Scope, &Warps { request, accept, .. }: &Warps) -> Bits {
        let n = request.width();
        let last = m.reg("last", n);
        let grant = request.next_after(last);
        let taken = accept & request.any();
        when(taken, || last.next(grant));

        let (circle, warp) = (Circle::new(m, "warp", *last), m.any_index("warp", n));
        when(accept & grant.any(), || circle.serve(grant.lowest_index()));
        let passed_over = m.reg("passed_over", Shape::up_to(n));
        when(!request.bit_at(warp) | taken & grant.bit_at(warp), || passed_over.next(0))
            .else_when(taken, || passed_over.next(passed_over + 1));
        m.lemma("each_grant_brings_a_warp_nearer")
            .holds(exact_sum([*passed_over, circle.before(warp)]).lt(n));
        m.assert("takes_turns_in_a_circle")
            .given(request.bit_at(warp))
            .holds(circle.is_fair(grant.lowest_index(), warp));
        m.assert("waits_for_fewer_grants_than_there_are_slots").holds(passed_over.lt(n));
        m.cover("wraps_around", taken & grant.le(last));

        grant
    }
}
