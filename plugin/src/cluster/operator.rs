//! Finds the leading operator by its Lease, and reads its lists.

use std::{collections::BTreeMap, net::SocketAddr};

use anyhow::{Context, Result, anyhow, ensure};
use http::StatusCode;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde::{Deserialize, de::DeserializeOwned};
use weir_crds::{app::StreamApp, reaper::Orphan};
use weir_plan::{TopicId, control::Deployment};

use super::{Cluster, SHARD_LABEL, forward::Answer, is_refusal};

const LEASE: &str = "weir-operator";
const USUAL_NAMESPACE: &str = "weir-system";
const USUAL_PORT: u16 = 8081;
/// Keeps a request's line short.
const NAMES_PER_REQUEST: usize = 100;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KafkaTopic {
    pub name: String,
    pub id: Option<TopicId>,
    pub partitions: Option<u32>,
    pub replication_factor: Option<u32>,
    pub config: BTreeMap<String, String>,
    /// The retention and cleanup policy in force, be they the topic's or the broker's.
    pub keeping: BTreeMap<String, String>,
    /// Why the rest may be missing.
    pub error: Option<String>,
}

/// Of one partition.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Offsets {
    pub start: i64,
    pub end: i64,
    pub committed: Option<i64>,
    /// The first at or after each time that was asked for.
    pub times: BTreeMap<i64, i64>,
}

#[derive(Debug, Deserialize)]
pub struct DeclaredTopic {
    pub namespace: String,
    pub name: String,
    pub connection: String,
    pub topic: String,
}

pub struct Operator<'a> {
    cluster: &'a Cluster,
    /// One for each installation that serves the shard. Empty with `--operator-address`.
    leases: Vec<Lease>,
}

impl<'a> Operator<'a> {
    /// The one that handles `object`.
    pub async fn of(cluster: &'a Cluster, object: &impl ResourceExt) -> Result<Self> {
        if cluster.flags.operator_address.is_some() {
            return Ok(Self { cluster, leases: Vec::new() });
        }
        let name =
            object.labels().get(SHARD_LABEL).map_or(LEASE.to_owned(), |shard| format!("{LEASE}-{shard}"));
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let within = async |namespace: &str| {
            let lease = cluster.ask(Api::namespaced(cluster.client.clone(), namespace).get_opt(&name)).await;
            lease.map(Vec::from_iter).context("finding the operator; --operator-namespace says where it is")
        };
        let leases = match &cluster.flags.operator_namespace {
            Some(namespace) => within(namespace).await?,
            None => match cluster.ask(Api::all(cluster.client.clone()).list(&by_name)).await {
                Err(error) if is_refusal(&error, 403) => within(USUAL_NAMESPACE).await?,
                found => found?.items,
            },
        };
        ensure!(
            !leases.is_empty(),
            "no operator was found: there is no Lease {name}; see --operator-namespace"
        );
        Ok(Self { cluster, leases })
    }

    /// The unnamed topology's comes first. There is none for a topology that has never been deployed.
    pub async fn deployments(&self, app: &StreamApp) -> Result<Vec<Deployment>> {
        let path = format!("/v1/plans/{}/{}", app.namespace().unwrap_or_default(), app.name_any());
        let deployments: Vec<Deployment> = self.get(&path).await?;
        let has_run = app.status.as_ref().is_some_and(|status| status.peak_replicas > 0);
        ensure!(
            !has_run
                || deployments
                    .iter()
                    .any(|deployment| deployment.plan.application_id == app.application_id()),
            "the operator has not read the app's plan from Kafka; see kubectl weir status {}",
            app.name_any()
        );
        Ok(deployments)
    }

    pub async fn orphans(&self, connection: &str) -> Result<Vec<Orphan>> {
        let mut lists: BTreeMap<String, Vec<Orphan>> = self.get("/v1/orphans").await?;
        lists.remove(connection).with_context(|| format!("the operator has not scanned {connection} yet"))
    }

    pub async fn declared_topics(&self) -> Result<Vec<DeclaredTopic>> {
        self.get("/v1/topics").await
    }

