//! Hands each call to its format's module. No match here has a catch-all arm, so the compiler lists what a
//! new format has to decide.

use std::borrow::Cow;
use std::sync::Arc;

use weir_crds::pipeline::{Format, SubjectStrategy};
use weir_expr::{Style, Usage, Value, write_json};

use crate::primitive::Primitive;
use crate::{FormatError, Header, Part, SchemaRegistry, avro, json};

/// Reads and writes the keys, or the values, of one topic.
#[derive(Clone, Debug)]
pub struct Codec {
    format: Format,
    pub(crate) kind: Kind,
    /// Of what it writes as JSON or as text.
    style: Style,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Primitive(Primitive),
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
            Format::String => Kind::Primitive(Primitive::String),
            Format::Long => Kind::Primitive(Primitive::Long),
            Format::Int => Kind::Primitive(Primitive::Int),
            Format::Double => Kind::Primitive(Primitive::Double),
            Format::Bytes => Kind::Primitive(Primitive::Bytes),
            Format::Json => Kind::Json,
            Format::Avro => Kind::Avro(Arc::new(avro::Codec::new(topic, part, registry)?)),
        };
        Ok(Self { format, kind, style: if part == Part::Key { Style::Key } else { Style::Kept } })
    }

    /// For the values of a store or a repartition, which must come back with their types.
    pub fn marking(self) -> Self {
        match self.kind {
            Kind::Json => Self { style: Style::Marked, ..self },
            Kind::Primitive(_) | Kind::Avro(_) => self,
        }
    }

    #[inline]
    pub fn is_marking(&self) -> bool {
        self.style == Style::Marked
    }

    /// Writes equal values alike, as JSON or as text.
    pub fn canonical(self) -> Self {
        Self { style: Style::Canonical, ..self }
    }

    /// The format's own codec, if it has schemas.
    #[inline]
    fn schema_codec(&self) -> Option<&avro::Codec> {
        match &self.kind {
            Kind::Avro(codec) => Some(codec),
            Kind::Primitive(_) | Kind::Json => None,
        }
    }

    /// Writes Avro with this schema, which it registers if need be, instead of the subject's latest.
    pub fn with_schema(self, schema: Option<&str>, strategy: SubjectStrategy) -> Result<Self, FormatError> {
        let (Some(codec), Some(schema)) = (self.schema_codec(), schema) else { return Ok(self) };
        Ok(Self { kind: Kind::Avro(Arc::new(codec.with_schema(schema, strategy)?)), ..self })
    }

    /// Reads Avro as this schema, whatever it was written with.
    pub fn with_reader(self, schema: Option<&str>) -> Result<Self, FormatError> {
        let (Some(codec), Some(schema)) = (self.schema_codec(), schema) else { return Ok(self) };
        Ok(Self { kind: Kind::Avro(Arc::new(codec.with_reader(schema)?)), ..self })
    }

    /// Whether a header of this name can hold the schema id of what it reads.
    pub fn reads_id_from(&self, header: &[u8]) -> bool {
        self.schema_codec().is_some_and(|codec| codec.reads_id_from(header))
    }

    /// If a header has the schema id: the bytes with that id in front, as everything else here takes them.
    pub fn framed(
        &self,
        bytes: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Result<Option<Vec<u8>>, FormatError> {
        let (Some(codec), Some(bytes)) = (self.schema_codec(), bytes) else { return Ok(None) };
        codec.framed(bytes, headers)
    }

    /// Whether equal values can have different bytes.
    pub fn has_spellings(&self) -> bool {
        match self.kind {
            Kind::Json | Kind::Avro(_) => true,
            Kind::Primitive(_) => false,
        }
    }

    /// Bytes that are the same for all keys of one value: JSON, unless the format has one spelling anyway.
    pub fn identity<'a>(&self, key: &'a [u8]) -> Result<Cow<'a, [u8]>, FormatError> {
        let value = match &self.kind {
            Kind::Json => self.decode(Some(key))?,
            Kind::Avro(codec) => codec.decode_key(key)?,
            Kind::Primitive(_) => return Ok(key.into()),
        };
        let mut identity = Vec::with_capacity(key.len());
        write_json(&value, Style::Canonical, &mut identity)?;
        Ok(identity.into())
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn decode(&self, bytes: Option<&[u8]>) -> Result<Value, FormatError> {
        let mut value = Value::Null;
        self.decode_into(bytes, &Usage::Whole, &mut value).map(|()| value)
    }

    /// Whether `bytes` are in this format as far as they were read, and only too much for Weir.
    pub fn exceeds_limits(&self, bytes: &[u8]) -> bool {
        match self.kind {
            Kind::Json => json::is_too_deep(bytes),
            Kind::Primitive(_) | Kind::Avro(_) => false,
        }
    }

    /// Checks all of `bytes`, but builds only what `usage` asks for, in `into`'s allocation if it can.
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
        match &self.kind {
            Kind::Primitive(primitive) => primitive.decode(bytes, usage, into),
            Kind::Json => json::decode(bytes, usage, into),
            Kind::Avro(codec) => codec.decode(bytes, usage, into),
        }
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
        match &self.kind {
            Kind::Primitive(primitive) => primitive.encode(value, self.style, out),
            Kind::Json => Ok(write_json(value, self.style, out)?),
            Kind::Avro(codec) => codec.encode(value, out),
        }
    }
}
