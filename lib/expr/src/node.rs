//! The tree that is evaluated.

use regex::Regex;

use super::arithmetic::Arithmetic;
use super::comparison::Comparison;
use super::functions::{Function, PatternFunction};
use super::{Str, Type, Value};

#[derive(Debug)]
pub(super) enum Node {
    Constant(Value),
    Variable(usize),
    /// A name bound by a macro, by its position from the outermost.
    Local(usize),
    /// By its position among the names of the expression's secrets.
    Secret(usize),
    Field(Box<Node>, Str),
    Index(Box<[Node; 2]>),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Compare(Comparison, Box<[Node; 2]>),
    Arithmetic(Arithmetic, Box<[Node; 2]>),
    List(Vec<Optional>),
    Map(Vec<(Node, Optional)>),
    Call(&'static Function, Vec<Node>),
    Match(Box<Match>),
    Loop(Box<Loop>),
    /// A value, and the body that sees it as a local.
    Bind(Box<[Node; 2]>),
    HasValue(Box<Optional>),
    /// An optional's value, or else the default, or else an error.
    Unwrap(Box<Optional>, Option<Box<Node>>),
}

/// Something that may be missing. Optionals are told apart when compiling, so none can reach a record.
#[derive(Debug)]
pub(super) enum Optional {
    None,
    Of(Node),
    OfNonZero(Node),
    /// A null that stands for "nothing found".
    OfNonNull(Node),
    Index(Box<Optional>, Node),
    Last(Node),
    Or(Box<[Optional; 2]>),
    Conditional(Node, Box<[Optional; 2]>),
    /// The second sees the first's value as a local.
    Then(Box<[Optional; 2]>),
}

#[derive(Debug)]
pub(super) struct Match {
    pub function: &'static PatternFunction,
    pub text: Node,
    pub pattern: Pattern,
    pub rest: Vec<Node>,
}

#[derive(Debug)]
pub(super) enum Pattern {
    Compiled(Regex),
    Computed(Node),
}

#[derive(Debug)]
pub(super) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// Binds an index or key and its value, not only an item or key.
    pub binds_pair: bool,
    pub guard: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    ToList,
    ToMap,
    SortBy,
}

impl Node {
    pub fn as_constant(&self) -> Option<&Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    pub fn result_type(&self, variables: &[Type]) -> Type {
        match self {
            Self::Constant(value) => value.type_of().as_written(),
            Self::Variable(slot) => variables.get(*slot).map_or(Type::Any, |own| own.as_written()),
            Self::Local(_) | Self::Secret(_) | Self::Field(..) | Self::Index(_) | Self::Unwrap(..) => {
                Type::Any
            }
            Self::Not(_) | Self::And(_) | Self::Or(_) | Self::Compare(..) | Self::HasValue(_) => Type::Bool,
            Self::Conditional(parts) => parts[1].result_type(variables).or(parts[2].result_type(variables)),
            Self::Arithmetic(_, operands) => Arithmetic::result_type(
                operands[0].result_type(variables),
                operands[1].result_type(variables),
            ),
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
            Self::Call(function, arguments) => function.returns.map(Type::as_written).unwrap_or_else(|| {
                arguments.iter().map(|argument| argument.result_type(variables)).fold(Type::Null, |a, b| {
                    if b == Type::List && function.name.starts_with("math.") { Type::Any } else { a.or(b) }
                })
            }),
            Self::Match(call) => call.function.returns,
            Self::Loop(each) => match each.kind {
                LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => Type::Bool,
                LoopKind::Filter | LoopKind::ToList | LoopKind::SortBy => Type::List,
                LoopKind::ToMap => Type::Map,
            },
            Self::Bind(parts) => parts[1].result_type(variables),
        }
    }
}
