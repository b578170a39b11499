//! A record's time, from its payload or from Kafka.

use std::ops::Range;

use weir_crds::pipeline::TimeUnit;
use weir_expr::{Rounding, Value};

use super::Read;
use crate::Cause;
use crate::fault::{Fault, Result};
use crate::formula::Formula;
use crate::message::Message;
use crate::record::MAX_TIMESTAMP;

/// The years 2001 to 2286 in each unit. In ms they would be early 1970, or beyond the year 33,000.
const TELLTALE: [(Range<f64>, TimeUnit, &str); 3] = [
    (1e9..1e10, TimeUnit::S, "seconds"),
    (1e15..1e16, TimeUnit::Us, "microseconds"),
    (1e18..1e19, TimeUnit::Ns, "nanoseconds"),
];

#[derive(Clone, Copy)]
pub(super) struct EventTime {
    pub time: i64,
    /// A tombstone has no payload to give it one, and borrows Kafka's.
    pub is_own: bool,
}

#[inline]
pub(super) fn event_time(read: &Read, message: &Message<'_>, now: i64) -> Result<EventTime> {
    let (time, is_own) = match &read.timestamp {
        Some(formula) if !message.value.is_null() => (from_payload(read, formula, message)?, true),
        formula => (message.timestamp, formula.is_none()),
    };
    if !(0..MAX_TIMESTAMP).contains(&time) {
        return Err(Fault::bad(Cause::new(
            "the timestamp {} is negative or out of range",
            [Cause::private(time)],
        )));
    }
    if read.max_ahead.is_some_and(|ahead| time > now.saturating_add(ahead)) {
        return Err(Fault::bad(Cause::new(
            "the timestamp {} is further ahead of the clock than maxAhead",
            [Cause::private(time)],
        )));
    }
    Ok(EventTime { time, is_own })
}

#[inline]
fn from_payload(read: &Read, formula: &Formula, message: &Message<'_>) -> Result<i64> {
    let value = formula.value(message)?;
    Ok(match (value.plain(), read.unit) {
        (Value::Decimal(number), Some(unit)) => {
            let millis =
                number.times(1_000_i64.into())?.divided(per_second(unit).into(), 0, Rounding::Floor)?;
            millis.to_int().unwrap_or(i64::MAX)
        }
        (Value::Int(number), Some(TimeUnit::S)) => number.saturating_mul(1_000),
        (Value::Int(number), Some(unit)) => number.div_euclid(per_second(unit) / 1_000),
        // No double is exactly 0.123, so it is rounded to microseconds first.
        (Value::Double(number), Some(unit)) if number.is_finite() => {
            ((number * (1e6 / per_second(unit) as f64)).round() as i64).div_euclid(1_000)
        }
        (value, unit) => {
            if unit.is_none() {
                check_unit(value, &read.timestamp_text)?;
            }
            value.epoch_millis().map_err(|error| Box::<Fault>::from(error).within("timestamp"))?
        }
    })
}

fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::S => 1,
        TimeUnit::Ms => 1_000,
        TimeUnit::Us => 1_000_000,
        TimeUnit::Ns => 1_000_000_000,
    }
}

#[inline]
fn check_unit(value: &Value, expression: &str) -> Result {
    let (number, shown): (_, &dyn std::fmt::Display) = match value {
        Value::Int(number) => (*number as f64, number),
        Value::Double(number) => (*number, number),
        _ => return Ok(()),
    };
    match TELLTALE.iter().find(|(range, ..)| range.contains(&number)) {
        None => Ok(()),
        Some((_, unit, name)) => Err(Fault::bad(Cause::new(
            "timestamp: {} is {}, which looks like {} and not milliseconds; \
             set from.timestampUnit: {}, or ms if it is meant so",
            [Cause::public(expression), Cause::private(shown), Cause::public(name), Cause::public(unit)],
        ))),
    }
}
