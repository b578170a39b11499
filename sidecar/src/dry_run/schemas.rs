//! Avro without a registry.

use std::fs;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use weir_crds::manifest::decode_text;
use weir_crds::pipeline::{Format, Pipeline};
use weir_format::{Codec, MemoryRegistry, Part, SchemaRegistry};

#[derive(Clone, Debug)]
pub struct SchemaFile {
    subject: String,
    path: PathBuf,
}

impl FromStr for SchemaFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            Some((subject, path)) if subject.ends_with("-key") || subject.ends_with("-value") => {
                Ok(Self { subject: subject.into(), path: path.into() })
            }
            _ => Err("write TOPIC-value=FILE or TOPIC-key=FILE"),
        }
    }
}

pub fn registry(files: &[SchemaFile]) -> Result<Arc<dyn SchemaRegistry>> {
    let registry: Arc<dyn SchemaRegistry> = Arc::new(MemoryRegistry::default());
    for file in files {
        let register = || -> Result<u32> {
            let text = decode_text(&fs::read(&file.path)?)?.into_owned();
            let (topic, suffix) = file.subject.rsplit_once('-').unwrap_or_default();
            let part = if suffix == "key" { Part::Key } else { Part::Value };
            Codec::new(Format::Avro, topic, part, Some(&registry))?
                .with_schema(Some(&text), Default::default())?;
            Ok(registry.register(&file.subject, &text)?)
        };
        register().with_context(|| format!("--schema {}", file.path.display()))?;
    }
    Ok(registry)
}

/// Turns Avro into JSON wherever no schema is at hand, so that any app can be tried. Says whether it did.
pub fn replace_unknown_avro(pipelines: &mut Vec<Pipeline>, registry: &dyn SchemaRegistry) -> Result<bool> {
    let written = serde_json::to_value(&*pipelines)?;
    let mut replaced = written.clone();
    replace(&mut replaced, registry);
    let changed = replaced != written;
    *pipelines = serde_json::from_value(replaced)?;
    Ok(changed)
}

fn replace(settings: &mut Value, registry: &dyn SchemaRegistry) {
    for part in ["key", "value"] {
        let format = format!("{part}Format");
        let is_given = |topic| registry.latest(&format!("{topic}-{part}")).is_ok();
        let is_known =
            settings[format!("{part}Schema")].is_string() || settings["topic"].as_str().is_some_and(is_given);
        if settings[&format] == "avro" && !is_known {
            settings[&format] = "json".into();
        }
    }
    match settings {
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, registry)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, registry)),
        _ => {}
    }
}
