//! From a property's tokens to a term, by splitting them at the loosest operator.

use rustc_hash::FxHashMap;

use super::term::{Literal, Property, Sequence, UNBOUNDED};
use super::{Context, Declaration};
use crate::token::{Kind, Token, outermost, split, text_of, unsupported};
use crate::{CheckKind, Cursor, Result};

/// The most cycles in a delay or a repetition.
const MAX_CYCLES: i64 = 4096;
const MAX_DEPTH: usize = 200;
/// The most tokens that are looked at, which named properties can multiply.
const MAX_WORK: usize = 2_000_000;
const MAX_OPERATORS: usize = 20_000;

/// The binary operators, from the loosest, and whether they associate to the left.
const LEVELS: [(&[&str], bool); 9] = [
    (&["|->", "|=>", "#-#", "#=#"], false),
    (&["until", "s_until", "until_with", "s_until_with", "implies"], false),
    (&["iff"], false),
    (&["or"], true),
    (&["and"], true),
    (&["intersect"], true),
    (&["within"], true),
    (&["throughout"], false),
    (&["##"], true),
];
/// `not` and `nexttime` bind tighter than the levels before this one.
const NOT_LEVEL: usize = 5;
/// Prefix operators that take everything after them.
const LOOSEST_PREFIXES: [&str; 12] = [
    "@",
    "disable",
    "if",
    "always",
    "eventually",
    "s_eventually",
    "s_always",
    "case",
    "accept_on",
    "reject_on",
    "sync_accept_on",
    "sync_reject_on",
];

enum Term {
    Sequence(Sequence),
    Property(Property),
}

pub struct Reader<'a> {
    context: &'a mut dyn Context,
    pub clocks: Vec<Vec<Token>>,
    pub disable: Option<Vec<Token>>,
    pub conditions: Vec<Vec<Token>>,
    numbers: FxHashMap<String, usize>,
    /// No operator is around the term that is being read.
    is_outermost: bool,
    depth: usize,
    work: usize,
}

fn any_cycles(least: usize, most: usize) -> Sequence {
    Sequence::TRUE.repeated(least, most)
}

fn implies(antecedent: Sequence, consequent: Property) -> Property {
    Property::implies(&antecedent, consequent.into())
}

fn cycle((condition, value): Literal, is_wanted: bool) -> Sequence {
    Sequence::Cycle(Some((condition, value == is_wanted)))
}

/// `first ##[least:most] second`
fn delayed(first: Sequence, (least, most): (usize, usize), second: Sequence) -> Sequence {
    let fused = (least == 0).then(|| first.clone().fused(second.clone()));
    let between =
        || any_cycles(least.saturating_sub(1), if most == UNBOUNDED { most } else { most - 1 });
    Sequence::any(fused.into_iter().chain((most > 0).then(|| first.then(between().then(second)))))
}

impl Term {
    fn property(self) -> Property {
        match self {
            Self::Sequence(sequence) => Property::weak(sequence),
            Self::Property(property) => property,
        }
    }

    fn sequence(self, operator: &Token) -> Result<Sequence> {
        match self {
            Self::Sequence(sequence) => Ok(sequence),
            Self::Property(_) => Err(operator
                .error(format!("`{}` needs a sequence here, not a property", operator.text()))),
        }
    }

    fn literal(self, operator: &Token) -> Result<Literal> {
        match self {
            Self::Sequence(Sequence::Cycle(Some(literal))) => Ok(literal),
            _ => {
                Err(operator
                    .error(format!("`{}` needs a Boolean expression here", operator.text())))
            }
        }
    }
}

