//! Decimals are exact text, such as "12.30", since a double would round money.

use weir_expr::Value;

const MAX_DIGITS: usize = 38;
const TOO_LONG: &str = "a decimal has more than 38 digits";

/// From big-endian two's complement.
pub(super) fn to_text(bytes: &[u8], scale: usize) -> Result<String, &'static str> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    let unscaled = bytes
        .iter()
        .try_fold(sign, |high: i128, byte| high.checked_mul(256)?.checked_add(i128::from(*byte)))
        .filter(|_| scale <= MAX_DIGITS)
        .ok_or(TOO_LONG)?;
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Ok(format!(
        "{}{whole}{}{fraction}",
        if unscaled < 0 { "-" } else { "" },
        if scale > 0 { "." } else { "" }
    ))
}

/// Text must fit exactly. A double, which is inexact already, is rounded to the scale.
pub(super) fn to_bytes(
    value: &Value,
    precision: usize,
    scale: usize,
    fixed: Option<usize>,
) -> Result<Vec<u8>, &'static str> {
    if scale > MAX_DIGITS {
        return Err(TOO_LONG);
    }
    let text = match value {
        Value::String(text) => text.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Double(number) => format!("{number:.scale$}"),
        _ => return Err("expected a decimal, as a number or as text"),
    };
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > scale {
        return Err("the decimal has more places than its scale");
    }
    let unscaled = format!("{whole}{fraction:0<scale$}")
        .parse::<i128>()
        .ok()
        .filter(|_| whole.ends_with(|last: char| last.is_ascii_digit()))
        .ok_or("the text is not a decimal of up to 38 digits")?;
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    let shortest = (i128::BITS - sign_bits) as usize / 8 + 1;
    let size = fixed.unwrap_or(shortest);
    if unscaled.unsigned_abs().to_string().len() > precision || size < shortest {
        return Err("the decimal has more digits than its precision");
    }
    if size > 2 * MAX_DIGITS {
        return Err(TOO_LONG);
    }
    let mut bytes = vec![if unscaled < 0 { 0xff } else { 0 }; size - shortest];
    bytes.extend(&unscaled.to_be_bytes()[size_of::<i128>() - shortest..]);
    Ok(bytes)
}
