//! A unit's statements as the properties of its netlist.

use rustc_hash::FxHashSet;
use warpwright_hdl::bind::BoundUnit;
use warpwright_hdl::{Bit, Bits, Scope, all, any, mux, when};

use crate::CheckKind;
use crate::temporal::{Gates, Liveness, Verdict};

/// A wait is proved to end by a bound on it, of up to this many bits.
const WAIT_BITS: usize = 8;

pub struct Statement {
    pub kind: CheckKind,
    /// The instances and blocks around it, each followed by a dot.
    pub path: String,
    pub label: String,
    pub place: String,
    pub order: usize,
    pub verdict: Verdict<Bit>,
    /// The `(* rank *)` variables beside it.
    pub ranking: Vec<Bits>,
}

/// What a simulation does when an assumption is broken. A prover assumes it either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Assumptions {
    /// The run fails, since the assumption is false of the hardware around the unit.
    Checked,
    /// The unit's statements are off from then on, since its random stimulus knows nothing of them.
    Discarding,
}

/// The liveness assumptions, which liveness assertions rely on.
pub struct Fairness {
    /// Every assumption has been met since this was last set.
    round_ends: Bit,
    /// By assumption: it is met in this cycle.
    are_met: Vec<Bit>,
}

impl Fairness {
    /// `waits` has a bit for each assumption, which may not stay set for ever.
    pub fn new(m: &Scope, prefix: &str, waits: &[Bit]) -> Self {
        let flags: Vec<_> =
            (0..waits.len()).map(|it| m.flag(format!("{prefix}was_met{it}"), false)).collect();
        let is_met: Vec<_> =
            flags.iter().zip(waits).map(|(&was_met, &waits)| was_met | !waits).collect();
        let round_ends = all(is_met.iter().copied());
        flags.iter().zip(is_met).for_each(|(flag, is_met)| flag.next(is_met & !round_ends));
        Self { round_ends, are_met: waits.iter().map(|&it| !it).collect() }
    }

    /// Asserts that `waits` does not stay set for ever. It is set only while the property `applies`.
    pub fn assert_end_of(&self, m: &Scope, name: &str, applies: Bit, waits: Bit, ranking: &[Bits]) {
        let rounds = m.reg(format!("{name}.waited"), warpwright_hdl::Shape::number(WAIT_BITS));
        rounds.next(mux(
            applies & waits,
            mux(self.round_ends & (!rounds).any(), rounds + 1, rounds),
            0,
        ));
        m.assert(name)
            .given(applies & self.round_ends)
            .measured_by(rounds)
            .under_fairness(&self.are_met)
            .ranked_by(ranking)
            .holds_eventually(!waits);
    }
}

/// With `has_free_variables`, an assumption may be about the prover's choices, so no simulation checks it.
pub fn state(
    m: &Scope,
    unit: &mut BoundUnit,
    statements: &[Statement],
    assumptions: Assumptions,
    has_free_variables: bool,
) {
    let assumed = || statements.iter().filter(|it| it.kind == CheckKind::Assume);
    let is_broken = any(assumed().filter_map(|it| it.verdict.fails));
    let is_simulated = assumptions == Assumptions::Checked && !has_free_variables;
    let is_kept = match assumed().next().filter(|_| !is_simulated) {
        Some(_) => {
            let (flag, was_broken) = unit.flag();
            unit.drive(&flag, (was_broken | is_broken) & !unit.reset());
            !(was_broken | is_broken)
        }
        None => Bits::lit(1, 1),
    };
    let fair = || assumed().filter_map(|it| it.verdict.liveness.as_ref());
    let fairness = Fairness::new(m, "fairness.", &Vec::from_iter(fair().map(|it| it.waits)));
    let is_excused = any(fair().map(|it| it.is_unmet));

    let mut taken: FxHashSet<_> = m.names().into_iter().collect();
    for Statement {
        kind,
        path,
        label,
        place,
        ranking,
        verdict: Verdict { applies, fails, liveness },
        ..
    } in statements
    {
        // A name ends in its label, even where a loop repeats that.
        let mut name = |part: &str| {
            let numbered = (2..).map(|it| format!("{path}{it}.{part}{label}"));
            let mut names = [format!("{path}{part}{label}")].into_iter().chain(numbered);
            names.find(|it| taken.insert(it.clone())).expect("numbers do not run out")
        };
        m.written_at(place, || {
            match (kind, *fails) {
                (CheckKind::Assert, Some(fails)) => {
                    m.assert(name("")).given(*applies & is_kept).holds(!fails)
                }
                (CheckKind::Cover, Some(matches)) => {
                    _ = when(is_kept, || m.cover(name(""), matches))
                }
                (CheckKind::Assume, fails) => {
                    let claim = m.model_require(name("")).given(*applies);
                    if is_simulated { claim } else { claim.only_in_proofs() }
                        .holds(!fails.unwrap_or(Bits::lit(1, 0)));
                }
                _ => {}
            }
            if let (CheckKind::Assert, Some(Liveness { waits, is_unmet })) = (kind, liveness) {
                let name = name(if fails.is_some() { "eventually." } else { "" });
                fairness.assert_end_of(m, &name, *applies & is_kept, *waits, ranking);
                m.fails_if_it_ends_with(*is_unmet & is_kept & !is_excused);
            }
        });
    }
}
