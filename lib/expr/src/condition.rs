//! What a filter demands of single fields, so that many filters can be indexed.

use super::comparison::Comparison;
use super::node::{Node, Optional};
use super::{Expr, Str, Value};

/// If the field can be read and fails the test, the filter is false, whatever its other parts give.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub field: Field,
    pub test: Test,
}

/// A variable, and the way through its maps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub slot: usize,
    pub path: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    OneOf(Vec<Value>),
    /// Also stands for the strict comparison.
    AtLeast(Value),
    AtMost(Value),
}

impl Field {
    /// `None` where an expression would fail to read it.
    #[inline]
    pub fn read<'a>(&self, variables: &[&'a Value]) -> Option<&'a Value> {
        self.path.iter().try_fold(*variables.get(self.slot)?, |value, name| value.as_map()?.get(name))
    }

    fn of(node: &Node) -> Option<Self> {
        let (container, name) = match node {
            Node::Variable(slot) => return Some(Self { slot: *slot, path: Vec::new() }),
            Node::Field(container, name) => (&**container, name),
            Node::Index(operands) => match &**operands {
                [container, Node::Constant(Value::String(name))] => (container, name),
                _ => return None,
            },
            _ => return None,
        };
        let mut field = Self::of(container)?;
        field.path.push(name.clone());
        Some(field)
    }
}

impl Expr {
    /// The comparisons of a field with a constant, among the operands of its outermost `&&`s.
    pub fn conditions(&self) -> Vec<Condition> {
        let (mut conditions, mut conjuncts) = (Vec::new(), vec![&*self.root]);
        while let Some(node) = conjuncts.pop() {
            match node {
                Node::And(operands) => conjuncts.extend(operands.iter().rev()),
                _ => conditions.extend(condition(node)),
            }
        }
        conditions
    }
}

fn condition(node: &Node) -> Option<Condition> {
    use Comparison::{Equal, Greater, GreaterOrEqual, In, Less, LessOrEqual};
    let (comparison, [left, right]) = match node {
        Node::Compare(comparison, operands) => (*comparison, &**operands),
        Node::Or(operands) => return either(condition(&operands[0])?, condition(&operands[1])?),
        _ => return None,
    };
    let (field, value, flipped) = match Field::of(left) {
        Some(field) => (field, constant(right)?, false),
        None => (Field::of(right)?, constant(left)?, true),
    };
    let test = match (comparison, flipped, value) {
        (Equal, _, value) => Test::OneOf(vec![value]),
        (In, false, Value::List(items)) => Test::OneOf(items.to_vec()),
        (Greater | GreaterOrEqual, false, value) | (Less | LessOrEqual, true, value) => Test::AtLeast(value),
        (Less | LessOrEqual, false, value) | (Greater | GreaterOrEqual, true, value) => Test::AtMost(value),
        _ => return None,
    };
    Some(Condition { field, test })
}

fn either(left: Condition, right: Condition) -> Option<Condition> {
    match (left.test, right.test) {
        (Test::OneOf(some), Test::OneOf(more)) if left.field == right.field => {
            Some(Condition { field: left.field, test: Test::OneOf([some, more].concat()) })
        }
        _ => None,
    }
}

fn constant(node: &Node) -> Option<Value> {
    let item = |item: &Optional| if let Optional::Of(node) = item { constant(node) } else { None };
    match node {
        Node::Constant(value) => Some(value.clone()),
        Node::List(items) => items.iter().map(item).collect(),
        _ => None,
    }
}
