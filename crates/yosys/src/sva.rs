//! Concurrent assertions, which Yosys's open readers do not take, as registers and immediate
//! assertions. Their Boolean expressions stay as text for Yosys to read.

use std::fmt::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;
use warpwright_io::{InputError, Place, Source};
use warpwright_sva::temporal::{Concurrent, Context, Declaration, Gates, Verdict};
use warpwright_sva::token::{Token, split, text_of, tokens};
use warpwright_sva::{Check, CheckKind, Cursor, Item};

/// Begins the label of an immediate statement that stands for a liveness property. Its condition is
/// that the property does not wait.
pub const LIVENESS: &str = "warpwright_eventually_";
const MAX_PAST: usize = 4096;
const SAMPLED: [&str; 8] =
    ["$past", "$rose", "$fell", "$stable", "$changed", "$sampled", "$onehot", "$onehot0"];

/// What one module has declared so far.
#[derive(Default)]
struct Declared {
    clock: Option<Vec<Token>>,
    disable: Option<Vec<Token>>,
    named: FxHashMap<String, Declaration>,
}

impl Context for Declared {
    fn declaration(&self, name: &str) -> Option<Declaration> {
        self.named.get(name).cloned()
    }

    /// Only Yosys knows the values of parameters.
    fn count(&mut self, tokens: &[Token]) -> Result<i64, InputError> {
        text_of(tokens).parse().map_err(|_| tokens[0].error("expected a number"))
    }
}

/// The Verilog of one statement, on one line.
struct Monitor {
    text: String,
    /// Begins each of its names.
    prefix: String,
    clock: String,
    signals: usize,
}

impl Gates for Monitor {
    type Bit = String;
    type Flag = String;

    fn not(&mut self, bit: &String) -> String {
        format!("(!{bit})")
    }

    fn all(&mut self, bits: &[String]) -> String {
        self.wire(&[bits, &["1'b1".into()]].concat().join(" && "))
    }

    fn any(&mut self, bits: &[String]) -> String {
        // Yosys recurses on a long chain.
        match bits.len() {
            ..=64 => self.wire(&[bits, &["1'b0".into()]].concat().join(" || ")),
            count => {
                let halves = [&bits[..count / 2], &bits[count / 2..]].map(|it| self.any(it));
                self.any(&halves)
            }
        }
    }

    fn flag(&mut self) -> (String, String) {
        let name = self.register("");
        (name.clone(), name)
    }

    fn drive(&mut self, flag: String, next: &String) {
        _ = write!(self.text, "always @({}) {flag} <= {next}; ", self.clock);
    }
}

impl Monitor {
    fn name(&mut self) -> String {
        self.signals += 1;
        format!("{}{}", self.prefix, self.signals)
    }

    fn wire(&mut self, value: &str) -> String {
        let name = self.name();
        _ = write!(self.text, "wire {name} = {value}; ");
        name
    }

    fn register(&mut self, width: &str) -> String {
        let name = self.name();
        _ = write!(self.text, "reg {width} {name} = 0; ");
        name
    }

    fn condition(&mut self, tokens: &[Token]) -> Option<String> {
        let value = self.sampled(tokens, 0)?;
        Some(self.wire(&format!("!(!({value}))")))
    }

    /// An expression, with registers for `$past` and its kin.
    fn sampled(&mut self, tokens: &[Token], depth: usize) -> Option<String> {
        let (mut text, mut rest) = (String::new(), tokens);
        while let Some(at) = rest.iter().position(|it| SAMPLED.contains(&it.text())) {
            let (function, mut cursor) = (rest[at].text(), Cursor::new(&rest[at + 1..]));
            let (value, cycles) = match split(cursor.bracketed("(").ok()?, ",")[..] {
                [value] => {
                    (value, usize::from(!function.contains("onehot") && function != "$sampled"))
                }
                [value, cycles] => {
                    (value, text_of(cycles).parse().ok().filter(|&it| it <= MAX_PAST)?)
                }
                _ => return None,
            };
            let now = format!("({})", self.sampled(value, Some(depth + 1).filter(|&it| it < 64)?)?);
            let mut before = now.clone();
            for _ in 0..cycles {
                let register = self.register(&format!("[$bits({now})-1:0]"));
                self.drive(register.clone(), &before);
                before = register;
            }
            text += &text_of(&rest[..at]);
            text += &match function {
                "$rose" => format!(" (!{before}[0] && ({now} & 1'b1) != 0) "),
                "$fell" => format!(" ({before}[0] && ({now} & 1'b1) == 0) "),
                "$stable" => format!(" ({before} == {now}) "),
                "$changed" => format!(" ({before} != {now}) "),
                "$onehot" => format!(" ($countones({now}) == 1) "),
                "$onehot0" => format!(" ($countones({now}) <= 1) "),
                _ => format!(" {before} "),
            };
            rest = cursor.rest();
        }
        Some(text + &text_of(rest))
    }

