//! Exact decimals.

use super::{Call, Function, Outcome, function};
use crate::decimal::MAX_DIGITS;
use crate::{Decimal, EvalError, Rounding, Type, Value};

/// Rounding and division go through numbers of any size.
const COST: usize = 32;

pub(super) static FUNCTIONS: &[Function] = &[
    function("decimal", 1..=2, Type::Decimal, convert),
    function("round", 2..=3, Type::Decimal, |call| {
        call.budget.charge(COST)?;
        let places = Some(call.int(1)?).filter(|places| places.unsigned_abs() <= MAX_DIGITS.into());
        Ok(exact(call, 0)?.rounded(places.ok_or_else(too_many_places)?, rounding(call, 2)?)?.into())
    })
    .checking(&[(2, |name| mode(name).map(drop))]),
    function("divide", 3..=4, Type::Decimal, |call| {
        call.budget.charge(COST)?;
        Ok(exact(call, 0)?.divided(exact(call, 1)?, places(call, 2)?, rounding(call, 3)?)?.into())
    })
    .checking(&[(3, |name| mode(name).map(drop))]),
];

fn convert(call: &mut Call<'_>) -> Outcome {
    let decimal = match (call.value(0), call.has(1)) {
        (Value::Bytes(_), true) => Decimal::from_bytes(call.bytes(0)?, places(call, 1)?)?,
        // Text such as 1234 is a number, and base64 too.
        (other, true) => {
            return Err(EvalError::expected(
                "bytes before a scale, as in decimal(base64.decode(x), 2)",
                other,
            ));
        }
        (Value::String(_), _) => call.text(0)?.parse()?,
        (Value::Int(_) | Value::Uint(_) | Value::Double(_) | Value::Decimal(_) | Value::Huge(_), _) => call
            .kept(0)
            .as_decimal()
            .ok_or_else(|| EvalError::new("the number is no decimal of 38 digits"))?,
        (other, _) => return Err(EvalError::expected("a number, a string, or bytes and their scale", other)),
    };
    Ok(decimal.into())
}

fn exact(call: &Call<'_>, at: usize) -> Result<Decimal, EvalError> {
    let value = call.value(at);
    let decimal = value.as_decimal().filter(|_| value.type_of() != Type::Double);
    decimal.ok_or_else(|| EvalError::expected("a decimal or an int, such as decimal() gives", value))
}

fn places(call: &Call<'_>, at: usize) -> Result<u32, EvalError> {
    u32::try_from(call.int(at)?).ok().filter(|places| *places <= MAX_DIGITS).ok_or_else(too_many_places)
}

fn too_many_places() -> EvalError {
    EvalError::new("a decimal has 0 to 38 places")
}

fn rounding(call: &mut Call<'_>, at: usize) -> Result<Rounding, EvalError> {
    mode(if call.has(at) { call.text(at)? } else { "HALF_UP" })
}

fn mode(name: &str) -> Result<Rounding, EvalError> {
    Ok(match name {
        "HALF_UP" => Rounding::HalfUp,
        "HALF_EVEN" => Rounding::HalfEven,
        "HALF_DOWN" => Rounding::HalfDown,
        "UP" => Rounding::Up,
        "DOWN" => Rounding::Down,
        "CEILING" => Rounding::Ceiling,
        "FLOOR" => Rounding::Floor,
        _ => {
            return Err(EvalError::new(
                "the modes are HALF_UP, HALF_EVEN, HALF_DOWN, UP, DOWN, CEILING and FLOOR",
            ));
        }
    })
}
