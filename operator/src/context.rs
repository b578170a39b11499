//! What every controller shares.

use std::sync::Arc;

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};

use crate::{
    connection_registry::Connections, events::Events, inspect::Inspect, internal_topics::InternalTopics,
    metrics::Metrics, scope::Scope, settings::Settings,
};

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
