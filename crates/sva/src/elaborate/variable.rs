//! Variables and nets: which process drives each of their bits, and reading them.

use std::ops::Range;

use warpwright_hdl::bind::Register;
use warpwright_hdl::system::Value;
use warpwright_hdl::{Bits, concat};
use warpwright_io::Place;

use super::operand::Operand;
use super::process::Body;
use super::{Elaborator, Entity, ProcessId, ScopeId, Type, VariableId};
use crate::Result;
use crate::syntax::{Assignment, Expression, Form, Selection, Statement};
use crate::token::Token;

pub struct Variable {
    pub name: Token,
    /// The name in waveforms, for a variable that is not local.
    pub path: Option<String>,
    pub data_type: Type,
    pub initial: Option<Value>,
    /// The value of an `anyconst` variable.
    pub free: Option<Bits>,
    /// In order, and without overlap.
    pub drivers: Vec<Driver>,
}

#[derive(Clone)]
pub struct Driver {
    pub bits: Range<usize>,
    pub process: ProcessId,
    /// The flip-flops of a clocked process.
    pub register: Option<Register>,
}

impl Variable {
    pub fn is_free(&self) -> bool {
        self.free.is_some()
    }

    pub fn is_local(&self) -> bool {
        self.path.is_none()
    }
}

fn slice(value: &Value, bits: &Range<usize>) -> Value {
    Value::from_fn(bits.len(), |bit| value.bit(bits.start + bit))
}

/// The targets of the assignments in `statement`, and the names that it declares.
fn targets<'a>(
    statement: &'a Statement,
    found: &mut Vec<(&'a Expression, Vec<&'a str>)>,
    locals: &mut Vec<&'a str>,
) {
    let outer = locals.len();
    match statement {
        Statement::Declare(declared) => {
            return locals.extend(declared.names.iter().map(|it| it.name.name()));
        }
        Statement::Assign(it) => found.push((&it.target, locals.clone())),
        Statement::Block(all) => all.iter().for_each(|it| targets(it, found, locals)),
        Statement::If(_, arms) => arms.iter().for_each(|it| targets(it, found, locals)),
        Statement::Case { arms, .. } => arms.iter().for_each(|it| targets(&it.1, found, locals)),
        Statement::For(header, body) => {
            locals.push(header.variable.names[0].name.name());
            targets(body, found, locals);
        }
        _ => {}
    }
    locals.truncate(outer);
}

impl<'a> Elaborator<'a> {
    /// Whether `expression` reads only parameters and the variables of `generate` loops.
    fn is_static(&self, expression: &Expression, scope: ScopeId, locals: &[&str]) -> bool {
        let is_static = |it: &Expression| self.is_static(it, scope, locals);
        match &*expression.form {
            Form::Number(_) | Form::Fill(_) => true,
            Form::Name(path) => {
                !locals.contains(&path[0].name())
                    && matches!(self.find(path[0].name(), scope), Some(Entity::Constant(..)))
            }
            Form::Unary(_, value) => is_static(value),
            Form::Binary(_, left, right) => is_static(left) && is_static(right),
            Form::Conditional(all) => all.iter().all(is_static),
            Form::Call(name, all) => {
                name.is("$bits") || name.is("$clog2") && all.iter().all(is_static)
            }
            _ => false,
        }
    }

    /// Notes that `process` drives the bits that the constant selections of `target` lead to.
    fn claim(
        &mut self,
        target: &Expression,
        process: ProcessId,
        scope: ScopeId,
        locals: &[&str],
    ) -> Result<()> {
        if let Form::Concatenation(parts, None) = &*target.form {
            return parts.iter().try_for_each(|it| self.claim(it, process, scope, locals));
        }
        let (mut prefix, mut inner) = (target, target);
        while let Form::Select(value, selection) = &*inner.form {
            let (Selection::Index(first)
            | Selection::Range(first, _)
            | Selection::Indexed { start: first, .. }) = selection;
            prefix = if self.is_static(first, scope, locals) { prefix } else { value };
            inner = value;
        }
        let name = inner.name().ok_or_else(|| {
            target.place.error("only the file's own variables can be assigned to")
        })?;
        if !locals.contains(&name.name()) {
            let Some(&Entity::Variable(variable)) = self.find(name.name(), scope) else {
                self.selected(inner, scope)?;
                return Err(name.error(format!("`{}` cannot be assigned to", name.name())));
            };
            // Whether the statement is ever reached shows only when it is built.
            let bits = self.dead_if(true, |this| this.selected(prefix, scope))?.within;
            self.add_driver(variable, bits, process, &name.place)?;
        }
        Ok(())
    }

    fn add_driver(
        &mut self,
        variable: VariableId,
        mut bits: Range<usize>,
        process: ProcessId,
        place: &Place,
    ) -> Result<()> {
        let Variable { name, drivers, free, .. } = &mut self.variables[variable];
        let own = bits.clone();
        let overlapping: Vec<_> = drivers
            .extract_if(.., |it| it.bits.start < own.end && own.start < it.bits.end)
            .collect();
        if free.is_some() || overlapping.iter().any(|it| it.process != process) {
            return Err(place.error(format!("`{}` is driven in more than one place", name.name())));
        }
        for other in overlapping {
            bits = bits.start.min(other.bits.start)..bits.end.max(other.bits.end);
        }
        if !bits.is_empty() {
            drivers.insert(
                drivers.partition_point(|it| it.bits.start < bits.start),
                Driver { bits, process, register: None },
            );
        }
        Ok(())
    }

