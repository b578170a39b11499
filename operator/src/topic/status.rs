//! Turns a finding into a status. Pure, and the same finding gives the same status, which is then not written.

use jiff::Timestamp;
use weir_crds::DeletionPolicy;
use weir_crds::Reason;
use weir_crds::condition::{self, DURABLE, READY};
use weir_crds::topic::{Forecast, ManagedTopic, ManagedTopicStatus, OWNED, RETENTION_EFFECTIVE};

use super::item::{Finding, Owned};
use super::{forecast, loss};
use crate::stalled;

pub fn status(resource: &ManagedTopic, finding: &Finding, now: Timestamp) -> ManagedTopicStatus {
    let (old, generation) = (resource.status.clone().unwrap_or_default(), resource.metadata.generation);
    let mut conditions = old.conditions.clone();
    let mut set = |kind, holds, reason: Reason, message: &str| {
        condition::set(&mut conditions, condition::new(kind, holds, reason, message, generation, now));
    };
    let (details, has_retention) = match finding {
        Finding::Released => return old,
        Finding::Unknown(problem) => {
            set(READY, false, problem.reason.clone(), &problem.message);
            (old, true)
        }
        Finding::NotOwned(problem) => {
            set(READY, false, problem.reason.clone(), &problem.message);
            set(OWNED, false, problem.reason.clone(), "");
            (
                ManagedTopicStatus {
                    topic_id: old.topic_id,
                    incarnation: old.incarnation,
                    ..Default::default()
                },
                false,
            )
        }
        Finding::Owned(owned) => {
            let messages: Vec<_> = owned.problems.iter().map(|problem| problem.message.as_str()).collect();
            let reason = owned.problems.first().map_or(Reason::Ready, |problem| problem.reason.clone());
            set(READY, messages.is_empty(), reason, &messages.join(". Also, "));
            if owned.claim.unproven && resource.spec.deletion_policy == DeletionPolicy::Delete {
                let message = "the topic had records before Weir could claim it, so it is treated as Retain; \
                               set spec.adopt if it is yours to delete";
                set(OWNED, true, Reason::Unproven, message);
            } else {
                set(OWNED, true, Reason::Claimed, "");
            }
            match owned.seen.log.as_ref().map(|log| log.roll_defeats_retention()) {
                Some(Some(warning)) => {
                    set(RETENTION_EFFECTIVE, false, Reason::RollDefeatsRetention, &warning)
                }
                Some(None) => set(RETENTION_EFFECTIVE, true, Reason::RollsInTime, ""),
                None => {}
            }
            match owned.review.as_ref().map(|review| &review.shortfall) {
                Some(Some(shortfall)) => set(DURABLE, false, shortfall.reason.clone(), &shortfall.message),
                Some(None) => set(DURABLE, true, Reason::Replicated, ""),
                None => {}
            }
            (details(owned, old), owned.seen.log.is_some())
        }
    };
    if !has_retention {
        condition::remove(&mut conditions, RETENTION_EFFECTIVE);
    }
    if matches!(finding, Finding::NotOwned(_)) {
        condition::remove(&mut conditions, DURABLE);
    }
    stalled::follow_ready(&mut conditions, now);
    let topic_name = Some(resource.topic_name().to_owned());
    let mut status =
        ManagedTopicStatus { observed_generation: generation, conditions, topic_name, ..details };
    loss::follow(resource, &mut status, now);
    status
}

fn details(owned: &Owned, old: ManagedTopicStatus) -> ManagedTopicStatus {
    let Owned { seen, claim, disk, .. } = owned;
    let (topic_id, log) = (Some(seen.id.to_string()), seen.log.as_ref());
    let (retention, roll) = (log.map(|log| log.retention()), log.map(|log| log.roll()));
    let old = if old.topic_id == topic_id { old } else { ManagedTopicStatus::default() };

    let same_limits = old.retention == retention && old.roll == roll && log.is_some_and(|log| log.deletes);
    let shown = old.forecast.and_then(|forecast| forecast.peak_bytes).filter(|_| same_limits);
    let peak_bytes = match log.zip(disk.as_ref()) {
        Some((log, disk)) => match forecast::peak_bytes(log, &disk.logs, &disk.rates) {
            // After a restart the rate is unknown for a while, and the last forecast is the better one.
            Some(estimate) if disk.rates.is_empty() && shown >= Some(estimate) => shown,
            Some(estimate) => Some(forecast::peak_to_show(estimate, shown)),
            None => shown,
        },
        None => shown,
    };
    let forecast =
        Forecast { peak_bytes, outlives_retention_by: log.and_then(|log| log.outlives_retention_by()) };
    ManagedTopicStatus {
        topic_id,
        incarnation: Some(claim.incarnation).filter(|incarnation| *incarnation > 0),
        partitions: Some(seen.partitions()),
        replication_factor: seen.replicas.iter().copied().min(),
        retention,
        roll,
        bytes_on_disk: disk
            .as_ref()
            .map(|disk| forecast::bytes_to_show(disk.bytes, old.bytes_on_disk))
            .or(old.bytes_on_disk),
        forecast: (forecast != Forecast::default()).then_some(forecast),
        drift: owned.drift.clone(),
        ..Default::default()
    }
}
