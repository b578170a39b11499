//! Text as a time. As in Java's strict style, the 30th of February is refused and not moved.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::{Field, Item, Pattern};
use crate::calendar::Zone;
use crate::calendar::local::{outside_the_years, wall_of};
use crate::{EvalError, Nanos};

/// No zone's name is longer, and no number.
const LONGEST_PART: usize = 40;

impl<'a> Pattern<'a> {
    pub fn for_reading(text: &'a str) -> Result<Self, EvalError> {
        use Field::{Day, DayOfYear, Half, Hour, HourOfHalf, Month, Year};
        let pattern = Self::for_writing(text)?;
        let has = |field| pattern.has(field);
        if !(has(Year) && (has(DayOfYear) || has(Month) && has(Day))) {
            return Err(EvalError::new(
                "the pattern needs a year, a month and a day; add what the text lacks to both, as in x + \"-01\"",
            ));
        }
        if has(Half) && !has(Hour) && !has(HourOfHalf) {
            return Err(EvalError::new("the pattern has AM or PM, and no hour"));
        }
        let is_open = |item: &&Item<'_>| matches!(item, Item::Number(_, None));
        let mut runs = pattern.0.split(|item| item.fixed_digits().is_none() && !is_open(&item));
        if runs.any(|run| run.iter().filter(is_open).count() > 1) {
            return Err(EvalError::new(
                "the pattern does not tell where one number ends and the next starts; use two letters, as in MMdd",
            ));
        }
        Ok(pattern)
    }

    /// `zone` counts unless the text has an offset or a zone of its own.
    pub fn read(&self, text: &str, zone: Zone) -> Result<Nanos, EvalError> {
        let found = self.scan(text)?;
        let wall = wall_of(found.shown().ok_or_else(|| {
            EvalError::new(
                "the text fits the pattern, but there is no such day or time, or its parts disagree",
            )
        })?);
        let zone = found.offset.map(Zone::Fixed).or(found.zone).unwrap_or(zone);
        let has_time = found.get(Field::Hour).or(found.get(Field::HourOfHalf)).is_some();
        Nanos::time(if has_time { zone.resolve(wall, None) } else { zone.resolve_start(wall, None) })
            .map_err(|_| outside_the_years())
    }

    fn scan<'t>(&self, text: &'t str) -> Result<Found<'t>, EvalError> {
        let misfit = |found: Found<'_>| {
            let at = text[..text.len() - found.rest.len()].chars().count() + 1;
            EvalError::new(format!("the text does not fit the pattern at character {at}"))
        };
        let mut found = Found { rest: text, fields: [None; Field::COUNT], offset: None, zone: None };
        // What was found before each open `[`, and how many of those are being skipped.
        let (mut before, mut skipped) = (Vec::new(), 0_usize);
        for (at, item) in self.0.iter().enumerate() {
            match item {
                Item::Open if skipped > 0 => skipped += 1,
                Item::Close if skipped > 0 => skipped -= 1,
                _ if skipped > 0 => {}
                Item::Open => before.push(found),
                Item::Close => drop(before.pop()),
                _ if found.take(*item, &self.0[at + 1..]).is_some() => {}
                _ => (found, skipped) = (before.pop().ok_or_else(|| misfit(found))?, 1),
            }
        }
        if found.rest.is_empty() { Ok(found) } else { Err(misfit(found)) }
    }
}

#[derive(Clone, Copy)]
struct Found<'t> {
    rest: &'t str,
    fields: [Option<(Field, i32)>; Field::COUNT],
    offset: Option<Offset>,
    zone: Option<Zone>,
}

