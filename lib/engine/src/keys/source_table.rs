//! The records of a table that is restored from its input, as its store must hold them.

use std::borrow::Cow;

use weir_crds::pipeline::Format;
use weir_format::{Codec, FormatError};

use crate::Record;

#[derive(Debug)]
pub struct SourceTable {
    pub(crate) key: Codec,
    pub(crate) value: Codec,
    /// Of a global table. Nothing writes its topic, so its store can have each key in one spelling.
    pub(crate) by_value: bool,
}

impl SourceTable {
    /// Whether its store has the identity of each key, in place of its bytes.
    pub fn is_by_value(&self) -> bool {
        self.by_value
    }

    pub fn needs_schemas(&self) -> bool {
        [&self.key, &self.value].iter().any(|codec| codec.format() == Format::Avro)
    }

    /// Fails only while a schema cannot be had. Bytes that cannot be read are kept as they are.
    pub fn with_stored<T>(
        &self,
        record: &Record<'_>,
        take: impl FnOnce(&Record<'_>) -> T,
    ) -> Result<T, FormatError> {
        let key = unless_invalid(self.key.framed(record.key, record.headers))?.flatten();
        let value = unless_invalid(self.value.framed(record.value, record.headers))?.flatten();
        let key = key.as_deref().or(record.key);
        let identity: Option<Cow<'_, [u8]>> = match key.filter(|_| self.by_value) {
            Some(key) => unless_invalid(self.key.identity(key))?,
            None => None,
        };
        Ok(take(&Record {
            key: identity.as_deref().or(key),
            value: value.as_deref().or(record.value),
            ..*record
        }))
    }
}

fn unless_invalid<T>(result: Result<T, FormatError>) -> Result<Option<T>, FormatError> {
    match result {
        Err(FormatError::Invalid(_)) => Ok(None),
        other => other.map(Some),
    }
}
