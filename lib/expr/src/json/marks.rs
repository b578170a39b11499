//! How a value keeps its type in the JSON of a store or a repartition.
//!
//! JSON cannot tell a decimal from a double, bytes from text, or one branch of a union from another, and other readers
//! of these topics must find plain JSON. So the type follows the value as white space, with a tab for 1 and a space for 0:
//! `101`, three bits of kind, one bit that says whether a number follows, and then the 32 bits of that.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Nanos, Note, Value};

const OPENING: &[u8] = b"\t \t";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Decimal,
    Uint,
    Bytes,
    /// Its number is the ns beyond the ms, as is a duration's.
    Timestamp,
    Duration,
    Branch,
}

const KINDS: [Kind; 6] =
    [Kind::Decimal, Kind::Uint, Kind::Bytes, Kind::Timestamp, Kind::Duration, Kind::Branch];

#[derive(Clone, Copy)]
pub(super) struct Mark(pub Kind, pub u32);

impl Mark {
    pub fn write(self, out: &mut Vec<u8>) {
        let Self(kind, number) = self;
        let bits = |bits: u32, count| (0..count).rev().map(move |at: u32| b" \t"[(bits >> at & 1) as usize]);
        out.extend_from_slice(OPENING);
        out.extend(bits((kind as u32) << 1 | u32::from(number != 0), 4));
        out.extend(bits(number, if number == 0 { 0 } else { 32 }));
    }

    /// The one that `text` begins with, and its length.
    #[inline]
    pub fn read(text: &[u8]) -> Option<(Self, usize)> {
        let mut rest = text.strip_prefix(OPENING)?;
        let mut bits = |count| {
            let bit = |byte: &u8| b" \t".iter().position(|own| own == byte);
            rest.split_off(..count)?.iter().try_fold(0, |high, byte| Some(high << 1 | bit(byte)? as u32))
        };
        let head = bits(4)?;
        let mark = Self(*KINDS.get(head as usize >> 1)?, bits(if head & 1 == 1 { 32 } else { 0 })?);
        Some((mark, text.len() - rest.len()))
    }

    /// What `read` stands for. White space that only looks like a mark changes nothing.
    #[cold]
    pub fn apply(self, read: Value) -> Value {
        let Self(kind, number) = self;
        let nanos = || Some(Nanos::of_millis(read.as_whole_number()?) + i128::from(number.cast_signed()));
        let typed = match (kind, read.as_str()) {
            (Kind::Branch, _) => return read.noted(Note::Branch(number)),
            (Kind::Decimal, Some(text)) => {
                let is_number = serde_json::from_str::<serde_json::Number>(text).is_ok();
                let huge = || is_number.then(|| Value::Huge(text.into()));
                text.parse().ok().map(Value::Decimal).or_else(huge).map(|own| own.noted(Note::Quoted))
            }
            (Kind::Decimal, None) => read.as_decimal().map(Value::Decimal),
            (Kind::Uint, _) => {
                read.as_decimal().and_then(|own| own.unscaled_at(0)?.try_into().ok()).map(Value::Uint)
            }
            (Kind::Bytes, text) => {
                text.and_then(|text| STANDARD.decode(text).ok()).map(|own| own.as_slice().into())
            }
            (Kind::Timestamp, _) => nanos().and_then(|nanos| Nanos::time(nanos).ok()).map(Value::Timestamp),
            (Kind::Duration, _) => nanos().and_then(|nanos| Nanos::length(nanos).ok()).map(Value::Duration),
        };
        typed.unwrap_or(read)
    }
}

/// JSON as it leaves Weir. No string holds a bare tab, so this need not know where the strings are.
#[inline]
pub fn without_marks(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut kept, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'\t', json) {
        let follows_value = at > copied && !b" \t\r\n[{:,".contains(&json[at - 1]);
        if let Some((_, length)) =
            (follows_value || (at == copied && at > 0)).then(|| Mark::read(&json[at..])).flatten()
        {
            kept.extend_from_slice(&json[copied..at]);
            copied = at + length;
        }
    }
    if copied == 0 {
        return json.into();
    }
    kept.extend_from_slice(&json[copied..]);
    kept.into()
}
