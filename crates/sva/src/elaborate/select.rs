//! Names and the selections after them, as they are read and as they are assigned to.

use std::ops::Range;

use warpwright_hdl::{Bit, Bits, mux};
use warpwright_io::InputError;

use super::operand::{Operand, extended};
use super::{Bounds, Elaborator, Entity, ScopeId, Type, UNIT, VariableId};
use crate::Result;
use crate::syntax::{Expression, Form, Selection};
use crate::token::{Token, unsupported};

/// The bits that an index needs beside its own, for a sign and for any offset.
const INDEX_BITS: usize = 34;

pub enum Whole {
    Variable(VariableId),
    Value(Bits),
}

/// Some of the bits of a value.
pub struct Selected {
    pub whole: Whole,
    /// The bits that the constant selections at the start lead to. Empty in dead code that is out of range.
    pub within: Range<usize>,
    /// The selections after those: the offset and the width that each takes from the one before, and
    /// whether it is in range.
    pub steps: Vec<(Bits, usize, Bit)>,
    pub data_type: Type,
}

impl Selected {
    fn all_of(whole: Whole, data_type: Type) -> Self {
        Self { whole, within: 0..data_type.width(), steps: Vec::new(), data_type }
    }

    /// `old`, which are the bits `within`, with `value` in the selected ones.
    pub fn replaced(steps: &[(Bits, usize, Bit)], old: Bits, value: Bits) -> Bits {
        let Some((&(offset, width, is_in_range), rest)) = steps.split_first() else { return value };
        let part = Self::replaced(rest, (old >> offset).resize(width), value);
        let [mask, part] = [Bits::ones(width), part].map(|it| it.resize(old.width()) << offset);
        mux(is_in_range, old & !mask | part, old)
    }
}

