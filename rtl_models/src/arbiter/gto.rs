//! Greedy, then oldest.

use warpwright_hdl::*;

use super::{Policy, Warps};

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
        let swapped = m.flag("swapped", false);
        let a_first = swapped ^ a.lt(b);
        when(launch.bit_at(a), || swapped.next(a.lt(b)))
            .else_when(launch.bit_at(b), || swapped.next(a.ge(b)));

        let just_these = a.to_onehot(n) | b.to_onehot(n);
        m.lemma("last_is_the_warp_last_taken")
            .holds(last.is_onehot0() & last.bit_at(a).eq(a_was_last));
        m.lemma("age_is_launch_order").holds(mux(
            a.eq(b),
            !a_first,
            age.oldest_of(just_these).bit_at(a).eq(a_first),
        ));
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

/// Launch order as n(n-1)/2 flip-flops. A plain struct: it adds no level of hierarchy.
struct AgeMatrix {
    /// Row `j - 1` has a bit for each slot below `j`, set if that slot is younger than `j`.
    rows: Vec<Reg>,
}

impl AgeMatrix {
    fn new(m: &Scope, n: usize) -> Self {
        let age = Self { rows: (1..n).map(|j| m.reg(format!("younger_than_{j}"), j)).collect() };

        // The order is total if, whenever i is younger than j, so is every lower slot that is
        // younger than i, and the other way round.
        let pairs = (2..n).flat_map(|j| (1..j).map(move |i| (i, j)));
        let transitive = |(i, j): (usize, usize)| {
            let (of_i, of_j) = (*age.rows[i - 1], age.rows[j - 1].slice(0, i));
            mux(age.rows[j - 1].bit(i), of_i.within(of_j), of_j.within(of_i))
        };
        m.lemma("age_is_a_total_order").holds(all(pairs.map(transitive)));
        age
    }

    /// A launched slot becomes the youngest.
    fn update(&self, launch: Bits) {
        when(launch.any(), || {
            for (j, row) in (1..).zip(&self.rows) {
                row.next(mux(launch.bit(j), 0, *row | launch.slice(0, j)));
            }
        });
    }

    fn oldest_of(&self, set: Bits) -> Bits {
        let n = set.width();
        let beaten_by_row = |(j, row): (usize, &Reg)| {
            let loses = (set.slice(0, j) & !*row).any();
            concat([mux(set.bit(j), *row, 0), loses]).resize(n)
        };
        set & !any((1..).zip(&self.rows).map(beaten_by_row)).resize(n)
    }
}
