//! A strict JSON reader that checks every byte but builds only the fields that are wanted.
//!
//! Most of a filter's time goes here, which is why it is not a serde visitor.

use std::borrow::Cow;
use std::collections::BTreeSet;

use smallvec::SmallVec;
use weir_plan::expr::{MAX_VALUE_DEPTH, Map, Str, Usage, Value, plain_run};

use super::{FormatError, refill, utf8};
use crate::Cause;

pub(super) fn decode(bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
    let text = utf8(bytes).map_err(|error| describe(bytes, &error.to_string()))?;
    let mut reader = Reader { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0 };
    reader.document(usage, into).map_err(|fault| {
        let cause = match fault {
            Fault::Expected(_) if reader.at >= reader.text.len() => "it ends too early".into(),
            Fault::Expected(wanted) => format!("expected {wanted} at byte {}", reader.at),
            Fault::TooDeep => format!("it nests more than {MAX_VALUE_DEPTH} levels deep"),
            Fault::OutOfRange => {
                format!("the number before byte {} does not fit in 64 bits; send it as a string", reader.at)
            }
        };
        describe(bytes, &cause)
    })
}

/// Whether `decode` gives up on it for its depth or a number's size, rather than its syntax.
pub(super) fn exceeds_limits(bytes: &[u8]) -> bool {
    let read = |text| Reader { text, at: 0 }.document(&Usage::Unused, &mut Value::Null);
    matches!(utf8(bytes).map(read), Ok(Err(Fault::TooDeep | Fault::OutOfRange)))
}

#[cold]
fn describe(bytes: &[u8], cause: &str) -> FormatError {
    FormatError::Invalid(match bytes {
        [] => "invalid JSON: it is empty".into(),
        [0, _, _, _, _, ..] => {
            "invalid JSON: it starts with a zero byte, as Avro does; check the format".into()
        }
        _ => Cause::new("invalid JSON: {}", [Cause::public(cause)]),
    })
}

#[derive(Clone, Copy)]
enum Fault {
    Expected(&'static str),
    TooDeep,
    OutOfRange,
}

type Read<T> = Result<T, Fault>;

/// A string as it stands between its quotes, already checked.
#[derive(Clone, Copy)]
struct Quoted {
    start: usize,
    end: usize,
    has_escapes: bool,
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    fn document(&mut self, usage: &Usage, into: &mut Value) -> Read<()> {
        match (usage, self.token()) {
            (Usage::Unused, _) => self.skip(0).map(|()| *into = Value::Null)?,
            (Usage::Fields(wanted), b'{') => refill(into, |map| self.some_fields(wanted, map))?,
            (Usage::Whole, b'{') => refill(into, |map| self.all_fields(map, 0))?,
            _ => *into = self.value(0)?,
        }
        self.token();
        if self.at < self.text.len() { Err(Fault::Expected("the end")) } else { Ok(()) }
    }

