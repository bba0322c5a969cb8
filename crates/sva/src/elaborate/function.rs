//! System functions, and the file's own.

use warpwright_hdl::Bits;

use super::operand::Operand;
use super::process::Control;
use super::{Elaborator, Entity, ScopeId};
use crate::Result;
use crate::syntax::{Expression, Statement, Storage};
use crate::token::{Token, unsupported};

/// The most cycles that `$past` looks back.
const MAX_PAST: i64 = 4096;

fn integer(value: u64) -> Operand {
    Operand::sized(Bits::lit(32, value), true)
}

impl Elaborator<'_> {
    pub(super) fn system_call(
        &mut self,
        name: &Token,
        arguments: &[Expression],
        scope: ScopeId,
    ) -> Result<Operand> {
        let (text, most) = (name.text(), if name.is("$past") { 3 } else { 1 });
        let Some(first) = arguments.first().filter(|_| arguments.len() <= most) else {
            return Err(unsupported(
                &name.place,
                &format!("`{text}` with {} arguments", arguments.len()),
            ));
        };
        match text {
            "$bits"
                if let Some(Entity::Type(it)) =
                    first.name().and_then(|it| self.find(it.name(), scope)) =>
            {
                return Ok(integer(it.width() as u64));
            }
            "$bits" => {
                return Ok(integer(
                    self.dead_if(true, |this| this.operand(first, scope))?.width as u64,
                ));
            }
            "$size" => return Ok(integer(self.outermost_count(first, scope)? as u64)),
            "$clog2" => {
                return Ok(integer(
                    (self.integer(first, scope)?.max(1) as u64).next_power_of_two().ilog2().into(),
                ));
            }
            _ => {}
        }
        let operand = self.operand(first, scope)?;
        let value = operand.alone();
        Ok(match text {
            "$signed" | "$unsigned" => Operand::sized(value, text == "$signed"),
            "$sampled" => Operand::sized(value, operand.is_signed),
            "$countones" => Operand::sized(value.count_ones().resize(32), true),
            "$onehot" => Operand::unsigned(value.is_onehot()),
            "$onehot0" => Operand::unsigned(value.is_onehot0()),
            "$isunknown" => Operand::unsigned(Bits::lit(1, 0)),
            "$rose" => Operand::unsigned(value.bit(0) & !self.unit.delayed(value.bit(0))),
            "$fell" => Operand::unsigned(!value.bit(0) & self.unit.delayed(value.bit(0))),
            "$stable" => Operand::unsigned(self.unit.delayed(value).eq(value)),
            "$changed" => Operand::unsigned(self.unit.delayed(value).ne(value)),
            "$past" => {
                let cycles = arguments.get(1).map_or(Ok(1), |it| self.integer(it, scope))?;
                if !(1..=MAX_PAST).contains(&cycles) {
                    return Err(name.error(format!("`$past` looks back 1 to {MAX_PAST} cycles")));
                }
                let gate = arguments.get(2).map(|it| self.condition(it, scope)).transpose()?;
                let earlier = |value, _| {
                    self.nested(&name.place, |this| Ok(this.unit.delayed_while(value, gate)))
                };
                Operand::sized((0..cycles).try_fold(value, earlier)?, operand.is_signed)
            }
            _ => return Err(name.unsupported()),
        })
    }

    pub(super) fn call(
        &mut self,
        name: &Token,
        arguments: &[Expression],
        scope: ScopeId,
    ) -> Result<Operand> {
        let Some(&Entity::Function(function, home)) = self.enclosing(scope).find_map(|it| {
            it.entities.get(name.name()).filter(|it| matches!(it, Entity::Function(..)))
        }) else {
            return Err(self.unknown(name, scope));
        };
        let inner = self.open(home, None);
        let result = self.declare_locals(&function.result, inner)?[0];
        let (mut given, mut body) = (arguments.iter(), Vec::new());
        for statement in &function.body {
            let Statement::Declare(declared) = statement else {
                body.push(statement);
                continue;
            };
            if declared.storage == Storage::Output {
                return Err(unsupported(&declared.names[0].name.place, "a function's output"));
            }
            let variables = self.declare_locals(declared, inner)?;
            for (variable, declarator) in variables
                .into_iter()
                .zip(&declared.names)
                .filter(|_| declared.storage == Storage::Input)
            {
                match given.next() {
                    Some(argument) => {
                        let value = self.operand(argument, scope)?;
                        self.set_local(variable, &value);
                    }
                    None if declarator.value.is_some() => {}
                    None => {
                        return Err(name.error(format!(
                            "`{}` needs a value for `{}`",
                            name.name(),
                            declarator.name.name()
                        )));
                    }
                }
            }
        }
        if let Some(extra) = given.next() {
            return Err(extra.place.error(format!("`{}` has no such argument", name.name())));
        }
        self.set_local(result, &Operand::fill(false));
        // A call that is never chosen may be a recursion's last.
        if !self.is_dead {
            let control = Control { call: Some((result, Bits::lit(1, 1))), ..Control::default() };
            let outer = std::mem::replace(&mut self.frame.control, control);
            let ran = body.into_iter().try_for_each(|it| self.statement(it, inner));
            self.frame.control = outer;
            ran?;
        }
        Ok(Operand::sized(self.frame.values[&result], self.variables[result].data_type.is_signed))
    }
}
