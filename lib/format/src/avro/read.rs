//! Reads a datum with the schema that it was written with.

use weir_expr::{MAX_VALUE_DEPTH, Map, Str, Usage, Value};

use super::decimal;
use super::schema::{Field, Schema, Shape};

/// Nulls and empty records take no bytes, so a datum's size alone does not bound its values.
const VALUES_PER_BYTE: usize = 8;
const SPARE_VALUES: usize = 100_000;

type Read<T> = Result<T, &'static str>;

const TRUNCATED: &str = "it ends too early";

pub(super) fn read(schema: &Schema, datum: &[u8], usage: &Usage, into: &mut Value) -> Read<()> {
    let values_left = datum.len().saturating_mul(VALUES_PER_BYTE).saturating_add(SPARE_VALUES);
    let mut reader = Reader { schema, rest: datum, values_left };
    match (schema.resolve(&schema.root), usage) {
        (Shape::Record(fields), Usage::Fields(wanted)) => {
            Map::refill(into, |map| reader.fields(fields, |name| wanted.contains(name), map, 0))?;
        }
        // The registry's serializers write top-level bytes without a length.
        (Shape::Bytes, _) => *into = std::mem::take(&mut reader.rest).into(),
        (shape, _) => *into = reader.value(shape, usage.is_used(), 0)?,
    }
    if reader.rest.is_empty() { Ok(()) } else { Err("bytes are left over") }
}

struct Reader<'a> {
    schema: &'a Schema,
    rest: &'a [u8],
    values_left: usize,
}

impl<'a> Reader<'a> {
    /// Without `keep`, it checks the value and allocates nothing.
    fn value(&mut self, shape: &'a Shape, keep: bool, depth: usize) -> Read<Value> {
        self.values_left = self.values_left.checked_sub(1).ok_or("it holds too many values for its size")?;
        Ok(match shape {
            Shape::Null => Value::Null,
            Shape::Boolean => match self.array()? {
                [0] => false.into(),
                [1] => true.into(),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Shape::Int => {
                i64::from(i32::try_from(self.long()?).map_err(|_| "an int exceeds 32 bits")?).into()
            }
            Shape::Long => self.long()?.into(),
            Shape::Float => f64::from(f32::from_le_bytes(self.array()?)).into(),
            Shape::Double => f64::from_le_bytes(self.array()?).into(),
            Shape::Bytes => kept(keep, self.bytes(None)?),
            Shape::Fixed(size) => kept(keep, self.bytes(Some(*size))?),
            Shape::String => kept(keep, self.string()?),
            Shape::Decimal { scale, fixed, .. } => match self.bytes(*fixed)? {
                bytes if keep => decimal::to_text(bytes, *scale)?.into(),
                _ => Value::Null,
            },
            Shape::Enum(symbols) => self.choice(symbols, "an enum has no such symbol")?.clone().into(),
            Shape::Union(branches) => {
                let branch = self.choice(branches, "a union has no such branch")?;
                self.value(branch, keep, depth)?
            }
            Shape::Named(_) => self.value(self.schema.resolve(shape), keep, depth)?,
            _ if depth >= MAX_VALUE_DEPTH => return Err("it nests too deeply"),
            Shape::Array(shape) => {
                let mut items = Vec::new();
                self.blocks(|reader| {
                    reader.value(shape, keep, depth + 1).map(|item| items.extend(keep.then_some(item)))
                })?;
                kept(keep, items)
            }
            Shape::Map(shape) => {
                let mut map = Map::new();
                self.blocks(|reader| {
                    let (key, value) = (reader.string()?, reader.value(shape, keep, depth + 1)?);
                    if keep {
                        map.insert(key.into(), value);
                    }
                    Ok(())
                })?;
                kept(keep, map)
            }
            Shape::Record(fields) => {
                let mut map = Map::with_capacity(if keep { fields.len() } else { 0 });
                self.fields(fields, |_| keep, &mut map, depth)?;
                kept(keep, map)
            }
        })
    }

    fn fields(
        &mut self,
        fields: &'a [Field],
        wanted: impl Fn(&Str) -> bool,
        map: &mut Map,
        depth: usize,
    ) -> Read<()> {
        for field in fields {
            let keep = wanted(&field.name);
            let value = self.value(&field.shape, keep, depth + 1)?;
            if keep {
                map.insert(field.name.clone(), value);
            }
        }
        Ok(())
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // A negative count is followed by the block's size in bytes.
                ..0 => drop(self.long()?),
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    fn choice<T>(&mut self, choices: &'a [T], missing: &'static str) -> Read<&'a T> {
        usize::try_from(self.long()?).ok().and_then(|at| choices.get(at)).ok_or(missing)
    }

    fn long(&mut self) -> Read<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err("a number exceeds 64 bits")
    }

    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(TRUNCATED)?;
        self.rest = rest;
        Ok(*bytes)
    }

    fn bytes(&mut self, fixed: Option<usize>) -> Read<&'a [u8]> {
        let size = match fixed {
            Some(size) => size,
            None => usize::try_from(self.long()?).map_err(|_| "a length is negative")?,
        };
        self.rest.split_off(..size).ok_or(TRUNCATED)
    }

    fn string(&mut self) -> Read<&'a str> {
        str::from_utf8(self.bytes(None)?).map_err(|_| "a string is not UTF-8")
    }
}

fn kept(keep: bool, value: impl Into<Value>) -> Value {
    if keep { value.into() } else { Value::Null }
}
