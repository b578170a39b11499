//! What all expressions of a plan share.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use weir_expr::{Expr, Shape, Str};
use weir_format::{Part, shape_of};

use crate::plan::features::VALUES_FEATURE;
use crate::{Encoding, secret_feature};

#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub secrets: BTreeSet<String>,
    /// Avro schemas that records are known to have, by subject.
    pub subjects: BTreeMap<String, String>,
    /// Those that the expressions so far need.
    pub features: RefCell<BTreeSet<String>>,
    /// The fields that they have asked about.
    pub probed: RefCell<BTreeSet<Str>>,
    /// By a schema's text, and whether it is a reader's.
    pub shapes: RefCell<BTreeMap<(String, bool), Shape>>,
}

impl Scope {
    pub fn compile(&self, source: &str, variables: &[&str]) -> Result<Expr, String> {
        let expr = Expr::compile(source, variables).map_err(|error| error.to_string())?;
        if let Some(name) = expr.secret_names().iter().find(|name| !self.secrets.contains(name.as_str())) {
            return Err(format!(
                "there is no secret {name:?}; an app's pipelines can use those in its spec.secrets"
            ));
        }
        let mut features = self.features.borrow_mut();
        features.extend(expr.needs_values().then(|| VALUES_FEATURE.to_owned()));
        features.extend(expr.secret_names().iter().map(|name| secret_feature(name)));
        Ok(expr)
    }

    /// Only a reader's schema says what no record has: a store or a topic may hold records of other versions.
    pub fn shape(&self, encoding: &Encoding, part: Part) -> Shape {
        let suffix = if part == Part::Key { "key" } else { "value" };
        let given = || self.subjects.get(&format!("{}-{suffix}", encoding.subject.as_ref()?));
        let Some(schema) = encoding.reader.as_ref().or(encoding.schema.as_ref()).or_else(given) else {
            return Shape::Unknown;
        };
        let mut shapes = self.shapes.borrow_mut();
        let shape = shapes.entry((schema.clone(), encoding.reader.is_some()));
        shape
            .or_insert_with_key(|(schema, is_closed)| shape_of(schema, *is_closed).unwrap_or_default())
            .clone()
    }
}
