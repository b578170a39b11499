//! The periodic look at Kafka. It is how an idle pod notices an outage, a lost topic or a new secret.

use std::{collections::BTreeMap, sync::Arc};

use weir_deploy as deploy;
use weir_kafka::{CommittedOffset, Connections, KafkaError, OffsetSpec, TopicPartition};
use weir_plan::{TopicRef, control::Deployment};

use super::start::describe;
use crate::{
    clock::now_ms,
    facts::{Clusters, Facts},
    process::Process,
};

pub struct Request {
    pub process: Arc<Process>,
    pub clusters: Clusters,
    pub deployment: Arc<Deployment>,
    /// The active tasks' inputs, and the changelogs that are followed.
    pub partitions: Vec<TopicPartition>,
    /// The changelogs that running tasks write.
    pub written: Vec<TopicPartition>,
    /// Repartition records and expired changelog records that this pod has committed past. It never purges on another's word.
    pub purge: BTreeMap<TopicPartition, i64>,
    /// A standby has entries that expire.
    pub needs_offsets: bool,
    /// There is no operator to take an edit to its next step.
    pub steers_edit: bool,
}

pub struct Survey {
    pub deployment: Arc<Deployment>,
    pub began_ms: i64,
    /// Absent while the file cannot be read, as in the middle of a rotation.
    pub connections: Option<Connections>,
    pub facts: Result<Facts, KafkaError>,
    pub ends: Result<BTreeMap<TopicPartition, i64>, KafkaError>,
    /// Of the written changelogs, as far as they could be read.
    pub starts: BTreeMap<TopicPartition, i64>,
    /// Empty unless they were asked for, and could be read.
    pub committed: BTreeMap<TopicPartition, CommittedOffset>,
    pub is_edit_due: bool,
}

impl Request {
    pub fn run(mut self) -> Survey {
        let began_ms = now_ms();
        let facts = describe(&self.process, &self.clusters, &self.deployment);
        let ends = facts.as_ref().map_err(Clone::clone).and_then(|facts| {
            let is_as_pinned = |partition: &TopicPartition| {
                let id = facts.present(&TopicRef::local(&partition.topic)).map(|facts| facts.id);
                id.is_some() && id == self.deployment.pins.get(&partition.topic).map(|pin| pin.id)
            };
            self.partitions.retain(is_as_pinned);
            self.written.retain(is_as_pinned);
            self.purge.retain(|partition, _| is_as_pinned(partition));
            self.purge();
            self.clusters.own.list_offsets(&self.partitions, OffsetSpec::HighWatermark)
        });
        let committed = (self.needs_offsets && ends.is_ok())
            .then(|| self.clusters.own.group_offsets(&self.process.names().group()).ok());
        let starts =
            ends.is_ok().then(|| self.clusters.own.list_offsets(&self.written, OffsetSpec::Start).ok());
        Survey {
            is_edit_due: self.steers_edit
                && deploy::is_edit_due(&self.clusters.own, &self.deployment).unwrap_or(false),
            starts: starts.flatten().unwrap_or_default(),
            committed: committed.flatten().unwrap_or_default(),
            began_ms,
            connections: self.process.settings.load_connections().ok(),
            deployment: self.deployment,
            facts,
            ends,
        }
    }

    fn purge(&self) {
        if !self.purge.is_empty()
            && let Err(error) = self.clusters.own.delete_records(&self.purge).and_then(weir_kafka::admin::all)
        {
            tracing::warn!(%error, "cannot trim a repartition topic or a changelog");
        }
    }
}
