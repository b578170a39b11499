//! What the checker of expressions may take for granted about a schema's values.

use std::sync::Arc;

use weir_expr::{RecordShape, Shape as Seen, Type};

use super::schema::{Schema, Shape};

/// What expressions see of a schema's values. `is_closed` goes to each of its records.
pub fn shape_of(schema: &str, is_closed: bool) -> Result<Seen, String> {
    let schema = Schema::parse(schema, &[])?;
    Ok(Shapes { schema: &schema, is_closed, known: vec![None; schema.nodes().len()] }.of(schema.root))
}

struct Shapes<'a> {
    schema: &'a Schema,
    is_closed: bool,
    /// Each type is worked out once, however often it is used.
    known: Vec<Option<Seen>>,
}

impl Shapes<'_> {
    fn of(&mut self, node: usize) -> Seen {
        if let Some(known) = &self.known[node] {
            return known.clone();
        }
        // What a type finds that refers to itself.
        self.known[node] = Some(Seen::Unknown);
        let schema = self.schema;
        let seen = match &schema[node].shape {
            Shape::Null => Seen::Scalar(Type::Null),
            Shape::Boolean => Seen::Scalar(Type::Bool),
            Shape::Int(_) | Shape::Long(_) => Seen::Scalar(Type::Int),
            Shape::Float | Shape::Double => Seen::Scalar(Type::Double),
            Shape::Bytes | Shape::Fixed(_) => Seen::Scalar(Type::Bytes),
            Shape::String | Shape::Enum { .. } => Seen::Scalar(Type::String),
            Shape::Decimal(_) => Seen::Scalar(Type::Decimal),
            Shape::Array(item) => Seen::List(Arc::new(self.of(*item))),
            Shape::Map(item) => Seen::Map(Arc::new(self.of(*item))),
            Shape::Union(union) => {
                // A choice's types are visited too, so that each is known from its definition on and this stays shallow.
                let only = union
                    .branches
                    .iter()
                    .fold(Seen::Scalar(Type::Null), |so_far, own| so_far.or(self.of(*own)));
                if union.is_choice { Seen::Unknown } else { only }
            }
            Shape::Record(fields) => {
                let fields = fields.iter().map(|field| (field.name.clone(), self.of(field.node))).collect();
                Seen::Record(Arc::new(RecordShape { fields, is_closed: self.is_closed }))
            }
        };
        self.known[node].insert(seen).clone()
    }
}
