//! The text of a CEL expression.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::Scalar;

/// YAML reads `0`, `1.5` and `true` as other things than text, and each is an expression too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct Expression(pub String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an expression; put one that starts with { or [ in quotes")]
enum Written {
    Text(String),
    Bool(bool),
    Int(i64),
    Double(f64),
}

impl From<Written> for Expression {
    fn from(written: Written) -> Self {
        Self(match written {
            Written::Text(text) => text,
            Written::Bool(value) => value.to_string(),
            Written::Int(value) => value.to_string(),
            // Unlike Display, this keeps the point of `2.0`, and so the type.
            Written::Double(value) => format!("{value:?}"),
        })
    }
}

impl Expression {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl JsonSchema for Expression {
    fn schema_name() -> Cow<'static, str> {
        "Expression".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Scalar::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("\"value > 1\"", "value > 1")]
    #[case("0", "0")]
    #[case("-7", "-7")]
    #[case("2.0", "2.0")]
    #[case("true", "true")]
    fn an_unquoted_scalar_is_the_expression_that_it_spells(#[case] json: &str, #[case] text: &str) {
        assert_eq!(serde_json::from_str::<Expression>(json).unwrap().as_str(), text);
    }

    #[test]
    fn an_unquoted_map_is_refused_with_the_remedy() {
        let error = serde_json::from_str::<Expression>(r#"{"a": 1}"#).unwrap_err();
        assert!(error.to_string().contains("in quotes"), "{error}");
    }
}
