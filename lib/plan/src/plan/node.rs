//! The nodes of a sub-topology, with every name and default resolved. Expressions are held as text.

use serde::{Deserialize, Serialize};

use super::op::Op;

/// The variables of an expression, by slot: those of the record, then `added` by the step, then the window.
pub fn variables(added: &[&'static str], windowed: bool) -> Vec<&'static str> {
    let window: &[&str] = if windowed { &["window"] } else { &[] };
    [&["key", "value", "headers", "timestamp"], added, window].concat()
}

pub const KEY_SLOT: usize = 0;
pub const VALUE_SLOT: usize = 1;
pub const HEADERS_SLOT: usize = 2;
pub const ADDED_SLOT: usize = 4;

pub const ITEM: &[&str] = &["item"];
pub const ACC: &[&str] = &["acc"];
pub const SIDES: &[&str] = &["left", "right"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Node {
    pub pipeline: String,
    /// Where the pipeline asks for it: `from`, `steps[1]` or `to`.
    pub place: String,
    /// A failure undoes the record's effects back to where it came under this policy.
    pub policy: String,
    pub op: Op,
    /// The nodes that get its results, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    pub on_error: FailureAction,
    pub on_late: FailureAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum FailureAction {
    Stop,
    Skip,
    DeadLetter(String),
}
