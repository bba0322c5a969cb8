//! Z3 proves each fact over the integers.

use std::io::Write;
use std::process::{Command, Stdio};

use rustc_hash::FxHashMap;

use super::*;
use crate::sat::Gate;

/// The widest set that a built-in chip counts: the SMs of `b200`.
const WIDEST_SET: usize = 148;

/// Numbers as SMT-LIB integers. A free gate stands for each integer and for each comparison.
#[derive(Default)]
struct Integers {
    gates: Gates,
    numbers: FxHashMap<Lit, String>,
    comparisons: FxHashMap<usize, String>,
}

fn bit(lit: Lit) -> String {
    let gate = format!("g{}", lit.gate());
    if lit.is_inverted() { format!("(not {gate})") } else { gate }
}

impl Integers {
    fn number(&mut self, text: String) -> Word {
        let lit = self.gates.free();
        self.numbers.insert(lit, text);
        vec![lit]
    }

    fn text(&self, word: &[Lit]) -> String {
        word.first().and_then(|it| self.numbers.get(it)).cloned().unwrap_or_else(|| {
            let digit = |(place, &lit)| format!(" (ite {} {} 0)", bit(lit), 1_u128 << place);
            format!("(+ 0{})", word.iter().enumerate().map(digit).collect::<String>())
        })
    }

    fn compare(&mut self, operator: &str, a: &[Lit], b: &[Lit]) -> Lit {
        let (lit, text) =
            (self.gates.free(), format!("({operator} {} {})", self.text(a), self.text(b)));
        self.comparisons.insert(lit.gate(), text);
        lit
    }

    /// Operation number `n`, on the integers `an` and `bn`.
    fn operation(&mut self, kind: Kind, n: usize) -> Operation {
        let [a, b] = ["a", "b"].map(|it| self.number(format!("{it}{n}")));
        let result =
            self.number(format!("({} a{n} b{n})", if kind == Product { "*" } else { "div" }));
        Operation { kind, a, b, result }
    }

    /// Count number `n`, of a set without its last bit and with it. The former is any integer `an`.
    fn counts(&mut self, n: usize, width: usize) -> [Operation; 2] {
        let set = self.gates.free_word(width);
        let (before, last) =
            (if width > 1 { format!("a{n}") } else { "0".into() }, bit(set[width - 1]));
        let counts =
            [(&set[..width - 1], before.clone()), (&set, format!("(+ {before} (ite {last} 1 0))"))];
        counts.map(|(set, count)| Operation {
            kind: Count,
            a: set.into(),
            b: Vec::new(),
            result: self.number(count),
        })
    }

    /// Z3's answer to whether `lit` can be set.
    fn check(&self, lit: Lit) -> String {
        let declare = |it| format!("(declare-const {it} Int) (assert (>= {it} 0))\n");
        let mut script = String::from_iter(["a0", "a1", "a2", "b0", "b1", "b2"].map(declare));
        for (index, gate) in self.gates.list.iter().enumerate() {
            let inputs = Vec::from_iter(gate.inputs().iter().map(|&it| bit(it))).join(" ");
            let value = match gate {
                Gate::False => Some("false".into()),
                Gate::Free => self.comparisons.get(&index).cloned(),
                Gate::And(_) => Some(format!("(and {inputs})")),
                Gate::Xor(_) => Some(format!("(xor {inputs})")),
                Gate::Mux(_) => Some(format!("(ite {inputs})")),
            };
            script += &format!("(declare-const g{index} Bool)\n");
            script.extend(value.map(|it| format!("(assert (= g{index} {it}))\n")));
        }
        script += &format!("(assert {}) (check-sat)", bit(lit));
        let mut z3 = Command::new("z3");
        let mut z3 = z3
            .args(["-in", "-T:120"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        z3.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        String::from_utf8(z3.wait_with_output().unwrap().stdout).unwrap()
    }
}

impl Naturals for Integers {
    fn gates(&mut self) -> &mut Gates {
        &mut self.gates
    }

    fn nonzero(&mut self, a: &[Lit]) -> Lit {
        match a.first().is_some_and(|it| self.numbers.contains_key(it)) {
            true => self.less(&[], a),
            false => self.gates.nonzero(a),
        }
    }

    fn equal(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        self.compare("=", a, b)
    }

    fn less(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        self.compare("<", a, b)
    }

    fn add(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        self.number(format!("(+ {} {})", self.text(a), self.text(b)))
    }

    fn is_difference(&mut self, difference: &[Lit], a: &[Lit], b: &[Lit]) -> Lit {
        let sum = self.add(difference, b);
        self.equal(&sum, a)
    }
}

#[test]
#[ignore = "needs Z3"]
fn each_fact_of_products_and_quotients_holds_for_numbers_of_any_width() {
    for (number, Fact(kinds, fact)) in FACTS.iter().enumerate().filter(|it| it.1.0[0] != Count) {
        let mut integers = Integers::default();
        let ops =
            Vec::from_iter(kinds.iter().enumerate().map(|(n, &kind)| integers.operation(kind, n)));
        let holds = fact(&mut integers, &Vec::from_iter(&ops));
        assert_eq!(
            [holds, !holds].map(|it| integers.check(it)),
            ["sat\n", "unsat\n"],
            "fact {number}"
        );
    }
}

#[test]
#[ignore = "needs Z3"]
fn each_fact_of_counts_holds_by_induction_up_to_the_widest_set() {
    for (number, Fact(kinds, fact)) in FACTS.iter().enumerate().filter(|it| it.1.0[0] == Count) {
        for width in 1..=WIDEST_SET {
            let mut integers = Integers::default();
            let counts = Vec::from_iter((0..kinds.len()).map(|n| integers.counts(n, width)));
            let [narrower, holds] = [0, 1]
                .map(|at| fact(&mut integers, &Vec::from_iter(counts.iter().map(|it| &it[at]))));
            let known = if width > 1 { narrower } else { Lit::TRUE };
            let steps = [holds, !holds].map(|it| integers.gates.and(known, it));
            assert_eq!(
                steps.map(|it| integers.check(it)),
                ["sat\n", "unsat\n"],
                "fact {number}, {width} bits"
            );
        }
    }
}
