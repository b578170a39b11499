//! Times by pattern, and by the units of a calendar.

use super::time::{instant, is_zone, zone};
use super::{Call, Function, function};
use crate::calendar::{Pattern, Unit, add_days, add_months, truncate};
use crate::{EvalError, Type, Value};

/// For each byte of a pattern. One item reads or writes at most 40 bytes.
const PATTERN_COST: usize = 4;

pub(super) static FUNCTIONS: &[Function] = &[
    function("parseTimestamp", 2..=3, Type::Timestamp, |call| {
        let text = call.text(0)?;
        Pattern::for_reading(pattern(call)?)?.read(text, zone(call, 2)?).map(Value::Timestamp)
    })
    .checking(&[(1, |text| Pattern::for_reading(text).map(drop)), (2, is_zone)]),
    function("formatTimestamp", 2..=3, Type::String, |call| {
        let time = instant(call)?;
        Ok(Pattern::for_writing(pattern(call)?)?.write(time, zone(call, 2)?)?.into())
    })
    .checking(&[(1, |text| Pattern::for_writing(text).map(drop)), (2, is_zone)]),
    function("truncate", 2..=3, Type::Timestamp, |call| {
        truncate(instant(call)?, Unit::parse(call.text(1)?)?, zone(call, 2)?).map(Value::Timestamp)
    })
    .checking(&[(1, |text| Unit::parse(text).map(drop)), (2, is_zone)]),
    function("addDays", 2..=3, Type::Timestamp, |call| {
        add_days(instant(call)?, count(call)?, zone(call, 2)?).map(Value::Timestamp)
    })
    .checking(&[(2, is_zone)]),
    function("addMonths", 2..=3, Type::Timestamp, |call| {
        add_months(instant(call)?, count(call)?, zone(call, 2)?).map(Value::Timestamp)
    })
    .checking(&[(2, is_zone)]),
];

fn pattern<'a>(call: &mut Call<'a>) -> Result<&'a str, EvalError> {
    let text = call.text(1)?;
    call.budget.charge(text.len() * PATTERN_COST).map(|()| text)
}

/// A duration would count as its ms.
fn count(call: &Call<'_>) -> Result<i64, EvalError> {
    match call.value(1) {
        time @ (Value::Timestamp(_) | Value::Duration(_)) => Err(EvalError::expected("an int", time)),
        _ => call.int(1),
    }
}
