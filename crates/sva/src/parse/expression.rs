//! Expressions.

use super::{Cursor, number, too_deep};
use crate::syntax::{Expression, Form, Selection};
use crate::token::{Kind, Token, unsupported};
use crate::{MAX_NESTING, Result};

/// The binary operators, from the loosest. All associate to the left.
const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^", "~^", "^~"],
    &["&"],
    &["==", "!=", "===", "!==", "==?", "!=?"],
    &["<", "<=", ">", ">=", "inside"],
    &["<<", ">>", "<<<", ">>>"],
    &["+", "-"],
    &["*", "/", "%"],
    &["**"],
];
const UNARY: [&str; 11] = ["+", "-", "!", "~", "&", "|", "^", "~&", "~|", "~^", "^~"];

/// `tokens`, of which there are some, as one expression.
pub fn expression_of(tokens: &[Token]) -> Result<Expression> {
    let mut cursor = Cursor::new(tokens);
    let expression = cursor.expression()?;
    match cursor.peek() {
        Some(comma) if comma.is(",") => Err(unsupported(&comma.place, "an action in a sequence")),
        Some(_) => Err(cursor.expected("an operator")),
        None => Ok(expression),
    }
}

impl Expression {
    pub fn new(form: Form, at: &Token) -> Result<Self> {
        let depth = 1 + match &form {
            Form::Select(value, _) | Form::Inside(value, _) | Form::Cast(value, _) => value.depth,
            Form::Binary(_, left, right) => left.depth.max(right.depth),
            _ => 0,
        };
        if depth > MAX_NESTING {
            return Err(too_deep(&at.place));
        }
        Ok(Self { form: form.into(), place: at.place.clone(), depth })
    }

    pub fn of_name(name: &Token) -> Self {
        Self { form: Form::Name(vec![name.clone()]).into(), place: name.place.clone(), depth: 1 }
    }

    /// The name that is the whole expression, if one is.
    pub fn name(&self) -> Option<&Token> {
        match &*self.form {
            Form::Name(path) if path.len() == 1 => path.first(),
            _ => None,
        }
    }
}

