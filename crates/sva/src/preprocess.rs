//! Macros, conditions and included files.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use warpwright_io::{InputError, Source};

use crate::token::{Kind, Token, split, text_of, tokens};
use crate::{Cursor, Result};

const MAX_TOKENS: usize = 2_000_000;
/// The most macros and included files inside each other.
const MAX_DEPTH: usize = 64;
/// Directives that change nothing here, with whatever else is on their line.
const IGNORED: [&str; 7] =
    ["timescale", "default_nettype", "resetall", "celldefine", "endcelldefine", "pragma", "line"];

#[derive(Clone)]
struct Macro {
    /// Each with its default.
    formals: Option<Vec<(String, Option<Vec<Token>>)>>,
    body: Vec<Token>,
}

/// One `` `ifdef `` that is open.
struct Condition {
    opening: Token,
    is_active: bool,
    /// No later branch can be active.
    is_decided: bool,
}

pub struct Preprocessor<'a> {
    include_folders: &'a [PathBuf],
    macros: FxHashMap<String, Macro>,
    tokens_read: usize,
    /// Every file that has been read.
    pub sources: Vec<Source>,
}

impl<'a> Preprocessor<'a> {
    /// `defines` are `NAME` or `NAME=VALUE`. `FORMAL` is defined too.
    pub fn new(include_folders: &'a [PathBuf], defines: &[String]) -> Self {
        let define = |text: &str| {
            let (name, value) = text.split_once('=').unwrap_or((text, "1"));
            (name.into(), Macro { formals: None, body: tokens(&Source::new("-D", value)) })
        };
        let macros =
            ["FORMAL"].into_iter().chain(defines.iter().map(String::as_str)).map(define).collect();
        Self { include_folders, macros, tokens_read: 0, sources: Vec::new() }
    }

    pub fn file(&mut self, source: Source) -> Result<Vec<Token>> {
        let mut expanded = Vec::new();
        self.include(source, 0, &mut expanded)?;
        match expanded.iter().find(|it| it.kind == Kind::Stray) {
            Some(stray) => Err(stray.error(format!("unexpected `{}`", stray.text()))),
            None => Ok(expanded),
        }
    }

    fn include(&mut self, source: Source, depth: usize, out: &mut Vec<Token>) -> Result<()> {
        let (tokens, path) = (tokens(&source), source.path().to_owned());
        self.sources.push(source);
        self.expand(&tokens, &path, depth, out)
    }

    fn expand(
        &mut self,
        tokens: &[Token],
        path: &Path,
        depth: usize,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        let (mut cursor, mut open) = (Cursor::new(tokens), Vec::<Condition>::new());
        while let Some(token) = cursor.advance() {
            self.tokens_read += 1;
            if self.tokens_read > MAX_TOKENS {
                return Err(token.error(format!("the files have more than {MAX_TOKENS} tokens")));
            } else if depth > MAX_DEPTH {
                return Err(token
                    .error(format!("macros and included files nest more than {MAX_DEPTH} deep")));
            }
            let is_active = open.last().is_none_or(|it| it.is_active);
            let Some(name) =
                token.text().strip_prefix('`').filter(|_| token.kind == Kind::Directive)
            else {
                out.extend(is_active.then(|| token.clone()));
                continue;
            };
            match name {
                "ifdef" | "ifndef" => {
                    let holds =
                        self.macros.contains_key(cursor.word()?.text()) == (name == "ifdef");
                    let (is_active, is_decided) = (is_active && holds, !is_active || holds);
                    open.push(Condition { opening: token.clone(), is_active, is_decided });
                }
                "elsif" | "else" | "endif" => {
                    let mut last = open
                        .pop()
                        .ok_or_else(|| token.error(format!("this `{name} has no `ifdef")))?;
                    let holds = name != "elsif" || self.macros.contains_key(cursor.word()?.text());
                    last.is_active = holds && !last.is_decided;
                    last.is_decided |= holds;
                    open.extend((name != "endif").then_some(last));
                }
                "define" => {
                    let line = cursor.rest_of_line();
                    if is_active {
                        self.define(token, line)?;
                    }
                }
                _ if !is_active => {}
                "undef" => _ = self.macros.remove(cursor.word()?.text()),
                "include" => {
                    let source = self.included(cursor.advance().unwrap_or(token), path)?;
                    self.include(source, depth + 1, out)?;
                }
                "__LINE__" => out.push(token.with(Kind::Decimal, &token.place.line().to_string())),
                "__FILE__" => out.push(token.with(Kind::Text, "\"\"")),
                _ if IGNORED.contains(&name) => _ = cursor.rest_of_line(),
                _ => {
                    let body = self.substitute(token, &mut cursor)?;
                    self.tokens_read += body.len();
                    self.expand(&body, path, depth + 1, out)?;
                }
            }
        }
        open.pop().map_or(Ok(()), |it| Err(it.opening.error("this condition has no `endif")))
    }

