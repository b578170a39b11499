//! Follows the steps of a resolution through a datum.

use smallvec::{SmallVec, smallvec};
use weir_expr::{MAX_VALUE_DEPTH, Map, Note, Str, Usage, Value};

use super::{RecordStep, Resolution, Source, Step, binary_size};
use crate::avro::defaults::default_of;
use crate::avro::misfit::Misfit;
use crate::avro::read::{self, NO_BRANCH, NO_SYMBOL, Reader, TOO_DEEP, kept};
use crate::avro::schema::{Schema, Shape};
use crate::avro::write;

type Read<T = Value> = Result<T, Misfit>;

impl Resolution {
    /// Whether a record can be resolved does not depend on `usage`.
    pub fn read(&self, writer: &Schema, datum: &[u8], usage: &Usage, into: &mut Value) -> Read<()> {
        if let Step::Same(_) = self.steps[0] {
            return Ok(read::read(writer, datum, usage, into)?);
        }
        let mut with_length = Vec::new();
        if writer.is_bare_bytes() {
            write::long(datum.len() as i64, &mut with_length);
            with_length.extend_from_slice(datum);
        }
        let mut data = Reader::new(writer, if with_length.is_empty() { datum } else { &with_length });
        let walk = Walk { writer, reader: &self.reader, steps: &self.steps };
        match (&self.steps[0], usage) {
            (Step::Record(record), Usage::Fields(wanted)) => {
                Map::refill(into, |map| {
                    walk.fields(&mut data, record, |name| wanted.contains(name), map, 0)
                })?;
            }
            _ => *into = walk.value(&mut data, 0, usage.is_used(), 0)?,
        }
        Ok(data.finish()?)
    }
}

struct Walk<'a> {
    writer: &'a Schema,
    reader: &'a Schema,
    steps: &'a [Step],
}

impl Walk<'_> {
    fn value(&self, data: &mut Reader<'_>, step: usize, keep: bool, depth: usize) -> Read {
        match &self.steps[step] {
            Step::Same(node) => Ok(data.value(*node, keep, depth)?),
            Step::Scalar { written, wanted } => self.scalar(data, *written, *wanted, keep),
            Step::Enum(symbols) => data.choice(symbols, NO_SYMBOL)?.clone().map(Value::from),
            Step::FromUnion(steps) => {
                let step = *data.choice(steps, NO_BRANCH)?;
                self.value(data, step, keep, depth)
            }
            Step::IntoUnion { step, branch_id } => {
                let value = self.value(data, *step, keep, depth)?;
                Ok(match branch_id {
                    Some(id) if keep => value.noted(Note::Branch(*id)),
                    _ => value,
                })
            }
            Step::Fail(misfit) => Err(misfit.clone()),
            _ if depth >= MAX_VALUE_DEPTH => Err(TOO_DEEP.into()),
            Step::Array(item) => data.list(keep, |data| self.value(data, *item, keep, depth + 1)),
            Step::Map(item) => data.map(keep, |data| self.value(data, *item, keep, depth + 1)),
            Step::Record(record) => {
                data.count_value()?;
                let mut map = Map::new();
                self.fields(data, record, |_| keep, &mut map, depth)?;
                Ok(kept(keep, map))
            }
        }
    }

    /// Fills `map` in the reader's order.
    fn fields(
        &self,
        data: &mut Reader<'_>,
        record: &RecordStep,
        wanted: impl Fn(&Str) -> bool,
        map: &mut Map,
        depth: usize,
    ) -> Read<()> {
        let Shape::Record(fields) = &self.reader[record.wanted].shape else { return Ok(()) };
        let mut values: SmallVec<[Option<Value>; 8]> = smallvec![None; fields.len()];
        for source in &record.sources {
            match *source {
                Source::Skipped(node) => drop(data.value(node, false, depth + 1)?),
                Source::Field { position, step } => {
                    let name = &fields[position].name;
                    let value = self.value(data, step, wanted(name), depth + 1);
                    values[position] = Some(value.map_err(|misfit| misfit.within(name))?);
                }
            }
        }
        for (field, value) in fields.iter().zip(values) {
            if value.is_none() {
                data.count_value()?;
            }
            if wanted(&field.name) {
                let value = value.or_else(|| default_of(self.reader, field).cloned());
                map.insert(field.name.clone(), value.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// A time or a decimal keeps its meaning, where Java would keep its number under the reader's unit or scale.
    fn scalar(&self, data: &mut Reader<'_>, written: usize, wanted: usize, keep: bool) -> Read {
        let (from, to) = (&self.writer[written].shape, &self.reader[wanted].shape);
        let size = binary_size(from).flatten();
        data.count_value()?;
        Ok(match (from, to) {
            (Shape::Decimal(from), Shape::Decimal(to)) => {
                let (number, _) = from.read(data.bytes(size)?)?;
                let unfit = |_| "the decimal does not fit the reader's precision and scale";
                to.read(&to.write(&number).map_err(unfit)?)?.0
            }
            (_, Shape::Decimal(to)) => to.read(data.bytes(size)?)?.0,
            (_, Shape::Bytes | Shape::Fixed(_)) => kept(keep, data.bytes(size)?),
            (_, Shape::String) => kept(keep, data.string()?),
            _ => match (data.value(written, true, 0)?.plain(), from, to) {
                (Value::Int(number), _, Shape::Float) => f64::from(*number as f32).into(),
                (Value::Int(number), _, Shape::Double) => (*number as f64).into(),
                (
                    Value::Int(count),
                    Shape::Int(Some(from)) | Shape::Long(Some(from)),
                    Shape::Int(Some(unit)) | Shape::Long(Some(unit)),
                ) => from
                    .convert(*count, *unit)
                    .ok_or("the reader's unit cannot hold the time exactly")?
                    .into(),
                (same, ..) => same.clone(),
            },
        })
    }
}
