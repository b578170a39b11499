//! An app's status. No I/O, and no clock.

use kube::ResourceExt;
use weir_crds::{
    DeletionPolicy, Reason, Size,
    app::{StreamAppStatus, UsedTopic},
    condition::{self, DURABLE, READY},
};
use weir_deploy::{NotReady, durability::rank, has_stateful_reader};
use weir_plan::{Ordinal, TopicRole};

use super::{
    objects::{self, ClaimShape},
    observe::Seen,
    plan::Plan,
    template::APP_LABEL,
};
use crate::stalled;

const BALANCED: &str = "Balanced";
const VOLUMES_SIZED: &str = "VolumesSized";
const VOLUMES_RELEASED: &str = "VolumesReleased";
const UPGRADED: &str = "Upgraded";

/// What the API server refused of the plan.
#[derive(Clone, Debug, Default)]
pub struct Refusals {
    pub object: Option<NotReady>,
    pub growth: Option<String>,
}

pub fn status(seen: &Seen, plan: &Plan, refusals: &Refusals, previous: &StreamAppStatus) -> StreamAppStatus {
    let (app, placement) = (&seen.app, &seen.placement);
    let count = |pods: usize| u32::try_from(pods).unwrap_or(u32::MAX);
    let pods = || seen.pods.values();
    let mut status = StreamAppStatus {
        observed_generation: app.metadata.generation,
        conditions: previous.conditions.clone(),
        replicas: count(seen.pods.len()),
        ready_replicas: count(pods().filter(|pod| pod.ready && !pod.facts.terminating).count()),
        updated_replicas: count(pods().filter(|pod| pod.revision == plan.revision).count()),
        selector: Some(format!("{APP_LABEL}={}", app.name_any())),
        tasks: placement.deployment.is_some().then_some(placement.tasks),
        lag: placement.figures.lag,
        restore: placement.figures.restore,
        edit: placement.edit.as_ref().map(|edit| edit.status(placement.figures.edit)),
        // A sum that lacks a task which is moving would look as if it had fallen.
        late_records: placement.figures.losses.map_or(previous.late_records, |losses| Some(losses.late)),
        null_key_records: placement
            .figures
            .losses
            .map_or(previous.null_key_records, |losses| Some(losses.null_keys)),
        held_by: placement.held_by.clone(),
        problems: placement.problems.clone(),
        // Not knowing the plan for a moment must not lift the protection of its topics.
        topics: used_topics(seen).unwrap_or_else(|| previous.topics.clone()),
        // It never falls, though the topologies that the last reset did not cover know a lower one.
        reset_sequence: placement
            .reset_sequence
            .filter(|sequence| *sequence > 0)
            .max(previous.reset_sequence),
        peak_replicas: previous.peak_replicas.max(if placement.may_start {
            app.spec.replicas.max(plan.replicas)
        } else {
            0
        }),
    };
    let mut set = |kind: &str, good: Reason, verdict: Option<Result<(), NotReady>>| {
        let Some(verdict) = verdict else { return condition::remove(&mut status.conditions, kind) };
        let NotReady { reason, message } = verdict.clone().err().unwrap_or_else(|| NotReady::new(good, ""));
        let new = condition::new(kind, verdict.is_ok(), reason, message, app.metadata.generation, seen.now);
        condition::set(&mut status.conditions, new);
    };
    let queued = NotReady::new(Reason::Queued, "other apps get the operator's new sidecar image first");
    set(READY, Reason::Running, Some(readiness(seen, plan, refusals)));
    set(BALANCED, Reason::Balanced, (placement.may_start && seen.replicas() > 0).then(|| balance(seen)));
    set(
        VOLUMES_SIZED,
        Reason::Sized,
        objects::wanted_claim(app).map(|claim| volumes(seen, claim.size, refusals)),
    );
    set(VOLUMES_RELEASED, Reason::default(), plan.kept_volume.clone().map(Err));
    set(DURABLE, Reason::Replicated, durability(seen));
    set(UPGRADED, Reason::default(), seen.upgrade_queued.then_some(Err(queued)));
    stalled::follow_ready(&mut status.conditions, seen.now);
    status
}

