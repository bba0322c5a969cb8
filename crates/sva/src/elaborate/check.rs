//! Assertions, assumptions and covers.

use warpwright_hdl::bind::{BoundUnit, Register};
use warpwright_hdl::system::Value;
use warpwright_hdl::{Bit, Bits, all, any};

use super::process::Body;
use super::{Elaborator, Entity, ScopeId};
use crate::claims::Statement;
use crate::parse::expression_of;
use crate::syntax::{Check, CheckKind};
use crate::temporal::{Concurrent, Context, Declaration, Gates, Verdict};
use crate::token::{Token, split};
use crate::{Cursor, Result};

struct InScope<'a, 'b>(&'a mut Elaborator<'b>, ScopeId);

impl Context for InScope<'_, '_> {
    fn declaration(&self, name: &str) -> Option<Declaration> {
        if let Some(&Entity::Temporal(it)) = self.0.find(name, self.1) {
            Some(it.clone())
        } else {
            None
        }
    }

    fn count(&mut self, tokens: &[Token]) -> Result<i64> {
        self.0.integer(&expression_of(tokens)?, self.1)
    }
}

impl Gates for BoundUnit {
    type Bit = Bit;
    type Flag = Register;

    fn not(&mut self, bit: &Bit) -> Bit {
        !*bit
    }

    fn all(&mut self, bits: &[Bit]) -> Bit {
        all(bits.iter().copied())
    }

    fn any(&mut self, bits: &[Bit]) -> Bit {
        any(bits.iter().copied())
    }

    fn flag(&mut self) -> (Register, Bit) {
        let flag = self.register(&Value::number(0, 1));
        let value = flag.value;
        (flag, value)
    }

    fn drive(&mut self, flag: Register, next: &Bit) {
        BoundUnit::drive(self, &flag, *next);
    }
}

impl Elaborator<'_> {
    fn holds(&mut self, tokens: &[Token], scope: ScopeId) -> Result<Bit> {
        self.condition(&expression_of(tokens)?, scope)
    }

    /// Refuses an event control but for the rising edge of the clock, and edges of the reset.
    pub(super) fn check_events(&mut self, events: &[Token], scope: ScopeId) -> Result<()> {
        let (mut has_clock, help) =
            (false, "there is one clock: write `@(posedge clk)`, and connect `clk`");
        let other_event = || events[0].error("this is not the rising edge of the clock").help(help);
        for event in split(events, "or").into_iter().flat_map(|it| split(it, ",")) {
            let (edge, gate) = match split(event, "iff")[..] {
                [edge] => (edge, None),
                [edge, gate @ [_, ..]] => (edge, Some(self.holds(gate, scope)?)),
                _ => return Err(other_event()),
            };
            let mut cursor = Cursor::new(edge);
            let rises = cursor.accept("posedge");
            if !(rises || cursor.accept("negedge"))
                || cursor.peek().is_none()
                || gate.is_some_and(|it| self.decided(it) != Some(true))
            {
                return Err(other_event());
            }
            let signal = expression_of(cursor.rest())?;
            let is_clock = self.is_clock(&signal, scope);
            has_clock |= is_clock;
            let is_allowed = if is_clock {
                rises
            } else {
                let value = self.condition(&signal, scope)?;
                self.unit.follows_only_the_reset(value)
            };
            is_allowed.then_some(()).ok_or_else(other_event)?;
        }
        has_clock.then_some(()).ok_or_else(other_event)
    }

    fn concurrent(&mut self, check: &Check, scope: ScopeId) -> Result<Verdict<Bit>> {
        let property = Concurrent::new(check.kind, &check.body, &mut InScope(self, scope))?;
        let (default_clock, default_disable) =
            (self.scopes[scope].default_clock, self.scopes[scope].default_disable);
        let own_clocks = property.clocks.iter().map(|it| (&it[..], scope));
        let clocks: Vec<_> =
            own_clocks.chain(default_clock.filter(|_| property.clocks.is_empty())).collect();
        let is_in_clocked_block = self
            .frame
            .process
            .is_some_and(|it| matches!(self.processes[it].body, Body::Always(_, Some(_))));
        if clocks.is_empty() && !is_in_clocked_block || clocks.iter().any(|it| it.0.is_empty()) {
            let error = check.keyword.error("this property has no clock");
            return Err(error.help("begin it with `@(posedge clk)`, or add a `default clocking`"));
        }
        clocks.into_iter().try_for_each(|(events, scope)| self.check_events(events, scope))?;
        let disable = property.disable.as_deref().map(|it| (it, scope)).or(default_disable);
        let enabled = disable.map_or(Ok(Bits::lit(1, 1)), |(tokens, scope)| {
            self.holds(tokens, scope).map(|it| !it)
        })?;
        // A concurrent property sees the values from before the block's own assignments.
        let (starts, process) =
            (self.frame.control.is_reached(), self.frame.process.take_if(|_| is_in_clocked_block));
        let values =
            property.conditions.iter().map(|it| self.holds(it, scope)).collect::<Result<Vec<_>>>();
        self.frame.process = self.frame.process.or(process);
        Ok(property.monitor(self.unit, &values?, [starts, enabled]))
    }

    pub(super) fn check(&mut self, check: &Check, scope: ScopeId) -> Result<()> {
        let verdict = if check.is_concurrent {
            self.concurrent(check, scope)?
        } else {
            let (applies, holds) =
                (self.frame.control.is_reached(), self.holds(&check.body, scope)?);
            Verdict {
                applies,
                fails: Some(applies & if check.kind == CheckKind::Cover { holds } else { !holds }),
                liveness: None,
            }
        };
        self.add_statement(check.kind, check.label.as_ref(), &check.keyword, verdict, scope);
        Ok(())
    }

    pub(super) fn fail_if_reached(&mut self, keyword: &Token, scope: ScopeId) {
        let verdict = Verdict {
            applies: Bits::lit(1, 1),
            fails: Some(self.frame.control.is_reached()),
            liveness: None,
        };
        self.add_statement(CheckKind::Assert, None, keyword, verdict, scope);
    }

    fn add_statement(
        &mut self,
        kind: CheckKind,
        label: Option<&Token>,
        keyword: &Token,
        verdict: Verdict<Bit>,
        scope: ScopeId,
    ) {
        let noun = match kind {
            CheckKind::Assert => "assertion",
            CheckKind::Assume => "assumption",
            CheckKind::Cover => "cover",
        };
        let place = &label.unwrap_or(keyword).place;
        let label =
            label.map_or_else(|| format!("{noun}_on_line_{}", place.line()), |it| it.name().into());
        let (path, order) =
            (self.scopes[scope].path.to_string(), self.frame.process.unwrap_or_default());
        self.statements.push(Statement {
            kind,
            path,
            label,
            place: place.to_string(),
            order,
            verdict,
            ranking: Vec::new(),
        });
    }
}
