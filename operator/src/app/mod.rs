//! `StreamApp`: observes, plans and applies an app's topics, pods and volumes, and writes its status.
//!
//! What happens inside Kafka is the business of the app's placement driver. A reconcile gives it
//! orders and reads its placement status, and never waits for it.

mod apply;
mod drivers;
mod force_delete;
mod functions;
mod grace_period;
mod leftovers;
mod metrics;
mod nodes;
mod objects;
mod observe;
mod outage;
mod plan;
mod pods;
mod rollout;
mod status;
mod template;
mod topologies;
mod volumes;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, channel::mpsc, stream};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Node, NodeSelector, PersistentVolumeClaim, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::runtime::{
    Controller,
    controller::Action,
    reflector::{ObjectRef, Store},
};
use parking_lot::Mutex;
use prometheus::PullingGauge;
use weir_crds::{Reason, app::StreamApp, condition, topic::ManagedTopic};

use self::{
    apply::Applier,
    drivers::{Drivers, owner},
    force_delete::ForceDeleteLimiter,
    metrics::StatusGauges,
    template::APP_LABEL,
};
use crate::{
    context::Context,
    placement::{Orders, PlacementMetrics, Services},
    query::{self, QUERY_LABEL, Queries},
};

#[derive(Clone)]
struct Caches {
    apps: Store<StreamApp>,
    topics: Store<ManagedTopic>,
    sets: Store<StatefulSet>,
    services: Store<Service>,
    budgets: Store<PodDisruptionBudget>,
    pods: Store<Pod>,
    claims: Store<PersistentVolumeClaim>,
    nodes: Store<Node>,
    queries: query::Caches,
}

