//! Any Kubernetes object, as JSON.

use std::ops::Deref;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Index it as a JSON value: `app["status"]["replicas"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(pub Value);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    /// The string at a JSON pointer, or an empty one.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The elements of the list at a JSON pointer, if there is one.
    pub fn items(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// The condition of that type, unless it is about an earlier generation.
    pub fn condition(&self, type_: &str) -> Result<Object> {
        let condition = self.items("/status/conditions").find(|condition| condition["type"] == type_);
        let condition = condition.with_context(|| format!("there is no {type_} in {}", self["status"]))?;
        let (seen, generation) = (&condition["observedGeneration"], &self["metadata"]["generation"]);
        let is_weirs = self.text("/apiVersion").starts_with("weir.dev/");
        ensure!(!is_weirs || seen == generation, "at generation {generation} it still has {condition}");
        Ok(Object(condition.clone()))
    }

    pub fn ensure_ready(&self) -> Result<()> {
        ensure!(self.condition("Ready")?["status"] == "True", "its status is {}", self["status"]);
        Ok(())
    }
}
