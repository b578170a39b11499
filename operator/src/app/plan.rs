//! What a reconcile should do. No I/O, and no clock.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::Value;
use weir_crds::{DeletionPolicy, Size, topic::ManagedTopicSpec};
use weir_deploy::NotReady;
use weir_plan::Ordinal;

use super::{
    leftovers,
    nodes::age,
    objects::{self, ClaimShape},
    observe::Seen,
    rollout::{ReplaceCause, Rollout, RolloutPlanner},
    template::{REVISION, pod_template},
    volumes,
};
use crate::{placement::control_topic, settings::AppSettings};

#[derive(Debug, Default)]
pub struct Plan {
    /// The app should have the finalizer.
    pub finalizer: bool,
    pub topics: BTreeMap<String, ManagedTopicSpec>,
    pub delete_topics: Vec<String>,
    /// The pods that should take tasks, a spare included.
    pub replicas: u32,
    /// With it come the Service and the disruption budget.
    pub set: Option<Value>,
    pub delete_set: Option<SetDeletion>,
    /// Of the pod template.
    pub revision: Option<String>,
    pub rollout: Rollout,
    pub grow_claims: Vec<(Ordinal, Size)>,
    pub delete_claims: Vec<Ordinal>,
    /// Why a volume that no pod can use stays.
    pub kept_volume: Option<NotReady>,
    /// A fault of the spec that the driver cannot see.
    pub not_ready: Option<NotReady>,
    /// The app goes, though its offsets could not be saved, or its group not deleted.
    pub leaves_group: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetDeletion {
    WithPods,
    /// The pods run on, and the next StatefulSet adopts them.
    ToMakeAnew,
}

pub fn plan(seen: &Seen, settings: &AppSettings) -> Plan {
    // Topics that the driver does not name, as while the spec is invalid, still follow the policy.
    let standing = seen.topics.iter().filter(|(_, topic)| topic.metadata.deletion_timestamp.is_none());
    let mut plan = Plan {
        topics: standing.map(|(name, topic)| (name.clone(), topic.spec.clone())).collect(),
        finalizer: !seen.orphans,
        replicas: volumes::replicas_with_spare(seen),
        ..Default::default()
    };
    if !seen.is_deleted() {
        plan_topics(seen, &mut plan);
        plan_pods(seen, settings, &mut plan);
        plan_claims(seen, &mut plan);
    } else if plan.finalizer {
        plan_deletion(seen, settings, &mut plan);
    }
    plan.topics.values_mut().for_each(|topic| topic.deletion_policy = seen.policy);
    plan
}

fn plan_topics(seen: &Seen, plan: &mut Plan) {
    let (app, placement) = (&seen.app, &seen.placement);
    let (control_name, control) = control_topic(app);
    // An app that has never been valid makes nothing in Kafka.
    if !seen.topics.contains_key(&control_name)
        && let Err(error) = weir_plan::compile(&app.spec, &app.application_id(), None)
    {
        plan.not_ready = Some(error.into());
        return;
    }
    if seen.placement_is_current() {
        if placement.may_prune {
            let planned = || placement.deployment.iter().flat_map(|deployment| &deployment.plan.topics);
            let in_plan = |spec: &ManagedTopicSpec| {
                planned().any(|planned| {
                    let connection = planned.topic.connection.as_ref().unwrap_or(&app.spec.connection);
                    spec.topic_name.as_ref() == Some(&planned.topic.name) && spec.connection == *connection
                })
            };
            let unused = plan.topics.extract_if(.., |name, spec| {
                *name != control_name && !placement.topics.contains_key(name) && !in_plan(spec)
            });
            plan.delete_topics = unused.map(|(name, _)| name).collect();
        }
        plan.topics.extend(placement.topics.clone());
    }
    plan.topics.insert(control_name, control);
}

fn plan_pods(seen: &Seen, settings: &AppSettings, plan: &mut Plan) {
    let set = seen.set.as_deref();
    let app = &leftovers::restore(&seen.app, &seen.placement, set);
    let informed = seen.placement.may_start && seen.placement_is_current();
    // The template depends on the connections that the running plan names.
    let plan_is_known = seen.placement.deployment.is_some() && !seen.placement.lacks_a_plan;
    match &seen.engine {
        Err(not_ready) => plan.not_ready = plan.not_ready.take().or(Some(not_ready.clone())),
        Ok(engine) if informed || set.is_some() && plan_is_known => {
            let (template, revision) = pod_template(app, engine);
            plan.set =
                Some(objects::stateful_set(app, template, set_replicas(seen, plan.replicas, informed), set));
            plan.revision = Some(revision);
        }
        Ok(_) => {}
    }
    // A pod that is deleted before then would come back with the old template.
    let taken_up =
        plan.revision.as_deref().filter(|revision| set.is_some_and(|set| has_revision(set, revision)));
    let claim = set.and_then(objects::claim_template).map(ClaimShape::of);
    // Only the set remembers the leftovers.
    let may_go = informed && app.spec == seen.app.spec;
    if may_go && taken_up.is_some() && claim != objects::wanted_claim(app) {
        plan.delete_set = Some(SetDeletion::ToMakeAnew);
        return;
    }
    let planner = RolloutPlanner {
        pods: &seen.pods,
        placement: &seen.placement,
        replicas: plan.replicas,
        revision: taken_up,
        lost_node_timeout: settings.lost_node_timeout,
        dispensable: seen.claims.keys().copied().filter(|it| volumes::proof(seen, *it).is_ok()).collect(),
    };
    plan.rollout = planner.rollout();
    if seen.outage.is_some() {
        plan.rollout
            .delete
            .retain(|_, why| !matches!(why, ReplaceCause::NodeLost | ReplaceCause::VolumeLost));
    }
}

fn has_revision(set: &StatefulSet, revision: &str) -> bool {
    let template = set.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
    let applied = template.and_then(|metadata| metadata.annotations.as_ref()?.get(REVISION));
    let observed = set.status.as_ref().and_then(|status| status.observed_generation);
    applied.is_some_and(|applied| applied == revision)
        && observed == set.metadata.generation
        && set.metadata.deletion_timestamp.is_none()
}

/// A pod that leaves stays until it has handed its tasks over, unless nobody is left to take them.
fn set_replicas(seen: &Seen, wanted: u32, informed: bool) -> u32 {
    if wanted == 0 {
        return 0;
    }
    if !informed {
        return seen.set.as_deref().map_or(0, objects::replicas);
    }
    let staying = seen.pods.iter().filter(|(_, pod)| !pod.facts.terminating).map(|(ordinal, _)| *ordinal);
    let last_busy = staying.filter(|ordinal| has_tasks(seen, *ordinal)).max();
    wanted.max(last_busy.map_or(0, |ordinal| ordinal.0.saturating_add(1)))
}

fn has_tasks(seen: &Seen, ordinal: Ordinal) -> bool {
    seen.placement.pods.get(&ordinal).is_some_and(|pod| pod.has_tasks)
}

fn plan_claims(seen: &Seen, plan: &mut Plan) {
    let kept = seen.set.as_deref().map_or(u32::MAX, objects::replicas).max(plan.replicas);
    let size = objects::wanted_claim(&seen.app).map(|claim| claim.size);
    for (ordinal, claim) in
        seen.claims.iter().filter(|(_, claim)| claim.metadata.deletion_timestamp.is_none())
    {
        let left = ordinal.0 >= kept && seen.replicas() > 0 && !seen.pods.contains_key(ordinal);
        let bound = claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"));
        let requested = claim.spec.as_ref().map(|spec| ClaimShape::of(spec).size);
        if left || seen.pods.get(ordinal).is_some_and(|pod| pod.volume_lost) {
            plan.kept_volume = plan.kept_volume.take().or_else(|| volumes::kept(seen, *ordinal));
        }
        let proven = || volumes::proof(seen, *ordinal).is_ok();
        if left && proven() || plan.rollout.delete.get(ordinal) == Some(&ReplaceCause::VolumeLost) {
            plan.delete_claims.push(*ordinal);
        } else if let Some(size) = size.filter(|size| bound && requested < Some(*size)) {
            plan.grow_claims.push((*ordinal, size));
        }
    }
}

/// The writers stop first, and their offsets are saved. Under `Delete` the group and the volumes go. Then the
/// finalizer does, Kubernetes deletes what the app owns, and the reaper takes it from there.
fn plan_deletion(seen: &Seen, settings: &AppSettings, plan: &mut Plan) {
    let (app, placement) = (&seen.app, &seen.placement);
    let has_run = seen.set.is_some() || app.status.as_ref().is_some_and(|status| status.peak_replicas > 0);
    // Deploying commits the starting offsets, so there is a group before there is a pod.
    let has_group = has_run || placement.tasks.total > 0;
    let never_started = !has_group && seen.placement_is_current() && placement.not_ready.is_some();
    let waited =
        app.metadata.deletion_timestamp.as_ref().map(|since| age(since, seen.now).min(seen.watched_for));
    let timed_out = waited >= Some(settings.app_cleanup_timeout);

    let deletes = seen.policy == DeletionPolicy::Delete;
    let waits_for_pods = deletes && (seen.set.is_some() || !seen.pods.is_empty());
    plan.delete_set = (deletes && seen.set.is_some()).then_some(SetDeletion::WithPods);
    if timed_out || never_started || placement.wound_up && !waits_for_pods {
        plan.finalizer = false;
        plan.leaves_group = has_group && !placement.wound_up;
        plan.delete_claims = seen.claims.keys().copied().filter(|_| deletes && has_run).collect();
    }
}

#[cfg(test)]
mod tests;
