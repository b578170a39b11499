//! Lengths of time, written `500ms`, `10s`, `7d` or `1h30m`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// The digits are limited so that whatever the API server accepts also parses.
pub(crate) const PATTERN: &str =
    "([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?";

/// A length of time in whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write whole numbers with units, largest first: 500ms, 10s, 1h30m, 7d")]
pub struct InvalidDuration(String);

impl Duration {
    pub const ZERO: Self = Self(0);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1_000))
    }

    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// For arithmetic on Kafka's timestamps. Every parsed duration fits.
    pub fn as_millis_i64(self) -> i64 {
        i64::try_from(self.0).unwrap_or(i64::MAX)
    }

    pub const fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0)
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        duration.to_std()
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        parse_millis(text).map(Self).ok_or_else(|| InvalidDuration(text.to_owned()))
    }
}

fn parse_millis(text: &str) -> Option<u64> {
    // One iterator serves all parts, so units must come in order and only once.
    let mut units = UNITS.iter();
    let mut total = 0_u64;
    let mut rest = text;
    loop {
        let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
        let (_, scale) = units.find(|(name, _)| *name == unit)?;
        total = total.checked_add(digits.parse::<u64>().ok()?.checked_mul(*scale)?)?;
        if tail.is_empty() {
            return i64::try_from(total).is_ok().then_some(total);
        }
        rest = tail;
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, scale) in UNITS {
            if rest >= scale {
                write!(f, "{}{unit}", rest / scale)?;
                rest %= scale;
            }
        }
        Ok(())
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": format!("^{PATTERN}$"), "minLength": 2, "maxLength": 64})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("0s", 0)]
    #[case("500ms", 500)]
    #[case("1h30m", 5_400_000)]
    #[case("1m5ms", 60_005)]
    #[case("7d", 604_800_000)]
    fn a_duration_reads_and_prints_alike(#[case] text: &str, #[case] millis: u64) {
        assert_eq!(text.parse(), Ok(Duration(millis)));
        assert_eq!(Duration(millis).to_string(), text);
    }

    #[rstest]
    fn anything_else_is_refused(
        #[values("", "10", "s", "-1s", "1.5h", "30m1h", "1s1s", "1 s", "1w", "1h5", "é", "999999999999d")]
        text: &str,
    ) {
        assert_eq!(text.parse::<Duration>(), Err(InvalidDuration(text.to_owned())));
    }

    proptest! {
        #[test]
        fn every_duration_survives_printing(millis in 0..=i64::MAX.unsigned_abs()) {
            prop_assert_eq!(Duration(millis).to_string().parse(), Ok(Duration(millis)));
        }
    }
}
