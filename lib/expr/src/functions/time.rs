//! Timestamps and durations, and their parts. A number counts as ms.

use jiff::SignedDuration;

use super::{Call, Constants, Function, Outcome, function};
use crate::calendar::{HOUR, Local, MINUTE, SECOND, Zone, format_rfc3339, parse_rfc3339};
use crate::{EvalError, Nanos, Type, Value};

/// To find a zone and its offset.
const ZONE_COST: usize = 8;

/// In ms: about three years, or March 1973. A smaller number is as likely a duration as a time.
const SURELY_A_TIME: u64 = 100_000_000_000;

pub(super) static FUNCTIONS: &[Function] = &[
    function("timestamp", 1..=1, Type::Timestamp, |call| instant(call).map(Value::Timestamp)),
    function("duration", 1..=1, Type::Duration, duration),
    function("rfc3339", 1..=2, Type::String, |call| {
        Ok(format_rfc3339(instant(call)?, zone(call, 1)?)?.into())
    })
    .checking(&[(1, is_zone)]),
    getter("getFullYear", |call| part(call, |local| local.year)),
    getter("getMonth", |call| part(call, |local| local.shown.month() - 1)),
    getter("getDate", |call| part(call, |local| local.shown.day())),
    getter("getDayOfMonth", |call| part(call, |local| local.shown.day() - 1)),
    getter("getDayOfWeek", |call| part(call, |local| local.shown.weekday().to_sunday_zero_offset())),
    getter("getDayOfYear", |call| part(call, |local| local.shown.day_of_year() - 1)),
    getter("getHours", |call| part_or_count(call, |local| local.shown.hour(), HOUR)),
    getter("getMinutes", |call| part_or_count(call, |local| local.shown.minute(), MINUTE)),
    getter("getSeconds", |call| part_or_count(call, |local| local.shown.second(), SECOND)),
    getter("getMilliseconds", |call| match call.value(0) {
        Value::Duration(length) if !call.has(1) => Ok(Value::Int(length.whole_millis() % 1000)),
        _ => part(call, |local| local.shown.millisecond()),
    }),
];

const fn getter(name: &'static str, run: super::Run) -> Function {
    function(name, 1..=2, Type::Int, run).checking(&[(1, is_zone)])
}

/// Whether a call may use what came with the plan feature `values`: a zone's name, a duration from a number,
/// or a duration's parts.
pub(super) fn needs_values(name: &str, arguments: &Constants<'_>) -> bool {
    let is_offset = |zone: &str| matches!(zone, "UTC" | "Z") || zone.starts_with(['+', '-']);
    match (name, arguments) {
        ("timestamp", _) | ("duration", [Some(Value::String(_))]) => false,
        ("duration", _) | ("rfc3339", [_, _]) | (_, [Some(Value::Duration(_))]) => true,
        (_, [_, Some(Value::String(zone))]) => !is_offset(zone),
        _ => arguments.len() > 1,
    }
}

fn duration(call: &mut Call<'_>) -> Outcome {
    let nanos = match call.value(0) {
        Value::Duration(length) => length.get(),
        Value::String(_) => {
            call.text(0)?.parse().map(|length: SignedDuration| length.as_nanos()).map_err(|_| {
                EvalError::new(
                    "the text is not a duration such as 500ms, 90s or 1h30m; the largest unit is h",
                )
            })?
        }
        _ => millis(call.kept(0), "a duration, as whole ms or text such as 90s")?,
    };
    Nanos::length(nanos).map(Value::Duration)
}

/// The first argument.
pub(super) fn instant(call: &mut Call<'_>) -> Result<Nanos, EvalError> {
    match call.value(0) {
        Value::Timestamp(time) => Ok(*time),
        Value::String(_) => parse_rfc3339(call.text(0)?),
        _ => Nanos::time(millis(call.kept(0), "a time, as whole epoch ms or RFC 3339 text")?),
    }
}

/// In ns.
fn millis(value: &Value, wanted: &str) -> Result<i128, EvalError> {
    match value.plain() {
        Value::Int(_) | Value::Uint(_) | Value::Double(_) | Value::Decimal(_) => {
            value.as_whole_number().map(Nanos::of_millis).ok_or_else(|| {
                EvalError::new(
                    "the number counts as ms, and has a fraction or is too large; int() drops a fraction",
                )
            })
        }
        other => Err(EvalError::expected(wanted, other)),
    }
}

/// An optional argument.
pub(super) fn zone(call: &mut Call<'_>, at: usize) -> Result<Zone, EvalError> {
    if call.has(at) {
        call.budget.charge(ZONE_COST).and_then(|()| Zone::parse(call.text(at)?))
    } else {
        Ok(Zone::Utc)
    }
}

pub(super) fn is_zone(text: &str) -> Result<(), EvalError> {
    Zone::parse(text).map(drop)
}

fn part<T: Into<i64>>(call: &mut Call<'_>, pick: fn(Local) -> T) -> Outcome {
    let time = instant(call)?;
    Ok(Value::Int(pick(zone(call, 1)?.local(time)).into()))
}

/// What a clock shows at a time, or how many whole units a duration has.
fn part_or_count(call: &mut Call<'_>, pick: fn(Local) -> i8, unit: i128) -> Outcome {
    match call.value(0) {
        _ if call.has(1) => part(call, pick),
        Value::Duration(length) => Ok(Value::Int((length.get() / unit) as i64)),
        Value::Timestamp(_) => part(call, pick),
        number if number.as_whole_number().is_some_and(|millis| millis.unsigned_abs() < SURELY_A_TIME) => {
            Err(EvalError::new(
                "a number this small may be a time or a duration; wrap it in timestamp() or duration()",
            ))
        }
        _ => part(call, pick),
    }
}
