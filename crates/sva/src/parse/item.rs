//! Modules, their items, and `bind`.

use super::Cursor;
use crate::Result;
use crate::syntax::{
    Bind, Connection, Declarator, Declared, Function, Instance, Item, Module, Statement, Storage,
    Text,
};
use crate::temporal::Declaration;
use crate::token::{Token, unsupported};

const OTHER_ITEMS: &str = "always_latch task class covergroup checker package import export program let \
    clocking global final specify defparam alias case bind module interface modport tri wand wor rand static";

impl<'a> Cursor<'a> {
    /// Adds a whole file to `text`.
    pub fn file(&mut self, text: &mut Text) -> Result<()> {
        while let Some(first) = self.peek() {
            match first.text() {
                "module" | "interface" => text.modules.push(self.module()?),
                "bind" => text.binds.push(self.bind()?),
                _ => match self.item()? {
                    item @ (Item::Function(_) | Item::Temporal(..)) => text.items.push(item),
                    Item::Declare(it)
                        if matches!(
                            it.storage,
                            Storage::Parameter | Storage::LocalParameter | Storage::Type
                        ) =>
                    {
                        text.items.push(Item::Declare(it));
                    }
                    Item::Block(_, items) if items.is_empty() => {}
                    _ => {
                        return Err(first
                            .error("this belongs in a module")
                            .help("put it in a module, and `bind` that to a unit"));
                    }
                },
            }
        }
        Ok(())
    }

    fn module(&mut self) -> Result<Module> {
        let end = format!("end{}", self.word()?.text());
        self.accept("automatic");
        let (name, mut declared) = (self.word()?.clone(), Vec::new());
        if let Some(import) = self.peek().filter(|it| it.is("import")) {
            return Err(import.unsupported());
        } else if self.accept("#") {
            declared = self.header(Storage::Parameter)?;
        }
        // A port without a direction is only named here, and declared in the body.
        let ports = if self.text(0) == "(" { self.header(Storage::Variable)? } else { Vec::new() };
        let names = ports.iter().flat_map(|it| &it.names).map(|it| it.name.clone()).collect();
        declared.extend(ports.into_iter().filter(|it| it.storage != Storage::Variable));
        self.expect(";")?;
        let items =
            declared.into_iter().map(Item::Declare).chain(self.until(&end, Self::item)?).collect();
        Ok(Module { name, ports: names, items })
    }

    fn bind(&mut self) -> Result<Bind> {
        self.expect("bind")?;
        let unit = self.word()?.clone();
        if let Some(mark) = self.peek().filter(|it| it.is(".") || it.is(":")) {
            let error = mark.error("a `bind` names a unit, and applies to every instance of it");
            return Err(error.help(
                "for one instance, bind to a unit above it, and connect its signals by their paths",
            ));
        }
        Ok(Bind { unit, instance: self.instance()? })
    }

    fn instance(&mut self) -> Result<Instance> {
        let module = self.word()?.clone();
        let parameters = if self.accept("#") { self.connections()? } else { Vec::new() };
        let (name, ports) = (self.word()?.clone(), self.connections()?);
        self.expect(";").map(|_| Instance { module, name, parameters, ports })
    }

    fn connections(&mut self) -> Result<Vec<Connection>> {
        self.expect("(")?;
        let all = if self.text(0) == ")" { Vec::new() } else { self.list(Self::connection)? };
        self.expect(")").map(|_| all)
    }

    fn connection(&mut self) -> Result<Connection> {
        if let Ok(wildcard) = self.expect(".*") {
            return Ok(Connection::Wildcard(wildcard.clone()));
        } else if !self.accept(".") {
            return Ok(Connection::Ordered(self.expression()?));
        }
        let name = self.word()?.clone();
        Ok(match [self.text(0), self.text(1)] {
            ["(", ")"] => self.bracketed("(").map(|_| Connection::Named(name, None))?,
            ["(", _] => Connection::Named(name, Some(self.parenthesised()?)),
            _ => Connection::Implicit(name),
        })
    }

    fn item(&mut self) -> Result<Item> {
        self.nested(Self::bare_item)
    }

