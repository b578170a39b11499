//! Records that a person types as JSON.

use weir_expr::Value;

use super::schema::{Schema, Shape};
use super::write::{self, Origin};
use super::{frame, not_avro, unfit};
use crate::{FormatError, RegisteredSchema};

/// Writes JSON as Avro, as a producer with this schema would. Bytes are base64, as they are in Weir's own JSON,
/// and `{"BRANCH": x}` chooses a union's branch.
pub struct JsonToAvro {
    id: u32,
    subject: String,
    schema: Schema,
}

impl JsonToAvro {
    pub fn new(subject: &str, registered: &RegisteredSchema) -> Result<Self, FormatError> {
        let schema = Schema::parse(&registered.text, &registered.references)
            .map_err(|cause| not_avro(subject, &cause))?;
        Ok(Self { id: registered.id, subject: subject.to_owned(), schema })
    }

    /// The full name, if the schema is a record.
    pub fn record_name(&self) -> Option<&str> {
        let root = &self.schema[self.schema.root];
        matches!(root.shape, Shape::Record(_)).then_some(&root.name)
    }

    pub fn encode(&self, json: &Value) -> Result<Vec<u8>, FormatError> {
        let mut bytes = frame(self.id).to_vec();
        write::write(&self.schema, json, Origin::Typed, &mut bytes)
            .map_err(|misfit| unfit(self.id, &self.subject, misfit))?;
        Ok(bytes)
    }
}
