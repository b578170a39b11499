//! Times as text, and in zones. Results are those of `java.time`.

mod local;
mod pattern;
mod rfc3339;
mod units;
mod zone;

pub(crate) use local::Local;
pub(crate) use pattern::Pattern;
pub(crate) use rfc3339::{format_rfc3339, parse_rfc3339};
pub(crate) use units::{Unit, add_days, add_months, truncate};
pub(crate) use zone::Zone;

pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const MINUTE: i128 = 60 * SECOND;
pub(crate) const HOUR: i128 = 60 * MINUTE;
pub(crate) const DAY: i128 = 24 * HOUR;
