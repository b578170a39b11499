//! The periodic look at Kafka, and the purge that goes with it.

use std::{collections::BTreeMap, sync::Arc};

use weir_deploy as deploy;
use weir_kafka::{Connections, KafkaError, OffsetSpec, TopicPartition};
use weir_plan::{TopicRef, control::Deployment};
use weir_supervisor::{Offsets, SnapshotRequest, TopicMetadata};

use crate::{clock::now_ms, clusters::Clusters, topology::Topology};

pub type PartitionOffsets = BTreeMap<TopicPartition, i64>;

pub struct Snapshot {
    pub deployment: Arc<Deployment>,
    pub began_ms: i64,
    /// Absent while the file cannot be read, as in the middle of a rotation.
    pub connections: Option<Connections>,
    pub topics: Option<TopicMetadata>,
    pub ends: Result<PartitionOffsets, KafkaError>,
    /// Of the written changelogs, as far as they could be read.
    pub starts: PartitionOffsets,
    /// Empty unless they were asked for, and could be read.
    pub committed: Offsets,
    pub is_edit_due: bool,
}

/// `written` are the changelogs that running tasks write. The records below `purge` are deleted.
pub fn take(
    topology: &Topology,
    clusters: &Clusters,
    request: SnapshotRequest,
    mut written: Vec<TopicPartition>,
    mut purge: PartitionOffsets,
) -> Snapshot {
    let SnapshotRequest { deployment, topics, mut partitions, needs_offsets, steers_edit, .. } = request;
    let (began_ms, admin, topics) = (now_ms(), &clusters.own, clusters.describe(topics));
    let ends = topics.as_ref().map_err(Clone::clone).and_then(|topics| {
        let is_as_pinned = |partition: &TopicPartition| {
            let id = topics.present(&TopicRef::local(&partition.topic)).map(|info| info.id);
            id.is_some() && id == deployment.pins.get(&partition.topic).map(|pin| pin.id)
        };
        partitions.retain(is_as_pinned);
        written.retain(is_as_pinned);
        purge.retain(|partition, _| is_as_pinned(partition));
        if !purge.is_empty()
            && let Err(error) = admin.delete_records(&purge).and_then(weir_kafka::admin::all)
        {
            tracing::warn!(%error, "cannot trim a repartition topic or a changelog");
        }
        admin.list_offsets(&partitions, OffsetSpec::HighWatermark)
    });
    let committed =
        (needs_offsets && ends.is_ok()).then(|| admin.group_offsets(&topology.names().group()).ok());
    let starts = ends.is_ok().then(|| admin.list_offsets(&written, OffsetSpec::Start).ok());
    Snapshot {
        is_edit_due: steers_edit && deploy::is_edit_due(admin, &deployment).unwrap_or(false),
        starts: starts.flatten().unwrap_or_default(),
        committed: committed.flatten().unwrap_or_default(),
        began_ms,
        connections: topology.process.settings.load_connections().ok(),
        deployment,
        topics: topics.ok(),
        ends,
    }
}
