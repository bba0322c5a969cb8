//! A module's items: parameters, types, variables and `generate` blocks.

use rustc_hash::FxHashMap;
use warpwright_hdl::Bits;

use super::operand::Operand;
use super::process::{Body, Process, Source};
use super::variable::Variable;
use super::{Bounds, Elaborator, Entity, MAX_BITS, ScopeId, Type, VariableId};
use crate::Result;
use crate::syntax::{
    Base, CheckKind, DataType, Declarator, Declared, Dimension, Expression, Item, Statement,
    Storage,
};
use crate::token::{Token, unsupported};

/// The most bits of a free variable.
const MAX_FREE_BITS: usize = 32;
/// No index is further from zero than this.
const MAX_INDEX: i64 = 1 << 30;

/// What an instance gives its module.
#[derive(Default)]
pub struct Given {
    pub parameters: FxHashMap<String, Operand>,
    pub ports: Vec<String>,
    /// The ports that are connected to the clock.
    pub clocks: Vec<String>,
}

impl<'a> Elaborator<'a> {
    pub(super) fn items(
        &mut self,
        items: &'a [Item],
        scope: ScopeId,
        given: &mut Given,
    ) -> Result<()> {
        self.hoist(items, scope)?;
        items.iter().try_for_each(|item| self.item(item, scope, given))
    }

    fn item(&mut self, item: &'a Item, scope: ScopeId, given: &mut Given) -> Result<()> {
        match item {
            Item::Declare(declared) => self.declare(declared, scope, given)?,
            Item::Assign(assignment) => {
                self.processes.push(Process::new(Body::Assign(assignment), scope))
            }
            Item::Always(body, events) => {
                self.processes.push(Process::new(Body::Always(body, events.as_deref()), scope))
            }
            Item::Initial(keyword, body) => self.initial(keyword, body, scope)?,
            Item::Function(_)
            | Item::Temporal(..)
            | Item::DefaultClock(_)
            | Item::DefaultDisable(_) => {}
            Item::Block(label, items) => {
                let inner = self.open(scope, label.as_ref().map(|it| it.name().into()));
                self.items(items, inner, &mut Given::default())?;
            }
            Item::If(condition, arms) => {
                let arm = &arms[usize::from(self.integer(condition, scope)? == 0)];
                self.item(arm, scope, &mut Given::default())?;
            }
            Item::For(header, body) => {
                let (label, items) = match &**body {
                    Item::Block(label, items) => (label.as_ref(), &items[..]),
                    _ => (None, std::slice::from_ref(&**body)),
                };
                let (counting, name) = (self.open(scope, None), &header.variable.names[0].name);
                self.loop_variable(header, counting)?;
                while self.goes_on(header, counting)? {
                    let index = self.integer(&Expression::of_name(name), counting)?;
                    let inner = self.open(
                        scope,
                        Some(format!("{}[{index}]", label.map_or("genblk", Token::name))),
                    );
                    self.scopes[inner].entities = self.scopes[counting].entities.clone();
                    self.items(items, inner, &mut Given::default())?;
                    self.step_loop(header, counting)?;
                }
            }
            Item::Instance(instance) => {
                self.nested(&instance.name.place, |this| this.instance(instance, scope))?
            }
        }
        Ok(())
    }

    fn bounds(&mut self, (first, second): &Dimension, scope: ScopeId) -> Result<Bounds> {
        let Some(second) = second else {
            return Ok(Bounds { left: 0, right: self.size(first, scope, 1)? as i64 - 1 });
        };
        let bounds =
            Bounds { left: self.integer(first, scope)?, right: self.integer(second, scope)? };
        match bounds.left.abs().max(bounds.right.abs()) {
            ..=MAX_INDEX => Ok(bounds),
            _ => Err(first.place.error(format!("an index is at most {MAX_INDEX}"))),
        }
    }

