//! What a check of a cluster means: for the status, for writers and for metrics.

use jiff::Timestamp;
use prometheus::{IntGaugeVec, opts};
use weir_crds::{
    Reason,
    condition::{self, Condition, READY},
    connection::{AUTO_CREATES_TOPICS, KafkaConnection, KafkaConnectionStatus},
};
use weir_deploy::NotReady;
use weir_kafka::{
    Admin, KafkaError,
    admin::{Brokers, Cluster},
};

use crate::{metrics::Metrics, stalled};

const AUTO_CREATE_KEY: &str = "auto.create.topics.enable";

pub struct Seen {
    pub cluster: Cluster,
    pub brokers: Brokers,
    /// `None` if the broker does not show the setting.
    pub auto_creates: Result<Option<bool>, KafkaError>,
}

impl Seen {
    pub fn ask(admin: &Admin) -> Result<Self, KafkaError> {
        let cluster = admin.describe_cluster()?;
        let config =
            cluster.brokers.first().map(|broker| admin.describe_broker_config(broker.id)).transpose();
        let auto_creates = config.map(|config| config?.remove(AUTO_CREATE_KEY)?.value?.parse().ok());
        Ok(Self { brokers: admin.describe_brokers(&cluster)?, cluster, auto_creates })
    }
}

/// The next status, and what was seen if the cluster may be used.
pub fn decide(
    object: &KafkaConnection,
    before: &KafkaConnectionStatus,
    seen: Result<Seen, NotReady>,
    now: Timestamp,
) -> (KafkaConnectionStatus, Result<Seen, NotReady>) {
    let generation = object.metadata.generation;
    let mut status = KafkaConnectionStatus { observed_generation: generation, ..before.clone() };
    // Another cluster behind the same address has other topics and another ledger. Acting on it
    // as if it were the old one would recreate and delete the wrong things.
    let expected = object.spec.cluster_id.as_ref().or(before.cluster_id.as_ref());
    let seen = seen.and_then(|seen| match expected {
        Some(expected) if *expected != seen.cluster.id => {
            Err(KafkaError::wrong_cluster(expected, &seen.cluster.id).into())
        }
        _ => Ok(seen),
    });
    let ready = match &seen {
        Ok(Seen { cluster, auto_creates, .. }) => {
            status.cluster_id = Some(cluster.id.clone());
            status.brokers = u32::try_from(cluster.brokers.len()).ok();
            if let Some(condition) = auto_creation(auto_creates, generation, now) {
                condition::set(&mut status.conditions, condition);
            }
            condition::new(
                READY,
                true,
                Reason::Connected,
                format!("connected to cluster {}", cluster.id),
                generation,
                now,
            )
        }
        Err(problem) => {
            condition::new(READY, false, problem.reason.clone(), &problem.message, generation, now)
        }
    };
    condition::set(&mut status.conditions, ready);
    stalled::follow_ready(&mut status.conditions, now);
    (status, seen)
}

/// `None` leaves the condition as it is.
fn auto_creation(
    seen: &Result<Option<bool>, KafkaError>,
    generation: Option<i64>,
    now: Timestamp,
) -> Option<Condition> {
    let known = |holds, reason, message: &str| {
        condition::new(AUTO_CREATES_TOPICS, holds, reason, message, generation, now)
    };
    let unknown =
        |reason, message| Condition { status: "Unknown".to_owned(), ..known(false, reason, message) };
    Some(match seen {
        Ok(Some(true)) => known(
            true,
            Reason::Enabled,
            "a stale client can bring a deleted topic back; the reaper reports such topics and deletes them again",
        ),
        Ok(Some(false)) => known(false, Reason::Disabled, "topics are created only on request"),
        Ok(None) => unknown(Reason::NotShown, "the broker does not show auto.create.topics.enable"),
        Err(error) if error.is_transient() => return None,
        Err(error) => unknown(error.reason(), &error.to_string()),
    })
}

#[derive(Clone)]
pub struct Gauges {
    ready: IntGaugeVec,
    auto_creates: IntGaugeVec,
}

impl Gauges {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let gauge =
            |name: &str, help: &str| metrics.register(IntGaugeVec::new(opts!(name, help), &["connection"])?);
        Ok(Self {
            ready: gauge("weir_connection_ready", "1 while the cluster answers with the expected id")?,
            auto_creates: gauge(
                "weir_connection_auto_creates_topics",
                "1 if the brokers create topics unasked",
            )?,
        })
    }

    pub fn set(&self, name: &str, status: &KafkaConnectionStatus) {
        for (gauge, kind) in [(&self.ready, READY), (&self.auto_creates, AUTO_CREATES_TOPICS)] {
            gauge.with_label_values(&[name]).set(condition::is_true(&status.conditions, kind).into());
        }
    }

    pub fn remove(&self, name: &str) {
        for gauge in [&self.ready, &self.auto_creates] {
            // It has no series if it was never checked.
            let _ = gauge.remove_label_values(&[name]);
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use weir_crds::connection::KafkaConnectionSpec;
    use weir_kafka::{ErrorCode, ErrorKind};

    use super::*;

    fn object(declared: Option<&str>) -> KafkaConnection {
        KafkaConnection::new(
            "a",
            KafkaConnectionSpec { cluster_id: declared.map(Into::into), ..Default::default() },
        )
    }

    fn seen(auto_creates: Result<Option<bool>, KafkaError>) -> Result<Seen, NotReady> {
        let cluster = Cluster { id: "found".to_owned(), brokers: Vec::new() };
        Ok(Seen { cluster, brokers: Brokers::default(), auto_creates })
    }

    #[rstest]
    #[case::the_first_cluster_is_bound(None, None, true, Some("found"))]
    #[case::another_than_the_bound_one_is_refused(None, Some("old"), false, Some("old"))]
    #[case::another_than_the_declared_one_is_refused(Some("old"), None, false, None)]
    #[case::declaring_it_accepts_a_replacement(Some("found"), Some("old"), true, Some("found"))]
    fn a_connection_stays_with_one_cluster(
        #[case] declared: Option<&str>,
        #[case] bound: Option<&str>,
        #[case] usable: bool,
        #[case] bound_after: Option<&str>,
    ) {
        let before = KafkaConnectionStatus { cluster_id: bound.map(Into::into), ..Default::default() };
        let (status, verdict) =
            decide(&object(declared), &before, seen(Ok(Some(true))), Timestamp::UNIX_EPOCH);
        assert_eq!((verdict.is_ok(), condition::is_true(&status.conditions, READY)), (usable, usable));
        assert_eq!(status.cluster_id.as_deref(), bound_after);
    }

    #[test]
    fn auto_creation_is_kept_through_a_hiccup_and_is_unknown_when_denied() {
        let next = |before: &KafkaConnectionStatus, auto_creates, second| {
            decide(&object(None), before, seen(auto_creates), Timestamp::from_second(second).unwrap()).0
        };
        let known = next(&KafkaConnectionStatus::default(), Ok(Some(true)), 1);
        assert_eq!(next(&known, Err(KafkaError::new(ErrorKind::Transient, "slow")), 2), known);

        let denied = next(&known, Err(ErrorCode::ClusterAuthorizationFailed.into()), 3);
        assert_eq!(condition::find(&denied.conditions, AUTO_CREATES_TOPICS).unwrap().status, "Unknown");
        assert!(condition::is_true(&denied.conditions, READY));
    }
}