struct Apps {
    context: Arc<Context>,
    caches: Caches,
    drivers: Drivers,
    /// Those that were let into an upgrade, until the cache shows their new image.
    admitted: Mutex<HashSet<ObjectRef<StatefulSet>>>,
    limiter: Mutex<ForceDeleteLimiter>,
    /// By the UID of a claim whose pod was unscheduled, the nodes that reach its volume.
    affinities: Mutex<HashMap<String, Option<NodeSelector>>>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Kubernetes(#[from] kube::Error),
    #[error("starting the app's placement driver: {0}")]
    Driver(#[from] std::io::Error),
}

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let scope = &context.scope;
    let generated = format!("{},{APP_LABEL}", scope.selector());
    let (stream_apps, topics, sets) =
        (scope.watch(), scope.watch_selected(&generated), scope.watch_selected(&generated));
    let (services, budgets) = (scope.watch_selected(&generated), scope.watch_selected(&generated));
    // Pods and claims carry no shard, so that an app can change its shard without a restart.
    let (pods, claims) = (scope.watch_selected(APP_LABEL), scope.watch_selected(APP_LABEL));
    let (queries, query_topics) =
        (scope.watch(), scope.watch_selected(&format!("{},{QUERY_LABEL}", scope.selector())));
    let caches = Caches {
        queries: query::Caches { queries: queries.store, topics: query_topics.store },
        apps: stream_apps.store,
        topics: topics.store,
        sets: sets.store,
        services: services.store,
        budgets: budgets.store,
        pods: pods.store,
        claims: claims.store,
        nodes: scope.watch_cluster_selected("").store,
    };
    caches.wait_until_ready().await?;

    let (changed, placement_changes) = mpsc::unbounded();
    let (query_changed, query_placements) = mpsc::unbounded();
    let (for_queries, for_query_topics, query_caches) =
        (changed.clone(), changed.clone(), caches.queries.clone());
    let shared = Services {
        settings: context.settings.placement.clone(),
        installation: context.installation.clone(),
        http: reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?,
        events: context.events.clone(),
        connections: context.connections.clone(),
        internal_topics: context.internal_topics.clone(),
        metrics: PlacementMetrics::new(&context.metrics)?,
        changed,
        query_changed,
    };
    for why in rollout::ReplaceCause::ALL {
        shared.metrics.pods_deleted.with_label_values(&[why.label()]);
    }
    context.metrics.register(StatusGauges::new(caches.apps.clone(), caches.queries.queries.clone())?)?;
    let drivers = Drivers::new(shared, caches.clone());
    let apps = Arc::new(Apps {
        context: context.clone(),
        caches: caches.clone(),
        drivers,
        admitted: Mutex::default(),
        limiter: Mutex::default(),
        affinities: Mutex::default(),
    });
    let for_gauge = apps.clone();
    context.metrics.register(PullingGauge::new(
        "weir_force_deletion_stopped",
        "1 while too many nodes are down for a pod or a volume to be given up",
        Box::new(move || f64::from(for_gauge.outage().is_some())),
    )?)?;
    let (for_apps, for_pods, for_grants, for_plans) =
        (apps.clone(), apps.clone(), apps.clone(), apps.clone());
    context.inspect.register("apps", move || for_grants.drivers.inspect());
    context.inspect.register("plans", move || for_plans.drivers.plans());

    // A driver learns of its queries, and of their topics, with its next orders.
    let wake = |app: Option<_>, apps: &mpsc::UnboundedSender<_>| {
        if let Some(app) = app {
            let _ = apps.unbounded_send(app);
        }
    };
    let query_changes = queries.changes.inspect_ok(move |query| wake(query::app_of(query), &for_queries));
    let topic_changes = query_topics
        .changes
        .inspect_ok(move |topic| wake(query_caches.app_of_topic(topic), &for_query_topics));
    let of_queries = apps.clone();
    let queries = Queries::new(context.clone(), caches.queries.clone(), move |query| {
        of_queries.drivers.app_of_query(query)
    });
    let queries = queries.run(query_changes.boxed(), topic_changes.boxed(), query_placements);

    let all_apps = caches.apps.clone();
    let connection_changes = context
        .connections
        .changes()
        .flat_map(move |_| stream::iter(all_apps.state().into_iter().map(|app| ObjectRef::from_obj(&*app))));
    let apps = Controller::for_stream(
        stream_apps.changes.inspect_ok(move |app| for_apps.drivers.app_changed(app)),
        caches.apps,
    )
    .watches_stream(pods.changes.inspect_ok(move |pod| for_pods.drivers.pod_changed(pod)), |pod| owner(&pod))
    .watches_stream(topics.changes, |topic| owner(&topic))
    .watches_stream(sets.changes, |set| owner(&set))
    .watches_stream(services.changes, |service| owner(&service))
    .watches_stream(budgets.changes, |budget| owner(&budget))
    .watches_stream(claims.changes, |claim| owner(&claim))
    .reconcile_on(stream::select(placement_changes, connection_changes))
    .run(async |app, apps| apps.context.metrics.measure("app", reconcile(app, &apps)).await, retry, apps)
    .for_each(async |_| {});
    tokio::select! { () = apps => {}, () = queries => {} }
    Ok(())
}

impl Caches {
    /// With a part missing, a pod would look deleted, and be retired.
    async fn wait_until_ready(&self) -> anyhow::Result<()> {
        tokio::try_join!(
            self.apps.wait_until_ready(),
            self.topics.wait_until_ready(),
            self.sets.wait_until_ready(),
            self.services.wait_until_ready(),
            self.budgets.wait_until_ready(),
            self.pods.wait_until_ready(),
            self.claims.wait_until_ready(),
            self.nodes.wait_until_ready(),
            self.queries.queries.wait_until_ready(),
            self.queries.topics.wait_until_ready(),
        )?;
        Ok(())
    }
}

async fn reconcile(app: Arc<StreamApp>, apps: &Apps) -> Result<Action, Error> {
    let settings = &apps.context.settings;
    let kafka = apps.context.connections.get(&app.spec.connection);
    if kafka.as_ref().is_err_and(|unavailable| unavailable.reason == Reason::Connecting) {
        return Ok(Action::requeue(settings.placement.app_retry_interval));
    }
    let seen = apps.observe(app.clone()).await?;
    let plan = plan::plan(&seen, &settings.app);

    // To the driver, a spare is one more replica.
    let mut placed = app.clone();
    if plan.replicas > app.spec.replicas {
        Arc::make_mut(&mut placed).spec.replicas = plan.replicas;
    }
    apps.drivers.order(Orders {
        app: placed,
        kafka,
        topics: seen.topics.clone(),
        queries: apps.caches.queries.of_app(&app),
        replace: plan.rollout.replace.clone(),
        wind_up: seen.is_deleted() && !seen.orphans,
        policy: seen.policy,
    })?;
    let mut memory = apps.drivers.memory(&app);
    let applied =
        Applier { apps, seen: &seen, memory: &mut memory, refusals: Default::default() }.run(&plan).await;
    apps.drivers.remember(&app, memory);
    applied?;

    // Events drive the work. The timer is for timeouts, and for the figures in the status.
    let ready = app
        .status
        .as_ref()
        .is_some_and(|status| condition::is_ready(&status.conditions, app.metadata.generation));
    let at_rest = ready && !seen.upgrade_queued && seen.watched_for >= settings.placement.pod_failure_timeout;
    Ok(Action::requeue(if at_rest {
        settings.app.app_status_interval
    } else {
        settings.placement.app_retry_interval
    }))
}

fn retry(app: Arc<StreamApp>, error: &Error, apps: Arc<Apps>) -> Action {
    tracing::warn!(namespace = app.metadata.namespace, app = app.metadata.name, %error, "a reconcile failed");
    Action::requeue(apps.context.settings.placement.app_retry_interval)
}
