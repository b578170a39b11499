//! Writes what a pass found to Kubernetes: finalizer, status and events, each only if it has changed.

use jiff::Timestamp;
use kube::api::PatchParams;
use kube::{Api, ResourceExt};
use serde_json::json;
use weir_crds::DeletionPolicy;
use weir_crds::Reason;
use weir_crds::condition::{self, READY};
use weir_crds::topic::{FINALIZER, ManagedTopic, ManagedTopicStatus, RETENTION_EFFECTIVE};

use super::item::{Finding, Item};
use super::status;
use crate::api_server::{MANAGER, patch_of};
use crate::context::Context;

/// Returns the status if it wrote one.
pub async fn publish(context: &Context, item: &Item) -> anyhow::Result<Option<ManagedTopicStatus>> {
    let resource = &*item.resource;
    for note in &item.notes {
        match note.warning {
            true => context.events.warning(resource, note.reason.clone(), &note.message),
            false => context.events.normal(resource, note.reason.clone(), &note.message),
        }
    }
    let api =
        Api::<ManagedTopic>::namespaced(context.client.clone(), &resource.namespace().unwrap_or_default());
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..Default::default() };

    // The finalizer changes only once the ledger has the policy, and it is there before Ready is.
    let wanted = match &item.finding {
        Finding::Owned(_) => Some(resource.spec.deletion_policy == DeletionPolicy::Delete),
        Finding::Released => Some(false),
        Finding::Unknown(_) | Finding::NotOwned(_) => None,
    };
    let mut finalizers: Vec<_> =
        resource.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER).collect();
    let present = finalizers.len() < resource.finalizers().len();
    if wanted == Some(!present) {
        finalizers.extend((!present).then_some(FINALIZER));
        let unchanged =
            json!({"op": "test", "path": "/metadata/finalizers", "value": resource.metadata.finalizers});
        let set = json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers});
        api.patch_metadata(&resource.name_any(), &params, &patch_of(resource, [unchanged, set])?).await?;
    }

    let status = status::status(resource, &item.finding, Timestamp::now());
    if matches!(item.finding, Finding::Released) || resource.status.as_ref() == Some(&status) {
        return Ok(None);
    }
    let set = json!({"op": "add", "path": "/status", "value": status});
    api.patch_status(&resource.name_any(), &params, &patch_of(resource, [set])?).await?;
    announce(context, item, &status);
    Ok(Some(status))
}

fn announce(context: &Context, item: &Item, status: &ManagedTopicStatus) {
    let (resource, events) = (&*item.resource, &context.events);
    let old = resource.status.clone().unwrap_or_default();
    if let Some(id) = status.topic_id.as_ref().filter(|_| status.topic_id != old.topic_id) {
        let topic = format!("topic {} with id {id}", resource.topic_name());
        let lost = old.topic_id.as_ref().filter(|_| status.incarnation == old.incarnation);
        match (item.attempts.created, lost) {
            (true, Some(lost)) => events.warning(
                resource,
                Reason::Recreated,
                format!("id {lost} was gone; created an empty {topic}"),
            ),
            (true, None) => events.normal(resource, Reason::Created, format!("created {topic}")),
            (false, _) => events.normal(resource, Reason::Claimed, format!("took over {topic}")),
        }
    }
    let in_progress = item.problem().is_some_and(|problem| problem.is_progress());
    // An app's internal topics have Kafka Streams' settings, and the user is not warned about those.
    let warnings =
        [(!in_progress).then_some(READY), (!resource.spec.create_once).then_some(RETENTION_EFFECTIVE)];
    for kind in warnings.into_iter().flatten() {
        let failing =
            condition::find(&status.conditions, kind).filter(|condition| condition.status == "False");
        let before = condition::find(&old.conditions, kind).map(|condition| &condition.reason);
        if let Some(failing) = failing.filter(|failing| Some(&failing.reason) != before) {
            events.warning(resource, condition::reason(failing), &failing.message);
        }
    }
}
