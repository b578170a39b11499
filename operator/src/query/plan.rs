//! What a query's topic and status should be. No I/O, and no clock.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use weir_crds::{
    Reason,
    condition::{self, READY},
    query::{StreamQuery, StreamQueryStatus, TOPIC_READY},
    topic::{ManagedTopic, ManagedTopicSpec},
};
use weir_deploy::NotReady;

use super::complete;
use crate::{
    placement::{QueryPlacement, digest, owned_by},
    scope::SHARD_LABEL,
    stalled,
};

/// On a query's `ManagedTopic`, with the name of the app.
pub const QUERY_LABEL: &str = "weir.dev/query-of";
/// The query's own name, which can be too long for a label.
pub const QUERY_ANNOTATION: &str = "weir.dev/query";

pub enum AppSeen {
    Missing {
        has_pods: bool,
    },
    /// With what its driver says of the query, if that has got to it.
    Present(Option<QueryPlacement>),
}

pub struct Seen<'a> {
    pub query: &'a StreamQuery,
    pub topic: Option<&'a ManagedTopic>,
    pub app: AppSeen,
    pub now: Timestamp,
}

/// The ledger knows an owner by its name, so this must give the same name in every release. A query
/// that is applied again within the grace period gets its topic back by it.
pub fn topic_object_name(query: &StreamQuery) -> String {
    let (name, to) = (query.name_any(), &query.spec.to);
    let hash = digest(&format!("query/{name}/{}/{}", to.connection.as_deref().unwrap_or_default(), to.topic));
    let readable: String = name.replace('.', "-").chars().take(200).collect();
    format!("{readable}-{hash}")
}

impl Seen<'_> {
    fn placement(&self) -> Option<&QueryPlacement> {
        let AppSeen::Present(placement) = &self.app else { return None };
        placement.as_ref().filter(|placement| placement.generation == self.query.metadata.generation)
    }

    pub fn has_no_writers(&self) -> bool {
        match &self.app {
            AppSeen::Missing { has_pods } => !has_pods,
            AppSeen::Present(placement) => placement.as_ref().is_some_and(|placement| placement.stopped),
        }
    }

    /// It has no owner reference: a foreground deletion would then release it ahead of its writers.
    pub fn topic_to_apply(&self) -> Option<Value> {
        let (query, create) = (self.query, self.query.spec.to.create.clone());
        let spec = ManagedTopicSpec {
            connection: self.placement()?.connection.clone()?,
            topic_name: Some(query.spec.to.topic.clone()),
            partitions: create.partitions,
            replication_factor: create.replication_factor,
            retention: create.retention,
            roll: create.roll,
            config: create.config,
            adopt: false,
            deletion_policy: query.spec.deletion_policy,
            ..Default::default()
        };
        let is_settled =
            |topic: &ManagedTopic| topic.spec == spec || topic.metadata.deletion_timestamp.is_some();
        if query.metadata.deletion_timestamp.is_some() || self.topic.is_some_and(is_settled) {
            return None;
        }
        let mut labels = json!({QUERY_LABEL: query.spec.from.app, "app.kubernetes.io/managed-by": "weir"});
        if let Some(shard) = query.labels().get(SHARD_LABEL) {
            labels[SHARD_LABEL] = shard.as_str().into();
        }
        let metadata = json!({"name": topic_object_name(query), "labels": labels, "annotations": {QUERY_ANNOTATION: query.name_any()}});
        Some(
            json!({"apiVersion": "weir.dev/v1alpha1", "kind": "ManagedTopic", "metadata": metadata, "spec": spec}),
        )
    }

    pub fn status(&self, previous: &StreamQueryStatus) -> StreamQueryStatus {
        let generation = self.query.metadata.generation;
        let mut status = StreamQueryStatus { observed_generation: generation, ..previous.clone() };
        status.connection = self.topic.map(|topic| topic.spec.connection.clone());
        let progress = self.placement().and_then(|placement| placement.progress.clone());
        let figures = progress.as_ref().map(|progress| (&*progress.starting_offsets, progress.failed));
        complete::follow(&mut status, figures, self.now);
        if let Some(progress) = progress {
            (status.matched, status.failed) = (Some(progress.matched), Some(progress.failed));
            (status.starting_offsets, status.failure) = (progress.starting_offsets, progress.failure);
        }
        let topic = self.topic_readiness();
        let mut ready = self.readiness();
        // A task that moves or restarts says nothing for a moment, and has missed nothing. That is the
        // app's news, and not worth a write for each of its queries.
        if ready.as_ref().is_err_and(|not_ready| not_ready.reason == Reason::Starting)
            && condition::is_ready(&previous.conditions, generation)
        {
            ready = Ok(());
        }
        for (kind, good, verdict) in
            [(TOPIC_READY, Reason::Created, topic.clone()), (READY, Reason::Running, ready.and(topic))]
        {
            let NotReady { reason, message } =
                verdict.clone().err().unwrap_or_else(|| NotReady::new(good, ""));
            condition::set(
                &mut status.conditions,
                condition::new(kind, verdict.is_ok(), reason, message, generation, self.now),
            );
        }
        stalled::follow_ready(&mut status.conditions, self.now);
        status
    }

    fn readiness(&self) -> Result<(), NotReady> {
        let app = &self.query.spec.from.app;
        match (&self.app, self.placement()) {
            (AppSeen::Missing { .. }, _) => Err(NotReady::new(
                Reason::AppMissing,
                format!("there is no StreamApp {app} in this namespace; apply it"),
            )),
            (_, None) => Err(NotReady::new(
                Reason::Starting,
                format!("waiting for the app {app}; if that lasts, see its status"),
            )),
            (_, Some(placement)) => placement.not_ready.clone().map_or(Ok(()), Err).map_err(for_a_query),
        }
    }

    fn topic_readiness(&self) -> Result<(), NotReady> {
        owned_by(self.topic, &self.query.spec.to.topic).map(drop).map_err(for_a_query)
    }
}

/// A `ManagedTopic` suggests to adopt a topic that exists. A query may not.
fn for_a_query(not_ready: NotReady) -> NotReady {
    if not_ready.reason != Reason::TopicExists {
        return not_ready;
    }
    NotReady::new(not_ready.reason, "the topic exists, and this query did not make it; choose another name")
}
