//! The common letters of Java's `DateTimeFormatter`, in English. The others, and the usual slips, are refused.

mod read;
mod write;

use jiff::civil::DateTime;

use crate::EvalError;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

pub(crate) struct Pattern<'a>(Vec<Item<'a>>);

#[derive(Clone, Copy)]
enum Item<'a> {
    Literal(&'a str),
    /// Of this many digits, or for `None` of as many as it takes.
    Number(Field, Option<usize>),
    /// 2000 to 2099.
    ShortYear,
    Fraction(usize),
    Name {
        field: Field,
        is_short: bool,
    },
    /// One letter gives `+02` or `+0530`, two `+0200`, and three `+02:00`.
    Offset {
        letters: usize,
        has_z: bool,
    },
    ZoneName,
    /// `[` and `]`, around what a text may lack.
    Open,
    Close,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Year,
    Month,
    Day,
    DayOfYear,
    Weekday,
    /// 1 for AM and 2 for PM.
    Half,
    Hour,
    HourOfHalf,
    Minute,
    Second,
    Nano,
}

impl Field {
    const COUNT: usize = Self::Nano as usize + 1;

    fn of(self, shown: DateTime) -> i32 {
        match self {
            Self::Year => shown.year().into(),
            Self::Month => shown.month().into(),
            Self::Day => shown.day().into(),
            Self::DayOfYear => shown.day_of_year().into(),
            Self::Weekday => shown.weekday().to_monday_one_offset().into(),
            Self::Half => (shown.hour() / 12 + 1).into(),
            Self::Hour => shown.hour().into(),
            Self::HourOfHalf => ((shown.hour() + 11) % 12 + 1).into(),
            Self::Minute => shown.minute().into(),
            Self::Second => shown.second().into(),
            Self::Nano => shown.subsec_nanosecond(),
        }
    }

    /// Of its values, from 1.
    fn names(self, is_short: bool) -> impl Iterator<Item = &'static str> {
        let names: &[&str] = match self {
            Self::Month => &MONTHS,
            Self::Weekday => &WEEKDAYS,
            _ => &["AM", "PM"],
        };
        names.iter().map(move |name| if is_short { &name[..3] } else { name })
    }
}

impl Item<'_> {
    fn field(self) -> Option<Field> {
        match self {
            Self::Number(field, _) | Self::Name { field, .. } => Some(field),
            Self::ShortYear => Some(Field::Year),
            Self::Fraction(_) => Some(Field::Nano),
            _ => None,
        }
    }

    fn fixed_digits(self) -> Option<usize> {
        match self {
            Self::Number(_, digits) => digits,
            Self::ShortYear => Some(2),
            Self::Fraction(digits) => Some(digits),
            _ => None,
        }
    }

    fn of_letters(letter: char, count: usize) -> Result<Self, EvalError> {
        let number = |field| Self::Number(field, (count > 1).then_some(count));
        Ok(match (letter, count) {
            ('y' | 'u', 2) => Self::ShortYear,
            ('y' | 'u', 1 | 4) => number(Field::Year),
            ('M', 1 | 2) => number(Field::Month),
            ('M', 3 | 4) => Self::Name { field: Field::Month, is_short: count == 3 },
            ('d', 1 | 2) => number(Field::Day),
            ('D', 1 | 3) => number(Field::DayOfYear),
            ('E', 1..=4) => Self::Name { field: Field::Weekday, is_short: count < 4 },
            ('a', 1) => Self::Name { field: Field::Half, is_short: false },
            ('H', 1 | 2) => number(Field::Hour),
            ('h', 1 | 2) => number(Field::HourOfHalf),
            ('m', 1 | 2) => number(Field::Minute),
            ('s', 1 | 2) => number(Field::Second),
            ('S', 1..=9) => Self::Fraction(count),
            ('X' | 'x', 1..=3) => Self::Offset { letters: count, has_z: letter == 'X' },
            ('Z', 1..=3) => Self::Offset { letters: 2, has_z: false },
            ('V', 2) => Self::ZoneName,
            _ => return Err(unsupported(letter)),
        })
    }
}

