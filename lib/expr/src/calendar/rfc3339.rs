//! Times such as `2024-05-01T12:00:00Z`.

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;

use super::local::{nanos_of, outside_the_years, wall_of};
use super::{Local, MINUTE, Zone};
use crate::{EvalError, Nanos};

pub(crate) fn parse_rfc3339(text: &str) -> Result<Nanos, EvalError> {
    let nanos = text.parse().map(Timestamp::as_nanosecond).or_else(|_| from_pieces(text))?;
    Nanos::time(nanos).map_err(|_| outside_the_years())
}

/// Reads the last day of 9999, which jiff's instants lack, or tells what is wrong.
#[cold]
fn from_pieces(text: &str) -> Result<i128, EvalError> {
    let after_digits = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    // Eight digits are a date without dashes.
    if (5..8).contains(&(text.len() - after_digits.len())) && after_digits.starts_with('-') {
        return Err(outside_the_years());
    }
    let pieces = Pieces::parse(text).map_err(|_| {
        EvalError::new(
            "the text is not an RFC 3339 time such as 2024-05-01T12:00:00Z, or there is no such day or time; \
             for another form use parseTimestamp(), and for epoch ms in a string int()",
        )
    })?;
    let (time, offset) = pieces.time().zip(pieces.to_numeric_offset()).ok_or_else(|| {
        EvalError::new(
            "the text is not an RFC 3339 time with an offset, such as 2024-05-01T12:00:00Z; \
             parseTimestamp() takes a pattern and a zone",
        )
    })?;
    Ok(wall_of(pieces.date().to_datetime(time)) - nanos_of(offset))
}

pub(crate) fn format_rfc3339(time: Nanos, zone: Zone) -> Result<String, EvalError> {
    // An old offset may have seconds, which RFC 3339 cannot show. The clock follows, so the instant stays.
    let minutes = zone.offset_at(time).seconds() / 60;
    let shown = Local::at(time.get() + i128::from(minutes) * MINUTE).written()?;
    let sign = if minutes < 0 { '-' } else { '+' };
    Ok(match minutes.abs() {
        0 => format!("{shown}Z"),
        minutes => format!("{shown}{sign}{:02}:{:02}", minutes / 60, minutes % 60),
    })
}
