//! The app that the tests run: a count of three partitions, and beside it a copy of one.

mod driver;
mod failures;
mod hand_over;
mod queries;
mod sessions;
mod simulation;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use serde_json::{Value, json};
use uuid::Uuid;
use weir_plan::{
    Ordinal, ProcessId, TaskId, TopicId, TopicRef,
    control::{ControlState, Deployment, Owner, PinnedTopic, PodRecord, TaskCount},
};

use crate::{Config, Identity, Timers, TopicInfo, TopicMetadata, TopicState};

const PARTITIONS: u32 = 3;
const COPY: TaskId = TaskId { topology: None, subtopology: 1, partition: 0 };
const COPY_SINK: &str = "copies";
const TOPIC_ID: TopicId = TopicId(Uuid::from_u128(1));
const IDENTITY: Identity = Identity { process_id: ProcessId(Uuid::nil()), state_epoch: 0, identity_epoch: 0 };

const TIMERS: Timers = Timers {
    retry_backoff: Duration::from_millis(10),
    metadata_interval: Duration::from_secs(1),
    purge_interval: Duration::from_secs(30),
    query_retry_interval: Duration::from_secs(600),
    cleanup_delay: Duration::from_secs(2),
    drain_timeout: Duration::from_secs(1),
    unrecorded_init_interval: Duration::from_secs(4),
};

static DEPLOYMENT: LazyLock<Arc<Deployment>> = LazyLock::new(|| {
    deployment(json!([
        {"name": "count", "from": {"topic": "events"}, "steps": [{"count": {"store": "n"}}], "to": {"topic": "counts"}},
        {"name": "copy", "from": {"topic": "originals"}, "to": {"topic": COPY_SINK}},
    ]))
});

fn count(partition: u32) -> TaskId {
    TaskId::new(0, partition)
}

fn deployment(pipelines: Value) -> Arc<Deployment> {
    let spec = serde_json::from_value(json!({"pipelines": pipelines})).unwrap();
    let plan = weir_plan::compile(&spec, "app", None).unwrap();
    let pin = |topic: &TopicRef| PinnedTopic { id: TOPIC_ID, partitions: partitions(&topic.name) };
    let tasks = plan
        .subtopologies
        .iter()
        .map(|part| TaskCount { subtopology: part.id.clone(), count: partitions(&part.sources[0].topic) });
    Arc::new(Deployment {
        revision: 1,
        features: Default::default(),
        commit_interval_ms: 100,
        tasks: tasks.collect(),
        pins: plan.topics.iter().map(|it| (it.topic.name.clone(), pin(&it.topic))).collect(),
        state_epoch: 0,
        identity_epoch: 0,
        table_starts: Default::default(),
        past_inputs: Default::default(),
        history: Default::default(),
        plan,
    })
}

fn partitions(topic: &str) -> u32 {
    if topic == "originals" { 1 } else { PARTITIONS }
}

/// They all exist.
fn describe(topics: &[TopicRef]) -> TopicMetadata {
    let info = |topic: &TopicRef| TopicInfo {
        id: TOPIC_ID,
        partitions: partitions(&topic.name),
        max_record_bytes: 1 << 20,
        max_ahead_ms: None,
        max_behind_ms: None,
        tombstone_life_ms: Some(1000),
        needs_keys: false,
        expires: false,
    };
    TopicMetadata(topics.iter().map(|topic| (topic.clone(), TopicState::Present(info(topic)))).collect())
}

fn config(ordinal: Ordinal, uid: &str) -> Config {
    Config {
        application_id: "app".into(),
        ordinal,
        pod_uid: uid.into(),
        is_standalone: false,
        workers: 2,
        max_batch_bytes: 1_000_000,
        serves_reads: false,
        certificate: None,
        timers: TIMERS,
    }
}

/// With no grant yet. Each pod's UID is its ordinal.
fn first_control() -> ControlState {
    let pod =
        |ordinal: u32| (Ordinal(ordinal), PodRecord { uid: Some(ordinal.to_string()), ..Default::default() });
    ControlState {
        owner: Some(Owner::Operator {
            installation: "test".into(),
            namespace: "test".into(),
            name: "app".into(),
        }),
        deployment: Some(DEPLOYMENT.clone()),
        pods: (0..3).map(pod).collect(),
        ..Default::default()
    }
}
