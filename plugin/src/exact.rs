//! JSON whose numbers keep their digits in every output format, where a `Value` would round them to doubles.

use std::fmt;

use anyhow::Result;
use regex::{Captures, Regex};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use crate::output::Format;

/// More than a record may have. What lies deeper stays as its text.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Debug)]
pub enum Json {
    /// A number, as it was written.
    Raw(Box<RawValue>),
    Plain(Value),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    fn of(raw: Box<RawValue>, depth: usize) -> Self {
        let (text, inner) = (raw.get(), |raw| Self::of(raw, depth + 1));
        let parsed = match text.as_bytes().first().filter(|_| depth < MAX_DEPTH) {
            Some(b'[') => serde_json::from_str(text)
                .map(|items: Vec<_>| Self::List(items.into_iter().map(inner).collect())),
            Some(b'{') => serde_json::from_str(text).map(|Fields(fields)| {
                Self::Object(fields.into_iter().map(|(name, raw)| (name, inner(raw))).collect())
            }),
            Some(b'"' | b't' | b'f' | b'n') => serde_json::from_str(text).map(Self::Plain),
            _ => return Self::Raw(raw),
        };
        parsed.unwrap_or(Self::Raw(raw))
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    /// A string without its quotes, and anything else as JSON.
    pub fn text(&self) -> String {
        match self {
            Self::Plain(Value::String(text)) => text.clone(),
            other => serde_json::to_string(other).unwrap_or_default(),
        }
    }

    /// Puts `marker` and an index into `numbers` in the place of each number.
    fn masked(self, marker: &str, numbers: &mut Vec<Box<RawValue>>) -> Value {
        match self {
            Self::Raw(number) => {
                numbers.push(number);
                format!("{marker}{}", numbers.len() - 1).into()
            }
            Self::Plain(value) => value,
            Self::List(items) => items.into_iter().map(|item| item.masked(marker, numbers)).collect(),
            Self::Object(fields) => {
                fields.into_iter().map(|(name, value)| (name, value.masked(marker, numbers))).collect()
            }
        }
    }
}

/// As `Format::render`, for a value that holds some `Json`.
pub fn render<T: Serialize>(format: Format, value: &T, text: impl FnOnce(&T) -> String) -> Result<String> {
    if format != Format::Yaml {
        return format.render(value, text);
    }
    // The YAML writer takes numbers only as doubles, so a word that the data lacks stands in for them.
    let (json, mut numbers) = (serde_json::to_string(value)?, Vec::new());
    let mut markers = (0_u64..).map(|_| format!("n{:016x}n", random()));
    let marker = markers.find(|marker| !json.contains(marker)).unwrap_or_default();
    let masked = serde_json::from_str::<Json>(&json)?.masked(&marker, &mut numbers);
    let yaml = format.render(&masked, |_| String::new())?;
    let number = |found: &Captures<'_>| {
        found[1].parse().ok().and_then(|at: usize| numbers.get(at)).map_or("", |number| number.get())
    };
    Ok(Regex::new(&format!("{marker}([0-9]+)"))?.replace_all(&yaml, number).into_owned())
}

fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(json).map(|raw| Self::of(raw, 0))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Raw(raw) => raw.serialize(json),
            Self::Plain(value) => value.serialize(json),
            Self::List(items) => items.serialize(json),
            Self::Object(fields) => json.collect_map(fields.iter().map(|(name, value)| (name, value))),
        }
    }
}

/// In their order.
struct Fields(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_keeps_every_digit() {
        let text =
            r#"{"z":12345678901234567.89,"a":[1.10,1e400,-0,123456789012345678901234567890],"s":"1.10"}"#;
        let json: Json = serde_json::from_str(text).unwrap();
        let words = |format| {
            Vec::from_iter(render(format, &json, Json::text).unwrap().split_whitespace().map(str::to_owned))
        };
        assert_eq!(words(Format::Text), [text]);
        assert_eq!(words(Format::Json).concat(), text);
        let yaml =
            r#"z: 12345678901234567.89 a: - 1.10 - 1e400 - -0 - 123456789012345678901234567890 s: "1.10""#;
        assert_eq!(words(Format::Yaml).join(" "), yaml);
    }
}
