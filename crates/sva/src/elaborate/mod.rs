//! From the modules that are bound to a unit to logic in that unit.
//!
//! All names are declared first, with parameters and `generate` blocks worked out. Each assignment and
//! `always` block is then a process, which is built when its result is first read.

mod check;
mod declare;
mod expression;
mod function;
mod instance;
mod operand;
mod process;
mod select;
mod statement;
mod variable;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use warpwright_hdl::bind::BoundUnit;
use warpwright_hdl::system::Value;
use warpwright_hdl::{Bits, Scope};
use warpwright_io::{InputError, Place};

use self::process::Process;
use self::variable::Variable;
use crate::claims::Statement;
use crate::parse::too_deep;
use crate::syntax::{Function, Item, Text};
use crate::temporal::Declaration;
use crate::token::Token;
use crate::{MAX_NESTING, Result};

/// The most bits in a value.
pub const MAX_BITS: usize = 1 << 16;
/// The most nodes that one unit's monitors may add.
const MAX_NODES: usize = 2_000_000;

type ScopeId = usize;
type VariableId = usize;
type ProcessId = usize;

/// The scope of a `bind`'s connections, which has the unit's signals.
const UNIT: ScopeId = 0;
/// The scope of what is declared outside any module.
const FILES: ScopeId = 1;

/// The indices of one dimension. The one on the right is the least significant.
#[derive(Clone, Copy)]
struct Bounds {
    left: i64,
    right: i64,
}

#[derive(Clone, Default)]
struct Type {
    /// From the outermost: the unpacked dimensions, and then the packed ones.
    dimensions: Vec<Bounds>,
    unpacked: usize,
    /// Whether one element of the unpacked dimensions is signed.
    is_signed: bool,
}

#[derive(Clone)]
enum Entity<'a> {
    Constant(Bits, Type),
    Variable(VariableId),
    Type(Type),
    /// A function, and the scope in which it is declared.
    Function(&'a Function, ScopeId),
    Temporal(&'a Declaration),
    Clock,
}

/// A module's instance, a block or a function's call.
#[derive(Default)]
struct Names<'a> {
    parent: Option<ScopeId>,
    /// What the names of its signals and properties start with.
    path: Rc<str>,
    entities: FxHashMap<String, Entity<'a>>,
    default_clock: Option<(&'a [Token], ScopeId)>,
    default_disable: Option<(&'a [Token], ScopeId)>,
}

pub struct Elaborator<'a> {
    m: &'a Scope,
    unit: &'a mut BoundUnit,
    text: &'a Text,
    scopes: Vec<Names<'a>>,
    variables: Vec<Variable>,
    processes: Vec<Process<'a>>,
    /// The process that is being built.
    frame: process::Frame,
    /// The expression at hand is never chosen, so only its width matters.
    is_dead: bool,
    first_node: usize,
    depth: usize,
    statements: Vec<Statement>,
    /// Each `(* rank *)` variable, after its scope.
    ranks: Vec<(ScopeId, VariableId)>,
}

impl Bounds {
    fn count(self) -> usize {
        self.left.abs_diff(self.right) as usize + 1
    }
}

impl Type {
    fn vector(width: usize, is_signed: bool) -> Self {
        Self {
            dimensions: vec![Bounds { left: width as i64 - 1, right: 0 }],
            unpacked: 0,
            is_signed,
        }
    }

    fn width(&self) -> usize {
        self.dimensions.iter().fold(1, |width, it| width.saturating_mul(it.count()))
    }
}

/// Builds every module that is bound to `unit`. Returns their statements, and whether any of them has a
/// free variable.
pub fn elaborate(m: &Scope, unit: &mut BoundUnit, text: &Text) -> Result<(Vec<Statement>, bool)> {
    let (first_node, (variables, processes, frame, statements)) = (unit.size(), Default::default());
    let (scopes, name) = (vec![Names::default(), Names::default()], unit.name().to_owned());
    let mut this = Elaborator {
        m,
        unit,
        text,
        scopes,
        variables,
        processes,
        frame,
        is_dead: false,
        first_node,
        depth: 0,
        statements,
        ranks: Vec::new(),
    };
    this.items(&text.items, FILES, &mut Default::default())?;
    for bind in text.binds.iter().filter(|it| it.unit.name() == name) {
        this.instance(&bind.instance, UNIT)?;
    }
    this.find_drivers()?;
    (0..this.processes.len()).try_for_each(|process| this.build(process).map(drop))?;
    this.rank_statements()?;
    this.name_variables();
    this.statements.sort_by_key(|it| it.order);
    Ok((this.statements, this.variables.iter().any(Variable::is_free)))
}

impl<'a> Elaborator<'a> {
    /// A scope inside `parent`. With a `name`, it is a level of the paths of what it declares.
    fn open(&mut self, parent: ScopeId, name: Option<String>) -> ScopeId {
        let Names { ref path, default_clock, default_disable, .. } = self.scopes[parent];
        let path = name.map_or_else(|| path.clone(), |name| format!("{path}{name}.").into());
        self.scopes.push(Names {
            parent: Some(parent),
            path,
            default_clock,
            default_disable,
            ..Names::default()
        });
        self.scopes.len() - 1
    }

    fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = &Names<'a>> {
        std::iter::successors(Some(&self.scopes[scope]), |it| Some(&self.scopes[it.parent?]))
    }

    fn find(&self, name: &str, scope: ScopeId) -> Option<&Entity<'a>> {
        self.enclosing(scope).find_map(|it| it.entities.get(name))
    }

    fn unknown(&self, name: &Token, scope: ScopeId) -> InputError {
        let mut known: Vec<_> =
            self.enclosing(scope).flat_map(|it| it.entities.keys()).map(String::as_str).collect();
        known.sort_unstable();
        InputError::unknown("name", name.name(), known).at(&name.place)
    }

    fn define(&mut self, name: &Token, scope: ScopeId, entity: Entity<'a>) -> Result<()> {
        match self.scopes[scope].entities.insert(name.name().into(), entity) {
            Some(_) => Err(name.error(format!("`{}` is declared twice", name.name()))),
            None => Ok(()),
        }
    }

    /// Runs `build` one level deeper, unless the logic has grown past its limits.
    fn nested<T>(
        &mut self,
        place: &Place,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth > 4 * MAX_NESTING {
            return Err(too_deep(place));
        } else if self.unit.size() - self.first_node > MAX_NODES {
            let error = place.error(format!(
                "the logic for `{}` has more than {MAX_NODES} operations",
                self.unit.name()
            ));
            return Err(error.help("check that each loop ends"));
        }
        self.depth += 1;
        let built = build(self);
        self.depth -= 1;
        built
    }

    fn known(&mut self, bits: Bits) -> Option<Value> {
        self.unit.constant(bits)
    }

    /// The value of a condition, if it is a constant.
    fn decided(&mut self, bit: Bits) -> Option<bool> {
        self.known(bit).map(|it| it.bit(0))
    }

    /// Functions and named properties may be used before they are declared.
    fn hoist(&mut self, items: &'a [Item], scope: ScopeId) -> Result<()> {
        for item in items {
            match item {
                Item::Function(it) => {
                    self.define(&it.result.names[0].name, scope, Entity::Function(it, scope))?
                }
                Item::Temporal(name, it) => self.define(name, scope, Entity::Temporal(it))?,
                Item::DefaultClock(it) => self.scopes[scope].default_clock = Some((it, scope)),
                Item::DefaultDisable(it) => self.scopes[scope].default_disable = Some((it, scope)),
                _ => {}
            }
        }
        Ok(())
    }
}
