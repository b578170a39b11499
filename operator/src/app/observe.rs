//! Everything that a reconcile decides on. It comes from caches, so a converged app costs no request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::PersistentVolumeClaim},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, CustomResourceExt, ResourceExt,
    runtime::reflector::{ObjectRef, Store},
};
use weir_crds::{DeletionPolicy, Reason, app::StreamApp, topic::ManagedTopic};
use weir_deploy::NotReady;
use weir_kafka::ConnectionsFile;
use weir_plan::Ordinal;

use super::{
    Apps, leftovers, objects,
    pods::{self, PodSeen},
    template::{APP_LABEL, Engine, SECRETS_DIR, STATE_VOLUME},
};
use crate::{placement::PlacementStatus, scope::Watchable};

pub struct Seen {
    pub app: Arc<StreamApp>,
    pub now: Timestamp,
    pub placement: Arc<PlacementStatus>,
    /// How long this leader has looked after the app.
    pub watched_for: Duration,
    pub engine: Result<Engine, NotReady>,
    /// The operator has a newer image, and other apps are getting it first.
    pub upgrade_queued: bool,
    /// The app's own policy, unless its deletion is not really meant.
    pub policy: DeletionPolicy,
    /// It was deleted with `--cascade=orphan`, which asks to leave its pods running.
    pub orphans: bool,
    /// Why nothing of a lost node is given up now. Absent if the app has nothing on one.
    pub outage: Option<NotReady>,
    pub set: Option<Arc<StatefulSet>>,
    pub pods: BTreeMap<Ordinal, PodSeen>,
    pub claims: BTreeMap<Ordinal, Arc<PersistentVolumeClaim>>,
    pub topics: BTreeMap<String, Arc<ManagedTopic>>,
}

impl Seen {
    pub fn is_deleted(&self) -> bool {
        self.app.metadata.deletion_timestamp.is_some()
    }

    /// The driver has looked at this very spec.
    pub fn placement_is_current(&self) -> bool {
        self.placement.generation == self.app.metadata.generation
    }

    pub fn replicas(&self) -> u32 {
        if self.app.spec.suspend || self.is_deleted() { 0 } else { self.app.spec.replicas }
    }
}

pub fn of_app<K: Watchable>(store: &Store<K>, app: &StreamApp) -> Vec<Arc<K>> {
    store.state_filter(|object| {
        object.meta().namespace == app.metadata.namespace
            && object.labels().get(APP_LABEL) == app.metadata.name.as_ref()
    })
}

/// The app's objects that are named `<prefix>-<ordinal>`.
pub fn by_ordinal<K: Watchable>(
    store: &Store<K>,
    app: &StreamApp,
    prefix: &str,
) -> BTreeMap<Ordinal, Arc<K>> {
    let numbered = |object: Arc<K>| Some((pods::ordinal(&object.name_any(), prefix)?, object));
    of_app(store, app).into_iter().filter_map(numbered).collect()
}

/// Kubernetes takes its finalizer off once it has freed the dependents, which may be before the operator looks.
fn orphans(app: &StreamApp, set: Option<&StatefulSet>) -> bool {
    let asked = app.finalizers().iter().any(|finalizer| finalizer == "orphan");
    app.metadata.deletion_timestamp.is_some()
        && (asked || set.is_some_and(|set| set.owner_references().is_empty()))
}

impl Apps {
    pub async fn observe(&self, app: Arc<StreamApp>) -> kube::Result<Seen> {
        let (name, now, caches) = (app.name_any(), Timestamp::now(), &self.caches);
        let (placement, watched_for) = self.drivers.placement(&app);
        let set = caches.sets.get(&ObjectRef::new(&name).within(&app.namespace().unwrap_or_default()));
        let orphans = orphans(&app, set.as_deref());
        let policy = if orphans { DeletionPolicy::Retain } else { self.policy(&app).await? };
        let held_image = self.held_image(&app, set.as_deref());
        let for_pods = leftovers::restore(&app, &placement, set.as_deref());
        let pods = by_ordinal(&caches.pods, &app, &name).into_iter();
        let min_ready = self.context.settings.app.min_ready;
        let mut pods: BTreeMap<_, _> =
            pods.map(|(ordinal, pod)| (ordinal, PodSeen::new(&pod, &caches.nodes, min_ready, now))).collect();
        let claims = by_ordinal(&caches.claims, &app, &format!("{STATE_VOLUME}-{name}"));
        self.mark_lost_volumes(&mut pods, &claims, now).await;
        let hit = pods.values().any(|pod| pod.node_lost_for.is_some() || pod.volume_lost);
        Ok(Seen {
            outage: hit.then(|| self.outage()).flatten(),
            upgrade_queued: held_image.is_some(),
            engine: self.engine(&for_pods, &placement, held_image),
            pods,
            claims,
            topics: of_app(&caches.topics, &app).into_iter().map(|topic| (topic.name_any(), topic)).collect(),
            app,
            now,
            placement,
            watched_for,
            policy,
            orphans,
            set,
        })
    }

