//! Where producers send a key.

use crc::{CRC_32_ISO_HDLC, Crc};

use crate::outputs::murmur2;

/// What Weir puts before an Avro key whose producer had the schema's id in a header.
const AVRO_FRAME: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Partitioner {
    Murmur2,
    Crc32,
    Fnv1a,
    /// It clears the sign bit, where the other takes the absolute value.
    Fnv1aMasked,
    Murmur2Unframed,
    Crc32Unframed,
}

impl Partitioner {
    /// The commonest first.
    pub fn all(is_avro: bool) -> &'static [Self] {
        use Partitioner::{Crc32, Crc32Unframed, Fnv1a, Fnv1aMasked, Murmur2, Murmur2Unframed};
        &[Murmur2, Crc32, Fnv1a, Fnv1aMasked, Murmur2Unframed, Crc32Unframed][..if is_avro { 6 } else { 4 }]
    }

    #[inline]
    pub fn partition(self, key: &[u8], partitions: u32) -> u32 {
        static CRC32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
        let fnv1a = || {
            key.iter().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
        };
        let unframed = key.get(AVRO_FRAME..).unwrap_or_default();
        let hash = match self {
            Self::Murmur2 => murmur2(key) & 0x7fff_ffff,
            Self::Crc32 => CRC32.checksum(key),
            Self::Fnv1a => fnv1a().cast_signed().unsigned_abs(),
            Self::Fnv1aMasked => fnv1a() & 0x7fff_ffff,
            Self::Murmur2Unframed => murmur2(unframed) & 0x7fff_ffff,
            Self::Crc32Unframed => CRC32.checksum(unframed),
        };
        hash % partitions.max(1)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Murmur2 => "murmur2, as Java does",
            Self::Crc32 => "CRC32, as librdkafka does",
            Self::Fnv1a => "FNV-1a, as Sarama does",
            Self::Fnv1aMasked => "FNV-1a, as Sarama's reference partitioner does",
            Self::Murmur2Unframed => "murmur2 of the key without its schema's id",
            Self::Crc32Unframed => "CRC32 of the key without its schema's id",
        }
    }
}

/// Where the known partitioners put a key, with Java's first.
pub fn likely_partitions(key: &[u8], partitions: u32) -> Vec<u32> {
    let mut likely = Vec::new();
    for partition in Partitioner::all(false).iter().map(|own| own.partition(key, partitions)) {
        likely.extend((!likely.contains(&partition)).then_some(partition));
    }
    likely
}
