//! Values. Maps and notes hold values in turn, so they are parts of this module.

mod map;
mod note;
mod types;

use std::sync::Arc;

pub use map::Map;
pub(crate) use map::{Member, Source, Written};
pub(crate) use note::Span;
pub use note::{Note, Noted};
pub use types::Type;

use crate::{Decimal, ErrorKind, EvalError, Nanos};

/// Text that needs no allocation up to 23 bytes, and is shared beyond that.
pub type Str = smol_str::SmolStr;

/// What formats decode to and expressions work on. Cloning never copies contents.
///
/// Match on [`Value::plain`], unless the value is only passed on.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Decimal(Decimal),
    /// A JSON number that no other type holds. It can be passed on, and little else.
    Huge(Arc<str>),
    /// Since the epoch.
    Timestamp(Nanos),
    Duration(Nanos),
    String(Str),
    Bytes(Arc<[u8]>),
    List(Arc<Vec<Value>>),
    Map(Arc<Map>),
    /// A map whose keys are not all strings. No format can hold one.
    Pairs(Arc<Vec<(Value, Value)>>),
    Noted(Arc<Noted>),
}

/// A type is its name.
impl From<Type> for Value {
    fn from(named: Type) -> Self {
        Self::from(named.name()).noted(Note::Names(named))
    }
}

impl Value {
    /// The value without its notes. It is never `Noted`.
    #[inline]
    pub fn plain(&self) -> &Self {
        let mut value = self;
        while let Self::Noted(noted) = value {
            value = &noted.value;
        }
        value
    }

    /// A null takes no note.
    pub fn noted(self, note: Note) -> Self {
        if self.is_null() { self } else { Self::Noted(Arc::new(Noted { value: self, note })) }
    }

    /// The outermost first.
    pub fn notes(&self) -> impl Iterator<Item = &Note> {
        fn noted(value: &Value) -> Option<&Noted> {
            if let Value::Noted(noted) = value { Some(noted) } else { None }
        }
        std::iter::successors(noted(self), |outer| noted(&outer.value)).map(|noted| &noted.note)
    }

    /// The union branch that it was read from, or that an expression has named.
    pub fn branch(&self) -> Option<u32> {
        self.notes().find_map(|note| if let Note::Branch(branch) = note { Some(*branch) } else { None })
    }

    /// A number as JSON spelled it.
    pub fn digits(&self) -> Option<&str> {
        let is_number = matches!(self.plain(), Self::Int(_) | Self::Double(_));
        self.notes().find_map(|note| match note {
            Note::Json(span) if is_number => Some(span.text()),
            _ => None,
        })
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self.plain() { Some(text) } else { None }
    }

    #[inline]
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self.plain() { Some(map) } else { None }
    }

    /// A number that is exactly an int. A time or a duration gives its whole ms.
    pub fn as_whole_number(&self) -> Option<i64> {
        match *self.plain() {
            Self::Int(number) => Some(number),
            Self::Uint(number) => number.try_into().ok(),
            // Beyond 53 bits, JSON's own digits say more than the double.
            Self::Double(_) if self.digits().is_some() => self.as_decimal()?.to_int(),
            Self::Double(number) if number.fract() == 0.0 => truncate(number),
            Self::Decimal(number) => number.to_int(),
            Self::Timestamp(time) => Some(time.floor_millis()),
            Self::Duration(length) => Some(length.whole_millis()),
            _ => None,
        }
    }

    /// Of a time or a duration: what its whole ms leave out.
    pub(crate) fn spare_nanos(&self) -> i32 {
        match (self.plain(), self.as_whole_number()) {
            (Self::Timestamp(own) | Self::Duration(own), Some(millis)) => {
                (own.get() - Nanos::of_millis(millis)) as i32
            }
            _ => 0,
        }
    }

    /// A number, with the digits that JSON gave it, or else the fewest that tell a double from its neighbours.
    pub fn as_decimal(&self) -> Option<Decimal> {
        match *self.plain() {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            Self::Decimal(number) => Some(number),
            Self::Double(number) => match self.digits() {
                Some(digits) => digits.parse().ok(),
                None => format!("{number:?}").parse().ok(),
            },
            _ => None,
        }
    }

    /// The double that is nearest to a number. A time or a duration gives its whole ms.
    pub fn approximate(&self) -> Option<f64> {
        match *self.plain() {
            Self::Double(number) => Some(number),
            Self::Uint(number) => Some(number as f64),
            Self::Decimal(number) => Some(number.to_double()),
            Self::Int(_) | Self::Timestamp(_) | Self::Duration(_) => Some(self.as_whole_number()? as f64),
            _ => None,
        }
    }

    /// For a format that holds a double. It takes no exact number that it would change.
    pub fn as_double(&self) -> Result<f64, EvalError> {
        let double = self.approximate().ok_or_else(|| EvalError::expected("a number", self))?;
        match self.plain() {
            Self::Double(_) => Ok(double),
            Self::Decimal(_) => {
                Err(EvalError::new("a double would round a decimal; if that will do, use double()"))
            }
            _ if self.as_whole_number() == truncate(double) && truncate(double).is_some() => Ok(double),
            _ => Err(EvalError::new("a double would round this int; if that will do, use double()")),
        }
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Uint(_) => Type::Uint,
            Self::Double(_) => Type::Double,
            Self::Decimal(_) => Type::Decimal,
            Self::Huge(_) => Type::Huge,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Duration(_) => Type::Duration,
            Self::String(_) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::List(_) => Type::List,
            Self::Map(_) | Self::Pairs(_) => Type::Map,
            Self::Noted(noted) => match noted.note {
                Note::Is(own) => own,
                Note::Names(_) => Type::Name,
                _ => noted.value.type_of(),
            },
        }
    }

    /// Reads a time given as epoch ms or as RFC 3339 text.
    pub fn epoch_millis(&self) -> Result<i64, EvalError> {
        match self.as_str() {
            Some(text) => crate::calendar::parse_rfc3339(text).map(Nanos::floor_millis),
            None => self
                .as_whole_number()
                .ok_or_else(|| EvalError::expected("a time, as whole epoch ms or RFC 3339 text", self)),
        }
    }
}

impl EvalError {
    #[cold]
    pub(crate) fn expected(wanted: &str, found: &Value) -> Self {
        Self::of(ErrorKind::Type, format!("expected {wanted}, found {}", found.type_of()))
    }
}

/// Of one type, and the same but for their notes. An expression's `==` also compares numbers of different types.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self.plain(), other.plain()) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Uint(a), Self::Uint(b)) => a == b,
            (Self::Double(a), Self::Double(b)) => a == b,
            (Self::Decimal(a), Self::Decimal(b)) => a == b,
            (Self::Timestamp(a), Self::Timestamp(b)) | (Self::Duration(a), Self::Duration(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::Huge(a), Self::Huge(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Pairs(a), Self::Pairs(b)) => a == b,
            _ => false,
        }
    }
}

/// Drops the fraction, unless the result would not fit.
pub(crate) fn truncate(number: f64) -> Option<i64> {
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
    bool => Bool, i64 => Int, f64 => Double, Decimal => Decimal, &str => String, String => String, Str => String,
    &[u8] => Bytes, Vec<Value> => List, Map => Map,
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Self::List(Arc::new(items.into_iter().collect()))
    }
}
