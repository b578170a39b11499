//! Decimals, as big-endian two's complement. One of over 38 digits can be passed on, but not computed with.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use smallvec::SmallVec;
use weir_expr::{Decimal, Note, Value};

/// The work to convert a number grows with the square of its length.
const MAX_DIGITS: usize = 1000;
const TOO_LONG: &str = "a decimal has more than 1,000 digits";
const TOO_MANY_PLACES: &str = "the decimal has more places than its scale; drop some with round()";
const TOO_MANY_DIGITS: &str = "the decimal has more digits than its precision";
const NO_NUMBER: &str = "the text is not a decimal number such as 12.30";

type Bytes = SmallVec<[u8; 16]>;

#[derive(Clone, Copy, Hash)]
pub(super) struct DecimalType {
    pub precision: usize,
    pub scale: usize,
    pub fixed: Option<usize>,
}

impl DecimalType {
    /// The value, and whether `write` gives these bytes for it.
    pub fn read(self, bytes: &[u8]) -> Result<(Value, bool), &'static str> {
        let short = shortest(bytes);
        if self.scale > MAX_DIGITS || short.len() > MAX_DIGITS / 2 {
            return Err(TOO_LONG);
        }
        let is_short = self.fixed.is_some() || short.len() == bytes.len();
        let small = Decimal::from_bytes(short, self.scale as u32).ok();
        let (value, fits) = match small.zip(small.and_then(|small| small.unscaled_at(self.scale as u32))) {
            Some((number, unscaled)) => (number.into(), self.holds(unscaled)),
            None => {
                let number = BigDecimal::new(BigInt::from_signed_bytes_be(short), self.scale as i64);
                let (text, digits) = (number.to_plain_string(), number.digits() as usize);
                if digits > MAX_DIGITS {
                    return Err(TOO_LONG);
                }
                (
                    text.parse().map_or_else(|_| Value::Huge(text.into()), Value::Decimal),
                    digits <= self.precision,
                )
            }
        };
        Ok((value.noted(Note::Quoted), is_short && fits && !bytes.is_empty()))
    }

    /// A number must fit exactly. Only a double that no text spells, and so is inexact already, is rounded.
    pub fn write(self, value: &Value) -> Result<Bytes, &'static str> {
        if self.scale > MAX_DIGITS || self.fixed.is_some_and(|size| size > MAX_DIGITS) {
            return Err(TOO_LONG);
        }
        let short = match (value.plain(), value.digits()) {
            (Value::String(text), _) => self.of_text(text)?,
            (Value::Huge(digits), _) => self.of_text(digits)?,
            (_, Some(digits)) => self.of_text(digits)?,
            (Value::Double(number), _) if number.is_finite() => {
                self.of_text(&format!("{number:.0$}", self.scale))?
            }
            _ => self.of_number(value.as_decimal().ok_or("expected a decimal, as a number or as text")?)?,
        };
        let Some(size) = self.fixed else { return Ok(short) };
        let padding = size.checked_sub(short.len()).ok_or(TOO_MANY_DIGITS)?;
        Ok(std::iter::repeat_n(if short[0] < 0x80 { 0 } else { 0xff }, padding).chain(short).collect())
    }

    fn holds(self, unscaled: i128) -> bool {
        self.precision > 38 || unscaled.unsigned_abs() < 10_u128.pow(self.precision as u32)
    }

    fn of_text(self, text: &str) -> Result<Bytes, &'static str> {
        if let Ok(number) = text.parse() {
            return self.of_number(number);
        }
        if text.len() > 2 * MAX_DIGITS {
            return Err(TOO_LONG);
        }
        // The library alone would also take `1_0` and `.-1`.
        if text.parse::<f64>().is_err() {
            return Err(NO_NUMBER);
        }
        self.of_long_number(&text.parse().map_err(|_| NO_NUMBER)?)
    }

    fn of_number(self, number: Decimal) -> Result<Bytes, &'static str> {
        match number.unscaled_at(self.scale as u32) {
            Some(unscaled) if self.holds(unscaled) => Ok(shortest(&unscaled.to_be_bytes()).into()),
            _ => self.of_long_number(&number.into()),
        }
    }

    #[cold]
    fn of_long_number(self, number: &BigDecimal) -> Result<Bytes, &'static str> {
        let (digits, places) = (i128::from(number.digits()), i128::from(number.fractional_digit_count()));
        let (scale, is_zero) = (self.scale as i128, *number == 0);
        // Checked first, since an exponent can ask for any amount of work.
        if !is_zero && digits - places + scale > self.precision.min(MAX_DIGITS) as i128 {
            return Err(TOO_MANY_DIGITS);
        }
        if !is_zero && places - scale >= digits {
            return Err(TOO_MANY_PLACES);
        }
        let scaled = number.with_scale(self.scale as i64);
        match is_zero || scaled == *number {
            true => Ok(scaled.into_bigint_and_exponent().0.to_signed_bytes_be().into()),
            false => Err(TOO_MANY_PLACES),
        }
    }
}

/// Without the bytes that only repeat the sign.
fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}
