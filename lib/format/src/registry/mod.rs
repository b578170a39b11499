//! What a format asks of a Schema Registry.

mod memory;

pub use memory::MemoryRegistry;

use crate::FormatError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisteredSchema {
    pub id: u32,
    pub text: String,
    /// The texts of all the schemas that it refers to, directly or not.
    pub references: Vec<String>,
}

/// Callers keep the answers. One that serves running tasks must not block, and says `Pending` instead.
pub trait SchemaRegistry: Send + Sync {
    /// `Invalid` only if the registry says for certain that this id is no Avro schema. `subject` tells it in which
    /// context to look.
    fn by_id(&self, id: u32, subject: &str) -> Result<RegisteredSchema, FormatError>;

    /// A missing subject is `Unavailable`: no record is to blame for it.
    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError>;

    /// Gives the id, also of a schema that the subject has already. A refusal is `Unavailable` too.
    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError>;

    /// An id for which `by_id` gives the schema with this GUID. It fails as that does.
    fn id_of_guid(&self, _guid: u128, _subject: &str) -> Result<u32, FormatError> {
        Err(FormatError::Invalid("the record names its schema by a GUID, and this registry has none".into()))
    }
}
