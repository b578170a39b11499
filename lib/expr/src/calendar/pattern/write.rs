//! A time as text.

use jiff::tz::Offset;

use super::{Field, Item, Pattern};
use crate::calendar::Zone;
use crate::{EvalError, Nanos};

impl Pattern<'_> {
    pub fn write(&self, time: Nanos, zone: Zone) -> Result<String, EvalError> {
        let (shown, mut out) = (zone.local(time).written()?, String::with_capacity(32));
        for item in &self.0 {
            match *item {
                Item::Literal(text) => out.push_str(text),
                Item::Number(field, digits) => padded(field.of(shown), digits.unwrap_or(1), &mut out),
                Item::ShortYear => padded(Field::Year.of(shown) % 100, 2, &mut out),
                Item::Fraction(digits) => {
                    padded(Field::Nano.of(shown) / 10_i32.pow(9 - digits as u32), digits, &mut out)
                }
                Item::Name { field, is_short } => {
                    out.extend(field.names(is_short).nth(field.of(shown) as usize - 1))
                }
                Item::Offset { letters, has_z } => offset(zone.offset_at(time), letters, has_z, &mut out),
                Item::ZoneName => match zone {
                    Zone::Utc => out.push_str("UTC"),
                    Zone::Fixed(fixed) => offset(fixed, 3, true, &mut out),
                    Zone::Named(name, _) => out.push_str(name),
                },
                Item::Open | Item::Close => {}
            }
        }
        Ok(out)
    }
}

fn padded(number: i32, digits: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(number);
    out.extend(std::iter::repeat_n('0', digits.saturating_sub(text.len())));
    out.push_str(text);
}

fn offset(offset: Offset, letters: usize, has_z: bool, out: &mut String) {
    let minutes = offset.seconds() / 60;
    if minutes == 0 && has_z {
        return out.push('Z');
    }
    out.push(if minutes < 0 { '-' } else { '+' });
    padded(minutes.abs() / 60, 2, out);
    if letters == 3 {
        out.push(':');
    }
    if letters > 1 || minutes % 60 != 0 {
        padded(minutes.abs() % 60, 2, out);
    }
}
