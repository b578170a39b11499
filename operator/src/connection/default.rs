//! Applies the connection `default`, which Helm cannot install together with its CRD.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::Context as _;
use kube::{Api, Resource, api::Patch};
use serde_json::{Value, json};
use weir_crds::connection::{DEFAULT, KafkaConnection, KafkaConnectionSpec};

use crate::{api_server::apply_params, context::Context};

const FIRST_RETRY: Duration = Duration::from_millis(250);

/// The spec as it is written, without defaults, so that fields set by hand stay their author's.
pub fn read(path: &Path) -> anyhow::Result<Value> {
    let parse = || -> anyhow::Result<Value> {
        let spec: Value = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
        serde_path_to_error::deserialize::<_, KafkaConnectionSpec>(&spec)?;
        Ok(spec)
    };
    parse().with_context(|| {
        format!("--default-connection {} must hold a KafkaConnection's spec", path.display())
    })
}

pub async fn apply(context: Arc<Context>, spec: Value) {
    let object = json!({
        "apiVersion": KafkaConnection::api_version(&()),
        "kind": KafkaConnection::kind(&()),
        "metadata": {"name": DEFAULT, "labels": context.scope.labels()},
        "spec": spec,
    });
    let api = Api::<KafkaConnection>::all(context.client.clone());
    let mut pause = FIRST_RETRY;
    while let Err(error) = api.patch(DEFAULT, &apply_params(), &Patch::Apply(&object)).await {
        tracing::error!(%error, "the default KafkaConnection was not applied");
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(context.settings.connection_interval);
    }
}
