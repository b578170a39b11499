//! Hours, days and months, which differ in length.

use super::local::outside_the_years;
use super::{DAY, HOUR, Local, MINUTE, SECOND, Zone};
use crate::{EvalError, Nanos};

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    /// Of the clock, in ns.
    Length(i128),
    Day,
    /// From Monday.
    Week,
    Months(i8),
}

impl Unit {
    pub fn parse(name: &str) -> Result<Self, EvalError> {
        Ok(match name {
            "second" => Self::Length(SECOND),
            "minute" => Self::Length(MINUTE),
            "hour" => Self::Length(HOUR),
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => {
                return Err(EvalError::new(
                    "the units are second, minute, hour, day, week, month, quarter and year",
                ));
            }
        })
    }
}

/// The start of the unit that a time is in. An hour that clocks repeat counts as two, and a day as one.
pub(crate) fn truncate(time: Nanos, unit: Unit, zone: Zone) -> Result<Nanos, EvalError> {
    let wall = zone.wall_at(time);
    let midnight = wall - wall.rem_euclid(DAY);
    let (start, preferred) = match unit {
        Unit::Length(length) => (wall - wall.rem_euclid(length), Some(zone.offset_at(time))),
        Unit::Day => (midnight, None),
        Unit::Week => {
            (midnight - i128::from(Local::at(wall).shown.weekday().to_monday_zero_offset()) * DAY, None)
        }
        Unit::Months(count) => {
            let local = Local::at(midnight);
            (local.wall_on(local.year.into(), (local.shown.month() - 1) / count * count + 1, 1)?, None)
        }
    };
    in_range(zone.resolve_start(start, preferred))
}

/// Keeps the time of day.
pub(crate) fn add_days(time: Nanos, days: i64, zone: Zone) -> Result<Nanos, EvalError> {
    let by = i128::from(days) * DAY;
    let wall = zone.wall_at(time) + by;
    // No offset is as long as two days, so this tells whether the zone may be asked.
    in_range(wall - 2 * DAY).or_else(|_| in_range(wall + 2 * DAY))?;
    in_range(zone.resolve(wall, Some(zone.offset_at(time))))
}

/// Keeps the time of day, and the day if the month has it.
pub(crate) fn add_months(time: Nanos, months: i64, zone: Zone) -> Result<Nanos, EvalError> {
    let local = zone.local(time);
    let months = months.saturating_add(i64::from(local.year) * 12 + i64::from(local.shown.month()) - 1);
    let wall = local.wall_on(months.div_euclid(12), months.rem_euclid(12) as i8 + 1, local.shown.day())?;
    in_range(zone.resolve(wall, Some(zone.offset_at(time))))
}

fn in_range(nanos: i128) -> Result<Nanos, EvalError> {
    Nanos::time(nanos).map_err(|_| outside_the_years())
}
