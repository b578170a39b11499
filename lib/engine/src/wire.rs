//! The big-endian fields that Kafka Streams' byte layouts are made of.

use crate::Header;

const NULL: i32 = -1;

/// Appends a length. What is too long for one is refused by a size check before anything reads it.
pub(crate) fn put_length(out: &mut Vec<u8>, length: usize) {
    out.extend(i32::try_from(length).unwrap_or(i32::MAX).to_be_bytes());
}

pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        Some(bytes) => {
            put_length(out, bytes.len());
            out.extend_from_slice(bytes);
        }
        None => out.extend(NULL.to_be_bytes()),
    }
}

pub(crate) fn put_headers(out: &mut Vec<u8>, headers: &[Header<'_>]) {
    for (name, value) in headers {
        put_sized(out, Some(name));
        put_sized(out, *value);
    }
}

/// Each method gives `None` when the bytes run out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn int(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Option<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Takes from the end.
    pub fn last_long(&mut self) -> Option<i64> {
        let (rest, last) = self.0.split_last_chunk()?;
        self.0 = rest;
        Some(i64::from_be_bytes(*last))
    }

    /// Any negative length is a null.
    pub fn sized(&mut self) -> Option<Option<&'a [u8]>> {
        match usize::try_from(self.int()?) {
            Ok(length) => self.0.split_off(..length).map(Some),
            Err(_) => Some(None),
        }
    }

    pub fn header(&mut self) -> Option<Header<'a>> {
        Some((self.sized()??, self.sized()?))
    }
}

/// A table's old and new row, as the value of a repartition record.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Change<'a> {
    pub new: Option<&'a [u8]>,
    pub old: Option<&'a [u8]>,
}

impl<'a> Change<'a> {
    pub fn to_bytes(&self) -> Vec<u8> {
        match (self.new, self.old) {
            (Some(new), Some(old)) => {
                let mut out = Vec::with_capacity(new.len() + old.len() + 6);
                let mut zigzag = new.len() << 1;
                while zigzag >= 0x80 {
                    out.push(zigzag as u8 | 0x80);
                    zigzag >>= 7;
                }
                out.push(zigzag as u8);
                out.extend([new, old, &[2]].into_iter().flatten());
                out
            }
            (Some(new), None) => [new, &[1]].concat(),
            (None, old) => [old.unwrap_or_default(), &[0]].concat(),
        }
    }

    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        match bytes.split_last()? {
            (0, old) => Some(Self { new: None, old: Some(old) }),
            (1, new) => Some(Self { new: Some(new), old: None }),
            (2, both) => {
                let digits = both.iter().take(5).position(|byte| *byte < 0x80)? + 1;
                let (varint, rows) = both.split_at(digits);
                let zigzag = varint.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
                let (new, old) = rows.split_at_checked(zigzag >> 1)?;
                Some(Self { new: Some(new), old: Some(old) })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_change_survives_its_bytes(length in 0..20_000_usize, old: Option<Vec<u8>>) {
            let new = vec![0xff; length];
            let change = Change { new: Some(&new), old: old.as_deref() };
            let bytes = change.to_bytes();
            prop_assert_eq!(Change::parse(&bytes), Some(change));
        }
    }
}