impl Cursor<'_> {
    pub(super) fn expression(&mut self) -> Result<Expression> {
        self.nested(|this| {
            let left = this.conditional()?;
            match this.peek().filter(|it| it.is("->") || it.is("<->")) {
                Some(operator) => {
                    this.advance();
                    Expression::new(
                        Form::Binary(operator.clone(), left, this.expression()?),
                        operator,
                    )
                }
                None => Ok(left),
            }
        })
    }

    fn conditional(&mut self) -> Result<Expression> {
        let condition = self.binary(0)?;
        let Ok(mark) = self.expect("?") else { return Ok(condition) };
        let if_true = self.expression()?;
        self.expect(":")?;
        Expression::new(
            Form::Conditional([condition, if_true, self.nested(Self::conditional)?]),
            mark,
        )
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.unary()?;
        while let Some(level) =
            LEVELS.iter().position(|it| it.contains(&self.text(0))).filter(|&it| it >= loosest)
        {
            let operator = &self.take(1)[0];
            let form = if operator.is("inside") {
                self.expect("{")?;
                let members = self.list(Self::member)?;
                self.expect("}")?;
                Form::Inside(left, members)
            } else {
                Form::Binary(operator.clone(), left, self.binary(level + 1)?)
            };
            left = Expression::new(form, operator)?;
        }
        Ok(left)
    }

    fn member(&mut self) -> Result<(Expression, Option<Expression>)> {
        if self.text(0) == "[" { self.dimension() } else { Ok((self.expression()?, None)) }
    }

    fn unary(&mut self) -> Result<Expression> {
        if !UNARY.contains(&self.text(0)) {
            return self.primary();
        }
        let operator = &self.take(1)[0];
        Expression::new(Form::Unary(operator.clone(), self.nested(Self::unary)?), operator)
    }

    /// An operand with its selections, which is also what can be assigned to.
    pub(super) fn primary(&mut self) -> Result<Expression> {
        let mut value = self.operand()?;
        while let Some(token) = self.peek() {
            let form = match [self.text(0), self.text(1)] {
                ["[", _] => Form::Select(value, self.selection()?),
                ["'", "("] => {
                    self.advance();
                    Form::Cast(value, self.parenthesised()?)
                }
                ["::", _] => return Err(unsupported(&token.place, "a package")),
                [".", _] => {
                    return Err(unsupported(
                        &token.place,
                        "a member of an array or a number's fraction",
                    ));
                }
                _ => break,
            };
            value = Expression::new(form, token)?;
        }
        Ok(value)
    }

    pub(super) fn parenthesised(&mut self) -> Result<Expression> {
        self.expect("(")?;
        let inner = self.expression()?;
        self.expect(")").map(|_| inner)
    }

    fn selection(&mut self) -> Result<Selection> {
        self.expect("[")?;
        let first = self.expression()?;
        let selection = match self.text(0) {
            ":" if self.accept(":") => Selection::Range(first, self.expression()?),
            mark @ ("+:" | "-:") if self.accept(mark) => Selection::Indexed {
                start: first,
                count: self.expression()?,
                descends: mark == "-:",
            },
            _ => Selection::Index(first),
        };
        self.expect("]").map(|_| selection)
    }

    fn operand(&mut self) -> Result<Expression> {
        let Some(token) = self.peek() else { return Err(self.expected("an expression")) };
        let form = match (token.kind, token.text()) {
            (_, "(") => return self.parenthesised(),
            (_, "{") => self.concatenation()?,
            (_, "'") if [1, 2, 3].map(|it| self.text(it)) == ["{", "default", ":"] => {
                self.take(4);
                let fill = match self.text(0) {
                    text @ ("0" | "'0" | "'1") => Form::Fill(text == "'1"),
                    _ => {
                        return Err(unsupported(
                            &token.place,
                            "a default other than `'0` and `'1`",
                        ));
                    }
                };
                self.advance();
                self.expect("}").map(|_| fill)?
            }
            (_, "'") => return Err(unsupported(&token.place, "an assignment pattern")),
            (Kind::Decimal, _) if self.rest.get(1).is_some_and(|it| it.kind == Kind::Based) => {
                Form::Number(number::based(Some(token), &self.take(2)[1])?)
            }
            (Kind::Decimal, _) => Form::Number(number::plain(&self.take(1)[0])?),
            (Kind::Based, _) => Form::Number(number::based(None, &self.take(1)[0])?),
            (Kind::Fill, "'0" | "'1") => Form::Fill(self.take(1)[0].is("'1")),
            (Kind::Fill | Kind::Text, _) => return Err(token.unsupported()),
            (Kind::Word, _) if self.text(1) == "(" => {
                self.take(2);
                let arguments =
                    if self.text(0) == ")" { Vec::new() } else { self.list(Self::expression)? };
                self.expect(")").map(|_| Form::Call(token.clone(), arguments))?
            }
            (Kind::Word, name) if name.starts_with('$') => return Err(token.unsupported()),
            (Kind::Word, _) => {
                let mut path = vec![self.word()?.clone()];
                while self.accept(".") {
                    path.push(self.word()?.clone());
                }
                Form::Name(path)
            }
            _ => return Err(self.expected("an expression")),
        };
        Expression::new(form, token)
    }

    fn concatenation(&mut self) -> Result<Form> {
        self.expect("{")?;
        let mut parts = self.list(Self::expression)?;
        let count = parts.pop_if(|_| self.text(0) == "{");
        if count.is_some() && parts.is_empty() {
            self.advance();
            parts = self.list(Self::expression)?;
            self.expect("}")?;
        }
        self.expect("}").map(|_| Form::Concatenation(parts, count))
    }
}
