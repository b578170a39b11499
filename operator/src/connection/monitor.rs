//! Checks one connection, at every change of its spec and at an interval.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use weir_crds::{
    Reason,
    condition::{self, READY},
    connection::{KafkaConnection, KafkaConnectionSpec, KafkaConnectionStatus},
};
use weir_deploy::NotReady;
use weir_kafka::{Admin, ClientSettings, ErrorKind, KafkaError};

use super::status::{self, Gauges, Seen};
use crate::{
    connection_registry::{Connection, credentials},
    context::Context,
};

/// A connection that is down is checked this many times as often.
const HURRY: u32 = 5;

static EPOCHS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone)]
struct Client {
    settings: ClientSettings,
    /// `spec.clusterId` when the client was made. What it knew of a replaced cluster is of no use.
    declared_id: Option<String>,
    admin: Admin,
    epoch: u64,
}

pub struct Monitor {
    context: Arc<Context>,
    gauges: Gauges,
    client: Option<Client>,
    /// What the API server last confirmed. The watch may lag behind it.
    status: KafkaConnectionStatus,
    /// The first error of an outage. Later ones differ only in timings, and would rewrite every status.
    outage: Option<NotReady>,
}

impl Monitor {
    pub fn new(context: Arc<Context>, gauges: Gauges, object: &KafkaConnection) -> Self {
        Self {
            context,
            gauges,
            client: None,
            status: object.status.clone().unwrap_or_default(),
            outage: None,
        }
    }

    pub async fn run(mut self, mut objects: watch::Receiver<Arc<KafkaConnection>>) {
        let context = self.context.clone();
        let interval = context.settings.connection_interval;
        loop {
            let object = objects.borrow_and_update().clone();
            let round = async {
                let outcome = context.metrics.measure("connection", self.check(&object)).await;
                let pause = if outcome.is_ok() { interval } else { interval / HURRY };
                context.connections.publish(&object, outcome);
                sleep(pause).await;
            };
            // A corrected spec does not wait for a check of the old one to time out.
            tokio::select! {
                biased;
                changed = objects.changed() => if changed.is_err() { return },
                () = round => {}
            }
        }
    }

    async fn check(&mut self, object: &Arc<KafkaConnection>) -> Result<Connection, NotReady> {
        let (client, seen) = match self.connect(&object.spec).await {
            Ok(client) => (Ok(client.clone()), self.look(client.admin).await),
            Err(problem) => (Err(problem.clone()), Err(problem)),
        };
        let (status, verdict) = status::decide(object, &self.status, seen, Timestamp::now());
        if let Err(problem) = &verdict {
            // Writers stop now, and not once the API server has answered.
            self.context.connections.publish(object, Err(problem.clone()));
        }
        self.gauges.set(&object.name_any(), &status);
        if let Err(error) = self.record(object, status).await {
            tracing::warn!(connection = object.name_any(), %error, "the status was not written");
        }
        let (Seen { cluster, brokers, .. }, client) = (verdict?, client?);
        // Nothing is written to a cluster before its id is on record, or a restart could accept another.
        if object.spec.cluster_id.is_none() && self.status.cluster_id.as_ref() != Some(&cluster.id) {
            let message = "status.clusterId could not be written; check the operator's RBAC and that the CRDs are current";
            return Err(NotReady::new(Reason::ClusterIdNotRecorded, message));
        }
        Ok(Connection {
            name: object.name_any(),
            object: object.clone(),
            settings: client.settings,
            admin: client.admin.bound_to(&cluster.id),
            cluster,
            brokers,
            epoch: client.epoch,
        })
    }

    /// Reads the Secrets again, and makes a new client if anything has changed. That is all of rotation.
    async fn connect(&mut self, spec: &KafkaConnectionSpec) -> Result<Client, NotReady> {
        let secrets = Api::namespaced(self.context.client.clone(), &self.context.settings.namespace);
        let secrets = credentials::read_secrets(&secrets, spec).await;
        let settings =
            match (secrets.and_then(|secrets| credentials::for_operator(spec, &secrets)), &self.client) {
                (Ok(settings), _) => settings,
                (Err(problem), Some(client)) if problem.reason == Reason::SecretUnreadable => {
                    tracing::warn!(%problem, "going on with the last credentials");
                    client.settings.clone()
                }
                (Err(problem), _) => {
                    self.client = None;
                    return Err(problem);
                }
            };
        if let Some(client) = &self.client
            && client.settings == settings
            && client.declared_id == spec.cluster_id
        {
            return Ok(client.clone());
        }
        (self.client, self.outage) = (None, None);
        let for_admin = settings.clone();
        let admin = blocking(move || Admin::new(&for_admin))
            .await
            .map_err(|error| credentials::invalid(error.to_string()))?;
        let client = Client {
            settings,
            declared_id: spec.cluster_id.clone(),
            admin: admin.with_timeout(self.context.settings.kafka_timeout),
            epoch: EPOCHS.fetch_add(1, Ordering::Relaxed),
        };
        Ok(self.client.insert(client).clone())
    }

    async fn look(&mut self, admin: Admin) -> Result<Seen, NotReady> {
        let seen = blocking(move || Seen::ask(&admin)).await.map_err(NotReady::from);
        self.outage = seen.as_ref().err().map(|problem| {
            self.outage
                .take()
                .filter(|first| first.reason == problem.reason)
                .unwrap_or_else(|| problem.clone())
        });
        self.outage.clone().map_or(seen, Err)
    }

    /// Writes only a change, and never the reaper's part.
    async fn record(&mut self, object: &KafkaConnection, status: KafkaConnectionStatus) -> kube::Result<()> {
        if status == self.status {
            return Ok(());
        }
        let patch = json!({
            "metadata": {"uid": object.uid()},
            "status": KafkaConnectionStatus { reaper: None, ..status },
        });
        let api = Api::<KafkaConnection>::all(self.context.client.clone());
        let written =
            api.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        let before = std::mem::replace(&mut self.status, written.status.unwrap_or_default());
        if let Some(ready) = condition::find(&self.status.conditions, READY)
            && condition::find(&before.conditions, READY).is_none_or(|old| old.reason != ready.reason)
        {
            match ready.status.as_str() {
                "True" => self.context.events.normal(object, condition::reason(ready), &ready.message),
                _ => self.context.events.warning(object, condition::reason(ready), &ready.message),
            }
        }
        Ok(())
    }
}

async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> weir_kafka::Result<T> + Send + 'static,
) -> weir_kafka::Result<T> {
    spawn_blocking(call)
        .await
        .unwrap_or_else(|error| Err(KafkaError::new(ErrorKind::Other, error.to_string())))
}
