//! SystemVerilog's tokens.

use std::sync::Arc;

use logos::Logos;
use warpwright_io::{InputError, Place, Source};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"(\s|\\\r?\n)+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Kind {
    #[regex(r"[A-Za-z_$][A-Za-z0-9_$]*")]
    #[regex(r"\\\S+")]
    Word,
    #[regex(r"[0-9][0-9_]*")]
    Decimal,
    /// A base and its digits, such as `'hff`. A width is the token before.
    #[regex(r"'[sS]?[bBoOdDhH][ \t]*[0-9a-fA-FxXzZ?_]+")]
    Based,
    #[regex(r"'[01xXzZ]")]
    Fill,
    #[regex(r#""([^"\\\n]|\\.|\\\r?\n)*""#)]
    Text,
    #[regex(r"`[A-Za-z_][A-Za-z0-9_$]*")]
    Directive,
    #[regex(r"\|->|\|=>|##|#-#|#=#|\[\*|\[=|\[->|\[\+\]|\.\*|::|\+:|-:|\+\+|--|\*\*|->|<->|``")]
    #[regex(r"[=!]=[=?]?|[<>]=|&&|\|\||(<<<?|>>>?|[-+*/%&|^])=?|~[&|^]|\^~")]
    #[regex(r#"[!~?:;,.=<>#@'(){}\[\]]|`""#)]
    Symbol,
    /// A character that begins no token.
    Stray,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub(crate) text: Arc<str>,
    /// For a token that comes from a macro: where the macro is used.
    pub place: Place,
    /// The token does not touch the one before.
    pub is_spaced: bool,
    /// A line has ended since the token before, and not with a backslash.
    pub starts_line: bool,
}

impl Token {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A word's name, which for an escaped identifier lacks the backslash.
    pub fn name(&self) -> &str {
        self.text.trim_start_matches('\\')
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        self.place.error(message)
    }

    /// The error for a construct of SystemVerilog that begins with this token and is not read.
    pub fn unsupported(&self) -> InputError {
        unsupported(&self.place, &format!("`{}`", self.text))
    }

    /// Another token in the same place.
    pub fn with(&self, kind: Kind, text: &str) -> Self {
        Self { kind, text: text.into(), ..self.clone() }
    }

    /// By how much the token changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match self.text() {
            "(" | "[" | "{" | "[*" | "[=" | "[->" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        }
    }
}

pub fn unsupported(place: &Place, construct: &str) -> InputError {
    place
        .error(format!("{construct} is not supported here"))
        .help("docs/assertions.md lists what is")
}

pub fn tokens(source: &Source) -> Vec<Token> {
    let (text, mut end) = (source.text(), 0);
    let token = |(kind, span): (Result<Kind, ()>, std::ops::Range<usize>)| {
        let gap = &text[std::mem::replace(&mut end, span.end)..span.start];
        let is_continued = |line: &str| line.trim_end_matches(['\r', '\n']).ends_with('\\');
        let starts_line =
            gap.split_inclusive('\n').any(|it| it.ends_with('\n') && !is_continued(it));
        let (kind, is_spaced) = (kind.unwrap_or(Kind::Stray), !gap.is_empty());
        Token {
            kind,
            text: text[span.clone()].into(),
            place: source.place(span),
            is_spaced,
            starts_line,
        }
    };
    Kind::lexer(text).spanned().map(token).collect()
}

/// The tokens as text on one line.
pub fn text_of(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        let (before, after) = (token.is_spaced && !text.is_empty(), token.text.starts_with('\\'));
        text.extend([if before { " " } else { "" }, token.text(), if after { " " } else { "" }]);
    }
    text
}

/// The places of the tokens that are outside all brackets, with those of the opening ones.
pub fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (0..tokens.len()).filter(move |&at| {
        depth += tokens[at].nesting();
        depth == tokens[at].nesting()
    })
}

/// The parts between the outermost `separator`s.
pub fn split<'a>(tokens: &'a [Token], separator: &str) -> Vec<&'a [Token]> {
    let mut start = 0;
    let ends = outermost(tokens).filter(|&at| tokens[at].is(separator)).chain([tokens.len()]);
    ends.map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).collect()
}
