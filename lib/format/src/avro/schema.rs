//! A schema reduced to what decides the bytes and their meaning. Its types refer to each other by index.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Index;
use std::sync::OnceLock;

use apache_avro::Schema as Parsed;
use apache_avro::schema::{Aliases, InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use weir_expr::{Note, Str, Value};

use super::decimal::DecimalType;
use super::time::Unit;

pub(super) struct Schema {
    pub root: usize,
    nodes: Vec<Node>,
}

/// One type.
#[derive(Default)]
pub(super) struct Node {
    pub shape: Shape,
    /// The full name, or else the type's own, such as "long".
    pub name: Str,
    pub aliases: Vec<Str>,
    pub branch_id: u32,
    /// Types with the same layout read the same bytes as the same value, in whichever schema they stand.
    pub layout: u64,
}

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Boolean,
    Int(Option<Unit>),
    Long(Option<Unit>),
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Decimal(DecimalType),
    Enum {
        symbols: Vec<Str>,
        default: Option<Str>,
    },
    Array(usize),
    Map(usize),
    Union(Union),
    Record(Vec<Field>),
}

pub(super) struct Union {
    pub branches: Vec<usize>,
    /// More than one branch is not null, so a value must say which is its own.
    pub is_choice: bool,
}

pub(super) struct Field {
    pub name: Str,
    pub aliases: Vec<Str>,
    pub node: usize,
    /// As the schema spells it, where bytes are text with one character for each.
    pub default: Option<Value>,
    /// Filled by `default_of`.
    pub read_default: OnceLock<Option<Value>>,
}

impl Schema {
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let (root, parsed) =
            Parsed::parse_str_with_list(text, references).map_err(|error| error.to_string())?;
        // A registry gives a schema back without its white space.
        let compact =
            |text: &str| serde_json::from_str(text).map(|json: serde_json::Value| json.to_string()).ok();
        let texts = references.iter().map(String::as_str).chain([text]);
        let mut builder =
            Builder { text_hash: hash(texts.map(compact).collect::<Vec<_>>()), ..Builder::default() };
        for reference in &parsed {
            builder.add(reference);
        }
        let root = builder.add(&root);
        match builder.indexes.iter().find(|(_, index)| builder.nodes[**index].is_none()) {
            Some((name, _)) => Err(format!("the type {name} is not defined")),
            None => Ok(Self { root, nodes: builder.nodes.into_iter().flatten().collect() }),
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The registry's serializers write top-level bytes without a length.
    pub fn is_bare_bytes(&self) -> bool {
        matches!(self[self.root].shape, Shape::Bytes)
    }

    /// The position and the type of the branch with this id.
    pub fn branch(&self, union: &Union, id: u32) -> Option<(usize, usize)> {
        union.branches.iter().copied().enumerate().find(|(_, branch)| self[*branch].branch_id == id)
    }
}

impl Index<usize> for Schema {
    type Output = Node;

