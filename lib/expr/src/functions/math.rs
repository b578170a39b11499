use std::cmp::Ordering;

use super::collections::extreme;
use super::{Call, Function, Outcome, function, type_preserving};
use crate::{Decimal, EvalError, Nanos, Rounding, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    type_preserving("negate", 1..=1, negate),
    type_preserving("math.abs", 1..=1, |call| {
        if call.number(0)?.is_sign_negative() { negate(call) } else { Ok(call.value(0).clone()) }
    }),
    type_preserving("math.sign", 1..=1, sign),
    type_preserving("math.ceil", 1..=1, |call| to_whole(call, f64::ceil, Rounding::Ceiling)),
    type_preserving("math.floor", 1..=1, |call| to_whole(call, f64::floor, Rounding::Floor)),
    type_preserving("math.round", 1..=1, |call| to_whole(call, f64::round, Rounding::HalfUp)),
    type_preserving("math.trunc", 1..=1, |call| to_whole(call, f64::trunc, Rounding::Down)),
    type_preserving("math.greatest", 1..=usize::MAX, |call| pick(call, Ordering::Greater)),
    type_preserving("math.least", 1..=usize::MAX, |call| pick(call, Ordering::Less)),
    function("math.sqrt", 1..=1, Type::Double, |call| Ok(call.number(0)?.sqrt().into())),
    function("math.isNaN", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_nan().into())),
    function("math.isInf", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_infinite().into())),
    function("math.isFinite", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_finite().into())),
    function("math.bitAnd", 2..=2, Type::Int, |call| Ok(like_first(call, bits(call, 0)? & bits(call, 1)?))),
    function("math.bitOr", 2..=2, Type::Int, |call| Ok(like_first(call, bits(call, 0)? | bits(call, 1)?))),
    function("math.bitXor", 2..=2, Type::Int, |call| Ok(like_first(call, bits(call, 0)? ^ bits(call, 1)?))),
    function("math.bitNot", 1..=1, Type::Int, |call| Ok(like_first(call, !bits(call, 0)?))),
    function("math.bitShiftLeft", 2..=2, Type::Int, |call| shift(call, u64::unbounded_shl)),
    function("math.bitShiftRight", 2..=2, Type::Int, |call| shift(call, u64::unbounded_shr)),
];

fn negate(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::Double(number) => Ok((-number).into()),
        Value::Decimal(number) => Ok(number.negated().into()),
        Value::Duration(length) => Nanos::length(-length.get()).map(Value::Duration),
        Value::Int(_) | Value::Timestamp(_) => {
            call.int(0)?.checked_neg().map(Value::Int).ok_or_else(EvalError::overflow)
        }
        other => Err(EvalError::expected("a number that has a sign", other)),
    }
}

fn sign(call: &mut Call<'_>) -> Outcome {
    let number = call.number(0)?;
    let sign = if number == 0.0 { 0.0 } else { number.signum() };
    Ok(match call.value(0) {
        Value::Double(_) => sign.into(),
        Value::Uint(_) => Value::Uint(sign as u64),
        Value::Decimal(_) => Decimal::from(sign as i64).into(),
        _ => Value::Int(sign as i64),
    })
}

fn to_whole(call: &Call<'_>, on_double: fn(f64) -> f64, rounding: Rounding) -> Outcome {
    match call.value(0) {
        Value::Double(number) => Ok(on_double(*number).into()),
        Value::Decimal(number) => number.rounded(0, rounding).map(Value::Decimal),
        whole => call.number(0).map(|_| whole.clone()),
    }
}

/// Takes several values, or one list of them.
fn pick(call: &mut Call<'_>, wanted: Ordering) -> Outcome {
    match call.arguments {
        [only] if only.type_of() == Type::List => extreme(call.list(0)?.iter(), wanted, call.budget),
        arguments => extreme(arguments.iter().map(|argument| &**argument), wanted, call.budget),
    }
}

fn bits(call: &Call<'_>, at: usize) -> Result<u64, EvalError> {
    if let Value::Uint(bits) = call.value(at) { Ok(*bits) } else { call.int(at).map(i64::cast_unsigned) }
}

fn like_first(call: &Call<'_>, bits: u64) -> Value {
    if matches!(call.value(0), Value::Uint(_)) { Value::Uint(bits) } else { bits.cast_signed().into() }
}

/// Shifts fill with zeros in both directions.
fn shift(call: &Call<'_>, shift: fn(u64, u32) -> u64) -> Outcome {
    let by = u32::try_from(call.int(1)?.min(64)).map_err(|_| EvalError::new("the shift is negative"))?;
    Ok(like_first(call, shift(bits(call, 0)?, by)))
}
