//! The syntax tree of a file of assertions. A concurrent property stays as tokens until it is
//! elaborated, since its delays may be parameters.

use warpwright_io::Place;

use crate::temporal::Declaration;
use crate::token::Token;

pub struct Expression {
    pub form: Box<Form>,
    pub place: Place,
    pub depth: usize,
}

pub enum Form {
    Number(Number),
    /// `'0` or `'1`.
    Fill(bool),
    /// A name, after those of the instances that lead to it.
    Name(Vec<Token>),
    Select(Expression, Selection),
    Unary(Token, Expression),
    Binary(Token, Expression, Expression),
    Conditional([Expression; 3]),
    /// The parts, from the most significant, and how often they are repeated.
    Concatenation(Vec<Expression>, Option<Expression>),
    Call(Token, Vec<Expression>),
    /// A width or a type, and the value.
    Cast(Expression, Expression),
    /// A value, and the members of a set. A range has its upper end too.
    Inside(Expression, Vec<(Expression, Option<Expression>)>),
}

pub struct Number {
    /// From the least significant. `None` is `x`, `z` or `?`.
    pub bits: Vec<Option<bool>>,
    pub is_signed: bool,
}

pub enum Selection {
    Index(Expression),
    Range(Expression, Expression),
    /// `[start +: count]`, or with `-:` if it `descends`.
    Indexed {
        start: Expression,
        count: Expression,
        descends: bool,
    },
}

#[derive(Default)]
pub struct DataType {
    pub base: Base,
    pub is_signed: Option<bool>,
    pub packed: Vec<Dimension>,
}

/// `[left:right]`, or only a count of elements.
pub type Dimension = (Expression, Option<Expression>);

#[derive(Default)]
pub enum Base {
    #[default]
    Implicit,
    Bit,
    /// A signed integer of this width.
    Integer(usize),
    Named(Token),
    Enum(Box<DataType>, Vec<(Token, Option<Expression>)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Input,
    Output,
    Net,
    Variable,
    /// `(* anyconst *)`
    Free,
    Parameter,
    LocalParameter,
    Type,
}

/// Names that are declared with one type.
pub struct Declared {
    pub storage: Storage,
    pub data_type: DataType,
    pub names: Vec<Declarator>,
    /// Each is a level of the ranking of the liveness assertions beside it.
    pub is_rank: bool,
}

pub struct Declarator {
    pub name: Token,
    pub unpacked: Vec<Dimension>,
    pub value: Option<Expression>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CheckKind {
    Assert,
    Assume,
    Cover,
}

pub struct Check {
    pub kind: CheckKind,
    pub label: Option<Token>,
    pub keyword: Token,
    /// What is between the brackets.
    pub body: Vec<Token>,
    pub is_concurrent: bool,
}

pub struct Assignment {
    pub target: Expression,
    pub value: Expression,
    pub is_blocking: bool,
}

/// The header of a `for`.
pub struct Loop {
    pub variable: Declared,
    pub condition: Expression,
    pub step: Assignment,
}

pub enum Statement {
    Block(Vec<Statement>),
    Declare(Declared),
    Assign(Assignment),
    If(Expression, Box<[Statement; 2]>),
    /// Each arm with its labels. The default has none.
    Case {
        subject: Expression,
        arms: Vec<(Vec<Expression>, Statement)>,
    },
    For(Loop, Box<Statement>),
    Break(Token),
    Return(Token, Expression),
    Check(Check),
    /// `$error` or `$fatal`, which fails like an assertion.
    Fail(Token),
}

pub struct Function {
    /// The function's name, as a variable of the type that it returns.
    pub result: Declared,
    pub body: Vec<Statement>,
}

pub struct Instance {
    pub module: Token,
    pub name: Token,
    pub parameters: Vec<Connection>,
    pub ports: Vec<Connection>,
}

pub enum Connection {
    Ordered(Expression),
    Named(Token, Option<Expression>),
    /// `.name`
    Implicit(Token),
    /// `.*`
    Wildcard(Token),
}

pub enum Item {
    Declare(Declared),
    Assign(Assignment),
    /// The body, and the event control of a clocked block.
    Always(Statement, Option<Vec<Token>>),
    Initial(Token, Statement),
    Function(Function),
    Temporal(Token, Declaration),
    DefaultClock(Vec<Token>),
    DefaultDisable(Vec<Token>),
    Block(Option<Token>, Vec<Item>),
    For(Loop, Box<Item>),
    If(Expression, Box<[Item; 2]>),
    Instance(Instance),
}

pub struct Module {
    pub name: Token,
    /// In the order of the header.
    pub ports: Vec<Token>,
    pub items: Vec<Item>,
}

pub struct Bind {
    pub unit: Token,
    pub instance: Instance,
}

#[derive(Default)]
pub struct Text {
    pub modules: Vec<Module>,
    pub binds: Vec<Bind>,
    /// What is declared outside any module.
    pub items: Vec<Item>,
}
