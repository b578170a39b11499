//! What every controller shares.

use std::sync::Arc;

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PatchParams, Preconditions},
};

use crate::{
    connection::Connections,
    events::Events,
    http::Inspect,
    metrics::Metrics,
    scope::{Scope, Watchable},
    settings::Settings,
    topic::InternalTopics,
};

/// The field manager of server-side applies, and the reporter of events.
pub const MANAGER: &str = "weir-operator";

pub fn apply_params() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// Only the object that was seen, never a successor of the same name. Says whether it did.
pub async fn delete_seen<K: Watchable>(
    api: &Api<K>,
    name: &str,
    uid: Option<String>,
    params: DeleteParams,
) -> kube::Result<bool> {
    let params = params.preconditions(Preconditions { uid, resource_version: None });
    match api.delete(name, &params).await {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => Ok(false),
        Err(error) => Err(error),
    }
}

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    /// Owners in the ledger and in control topics belong to it.
    pub installation: String,
    /// The UID of `kube-system`, which tells this Kubernetes cluster from a rebuilt or cloned one.
    pub cluster_uid: String,
    pub scope: Scope,
    pub connections: Connections,
    pub events: Events,
    pub metrics: Metrics,
    pub inspect: Inspect,
    pub internal_topics: Arc<InternalTopics>,
}

impl Context {
    pub async fn new(client: Client, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let kube_system = Api::<Namespace>::all(client.clone()).get_metadata("kube-system").await;
        let kube_system =
            kube_system.context("reading the namespace kube-system, whose UID names this cluster")?;
        let cluster_uid = kube_system.uid().context("the namespace kube-system has no UID")?;
        let installation = settings.installation.clone().filter(|name| !name.is_empty());
        Ok(Arc::new(Self {
            installation: installation.unwrap_or_else(|| cluster_uid.clone()),
            cluster_uid,
            scope: Scope::new(client.clone(), &settings),
            connections: Connections::default(),
            events: Events::new(client.clone(), settings.pod_name.clone()),
            metrics: Metrics::new()?,
            inspect: Inspect::default(),
            internal_topics: Arc::default(),
            client,
            settings,
        }))
    }
}
