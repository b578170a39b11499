//! JSON as a record's format. Its reader and writer are in `weir-expr`, whose functions use them too.

use weir_expr::{JsonError, Usage, Value, read_json};

use crate::primitive::utf8;
use crate::{Cause, FormatError};

pub(crate) fn is_too_deep(bytes: &[u8]) -> bool {
    let read = |text| read_json(text, &Usage::Unused, &mut Value::Null);
    str::from_utf8(bytes).map(read) == Ok(Err(JsonError::TooDeep))
}

#[inline]
pub(crate) fn decode(bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
    let text = utf8(bytes).map_err(|error| invalid(bytes, &error))?;
    read_json(text, usage, into).map_err(|error| invalid(bytes, &error))
}

#[cold]
fn invalid(bytes: &[u8], cause: &dyn std::fmt::Display) -> FormatError {
    FormatError::Invalid(match bytes {
        [] => "invalid JSON: it is empty".into(),
        [0, _, _, _, _, ..] => {
            "invalid JSON: it starts with a zero byte, as Avro does; check the format".into()
        }
        _ => Cause::new("invalid JSON: {}", [Cause::public(cause)]),
    })
}
