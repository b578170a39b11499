//! Values as text.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::marks::{Kind, Mark, without_marks};
use crate::value::{Span, Written};
use crate::{EvalError, Map, Note, Value};

/// How deeply lists and maps may nest in a record, read or written.
pub const MAX_VALUE_DEPTH: usize = 128;

/// The most that one value may take when written. Values share their parts, so a small one can
/// stand for an enormous text.
pub const MAX_TEXT_BYTES: usize = 64 << 20;

/// How much of what a value was read from shows in its text. What an expression has built is always compact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Whatever no expression has computed keeps its bytes.
    Kept,
    /// The same, with the marks by which Weir reads each type back.
    Marked,
    /// Only numbers keep their spelling.
    Compact,
    /// Nothing does, but fields keep their order, and no digit is lost.
    Key,
    /// Equal values give equal bytes: fields are sorted, and numbers have no zeros to spare.
    Canonical,
}

/// Appends JSON. Bytes become base64 text, and times and durations ms.
pub fn write_json(value: &Value, style: Style, out: &mut Vec<u8>) -> Result<(), EvalError> {
    let start = out.len();
    JsonWriter { out, end: start.saturating_add(MAX_TEXT_BYTES), style }.value(value, 0)?;
    // A part that was copied from a store may have marks.
    if style == Style::Kept
        && let Cow::Owned(plain) = without_marks(&out[start..])
    {
        out.splice(start.., plain);
    }
    Ok(())
}

