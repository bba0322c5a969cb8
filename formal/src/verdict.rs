//! What the prover says of a property.

use std::fmt;
use std::panic::Location;

use warpwright_hdl::system::{Property, PropertyKind};

use crate::Witness;

/// The outcome for one property. Only verdicts whose [name](Self::name) is `proved` hold for every
/// run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The property holds in every cycle of every legal run, and applies in some.
    Proved {
        /// The depth of the induction.
        k: usize,
    },
    /// As `Proved`, by an invariant that the prover derived.
    Derived {
        /// The number of clauses in the invariant.
        clauses: usize,
    },
    /// A liveness property holds: in every legal run, the wait is bounded.
    Waits {
        /// The upper bound on the property's `measured_by` count.
        at_most: u64,
    },
    /// A liveness property holds: no loop of states waits for ever.
    Ranked {
        /// The levels of the lexicographic ranking that shows it.
        levels: usize,
    },
    /// The property holds in the first cycles, and nothing is known of later ones.
    Bounded {
        /// The number of cycles checked after reset.
        cycles: usize,
    },
    /// The property fails. The simulator confirms the failure, unless it is `only_in_proofs`.
    Refuted {
        /// The cycle of the witness in which the property fails.
        cycle: usize,
    },
    /// The property never applies, or the assumptions contradict each other.
    Vacuous,
    /// The cover is reached.
    Covered {
        /// The cycle of the witness in which the cover is reached.
        cycle: usize,
    },
    /// The cover is never reached.
    Unreachable,
    /// A liveness property fails: the wait never ends.
    Starves {
        /// The witness's inputs repeat from this cycle on.
        loops_from: usize,
    },
    /// No other verdict was established.
    Unknown {
        /// Why the prover could not decide.
        why: &'static str,
    },
}

impl Verdict {
    /// The verdict in the design's own cycles, for a property that sees them `lag` cycles late.
    pub(crate) fn earlier_by(mut self, lag: usize) -> Self {
        if let Self::Bounded { cycles: cycle } | Self::Refuted { cycle } | Self::Covered { cycle } =
            &mut self
        {
            *cycle = cycle.saturating_sub(lag);
        }
        self
    }

    /// One word, such as `proved`. `Display` gives the details instead.
    pub fn name(self) -> &'static str {
        match self {
            Self::Proved { .. }
            | Self::Derived { .. }
            | Self::Waits { .. }
            | Self::Ranked { .. } => "proved",
            Self::Bounded { .. } => "bounded",
            Self::Refuted { .. } => "refuted",
            Self::Vacuous => "vacuous",
            Self::Covered { .. } => "covered",
            Self::Unreachable => "unreachable",
            Self::Starves { .. } => "starves",
            Self::Unknown { .. } => "unknown",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Proved { k } => write!(f, "by {k}-induction"),
            Self::Derived { clauses } => write!(f, "by a derived invariant of {clauses} clauses"),
            Self::Waits { at_most } => write!(f, "the wait is at most {at_most} cycles"),
            Self::Ranked { levels } => write!(f, "by a ranking of {levels} levels"),
            Self::Bounded { cycles } => write!(f, "for the first {cycles} cycles only"),
            Self::Refuted { cycle } | Self::Covered { cycle } => write!(f, "in cycle {cycle}"),
            Self::Vacuous => write!(f, "no legal run makes it apply"),
            Self::Unreachable => write!(f, "no legal run reaches it"),
            Self::Starves { loops_from } => write!(f, "for ever, from cycle {loops_from}"),
            Self::Unknown { why } => write!(f, "{why}"),
        }
    }
}

/// How a property was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// An assertion.
    Assert,
    /// A constraint on an instance's inputs, which its environment must meet.
    Require,
    /// A helper invariant that the proofs of assertions rely on.
    Lemma,
    /// A cover property: something that some run must reach.
    Cover,
}

impl Kind {
    pub(crate) fn of(kind: PropertyKind) -> Self {
        match kind {
            PropertyKind::Assert | PropertyKind::Eventually => Self::Assert,
            PropertyKind::Require | PropertyKind::ModelRequire | PropertyKind::Restrict => {
                Self::Require
            }
            PropertyKind::Lemma => Self::Lemma,
            PropertyKind::Cover => Self::Cover,
        }
    }
}

/// Who must keep an assumption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keeper {
    /// The module around the design: it is a `require`.
    Parent,
    /// The software behind the model inputs: it is a `model_require`.
    Models,
    /// Whoever has bound an `assume` to the design.
    User,
}

/// Something that a verdict takes for granted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assumption {
    /// The assumption's path below the top module.
    pub name: String,
    /// The assumption's `file:line`.
    pub place: String,
    /// Who must keep it.
    pub keeper: Keeper,
    /// A checked run evaluates it.
    pub is_simulated: bool,
}

impl Assumption {
    pub(crate) fn of(property: &Property) -> Self {
        let keeper = match property.kind {
            _ if property.bound.is_some() => Keeper::User,
            PropertyKind::Require => Keeper::Parent,
            _ => Keeper::Models,
        };
        Self {
            name: property.name.clone(),
            place: property.place.clone(),
            keeper,
            is_simulated: property.simulated,
        }
    }
}

/// One property and its verdict.
#[derive(Clone)]
#[non_exhaustive]
pub struct Finding {
    /// The property's path below the top module.
    pub name: String,
    /// How the property was declared.
    pub kind: Kind,
    /// Where the property was declared in Rust.
    pub source: &'static Location<'static>,
    /// The property's `file:line`: in the user's own file if it was imported, otherwise `source`.
    pub place: String,
    /// What the prover established.
    pub verdict: Verdict,
    /// For a bounded verdict: the names of the restrictions that the check assumed.
    pub restrictions: Vec<String>,
    /// What the verdict takes for granted.
    pub assumptions: Vec<Assumption>,
    /// For a bounded verdict: whether a run was found in which the property applies within the bound.
    pub applies_within_bound: Option<bool>,
    /// A user has bound the property to the design.
    #[doc(hidden)]
    pub is_bound: bool,
    /// The run that refutes, covers or starves. For a bounded verdict, the step that induction
    /// fails on: it starts in a state that a further lemma should rule out.
    pub witness: Option<Witness>,
}
