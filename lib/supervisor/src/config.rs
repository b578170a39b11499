//! What a supervisor is told once: who it is, and how long it waits.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use weir_plan::{
    AppNames, Ordinal, ProcessId, TopicRef,
    control::{ControlState, Deployment, Owner, Standing, standing},
};

/// What has lasted this long makes its failure the first in a row.
pub(crate) const STEADY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Config {
    pub application_id: String,
    pub ordinal: Ordinal,
    pub pod_uid: String,
    /// There is no operator, so the start of each session deploys the app.
    pub is_standalone: bool,
    /// There are as many restorers.
    pub workers: usize,
    /// Of the producer, unless a topic takes less.
    pub max_batch_bytes: usize,
    pub serves_reads: bool,
    /// In PEM: what this process shows its peers, if it has any.
    pub certificate: Option<Arc<str>>,
    pub timers: Timers,
}

/// Each is the sidecar's flag of that name.
#[derive(Clone, Copy, Debug)]
pub struct Timers {
    pub retry_backoff: Duration,
    pub metadata_interval: Duration,
    pub purge_interval: Duration,
    pub query_retry_interval: Duration,
    pub cleanup_delay: Duration,
    pub drain_timeout: Duration,
    pub unrecorded_init_interval: Duration,
}

/// What a state directory says of itself, in Kafka Streams' metadata file. Java ignores the fields that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub process_id: ProcessId,
    /// The last `Clear` reset that this directory has followed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub state_epoch: u64,
    /// The last reset that asked for a new process id.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub identity_epoch: u64,
}

fn is_zero(epoch: &u64) -> bool {
    *epoch == 0
}

/// The wait after this many failures in a row. One failure is retried at once.
pub fn backoff(first_wait: Duration, failures: u32) -> Duration {
    failures.checked_sub(2).map_or(Duration::ZERO, |doublings| first_wait * (1 << doublings.min(6)))
}

impl Config {
    pub(crate) fn backoff(&self, failures: u32) -> Duration {
        backoff(self.timers.retry_backoff, failures)
    }

    pub(crate) fn control_topic(&self) -> TopicRef {
        TopicRef::local(AppNames(&self.application_id).control_topic())
    }

    /// The plan's topics, and the control topic.
    pub(crate) fn topics_of(&self, deployment: &Deployment) -> Vec<TopicRef> {
        let planned = deployment.plan.topics.iter().map(|planned| planned.topic.clone());
        planned.chain([self.control_topic()]).collect()
    }

    pub(crate) fn standing(&self, control: &ControlState) -> Standing {
        standing(control.pods.get(&self.ordinal), &self.pod_uid)
    }

    /// A pod obeys no control topic that its app does not own, or two apps of one name would both commit.
    pub(crate) fn own_deployment<'a>(&self, control: &'a ControlState) -> Option<&'a Arc<Deployment>> {
        let is_ours = (*control.owner.as_ref()? == Owner::Standalone) == self.is_standalone;
        control.deployment.as_ref().filter(|_| is_ours)
    }
}
