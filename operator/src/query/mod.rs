//! `StreamQuery`: its topic, its status, and the order in which it goes.
//!
//! The app's placement driver admits a query, writes it to the control topic and says how it stands.
//! This controller does what that takes in Kubernetes.

mod complete;
mod plan;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use futures::{Stream, StreamExt, stream::BoxStream};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
    runtime::{
        Controller, controller,
        controller::Action,
        reflector::{ObjectRef, Store},
        watcher,
    },
};
use parking_lot::Mutex;
use serde_json::json;
use weir_crds::{
    app::StreamApp,
    query::{FINALIZER, StreamQuery, StreamQueryStatus},
    topic::ManagedTopic,
};
use weir_plan::QueryId;

pub use self::plan::{AppSeen, QUERY_LABEL};
use self::plan::{QUERY_ANNOTATION, Seen, topic_object_name};
use crate::{
    api_server::{apply_params, delete_seen},
    context::Context,
    placement::QueryOrder,
};

/// How many queries are written to the API server at a time.
const CONCURRENCY: u16 = 16;

#[derive(Clone)]
pub struct Caches {
    pub queries: Store<StreamQuery>,
    pub topics: Store<ManagedTopic>,
}

impl Caches {
    /// A query gets no record and no topic before it has its finalizer.
    pub fn of_app(&self, app: &StreamApp) -> BTreeMap<QueryId, QueryOrder> {
        let queries = self.queries.state_filter(|query| {
            query.metadata.namespace == app.metadata.namespace
                && Some(&query.spec.from.app) == app.metadata.name.as_ref()
                && has_finalizer(query)
        });
        let order =
            |query: Arc<StreamQuery>| Some((id(&query)?, QueryOrder { topic: self.topic(&query), query }));
        queries.into_iter().filter_map(order).collect()
    }

    fn topic(&self, query: &StreamQuery) -> Option<Arc<ManagedTopic>> {
        self.topics.get(&ObjectRef::new(&topic_object_name(query)).within(&query.namespace()?))
    }

    /// The app whose driver has to hear that this topic has changed.
    pub fn app_of_topic(&self, topic: &ManagedTopic) -> Option<ObjectRef<StreamApp>> {
        app_of(&*self.queries.get(&query_of(topic)?)?)
    }
}

pub fn id(query: &StreamQuery) -> Option<QueryId> {
    query.metadata.uid.as_ref()?.parse().ok()
}

pub fn app_of(query: &StreamQuery) -> Option<ObjectRef<StreamApp>> {
    Some(ObjectRef::new(&query.spec.from.app).within(&query.namespace()?))
}

fn query_of(topic: &ManagedTopic) -> Option<ObjectRef<StreamQuery>> {
    Some(ObjectRef::new(topic.annotations().get(QUERY_ANNOTATION)?).within(&topic.namespace()?))
}