/// `status` with the figures that change all the time left as they were. A new phase of an edit is more than a figure.
pub fn but_for_figures(status: &StreamAppStatus, previous: &StreamAppStatus) -> StreamAppStatus {
    let phase = |status: &StreamAppStatus| status.edit.map(|edit| edit.phase);
    StreamAppStatus {
        lag: previous.lag,
        restore: previous.restore,
        edit: if phase(status) == phase(previous) { previous.edit } else { status.edit },
        late_records: previous.late_records,
        null_key_records: previous.null_key_records,
        ..status.clone()
    }
}

fn used_topics(seen: &Seen) -> Option<Vec<UsedTopic>> {
    let plan = &seen.placement.deployment.as_ref()?.plan;
    let used =
        plan.topics.iter().filter(|planned| matches!(planned.role, TopicRole::External | TopicRole::Created));
    let used = used.map(|planned| UsedTopic {
        connection: planned.topic.connection.clone().unwrap_or_else(|| seen.app.spec.connection.clone()),
        name: planned.topic.name.clone(),
        stateful: planned.topic.connection.is_none() && has_stateful_reader(plan, &planned.topic.name),
    });
    Some(used.collect())
}

fn not(reason: Reason, message: impl Into<String>) -> Result<(), NotReady> {
    Err(NotReady::new(reason, message))
}

/// The first thing that stands in the way, causes before their effects.
fn readiness(seen: &Seen, plan: &Plan, refusals: &Refusals) -> Result<(), NotReady> {
    let placement = &seen.placement;
    if let Some(not_ready) =
        refusals.object.as_ref().or(plan.not_ready.as_ref()).or(placement.not_ready.as_ref())
    {
        return Err(not_ready.clone());
    }
    if seen.is_deleted() {
        let what = match seen.policy {
            DeletionPolicy::Delete => {
                "the pods are stopping, and then the group, the volumes and the topics go"
            }
            DeletionPolicy::Retain => "the tasks are stopping, and then their offsets are saved",
        };
        return not(Reason::Deleting, what);
    }
    if seen.replicas() == 0 {
        let reason = if seen.app.spec.suspend { Reason::Suspended } else { Reason::ScaledToZero };
        return not(reason, "nothing is processed; topics, offsets and volumes are kept");
    }
    seen.outage.clone().map_or(Ok(()), Err)?;
    pod_faults(seen)?;
    if let Some(problem) = placement.problems.first() {
        let task = problem.task.as_ref().map(|task| format!("task {task} on ")).unwrap_or_default();
        return not(problem.reason.clone(), format!("{task}pod {}: {}", problem.pod, problem.message));
    }
    if let Some(kept) = plan.kept_volume.as_ref().filter(|_| seen.pods.values().any(|pod| pod.volume_lost)) {
        return Err(kept.clone());
    }
    if let Some(edit) = &placement.edit {
        // Each of its steps restarts tasks for a moment. Only a pod that stays away is worth naming.
        if placement.pods.values().any(|pod| pod.failed) {
            pod_progress(seen, plan)?;
        }
        return not(edit.reason(), &edit.message);
    }
    pod_progress(seen, plan)?;
    let tasks = placement.tasks;
    match (tasks.restoring, tasks.total - tasks.running) {
        (_, 0) => Ok(()),
        (0, waiting) => not(Reason::Placing, format!("{waiting} of {} tasks do not run yet", tasks.total)),
        (restoring, _) => {
            not(Reason::Restoring, format!("{restoring} of {} tasks are restoring their state", tasks.total))
        }
    }
}

