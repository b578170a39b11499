use std::collections::HashMap;
use std::fmt;

use super::{Str, Value};

/// Up to this size, comparing keys in turn beats hashing one.
const LINEAR_LIMIT: usize = 16;

/// A map in insertion order, because a key's bytes decide its partition. Keys are strings, so that
/// a map is the same after a trip through a store.
#[derive(Clone, Default)]
pub struct Map {
    entries: Vec<(Str, Value)>,
    /// Positions in `entries`, once there are too many to scan.
    index: Option<HashMap<Str, usize>>,
}

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), index: None }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Keeps the allocation.
    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.index = None;
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.entries[at].1)
    }

    /// A key that is already there keeps its place.
    #[inline]
    pub fn insert(&mut self, key: Str, value: Value) {
        if let Some(at) = self.position(&key) {
            self.entries[at].1 = value;
            return;
        }
        if self.entries.len() >= LINEAR_LIMIT {
            self.index_next(key.clone());
        }
        self.entries.push((key, value));
    }

    /// A copy in which the entries of `other` are added, or replace its own.
    pub fn with(&self, other: &Self) -> Self {
        let mut entries = Vec::with_capacity(self.len() + other.len());
        entries.extend_from_slice(&self.entries);
        let mut map = Self { entries, index: self.index.clone() };
        other.iter().for_each(|(key, value)| map.insert(key.clone(), value.clone()));
        map
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Value)> {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        match &self.index {
            Some(index) => index.get(key).copied(),
            None => self.entries.iter().position(|(name, _)| name == key),
        }
    }

    fn index_next(&mut self, key: Str) {
        let positions = || self.entries.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect();
        self.index.get_or_insert_with(positions).insert(key, self.entries.len());
    }
}

/// Order does not matter.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl FromIterator<(Str, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Str, Value)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut map = Self::with_capacity(entries.size_hint().0);
        entries.for_each(|(key, value)| map.insert(key, value));
        map
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
