//! A cache of byte strings that costs about 14 bytes for each entry, beside the bytes themselves.
//!
//! A general cache took 88 for a count, and most of a pod's memory. Here entries lie end to end in a
//! queue of segments, and a hash table holds only their places. Eviction takes the oldest segment, and
//! moves to the back whatever was read since it last came by.
//!
//! Invariant: a key that has a value is cached, or is among the `Uncached`. So the first record of a new
//! window, whose key sorts after all older ones, needs no read from disk.

use std::{collections::VecDeque, hash::BuildHasher, hint::black_box};

use hashbrown::HashTable;
use smallvec::SmallVec;

/// The keys that are looked up together.
const GROUP: usize = 32;

const OFFSET_BITS: u32 = 16;
const SEGMENT_BYTES: usize = 1 << OFFSET_BITS;
/// A place has 16 bits for its segment's number, which wraps around.
const MAX_SEGMENTS: usize = u16::MAX as usize;

/// The store is locked meanwhile.
const DEAD_SEGMENTS_AT_ONCE: usize = 32;

/// The flags, the key's length in two bytes, and the value's in four.
const HEADER: usize = 7;
const WAS_READ: u8 = 1;
const IS_NULL: u8 = 2;
const IS_REPLACED: u8 = 4;

/// A segment's number, and an offset in it.
type Place = u32;

#[derive(Default)]
pub struct PackedCache {
    places: HashTable<Place>,
    log: Log,
    hasher: foldhash::quality::RandomState,
    capacity: usize,
    uncached: Uncached,
}

/// The keys that may have a value which the cache lacks.
#[derive(Default)]
pub enum Uncached {
    None,
    UpTo(Vec<u8>),
    #[default]
    Any,
}

impl Uncached {
    pub fn add(&mut self, key: &[u8]) {
        if !self.contains(key) {
            *self = Self::UpTo(key.to_vec());
        }
    }

    fn contains(&self, key: &[u8]) -> bool {
        match self {
            Self::None => false,
            Self::UpTo(last) => key <= last.as_slice(),
            Self::Any => true,
        }
    }
}

#[derive(Default)]
struct Log {
    segments: VecDeque<Vec<u8>>,
    first_number: u16,
    bytes: usize,
}

struct Entry<'a> {
    flags: u8,
    key: &'a [u8],
    value: &'a [u8],
}

impl PackedCache {
    /// It must be told of every write from now on.
    pub fn new(uncached: Uncached) -> Self {
        Self { uncached, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.log.bytes + self.places.allocation_size()
    }

    pub fn set_capacity(&mut self, capacity: usize) {
        if self.places.allocation_size() > capacity / 2 {
            // Evicting would keep the table at its old size.
            *self = Self::default();
        }
        self.capacity = capacity;
        self.evict();
    }

    /// The outer `None` means that the cache cannot tell.
    pub fn get(&mut self, key: &[u8]) -> Option<Option<&[u8]>> {
        let found = self.places.find(self.hasher.hash_one(key), |place| self.log.entry(*place).key == key);
        let Some(&place) = found else { return (!self.uncached.contains(key)).then_some(None) };
        self.log.bytes_at(place)[0] |= WAS_READ;
        let entry = self.log.entry(place);
        Some((entry.flags & IS_NULL == 0).then_some(entry.value))
    }

    pub fn insert(&mut self, key: &[u8], value: Option<&[u8]>) {
        let (flags, value) = value.map_or((IS_NULL, &[][..]), |value| (0, value));
        let hash = self.hasher.hash_one(key);
        if let Ok(found) = self.places.find_entry(hash, |place| self.log.entry(*place).key == key) {
            let fits = self.log.entry(*found.get()).value.len() == value.len();
            let stored = self.log.bytes_at(*found.get());
            if fits {
                stored[0] = stored[0] & WAS_READ | flags;
                return stored[HEADER + key.len()..][..value.len()].copy_from_slice(value);
            }
            stored[0] |= IS_REPLACED;
            found.remove();
        }
        let entry = Entry { flags, key, value };
        if key.len() <= u16::MAX.into() && entry.size() <= (self.capacity / 8).min(u32::MAX as usize) {
            let place = self.log.push(&entry, self.capacity / 8);
            self.places.insert_unique(hash, place, |place| self.hasher.hash_one(self.log.entry(*place).key));
            self.evict();
        } else {
            self.uncached.add(key);
        }
    }

    pub fn insert_all<'a>(&mut self, mut entries: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) {
        loop {
            let group: SmallVec<[_; GROUP]> = entries.by_ref().take(GROUP).collect();
            if group.is_empty() {
                return;
            }
            self.warm(group.iter().map(|(key, _)| *key));
            group.into_iter().for_each(|(key, value)| self.insert(key, value));
        }
    }

