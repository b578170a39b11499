use std::cmp::Ordering;

use super::collections::extreme;
use super::{Call, Function, Outcome, function, type_preserving};
use crate::expr::{EvalError, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    type_preserving("negate", 1..=1, |call| keep_type(call, i64::checked_neg, |x| -x)),
    type_preserving("math.abs", 1..=1, |call| keep_type(call, i64::checked_abs, f64::abs)),
    type_preserving("math.sign", 1..=1, |call| {
        keep_type(call, |x| Some(x.signum()), |x| if x == 0.0 { 0.0 } else { x.signum() })
    }),
    type_preserving("math.ceil", 1..=1, |call| keep_type(call, Some, f64::ceil)),
    type_preserving("math.floor", 1..=1, |call| keep_type(call, Some, f64::floor)),
    type_preserving("math.round", 1..=1, |call| keep_type(call, Some, f64::round)),
    type_preserving("math.trunc", 1..=1, |call| keep_type(call, Some, f64::trunc)),
    type_preserving("math.greatest", 1..=usize::MAX, |call| pick(call, Ordering::Greater)),
    type_preserving("math.least", 1..=usize::MAX, |call| pick(call, Ordering::Less)),
    function("math.sqrt", 1..=1, Type::Double, |call| Ok(call.number(0)?.sqrt().into())),
    function("math.isNaN", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_nan().into())),
    function("math.isInf", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_infinite().into())),
    function("math.isFinite", 1..=1, Type::Bool, |call| Ok(call.number(0)?.is_finite().into())),
    function("math.bitAnd", 2..=2, Type::Int, |call| Ok((call.int(0)? & call.int(1)?).into())),
    function("math.bitOr", 2..=2, Type::Int, |call| Ok((call.int(0)? | call.int(1)?).into())),
    function("math.bitXor", 2..=2, Type::Int, |call| Ok((call.int(0)? ^ call.int(1)?).into())),
    function("math.bitNot", 1..=1, Type::Int, |call| Ok((!call.int(0)?).into())),
    function("math.bitShiftLeft", 2..=2, Type::Int, |call| shift(call, u64::unbounded_shl)),
    function("math.bitShiftRight", 2..=2, Type::Int, |call| shift(call, u64::unbounded_shr)),
];

fn keep_type(call: &Call<'_>, on_int: fn(i64) -> Option<i64>, on_double: fn(f64) -> f64) -> Outcome {
    match call.value(0) {
        Value::Int(number) => on_int(*number).map(Value::Int).ok_or_else(EvalError::overflow),
        _ => Ok(on_double(call.number(0)?).into()),
    }
}

/// Takes several values, or one list of them.
fn pick(call: &mut Call<'_>, wanted: Ordering) -> Outcome {
    match call.arguments {
        [only] if only.type_of() == Type::List => extreme(call.list(0)?.iter(), wanted, call.budget),
        arguments => extreme(arguments.iter().map(|argument| &**argument), wanted, call.budget),
    }
}

/// Shifts fill with zeros in both directions.
fn shift(call: &Call<'_>, shift: fn(u64, u32) -> u64) -> Outcome {
    let bits = u32::try_from(call.int(1)?.min(64)).map_err(|_| EvalError::new("the shift is negative"))?;
    Ok(shift(call.int(0)?.cast_unsigned(), bits).cast_signed().into())
}
