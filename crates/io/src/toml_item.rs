//! TOML values with their source locations, so that errors can point at them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::time::Time;
use crate::{InputError, Place, Source};

/// Parsed TOML takes a hundred times the memory of its text.
pub const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 32;

/// A value and its key. The elements of a list share the list's key.
#[derive(Clone, Debug)]
pub struct Item {
    pub key: Arc<str>,
    pub key_place: Place,
    pub value: Value,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Boolean(bool),
    List(Vec<Item>),
    /// In file order.
    Table(Vec<Item>),
}

impl Item {
    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, InputError> {
        let (text, names) = (self.text()?, choices.iter().map(|choice| choice.0));
        let known = choices.iter().find(|(name, _)| *name == text).map(|known| known.1);
        known.ok_or_else(|| InputError::unknown(&self.key, text, names).at(&self.place))
    }

    pub fn nonzero_time(&self) -> Result<Time, InputError> {
        let time = self.time()?;
        if time == Time::ZERO { Err(self.must_be("more than zero")) } else { Ok(time) }
    }

    /// The whole file, as a table.
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let path = source.path().display();
        if source.text().len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(InputError::new(format!("{path} is over the limit of {limit} MiB")));
        }
        let root = DeTable::parse(source.text()).map_err(|error| match error.span() {
            Some(span) => source.place(span).error(error.message()),
            None => InputError::new(format!("cannot read {path}: {}", error.message())),
        })?;
        let root = Spanned::new(0..0, DeValue::Table(root.into_inner()));
        Self::locate(source, "".into(), source.place(0..0), &root, 0)
    }

    fn locate(
        source: &Source,
        key: Arc<str>,
        key_place: Place,
        parsed: &Spanned<DeValue>,
        depth: usize,
    ) -> Result<Self, InputError> {
        let place = source.place(parsed.span());
        if depth > MAX_DEPTH {
            return Err(place.error(format!("values nest deeper than the limit of {MAX_DEPTH}")));
        }
        let inner = |key, key_place, value| Self::locate(source, key, key_place, value, depth + 1);
        let value = match parsed.get_ref() {
            DeValue::Array(list) => {
                let items = list.iter().map(|value| inner(key.clone(), key_place.clone(), value));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let items = entries.into_iter().map(|(key, value)| {
                    inner(key.get_ref().as_ref().into(), source.place(key.span()), value)
                });
                Value::Table(items.collect::<Result<_, _>>()?)
            }
            other => Value::scalar(other)
                .ok_or_else(|| place.error(format!("this {} is out of range", other.type_str())))?,
        };
        Ok(Self { key, key_place, value, place })
    }

    /// The error for a value that is not what its key takes.
    pub fn must_be(&self, wanted: impl Display) -> InputError {
        self.place.error(format!("`{}` must be {wanted}", self.key))
    }

    pub fn text(&self) -> Result<&str, InputError> {
        match &self.value {
            Value::Text(text) if !text.is_empty() => Ok(text),
            _ => Err(self.must_be("a string that is not empty")),
        }
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Result<T, InputError>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let number = match self.value {
            Value::Integer(number) => T::try_from(number).ok(),
            _ => None,
        };
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.must_be(format!("an integer from {} to {}", range.start(), range.end()))
        })
    }

    pub fn number(&self) -> Result<f64, InputError> {
        match self.value {
            Value::Integer(number) => Ok(number as f64),
            Value::Float(number) => Ok(number),
            _ => Err(self.must_be("a number")),
        }
    }

    /// Bytes in order of address, each written as two hexadecimal digits.
    pub fn hex(&self) -> Result<Vec<u8>, InputError> {
        hex::decode(self.text()?).map_err(|_| self.must_be("pairs of hexadecimal digits"))
    }

    pub fn boolean(&self) -> Result<bool, InputError> {
        match self.value {
            Value::Boolean(flag) => Ok(flag),
            _ => Err(self.must_be("true or false")),
        }
    }

    pub fn time(&self) -> Result<Time, InputError> {
        match &self.value {
            Value::Text(text) => text.parse().map_err(|cause: String| self.place.error(cause)),
            _ => Err(self.must_be("a time with its unit, such as \"200us\"")),
        }
    }

    pub fn list(&self) -> Result<&[Item], InputError> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.must_be("a list")),
        }
    }

    pub fn table(&self) -> Result<Table<'_>, InputError> {
        match &self.value {
            Value::Table(items) => Ok(Table { items, place: &self.place }),
            _ => Err(self.must_be("a table")),
        }
    }
}