    fn bare_item(&mut self) -> Result<Item> {
        let (mut storage, mut is_rank) = (Storage::Variable, false);
        while [self.text(0), self.text(1)] == ["(", "*"] {
            for attribute in self.bracketed("(")? {
                match attribute.text() {
                    "anyconst" => storage = Storage::Free,
                    "rank" => is_rank = true,
                    "anyseq" | "allconst" | "allseq" => return Err(attribute.unsupported()),
                    _ => {}
                }
            }
        }
        if let Some(check) = self.check()? {
            return Ok(Item::Always(Statement::Check(check), None));
        } else if let Some(item) = self.temporal_item()? {
            return Ok(item);
        }
        let Some(first) = self.peek() else { return Err(self.expected("an item")) };
        Ok(match first.text() {
            ";" | "generate" | "endgenerate" if self.accept(first.text()) => {
                Item::Block(None, Vec::new())
            }
            "timeunit" | "timeprecision" | "genvar" => {
                self.up_to(";").map(|_| Item::Block(None, Vec::new()))?
            }
            "begin" if self.accept("begin") => {
                Item::Block(self.block_label()?.cloned(), self.until("end", Self::item)?)
            }
            "for" => Item::For(self.loop_header()?, self.item()?.into()),
            "if" if self.accept("if") => {
                let (condition, then) = (self.parenthesised()?, self.item()?);
                let otherwise =
                    if self.accept("else") { self.item()? } else { Item::Block(None, Vec::new()) };
                Item::If(condition, [then, otherwise].into())
            }
            "assign" if self.accept("assign") => {
                let all = self.list(Self::assignment)?.into_iter().map(Item::Assign).collect();
                self.expect(";").map(|_| Item::Block(None, all))?
            }
            "always_comb" if self.accept("always_comb") => Item::Always(self.statement()?, None),
            "always" | "always_ff" if self.accept(first.text()) => {
                self.expect("@")?;
                let events = if self.accept("*") { &[] } else { self.bracketed("(")? };
                let is_clocked =
                    events.iter().any(|it| it.is("posedge") || it.is("negedge") || it.is("edge"));
                Item::Always(self.statement()?, is_clocked.then(|| events.into()))
            }
            "initial" if self.accept("initial") => Item::Initial(first.clone(), self.statement()?),
            "function" => Item::Function(self.function()?),
            text if text.starts_with('$')
                || OTHER_ITEMS.split_whitespace().any(|it| it == text) =>
            {
                return Err(first.unsupported());
            }
            _ if self.is_at_declaration() => {
                let mut declared = Declared { is_rank, ..self.declared(storage)? };
                if storage == Storage::Free {
                    declared.storage = storage;
                }
                self.expect(";").map(|_| Item::Declare(declared))?
            }
            _ if self.is_word(0) && (self.text(1) == "#" || self.is_word(1)) => {
                Item::Instance(self.instance()?)
            }
            _ => return Err(self.expected("a declaration, an assertion or an `always` block")),
        })
    }

    /// A default clock, a default `disable iff`, or a named property or sequence, if one is next.
    pub fn temporal_item(&mut self) -> Result<Option<Item>> {
        Ok(Some(match [self.text(0), self.text(1)] {
            ["default", "disable"] => {
                self.take(2);
                self.expect("iff")?;
                Item::DefaultDisable(self.some_up_to(";")?.into())
            }
            ["default", "clocking"] => {
                self.take(if self.is_word(2) { 3 } else { 2 });
                self.expect("@")?;
                let clock = self.bracketed("(")?;
                self.expect(";")?;
                self.expect("endclocking")?;
                self.block_label().map(|_| Item::DefaultClock(clock.into()))?
            }
            [keyword @ ("property" | "sequence"), _] => {
                self.advance();
                let name = self.word()?.clone();
                let formals = if self.text(0) == "(" { self.formals()? } else { Vec::new() };
                self.expect(";")?;
                let body = self.some_up_to(&format!("end{keyword}"))?;
                let body =
                    if body[body.len() - 1].is(";") { &body[..body.len() - 1] } else { body };
                if body.is_empty() || body.iter().any(|it| it.is(";")) {
                    return Err(unsupported(
                        &body.first().unwrap_or(&name).place,
                        "a local variable of a property",
                    ));
                }
                self.block_label()
                    .map(|_| Item::Temporal(name, Declaration { formals, body: body.into() }))?
            }
            _ => return Ok(None),
        }))
    }

    fn some_up_to(&mut self, end: &str) -> Result<&'a [Token]> {
        if self.text(0) == end { Err(self.expected("an expression")) } else { self.up_to(end) }
    }

    fn function(&mut self) -> Result<Function> {
        self.expect("function")?;
        self.accept("automatic");
        let (data_type, name) = (self.data_type()?, self.word()?.clone());
        let arguments = if self.text(0) == "(" { self.header(Storage::Input)? } else { Vec::new() };
        self.expect(";")?;
        let statements = self.until("endfunction", Self::statement)?;
        let names = vec![Declarator { name, unpacked: Vec::new(), value: None }];
        Ok(Function {
            result: Declared { storage: Storage::Variable, data_type, names, is_rank: false },
            body: arguments.into_iter().map(Statement::Declare).chain(statements).collect(),
        })
    }
}