    fn included(&self, name: &Token, from: &Path) -> Result<Source> {
        if name.kind != Kind::Text {
            return Err(name.error("expected a file's name in quotes"));
        }
        let file = name.text().trim_matches('"');
        let beside = from.with_file_name(file);
        let others = self.include_folders.iter().map(|it| it.join(file));
        let path = [beside.clone()].into_iter().chain(others).find(|it| it.is_file());
        Source::read(&path.unwrap_or(beside)).map_err(|error| error.at(&name.place))
    }

    fn define(&mut self, directive: &Token, line: &[Token]) -> Result<()> {
        let mut cursor = Cursor::after(directive, line);
        let name = cursor.word()?.text().to_owned();
        let has_formals = cursor.peek().is_some_and(|it| it.is("(") && !it.is_spaced);
        let formals = has_formals.then(|| cursor.formals()).transpose()?;
        self.macros.insert(name, Macro { formals, body: cursor.rest().into() });
        Ok(())
    }

    /// The body of the macro that `usage` names, with the arguments at `cursor` in it.
    fn substitute(&self, usage: &Token, cursor: &mut Cursor) -> Result<Vec<Token>> {
        let name = &usage.text()[1..];
        let known = || self.macros.keys().map(String::as_str);
        let Macro { formals, body } = self
            .macros
            .get(name)
            .ok_or_else(|| InputError::unknown("macro", name, known()).at(&usage.place))?;
        let mut values = FxHashMap::default();
        if let Some(formals) = formals {
            let given = split(cursor.bracketed("(")?, ",");
            if given.len() > formals.len().max(1) {
                return Err(usage.error(format!("`{name}` takes {} arguments", formals.len())));
            }
            for (at, (formal, default)) in formals.iter().enumerate() {
                let value =
                    given.get(at).copied().filter(|it| !it.is_empty()).or(default.as_deref());
                values.insert(&**formal, value.unwrap_or_default());
            }
        }
        let (mut expanded, mut pastes, mut quoted_from) = (Vec::<Token>::new(), false, None);
        for token in body {
            if expanded.len() > MAX_TOKENS {
                break;
            } else if token.is("``") {
                pastes = true;
            } else if token.is("`\"") {
                match quoted_from.take() {
                    None => quoted_from = Some(expanded.len()),
                    Some(start) => {
                        let text = format!("\"{}\"", text_of(&expanded.split_off(start)));
                        expanded.push(usage.with(Kind::Text, &text));
                    }
                }
            } else {
                let own = [Token { place: usage.place.clone(), ..token.clone() }];
                let mut value = values.get(token.text()).copied().unwrap_or(&own).iter().cloned();
                if let Some(last) = expanded.last_mut().filter(|_| std::mem::take(&mut pastes))
                    && let Some(first) = value.next()
                {
                    *last = last.with(last.kind, &format!("{}{}", last.text(), first.text()));
                }
                expanded.extend(value);
            }
        }
        Ok(expanded)
    }
}
