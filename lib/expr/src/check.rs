//! Finds what must fail for every record, where a schema tells what the records are.
//!
//! An operator or a function is tried on a sample of each type, so its rules stand only where it is evaluated.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::budget::Budget;
use crate::comparison::{Comparison, lookup, mismatch, order};
use crate::functions::Call;
use crate::node::{Loop, LoopKind, Node, Optional};
use crate::{CompileError, Decimal, ErrorKind, EvalError, Map, Nanos, Note, Str, Type, Value};

/// What is known of a value. Each shape admits null.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Unknown,
    Scalar(Type),
    List(Arc<Shape>),
    /// Of its values.
    Map(Arc<Shape>),
    Record(Arc<RecordShape>),
}

#[derive(Debug, PartialEq)]
pub struct RecordShape {
    pub fields: Vec<(Str, Shape)>,
    /// No value has any other field, so even to ask whether it does is a mistake.
    pub is_closed: bool,
}

type Checked<T = Shape> = Result<T, CompileError>;

impl Shape {
    /// Of something that is one or the other.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Scalar(Type::Null), only) | (only, Self::Scalar(Type::Null)) => only,
            // To compare them field by field could take as long as a schema's types can multiply.
            (Self::Record(own), Self::Record(other)) if Arc::ptr_eq(&own, &other) => Self::Record(own),
            (Self::Scalar(own), Self::Scalar(other)) if own == other => Self::Scalar(own),
            _ => Self::Unknown,
        }
    }

    /// Of a list's items.
    pub fn item(&self) -> Self {
        if let Self::List(item) = self { (**item).clone() } else { Self::Unknown }
    }

    fn of(value: &Value) -> Self {
        match value.plain() {
            Value::List(_) => Self::List(Arc::default()),
            Value::Map(map) => {
                record(map.iter().map(|(name, value)| (name.clone(), Self::of(value))).collect())
            }
            Value::Pairs(_) => Self::Unknown,
            _ => Self::Scalar(value.type_of()),
        }
    }

    fn sample(&self) -> Option<Value> {
        Some(match self {
            Self::List(item) => item.sample().into_iter().collect(),
            Self::Map(_) | Self::Record(_) => Map::from_iter([("1".into(), Value::Null)]).into(),
            Self::Scalar(Type::Bool) => true.into(),
            Self::Scalar(Type::Int) => Value::Int(1),
            Self::Scalar(Type::Uint) => Value::Uint(1),
            Self::Scalar(Type::Double) => 1.0.into(),
            Self::Scalar(Type::Decimal) => Decimal::from(1_i64).into(),
            Self::Scalar(Type::Timestamp) => Value::Timestamp(Nanos::time(0).ok()?),
            Self::Scalar(Type::Duration) => Value::Duration(Nanos::length(1_000_000).ok()?),
            Self::Scalar(Type::String) => "1".into(),
            Self::Scalar(Type::Bytes) => b"1"[..].into(),
            Self::Scalar(Type::Ip) => Value::from("10.0.0.1").noted(Note::Is(Type::Ip)),
            Self::Scalar(_) | Self::Unknown => return None,
        })
    }
}

/// What an expression builds may be asked for a field that another branch would have had.
fn record(fields: Vec<(Str, Shape)>) -> Shape {
    Shape::Record(Arc::new(RecordShape { fields, is_closed: false }))
}

/// Only an error of the types holds for every value.
fn tried(result: Result<Value, EvalError>) -> Checked<Option<Value>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Type => Err(CompileError(error.to_string())),
        result => Ok(result.ok()),
    }
}

fn scalar(result: Option<Value>) -> Shape {
    result
        .map(|value| Shape::of(&value))
        .filter(|shape| matches!(shape, Shape::Scalar(_)))
        .unwrap_or_default()
}

pub(crate) struct Checker<'a> {
    pub variables: &'a [Shape],
    pub locals: Vec<Shape>,
    pub probed: &'a mut BTreeSet<Str>,
}

