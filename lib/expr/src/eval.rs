//! Walks the tree. Constants, variables and their fields are borrowed, so a filter copies nothing.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::budget::Budget;
use super::comparison::lookup;
use super::entries::Entries;
use super::functions::{self, Call};
use super::node::{Loop, LoopKind, Match, Node, Optional, Pattern};
use super::{EvalError, Secret, Value};

type Held<'a> = Cow<'a, Value>;

pub(super) struct Evaluator<'a> {
    variables: &'a [&'a Value],
    secrets: &'a [Secret],
    locals: Vec<Value>,
    budget: Budget,
}

impl<'a> Evaluator<'a> {
    pub fn new(variables: &'a [&'a Value]) -> Self {
        Self { variables, secrets: &[], locals: Vec::new(), budget: Budget::new() }
    }

    pub fn limited(variables: &'a [&'a Value], secrets: &'a [Secret], max_cost: usize) -> Self {
        Self { secrets, budget: Budget::of(max_cost), ..Self::new(variables) }
    }

    pub fn eval(&mut self, node: &'a Node) -> Result<Value, EvalError> {
        self.hold(node).map(Cow::into_owned)
    }

    pub fn test(&mut self, node: &'a Node) -> Result<bool, EvalError> {
        self.budget.charge(1)?;
        match node {
            Node::Not(operand) => self.test(operand).map(|flag| !flag),
            Node::And(operands) => self.either_is(false, operands),
            Node::Or(operands) => self.either_is(true, operands),
            Node::Compare(comparison, operands) => {
                let (left, right) = (self.hold(&operands[0])?, self.hold(&operands[1])?);
                comparison.apply(&left, &right, &mut self.budget)
            }
            Node::HasValue(optional) => Ok(self.optional(optional)?.is_some()),
            _ => match self.hold(node)?.plain() {
                Value::Bool(flag) => Ok(*flag),
                other => Err(EvalError::expected("a condition that is true or false", other)),
            },
        }
    }

    /// As in CEL, an operand that decides the result hides an error in the other, in either order.
    fn either_is(&mut self, decisive: bool, [left, right]: &'a [Node; 2]) -> Result<bool, EvalError> {
        match self.test(left) {
            Ok(flag) if flag == decisive => Ok(decisive),
            Ok(_) => self.test(right),
            Err(error) => {
                if self.test(right)? == decisive {
                    Ok(decisive)
                } else {
                    Err(error)
                }
            }
        }
    }

    #[inline]
    fn hold(&mut self, node: &'a Node) -> Result<Held<'a>, EvalError> {
        match self.peek(node) {
            Some(value) => Ok(Cow::Borrowed(value)),
            None => self.compute(node),
        }
    }

    /// The commonest operands, without a call. Their parent has paid for them.
    #[inline]
    fn peek(&self, node: &'a Node) -> Option<&'a Value> {
        match node {
            Node::Constant(value) => Some(value),
            Node::Variable(slot) => self.variables.get(*slot).copied(),
            Node::Field(operand, name) => match **operand {
                Node::Variable(slot) => match self.variables.get(slot)? {
                    Value::Map(map) => map.get(name),
                    _ => None,
                },
                _ => None,
            },
            _ => None,
        }
    }

    fn compute(&mut self, node: &'a Node) -> Result<Held<'a>, EvalError> {
        self.budget.charge(1)?;
        let value = match node {
            Node::Constant(value) => value.clone(),
            Node::Variable(slot) => {
                self.variables.get(*slot).map(|value| (*value).clone()).unwrap_or_default()
            }
            Node::Local(at) => self.locals[*at].clone(),
            Node::Secret(at) => {
                let key =
                    self.secrets.get(*at).ok_or_else(|| EvalError::new("the secret has not been given"))?;
                return Ok(Cow::Borrowed(&key.0));
            }
            Node::Field(operand, name) => {
                let container = self.hold(operand)?;
                let was_null = container.is_null();
                let field = self.select(container, &name.clone().into())?;
                return field.ok_or_else(|| missing_field(name, was_null));
            }
            Node::Index(operands) => {
                let (container, key) = (self.hold(&operands[0])?, self.hold(&operands[1])?);
                let found = container.type_of();
                return self.select(container, &key)?.ok_or_else(|| {
                    EvalError::new(format!(
                        "the {found} has no such key or index; use x[?key].orValue(default)"
                    ))
                });
            }
            Node::Not(_) | Node::And(_) | Node::Or(_) | Node::Compare(..) | Node::HasValue(_) => {
                self.test(node)?.into()
            }
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let chosen = if self.test(condition)? { then } else { otherwise };
                return self.hold(chosen);
            }
            Node::Arithmetic(operator, operands) => {
                let (left, right) = (self.hold(&operands[0])?, self.hold(&operands[1])?);
                operator.apply(&left, &right, &mut self.budget)?
            }
            Node::List(items) => self.list(items)?,
            Node::Map(entries) => self.map(entries)?,
            Node::Call(function, arguments) => {
                let arguments = self.arguments(arguments)?;
                (function.run)(&mut Call::new(&arguments, &mut self.budget))
                    .map_err(|error| error.within(function.name))?
            }
            Node::Match(call) => self.run_match(call).map_err(|error| error.within(call.function.name))?,
            Node::Loop(each) => self.run_loop(each)?,
            Node::Bind(parts) => {
                let bound = self.eval(&parts[0])?;
                return self.with_locals([bound], |this| this.hold(&parts[1]));
            }
            Node::Unwrap(optional, default) => {
                return match (self.optional(optional)?, default) {
                    (Some(value), _) => Ok(value),
                    (None, Some(default)) => self.hold(default),
                    (None, None) => Err(EvalError::new("value(): nothing is there; use orValue(default)")),
                };
            }
        };
        Ok(Cow::Owned(value))
    }

    fn select(&mut self, container: Held<'a>, key: &Value) -> Result<Option<Held<'a>>, EvalError> {
        Ok(match container {
            Cow::Borrowed(container) => lookup(container, key, &mut self.budget)?.map(Cow::Borrowed),
            Cow::Owned(container) => lookup(&container, key, &mut self.budget)?.cloned().map(Cow::Owned),
        })
    }

    fn optional(&mut self, optional: &'a Optional) -> Result<Option<Held<'a>>, EvalError> {
        self.budget.charge(1)?;
        match optional {
            Optional::None => Ok(None),
            Optional::Of(node) => self.hold(node).map(Some),
            Optional::OfNonZero(node) => Ok(Some(self.hold(node)?).filter(|value| !is_zero(value))),
            Optional::OfNonNull(node) => Ok(Some(self.hold(node)?).filter(|value| !value.is_null())),
            Optional::Index(container, key) => {
                let Some(container) = self.optional(container)? else { return Ok(None) };
                let key = self.hold(key)?;
                self.select(container, &key)
            }
            Optional::Last(list) => match self.hold(list)?.plain() {
                Value::List(items) => Ok(items.last().cloned().map(Cow::Owned)),
                other => Err(EvalError::expected("a list", other).within("last")),
            },
            Optional::Or(choices) => match self.optional(&choices[0])? {
                None => self.optional(&choices[1]),
                found => Ok(found),
            },
            Optional::Conditional(condition, choices) => {
                let chosen = if self.test(condition)? { &choices[0] } else { &choices[1] };
                self.optional(chosen)
            }
            Optional::Then(parts) => match self.optional(&parts[0])? {
                Some(value) => self.with_locals([value.into_owned()], |this| this.optional(&parts[1])),
                None => Ok(None),
            },
        }
    }

    fn with_locals<T>(
        &mut self,
        bound: impl IntoIterator<Item = Value>,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.locals.len();
        self.locals.extend(bound);
        let result = body(self);
        self.locals.truncate(outer);
        result
    }

    fn arguments(&mut self, nodes: &'a [Node]) -> Result<SmallVec<[Held<'a>; 4]>, EvalError> {
        self.budget.charge(nodes.len())?;
        nodes.iter().map(|node| self.hold(node)).collect()
    }

    fn list(&mut self, items: &'a [Optional]) -> Result<Value, EvalError> {
        let mut list = Vec::with_capacity(items.len());
        for item in items {
            list.extend(self.optional(item)?.map(Cow::into_owned));
        }
        Ok(list.into())
    }

    fn map(&mut self, entries: &'a [(Node, Optional)]) -> Result<Value, EvalError> {
        let mut map = Entries::with_capacity(entries.len());
        for (key, value) in entries {
            let key = self.hold(key)?;
            if let Some(value) = self.optional(value)? {
                map.add(&key, value.into_owned(), &mut self.budget)?;
            }
        }
        Ok(map.into())
    }

    fn run_match(&mut self, call: &'a Match) -> Result<Value, EvalError> {
        let text = self.hold(&call.text)?;
        let text = text.as_str().ok_or_else(|| EvalError::expected("a string", &text))?;
        let regex = match &call.pattern {
            Pattern::Compiled(regex) => Cow::Borrowed(regex),
            Pattern::Computed(node) => {
                Cow::Owned(functions::computed_regex(&*self.hold(node)?, &mut self.budget)?)
            }
        };
        let rest = self.arguments(&call.rest)?;
        self.budget.charge(text.len() / 4)?;
        (call.function.run)(text, &regex, &mut Call::new(&rest, &mut self.budget))
    }

    fn run_loop(&mut self, each: &'a Loop) -> Result<Value, EvalError> {
        match self.hold(&each.range)?.plain() {
            Value::List(items) => {
                let pairs = (0..).zip(items.iter()).map(|(at, item)| (Value::Int(at), item));
                self.fold(each, pairs, |_, item| item)
            }
            Value::Map(map) => {
                self.fold(each, map.iter().map(|(key, value)| (key.clone().into(), value)), |key, _| key)
            }
            Value::Pairs(pairs) => {
                self.fold(each, pairs.iter().map(|(key, value)| (key.clone(), value)), |key, _| key)
            }
            other => Err(EvalError::expected("a list or a map to loop over", other)),
        }
    }

    /// `single` picks what a loop with one name sees: a list's item, or a map's key.
    fn fold<'v>(
        &mut self,
        each: &'a Loop,
        pairs: impl Iterator<Item = (Value, &'v Value)>,
        single: for<'p> fn(&'p Value, &'p Value) -> &'p Value,
    ) -> Result<Value, EvalError> {
        let (mut list, mut sort_keys, mut map) = (Vec::new(), Vec::new(), Entries::with_capacity(0));
        let mut undecided = Ok(());
        for (key, value) in pairs {
            self.budget.charge(1)?;
            let item = single(&key, value);
            let bound = if each.binds_pair { [Some(&key), Some(value)] } else { [Some(item), None] };
            let result = self.with_locals(bound.into_iter().flatten().cloned(), |this| this.loop_body(each));
            match (each.kind, result) {
                (LoopKind::All, Ok(Some(Value::Bool(false)))) => return Ok(false.into()),
                (LoopKind::Exists, Ok(Some(Value::Bool(true)))) => return Ok(true.into()),
                // A later item may still decide, as with && and ||.
                (LoopKind::All | LoopKind::Exists, Err(error)) if !self.budget.is_exhausted() => {
                    // An error costs an allocation and a message.
                    self.budget.charge(16)?;
                    undecided = undecided.and(Err(error));
                }
                (_, Err(error)) => return Err(error),
                (LoopKind::Filter | LoopKind::ExistsOne, Ok(Some(Value::Bool(true)))) => {
                    list.push(item.clone())
                }
                (LoopKind::ToList, Ok(Some(result))) => list.push(result),
                (LoopKind::ToMap, Ok(Some(result))) => map.add(&key, result, &mut self.budget)?,
                (LoopKind::SortBy, Ok(Some(result))) => sort_keys.push((result, item.clone())),
                (_, Ok(_)) => {}
            }
        }
        undecided?;
        Ok(match each.kind {
            LoopKind::All => true.into(),
            LoopKind::Exists => false.into(),
            LoopKind::ExistsOne => (list.len() == 1).into(),
            LoopKind::Filter | LoopKind::ToList => list.into(),
            LoopKind::ToMap => map.into(),
            LoopKind::SortBy => functions::sort_by_key(sort_keys, &mut self.budget)?,
        })
    }

    /// `None` for an item that the guard leaves out.
    fn loop_body(&mut self, each: &'a Loop) -> Result<Option<Value>, EvalError> {
        if let Some(guard) = &each.guard
            && !self.test(guard)?
        {
            return Ok(None);
        }
        match each.kind {
            LoopKind::ToList | LoopKind::ToMap | LoopKind::SortBy => self.eval(&each.body).map(Some),
            _ => Ok(Some(self.test(&each.body)?.into())),
        }
    }
}

fn is_zero(value: &Value) -> bool {
    match value.plain() {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::String(text) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(map) => map.is_empty(),
        other => other.approximate() == Some(0.0) && other.spare_nanos() == 0,
    }
}

#[cold]
fn missing_field(name: &str, of_null: bool) -> EvalError {
    EvalError::new(if of_null {
        format!(
            "cannot read the field `{name}` of null; test for null first, or use .?{name}.orValue(default)"
        )
    } else {
        format!("there is no field `{name}`; test with has(), or use .?{name}.orValue(default)")
    })
}
