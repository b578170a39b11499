//! `ManagedTopic`: creates topics, keeps them as declared, and hands them to the reaper.
//!
//! Each connection has one thread for its topics and one for its reaper, so a cluster that does not answer delays
//! nothing on another. A thread takes all resources that are due as one batch, which makes a thousand topics cost
//! a few requests to Kafka.

mod apply;
pub mod config;

mod disk;
mod durability;
mod forecast;
mod item;
mod loss;
mod metrics;
mod observe;
pub mod ownership;
mod pass;
mod problem;
mod queue;
mod release;
mod repairs;
mod retention;
mod shape;
mod status;
mod worker;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::reflector::{ObjectRef, Store};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use weir_crds::app::{StreamApp, UsedTopic};
use weir_crds::topic::{
    ACKNOWLEDGE_LOSS_ANNOTATION, DROP_RECORDS_ANNOTATION, ManagedTopic, SKIP_RELEASE_ANNOTATION,
};

use self::metrics::TopicMetrics;

use self::worker::Worker;

use crate::context::Context;
use crate::ledger::Ledger;
use crate::reaper::{self, Reports};
use crate::scope::{Watch, reference};
use crate::topic_context::{ReaperSignal, TopicContext, WorkerSignal};

/// Those by which a person tells this controller something.
const ANNOTATIONS: [&str; 3] =
    [ACKNOWLEDGE_LOSS_ANNOTATION, DROP_RECORDS_ANNOTATION, SKIP_RELEASE_ANNOTATION];

/// Stops a connection's threads when it is dropped, as when this replica ceases to lead.
struct Running(Arc<TopicContext>);

impl Running {
    fn tell(&self, signal: WorkerSignal) {
        let _ = self.0.to_worker.send(signal);
    }

    fn wake_reaper(&self) {
        let _ = self.0.to_reaper.send(ReaperSignal::Look);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.tell(WorkerSignal::Stop);
        let _ = self.0.to_reaper.send(ReaperSignal::Stop);
    }
}

struct Dispatcher {
    context: Arc<Context>,
    resources: Store<ManagedTopic>,
    apps: Store<StreamApp>,
    metrics: TopicMetrics,
    reports: Reports,
    running: HashMap<String, Running>,
    threads: JoinSet<()>,
}

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let Watch { store: resources, changes: mut changed_resources } = context.scope.watch_trimmed(trim);
    let Watch { store: apps, changes: mut changed_apps } = context.scope.watch::<StreamApp>();
    let (metrics, reports) = (TopicMetrics::new(&context.metrics)?, Reports::new(&context)?);
    let listed = resources.clone();
    context.inspect.register("topics", move || list(&listed));
    // With half a list, the older of two claims or a stateful reader could be the one that is missing.
    resources.wait_until_ready().await?;
    apps.wait_until_ready().await?;

    let mut changed_connections = context.connections.changes();
    let mut tidy = tokio::time::interval(context.settings.topics.topic_resync);
    let mut uses = HashMap::new();
    let mut dispatcher = Dispatcher {
        context,
        resources,
        apps,
        metrics,
        reports,
        running: HashMap::new(),
        threads: JoinSet::new(),
    };
    loop {
        tokio::select! {
            Some(resource) = changed_resources.next() => dispatcher.resource_changed(&resource?),
            Some(app) = changed_apps.next() => dispatcher.app_changed(ObjectRef::from_obj(&app?), &mut uses),
            Some(name) = changed_connections.next() => {
                let running = dispatcher.threads_of(&name);
                running.tell(WorkerSignal::Everything);
                running.wake_reaper();
            }
            Some(ended) = dispatcher.threads.join_next() => ended?,
            _ = tidy.tick() => dispatcher.stop_unused_threads(),
        }
    }
}

/// Labels, and the copy of the manifest that kubectl leaves in an annotation, would be a third of the cache.
fn trim(resource: &mut ManagedTopic) {
    resource.metadata.labels = None;
    let is_read = |key: &String| ANNOTATIONS.contains(&key.as_str());
    resource.metadata.annotations.take_if(|annotations| !annotations.keys().any(is_read));
}

impl Dispatcher {
    fn resource_changed(&mut self, resource: &ManagedTopic) {
        let key = reference(resource);
        let gone =
            self.resources.get(&key).is_none_or(|current| current.metadata.uid != resource.metadata.uid);
        if gone {
            self.context.internal_topics.remove(resource);
        }
        let running = self.threads_of(&resource.spec.connection);
        running.tell(WorkerSignal::Changed(key));
        if gone {
            running.tell(WorkerSignal::Unready);
            running.wake_reaper();
        }
    }

    /// Only a change in the topics that an app uses can free a topic to grow or to go.
    fn app_changed(
        &self,
        key: ObjectRef<StreamApp>,
        uses: &mut HashMap<ObjectRef<StreamApp>, Vec<UsedTopic>>,
    ) {
        let now = self.apps.get(&key).and_then(|app| Some(app.status.as_ref()?.topics.clone()));
        let before = match &now {
            Some(topics) => uses.insert(key, topics.clone()),
            None => uses.remove(&key),
        };
        if before.is_some() && before != now {
            for running in self.running.values() {
                running.tell(WorkerSignal::Unready);
                running.wake_reaper();
            }
        }
    }

    fn threads_of(&mut self, connection: &str) -> &Running {
        self.running.entry(connection.to_owned()).or_insert_with(|| {
            let ((to_worker, worker_signals), (to_reaper, reaper_signals)) =
                (mpsc::channel(), mpsc::channel());
            let shared = Arc::new(TopicContext {
                connection: connection.to_owned(),
                context: self.context.clone(),
                runtime: Handle::current(),
                resources: self.resources.clone(),
                apps: self.apps.clone(),
                ledger: Ledger::new(&self.context.installation),
                to_worker,
                to_reaper,
            });
            let (worker, reaped, reports) =
                (Worker::new(shared.clone(), self.metrics.clone()), shared.clone(), self.reports.clone());
            self.threads.spawn_blocking(move || worker.run(&worker_signals));
            self.threads.spawn_blocking(move || reaper::run(&reaped, &reports, &reaper_signals));
            Running(shared)
        })
    }

    fn stop_unused_threads(&mut self) {
        let connections = &self.context.connections;
        self.running.retain(|name, running| {
            connections.object(name).is_some() || !running.0.own_resources().is_empty()
        });
    }
}

fn list(resources: &Store<ManagedTopic>) -> Value {
    let mut resources = resources.state();
    resources.sort_by_cached_key(|resource| (resource.namespace(), resource.name_any()));
    let row = |resource: &Arc<ManagedTopic>| {
        json!({
            "namespace": resource.namespace(),
            "name": resource.name_any(),
            "connection": resource.spec.connection,
            "topic": resource.topic_name(),
            "topicId": resource.owned().map(|(id, _)| id),
            "deletionPolicy": resource.spec.deletion_policy,
            "ready": resource.is_ready(),
        })
    };
    resources.iter().map(row).collect()
}
