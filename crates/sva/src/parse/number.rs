//! Number literals.

use crate::Result;
use crate::elaborate::MAX_BITS;
use crate::syntax::Number;
use crate::token::Token;

const INTEGER_BITS: usize = 32;

fn decimal(token: &Token, digits: &str) -> Result<Vec<Option<bool>>> {
    let value: u128 = digits
        .replace('_', "")
        .parse()
        .map_err(|_| token.error("this is no decimal number below 2^128"))?;
    Ok((0..u128::BITS - value.leading_zeros()).map(|bit| Some(value >> bit & 1 == 1)).collect())
}

pub fn plain(token: &Token) -> Result<Number> {
    let mut bits = decimal(token, token.text())?;
    bits.resize(INTEGER_BITS.max(bits.len() + 1), Some(false));
    Ok(Number { bits, is_signed: true })
}

pub fn based(width: Option<&Token>, token: &Token) -> Result<Number> {
    let text = token.text()[1..].to_ascii_lowercase();
    let (base, digits) = text.trim_start_matches('s').split_at(1);
    let mut bits = Vec::new();
    if base == "d" {
        bits = decimal(token, digits.trim())?;
    }
    let each =
        [("b", 1), ("o", 3), ("h", 4)].into_iter().find(|it| it.0 == base).map_or(0, |it| it.1);
    for digit in digits.trim().chars().rev().filter(|&it| it != '_' && each > 0) {
        let value = digit.to_digit(1 << each);
        if value.is_none() && !"xz?".contains(digit) {
            return Err(token.error(format!("`{digit}` is no digit in this base")));
        }
        bits.extend((0..each).map(|bit| value.map(|it| it >> bit & 1 == 1)));
    }
    let count =
        width.map_or(Ok(INTEGER_BITS.max(bits.len())), |it| it.text().replace('_', "").parse());
    let count = count.ok().filter(|it| (1..=MAX_BITS).contains(it));
    let count = count.ok_or_else(|| {
        width.unwrap_or(token).error(format!("a number has 1 to {MAX_BITS} bits"))
    })?;
    bits.resize(count, if bits.last() == Some(&None) { None } else { Some(false) });
    Ok(Number { bits, is_signed: text.starts_with('s') })
}
