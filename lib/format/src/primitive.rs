//! The formats of one plain value. They match Kafka's serializers byte for byte.

use weir_expr::{Style, Usage, Value, write_text};

use crate::{Cause, FormatError};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Primitive {
    String,
    Long,
    Int,
    Double,
    Bytes,
}

impl Primitive {
    /// A string that nothing reads is not checked, so binary data passes through the default format.
    #[inline]
    pub fn decode(self, bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
        *into = match self {
            Self::String | Self::Bytes if !usage.is_used() => Value::Null,
            Self::String => utf8(bytes)?.into(),
            Self::Bytes => bytes.into(),
            Self::Long => i64::from_be_bytes(sized(bytes, "a long")?).into(),
            Self::Int => i64::from(i32::from_be_bytes(sized(bytes, "an int")?)).into(),
            Self::Double => f64::from_be_bytes(sized(bytes, "a double")?).into(),
        };
        Ok(())
    }

    #[inline]
    pub fn encode(self, value: &Value, style: Style, out: &mut Vec<u8>) -> Result<(), FormatError> {
        match (self, value.plain()) {
            (Self::Bytes, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Self::String, _) | (Self::Bytes, Value::String(_)) => write_text(value, style, out)?,
            (Self::Bytes, _) => return Err(unwritable(value, "bytes")),
            (Self::Long, _) => {
                out.extend(value.as_whole_number().ok_or_else(|| unwritable(value, "long"))?.to_be_bytes());
            }
            (Self::Int, _) => {
                let number = value.as_whole_number().ok_or_else(|| unwritable(value, "int"))?;
                let number = i32::try_from(number).map_err(|_| {
                    FormatError::Invalid("the number does not fit the 32-bit format int; use long".into())
                })?;
                out.extend(number.to_be_bytes());
            }
            // Java writes every NaN alike.
            (Self::Double, Value::Double(number)) if number.is_nan() => out.extend(f64::NAN.to_be_bytes()),
            (Self::Double, Value::Double(number)) => out.extend(number.to_be_bytes()),
            (Self::Double, number) if number.approximate().is_some() => {
                out.extend(number.as_double()?.to_be_bytes())
            }
            (Self::Double, _) => return Err(unwritable(value, "double")),
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, FormatError> {
    str::from_utf8(bytes).map_err(|error| {
        FormatError::Invalid(Cause::public(format_args!(
            "the data is not UTF-8 text at byte {}; check the format, or use bytes",
            error.valid_up_to()
        )))
    })
}

fn sized<const N: usize>(bytes: &[u8], what: &str) -> Result<[u8; N], FormatError> {
    bytes.try_into().map_err(|_| {
        FormatError::Invalid(Cause::public(format_args!(
            "{what} has {N} bytes, and this has {}; for a number written as text, use json",
            bytes.len()
        )))
    })
}

#[cold]
fn unwritable(value: &Value, format: &str) -> FormatError {
    FormatError::Invalid(Cause::public(format_args!(
        "cannot write this {} in the format {format}; convert it, or choose another format",
        value.type_of()
    )))
}
