//! Z3 proves each fact over the integers.

use std::io::Write;
use std::process::{Command, Stdio};

use rustc_hash::FxHashMap;

use super::*;
use crate::sat::Gate;

/// The widths of the sets that the shipped chips count: warps, lanes, block slots and SMs.
const COUNTED: [usize; 5] = [16, 32, 64, 132, 148];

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

    /// Operation number `n`, on the integers `an` and `bn` or on a set of `width` bits.
    fn operation(&mut self, kind: Kind, n: usize, width: usize) -> Operation {
        let [mut a, b] = ["a", "b"].map(|it| self.number(format!("{it}{n}")));
        let result = match kind {
            Product => format!("(* a{n} b{n})"),
            Quotient => format!("(div a{n} b{n})"),
            Count => {
                a = self.gates.free_word(width);
                let ones = String::from_iter(a.iter().map(|&it| format!(" (ite {} 1 0)", bit(it))));
                // Only whether a set is empty is asked of it as a number.
                self.numbers.insert(
                    a[0],
                    format!(
                        "(ite (or {}) 1 0)",
                        Vec::from_iter(a.iter().map(|&it| bit(it))).join(" ")
                    ),
                );
                format!("(+{ones})")
            }
        };
        Operation { kind, a, b, result: self.number(result) }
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
        self.less(&[], a)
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
fn each_fact_holds_for_numbers_of_any_width_and_for_the_sets_in_use() {
    for (number, Fact(kinds, fact)) in FACTS.iter().enumerate() {
        for &width in if kinds[0] == Count { &COUNTED[..] } else { &[0] } {
            let mut integers = Integers::default();
            let ops = kinds.iter().enumerate().map(|(n, &kind)| integers.operation(kind, n, width));
            let ops = Vec::from_iter(ops);
            let holds = fact(&mut integers, &Vec::from_iter(&ops));
            assert_eq!(
                [holds, !holds].map(|it| integers.check(it)),
                ["sat\n", "unsat\n"],
                "fact {number}"
            );
        }
    }
}