impl Value {
    /// `None` for a list, a table, a date, or a number too large to hold.
    pub fn scalar(parsed: &DeValue) -> Option<Self> {
        match parsed {
            DeValue::String(text) => Some(Self::Text(text.to_string())),
            DeValue::Boolean(flag) => Some(Self::Boolean(*flag)),
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).ok().map(Self::Integer)
            }
            DeValue::Float(number) => {
                let meant = |value: &f64| !value.is_infinite() || number.as_str().contains("inf");
                number.as_str().parse().ok().filter(meant).map(Self::Float)
            }
            DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub items: &'a [Item],
    pub place: &'a Place,
}

impl<'a> Table<'a> {
    pub fn get(self, key: &str) -> Option<&'a Item> {
        self.items.iter().find(|item| &*item.key == key)
    }

    pub fn optional<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Item) -> Result<T, InputError>,
    ) -> Result<Option<T>, InputError> {
        self.get(key).map(read).transpose()
    }

    pub fn required(self, key: &str) -> Result<&'a Item, InputError> {
        self.get(key).ok_or_else(|| self.place.error(format!("`{key}` is missing")))
    }
}

/// The keys that one kind of table may have.
pub struct Keys {
    /// What a key is called in messages.
    pub kind: &'static str,
    pub valid: &'static [&'static str],
}

impl Keys {
    pub const fn of(kind: &'static str, valid: &'static [&'static str]) -> Self {
        Self { kind, valid }
    }

    pub fn check(&self, items: &[Item]) -> Result<(), InputError> {
        refuse_unknown(items, self.kind, self.valid)
    }
}

/// Refuses the first item whose key is not in `valid`. `kind` is what the message calls a key.
pub fn refuse_unknown(items: &[Item], kind: &str, valid: &[&str]) -> Result<(), InputError> {
    let unknown = items.iter().find(|item| !valid.contains(&&*item.key));
    unknown.map_or(Ok(()), |item| {
        Err(InputError::unknown(kind, &item.key, valid.iter().copied()).at(&item.key_place))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        let error = Item::parse(&Source::new("a.toml", text)).unwrap_err().to_string();
        error.lines().next().unwrap().to_owned()
    }

    #[test]
    fn deep_nesting_is_refused() {
        let dotted = vec!["a"; 79].join(".");
        let texts = [
            format!("a = {}", "[".repeat(100_000)),
            format!("a = {}", "{a = ".repeat(100_000)),
            format!("{} = 1", vec!["a"; 100_000].join(".")),
            // Each of the parser's own limits is met, but they multiply.
            format!("a = {}1{}", format!("{{{dotted} = ").repeat(79), "}".repeat(79)),
        ];
        insta::assert_snapshot!(texts.map(|text| refusal(&text)).join("\n"), @r"
        error: cannot recurse further; max recursion depth met
        error: cannot recurse further; max recursion depth met
        error: cannot recurse further; max recursion depth met
        error: values nest deeper than the limit of 32
        ");
    }

    #[test]
    fn what_cannot_be_held_is_refused() {
        let texts = ["a = 1e999".into(), format!("a = {}", "9".repeat(40)), " ".repeat(17 << 20)];
        insta::assert_snapshot!(texts.map(|text| refusal(&text)).join("\n"), @r"
        error: this float is out of range
        error: this integer is out of range
        error: a.toml is over the limit of 16 MiB
        ");
    }
}