/// Appends a string or UTF-8 bytes as they are, and anything else as JSON.
pub fn write_text(value: &Value, style: Style, out: &mut Vec<u8>) -> Result<(), EvalError> {
    let text = match value.plain() {
        Value::String(text) => text.as_str(),
        Value::Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|_| EvalError::new("the bytes are not UTF-8; use base64.encode()"))?,
        Value::Double(number) if number.is_nan() => "NaN",
        Value::Double(f64::INFINITY) => "Infinity",
        Value::Double(f64::NEG_INFINITY) => "-Infinity",
        unquoted @ (Value::Decimal(_) | Value::Huge(_)) => return write_json(unquoted, style, out),
        _ => return write_json(value, style, out),
    };
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// How many bytes come before a quote, a backslash or a control character. Tests eight at a time.
#[inline(always)]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is below `limit`, and of no byte before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks::<8>();
    for (nth, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let stops = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if stops != 0 {
            return nth * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

struct JsonWriter<'a> {
    out: &'a mut Vec<u8>,
    end: usize,
    style: Style,
}

impl JsonWriter<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), EvalError> {
        if self.out.len() > self.end {
            return Err(EvalError::new(format!("the value takes more than {} MiB", MAX_TEXT_BYTES >> 20)));
        }
        match value {
            Value::Null => self.scalar(&()),
            Value::Bool(flag) => self.scalar(flag),
            Value::Int(number) => self.scalar(number),
            Value::Uint(number) => self.scalar(number).map(|()| self.mark(Kind::Uint, 0)),
            Value::Double(number) if !number.is_finite() => {
                Err(EvalError::new("JSON cannot hold NaN or an infinity; check for a division by zero"))
            }
            Value::Double(_) | Value::Decimal(_) if self.style == Style::Canonical => {
                self.canonical_number(value)
            }
            Value::Double(number) => self.scalar(number),
            Value::Decimal(number) => self.raw(&number.to_string()).map(|()| self.mark(Kind::Decimal, 0)),
            Value::Huge(digits) => self.raw(digits),
            Value::Timestamp(_) => self.millis(value, Kind::Timestamp),
            Value::Duration(_) => self.millis(value, Kind::Duration),
            Value::String(text) => self.string(text),
            Value::Bytes(bytes) => self.scalar(&STANDARD.encode(bytes)).map(|()| self.mark(Kind::Bytes, 0)),
            Value::List(_) | Value::Map(_) if depth >= MAX_VALUE_DEPTH => {
                Err(EvalError::new(format!("the value nests more than {MAX_VALUE_DEPTH} levels deep")))
            }
            Value::List(items) => {
                self.enclosed(*b"[]", items.iter(), |writer, item| writer.value(item, depth + 1))
            }
            Value::Map(map) => self.map(map, depth),
            Value::Pairs(_) => Err(EvalError::key_is_no_string()),
            Value::Noted(noted) => match (&noted.note, &noted.value) {
                (Note::Json(span), _) if self.may_copy(span, depth) => self.raw(span.text()),
                (Note::Json(span), Value::Double(_)) => self.spelled_number(span.text(), value),
                (Note::Quoted, Value::Decimal(number)) if self.style != Style::Canonical => {
                    self.string(&number.to_string()).map(|()| self.mark(Kind::Decimal, 0))
                }
                (Note::Quoted, Value::Huge(digits)) if self.style != Style::Canonical => {
                    self.string(digits).map(|()| self.mark(Kind::Decimal, 0))
                }
                (Note::Branch(id), inner) => self.value(inner, depth).map(|()| self.mark(Kind::Branch, *id)),
                (_, inner) => self.value(inner, depth),
            },
        }
    }

    #[inline]
    fn may_copy(&self, span: &Span, depth: usize) -> bool {
        matches!(self.style, Style::Kept | Style::Marked)
            && depth + usize::from(span.depth) <= MAX_VALUE_DEPTH
    }

    fn map(&mut self, map: &Map, depth: usize) -> Result<(), EvalError> {
        let field = |writer: &mut Self, (key, value): (&crate::Str, &Value)| {
            writer.string(key)?;
            writer.out.push(b':');
            writer.value(value, depth + 1)
        };
        match map.source().filter(|(object, _)| self.may_copy(object, depth)) {
            Some((object, true)) => self.raw(object.text()),
            Some(_) => self.enclosed(*b"{}", map.written(), |writer, written| match written {
                Written::Built(key, value) => field(writer, (key, value)),
                Written::Spelled { name, value } => {
                    writer.out.extend_from_slice(name);
                    writer.out.push(b':');
                    writer.out.extend_from_slice(value);
                    Ok(())
                }
            }),
            None if self.style == Style::Canonical => {
                let mut fields: Vec<_> = map.iter().collect();
                fields.sort_unstable_by_key(|(key, _)| *key);
                self.enclosed(*b"{}", fields.into_iter(), field)
            }
            None => self.enclosed(*b"{}", map.iter(), field),
        }
    }

    fn spelled_number(&mut self, digits: &str, value: &Value) -> Result<(), EvalError> {
        let fits_double = || value.as_decimal() == value.plain().as_decimal();
        match self.style {
            Style::Canonical => self.canonical_number(value),
            Style::Key if fits_double() => self.value(value.plain(), 0),
            _ => self.raw(digits),
        }
    }

    fn canonical_number(&mut self, value: &Value) -> Result<(), EvalError> {
        match value.as_decimal() {
            Some(number) => self.raw(&number.normalized().to_string()),
            None => self.scalar(&value.approximate()),
        }
    }

    fn millis(&mut self, value: &Value, kind: Kind) -> Result<(), EvalError> {
        self.scalar(&value.as_whole_number()).map(|()| self.mark(kind, value.spare_nanos().cast_unsigned()))
    }

    fn mark(&mut self, kind: Kind, number: u32) {
        if self.style == Style::Marked {
            Mark(kind, number).write(self.out);
        }
    }

    #[inline]
    fn raw(&mut self, json: &str) -> Result<(), EvalError> {
        self.out.extend_from_slice(json.as_bytes());
        Ok(())
    }

    fn enclosed<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result<(), EvalError>,
    ) -> Result<(), EvalError> {
        self.out.push(open);
        for (at, item) in items.enumerate() {
            if at > 0 {
                self.out.push(b',');
            }
            write(self, item)?;
        }
        self.out.push(close);
        Ok(())
    }

    /// Most text needs no escape, and is copied whole.
    fn string(&mut self, text: &str) -> Result<(), EvalError> {
        if plain_run(text.as_bytes()) < text.len() {
            return self.scalar(text);
        }
        self.out.push(b'"');
        self.out.extend_from_slice(text.as_bytes());
        self.out.push(b'"');
        Ok(())
    }

    fn scalar(&mut self, scalar: &(impl serde::Serialize + ?Sized)) -> Result<(), EvalError> {
        serde_json::to_writer(&mut *self.out, scalar).map_err(|error| EvalError::new(error.to_string()))
    }
}
