//! What the controllers' requests to the API server have in common.

use std::time::Duration;

use anyhow::Context as _;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::scope::Watchable;

/// The field manager of server-side applies, and the reporter of events.
pub const MANAGER: &str = "weir-operator";

const API_TIMEOUT: Duration = Duration::from_secs(10);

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

/// A patch that cannot land on a later resource of the same name.
pub fn patch_of(
    resource: &impl ResourceExt,
    operations: impl IntoIterator<Item = Value>,
) -> serde_json::Result<Patch<()>> {
    let same_resource = json!({"op": "test", "path": "/metadata/uid", "value": resource.uid()});
    serde_json::from_value([same_resource].into_iter().chain(operations).collect()).map(Patch::Json)
}

/// The client would retry an unavailable server for minutes, and the thread's other work would wait.
pub async fn in_time<T>(request: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(API_TIMEOUT, request).await.context("the API server does not answer")?
}
