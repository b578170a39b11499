//! What a value keeps beside its meaning, so that it is written as it was read. What is computed from it has no note.

use std::ops::Range;

use super::{Str, Type, Value};

#[derive(Debug)]
pub struct Noted {
    pub value: Value,
    pub note: Note,
}

#[derive(Debug)]
pub enum Note {
    Json(Span),
    /// Bytes that a writer would not choose by itself. `layout` tells its format what they are bytes of.
    Encoded {
        layout: u64,
        bytes: Box<[u8]>,
    },
    /// The branch of a union, by [`Note::branch_id`].
    Branch(u32),
    /// Under a `Branch`: the name that an expression gave for it, which a union must have.
    Chosen(Str),
    /// A decimal that JSON gets in quotes.
    Quoted,
    /// A string that stands for a value of this type.
    Is(Type),
    /// A string that is the name of this type.
    Names(Type),
}

impl Note {
    /// FNV-1a of a named type's full name, or of another type's own. Stores hold these, so it cannot change.
    pub fn branch_id(name: &str) -> u32 {
        name.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    }
}

/// One value of a JSON text that has been checked.
#[derive(Clone, Debug)]
pub struct Span {
    document: Str,
    range: Range<u32>,
    /// It nests no deeper than this.
    pub(crate) depth: u8,
}

impl Span {
    pub(crate) fn new(text: &str, depth: u8) -> Self {
        Self { document: Str::new(text), range: 0..text.len() as u32, depth }
    }

    /// `range` is within this span.
    pub(crate) fn part(&self, range: Range<usize>, depth: u8) -> Self {
        let range = self.range.start + range.start as u32..self.range.start + range.end as u32;
        Self { document: self.document.clone(), range, depth }
    }

    #[inline]
    pub fn text(&self) -> &str {
        &self.document[self.range.start as usize..self.range.end as usize]
    }
}
