use weir_expr::Value;

use super::schema::{Field, Schema};
use super::{read, write};

/// What a record that was written with the field's default is read as.
pub(super) fn default_of<'a>(schema: &Schema, field: &'a Field) -> Option<&'a Value> {
    let read = || {
        let bytes = write::default(schema, field.node, field.default.as_ref()?).ok()?;
        read::part(schema, field.node, &bytes, true, 0).ok()
    };
    field.read_default.get_or_init(read).as_ref()
}
