//! SystemVerilog's rules for the width and the sign of an expression.
//!
//! An expression is as wide as its widest operand or as its context, and signed only if every operand is.
//! So its operators are kept as a tree until the whole of it is known.

use warpwright_hdl::{Bit, Bits, concat, mux};

pub struct Operand {
    pub width: usize,
    pub is_signed: bool,
    form: Box<Form>,
}

enum Form {
    Sized(Bits),
    Fill(bool),
    Not(Operand),
    Negated(Operand),
    Arithmetic(String, [Operand; 2]),
    /// A shift, whose amount keeps its own width.
    Shift(String, Operand, Bits),
    Power(Operand, u64),
    Choice(Bit, [Operand; 2]),
}

pub fn extended(bits: Bits, width: usize, is_signed: bool) -> Bits {
    match width.saturating_sub(bits.width()) {
        more @ 1.. if is_signed => concat([bits, mux(sign(bits), Bits::ones(more), 0)]),
        _ => bits.resize(width),
    }
}

fn sign(bits: Bits) -> Bit {
    bits.bit(bits.width() - 1)
}

fn negated_if(condition: Bit, bits: Bits) -> Bits {
    mux(condition, !bits + 1, bits)
}

/// A division by zero gives zero, as in a two-state simulator.
fn divided(operator: &str, a: Bits, b: Bits, is_signed: bool) -> Bits {
    let [a_is_negative, b_is_negative] = [a, b].map(|it| sign(it) & is_signed);
    let quotient = negated_if(a_is_negative, a) / negated_if(b_is_negative, b);
    let quotient = negated_if(a_is_negative ^ b_is_negative, quotient);
    mux(b.none(), 0, if operator == "/" { quotient } else { a - quotient * b })
}

impl Operand {
    pub fn sized(bits: Bits, is_signed: bool) -> Self {
        Self { width: bits.width(), is_signed, form: Form::Sized(bits).into() }
    }

    pub fn unsigned(bits: Bits) -> Self {
        Self::sized(bits, false)
    }

    pub fn fill(value: bool) -> Self {
        Self { width: 1, is_signed: false, form: Form::Fill(value).into() }
    }

    fn wrapped(self, form: impl FnOnce(Self) -> Form) -> Self {
        Self { width: self.width, is_signed: self.is_signed, form: form(self).into() }
    }

    pub fn inverted(self) -> Self {
        self.wrapped(Form::Not)
    }

    pub fn negated(self) -> Self {
        self.wrapped(Form::Negated)
    }

    pub fn shifted(self, operator: &str, amount: Bits) -> Self {
        self.wrapped(|it| Form::Shift(operator.into(), it, amount))
    }

    pub fn power(self, exponent: u64) -> Self {
        self.wrapped(|it| Form::Power(it, exponent))
    }

    fn of_pair(pair: [Self; 2], form: impl FnOnce([Self; 2]) -> Form) -> Self {
        let (width, is_signed) =
            (pair[0].width.max(pair[1].width), pair[0].is_signed && pair[1].is_signed);
        Self { width, is_signed, form: form(pair).into() }
    }

    pub fn arithmetic(operator: &str, pair: [Self; 2]) -> Self {
        Self::of_pair(pair, |pair| Form::Arithmetic(operator.into(), pair))
    }

    pub fn choice(condition: Bit, pair: [Self; 2]) -> Self {
        Self::of_pair(pair, |pair| Form::Choice(condition, pair))
    }

    /// Both values at their common width, and whether they are compared as signed numbers.
    pub fn aligned(&self, other: &Self) -> ([Bits; 2], bool) {
        let (width, is_signed) = (self.width.max(other.width), self.is_signed && other.is_signed);
        ([self, other].map(|it| it.at(width, is_signed)), is_signed)
    }

    pub fn less_than(&self, other: &Self) -> Bit {
        match self.aligned(other) {
            ([a, b], true) => a.lt_signed(b),
            ([a, b], false) => a.lt(b),
        }
    }

    /// The value where nothing around it has a say in its width.
    pub fn alone(&self) -> Bits {
        self.at(self.width, self.is_signed)
    }

    /// The value when it is assigned to `width` bits.
    pub fn assigned(&self, width: usize) -> Bits {
        self.at(self.width.max(width), self.is_signed).resize(width)
    }

    pub fn at(&self, width: usize, is_signed: bool) -> Bits {
        let at = |operand: &Self| operand.at(width, is_signed);
        match &*self.form {
            &Form::Sized(bits) => extended(bits, width, is_signed),
            &Form::Fill(value) => {
                if value {
                    Bits::ones(width)
                } else {
                    Bits::lit(width, 0)
                }
            }
            Form::Not(value) => !at(value),
            Form::Negated(value) => !at(value) + 1,
            Form::Choice(condition, [a, b]) => mux(*condition, at(a), at(b)),
            Form::Shift(operator, value, amount) => match &**operator {
                ">>>" if is_signed => at(value).shr_signed(*amount),
                ">>" | ">>>" => at(value) >> *amount,
                _ => at(value) << *amount,
            },
            Form::Power(base, exponent) => {
                let base = at(base);
                let step = |product: Bits, bit| {
                    if exponent >> bit & 1 == 1 {
                        product * product * base
                    } else {
                        product * product
                    }
                };
                (0..u64::BITS - exponent.leading_zeros()).rev().fold(Bits::lit(width, 1), step)
            }
            Form::Arithmetic(operator, [a, b]) => match (&**operator, at(a), at(b)) {
                ("+", a, b) => a + b,
                ("-", a, b) => a - b,
                ("*", a, b) => a * b,
                ("&", a, b) => a & b,
                ("|", a, b) => a | b,
                ("^", a, b) => a ^ b,
                ("/" | "%", a, b) => divided(operator, a, b, is_signed),
                (_, a, b) => !(a ^ b),
            },
        }
    }
}
