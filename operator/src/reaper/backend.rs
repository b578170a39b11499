//! All the I/O of a round, as a trait, so that a simulation can interleave it with rivals and crashes.

use std::collections::BTreeMap;

use anyhow::Result;
use weir_plan::TopicId;

use super::orphans::Candidate;
use super::watch::{Failure, Sample};
use crate::ledger::{LedgerState, Owner, Record};

pub trait Backend {
    /// Epoch ms.
    fn now(&self) -> i64;
    /// The ledger as it was last read.
    fn ledger<T>(&self, read: impl FnOnce(&LedgerState) -> T) -> Result<T>;
    /// Writes the records that `decide` gives, if any, and then reads the ledger to its end.
    fn record(&mut self, decide: impl FnOnce(&LedgerState) -> Vec<Record>) -> Result<()>;
    fn list_topics(&mut self) -> Result<Vec<String>>;
    /// Each name's id, or `None` if Kafka says that there is no such topic. A name with no answer is left out.
    fn identify(&mut self, names: &[String]) -> Result<BTreeMap<String, Option<TopicId>>>;
    fn sample(&mut self, candidates: &[&Candidate]) -> Result<BTreeMap<TopicId, Result<Sample, String>>>;
    /// Asks the API server, not a cache, whether a resource of this name wants the topic.
    fn is_wanted(&mut self, owner: &Owner, topic: &str) -> Result<bool>;
    /// A topic that is left out of the answer may or may not have been deleted.
    fn delete(&mut self, ids: &[TopicId]) -> Result<BTreeMap<TopicId, Result<(), Failure>>>;
}
