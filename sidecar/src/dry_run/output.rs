//! A record that the app wrote, as a line of JSON.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::value::RawValue;
use weir_engine::Produced;
use weir_format::{Codec, Part, SchemaRegistry};
use weir_plan::WindowSuffix;

use super::headers::Headers;
use crate::json::to_json;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    topic: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<Window>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_text: Option<String>,
    timestamp: i64,
    #[serde(skip_serializing_if = "Headers::is_empty")]
    headers: Headers,
}

/// What a windowed key holds. Only a session's has the end.
#[derive(Serialize)]
struct Window {
    start: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<i64>,
}

pub fn line(record: &Produced, registry: &Arc<dyn SchemaRegistry>) -> Result<String> {
    let (key, window) = match (record.key.as_deref(), record.shape.window) {
        (Some(key), Some(suffix)) => {
            let (key, window) = split_window(key, suffix).context("a windowed key is too short")?;
            (Some(key), Some(window))
        }
        (key, _) => (key, None),
    };
    let show = |format, part, bytes: Option<&[u8]>| -> Result<_> {
        let json = to_json(&Codec::new(format, &record.topic.name, part, Some(registry))?, bytes).ok();
        let undecodable = bytes.filter(|_| json.is_none()).map(text);
        Ok((json, undecodable))
    };
    let (key, key_text) = show(record.shape.key, Part::Key, key)?;
    let (value, value_text) = show(record.shape.value, Part::Value, record.value.as_deref())?;
    let headers = Headers(
        record.headers.iter().map(|(name, value)| (text(name), value.as_deref().map(text))).collect(),
    );
    let (topic, timestamp) = (&record.topic.name, record.timestamp);
    Ok(serde_json::to_string(&Line { topic, key, key_text, window, value, value_text, timestamp, headers })?)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn split_window(key: &[u8], suffix: WindowSuffix) -> Option<(&[u8], Window)> {
    let (key, start) = key.split_last_chunk()?;
    let (key, end) = match suffix {
        WindowSuffix::Start => (key, None),
        WindowSuffix::EndAndStart => {
            key.split_last_chunk().map(|(key, end)| (key, Some(i64::from_be_bytes(*end))))?
        }
    };
    Some((key, Window { start: i64::from_be_bytes(*start), end }))
}
