//! Identities, each with its own type, and the names that derive from an application id.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseIdError {
    #[error(
        "{0:?} is not a task id; expected <sub-topology>_<partition> or <topology>__<sub-topology>_<partition>"
    )]
    Task(String),
    #[error("{0:?} is not a topic id; expected the 22 characters that kafka-topics.sh prints")]
    Topic(String),
}

/// A part of an app whose steps share records or stores, and so run in the same tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubTopologyId {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    pub number: u32,
}

impl SubTopologyId {
    pub fn task(&self, partition: u32) -> TaskId {
        TaskId { topology: self.topology.clone(), subtopology: self.number, partition }
    }
}

/// One partition of one sub-topology, written and ordered as in Kafka Streams.
///
/// Java refuses to compare a named id with an unnamed one; here the unnamed come first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    pub subtopology: u32,
    pub partition: u32,
}

impl TaskId {
    pub fn new(subtopology: u32, partition: u32) -> Self {
        Self { topology: None, subtopology, partition }
    }

    pub fn subtopology_id(&self) -> SubTopologyId {
        SubTopologyId { topology: self.topology.clone(), number: self.subtopology }
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(topology) = &self.topology {
            write!(f, "{topology}__")?;
        }
        write!(f, "{}_{}", self.subtopology, self.partition)
    }
}

impl FromStr for TaskId {
    type Err = ParseIdError;

    /// Takes what Java takes (`+1_02` too), but for negative numbers, which name no task.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |digits: &str| u32::try_from(digits.parse::<i32>().ok()?).ok();
        let (topology, numbers) = text.split_once("__").unwrap_or(("", text));
        numbers
            .split_once('_')
            .and_then(|(subtopology, partition)| {
                Some(Self {
                    topology: (!topology.is_empty()).then(|| topology.to_owned()),
                    subtopology: number(subtopology)?,
                    partition: number(partition)?,
                })
            })
            .ok_or_else(|| ParseIdError::Task(text.to_owned()))
    }
}

/// Assigned by Kafka. A topic that is made again under the same name gets a new one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TopicId(pub Uuid);

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for TopicId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok();
        let id = bytes.and_then(|bytes| Uuid::from_slice(&bytes).ok());
        id.map(Self).ok_or_else(|| ParseIdError::Topic(text.to_owned()))
    }
}

impl From<TopicId> for String {
    fn from(id: TopicId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TopicId {
    type Error = ParseIdError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Names a state directory, and so follows a volume from pod to pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId(pub Uuid);

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The UID of a `StreamQuery`, so that one made again under the same name is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueryId(pub Uuid);

impl fmt::Display for QueryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for QueryId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// A pod's number in its StatefulSet. It decides the pod's transactional id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ordinal(pub u32);

impl fmt::Display for Ordinal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The Kafka names of one application id.
#[derive(Clone, Copy, Debug)]
pub struct AppNames<'a>(pub &'a str);

impl AppNames<'_> {
    pub fn group(self) -> String {
        self.0.to_owned()
    }

    pub fn control_topic(self) -> String {
        format!("{}-weir-control", self.0)
    }

    /// The transactional id under which the operator writes the control topic.
    pub fn control_writer(self) -> String {
        self.control_topic()
    }

    pub fn transactional_id(self, ordinal: Ordinal) -> String {
        format!("{}-{ordinal}", self.0)
    }
}

/// A topic as a deployment has found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedTopic {
    pub id: TopicId,
    pub partitions: u32,
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("0_1", "0_1")]
    #[case("+1_02", "1_2")]
    #[case("audit__3_10", "audit__3_10")]
    #[case("__3_10", "3_10")]
    #[case("2147483647_0", "2147483647_0")]
    fn a_task_id_reads_as_in_java(#[case] text: &str, #[case] canonical: &str) {
        assert_eq!(text.parse::<TaskId>().unwrap().to_string(), canonical);
    }

    #[rstest]
    fn a_malformed_task_id_is_refused(
        #[values("", "1", "1_", "_1", "1_2_3", "a_1", "2147483648_0", "-1_0", "a___0_1")] text: &str,
    ) {
        assert_eq!(text.parse::<TaskId>(), Err(ParseIdError::Task(text.to_owned())));
    }

    #[test]
    fn task_ids_order_by_topology_and_then_by_number() {
        let ordered = ["0_2", "0_10", "2_0", "10_0", "a__5_0", "b__0_0"];
        assert!(ordered.map(|text| text.parse::<TaskId>().unwrap()).is_sorted());
    }

    #[test]
    fn a_topic_id_is_written_as_kafka_prints_it() {
        let id = TopicId(Uuid::from_u128(0xfbff << 112 | 1));
        assert_eq!(id.to_string(), "-_8AAAAAAAAAAAAAAAAAAQ");
        assert_eq!(id.to_string().parse(), Ok(id));
    }
}