impl Elaborator<'_> {
    /// A signal of the unit, if `path` leads to one. A memory is an array of its words.
    fn unit_signal(&mut self, path: &[Token]) -> Result<(Bits, Type)> {
        let is_own_name = path.len() > 1 && path[0].name() == self.unit.name();
        let path = &path[usize::from(is_own_name)..];
        let mut names: Vec<_> = path.iter().map(|it| it.name().to_owned()).collect();
        let (place, known) = match self.unit.signal(&names) {
            Ok(bits) => return Ok((bits, Type::vector(bits.width(), false))),
            Err(unknown) => unknown,
        };
        let (stem, mut words) = (names.pop().unwrap_or_default(), Vec::new());
        while let Ok(word) =
            self.unit.signal(&[&names[..], &[format!("{stem}_{}", words.len())]].concat())
        {
            words.push(word);
        }
        if let Some(first) =
            words.first().filter(|first| words.iter().all(|it| it.width() == first.width()))
        {
            let dimensions =
                [words.len(), first.width()].map(|it| Bounds { left: it as i64 - 1, right: 0 });
            return Ok((
                warpwright_hdl::concat(words),
                Type { dimensions: dimensions.into(), unpacked: 1, is_signed: false },
            ));
        }
        let scope = [self.unit.name()].into_iter().chain(path[..place].iter().map(Token::name));
        let (noun, scope) = (
            if place + 1 == path.len() { "signal" } else { "instance" },
            Vec::from_iter(scope).join("."),
        );
        let error = path[place].error(format!("`{scope}` has no {noun} `{}`", path[place].name()));
        Err(error.nearest_of(path[place].name(), known.iter().map(String::as_str)))
    }

    /// The value that a waveform calls `name`, if `signal` is an enum of the unit and nothing else has that name.
    pub(super) fn state_of(
        &mut self,
        signal: &Expression,
        name: &Expression,
        scope: ScopeId,
    ) -> Result<Option<Bits>> {
        let name = name.name().filter(|it| scope != UNIT && self.find(it.name(), scope).is_none());
        let (Form::Name(path), Some(name)) = (&*signal.form, name) else { return Ok(None) };
        let Ok((bits, _)) = self.unit_signal(path) else { return Ok(None) };
        let states = bits.shape().state_names();
        match states.iter().position(|&it| it == name.name()) {
            Some(value) => Ok(Some(Bits::lit(bits.width(), value as u64))),
            None if states.is_empty() => Ok(None),
            None => {
                Err(InputError::unknown("state", name.name(), states.iter().copied())
                    .at(&name.place))
            }
        }
    }

    pub(super) fn is_clock(&self, expression: &Expression, scope: ScopeId) -> bool {
        let is_clock = |name: &Token| matches!(self.find(name.name(), scope), Some(Entity::Clock));
        expression.name().is_some_and(|name| is_clock(name) || scope == UNIT && name.is("clk"))
    }

    fn named(&mut self, path: &[Token], scope: ScopeId) -> Result<Selected> {
        let name = &path[0];
        let (bits, data_type) = match (path.len(), self.find(name.name(), scope).cloned()) {
            (1, Some(Entity::Variable(it))) => {
                return Ok(Selected::all_of(
                    Whole::Variable(it),
                    self.variables[it].data_type.clone(),
                ));
            }
            (1, Some(Entity::Constant(bits, data_type))) => (bits, data_type),
            (1, _) if self.is_clock(&Expression::of_name(name), scope) => {
                return Err(name.error("the clock can only follow `posedge`"));
            }
            (1, Some(_)) => return Err(name.error(format!("`{}` is no value", name.name()))),
            (_, Some(_)) => return Err(unsupported(&name.place, "a path into this")),
            (1, None) if scope != UNIT => {
                return Err(match self.unit_signal(path) {
                    Ok(_) => self
                        .unknown(name, scope)
                        .help(format!("to read the unit's `{}`, add it as an input", name.name())),
                    Err(_) => self.unknown(name, scope),
                });
            }
            (1, None) if name.is("rst") => (self.unit.reset(), Type::vector(1, false)),
            // A monitor is clocked only while its unit is.
            (1, None) if name.is("clk_en") => (Bits::lit(1, 1), Type::vector(1, false)),
            // A policy's unit has the parameter of a policy in Verilog.
            (1, None)
                if name.is("N")
                    && let Ok(grant) = self.unit.signal(&["grant".into()]) =>
            {
                (Bits::lit(32, grant.width() as u64), Type::vector(32, true))
            }
            _ => self.unit_signal(path)?,
        };
        Ok(Selected::all_of(Whole::Value(bits), data_type))
    }

    pub(super) fn selected(&mut self, expression: &Expression, scope: ScopeId) -> Result<Selected> {
        let (value, selection) = match &*expression.form {
            Form::Name(path) => return self.named(path, scope),
            Form::Select(value, selection) => (value, selection),
            _ => {
                let operand = self.operand(expression, scope)?;
                return Ok(Selected::all_of(
                    Whole::Value(operand.alone()),
                    Type::vector(operand.width, operand.is_signed),
                ));
            }
        };
        let mut selected = self.nested(&value.place, |this| this.selected(value, scope))?;
        let Type { dimensions, unpacked, is_signed } = &mut selected.data_type;
        let bounds = dimensions
            .first()
            .copied()
            .ok_or_else(|| expression.place.error("a single bit has no parts"))?;
        let (lowest, count) = self.lowest_index(selection, bounds, scope)?;
        match selection {
            Selection::Index(_) => _ = dimensions.remove(0),
            _ => dimensions[0] = Bounds { left: count as i64 - 1, right: 0 },
        }
        *is_signed &= *unpacked > 0;
        *unpacked = unpacked.saturating_sub(usize::from(matches!(selection, Selection::Index(_))));
        let (width, spare) = (selected.data_type.width(), bounds.count() as i64 - count as i64);
        let each = width / count;

        // The position of the selected element that is least significant, counted from the right.
        let number =
            |value: i64| Operand::sized(Bits::lit(64, value as u64), true).assigned(lowest.width());
        let position = match bounds.left >= bounds.right {
            true => lowest - number(bounds.right),
            false => number(bounds.right + 1 - count as i64) - lowest,
        };
        match self.as_integer(&Operand::sized(position, true)) {
            Some(at) if !(0..=spare).contains(&at) && self.is_dead => selected.within = 0..0,
            Some(at) if !(0..=spare).contains(&at) => return Err(outside(expression, bounds)),
            Some(at) if selected.steps.is_empty() && !selected.within.is_empty() => {
                let low = selected.within.start + at as usize * each;
                selected.within = low..low + width;
            }
            _ if spare < 0 => return Err(outside(expression, bounds)),
            _ => {
                let offset = position.resize(17);
                selected.steps.push((
                    if each == 1 { offset } else { offset * each },
                    width,
                    position.le(spare as u64),
                ));
            }
        }
        Ok(selected)
    }

    /// The lowest index that a selection takes, as a wide signed number, and how many it takes.
    fn lowest_index(
        &mut self,
        selection: &Selection,
        bounds: Bounds,
        scope: ScopeId,
    ) -> Result<(Bits, usize)> {
        let mut index = |expression| {
            let operand = self.operand(expression, scope)?;
            Ok::<_, InputError>(extended(
                operand.alone(),
                INDEX_BITS.max(operand.width + 2),
                operand.is_signed,
            ))
        };
        Ok(match selection {
            Selection::Index(at) => (index(at)?, 1),
            Selection::Indexed { start, count, descends } => {
                let (start, count) = (index(start)?, self.size(count, scope, 1)?);
                (if *descends { start - (count - 1) } else { start }, count)
            }
            Selection::Range(left, right) => {
                let lowest = index(if bounds.left >= bounds.right { right } else { left })?;
                let range =
                    Bounds { left: self.integer(left, scope)?, right: self.integer(right, scope)? };
                let is_reversed = range.left != range.right
                    && (range.left > range.right) != (bounds.left >= bounds.right);
                if !self.is_dead && is_reversed {
                    return Err(left.place.error(format!(
                        "this range runs against [{}:{}]",
                        bounds.left, bounds.right
                    )));
                }
                (lowest, range.count().min(super::MAX_BITS + 1))
            }
        })
    }

    /// A selection that is out of range reads as zero.
    pub(super) fn read_selected(
        &mut self,
        expression: &Expression,
        scope: ScopeId,
    ) -> Result<Operand> {
        let Selected { whole, within, steps, data_type } = self.selected(expression, scope)?;
        let is_signed = data_type.is_signed && data_type.unpacked == 0;
        let bits = match whole {
            Whole::Value(bits) if !within.is_empty() => bits.slice(within.start, within.len()),
            Whole::Variable(variable) if !self.is_dead => {
                self.read(variable, within, &expression.place)?
            }
            _ => return Ok(Operand::sized(Bits::lit(data_type.width(), 0), is_signed)),
        };
        let step = |bits: Bits, (offset, width, is_in_range): (Bits, usize, Bit)| {
            mux(is_in_range, (bits >> offset).resize(width), 0)
        };
        Ok(Operand::sized(steps.into_iter().fold(bits, step), is_signed))
    }

    pub(super) fn outermost_count(
        &mut self,
        expression: &Expression,
        scope: ScopeId,
    ) -> Result<usize> {
        Ok(self
            .selected(expression, scope)?
            .data_type
            .dimensions
            .first()
            .map_or(1, |it| it.count()))
    }
}

fn outside(selection: &Expression, bounds: Bounds) -> InputError {
    selection.place.error(format!("this selects outside [{}:{}]", bounds.left, bounds.right))
}
