//! From tokens to a syntax tree, by recursive descent.

mod declaration;
mod expression;
mod item;
mod number;
mod statement;

use warpwright_io::InputError;

pub use self::expression::expression_of;
use crate::token::{Kind, Token, outermost, split};
use crate::{MAX_NESTING, Result};

/// A place among some tokens.
#[derive(Clone)]
pub struct Cursor<'a> {
    rest: &'a [Token],
    /// The token before `rest`, at which an error about the end points.
    last: Option<&'a Token>,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        Self { rest: tokens, last: None, depth: 0 }
    }

    /// For `tokens` that may be none, and which follow `last`.
    pub fn after(last: &'a Token, tokens: &'a [Token]) -> Self {
        Self { rest: tokens, last: Some(last), depth: 0 }
    }

    pub fn rest(&self) -> &'a [Token] {
        self.rest
    }

    pub fn peek(&self) -> Option<&'a Token> {
        self.rest.first()
    }

    /// The text of the token `ahead` of the next one; empty past the end.
    pub fn text(&self, ahead: usize) -> &'a str {
        self.rest.get(ahead).map_or("", Token::text)
    }

    fn is_word(&self, ahead: usize) -> bool {
        self.rest.get(ahead).is_some_and(|it| it.kind == Kind::Word)
    }

    pub fn advance(&mut self) -> Option<&'a Token> {
        self.take(self.rest.len().min(1)).first()
    }

    fn take(&mut self, count: usize) -> &'a [Token] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        self.last = taken.last().or(self.last);
        taken
    }

    /// Passes the next token if it is `text`.
    pub fn accept(&mut self, text: &str) -> bool {
        self.text(0) == text && self.advance().is_some()
    }

    pub fn expected(&self, what: &str) -> InputError {
        match (self.peek(), self.last) {
            (Some(found), _) => found.error(format!("expected {what}, found `{}`", found.text())),
            (None, Some(last)) => last.error(format!("expected {what} after `{}`", last.text())),
            (None, None) => InputError::new(format!("expected {what}")),
        }
    }

    pub fn expect(&mut self, text: &str) -> Result<&'a Token> {
        if self.text(0) == text {
            Ok(&self.take(1)[0])
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    pub fn word(&mut self) -> Result<&'a Token> {
        if self.is_word(0) { Ok(&self.take(1)[0]) } else { Err(self.expected("a name")) }
    }

    /// The tokens between `opening`, which is next, and its partner.
    pub fn bracketed(&mut self, opening: &str) -> Result<&'a [Token]> {
        let (first, mut depth) = (self.expect(opening)?, 1);
        let closes = |token: &Token| {
            depth += token.nesting();
            depth == 0
        };
        let count = self
            .rest
            .iter()
            .position(closes)
            .ok_or_else(|| first.error("this bracket is never closed"))?;
        let inner = self.take(count);
        self.expect(match opening {
            "(" => ")",
            "{" => "}",
            _ => "]",
        })?;
        Ok(inner)
    }

    /// The tokens before the next `end` that is in no bracket, which is passed too.
    pub fn up_to(&mut self, end: &str) -> Result<&'a [Token]> {
        let count = outermost(self.rest).find(|&at| self.rest[at].is(end));
        let missing = || {
            self.last.map_or_else(
                || self.expected(end),
                |it| it.error(format!("no `{end}` follows this")),
            )
        };
        let count = count.ok_or_else(missing)?;
        Ok(&self.take(count + 1)[..count])
    }

    pub fn rest_of_line(&mut self) -> &'a [Token] {
        self.take(self.rest.iter().take_while(|it| !it.starts_line).count())
    }

    /// The bracketed formal arguments of a macro, a sequence or a property, each with its default. Types
    /// are left out.
    pub fn formals(&mut self) -> Result<Vec<(String, Option<Vec<Token>>)>> {
        let list = self.bracketed("(")?;
        let formal = |tokens: &[Token]| {
            let parts = split(tokens, "=");
            let name = parts[0].last().filter(|it| it.kind == Kind::Word);
            let name = name.ok_or_else(|| list[0].error("expected a name for each argument"))?;
            Ok((name.text().into(), parts.get(1).map(|&it| it.into())))
        };
        if list.is_empty() {
            Ok(Vec::new())
        } else {
            split(list, ",").into_iter().map(formal).collect()
        }
    }

    /// Passes the name that may follow a keyword such as `begin` or `endmodule`.
    pub fn block_label(&mut self) -> Result<Option<&'a Token>> {
        self.accept(":").then(|| self.word()).transpose()
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(token) = self.peek().filter(|_| self.depth >= MAX_NESTING) {
            return Err(too_deep(&token.place));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// One or more things with commas between them.
    fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = vec![parse(self)?];
        while self.accept(",") {
            all.push(parse(self)?);
        }
        Ok(all)
    }

    /// Things up to the keyword `end`, which is passed with its label.
    fn until<T>(
        &mut self,
        end: &str,
        mut parse: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while !self.accept(end) {
            if self.peek().is_none() {
                return Err(self.expected(&format!("`{end}`")));
            }
            all.push(parse(self)?);
        }
        self.block_label().map(|_| all)
    }
}

pub fn too_deep(place: &warpwright_io::Place) -> InputError {
    place.error(format!("this is nested more than {MAX_NESTING} deep"))
}
