//! The rows of a table that has no store of its own.

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::JoinKind;

/// How to find a row of a table that has no store of its own: read it from `store`, and take the steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct View {
    pub store: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ViewStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum ViewStep {
    Filter(String),
    Map(String),
    /// Only on the way to a sink.
    Headers(String),
    Join {
        store: String,
        kind: JoinKind,
        value: String,
    },
}

impl View {
    /// Every store that a row is made from.
    pub fn stores(&self) -> impl Iterator<Item = &String> {
        let joined = self.steps.iter().filter_map(|step| match step {
            ViewStep::Join { store, .. } => Some(store),
            ViewStep::Filter(_) | ViewStep::Map(_) | ViewStep::Headers(_) => None,
        });
        std::iter::once(&self.store).chain(joined)
    }
}
