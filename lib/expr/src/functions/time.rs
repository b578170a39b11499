//! Times are epoch ms and durations are ms, so plain arithmetic works on both.

use jiff::civil::DateTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Call, Function, Outcome, function};
use crate::{EvalError, Type, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function("timestamp", 1..=1, Type::Int, |call| call.value(0).epoch_millis().map(Value::Int)),
    function("duration", 1..=1, Type::Int, duration),
    function("rfc3339", 1..=1, Type::String, |call| Ok(instant(call)?.to_string().into())),
    function("getFullYear", 1..=2, Type::Int, |call| part(call, |time| time.year())),
    function("getMonth", 1..=2, Type::Int, |call| part(call, |time| time.month() - 1)),
    function("getDate", 1..=2, Type::Int, |call| part(call, |time| time.day())),
    function("getDayOfMonth", 1..=2, Type::Int, |call| part(call, |time| time.day() - 1)),
    function("getDayOfWeek", 1..=2, Type::Int, |call| {
        part(call, |time| time.weekday().to_sunday_zero_offset())
    }),
    function("getDayOfYear", 1..=2, Type::Int, |call| part(call, |time| time.day_of_year() - 1)),
    function("getHours", 1..=2, Type::Int, |call| part(call, |time| time.hour())),
    function("getMinutes", 1..=2, Type::Int, |call| part(call, |time| time.minute())),
    function("getSeconds", 1..=2, Type::Int, |call| part(call, |time| time.second())),
    function("getMilliseconds", 1..=2, Type::Int, |call| part(call, |time| time.millisecond())),
];

fn duration(call: &mut Call<'_>) -> Outcome {
    let duration: SignedDuration = call.text(0)?.parse().map_err(|_| {
        EvalError::new("the text is not a duration such as 500ms, 90s or 1h30m; the largest unit is h")
    })?;
    i64::try_from(duration.as_millis()).map(Value::Int).map_err(|_| EvalError::overflow())
}

fn instant(call: &Call<'_>) -> Result<Timestamp, EvalError> {
    Timestamp::from_millisecond(call.value(0).epoch_millis()?)
        .map_err(|_| EvalError::new("the time is outside the years -9999 to 9999; times are in ms"))
}

fn part<T: Into<i64>>(call: &mut Call<'_>, pick: fn(DateTime) -> T) -> Outcome {
    let zone = if call.has(1) { zone(call.text(1)?)? } else { TimeZone::UTC };
    Ok(Value::Int(pick(zone.to_datetime(instant(call)?)).into()))
}

/// Named zones are refused: their rules differ from one machine to the next, and results must not.
fn zone(name: &str) -> Result<TimeZone, EvalError> {
    let offset = name.starts_with(['+', '-']).then(|| DateTimeParser::new().parse_time_zone(name).ok());
    match name {
        "UTC" | "Z" => Ok(TimeZone::UTC),
        _ => {
            offset.flatten().ok_or_else(|| EvalError::new("the zone must be UTC or an offset such as +02:00"))
        }
    }
}
