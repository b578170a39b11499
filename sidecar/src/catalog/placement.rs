//! Which partition holds a key, and in which bytes. No I/O.
//!
//! Weir's own repartitions follow from the plan. What an input's producers do shows only in the keys that they have
//! written, so a partition that lacks a key says what its own keys suggest.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_crds::pipeline::Format;
use weir_engine::likely_partitions;
use weir_format::{Codec, FormatError, KeySpelling, Part};
use weir_plan::{Op, Plan, StorePlan, SubTopology};

/// How seldom keys that a partitioner of the user's own has placed may pass for a known one's.
const CHANCE: f64 = 1e-8;
/// A producer that has the schema's id in a header does not hash these bytes of an Avro key.
const AVRO_FRAME: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placer {
    /// Weir, by a key's identity.
    Value,
    /// Weir, by its bytes.
    Bytes,
    /// An input's producers. Its task halts if they do not agree.
    Producer,
    /// The same with nothing checked, so that no key says anything about another.
    Unchecked,
}

impl Placer {
    pub fn of(store: &StorePlan, part: &SubTopology, plan: &Plan) -> Self {
        let any = |test: &dyn Fn(&Op) -> bool| part.nodes.iter().any(|node| test(&node.op));
        let dedupes_by_value = any(
            &|op| matches!(op, Op::Dedupe(own) if own.store == store.name && own.by_value && !own.per_key),
        );
        if store.by_value || dedupes_by_value {
            Self::Value
        } else if store.rekeyed || part.sources.iter().all(|source| plan.is_internal(&source.topic)) {
            Self::Bytes
        } else if any(&|op| matches!(op, Op::Read(read) if read.trusts_keys)) {
            Self::Unchecked
        } else {
            Self::Producer
        }
    }
}

/// What a partition that lacks a key can tell of where it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hint {
    /// The likeliest first.
    pub partitions: Vec<u32>,
    /// It is in no other.
    pub is_certain: bool,
    /// Nothing speaks against Java's partitioner, which has one place for it however it is spelled.
    pub fits_java: bool,
}

pub struct Placement {
    pub placer: Placer,
    pub key: Codec,
    /// Of the store.
    pub partitions: u32,
    /// Of the topics that its tasks read.
    pub inputs: BTreeSet<u32>,
}

impl Placement {
    /// Whether a key is in its `home`, whatever the other keys are.
    pub fn is_fixed(&self) -> bool {
        self.partitions == 1
            || self.placer == Placer::Value
            || (self.placer == Placer::Bytes && !self.key.has_spellings())
    }

    /// Where Weir or Kafka's Java producer sends the key, ascending. That is one place, unless the inputs differ in size.
    pub fn home(&self, key: &[u8]) -> Result<Vec<u32>, FormatError> {
        let mut home = match self.placer {
            Placer::Value => self.by_java(&identity(&self.key, key)?),
            _ => self.by_java(key),
        };
        home.sort_unstable();
        Ok(if home.is_empty() { vec![0] } else { home })
    }