impl Checker<'_> {
    pub fn node(&mut self, node: &Node) -> Checked {
        let boolean = Shape::Scalar(Type::Bool);
        Ok(match node {
            Node::Constant(value) => Shape::of(value),
            Node::Variable(slot) => self.variables.get(*slot).cloned().unwrap_or_default(),
            Node::Local(at) => self.locals[*at].clone(),
            Node::Secret(_) => Shape::Scalar(Type::Bytes),
            Node::Field(container, name) => field(&self.node(container)?, name, false, self.probed)?,
            Node::Index(operands) => {
                self.node(&operands[0]).and_then(|own| self.index(&own, &operands[1], false))?
            }
            Node::Not(operand) => self.condition(operand).map(|()| boolean)?,
            Node::And(operands) | Node::Or(operands) => {
                operands.iter().try_for_each(|operand| self.condition(operand)).map(|()| boolean)?
            }
            Node::Conditional(parts) => {
                self.condition(&parts[0]).and(Ok(self.node(&parts[1])?.or(self.node(&parts[2])?)))?
            }
            Node::Compare(comparison, operands) => {
                if let Some([left, right]) = self.samples(&**operands)?.as_deref() {
                    tried(compare(*comparison, left, right))?;
                }
                boolean
            }
            Node::Arithmetic(operator, operands) => match self.samples(&**operands)?.as_deref() {
                Some([left, right]) => scalar(tried(operator.apply(left, right, &mut Budget::new()))?),
                _ => Shape::Unknown,
            },
            Node::List(items) => {
                let items = items.iter().map(|item| self.optional(item)).collect::<Checked<Vec<_>>>()?;
                Shape::List(Arc::new(items.into_iter().reduce(Shape::or).unwrap_or_default()))
            }
            Node::Map(entries) => {
                let mut fields = Some(Vec::new());
                for (key, value) in entries {
                    let (_, shape) = (self.node(key)?, self.optional(value)?);
                    match (&mut fields, key) {
                        (Some(fields), Node::Constant(Value::String(name))) => {
                            fields.push((name.clone(), shape))
                        }
                        _ => fields = None,
                    }
                }
                fields.map_or(Shape::Unknown, record)
            }
            Node::Call(function, arguments) => {
                let shapes =
                    arguments.iter().map(|argument| self.node(argument)).collect::<Checked<Vec<_>>>()?;
                let samples =
                    arguments.iter().zip(&shapes).map(|(node, shape)| sample(node, shape).map(Cow::Owned));
                let result = match samples.collect::<Option<Vec<_>>>() {
                    Some(samples) => {
                        let result = (function.run)(&mut Call::new(&samples, &mut Budget::of(SAMPLE_COST)));
                        tried(result.map_err(|error| error.within(function.name)))?
                    }
                    None => None,
                };
                match (function.name, shapes.as_slice()) {
                    ("with", [Shape::Record(own), Shape::Record(new)]) => merged(own, new),
                    // These give one of their arguments, or a part of one, and which is not a matter of types.
                    _ if function.returns.is_none_or(|declared| declared == Type::Any) => Shape::Unknown,
                    _ => scalar(result),
                }
            }
            Node::Match(call) => {
                if let Some(text) = self.node(&call.text)?.sample().filter(|text| text.as_str().is_none()) {
                    tried(Err(EvalError::expected("a string", &text).within(call.function.name)))?;
                }
                self.samples(&call.rest)?;
                Shape::Unknown
            }
            Node::Loop(each) => self.each(each)?,
            Node::Bind(parts) => self
                .node(&parts[0])
                .and_then(|bound| self.with_locals(vec![bound], |this| this.node(&parts[1])))?,
            Node::HasValue(optional) => self.optional(optional).map(|_| boolean)?,
            Node::Unwrap(optional, None) => self.optional(optional)?,
            Node::Unwrap(optional, Some(default)) => self.optional(optional)?.or(self.node(default)?),
        })
    }

    fn optional(&mut self, optional: &Optional) -> Checked {
        Ok(match optional {
            Optional::None => Shape::Scalar(Type::Null),
            Optional::Of(node) | Optional::OfNonZero(node) | Optional::OfNonNull(node) => self.node(node)?,
            Optional::Index(container, key) => {
                self.optional(container).and_then(|own| self.index(&own, key, true))?
            }
            Optional::Last(list) => self.node(list)?.item(),
            Optional::Or(choices) => self.optional(&choices[0])?.or(self.optional(&choices[1])?),
            Optional::Conditional(condition, choices) => {
                self.condition(condition)?;
                self.optional(&choices[0])?.or(self.optional(&choices[1])?)
            }
            Optional::Then(parts) => {
                let bound = self.optional(&parts[0])?;
                self.with_locals(vec![bound], |this| this.optional(&parts[1]))?
            }
        })
    }

    fn index(&mut self, container: &Shape, key: &Node, is_optional: bool) -> Checked {
        if let Node::Constant(Value::String(name)) = key {
            return field(container, name, is_optional, self.probed);
        }
        if let Some((container, key)) = container.sample().zip(self.node(key)?.sample()) {
            tried(lookup(&container, &key, &mut Budget::new()).map(|_| Value::Null))?;
        }
        Ok(if let Shape::List(item) | Shape::Map(item) = container {
            (**item).clone()
        } else {
            Shape::Unknown
        })
    }

    fn condition(&mut self, node: &Node) -> Checked<()> {
        match self.node(node)?.sample().filter(|value| value.type_of() != Type::Bool) {
            Some(other) => {
                tried(Err(EvalError::expected("a condition that is true or false", &other))).map(drop)
            }
            None => Ok(()),
        }
    }

    /// `None` unless the type of each is known.
    fn samples(&mut self, nodes: &[Node]) -> Checked<Option<Vec<Value>>> {
        let samples = nodes.iter().map(|node| Ok(sample(node, &self.node(node)?)));
        Ok(samples.collect::<Checked<Vec<_>>>()?.into_iter().collect())
    }

    fn each(&mut self, each: &Loop) -> Checked {
        let (range, name) = (self.node(&each.range)?, Shape::Scalar(Type::String));
        let [key, value, single] = match &range {
            Shape::List(item) => [Shape::Scalar(Type::Int), (**item).clone(), (**item).clone()],
            Shape::Map(value) => [name.clone(), (**value).clone(), name],
            Shape::Record(_) => [name.clone(), Shape::Unknown, name],
            Shape::Scalar(_) | Shape::Unknown => {
                let unfit =
                    range.sample().map(|other| EvalError::expected("a list or a map to loop over", &other));
                tried(unfit.map_or(Ok(Value::Null), Err)).map(|_| Default::default())?
            }
        };
        let bound = if each.binds_pair { vec![key, value] } else { vec![single.clone()] };
        self.with_locals(bound, |this| {
            each.guard.iter().try_for_each(|guard| this.condition(guard))?;
            Ok(match each.kind {
                LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => {
                    this.condition(&each.body).map(|()| Shape::Scalar(Type::Bool))?
                }
                LoopKind::Filter => this.condition(&each.body).map(|()| Shape::List(Arc::new(single)))?,
                LoopKind::SortBy => this.node(&each.body).map(|_| Shape::List(Arc::new(single)))?,
                LoopKind::ToList => Shape::List(Arc::new(this.node(&each.body)?)),
                LoopKind::ToMap => this.node(&each.body).map(|_| Shape::Unknown)?,
            })
        })
    }

    fn with_locals(&mut self, bound: Vec<Shape>, body: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = self.locals.len();
        self.locals.extend(bound);
        let result = body(self);
        self.locals.truncate(outer);
        result
    }
}

