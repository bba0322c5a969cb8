//! A parent that is proved together with its instance, and the faults that must break that proof.

use warpwright_formal::Verdict::*;

use super::*;

const SLOTS: usize = 3;
/// No bounded check and no random run gets this far.
const LATE: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Fault {
    None,
    /// The child loses a flag of its last slot.
    Child,
    /// The parent takes a slot that is in use.
    Parent,
    /// The child's rule asks for what the parent does not give.
    Contract,
    /// The child's rule and its assertion each claim the same false thing.
    Circle,
}

fn is_late(m: &Scope) -> Bit {
    let cycles = m.reg("cycles", 32);
    cycles.next(cycles + 1);
    cycles.eq(LATE)
}

/// Keeps two copies of which slots are in use. Its lemma is about the one slot that it watches.
#[derive(PartialEq)]
struct Table(Fault);

ports! {
    struct TablePorts { take: In, give: In, used: Bits, free: Bits }
}

impl Module for Table {
    type Ports = TablePorts;

    fn build(&self, m: &Scope) -> TablePorts {
        let [take, give] = ["take", "give"].map(|name| m.input(name, SLOTS));
        let (used, copy, late) = (m.reg("in_use", SLOTS), m.reg("copy", SLOTS), is_late(m));
        used.next(used & !give | take);
        copy.next(
            (copy & !give | take) & !mux(late & (self.0 == Fault::Child), Bits::lit(SLOTS, 4), 0),
        );
        let is_allowed = !(late & [Fault::Contract, Fault::Circle].contains(&self.0));
        m.require("takes_a_free_slot").holds((take & used).none() & is_allowed);
        m.assert("is_never_late").holds(!(late & (self.0 == Fault::Circle)));
        let slot = m.any_index("slot", SLOTS);
        m.lemma("the_copies_agree").holds(used.bit_at(slot).eq(copy.bit_at(slot)));
        TablePorts { take, give, used: m.output("used", used), free: m.output("free", !copy) }
    }
}

/// The verdicts on the table's rule and on the parent's assertion.
fn results(fault: Fault, composes: bool) -> Vec<Verdict> {
    let design = design(move |m| {
        let table = m.instance("table", Table(fault));
        table.give.drive(m.input("give", SLOTS));
        let choice = mux(is_late(m) & (fault == Fault::Parent), 1, table.free.lowest());
        table.take.drive(mux(m.input("wants", 1), choice, 0));
        m.assert("takes_nothing_twice").holds((*table.take & table.used).none());
    });
    verdicts_with(&design, |options| {
        (options.composes, options.instances, options.induction) = (composes, false, 1)
    })
}

#[test]
fn a_parent_may_use_its_childs_lemma_at_every_index() {
    assert_eq!(results(Fault::None, false), [Bounded { cycles: 20 }; 2]);
    assert_eq!(results(Fault::None, true), [Proved { k: 2 }; 2]);
}

#[test]
fn a_late_fault_in_the_child_the_parent_or_the_contract_breaks_the_proof() {
    for fault in [Fault::Child, Fault::Parent, Fault::Contract, Fault::Circle] {
        let found = results(fault, true);
        assert_eq!(found[0], Bounded { cycles: 20 }, "{fault:?}");
        // With a wrong rule alone, the parent's own assertion is still true.
        assert_eq!(
            found[1].name() == "proved",
            [Fault::Contract, Fault::Circle].contains(&fault),
            "{fault:?}"
        );
    }
}

#[test]
fn a_property_that_fails_only_soon_after_reset_is_not_proved_by_a_deeper_induction() {
    for cycle in 0..8 {
        let design = design(move |m| {
            let started = m.reg_init("started", 9, 1);
            started.next(started << 1);
            // This holds in every state that is eight cycles from any other.
            m.assert("never").holds(!started.bit(cycle));
        });
        assert_eq!(verdicts_with(&design, |options| options.composes = true), [Refuted { cycle }]);
    }
}
