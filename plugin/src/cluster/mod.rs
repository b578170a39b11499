//! The API server, and through it the pods.

mod flags;
mod forward;
mod operator;

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::{NamespaceResourceScope, api::core::v1::Pod};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_crds::{app::StreamApp, connection::KafkaConnection};

pub use self::{
    flags::Flags,
    forward::{Answer, get},
    operator::{KafkaTopic, Offsets, Operator},
};

pub const APP_LABEL: &str = "weir.dev/app";
pub const SHARD_LABEL: &str = "weir.dev/shard";
pub const ENGINE_PORT: u16 = 8080;
/// How often a command that waits looks again.
pub const POLL: Duration = Duration::from_millis(500);

pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub flags: Flags,
    server: String,
}

/// The API server's own refusal.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    message: String,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refused {}

pub fn is_refusal(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == code)
}

impl Cluster {
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// For reading a resource whose spec may have fields that this release does not know.
    pub fn untyped(&self, resource: &ApiResource, namespaced: bool) -> Api<DynamicObject> {
        if namespaced {
            Api::namespaced_with(self.client.clone(), &self.namespace, resource)
        } else {
            Api::all_with(self.client.clone(), resource)
        }
    }

    /// Waits for a request, and puts its error in words that fit a terminal.
    pub async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let late = || anyhow!("{} does not answer within --request-timeout", self.server);
        let answer = tokio::time::timeout(self.flags.request_timeout, request).await.map_err(|_| late())?;
        answer.map_err(|error| match error {
            kube::Error::Api(status) => {
                let names_no_object = status.details.as_ref().is_none_or(|details| details.name.is_empty());
                let message = match status.code {
                    404 if names_no_object => {
                        "the cluster has no such kind of resource; install its CRDs".to_owned()
                    }
                    401 => "the API server does not accept your login".to_owned(),
                    _ => status.message,
                };
                Refused { code: status.code, message }.into()
            }
            kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)) => {
                let hint = if code == 403 { "; you need get and create on pods/portforward" } else { "" };
                Refused { code: code.as_u16(), message: format!("the port-forward got {code}{hint}") }.into()
            }
            kube::Error::SerdeError(error) => newer_release(&error),
            other => anyhow!("asking {}: {}", self.server, anyhow::Error::from(other).root_cause()),
        })
    }

    pub async fn list<K: Clone + Debug + DeserializeOwned>(
        &self,
        api: &Api<K>,
        labels: &str,
    ) -> Result<Vec<K>> {
        Ok(self.ask(api.list(&ListParams::default().labels(labels))).await?.items)
    }

    pub async fn app(&self, name: &str) -> Result<StreamApp> {
        self.ask(self.api().get(name)).await.with_context(|| format!("in namespace {}", self.namespace))
    }

    pub async fn connection(&self, name: &str) -> Result<KafkaConnection> {
        self.ask(Api::all(self.client.clone()).get(name)).await
    }

    /// By ordinal.
    pub async fn pods_of(&self, app: &str) -> Result<Vec<Pod>> {
        let mut pods = self.list(&self.api::<Pod>(), &format!("{APP_LABEL}={app}")).await?;
        pods.sort_by_key(|pod| (pod.name_any().len(), pod.name_any()));
        Ok(pods)
    }

    /// Sets fields, by JSON pointer, unless the spec is no longer the one that the user was shown.
    pub async fn edit<K>(&self, api: &Api<K>, seen: &K, fields: &[(&str, Value)]) -> Result<K>
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let (name, version) = (seen.name_any(), |object: &K| (object.uid(), object.meta().generation));
        let (uid, generation) = version(seen);
        let mut steps = vec![
            json!({"op": "test", "path": "/metadata/uid", "value": uid}),
            json!({"op": "test", "path": "/metadata/generation", "value": generation}),
        ];
        steps.extend(fields.iter().map(|(path, value)| json!({"op": "add", "path": path, "value": value})));
        let patch = Patch::Json::<()>(serde_json::from_value(steps.into())?);
        let params = PatchParams { field_manager: Some("kubectl-weir".to_owned()), ..Default::default() };
        let edited = self.ask(api.patch(&name, &params, &patch)).await;
        if edited.as_ref().is_err_and(|error| is_refusal(error, 422))
            && version(&self.ask(api.get(&name)).await?) != version(seen)
        {
            bail!("{name} was edited meanwhile, so nothing was changed; run the command again");
        }
        edited
    }
}

fn newer_release(error: &serde_json::Error) -> anyhow::Error {
    anyhow!("the answer cannot be read ({error}); use the plugin of the operator's release")
}
