//! Continuous assignments and `always` blocks.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpwright_hdl::{Bit, Bits, concat, mux};

use super::operand::Operand;
use super::select::{Selected, Whole};
use super::variable::Variable;
use super::{Elaborator, ProcessId, ScopeId, VariableId};
use crate::Result;
use crate::syntax::{Assignment, Expression, Form, Statement};
use crate::token::Token;

pub struct Process<'a> {
    pub body: Body<'a>,
    pub scope: ScopeId,
    progress: Progress,
}

#[derive(Clone)]
pub enum Body<'a> {
    /// A net's value in its declaration, or an input's connection.
    Drive(VariableId, Source<'a>),
    Assign(&'a Assignment),
    /// The connection of an instance's output.
    Output(Source<'a>, VariableId),
    Always(&'a Statement, Option<&'a [Token]>),
}

#[derive(Clone)]
pub enum Source<'a> {
    Expression(&'a Expression),
    Name(Token),
}

impl Source<'_> {
    pub fn with<T>(&self, read: impl FnOnce(&Expression) -> T) -> T {
        match self {
            Self::Expression(value) => read(value),
            Self::Name(name) => read(&Expression::of_name(name)),
        }
    }
}

enum Progress {
    Waiting,
    Running,
    Built(Rc<Frame>),
}

/// What the statements of a process have done so far.
#[derive(Default)]
pub struct Frame {
    pub process: Option<ProcessId>,
    /// By variable: its value after the blocking assignments.
    pub values: FxHashMap<VariableId, Bits>,
    /// By variable and bit: it has a value on every path that leads here.
    pub is_assigned: FxHashMap<VariableId, Vec<bool>>,
    /// By variable: its value after the clock edge.
    next: FxHashMap<VariableId, Bits>,
    pub control: Control,
}

/// Whether the statement at hand is reached.
#[derive(Clone, Default)]
pub struct Control {
    /// The conditions of the branches around it.
    pub conditions: Vec<Bit>,
    /// For each loop around it: no `break` has left the loop.
    pub loops: Vec<Bit>,
    /// In a function: its result, and that it has not returned.
    pub call: Option<(VariableId, Bit)>,
}

impl Frame {
    pub fn read(&self, variable: VariableId, bits: &Range<usize>) -> Option<Bits> {
        let is_assigned = self.is_assigned.get(&variable)?[bits.clone()].iter().all(|&it| it);
        is_assigned.then(|| self.values[&variable].slice(bits.start, bits.len()))
    }
}

impl Control {
    pub fn is_reached(&self) -> Bit {
        warpwright_hdl::all(
            self.conditions.iter().chain(&self.loops).copied().chain(self.call.map(|it| it.1)),
        )
    }
}

impl<'a> Process<'a> {
    pub fn new(body: Body<'a>, scope: ScopeId) -> Self {
        Self { body, scope, progress: Progress::Waiting }
    }

    pub fn is_clocked(&self) -> bool {
        matches!(self.body, Body::Always(_, Some(_)))
    }
}

impl Elaborator<'_> {
    /// What the process has assigned; `None` while it is being built.
    pub(super) fn build(&mut self, process: ProcessId) -> Result<Option<Rc<Frame>>> {
        let Process { body, scope, progress } = &mut self.processes[process];
        match progress {
            Progress::Built(frame) => return Ok(Some(frame.clone())),
            Progress::Running => return Ok(None),
            Progress::Waiting => *progress = Progress::Running,
        }
        let (body, scope) = (body.clone(), *scope);
        let outer = std::mem::replace(
            &mut self.frame,
            Frame { process: Some(process), ..Frame::default() },
        );
        match body {
            Body::Drive(variable, source) => {
                let value = source.with(|it| self.operand(it, scope))?;
                self.set_local(variable, &value);
            }
            Body::Assign(Assignment { target, value, .. }) => {
                let value = self.operand(value, scope)?;
                self.assign(target, &value, true, scope)?;
            }
            Body::Output(target, port) => {
                let Variable { data_type, .. } = &self.variables[port];
                let (width, is_signed) = (data_type.width(), data_type.is_signed);
                target.with(|target| {
                    let value =
                        Operand::sized(self.read(port, 0..width, &target.place)?, is_signed);
                    self.assign(target, &value, true, scope)
                })?;
            }
            Body::Always(statement, None) => self.statement(statement, scope)?,
            Body::Always(statement, Some(events)) => {
                self.check_events(events, scope)?;
                self.statement(statement, scope)?;
                self.drive_registers(process);
            }
        }
        let built = Rc::new(std::mem::replace(&mut self.frame, outer));
        self.processes[process].progress = Progress::Built(built.clone());
        Ok(Some(built))
    }

    fn drive_registers(&mut self, process: ProcessId) {
        for (variable, Variable { drivers, .. }) in self.variables.iter().enumerate() {
            let next = self.frame.next.get(&variable).or(self.frame.values.get(&variable));
            for (driver, register) in drivers
                .iter()
                .filter(|it| it.process == process)
                .filter_map(|it| Some((it, it.register.as_ref()?)))
            {
                let next = next
                    .map_or(register.value, |it| it.slice(driver.bits.start, driver.bits.len()));
                self.unit.drive(register, next);
            }
        }
    }

    /// The bits of a variable that the process at hand holds in registers, with zeros for the others.
    fn held(&self, variable: VariableId) -> Bits {
        let Variable { drivers, data_type, .. } = &self.variables[variable];
        let own = drivers.iter().filter(|it| Some(it.process) == self.frame.process);
        own.filter_map(|it| Some((&it.bits, it.register.as_ref()?.value)))
            .fold(Bits::lit(data_type.width(), 0), |all, (bits, value)| spliced(all, bits, value))
    }

    pub(super) fn assign(
        &mut self,
        target: &Expression,
        value: &Operand,
        is_blocking: bool,
        scope: ScopeId,
    ) -> Result<()> {
        let mut parts = Vec::new();
        self.target_parts(target, scope, &mut parts)?;
        let (value, mut low) =
            (value.assigned(parts.iter().map(|it| it.data_type.width()).sum()), 0);
        let is_reached = self.frame.control.is_reached();
        let is_clocked = self.frame.process.is_some_and(|it| self.processes[it].is_clocked());
        for Selected { whole, within, steps, data_type } in parts.into_iter().rev() {
            let variable = match whole {
                Whole::Variable(it)
                    if self.variables[it].is_local() || self.frame.control.call.is_none() =>
                {
                    it
                }
                _ => return Err(target.place.error("this cannot be assigned to here")),
            };
            let is_register = is_clocked && !self.variables[variable].is_local();
            let (held, waits_for_the_edge) = (self.held(variable), is_register && !is_blocking);
            let Frame { values, next, is_assigned, .. } = &mut self.frame;
            let (own, other) = if waits_for_the_edge { (next, values) } else { (values, next) };
            if other.contains_key(&variable) {
                return Err(target
                    .place
                    .error("a register is assigned to with `<=` or with `=`, but not with both"));
            }
            let whole = own.entry(variable).or_insert(held);
            let old = whole.slice(within.start, within.len());
            let new = Selected::replaced(&steps, old, value.slice(low, data_type.width()));
            *whole = spliced(*whole, &within, mux(is_reached, new, old));
            if !waits_for_the_edge {
                let is_assigned =
                    is_assigned.entry(variable).or_insert_with(|| vec![is_register; held.width()]);
                is_assigned[within].iter_mut().for_each(|it| *it |= steps.is_empty());
            }
            low += data_type.width();
        }
        Ok(())
    }

    /// From the most significant.
    fn target_parts(
        &mut self,
        target: &Expression,
        scope: ScopeId,
        parts: &mut Vec<Selected>,
    ) -> Result<()> {
        match &*target.form {
            Form::Concatenation(all, None) => {
                all.iter().try_for_each(|it| self.target_parts(it, scope, parts))
            }
            _ => self.selected(target, scope).map(|it| parts.push(it)),
        }
    }
}

/// `whole` with `part` in place of some `bits`.
fn spliced(whole: Bits, bits: &Range<usize>, part: Bits) -> Bits {
    let [below, above] = [0..bits.start, bits.end..whole.width()]
        .map(|it| (!it.is_empty()).then(|| whole.slice(it.start, it.len())));
    if below.is_none() && above.is_none() {
        part
    } else {
        concat(below.into_iter().chain([part]).chain(above))
    }
}
