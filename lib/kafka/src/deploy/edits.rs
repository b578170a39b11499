//! The part of an edit that needs Kafka: a look at how far its tasks have come, and its drain.

use weir_plan::{
    AppNames, Drain, Plan,
    control::{ControlRecord, Deployment},
    edit::{self, Progress, Seen, Sight},
};

use super::{Blocker, bind, offsets::partitions, session::Session};
use crate::{Admin, KafkaError, OffsetSpec};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// An offset that is out of date only says less.
    WhileRunning,
    AfterStop,
}

pub fn sight(admin: &Admin, deployment: &Deployment, look: Look) -> Result<Sight, KafkaError> {
    let (plan, group) = (&deployment.plan, AppNames(&deployment.plan.application_id).group());
    let of_source = |source: &weir_plan::Source| partitions(&deployment.pins, &source.topic);
    let all: Vec<_> = bind::sources(plan).flat_map(of_source).collect();
    let committed = match look {
        Look::WhileRunning => admin.group_offsets(&group)?,
        Look::AfterStop => admin.committed_offsets(&group, &all)?,
    };
    // No input's end matters, and an edit may be removing one that is gone.
    let internal: Vec<_> = all.iter().filter(|it| bind::is_internal(plan, &it.topic)).cloned().collect();
    let ends = if internal.is_empty() {
        Default::default()
    } else {
        admin.list_offsets(&internal, OffsetSpec::HighWatermark)?
    };
    let mut sight = Sight::default();
    for partition in all {
        let (offset, metadata) = committed.get(&partition).map_or((0, ""), |at| (at.offset, &at.metadata));
        let seen = Seen::new(offset, metadata, ends.get(&partition).copied().unwrap_or(offset));
        sight.0.entry(partition.topic).or_default().push(seen);
    }
    Ok(sight)
}

/// Whether the tasks have done their part, so that an attempt to deploy would bring the edit further.
pub fn is_edit_due(admin: &Admin, deployment: &Deployment) -> Result<bool, KafkaError> {
    let (plan, sight) = (&deployment.plan, sight(admin, deployment, Look::WhileRunning)?);
    Ok(if plan.drain.is_empty() {
        edit::advance(plan, &sight) != *plan
    } else {
        edit::draining(plan, &plan.drain, &sight, deployment.revision + 1) != *plan
            || edit::is_drained(plan, &sight)
    })
}

pub fn progress(session: &Session) -> Result<Option<Progress>, Blocker> {
    let Some(deployment) = session.state.deployment.as_ref().filter(|it| it.plan.has_orders()) else {
        return Ok(None);
    };
    Ok(edit::progress(&deployment.plan, &sight(&session.admin, deployment, Look::WhileRunning)?))
}

/// Takes the plan in force one step towards `drain`. If that is done, it returns true, and every task has stopped.
pub fn drain(
    session: &mut Session,
    running: &Deployment,
    drain: &Drain,
    next: &Plan,
) -> Result<bool, Blocker> {
    let (seen, revision) = (sight(&session.admin, running, Look::WhileRunning)?, running.revision + 1);
    let mut plan = edit::draining(&running.plan, drain, &seen, revision);
    edit::take_remedies(&mut plan, next);
    if plan != running.plan {
        let deployment = Deployment { revision, features: plan.features(), plan, ..running.clone() };
        return session.commit(&[ControlRecord::Deployment(Box::new(deployment))]).map(|()| false);
    }
    if !edit::is_drained(&plan, &seen) {
        return Ok(false);
    }
    // Only a look after the fence is proof. If it fails, the tasks are granted again and go on.
    session.stop_all_tasks(None)?;
    Ok(edit::is_drained(&plan, &sight(&session.admin, running, Look::AfterStop)?))
}
