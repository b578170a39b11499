//! What a connection gives to each namespace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::KafkaConnectionSpec;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespaceRule {
    /// The namespace.
    pub name: String,
    /// It may own, read and write the topics whose names start with one of these, and use the application
    /// ids that do with a hyphen after them. Without any, it may own every name and use every id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefixes: Vec<String>,
    /// The prefixes of the other topics that its apps may read. An empty list allows none. Without the
    /// field, they may read any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<Vec<String>>,
    /// The prefixes of the other topics that its apps may write, as sinks or for dead letters and late
    /// records. An empty list allows none. Without the field, they may write any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handover {
    /// The namespace that may adopt.
    pub to: String,
    /// What it may adopt: the names that start with one of these. An application id counts with a hyphen
    /// after it, so `clicks-` covers the app `clicks`, its group and its internal topics.
    #[schemars(length(min = 1), inner(length(min = 1)))]
    pub prefixes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Own,
    Read,
    Write,
}

impl NamespaceRule {
    /// `None` stands for every name.
    fn allowed(&self, access: Access) -> Option<impl Iterator<Item = &String>> {
        let others: &[String] = match access {
            Access::Own if self.prefixes.is_empty() => return None,
            Access::Own => &[],
            Access::Read => self.reads.as_ref()?,
            Access::Write => self.writes.as_ref()?,
        };
        Some(self.prefixes.iter().chain(others))
    }
}

impl KafkaConnectionSpec {
    /// The error holds the prefixes that the namespace does have.
    pub fn check_access(&self, namespace: &str, access: Access, name: &str) -> Result<(), Vec<&str>> {
        let Some(rules) = &self.namespaces else { return Ok(()) };
        let mut prefixes = Vec::new();
        for rule in rules.iter().filter(|rule| rule.name == namespace) {
            let Some(allowed) = rule.allowed(access) else { return Ok(()) };
            prefixes.extend(allowed.map(String::as_str));
        }
        if prefixes.iter().any(|prefix| name.starts_with(prefix)) { Ok(()) } else { Err(prefixes) }
    }

    /// Whether some rule has `reads` or `writes`.
    pub fn limits_traffic(&self) -> bool {
        self.namespaces.iter().flatten().any(|rule| rule.reads.is_some() || rule.writes.is_some())
    }

    /// Whether the namespace may adopt `name` from another owner: a topic, or `<applicationId>-`.
    pub fn hands_over(&self, namespace: &str, name: &str) -> bool {
        let own = self.handovers.iter().filter(|handover| handover.to == namespace);
        own.flat_map(|handover| &handover.prefixes).any(|prefix| name.starts_with(prefix))
    }
}
