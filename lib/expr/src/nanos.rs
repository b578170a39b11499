//! The number behind a timestamp or a duration.

use std::ops::RangeInclusive;

use crate::EvalError;

const PER_MILLI: i128 = 1_000_000;
const PER_SECOND: i128 = 1_000_000_000;

/// The years 1 to 9999.
const TIMES: RangeInclusive<i128> = -62_135_596_800 * PER_SECOND..=253_402_300_800 * PER_SECOND - 1;
/// 10,000 years.
const LONGEST: i128 = 315_576_000_000 * PER_SECOND;

/// Packed, so that a value stays small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(8))]
pub struct Nanos(i128);

impl Nanos {
    pub fn time(since_epoch: i128) -> Result<Self, EvalError> {
        match TIMES.contains(&since_epoch) {
            true => Ok(Self(since_epoch)),
            false => {
                Err(EvalError::new("the time is outside the years 1 to 9999; a number counts as epoch ms"))
            }
        }
    }

    pub fn length(nanos: i128) -> Result<Self, EvalError> {
        match (-LONGEST..=LONGEST).contains(&nanos) {
            true => Ok(Self(nanos)),
            false => Err(EvalError::new("the duration is longer than 10,000 years")),
        }
    }

    pub fn of_millis(millis: i64) -> i128 {
        i128::from(millis) * PER_MILLI
    }

    pub fn get(self) -> i128 {
        self.0
    }

    /// How a time is written as a number.
    pub fn floor_millis(self) -> i64 {
        self.get().div_euclid(PER_MILLI) as i64
    }

    /// How a duration is.
    pub fn whole_millis(self) -> i64 {
        (self.get() / PER_MILLI) as i64
    }
}
