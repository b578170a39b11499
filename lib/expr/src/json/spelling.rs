//! How a producer spells JSON, learned from its keys, so that an equal key from another can be given the same bytes.
//!
//! A spelling is a choice for each aspect: the white space at each kind of place, the order of each set of fields, the
//! escape of each character, and the form of each field's numbers. The first text that shows an aspect decides it.
//! So a producer that is true to itself is never respelled, and equal values always come out alike.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::read::{Read, Reader, unescape};
use crate::Decimal;

/// Field names can be data. Aspects beyond these stay as each text has them.
const MAX_ASPECTS: usize = 10_000;

#[derive(Hash)]
enum Aspect<'a> {
    /// Beside this punctuation, at this depth.
    Space(&'static str, usize),
    /// Of these fields, sorted.
    Order(Vec<&'a str>),
    Escape(char),
    /// Of all characters beyond ASCII but the two that JavaScript treats as line ends.
    WideEscape,
    /// Of this field's numbers that have so many digits which count, and so many places.
    Number(&'a str, usize, u32),
}

#[derive(Debug, Default)]
pub struct JsonSpelling {
    choices: HashMap<u64, Box<[u8]>>,
    hasher: RandomState,
}

impl JsonSpelling {
    /// The same value in this spelling. `None` if the text is not JSON.
    pub fn respell(&mut self, text: &str) -> Option<Vec<u8>> {
        crate::read_json(text, &crate::Usage::Unused, &mut crate::Value::Null).ok()?;
        let (bare, mut out) = (text.trim_start_matches('\u{feff}'), Vec::with_capacity(text.len()));
        self.choose(Aspect::Space("mark", 0), &text.as_bytes()[..text.len() - bare.len()], &mut out);
        let reader = &mut Reader::new(bare);
        self.space(reader, ("start", 0), &mut out);
        self.value(reader, "", 0, &mut out).ok()?;
        self.space(reader, ("end", 0), &mut out);
        Some(out)
    }

    fn choose(&mut self, aspect: Aspect<'_>, own: &[u8], out: &mut Vec<u8>) {
        let aspect = self.hasher.hash_one(aspect);
        match self.choices.get(&aspect) {
            Some(chosen) => out.extend_from_slice(chosen),
            None => {
                out.extend_from_slice(own);
                self.choices.extend((self.choices.len() < MAX_ASPECTS).then(|| (aspect, own.into())));
            }
        }
    }

    fn space(&mut self, reader: &mut Reader<'_>, (place, depth): (&'static str, usize), out: &mut Vec<u8>) {
        self.choose(Aspect::Space(place, depth), take_space(reader), out);
    }

    fn value(&mut self, reader: &mut Reader<'_>, field: &str, depth: usize, out: &mut Vec<u8>) -> Read<()> {
        let start = reader.at;
        match reader.peek() {
            b'{' | b'[' => return self.container(reader, field, depth, out),
            b'"' => {
                return reader
                    .string()
                    .map(|quoted| self.string(&reader.text[quoted.start..quoted.end], out));
            }
            _ => reader.skip(0)?,
        }
        let text = &reader.text[start..reader.at];
        match text.parse() {
            Ok(number) => self.number(number, text, field, out),
            Err(_) => out.extend_from_slice(text.as_bytes()),
        }
        Ok(())
    }

    fn container(
        &mut self,
        reader: &mut Reader<'_>,
        field: &str,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Read<()> {
        let (open, mut items) = (reader.peek(), Vec::new());
        let [first, comma, next, last, empty] = match open {
            b'{' => ["{_", "{_,", "{,_", "_}", "{_}"],
            _ => ["[_", "[_,", "[,_", "_]", "[_]"],
        };
        reader.at += 1;
        // What stands before and after each item.
        let mut spaces = vec![take_space(reader)];
        while reader.peek() != open + 2 {
            let (mut name, mut item) = (field.into(), Vec::new());
            if open == b'{' {
                let quoted = reader.string()?;
                name = reader.contents(quoted);
                self.string(&reader.text[quoted.start..quoted.end], &mut item);
                self.space(reader, ("_:", depth), &mut item);
                reader.at += 1;
                item.push(b':');
                self.space(reader, (":_", depth), &mut item);
            }
            self.value(reader, &name, depth + 1, &mut item)?;
            items.push((name, item));
            spaces.push(take_space(reader));
            if reader.peek() == b',' {
                reader.at += 1;
                spaces.push(take_space(reader));
            }
        }
        reader.at += 1;

        let order = if open == b'{' {
            self.order(items.iter().map(|(name, _)| &**name))
        } else {
            (0..items.len()).collect()
        };
        out.push(open);
        for (position, item) in order.iter().enumerate() {
            if position > 0 {
                self.choose(Aspect::Space(comma, depth), spaces[2 * position - 1], out);
                out.push(b',');
            }
            self.choose(
                Aspect::Space(if position == 0 { first } else { next }, depth),
                spaces[2 * position],
                out,
            );
            out.extend_from_slice(&items[*item].1);
        }
        self.choose(
            Aspect::Space(if items.is_empty() { empty } else { last }, depth),
            spaces[spaces.len() - 1],
            out,
        );
        out.push(open + 2);
        Ok(())
    }

    /// The positions of the fields, in the order that they are to have. Of one that is given twice, the last counts.
    fn order<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let mut sorted: Vec<_> = names.zip(0..).collect();
        sorted.sort_unstable_by_key(|(name, position)| (*name, std::cmp::Reverse(*position)));
        sorted.dedup_by_key(|(name, _)| *name);
        if let [] | [_] = sorted.as_slice() {
            return sorted.iter().map(|(_, position)| *position).collect();
        }
        let mut ranks: Vec<_> = (0..sorted.len()).collect();
        ranks.sort_unstable_by_key(|rank| sorted[*rank].1);
        let (own, mut chosen) =
            (Vec::from_iter(ranks.iter().flat_map(|rank| rank.to_le_bytes())), Vec::new());
        self.choose(Aspect::Order(sorted.iter().map(|(name, _)| *name).collect()), &own, &mut chosen);
        let ranks = chosen.as_chunks().0.iter().map(|rank| usize::from_le_bytes(*rank));
        ranks.filter_map(|rank| sorted.get(rank)).map(|(_, position)| *position).collect()
    }

    /// `raw` is what stands between the quotes.
    fn string(&mut self, mut raw: &str, out: &mut Vec<u8>) {
        out.push(b'"');
        while let Some(first) = raw.chars().next() {
            let is_pair =
                || unescape(raw.get(..12).filter(|pair| pair[6..].starts_with("\\u"))?).chars().next();
            let length = match raw.as_bytes() {
                [b'\\', b'u', _, _, _, _, b'\\', b'u', ..]
                    if is_pair().is_some_and(|own| own.len_utf16() == 2) =>
                {
                    12
                }
                [b'\\', b'u', ..] => 6,
                [b'\\', ..] => 2,
                _ => first.len_utf8(),
            };
            let (own, rest) = raw.split_at(length);
            self.character(
                if first == '\\' { unescape(own).chars().next().unwrap_or(first) } else { first },
                own,
                out,
            );
            raw = rest;
        }
        out.push(b'"');
    }

    fn character(&mut self, character: char, own: &str, out: &mut Vec<u8>) {
        if character.is_ascii_alphanumeric() {
            return out.push(character as u8);
        }
        if character.is_ascii() || matches!(character, '\u{2028}' | '\u{2029}') {
            return self.choose(Aspect::Escape(character), own.as_bytes(), out);
        }
        let mut is_escaped = Vec::new();
        self.choose(Aspect::WideEscape, &[u8::from(own.starts_with('\\'))], &mut is_escaped);
        if is_escaped == [0] {
            return out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        for digit in
            character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| format!("\\u{unit:04x}").into_bytes())
        {
            // The case of hexadecimal digits is one more aspect.
            let mut is_upper = Vec::new();
            if (b'a'..=b'f').contains(&digit) {
                let own = own.bytes().any(|own| own.is_ascii_uppercase());
                self.choose(Aspect::Escape('a'), &[u8::from(own)], &mut is_upper);
            }
            out.push(if is_upper == [1] { digit.to_ascii_uppercase() } else { digit });
        }
    }

    /// A form is the text with `#` for each digit that counts, as `#.#0` for 1.10.
    fn number(&mut self, number: Decimal, text: &str, field: &str, out: &mut Vec<u8>) {
        let (number, mut form) = (number.normalized(), Vec::new());
        let digits = number.unscaled().unsigned_abs().to_string();
        let digits = digits.trim_start_matches('0');
        let (mut left, mut has_begun) = (digits.len(), false);
        let hidden = |byte: u8| {
            has_begun |= (b'1'..=b'9').contains(&byte);
            left = if matches!(byte, b'e' | b'E') { 0 } else { left };
            let counts = has_begun && left > 0 && byte.is_ascii_digit();
            left -= usize::from(counts);
            if counts { b'#' } else { byte }
        };
        let own: Vec<u8> = text.trim_start_matches('-').bytes().map(hidden).collect();
        // A form such as 1.0E7 leaves out zeros, so it serves only numbers that end in as many.
        let aspect =
            Aspect::Number(field, digits.len() << 8 | digits.trim_end_matches('0').len(), number.scale());
        self.choose(aspect, &own, &mut form);
        out.extend((number.unscaled() < 0).then_some(b'-'));
        let mut digits = digits.bytes();
        out.extend(
            form.into_iter().map(|byte| if byte == b'#' { digits.next().unwrap_or(b'0') } else { byte }),
        );
    }
}

fn take_space<'a>(reader: &mut Reader<'a>) -> &'a [u8] {
    let start = reader.at;
    reader.token();
    &reader.text.as_bytes()[start..reader.at]
}
