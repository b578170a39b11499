//! A request's query string.

use std::ops::RangeInclusive;

use axum::{extract::Query, http::Uri};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use utoipa::{
    IntoParams, ToSchema,
    openapi::path::{Parameter, ParameterIn},
};

use crate::catalog::answer::Refusal;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// Each route takes more of these than the one before.
const NAMES: [&str; 13] = [
    "topology",
    "stale",
    "minOffset",
    "partition",
    "keyEncoding",
    "key",
    "prefix",
    "from",
    "to",
    "limit",
    "cursor",
    "since",
    "until",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Key,
    Keys,
    Windows,
}

impl Route {
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Key => &NAMES[..5],
            Self::Keys => &NAMES[..11],
            Self::Windows => &NAMES,
        }
    }

    pub fn documents(self, parameter: &Parameter) -> bool {
        parameter.parameter_in == ParameterIn::Path || self.names().contains(&parameter.name.as_str())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Params {
    /// The named topology that the store belongs to.
    pub topology: Option<String>,
    /// Accept any copy that has caught up once, such as a standby. Its answer may go backwards.
    pub stale: Option<bool>,
    /// Accept no copy whose offset is below this. It needs a key or a partition.
    pub min_offset: Option<i64>,
    /// Read only this partition. `any` reads all of them, even those that cannot have the key.
    pub partition: Option<String>,
    /// With `base64`, the keys in the request are the stored bytes, whatever the format.
    #[param(inline)]
    pub key_encoding: Option<KeyEncoding>,
    /// Only this key.
    pub key: Option<String>,
    /// Only keys that start with this.
    pub prefix: Option<String>,
    /// Only keys from this one on.
    pub from: Option<String>,
    /// Only keys below this one.
    pub to: Option<String>,
    /// The most entries in a page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<usize>,
    /// The `next` of the page before. Repeat the other parameters with it.
    pub cursor: Option<String>,
    /// Only windows that reach this time or a later one; epoch ms or RFC 3339.
    pub since: Option<String>,
    /// Only windows that start at this time or before; epoch ms or RFC 3339.
    pub until: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum KeyEncoding {
    Base64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitions {
    /// The key's own, or without a key all.
    Natural,
    All,
    Only(u32),
}

impl Params {
    /// A misspelt filter would otherwise give a wrong answer that looks right.
    pub fn parse(uri: &Uri, route: Route) -> Result<Self, Refusal> {
        let Query::<Vec<(String, String)>>(pairs) = Query::try_from_uri(uri).map_err(Refusal::bad_request)?;
        if let Some((name, _)) = pairs.iter().find(|(name, _)| !route.names().contains(&name.as_str())) {
            let known = route.names().join(", ");
            return Err(Refusal::bad_request(format!(
                "unknown parameter {name:?}; this route takes {known}"
            )));
        }
        Ok(Query::try_from_uri(uri).map_err(Refusal::bad_request)?.0)
    }

    pub fn accepts_stale(&self) -> bool {
        self.stale == Some(true)
    }

    pub fn limit(&self) -> Result<usize, Refusal> {
        let limit = Some(self.limit.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
        limit.ok_or_else(|| Refusal::bad_request(format!("limit must be from 1 to {MAX_LIMIT}")))
    }

    pub fn partitions(&self, count: u32) -> Result<Partitions, Refusal> {
        match self.partition.as_deref() {
            None => Ok(Partitions::Natural),
            Some("any") => Ok(Partitions::All),
            Some(text) => {
                text.parse().ok().filter(|partition| *partition < count).map(Partitions::Only).ok_or_else(
                    || Refusal::bad_request(format!("partition must be `any`, or a number below {count}")),
                )
            }
        }
    }

    pub fn times(&self) -> Result<RangeInclusive<i64>, Refusal> {
        let time = |name: &str, text: &Option<String>, absent: i64| {
            let Some(text) = text else { return Ok(absent) };
            text.parse().or_else(|_| text.parse().map(jiff::Timestamp::as_millisecond)).map_err(|_| {
                Refusal::bad_request(format!(
                    "{name} must be epoch ms, or a time such as 2030-01-31T12:00:00Z; write a + as %2B"
                ))
            })
        };
        let times = time("since", &self.since, i64::MIN)?..=time("until", &self.until, i64::MAX)?;
        if times.is_empty() { Err(Refusal::bad_request("since is after until")) } else { Ok(times) }
    }

    pub fn has_cursor(&self) -> bool {
        self.cursor.as_ref().is_some_and(|text| !text.is_empty())
    }

    pub fn cursor(&self) -> Result<Cursor, Refusal> {
        let Some(text) = self.cursor.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(Cursor::default());
        };
        Cursor::decode(text)
            .ok_or_else(|| Refusal::bad_request("cursor must be the `next` of an earlier page"))
    }
}

/// Where a scan goes on. Every copy lays its keys out alike, so any pod can follow it, at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub partition: u32,
    pub stored_key: Vec<u8>,
}

impl Cursor {
    const VERSION: u8 = 1;

    pub fn start_of(partition: u32) -> Self {
        Self { partition, stored_key: Vec::new() }
    }

    pub fn encode(&self) -> String {
        URL_SAFE_NO_PAD
            .encode([&[Self::VERSION][..], &self.partition.to_be_bytes(), &self.stored_key].concat())
    }

    pub fn decode(text: &str) -> Option<Self> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (partition, stored_key) = bytes.strip_prefix(&[Self::VERSION])?.split_first_chunk()?;
        Some(Self { partition: u32::from_be_bytes(*partition), stored_key: stored_key.to_vec() })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn every_field_is_a_known_parameter() {
        let documented: Vec<_> = Params::into_params(|| None).into_iter().map(|field| field.name).collect();
        assert_eq!(documented, NAMES);
    }

    #[rstest]
    #[case(Route::Key, "limit=5", "unknown parameter \"limit\"")]
    #[case(Route::Keys, "since=5", "unknown parameter \"since\"")]
    #[case(Route::Keys, "stale=yes", "stale")]
    #[case(Route::Keys, "key=a&key=b", "duplicate field `key`")]
    #[case(Route::Keys, "limit=0", "limit must be")]
    #[case(Route::Keys, "limit=1001", "limit must be")]
    #[case(Route::Keys, "partition=4", "below 4")]
    #[case(Route::Keys, "cursor=AgAAAAA", "cursor must be")]
    #[case(Route::Windows, "since=2030-01-31T12:00:00+01:00", "%2B")]
    #[case(Route::Windows, "since=2030-01-31T12:00:00Z&until=5", "since is after until")]
    fn a_wrong_parameter_is_named(#[case] route: Route, #[case] query: &str, #[case] cause: &str) {
        let check = |params: Params| {
            params.limit().and(params.partitions(4)).and(params.times()).and(params.cursor())
        };
        let refusal =
            Params::parse(&format!("/?{query}").parse().unwrap(), route).and_then(check).unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal:?}");
    }

    #[test]
    fn a_cursor_has_fixed_bytes() {
        let cursor = Cursor { partition: 3, stored_key: b"k".to_vec() };
        assert_eq!(cursor.encode(), "AQAAAANr");
        assert_eq!(Cursor::decode("AQAAAANr"), Some(cursor));
    }
}
