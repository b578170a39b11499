//! Writes a value as Java's binary encoder would.

use std::borrow::Cow;

use weir_expr::{MAX_TEXT_BYTES, MAX_VALUE_DEPTH, Map, Str, Value};

use super::decimal;
use super::schema::{Field, Schema, Shape};
use crate::Cause;

/// Bounds the search through unions of similar records.
const MAX_STEPS: usize = 10_000_000;

pub(super) fn write(schema: &Schema, value: &Value, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let end = out.len().saturating_add(MAX_TEXT_BYTES);
    let mut writer = Writer { schema, out, end, steps: 0, in_default: false };
    match schema.root {
        // The registry's serializers write top-level bytes without a length.
        Shape::Bytes => writer.binary(value).map(|bytes| writer.out.extend_from_slice(&bytes)),
        _ => writer.value(&schema.root, value, 0),
    }
}

pub(super) struct Misfit {
    /// Innermost field first.
    path: Vec<Str>,
    cause: Cow<'static, str>,
    /// A field that only the value has. Unlike the schema's names, it is data.
    extra: Option<Str>,
}

fn misfit(cause: impl Into<Cow<'static, str>>) -> Misfit {
    Misfit { path: Vec::new(), cause: cause.into(), extra: None }
}

fn expected(wanted: &str, found: &Value) -> Misfit {
    misfit(format!("expected {wanted}, found {}", found.type_of()))
}

impl From<Misfit> for Cause {
    fn from(Misfit { path, cause, extra }: Misfit) -> Self {
        let mut cause = Self::public(cause);
        if let Some(name) = extra {
            cause = Self::new(
                "{} {}; drop it with without()",
                [cause, Self::private(format_args!("{:?}", name.as_str()))],
            );
        }
        let path: Vec<&str> = path.iter().rev().map(Str::as_str).collect();
        if path.is_empty() { cause } else { Self::new("{}: {}", [Self::public(path.join(".")), cause]) }
    }
}

struct Writer<'a> {
    schema: &'a Schema,
    out: &'a mut Vec<u8>,
    end: usize,
    steps: usize,
    in_default: bool,
}