/// The matches of a cover. An implication is covered when its consequent follows its antecedent.
fn covered(property: &Property) -> Option<Sequence> {
    match property {
        Property::Matches { sequence, .. } => Some(sequence.clone()),
        Property::Implies(antecedent, consequent) => {
            Some(antecedent.clone().fused(covered(consequent)?))
        }
        Property::All(all) => {
            let consequent = |it: &Property| {
                if let Property::Implies(_, it) = it { Some(it.clone()) } else { None }
            };
            let first = consequent(all.first()?)?;
            let is_one_implication = all
                .iter()
                .all(|it| consequent(it).is_some_and(|it| std::rc::Rc::ptr_eq(&it, &first)));
            all.iter()
                .map(covered)
                .collect::<Option<Vec<_>>>()
                .filter(|_| is_one_implication)
                .map(Sequence::any)
        }
        Property::Any(_) => None,
    }
}

impl<'a> Reader<'a> {
    pub fn new(context: &'a mut dyn Context) -> Self {
        let (clocks, conditions, numbers) = Default::default();
        Self {
            context,
            clocks,
            disable: None,
            conditions,
            numbers,
            is_outermost: true,
            depth: 0,
            work: 0,
        }
    }

    /// For a cover, the result is the property that its sequence never matches.
    pub fn whole(&mut self, kind: CheckKind, tokens: &[Token]) -> Result<Property> {
        let property = self.term(&tokens[0], tokens)?.property();
        if kind != CheckKind::Cover {
            return Ok(property);
        }
        let sequence = covered(&property)
            .ok_or_else(|| unsupported(&tokens[0].place, "a cover of this kind of property"))?;
        Ok(implies(sequence, Property::falsehood()))
    }

    /// The term that `tokens` are, which stand beside `near`.
    fn term(&mut self, near: &Token, tokens: &[Token]) -> Result<Term> {
        let Some(first) = tokens.first() else {
            return Err(near.error(format!("expected an expression beside `{}`", near.text())));
        };
        (self.depth, self.work) = (self.depth + 1, self.work + tokens.len());
        if self.depth > MAX_DEPTH || self.work > MAX_WORK {
            return Err(first.error(format!(
                "this property is too long, or nested more than {MAX_DEPTH} deep"
            )));
        }
        let term = self.loosest(tokens)?;
        self.depth -= 1;
        match &term {
            Term::Sequence(it) if it.size() <= MAX_OPERATORS => Ok(term),
            Term::Property(it) if it.size() <= MAX_OPERATORS => Ok(term),
            _ => Err(first.error(format!("this property has more than {MAX_OPERATORS} operators"))),
        }
    }

    fn operand(&mut self, near: &Token, tokens: &[Token]) -> Result<Term> {
        self.is_outermost = false;
        self.term(near, tokens)
    }

    fn loosest(&mut self, tokens: &[Token]) -> Result<Term> {
        let (first, mut cursor) = (&tokens[0], Cursor::after(&tokens[0], &tokens[1..]));
        let is_loosest_prefix = |it: &Token| LOOSEST_PREFIXES.contains(&it.text());
        if is_loosest_prefix(first) {
            return self.prefixed(first, cursor);
        }
        let places: Vec<_> = outermost(tokens).collect();
        let before_prefix =
            || places.iter().copied().take_while(|&at| !is_loosest_prefix(&tokens[at]));
        for (level, (operators, goes_left)) in LEVELS.into_iter().enumerate() {
            if level == NOT_LEVEL && ["not", "nexttime", "s_nexttime"].contains(&first.text()) {
                return self.prefixed(first, cursor);
            }
            let mut found = before_prefix().filter(|&at| operators.contains(&tokens[at].text()));
            if let Some(at) = if goes_left { found.last() } else { found.next() } {
                return self.binary(&tokens[..at], &tokens[at], &tokens[at + 1..]);
            }
        }
        let last = places[places.len() - 1];
        if ["[*", "[=", "[->", "[+]"].contains(&tokens[last].text()) {
            return self.repetition(&tokens[..last], &tokens[last..]).map(Term::Sequence);
        } else if last == 0 && first.is("(") {
            return self.term(first, Cursor::new(tokens).bracketed("(")?);
        } else if last == 1 && ["first_match", "strong", "weak"].contains(&first.text()) {
            let sequence = self.operand(first, cursor.bracketed("(")?)?.sequence(first)?;
            return Ok(match first.text() {
                "first_match" => Term::Sequence(sequence.first_match()),
                strength => {
                    Term::Property(Property::Matches { sequence, is_strong: strength == "strong" })
                }
            });
        } else if let Some(declaration) =
            self.context.declaration(first.name()).filter(|_| last <= 1)
        {
            return self.term(first, &instantiated(&declaration, first, cursor)?);
        }
        self.boolean(tokens).map(Term::Sequence)
    }

