//! Values as the standard tells them apart. Weir's own equality is under test, so it is not used.

use std::fmt;

use anyhow::{Context, Result, bail};
use weir_expr::{Map, Nanos, Note, Type, Value};

use crate::textproto::Node;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    /// By its bits, so the zeros differ. There is one NaN.
    Double(u64),
    String(String),
    Bytes(Vec<u8>),
    Type(String),
    Timestamp(i128),
    Duration(i128),
    List(Vec<Datum>),
    /// Sorted, since the standard's maps have no order.
    Map(Vec<(Datum, Datum)>),
    /// Of the standard alone.
    Message(String),
    /// Of Weir alone.
    Other(String),
}

impl Datum {
    pub fn double(number: f64) -> Self {
        Self::Double(if number.is_nan() { f64::NAN } else { number }.to_bits())
    }

    fn map(mut entries: Vec<(Self, Self)>) -> Self {
        entries.sort();
        Self::Map(entries)
    }

    /// Reads a `cel.expr.Value`.
    pub fn read(value: &Node) -> Result<Self> {
        let [(kind, node)] = &value.fields[..] else { bail!("a value must have one field") };
        Ok(match kind.as_str() {
            "null_value" => Self::Null,
            "bool_value" => Self::Bool(node.text()?.to_lowercase().parse()?),
            "int64_value" => Self::Int(node.text()?.parse()?),
            "uint64_value" => Self::Uint(node.text()?.parse()?),
            "double_value" => Self::double(node.text()?.parse()?),
            "string_value" => Self::String(node.text()?.into()),
            "bytes_value" => Self::Bytes(node.bytes.clone()),
            "type_value" => Self::Type(node.text()?.into()),
            "list_value" => Self::List(node.all("values").map(Self::read).collect::<Result<_>>()?),
            "map_value" => {
                let entry =
                    |entry: &Node| Ok((Self::read(entry.get("key"))?, Self::read(entry.get("value"))?));
                Self::map(node.all("entries").map(entry).collect::<Result<_>>()?)
            }
            "object_value" => Self::read_any(node)?,
            other => bail!("the runner does not know `{other}`"),
        })
    }

    fn read_any(any: &Node) -> Result<Self> {
        let (url, message) = any.fields.first().context("an object has no type")?;
        let part =
            |name| message.all(name).next().map_or(Ok(0), |part| anyhow::Ok(part.text()?.parse::<i64>()?));
        let nanos = || anyhow::Ok(i128::from(part("seconds")?) * 1_000_000_000 + i128::from(part("nanos")?));
        Ok(match url.rsplit('/').next().unwrap_or(url) {
            "google.protobuf.Timestamp" => Self::Timestamp(nanos()?),
            "google.protobuf.Duration" => Self::Duration(nanos()?),
            other => Self::Message(other.into()),
        })
    }

    pub fn of(value: &Value) -> Self {
        let named =
            value.notes().find_map(|note| if let Note::Names(named) = note { Some(*named) } else { None });
        if let Some(named) = named {
            return Self::Type(standard_name(named).into());
        }
        match value.plain() {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::Uint(number) => Self::Uint(*number),
            Value::Double(number) => Self::double(*number),
            Value::String(text) if value.type_of() == Type::String => Self::String(text.to_string()),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::Timestamp(time) => Self::Timestamp(time.get()),
            Value::Duration(length) => Self::Duration(length.get()),
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Map(map) => Self::map(
                map.iter().map(|(key, value)| (Self::String(key.to_string()), Self::of(value))).collect(),
            ),
            Value::Pairs(pairs) => {
                Self::map(pairs.iter().map(|(key, value)| (Self::of(key), Self::of(value))).collect())
            }
            other => Self::Other(format!("{} {other:?}", value.type_of())),
        }
    }

    /// `None` for what no record can hold.
    pub fn to_value(&self) -> Option<Value> {
        Some(match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Uint(number) => Value::Uint(*number),
            Self::Double(bits) => f64::from_bits(*bits).into(),
            Self::String(text) => text.as_str().into(),
            Self::Bytes(bytes) => bytes[..].into(),
            Self::Timestamp(nanos) => Value::Timestamp(Nanos::time(*nanos).ok()?),
            Self::Duration(nanos) => Value::Duration(Nanos::length(*nanos).ok()?),
            Self::List(items) => items.iter().map(Self::to_value).collect::<Option<_>>()?,
            Self::Map(entries) => {
                let pairs = entries.iter().map(|(key, value)| key.to_value().zip(value.to_value()));
                let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
                let mut map = Map::new();
                for (key, value) in &pairs {
                    let Some(key) = key.as_str() else { return Some(Value::Pairs(pairs.into())) };
                    map.insert(key.into(), value.clone());
                }
                map.into()
            }
            Self::Type(_) | Self::Message(_) | Self::Other(_) => return None,
        })
    }
}

/// The name by which an expression refers to the type, in Weir as in the standard.
fn standard_name(named: Type) -> &'static str {
    match named {
        Type::Null => "null_type",
        Type::Timestamp => "google.protobuf.Timestamp",
        Type::Duration => "google.protobuf.Duration",
        other => other.name(),
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Uint(number) => write!(f, "{number}u"),
            Self::Double(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::String(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::Timestamp(nanos) => write!(f, "the time {nanos} ns"),
            Self::Duration(nanos) => write!(f, "the duration {nanos} ns"),
            Self::List(items) => {
                write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{key}: {value}"));
                write!(f, "{{{}}}", Vec::from_iter(entries).join(", "))
            }
            Self::Type(name) | Self::Message(name) | Self::Other(name) => f.write_str(name),
        }
    }
}
