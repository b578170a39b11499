//! What the `ManagedTopic`s of a manifest would do to the records that Kafka now holds.

use anyhow::{Context, Result, anyhow};
use kube::{Api, ResourceExt};
use weir_crds::{
    DeletionPolicy,
    topic::{ManagedTopic, declared_config},
};

use super::{
    change::{Action, Change, Fate, change},
    drops,
};
use crate::{
    args,
    cluster::{Cluster, Operator},
    manifests::{File, applier},
};

pub fn read(file: &File) -> Result<Vec<ManagedTopic>> {
    let parse = |topic| serde_json::from_value(topic).context("a ManagedTopic in the manifest");
    file.objects("ManagedTopic")?.into_iter().map(parse).collect()
}

pub async fn losses(cluster: &Cluster, topics: &[ManagedTopic]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for topic in topics {
        let loss = loss(cluster, topic).await;
        changes.extend(loss.with_context(|| format!("ManagedTopic {}", topic.name_any()))?);
    }
    Ok(changes)
}

async fn loss(cluster: &Cluster, written: &ManagedTopic) -> Result<Option<Change>> {
    let namespace = args::resource_name(&written.namespace().unwrap_or(cluster.namespace.clone()))?;
    let api = Api::<ManagedTopic>::namespaced(cluster.client.clone(), &namespace);
    let live = cluster.ask(api.get_opt(&args::resource_name(&written.name_any())?)).await?;
    let (name, spec) = (args::topic_name(written.topic_name())?, &written.spec);
    if let Some(live) = live.as_ref().filter(|live| live.owned().is_some()) {
        let is_patched = applier(live, &["spec", "deletionPolicy"]).is_none();
        let deletes = |policy| policy == DeletionPolicy::Delete;
        if spec.incarnation.unwrap_or(0) > live.spec.incarnation.unwrap_or(0)
            && (deletes(spec.deletion_policy) || (is_patched && deletes(live.spec.deletion_policy)))
        {
            let effect = "is deleted once it is unused, and made anew";
            return Ok(Some(change(Action::Clear, "topic", name, effect).with(Fate::Deleted)));
        }
    }
    let operator = Operator::of(cluster, live.as_ref().unwrap_or(written)).await?;
    let found = operator.topics(&args::resource_name(&spec.connection)?, std::slice::from_ref(&name)).await?;
    let Some(found) = found.into_iter().next() else { return Ok(None) };
    if let Some(error) = found.error {
        return Err(anyhow!(error));
    }
    let before = live.and_then(|live| declared_config(&live.spec).ok()).unwrap_or_default();
    let after = declared_config(spec).map_err(|message| anyhow!(message))?;
    Ok(drops::line(&name, &found.keeping, &before, &after))
}
