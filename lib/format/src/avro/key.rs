//! What is left of a key when all that depends on its schema's version is taken away.

use weir_expr::{Map, Value};

use super::defaults::default_of;
use super::schema::{Field, Schema, Shape, Union};

/// `value` was read as `node`. Different keys of one schema stay different, but for the branch of a scalar.
pub(super) fn essence(schema: &Schema, node: usize, value: &Value) -> Value {
    match (&schema[node].shape, value.plain()) {
        (Shape::Union(union), Value::List(_) | Value::Map(_)) => branch(schema, union, value),
        (Shape::Array(item), Value::List(items)) => {
            items.iter().map(|own| essence(schema, *item, own)).collect()
        }
        (Shape::Map(item), Value::Map(map)) => {
            Map::from_iter(map.iter().map(|(name, own)| (name.clone(), essence(schema, *item, own)))).into()
        }
        (Shape::Record(fields), Value::Map(map)) => {
            let telling = |field: &Field| {
                Some((field.name.clone(), unless_implied(schema, field, map.get(&field.name)?)?))
            };
            Map::from_iter(fields.iter().filter_map(telling)).into()
        }
        (_, scalar) => scalar.clone(),
    }
}

/// A null stays where the default is something else, or it would be the same key as that.
fn unless_implied(schema: &Schema, field: &Field, value: &Value) -> Option<Value> {
    let (own, implied) =
        (essence(schema, field.node, value), default_of(schema, field).unwrap_or(&Value::Null));
    (value != implied || own != essence(schema, field.node, implied)).then_some(own)
}

/// Records of one union may have the same fields, so each is put under its name.
fn branch(schema: &Schema, union: &Union, value: &Value) -> Value {
    let mut branches = union.branches.iter().copied();
    let is_record = |node: &usize| matches!(schema[*node].shape, Shape::Record(_));
    let has_rivals = branches.clone().filter(is_record).count() > 1;
    let found = match value.branch() {
        Some(id) => schema.branch(union, id).map(|(_, node)| node),
        None => branches.find(|node| !matches!(schema[*node].shape, Shape::Null)),
    };
    match found {
        Some(node) if has_rivals && is_record(&node) => {
            Map::from_iter([(schema[node].name.clone(), essence(schema, node, value))]).into()
        }
        Some(node) => essence(schema, node, value),
        None => value.clone(),
    }
}
