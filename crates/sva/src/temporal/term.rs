//! Sequences and properties in a few operators, and what is left of each after one cycle.

use std::collections::BTreeSet;
use std::rc::Rc;

/// A Boolean expression's number, and the value that it must have.
pub type Literal = (usize, bool);

/// No upper bound on a repetition.
pub const UNBOUNDED: usize = usize::MAX;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sequence {
    /// Matches no cycles at all.
    Empty,
    /// One cycle, in which the literal holds if there is one.
    Cycle(Option<Literal>),
    /// The second starts in the cycle after the first ends.
    Then(Rc<[Self; 2]>),
    /// The second starts in the cycle in which the first ends.
    Fused(Rc<[Self; 2]>),
    /// With no alternatives, nothing matches.
    Any(Rc<BTreeSet<Self>>),
    Intersect(Rc<[Self; 2]>),
    Repeat(Rc<Self>, usize, usize),
    FirstMatch(Rc<Self>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Property {
    /// The sequence matches. Unless it is strong, it may also be on its way for ever.
    Matches {
        sequence: Sequence,
        is_strong: bool,
    },
    /// The property holds from the last cycle of each match.
    Implies(Sequence, Rc<Self>),
    All(Rc<BTreeSet<Self>>),
    /// With no alternatives, the property is false.
    Any(Rc<BTreeSet<Self>>),
}

/// One cycle, as far as it has been looked at.
pub struct Cycle<'a> {
    pub known: &'a [Literal],
    /// A consequent has been evaluated, so the attempt is not vacuous.
    pub applies: bool,
}

/// The error is the number of a Boolean expression whose value is needed.
type Derived<T> = Result<T, usize>;

impl Sequence {
    pub const TRUE: Self = Self::Cycle(None);

    pub fn never() -> Self {
        Self::Any(Rc::default())
    }

    fn is_never(&self) -> bool {
        matches!(self, Self::Any(all) if all.is_empty())
    }

    pub fn then(self, second: Self) -> Self {
        match (self, second) {
            (first, second) if first.is_never() || second.is_never() => Self::never(),
            (Self::Empty, only) | (only, Self::Empty) => only,
            (Self::Then(pair), third) => pair[0].clone().then(pair[1].clone().then(third)),
            (Self::Any(all), second) => {
                Self::any(all.iter().map(|it| it.clone().then(second.clone())))
            }
            (first, second) => Self::Then([first, second].into()),
        }
    }

    pub fn fused(self, second: Self) -> Self {
        match [self, second] {
            pair if pair.iter().any(|it| it.is_never() || *it == Self::Empty) => Self::never(),
            pair => Self::Fused(pair.into()),
        }
    }

    pub fn intersect(self, other: Self) -> Self {
        match [self, other] {
            pair if pair.iter().any(Self::is_never) => Self::never(),
            [Self::Empty, it] | [it, Self::Empty] if it.is_nullable() => Self::Empty,
            [Self::Empty, _] | [_, Self::Empty] => Self::never(),
            pair => Self::Intersect(pair.into()),
        }
    }

    pub fn repeated(self, least: usize, most: usize) -> Self {
        match (least, most) {
            (_, 0) => Self::Empty,
            (1, 1) => self,
            _ if self.is_never() => {
                if least == 0 {
                    Self::Empty
                } else {
                    self
                }
            }
            _ => Self::Repeat(self.into(), least, most),
        }
    }

    pub fn first_match(self) -> Self {
        match self {
            _ if self.is_nullable() => Self::Empty,
            _ if self.is_never() => self,
            _ => Self::FirstMatch(self.into()),
        }
    }

    /// The repetition that the sequence starts with, its counts, and what follows it.
    fn leading_repeat(&self) -> Option<(&Self, usize, usize, &Self)> {
        match self {
            Self::Repeat(once, least, most) => Some((once, *least, *most, &Self::Empty)),
            Self::Then(pair) if let Self::Repeat(once, least, most) = &pair[0] => {
                Some((once, *least, *most, &pair[1]))
            }
            _ => None,
        }
    }

    pub fn any(alternatives: impl IntoIterator<Item = Self>) -> Self {
        let mut all = BTreeSet::new();
        for alternative in alternatives {
            match alternative {
                Self::Any(inner) => all.extend(inner.iter().cloned()),
                _ => _ = all.insert(alternative),
            }
        }
        // A window of cycles that lies within another adds nothing, and would double the states.
        let windows = all.clone();
        all.retain(|it| {
            let Some((once, least, most, rest)) = it.leading_repeat() else { return true };
            let mut others =
                windows.iter().filter(|other| *other != it).filter_map(Self::leading_repeat);
            !others.any(|other| {
                (other.0, other.3) == (once, rest) && other.1 <= least && most <= other.2
            })
        });
        if all.len() == 1 { all.pop_first().expect("there is one") } else { Self::Any(all.into()) }
    }

    /// Whether the sequence matches no cycles at all, which for a derivative means that it has matched.
    fn is_nullable(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Cycle(_) | Self::Fused(_) => false,
            Self::Then(pair) | Self::Intersect(pair) => pair.iter().all(Self::is_nullable),
            Self::Any(all) => all.iter().any(Self::is_nullable),
            Self::Repeat(once, least, _) => *least == 0 || once.is_nullable(),
            Self::FirstMatch(inner) => inner.is_nullable(),
        }
    }

    fn after(&self, cycle: &Cycle) -> Derived<Self> {
        Ok(match self {
            Self::Empty => Self::never(),
            Self::Cycle(None) => Self::Empty,
            &Self::Cycle(Some((condition, wanted))) => {
                match cycle.known.iter().find(|it| it.0 == condition) {
                    Some(&(_, value)) if value == wanted => Self::Empty,
                    Some(_) => Self::never(),
                    None => return Err(condition),
                }
            }
            Self::Then(pair) => {
                let first = pair[0].after(cycle)?.then(pair[1].clone());
                Self::any(
                    [first]
                        .into_iter()
                        .chain(pair[0].is_nullable().then(|| pair[1].after(cycle)).transpose()?),
                )
            }
            Self::Fused(pair) => {
                let first = pair[0].after(cycle)?;
                let second = first.is_nullable().then(|| pair[1].after(cycle)).transpose()?;
                Self::any(first.alternatives().map(|it| it.fused(pair[1].clone())).chain(second))
            }
            Self::Any(all) => {
                Self::any(all.iter().map(|it| it.after(cycle)).collect::<Derived<Vec<_>>>()?)
            }
            Self::Intersect(pair) => pair[0].after(cycle)?.intersect(pair[1].after(cycle)?),
            Self::Repeat(once, least, most) => {
                let least = if once.is_nullable() { 0 } else { least.saturating_sub(1) };
                let most = if *most == UNBOUNDED { UNBOUNDED } else { most - 1 };
                once.after(cycle)?.then(Self::clone(once).repeated(least, most))
            }
            Self::FirstMatch(inner) => inner.after(cycle)?.first_match(),
        })
    }

    pub fn size(&self) -> usize {
        1 + match self {
            Self::Empty | Self::Cycle(_) => 0,
            Self::Then(pair) | Self::Fused(pair) | Self::Intersect(pair) => {
                pair.iter().map(Self::size).sum()
            }
            Self::Any(all) => all.iter().map(Self::size).sum(),
            Self::Repeat(inner, ..) | Self::FirstMatch(inner) => inner.size(),
        }
    }

    fn alternatives(&self) -> impl Iterator<Item = Self> + use<> {
        match self {
            Self::Any(all) => BTreeSet::clone(all).into_iter(),
            _ => BTreeSet::from([self.clone()]).into_iter(),
        }
    }
}

