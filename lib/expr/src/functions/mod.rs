//! The function library. Each function pays for its work before it does it.

mod calendar;
mod collections;
mod convert;
mod decimals;
mod digests;
mod format;
mod math;
mod network;
mod patterns;
mod strings;
#[cfg(test)]
mod tests;
mod time;
mod unicode;
mod urls;

use std::borrow::Cow;
use std::ops::RangeInclusive;

pub(super) use collections::sort_by_key;
pub(super) use patterns::{PatternFunction, computed_regex, find_pattern_function, literal_regex};

use super::budget::Budget;
use super::{EvalError, Map, Type, Value};

type Outcome = Result<Value, EvalError>;
type Run = fn(&mut Call<'_>) -> Outcome;
/// For each argument of a call, its value if the compiler knows it.
type Constants<'a> = [Option<&'a Value>];
/// An argument's position, and a test of its text.
type Literal = (usize, fn(&str) -> Result<(), EvalError>);

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    /// Counts a receiver as the first argument.
    pub arity: RangeInclusive<usize>,
    /// `None`: the type that its arguments have.
    pub returns: Option<Type>,
    pub run: Run,
    literals: &'static [Literal],
}

impl Function {
    const fn checking(self, literals: &'static [Literal]) -> Self {
        Self { literals, ..self }
    }

    /// Refuses a zone, a pattern or the like that is written in the expression, and would fail for every record.
    pub fn check_literals(&self, arguments: &Constants<'_>) -> Result<(), EvalError> {
        self.literals.iter().try_for_each(|(at, check)| match arguments.get(*at) {
            Some(Some(Value::String(text))) => check(text).map_err(|error| error.within(self.name)),
            _ => Ok(()),
        })
    }
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, returns: Type, run: Run) -> Function {
    Function { name, arity, returns: Some(returns), run, literals: &[] }
}

const fn type_preserving(name: &'static str, arity: RangeInclusive<usize>, run: Run) -> Function {
    Function { name, arity, returns: None, run, literals: &[] }
}

/// Those that came with the plan feature `values`.
fn of_values() -> impl Iterator<Item = &'static Function> {
    [
        calendar::FUNCTIONS,
        convert::OF_VALUES,
        decimals::FUNCTIONS,
        digests::FUNCTIONS,
        network::FUNCTIONS,
        unicode::FUNCTIONS,
        urls::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub(super) fn all() -> impl Iterator<Item = &'static Function> {
    [collections::FUNCTIONS, convert::FUNCTIONS, math::FUNCTIONS, strings::FUNCTIONS, time::FUNCTIONS]
        .into_iter()
        .flatten()
        .chain(of_values())
}

pub(super) fn needs_values(function: &Function, arguments: &Constants<'_>) -> bool {
    let is_it = |own: &Function| own.name == function.name;
    of_values().any(is_it)
        || (time::FUNCTIONS.iter().any(is_it) && time::needs_values(function.name, arguments))
}

pub(super) fn find(name: &str) -> Option<&'static Function> {
    let name = if name == cel::common::ast::operators::NEGATE { "negate" } else { name };
    all().find(|function| function.name == name)
}

/// The arguments of one call, read by type.
pub(super) struct Call<'a> {
    arguments: &'a [Cow<'a, Value>],
    budget: &'a mut Budget,
}

impl<'a> Call<'a> {
    pub fn new(arguments: &'a [Cow<'a, Value>], budget: &'a mut Budget) -> Self {
        Self { arguments, budget }
    }

    fn has(&self, at: usize) -> bool {
        at < self.arguments.len()
    }

    /// With its notes, to pass it on or to write it.
    fn kept(&self, at: usize) -> &'a Value {
        self.arguments.get(at).map_or(&Value::Null, |argument| argument)
    }

    fn value(&self, at: usize) -> &'a Value {
        self.kept(at).plain()
    }

    /// Bytes, or a string's UTF-8. Pays for one pass over them.
    fn bytes(&mut self, at: usize) -> Result<&'a [u8], EvalError> {
        match self.value(at) {
            Value::Bytes(bytes) => self.budget.charge_bytes(bytes.len()).map(|()| &**bytes),
            _ => self.text(at).map(str::as_bytes),
        }
    }

    /// Pays for one pass over the text.
    fn text(&mut self, at: usize) -> Result<&'a str, EvalError> {
        let value = self.value(at);
        let text = value.as_str().ok_or_else(|| EvalError::expected("a string", value))?;
        self.budget.charge_bytes(text.len())?;
        Ok(text)
    }

    /// Pays for one pass over the items.
    fn list(&mut self, at: usize) -> Result<&'a [Value], EvalError> {
        match self.value(at) {
            Value::List(items) => self.budget.charge(items.len()).map(|()| items.as_slice()),
            other => Err(EvalError::expected("a list", other)),
        }
    }

    /// Pays for one pass over the entries.
    fn map(&mut self, at: usize) -> Result<&'a Map, EvalError> {
        match self.value(at) {
            Value::Map(map) => {
                self.budget.charge(2 * map.len())?;
                self.budget.charge_bytes(map.keys().map(|key| key.len()).sum())?;
                Ok(map)
            }
            Value::Pairs(_) => Err(EvalError::key_is_no_string()),
            other => Err(EvalError::expected("a map", other)),
        }
    }

    fn int(&self, at: usize) -> Result<i64, EvalError> {
        match self.value(at) {
            Value::Int(number) => Ok(*number),
            whole @ (Value::Uint(_) | Value::Timestamp(_) | Value::Duration(_)) => {
                whole.as_whole_number().ok_or_else(EvalError::overflow)
            }
            other => Err(EvalError::expected("an int", other)),
        }
    }

    fn number(&self, at: usize) -> Result<f64, EvalError> {
        number(self.value(at))
    }

    fn index(&self, at: usize) -> Result<usize, EvalError> {
        usize::try_from(self.int(at)?).map_err(|_| out_of_range())
    }

    /// An optional count, where absent or negative means no limit.
    fn limit(&self, at: usize) -> Result<usize, EvalError> {
        Ok(if self.has(at) { usize::try_from(self.int(at)?).unwrap_or(usize::MAX) } else { usize::MAX })
    }
}

fn number(value: &Value) -> Result<f64, EvalError> {
    value.approximate().ok_or_else(|| EvalError::expected("a number", value))
}

fn count(count: usize) -> Value {
    Value::Int(i64::try_from(count).unwrap_or(i64::MAX))
}

/// A position, or -1.
fn found_at(position: Option<usize>) -> Value {
    position.map_or(Value::Int(-1), count)
}

fn out_of_range() -> EvalError {
    EvalError::new("the index is out of range; check size() first")
}
