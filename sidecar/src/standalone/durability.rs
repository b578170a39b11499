//! Repairs the copies of the app's control and internal topics, and warns of what is left.

use weir_crds::{app::InternalTopics, connection::TopicDefaults, topic::ManagedTopicSpec};
use weir_deploy::{
    Session,
    durability::{Policy, Repairer, Replication},
    specs,
};
use weir_plan::TopicRole;

pub fn review(session: &Session, internal: &InternalTopics) -> weir_kafka::Result<()> {
    let admin = &session.admin;
    let brokers = admin.describe_brokers(&admin.describe_cluster()?)?;
    if brokers.count() == 1 {
        return Ok(());
    }
    let planned = session.state.deployment.iter().flat_map(|deployment| &deployment.plan.topics);
    let own = planned.filter(|planned| !matches!(planned.role, TopicRole::External | TopicRole::Created));
    let own = own.map(|planned| (planned.topic.name.clone(), specs::internal(internal, planned, 1)));
    // No later round comes to start those that would have to wait their turn.
    let mut repairer = Repairer::new(admin, &brokers, usize::MAX);
    for (topic, spec) in own.chain([(session.names().control_topic(), specs::control(internal))]) {
        let Some(replication) = Replication::describe(admin, &topic)? else { continue };
        let spec = ManagedTopicSpec { adopt: internal.adopt, ..spec };
        let policy = Policy::of(&spec, TopicDefaults::default().replication_factor);
        let review = repairer.review(&topic, &policy, &replication);
        if let Some(repair) = review.repaired {
            tracing::info!(topic, reason = repair.reason().as_str(), "{}", repair.message());
        }
        if let Some(shortfall) = review.shortfall.filter(|shortfall| shortfall.reason.is_fault()) {
            tracing::warn!(topic, reason = shortfall.reason.as_str(), "{}", shortfall.message);
        }
    }
    Ok(())
}