    fn boolean(&mut self, tokens: &[Token]) -> Result<Sequence> {
        let is_temporal = |it: &&Token| {
            LEVELS.iter().any(|level| level.0.contains(&it.text()))
                || LOOSEST_PREFIXES.contains(&it.text())
                || ["not", "nexttime", "s_nexttime", "[*", "[=", "[->", "[+]"].contains(&it.text())
                || self.context.declaration(it.name()).is_some()
        };
        if let Some(token) = tokens.iter().find(is_temporal) {
            let error =
                token.error(format!("`{}` cannot be inside a Boolean expression", token.text()));
            return Err(error.help("join sequences and properties with `and`, `or` and `not`"));
        }
        let number = *self.numbers.entry(text_of(tokens)).or_insert(self.conditions.len());
        if number == self.conditions.len() {
            self.conditions.push(tokens.into());
        }
        Ok(Sequence::Cycle(Some((number, true))))
    }

    fn count(&mut self, near: &Token, tokens: &[Token]) -> Result<usize> {
        let first = tokens.first().ok_or_else(|| near.error("expected a count of cycles"))?;
        let count = Some(self.context.count(tokens)?).filter(|it| (0..=MAX_CYCLES).contains(it));
        count
            .map(|it| it as usize)
            .ok_or_else(|| first.error(format!("a count of cycles is from 0 to {MAX_CYCLES}")))
    }

    /// The counts in the bracket that is next: one, two, or a least one and `$`.
    fn counts(&mut self, cursor: &mut Cursor) -> Result<(usize, usize)> {
        let opening = cursor.peek().expect("a bracket is next");
        if cursor.accept("[+]") {
            return Ok((1, UNBOUNDED));
        }
        let counts = match split(cursor.bracketed(opening.text())?, ":")[..] {
            [[]] if opening.is("[*") => (0, UNBOUNDED),
            [least, [most]] if most.is("$") => (self.count(opening, least)?, UNBOUNDED),
            [least, most] => (self.count(opening, least)?, self.count(opening, most)?),
            [only] => self.count(opening, only).map(|it| (it, it))?,
            _ => return Err(opening.error("expected a count or a range")),
        };
        if counts.0 > counts.1 {
            Err(opening.error("this range ends before it starts"))
        } else {
            Ok(counts)
        }
    }

    fn repetition(&mut self, operand: &[Token], bracket: &[Token]) -> Result<Sequence> {
        let (operator, (least, most)) = (&bracket[0], self.counts(&mut Cursor::new(bracket))?);
        let once = self.operand(operator, operand)?;
        if operator.is("[*") || operator.is("[+]") {
            return Ok(once.sequence(operator)?.repeated(least, most));
        }
        let literal = once.literal(operator)?;
        let gap = cycle(literal, false).repeated(0, UNBOUNDED);
        let occurrences = gap.clone().then(cycle(literal, true)).repeated(least, most);
        Ok(if operator.is("[=") { occurrences.then(gap) } else { occurrences })
    }

