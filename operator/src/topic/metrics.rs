//! The topic controller's metrics.

use prometheus::{IntCounterVec, IntGaugeVec, opts};
use weir_crds::Reason;
use weir_crds::condition::{self, DURABLE};
use weir_crds::topic::RECORDS_LOST;
use weir_deploy::durability::SHORTFALLS;

use crate::metrics::Metrics;
use crate::topic_context::TopicContext;

#[derive(Clone)]
pub struct TopicMetrics {
    topics: IntGaugeVec,
    not_durable: IntGaugeVec,
    lost: IntGaugeVec,
    checks: IntCounterVec,
    changes: IntCounterVec,
}

impl TopicMetrics {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let topics = opts!("weir_topics", "ManagedTopics, by whether they are Ready");
        let not_durable =
            opts!("weir_topics_not_durable", "ManagedTopics and the ledger, by why they are not Durable");
        let lost =
            opts!("weir_topics_with_lost_records", "ManagedTopics with a loss that is not acknowledged");
        let checks = opts!("weir_topic_checks_total", "Times that a ManagedTopic was compared with Kafka");
        let changes = opts!("weir_topic_changes_total", "Changes to topics, by the reason of their event");
        Ok(Self {
            topics: metrics.register(IntGaugeVec::new(topics, &["connection", "ready"])?)?,
            not_durable: metrics.register(IntGaugeVec::new(not_durable, &["connection", "reason"])?)?,
            lost: metrics.register(IntGaugeVec::new(lost, &["connection"])?)?,
            checks: metrics.register(IntCounterVec::new(checks, &["connection"])?)?,
            changes: metrics.register(IntCounterVec::new(changes, &["connection", "change"])?)?,
        })
    }

    pub fn count_topics(&self, shared: &TopicContext, ledger_shortfall: Option<&Reason>) {
        let resources = shared.own_resources();
        let ready = resources.iter().filter(|resource| resource.is_ready()).count();
        for (label, count) in [("true", ready), ("false", resources.len() - ready)] {
            self.topics.with_label_values(&[shared.connection.as_str(), label]).set(count as i64);
        }
        let statuses = resources.iter().filter_map(|resource| resource.status.as_ref());
        let lost = statuses.clone().filter(|status| condition::is_true(&status.conditions, RECORDS_LOST));
        self.lost.with_label_values(&[&shared.connection]).set(lost.count() as i64);
        let durable: Vec<_> =
            statuses.filter_map(|status| condition::find(&status.conditions, DURABLE)).collect();
        for reason in &SHORTFALLS {
            let topics = durable.iter().filter(|condition| condition.reason == *reason).count();
            let count = topics + usize::from(ledger_shortfall == Some(reason));
            self.not_durable
                .with_label_values(&[shared.connection.as_str(), reason.as_str()])
                .set(count as i64);
        }
    }

    pub fn checked(&self, connection: &str, topics: usize) {
        self.checks.with_label_values(&[connection]).inc_by(topics as u64);
    }

    pub fn changed(&self, connection: &str, change: Reason) {
        self.changes.with_label_values(&[connection, change.as_str()]).inc();
    }

    pub fn forget(&self, connection: &str) {
        let _ = self.lost.remove_label_values(&[connection]);
        for label in ["true", "false"] {
            let _ = self.topics.remove_label_values(&[connection, label]);
        }
        for reason in &SHORTFALLS {
            let _ = self.not_durable.remove_label_values(&[connection, reason.as_str()]);
        }
    }
}
