//! A summary of an output that does not depend on how partitions interleave.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

use anyhow::{Result, ensure};
use weir_e2e::Kafka;

use crate::contender::{App, in_parallel};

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

    /// Fails unless the app's committed output has this digest.
    pub fn check(&self, kafka: &Kafka, app: &App<'_>) -> Result<()> {
        let (outputs, is_table) = (app.outputs(), app.workload.is_table());
        let parts = in_parallel(&outputs, |topic| {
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
        let seen = parts.into_iter().reduce(Self::merge).unwrap_or_default();
        ensure!(
            seen == *self,
            "{} gave a wrong result for {}: {} records and {} rows, where {} and {} are right (if these agree, their contents differ)",
            app.peer,
            app.workload.name(),
            seen.records,
            seen.latest.len(),
            self.records,
            self.latest.len(),
        );
        Ok(())
    }

    fn merge(mut self, other: Self) -> Self {
        self.records += other.records;
        self.sum = self.sum.wrapping_add(other.sum);
        self.latest.extend(other.latest);
        self
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
