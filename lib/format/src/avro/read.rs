//! Reads a datum with the schema that it was written with.
//!
//! Invariant: writing the result gives the same bytes. Where the writer would choose others, the innermost value
//! around them that can take a note keeps them.

use weir_expr::{MAX_VALUE_DEPTH, Map, Note, Str, Usage, Value};

use super::schema::{Field, Schema, Shape};

/// Nulls and empty records take no bytes, so a datum's size alone does not bound its values.
const VALUES_PER_BYTE: usize = 8;
const SPARE_VALUES: usize = 100_000;

type Read<T> = Result<T, &'static str>;

const TRUNCATED: &str = "it ends too early";
pub(super) const TOO_DEEP: &str = "it nests too deeply";
pub(super) const NO_BRANCH: &str = "a union has no such branch";
pub(super) const NO_SYMBOL: &str = "an enum has no such symbol";

pub(super) fn read(schema: &Schema, datum: &[u8], usage: &Usage, into: &mut Value) -> Read<()> {
    let mut reader = Reader::new(schema, datum);
    match (&schema[schema.root].shape, usage) {
        (Shape::Record(fields), Usage::Fields(wanted)) => {
            Map::refill(into, |map| reader.fields(fields, |name| wanted.contains(name), map, 0))?;
        }
        _ if schema.is_bare_bytes() => *into = std::mem::take(&mut reader.rest).into(),
        _ => *into = reader.value(schema.root, usage.is_used(), 0)?,
    }
    reader.finish()
}

/// Reads all of `bytes` as one of the schema's types.
pub(super) fn part(schema: &Schema, node: usize, bytes: &[u8], keep: bool, depth: usize) -> Read<Value> {
    let mut reader = Reader::new(schema, bytes);
    let value = reader.value(node, keep, depth)?;
    reader.finish().map(|()| value)
}

pub(super) struct Reader<'a> {
    schema: &'a Schema,
    pub rest: &'a [u8],
    values_left: usize,
    /// How many encodings so far the writer would not choose, and no note holds.
    oddities: usize,
}

impl<'a> Reader<'a> {
    pub fn new(schema: &'a Schema, datum: &'a [u8]) -> Self {
        let values_left = datum.len().saturating_mul(VALUES_PER_BYTE).saturating_add(SPARE_VALUES);
        Self { schema, rest: datum, values_left, oddities: 0 }
    }

    pub fn finish(&self) -> Read<()> {
        if self.rest.is_empty() { Ok(()) } else { Err("bytes are left over") }
    }

    #[inline]
    pub fn count_value(&mut self) -> Read<()> {
        self.values_left = self.values_left.checked_sub(1).ok_or("it holds too many values for its size")?;
        Ok(())
    }