    /// Zero at the end, which no rule accepts.
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn token(&mut self) -> u8 {
        loop {
            let byte = self.peek();
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return byte;
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn accept(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    /// Reads from an opening bracket to its `close`.
    #[inline(always)]
    fn sequence(&mut self, close: u8, depth: usize, mut item: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        if depth >= MAX_VALUE_DEPTH {
            return Err(Fault::TooDeep);
        }
        self.at += 1;
        if self.token() != close {
            loop {
                item(self)?;
                if self.token() != b',' {
                    break;
                }
                self.at += 1;
            }
        }
        if self.accept(close) { Ok(()) } else { Err(Fault::Expected("a comma or a closing bracket")) }
    }

    #[inline(always)]
    fn field_name(&mut self) -> Read<Quoted> {
        if self.token() != b'"' {
            return Err(Fault::Expected("a field name in double quotes"));
        }
        let name = self.string()?;
        self.token();
        if self.accept(b':') { Ok(name) } else { Err(Fault::Expected("a colon")) }
    }

    fn some_fields(&mut self, wanted: &BTreeSet<Str>, map: &mut Map) -> Read<()> {
        let wanted: SmallVec<[(&[u8], &Str); 8]> =
            wanted.iter().map(|name| (name.as_bytes(), name)).collect();
        let find = |name: &[u8]| wanted.iter().find(|(bytes, _)| *bytes == name).map(|(_, name)| *name);
        self.sequence(b'}', 0, |reader| {
            let name = reader.field_name()?;
            let found = match name.has_escapes {
                false => find(&reader.text.as_bytes()[name.start..name.end]),
                true => find(reader.contents(name).as_bytes()),
            };
            match found {
                Some(name) => reader.value(1).map(|value| map.insert(name.clone(), value)),
                None => reader.skip(1),
            }
        })
    }

    fn all_fields(&mut self, map: &mut Map, depth: usize) -> Read<()> {
        self.sequence(b'}', depth, |reader| {
            let name = reader.field_name()?;
            reader.value(depth + 1).map(|value| map.insert(Str::new(reader.contents(name)), value))
        })
    }

    fn value(&mut self, depth: usize) -> Read<Value> {
        match self.token() {
            b'"' => self.string().map(|quoted| Str::new(self.contents(quoted)).into()),
            b'{' => {
                let mut map = Map::new();
                self.all_fields(&mut map, depth).map(|()| map.into())
            }
            b'[' => {
                let mut items = Vec::new();
                self.sequence(b']', depth, |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
                Ok(items.into())
            }
            b't' => self.word(b"true").map(|()| true.into()),
            b'f' => self.word(b"false").map(|()| false.into()),
            b'n' => self.word(b"null").map(|()| Value::Null),
            _ => {
                let start = self.at;
                let is_integer = self.number()?;
                to_number(&self.text[start..self.at], is_integer).ok_or(Fault::OutOfRange)
            }
        }
    }

    #[inline(always)]
    fn skip(&mut self, depth: usize) -> Read<()> {
        match self.token() {
            b'"' => self.string().map(drop),
            b'{' => self.skip_object(depth),
            b'[' => self.skip_array(depth),
            b't' => self.word(b"true"),
            b'f' => self.word(b"false"),
            b'n' => self.word(b"null"),
            _ => self.number().map(drop),
        }
    }

    fn skip_object(&mut self, depth: usize) -> Read<()> {
        self.sequence(b'}', depth, |reader| reader.field_name().and_then(|_| reader.skip(depth + 1)))
    }

    fn skip_array(&mut self, depth: usize) -> Read<()> {
        self.sequence(b']', depth, |reader| reader.skip(depth + 1))
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Read<()> {
        if !self.rest().starts_with(word) {
            return Err(Fault::Expected("a value"));
        }
        self.at += word.len();
        Ok(())
    }

    /// Whether the number is an integer.
    #[inline(always)]
    fn number(&mut self) -> Read<bool> {
        self.accept(b'-');
        if !self.accept(b'0') {
            self.digits("a value")?;
        }
        let integer_end = self.at;
        if self.accept(b'.') {
            self.digits("a digit")?;
        }
        if self.accept(b'e') || self.accept(b'E') {
            let _signed = self.accept(b'+') || self.accept(b'-');
            self.digits("a digit")?;
        }
        Ok(self.at == integer_end)
    }

    #[inline(always)]
    fn digits(&mut self, wanted: &'static str) -> Read<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(Fault::Expected(wanted)) } else { Ok(()) }
    }

    #[inline(always)]
    fn string(&mut self) -> Read<Quoted> {
        self.at += 1;
        let (start, mut has_escapes) = (self.at, false);
        loop {
            self.at += plain_run(self.rest());
            if self.accept(b'"') {
                return Ok(Quoted { start, end: self.at - 1, has_escapes });
            }
            self.escape()?;
            has_escapes = true;
        }
    }

    #[cold]
    fn escape(&mut self) -> Read<()> {
        self.at += match self.rest() {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', ..] => return Err(Fault::Expected("a valid escape")),
            _ => return Err(Fault::Expected("an escape in place of the control character")),
        };
        Ok(())
    }

    #[inline]
    fn contents(&self, quoted: Quoted) -> Cow<'a, str> {
        let raw = &self.text[quoted.start..quoted.end];
        if quoted.has_escapes { unescape(raw).into() } else { raw.into() }
    }
}

/// Half a surrogate pair, which JavaScript leaves when it cuts a string, becomes U+FFFD.
fn unescape(mut raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    while let Some(at) = raw.find('\\') {
        text.push_str(&raw[..at]);
        raw = &raw[at..];
        let units = std::iter::from_fn(|| {
            let (digits, rest) = raw.strip_prefix("\\u")?.split_at_checked(4)?;
            raw = rest;
            u16::from_str_radix(digits, 16).ok()
        });
        text.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
        if let [b'\\', escaped, ..] = raw.as_bytes() {
            text.push(match escaped {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                other => char::from(*other),
            });
            raw = &raw[2..];
        }
    }
    text + raw
}

/// An integer beyond 64 bits is taken only if it is how a double prints, so no id loses digits.
fn to_number(text: &str, is_integer: bool) -> Option<Value> {
    if is_integer && let Ok(number) = text.parse() {
        return Some(Value::Int(number));
    }
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    (!is_integer || number.to_string() == text).then_some(Value::Double(number))
}
