//! Conversions between types, and encodings.

use std::num::{IntErrorKind, ParseIntError};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::{Call, Function, Outcome, function, type_preserving};
use crate::budget::Budget;
use crate::{Decimal, EvalError, Note, Str, Style, Type, Usage, Value, read_json, write_json, write_text};

pub(super) static FUNCTIONS: &[Function] = &[
    function("int", 1..=1, Type::Int, int),
    function("double", 1..=1, Type::Double, double),
    function("string", 1..=1, Type::String, |call| Ok(to_text(call.kept(0), call.budget)?.into())),
    function("bytes", 1..=1, Type::Bytes, |call| Ok(call.bytes(0)?.into())),
    function("bool", 1..=1, Type::Bool, boolean),
    function("type", 1..=1, Type::Name, |call| Ok(call.kept(0).type_of().into())),
    type_preserving("dyn", 1..=1, |call| Ok(call.kept(0).clone())),
    function("base64.encode", 1..=1, Type::String, |call| Ok(STANDARD.encode(call.bytes(0)?).into())),
    function("base64.decode", 1..=1, Type::Bytes, base64_decode),
    function("json.encode", 1..=1, Type::String, |call| {
        let value = call.kept(0);
        Ok(written(call.budget, |out| write_json(value, Style::Compact, out))?.into())
    }),
];

pub(super) static OF_VALUES: &[Function] = &[
    function("uint", 1..=1, Type::Uint, |call| {
        whole(call)?
            .try_into()
            .map(Value::Uint)
            .map_err(|_| EvalError::new("the number does not fit in a uint"))
    }),
    function("json.decode", 1..=1, Type::Any, json_decode),
    function("avro.branch", 2..=2, Type::Any, |call| {
        let name = call.text(0)?;
        Ok(call.kept(1).clone().noted(Note::Chosen(name.into())).noted(Note::Branch(Note::branch_id(name))))
    }),
];

fn int(call: &mut Call<'_>) -> Outcome {
    whole(call)?.try_into().map(Value::Int).map_err(|_| does_not_fit())
}

fn does_not_fit() -> EvalError {
    EvalError::new("the number does not fit in 64 bits")
}

/// Drops the fraction.
fn whole(call: &mut Call<'_>) -> Result<i128, EvalError> {
    /// Up to here a double holds every whole number.
    const EXACT: f64 = (1_u64 << 53) as f64;
    let truncated = |number: Decimal| number.unscaled() / 10_i128.pow(number.scale());
    match call.value(0) {
        Value::Uint(number) => Ok((*number).into()),
        Value::Double(number) if number.abs() >= EXACT && call.kept(0).digits().is_some() => {
            call.kept(0).as_decimal().map(truncated).ok_or_else(does_not_fit)
        }
        // As in CEL, the least int is left out, since smaller numbers round to it.
        Value::Double(number) if *number > i64::MIN as f64 => Ok(*number as i128),
        Value::Double(_) | Value::Huge(_) => Err(does_not_fit()),
        Value::Decimal(number) => Ok(truncated(*number)),
        Value::String(_) => call.text(0)?.parse().map_err(|error: ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => does_not_fit(),
            _ => EvalError::new("the text is not a whole number"),
        }),
        other => other
            .as_whole_number()
            .map(i128::from)
            .ok_or_else(|| EvalError::expected("a number or a string", other)),
    }
}

fn json_decode(call: &mut Call<'_>) -> Outcome {
    let text = str::from_utf8(call.bytes(0)?).map_err(|_| EvalError::new("the bytes are not UTF-8"))?;
    call.budget.charge(text.len() / 2)?;
    let mut value = Value::Null;
    read_json(text, &Usage::Whole, &mut value)
        .map_err(|error| EvalError::new(format!("invalid JSON: {error}")))?;
    Ok(value)
}

fn double(call: &mut Call<'_>) -> Outcome {
    match call.value(0) {
        Value::String(_) => call.text(0)?.parse().map_err(|_| EvalError::new("the text is not a number")),
        Value::Huge(digits) => digits.parse().map_err(|_| does_not_fit()),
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

fn base64_decode(call: &mut Call<'_>) -> Outcome {
    let decoded = STANDARD_NO_PAD.decode(call.text(0)?.trim_end_matches('='));
    Ok(Value::Bytes(decoded.map_err(|_| EvalError::new("the text is not base64"))?.into()))
}

pub(super) fn to_text(value: &Value, budget: &mut Budget) -> Result<Str, EvalError> {
    match value.plain() {
        Value::String(text) => Ok(text.clone()),
        Value::Int(number) => Ok(itoa::Buffer::new().format(*number).into()),
        _ => written(budget, |out| write_text(value, Style::Key, out)),
    }
}

/// The size is known only afterwards, but the writer has a limit of its own.
fn written(
    budget: &mut Budget,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), EvalError>,
) -> Result<Str, EvalError> {
    let mut out = Vec::new();
    let result = write(&mut out);
    budget.charge(out.len() / 4)?;
    result.map(|()| String::from_utf8_lossy(&out).into())
}
