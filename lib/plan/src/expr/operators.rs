//! Arithmetic, comparison and indexing.

use std::cmp::Ordering;

use super::budget::Budget;
use super::value::truncate;
use super::{EvalError, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn apply(self, left: &Value, right: &Value, budget: &mut Budget) -> Result<Value, EvalError> {
        match (self, left, right) {
            (_, Value::Int(a), Value::Int(b)) => self.on_ints(*a, *b).map(Value::Int),
            (_, Value::Double(a), Value::Double(b)) => Ok(self.on_doubles(*a, *b)),
            (_, Value::Int(a), Value::Double(b)) => Ok(self.on_doubles(*a as f64, *b)),
            (_, Value::Double(a), Value::Int(b)) => Ok(self.on_doubles(*a, *b as f64)),
            (Self::Add, Value::String(a), Value::String(b)) => {
                budget.charge_bytes(a.len() + b.len())?;
                let mut joined = smol_str::SmolStrBuilder::new();
                joined.push_str(a);
                joined.push_str(b);
                Ok(joined.finish().into())
            }
            (Self::Add, Value::Bytes(a), Value::Bytes(b)) => {
                budget.charge_bytes(a.len() + b.len())?;
                Ok(Value::Bytes(a.iter().chain(b.iter()).copied().collect()))
            }
            (Self::Add, Value::List(a), Value::List(b)) => {
                budget.charge(a.len() + b.len())?;
                Ok(a.iter().chain(b.iter()).cloned().collect())
            }
            _ => Err(mismatch(self.verb(), left, right)),
        }
    }

    pub fn result_type(left: Type, right: Type) -> Type {
        let decides = |side| matches!(side, Type::Double | Type::String | Type::Bytes | Type::List);
        match (left, right) {
            (Type::Int, Type::Int) => Type::Int,
            _ if decides(left) => left,
            _ if decides(right) => right,
            _ => Type::Any,
        }
    }

    fn on_ints(self, a: i64, b: i64) -> Result<i64, EvalError> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Remainder if b == 0 => return Err(EvalError::new("division by zero")),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
        }
        .ok_or_else(EvalError::overflow)
    }

    fn on_doubles(self, a: f64, b: f64) -> Value {
        Value::Double(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        })
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "subtract",
            Self::Multiply => "multiply",
            Self::Divide | Self::Remainder => "divide",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

impl Comparison {
    #[inline]
    pub fn apply(self, left: &Value, right: &Value, budget: &mut Budget) -> Result<bool, EvalError> {
        Ok(match self {
            Self::Equal => equal(left, right, budget)?,
            Self::NotEqual => !equal(left, right, budget)?,
            Self::Less => order(left, right, budget)?.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order(left, right, budget)?.is_some_and(Ordering::is_le),
            Self::Greater => order(left, right, budget)?.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order(left, right, budget)?.is_some_and(Ordering::is_ge),
            Self::In => match right {
                Value::List(items) => position(items, left, budget)?.is_some(),
                Value::Map(_) => lookup(right, left, budget)?.is_some(),
                _ => return Err(EvalError::expected("a list or a map after `in`", right)),
            },
        })
    }
}

/// Values of different types are unequal, except that numbers compare by value.
pub(super) fn equal(left: &Value, right: &Value, budget: &mut Budget) -> Result<bool, EvalError> {
    budget.charge(1)?;
    match (left, right) {
        (Value::String(a), Value::String(b)) => budget.charge_bytes(a.len().min(b.len())).map(|()| a == b),
        (Value::Bytes(a), Value::Bytes(b)) => budget.charge_bytes(a.len().min(b.len())).map(|()| a == b),
        (Value::Int(int), Value::Double(double)) | (Value::Double(double), Value::Int(int)) => {
            Ok(order_mixed(*int, *double) == Some(Ordering::Equal))
        }
        (Value::List(a), Value::List(b)) if a.len() == b.len() => {
            for (a, b) in a.iter().zip(b.iter()) {
                if !equal(a, b, budget)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (Value::Map(a), Value::Map(b)) if a.len() == b.len() => {
            for (key, a) in a.iter() {
                budget.charge_bytes(key.len())?;
                if !b.get(key).map_or(Ok(false), |b| equal(a, b, budget))? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        _ => Ok(left == right),
    }
}

/// `None` if either is NaN.
pub(super) fn order(left: &Value, right: &Value, budget: &mut Budget) -> Result<Option<Ordering>, EvalError> {
    match (left, right) {
        (Value::Int(a), Value::Int(b)) => Ok(Some(a.cmp(b))),
        (Value::Double(a), Value::Double(b)) => Ok(a.partial_cmp(b)),
        (Value::Int(a), Value::Double(b)) => Ok(order_mixed(*a, *b)),
        (Value::Double(a), Value::Int(b)) => Ok(order_mixed(*b, *a).map(Ordering::reverse)),
        (Value::Bool(a), Value::Bool(b)) => Ok(Some(a.cmp(b))),
        (Value::String(a), Value::String(b)) => {
            budget.charge_bytes(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        (Value::Bytes(a), Value::Bytes(b)) => {
            budget.charge_bytes(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        _ => Err(mismatch("compare", left, right)),
    }
}

/// Exact, also for ints that a double cannot hold.
fn order_mixed(int: i64, double: f64) -> Option<Ordering> {
    match truncate(double) {
        Some(whole) => Some(int.cmp(&whole).then(0.0.partial_cmp(&double.fract())?)),
        None => 0.0.partial_cmp(&double),
    }
}

pub(super) fn position(
    items: &[Value],
    wanted: &Value,
    budget: &mut Budget,
) -> Result<Option<usize>, EvalError> {
    for (at, item) in items.iter().enumerate() {
        if equal(item, wanted, budget)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

/// `None` if the container is null or has nothing under this key or index.
pub(super) fn lookup<'a>(
    container: &'a Value,
    key: &Value,
    budget: &mut Budget,
) -> Result<Option<&'a Value>, EvalError> {
    match (container, key) {
        (Value::Null, _) => Ok(None),
        (Value::Map(map), _) => {
            let key = map_key(key)?;
            budget.charge_bytes(key.len()).map(|()| map.get(key))
        }
        (_, Value::String(_)) => Err(EvalError::new(format!(
            "a {} has no fields; if it holds JSON, set the source's format to json",
            container.type_of()
        ))),
        (Value::List(items), _) => {
            let at = key.as_whole_number().ok_or_else(|| EvalError::expected("an int as an index", key))?;
            Ok(usize::try_from(at).ok().and_then(|at| items.get(at)))
        }
        _ => Err(EvalError::expected("a list or a map to index", container)),
    }
}

pub(super) fn map_key(key: &Value) -> Result<&super::Str, EvalError> {
    match key {
        Value::String(key) => Ok(key),
        _ => {
            Err(EvalError::new(format!("a map's key must be a string, not {}; use string()", key.type_of())))
        }
    }
}

#[cold]
fn mismatch(verb: &str, left: &Value, right: &Value) -> EvalError {
    let remedy = if left.is_null() || right.is_null() {
        "test for null first"
    } else {
        "convert one with int(), double() or string()"
    };
    EvalError::new(format!("cannot {verb} {} and {}; {remedy}", left.type_of(), right.type_of()))
}