    pub(super) fn data_type(
        &mut self,
        data_type: &DataType,
        unpacked: &[Dimension],
        scope: ScopeId,
    ) -> Result<Type> {
        let element = match &data_type.base {
            Base::Implicit | Base::Bit => Type::default(),
            &Base::Integer(width) => Type::vector(width, true),
            Base::Named(name) => match self.find(name.name(), scope) {
                Some(Entity::Type(named)) => named.clone(),
                _ => return Err(name.error(format!("`{}` is no type", name.name()))),
            },
            Base::Enum(of_values, values) => {
                let of_values = self.data_type(of_values, &[], scope)?;
                let mut next = Bits::lit(of_values.width(), 0);
                for (name, value) in values {
                    if let Some(value) = value {
                        next = self.constant(value, scope)?.assigned(next.width());
                    }
                    self.define(name, scope, Entity::Constant(next, of_values.clone()))?;
                    next = next + 1;
                }
                of_values
            }
        };
        let own = unpacked.iter().chain(&data_type.packed);
        let mut dimensions =
            own.clone().map(|it| self.bounds(it, scope)).collect::<Result<Vec<_>>>()?;
        dimensions.extend(element.dimensions);
        let is_signed =
            data_type.is_signed.unwrap_or(element.is_signed && data_type.packed.is_empty());
        let whole = Type { dimensions, unpacked: unpacked.len() + element.unpacked, is_signed };
        match own.into_iter().next().filter(|_| whole.width() > MAX_BITS) {
            Some(first) => Err(first.0.place.error(format!("a value has at most {MAX_BITS} bits"))),
            None => Ok(whole),
        }
    }

    pub(super) fn constant(&mut self, expression: &Expression, scope: ScopeId) -> Result<Operand> {
        let operand = self.operand(expression, scope)?;
        self.as_integer(&operand)
            .ok_or_else(|| expression.place.error("this must be a constant"))
            .map(|_| operand)
    }

    /// The type of each of the names. An enum's values are declared only once.
    fn types(&mut self, declared: &Declared, scope: ScopeId) -> Result<Vec<Type>> {
        let element = self.data_type(&declared.data_type, &[], scope)?;
        let of = |declarator: &Declarator| {
            let mut array = self.data_type(&DataType::default(), &declarator.unpacked, scope)?;
            array.dimensions.extend(&element.dimensions);
            match array.width() {
                ..=MAX_BITS => Ok(Type {
                    unpacked: array.unpacked + element.unpacked,
                    is_signed: element.is_signed,
                    ..array
                }),
                _ => Err(declarator.name.error(format!("a value has at most {MAX_BITS} bits"))),
            }
        };
        declared.names.iter().map(of).collect()
    }

    fn add_variable(
        &mut self,
        name: &Token,
        data_type: Type,
        is_local: bool,
        scope: ScopeId,
    ) -> Result<VariableId> {
        let path = (!is_local).then(|| format!("{}{}", self.scopes[scope].path, name.name()));
        self.variables.push(Variable {
            name: name.clone(),
            path,
            data_type,
            initial: None,
            free: None,
            drivers: Vec::new(),
        });
        self.define(name, scope, Entity::Variable(self.variables.len() - 1))
            .map(|()| self.variables.len() - 1)
    }

    fn parameter(
        &mut self,
        declared: &Declared,
        name: &Token,
        (data_type, value): (Type, Operand),
        scope: ScopeId,
    ) -> Result<()> {
        let DataType { base, is_signed, .. } = &declared.data_type;
        let data_type = match base {
            Base::Implicit if data_type.dimensions.is_empty() => {
                Type::vector(value.width, is_signed.unwrap_or(value.is_signed))
            }
            _ => data_type,
        };
        self.define(name, scope, Entity::Constant(value.assigned(data_type.width()), data_type))
    }

