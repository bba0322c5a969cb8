//! Every state that an attempt can reach, and how it gets there.

use rustc_hash::FxHashMap;

use super::term::{Cycle, Literal, Property};

const MAX_STATES: usize = 20_000;
/// The most operators that are looked at in all, which bounds the time.
const MAX_WORK: usize = 20_000_000;

pub struct Automaton {
    /// The states in which an attempt starts come first.
    pub states: Vec<State>,
    pub starts: usize,
}

pub struct State {
    /// An attempt may not stay in such states for ever.
    pub is_strong: bool,
    /// Exactly one is taken in each cycle.
    pub transitions: Vec<Transition>,
}

pub struct Transition {
    pub condition: Vec<Literal>,
    pub applies: bool,
    /// The attempt goes on in all of these states. `None` if it fails.
    pub next: Option<Vec<usize>>,
}

impl State {
    /// The conditions of the transitions that apply, with those joined that differ only in their last literal.
    pub fn applies_if(&self) -> Vec<&[Literal]> {
        let mut conditions = Vec::<&[Literal]>::new();
        for transition in self.transitions.iter().filter(|it| it.applies) {
            let mut condition = &transition.condition[..];
            while let Some((_, shared)) = condition.split_last()
                && conditions
                    .pop_if(|it| it.split_last().is_some_and(|it| it.1 == shared))
                    .is_some()
            {
                condition = shared;
            }
            conditions.push(condition);
        }
        conditions
    }
}

impl Automaton {
    /// `None` if it would be too large.
    pub fn of(property: Property) -> Option<Self> {
        let mut terms = property.parts();
        let mut numbers: FxHashMap<_, _> = terms.iter().cloned().zip(0..).collect();
        let (mut states, starts, mut work) = (Vec::new(), terms.len(), 0);
        while let Some(term) = terms.get(states.len()).cloned() {
            let (mut transitions, mut open, size) = (Vec::new(), vec![Vec::new()], term.size());
            while let Some(condition) = open.pop() {
                work += size;
                (work <= MAX_WORK && terms.len() <= MAX_STATES).then_some(())?;
                let mut cycle = Cycle { known: &condition, applies: false };
                match term.after(&mut cycle) {
                    Err(needed) => open.extend(
                        [false, true].map(|value| [&condition[..], &[(needed, value)]].concat()),
                    ),
                    Ok(rest) => {
                        let number = |part: Property| {
                            *numbers.entry(part).or_insert_with_key(|part| {
                                terms.push(part.clone());
                                terms.len() - 1
                            })
                        };
                        let next = (!rest.is_false())
                            .then(|| rest.parts().into_iter().map(number).collect());
                        transitions.push(Transition {
                            applies: cycle.applies || next.is_none(),
                            condition,
                            next,
                        });
                    }
                }
            }
            states.push(State {
                is_strong: matches!(term, Property::Matches { is_strong: true, .. }),
                transitions,
            });
        }
        Some(Self { states, starts })
    }
}