    pub async fn all_topics(&self, connection: &str) -> Result<Vec<KafkaTopic>> {
        self.get(&format!("/v1/connections/{connection}/topics")).await
    }

    /// Those among `names` that exist.
    pub async fn topics(&self, connection: &str, names: &[String]) -> Result<Vec<KafkaTopic>> {
        let mut topics = Vec::new();
        for names in names.chunks(NAMES_PER_REQUEST) {
            let path = format!("/v1/connections/{connection}/topics?names={}", names.join(","));
            topics.extend(self.get::<Vec<_>>(&path).await?);
        }
        Ok(topics)
    }

    /// Of those among `names` that exist, by partition. `times` are in epoch ms.
    pub async fn offsets(
        &self,
        connection: &str,
        group: &str,
        names: &[String],
        times: &[i64],
    ) -> Result<BTreeMap<String, Vec<Offsets>>> {
        let (mut topics, times) =
            (BTreeMap::new(), times.iter().map(i64::to_string).collect::<Vec<_>>().join(","));
        for names in names.chunks(NAMES_PER_REQUEST) {
            let query = format!("group={group}&times={times}&names={}", names.join(","));
            topics.append(&mut self.get(&format!("/v1/connections/{connection}/offsets?{query}")).await?);
        }
        Ok(topics)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        if let Some(address) = &self.cluster.flags.operator_address {
            let answer = self.cluster.fetch_directly(address, path).await;
            return answer
                .and_then(|answer| answer.json())
                .with_context(|| format!("the operator at {address}"));
        }
        // Installations may share a shard and watch different namespaces, and an uninstall leaves its Lease.
        let mut failures = Vec::new();
        for lease in &self.leases {
            let who = format!("the operator in {}", lease.namespace().unwrap_or_default());
            match self.ask_holder(lease, path).await {
                Ok(answer) if answer.status != StatusCode::NOT_FOUND => return answer.json().context(who),
                other => {
                    let failure = other.and_then(|answer| answer.json::<()>()).err();
                    failures.extend(failure.map(|error| format!("{who}: {error:#}")));
                }
            }
        }
        Err(anyhow!(failures.join("; ")))
    }

    async fn ask_holder(&self, lease: &Lease, path: &str) -> Result<Answer> {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
        let holder = holder.filter(|holder| !holder.is_empty()).context("no replica leads")?;
        let pods = Api::namespaced(self.cluster.client.clone(), &lease.namespace().unwrap_or_default());
        let pod = self.cluster.ask(pods.get_opt(holder)).await?.with_context(|| {
            format!("its leader {holder} is no pod; if it runs outside the cluster, pass --operator-address")
        })?;
        self.cluster.fetch(&pod, inspect_port(&pod), path).await
    }
}

fn inspect_port(pod: &Pod) -> u16 {
    let containers = || pod.spec.iter().flat_map(|spec| &spec.containers);
    let args = containers().flat_map(|container| container.args.iter().flatten());
    let mut words = args.flat_map(|arg| arg.splitn(2, '=')).skip_while(|word| *word != "--inspect-listen");
    let mut variables = containers().flat_map(|container| container.env.iter().flatten());
    let variable = variables.find(|variable| variable.name == "WEIR_INSPECT_LISTEN");
    let address = words.nth(1).or(variable.and_then(|variable| variable.value.as_deref()));
    address
        .and_then(|address| address.parse::<SocketAddr>().ok())
        .map_or(USUAL_PORT, |address| address.port())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    #[rstest]
    #[case(json!({"args": ["--listen=0.0.0.0:1"]}), 8081)]
    #[case(json!({"args": ["--inspect-listen=127.0.0.1:9"]}), 9)]
    #[case(json!({"args": ["--inspect-listen", "[::1]:9"]}), 9)]
    #[case(json!({"env": [{"name": "WEIR_INSPECT_LISTEN", "value": "127.0.0.1:9"}]}), 9)]
    fn the_port_is_the_one_that_the_operator_was_given(#[case] container: Value, #[case] port: u16) {
        let pod = serde_json::from_value(json!({"spec": {"containers": [container]}})).unwrap();
        assert_eq!(inspect_port(&pod), port);
    }
}