    fn prefixed(&mut self, operator: &Token, mut cursor: Cursor) -> Result<Term> {
        let text = operator.text();
        if text == "@" {
            self.clocks.push(cursor.bracketed("(")?.into());
            return self.term(operator, cursor.rest());
        } else if text == "disable" {
            cursor.expect("iff")?;
            let condition = cursor.bracketed("(")?;
            if !self.is_outermost
                || condition.is_empty()
                || self.disable.replace(condition.into()).is_some()
            {
                return Err(operator
                    .error("a property has one `disable iff` with a condition, before all else"));
            }
            return self.term(operator, cursor.rest());
        } else if text == "if" {
            let condition = self.operand(operator, cursor.bracketed("(")?)?.literal(operator)?;
            let (rest, mut open) = (cursor.rest(), 1);
            let own_else = outermost(rest).find(|&at| {
                open += i32::from(rest[at].is("if")) - i32::from(rest[at].is("else"));
                open == 0
            });
            let arms = [
                (true, Some(&rest[..own_else.unwrap_or(rest.len())])),
                (false, own_else.map(|at| &rest[at + 1..])),
            ];
            let arm = |(value, tokens): (bool, Option<_>)| {
                Some(
                    self.operand(operator, tokens?)
                        .map(|it| implies(cycle(condition, value), it.property())),
                )
            };
            return Ok(Term::Property(Property::all(
                arms.into_iter().filter_map(arm).collect::<Result<Vec<_>>>()?,
            )));
        }
        let counts = (cursor.text(0) == "[").then(|| self.counts(&mut cursor)).transpose()?;
        let usual = if text.contains("nexttime") { (1, 1) } else { (0, UNBOUNDED) };
        let wait =
            counts.map_or(any_cycles(usual.0, usual.1), |(least, most)| any_cycles(least, most));
        Ok(Term::Property(match (text, counts) {
            ("not", None) => match self.operand(operator, cursor.rest())? {
                Term::Sequence(Sequence::Cycle(Some(literal))) => {
                    Property::weak(cycle(literal, false))
                }
                other => implies(other.sequence(operator)?, Property::falsehood()),
            },
            ("always" | "nexttime", _) => implies(
                wait.then(Sequence::TRUE),
                self.operand(operator, cursor.rest())?.property(),
            ),
            ("s_eventually", _) | ("eventually", Some(_)) => {
                let sequence =
                    wait.then(self.operand(operator, cursor.rest())?.sequence(operator)?);
                Property::Matches { sequence, is_strong: text == "s_eventually" }
            }
            _ => return Err(operator.unsupported()),
        }))
    }

    fn binary(&mut self, left: &[Token], operator: &Token, right: &[Token]) -> Result<Term> {
        let (text, mut cursor) = (operator.text(), Cursor::after(operator, right));
        if text == "##" {
            let counts = match cursor.text(0) {
                "[" | "[*" | "[+]" => self.counts(&mut cursor)?,
                "(" => self.count(operator, cursor.bracketed("(")?).map(|it| (it, it))?,
                _ => {
                    let length =
                        if right.get(1).is_some_and(|it| it.kind == Kind::Based && !it.is_spaced) {
                            2
                        } else {
                            1
                        };
                    let (count, rest) = right.split_at(right.len().min(length));
                    cursor = Cursor::after(operator, rest);
                    self.count(operator, count).map(|it| (it, it))?
                }
            };
            let first = if left.is_empty() {
                Sequence::TRUE
            } else {
                self.operand(operator, left)?.sequence(operator)?
            };
            let second = self.operand(operator, cursor.rest())?.sequence(operator)?;
            return Ok(Term::Sequence(delayed(first, counts, second)));
        }
        let (left, right, ever) =
            (self.operand(operator, left)?, self.operand(operator, right)?, || {
                any_cycles(0, UNBOUNDED)
            });
        Ok(match (text, left, right) {
            ("or", Term::Sequence(a), Term::Sequence(b)) => Term::Sequence(Sequence::any([a, b])),
            ("and", Term::Sequence(a), Term::Sequence(b)) => Term::Sequence(Sequence::any([
                a.clone().then(ever()).intersect(b.clone()),
                a.intersect(b.then(ever())),
            ])),
            ("intersect", a, b) => {
                Term::Sequence(a.sequence(operator)?.intersect(b.sequence(operator)?))
            }
            ("within", a, b) => Term::Sequence(
                ever().then(a.sequence(operator)?.then(ever())).intersect(b.sequence(operator)?),
            ),
            ("throughout", a, b) => Term::Sequence(
                cycle(a.literal(operator)?, true)
                    .repeated(0, UNBOUNDED)
                    .intersect(b.sequence(operator)?),
            ),
            (_, left, right) => Term::Property(joined(left, operator, right)?),
        })
    }
}

