//! Instances of modules, and their connections.

use rustc_hash::FxHashMap;
use warpwright_hdl::Bits;
use warpwright_io::InputError;

use super::declare::Given;
use super::operand::Operand;
use super::process::{Body, Process, Source};
use super::{Elaborator, Entity, FILES, ScopeId, UNIT};
use crate::Result;
use crate::syntax::{Connection, Declared, Expression, Form, Instance, Item, Module, Storage};
use crate::token::Token;

impl Module {
    /// Each name that the module itself declares with `storage`.
    fn declared(&self, storage: Storage) -> impl Iterator<Item = (&Token, &Declared)> {
        let declarations = self.items.iter().filter_map(move |item| match item {
            Item::Declare(declared) if declared.storage == storage => Some(declared),
            _ => None,
        });
        declarations.flat_map(|declared| declared.names.iter().map(move |it| (&it.name, declared)))
    }
}

/// The parameter `P`, if the declaration's type is `[P-1:0]`.
fn width_parameter(declared: &Declared) -> Option<&str> {
    let is = |expression: &Expression, text| {
        matches!(*expression.form, Form::Number(_)) && expression.place.text() == text
    };
    match &declared.data_type.packed[..] {
        [(left, Some(right))] if let Form::Binary(minus, name, one) = &*left.form => {
            name.name().filter(|_| minus.is("-") && is(one, "1") && is(right, "0")).map(Token::name)
        }
        _ => None,
    }
}

/// What each of `formals` is connected to, if anything.
fn connected<'a>(
    noun: &str,
    formals: &[&Token],
    connections: &'a [Connection],
) -> Result<FxHashMap<String, Option<Source<'a>>>> {
    let mut sources = FxHashMap::default();
    for (at, connection) in connections.iter().enumerate() {
        let (name, source) = match connection {
            Connection::Ordered(value) => {
                let formal = formals.get(at).ok_or_else(|| {
                    value.place.error(format!("the module has no {noun} for this"))
                })?;
                (*formal, Some(Source::Expression(value)))
            }
            Connection::Named(name, value) => (name, value.as_ref().map(Source::Expression)),
            Connection::Implicit(name) => (name, Some(Source::Name(name.clone()))),
            Connection::Wildcard(_) => continue,
        };
        if formals.iter().all(|it| it.name() != name.name()) {
            return Err(InputError::unknown(noun, name.name(), formals.iter().map(|it| it.name()))
                .at(&name.place));
        } else if sources.insert(name.name().into(), source).is_some() {
            return Err(name.error(format!("`{}` is given twice", name.name())));
        }
    }
    for formal in formals
        .iter()
        .filter(|_| connections.iter().any(|it| matches!(it, Connection::Wildcard(_))))
    {
        sources
            .entry(formal.name().into())
            .or_insert_with(|| Some(Source::Name(Token::clone(formal))));
    }
    Ok(sources)
}

impl<'a> Elaborator<'a> {
    fn width_of(&mut self, source: &Source, scope: ScopeId) -> Result<usize> {
        self.dead_if(true, |this| source.with(|it| this.operand(it, scope))).map(|it| it.width)
    }

    pub(super) fn instance(&mut self, instance: &'a Instance, scope: ScopeId) -> Result<()> {
        let module = self.text.module(&instance.module)?;
        let parameters: Vec<_> = module.declared(Storage::Parameter).map(|it| it.0).collect();
        let ports = connected("port", &Vec::from_iter(&module.ports), &instance.ports)?;
        let mut given = Given {
            ports: module.ports.iter().map(|it| it.name().into()).collect(),
            ..Given::default()
        };
        for (name, source) in connected("parameter", &parameters, &instance.parameters)? {
            let value = source.map(|it| it.with(|it| self.constant(it, scope))).transpose()?;
            given.parameters.extend(value.map(|it| (name, it)));
        }
        for (port, _) in module.declared(Storage::Input) {
            let Some(Some(source)) = ports.get(port.name()) else {
                return Err(instance
                    .name
                    .error(format!("the input `{}` is not connected", port.name())));
            };
            if source.with(|it| self.is_clock(it, scope)) {
                given.clocks.push(port.name().into());
            }
        }
        if scope == UNIT {
            self.size_parameters(module, &ports, &mut given)?;
        }

        let path = format!("{}{}.", self.scopes[scope].path, instance.name.name());
        if self.scopes.iter().any(|it| *it.path == path) {
            return Err(instance.name.error(format!(
                "`{}` has two instances called `{}`",
                self.unit.name(),
                instance.name.name()
            )));
        }
        let inner = self.open(FILES, Some(path.trim_end_matches('.').into()));
        self.items(&module.items, inner, &mut given)?;
        for (port, _) in module.declared(Storage::Input) {
            let (Some(&Entity::Variable(variable)), Some(Some(source))) =
                (self.find(port.name(), inner), ports.get(port.name()))
            else {
                continue;
            };
            self.refuse_to_cut(source, port, self.variables[variable].data_type.width(), scope)?;
            self.processes.push(Process::new(Body::Drive(variable, source.clone()), scope));
        }
        for (port, _) in module.declared(Storage::Output) {
            match (ports.get(port.name()), self.find(port.name(), inner)) {
                (Some(Some(_)), _) if scope == UNIT => {
                    return Err(port
                        .error("a bound module can only read its unit")
                        .help("make this an input, or leave it unconnected"));
                }
                (Some(Some(source)), Some(&Entity::Variable(variable))) => {
                    self.processes
                        .push(Process::new(Body::Output(source.clone(), variable), scope));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A signal that loses its upper bits would be checked only in part.
    fn refuse_to_cut(
        &mut self,
        source: &Source,
        port: &Token,
        width: usize,
        scope: ScopeId,
    ) -> Result<()> {
        let is_signal = source.with(|it| matches!(*it.form, Form::Name(_)));
        match self.width_of(source, scope)? {
            own if own > width && is_signal && scope == UNIT => {
                let cause = format!(
                    "`{}` has {width} bits, and its signal in `{}` has {own}",
                    port.name(),
                    self.unit.name()
                );
                Err(port.error(cause).help("widen the port, or select some bits in the `bind`"))
            }
            _ => Ok(()),
        }
    }

    /// The standard refuses `.*` and `.name` between unequal widths. Here a parameter `P` follows the
    /// signals of its ports `[P-1:0]` instead, so that one file fits every chip.
    fn size_parameters(
        &mut self,
        module: &Module,
        ports: &FxHashMap<String, Option<Source>>,
        given: &mut Given,
    ) -> Result<()> {
        for (parameter, _) in module.declared(Storage::Parameter) {
            let mut widths = Vec::new();
            for (port, _) in module
                .declared(Storage::Input)
                .filter(|it| width_parameter(it.1) == Some(parameter.name()))
            {
                if let Some(Some(source @ Source::Name(_))) = ports.get(port.name()) {
                    widths.push(self.width_of(source, UNIT)?);
                }
            }
            widths.dedup();
            if let [width] = widths[..] {
                given
                    .parameters
                    .entry(parameter.name().into())
                    .or_insert(Operand::sized(Bits::lit(32, width as u64), true));
            }
        }
        Ok(())
    }
}