fn pod_faults(seen: &Seen) -> Result<(), NotReady> {
    for (ordinal, pod) in seen.pods.iter().filter(|(_, pod)| !pod.facts.terminating && !pod.volume_lost) {
        if let Some(trouble) = &pod.trouble {
            return not(Reason::PodFailing, format!("pod {}: {trouble}", pod.name));
        }
        let engine = seen
            .placement
            .pods
            .get(ordinal)
            .filter(|engine| engine.failed && (pod.ready || engine.was_ready));
        if let Some(silence) = engine.and_then(|engine| engine.silence.as_ref()) {
            return not(
                Reason::PodUnreachable,
                format!("the operator cannot read the status of pod {}: {silence}", pod.name),
            );
        }
    }
    Ok(())
}

fn pod_progress(seen: &Seen, plan: &Plan) -> Result<(), NotReady> {
    let outdated =
        seen.pods.range(..Ordinal(seen.replicas())).filter(|(_, pod)| pod.revision != plan.revision).count();
    let starting = if outdated > 0 { Reason::RollingOut } else { Reason::Starting };
    for ordinal in (0..seen.replicas()).map(Ordinal) {
        let name = format!("{}-{ordinal}", seen.app.name_any());
        let Some(pod) = seen.pods.get(&ordinal).filter(|pod| !pod.facts.terminating) else {
            return not(
                starting,
                format!("waiting for pod {name}; if it does not come, see the StatefulSet's events"),
            );
        };
        let engine =
            seen.placement.pods.get(&ordinal).filter(|engine| engine.uid.as_ref() == Some(&pod.facts.uid));
        if !engine.is_some_and(|engine| engine.works && engine.current) || !pod.own_containers_work {
            return not(starting, format!("waiting for pod {name} to start; if it does not, see its events"));
        }
    }
    if outdated > 0 {
        return not(
            Reason::RollingOut,
            format!("{outdated} of {} pods have an earlier revision", seen.replicas()),
        );
    }
    match seen.pods.range(Ordinal(seen.replicas())..).next_back() {
        Some((_, pod)) => {
            not(Reason::Scaling, format!("pod {} hands its tasks over, and then goes", pod.name))
        }
        None => Ok(()),
    }
}

fn balance(seen: &Seen) -> Result<(), NotReady> {
    match seen.placement.unsettled {
        0 => Ok(()),
        tasks => {
            not(Reason::CatchingUp, format!("{tasks} tasks wait for a move, or for a standby to catch up"))
        }
    }
}

/// The gravest shortfall among the app's topics. It is durable only once all of them are known to be.
fn durability(seen: &Seen) -> Option<Result<(), NotReady>> {
    let judged = seen.topics.values().filter_map(|topic| {
        Some((topic.topic_name(), condition::find(&topic.status.as_ref()?.conditions, DURABLE)?))
    });
    let (short, durable): (Vec<_>, Vec<_>) = judged.partition(|(_, condition)| condition.status != "True");
    let total = seen.topics.len();
    match short.iter().min_by_key(|(_, own)| rank(&condition::reason(own))) {
        Some((topic, gravest)) => {
            let message =
                format!("{} of {total} topics fall short; {topic}: {}", short.len(), gravest.message);
            Some(not(condition::reason(gravest), message))
        }
        None => (total > 0 && durable.len() == total).then_some(Ok(())),
    }
}

fn volumes(seen: &Seen, size: Size, refusals: &Refusals) -> Result<(), NotReady> {
    if let Some(refusal) = &refusals.growth {
        return not(Reason::ExpansionRefused, refusal);
    }
    for claim in seen.claims.values() {
        let (name, requested) =
            (claim.name_any(), claim.spec.as_ref().map_or(size, |spec| ClaimShape::of(spec).size));
        let capacity = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage"));
        if requested > size {
            return not(
                Reason::CannotShrink,
                format!("the claim {name} keeps its {requested}; only new volumes get {size}"),
            );
        }
        if capacity
            .and_then(|capacity| capacity.0.parse::<Size>().ok())
            .is_some_and(|capacity| capacity < size)
        {
            return not(
                Reason::Expanding,
                format!("waiting for the storage driver to grow {name} to {size}"),
            );
        }
    }
    Ok(())
}