impl<'a> Writer<'a> {
    fn value(&mut self, shape: &'a Shape, value: &Value, depth: usize) -> Result<(), Misfit> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.out.len() > self.end {
            return Err(misfit("the value is too large"));
        }
        let whole = || value.as_whole_number().ok_or_else(|| expected("a whole number", value));
        match (self.schema.resolve(shape), value) {
            (Shape::Union(branches), _) => self.union(branches, value, depth)?,
            (Shape::Null, Value::Null) => {}
            (Shape::Boolean, Value::Bool(flag)) => self.out.push(u8::from(*flag)),
            (Shape::Int, _) => {
                self.long(
                    i32::try_from(whole()?)
                        .map_err(|_| misfit("the number exceeds an int's 32 bits"))?
                        .into(),
                );
            }
            (Shape::Long, _) => self.long(whole()?),
            (Shape::Float, _) => self.out.extend((number(value)? as f32).to_le_bytes()),
            (Shape::Double, _) => self.out.extend(number(value)?.to_le_bytes()),
            (Shape::String, Value::String(text)) => self.bytes(text.as_bytes(), None)?,
            (Shape::Bytes, _) => self.bytes(&self.binary(value)?, None)?,
            (Shape::Fixed(size), _) => self.bytes(&self.binary(value)?, Some(*size))?,
            (Shape::Decimal { fixed, .. }, _) if self.in_default => {
                self.bytes(&self.binary(value)?, *fixed)?
            }
            (Shape::Decimal { precision, scale, fixed }, _) => {
                self.bytes(&decimal::to_bytes(value, *precision, *scale, *fixed).map_err(misfit)?, *fixed)?;
            }
            (Shape::Enum(symbols), Value::String(text)) => {
                let at = symbols.iter().position(|symbol| symbol == text);
                self.count(at.ok_or_else(|| misfit("the text is not one of the enum's symbols"))?);
            }
            (_, Value::List(_) | Value::Map(_)) if depth >= MAX_VALUE_DEPTH => {
                return Err(misfit("it nests too deeply"));
            }
            (Shape::Array(shape), Value::List(items)) => {
                self.block(items.iter(), |writer, item| writer.value(shape, item, depth + 1))?;
            }
            (Shape::Map(shape), Value::Map(map)) => self.block(map.iter(), |writer, (key, value)| {
                writer.bytes(key.as_bytes(), None)?;
                writer.value(shape, value, depth + 1)
            })?,
            (Shape::Record(fields), Value::Map(map)) => self.record(fields, map, depth)?,
            (Shape::Null, _) => return Err(expected("null", value)),
            (Shape::Boolean, _) => return Err(expected("a bool", value)),
            (Shape::String | Shape::Enum(_), _) => return Err(expected("a string", value)),
            (Shape::Array(_), _) => return Err(expected("a list", value)),
            (Shape::Map(_) | Shape::Record(_) | Shape::Named(_), _) => return Err(expected("a map", value)),
        }
        Ok(())
    }

    /// A field that the schema lacks is an error, so that nothing is dropped unnoticed.
    fn record(&mut self, fields: &'a [Field], map: &Map, depth: usize) -> Result<(), Misfit> {
        let mut used = 0;
        for field in fields {
            let written = match (map.get(&field.name), &field.default) {
                (Some(value), _) => {
                    used += 1;
                    self.value(&field.shape, value, depth + 1)
                }
                (None, Some(default)) => {
                    let outer = std::mem::replace(&mut self.in_default, true);
                    let written = self.value(&field.shape, default, depth + 1);
                    self.in_default = outer;
                    written
                }
                (None, None) => Err(misfit("the field is missing, and has no default")),
            };
            written.map_err(|mut misfit| {
                misfit.path.push(field.name.clone());
                misfit
            })?;
        }
        if used == map.len() {
            return Ok(());
        }
        let extra =
            map.iter().map(|(name, _)| name).find(|name| fields.iter().all(|field| field.name != **name));
        Err(Misfit { extra: extra.cloned(), ..misfit("the schema has no field") })
    }

    /// Takes the first branch of the value's own kind that fits, and else the first that it converts to.
    fn union(&mut self, branches: &'a [Shape], value: &Value, depth: usize) -> Result<(), Misfit> {
        let (schema, start, in_default) = (self.schema, self.out.len(), self.in_default);
        let ranked = |natural: bool| {
            let branches = branches.iter().enumerate();
            branches.filter(move |(_, branch)| {
                (in_default || is_natural(schema.resolve(branch), value)) == natural
            })
        };
        let mut first_misfit = None;
        for (at, branch) in ranked(true).chain(ranked(false)) {
            self.count(at);
            let Err(misfit) = self.value(branch, value, depth) else { return Ok(()) };
            self.out.truncate(start);
            if !matches!(branch, Shape::Null) {
                first_misfit.get_or_insert(misfit);
            }
        }
        Err(first_misfit.unwrap_or_else(|| expected("null", value)))
    }

    fn block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        if items.len() > 0 {
            self.count(items.len());
            items.try_for_each(|item| write(self, item))?;
        }
        self.count(0);
        Ok(())
    }

    fn binary<'v>(&self, value: &'v Value) -> Result<Cow<'v, [u8]>, Misfit> {
        match value {
            Value::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
            Value::String(text) if self.in_default => {
                Ok(text.chars().map(|character| character as u8).collect())
            }
            _ => Err(expected("bytes", value)),
        }
    }

    fn bytes(&mut self, bytes: &[u8], fixed: Option<usize>) -> Result<(), Misfit> {
        match fixed {
            Some(size) if size != bytes.len() => {
                return Err(misfit(format!("expected {size} bytes, found {}", bytes.len())));
            }
            Some(_) => {}
            None => self.count(bytes.len()),
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn count(&mut self, count: usize) {
        self.long(i64::try_from(count).unwrap_or(i64::MAX));
    }

    fn long(&mut self, number: i64) {
        let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
        while zigzag >= 0x80 {
            self.out.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.out.push(zigzag as u8);
    }
}

fn number(value: &Value) -> Result<f64, Misfit> {
    match value {
        Value::Int(number) => Ok(*number as f64),
        Value::Double(number) => Ok(*number),
        _ => Err(expected("a number", value)),
    }
}

/// Whether reading this shape could have given this value.
fn is_natural(shape: &Shape, value: &Value) -> bool {
    match (shape, value) {
        (Shape::Float, Value::Double(number)) => f64::from(*number as f32) == *number,
        (Shape::Null, Value::Null)
        | (Shape::Boolean, Value::Bool(_))
        | (Shape::Int | Shape::Long, Value::Int(_))
        | (Shape::Double, Value::Double(_))
        | (Shape::String | Shape::Enum(_) | Shape::Decimal { .. }, Value::String(_))
        | (Shape::Bytes | Shape::Fixed(_), Value::Bytes(_))
        | (Shape::Array(_), Value::List(_))
        | (Shape::Map(_) | Shape::Record(_), Value::Map(_)) => true,
        _ => false,
    }
}
