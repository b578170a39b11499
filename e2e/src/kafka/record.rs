use std::borrow::Cow;

use anyhow::{Context, Result};

/// A record to write, or one that was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// Without one, the key decides as it does in Java.
    pub partition: Option<i32>,
    /// Without one, the producer stamps the record.
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// Set only on a record that was read.
    pub offset: i64,
}

impl Record {
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::tombstone(key) }
    }

    /// The value is in the format of Kafka's `LongSerializer`.
    pub fn long(key: impl Into<Vec<u8>>, value: i64) -> Self {
        Self::new(key, value.to_be_bytes())
    }

    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..Self::default() }
    }

    pub fn on_partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Empty for a null key.
    pub fn key_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.key.as_deref().unwrap_or_default())
    }

    /// Empty for a tombstone.
    pub fn value_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default())
    }

    pub fn value_long(&self) -> Result<i64> {
        let bytes = self.value.as_deref().and_then(|value| value.try_into().ok());
        bytes.map(i64::from_be_bytes).with_context(|| format!("the value of {self:?} is not a long"))
    }
}
