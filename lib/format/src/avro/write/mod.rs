//! Writes a value as it was read, or else as Java's binary encoder would.

mod union;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_expr::{MAX_TEXT_BYTES, MAX_VALUE_DEPTH, Map, Note, Value};

use super::misfit::Misfit;
use super::read;
use super::schema::{Field, Schema, Shape};
use super::time::Unit;

/// Values share their parts, and nulls take no bytes, so neither size bounds the work.
const MAX_STEPS: usize = 10_000_000;

type Written<T = ()> = Result<T, Misfit>;

/// Where a value comes from, which decides what it may stand for.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Expression,
    /// A schema's JSON, where bytes are text with one character for each.
    Default,
    /// JSON that a person has typed, where bytes are base64 and `{"BRANCH": x}` chooses a branch.
    Typed,
    /// A key of another schema, perhaps as this reader has it. Fields may be spare or missing, so the result must be checked.
    Key(Option<&'a Schema>),
}

pub(super) fn write(schema: &Schema, value: &Value, origin: Origin<'_>, out: &mut Vec<u8>) -> Written {
    let mut writer = Writer::new(schema, origin, out);
    match schema.is_bare_bytes() {
        true => writer.binary(value).map(|bytes| writer.out.extend_from_slice(&bytes)),
        false => writer.value(schema.root, value, 0),
    }
}

pub(super) fn default(schema: &Schema, node: usize, default: &Value) -> Written<Vec<u8>> {
    let mut bytes = Vec::new();
    Writer::new(schema, Origin::Default, &mut bytes).value(node, default, 0)?;
    Ok(bytes)
}

#[inline]
pub(super) fn long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

struct Writer<'a> {
    schema: &'a Schema,
    origin: Origin<'a>,
    out: &'a mut Vec<u8>,
    end: usize,
    steps: usize,
    searches: union::Searches,
}

impl<'a> Writer<'a> {
    fn new(schema: &'a Schema, origin: Origin<'a>, out: &'a mut Vec<u8>) -> Self {
        let end = out.len().saturating_add(MAX_TEXT_BYTES);
        Self { schema, origin, out, end, steps: 0, searches: union::Searches::new() }
    }

    fn value(&mut self, node: usize, value: &Value, depth: usize) -> Written {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.out.len() > self.end {
            return Err(Misfit::new("the value is too large").finally());
        }
        if matches!(value, Value::Noted(_)) && self.copy(node, value, depth)? {
            return Ok(());
        }
        let schema = self.schema;
        match (&schema[node].shape, value.plain()) {
            (Shape::Union(union), _) => self.union(node, union, value, depth)?,
            (Shape::Null, Value::Null) => {}
            (Shape::Boolean, Value::Bool(flag)) => self.out.push(u8::from(*flag)),
            (Shape::Int(unit), _) => {
                let number =
                    i32::try_from(whole(value, *unit)?).map_err(|_| "the number exceeds an int's 32 bits")?;
                long(number.into(), self.out);
            }
            (Shape::Long(unit), _) => long(whole(value, *unit)?, self.out),
            (Shape::Float, _) => self.out.extend(self.float(value)?.to_le_bytes()),
            (Shape::Double, _) => self.out.extend(self.double(value)?.to_le_bytes()),
            (Shape::String, Value::String(text)) => self.bytes(text.as_bytes(), None)?,
            // As in JSON, a decimal that is only passed on can be text.
            (Shape::String, Value::Decimal(number))
                if value.notes().any(|note| matches!(note, Note::Quoted)) =>
            {
                self.bytes(number.to_string().as_bytes(), None)?;
            }
            (Shape::Bytes, _) => self.bytes(&self.binary(value)?, None)?,
            (Shape::Fixed(size), _) => self.bytes(&self.binary(value)?, Some(*size))?,
            (Shape::Decimal(decimal), _) if matches!(self.origin, Origin::Default) => {
                self.bytes(&self.binary(value)?, decimal.fixed)?;
            }
            (Shape::Decimal(decimal), _) => self.bytes(&decimal.write(value)?, decimal.fixed)?,
            (Shape::Enum { symbols, .. }, Value::String(text)) => {
                let at = symbols.iter().position(|symbol| symbol == text);
                self.count(at.ok_or("the text is not one of the enum's symbols")?);
            }
            (_, Value::List(_) | Value::Map(_)) if depth >= MAX_VALUE_DEPTH => {
                return Err(read::TOO_DEEP.into());
            }
            (Shape::Array(node), Value::List(items)) => {
                self.block(items.iter(), |writer, item| writer.value(*node, item, depth + 1))?;
            }
            (Shape::Map(node), Value::Map(map)) => self.block(map.iter(), |writer, (key, value)| {
                writer.bytes(key.as_bytes(), None)?;
                writer.value(*node, value, depth + 1)
            })?,
            (Shape::Record(fields), Value::Map(map)) => self.record(fields, map, depth)?,
            (Shape::Null, _) => return Err(Misfit::expected("null", value)),
            (Shape::Boolean, _) => return Err(Misfit::expected("a bool", value)),
            (Shape::String | Shape::Enum { .. }, _) => return Err(Misfit::expected("a string", value)),
            (Shape::Array(_), _) => return Err(Misfit::expected("a list", value)),
            (Shape::Map(_) | Shape::Record(_), Value::Pairs(_)) => {
                return Err("a map's keys must be strings".into());
            }
            (Shape::Map(_) | Shape::Record(_), _) => return Err(Misfit::expected("a map", value)),
        }
        Ok(())
    }

