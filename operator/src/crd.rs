//! Checks the `ManagedTopic` CRD that the API server has, with no cache in between.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use kube::{Api, Client, CustomResourceExt};
use weir_crds::connection::KafkaConnection;
use weir_crds::topic::ManagedTopic;

pub struct Definition {
    pub being_deleted: bool,
    /// A field that this operator knows and the API server would drop.
    pub lacks: Option<String>,
}

pub async fn check(client: &Client) -> anyhow::Result<Definition> {
    compare(client, ManagedTopic::crd_name(), &ManagedTopic::crd()).await
}

/// An old `KafkaConnection` CRD would drop `keep` or `paused` without a word.
pub async fn check_connection(client: &Client) -> anyhow::Result<Definition> {
    compare(client, KafkaConnection::crd_name(), &KafkaConnection::crd()).await
}

async fn compare(client: &Client, name: &str, ours: &CustomResourceDefinition) -> anyhow::Result<Definition> {
    let served = Api::<CustomResourceDefinition>::all(client.clone()).get(name).await?;
    let lacks = ours.spec.versions.iter().find_map(|version| {
        let theirs = served.spec.versions.iter().find(|served| served.name == version.name);
        let theirs = theirs.and_then(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
        missing_field(version.schema.as_ref()?.open_api_v3_schema.as_ref()?, theirs)
    });
    Ok(Definition {
        being_deleted: served.metadata.deletion_timestamp.is_some(),
        lacks: lacks.map(|path| format!("{name} lacks {path}")),
    })
}

fn missing_field(ours: &JSONSchemaProps, theirs: Option<&JSONSchemaProps>) -> Option<String> {
    ours.properties.iter().flatten().find_map(|(name, field)| {
        match theirs.and_then(|theirs| theirs.properties.as_ref()?.get(name)) {
            None => Some(name.clone()),
            served => missing_field(field, served).map(|path| format!("{name}.{path}")),
        }
    })
}