fn unsupported(letter: char) -> EvalError {
    let hint = match letter {
        'Y' => "Y is the year that a week belongs to; the year is yyyy",
        'w' | 'W' | 'e' | 'c' | 'F' => {
            "weeks differ by country; use truncate(\"week\"), or EEE for a day's name"
        }
        'D' => "the day of the month is dd, and that of the year D or DDD",
        'z' | 'v' | 'O' => "a zone's short name can mean several zones; use VV or XXX",
        'T' => "text needs quotes, as in 'T'",
        _ => {
            "the letters are yyyy, yy, M to MMMM, d, dd, D, DDD, EEE, EEEE, H, HH, h, hh, a, m, mm, s, ss, \
              S to SSSSSSSSS, X to XXX, x to xxx, Z and VV, and text needs quotes"
        }
    };
    EvalError::new(format!("the pattern's `{letter}` is not supported, or not that many of it: {hint}"))
}

impl<'a> Pattern<'a> {
    pub fn for_writing(text: &'a str) -> Result<Self, EvalError> {
        let pattern = Self(items(text)?);
        pattern.slip().map_or(Ok(pattern), |slip| Err(EvalError::new(slip)))
    }

    fn has(&self, field: Field) -> bool {
        self.0.iter().any(|item| item.field() == Some(field))
    }

    /// What Java would take, and then give another time than was meant.
    fn slip(&self) -> Option<&'static str> {
        use Field::{Day, DayOfYear, Half, Hour, HourOfHalf, Minute, Month, Nano, Second, Year};
        let has = |field| self.has(field);
        let has_hour = has(Hour) || has(HourOfHalf);
        Some(if has(HourOfHalf) && !has(Half) {
            "the pattern's h counts to 12, and needs an a for AM or PM; HH counts to 23"
        } else if has(DayOfYear) && has(Month) && !has(Day) {
            "the pattern's D is the day of the year; that of the month is dd"
        } else if has(Minute) && !has_hour && (has(Year) || has(Day)) {
            "the pattern has minutes and no hour; the month is MM"
        } else if has_hour && !has(Minute) && (has(Second) || self.has_month_after_hour()) {
            "the pattern has an hour and no minutes; MM is the month, and minutes are mm"
        } else if has(Nano) && !has(Second) && (has_hour || has(Minute)) {
            "the pattern's S is a fraction of a second; seconds are ss"
        } else {
            return None;
        })
    }

    fn has_month_after_hour(&self) -> bool {
        use Item::{Literal, Number};
        self.0.windows(3).any(|items| {
            matches!(
                items,
                [Number(Field::Hour | Field::HourOfHalf, _), Literal(":"), Number(Field::Month, _)]
            )
        })
    }
}

fn items(mut rest: &str) -> Result<Vec<Item<'_>>, EvalError> {
    let (mut items, mut is_quoted, mut open) = (Vec::with_capacity(16), false, 0_usize);
    let unpaired = || EvalError::new("the pattern has a ', [ or ] that lacks its partner");
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '\'' if rest.starts_with("''") => {
                items.push(Item::Literal("'"));
                length = 2;
            }
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => items.push(Item::Literal(&rest[..length])),
            '[' => {
                items.push(Item::Open);
                open += 1;
            }
            ']' => {
                items.push(Item::Close);
                open = open.checked_sub(1).ok_or_else(unpaired)?;
            }
            '%' => {
                return Err(EvalError::new(
                    "a pattern has Java's letters, as in yyyy-MM-dd HH:mm:ss; a % that is text needs quotes",
                ));
            }
            '{' | '}' | '#' => return Err(EvalError::new("a {, } or # in a pattern needs quotes")),
            'a'..='z' | 'A'..='Z' => {
                length = rest.len() - rest.trim_start_matches(first).len();
                items.push(Item::of_letters(first, length)?);
            }
            _ => items.push(Item::Literal(&rest[..length])),
        }
        rest = &rest[length..];
    }
    if is_quoted || open > 0 { Err(unpaired()) } else { Ok(items) }
}