impl Property {
    pub fn falsehood() -> Self {
        Self::Any(Rc::default())
    }

    pub fn is_false(&self) -> bool {
        *self == Self::falsehood()
    }

    pub fn weak(sequence: Sequence) -> Self {
        Self::Matches { sequence, is_strong: false }
    }

    /// Each alternative of an antecedent gets a state of its own, so their number does not multiply.
    pub fn implies(antecedent: &Sequence, consequent: Rc<Self>) -> Self {
        let alternatives = antecedent.alternatives().filter(|it| *it != Sequence::Empty);
        Self::all(alternatives.map(|it| Self::Implies(it, consequent.clone())))
    }

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all: BTreeSet<_> = parts.into_iter().flat_map(|it| it.parts()).collect();
        match all.len() {
            _ if all.iter().any(Self::is_false) => Self::falsehood(),
            1 => all.pop_first().expect("there is one"),
            _ => Self::All(all.into()),
        }
    }

    pub fn any(alternatives: impl IntoIterator<Item = Self>) -> Self {
        let mut all: BTreeSet<_> = alternatives.into_iter().filter(|it| !it.is_false()).collect();
        match all.len() {
            _ if all.contains(&Self::all([])) => Self::all([]),
            1 => all.pop_first().expect("there is one"),
            _ => Self::Any(all.into()),
        }
    }

    /// The properties that must all hold.
    pub fn parts(&self) -> Vec<Self> {
        match self {
            Self::All(all) => all.iter().cloned().collect(),
            _ => vec![self.clone()],
        }
    }

    pub fn has_liveness(&self) -> bool {
        match self {
            Self::Matches { is_strong, .. } => *is_strong,
            Self::Implies(_, consequent) => consequent.has_liveness(),
            Self::All(all) | Self::Any(all) => all.iter().any(Self::has_liveness),
        }
    }

    /// What must hold from the next cycle on.
    pub fn after(&self, cycle: &mut Cycle) -> Derived<Self> {
        Ok(match self {
            &Self::Matches { ref sequence, is_strong } => {
                cycle.applies = true;
                match sequence.after(cycle)? {
                    sequence if sequence.is_nullable() => Self::all([]),
                    sequence if sequence.is_never() => Self::falsehood(),
                    sequence => Self::Matches { sequence, is_strong },
                }
            }
            Self::Implies(antecedent, consequent) => {
                // A sequence that must not match is a claim about every cycle.
                cycle.applies |= consequent.is_false();
                let rest = antecedent.after(cycle)?;
                let now = rest.is_nullable().then(|| consequent.after(cycle)).transpose()?;
                Self::all(now.into_iter().chain([Self::implies(&rest, consequent.clone())]))
            }
            Self::All(all) => {
                Self::all(all.iter().map(|it| it.after(cycle)).collect::<Derived<Vec<_>>>()?)
            }
            Self::Any(all) => {
                Self::any(all.iter().map(|it| it.after(cycle)).collect::<Derived<Vec<_>>>()?)
            }
        })
    }

    /// The count of operators.
    pub fn size(&self) -> usize {
        match self {
            Self::Matches { sequence, .. } => sequence.size(),
            Self::Implies(antecedent, consequent) => antecedent.size() + consequent.size(),
            Self::All(all) | Self::Any(all) => 1 + all.iter().map(Self::size).sum::<usize>(),
        }
    }
}
