//! The part of an edit that needs Kafka: a look at how far its tasks have come, and its drain.

use weir_kafka::{Admin, KafkaError, OffsetSpec};
use weir_plan::{
    AppNames, Drain, Plan,
    control::{ControlRecord, Deployment},
    edit::{self, OffsetSnapshot, PartitionOffsets, Progress},
};

use super::{NotReady, bind, offsets::partitions, session::Session};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// An offset that is out of date only says less.
    WhileRunning,
    AfterStop,
}

pub fn sight(admin: &Admin, deployment: &Deployment, look: Look) -> Result<OffsetSnapshot, KafkaError> {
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
    let mut sight = OffsetSnapshot::default();
    for partition in all {
        let (offset, metadata) = committed.get(&partition).map_or((0, ""), |at| (at.offset, &at.metadata));
        let seen = PartitionOffsets::new(offset, metadata, ends.get(&partition).copied().unwrap_or(offset));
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

pub fn progress(session: &Session) -> Result<Option<Progress>, NotReady> {
    let Some(deployment) = session.state.deployment.as_ref().filter(|it| it.plan.has_orders()) else {
        return Ok(None);
    };
    Ok(edit::progress(&deployment.plan, &sight(&session.admin, deployment, Look::WhileRunning)?))
}

/// The plan in force with its next orders, if the edit that it drains for is off.
pub fn without_drain(session: &Session, running: &Deployment) -> Result<Plan, NotReady> {
    let sight = sight(&session.admin, running, Look::WhileRunning)?;
    Ok(edit::advance(&edit::draining(&running.plan, &Drain::default(), &sight, 0), &sight))
}

/// While the spec is refused, the plan in force holds no input, and finishes what it has begun.
pub fn go_on_alone(session: &mut Session) -> Result<(), NotReady> {
    let is_stopped = session.state.reset.is_some_and(|reset| !reset.done);
    let Some(running) = session.state.deployment.clone().filter(|it| it.plan.has_orders() && !is_stopped)
    else {
        return Ok(());
    };
    let plan = without_drain(session, &running)?;
    if edit::ends_merge(&running.plan, &plan) {
        session.stop_all_tasks(None)?;
    }
    reorder(session, &running, plan).map(drop)
}

/// Puts the plan in force with other orders, and tells whether they are any different.
fn reorder(session: &mut Session, running: &Deployment, plan: Plan) -> Result<bool, NotReady> {
    if plan == running.plan {
        return Ok(false);
    }
    let tasks = bind::task_counts(&bind::layout(&plan, &running.pins, &running.pins)?);
    let features = super::secrets::pinned(plan.features(), Some(&running.features), |_| None);
    let revision = running.revision + 1;
    let deployment = Deployment { revision, features, tasks, plan, ..running.clone() };
    session.commit(&[ControlRecord::Deployment(Box::new(deployment))]).map(|()| true)
}

/// Takes the plan in force one step towards `drain`. If that is done, it returns true, and every task has stopped.
pub fn drain(
    session: &mut Session,
    running: &Deployment,
    drain: &Drain,
    next: &Plan,
) -> Result<bool, NotReady> {
    let seen = sight(&session.admin, running, Look::WhileRunning)?;
    let mut plan = edit::draining(&running.plan, drain, &seen, running.revision + 1);
    edit::take_error_actions(&mut plan, next);
    if reorder(session, running, plan)? || !edit::is_drained(&running.plan, &seen) {
        return Ok(false);
    }
    // Only a look after the fence is proof. If it fails, the tasks are granted again and go on.
    session.stop_all_tasks(None)?;
    Ok(edit::is_drained(&running.plan, &sight(&session.admin, running, Look::AfterStop)?))
}
