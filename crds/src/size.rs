//! Numbers of bytes, written as Kubernetes quantities.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Scalar;

/// Largest first, so that printing picks the shortest exact form.
const UNITS: [(&str, u64); 11] = [
    ("Pi", 1 << 50),
    ("P", 1_000_000_000_000_000),
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1_000),
    ("", 1),
];

/// The digits are limited so that whatever the API server accepts also parses.
pub(crate) const PATTERN: &str = concat!(
    r"([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)",
    r"|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?)"
);

/// A number of bytes that fits Kafka's signed 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a size; write a quantity below 8192Pi, such as 1048576, 256Mi, 1.5Gi or 10G")]
pub struct InvalidSize(String);

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

#[cfg(feature = "kube")]
impl From<Size> for k8s_openapi::apimachinery::pkg::api::resource::Quantity {
    fn from(size: Size) -> Self {
        Self(size.to_string())
    }
}

impl FromStr for Size {
    type Err = InvalidSize;

    fn from_str(text: &str) -> Result<Self, InvalidSize> {
        parse_bytes(text).map(Self).ok_or_else(|| InvalidSize(text.to_owned()))
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let (_, scale) = UNITS.iter().find(|(unit, _)| text.strip_prefix(number) == Some(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || !is_digits(fraction) {
        return None;
    }
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(u128::from(*scale))?;
    // Kubernetes, too, rounds a fraction of a byte up.
    let bytes = scaled.div_ceil(10_u128.checked_pow(u32::try_from(fraction.len()).ok()?)?);
    i64::try_from(bytes).ok().map(i64::unsigned_abs)
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, scale)| self.0 > 0 && self.0.is_multiple_of(*scale)) {
            Some((unit, scale)) => write!(f, "{}{unit}", self.0 / scale),
            None => f.write_str("0"),
        }
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Scalar::deserialize(deserializer)?.as_str().parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "pattern": format!("^{PATTERN}$"), "minimum": 0})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("0", 0, "0")]
    #[case("1048576", 1 << 20, "1Mi")]
    #[case("1.5Gi", 3 << 29, "1536Mi")]
    #[case("10G", 10_000_000_000, "10G")]
    #[case("0.0001k", 1, "1")]
    fn a_size_reads_as_a_quantity(#[case] text: &str, #[case] bytes: u64, #[case] printed: &str) {
        assert_eq!(text.parse(), Ok(Size(bytes)));
        assert_eq!(Size(bytes).to_string(), printed);
    }

    #[rstest]
    fn anything_else_is_refused(
        #[values("", "Gi", "-1", "+1", "1GB", "1K", "1.", "100m", "8192Pi")] text: &str,
    ) {
        assert_eq!(text.parse::<Size>(), Err(InvalidSize(text.to_owned())));
    }

    proptest! {
        #[test]
        fn every_size_survives_printing(number in 0..1_u64 << 22, shift in 0..41_u32) {
            let size = Size(number << shift);
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