/// The binary operators whose result is a property.
fn joined(left: Term, operator: &Token, right: Term) -> Result<Property> {
    Ok(match operator.text() {
        "|->" => implies(left.sequence(operator)?, right.property()),
        "|=>" => implies(left.sequence(operator)?.then(Sequence::TRUE), right.property()),
        "implies" => implies(cycle(left.literal(operator)?, true), right.property()),
        "iff" => {
            let (a, b) = (left.literal(operator)?, right.literal(operator)?);
            Property::all(
                [true, false].map(|it| implies(cycle(a, it), Property::weak(cycle(b, it)))),
            )
        }
        "and" => Property::all([left.property(), right.property()]),
        "or" => match Property::any([left.property(), right.property()]) {
            either if either.has_liveness() => {
                return Err(unsupported(&operator.place, "`or` around a strong property"));
            }
            either => either,
        },
        text if text.contains("until") => {
            let end = right.literal(operator)?;
            let before = |least| cycle(end, false).repeated(least, UNBOUNDED);
            let cycles =
                if text.ends_with("with") { before(0).then(Sequence::TRUE) } else { before(1) };
            let ends =
                Property::Matches { sequence: before(0).then(cycle(end, true)), is_strong: true };
            Property::all(
                [implies(cycles, left.property())]
                    .into_iter()
                    .chain(text.starts_with("s_").then_some(ends)),
            )
        }
        _ => return Err(operator.unsupported()),
    })
}

/// The body of a named property or sequence, with the arguments at `cursor` in it.
fn instantiated(declaration: &Declaration, name: &Token, mut cursor: Cursor) -> Result<Vec<Token>> {
    let list = if cursor.peek().is_some() { cursor.bracketed("(")? } else { &[] };
    let mut values: FxHashMap<_, _> = declaration
        .formals
        .iter()
        .map(|(formal, default)| (&**formal, default.as_deref()))
        .collect();
    for (at, argument) in split(list, ",").into_iter().enumerate().filter(|it| !it.1.is_empty()) {
        let (formal, value) = match argument {
            [dot, formal, _, value @ .., _] if dot.is(".") => (Some(formal.text()), value),
            _ => (declaration.formals.get(at).map(|it| &*it.0), argument),
        };
        let known = formal.and_then(|it| values.get_mut(it));
        *known.ok_or_else(|| {
            argument[0].error(format!("`{}` has no such argument", name.text()))
        })? = Some(value);
    }
    let mut body = Vec::new();
    for (at, token) in declaration.body.iter().enumerate() {
        let is_member = at > 0 && declaration.body[at - 1].is(".");
        match values.get(token.text()).filter(|_| !is_member) {
            None => body.push(token.clone()),
            Some(None) => {
                return Err(name.error(format!(
                    "`{}` needs a value for `{}`",
                    name.text(),
                    token.text()
                )));
            }
            Some(Some(value)) if body.len() > MAX_WORK => {
                return Err(value[0].error("this property is too long"));
            }
            Some(Some([only])) => body.push(Token { is_spaced: true, ..only.clone() }),
            // An event control has brackets of its own.
            Some(Some(value)) if value.iter().any(|it| it.is("posedge")) => {
                body.extend_from_slice(value)
            }
            Some(Some(value)) => {
                let [opening, closing] = ["(", ")"].map(|it| token.with(Kind::Symbol, it));
                body.extend([opening].into_iter().chain(value.iter().cloned()).chain([closing]));
            }
        }
    }
    Ok(body)
}
