//! A line of input to the bytes that a producer would have sent.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::error::Category;
use serde_json::value::RawValue;
use weir_crds::Duration;
use weir_crds::pipeline::{Format, Pipeline};
use weir_engine::{Header, Record};
use weir_expr::Value;
use weir_format::{Codec, Part};

use super::headers::Headers;
use super::schemas::{AvroInput, Schemas};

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
    headers: Option<Headers>,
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

enum Encoder {
    Plain(Codec),
    Avro(AvroInput),
}

pub struct Inputs {
    /// The key's and the value's, by topic.
    codecs: BTreeMap<String, [Encoder; 2]>,
    json: Codec,
    last_timestamp: i64,
}

impl Inputs {
    pub fn new(pipelines: &[Pipeline], schemas: &Schemas) -> Result<Self> {
        let mut codecs = BTreeMap::new();
        // Where several pipelines read a topic, the first one's formats count.
        for source in pipelines.iter().rev().map(|pipeline| &pipeline.from) {
            let Some(topic) = &source.topic else { continue };
            let encoder = |format: Option<Format>, schema: &Option<String>, part, suffix| match format
                .or(schema.as_ref().map(|_| Format::Avro))
                .unwrap_or_default()
            {
                Format::Avro => schemas.input(topic, suffix).map(Encoder::Avro),
                format => Ok(Encoder::Plain(Codec::new(format, topic, part, None)?)),
            };
            let key = encoder(source.key_format, &source.key_schema, Part::Key, "key")?;
            let value = encoder(source.value_format, &source.value_schema, Part::Value, "value")?;
            codecs.insert(topic.clone(), [key, value]);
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
            headers: line.headers.unwrap_or_default().0,
        };
        self.last_timestamp = record.timestamp;
        Ok(Event::Record(record))
    }

    fn topic(&self, name: Option<&str>) -> Result<(&String, &[Encoder; 2])> {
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

    fn bytes(
        &self,
        encoder: &Encoder,
        json: Option<&RawValue>,
        text: Option<String>,
    ) -> Result<Option<Vec<u8>>> {
        let Some(json) = json else { return Ok(text.map(String::into_bytes)) };
        ensure!(text.is_none(), "it is given twice, once as text");
        let codec = match encoder {
            Encoder::Plain(codec) => codec,
            Encoder::Avro(avro) => return avro.encode(&self.decode(json)?).map(Some),
        };
        let format = codec.format();
        if format == Format::Json {
            return Ok(Some(crate::json::compact(json.get()).into_bytes()));
        }
        let typed = self.decode(json)?;
        let value = match (format, typed.plain()) {
            (Format::Bytes, Value::String(text)) => {
                STANDARD.decode(text.as_str()).context("the format bytes takes base64")?.as_slice().into()
            }
            (Format::String, Value::String(_)) => typed,
            (Format::Long | Format::Int | Format::Double, number) if number.approximate().is_some() => typed,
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
