//! Case and normal forms, by Unicode's rules and those of no one language.

use unicode_normalization::UnicodeNormalization;

use super::{Call, Function, Outcome, function};
use crate::{EvalError, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    function("lower", 1..=1, Type::String, |call| Ok(paid(call, 1)?.to_lowercase().into())),
    function("upper", 1..=1, Type::String, |call| Ok(paid(call, 1)?.to_uppercase().into())),
    function("normalize", 1..=2, Type::String, normalize).checking(&[(1, |name| form(name).map(drop))]),
];

/// Beyond ASCII, each character is looked up in tables, and may become several.
fn paid<'a>(call: &mut Call<'a>, cost_of_byte: usize) -> Result<&'a str, EvalError> {
    let text = call.text(0)?;
    call.budget.charge(text.bytes().filter(|byte| !byte.is_ascii()).count() * cost_of_byte).map(|()| text)
}

fn normalize(call: &mut Call<'_>) -> Outcome {
    let text = paid(call, 2)?;
    let normalized = form(if call.has(1) { call.text(1)? } else { "NFC" })?;
    if text.is_ascii() {
        return Ok(call.value(0).clone());
    }
    call.budget.charge(text.len() / 2).map(|()| normalized(text).into())
}

fn form(name: &str) -> Result<fn(&str) -> String, EvalError> {
    Ok(match name {
        "NFC" => |text| text.nfc().collect(),
        "NFD" => |text| text.nfd().collect(),
        "NFKC" => |text| text.nfkc().collect(),
        "NFKD" => |text| text.nfkd().collect(),
        _ => return Err(EvalError::new("the forms are NFC, NFD, NFKC and NFKD")),
    })
}
