//! What an attempt to deploy needs of the operator, or of `run -f`.

use std::collections::BTreeSet;

use weir_crds::Reason;
use weir_plan::PlannedTopic;

use super::{NotReady, bind::Pins};

pub const START_OVER: &str = "start over with a higher reset.sequence and reset.state: Clear";

/// Whoever makes the app's topics and knows its pods. An error ends the attempt, and a later one calls again.
pub trait Environment {
    /// Whether offsets in the group are this app's own, though its control topic has no deployment.
    fn has_run(&self) -> bool;

    /// Succeeds if every pod knows these features, which the plan in force does not use.
    fn pods_know(&self, features: &BTreeSet<String>) -> Result<(), NotReady>;

    /// The [pin](super::secrets::pin) of this secret's key, if some pod has one, and no pod another.
    fn secret_pin(&self, name: &str) -> Option<String>;

    /// Succeeds once these sinks and dead-letter topics exist.
    fn created(&mut self, topics: &[&PlannedTopic]) -> Result<(), NotReady>;

    /// Returns these changelogs and repartition topics as they are in Kafka, having made the new ones
    /// with the given partitions. One that is in `pinned` must never be made again: see [`lost`].
    /// With `clear`, the sequence of a reset, each is first deleted by id.
    fn internal(
        &mut self,
        topics: &[(&PlannedTopic, u32)],
        pinned: &Pins,
        clear: Option<u64>,
    ) -> Result<Pins, NotReady>;

    /// Something has happened that a person may want to know.
    fn note(&mut self, reason: Reason, note: String);
}

pub fn lost(topic: &str) -> NotReady {
    NotReady::new(
        Reason::TopicLost,
        format!(
            "the internal topic {topic} was deleted, and is never made again unasked; for a changelog whose volumes \
             are whole, raise reset.sequence with reset.state: Rewrite, or else {START_OVER}"
        ),
    )
}
