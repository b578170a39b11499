//! `ManagedTopic`: creates topics, keeps them as declared, and hands them to the reaper.
//!
//! Each connection has one thread for its topics and one for its reaper, so a cluster that does not answer delays
//! nothing on another. A thread takes all resources that are due as one batch, which makes a thousand topics cost
//! a few requests to Kafka.

mod apply;
pub mod config;
pub mod crd;
mod disk;
mod durability;
mod forecast;
mod internal;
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
mod settings;
mod shape;
mod status;
mod worker;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Context as _;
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

pub use self::internal::InternalTopics;
use self::metrics::TopicMetrics;
pub use self::observe::partitions_of;
pub use self::queue::Signal;
pub use self::settings::TopicSettings;
use self::worker::Worker;
pub use self::write::patch_of;
use crate::context::Context;
use crate::ledger::Ledger;
use crate::reaper::{self, Reports};
use crate::scope::{Watch, reference};

const API_TIMEOUT: Duration = Duration::from_secs(10);
/// Those by which a person tells this controller something.
const ANNOTATIONS: [&str; 3] =
    [ACKNOWLEDGE_LOSS_ANNOTATION, DROP_RECORDS_ANNOTATION, SKIP_RELEASE_ANNOTATION];

/// What the two threads of one connection share.
pub struct Site {
    pub connection: String,
    pub context: Arc<Context>,
    pub runtime: Handle,
    pub resources: Store<ManagedTopic>,
    pub apps: Store<StreamApp>,
    pub ledger: Ledger,
    pub to_worker: mpsc::Sender<Signal>,
    pub to_reaper: mpsc::Sender<reaper::Signal>,
}

impl Site {
    pub fn settings(&self) -> &TopicSettings {
        &self.context.settings.topics
    }

    /// Waits for a request to the API server.
    pub fn ask<T>(&self, request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        self.runtime.block_on(in_time(request))
    }

    pub fn own_resources(&self) -> Vec<Arc<ManagedTopic>> {
        self.resources.state_filter(|resource| resource.spec.connection == self.connection)
    }

    /// The topics of this connection that running plans use in the given way, each with one such app.
    pub fn planned(&self, matches: impl Fn(&UsedTopic) -> bool) -> HashMap<String, String> {
        let mut apps = self.apps.state();
        apps.sort_by_key(|app| (app.namespace(), app.name_any()));
        let mut planned = HashMap::new();
        for app in apps {
            let used = app.status.iter().flat_map(|status| &status.topics);
            for topic in used.filter(|topic| topic.connection == self.connection && matches(topic)) {
                planned.insert(
                    topic.name.clone(),
                    format!("{}/{}", app.namespace().unwrap_or_default(), app.name_any()),
                );
            }
        }
        planned
    }
}

/// The client would retry an unavailable server for minutes, and the thread's other work would wait.
async fn in_time<T>(request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(API_TIMEOUT, request).await.context("the API server does not answer")?
}

/// Stops a site's threads when it is dropped, as when this replica ceases to lead.
struct Running(Arc<Site>);

impl Running {
    fn tell(&self, signal: Signal) {
        let _ = self.0.to_worker.send(signal);
    }

    fn wake_reaper(&self) {
        let _ = self.0.to_reaper.send(reaper::Signal::Look);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.tell(Signal::Stop);
        let _ = self.0.to_reaper.send(reaper::Signal::Stop);
    }
}

struct Dispatcher {
    context: Arc<Context>,
    resources: Store<ManagedTopic>,
    apps: Store<StreamApp>,
    metrics: TopicMetrics,
    reports: Reports,
    sites: HashMap<String, Running>,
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
        sites: HashMap::new(),
        threads: JoinSet::new(),
    };
    loop {
        tokio::select! {
            Some(resource) = changed_resources.next() => dispatcher.resource_changed(&resource?),
            Some(app) = changed_apps.next() => dispatcher.app_changed(ObjectRef::from_obj(&app?), &mut uses),
            Some(name) = changed_connections.next() => {
                let site = dispatcher.site(&name);
                site.tell(Signal::Everything);
                site.wake_reaper();
            }
            Some(ended) = dispatcher.threads.join_next() => ended?,
            _ = tidy.tick() => dispatcher.stop_unused_sites(),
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
        let site = self.site(&resource.spec.connection);
        site.tell(Signal::Changed(key));
        if gone {
            site.tell(Signal::Unready);
            site.wake_reaper();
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
            for site in self.sites.values() {
                site.tell(Signal::Unready);
                site.wake_reaper();
            }
        }
    }

    fn site(&mut self, connection: &str) -> &Running {
        self.sites.entry(connection.to_owned()).or_insert_with(|| {
            let ((to_worker, worker_signals), (to_reaper, reaper_signals)) =
                (mpsc::channel(), mpsc::channel());
            let site = Arc::new(Site {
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
                (Worker::new(site.clone(), self.metrics.clone()), site.clone(), self.reports.clone());
            self.threads.spawn_blocking(move || worker.run(&worker_signals));
            self.threads.spawn_blocking(move || reaper::run(&reaped, &reports, &reaper_signals));
            Running(site)
        })
    }

    fn stop_unused_sites(&mut self) {
        let connections = &self.context.connections;
        self.sites
            .retain(|name, site| connections.object(name).is_some() || !site.0.own_resources().is_empty());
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
