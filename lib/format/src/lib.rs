//! A record's bytes to values and back. The plain formats match Kafka's serializers byte for byte.

mod avro;
mod cause;
mod spelling;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use weir_crds::pipeline::{Format, SubjectStrategy};
use weir_expr::{self as expr, JsonError, Style, Usage, Value};

pub use avro::{JsonToAvro, MemoryRegistry, RegisteredSchema, SchemaRegistry, shape_of};
pub use cause::{Cause, printable};
pub use spelling::KeySpelling;

/// A name and a value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// Its text quotes no data, since it reaches status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// The record is at fault, and trying again will not help.
    #[error("{0}")]
    Invalid(Cause),
    /// The record may be fine, so it must be tried again and never skipped.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Pending(Pending),
}

/// A schema is being fetched. The work that needs it is kept, and tried again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Pending {
    pub cause: String,
    /// It takes longer than a registry that works would.
    pub is_overdue: bool,
}

impl From<expr::EvalError> for FormatError {
    fn from(error: expr::EvalError) -> Self {
        Self::Invalid(Cause::public(error))
    }
}

impl From<FormatError> for Cause {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Invalid(cause) => cause,
            other => Self::public(other),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

/// Reads and writes the keys, or the values, of one topic.
#[derive(Clone, Debug)]
pub struct Codec {
    kind: Kind,
    /// Of what it writes as JSON or as text.
    style: Style,
}

#[derive(Clone, Debug)]
enum Kind {
    String,
    Long,
    Int,
    Double,
    Bytes,
    Json,
    Avro(Arc<avro::Codec>),
}

impl Codec {
    /// `topic` and `part` name the subject whose schema Avro is written with.
    pub fn new(
        format: Format,
        topic: &str,
        part: Part,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) -> Result<Self, FormatError> {
        let kind = match format {
            Format::String => Kind::String,
            Format::Long => Kind::Long,
            Format::Int => Kind::Int,
            Format::Double => Kind::Double,
            Format::Bytes => Kind::Bytes,
            Format::Json => Kind::Json,
            Format::Avro => Kind::Avro(Arc::new(avro::Codec::new(topic, part, registry)?)),
        };
        Ok(Self { kind, style: if part == Part::Key { Style::Key } else { Style::Kept } })
    }

    /// For the values of a store or a repartition, which must come back with their types.
    pub fn marking(self) -> Self {
        Self { style: if matches!(self.kind, Kind::Json) { Style::Marked } else { self.style }, ..self }
    }

    #[inline]
    pub fn is_marking(&self) -> bool {
        self.style == Style::Marked
    }

    /// Writes equal values alike, as JSON or as text.
    pub fn canonical(self) -> Self {
        Self { style: Style::Canonical, ..self }
    }

    /// Writes Avro with this schema, which it registers if need be, instead of the subject's latest.
    pub fn with_schema(self, schema: Option<&str>, strategy: SubjectStrategy) -> Result<Self, FormatError> {
        let (Kind::Avro(codec), Some(schema)) = (&self.kind, schema) else { return Ok(self) };
        Ok(Self { kind: Kind::Avro(Arc::new(codec.with_schema(schema, strategy)?)), ..self })
    }

    /// Reads Avro as this schema, whatever it was written with.
    pub fn with_reader(self, schema: Option<&str>) -> Result<Self, FormatError> {
        let (Kind::Avro(codec), Some(schema)) = (&self.kind, schema) else { return Ok(self) };
        Ok(Self { kind: Kind::Avro(Arc::new(codec.with_reader(schema)?)), ..self })
    }

    /// Whether a header of this name can hold the schema id of what it reads.
    pub fn reads_id_from(&self, header: &[u8]) -> bool {
        matches!(&self.kind, Kind::Avro(codec) if codec.reads_id_from(header))
    }

    /// If a header has the schema id: the bytes with that id in front, as everything else here takes them.
    pub fn framed(
        &self,
        bytes: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Result<Option<Vec<u8>>, FormatError> {
        let (Kind::Avro(codec), Some(bytes)) = (&self.kind, bytes) else { return Ok(None) };
        codec.framed(bytes, headers)
    }

    /// Whether equal values can have different bytes.
    pub fn has_spellings(&self) -> bool {
        matches!(self.kind, Kind::Json | Kind::Avro(_))
    }

    /// Bytes that are the same for all keys of one value: JSON, unless the format has one spelling anyway.
    pub fn identity<'a>(&self, key: &'a [u8]) -> Result<Cow<'a, [u8]>, FormatError> {
        let value = match &self.kind {
            Kind::Json => self.decode(Some(key))?,
            Kind::Avro(codec) => codec.decode_key(key)?,
            _ => return Ok(key.into()),
        };
        let mut identity = Vec::with_capacity(key.len());
        expr::write_json(&value, Style::Canonical, &mut identity)?;
        Ok(identity.into())
    }

