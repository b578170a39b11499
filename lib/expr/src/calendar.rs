//! Times as text, and in zones.

use crate::{EvalError, Nanos};

pub(crate) fn parse_rfc3339(text: &str) -> Result<Nanos, EvalError> {
    let time: jiff::Timestamp = text.parse().map_err(|_| {
        EvalError::new(
            "the text is not an RFC 3339 time with an offset, such as 2024-05-01T12:00:00Z; \
             for epoch ms in a string, use int()",
        )
    })?;
    Nanos::time(time.as_nanosecond())
}
