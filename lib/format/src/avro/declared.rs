//! A schema that a manifest gives to write with, and the subjects that it is registered under.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use serde_json::Value as Json;
use weir_crds::pipeline::SubjectStrategy;

use super::read::{NO_BRANCH, Reader};
use super::schema::{Schema, Shape};
use crate::{FormatError, SchemaRegistry};

pub(super) struct Declared {
    pub schema: Schema,
    /// One for each record of a union whose records are named subjects, and else just one.
    subjects: Vec<Subject>,
    is_split: bool,
}

pub(super) struct Subject {
    pub name: String,
    text: String,
    /// Asked for at the first write and then kept, so equal values give equal bytes.
    id: OnceLock<u32>,
}

impl Subject {
    pub fn id(&self, registry: &dyn SchemaRegistry) -> Result<u32, FormatError> {
        match self.id.get() {
            Some(id) => Ok(*id),
            None => registry.register(&self.name, &self.text).map(|id| *self.id.get_or_init(|| id)),
        }
    }
}

impl Declared {
    /// `own_subject` is the one that goes by the topic alone.
    pub fn new(
        schema: Schema,
        text: &str,
        strategy: SubjectStrategy,
        topic: &str,
        own_subject: &str,
    ) -> Result<Self, FormatError> {
        let subject = |node: usize, text: String| {
            let name = match (strategy, &schema[node].shape) {
                (SubjectStrategy::TopicName, _) => own_subject.to_owned(),
                (SubjectStrategy::RecordName, Shape::Record(_)) => schema[node].name.to_string(),
                (SubjectStrategy::TopicRecordName, Shape::Record(_)) => {
                    format!("{topic}-{}", schema[node].name)
                }
                _ => return None,
            };
            Some(Subject { name, text, id: OnceLock::new() })
        };
        let (subjects, is_split) = match &schema[schema.root].shape {
            Shape::Union(union) if strategy != SubjectStrategy::TopicName => {
                let subjects = union.branches.iter().zip(branches_apart(text));
                (subjects.map(|(node, text)| subject(*node, text)).collect::<Option<Vec<_>>>(), true)
            }
            _ => (subject(schema.root, text.to_owned()).map(|only| vec![only]), false),
        };
        let subjects = subjects.filter(|subjects| !subjects.is_empty()).ok_or_else(|| {
            FormatError::Invalid(
                "a subject that is named after a record needs a record, or a union of records".into(),
            )
        })?;
        Ok(Self { schema, subjects, is_split })
    }

    /// The subject of every value, unless that depends on the value.
    pub fn only_subject(&self) -> Option<&Subject> {
        self.subjects.first().filter(|_| !self.is_split)
    }

    /// The subject of the datum that begins at `start`. It then is the bare record, without the union's index.
    pub fn split(&self, out: &mut Vec<u8>, start: usize) -> Result<&Subject, FormatError> {
        let mut reader = Reader::new(&self.schema, &out[start..]);
        let subject =
            reader.choice(&self.subjects, NO_BRANCH).map_err(|cause| FormatError::Invalid(cause.into()))?;
        let record = out.len() - reader.rest.len();
        out.drain(start..record);
        Ok(subject)
    }
}

/// Each branch of a valid union as a schema of its own, with the types that it takes from the others.
///
/// This works on the JSON, so that a registry finds the schemas that it has already, with all their attributes.
fn branches_apart(union: &str) -> Vec<String> {
    let mut branches: Vec<Json> = serde_json::from_str(union).unwrap_or_default();
    let mut types = Types::default();
    branches.iter_mut().for_each(|branch| types.collect(branch, ""));
    let apart = |mut branch| {
        types.inline(&mut branch, "", &mut HashSet::new());
        branch.to_string()
    };
    branches.into_iter().map(apart).collect()
}

/// The definitions of named types, by full name. In them, each named type is a reference.
#[derive(Default)]
struct Types(HashMap<String, Json>);

impl Types {
    fn collect(&mut self, json: &mut Json, namespace: &str) {
        let is_named = matches!(json["type"].as_str(), Some("record" | "enum" | "fixed"));
        let Some(name) = json["name"].as_str().filter(|_| is_named) else {
            return inner_types(json).into_iter().for_each(|inner| self.collect(inner, namespace));
        };
        let name = qualified(name, json["namespace"].as_str().unwrap_or(namespace));
        inner_types(json).into_iter().for_each(|inner| self.collect(inner, namespace_of(&name)));
        // The dot keeps a name without a namespace from taking that of its surroundings.
        let reference = if name.contains('.') { name.clone() } else { format!(".{name}") };
        self.0.insert(name, std::mem::replace(json, reference.into()));
    }

    fn inline<'a>(&'a self, json: &mut Json, mut namespace: &'a str, defined: &mut HashSet<String>) {
        let name = json.as_str().map(|name| qualified(name, namespace));
        if let Some((name, definition)) = name.and_then(|name| self.0.get_key_value(&name)) {
            if !defined.insert(name.clone()) {
                *json = if namespace.is_empty() || name.contains('.') {
                    name.as_str().into()
                } else {
                    json.take()
                };
                return;
            }
            *json = definition.clone();
            let own = namespace_of(name);
            if own != namespace && json["name"].as_str().is_some_and(|name| !name.contains('.')) {
                json["namespace"] = own.into();
            }
            namespace = own;
        }
        inner_types(json).into_iter().for_each(|inner| self.inline(inner, namespace, defined));
    }
}

fn qualified(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

fn namespace_of(full_name: &str) -> &str {
    full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
}

/// The places in a type where other types stand.
fn inner_types(json: &mut Json) -> Vec<&mut Json> {
    let place = match json["type"].as_str() {
        Some("record") => "fields",
        Some("array") => "items",
        Some("map") => "values",
        _ => "type",
    };
    match json {
        Json::Array(branches) => branches.iter_mut().collect(),
        record if place == "fields" => {
            let fields = record[place].as_array_mut().into_iter().flatten();
            fields.filter_map(|field| field.get_mut("type")).collect()
        }
        other => other.get_mut(place).into_iter().collect(),
    }
}
