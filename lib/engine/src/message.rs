//! A record on its way between steps. It borrows everything, and keeps the bytes that it came with.

use std::borrow::Cow;

use weir_crds::pipeline::{Format, SubjectStrategy};
use weir_expr::{Usage, Value, without_marks};
use weir_format::Codec;
use weir_plan::WindowSuffix;

use crate::Header;
use crate::fault::Result;
use crate::store::KeyBuf;

static NULL: Value = Value::Null;

#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub key: Datum<'a>,
    pub value: Datum<'a>,
    /// In a table, the row that `value` replaces, if a later step needs it.
    pub old: Datum<'a>,
    pub timestamp: i64,
    pub headers: &'a [Header<'a>],
    pub window: Option<Window>,
}

impl<'a> Message<'a> {
    pub fn new(key: Datum<'a>, value: Datum<'a>, timestamp: i64, headers: &'a [Header<'a>]) -> Self {
        Self { key, value, old: Datum::Null, timestamp, headers, window: None }
    }

    pub fn with_value(&self, value: Datum<'a>) -> Self {
        Self { value, ..*self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub start: i64,
    pub end: i64,
}

impl Window {
    /// The key as Kafka Streams writes it to a topic.
    pub fn key(self, key: &[u8], suffix: WindowSuffix) -> KeyBuf {
        let mut windowed = KeyBuf::from_slice(key);
        if suffix == WindowSuffix::EndAndStart {
            windowed.extend_from_slice(&self.end.to_be_bytes());
        }
        windowed.extend_from_slice(&self.start.to_be_bytes());
        windowed
    }
}

/// A key or a value.
#[derive(Clone, Copy)]
pub(crate) enum Datum<'a> {
    Null,
    Computed(&'a Value),
    /// `value` has only the fields that later steps read.
    Encoded {
        bytes: &'a [u8],
        coder: &'a Coder,
        value: &'a Value,
    },
}

impl<'a> Datum<'a> {
    #[inline]
    pub fn computed(value: &'a Value) -> Self {
        if value.is_null() { Self::Null } else { Self::Computed(value) }
    }

    #[inline]
    pub fn encoded(bytes: Option<&'a [u8]>, coder: &'a Coder, value: &'a Value) -> Self {
        bytes.map_or(Self::Null, |bytes| Self::Encoded { bytes, coder, value })
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn value(self) -> &'a Value {
        match self {
            Self::Null => &NULL,
            Self::Computed(value) | Self::Encoded { value, .. } => value,
        }
    }
}

/// Owns what a `Datum` borrows.
pub(crate) enum OwnedDatum<'a> {
    Kept(Datum<'a>),
    Computed(Value),
    Decoded { bytes: &'a [u8], coder: &'a Coder, value: Value },
}

impl OwnedDatum<'_> {
    pub const NULL: Self = Self::Kept(Datum::Null);

    #[inline]
    pub fn datum(&self) -> Datum<'_> {
        match self {
            Self::Kept(datum) => *datum,
            Self::Computed(value) => Datum::computed(value),
            Self::Decoded { bytes, coder, value } => Datum::Encoded { bytes, coder, value },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Coder {
    pub codec: Codec,
    /// The Avro schema that it must write with, and how that is registered.
    pub schema: Option<(String, Option<SubjectStrategy>)>,
}

impl Coder {
    #[inline]
    pub fn format(&self) -> Format {
        self.codec.format()
    }

    /// The bytes that a datum came with, if they are as this would write them.
    #[inline]
    fn unchanged<'a>(&self, datum: Datum<'a>) -> Option<Cow<'a, [u8]>> {
        let Datum::Encoded { bytes, coder, .. } = datum else { return None };
        (coder.format() == self.format() && (self.schema.is_none() || self.schema == coder.schema))
            .then(|| if self.codec.is_marking() { bytes.into() } else { coder.for_others(bytes) })
    }

    /// What it has read, for a reader outside Weir.
    #[inline]
    pub fn for_others<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.codec.is_marking() { without_marks(bytes) } else { bytes.into() }
    }

    #[inline]
    pub fn encode<'a>(&self, datum: Datum<'a>) -> Result<Option<Cow<'a, [u8]>>> {
        if let Some(bytes) = self.unchanged(datum) {
            return Ok(Some(bytes));
        }
        match datum {
            Datum::Null => Ok(None),
            Datum::Computed(value) => self.encode_value(value),
            Datum::Encoded { bytes, coder, .. } => self.encode_value(&coder.codec.decode(Some(bytes))?),
        }
    }

    fn encode_value(&self, value: &Value) -> Result<Option<Cow<'static, [u8]>>> {
        let mut bytes =
            Vec::with_capacity(if matches!(value, Value::Map(_) | Value::List(_)) { 256 } else { 16 });
        Ok(self.codec.encode(value, &mut bytes)?.then_some(Cow::Owned(bytes)))
    }

    /// Reads what a store holds. Bytes that no step looks at are not parsed.
    #[inline]
    pub fn decode<'a>(&'a self, bytes: Option<&'a [u8]>, usage: &Usage) -> Result<OwnedDatum<'a>> {
        let Some(bytes) = bytes else { return Ok(OwnedDatum::NULL) };
        let mut value = Value::Null;
        if usage.is_used() {
            self.codec.decode_into(Some(bytes), usage, &mut value)?;
        }
        Ok(OwnedDatum::Decoded { bytes, coder: self, value })
    }

    /// A datum that was just stored as `bytes`, in the form that it will have when it is read back. Else a
    /// result could depend on whether its input came from the store.
    pub fn as_stored<'a>(
        &'a self,
        datum: Datum<'a>,
        bytes: Option<&'a [u8]>,
        usage: &Usage,
    ) -> Result<OwnedDatum<'a>> {
        if self.unchanged(datum).is_some() { Ok(OwnedDatum::Kept(datum)) } else { self.decode(bytes, usage) }
    }
}