    pub fn format(&self) -> Format {
        match self.kind {
            Kind::String => Format::String,
            Kind::Long => Format::Long,
            Kind::Int => Format::Int,
            Kind::Double => Format::Double,
            Kind::Bytes => Format::Bytes,
            Kind::Json => Format::Json,
            Kind::Avro(_) => Format::Avro,
        }
    }

    pub fn decode(&self, bytes: Option<&[u8]>) -> Result<Value, FormatError> {
        let mut value = Value::Null;
        self.decode_into(bytes, &Usage::Whole, &mut value).map(|()| value)
    }

    /// Whether `bytes` are in this format as far as they were read, and only too much for Weir.
    pub fn exceeds_limits(&self, bytes: &[u8]) -> bool {
        let read = |text| expr::read_json(text, &Usage::Unused, &mut Value::Null);
        matches!(self.kind, Kind::Json) && str::from_utf8(bytes).map(read) == Ok(Err(JsonError::TooDeep))
    }

    /// Checks all of `bytes`, but builds only what `usage` asks for, in `into`'s allocation if it can.
    /// A string that nothing reads is not checked, so binary data passes through the default format.
    #[inline]
    pub fn decode_into(
        &self,
        bytes: Option<&[u8]>,
        usage: &Usage,
        into: &mut Value,
    ) -> Result<(), FormatError> {
        let Some(bytes) = bytes else {
            *into = Value::Null;
            return Ok(());
        };
        *into = match &self.kind {
            Kind::Json => return decode_json(bytes, usage, into),
            Kind::Avro(codec) => return codec.decode(bytes, usage, into),
            Kind::String | Kind::Bytes if !usage.is_used() => Value::Null,
            Kind::String => utf8(bytes)?.into(),
            Kind::Bytes => bytes.into(),
            Kind::Long => i64::from_be_bytes(sized(bytes, "a long")?).into(),
            Kind::Int => i64::from(i32::from_be_bytes(sized(bytes, "an int")?)).into(),
            Kind::Double => f64::from_be_bytes(sized(bytes, "a double")?).into(),
        };
        Ok(())
    }

    /// Appends the value's bytes, or gives `false` for null. After an error `out` is as it was.
    #[inline]
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<bool, FormatError> {
        if value.is_null() {
            return Ok(false);
        }
        let start = out.len();
        self.append(value, out).inspect_err(|_| out.truncate(start)).map(|()| true)
    }

    fn append(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), FormatError> {
        match (&self.kind, value.plain()) {
            (Kind::Json, _) => expr::write_json(value, self.style, out)?,
            (Kind::Avro(codec), _) => codec.encode(value, out)?,
            (Kind::Bytes, Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Kind::String, _) | (Kind::Bytes, Value::String(_)) => expr::write_text(value, self.style, out)?,
            (Kind::Bytes, _) => return Err(unwritable(value, "bytes")),
            (Kind::Long, _) => {
                out.extend(value.as_whole_number().ok_or_else(|| unwritable(value, "long"))?.to_be_bytes());
            }
            (Kind::Int, _) => {
                let number = value.as_whole_number().ok_or_else(|| unwritable(value, "int"))?;
                let number = i32::try_from(number).map_err(|_| {
                    FormatError::Invalid("the number does not fit the 32-bit format int; use long".into())
                })?;
                out.extend(number.to_be_bytes());
            }
            // Java writes every NaN alike.
            (Kind::Double, Value::Double(number)) if number.is_nan() => out.extend(f64::NAN.to_be_bytes()),
            (Kind::Double, Value::Double(number)) => out.extend(number.to_be_bytes()),
            (Kind::Double, number) if number.approximate().is_some() => {
                out.extend(number.as_double()?.to_be_bytes())
            }
            (Kind::Double, _) => return Err(unwritable(value, "double")),
        }
        Ok(())
    }
}

#[inline]
fn decode_json(bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
    let text = utf8(bytes).map_err(|error| invalid_json(bytes, &error))?;
    expr::read_json(text, usage, into).map_err(|error| invalid_json(bytes, &error))
}

#[cold]
fn invalid_json(bytes: &[u8], cause: &dyn std::fmt::Display) -> FormatError {
    FormatError::Invalid(match bytes {
        [] => "invalid JSON: it is empty".into(),
        [0, _, _, _, _, ..] => {
            "invalid JSON: it starts with a zero byte, as Avro does; check the format".into()
        }
        _ => Cause::new("invalid JSON: {}", [Cause::public(cause)]),
    })
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str, FormatError> {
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