    /// Without `keep`, it checks the value and allocates nothing.
    pub fn value(&mut self, node: usize, keep: bool, depth: usize) -> Read<Value> {
        self.count_value()?;
        let (schema, start, oddities) = (self.schema, self.rest, self.oddities);
        let value = match &schema[node].shape {
            Shape::Null => Value::Null,
            Shape::Boolean => match self.array()? {
                [0] => false.into(),
                [1] => true.into(),
                _ => return Err("a boolean is neither 0 nor 1"),
            },
            Shape::Int(_) => {
                i64::from(i32::try_from(self.long()?).map_err(|_| "an int exceeds 32 bits")?).into()
            }
            Shape::Long(_) => self.long()?.into(),
            Shape::Float => {
                let number = f32::from_le_bytes(self.array()?);
                // A trip through a double may change a NaN's bits.
                self.oddities += usize::from(number.is_nan());
                f64::from(number).into()
            }
            Shape::Double => f64::from_le_bytes(self.array()?).into(),
            Shape::Bytes => kept(keep, self.bytes(None)?),
            Shape::Fixed(size) => kept(keep, self.bytes(Some(*size))?),
            Shape::String => kept(keep, self.string()?),
            Shape::Decimal(decimal) => match self.bytes(decimal.fixed)? {
                bytes if keep => {
                    let (value, is_usual) = decimal.read(bytes)?;
                    self.oddities += usize::from(!is_usual);
                    value
                }
                _ => Value::Null,
            },
            Shape::Enum { symbols, .. } => self.choice(symbols, NO_SYMBOL)?.clone().into(),
            Shape::Union(union) => {
                let branch = *self.choice(&union.branches, NO_BRANCH)?;
                let value = self.value(branch, keep, depth)?;
                if keep && union.is_choice {
                    value.noted(Note::Branch(schema[branch].branch_id))
                } else {
                    value
                }
            }
            _ if depth >= MAX_VALUE_DEPTH => return Err(TOO_DEEP),
            Shape::Array(item) => self.list(keep, |reader| reader.value(*item, keep, depth + 1))?,
            Shape::Map(item) => self.map(keep, |reader| reader.value(*item, keep, depth + 1))?,
            Shape::Record(fields) => {
                let mut map = Map::with_capacity(if keep { fields.len() } else { 0 });
                self.fields(fields, |_| keep, &mut map, depth)?;
                kept(keep, map)
            }
        };
        if self.oddities == oddities || !keep || value.is_null() {
            return Ok(value);
        }
        self.oddities = oddities;
        Ok(with_bytes(value, schema[node].layout, &start[..start.len() - self.rest.len()]))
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
            let value = self.value(field.node, keep, depth + 1)?;
            if keep {
                map.insert(field.name.clone(), value);
            }
        }
        Ok(())
    }

    pub fn list<E: From<&'static str>>(
        &mut self,
        keep: bool,
        item: impl Fn(&mut Self) -> Result<Value, E>,
    ) -> Result<Value, E> {
        let mut items = Vec::new();
        self.blocks(|reader| item(reader).map(|item| items.extend(keep.then_some(item))))?;
        Ok(kept(keep, items))
    }

    pub fn map<E: From<&'static str>>(
        &mut self,
        keep: bool,
        item: impl Fn(&mut Self) -> Result<Value, E>,
    ) -> Result<Value, E> {
        let mut map = Map::new();
        self.blocks::<E>(|reader| {
            let (key, value, known) = (reader.string()?, item(reader)?, map.len());
            if keep {
                map.insert(key.into(), value);
                reader.oddities += usize::from(map.len() == known);
            }
            Ok(())
        })?;
        Ok(kept(keep, map))
    }

    fn blocks<E: From<&'static str>>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut is_later = false;
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // A negative count is followed by the block's size in bytes.
                ..0 => drop(self.long()?),
                _ => {}
            }
            self.oddities += usize::from(is_later || count < 0);
            is_later = true;
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    pub fn choice<'c, T>(&mut self, choices: &'c [T], missing: &'static str) -> Read<&'c T> {
        usize::try_from(self.long()?).ok().and_then(|at| choices.get(at)).ok_or(missing)
    }

    #[inline]
    fn long(&mut self) -> Read<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array()?;
            if shift == 63 && byte > 1 {
                break;
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                self.oddities += usize::from(byte == 0 && shift > 0);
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

    pub fn bytes(&mut self, fixed: Option<usize>) -> Read<&'a [u8]> {
        let size = match fixed {
            Some(size) => size,
            None => usize::try_from(self.long()?).map_err(|_| "a length is negative")?,
        };
        self.rest.split_off(..size).ok_or(TRUNCATED)
    }

    pub fn string(&mut self) -> Read<&'a str> {
        str::from_utf8(self.bytes(None)?).map_err(|_| "a string is not UTF-8")
    }
}

pub(super) fn kept(keep: bool, value: impl Into<Value>) -> Value {
    if keep { value.into() } else { Value::Null }
}

#[cold]
fn with_bytes(value: Value, layout: u64, bytes: &[u8]) -> Value {
    value.noted(Note::Encoded { layout, bytes: bytes.into() })
}
