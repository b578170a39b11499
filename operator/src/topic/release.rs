//! Tells the ledger that resources are being deleted, so that their finalizers can go.

use std::collections::HashMap;
use std::time::Instant;

use kube::ResourceExt;
use weir_crds::DeletionPolicy;
use weir_crds::Reason;
use weir_crds::topic::{ManagedTopic, SKIP_RELEASE_ANNOTATION};

use super::item::{Finding, Item};
use super::problem::Problem;
use super::{ownership, shape};
use crate::connection_registry::Connection;
use crate::crd;
use crate::ledger::{ClaimState, Record};
use crate::topic_context::{ReaperSignal, TopicContext};

pub fn is_skipped(resource: &ManagedTopic) -> bool {
    resource.annotations().get(SKIP_RELEASE_ANNOTATION).is_some_and(|value| value == "true")
}

pub fn release(shared: &TopicContext, connection: Result<&Connection, Problem>, items: &mut [Item]) {
    if items.is_empty() {
        return;
    }
    let Err(cause) = connection.and_then(|connection| record(shared, connection, items)) else {
        let _ = shared.to_reaper.send(ReaperSignal::Look);
        return;
    };
    let timeout = shared.settings().release_timeout;
    for item in items {
        let blocked_for = item.memory.release_blocked_since.get_or_insert_with(Instant::now).elapsed();
        if is_skipped(&item.resource) || blocked_for >= timeout {
            let name = item.resource.topic_name();
            let message = format!(
                "topic {name} was left behind, and is abandoned once the reaper reaches Kafka: {cause}"
            );
            item.warn(Reason::TopicLeftBehind, message);
            item.settle(Finding::Released);
        } else {
            let timeout = weir_crds::Duration::from_millis(timeout.as_millis() as u64);
            let message = format!(
                "the release cannot be recorded: {cause}. The resource goes after {timeout}, or at once with the \
                 annotation {SKIP_RELEASE_ANNOTATION}=true"
            );
            item.settle(Finding::Unknown(Problem::new(Reason::ReleaseBlocked, message)));
        }
    }
}

fn record(shared: &TopicContext, connection: &Connection, items: &mut [Item]) -> Result<(), Problem> {
    // Removing the CRD deletes every resource. That is an uninstall, and no order to delete topics.
    let definition = shared.ask(crd::check(&shared.context.client));
    let definition = definition
        .map_err(|error| Problem::new(Reason::ReleaseBlocked, format!("reading the CRD: {error}")))?;
    let leaving: HashMap<_, _> =
        items.iter().filter_map(|item| Some((item.resource.uid()?, item.resource.clone()))).collect();
    let mut states = HashMap::new();
    shared.ledger.record(connection, |ledger| {
        // A wipe that still waits ends here, and the policy decides.
        let claims = ledger.own_claims().map(|claim| &claim.record);
        let live = claims.filter(|claim| claim.state == ClaimState::Claimed || claim.when_unused);
        let released = live.filter_map(|claim| {
            let resource = leaving.get(&claim.owner.uid)?;
            let (rules, namespace) = (&connection.object.spec, &claim.owner.namespace);
            let allowed = shape::check_name(rules, namespace, &claim.topic).is_ok()
                && !shape::is_reserved(rules, namespace, &claim.topic);
            let claim = ownership::release(resource, claim, allowed && !definition.being_deleted);
            states.insert(claim.owner.uid.clone(), claim.state);
            Some(Record::Claim(claim))
        });
        released.collect()
    })?;

    let grace = connection.object.spec.reaper.grace;
    for item in items {
        let resource = item.resource.clone();
        let name = resource.topic_name();
        match resource.uid().and_then(|uid| states.get(&uid)) {
            Some(ClaimState::Released) => {
                item.note(
                    Reason::Released,
                    format!(
                        "topic {name} is deleted after {grace} unused; apply the resource again to keep it"
                    ),
                );
            }
            Some(_) if resource.spec.deletion_policy == DeletionPolicy::Delete => {
                item.warn(Reason::Retained, format!("topic {name} stays, since Weir has no sure right to delete it; see the reaper's orphans"));
            }
            _ => {}
        }
        item.settle(Finding::Released);
    }
    Ok(())
}
