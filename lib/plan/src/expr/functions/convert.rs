//! Conversions between types, and encodings.

use std::num::{IntErrorKind, ParseIntError};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::{Call, Function, Outcome, function, type_preserving};
use crate::expr::budget::Budget;
use crate::expr::value::truncate;
use crate::expr::{EvalError, Str, Type, Value, write_json, write_text};

pub(super) static FUNCTIONS: &[Function] = &[
    function("int", 1..=1, Type::Int, int),
    function("double", 1..=1, Type::Double, double),
    function("string", 1..=1, Type::String, |call| Ok(to_text(call.value(0), call.budget)?.into())),
    function("bytes", 1..=1, Type::Bytes, |call| Ok(bytes(call)?.into())),
    function("bool", 1..=1, Type::Bool, boolean),
    function("type", 1..=1, Type::String, |call| Ok(call.value(0).type_of().name().into())),
    type_preserving("dyn", 1..=1, |call| Ok(call.value(0).clone())),
    function("base64.encode", 1..=1, Type::String, |call| Ok(STANDARD.encode(bytes(call)?).into())),
    function("base64.decode", 1..=1, Type::Bytes, base64_decode),
    function("json.encode", 1..=1, Type::String, |call| {
        Ok(written(call.value(0), call.budget, write_json)?.into())
    }),
];

fn int(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::Int(number) => Ok(*number),
        Value::Double(number) => {
            truncate(*number).ok_or_else(|| EvalError::new("the number does not fit in 64 bits"))
        }
        Value::String(_) => call.text(0)?.parse().map_err(|error: ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => EvalError::overflow(),
            _ => EvalError::new("the text is not a whole number"),
        }),
        other => Err(EvalError::expected("a number or a string", other)),
    }
    .map(Value::Int)
}

fn double(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::String(_) => call.text(0)?.parse().map_err(|_| EvalError::new("the text is not a number")),
        _ => call.number(0),
    }
    .map(Value::Double)
}

fn boolean(call: &mut Call<'_>) -> Outcome {
    if let Value::Bool(flag) = call.value(0) {
        return Ok((*flag).into());
    }
    match call.text(0)? {
        "true" | "True" | "TRUE" | "t" | "1" => Ok(true.into()),
        "false" | "False" | "FALSE" | "f" | "0" => Ok(false.into()),
        _ => Err(EvalError::new("the text is neither true nor false")),
    }
}

fn bytes<'a>(call: &mut Call<'a>) -> Result<&'a [u8], EvalError> {
    match call.value(0) {
        Value::Bytes(bytes) => call.budget.charge_bytes(bytes.len()).map(|()| &**bytes),
        _ => call.text(0).map(str::as_bytes),
    }
}

fn base64_decode(call: &mut Call<'_>) -> Outcome {
    let decoded = STANDARD_NO_PAD.decode(call.text(0)?.trim_end_matches('='));
    Ok(Value::Bytes(decoded.map_err(|_| EvalError::new("the text is not base64"))?.into()))
}

pub(super) fn to_text(value: &Value, budget: &mut Budget) -> Result<Str, EvalError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Int(number) => Ok(itoa::Buffer::new().format(*number).into()),
        _ => written(value, budget, write_text),
    }
}

/// The size is known only afterwards, but the writer has a limit of its own.
fn written(
    value: &Value,
    budget: &mut Budget,
    write: fn(&Value, &mut Vec<u8>) -> Result<(), EvalError>,
) -> Result<Str, EvalError> {
    let mut out = Vec::new();
    let result = write(value, &mut out);
    budget.charge(out.len() / 4)?;
    result.map(|()| String::from_utf8_lossy(&out).into())
}
