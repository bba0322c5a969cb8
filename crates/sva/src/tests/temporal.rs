//! The automata against the standard's own definition, which says which stretches of a trace match.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Inputs, failures, random_trace, trace_of};

/// No sequence here is longer than this.
const HORIZON: usize = 60;

pub enum Sequence {
    /// An input, and the value that it must have.
    Is(usize, bool),
    Delay(Box<Self>, [usize; 2], Box<Self>),
    Repeat(Box<Self>, [usize; 2]),
    Binary(&'static str, Box<Self>, Box<Self>),
    FirstMatch(Box<Self>),
}

impl Sequence {
    pub fn random(random: &mut Rng, depth: usize, operators: &[&'static str]) -> Self {
        let least = random.usize(..3);
        let (counts, choice) =
            ([least, least + random.usize(..3)], random.usize(..4 + operators.len()));
        let mut inner = || Box::new(Self::random(random, depth - 1, operators));
        match choice {
            _ if depth == 0 || choice == 0 => Self::Is(random.usize(..3), random.u8(..4) > 0),
            1 | 2 => Self::Delay(inner(), counts, inner()),
            3 => Self::Repeat(inner(), counts.map(|it| 1 + it / 2)),
            _ if operators[choice - 4] == "first_match" => Self::FirstMatch(inner()),
            _ => Self::Binary(operators[choice - 4], inner(), inner()),
        }
    }

    pub fn text(&self) -> String {
        let range = |[least, most]: [usize; 2]| {
            if least == most { format!("{least}") } else { format!("{least}:{most}") }
        };
        match self {
            &Self::Is(input, value) => {
                format!("{}{}", if value { "" } else { "!" }, super::INPUTS[input].0)
            }
            Self::Delay(a, [least, most], b) if least == most => {
                format!("({} ##{least} {})", a.text(), b.text())
            }
            Self::Delay(a, counts, b) => {
                format!("({} ##[{}] {})", a.text(), range(*counts), b.text())
            }
            Self::Repeat(once, counts) => format!("({}[*{}])", once.text(), range(*counts)),
            Self::Binary(operator, a, b) => format!("({} {operator} {})", a.text(), b.text()),
            Self::FirstMatch(inner) => format!("first_match({})", inner.text()),
        }
    }

    /// The last cycle of each match from `start`. Past the end of `trace` every condition holds.
    fn ends(&self, trace: &[Inputs], start: usize) -> BTreeSet<usize> {
        match self {
            &Self::Is(input, value) => Some(start)
                .filter(|_| trace.get(start).is_none_or(|it| (it[input] == 1) == value))
                .into_iter()
                .collect(),
            Self::Delay(a, [least, most], b) => {
                let starts =
                    a.ends(trace, start).into_iter().flat_map(|end| end + least..=end + most);
                BTreeSet::from_iter(starts).into_iter().flat_map(|it| b.ends(trace, it)).collect()
            }
            Self::Repeat(once, [least, most]) => {
                let (mut all, mut starts) = (BTreeSet::new(), BTreeSet::from([start]));
                for count in 1..=*most {
                    let ends: BTreeSet<_> =
                        starts.iter().flat_map(|&it| once.ends(trace, it)).collect();
                    starts = ends.iter().map(|it| it + 1).collect();
                    all.extend(ends.into_iter().filter(|_| count >= *least));
                }
                all
            }
            Self::Binary(operator, a, b) => {
                let (first, second) = (a.ends(trace, start), b.ends(trace, start));
                let starts_within = |&end: &usize| {
                    (start..=end).any(|it| a.ends(trace, it).first().is_some_and(|&it| it <= end))
                };
                match *operator {
                    "or" => &first | &second,
                    "intersect" => &first & &second,
                    "within" => second.into_iter().filter(starts_within).collect(),
                    _ => {
                        first.iter().flat_map(|&a| second.iter().map(move |&b| a.max(b))).collect()
                    }
                }
            }
            Self::FirstMatch(inner) => inner.ends(trace, start).into_iter().take(1).collect(),
        }
    }

    /// The first cycle after which no future lets the sequence match from `start`.
    fn fails(&self, trace: &[Inputs], start: usize) -> Option<usize> {
        (start..trace.len().min(start + HORIZON))
            .find(|&cycle| self.ends(&trace[..=cycle], start).is_empty())
    }
}

#[test]
fn random_implications_fail_in_the_cycles_that_the_definition_gives() {
    let (mut random, mut seen) = (Rng::with_seed(1), 0);
    for _ in 0..300 {
        let antecedent =
            Sequence::random(&mut random, 2, &["or", "and", "intersect", "within", "first_match"]);
        let (consequent, delay) =
            (Sequence::random(&mut random, 2, &["or", "and"]), random.usize(..2));
        let text = format!("{} {} {}", antecedent.text(), ["|->", "|=>"][delay], consequent.text());
        let trace = random_trace(&mut random, 40);
        let ends =
            |start| antecedent.ends(&trace, start).into_iter().filter(|&it| it < trace.len());
        let fails =
            |start| ends(start).filter_map(|it| consequent.fails(&trace, it + delay)).collect();
        let attempts: [Vec<BTreeSet<_>>; 2] = [
            (0..trace.len()).map(fails).collect(),
            (0..trace.len()).map(|it| ends(it).collect()).collect(),
        ];
        let clocked = "property (@(posedge clk) disable iff (rst)";
        let body = format!("assert {clocked} {text});\ncover {clocked} {});", antecedent.text());
        // An attempt ends with its first failure or match, so later ones may or may not show.
        for (found, attempts) in failures(&body, &trace).into_iter().zip(attempts) {
            assert!(
                attempts.iter().filter_map(BTreeSet::first).all(|it| found.contains(it)),
                "{text} on {trace:?}"
            );
            assert!(
                found.iter().all(|cycle| attempts.iter().any(|it| it.contains(cycle))),
                "{text} on {trace:?}"
            );
            seen += found.len();
        }
    }
    assert!(seen > 1000, "{seen}");
}

#[test]
fn each_other_operator_fails_where_it_should() {
    let trace = trace_of(["1000100001", "0101000100", "1111110111"]);
    for (property, cycles) in [
        ("a |=> b", &[5][..]),
        ("disable iff (!c) a |-> ##3 !b", &[3]),
        ("a |-> b[->2] ##1 a", &[]),
        ("a |-> b[->1] ##1 a", &[2, 8]),
        ("a ##1 b[=1] ##1 !c |-> 0", &[]),
        ("a ##1 b[=2] ##1 !c |-> 0", &[6]),
        ("a |-> c throughout b[->1]", &[6]),
        ("a |-> c until b", &[6]),
        ("a |-> c && !b until_with b", &[1, 6]),
        ("a |-> ##[1:$] b", &[]),
        ("a ##1 c[+] ##1 !c |-> 0", &[6]),
        ("a ##1 !b[*0:$] ##1 b |=> a", &[2, 8]),
        ("not (b ##1 a)", &[4]),
        ("a |-> nexttime [2] c", &[6]),
        ("a |-> always [1:2] c", &[6]),
        ("b |-> always c", &[6]),
        ("a |-> eventually [1:2] b", &[6]),
        ("if (a) c ##1 b else c", &[5, 6]),
        ("(a |=> b) and (b |=> a)", &[2, 5, 8]),
        ("(a |=> b) or (a |=> !c)", &[5]),
        ("a implies !c", &[0, 4, 9]),
        ("!a iff c", &[0, 4, 6, 9]),
        ("a |=> b |=> a", &[2]),
        ("a |-> s_eventually b", &[0, 4, 5, 6, 9]),
        ("a |-> strong(##[1:$] b ##1 a)", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]),
        ("rst |=> !a", &[0]),
        ("$fell(rst) |-> b", &[0]),
        ("!$rose(a) && !$fell(c)", &[0, 4, 6, 9]),
        ("$past(a, 3) |-> !b", &[3, 7]),
        ("b |-> $past(c, 1, !a && !b)", &[1, 7]),
        ("$stable(c) || $changed(a)", &[6, 7]),
    ] {
        let body = format!("assert property (@(posedge clk) {property});");
        assert_eq!(failures(&body, &trace), [cycles], "{property}");
    }
}

#[test]
fn named_properties_take_arguments_defaults_and_the_modules_clock() {
    let body = "localparam GAP = 1;
        later: assert property (answered(a, .wait_for(GAP + 2)));
        assert property (pair(b, a) |-> 0);
        always @(posedge clk) if (c) assert property (b |=> a);
        default clocking main @(posedge clk); endclocking : main
        default disable iff (rst);
        sequence pair(first, second); first ##GAP second; endsequence
        property answered(logic start, int wait_for = 1); start |-> ##wait_for !b; endproperty";
    let trace = trace_of(["1000100001", "0101000100", "1111110011"]);
    assert_eq!(failures(body, &trace), [&[3, 7][..], &[4], &[2]]);
}

#[test]
fn long_windows_stay_small() {
    let body = "assert property (@(posedge clk) a |-> ##[1:4000] b);
        assert property (@(posedge clk) a ##[1:100] b |-> ##[1:40] c ##[1:40] a);";
    let mut trace = vec![[0; 5]; 45];
    (trace[0][0], trace[2][1]) = (1, 1);
    assert_eq!(failures(body, &trace), [vec![], vec![42]]);
}