    /// The other bytes that `key` may have among keys such as `stored`, the likeliest first.
    pub fn spellings(&self, key: &[u8], stored: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, FormatError> {
        let mut forms = vec![key.to_vec()];
        // What the stored keys leave open may be as it was typed, or as it is most often written.
        if self.key.format() == Format::Json {
            forms.push(identity(&self.key, key)?);
            forms.dedup();
        }
        let mut others = Vec::new();
        for form in forms.iter().filter(|_| self.key.has_spellings()) {
            let mut spelling = KeySpelling::default();
            spelling.adopt(&self.key, stored)?;
            let other = spelling.respell(&self.key, form)?.into_owned();
            others.extend((other != key && !others.contains(&other)).then_some(other));
        }
        Ok(others)
    }

    /// `stored` are distinct keys of `partition`, and `spellings` those of the key that it lacks.
    pub fn hint(&self, spellings: &[Vec<u8>], partition: u32, stored: &[Vec<u8>]) -> Hint {
        // The chance that the keys fit for no reason, if they do.
        let fit = |places: &dyn Fn(&[u8]) -> Vec<u32>| {
            stored.iter().filter(|key| !key.is_empty()).try_fold(1.0, |chance, key| {
                let places = places(key);
                places.contains(&partition).then(|| chance * places.len() as f64 / f64::from(self.partitions))
            })
        };
        let is_proven = |chance: Option<f64>| chance.is_some_and(|chance| chance < CHANCE);
        let java = fit(&|key| self.by_java(key));
        let mut places = Vec::from_iter(spellings.iter().flat_map(|key| self.by_java(key)));
        let fits_java = java.is_some() && places.iter().all(|place| *place == places[0]);
        if !is_proven(java) {
            places.extend(spellings.iter().flat_map(|key| self.by_any(key)));
        }
        // librdkafka sends an empty key anywhere.
        let is_regular = self.placer != Placer::Unchecked && spellings.iter().all(|key| !key.is_empty());
        Hint {
            partitions: self.distinct(places),
            is_certain: is_regular && (is_proven(java) || is_proven(fit(&|key| self.by_any(key)))),
            fits_java,
        }
    }

    fn by_java(&self, key: &[u8]) -> Vec<u32> {
        self.distinct(self.inputs.iter().flat_map(|count| likely_partitions(key, *count).into_iter().take(1)))
    }

    fn by_any(&self, key: &[u8]) -> Vec<u32> {
        let unframed = key.get(AVRO_FRAME..).filter(|_| self.key.format() == Format::Avro);
        let places = |key| self.inputs.iter().flat_map(move |count| likely_partitions(key, *count));
        self.distinct([key].into_iter().chain(unframed).flat_map(places))
    }

    fn distinct(&self, places: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut seen = BTreeSet::new();
        places.into_iter().filter(|place| *place < self.partitions && seen.insert(*place)).collect()
    }
}

/// As in a global store, bytes that cannot be read stand for themselves.
pub fn identity(codec: &Codec, key: &[u8]) -> Result<Vec<u8>, FormatError> {
    match codec.identity(key) {
        Err(FormatError::Invalid(_)) => Ok(key.to_vec()),
        other => other.map(Vec::from),
    }
}

/// What reads the bytes that `identity` gives.
pub fn identity_codec(codec: &Codec) -> Result<Codec, FormatError> {
    if codec.has_spellings() { Codec::new(Format::Json, "", Part::Key, None) } else { Ok(codec.clone()) }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    type Partitioner = fn(&[u8], u32) -> u32;

    const JAVA: Partitioner = |key, count| likely_partitions(key, count)[0];
    const SARAMA: Partitioner = |key, count| {
        let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        key.iter().fold(0x811c_9dc5, step).cast_signed().unsigned_abs() % count
    };
    const CUSTOM: Partitioner = |key, count| u32::from(openssl::sha::sha256(key)[0]) % count;

    fn placement(placer: Placer, partitions: u32) -> Placement {
        let key = Codec::new(Format::Json, "", Part::Key, None).unwrap();
        Placement { placer, key, partitions, inputs: [partitions].into() }
    }

    fn stored(id: u32) -> Vec<u8> {
        format!(r#"{{"shop": "é", "id": {id}}}"#).into_bytes()
    }

    #[rstest]
    #[case::java(Placer::Producer, JAVA, true)]
    #[case::sarama(Placer::Producer, SARAMA, true)]
    #[case::custom(Placer::Producer, CUSTOM, false)]
    #[case::unchecked(Placer::Unchecked, JAVA, false)]
    fn a_certain_hint_names_the_partition_of_a_key_in_any_spelling(
        #[case] placer: Placer,
        #[case] partitioner: Partitioner,
        #[case] is_provable: bool,
    ) {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..120 {
            let (count, size) = (random.u32(3..20), [1, 3, 10, 200][round % 4]);
            let (placement, asked, id) =
                (placement(placer, count), random.u32(..count), random.u32(..99_999));
            let own = (random.u32(..9_999)..).map(stored).filter(|key| partitioner(key, count) == asked);
            let sample: Vec<_> = own.take(size).collect();

            let typed = format!(r#"{{ "id":{id}.0,"shop":"\u00e9" }}"#);
            let spellings = placement.spellings(typed.as_bytes(), &sample).unwrap();
            assert!(spellings.contains(&stored(id)), "{typed}");
            let hint = placement.hint(&spellings, asked, &sample);
            assert!(
                !hint.is_certain || hint.partitions.contains(&partitioner(&stored(id), count)),
                "{hint:?}"
            );
            assert!(size < 200 || hint.is_certain == is_provable, "{hint:?} of {count}");
        }
    }

    #[test]
    fn keys_that_java_placed_leave_one_partition_and_no_keys_leave_all() {
        let placement = placement(Placer::Producer, 12);
        let sample: Vec<_> = (0..).map(stored).filter(|key| JAVA(key, 12) == 5).take(8).collect();
        let expected = Hint { partitions: vec![JAVA(&stored(7), 12)], is_certain: true, fits_java: true };
        assert_eq!(placement.hint(&[stored(7)], 5, &sample), expected);
        assert!(!placement.hint(&[stored(7)], 5, &[]).is_certain);
    }

    #[test]
    fn a_key_that_goes_by_value_has_the_home_of_its_identity() {
        let home = placement(Placer::Value, 1000).home(&stored(7)).unwrap();
        assert_eq!(home, [JAVA(r#"{"id":7,"shop":"é"}"#.as_bytes(), 1000)]);
    }
}
