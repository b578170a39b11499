//! The JSON of an answer. The comments on its types go into the OpenAPI document.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use weir_crds::pipeline::Format;
use weir_format::FormatError;

use super::placement::Hint;

/// A page ends with the entry that takes it over this.
pub const PAGE_BYTES: usize = 256 << 10;

#[derive(Debug, Serialize, ToSchema)]
pub struct StoreList {
    pub stores: Vec<StoreInfo>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreInfo {
    pub name: String,
    /// The named topology that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    pub kind: Kind,
    /// Every pod has all of it.
    pub global: bool,
    #[schema(value_type = String)]
    pub key_format: Format,
    #[schema(value_type = String)]
    pub value_format: Format,
    pub partitions: u32,
    /// The topic that its offsets are in.
    pub changelog: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub enum Kind {
    KeyValue,
    Window,
    Session,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// As the store's key format reads it.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub key: Option<Box<RawValue>>,
    /// In place of `key`, if its bytes do not fit the format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// As the store's value format reads it.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub value: Option<Box<RawValue>>,
    /// In place of `value`, if its bytes do not fit the format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_base64: Option<String>,
    /// Of its changelog record, in epoch ms.
    pub timestamp: i64,
    /// Absent in a global store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
}

fn even_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl Entry {
    /// The memory that it takes, about.
    pub fn bytes(&self) -> usize {
        let json = [&self.key, &self.value].into_iter().flatten().map(|json| json.get().len());
        let base64 = [&self.key_base64, &self.value_base64].into_iter().flatten().map(String::len);
        size_of::<Self>() + json.chain(base64).sum::<usize>()
    }
}

/// In epoch ms. A tumbling or hopping window excludes its end; a sliding window and a session include it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

/// The copy of one partition that was read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Position {
    pub partition: u32,
    /// The copy held every committed changelog record below this offset, and no other.
    pub offset: i64,
    /// The ordinal of the pod that has the copy.
    pub pod: u32,
    /// An earlier answer may have been newer.
    pub stale: bool,
    /// How many offsets lay between the copy and the changelog's end, when the pod last heard of it.
    pub lag: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub entry: Entry,
    pub positions: Vec<Position>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Page {
    pub entries: Vec<Entry>,
    pub positions: Vec<Position>,
    /// The `cursor` of the next page. Only null means the end: a page may be short, or empty.
    pub next: Option<String>,
    /// Only between pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore, value_type = Option<Value>)]
    pub hint: Option<Hint>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub reason: Reason,
    /// The cause, and the way out.
    pub message: String,
    /// With KeyNotFound: where the key was looked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum Reason {
    BadRequest,
    WrongStoreKind,
    Unauthorized,
    TlsRequired,
    NotQueryable,
    StoreNotFound,
    KeyNotFound,
    Busy,
    StoreFailed,
    Unavailable,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), positions: Vec::new() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(Reason::BadRequest, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(Reason::Unavailable, message)
    }

    pub fn ambiguous_offset() -> Self {
        Self::bad_request("each partition has its own offsets, so minOffset needs partition")
    }
}

impl From<FormatError> for Refusal {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Invalid(cause) => Self::bad_request(cause),
            FormatError::Unavailable(_) | FormatError::Pending(_) => Self::unavailable(error),
        }
    }
}
