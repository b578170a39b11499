//! Avro without a registry.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use weir_crds::manifest::decode_text;
use weir_crds::pipeline::Pipeline;
use weir_expr::Value;
use weir_format::{JsonToAvro, MemoryRegistry, SchemaRegistry};

use super::NamedFile;

/// Those of `--schema`, and those that the manifest has for its topics.
pub struct Schemas {
    pub registry: Arc<dyn SchemaRegistry>,
    /// The texts of `--schema`, by subject.
    pub given: BTreeMap<String, String>,
    /// The subjects that are named after a record, each with the topic that it is for, if it names one.
    records: BTreeMap<String, Option<String>>,
    /// The topics that the app writes.
    sinks: BTreeSet<String>,
}

impl Schemas {
    pub(super) fn new(files: &[NamedFile], pipelines: &[Pipeline]) -> Result<Self> {
        let sinks = pipelines.iter().filter_map(|pipeline| pipeline.to.as_ref());
        let mut schemas = Self {
            registry: Arc::new(MemoryRegistry::default()),
            given: BTreeMap::new(),
            records: BTreeMap::new(),
            sinks: sinks.clone().map(|sink| sink.topic.clone()).collect(),
        };
        for file in files {
            schemas.add(file).with_context(|| format!("--schema {}", file.path.display()))?;
        }
        let written = sinks.map(|sink| (&sink.topic, [&sink.key_schema, &sink.value_schema]));
        let read = pipelines.iter().map(|pipeline| &pipeline.from);
        let read =
            read.filter_map(|from| Some((from.topic.as_ref()?, [&from.key_schema, &from.value_schema])));
        for (topic, texts) in written.chain(read) {
            for (part, text) in ["key", "value"].into_iter().zip(texts) {
                let subject = format!("{topic}-{part}");
                if let Some(text) = text.as_ref().filter(|_| !schemas.has(&subject)) {
                    schemas.registry.register(&subject, text)?;
                }
            }
        }
        Ok(schemas)
    }

    fn add(&mut self, NamedFile { name: subject, path }: &NamedFile) -> Result<()> {
        let text = decode_text(&fs::read(path)?)?.into_owned();
        self.registry.register(subject, &text)?;
        let encoder = self.encoder(subject)?;
        if !subject.ends_with("-key") && !subject.ends_with("-value") {
            let (topic, name) =
                subject.rsplit_once('-').map_or((None, &**subject), |(topic, name)| (Some(topic), name));
            if encoder.record_name() != Some(name) {
                let own =
                    encoder.record_name().map(|name| format!(", or this record's {name} or TOPIC-{name}"));
                bail!("the subject {subject} is not TOPIC-value or TOPIC-key{}", own.unwrap_or_default());
            }
            self.records.insert(subject.clone(), topic.map(str::to_owned));
        }
        self.given.insert(subject.clone(), text);
        Ok(())
    }

    fn has(&self, subject: &str) -> bool {
        self.registry.latest(subject).is_ok()
    }

    fn encoder(&self, subject: &str) -> Result<JsonToAvro> {
        Ok(JsonToAvro::new(subject, &self.registry.latest(subject)?)?)
    }

    /// Those that a producer may have written the topic's keys or values under. The topic's own is the last.
    fn input_subjects(&self, topic: &str, part: &str) -> Vec<String> {
        let own = format!("{topic}-{part}");
        let records = |of: Option<&str>| {
            let subjects = self.records.iter().filter(|(_, topic)| topic.as_deref() == of);
            subjects.map(|(subject, _)| subject.clone()).collect()
        };
        let mut subjects: Vec<String> = Vec::new();
        if !self.given.contains_key(&own) && !self.sinks.contains(topic) {
            subjects = records(Some(topic));
            if subjects.is_empty() {
                subjects = records(None);
            }
        }
        subjects.extend(self.has(&own).then_some(own));
        subjects
    }

    pub fn input(&self, topic: &str, part: &str) -> Result<AvroInput> {
        let (own, mut subjects) = (format!("{topic}-{part}"), self.input_subjects(topic, part));
        let own = subjects.pop_if(|last| *last == own).map(|own| self.encoder(&own)).transpose()?;
        Ok(AvroInput {
            records: subjects.iter().map(|subject| self.encoder(subject)).collect::<Result<_>>()?,
            own,
        })
    }

    /// Turns Avro into JSON wherever no schema is at hand, so that any app can be tried. Says whether it did.
    pub fn replace_unknown_avro(&self, pipelines: &mut Vec<Pipeline>) -> Result<bool> {
        let written = serde_json::to_value(&*pipelines)?;
        let mut replaced = written.clone();
        self.replace(&mut replaced);
        let changed = replaced != written;
        *pipelines = serde_json::from_value(replaced)?;
        Ok(changed)
    }

    fn replace(&self, settings: &mut Json) {
        for part in ["key", "value"] {
            let format = format!("{part}Format");
            let is_known = settings[format!("{part}Schema")].is_string()
                || settings["topic"]
                    .as_str()
                    .is_some_and(|topic| !self.input_subjects(topic, part).is_empty());
            if settings[&format] == "avro" && !is_known {
                settings[&format] = "json".into();
            }
        }
        match settings {
            Json::Array(items) => items.iter_mut().for_each(|item| self.replace(item)),
            Json::Object(fields) => fields.values_mut().for_each(|field| self.replace(field)),
            _ => {}
        }
    }
}

/// The schemas of an input's keys, or of its values.
pub struct AvroInput {
    /// Of subjects that are named after them.
    records: Vec<JsonToAvro>,
    /// The topic's own, for what fits none of those.
    own: Option<JsonToAvro>,
}

impl AvroInput {
    /// As in a union, `{"NAME": x}` chooses among records.
    pub fn encode(&self, json: &Value) -> Result<Vec<u8>> {
        let wrapper = json.as_map().filter(|map| map.len() == 1);
        let named = |record| Some((record, wrapper?.get(JsonToAvro::record_name(record)?)?));
        let mut fits =
            self.records.iter().filter_map(|record| Some((record.record_name()?, record.encode(json).ok()?)));
        match (fits.next(), fits.next(), self.records.iter().find_map(named), &self.own) {
            (Some((_, bytes)), None, ..) => Ok(bytes),
            (Some((first, _)), Some((second, _)), ..) => {
                bail!("the records {first} and {second} both fit; choose one, as in {{\"{first}\": x}}")
            }
            (None, _, Some((record, inner)), _) => Ok(record.encode(inner)?),
            (None, _, None, Some(own)) => Ok(own.encode(json)?),
            (None, _, None, None) => {
                let misfits = self.records.iter().filter_map(|record| record.encode(json).err());
                let causes = misfits.map(|misfit| weir_format::Cause::from(misfit).revealed().to_owned());
                bail!("{}", causes.collect::<Vec<_>>().join("; "))
            }
        }
    }
}