fn has_finalizer(query: &StreamQuery) -> bool {
    query.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

type Changes<K> = BoxStream<'static, Result<K, watcher::Error>>;

pub struct Queries {
    context: Arc<Context>,
    caches: Caches,
    look_at_app: Box<dyn Fn(&StreamQuery) -> AppSeen + Send + Sync>,
    /// The status last written for each query, and when. The cache lags behind it.
    written: Mutex<BTreeMap<QueryId, (StreamQueryStatus, Instant)>>,
    started: Instant,
}

impl Queries {
    pub fn new(
        context: Arc<Context>,
        caches: Caches,
        look_at_app: impl Fn(&StreamQuery) -> AppSeen + Send + Sync + 'static,
    ) -> Self {
        Self {
            context,
            caches,
            look_at_app: Box::new(look_at_app),
            written: Mutex::default(),
            started: Instant::now(),
        }
    }

    pub async fn run(
        self,
        queries: Changes<StreamQuery>,
        topics: Changes<ManagedTopic>,
        placements: impl Stream<Item = ObjectRef<StreamQuery>> + Send + 'static,
    ) {
        let retry = |query: Arc<StreamQuery>, error: &kube::Error, this: Arc<Self>| {
            tracing::warn!(namespace = query.metadata.namespace, query = query.metadata.name, %error, "a reconcile failed");
            Action::requeue(this.context.settings.placement.app_retry_interval)
        };
        Controller::for_stream(queries, self.caches.queries.clone())
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
            .watches_stream(topics, |topic| query_of(&topic))
            .reconcile_on(placements)
            .run(
                async |query, this: Arc<Self>| {
                    this.context.metrics.measure("query", this.reconcile(&query)).await
                },
                retry,
                Arc::new(self),
            )
            .for_each(async |_| {})
            .await;
    }

    async fn reconcile(&self, query: &StreamQuery) -> kube::Result<Action> {
        let (settings, deleted) = (&self.context.settings, query.metadata.deletion_timestamp.is_some());
        if !has_finalizer(query) {
            if !deleted {
                self.set_finalizer(query, true).await?;
            }
            return Ok(Action::await_change());
        }
        let (app, topic) = ((self.look_at_app)(query), self.caches.topic(query));
        let seen = Seen { query, topic: topic.as_deref(), app, now: Timestamp::now() };
        if deleted && self.let_go(&seen).await? {
            return Ok(Action::await_change());
        }
        if let Some(topic) = seen.topic_to_apply() {
            self.api::<ManagedTopic>(query)
                .patch(&topic_object_name(query), &apply_params(), &Patch::Apply(topic))
                .await?;
        }
        self.write_status(&seen).await?;
        Ok(Action::requeue(if deleted {
            settings.placement.app_retry_interval
        } else {
            settings.app.app_status_interval
        }))
    }

    fn api<K: crate::scope::Watchable<Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
        query: &StreamQuery,
    ) -> Api<K> {
        Api::namespaced(self.context.client.clone(), &query.namespace().unwrap_or_default())
    }

    /// The writers stop first, then the topic is released, and then the query goes. Says whether it has.
    async fn let_go(&self, seen: &Seen<'_>) -> kube::Result<bool> {
        let (query, topics) = (seen.query, self.api::<ManagedTopic>(seen.query));
        if seen.topic.is_some() && !seen.has_no_writers() {
            return Ok(false);
        }
        // The cache may not show a topic that was made a moment ago.
        if let Some(topic) = topics
            .get_opt(&topic_object_name(query))
            .await?
            .filter(|topic| query_of(topic) == Some(ObjectRef::from_obj(query)))
        {
            if !seen.has_no_writers() {
                return Ok(false);
            }
            // Deleting the CRD deletes every query, and an orphaning delete asks to leave all in place.
            // Neither may cost any data.
            let definition = Api::<CustomResourceDefinition>::all(self.context.client.clone())
                .get_metadata(StreamQuery::crd_name())
                .await?;
            let orphans = query.finalizers().iter().any(|finalizer| finalizer == "orphan");
            if definition.metadata.deletion_timestamp.is_none() && !orphans {
                if topic.spec.deletion_policy != query.spec.deletion_policy {
                    let policy =
                        Patch::Merge(json!({"spec": {"deletionPolicy": query.spec.deletion_policy}}));
                    topics.patch(&topic.name_any(), &PatchParams::default(), &policy).await?;
                    return Ok(false);
                }
                delete_seen(&topics, &topic.name_any(), topic.uid(), DeleteParams::default()).await?;
            }
        }
        self.set_finalizer(query, false).await?;
        id(query).map(|id| self.written.lock().remove(&id));
        Ok(true)
    }

    async fn set_finalizer(&self, query: &StreamQuery, wanted: bool) -> kube::Result<()> {
        let others = query.finalizers().iter().map(String::as_str).filter(|own| *own != FINALIZER);
        let finalizers: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
        let patch =
            json!({"metadata": {"finalizers": finalizers, "resourceVersion": query.resource_version()}});
        match self
            .api::<StreamQuery>(query)
            .patch(&query.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            // The change that got in first brings another reconcile.
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn write_status(&self, seen: &Seen<'_>) -> kube::Result<()> {
        let (query, interval) = (seen.query, self.context.settings.app.app_status_interval);
        let Some(id) = id(query) else { return Ok(()) };
        let written = self.written.lock().get(&id).cloned();
        let counts_due = written.as_ref().map_or(self.started, |(_, at)| *at).elapsed() >= interval;
        let previous = written.map(|(status, _)| status).or_else(|| query.status.clone()).unwrap_or_default();
        let status = seen.status(&previous);
        let but_for_counts =
            StreamQueryStatus { matched: previous.matched, failed: previous.failed, ..status.clone() };
        if status == previous || but_for_counts == previous && !counts_due {
            return Ok(());
        }
        let patch = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamQuery", "metadata": {"uid": query.uid()}, "status": status});
        self.api::<StreamQuery>(query)
            .patch_status(&query.name_any(), &apply_params(), &Patch::Apply(patch))
            .await?;
        self.written.lock().insert(id, (status, Instant::now()));
        Ok(())
    }
}
