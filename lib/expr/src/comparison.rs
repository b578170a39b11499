//! Equality, order, and finding by key or index.

use std::cmp::Ordering;

use crate::budget::Budget;
use crate::value::truncate;
use crate::{ErrorKind, EvalError, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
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
            Self::In => match right.plain() {
                Value::List(items) => position(items, left, budget)?.is_some(),
                Value::Map(_) | Value::Pairs(_) => lookup(right, left, budget)?.is_some(),
                _ => return Err(EvalError::expected("a list or a map after `in`", right)),
            },
        })
    }
}

/// Values of different types are unequal, except that numbers compare by value.
pub(crate) fn equal(left: &Value, right: &Value, budget: &mut Budget) -> Result<bool, EvalError> {
    budget.charge(1)?;
    match (left.plain(), right.plain()) {
        (Value::String(a), Value::String(b)) => budget.charge_bytes(a.len().min(b.len())).map(|()| a == b),
        (Value::Int(a), Value::Int(b)) => Ok(a == b),
        (Value::Bytes(a), Value::Bytes(b)) => budget.charge_bytes(a.len().min(b.len())).map(|()| a == b),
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
        (Value::Pairs(a), Value::Pairs(b)) if a.len() == b.len() => {
            for (key, a) in a.iter() {
                if !lookup(right, key, budget)?.map_or(Ok(false), |b| equal(a, b, budget))? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        // JSON shows some decimals as text, so to call these unequal would hide a mistake.
        (Value::Decimal(_), Value::String(_)) | (Value::String(_), Value::Decimal(_)) => {
            Err(mismatch("compare", left, right))
        }
        (Value::List(_) | Value::Map(_) | Value::Pairs(_), _) => Ok(false),
        (left, right) => {
            Ok(order_numbers(left, right)
                .map_or_else(|| left == right, |order| order == Some(Ordering::Equal)))
        }
    }
}

/// `None` if either is NaN.
pub(crate) fn order(left: &Value, right: &Value, budget: &mut Budget) -> Result<Option<Ordering>, EvalError> {
    match (left.plain(), right.plain()) {
        (Value::Int(a), Value::Int(b)) => Ok(Some(a.cmp(b))),
        (Value::Bool(a), Value::Bool(b)) => Ok(Some(a.cmp(b))),
        (Value::String(a), Value::String(b)) => {
            budget.charge_bytes(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        (Value::Bytes(a), Value::Bytes(b)) => {
            budget.charge_bytes(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        (a, b) => order_numbers(a, b).ok_or_else(|| mismatch("compare", left, right)),
    }
}

/// By exact value. Beside a number, a time or a duration counts as its ms. `None` if they have no order.
fn order_numbers(left: &Value, right: &Value) -> Option<Option<Ordering>> {
    use Value::{Double, Duration, Int, Timestamp};
    Some(match (left, right) {
        (Double(a), Double(b)) => a.partial_cmp(b),
        (Int(a), Double(b)) => order_mixed(*a, *b),
        (Timestamp(a), Timestamp(b)) | (Duration(a), Duration(b)) => Some(a.cmp(b)),
        (Timestamp(_) | Duration(_), Timestamp(_) | Duration(_)) => return None,
        (Timestamp(_) | Duration(_), _) => order_numbers(&Int(left.as_whole_number()?), right)?,
        (Double(_), _) | (_, Timestamp(_) | Duration(_)) => {
            order_numbers(right, left)?.map(Ordering::reverse)
        }
        (_, Double(b)) => left.as_decimal()?.compare_with(*b),
        _ => Some(left.as_decimal()?.cmp(&right.as_decimal()?)),
    })
}

/// Exact, also for ints that a double cannot hold.
fn order_mixed(int: i64, double: f64) -> Option<Ordering> {
    match truncate(double) {
        Some(whole) => Some(int.cmp(&whole).then(0.0.partial_cmp(&double.fract())?)),
        None => 0.0.partial_cmp(&double),
    }
}

pub(crate) fn position(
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
pub(crate) fn lookup<'a>(
    container: &'a Value,
    key: &Value,
    budget: &mut Budget,
) -> Result<Option<&'a Value>, EvalError> {
    match (container.plain(), key.plain()) {
        (Value::Null, _) => Ok(None),
        (Value::Map(map), Value::String(key)) => budget.charge_bytes(key.len()).map(|()| map.get(key)),
        (Value::Map(map), _) if map.is_empty() => Ok(None),
        (Value::Map(_), _) => Err(EvalError::of(
            ErrorKind::Type,
            format!("this map's keys are strings, and not {}; use string()", key.type_of()),
        )),
        (Value::Pairs(pairs), _) => {
            for (own, value) in pairs.iter() {
                if equal(own, key, budget)? {
                    return Ok(Some(value));
                }
            }
            Ok(None)
        }
        (_, Value::String(_)) => Err(has_no_fields(container.type_of())),
        (Value::List(items), _) => {
            let at = key.as_whole_number().ok_or_else(|| EvalError::expected("an int as an index", key))?;
            Ok(usize::try_from(at).ok().and_then(|at| items.get(at)))
        }
        _ => Err(EvalError::expected("a list or a map to index", container)),
    }
}

#[cold]
fn has_no_fields(found: Type) -> EvalError {
    let remedy = match found {
        Type::String | Type::Bytes => "if it holds JSON, set the source's format to json",
        Type::List => "it takes an int as an index",
        _ => "only a map has",
    };
    EvalError::of(ErrorKind::Type, format!("the {found} has no fields; {remedy}"))
}

#[cold]
pub(crate) fn mismatch(verb: &str, left: &Value, right: &Value) -> EvalError {
    let types = [left.type_of(), right.type_of()];
    let remedy = if types.contains(&Type::Null) {
        "test for null first"
    } else if types.contains(&Type::Decimal) {
        "convert the other with decimal(), or the decimal with double() or string()"
    } else {
        "convert one with int(), double() or string()"
    };
    EvalError::of(ErrorKind::Type, format!("cannot {verb} {} and {}; {remedy}", types[0], types[1]))
}
