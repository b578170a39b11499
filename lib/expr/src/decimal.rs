//! Exact numbers of up to 38 digits. Results and their scales are those of Java's `BigDecimal`, and none is rounded unasked.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

pub use bigdecimal::RoundingMode as Rounding;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};

use crate::EvalError;

pub const MAX_DIGITS: u32 = 38;

/// Its value is `unscaled / 10^scale`. Packed, so that a value stays small.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub struct Decimal {
    unscaled: i128,
    scale: u8,
}

type Result<T = Decimal> = std::result::Result<T, EvalError>;

#[cold]
fn too_long() -> EvalError {
    EvalError::new("the decimal needs more than 38 digits; drop some places with round()")
}

impl Decimal {
    pub fn new(unscaled: i128, scale: u32) -> Result {
        match unscaled.unsigned_abs() < 10_u128.pow(MAX_DIGITS) && scale <= MAX_DIGITS {
            true => Ok(Self { unscaled, scale: scale as u8 }),
            false => Self::fitted(unscaled.into(), scale.into()),
        }
    }

    /// From big-endian two's complement, as Avro and Kafka Connect have it.
    pub fn from_bytes(bytes: &[u8], scale: u32) -> Result {
        let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
        let shifted = |high: i128, byte: &u8| high.checked_mul(256)?.checked_add(i128::from(*byte));
        Self::new(bytes.iter().try_fold(sign, shifted).ok_or_else(too_long)?, scale)
    }

    /// Drops as many zeros from the end of the fraction as it takes to fit.
    #[cold]
    fn fitted(mut unscaled: BigInt, mut scale: i64) -> Result {
        let (limit, most) = (BigInt::from(10_u128.pow(MAX_DIGITS)), i64::from(MAX_DIGITS));
        if unscaled.is_zero() {
            return Ok(Self { unscaled: 0, scale: scale.clamp(0, most) as u8 });
        }
        while scale < 0 && unscaled.abs() < limit {
            (unscaled, scale) = (unscaled * 10, scale + 1);
        }
        while scale > 0 && (scale > most || unscaled.abs() >= limit) && (&unscaled % 10_u8).is_zero() {
            (unscaled, scale) = (unscaled / 10, scale - 1);
        }
        let fits = unscaled.abs() < limit && scale <= most;
        unscaled
            .to_i128()
            .filter(|_| fits)
            .map(|unscaled| Self { unscaled, scale: scale as u8 })
            .ok_or_else(too_long)
    }

    pub fn unscaled(self) -> i128 {
        self.unscaled
    }

    pub fn scale(self) -> u32 {
        self.scale.into()
    }

    fn big_at(self, scale: u32) -> BigInt {
        BigInt::from(self.unscaled()) * BigInt::from(10).pow(scale - self.scale())
    }

    /// `None` if that scale would lose a digit, or the result does not fit.
    pub fn unscaled_at(self, scale: u32) -> Option<i128> {
        let factor = 10_i128.checked_pow(scale.abs_diff(self.scale()))?;
        match scale >= self.scale() {
            true => self.unscaled().checked_mul(factor),
            false => (self.unscaled() % factor == 0).then(|| self.unscaled() / factor),
        }
    }

    /// Without zeros at the end of its fraction.
    pub fn normalized(self) -> Self {
        self.trimmed_to(0)
    }

    fn trimmed_to(mut self, scale: u32) -> Self {
        while self.scale() > scale && self.unscaled() % 10 == 0 {
            self = Self { unscaled: self.unscaled() / 10, scale: self.scale - 1 };
        }
        self
    }

    pub fn to_int(self) -> Option<i64> {
        self.unscaled_at(0)?.try_into().ok()
    }

