//! A memory over time. It costs gates for each read and write, not for each word.

use rustc_hash::FxHashMap;

use super::words::{number, resized};
use super::{Gates, Lit, Word};

pub struct Write {
    pub enable: Lit,
    pub address: Word,
    pub value: Word,
}

pub struct History {
    depth: usize,
    width: usize,
    /// Words not in `first` start with any value rather than zero.
    starts_anywhere: bool,
    /// Addresses and their values in the first cycle. The earliest match counts.
    pub first: Vec<(Word, Word)>,
    /// By cycle.
    writes: Vec<Vec<Write>>,
    known: FxHashMap<(usize, Word), Word>,
}

impl History {
    /// `words` has the addresses that do not start at zero; `None` if all start with any value.
    pub fn new(depth: usize, width: usize, words: Option<Vec<(Word, Word)>>) -> Self {
        let (starts_anywhere, first) = (words.is_none(), words.unwrap_or_default());
        Self { depth, width, starts_anywhere, first, writes: Vec::new(), known: Default::default() }
    }

    /// Whether `address` is in range, and its bits that matter then.
    fn split(&self, gates: &mut Gates, address: &[Lit]) -> (Lit, Word) {
        let bits = self.depth.next_power_of_two().ilog2() as usize;
        (gates.less(address, &number(self.depth as u64)), resized(address, bits))
    }

    pub fn end_cycle(&mut self, gates: &mut Gates, writes: Vec<Write>) {
        let in_range = |write: Write| {
            let (in_range, address) = self.split(gates, &write.address);
            Write { enable: gates.and(write.enable, in_range), address, ..write }
        };
        let writes = writes.into_iter().map(in_range).filter(|w| w.enable != Lit::FALSE).collect();
        self.writes.push(writes);
    }

    /// The word at `address` after the cycles that have ended.
    pub fn read(&mut self, gates: &mut Gates, address: &[Lit]) -> Word {
        let (in_range, address) = self.split(gates, address);
        let word = if self.depth <= self.writes.iter().map(Vec::len).sum() && self.writes.len() > 1 {
            // Every read shares the gates of each word, which is now cheaper than a chain of its own.
            (0..self.depth).fold(Word::new(), |others, place| {
                let place = resized(&number(place as u64), address.len());
                match gates.equal(&place, &address) {
                    Lit::FALSE => others,
                    is_it => {
                        let word = self.word(gates, self.writes.len(), &place);
                        gates.choose(is_it, &word, &others)
                    }
                }
            })
        } else {
            self.word(gates, self.writes.len(), &address)
        };
        resized(&gates.choose(in_range, &word, &[]), self.width)
    }

    fn word(&mut self, gates: &mut Gates, cycle: usize, address: &Word) -> Word {
        let key = (cycle, address.clone());
        if let Some(word) = self.known.get(&key) {
            return word.clone();
        }
        let word = if cycle == 0 {
            self.first_word(gates, address)
        } else {
            let before = self.word(gates, cycle - 1, address);
            self.writes[cycle - 1].iter().fold(before, |before, write| {
                let same = gates.equal(address, &write.address);
                let hit = gates.and(write.enable, same);
                gates.choose(hit, &write.value, &before)
            })
        };
        self.known.insert(key, word.clone());
        word
    }

    fn first_word(&mut self, gates: &mut Gates, address: &Word) -> Word {
        if self.starts_anywhere {
            self.first.push((address.clone(), gates.free_word(self.width)));
        }
        self.first.iter().rev().fold(vec![Lit::FALSE; self.width], |later, (other, value)| {
            let same = gates.equal(address, other);
            gates.choose(same, value, &later)
        })
    }
}
