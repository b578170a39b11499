//! When the volume of a living app may be deleted. No I/O.
//!
//! Invariant: a volume goes only while every task of the app runs on another. A task checks its
//! changelogs against its last commit before it runs, so that volume then has no copy that is needed.
//! The proof is positive and is made of live reports, so no restart of a pod or of the operator can
//! forget a halt: a task that is silent proves as little as one that has halted.

use kube::ResourceExt;
use weir_crds::Reason;
use weir_deploy::NotReady;
use weir_plan::Ordinal;

use super::observe::Seen;

/// The error says what the proof lacks.
pub fn proof(seen: &Seen, ordinal: Ordinal) -> Result<(), String> {
    let (spec, placement, tasks) = (&seen.app.spec, &seen.placement, seen.placement.tasks);
    // Its tasks are in no count.
    let suspended =
        spec.topologies().into_iter().find(|name| spec.suspended_topologies.iter().any(|it| it == name));
    if let Some(name) = suspended {
        Err(format!("the topology {name} is suspended"))
    } else if !placement.may_start || !seen.placement_is_current() || placement.lacks_a_plan {
        Err("the app's tasks are not known".to_owned())
    } else if let Some(not_ready) = &placement.not_ready {
        Err(format!("the app is held up by {}", not_ready.reason))
    } else if tasks.halted > 0 {
        Err(format!("{} of {} tasks have halted", tasks.halted, tasks.total))
    } else if tasks.running < tasks.total {
        Err(format!("{} of {} tasks do not run", tasks.total - tasks.running, tasks.total))
    } else if placement.pods.get(&ordinal).is_some_and(|pod| pod.has_tasks) {
        Err("its pod still has tasks".to_owned())
    } else {
        Ok(())
    }
}

/// Why a volume that no pod can use stays, and the ways out.
pub fn kept(seen: &Seen, ordinal: Ordinal) -> Option<NotReady> {
    let (claim, lack) = (seen.claims.get(&ordinal)?.name_any(), proof(seen, ordinal).err()?);
    let (state, way_back) = match seen.pods.get(&ordinal) {
        Some(_) => ("is on a lost node", "bring the node back"),
        None => ("has no pod", "raise replicas again"),
    };
    let message = format!(
        "the claim {claim} {state}, and may hold the only good copy of some state; it is kept until every \
         task runs on another pod, but {lack}. To use it, {way_back}; to give it up, kubectl delete pvc {claim}"
    );
    Some(NotReady::new(Reason::VolumeKept, message))
}

/// How many pods the app needs. If all have lost their volumes, a spare runs the tasks and gives the proof.
pub fn replicas_with_spare(seen: &Seen) -> u32 {
    let stranded = |ordinal: &u32| seen.pods.get(&Ordinal(*ordinal)).is_some_and(|pod| pod.volume_lost);
    match seen.replicas() {
        0 => 0,
        wanted => wanted.max((0..u32::MAX).take_while(stranded).last().map_or(0, |last| last + 2)),
    }
}
