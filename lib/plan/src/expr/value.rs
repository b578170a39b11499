use std::fmt;
use std::sync::Arc;

use super::{EvalError, Map};

/// Text that needs no allocation up to 23 bytes, and is shared beyond that.
pub type Str = smol_str::SmolStr;

/// What formats decode to and expressions work on. Cloning never copies contents.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    String(Str),
    Bytes(Arc<[u8]>),
    List(Arc<Vec<Value>>),
    Map(Arc<Map>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Not known before a record arrives.
    Any,
    Null,
    Bool,
    Int,
    Double,
    String,
    Bytes,
    List,
    Map,
}

impl Type {
    /// The type of something that is one or the other. Every type admits null.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::List => "list",
            Self::Map => "map",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Value {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// An int, or a double that is exactly one.
    pub fn as_whole_number(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Double(number) if number.fract() == 0.0 => truncate(number),
            _ => None,
        }
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Double(_) => Type::Double,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
        }
    }

    /// Reads a time given as epoch ms or as RFC 3339 text.
    pub fn epoch_millis(&self) -> Result<i64, EvalError> {
        let Self::String(text) = self else {
            return self
                .as_whole_number()
                .ok_or_else(|| EvalError::expected("a time, as whole epoch ms or RFC 3339 text", self));
        };
        let time: jiff::Timestamp = text.parse().map_err(|_| {
            EvalError::new(
                "the text is not an RFC 3339 time with an offset, such as 2024-05-01T12:00:00Z; \
                 for epoch ms in a string, use int()",
            )
        })?;
        i64::try_from(time.as_nanosecond().div_euclid(1_000_000)).map_err(|_| EvalError::overflow())
    }
}

/// Drops the fraction, unless the result would not fit.
pub(super) fn truncate(number: f64) -> Option<i64> {
    const LIMIT: f64 = -(i64::MIN as f64);
    (-LIMIT..LIMIT).contains(&number).then_some(number as i64)
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i64 => Int, f64 => Double, &str => String, String => String, Str => String,
    &[u8] => Bytes, Vec<Value> => List, Map => Map,
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::List(Arc::new(items.into_iter().collect()))
    }
}
