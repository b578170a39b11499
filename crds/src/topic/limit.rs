//! A retention limit, or the word `forever`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Duration, Scalar, Size, duration, size};

const FOREVER: &str = "forever";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit<T> {
    Of(T),
    Forever,
}

impl<T: fmt::Display> fmt::Display for Limit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(amount) => amount.fmt(f),
            Self::Forever => f.write_str(FOREVER),
        }
    }
}

impl<T: fmt::Display> Serialize for Limit<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Limit<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(deserializer)?.as_str() {
            FOREVER => Ok(Self::Forever),
            text => text.parse().map(Self::Of).map_err(serde::de::Error::custom),
        }
    }
}

impl JsonSchema for Limit<Duration> {
    fn schema_name() -> Cow<'static, str> {
        "TimeLimit".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        or_forever(Duration::json_schema(generator), duration::PATTERN)
    }
}

impl JsonSchema for Limit<Size> {
    fn schema_name() -> Cow<'static, str> {
        "SizeLimit".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        or_forever(Size::json_schema(generator), size::PATTERN)
    }
}

fn or_forever(mut schema: Schema, pattern: &str) -> Schema {
    schema.insert("pattern".to_owned(), format!("^({FOREVER}|{pattern})$").into());
    schema
}
