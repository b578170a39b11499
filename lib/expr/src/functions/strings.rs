//! Text. Positions count code points, as in CEL.

use smol_str::StrExt;

use super::format::format;
use super::{Call, Function, Outcome, found_at, function, out_of_range};
use crate::{EvalError, Type, Value};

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
    function("strings.quote", 1..=1, Type::String, quote),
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

fn quote(call: &mut Call<'_>) -> Outcome {
    let mut quoted = String::from('"');
    for character in call.text(0)?.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
            Some(at) => quoted.extend(["\\", &"abfnrtv\\\""[at..=at]]),
            None => quoted.push(character),
        }
    }
    Ok((quoted + "\"").into())
}
