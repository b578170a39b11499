//! Values as text. Equal inputs give equal bytes, so the result can be a record's key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{EvalError, Value};

/// How deeply lists and maps may nest in a record, read or written.
pub const MAX_VALUE_DEPTH: usize = 128;

/// The most that one value may take when written. Values share their parts, so a small one can
/// stand for an enormous text.
pub const MAX_TEXT_BYTES: usize = 64 << 20;

/// Appends compact JSON. Bytes become base64 text.
pub fn write_json(value: &Value, out: &mut Vec<u8>) -> Result<(), EvalError> {
    let end = out.len().saturating_add(MAX_TEXT_BYTES);
    JsonWriter { out, end }.value(value, 0)
}

/// Appends a string or UTF-8 bytes as they are, and anything else as JSON.
pub fn write_text(value: &Value, out: &mut Vec<u8>) -> Result<(), EvalError> {
    let text = match value {
        Value::String(text) => text.as_str(),
        Value::Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|_| EvalError::new("the bytes are not UTF-8; use base64.encode()"))?,
        Value::Double(number) if number.is_nan() => "NaN",
        Value::Double(f64::INFINITY) => "Infinity",
        Value::Double(f64::NEG_INFINITY) => "-Infinity",
        _ => return write_json(value, out),
    };
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

/// How many bytes come before a quote, a backslash or a control character. Tests eight at a time.
#[inline(always)]
pub fn plain_run(bytes: &[u8]) -> usize {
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
            Value::Double(number) if number.is_finite() => self.scalar(number),
            Value::Double(_) => {
                Err(EvalError::new("JSON cannot hold NaN or an infinity; check for a division by zero"))
            }
            Value::String(text) => self.string(text),
            Value::Bytes(bytes) => self.scalar(&STANDARD.encode(bytes)),
            Value::List(_) | Value::Map(_) if depth >= MAX_VALUE_DEPTH => {
                Err(EvalError::new(format!("the value nests more than {MAX_VALUE_DEPTH} levels deep")))
            }
            Value::List(items) => {
                self.enclosed(*b"[]", items.iter(), |writer, item| writer.value(item, depth + 1))
            }
            Value::Map(map) => self.enclosed(*b"{}", map.iter(), |writer, (key, value)| {
                writer.string(key)?;
                writer.out.push(b':');
                writer.value(value, depth + 1)
            }),
        }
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