    pub(super) fn find_drivers(&mut self) -> Result<()> {
        for process in 0..self.processes.len() {
            let (scope, mut found) = (self.processes[process].scope, Vec::new());
            match self.processes[process].body.clone() {
                Body::Drive(variable, _) => {
                    let Variable { name, data_type, .. } = &self.variables[variable];
                    self.add_driver(variable, 0..data_type.width(), process, &name.place.clone())?;
                }
                Body::Assign(Assignment { target, .. }) => found.push((target, Vec::new())),
                Body::Output(target, _) => target.with(|it| self.claim(it, process, scope, &[]))?,
                Body::Always(statement, _) => targets(statement, &mut found, &mut Vec::new()),
            }
            found
                .into_iter()
                .try_for_each(|(target, locals)| self.claim(target, process, scope, &locals))?;
        }
        for Variable { drivers, initial, data_type, .. } in &mut self.variables {
            let initial = initial.clone().unwrap_or_else(|| Value::number(0, data_type.width()));
            for driver in drivers.iter_mut().filter(|it| self.processes[it.process].is_clocked()) {
                driver.register = Some(self.unit.register(&slice(&initial, &driver.bits)));
            }
        }
        Ok(())
    }

    pub(super) fn read(
        &mut self,
        variable: VariableId,
        bits: Range<usize>,
        place: &Place,
    ) -> Result<Bits> {
        let it = &self.variables[variable];
        let unset = |why: &str| place.error(format!("`{}` {why}", it.name.name()));
        if let Some(free) = it.free {
            return Ok(free.slice(bits.start, bits.len()));
        } else if it.is_local() {
            return self
                .frame
                .read(variable, &bits)
                .ok_or_else(|| unset("is read before it has a value"));
        }
        let Some(driver) = it
            .drivers
            .iter()
            .find(|it| it.bits.end > bits.start)
            .filter(|it| it.bits.start <= bits.start)
        else {
            let initial = it.initial.as_ref().filter(|_| it.drivers.is_empty());
            let initial = initial.ok_or_else(|| {
                unset("is read where nothing drives it").help("for a constant that the prover picks, put `(* anyconst *)` before its declaration")
            })?;
            return Ok(Bits::pattern(bits.len(), |bit| initial.bit(bits.start + bit)));
        };
        let (Driver { bits: driven, process, register }, name) = (driver.clone(), it.name.clone());
        let own = bits.start..bits.end.min(driven.end);
        let low = match (
            register,
            self.frame.read(variable, &own).filter(|_| self.frame.process == Some(process)),
        ) {
            (_, Some(assigned)) => assigned,
            (Some(register), None) => register.value.slice(own.start - driven.start, own.len()),
            (None, None) => {
                let result = self.nested(place, |this| this.build(process))?;
                let looped =
                    || place.error(format!("`{}` depends on itself within one cycle", name.name()));
                result.ok_or_else(looped)?.read(variable, &own).ok_or_else(|| {
                    let error = place.error(format!(
                        "`{}` is not assigned on every path of its block",
                        name.name()
                    ));
                    error.help("give it a value at the top of the block, or make it a register")
                })?
            }
        };
        match own.end..bits.end {
            rest if rest.is_empty() => Ok(low),
            rest => Ok(concat([low, self.read(variable, rest, place)?])),
        }
    }

    pub(super) fn set_local(&mut self, variable: VariableId, value: &Operand) {
        let width = self.variables[variable].data_type.width();
        self.frame.values.insert(variable, value.assigned(width));
        self.frame.is_assigned.insert(variable, vec![true; width]);
    }

    pub(super) fn rank_statements(&mut self) -> Result<()> {
        for (scope, variable) in std::mem::take(&mut self.ranks) {
            let Variable { name, data_type, .. } = &self.variables[variable];
            let level = self.read(variable, 0..data_type.width(), &name.place.clone())?;
            let beside =
                self.statements.iter_mut().filter(|it| *it.path == *self.scopes[scope].path);
            beside.for_each(|it| it.ranking.push(level));
        }
        Ok(())
    }

    /// Shows in waveforms each variable that has a whole value.
    pub(super) fn name_variables(&mut self) {
        let mut taken: rustc_hash::FxHashSet<_> = self.m.names().into_iter().collect();
        for variable in 0..self.variables.len() {
            let Variable { path, name, data_type, free, .. } = &self.variables[variable];
            let Some(path) = path.clone().filter(|it| free.is_none() && taken.insert(it.clone()))
            else {
                continue;
            };
            if let Ok(value) = self.read(variable, 0..data_type.width(), &name.place.clone()) {
                self.m.name(path, value.resize(value.width()));
            }
        }
    }
}
