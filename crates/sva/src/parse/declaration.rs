//! Data types, and the declarations of variables, ports and parameters.

use super::Cursor;
use crate::Result;
use crate::syntax::{Base, DataType, Declarator, Declared, Dimension, Storage};

const INTEGERS: [(&str, usize); 6] =
    [("byte", 8), ("shortint", 16), ("int", 32), ("integer", 32), ("genvar", 32), ("longint", 64)];
const OTHER_TYPES: [&str; 9] =
    ["struct", "union", "real", "realtime", "shortreal", "time", "string", "event", "type"];

impl Cursor<'_> {
    /// Whether a type's name is next, and then a name that is declared with it.
    fn is_at_named_type(&self) -> bool {
        let mut ahead = self.clone();
        ahead.advance();
        while ahead.bracketed("[").is_ok() {}
        self.is_word(0) && ahead.is_word(0)
    }

    pub(super) fn is_at_declaration(&self) -> bool {
        let keywords =
            "input output inout wire logic reg bit var enum parameter localparam typedef";
        let text = self.text(0);
        keywords.split(' ').chain(INTEGERS.map(|it| it.0)).chain(OTHER_TYPES).any(|it| it == text)
            || self.is_at_named_type() && !["(", "#"].contains(&self.text(2))
    }

    pub(super) fn dimension(&mut self) -> Result<Dimension> {
        self.expect("[")?;
        let first = self.expression()?;
        let second = self.accept(":").then(|| self.expression()).transpose()?;
        self.expect("]").map(|_| (first, second))
    }

    fn dimensions(&mut self) -> Result<Vec<Dimension>> {
        std::iter::from_fn(|| (self.text(0) == "[").then(|| self.dimension())).collect()
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let text = self.text(0);
        let base = if let Some((_, width)) =
            INTEGERS.into_iter().find(|it| it.0 == text && self.accept(text))
        {
            Base::Integer(width)
        } else if ["logic", "reg", "bit"].iter().any(|it| self.accept(it)) {
            Base::Bit
        } else if OTHER_TYPES.contains(&text) {
            return Err(self.take(1)[0].unsupported());
        } else if self.accept("enum") {
            let of_values = match self.text(0) {
                "{" => DataType { base: Base::Integer(32), ..DataType::default() },
                _ => self.nested(Self::data_type)?,
            };
            self.expect("{")?;
            let values = self.list(|it| {
                Ok((it.word()?.clone(), it.accept("=").then(|| it.expression()).transpose()?))
            })?;
            self.expect("}").map(|_| Base::Enum(of_values.into(), values))?
        } else if self.is_at_named_type() && !["signed", "unsigned"].contains(&text) {
            Base::Named(self.word()?.clone())
        } else {
            Base::Implicit
        };
        let is_signed =
            ["signed", "unsigned"].into_iter().find(|it| self.accept(it)).map(|it| it == "signed");
        Ok(DataType { base, is_signed, packed: self.dimensions()? })
    }

    /// A declaration, without what ends it. Without a keyword of its own it has the `usual` storage.
    pub(super) fn declared(&mut self, usual: Storage) -> Result<Declared> {
        let keywords = [
            ("input", Storage::Input),
            ("output", Storage::Output),
            ("wire", Storage::Net),
            ("parameter", Storage::Parameter),
            ("localparam", Storage::LocalParameter),
            ("typedef", Storage::Type),
        ];
        if let Some(other) = self.peek().filter(|it| it.is("inout") || it.is("ref")) {
            return Err(other.unsupported());
        }
        let storage = keywords.into_iter().find(|it| self.accept(it.0)).map_or(usual, |it| it.1);
        _ = self.accept("wire") || self.accept("var");
        let (data_type, mut names) = (self.data_type()?, vec![self.declarator()?]);
        // In a list of ports, a comma may also come before another declaration.
        while self.text(0) == ","
            && self.is_word(1)
            && !Self::new(&self.rest[1..]).is_at_declaration()
        {
            self.advance();
            names.push(self.declarator()?);
        }
        Ok(Declared { storage, data_type, names, is_rank: false })
    }

    fn declarator(&mut self) -> Result<Declarator> {
        let (name, unpacked) = (self.word()?.clone(), self.dimensions()?);
        Ok(Declarator {
            name,
            unpacked,
            value: self.accept("=").then(|| self.expression()).transpose()?,
        })
    }

    /// Declarations in brackets. One without a keyword has the storage of the one before.
    pub(super) fn header(&mut self, mut storage: Storage) -> Result<Vec<Declared>> {
        self.expect("(")?;
        let declared = |this: &mut Self| this.declared(storage).inspect(|it| storage = it.storage);
        let all = if self.text(0) == ")" { Vec::new() } else { self.list(declared)? };
        self.expect(")").map(|_| all)
    }
}
