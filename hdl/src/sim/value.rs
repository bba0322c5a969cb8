//! What each operation means: the definition that every other back end is tested against.

#![allow(missing_docs, reason = "it is public only through a hidden module")]

use bitvec::prelude::*;

use crate::flat::{top_mask, words_for};
use crate::netlist::Operator;

type Wide = BitVec<u64, Lsb0>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Up to 64 bits, and the width.
    Word(u64, usize),
    Wide(Wide),
}

impl Value {
    pub fn from_words(words: &[u64], width: usize) -> Self {
        match words {
            &[word] => Self::Word(word, width),
            _ => Self::Wide(words.view_bits()[..width].to_bitvec()),
        }
    }

    pub fn number(number: u64, width: usize) -> Self {
        let mut words = vec![0; words_for(width)];
        words[0] = number;
        Self::from_words(&words, width)
    }

    pub fn from_fn(width: usize, bit: impl FnMut(usize) -> bool) -> Self {
        Self::from_bits((0..width).map(bit).collect())
    }

    pub fn width(&self) -> usize {
        self.bits().len()
    }

    pub fn bit(&self, index: usize) -> bool {
        self.bits()[index]
    }

    fn from_bits(mut bits: Wide) -> Self {
        bits.force_align();
        bits.set_uninitialized(false);
        Self::from_words(bits.as_raw_slice(), bits.len())
    }

    pub fn write_to(&self, words: &mut [u64]) {
        match self {
            Self::Word(word, _) => words[0] = *word,
            Self::Wide(bits) => words.view_bits_mut()[..bits.len()].copy_from_bitslice(bits),
        }
    }

    fn bits(&self) -> &BitSlice<u64, Lsb0> {
        match self {
            Self::Word(word, width) => &word.view_bits()[..*width],
            Self::Wide(bits) => bits,
        }
    }

    /// As an address, a shift amount or a condition: anything too large is `usize::MAX`.
    pub fn index(&self) -> usize {
        match self {
            Self::Word(word, _) => usize::try_from(*word).unwrap_or(usize::MAX),
            Self::Wide(bits) if bits[32..].any() => usize::MAX,
            Self::Wide(bits) => bits[..32].load_le(),
        }
    }

    /// The result of `operator` on the values numbered `args`.
    pub fn apply(operator: Operator, args: &[usize], values: &[Value], width: usize) -> Value {
        if width <= 64 && args.iter().all(|&arg| matches!(values[arg], Self::Word(..))) {
            let arg = |i: usize| match values[args[i]] {
                Self::Word(word, width) => (word, width),
                Self::Wide(_) => unreachable!("every argument is a word"),
            };
            Self::Word(on_words(operator, args.len(), arg) & top_mask(width), width)
        } else {
            on_bits(operator, &args.iter().map(|&arg| &values[arg]).collect::<Vec<_>>(), width)
        }
    }
}

fn on_words(operator: Operator, count: usize, arg: impl Fn(usize) -> (u64, usize)) -> u64 {
    let (a, b) = (|| arg(0).0, || arg(1).0);
    match operator {
        Operator::Const(value) => value,
        Operator::Not => !a(),
        Operator::And => a() & b(),
        Operator::Or => a() | b(),
        Operator::Xor => a() ^ b(),
        Operator::Add => a().wrapping_add(b()),
        Operator::Sub => a().wrapping_sub(b()),
        Operator::Mul => a().wrapping_mul(b()),
        Operator::Div => a().checked_div(b()).unwrap_or(u64::MAX),
        Operator::Shl => a().unbounded_shl(b().min(64) as u32),
        Operator::Shr => a().unbounded_shr(b().min(64) as u32),
        Operator::Eq => (a() == b()).into(),
        Operator::Ne => (a() != b()).into(),
        Operator::Lt => (a() < b()).into(),
        Operator::Mux => arg(if a() != 0 { 1 } else { 2 }).0,
        Operator::Slice { low } => a() >> low,
        Operator::Concat => (0..count)
            .rev()
            .map(&arg)
            .fold(0, |high, (part, width)| high.unbounded_shl(width as u32) | part),
        Operator::CountOnes => a().count_ones().into(),
        Operator::TrailingZeros => (a().trailing_zeros() as u64).min(arg(0).1 as u64),
    }
}

fn on_bits(operator: Operator, args: &[&Value], width: usize) -> Value {
    let (a, b) = (|| args[0].bits().to_bitvec(), || args[1].bits());
    let number = |number: usize| Value::number(number as u64, width);
    Value::from_bits(match operator {
        Operator::Const(value) => return Value::number(value, width),
        Operator::Not => !a(),
        Operator::And => a() & b(),
        Operator::Or => a() | b(),
        Operator::Xor => a() ^ b(),
        Operator::Add => add(&a(), b(), false),
        Operator::Sub => add(&a(), &!b().to_bitvec(), true),
        Operator::Mul => b().iter_ones().fold(Wide::repeat(false, width), |product, place| {
            add(&product, &shift_up(&a(), place), false)
        }),
        Operator::Div => unreachable!("the builder expands wide division"),
        Operator::Shl => shift_up(&a(), args[1].index()),
        Operator::Shr => {
            let mut kept = a().split_off(args[1].index().min(width));
            kept.resize(width, false);
            kept
        }
        Operator::Eq => return number((a() == b()).into()),
        Operator::Ne => return number((a() != b()).into()),
        Operator::Lt => return number((a() ^ b()).last_one().is_some_and(|top| b()[top]).into()),
        Operator::Mux => return args[if args[0].index() != 0 { 1 } else { 2 }].clone(),
        Operator::Slice { low } => args[0].bits()[low..low + width].to_bitvec(),
        Operator::Concat => args.iter().flat_map(|part| part.bits().iter().by_vals()).collect(),
        Operator::CountOnes => return number(a().count_ones()),
        Operator::TrailingZeros => return number(a().first_one().unwrap_or(a().len())),
    })
}

fn add(a: &BitSlice<u64>, b: &BitSlice<u64>, mut carry: bool) -> Wide {
    let full_adder = |(a, b): (bool, bool)| {
        let sum = a ^ b ^ carry;
        carry = (a & b) | (carry & (a ^ b));
        sum
    };
    a.iter().by_vals().zip(b.iter().by_vals()).map(full_adder).collect()
}

fn shift_up(bits: &BitSlice<u64>, amount: usize) -> Wide {
    let mut shifted = Wide::repeat(false, amount.min(bits.len()));
    shifted.extend_from_bitslice(&bits[..bits.len() - shifted.len()]);
    shifted
}
