//! The units of the logical types for dates and times.

use weir_expr::Value;

const DAY: i64 = 86_400_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    nanos: i64,
    /// It counts from midnight, and not from the epoch.
    is_time_of_day: bool,
}

impl Unit {
    pub const DATE: Self = Self { nanos: DAY, is_time_of_day: false };
    pub const MILLIS: Self = Self { nanos: 1_000_000, is_time_of_day: false };
    pub const MICROS: Self = Self { nanos: 1_000, is_time_of_day: false };
    pub const NANOS: Self = Self { nanos: 1, is_time_of_day: false };
    pub const TIME_MILLIS: Self = Self { is_time_of_day: true, ..Self::MILLIS };
    pub const TIME_MICROS: Self = Self { is_time_of_day: true, ..Self::MICROS };

    /// How many whole ones a timestamp or a duration has. `None` for any other value.
    #[inline]
    pub fn count(self, value: &Value) -> Option<i128> {
        let unit = i128::from(self.nanos);
        match value.plain() {
            Value::Timestamp(time) if self.is_time_of_day => Some(time.get().rem_euclid(DAY.into()) / unit),
            Value::Timestamp(time) => Some(time.get().div_euclid(unit)),
            Value::Duration(length) => Some(length.get() / unit),
            _ => None,
        }
    }

    pub fn holds_instants(self) -> bool {
        !self.is_time_of_day && self != Self::DATE
    }

    /// The same time in another unit, if that holds it exactly.
    pub fn convert(self, count: i64, to: Self) -> Option<i64> {
        let (nanos, unit) = (i128::from(count) * i128::from(self.nanos), i128::from(to.nanos));
        let is_exact = self.is_time_of_day == to.is_time_of_day && nanos % unit == 0;
        i64::try_from(nanos / unit).ok().filter(|_| is_exact)
    }
}
