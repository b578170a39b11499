//! What Kubernetes says about one of an app's pods, reduced to what the controller decides on.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod, PodCondition};
use kube::{
    ResourceExt,
    runtime::reflector::{ObjectRef, Store},
};
use weir_plan::Ordinal;

use super::{
    nodes::{age, down_for},
    template::{ENGINE, REVISION},
};
use crate::{events::clip, placement::PodFacts};

/// After running this long, a container restarts at once.
const BACK_OFF_RESET: Duration = Duration::from_secs(600);
const SIGKILL_EXIT: i32 = 137;

#[derive(Clone, Debug, Default)]
pub struct PodSeen {
    pub name: String,
    pub facts: PodFacts,
    pub revision: Option<String>,
    pub ready: bool,
    /// The user's own containers are ready, and have run for a moment.
    pub own_containers_work: bool,
    /// Why it cannot run.
    pub trouble: Option<String>,
    /// The engine has stopped, and kubelet will delay its restart.
    pub crash: Option<Crash>,
    /// How long its node has been silent or gone.
    pub node_lost_for: Option<Duration>,
    /// How long the scheduler has found no node for it.
    pub unscheduled_for: Option<Duration>,
    /// It has long been unscheduled, and every node that reaches its volume is lost.
    pub volume_lost: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Crash {
    /// By SIGKILL, and not for want of memory.
    pub killed: bool,
    pub ran_for: Duration,
}

/// The number at the end of `<prefix>-<n>`.
pub fn ordinal(name: &str, prefix: &str) -> Option<Ordinal> {
    let digits = name.strip_prefix(prefix)?.strip_prefix('-')?;
    digits.parse().ok().map(Ordinal).filter(|ordinal| ordinal.to_string() == digits)
}

pub fn facts(pod: &Pod, nodes: &Store<Node>) -> PodFacts {
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
    let zone = |node: &String| {
        nodes.get(&ObjectRef::new(node))?.labels().get("topology.kubernetes.io/zone").cloned()
    };
    PodFacts {
        uid: pod.uid().unwrap_or_default(),
        ip: pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
        zone: node.as_ref().and_then(zone),
        node,
        terminating: pod.metadata.deletion_timestamp.is_some(),
    }
}

impl PodSeen {
    pub fn new(pod: &Pod, nodes: &Store<Node>, min_ready: Duration, now: Timestamp) -> Self {
        let facts = facts(pod, nodes);
        let status = pod.status.clone().unwrap_or_default();
        let condition =
            |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let unscheduled = condition("PodScheduled").filter(|scheduled| scheduled.status == "False");
        let containers = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let has_run = |container: &ContainerStatus| {
            let started =
                container.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.as_ref());
            container.ready && started.is_some_and(|started| age(started, now) >= min_ready)
        };
        let mut own_containers = containers().filter(|container| container.name != ENGINE);
        let unschedulable = |scheduled: &PodCondition| {
            format!("it cannot be scheduled: {}", scheduled.message.as_deref().unwrap_or_default())
        };
        Self {
            name: pod.name_any(),
            revision: pod.annotations().get(REVISION).cloned(),
            ready: condition("Ready").is_some_and(|ready| ready.status == "True"),
            own_containers_work: containers().next().is_some() && own_containers.all(has_run),
            trouble: unscheduled.map(unschedulable).or_else(|| containers().find_map(trouble)),
            crash: containers().find(|container| container.name == ENGINE).and_then(crash),
            // Kubernetes itself removes the pods of a node that was deleted.
            node_lost_for: facts
                .node
                .as_ref()
                .and_then(|node| down_for(nodes.get(&ObjectRef::new(node))?.as_ref(), now)),
            unscheduled_for: unscheduled
                .and_then(|scheduled| Some(age(scheduled.last_transition_time.as_ref()?, now))),
            volume_lost: false,
            facts,
        }
    }
}

fn trouble(container: &ContainerStatus) -> Option<String> {
    let (name, state) = (&container.name, container.state.as_ref()?);
    let last_exit = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    if let Some(exit) = state.terminated.as_ref().or(last_exit.filter(|_| state.waiting.is_some())) {
        // The message is left out: it is the end of a log, and the status has more readers than that.
        let reason = exit.reason.as_deref().unwrap_or("Error");
        return Some(format!("container {name} exits with code {} ({reason}); see its log", exit.exit_code));
    }
    let waiting = state.waiting.as_ref()?;
    let reason = waiting
        .reason
        .as_deref()
        .filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
    Some(format!(
        "container {name} waits ({reason}): {}",
        clip(waiting.message.as_deref().unwrap_or_default(), 512)
    ))
}

fn crash(engine: &ContainerStatus) -> Option<Crash> {
    let state = engine.state.as_ref()?;
    let backs_off =
        state.waiting.as_ref().is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"));
    let exit = match &state.terminated {
        // The first restart comes at once.
        Some(exit) if engine.restart_count > 0 => exit,
        _ if backs_off => engine.last_state.as_ref()?.terminated.as_ref()?,
        _ => return None,
    };
    let ran_for = age(exit.started_at.as_ref()?, exit.finished_at.as_ref()?.0);
    let killed = exit.exit_code == SIGKILL_EXIT && exit.reason.as_deref() != Some("OOMKilled");
    (backs_off || ran_for < BACK_OFF_RESET).then_some(Crash { killed, ran_for })
}
