//! A key or a value, as JSON for people to read.

use anyhow::Result;
use serde_json::value::RawValue;
use weir_crds::pipeline::Format;
use weir_expr::{Style, Usage, Value, write_json};
use weir_format::Codec;

pub fn to_json(codec: &Codec, bytes: Option<&[u8]>) -> Result<Box<RawValue>> {
    let json = match bytes {
        // Shown as written, so that every digit stays.
        Some(json) if codec.format() == Format::Json => {
            codec.decode_into(bytes, &Usage::Unused, &mut Value::Null)?;
            compact(str::from_utf8(json)?.trim_start_matches('\u{feff}'))
        }
        _ => {
            let value = codec.decode(bytes)?;
            let value = match value.plain() {
                Value::Double(number) if !number.is_finite() => number.to_string().into(),
                _ => value,
            };
            let mut json = Vec::new();
            write_json(&value, Style::Compact, &mut json)?;
            String::from_utf8(json)?
        }
    };
    Ok(RawValue::from_string(json)?)
}

/// Drops the space between the tokens of valid JSON, so that a key does not depend on how it was typed.
pub fn compact(json: &str) -> String {
    let (mut quoted, mut escaped) = (false, false);
    let keep = |character: &char| {
        let keep = quoted || !character.is_ascii_whitespace();
        quoted ^= *character == '"' && !escaped;
        escaped = *character == '\\' && !escaped;
        keep
    };
    json.chars().filter(keep).collect()
}
