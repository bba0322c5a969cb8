//! A system in which each small picked index takes all of its values at once.
//!
//! An instance's lemma is about the one warp that it watches, and its parent needs it for every warp. So
//! whatever depends on such an index is copied for each value.

use rustc_hash::FxHashMap;
use warpwright_hdl::system::{
    Memory, Operator, Property, Register, Reset, System, TermId, TermOp, Write,
};

/// An index with more values stays picked, and so does one that would give some term more copies.
const MAX_VALUES: usize = 8;
const MAX_COPIES: usize = 128;

/// A bit for each index that is expanded.
type Picks = u128;

pub struct Expanded {
    pub system: System,
    /// By property: the property of the original system that it is a copy of.
    pub originals: Vec<usize>,
}

struct Expansion<'a> {
    old: &'a System,
    /// Each index's register and its count of values.
    picks: Vec<(usize, usize)>,
    /// By old term: the indices that it depends on, in any cycle.
    depends: Vec<Picks>,
    /// By old term: its copies, numbered by the values of those indices.
    copies: Vec<Vec<TermId>>,
}

fn state_inputs(system: &System, op: TermOp) -> Vec<TermId> {
    match op {
        TermOp::Register(it) => vec![system.registers[it].next],
        TermOp::Word(it) => system.memories[it]
            .writes
            .iter()
            .flat_map(|it| [it.enable, it.address, it.value])
            .collect(),
        _ => Vec::new(),
    }
}

impl Expansion<'_> {
    fn find_dependences(&mut self) {
        self.depends = vec![0; self.old.terms.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (id, term) in self.old.terms.iter().enumerate() {
                let own = self
                    .picks
                    .iter()
                    .position(|it| term.op == TermOp::Register(it.0))
                    .map_or(0, |it| 1 << it);
                let all = term
                    .args
                    .iter()
                    .copied()
                    .chain(state_inputs(self.old, term.op))
                    .fold(own, |all, it| all | self.depends[it]);
                has_changed |= std::mem::replace(&mut self.depends[id], all) != all;
            }
        }
    }

    fn members(&self, set: Picks) -> impl Iterator<Item = (usize, usize)> {
        self.picks
            .iter()
            .enumerate()
            .filter(move |it| set >> it.0 & 1 == 1)
            .map(|(at, pick)| (at, pick.1))
    }

    fn count(&self, set: Picks) -> usize {
        self.members(set).fold(1, |count, it| count.saturating_mul(it.1))
    }

    /// The number, among the combinations of `subset`, of the values that are number `copy` of `set`.
    fn projected(&self, (set, mut copy): (Picks, usize), subset: Picks) -> usize {
        let (mut number, mut weight) = (0, 1);
        for (pick, count) in self.members(set) {
            if subset >> pick & 1 == 1 {
                (number, weight) = (number + copy % count * weight, weight * count);
            }
            copy /= count;
        }
        number
    }

    fn copy(&self, term: TermId, within: (Picks, usize)) -> TermId {
        self.copies[term][self.projected(within, self.depends[term])]
    }

    fn of_all(&self, terms: impl IntoIterator<Item = TermId>) -> Picks {
        terms.into_iter().fold(0, |all, it| all | self.depends[it])
    }

    fn of_property(&self, property: &Property) -> Picks {
        self.of_all([property.trigger, property.holds, property.goal])
    }

    fn system(&mut self) -> Expanded {
        let (old, mut new) =
            (self.old, System { inputs: self.old.inputs.clone(), ..System::default() });
        // By the operator that reads some state, and by copy: that copy of the state.
        let mut state = FxHashMap::<(bool, usize, usize), usize>::default();
        let (mut registers, mut memories) = (Vec::new(), Vec::new());
        for (id, term) in old.terms.iter().enumerate() {
            let (set, of_state) = (self.depends[id], self.of_all(state_inputs(old, term.op)));
            let copy = |copy: usize| {
                let within = (of_state, self.projected((set, copy), of_state));
                let op = match term.op {
                    TermOp::Register(it) if self.picks.iter().any(|pick| pick.0 == it) => {
                        TermOp::Pure(Operator::Const(copy as u64))
                    }
                    TermOp::Register(it) => {
                        TermOp::Register(*state.entry((false, it, within.1)).or_insert_with(|| {
                            registers.push((it, within));
                            registers.len() - 1
                        }))
                    }
                    TermOp::Word(it) => {
                        TermOp::Word(*state.entry((true, it, within.1)).or_insert_with(|| {
                            memories.push((it, within));
                            memories.len() - 1
                        }))
                    }
                    op => op,
                };
                new.push(
                    op,
                    &Vec::from_iter(term.args.iter().map(|&it| self.copy(it, (set, copy)))),
                    term.width,
                )
            };
            let copies = (0..self.count(set)).map(copy).collect();
            self.copies.push(copies);
        }
        let name = |name: &str, (set, copy): (Picks, usize)| {
            if set == 0 || name.is_empty() { name.into() } else { format!("{name}@{copy}") }
        };
        for (index, within) in registers {
            let it = &old.registers[index];
            new.registers.push(Register {
                name: name(&it.name, within),
                next: self.copy(it.next, within),
                ..it.clone()
            });
        }
        for (index, within) in memories {
            let it = &old.memories[index];
            let write = |it: &Write| {
                let [enable, address, value] =
                    [it.enable, it.address, it.value].map(|it| self.copy(it, within));
                Write { enable, address, value }
            };
            new.memories.push(Memory {
                name: name(&it.name, within),
                writes: it.writes.iter().map(write).collect(),
                ..it.clone()
            });
        }
        let mut originals = Vec::new();
        for (index, it) in old.properties.iter().enumerate() {
            for within in
                (0..self.count(self.of_property(it))).map(|copy| (self.of_property(it), copy))
            {
                let [trigger, holds, goal] =
                    [it.trigger, it.holds, it.goal].map(|it| self.copy(it, within));
                let (name, because, after) = (name(&it.name, within), Vec::new(), Vec::new());
                new.properties.push(Property {
                    name,
                    trigger,
                    trigger_if_clocked: None,
                    holds,
                    goal,
                    measure: None,
                    fairness: it.fairness.iter().map(|&it| self.copy(it, within)).collect(),
                    ranking: it.ranking.iter().map(|&it| self.copy(it, within)).collect(),
                    because,
                    after,
                    ..it.clone()
                });
                originals.push(index);
            }
        }
        Expanded { system: new, originals }
    }
}

pub fn expanded(old: &System) -> Expanded {
    let small = old.registers.iter().enumerate().filter_map(|(index, it)| match it.reset {
        Reset::Picked(count @ 1..=MAX_VALUES) => Some((index, count)),
        _ => None,
    });
    let mut this = Expansion {
        old,
        picks: small.take(Picks::BITS as usize).collect(),
        depends: Vec::new(),
        copies: Vec::new(),
    };
    loop {
        this.find_dependences();
        let sets = this
            .depends
            .iter()
            .copied()
            .chain(old.properties.iter().map(|it| this.of_property(it)));
        let Some(crowded) = sets.into_iter().find(|&it| this.count(it) > MAX_COPIES) else {
            return this.system();
        };
        this.picks.remove(crowded.ilog2() as usize);
    }
}
