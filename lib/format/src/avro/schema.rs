//! A schema reduced to what decides the bytes, with names resolved to indexes.

use std::collections::HashMap;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{FixedSchema, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use weir_expr::{Str, Value};

use super::RegisteredSchema;

pub(super) struct Schema {
    pub id: u32,
    pub root: Shape,
    /// What `Shape::Named` indexes.
    named: Vec<Option<Shape>>,
}

pub(super) enum Shape {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Decimal { precision: usize, scale: usize, fixed: Option<usize> },
    Enum(Vec<Str>),
    Array(Box<Shape>),
    Map(Box<Shape>),
    Union(Vec<Shape>),
    Record(Vec<Field>),
    Named(usize),
}

pub(super) struct Field {
    pub name: Str,
    pub shape: Shape,
    /// As the schema spells it, where bytes are text with one character for each.
    pub default: Option<Value>,
}

impl Schema {
    pub fn parse(registered: &RegisteredSchema) -> Result<Self, String> {
        let (root, references) = Parsed::parse_str_with_list(&registered.text, &registered.references)
            .map_err(|error| error.to_string())?;
        let mut names = Names::default();
        for reference in &references {
            names.shape(reference);
        }
        let root = names.shape(&root);
        match names.indexes.iter().find(|(_, index)| names.shapes[**index].is_none()) {
            Some((name, _)) => Err(format!("the type {name} is not defined")),
            None => Ok(Self { id: registered.id, root, named: names.shapes }),
        }
    }

    /// Never gives `Named`.
    #[inline]
    pub fn resolve<'a>(&'a self, shape: &'a Shape) -> &'a Shape {
        match shape {
            Shape::Named(index) => self.named[*index].as_ref().unwrap_or(&Shape::Null),
            _ => shape,
        }
    }
}

#[derive(Default)]
struct Names {
    indexes: HashMap<String, usize>,
    shapes: Vec<Option<Shape>>,
}

impl Names {
    fn shape(&mut self, parsed: &Parsed) -> Shape {
        match parsed {
            Parsed::Null => Shape::Null,
            Parsed::Boolean => Shape::Boolean,
            Parsed::Int | Parsed::Date | Parsed::TimeMillis => Shape::Int,
            Parsed::Long
            | Parsed::TimeMicros
            | Parsed::TimestampMillis
            | Parsed::TimestampMicros
            | Parsed::TimestampNanos
            | Parsed::LocalTimestampMillis
            | Parsed::LocalTimestampMicros
            | Parsed::LocalTimestampNanos => Shape::Long,
            Parsed::Float => Shape::Float,
            Parsed::Double => Shape::Double,
            Parsed::Bytes | Parsed::BigDecimal | Parsed::Uuid(UuidSchema::Bytes) => Shape::Bytes,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Shape::String,
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) | Parsed::Uuid(UuidSchema::Fixed(fixed)) => {
                self.define(&fixed.name, Shape::Fixed(fixed.size))
            }
            Parsed::Decimal(decimal) => {
                let shape = |fixed| Shape::Decimal {
                    precision: decimal.precision.get(),
                    scale: decimal.scale,
                    fixed,
                };
                match &decimal.inner {
                    InnerDecimalSchema::Bytes => shape(None),
                    InnerDecimalSchema::Fixed(FixedSchema { name, size, .. }) => {
                        self.define(name, shape(Some(*size)))
                    }
                }
            }
            Parsed::Enum(symbols) => {
                self.define(&symbols.name, Shape::Enum(symbols.symbols.iter().map(Str::new).collect()))
            }
            Parsed::Array(array) => Shape::Array(Box::new(self.shape(&array.items))),
            Parsed::Map(map) => Shape::Map(Box::new(self.shape(&map.types))),
            Parsed::Union(union) => {
                Shape::Union(union.variants().iter().map(|branch| self.shape(branch)).collect())
            }
            Parsed::Record(record) => self.record(record),
            Parsed::Ref { name } => Shape::Named(self.index(name)),
        }
    }

    fn record(&mut self, record: &RecordSchema) -> Shape {
        let fields = record.fields.iter().map(|field| Field {
            name: Str::new(&field.name),
            shape: self.shape(&field.schema),
            default: field.default.as_ref().map(from_json),
        });
        let shape = Shape::Record(fields.collect());
        self.define(&record.name, shape)
    }

    fn define(&mut self, name: &Name, shape: Shape) -> Shape {
        let index = self.index(name);
        self.shapes[index] = Some(shape);
        Shape::Named(index)
    }

    fn index(&mut self, name: &Name) -> usize {
        *self.indexes.entry(name.fullname(None)).or_insert_with(|| {
            self.shapes.push(None);
            self.shapes.len() - 1
        })
    }
}

fn from_json(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Double)).unwrap_or_default()
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(fields) => Value::Map(std::sync::Arc::new(
            fields.iter().map(|(name, value)| (Str::new(name), from_json(value))).collect(),
        )),
    }
}