    /// Declares what only has a constant value or a type. Returns the others, each with its type.
    fn constants<'d>(
        &mut self,
        declared: &'d Declared,
        scope: ScopeId,
        given: &mut Given,
    ) -> Result<Vec<(&'d Declarator, Type)>> {
        let mut others = Vec::new();
        for (declarator, data_type) in declared.names.iter().zip(self.types(declared, scope)?) {
            let Declarator { name, value, .. } = declarator;
            match declared.storage {
                Storage::Type => self.define(name, scope, Entity::Type(data_type))?,
                Storage::Parameter | Storage::LocalParameter => {
                    let value = match (given.parameters.remove(name.name()), value) {
                        (Some(value), _) => value,
                        (None, Some(value)) => self.constant(value, scope)?,
                        (None, None) => {
                            return Err(name.error(format!("`{}` needs a value", name.name())));
                        }
                    };
                    self.parameter(declared, name, (data_type, value), scope)?;
                }
                _ => others.push((declarator, data_type)),
            }
        }
        Ok(others)
    }

    fn declare(&mut self, declared: &'a Declared, scope: ScopeId, given: &mut Given) -> Result<()> {
        for (Declarator { name, value, .. }, data_type) in self.constants(declared, scope, given)? {
            let width = data_type.width();
            let variable = match self.scopes[scope].entities.get(name.name()) {
                _ if given.clocks.iter().any(|it| it == name.name()) => {
                    self.scopes[scope].entities.insert(name.name().into(), Entity::Clock);
                    continue;
                }
                // A port may be declared again, as a net or a variable.
                Some(&Entity::Variable(port))
                    if given.ports.iter().any(|it| it == name.name())
                        && self.variables[port].data_type.width() == width =>
                {
                    port
                }
                _ => self.add_variable(name, data_type, false, scope)?,
            };
            self.ranks.extend(declared.is_rank.then_some((scope, variable)));
            match (declared.storage, value) {
                (Storage::Free, None) if width <= MAX_FREE_BITS => {
                    let path = self.variables[variable].path.clone().unwrap_or_default();
                    self.variables[variable].free = Some(self.m.any_index(path, 1 << width));
                }
                (Storage::Free, _) => {
                    return Err(name.error(format!(
                        "a free constant has no value, and at most {MAX_FREE_BITS} bits"
                    )));
                }
                (Storage::Net, Some(value)) => {
                    self.processes.push(Process::new(
                        Body::Drive(variable, Source::Expression(value)),
                        scope,
                    ));
                }
                (_, Some(value)) => self.initialise(variable, value, scope)?,
                (_, None) => {}
            }
        }
        Ok(())
    }

    fn initialise(
        &mut self,
        variable: VariableId,
        value: &Expression,
        scope: ScopeId,
    ) -> Result<()> {
        let help = "a variable takes this value only once; write `wire` or `assign` for one that follows a signal";
        let constant = self
            .constant(value, scope)
            .map_err(|_| value.place.error("an initial value must be a constant").help(help))?;
        self.variables[variable].initial =
            self.known(constant.assigned(self.variables[variable].data_type.width()));
        Ok(())
    }

    /// Declares the variables of a block or a function, and returns them.
    pub(super) fn declare_locals(
        &mut self,
        declared: &Declared,
        scope: ScopeId,
    ) -> Result<Vec<VariableId>> {
        let mut variables = Vec::new();
        for (Declarator { name, value, .. }, data_type) in
            self.constants(declared, scope, &mut Given::default())?
        {
            let value = value.as_ref().map(|it| self.operand(it, scope)).transpose()?;
            let variable = *variables.push_mut(self.add_variable(name, data_type, true, scope)?);
            value.iter().for_each(|it| self.set_local(variable, it));
        }
        Ok(variables)
    }

    fn initial(&mut self, keyword: &Token, statement: &Statement, scope: ScopeId) -> Result<()> {
        match statement {
            Statement::Block(all) => all.iter().try_for_each(|it| self.initial(keyword, it, scope)),
            Statement::Assign(it)
                if let Some(&Entity::Variable(variable)) =
                    it.target.name().and_then(|it| self.find(it.name(), scope)) =>
            {
                self.initialise(variable, &it.value, scope)
            }
            // Every run begins with a reset.
            Statement::Check(it)
                if it.kind == CheckKind::Assume
                    && it
                        .body
                        .iter()
                        .filter(|it| !it.is("!") && !it.is("~"))
                        .map(Token::text)
                        .all(|it| it.starts_with("rst") || it.starts_with("reset")) =>
            {
                Ok(())
            }
            _ => Err(unsupported(
                &keyword.place,
                "an `initial` block that does more than set variables",
            )),
        }
    }
}