    /// Brings the entries of a group of keys into the CPU's cache. Taken stage by stage, their misses overlap.
    fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let hashes: SmallVec<[_; GROUP]> = keys.map(|key| self.hasher.hash_one(key)).collect();
        let slots: SmallVec<[_; GROUP]> =
            hashes.iter().filter_map(|hash| self.places.iter_hash(*hash).next()).collect();
        let places: SmallVec<[_; GROUP]> = slots.into_iter().copied().collect();
        black_box(places.into_iter().fold(0, |flags, place| flags | self.log.flags(place)));
    }

    /// Frees the oldest segments while all that they hold is replaced, expired, or a null that goes without
    /// saying. Otherwise a store of short-lived keys would slowly fill its whole share with them.
    pub fn drop_dead(&mut self, expired_below: &[u8]) {
        for _ in 0..DEAD_SEGMENTS_AT_ONCE {
            let is_dead = |entry: Entry<'_>| {
                entry.flags & IS_REPLACED != 0
                    || entry.key < expired_below
                    || (entry.flags & IS_NULL != 0 && !self.uncached.contains(entry.key))
            };
            if !self.log.segments.front().is_some_and(|oldest| Entry::all(oldest).all(is_dead)) {
                return;
            }
            self.retire_oldest(|_| false);
        }
    }

    fn evict(&mut self) {
        // One segment can become two, as its entries move.
        while (self.bytes() > self.capacity || self.log.segments.len() + 2 > MAX_SEGMENTS)
            && !self.log.segments.is_empty()
        {
            self.retire_oldest(|entry| entry.flags & WAS_READ != 0);
        }
    }

    fn retire_oldest(&mut self, keep: impl Fn(&Entry<'_>) -> bool) {
        let Some((mut next, segment)) = self.log.pop() else { return };
        for entry in Entry::all(&segment) {
            let place = next;
            next = next.wrapping_add(entry.size() as Place);
            if entry.flags & IS_REPLACED == 0
                && let Ok(mut found) =
                    self.places.find_entry(self.hasher.hash_one(entry.key), |other| *other == place)
            {
                if keep(&entry) {
                    let unread = Entry { flags: entry.flags & !WAS_READ, ..entry };
                    *found.get_mut() = self.log.push(&unread, self.capacity / 8);
                } else {
                    found.remove();
                    if entry.flags & IS_NULL == 0 {
                        self.uncached.add(entry.key);
                    }
                }
            }
        }
    }
}

impl Log {
    fn locate(&self, place: Place) -> (usize, usize) {
        let number = (place >> OFFSET_BITS) as u16;
        (number.wrapping_sub(self.first_number).into(), place as usize % SEGMENT_BYTES)
    }

    fn entry(&self, place: Place) -> Entry<'_> {
        let (segment, offset) = self.locate(place);
        Entry::at(&self.segments[segment][offset..])
    }

    fn flags(&self, place: Place) -> u8 {
        let (segment, offset) = self.locate(place);
        self.segments[segment][offset]
    }

    fn bytes_at(&mut self, place: Place) -> &mut [u8] {
        let (segment, offset) = self.locate(place);
        &mut self.segments[segment][offset..]
    }

    /// An entry that is larger than a segment gets one of its own.
    fn push(&mut self, entry: &Entry<'_>, segment_bytes: usize) -> Place {
        let has_room = |last: &Vec<u8>| last.len() + entry.size() <= last.capacity().min(SEGMENT_BYTES);
        if !self.segments.back().is_some_and(has_room) {
            let segment = Vec::with_capacity(segment_bytes.min(SEGMENT_BYTES).max(entry.size()));
            self.bytes += segment.capacity();
            self.segments.push_back(segment);
        }
        let index = self.segments.len() - 1;
        let (number, last) = (self.first_number.wrapping_add(index as u16), &mut self.segments[index]);
        let place = Place::from(number) << OFFSET_BITS | last.len() as Place;
        last.push(entry.flags);
        last.extend((entry.key.len() as u16).to_le_bytes());
        last.extend((entry.value.len() as u32).to_le_bytes());
        last.extend_from_slice(entry.key);
        last.extend_from_slice(entry.value);
        place
    }

    /// The oldest segment, and the place of its first entry.
    fn pop(&mut self) -> Option<(Place, Vec<u8>)> {
        let (start, segment) = (Place::from(self.first_number) << OFFSET_BITS, self.segments.pop_front()?);
        self.first_number = self.first_number.wrapping_add(1);
        self.bytes -= segment.capacity();
        Some((start, segment))
    }
}

impl<'a> Entry<'a> {
    fn at(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_at(HEADER);
        let (key, rest) = rest.split_at(u16::from_le_bytes([header[1], header[2]]).into());
        let length = u32::from_le_bytes([header[3], header[4], header[5], header[6]]);
        Self { flags: header[0], key, value: &rest[..length as usize] }
    }

