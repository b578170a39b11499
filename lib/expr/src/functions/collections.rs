//! Lists, maps and sets.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::{Call, Function, Outcome, count, found_at, function, out_of_range, strings, type_preserving};
use crate::arithmetic::Arithmetic;
use crate::budget::Budget;
use crate::comparison::{equal, order, position};
use crate::{EvalError, MAX_VALUE_DEPTH, Map, Note, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function("size", 1..=1, Type::Int, size),
    function("indexOf", 2..=3, Type::Int, index_of),
    function("lastIndexOf", 2..=3, Type::Int, last_index_of),
    type_preserving("reverse", 1..=1, reverse),
    function("slice", 3..=3, Type::List, slice),
    function("flatten", 1..=2, Type::List, flatten),
    function("distinct", 1..=1, Type::List, distinct),
    function("sort", 1..=1, Type::List, |call| {
        sort_by_key(call.list(0)?.iter().map(|item| (item.clone(), item.clone())).collect(), call.budget)
    }),
    function("sum", 1..=1, Type::Any, sum),
    function("min", 1..=1, Type::Any, |call| extreme(call.list(0)?.iter(), Ordering::Less, call.budget)),
    function("max", 1..=1, Type::Any, |call| extreme(call.list(0)?.iter(), Ordering::Greater, call.budget)),
    function("lists.range", 1..=1, Type::List, |call| {
        let end = call.index(0)?;
        call.budget.charge(end).map(|()| (0..end).map(count).collect())
    }),
    function("sets.contains", 2..=2, Type::Bool, |call| Ok(contains_all(call, 0, 1)?.into())),
    function("sets.equivalent", 2..=2, Type::Bool, |call| {
        Ok((contains_all(call, 0, 1)? && contains_all(call, 1, 0)?).into())
    }),
    function("sets.intersects", 2..=2, Type::Bool, |call| Ok(any_membership_is(true, call, 0, 1)?.into())),
    function("with", 2..=2, Type::Map, with),
    function("without", 2..=2, Type::Map, without),
    function("keys", 1..=1, Type::List, |call| {
        Ok(call.map(0)?.keys().map(|key| key.clone().into()).collect())
    }),
    function("values", 1..=1, Type::List, |call| {
        Ok(call.map(0)?.iter().map(|(_, value)| value.clone()).collect())
    }),
];

fn size(call: &mut Call<'_>) -> Outcome {
    Ok(count(match call.value(0) {
        Value::String(_) => call.text(0)?.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.len(),
        Value::Pairs(pairs) => pairs.len(),
        other => return Err(EvalError::expected("a string, bytes, a list or a map", other)),
    }))
}

fn index_of(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::List(items) if !call.has(2) => position(items, call.value(1), call.budget).map(found_at),
        _ => strings::index_of(call),
    }
}

fn last_index_of(call: &mut Call<'_>) -> Outcome {
    let (Value::List(items), false) = (call.value(0), call.has(2)) else {
        return strings::last_index_of(call);
    };
    for (at, item) in items.iter().enumerate().rev() {
        if equal(item, call.value(1), call.budget)? {
            return Ok(count(at));
        }
    }
    Ok(found_at(None))
}

fn reverse(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::String(_) => Ok(call.text(0)?.chars().rev().collect::<String>().into()),
        _ => Ok(call.list(0)?.iter().rev().cloned().collect()),
    }
}

fn slice(call: &mut Call<'_>) -> Outcome {
    let items = call.list(0)?.get(call.index(1)?..call.index(2)?).ok_or_else(out_of_range)?;
    Ok(items.to_vec().into())
}

fn flatten(call: &mut Call<'_>) -> Outcome {
    fn append(
        items: &[Value],
        depth: usize,
        out: &mut Vec<Value>,
        budget: &mut Budget,
    ) -> Result<(), EvalError> {
        budget.charge(items.len())?;
        for item in items {
            match item.plain() {
                Value::List(inner) if depth > 0 => append(inner, depth - 1, out, budget)?,
                _ => out.push(item.clone()),
            }
        }
        Ok(())
    }
    let depth = if call.has(1) { call.index(1)?.min(MAX_VALUE_DEPTH) } else { 1 };
    let mut flat = Vec::new();
    append(call.list(0)?, depth, &mut flat, call.budget)?;
    Ok(flat.into())
}

/// Membership by `==`. Strings and whole numbers, the usual members, are hashed.
#[derive(Default)]
struct Set<'a> {
    strings: HashSet<&'a str>,
    numbers: HashSet<i64>,
    others: Vec<Value>,
}

impl<'a> Set<'a> {
    fn contains(&self, item: &Value, budget: &mut Budget) -> Result<bool, EvalError> {
        match (item.as_str(), whole(item)) {
            (Some(text), _) => budget.charge_bytes(text.len()).map(|()| self.strings.contains(text)),
            (_, Some(number)) => Ok(self.numbers.contains(&number)),
            _ => Ok(position(&self.others, item, budget)?.is_some()),
        }
    }