    /// Deleting the CRD deletes every app, and must not cost any data.
    async fn policy(&self, app: &StreamApp) -> kube::Result<DeletionPolicy> {
        if app.metadata.deletion_timestamp.is_none() || app.spec.deletion_policy == DeletionPolicy::Retain {
            return Ok(app.spec.deletion_policy);
        }
        let crds = Api::<CustomResourceDefinition>::all(self.context.client.clone());
        let uninstalls =
            crds.get_metadata(StreamApp::crd_name()).await?.metadata.deletion_timestamp.is_some();
        Ok(if uninstalls { DeletionPolicy::Retain } else { DeletionPolicy::Delete })
    }

    /// The image that the app keeps for now, if too many others are moving to the operator's.
    /// An app that fails on the new image keeps its turn, so a bad release reaches only a few.
    fn held_image(&self, app: &StreamApp, set: Option<&StatefulSet>) -> Option<String> {
        let settings = &self.context.settings;
        let old = objects::followed_image(set?)
            .filter(|image| *image != settings.sidecar_image && app.spec.sidecar.image.is_none())?;
        let under_way = |set: &StatefulSet| {
            let status = set.status.clone().unwrap_or_default();
            let done = status.updated_replicas.min(status.ready_replicas).unwrap_or(0).unsigned_abs();
            let settled =
                status.observed_generation == set.metadata.generation && done >= objects::replicas(set);
            objects::followed_image(set) == Some(&settings.sidecar_image) && !settled
        };
        let still_old = |key: &ObjectRef<StatefulSet>| {
            let set = self.caches.sets.get(key);
            set.is_some_and(|set| {
                objects::followed_image(&set).is_some_and(|image| image != settings.sidecar_image)
            })
        };
        let (key, mut admitted) = (ObjectRef::from_obj(set?), self.admitted.lock());
        admitted.retain(still_old);
        if admitted.len() + self.caches.sets.state_filter(under_way).len() < settings.app.concurrent_upgrades
        {
            admitted.insert(key.clone());
        }
        (!admitted.contains(&key)).then(|| old.to_owned())
    }

    fn engine(
        &self,
        app: &StreamApp,
        placement: &PlacementStatus,
        held_image: Option<String>,
    ) -> Result<Engine, NotReady> {
        let (settings, mut secrets) = (&self.context.settings, BTreeSet::new());
        let mut connection = |name: &str| {
            let auth = app.spec.credentials.iter().find(|own| own.connection == name).map(|own| &own.auth);
            secrets.extend(auth.into_iter().flat_map(|auth| auth.secret_keys()));
            self.context.connections.pod_settings(name, auth, SECRETS_DIR)
        };
        let own = connection(&app.spec.connection)?;
        let topics = placement.deployment.iter().flat_map(|deployment| &deployment.plan.topics);
        let others = topics.filter_map(|planned| planned.topic.connection.as_ref());
        // The plan of a named topology may be unknown for a moment, which must not replace the pods.
        let named = app.spec.pipelines.iter().filter(|pipeline| pipeline.topology.is_some());
        let declared = named
            .filter_map(|pipeline| pipeline.to.as_ref()?.connection.as_ref())
            .chain(app.spec.queries.connections());
        let others = others.chain(declared.filter(|name| **name != app.spec.connection));
        let others =
            others.map(|name| Ok((name.clone(), connection(name)?))).collect::<Result<_, NotReady>>()?;
        let connections = serde_json::to_string(&ConnectionsFile { own, others });
        Ok(Engine {
            image: app
                .spec
                .sidecar
                .image
                .clone()
                .or(held_image)
                .unwrap_or_else(|| settings.sidecar_image.clone()),
            pull_policy: settings.sidecar_pull_policy.clone(),
            pull_secrets: settings.sidecar_pull_secrets.clone(),
            connections: connections
                .map_err(|error| NotReady::new(Reason::InvalidCredentials, error.to_string()))?,
            secrets,
            log_json: settings.log_json,
        })
    }
}
