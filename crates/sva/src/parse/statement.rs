//! Procedural statements, and assertions.

use super::{Cursor, expression_of};
use crate::Result;
use crate::syntax::{Assignment, Check, CheckKind, Expression, Form, Loop, Statement, Storage};
use crate::token::{Kind, Token, unsupported};

const OTHER_STATEMENTS: &str = "while do repeat forever foreach fork wait disable continue force release expect void randcase # @ ->";
const MESSAGES: [&str; 7] =
    ["$display", "$write", "$strobe", "$info", "$warning", "$error", "$fatal"];

impl Cursor<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        self.nested(Self::bare_statement)
    }

    fn bare_statement(&mut self) -> Result<Statement> {
        if let Some(check) = self.check()? {
            return Ok(Statement::Check(check));
        }
        _ = self.accept("unique")
            || self.accept("unique0")
            || self.accept("priority")
            || self.accept("automatic");
        let Some(first) = self.peek() else { return Err(self.expected("a statement")) };
        Ok(match first.text() {
            ";" if self.accept(";") => Statement::Block(Vec::new()),
            "begin" if self.accept("begin") => {
                self.block_label()?;
                Statement::Block(self.until("end", Self::statement)?)
            }
            "if" if self.accept("if") => {
                let (condition, then) = (self.parenthesised()?, self.statement()?);
                let otherwise = if self.accept("else") {
                    self.statement()?
                } else {
                    Statement::Block(Vec::new())
                };
                Statement::If(condition, [then, otherwise].into())
            }
            keyword @ ("case" | "casez" | "casex") if self.accept(keyword) => {
                let subject = self.parenthesised()?;
                Statement::Case { subject, arms: self.until("endcase", Self::arm)? }
            }
            "for" => Statement::For(self.loop_header()?, self.statement()?.into()),
            "break" if self.accept("break") => {
                self.expect(";").map(|_| Statement::Break(first.clone()))?
            }
            "return" if self.accept("return") => {
                let value = self.expression()?;
                self.expect(";").map(|_| Statement::Return(first.clone(), value))?
            }
            "$error" | "$fatal" => self.up_to(";").map(|_| Statement::Fail(first.clone()))?,
            text if MESSAGES.contains(&text) => {
                self.up_to(";").map(|_| Statement::Block(Vec::new()))?
            }
            text if text.starts_with('$') || OTHER_STATEMENTS.split(' ').any(|it| it == text) => {
                return Err(first.unsupported());
            }
            _ => {
                let statement = match self.is_at_declaration() {
                    true => Statement::Declare(self.declared(Storage::Variable)?),
                    false => Statement::Assign(self.assignment()?),
                };
                self.expect(";").map(|_| statement)?
            }
        })
    }

    fn arm(&mut self) -> Result<(Vec<Expression>, Statement)> {
        let labels = if self.accept("default") { Vec::new() } else { self.list(Self::expression)? };
        if !self.accept(":") && !labels.is_empty() {
            return Err(self.expected("`:`"));
        }
        Ok((labels, self.statement()?))
    }

    pub(super) fn loop_header(&mut self) -> Result<Loop> {
        self.expect("for")?;
        self.expect("(")?;
        let variable = self.declared(Storage::Variable)?;
        if variable.names.len() > 1 || variable.names[0].value.is_none() {
            return Err(variable.names[0]
                .name
                .error("a loop needs one variable, with its first value"));
        }
        self.expect(";")?;
        let condition = self.expression()?;
        self.expect(";")?;
        let step = self.assignment()?;
        self.expect(")").map(|_| Loop { variable, condition, step })
    }

    pub(super) fn assignment(&mut self) -> Result<Assignment> {
        let is_step = |text: &str| text == "++" || text == "--";
        let prefix = if is_step(self.text(0)) { self.advance() } else { None };
        let (mut again, target) = (self.clone(), self.primary()?);
        let text = prefix.map_or(self.text(0), Token::text);
        let is_operator =
            text.strip_suffix('=').is_some_and(|it| !["=", "!", ">", "==", "!="].contains(&it));
        if !is_step(text) && !is_operator {
            return Err(self.expected("an assignment"));
        }
        let operator = prefix.unwrap_or_else(|| &self.take(1)[0]);
        let mut value = match is_step(text) {
            true => expression_of(&[operator.with(Kind::Decimal, "1")])?,
            false => self.expression()?,
        };
        if text != "=" && text != "<=" {
            let binary = operator.with(Kind::Symbol, &text[..text.len() - 1]);
            value = Expression::new(Form::Binary(binary, again.primary()?, value), operator)?;
        }
        Ok(Assignment { target, value, is_blocking: text != "<=" })
    }

    /// An `assert`, `assume` or `cover` with its label and its actions, if one is next.
    pub fn check(&mut self) -> Result<Option<Check>> {
        let is_labelled =
            self.is_word(0) && self.text(1) == ":" && !["begin", "end"].contains(&self.text(0));
        let kind = match self.text(if is_labelled { 2 } else { 0 }) {
            "assert" => CheckKind::Assert,
            "assume" | "restrict" => CheckKind::Assume,
            "cover" => CheckKind::Cover,
            _ => return Ok(None),
        };
        let label = is_labelled.then(|| self.take(2)[0].clone());
        let keyword = self.word()?.clone();
        let is_concurrent =
            self.accept("property") || kind == CheckKind::Cover && self.accept("sequence");
        _ = is_concurrent || self.accept("final") || self.accept("#") && self.accept("0");
        let body: Vec<_> = self.bracketed("(")?.into();
        if body.is_empty() {
            return Err(keyword.error("this statement has no condition"));
        }
        let has_ended = self.text(0) == ";";
        if self.text(0) != "else" {
            self.action()?;
        }
        if !has_ended && self.accept("else") {
            self.action()?;
        }
        Ok(Some(Check { kind, label, keyword, body, is_concurrent }))
    }

    /// Passes what an assertion does when it passes or fails, which may only print.
    fn action(&mut self) -> Result<()> {
        match self.peek() {
            Some(first) if first.is("begin") => {
                self.advance();
                self.block_label()?;
                self.until("end", |this| this.nested(Self::action)).map(drop)
            }
            Some(first) if first.text().starts_with('$') || first.kind == Kind::Directive => {
                self.up_to(";").map(drop)
            }
            Some(first) if self.is_word(0) && ["=", "<=", "++", "+="].contains(&self.text(1)) => {
                Err(unsupported(&first.place, "an assignment in an assertion's action"))
            }
            _ => self.expect(";").map(drop),
        }
    }
}
