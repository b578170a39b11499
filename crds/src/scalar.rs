//! A value for Kafka's configuration, which YAML may give as text, a number or a boolean.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Holds the plain text that Kafka expects: `6.048e+08` becomes `604800000`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Scalar(String);

impl Scalar {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Scalar {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

struct ScalarVisitor;

impl<'de> Visitor<'de> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a number or a boolean")
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Scalar, E> {
        Ok(value.into())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Scalar, E> {
        Ok(value.to_string().into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Scalar, E> {
        Ok(value.to_string().into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Scalar, E> {
        Ok(value.to_string().into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Scalar, E> {
        // Past 2^53 a float has lost digits. Its exponent form is one that Kafka refuses by name.
        let exact = value.abs() <= 9_007_199_254_740_992.0;
        Ok(if exact { value.to_string() } else { format!("{value:e}") }.into())
    }

    // The schema cannot keep a list or a map out. As JSON text, Kafka refuses it by name, whereas an error here
    // would leave the whole resource unread and without a status.
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Scalar, A::Error> {
        Ok(serde_json::Value::deserialize(SeqAccessDeserializer::new(items))?.to_string().into())
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Scalar, A::Error> {
        Ok(serde_json::Value::deserialize(MapAccessDeserializer::new(entries))?.to_string().into())
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor)
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // A structural schema has no union of these three types.
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("2", "2")]
    #[case("\"2\"", "2")]
    #[case("6.048e+08", "604800000")]
    #[case("0.5", "0.5")]
    #[case("true", "true")]
    #[case("9223372036854775807", "9223372036854775807")]
    #[case("9.223372036854776e18", "9.223372036854776e18")]
    fn a_value_becomes_its_exact_plain_text(#[case] json: &str, #[case] text: &str) {
        assert_eq!(serde_json::from_str::<Scalar>(json).unwrap().as_str(), text);
    }
}