    pub fn to_double(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    pub fn negated(self) -> Self {
        Self { unscaled: -self.unscaled(), ..self }
    }

    pub fn plus(self, other: Self) -> Result {
        let scale = self.scale().max(other.scale());
        match self.unscaled_at(scale).zip(other.unscaled_at(scale)).and_then(|(a, b)| a.checked_add(b)) {
            Some(sum) => Self::new(sum, scale),
            None => Self::fitted(self.big_at(scale) + other.big_at(scale), scale.into()),
        }
    }

    pub fn times(self, other: Self) -> Result {
        let scale = self.scale() + other.scale();
        match self.unscaled().checked_mul(other.unscaled()) {
            Some(product) => Self::new(product, scale),
            None => Self::fitted(BigInt::from(self.unscaled()) * other.unscaled(), scale.into()),
        }
    }

    /// The unscaled quotient at this scale, cut towards zero, and whether that is all of it.
    fn quotient(self, divisor: Self, scale: u32) -> Result<(BigInt, bool)> {
        if divisor.unscaled() == 0 {
            return Err(EvalError::division_by_zero());
        }
        let common = self.scale().max(divisor.scale());
        let (dividend, divisor) = (self.big_at(common + scale), divisor.big_at(common));
        Ok((&dividend / &divisor, (&dividend % &divisor).is_zero()))
    }

    pub fn divided_exactly(self, divisor: Self) -> Result {
        let (quotient, is_exact) = self.quotient(divisor, MAX_DIGITS)?;
        let exact = Self::fitted(quotient, MAX_DIGITS.into()).ok().filter(|_| is_exact).ok_or_else(|| {
            EvalError::new(
                "the quotient is no decimal of 38 digits; say how many places it gets, with a.divide(b, 2)",
            )
        })?;
        Ok(exact.trimmed_to(self.scale().saturating_sub(divisor.scale())))
    }

    pub fn divided(self, divisor: Self, places: u32, rounding: Rounding) -> Result {
        let (quotient, is_exact) = self.quotient(divisor, places + 1)?;
        // One more digit says that something follows, which is all that rounding needs of the rest.
        let rest = if is_exact { 0 } else { self.unscaled().signum() * divisor.unscaled().signum() };
        Self::rounded_from(
            BigDecimal::new(quotient * 10 + rest, i64::from(places) + 2),
            places.into(),
            rounding,
        )
    }

    /// Has the sign of the dividend.
    pub fn remainder(self, divisor: Self) -> Result {
        let (scale, (whole, _)) = (self.scale().max(divisor.scale()), self.quotient(divisor, 0)?);
        let rest = Self::fitted(self.big_at(scale) - &whole * divisor.big_at(scale), scale.into())?;
        // As in Java, each zero at the end of the quotient takes a place off the divisor.
        let zeros =
            (1..=divisor.scale()).take_while(|zeros| (&whole % 10_u128.pow(*zeros)).is_zero()).count();
        Ok(rest.trimmed_to(self.scale().max(divisor.scale() - zeros as u32)))
    }

    /// Negative places round to tens, hundreds and so on.
    pub fn rounded(self, places: i64, rounding: Rounding) -> Result {
        Self::rounded_from(self.into(), places, rounding)
    }

    fn rounded_from(exact: BigDecimal, places: i64, rounding: Rounding) -> Result {
        let (unscaled, scale) = exact.with_scale_round(places, rounding).into_bigint_and_exponent();
        Self::fitted(unscaled, scale)
    }

    /// A double with a fraction counts as it is printed, so 0.1 equals 0.1. `None` for NaN.
    pub fn compare_with(self, double: f64) -> Option<Ordering> {
        let other = match double.fract() == 0.0 {
            true => BigDecimal::try_from(double).ok(),
            false => format!("{double:e}").parse().ok(),
        };
        other.map_or_else(|| 0.0.partial_cmp(&double), |other| Some(BigDecimal::from(self).cmp(&other)))
    }
}

impl From<Decimal> for BigDecimal {
    fn from(decimal: Decimal) -> Self {
        Self::new(decimal.unscaled().into(), decimal.scale().into())
    }
}

impl From<i64> for Decimal {
    fn from(number: i64) -> Self {
        Self { unscaled: number.into(), scale: 0 }
    }
}

impl From<u64> for Decimal {
    fn from(number: u64) -> Self {
        Self { unscaled: number.into(), scale: 0 }
    }
}

impl FromStr for Decimal {
    type Err = EvalError;

    fn from_str(text: &str) -> Result {
        /// Only padding makes a longer text fit, and the work would grow with the square of its length.
        const MAX_BYTES: usize = 256;
        let not_a_number = || EvalError::new("the text is not a decimal number such as 12.30 or 1.5e3");
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.strip_prefix(['-', '+']).unwrap_or(whole).bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return Err(not_a_number());
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().map_err(|_| not_a_number())?);
        let sign = if whole.starts_with('-') { -1 } else { 1 };
        let small =
            digits().try_fold(0_i128, |high, digit| high.checked_mul(10)?.checked_add((digit - b'0').into()));
        match (small, u32::try_from(scale)) {
            (Some(unscaled), Ok(scale)) => Self::new(sign * unscaled, scale),
            _ if text.len() > MAX_BYTES => Err(too_long()),
            _ => Self::fitted(
                digits().fold(BigInt::zero(), |high, digit| high * 10 + (digit - b'0')) * sign,
                scale,
            ),
        }
    }
}

/// With all its places, and no exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (magnitude, unit) = (self.unscaled().unsigned_abs(), 10_u128.pow(self.scale()));
        write!(f, "{}{}", if self.unscaled() < 0 { "-" } else { "" }, magnitude / unit)?;
        match usize::from(self.scale) {
            0 => Ok(()),
            places => write!(f, ".{:0places$}", magnitude % unit),
        }
    }
}

/// By value: 1.10 equals 1.1.
impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let scale = self.scale().max(other.scale());
        match self.unscaled_at(scale).zip(other.unscaled_at(scale)) {
            Some((own, other)) => own.cmp(&other),
            None => self.big_at(scale).cmp(&other.big_at(scale)),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}