    /// `None` for a statement without one clock, or with anything that is not supported.
    fn of(check: &Check, declared: &mut Declared) -> Option<String> {
        let property = Concurrent::new(check.kind, &check.body, declared).ok()?;
        let mut clocks: Vec<_> = property.clocks.iter().map(|it| text_of(it)).collect();
        clocks.dedup();
        let clock = clocks
            .pop()
            .or(declared.clock.as_deref().map(text_of))
            .filter(|_| clocks.is_empty())?;
        let prefix = format!("sva${}_", span(&check.keyword).start);
        let mut this = Self { text: String::new(), prefix, clock, signals: 0 };
        let disabled = property.disable.as_deref().or(declared.disable.as_deref());
        let disabled = disabled.map_or(Some("1'b0".into()), |it| this.condition(it))?;
        let values: Vec<_> =
            property.conditions.iter().map(|it| this.condition(it)).collect::<Option<_>>()?;
        let enabled = this.not(&disabled);
        let Verdict { applies, fails, liveness } =
            property.monitor(&mut this, &values, ["1'b1".into(), enabled]);

        let (keyword, label) = (check.keyword.text(), check.label.as_ref().map_or("", Token::name));
        let holds = fails.map(|it| if check.kind == CheckKind::Cover { it } else { this.not(&it) });
        let of_liveness = liveness.map(|it| {
            (format!("{LIVENESS}{}_{label}", span(&check.keyword).start), this.not(&it.waits))
        });
        for (label, holds) in holds.map(|it| (label.to_owned(), it)).into_iter().chain(of_liveness)
        {
            // Debian's Yosys takes no escaped label, so only one that needs it is escaped.
            let is_plain = label.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let escape = if is_plain { "" } else { "\\" };
            let label = if label.is_empty() { label } else { format!("{escape}{label} :") };
            _ = write!(
                this.text,
                "always @({}) if ({applies}) begin {label} {keyword} ({holds}); end ",
                this.clock
            );
        }
        Some(this.text)
    }
}

fn span(token: &Token) -> Range<usize> {
    if let Place::Text { span, .. } = &token.place { span.clone() } else { 0..0 }
}

/// The text that stands for the statement or the declaration at `cursor`, with its keyword.
fn rewritten(cursor: &mut Cursor, declared: &mut Declared) -> Option<(String, Token)> {
    let first = cursor.peek()?.clone();
    if let Some(check) = cursor.check().ok()? {
        return Some((
            Monitor::of(Some(&check).filter(|it| it.is_concurrent)?, declared)?,
            check.keyword,
        ));
    }
    match cursor.temporal_item().ok()?? {
        Item::DefaultClock(clock) => declared.clock = Some(clock),
        Item::DefaultDisable(condition) => declared.disable = Some(condition),
        Item::Temporal(name, declaration) => {
            _ = declared.named.insert(name.name().into(), declaration)
        }
        _ => return None,
    }
    Some((String::new(), first))
}

/// `text` with each clocked `assert`, `assume` and `cover property` rewritten, on its own lines. One
/// that is not understood stays as it is, for Yosys to refuse.
pub fn lowered(text: &str) -> String {
    if !text.contains("property") {
        return text.into();
    }
    let tokens = tokens(&Source::new("", text));
    let (mut edited, mut copied, mut declared) = (String::new(), 0, Declared::default());
    let mut cursor = Cursor::new(&tokens);
    while let Some(first) = cursor.peek() {
        let mut ahead = cursor.clone();
        let Some((replacement, keyword)) = rewritten(&mut ahead, &mut declared) else {
            cursor.advance();
            if first.is("endmodule") {
                declared = Declared::default();
            } else if first.is("`define") {
                cursor.rest_of_line();
            } else if first.is("begin") || first.is("end") {
                _ = cursor.block_label();
            } else if ["assert", "assume", "cover", "restrict"].contains(&first.text()) {
                cursor.advance();
            }
            continue;
        };
        cursor = ahead;
        // The new text goes on the line of the keyword, where the statement is looked for.
        let last = &tokens[tokens.len() - cursor.rest().len() - 1];
        let (start, keyword, end) = (span(first).start, span(&keyword).start, span(last).end);
        let lines = |text: &str| "\n".repeat(text.matches('\n').count());
        edited.extend([
            &text[copied..start],
            &lines(&text[start..keyword]),
            &replacement,
            &lines(&text[keyword..end]),
        ]);
        copied = end;
    }
    edited + &text[copied..]
}
