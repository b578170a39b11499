//! A line of input to the bytes that a producer would have sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::error::Category;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json};
use weir_crds::Duration;
use weir_crds::pipeline::{Format, Pipeline};
use weir_engine::{Header, Record};
use weir_expr::Value;
use weir_format::{Codec, Part, SchemaRegistry};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Line<'a> {
    topic: Option<String>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(borrow)]
    timestamp: Option<&'a RawValue>,
    headers: Option<Map<String, Json>>,
    /// The bytes themselves, whatever the format, for records that cannot be decoded.
    key_text: Option<String>,
    value_text: Option<String>,
    wait: Option<Duration>,
}

pub enum Event {
    Record(InputRecord),
    Wait(u64),
}

pub struct InputRecord {
    topic: String,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<String>)>,
}

impl InputRecord {
    pub fn lend<T>(&self, take: impl FnOnce(&str, &Record<'_>) -> T) -> T {
        let headers: Vec<Header<'_>> = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_bytes(), value.as_deref().map(str::as_bytes)))
            .collect();
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        take(&self.topic, &Record { offset: 0, timestamp: self.timestamp, key, value, headers: &headers })
    }
}

pub struct Inputs {
    /// The key's codec and the value's, by topic.
    codecs: BTreeMap<String, [Codec; 2]>,
    json: Codec,
    last_timestamp: i64,
}

impl Inputs {
    pub fn new(pipelines: &[Pipeline], registry: &Arc<dyn SchemaRegistry>) -> Result<Self> {
        let mut codecs = BTreeMap::new();
        // Where several pipelines read a topic, the first one's formats count.
        for source in pipelines.iter().rev().map(|pipeline| &pipeline.from) {
            let Some(topic) = &source.topic else { continue };
            let codec = |format: Option<Format>, part| {
                Codec::new(format.unwrap_or_default(), topic, part, Some(registry))
            };
            codecs.insert(
                topic.clone(),
                [codec(source.key_format, Part::Key)?, codec(source.value_format, Part::Value)?],
            );
        }
        Ok(Self { codecs, json: Codec::new(Format::Json, "", Part::Value, None)?, last_timestamp: 0 })
    }

    pub fn parse(&mut self, text: &str) -> Result<Event> {
        ensure!(text.starts_with('{'), "expected one JSON object on each line, as in {EXAMPLE}");
        let line: Line<'_> = serde_json::from_str(text).map_err(describe)?;
        if let Some(wait) = line.wait {
            ensure!(
                line.topic.is_none() && line.key.is_none() && line.value.is_none(),
                "wait takes a line of its own"
            );
            return Ok(Event::Wait(wait.as_millis()));
        }
        let (topic, [key_codec, value_codec]) = self.topic(line.topic.as_deref())?;
        let timestamp = line.timestamp.map(|time| self.timestamp(time)).transpose().context("timestamp")?;
        let record = InputRecord {
            topic: topic.clone(),
            timestamp: timestamp.unwrap_or(self.last_timestamp),
            key: self.bytes(key_codec, line.key, line.key_text).context("key")?,
            value: self.bytes(value_codec, line.value, line.value_text).context("value")?,
            headers: line
                .headers
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, header_text(value)))
                .collect(),
        };
        self.last_timestamp = record.timestamp;
        Ok(Event::Record(record))
    }

    fn topic(&self, name: Option<&str>) -> Result<(&String, &[Codec; 2])> {
        let found = match name {
            Some(name) => self.codecs.get_key_value(name),
            None => self.codecs.first_key_value().filter(|_| self.codecs.len() == 1),
        };
        found.ok_or_else(|| {
            let cause = name.map_or("the line names no topic".into(), |name| {
                format!("no pipeline reads the topic {name:?}")
            });
            anyhow!("{cause}; the app reads {}", self.codecs.keys().cloned().collect::<Vec<_>>().join(", "))
        })
    }

    fn decode(&self, json: &RawValue) -> Result<Value> {
        Ok(self.json.decode(Some(json.get().as_bytes()))?)
    }

    fn timestamp(&self, json: &RawValue) -> Result<i64> {
        Ok(self.decode(json)?.epoch_millis()?)
    }

    fn bytes(&self, codec: &Codec, json: Option<&RawValue>, text: Option<String>) -> Result<Option<Vec<u8>>> {
        let Some(json) = json else { return Ok(text.map(String::into_bytes)) };
        ensure!(text.is_none(), "it is given twice, once as text");
        let format = codec.format();
        if format == Format::Json {
            return Ok(Some(super::output::compact(json.get()).into_bytes()));
        }
        let value = match (format, self.decode(json)?) {
            (Format::Bytes, Value::String(text)) => {
                STANDARD.decode(text.as_str()).context("the format bytes takes base64")?.as_slice().into()
            }
            (Format::String, value @ Value::String(_))
            | (Format::Long | Format::Int | Format::Double, value @ (Value::Int(_) | Value::Double(_)))
            | (Format::Avro, value) => value,
            (Format::String | Format::Bytes, value) => bail!(
                "the topic's format is {format}, but this is a JSON {}; put it in quotes, or set the format in `from`",
                value.type_of()
            ),
            (_, value) => bail!(
                "the topic's format is {format}, but this is a JSON {}; write a number",
                value.type_of()
            ),
        };
        let mut bytes = Vec::new();
        Ok(codec.encode(&value, &mut bytes)?.then_some(bytes))
    }
}

const EXAMPLE: &str = r#"{"topic": "clicks", "key": "a", "value": "b"}"#;

/// serde counts lines within the one line that it was given.
fn describe(error: serde_json::Error) -> anyhow::Error {
    let message = error.to_string().replace(" at line 1 column ", " at column ");
    match error.classify() {
        Category::Data => anyhow!(message),
        Category::Eof => anyhow!("invalid JSON: {message}; write each record whole, on one line"),
        Category::Syntax | Category::Io => anyhow!("invalid JSON: {message}"),
    }
}

fn header_text(value: Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
