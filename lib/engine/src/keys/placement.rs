//! Narrows one input down to the partitioners that fit its keys.

use hashbrown::HashSet;

use super::partitioner::Partitioner;
use crate::outputs::murmur2;

/// How seldom keys that a partitioner of the user's own has placed may pass for a known one's.
const CHANCE: f64 = 1e-8;

/// Sets of partitioners have a bit for each.
#[derive(Debug)]
pub(super) struct Placement {
    known: &'static [Partitioner],
    partition: u32,
    partitions: u32,
    /// Those that fit every key so far.
    fitting: u8,
    /// Those that fit every key which murmur2 does not.
    beside_murmur2: u8,
    /// The hashes of the keys, for as long as their number matters.
    seen: HashSet<u32>,
    /// Too many keys fit for that to be chance, or Weir has placed them itself.
    is_proven: bool,
}

/// Keys of one input were placed by this partitioner, and by another if that is known.
pub(super) struct MixedPartitioners(pub Partitioner, pub Option<Partitioner>);

impl Placement {
    pub fn new(partition: u32, partitions: u32, is_avro: bool, is_weirs: bool) -> Self {
        let known = Partitioner::all(is_avro);
        let all = (1 << known.len()) - 1;
        let fitting = if is_weirs { 1 } else { all };
        Self {
            known,
            partition,
            partitions,
            fitting,
            beside_murmur2: all & !1,
            seen: HashSet::new(),
            is_proven: is_weirs,
        }
    }

    /// Tells whether more is known now.
    #[inline]
    pub fn see(&mut self, key: &[u8]) -> Result<bool, MixedPartitioners> {
        match self.best() {
            Some(proven) if self.is_proven && proven.partition(key, self.partitions) == self.partition => {
                Ok(false)
            }
            None if self.beside_murmur2 == 0 => Ok(false),
            _ => self.narrow(key),
        }
    }

    fn narrow(&mut self, key: &[u8]) -> Result<bool, MixedPartitioners> {
        // librdkafka sends an empty key anywhere.
        if key.is_empty() || !(self.is_proven || self.seen.insert(murmur2(key))) {
            return Ok(false);
        }
        let bit = |(at, own): (usize, &Partitioner)| {
            u8::from(own.partition(key, self.partitions) == self.partition) << at
        };
        let fits: u8 = self.known.iter().enumerate().map(bit).sum();
        if let Some(proven) = self.best().filter(|_| self.is_proven && self.fitting & fits == 0) {
            return Err(MixedPartitioners(proven, None));
        }
        self.fitting &= fits;
        self.beside_murmur2 &= if fits & 1 == 0 { fits } else { u8::MAX };

        let (keys, by_one) = (self.seen.len() as i32, 1.0 / f64::from(self.partitions));
        self.is_proven |= self.fitting != 0 && by_one.powi(keys) < CHANCE;
        match self.first_of(self.beside_murmur2) {
            Some(other) if self.fitting == 0 && (by_one * (2.0 - by_one)).powi(keys) < CHANCE => {
                Err(MixedPartitioners(Partitioner::Murmur2, Some(other)))
            }
            _ => Ok(true),
        }
    }

    #[inline]
    fn first_of(&self, set: u8) -> Option<Partitioner> {
        self.known.get(set.trailing_zeros() as usize).copied()
    }

    /// The commonest that fits.
    #[inline]
    pub fn best(&self) -> Option<Partitioner> {
        self.first_of(self.fitting)
    }

    /// Two inputs that fit no known partitioner may share one of the user's own, and either can fit a known one by chance.
    pub fn disagrees_with(&self, other: &Self) -> bool {
        let both_known = self.fitting != 0 && other.fitting != 0;
        self.fitting & other.fitting == 0 && (both_known || self.is_proven || other.is_proven)
    }
}
