use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Span, Str, Value};

/// Up to this size, comparing keys in turn beats hashing one.
const LINEAR_LIMIT: usize = 16;

/// A map in insertion order, because a key's bytes decide its partition. Keys are strings, so that
/// a map is the same after a trip through a store.
///
/// One that was read from JSON keeps that text. A field is built when it is first read, and written from the text.
#[derive(Clone, Default)]
pub struct Map {
    entries: Vec<(Str, Slot)>,
    /// Positions in `entries`, once there are too many to scan.
    index: Option<HashMap<Str, usize>>,
    source: Option<Source>,
    is_edited: bool,
}

/// The object that a map was read from.
#[derive(Clone)]
pub(crate) struct Source {
    pub object: Span,
    /// Builds the value that stands at a range of it. The reader brings this, so that maps need not know JSON.
    pub build: fn(&Span, Range<usize>) -> Value,
}

#[derive(Clone)]
enum Slot {
    Built(Value),
    Read(Member, OnceLock<Value>),
}

/// Where a field stands in its object.
#[derive(Clone)]
pub(crate) struct Member {
    /// With its quotes.
    pub name: Range<u32>,
    pub value: Range<u32>,
}

/// A field, for the JSON writer.
pub(crate) enum Written<'a> {
    Built(&'a Str, &'a Value),
    Spelled { name: &'a [u8], value: &'a [u8] },
}

fn widened(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Makes `into` the map that `fill` builds, reusing the last record's map unless somebody kept it.
    #[inline]
    pub fn refill<E>(into: &mut Value, fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        if let Value::Map(shared) = into
            && let Some(map) = std::sync::Arc::get_mut(shared)
        {
            map.entries.clear();
            (map.index, map.source) = (None, None);
            return fill(map);
        }
        let mut map = Self::new();
        fill(&mut map)?;
        *into = map.into();
        Ok(())
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| self.value(&self.entries[at].1))
    }

    #[inline]
    fn value<'a>(&'a self, slot: &'a Slot) -> &'a Value {
        match slot {
            Slot::Built(value) => value,
            Slot::Read(member, built) => built.get_or_init(|| {
                self.source
                    .as_ref()
                    .map_or(Value::Null, |from| (from.build)(&from.object, widened(&member.value)))
            }),
        }
    }

    /// A key that is already there keeps its place.
    #[inline]
    pub fn insert(&mut self, key: Str, value: Value) {
        self.is_edited = true;
        self.put(key, Slot::Built(value));
    }

    /// `read_from` must follow.
    #[inline]
    pub(crate) fn insert_member(&mut self, key: Str, member: Member) {
        self.put(key, Slot::Read(member, OnceLock::new()));
    }

    #[inline]
    pub(crate) fn read_from(&mut self, source: Source) {
        (self.source, self.is_edited) = (Some(source), false);
    }

    #[inline]
    fn put(&mut self, key: Str, slot: Slot) {
        if let Some(at) = self.position(&key) {
            self.entries[at].1 = slot;
            return;
        }
        if self.entries.len() >= LINEAR_LIMIT {
            self.index_next(key.clone());
        }
        self.entries.push((key, slot));
    }

    /// A copy in which the entries of `other` are added, or replace its own.
    pub fn with(&self, other: &Self) -> Self {
        let mut entries = Vec::with_capacity(self.len() + other.len());
        entries.extend_from_slice(&self.entries);
        let mut map = Self { entries, index: self.index.clone(), source: self.source.clone(), ..*self };
        other.iter().for_each(|(key, value)| map.insert(key.clone(), value.clone()));
        map
    }

    pub fn without(&self, is_dropped: impl Fn(&Str) -> bool) -> Self {
        let mut map = Self { source: self.source.clone(), ..Self::with_capacity(self.len()) };
        for (key, slot) in self.entries.iter().filter(|(key, _)| !is_dropped(key)) {
            map.put(key.clone(), slot.clone());
        }
        Self { is_edited: self.is_edited || map.len() < self.len(), ..map }
    }

    /// Builds no value.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Str> {
        self.entries.iter().map(|(key, _)| key)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Value)> {
        self.entries.iter().map(|(key, slot)| (key, self.value(slot)))
    }

    /// The object that it was read from, and whether it is still just that.
    pub(crate) fn source(&self) -> Option<(&Span, bool)> {
        self.source.as_ref().map(|source| (&source.object, !self.is_edited))
    }

    #[inline]
    pub(crate) fn written(&self) -> impl Iterator<Item = Written<'_>> {
        let text = self.source.as_ref().map_or("", |source| source.object.text()).as_bytes();
        self.entries.iter().map(move |(key, slot)| match slot {
            Slot::Built(value) => Written::Built(key, value),
            Slot::Read(Member { name, value }, _) => {
                Written::Spelled { name: &text[widened(name)], value: &text[widened(value)] }
            }
        })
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