    /// Writes the bytes that the value was read from, if it has kept any of this type.
    fn copy(&mut self, node: usize, value: &Value, depth: usize) -> Written<bool> {
        let own = &self.schema[node];
        for note in value.notes() {
            match note {
                // An expression has chosen the branch since.
                Note::Branch(_) if matches!(own.shape, Shape::Union(_)) => break,
                Note::Encoded { layout, bytes } if *layout == own.layout => {
                    // It may lie deeper now than it did.
                    read::part(self.schema, node, bytes, false, depth)?;
                    self.steps += bytes.len() / 8;
                    self.out.extend_from_slice(bytes);
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(false)
    }

    /// A field that the schema lacks is an error, so that nothing is dropped unnoticed.
    fn record(&mut self, fields: &'a [Field], map: &Map, depth: usize) -> Written {
        let mut used = 0;
        for field in fields {
            let given = map.get(&field.name);
            used += usize::from(given.is_some());
            let written = match given {
                Some(value) => self.value(field.node, value, depth + 1),
                None => self.missing(field, map, depth + 1),
            };
            written.map_err(|misfit| misfit.within(&field.name))?;
        }
        if used == map.len() || matches!(self.origin, Origin::Key(_)) {
            return Ok(());
        }
        let extra = map.keys().find(|name| fields.iter().all(|field| field.name != **name));
        Err(Misfit::new("the schema has no field")
            .quoting(extra.cloned().unwrap_or_default(), "drop it with without()"))
    }

    fn missing(&mut self, field: &'a Field, map: &Map, depth: usize) -> Written {
        if let Origin::Key(Some(reader)) = self.origin
            && let Some(renamed) = renamed(reader, field, map)
        {
            return self.value(field.node, renamed, depth);
        }
        match (&field.default, self.origin) {
            (Some(default), outer) => {
                self.origin = Origin::Default;
                let written = self.value(field.node, default, depth);
                self.origin = outer;
                written
            }
            (None, Origin::Key(_)) => self.value(field.node, &Value::Null, depth),
            (None, _) => Err("the field is missing, and has no default".into()),
        }
    }

    fn block<T>(
        &mut self,
        mut items: impl ExactSizeIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Written,
    ) -> Written {
        if items.len() > 0 {
            self.count(items.len());
            items.try_for_each(|item| write(self, item))?;
        }
        self.count(0);
        Ok(())
    }

    #[inline]
    fn double(&self, value: &Value) -> Written<f64> {
        match (value.plain(), self.origin) {
            (Value::Double(number), _) => Ok(*number),
            (Value::Int(number), Origin::Default) => Ok(*number as f64),
            // JSON has no other way to say NaN.
            (Value::String(text), Origin::Default) => {
                text.parse().map_err(|_| Misfit::expected("a number", value))
            }
            _ if value.approximate().is_none() => Err(Misfit::expected("a number", value)),
            _ => value.as_double().map_err(|error| Misfit::new(error.to_string())),
        }
    }

    fn float(&self, value: &Value) -> Written<f32> {
        let double = self.double(value)?;
        let may_round = matches!(value.plain(), Value::Double(_)) || matches!(self.origin, Origin::Default);
        match double as f32 {
            float if float.is_infinite() && double.is_finite() => {
                Err("the number is too large for a float".into())
            }
            float if may_round || f64::from(float) == double => Ok(float),
            _ => Err("a float would round this int; if that will do, use double()".into()),
        }
    }

    fn binary<'v>(&self, value: &'v Value) -> Written<Cow<'v, [u8]>> {
        match (value.plain(), self.origin) {
            (Value::Bytes(bytes), _) => Ok(Cow::Borrowed(bytes)),
            (Value::String(text), Origin::Default) => {
                Ok(text.chars().map(|character| character as u8).collect())
            }
            (Value::String(text), Origin::Typed) => {
                Ok(STANDARD.decode(text.as_str()).map_err(|_| "expected bytes, as base64")?.into())
            }
            _ => Err(Misfit::expected("bytes", value)),
        }
    }

    fn bytes(&mut self, bytes: &[u8], fixed: Option<usize>) -> Written {
        match fixed {
            Some(size) if size != bytes.len() => {
                return Err(Misfit::new(format!("expected {size} bytes, found {}", bytes.len())));
            }
            Some(_) => {}
            None => self.count(bytes.len()),
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn count(&mut self, count: usize) {
        long(i64::try_from(count).unwrap_or(i64::MAX), self.out);
    }
}

#[inline]
fn whole(value: &Value, unit: Option<Unit>) -> Written<i64> {
    if let Value::Int(number) = value {
        return Ok(*number);
    }
    match unit.and_then(|unit| unit.count(value)) {
        Some(count) => {
            i64::try_from(count).map_err(|_| "the time exceeds 64 bits in the schema's unit".into())
        }
        None => value.as_whole_number().ok_or_else(|| Misfit::expected("a whole number", value)),
    }
}

/// The value of a field that the reader has under a newer name.
fn renamed<'v>(reader: &Schema, field: &Field, map: &'v Map) -> Option<&'v Value> {
    let records = reader.nodes().iter().filter_map(|node| match &node.shape {
        Shape::Record(fields) => Some(fields),
        _ => None,
    });
    records.flatten().filter(|own| own.aliases.contains(&field.name)).find_map(|own| map.get(&own.name))
}
