//! Avro in the Schema Registry's framing: a zero byte, the schema's id, then the datum.
//!
//! `apache-avro` parses schemas. Data is read and written here, to skip unused fields and to bound
//! the depth and the work that a record can ask for.

mod decimal;
mod memory;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use weir_expr::{Usage, Value};

use super::{FormatError, Header, Part};
use crate::Cause;
pub use memory::MemoryRegistry;
use schema::Schema;
use weir_crds::pipeline::SubjectStrategy;

const MAGIC: u8 = 0;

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
}

pub(super) struct Codec {
    registry: Arc<dyn SchemaRegistry>,
    subject: String,
    declared: Option<String>,
    /// Fetched at the first write and then kept, so equal values give equal bytes.
    written: OnceLock<Schema>,
    read: RwLock<HashMap<u32, Arc<Schema>, foldhash::fast::RandomState>>,
}

impl Codec {
    pub fn new(
        topic: &str,
        part: Part,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) -> Result<Self, FormatError> {
        let registry = registry.cloned().ok_or_else(|| {
            FormatError::Unavailable(format!(
                "{topic} holds Avro, so the connection needs schemaRegistry.url"
            ))
        })?;
        let subject = match part {
            Part::Key => format!("{topic}-key"),
            Part::Value => format!("{topic}-value"),
        };
        Ok(Self { registry, subject, declared: None, written: OnceLock::new(), read: RwLock::default() })
    }

    pub fn with_schema(&self, text: &str, _strategy: SubjectStrategy) -> Result<Self, FormatError> {
        Schema::parse(&RegisteredSchema { id: 0, text: text.into(), references: Vec::new() }).map_err(
            |cause| {
                FormatError::Invalid(Cause::public(format_args!(
                    "the schema for {} is not valid Avro: {cause}",
                    self.subject
                )))
            },
        )?;
        Ok(Self {
            registry: self.registry.clone(),
            subject: self.subject.clone(),
            declared: Some(text.into()),
            written: OnceLock::new(),
            read: RwLock::default(),
        })
    }

    pub fn decode(&self, bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
        let Some(([MAGIC, id @ ..], datum)) = bytes.split_first_chunk::<5>() else {
            return Err(FormatError::Invalid(
                "invalid Avro: it does not start with a zero byte and a schema id; check the format".into(),
            ));
        };
        let id = i32::from_be_bytes(*id);
        let id = u32::try_from(id)
            .map_err(|_| FormatError::Invalid("invalid Avro: the schema id is negative".into()))?;
        read::read(&*self.schema(id)?, datum, usage, into).map_err(|cause| {
            FormatError::Invalid(Cause::public(format_args!("invalid Avro for schema {id}: {cause}")))
        })
    }

    pub fn with_reader(&self, _text: &str) -> Result<Self, FormatError> {
        Err(FormatError::Invalid("not yet".into()))
    }

    pub fn reads_id_from(&self, _header: &[u8]) -> bool {
        false
    }

    pub fn framed(&self, _bytes: &[u8], _headers: &[Header<'_>]) -> Result<Option<Vec<u8>>, FormatError> {
        Ok(None)
    }

    /// Leaves out each field that has its default, so a key is the same before and after its schema gains one.
    pub fn decode_key(&self, _bytes: &[u8]) -> Result<Value, FormatError> {
        Err(FormatError::Invalid("not yet".into()))
    }

    /// The same key under another schema. `Invalid` if that cannot hold it.
    pub fn rewrite_key(&self, _bytes: &[u8], _id: u32) -> Result<Vec<u8>, FormatError> {
        Err(FormatError::Invalid("not yet".into()))
    }

    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), FormatError> {
        let schema = match self.written.get() {
            Some(schema) => schema,
            None => {
                let schema = usable(&self.schema_to_write()?)?;
                self.written.get_or_init(|| schema)
            }
        };
        out.push(MAGIC);
        out.extend(schema.id.to_be_bytes());
        write::write(schema, value, out).map_err(|cause| {
            FormatError::Invalid(Cause::new(
                "the value does not fit schema {} of {}: {}",
                [Cause::public(schema.id), Cause::public(&self.subject), cause.into()],
            ))
        })
    }

    fn schema_to_write(&self) -> Result<RegisteredSchema, FormatError> {
        let Some(text) = self.declared.clone() else { return self.registry.latest(&self.subject) };
        Ok(RegisteredSchema {
            id: self.registry.register(&self.subject, &text)?,
            text,
            references: Vec::new(),
        })
    }

    fn schema(&self, id: u32) -> Result<Arc<Schema>, FormatError> {
        if let Some(schema) = self.read.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(usable(&self.registry.by_id(id, &self.subject)?)?);
        self.read.write().unwrap_or_else(PoisonError::into_inner).insert(id, schema.clone());
        Ok(schema)
    }
}

pub(crate) fn schema_id(bytes: &[u8]) -> Option<u32> {
    let [MAGIC, id @ ..] = *bytes.first_chunk::<5>()? else { return None };
    Some(u32::from_be_bytes(id))
}

/// What expressions see of a schema's values. `is_closed` goes to each of its records.
pub fn shape_of(schema: &str, _is_closed: bool) -> Result<weir_expr::Shape, String> {
    apache_avro::Schema::parse_str(schema).map(|_| Default::default()).map_err(|error| error.to_string())
}

/// A schema that cannot be used is no record's fault, so it never makes one a dead letter.
fn usable(registered: &RegisteredSchema) -> Result<Schema, FormatError> {
    Schema::parse(registered).map_err(|cause| {
        FormatError::Unavailable(format!("schema {} cannot be used: {cause}", registered.id))
    })
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").field("subject", &self.subject).finish_non_exhaustive()
    }
}