    fn all(mut segment: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let entry = (!segment.is_empty()).then(|| Self::at(segment))?;
            segment = &segment[entry.size()..];
            Some(entry)
        })
    }

    fn size(&self) -> usize {
        HEADER + self.key.len() + self.value.len()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn cache(capacity: usize) -> PackedCache {
        let mut cache = PackedCache::new(Uncached::None);
        cache.set_capacity(capacity);
        cache
    }

    #[test]
    fn it_gives_the_last_value_or_none_and_stays_within_its_capacity() {
        for (seed, longest, capacity) in
            [(0, 20, 2000), (1, 400, 2000), (2, 40, 20_000), (3, 100_000, 1 << 20)]
        {
            let (mut random, mut cache, mut model) =
                (fastrand::Rng::with_seed(seed), cache(capacity), HashMap::new());
            // The segments' numbers wrap around on the way.
            cache.log.first_number = u16::MAX - 20;
            let (mut hits, mut misses) = (0, 0);
            for step in 0..10_000 {
                let key = vec![random.u8(..); random.usize(0..4)];
                match cache.get(&key) {
                    Some(cached) => {
                        assert_eq!(
                            cached,
                            model.get(&key).and_then(Option::<Vec<u8>>::as_deref),
                            "seed {seed}"
                        );
                        hits += 1;
                    }
                    None => misses += 1,
                }
                let length = if random.bool() { 8 } else { random.usize(..longest) };
                let value = (random.u8(..5) > 0).then(|| vec![step as u8; length]);
                cache.insert(&key, value.as_deref());
                model.insert(key, value);
                if step % 1000 == 999 {
                    cache.set_capacity(random.usize(capacity / 2..capacity));
                }
                if step % 100 == 50 {
                    cache.drop_dead(&[random.u8(..); 1][..random.usize(..2)]);
                }
                assert!(cache.bytes() <= cache.capacity, "seed {seed}: {}", cache.bytes());
            }
            assert!(hits > 500 && misses > 1000, "seed {seed}: {hits} hits and {misses} misses");
        }
    }

    #[test]
    fn a_key_that_is_read_outlives_a_flood_of_others() {
        let mut cache = cache(10_000);
        cache.insert(b"hot", Some(b"1"));
        cache.insert(b"cold", Some(b"2"));
        for key in 0..10_000_u32 {
            cache.insert(&key.to_be_bytes(), None);
            assert_eq!(cache.get(b"hot"), Some(Some(&b"1"[..])));
        }
        assert_eq!(cache.get(b"cold"), None);
    }

    #[test]
    fn a_key_above_all_that_were_lost_is_known_to_have_no_value() {
        let mut cache = cache(10_000);
        assert_eq!(cache.get(b"a"), Some(None));
        (0..10_000_u32).for_each(|key| cache.insert(&key.to_be_bytes(), Some(b"old")));
        assert_eq!(cache.get(&0_u32.to_be_bytes()), None);
        assert_eq!(cache.get(b"a"), Some(None));

        cache.insert(b"b", Some(&[0; 10_000]));
        assert_eq!([b"a", b"b", b"c"].map(|key| cache.get(key).is_some()), [false, false, true]);

        cache.insert(b"c", Some(b"lost with the whole table"));
        cache.set_capacity(100);
        assert_eq!(cache.get(b"c"), None);
    }

    #[test]
    fn expired_and_deleted_keys_do_not_fill_it() {
        let (mut expiring, mut deleting) = (cache(100 << 20), cache(100 << 20));
        for number in 100..100_000_u32 {
            let (key, old) = (number.to_be_bytes(), (number - 100).to_be_bytes());
            expiring.insert(&key, Some(&[1; 200]));
            deleting.insert(&key, Some(&[1; 200]));
            deleting.insert(&old, None);
            if number % 1000 == 0 {
                expiring.drop_dead(&old);
                deleting.drop_dead(&[]);
                for cache in [&mut expiring, &mut deleting] {
                    assert!(cache.bytes() < 4 * SEGMENT_BYTES, "{} bytes", cache.bytes());
                    assert_eq!(cache.get(&(number - 99).to_be_bytes()), Some(Some(&[1; 200][..])));
                }
            }
        }
        // An expired key may still be on disk, and a deleted one is not.
        assert_eq!(expiring.get(&100_u32.to_be_bytes()), None);
        assert_eq!(deleting.get(&100_u32.to_be_bytes()), Some(None));
    }

    #[test]
    fn a_count_takes_under_fifty_bytes() {
        let mut cache = cache(50 * 100_000);
        let keys = || (0..100_000).map(|key| format!("key-{key:07}").into_bytes());
        keys().for_each(|key| cache.insert(&key, Some(&[0; 16])));
        assert!(keys().all(|key| cache.get(&key).flatten().is_some()));
    }
}
