//! Procedural statements. Every branch is built, and each assignment takes effect if it is reached.

use warpwright_hdl::{Bit, Bits, any, mux};

use super::{Elaborator, Entity, ScopeId};
use crate::Result;
use crate::syntax::{Loop, Statement};

impl Elaborator<'_> {
    pub(super) fn statement(&mut self, statement: &Statement, scope: ScopeId) -> Result<()> {
        match statement {
            Statement::Block(all) => {
                let inner = self.open(scope, None);
                all.iter().try_for_each(|it| self.statement(it, inner))
            }
            Statement::Declare(declared) => self.declare_locals(declared, scope).map(drop),
            Statement::Assign(it) => {
                let value = self.operand(&it.value, scope)?;
                self.assign(&it.target, &value, it.is_blocking, scope)
            }
            Statement::If(condition, arms) => {
                let condition = self.condition(condition, scope)?;
                self.branches(&[(condition, &arms[0])], Some(&arms[1]), scope)
            }
            Statement::Case { subject, arms } => {
                let (subject, mut labelled) = (self.operand(subject, scope)?, Vec::new());
                for (labels, body) in arms.iter().filter(|it| !it.0.is_empty()) {
                    let matches = labels.iter().map(|it| self.matches(&subject, it, scope));
                    labelled.push((any(matches.collect::<Result<Vec<_>>>()?), body));
                }
                self.branches(
                    &labelled,
                    arms.iter().find(|it| it.0.is_empty()).map(|it| &it.1),
                    scope,
                )
            }
            Statement::For(header, body) => self.run_loop(header, body, scope),
            Statement::Break(keyword) => {
                let is_reached = self.frame.control.is_reached();
                let goes_on = self
                    .frame
                    .control
                    .loops
                    .last_mut()
                    .ok_or_else(|| keyword.error("this is in no loop"))?;
                *goes_on = *goes_on & !is_reached;
                Ok(())
            }
            Statement::Return(keyword, value) => {
                let (result, goes_on) = self
                    .frame
                    .control
                    .call
                    .ok_or_else(|| keyword.error("this is in no function"))?;
                let (value, is_reached) =
                    (self.operand(value, scope)?, self.frame.control.is_reached());
                let old = self.frame.values[&result];
                self.frame.values.insert(result, mux(is_reached, value.assigned(old.width()), old));
                self.frame.control.call = Some((result, goes_on & !is_reached));
                Ok(())
            }
            Statement::Check(check) => self.check(check, scope),
            Statement::Fail(keyword) => {
                self.fail_if_reached(keyword, scope);
                Ok(())
            }
        }
    }

    /// Takes the first of `arms` whose condition holds, or else `otherwise`.
    fn branches(
        &mut self,
        arms: &[(Bit, &Statement)],
        otherwise: Option<&Statement>,
        scope: ScopeId,
    ) -> Result<()> {
        let (before, depth) = (self.frame.is_assigned.clone(), self.frame.control.conditions.len());
        let (nothing, mut on_every_path) =
            (Statement::Block(Vec::new()), None::<rustc_hash::FxHashMap<_, Vec<bool>>>);
        for &(condition, body) in
            arms.iter().chain(&[(Bits::lit(1, 1), otherwise.unwrap_or(&nothing))])
        {
            let decided = self.decided(condition);
            if decided == Some(false) {
                continue;
            }
            self.frame.is_assigned = before.clone();
            self.frame.control.conditions.push(condition);
            self.statement(body, scope)?;
            *self.frame.control.conditions.last_mut().expect("it was pushed") = !condition;
            let mut assigned = std::mem::take(&mut self.frame.is_assigned);
            // A register keeps its value on the paths that do not assign to it.
            let is_register = |variable: &usize| {
                self.variables[*variable].drivers.iter().any(|it| it.register.is_some())
            };
            if let Some(earlier) = on_every_path.take() {
                assigned
                    .retain(|variable, _| earlier.contains_key(variable) || is_register(variable));
                for (variable, bits) in earlier {
                    match assigned.get_mut(&variable) {
                        Some(own) => {
                            own.iter_mut().zip(bits).for_each(|(own, other)| *own &= other)
                        }
                        None => assigned.extend(is_register(&variable).then_some((variable, bits))),
                    }
                }
            }
            on_every_path = Some(assigned);
            if decided == Some(true) {
                break;
            }
        }
        self.frame.control.conditions.truncate(depth);
        self.frame.is_assigned = on_every_path.expect("the last arm is always taken");
        Ok(())
    }

    /// The loop's variable is its own, and changes whatever is reached, so that it stays a constant.
    fn run_loop(&mut self, header: &Loop, body: &Statement, scope: ScopeId) -> Result<()> {
        let inner = self.open(scope, None);
        self.loop_variable(header, inner)?;
        self.frame.control.loops.push(Bits::lit(1, 1));
        while self.goes_on(header, inner)? {
            self.statement(body, inner)?;
            let goes_on = self.frame.control.loops[self.frame.control.loops.len() - 1];
            if self.decided(goes_on) == Some(false) {
                break;
            }
            self.step_loop(header, inner)?;
        }
        self.frame.control.loops.pop();
        Ok(())
    }

    pub(super) fn loop_variable(&mut self, header: &Loop, scope: ScopeId) -> Result<()> {
        let declarator = &header.variable.names[0];
        let data_type = match header.variable.data_type.base {
            crate::syntax::Base::Implicit => super::Type::vector(32, true),
            _ => self.data_type(&header.variable.data_type, &[], scope)?,
        };
        let first =
            self.operand(declarator.value.as_ref().expect("the parser has checked"), scope)?;
        self.define(
            &declarator.name,
            scope,
            Entity::Constant(first.assigned(data_type.width()), data_type),
        )
    }

    pub(super) fn goes_on(&mut self, header: &Loop, scope: ScopeId) -> Result<bool> {
        let condition = self.condition(&header.condition, scope)?;
        self.decided(condition)
            .ok_or_else(|| header.condition.place.error("a loop needs bounds that are constants"))
    }

    pub(super) fn step_loop(&mut self, header: &Loop, scope: ScopeId) -> Result<()> {
        let (value, name) = (self.operand(&header.step.value, scope)?, header.step.target.name());
        match name.and_then(|it| self.scopes[scope].entities.get_mut(it.name())) {
            Some(Entity::Constant(bits, _)) => *bits = value.assigned(bits.width()),
            _ => {
                return Err(header
                    .step
                    .target
                    .place
                    .error("a loop's step must assign to its own variable"));
            }
        }
        Ok(())
    }
}
