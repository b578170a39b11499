//! What a round is given, apart from what it reads itself.

use std::time::Duration;

use regex::RegexSet;

use super::orphans::Wanted;
use super::verdict::Rules;

pub struct Inputs<'a> {
    pub connection: &'a str,
    pub rules: Rules<'a>,
    pub wanted: &'a Wanted,
    pub unmanaged: &'a RegexSet,
    /// The time since the last round, if that one and this one could both see Kafka and the API server.
    pub elapsed: Duration,
    /// Whether to sample every orphan, and not just the new and the due.
    pub full_scan: bool,
    pub rate_window: Duration,
    pub settle_time: Duration,
}
