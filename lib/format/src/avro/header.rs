//! A schema's id in a header, as Confluent's `HeaderSchemaIdSerializer` writes it.

use crate::{FormatError, Header, Part};

pub(super) enum SchemaRef {
    Id(u32),
    Guid(u128),
}

pub(super) fn name(part: Part) -> &'static [u8] {
    match part {
        Part::Key => b"__key_schema_id",
        Part::Value => b"__value_schema_id",
    }
}

/// The last such header counts, and a null in it leaves the id to the data.
pub(super) fn find(part: Part, headers: &[Header<'_>]) -> Result<Option<SchemaRef>, FormatError> {
    let Some((_, Some(bytes))) = headers.iter().rfind(|(own, _)| *own == name(part)) else { return Ok(None) };
    let found = match bytes.split_first() {
        Some((0, id)) => id.try_into().ok().map(|id| SchemaRef::Id(u32::from_be_bytes(id))),
        Some((1, guid)) => guid.try_into().ok().map(|guid| SchemaRef::Guid(u128::from_be_bytes(guid))),
        _ => None,
    };
    let cause =
        "invalid Avro: its schema id header has neither a 0 and a 4-byte id, nor a 1 and a 16-byte GUID";
    found.map(Some).ok_or_else(|| FormatError::Invalid(cause.into()))
}
