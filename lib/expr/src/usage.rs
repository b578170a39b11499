use std::collections::BTreeSet;

use super::Str;

/// How much of a variable is read, so that a decoder can skip the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Usage {
    #[default]
    Unused,
    /// Whether it is null and, if it is a map, these fields.
    Fields(BTreeSet<Str>),
    Whole,
}

impl Usage {
    pub fn is_used(&self) -> bool {
        !matches!(self, Self::Unused)
    }

    /// Widens this to cover `other` too.
    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Whole, _) | (_, Self::Unused) => {}
            (Self::Fields(ours), Self::Fields(theirs)) => ours.extend(theirs.iter().cloned()),
            _ => *self = other.clone(),
        }
    }
}
