//! What Kafka says about some topics.

use std::collections::BTreeMap;

use weir_engine::Environment;
use weir_plan::{Plan, TopicId, TopicRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub id: TopicId,
    pub partitions: u32,
    pub max_record_bytes: usize,
    /// How far ahead of the broker's clock a timestamp may be, if that is checked.
    pub max_ahead_ms: Option<i64>,
    /// The same, behind that clock.
    pub max_behind_ms: Option<i64>,
    /// How long a delete stays readable, if the topic is compacted.
    pub tombstone_life_ms: Option<i64>,
    /// It is known to be compacted.
    pub needs_keys: bool,
    /// The broker deletes its old records.
    pub expires: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TopicState {
    Present(TopicInfo),
    /// A broker said so.
    Missing,
    /// Nothing follows from this about whether it exists.
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicMetadata(pub BTreeMap<TopicRef, TopicState>);

impl TopicMetadata {
    pub fn present(&self, topic: &TopicRef) -> Option<TopicInfo> {
        match self.0.get(topic) {
            Some(TopicState::Present(info)) => Some(*info),
            _ => None,
        }
    }

    /// Tells the engine which records the brokers would refuse.
    pub fn environment(&self) -> Environment {
        let mut environment = Environment::default();
        for (topic, state) in &self.0 {
            let TopicState::Present(info) = state else { continue };
            environment.max_record_bytes.insert(topic.clone(), info.max_record_bytes);
            environment.max_ahead_ms.extend(info.max_ahead_ms.map(|limit| (topic.clone(), limit)));
            environment.max_behind_ms.extend(info.max_behind_ms.map(|limit| (topic.clone(), limit)));
            environment.compacted.extend(info.needs_keys.then(|| topic.clone()));
        }
        environment
    }

    /// The largest producer batch, up to `most`, that every topic takes that the plan writes.
    pub(crate) fn max_batch_bytes(&self, plan: &Plan, most: usize) -> usize {
        let outputs = plan.subtopologies.iter().flat_map(|subtopology| &subtopology.outputs);
        outputs.filter_map(|topic| Some(self.present(topic)?.max_record_bytes)).fold(most, usize::min)
    }

    pub(crate) fn only(&self, topics: &[TopicRef]) -> Self {
        Self(topics.iter().filter_map(|topic| Some((topic.clone(), self.0.get(topic)?.clone()))).collect())
    }
}
