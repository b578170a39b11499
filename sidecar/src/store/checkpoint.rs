//! How far a store's files follow their changelog. It is stored in the same file as the data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_engine::StoreError;
use weir_plan::TopicId;

/// Covers this record and the layout of the keys beside it.
const FORMAT_VERSION: u32 = 1;
/// The same, for a global store that has its JSON or Avro keys in one spelling.
const KEYS_BY_VALUE_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    pub topic_id: TopicId,
    /// A task's store has one; a global store has every partition of its topic.
    pub partitions: BTreeMap<u32, ChangelogPosition>,
    /// Of the segments of time that its keys begin with. It follows from the grace that the store began with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment_length: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangelogPosition {
    /// The store holds every committed record below this offset.
    pub offset: i64,
    /// The changelog is known to have reached this far.
    pub seen_end: i64,
    /// When the copy was last at the changelog's end, or when its restore began; epoch ms.
    pub current_at: i64,
    /// The offset after the last record that it holds, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records_end: Option<i64>,
    /// That of the changelog's range. Offsets of another edition say nothing about this one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub edition: u16,
    /// The changelog took a new record at this offset, which the store had passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_at: Option<i64>,
}

fn is_zero(number: &u16) -> bool {
    *number == 0
}

impl ChangelogPosition {
    pub fn at_end(offset: i64, now_ms: i64) -> Self {
        Self { offset, seen_end: offset, current_at: now_ms, records_end: None, edition: 0, cut_at: None }
    }
}

impl Checkpoint {
    pub fn new(topic_id: TopicId) -> Self {
        Self { version: FORMAT_VERSION, topic_id, partitions: BTreeMap::new(), segment_length: None }
    }

    pub fn has_keys_by_value(&self) -> bool {
        self.version == KEYS_BY_VALUE_VERSION
    }

    pub(super) fn set_keys_by_value(&mut self, by_value: bool) {
        self.version = if by_value { KEYS_BY_VALUE_VERSION } else { FORMAT_VERSION };
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>, StoreError> {
        serde_json::to_vec(self).map_err(|error| StoreError::Other(error.to_string()))
    }

    /// A format that this release does not know counts as damage, so the store is rebuilt.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        match serde_json::from_slice::<Self>(bytes) {
            Ok(checkpoint) if [FORMAT_VERSION, KEYS_BY_VALUE_VERSION].contains(&checkpoint.version) => {
                Ok(checkpoint)
            }
            Ok(Self { version, .. }) => {
                Err(StoreError::Corrupt(format!("its format version {version} is unknown")))
            }
            Err(cause) => Err(StoreError::Corrupt(format!("its checkpoint cannot be read: {cause}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"version":1,"topicId":"b5Yl0XkqQ0u3m2dT7hGv1w","partitions":{"3":{"offset":7,"seenEnd":9,"currentAt":1000}}}"#;

    #[test]
    fn a_checkpoint_has_fixed_bytes() {
        let checkpoint = Checkpoint::decode(STORED.as_bytes()).unwrap();
        assert_eq!(
            checkpoint.partitions[&3],
            ChangelogPosition { seen_end: 9, ..ChangelogPosition::at_end(7, 1000) }
        );
        assert_eq!(checkpoint.encode().unwrap(), STORED.as_bytes());
    }

    #[test]
    fn a_checkpoint_from_a_newer_release_is_never_trusted() {
        let newer = STORED.replace(r#""version":1"#, r#""version":3"#);
        assert!(matches!(Checkpoint::decode(newer.as_bytes()), Err(StoreError::Corrupt(_))));
    }
}
