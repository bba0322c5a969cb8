//! Derived lemmas and bounds on waits, against a search of every state of random machines.

use super::*;

const STATES: usize = 16;

/// By state, then by input. It starts in state 0.
type Machine = [[usize; 2]; STATES];

fn machines() -> impl Iterator<Item = Machine> {
    let mut random = fastrand::Rng::with_seed(6);
    (0..60).map(move |_| [[0; 2]; STATES].map(|it| it.map(|_| random.usize(..STATES))))
}

fn state_of(m: &Scope, machine: &Machine) -> Bits {
    let (state, input) = (m.reg("state", 4), m.input("input", 1));
    let next = machine.iter().map(|it| mux(input, Bits::lit(4, it[1] as u64), it[0]));
    state.next(select(state.to_onehot(STATES), next));
    *state
}

/// For each cycle: the states that it can have.
fn by_cycle(machine: &Machine) -> Vec<Vec<usize>> {
    let after = |states: &Vec<usize>| {
        Some((0..STATES).filter(|to| states.iter().any(|&it| machine[it].contains(to))).collect())
    };
    std::iter::successors(Some(vec![0]), after).take(STATES + 1).collect()
}

fn verdict(build: impl Fn(&Scope) + 'static) -> Verdict {
    let options = |it: &mut Options| (it.derives_lemmas, it.induction, it.depth) = (true, 1, 4);
    verdicts_with(&design(build), options)[0]
}

#[test]
fn a_state_is_proved_unreachable_or_reached_as_early_as_it_can_be() {
    let (mut derived, mut deep) = (0, 0);
    for (machine, bad) in machines().flat_map(|it| [(it, 5), (it, 9), (it, 14)]) {
        let verdict = verdict(move |m| m.assert("is_good").holds(state_of(m, &machine).ne(bad)));
        match by_cycle(&machine).iter().position(|states| states.contains(&bad)) {
            Some(cycle) => assert_eq!(verdict, Verdict::Refuted { cycle }),
            None => assert_eq!(verdict.name(), "proved"),
        }
        derived += usize::from(matches!(verdict, Verdict::Derived { .. }));
        deep += usize::from(matches!(verdict, Verdict::Refuted { cycle: 5.. }));
    }
    assert!(derived >= 3 && deep >= 3, "{derived} {deep}");
}

#[test]
fn a_wait_has_its_exact_bound_or_starves() {
    let mut longest = Vec::new();
    for machine in machines() {
        let verdict = verdict(move |m| {
            let (waits, waited) = (state_of(m, &machine).bit(0), m.reg("waited", 5));
            waited.next(mux(waits, waited + (!waited).any().resize(5), 0));
            m.assert("ends").measured_by(waited).holds_eventually(!waits);
        });
        let odd = |states: Vec<usize>| {
            Some(Vec::from_iter((1..STATES).step_by(2).filter(|it| states.contains(it))))
        };
        let after = |states: &Vec<usize>| odd(states.iter().flat_map(|&it| machine[it]).collect());
        let waits = std::iter::successors(odd(by_cycle(&machine).concat()), after);
        match waits.take(STATES).position(|states| states.is_empty()) {
            Some(cycles) => {
                assert_eq!(verdict, Verdict::Waits { at_most: *longest.push_mut(cycles as u64) })
            }
            None => assert_eq!(verdict.name(), "starves"),
        }
    }
    assert!(longest.len() < 50 && longest.iter().any(|&it| it >= 4), "{longest:?}");
}

#[test]
fn a_failure_that_the_rules_forbid_is_not_reported_and_one_that_they_delay_is() {
    let with_rule = |most: u64| {
        verdict(move |m| {
            let (level, steps) = (m.input("level", 5), m.reg("steps", 5));
            steps.next((steps + 1).min(most));
            m.require("rises_slowly").holds(level.le(steps));
            m.assert("stays_low").holds(past(level).ne(25));
        })
    };
    assert_eq!([24, 25].map(|most| with_rule(most).name()), ["proved", "refuted"]);
}