    #[inline]
    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

#[derive(Default)]
struct Builder {
    text_hash: u64,
    indexes: HashMap<String, usize>,
    /// `None` while a named type is only referred to.
    nodes: Vec<Option<Node>>,
}

impl Builder {
    fn add(&mut self, parsed: &Parsed) -> usize {
        let long = |unit| ("long", Shape::Long(Some(unit)));
        let (name, shape) = match parsed {
            Parsed::Null => ("null", Shape::Null),
            Parsed::Boolean => ("boolean", Shape::Boolean),
            Parsed::Int => ("int", Shape::Int(None)),
            Parsed::Date => ("int", Shape::Int(Some(Unit::DATE))),
            Parsed::TimeMillis => ("int", Shape::Int(Some(Unit::TIME_MILLIS))),
            Parsed::Long => ("long", Shape::Long(None)),
            Parsed::TimeMicros => long(Unit::TIME_MICROS),
            Parsed::TimestampMillis | Parsed::LocalTimestampMillis => long(Unit::MILLIS),
            Parsed::TimestampMicros | Parsed::LocalTimestampMicros => long(Unit::MICROS),
            Parsed::TimestampNanos | Parsed::LocalTimestampNanos => long(Unit::NANOS),
            Parsed::Float => ("float", Shape::Float),
            Parsed::Double => ("double", Shape::Double),
            Parsed::Bytes | Parsed::BigDecimal | Parsed::Uuid(UuidSchema::Bytes) => ("bytes", Shape::Bytes),
            Parsed::String | Parsed::Uuid(UuidSchema::String) => ("string", Shape::String),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) | Parsed::Uuid(UuidSchema::Fixed(fixed)) => {
                return self.define(&fixed.name, &fixed.aliases, Shape::Fixed(fixed.size));
            }
            Parsed::Decimal(decimal) => {
                let (precision, scale) = (decimal.precision.get(), decimal.scale);
                let shape = |fixed| Shape::Decimal(DecimalType { precision, scale, fixed });
                match &decimal.inner {
                    InnerDecimalSchema::Bytes => ("bytes", shape(None)),
                    InnerDecimalSchema::Fixed(fixed) => {
                        return self.define(&fixed.name, &fixed.aliases, shape(Some(fixed.size)));
                    }
                }
            }
            Parsed::Enum(own) => {
                let symbols = own.symbols.iter().map(Str::new).collect();
                let shape = Shape::Enum { symbols, default: own.default.as_ref().map(Str::new) };
                return self.define(&own.name, &own.aliases, shape);
            }
            Parsed::Array(array) => ("array", Shape::Array(self.add(&array.items))),
            Parsed::Map(map) => ("map", Shape::Map(self.add(&map.types))),
            Parsed::Union(union) => {
                let is_choice =
                    union.variants().iter().filter(|own| !matches!(own, Parsed::Null)).count() > 1;
                let branches = union.variants().iter().map(|branch| self.add(branch)).collect();
                ("union", Shape::Union(Union { branches, is_choice }))
            }
            Parsed::Record(record) => return self.record(record),
            Parsed::Ref { name } => return self.index(name),
        };
        self.nodes.push(Some(self.node(name, shape)));
        self.nodes.len() - 1
    }

    fn record(&mut self, record: &RecordSchema) -> usize {
        let fields = record.fields.iter().map(|field| Field {
            name: Str::new(&field.name),
            aliases: field.aliases.iter().map(Str::new).collect(),
            node: self.add(&field.schema),
            default: field.default.as_ref().map(from_json),
            read_default: OnceLock::new(),
        });
        let shape = Shape::Record(fields.collect());
        self.define(&record.name, &record.aliases, shape)
    }

    fn define(&mut self, name: &Name, aliases: &Aliases, shape: Shape) -> usize {
        let index = self.index(name);
        let aliases = aliases.iter().flatten().map(|alias| alias.fullname(name.namespace()).into()).collect();
        self.nodes[index] = Some(Node { aliases, ..self.node(&name.fullname(None), shape) });
        index
    }

    fn index(&mut self, name: &Name) -> usize {
        *self.indexes.entry(name.fullname(None)).or_insert_with(|| {
            self.nodes.push(None);
            self.nodes.len() - 1
        })
    }

    fn node(&self, name: &str, shape: Shape) -> Node {
        // A type that is not complete yet, as in a recursion, is known only by its place in this text.
        let inner =
            |at: &usize| self.nodes[*at].as_ref().map_or(hash((self.text_hash, at)), |node| node.layout);
        let parts = match &shape {
            Shape::Null | Shape::Boolean | Shape::Float | Shape::Double | Shape::Bytes | Shape::String => 0,
            Shape::Int(unit) | Shape::Long(unit) => hash(unit),
            Shape::Fixed(size) => hash(size),
            Shape::Decimal(decimal) => hash(decimal),
            Shape::Enum { symbols, .. } => hash(symbols),
            Shape::Array(item) | Shape::Map(item) => inner(item),
            Shape::Union(union) => hash(union.branches.iter().map(inner).collect::<Vec<_>>()),
            Shape::Record(fields) => {
                hash(fields.iter().map(|field| (&field.name, inner(&field.node))).collect::<Vec<_>>())
            }
        };
        let layout = hash((name, std::mem::discriminant(&shape), parts));
        Node { shape, name: name.into(), aliases: Vec::new(), branch_id: Note::branch_id(name), layout }
    }
}

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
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
