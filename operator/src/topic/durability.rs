//! Reviews the copies of a batch's topics, and of the ledger. What it finds never makes anything not `Ready`.

use weir_crds::{Reason, topic::ManagedTopicSpec};
use weir_deploy::durability::{Policy, REPLICAS, Repairer, Replication};
use weir_kafka::Result;

use super::item::{Finding, Item};
use crate::connection_registry::Connection;
use crate::ledger::LEDGER_TOPIC;
use crate::topic_context::TopicContext;

fn repairer<'a>(shared: &TopicContext, connection: &'a Connection) -> Repairer<'a> {
    Repairer::new(&connection.admin, &connection.brokers, shared.settings().concurrent_reassignments)
}

pub fn review(shared: &TopicContext, connection: &Connection, items: &mut [Item]) {
    let mut repairer = repairer(shared, connection);
    for item in items.iter_mut().filter(|item| item.settled) {
        let Finding::Owned(owned) = &mut item.finding else { continue };
        let mut policy =
            Policy::of(&item.resource.spec, connection.object.spec.topic_defaults.replication_factor);
        policy.adopted |= owned.claim.unproven;
        let review = repairer.review(item.resource.topic_name(), &policy, &owned.seen.replication);
        let repaired = owned.review.insert(review).repaired.clone();
        if let Some(repair) = repaired {
            item.note(repair.reason(), repair.message());
        }
    }
}

/// The ledger has no resource of its own, so a fault other than the one `before` is an event on the connection.
pub fn review_ledger(
    shared: &TopicContext,
    connection: &Connection,
    before: Option<&Reason>,
) -> Result<Option<Reason>> {
    if connection.brokers.count() == 1 {
        return Ok(Some(Reason::TooFewBrokers));
    }
    let Some(mut ledger) = Replication::describe(&connection.admin, LEDGER_TOPIC)? else { return Ok(None) };
    // Weir itself gave a thin ledger the minimum of 1.
    ledger.safeguards.min_in_sync_is_chosen = false;
    let policy = Policy::of(&ManagedTopicSpec::default(), REPLICAS);
    let review = repairer(shared, connection).review(LEDGER_TOPIC, &policy, &ledger);
    let (events, object) = (&shared.context.events, &*connection.object);
    if let Some(repair) = &review.repaired {
        events.normal(object, repair.reason(), format!("the ledger {LEDGER_TOPIC}: {}", repair.message()));
    }
    let Some(shortfall) = review.shortfall else { return Ok(None) };
    if shortfall.reason.is_fault() && before != Some(&shortfall.reason) {
        events.warning(
            object,
            shortfall.reason.clone(),
            format!("the ledger {LEDGER_TOPIC}: {}", shortfall.message),
        );
    }
    Ok(Some(shortfall.reason))
}
