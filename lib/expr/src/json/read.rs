//! A strict JSON reader that checks every byte but builds only the fields that are wanted.
//!
//! Most of a filter's time goes here, which is why it is not a serde visitor.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;

use super::marks::Mark;
use super::write::plain_run;
use crate::value::{Member, Source, Span};
use crate::{MAX_VALUE_DEPTH, Map, Note, Str, Usage, Value};

/// It quotes no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("it ends too early")]
    Unfinished,
    #[error("expected {wanted} at byte {at}")]
    Unexpected { wanted: &'static str, at: usize },
    #[error("it nests more than {MAX_VALUE_DEPTH} levels deep")]
    TooDeep,
}

/// Checks all of `text`, but builds only what `usage` asks for, in `into`'s allocation if it can.
#[inline]
pub fn read_json(text: &str, usage: &Usage, into: &mut Value) -> Result<(), JsonError> {
    let mut reader = Reader::new(text.strip_prefix('\u{feff}').unwrap_or(text));
    reader.document(usage, into).map_err(|fault| match fault {
        Fault::Expected(_) if reader.at >= reader.text.len() => JsonError::Unfinished,
        Fault::Expected(wanted) => JsonError::Unexpected { wanted, at: reader.at },
        Fault::TooDeep => JsonError::TooDeep,
    })
}

/// The value that stands at `range` of a text which has been checked.
fn build(within: &Span, range: Range<usize>) -> Value {
    let mut reader =
        Reader { at: range.start, shared: Some(within), ..Reader::new(&within.text()[..range.end]) };
    reader.value(0).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub(super) enum Fault {
    Expected(&'static str),
    TooDeep,
}

pub(super) type Read<T> = Result<T, Fault>;

/// A string as it stands between its quotes, already checked.
#[derive(Clone, Copy)]
pub(super) struct Quoted {
    pub start: usize,
    pub end: usize,
    has_escapes: bool,
}

pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub at: usize,
    /// Holds `text`, so that parts of it can be kept with no copy.
    shared: Option<&'a Span>,
    /// The most levels that have been open at once.
    deepest: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, shared: None, deepest: 0 }
    }

    fn document(&mut self, usage: &Usage, into: &mut Value) -> Read<()> {
        match (usage, self.token()) {
            (Usage::Unused, _) => self.skip(0).map(|()| *into = Value::Null)?,
            (Usage::Fields(wanted), b'{') => {
                self.root(into, |reader, map| reader.some_fields(wanted, map))?
            }
            (Usage::Whole, b'{') => self.root(into, |reader, map| reader.object(map, 0))?,
            _ => *into = self.value(0)?,
        }
        self.token();
        if self.at < self.text.len() { Err(Fault::Expected("the end")) } else { Ok(()) }
    }

    #[inline(always)]
    fn root(&mut self, into: &mut Value, fill: impl FnOnce(&mut Self, &mut Map) -> Read<()>) -> Read<()> {
        Map::refill(into, |map| fill(self, map))?;
        if self.peek() == b'\t' {
            *into = self.marked(std::mem::take(into));
        }
        Ok(())
    }

    /// From `start` up to here, where `depth` levels are open.
    fn span(&self, start: usize, depth: usize) -> Span {
        let levels = self.deepest.saturating_sub(depth) as u8;
        match self.shared {
            Some(shared) => shared.part(start..self.at, levels),
            None => Span::new(&self.text[start..self.at], levels),
        }
    }

    /// Zero at the end, which no rule accepts.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn token(&mut self) -> u8 {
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
        (self.at, self.deepest) = (self.at + 1, self.deepest.max(depth + 1));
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

    /// Notes where each field stands, and builds none.
    fn object(&mut self, map: &mut Map, depth: usize) -> Read<()> {
        let start = self.at;
        let within = |from: usize, to: usize| (from - start) as u32..(to - start) as u32;
        self.sequence(b'}', depth, |reader| {
            let name = reader.field_name()?;
            reader.token();
            let from = reader.at;
            reader.skip(depth + 1)?;
            while let Some((_, length)) = Mark::read(reader.rest()) {
                reader.at += length;
            }
            let member =
                Member { name: within(name.start - 1, name.end + 1), value: within(from, reader.at) };
            map.insert_member(Str::new(reader.contents(name)), member);
            Ok(())
        })?;
        map.read_from(Source { object: self.span(start, depth), build });
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Read<Value> {
        let start = self.at;
        if self.shared.is_none() {
            // So that all its items share one copy.
            self.skip_array(depth)?;
            return Ok(build(&self.span(start, depth), 0..self.at - start));
        }
        let mut items = Vec::new();
        self.sequence(b']', depth, |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
        Ok(Value::from(items).noted(Note::Json(self.span(start, depth))))
    }

    fn value(&mut self, depth: usize) -> Read<Value> {
        let (first, start) = (self.token(), self.at);
        let spelled = |reader: &Self, value: Value| value.noted(Note::Json(reader.span(start, usize::MAX)));
        let value = match first {
            b'"' => {
                let quoted = self.string()?;
                let text = Str::new(self.contents(quoted)).into();
                if quoted.has_escapes { spelled(self, text) } else { text }
            }
            b'{' => {
                let mut map = Map::new();
                self.object(&mut map, depth).map(|()| map.into())?
            }
            b'[' => self.list(depth)?,
            b't' => self.word(b"true").map(|()| true.into())?,
            b'f' => self.word(b"false").map(|()| false.into())?,
            b'n' => self.word(b"null").map(|()| Value::Null)?,
            _ => {
                let (is_integer, text) = (self.number()?, &self.text[start..self.at]);
                match to_number(text, is_integer) {
                    number @ Value::Double(_) => spelled(self, number),
                    number @ Value::Int(0) if text == "-0" => spelled(self, number),
                    number => number,
                }
            }
        };
        Ok(if self.peek() == b'\t' { self.marked(value) } else { value })
    }

    #[cold]
    fn marked(&mut self, mut value: Value) -> Value {
        while let Some((mark, length)) = Mark::read(self.rest()) {
            // One type and one branch are all that a value has, and notes must not pile up without end.
            value = if value.branch().is_none() { mark.apply(value) } else { value };
            self.at += length;
        }
        value
    }

    #[inline(always)]
    pub fn skip(&mut self, depth: usize) -> Read<()> {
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
    pub fn string(&mut self) -> Read<Quoted> {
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
    pub fn contents(&self, quoted: Quoted) -> Cow<'a, str> {
        let raw = &self.text[quoted.start..quoted.end];
        if quoted.has_escapes { unescape(raw).into() } else { raw.into() }
    }
}

/// Half a surrogate pair, which JavaScript leaves when it cuts a string, becomes U+FFFD.
pub(super) fn unescape(mut raw: &str) -> String {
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

/// An integer beyond 64 bits is a double only if it is how a double prints, so no id loses digits.
fn to_number(text: &str, is_integer: bool) -> Value {
    if is_integer && let Ok(number) = text.parse() {
        return Value::Int(number);
    }
    let double = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let double = double.filter(|number| !is_integer || number.to_string() == text).map(Value::Double);
    let exact = || text.parse().ok().filter(|_| is_integer).map(Value::Decimal);
    double.or_else(exact).unwrap_or_else(|| Value::Huge(text.into()))
}