const SAMPLE_COST: usize = 10_000;

fn sample(node: &Node, shape: &Shape) -> Option<Value> {
    match node {
        Node::Constant(value) if !value.is_null() => Some(value.clone()),
        _ => shape.sample(),
    }
}

/// Values that can never be equal are a mistake too.
fn compare(comparison: Comparison, left: &Value, right: &Value) -> Result<Value, EvalError> {
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    let same_kind = left.type_of().as_written() == right.type_of().as_written();
    if is_equality && !same_kind && order(left, right, &mut Budget::new()).is_err() {
        return Err(mismatch("compare", left, right));
    }
    let is_of_parts = is_equality && matches!(left.type_of(), Type::List | Type::Map);
    if is_of_parts {
        Ok(Value::Null)
    } else {
        comparison.apply(left, right, &mut Budget::new()).map(Value::Bool)
    }
}

fn merged(own: &RecordShape, new: &RecordShape) -> Shape {
    let kept = own.fields.iter().filter(|(name, _)| new.fields.iter().all(|(other, _)| other != name));
    let is_replaced = |name| own.fields.iter().any(|(other, _)| other == name);
    // An optional entry may leave the old field as it is.
    let added = new
        .fields
        .iter()
        .map(|(name, shape)| (name.clone(), if is_replaced(name) { Shape::Unknown } else { shape.clone() }));
    Shape::Record(Arc::new(RecordShape {
        fields: kept.cloned().chain(added).collect(),
        is_closed: own.is_closed,
    }))
}

fn field(container: &Shape, name: &str, is_optional: bool, probed: &mut BTreeSet<Str>) -> Checked {
    let record = match container {
        Shape::Record(record) => record,
        Shape::Map(value) => return Ok((**value).clone()),
        other => {
            return match other.sample() {
                Some(value) => {
                    Err(CompileError(format!("there is no field `{name}` in a {}", value.type_of())))
                }
                None => Ok(Shape::Unknown),
            };
        }
    };
    if let Some((_, shape)) = record.fields.iter().find(|(own, _)| own == name) {
        return Ok(shape.clone());
    }
    probed.extend(is_optional.then(|| name.into()));
    if !record.is_closed && probed.contains(name) {
        return Ok(Shape::Unknown);
    }
    let names = || record.fields.iter().map(|(own, _)| own.as_str());
    let distance = |own: &&str| strsim::damerau_levenshtein(&own.to_lowercase(), &name.to_lowercase());
    let hint = match names().min_by_key(distance).filter(|own| distance(own) <= name.len().div_ceil(3)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("it has {:.200}", Vec::from_iter(names()).join(", ")),
    };
    Err(CompileError(format!("the record has no field `{name}`; {hint}")))
}
