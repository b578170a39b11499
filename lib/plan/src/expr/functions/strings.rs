//! Text. Positions count code points, as in CEL.

use smol_str::StrExt;

use super::convert::to_text;
use super::{Call, Function, Outcome, found_at, function, number, out_of_range};
use crate::expr::budget::Budget;
use crate::expr::{EvalError, Type, Value};

const MAX_PRECISION: usize = 100;

pub(super) static FUNCTIONS: &[Function] = &[
    function("contains", 2..=2, Type::Bool, |call| Ok(call.text(0)?.contains(call.text(1)?).into())),
    function("startsWith", 2..=2, Type::Bool, |call| Ok(call.text(0)?.starts_with(call.text(1)?).into())),
    function("endsWith", 2..=2, Type::Bool, |call| Ok(call.text(0)?.ends_with(call.text(1)?).into())),
    function("lowerAscii", 1..=1, Type::String, |call| Ok(call.text(0)?.to_ascii_lowercase_smolstr().into())),
    function("upperAscii", 1..=1, Type::String, |call| Ok(call.text(0)?.to_ascii_uppercase_smolstr().into())),
    function("trim", 1..=1, Type::String, |call| Ok(call.text(0)?.trim().into())),
    function("charAt", 2..=2, Type::String, |call| {
        let rest = from_position(call.text(0)?, call.index(1)?)?;
        Ok(rest[..rest.ceil_char_boundary(1)].into())
    }),
    function("substring", 2..=3, Type::String, substring),
    function("replace", 3..=4, Type::String, replace),
    function("split", 2..=3, Type::List, split),
    function("join", 1..=2, Type::String, join),
    function("format", 2..=2, Type::String, format),
    function("strings.quote", 1..=1, Type::String, |call| {
        Ok(serde_json::Value::from(call.text(0)?).to_string().into())
    }),
];

/// The byte at which a position starts. The end of the text is a position too.
fn byte_at(text: &str, position: usize) -> Result<usize, EvalError> {
    text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(position).ok_or_else(out_of_range)
}

fn from_position(text: &str, position: usize) -> Result<&str, EvalError> {
    Ok(&text[byte_at(text, position)?..])
}

fn substring(call: &mut Call<'_>) -> Outcome {
    let text = call.text(0)?;
    let end = if call.has(2) { byte_at(text, call.index(2)?)? } else { text.len() };
    Ok(from_position(&text[..end], call.index(1)?)?.into())
}

pub(super) fn index_of(call: &mut Call<'_>) -> Outcome {
    let start = if call.has(2) { call.index(2)? } else { 0 };
    let rest = from_position(call.text(0)?, start)?;
    Ok(found_at(rest.find(call.text(1)?).map(|at| start + rest[..at].chars().count())))
}

pub(super) fn last_index_of(call: &mut Call<'_>) -> Outcome {
    let (text, wanted) = (call.text(0)?, call.text(1)?);
    let last_start = if call.has(2) { byte_at(text, call.index(2)?)? } else { text.len() };
    let searched = &text[..text.floor_char_boundary(last_start + wanted.len())];
    Ok(found_at(searched.rfind(wanted).map(|at| text[..at].chars().count())))
}

fn replace(call: &mut Call<'_>) -> Outcome {
    let (text, old, new, limit) = (call.text(0)?, call.text(1)?, call.text(2)?, call.limit(3)?);
    let replacements = text.matches(old).take(limit).count();
    call.budget.charge(replacements)?;
    call.budget.charge_bytes(replacements.saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit).into())
}

fn split(call: &mut Call<'_>) -> Outcome {
    let (text, separator, limit) = (call.text(0)?, call.text(1)?, call.limit(2)?);
    let paid = |part: &str| call.budget.charge(1).map(|()| Value::from(part));
    if !separator.is_empty() {
        return text.splitn(limit, separator).map(paid).collect();
    }
    let characters = text.char_indices().take(limit).enumerate();
    characters
        .map(
            |(nth, (at, character))| {
                if nth + 1 == limit { &text[at..] } else { &text[at..at + character.len_utf8()] }
            },
        )
        .map(paid)
        .collect()
}

fn join(call: &mut Call<'_>) -> Outcome {
    let separator = if call.has(1) { call.text(1)? } else { "" };
    let mut joined = String::new();
    for (at, item) in call.list(0)?.iter().enumerate() {
        let item = item.as_str().ok_or_else(|| EvalError::expected("strings in the list", item))?;
        call.budget.charge_bytes(separator.len() + item.len())?;
        if at > 0 {
            joined.push_str(separator);
        }
        joined.push_str(item);
    }
    Ok(joined.into())
}

fn format(call: &mut Call<'_>) -> Outcome {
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
    let sign = |number: i64| if number < 0 { "-" } else { "" };
    Ok(match (verb, value) {
        (Some('s'), _) | (Some('d'), Value::Int(_) | Value::Double(_)) => to_text(value, budget)?.into(),
        (Some('f'), _) => format!("{:.precision$}", number(value)?),
        (Some('x'), Value::Int(number)) => format!("{}{:x}", sign(*number), number.unsigned_abs()),
        (Some('X'), Value::Int(number)) => format!("{}{:X}", sign(*number), number.unsigned_abs()),
        (Some('o'), Value::Int(number)) => format!("{}{:o}", sign(*number), number.unsigned_abs()),
        (Some('b'), Value::Int(number)) => format!("{}{:b}", sign(*number), number.unsigned_abs()),
        (Some('d' | 'x' | 'X' | 'o' | 'b'), _) => return Err(EvalError::expected("an int", value)),
        _ => return Err(EvalError::new("the clauses are %s, %d, %f, %x, %X, %o, %b and %%")),
    })
}
