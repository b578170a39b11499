//! `format`, with the clauses of CEL's string extension.

use bigdecimal::BigDecimal;

use super::convert::to_text;
use super::{Call, Outcome, number};
use crate::budget::Budget;
use crate::{EvalError, MAX_VALUE_DEPTH, Rounding, Type, Value};

const MAX_PRECISION: usize = 100;

pub(super) fn format(call: &mut Call<'_>) -> Outcome {
    let (mut template, mut values) = (call.text(0)?, call.list(1)?.iter());
    let mut out = String::new();
    while let Some((before, clause)) = template.split_once('%') {
        out.push_str(before);
        let (precision, clause) = precision(clause)?;
        let mut rest = clause.chars();
        match rest.next() {
            Some('%') => out.push('%'),
            verb => {
                let value =
                    values.next().ok_or_else(|| EvalError::new("there are more clauses than values"))?;
                let piece = format_one(verb, precision, value, call.budget)?;
                call.budget.charge_bytes(piece.len())?;
                out.push_str(&piece);
            }
        }
        template = rest.as_str();
    }
    out.push_str(template);
    Ok(out.into())
}

/// Splits the `.2` off `.2f`.
fn precision(clause: &str) -> Result<(usize, &str), EvalError> {
    let Some(clause) = clause.strip_prefix('.') else { return Ok((6, clause)) };
    let (digits, rest) = clause.split_at(clause.bytes().take_while(u8::is_ascii_digit).count());
    match digits.parse() {
        Ok(precision) if precision <= MAX_PRECISION => Ok((precision, rest)),
        _ => Err(EvalError::new(format!("a precision is a number up to {MAX_PRECISION}, as in %.2f"))),
    }
}

fn format_one(
    verb: Option<char>,
    precision: usize,
    value: &Value,
    budget: &mut Budget,
) -> Result<String, EvalError> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    Ok(match (verb, value.plain()) {
        (Some('s'), _) => shown(value, 0, budget)?,
        (Some('d'), _) => number(value).and_then(|_| to_text(value, budget))?.into(),
        (Some('e' | 'f'), Value::Double(number)) if !number.is_finite() => to_text(value, budget)?.into(),
        (Some('f'), Value::Double(number)) => format!("{number:.precision$}"),
        // Half to even, as a double is.
        (Some('f'), _) => {
            let exact = value.as_decimal().or_else(|| value.as_whole_number().map(Into::into));
            let exact = BigDecimal::from(exact.ok_or_else(|| EvalError::expected("a number", value))?);
            exact.with_scale_round(precision as i64, Rounding::HalfEven).to_plain_string()
        }
        (Some('e'), _) => {
            let text = format!("{:.precision$e}", number(value)?);
            let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
            format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        (Some('X'), _) => format_one(Some('x'), precision, value, budget)?.to_ascii_uppercase(),
        (Some('x'), Value::String(text)) => budget.charge(text.len()).map(|()| hex(text.as_bytes()))?,
        (Some('x'), Value::Bytes(bytes)) => budget.charge(bytes.len()).map(|()| hex(bytes))?,
        (Some('b'), Value::Bool(flag)) => u8::from(*flag).to_string(),
        (Some(verb @ ('x' | 'o' | 'b')), whole) => {
            let (sign, magnitude) = match (whole, whole.as_whole_number()) {
                (Value::Uint(number), _) => ("", *number),
                (_, Some(number)) if whole.type_of().as_written() == Type::Int => {
                    (if number < 0 { "-" } else { "" }, number.unsigned_abs())
                }
                _ => return Err(EvalError::expected("an int", value)),
            };
            match verb {
                'x' => format!("{sign}{magnitude:x}"),
                'o' => format!("{sign}{magnitude:o}"),
                _ => format!("{sign}{magnitude:b}"),
            }
        }
        _ => return Err(EvalError::new("the clauses are %s, %d, %f, %e, %x, %X, %o, %b and %%")),
    })
}

/// For `%s`. Unlike JSON it has no quotes, and sorts a map.
fn shown(value: &Value, depth: usize, budget: &mut Budget) -> Result<String, EvalError> {
    if depth > MAX_VALUE_DEPTH {
        return Err(EvalError::new(format!("the value nests more than {MAX_VALUE_DEPTH} levels deep")));
    }
    let mut inner = |value: &Value| {
        let text = shown(value, depth + 1, budget)?;
        budget.charge(1 + text.len() / 4).map(|()| text)
    };
    let entries: Result<Vec<_>, EvalError> = match value.plain() {
        Value::List(items) => {
            return Ok(format!("[{}]", items.iter().map(inner).collect::<Result<Vec<_>, _>>()?.join(", ")));
        }
        Value::Map(map) => {
            map.iter().map(|(key, value)| Ok((inner(&key.clone().into())?, inner(value)?))).collect()
        }
        Value::Pairs(pairs) => pairs.iter().map(|(key, value)| Ok((inner(key)?, inner(value)?))).collect(),
        _ => return Ok(to_text(value, budget)?.into()),
    };
    let mut entries = entries?;
    entries.sort();
    Ok(format!(
        "{{{}}}",
        Vec::from_iter(entries.iter().map(|(key, value)| format!("{key}: {value}"))).join(", ")
    ))
}
