//! An automaton as gates and flip-flops.

use super::Concurrent;
use super::automaton::Automaton;
use super::term::Literal;

/// What a monitor is built from.
pub trait Gates {
    type Bit: Clone;
    type Flag;

    fn not(&mut self, bit: &Self::Bit) -> Self::Bit;
    fn all(&mut self, bits: &[Self::Bit]) -> Self::Bit;
    fn any(&mut self, bits: &[Self::Bit]) -> Self::Bit;
    /// A flip-flop that starts clear, and its value.
    fn flag(&mut self) -> (Self::Flag, Self::Bit);
    fn drive(&mut self, flag: Self::Flag, next: &Self::Bit);
}

/// What a statement finds in one cycle.
pub struct Verdict<B> {
    /// Some attempt has passed its antecedent.
    pub applies: B,
    /// An attempt fails, or a cover's sequence matches. `None` if no finite run makes one fail.
    pub fails: Option<B>,
    pub liveness: Option<Liveness<B>>,
}

pub struct Liveness<B> {
    /// The property fails if this stays set for ever.
    pub waits: B,
    /// The property fails if the run ends with this cycle.
    pub is_unmet: B,
}

impl Concurrent {
    /// `values` are those of the conditions. An attempt starts in each cycle with `starts`, and all are
    /// dropped in a cycle that is not `enabled`.
    pub fn monitor<G: Gates>(
        &self,
        gates: &mut G,
        values: &[G::Bit],
        [starts, enabled]: [G::Bit; 2],
    ) -> Verdict<G::Bit> {
        let Automaton { states, starts: start_count } = &self.automaton;
        let values: Vec<_> = values.iter().map(|it| [gates.not(it), it.clone()]).collect();
        let transitions = || {
            states
                .iter()
                .enumerate()
                .flat_map(|(from, it)| it.transitions.iter().map(move |it| (from, it)))
        };
        let taken = |gates: &mut G, active: &G::Bit, condition: &[Literal]| {
            let literals =
                condition.iter().map(|&(it, value)| values[it][usize::from(value)].clone());
            gates
                .all(&Vec::from_iter([active.clone(), enabled.clone()].into_iter().chain(literals)))
        };

        let mut is_entered = vec![false; states.len()];
        transitions()
            .flat_map(|it| it.1.next.iter().flatten())
            .for_each(|&to| is_entered[to] = true);
        let flags: Vec<_> = is_entered.iter().map(|it| it.then(|| gates.flag())).collect();
        let is_active = |state: usize| {
            let ways = flags[state].iter().map(|it| it.1.clone());
            gates.any(&Vec::from_iter(ways.chain((state < *start_count).then(|| starts.clone()))))
        };
        let active: Vec<_> = (0..states.len()).map(is_active).collect();
        let (mut applies, mut fails, mut entries) =
            (Vec::new(), Vec::new(), vec![Vec::new(); states.len()]);
        for (from, transition) in transitions() {
            let is_taken = taken(gates, &active[from], &transition.condition);
            fails.extend(transition.next.is_none().then(|| is_taken.clone()));
            transition.next.iter().flatten().for_each(|&to| entries[to].push(is_taken.clone()));
        }
        for (state, active) in states.iter().zip(&active) {
            applies.extend(
                state.applies_if().into_iter().map(|condition| taken(gates, active, condition)),
            );
        }
        let next: Vec<_> = entries.iter().map(|it| gates.any(it)).collect();
        for (flag, next) in flags.into_iter().zip(&next) {
            if let Some((flag, _)) = flag {
                gates.drive(flag, next);
            }
        }

        // New attempts keep arriving, so those that are open now are followed until all have ended. With
        // one strong state, all of them end together.
        let strong: Vec<_> = (0..states.len()).filter(|&it| states[it].is_strong).collect();
        let liveness = (!strong.is_empty()).then(|| {
            let followed: Vec<_> =
                strong.iter().filter(|_| strong.len() > 1).map(|_| gates.flag()).collect();
            let follows_any = gates.any(&Vec::from_iter(followed.iter().map(|it| it.1.clone())));
            let (follows_none, mut entries) =
                (gates.not(&follows_any), vec![Vec::new(); strong.len()]);
            for (place, &from) in strong.iter().enumerate() {
                let afresh = gates.all(&[follows_none.clone(), active[from].clone()]);
                let source = gates.any(&Vec::from_iter(
                    followed.get(place).map(|it| it.1.clone()).into_iter().chain([afresh]),
                ));
                for transition in &states[from].transitions {
                    for to in transition
                        .next
                        .iter()
                        .flatten()
                        .filter_map(|to| strong.binary_search(to).ok())
                    {
                        entries[to].push(taken(gates, &source, &transition.condition));
                    }
                }
            }
            let still_followed: Vec<_> = entries.iter().map(|it| gates.any(it)).collect();
            followed
                .into_iter()
                .zip(&still_followed)
                .for_each(|((flag, _), next)| gates.drive(flag, next));
            let open: Vec<_> = strong.iter().map(|&it| next[it].clone()).collect();
            Liveness { waits: gates.any(&still_followed), is_unmet: gates.any(&open) }
        });
        let fails = (!fails.is_empty() || liveness.is_none()).then(|| gates.any(&fails));
        Verdict { applies: gates.any(&applies), fails, liveness }
    }
}