    fn insert(&mut self, item: &'a Value, budget: &mut Budget) -> Result<(), EvalError> {
        budget.charge_bytes(item.as_str().map_or(0, str::len))?;
        match (item.as_str(), whole(item)) {
            (Some(text), _) => self.strings.extend([text]),
            (_, Some(number)) => self.numbers.extend([number]),
            _ => self.others.push(item.clone()),
        }
        Ok(())
    }
}

/// The int that it equals.
fn whole(item: &Value) -> Option<i64> {
    item.plain().as_whole_number().filter(|_| item.spare_nanos() == 0)
}

fn distinct(call: &mut Call<'_>) -> Outcome {
    let (mut seen, mut kept) = (Set::default(), Vec::new());
    for item in call.list(0)? {
        if !seen.contains(item, call.budget)? {
            seen.insert(item, call.budget)?;
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn contains_all(call: &mut Call<'_>, set: usize, items: usize) -> Result<bool, EvalError> {
    any_membership_is(false, call, set, items).map(|lacks_one| !lacks_one)
}

fn any_membership_is(wanted: bool, call: &mut Call<'_>, set: usize, items: usize) -> Result<bool, EvalError> {
    let mut members = Set::default();
    for member in call.list(set)? {
        members.insert(member, call.budget)?;
    }
    for item in call.list(items)? {
        if members.contains(item, call.budget)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

fn total_order(left: &Value, right: &Value, budget: &mut Budget) -> Result<Ordering, EvalError> {
    order(left, right, budget)?.ok_or_else(|| EvalError::new("NaN has no place in an order"))
}

/// A stable sort of `(key, item)` pairs, giving the items.
pub(crate) fn sort_by_key(mut pairs: Vec<(Value, Value)>, budget: &mut Budget) -> Outcome {
    // The sort needs a total order, so the keys are checked, and the comparisons paid for, first.
    if pairs.iter().any(|(key, _)| !matches!(key.plain(), Value::Timestamp(_) | Value::Duration(_))) {
        // Two times can differ, and yet both equal the same number of ms.
        for (key, _) in pairs.iter_mut().filter(|(key, _)| key.type_of().as_written() == Type::Int) {
            *key = key.as_whole_number().map_or_else(|| key.clone(), Value::Int);
        }
    }
    let rounds = pairs.len().max(1).ilog2() as usize + 1;
    for (key, _) in &pairs {
        total_order(key, &pairs[0].0, budget)?;
        budget.charge(rounds)?;
        let bytes = match key.plain() {
            Value::Bytes(bytes) => bytes.len(),
            _ => key.as_str().map_or(0, str::len),
        };
        budget.charge_bytes(rounds.saturating_mul(bytes))?;
    }
    pairs.sort_by(|(a, _), (b, _)| total_order(a, b, &mut Budget::new()).unwrap_or(Ordering::Equal));
    Ok(pairs.into_iter().map(|(_, item)| item).collect())
}

pub(super) fn extreme<'v>(
    mut items: impl Iterator<Item = &'v Value>,
    wanted: Ordering,
    budget: &mut Budget,
) -> Outcome {
    let mut best = items.next().ok_or_else(|| EvalError::new("the list is empty"))?;
    for item in items {
        if total_order(item, best, budget)? == wanted {
            best = item;
        }
    }
    Ok(best.clone())
}

fn sum(call: &mut Call<'_>) -> Outcome {
    call.list(0)?
        .iter()
        .try_fold(Value::Int(0), |total, item| Arithmetic::Add.apply(&total, item, call.budget))
}

fn with(call: &mut Call<'_>) -> Outcome {
    let map = call.map(0)?.with(call.map(1)?);
    Ok(edited(call, map))
}

/// A record stays in the branch of its union.
#[inline]
fn edited(call: &Call<'_>, map: Map) -> Value {
    match call.kept(0).branch() {
        Some(branch) => Value::from(map).noted(Note::Branch(branch)),
        None => map.into(),
    }
}

/// Takes one key, or a list of them.
fn without(call: &mut Call<'_>) -> Outcome {
    let keys = match call.value(1) {
        Value::List(_) => call.list(1)?,
        key => std::slice::from_ref(key),
    };
    let keys = keys.iter().map(|key| key.as_str().ok_or_else(|| EvalError::expected("a field's name", key)));
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    let map = call.map(0)?;
    call.budget
        .charge_bytes(keys.iter().map(|key| key.len() + 1).sum::<usize>().saturating_mul(map.len()))?;
    Ok(edited(call, map.without(|key| keys.contains(&key.as_str()))))
}
