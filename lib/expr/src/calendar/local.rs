//! What a clock on the wall shows. As a number, `wall`, that is the ns since it showed the start of 1970.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{DAY, SECOND};
use crate::EvalError;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// After this many years the calendar repeats, weekdays included, and so do a zone's last rules.
const CYCLE_YEARS: i16 = 400;
const CYCLE: i128 = 146_097 * DAY;

/// jiff's instants end a day before the year 9999 does, so a late one is moved back by a cycle.
/// Gives the instant, and how far it was moved.
pub(super) fn within_reach(nanos: i128) -> (Timestamp, i128) {
    let moved = if nanos > 19 * CYCLE { CYCLE } else { 0 };
    // Callers stay within the years 0 to 10000.
    (Timestamp::from_nanosecond(nanos - moved).unwrap_or(Timestamp::MAX), moved)
}

pub(super) fn wall_of(shown: DateTime) -> i128 {
    shown.duration_since(EPOCH).as_nanos()
}

pub(super) fn nanos_of(offset: Offset) -> i128 {
    i128::from(offset.seconds()) * SECOND
}

/// At the ends of the range of times, a zone can show the year 0 or 10000.
#[derive(Clone, Copy)]
pub(crate) struct Local {
    pub year: i16,
    /// All but its year is right.
    pub shown: DateTime,
}

impl Local {
    pub(super) fn at(wall: i128) -> Self {
        let (instant, moved) = within_reach(wall);
        let shown = Offset::UTC.to_datetime(instant);
        Self { year: shown.year() + if moved == 0 { 0 } else { CYCLE_YEARS }, shown }
    }

    /// The same time of day on another date. A day that the month lacks becomes its last.
    pub(super) fn wall_on(self, year: i64, month: i8, day: i8) -> Result<i128, EvalError> {
        let year = i16::try_from(year)
            .ok()
            .filter(|year| (0..=10_000).contains(year))
            .ok_or_else(outside_the_years)?;
        let first = jiff::civil::date(year % CYCLE_YEARS, month, 1).to_datetime(self.shown.time());
        let days = day.min(first.days_in_month()) - 1;
        Ok(wall_of(first) + i128::from(year / CYCLE_YEARS) * CYCLE + i128::from(days) * DAY)
    }

    /// For text, where a year has four digits.
    pub(super) fn written(self) -> Result<DateTime, EvalError> {
        let shown = self.shown.with().year(self.year).build().ok().filter(|_| self.year > 0);
        shown.ok_or_else(|| EvalError::new("in this zone the time is outside the years 1 to 9999; use UTC"))
    }
}

pub(super) fn outside_the_years() -> EvalError {
    EvalError::new("the time is outside the years 1 to 9999")
}
