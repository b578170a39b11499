use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{RegisteredSchema, SchemaRegistry};
use crate::{Cause, FormatError};

/// A registry for runs that must leave no trace. Ids count from 1.
#[derive(Debug, Default)]
pub struct MemoryRegistry {
    /// Each with its subject.
    schemas: Mutex<Vec<(String, RegisteredSchema)>>,
}

impl MemoryRegistry {
    fn schemas(&self) -> MutexGuard<'_, Vec<(String, RegisteredSchema)>> {
        self.schemas.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SchemaRegistry for MemoryRegistry {
    fn by_id(&self, id: u32, _subject: &str) -> Result<RegisteredSchema, FormatError> {
        let found = self.schemas().iter().map(|(_, schema)| schema).find(|schema| schema.id == id).cloned();
        found.ok_or_else(|| FormatError::Invalid(Cause::new("there is no schema {}", [Cause::private(id)])))
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        let found =
            self.schemas().iter().rfind(|(name, _)| name == subject).map(|(_, schema)| schema.clone());
        found.ok_or_else(|| FormatError::Unavailable(format!("there is no schema for the subject {subject}")))
    }

    fn register(&self, subject: &str, text: &str) -> Result<u32, FormatError> {
        let mut schemas = self.schemas();
        let known = schemas.iter().find(|(_, schema)| schema.text == text).map(|(_, schema)| schema.id);
        let id = known.unwrap_or_else(|| schemas.iter().map(|(_, schema)| schema.id).max().unwrap_or(0) + 1);
        schemas.push((subject.into(), RegisteredSchema { id, text: text.into(), references: Vec::new() }));
        Ok(id)
    }
}
