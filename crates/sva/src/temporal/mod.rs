//! Concurrent properties, as automata.
//!
//! An attempt starts in every cycle. What an attempt has yet to meet is a [`Property`](term::Property)
//! again: the derivative of the first one by the cycles since. Each such term is a state with a
//! flip-flop, so attempts that overlap are told apart exactly as far as that matters.

mod automaton;
mod monitor;
mod syntax;
mod term;

use self::automaton::Automaton;
pub use self::monitor::{Gates, Liveness, Verdict};
use crate::token::Token;
use crate::{CheckKind, Result};

/// A named property or sequence.
#[derive(Clone)]
pub struct Declaration {
    /// Each with its default.
    pub formals: Vec<(String, Option<Vec<Token>>)>,
    pub body: Vec<Token>,
}

/// What a property's text can refer to.
pub trait Context {
    fn declaration(&self, name: &str) -> Option<Declaration>;

    /// The value of a constant expression.
    fn count(&mut self, tokens: &[Token]) -> Result<i64>;
}

pub struct Concurrent {
    /// Each event control, without its brackets.
    pub clocks: Vec<Vec<Token>>,
    pub disable: Option<Vec<Token>>,
    /// The Boolean expressions.
    pub conditions: Vec<Vec<Token>>,
    automaton: Automaton,
}

impl Concurrent {
    /// `tokens`, of which there are some, are what is between the statement's brackets.
    pub fn new(kind: CheckKind, tokens: &[Token], context: &mut dyn Context) -> Result<Self> {
        let mut reader = syntax::Reader::new(context);
        let property = reader.whole(kind, tokens)?;
        let automaton = Automaton::of(property).ok_or_else(|| {
            let error = tokens[0].error("this property has too many states");
            error.help("shorten its delays, or count the cycles in a register of your own")
        })?;
        Ok(Self {
            clocks: reader.clocks,
            disable: reader.disable,
            conditions: reader.conditions,
            automaton,
        })
    }
}
