//! The built-in arbiters that look at more than requests and launches, as lists of slots.

use std::collections::BTreeSet;

use super::arbiter::Arbitration;
use super::next_in_turn;

/// One cycle's inputs, as lists of slots.
pub struct Seen {
    pub asking: Vec<usize>,
    /// Those that hold a warp that is not at a barrier,
    pub unblocked: Vec<usize>,
    /// and of them, those that do not wait on memory.
    pub runnable: Vec<usize>,
    pub accept: bool,
    pub launch: Option<usize>,
}

pub enum Rule {
    Youngest,
    LongestWaiting { idlest_first: Vec<usize> },
    Oldest,
    Fixed,
    TwoLevel { size: usize, turn: Option<usize> },
    Limited { limit: usize, active: Vec<usize> },
    Bounded { period: usize, grants: usize, passed_over: BTreeSet<usize>, overdue: BTreeSet<usize> },
}

impl Rule {
    pub fn named(name: &str) -> Option<Self> {
        let (name, number) = name.split_once(':').unwrap_or((name, ""));
        let or = |default| number.parse().unwrap_or(default);
        let (grants, passed_over, overdue) = Default::default();
        Some(match name {
            "gty" => Self::Youngest,
            "gtl" => Self::LongestWaiting { idlest_first: Vec::new() },
            "oldest" => Self::Oldest,
            "fixed" => Self::Fixed,
            "two_level" => Self::TwoLevel { size: or(4), turn: None },
            "gto_limited" => Self::Limited { limit: or(4), active: Vec::new() },
            "gto_bounded" => Self::Bounded { period: or(64), grants, passed_over, overdue },
            _ => return None,
        })
    }

    /// Runs one cycle, and returns its grant.
    pub fn cycle(&mut self, past: &Arbitration, slots: usize, seen: &Seen) -> Option<usize> {
        let Seen { asking, unblocked, runnable, accept, launch } = seen;
        let first =
            |order: &[usize], among: &[usize]| order.iter().copied().find(|it| among.contains(it));
        let greedy = |among: &[usize]| past.last_warp().filter(|it| among.contains(it));
        let gto = |among: &[usize]| greedy(among).or(first(&past.oldest_first, among));
        match self {
            Self::Youngest => {
                greedy(asking).or(past.oldest_first.iter().copied().rfind(|it| asking.contains(it)))
            }
            Self::LongestWaiting { idlest_first } => {
                let grant = greedy(asking).or(first(idlest_first, asking));
                let renewed: BTreeSet<_> =
                    grant.filter(|_| *accept).into_iter().chain(*launch).collect();
                idlest_first.retain(|it| !renewed.contains(it));
                idlest_first.extend(renewed);
                grant
            }
            Self::Oldest => first(&past.oldest_first, asking),
            Self::Fixed => asking.first().copied(),
            Self::TwoLevel { size, turn } => {
                let is_busy = |group: usize| runnable.iter().any(|slot| slot / *size == group);
                let group = turn.filter(|&it| is_busy(it)).or(next_in_turn(
                    slots.div_ceil(*size),
                    *turn,
                    is_busy,
                ));
                let next = |is_wanted: &dyn Fn(usize) -> bool| {
                    next_in_turn(slots, past.last_taken, |it| asking.contains(&it) && is_wanted(it))
                };
                let grant = next(&|slot| Some(slot / *size) == group).or(next(&|_| true));
                *turn = if *accept && grant.is_some() { group } else { *turn };
                grant
            }
            Self::Limited { limit, active } => {
                active.retain(|it| unblocked.contains(it));
                let outside: Vec<_> =
                    unblocked.iter().copied().filter(|it| !active.contains(it)).collect();
                let has_room = active.len() < *limit;
                active.extend(first(&past.oldest_first, &outside).filter(|_| has_room));
                gto(&asking.iter().copied().filter(|it| active.contains(it)).collect::<Vec<_>>())
            }
            Self::Bounded { period, grants, passed_over, overdue } => {
                let urgent = overdue.iter().copied().find(|it| asking.contains(it));
                let grant = urgent.or(gto(asking));
                let taken = grant.filter(|_| *accept);
                passed_over.extend(asking.iter().filter(|_| *accept));
                if taken.is_some() && urgent.is_none() {
                    *grants += 1;
                    if *grants % *period == 0 {
                        overdue.clone_from(passed_over);
                    }
                }
                for set in [passed_over, overdue] {
                    set.retain(|&it| ![taken, *launch].contains(&Some(it)));
                }
                grant
            }
        }
    }
}
