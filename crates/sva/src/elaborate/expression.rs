//! Expressions and their operators.

use warpwright_hdl::{Bit, Bits, any, concat};

use super::operand::{Operand, extended};
use super::{Elaborator, Entity, MAX_BITS, ScopeId};
use crate::Result;
use crate::syntax::{Expression, Form, Number};
use crate::token::{Token, unsupported};

/// The most bits in a product or a quotient, whose logic grows with the square of that.
const MAX_PRODUCT_BITS: usize = 256;

fn pattern(number: &Number, is_set: impl Fn(Option<bool>) -> bool) -> Bits {
    Bits::pattern(number.bits.len(), |bit| is_set(number.bits[bit]))
}

impl Elaborator<'_> {
    pub(super) fn operand(&mut self, expression: &Expression, scope: ScopeId) -> Result<Operand> {
        self.nested(&expression.place, |this| this.bare_operand(expression, scope))
    }

    pub(super) fn condition(&mut self, expression: &Expression, scope: ScopeId) -> Result<Bit> {
        Ok(self.operand(expression, scope)?.alone().any())
    }

    /// The value of `operand` if it is a constant, which is cut to the range of the result.
    pub(super) fn as_integer(&mut self, operand: &Operand) -> Option<i64> {
        let value =
            self.known(extended(operand.alone(), operand.width.max(64) + 1, operand.is_signed))?;
        let is_negative = value.bit(value.width() - 1);
        let low = (0..64).map(|bit| i64::from(value.bit(bit)) << bit).fold(0, |all, it| all | it);
        let fits = (62..value.width()).all(|bit| value.bit(bit) == is_negative);
        Some(if fits {
            low
        } else if is_negative {
            -1 << 62
        } else {
            (1 << 62) - 1
        })
    }

    pub(super) fn integer(&mut self, expression: &Expression, scope: ScopeId) -> Result<i64> {
        let operand = self.operand(expression, scope)?;
        self.as_integer(&operand).ok_or_else(|| expression.place.error("this must be a constant"))
    }

    /// A constant count of bits or of repetitions.
    pub(super) fn size(
        &mut self,
        expression: &Expression,
        scope: ScopeId,
        least: usize,
    ) -> Result<usize> {
        let value = self.integer(expression, scope)?;
        let size = usize::try_from(value).ok().filter(|it| (least..=MAX_BITS).contains(it));
        size.ok_or_else(|| {
            expression
                .place
                .error(format!("this is {value}, and must be from {least} to {MAX_BITS}"))
        })
    }

    /// Runs `build` on an expression that may never be chosen.
    pub(super) fn dead_if<T>(&mut self, is_dead: bool, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.is_dead;
        self.is_dead |= is_dead;
        let built = build(self);
        self.is_dead = outer;
        built
    }

    fn bare_operand(&mut self, expression: &Expression, scope: ScopeId) -> Result<Operand> {
        Ok(match &*expression.form {
            Form::Number(number) if number.bits.contains(&None) => {
                let error = expression.place.error("the hardware has no `x` or `z`");
                return Err(error
                    .help("they may stand for any bit after `==?`, in `inside` and in `casez`"));
            }
            Form::Number(number) => {
                Operand::sized(pattern(number, |it| it == Some(true)), number.is_signed)
            }
            &Form::Fill(value) => Operand::fill(value),
            Form::Name(_) | Form::Select(..) => self.read_selected(expression, scope)?,
            Form::Unary(operator, value) => unary(operator.text(), self.operand(value, scope)?),
            Form::Binary(operator, left, right) => self.binary(operator, [left, right], scope)?,
            Form::Conditional([condition, if_true, if_false]) => {
                let condition = self.condition(condition, scope)?;
                let decided = self.decided(condition);
                let if_true =
                    self.dead_if(decided == Some(false), |this| this.operand(if_true, scope))?;
                let if_false =
                    self.dead_if(decided == Some(true), |this| this.operand(if_false, scope))?;
                Operand::choice(condition, [if_true, if_false])
            }
            Form::Concatenation(..) => {
                let parts = self.parts(expression, scope)?;
                Operand::unsigned(parts.ok_or_else(|| expression.place.error("this has no bits"))?)
            }
            Form::Call(name, arguments) if name.text().starts_with('$') => {
                self.system_call(name, arguments, scope)?
            }
            Form::Call(name, arguments) => self.call(name, arguments, scope)?,
            Form::Cast(to, value) => self.cast(to, value, scope)?,
            Form::Inside(value, members) => {
                let value = self.operand(value, scope)?;
                let has = |(member, upper): &(Expression, Option<Expression>)| match upper {
                    None => self.matches(&value, member, scope),
                    Some(upper) => Ok(!(value.less_than(&self.operand(member, scope)?)
                        | self.operand(upper, scope)?.less_than(&value))),
                };
                Operand::unsigned(any(members.iter().map(has).collect::<Result<Vec<_>>>()?))
            }
        })
    }

    /// The bits of one part of a concatenation, which has none if it is repeated zero times.
    fn parts(&mut self, expression: &Expression, scope: ScopeId) -> Result<Option<Bits>> {
        let Form::Concatenation(parts, count) = &*expression.form else {
            return Ok(Some(self.operand(expression, scope)?.alone()));
        };
        let count = count.as_ref().map_or(Ok(1), |it| self.size(it, scope, 0))?;
        let parts =
            parts.iter().rev().map(|it| self.parts(it, scope)).collect::<Result<Vec<_>>>()?;
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        match count.saturating_mul(parts.iter().map(|it| it.width()).sum()) {
            0 => Ok(None),
            1..=MAX_BITS => Ok(Some(concat(parts.repeat(count)))),
            _ => Err(expression.place.error(format!("a value has at most {MAX_BITS} bits"))),
        }
    }

    /// Whether `value` equals `label`, in whose digits `x`, `z` and `?` stand for any bit.
    pub(super) fn matches(
        &mut self,
        value: &Operand,
        label: &Expression,
        scope: ScopeId,
    ) -> Result<Bit> {
        let Form::Number(number) = &*label.form else {
            let ([a, b], _) = value.aligned(&self.operand(label, scope)?);
            return Ok(a.eq(b));
        };
        let ([a, b], is_signed) = value
            .aligned(&Operand::sized(pattern(number, |it| it == Some(true)), number.is_signed));
        Ok(((a ^ b) & !extended(pattern(number, |it| it.is_none()), a.width(), is_signed)).none())
    }

    fn binary(
        &mut self,
        operator: &Token,
        [left, right]: [&Expression; 2],
        scope: ScopeId,
    ) -> Result<Operand> {
        let (text, a) = (operator.text(), self.operand(left, scope)?);
        if ["&&", "||", "->"].contains(&text) {
            let a = if text == "->" { a.alone().none() } else { a.alone().any() };
            let is_decided = self.decided(a) == Some(text != "&&");
            let b = self.dead_if(is_decided, |this| this.condition(right, scope))?;
            return Ok(Operand::unsigned(if is_decided {
                a
            } else if text == "&&" {
                a & b
            } else {
                a | b
            }));
        } else if text.ends_with('?') {
            return Ok(Operand::unsigned(self.matches(&a, right, scope)? ^ text.starts_with('!')));
        }
        let b = match self.state_of(left, right, scope)? {
            Some(state) => Operand::unsigned(state),
            None => self.operand(right, scope)?,
        };
        Ok(match text {
            "<->" => Operand::unsigned(a.alone().any().eq(b.alone().any())),
            "==" | "===" | "!=" | "!==" => {
                let ([a, b], _) = a.aligned(&b);
                Operand::unsigned(if text.starts_with('!') { a.ne(b) } else { a.eq(b) })
            }
            "<" => Operand::unsigned(a.less_than(&b)),
            ">" => Operand::unsigned(b.less_than(&a)),
            "<=" => Operand::unsigned(!b.less_than(&a)),
            ">=" => Operand::unsigned(!a.less_than(&b)),
            "<<" | ">>" | "<<<" | ">>>" => a.shifted(text, b.alone()),
            "*" | "/" | "%" | "**" if a.width.max(b.width) > MAX_PRODUCT_BITS => {
                return Err(
                    operator.error(format!("`{text}` takes at most {MAX_PRODUCT_BITS} bits"))
                );
            }
            "**" => match self.as_integer(&b).and_then(|it| u64::try_from(it).ok()) {
                Some(exponent) => a.power(exponent),
                None => {
                    return Err(unsupported(
                        &operator.place,
                        "an exponent that is negative or no constant",
                    ));
                }
            },
            _ => Operand::arithmetic(text, [a, b]),
        })
    }

    fn cast(&mut self, to: &Expression, value: &Expression, scope: ScopeId) -> Result<Operand> {
        let (value, name) = (self.operand(value, scope)?, to.name().map_or("", Token::name));
        let (width, is_signed) = match (name, self.find(name, scope)) {
            ("signed" | "unsigned", _) => (value.width, name == "signed"),
            ("bit" | "logic", _) => (1, false),
            ("int" | "integer", _) => (32, true),
            (_, Some(Entity::Type(to))) => (to.width(), to.is_signed),
            _ => (self.size(to, scope, 1)?, value.is_signed),
        };
        Ok(Operand::sized(value.assigned(width), is_signed))
    }
}

fn unary(operator: &str, value: Operand) -> Operand {
    let reduced = match operator.trim_matches('~') {
        "" => return value.inverted(),
        "+" => return value,
        "-" => return value.negated(),
        "!" => value.alone().none(),
        "&" => (!value.alone()).none(),
        "|" => value.alone().any(),
        _ => value.alone().count_ones().bit(0),
    };
    Operand::unsigned(if operator.contains('~') { !reduced } else { reduced })
}
