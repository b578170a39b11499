//! A summary of an output that does not depend on how partitions interleave.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

use anyhow::Result;
use weir_e2e::Kafka;

use crate::scratch::in_parallel;

#[derive(Default, PartialEq, Eq)]
pub struct Digest {
    records: usize,
    sum: u64,
    latest: HashMap<u64, u64>,
}

impl Digest {
    /// Adds a record of a stream, which went to the output with this number.
    pub fn append(&mut self, output: usize, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.records += 1;
        self.sum = self.sum.wrapping_add(hash((output, key.as_ref(), value.as_ref())));
    }

    /// Updates a row of a table.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.latest.insert(hash(key.as_ref()), hash(value.as_ref()));
    }

    /// Of what has been committed to `outputs`.
    pub fn read(kafka: &Kafka, outputs: &[String], is_table: bool) -> Result<Self> {
        let parts = in_parallel(outputs, |topic| {
            let number = outputs.iter().position(|output| output == topic).unwrap_or_default();
            let mut part = Self::default();
            kafka.await_settled(topic)?;
            kafka.reader(topic)?.read_to_end(|record| {
                let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
                if is_table {
                    part.set(key, value)
                } else {
                    part.append(number, key, value)
                }
                Ok(())
            })?;
            Ok(part)
        })?;
        Ok(parts.into_iter().reduce(Self::merge).unwrap_or_default())
    }

    fn merge(mut self, other: Self) -> Self {
        self.records += other.records;
        self.sum = self.sum.wrapping_add(other.sum);
        self.latest.extend(other.latest);
        self
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records and {} rows", self.records, self.latest.len())
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