impl Found<'_> {
    fn get(&self, field: Field) -> Option<i32> {
        self.fields[field as usize].map(|(_, value)| value)
    }

    /// `None` if the text does not go on with this item.
    fn take(&mut self, item: Item<'_>, following: &[Item<'_>]) -> Option<()> {
        let (field, value) = match item {
            Item::Number(field, Some(digits)) => (field, self.number(digits)?),
            Item::Number(field, None) => {
                let digits = self.rest.bytes().take(LONGEST_PART).take_while(u8::is_ascii_digit).count();
                let reserved: usize = following.iter().map_while(|item| item.fixed_digits()).sum();
                (field, self.number(digits.saturating_sub(reserved).max(1))?)
            }
            Item::ShortYear => (Field::Year, 2000 + self.number(2)?),
            Item::Fraction(digits) => (Field::Nano, self.number(digits)? * 10_i32.pow(9 - digits as u32)),
            Item::Name { field, is_short } => {
                (field, field.names(is_short).position(|name| self.word(name))? as i32 + 1)
            }
            Item::Literal(text) => return self.literal(text),
            Item::Offset { letters, has_z } => {
                return self.offset(letters, has_z).map(|offset| self.offset = Some(offset));
            }
            Item::ZoneName => return self.zone().map(|zone| self.zone = Some(zone)),
            Item::Open | Item::Close => return Some(()),
        };
        (self.fields[field as usize].get_or_insert((field, value)).1 == value).then_some(())
    }

    fn literal(&mut self, text: &str) -> Option<()> {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest)
    }

    fn word(&mut self, word: &str) -> bool {
        let split = self.rest.split_at_checked(word.len()).filter(|(own, _)| own.eq_ignore_ascii_case(word));
        split.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn number(&mut self, digits: usize) -> Option<i32> {
        let (number, rest) = self.rest.split_at_checked(digits)?;
        let number = number.parse().ok().filter(|_| number.bytes().all(|digit| digit.is_ascii_digit()))?;
        self.rest = rest;
        Some(number)
    }

    fn offset(&mut self, letters: usize, has_z: bool) -> Option<Offset> {
        if has_z && self.literal("Z").is_some() {
            return Some(Offset::UTC);
        }
        let sign = self.literal("+").map(|()| 1).or_else(|| self.literal("-").map(|()| -1))?;
        let hours = self.number(2)?;
        let minutes = match letters {
            1 => self.number(2).unwrap_or(0),
            2 => self.number(2)?,
            _ => self.literal(":").and_then(|()| self.number(2))?,
        };
        let length = Some(hours * 60 + minutes).filter(|length| minutes < 60 && *length <= 18 * 60)?;
        Offset::from_seconds(sign * length * 60).ok()
    }

    /// A whole offset, or the longest start of the text that is a zone's name.
    fn zone(&mut self) -> Option<Zone> {
        if !self.rest.starts_with(char::is_alphabetic) {
            return self.offset(3, false).map(Zone::Fixed);
        }
        let mut splits = (1..=LONGEST_PART).rev().filter_map(|length| self.rest.split_at_checked(length));
        let (zone, rest) = splits.find_map(|(name, rest)| Some((Zone::find(name)?, rest)))?;
        self.rest = rest;
        Some(zone)
    }

    fn shown(&self) -> Option<DateTime> {
        let small = |field| self.get(field).map_or(Some(0), |value| i8::try_from(value).ok());
        let year = i16::try_from(self.get(Field::Year)?).ok().filter(|year| *year > 0)?;
        let date = match self.get(Field::DayOfYear) {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day.try_into().ok()?).build(),
            None => Date::new(year, small(Field::Month)?, small(Field::Day)?),
        };
        let hour = match self.get(Field::HourOfHalf) {
            Some(hour) => (hour % 12 + (self.get(Field::Half)? - 1) * 12) as i8,
            None => small(Field::Hour)?,
        };
        let nanos = self.get(Field::Nano).unwrap_or(0);
        let time = Time::new(hour, small(Field::Minute)?, small(Field::Second)?, nanos);
        let shown = date.ok()?.to_datetime(time.ok()?);
        self.fields.iter().flatten().all(|(field, value)| field.of(shown) == *value).then_some(shown)
    }
}
