//! An operator that moves tasks by the real hand-over, to wherever it is told.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use weir_plan::{
    Ordinal, TaskId,
    control::{Assignment, ControlRecord},
    handover::{Fence, awaiting_release, next_grant},
};

use super::{Flaw, Outside, pod::Pod};

const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Operator {
    /// Each task's owner and standbys.
    pub wanted: BTreeMap<TaskId, (Ordinal, BTreeSet<Ordinal>)>,
    awaited_since: BTreeMap<TaskId, Instant>,
    /// One that it has decided on, and has yet to make.
    fence: Option<(Ordinal, Fence)>,
}

impl Operator {
    pub fn step(&mut self, outside: &mut Outside, pods: &mut [Pod]) {
        if let Some((ordinal, fence)) = self.fence.take() {
            return fence_pod(outside, pods, ordinal, fence);
        }
        let (state, mut records) = (outside.kafka.latest_control().clone(), Vec::new());
        for (task, (owner, standbys)) in &self.wanted {
            let grant = next_grant(&state, task, Some(*owner)).unwrap();
            let assignment = Assignment { grant, standbys: standbys.clone() };
            if state.assignments.get(task) != Some(&assignment) {
                records.push(ControlRecord::Assignment { task: task.clone(), assignment });
            }
            let Some(revoked) = awaiting_release(&state, task) else {
                self.awaited_since.remove(task);
                continue;
            };
            let since = *self.awaited_since.entry(task.clone()).or_insert(outside.now);
            if outside.now > since + HAND_OVER_TIMEOUT || outside.strikes(30) {
                self.fence = Some((revoked.owner, Fence::begin(&state, revoked.owner)));
            }
        }
        if !records.is_empty() {
            outside.kafka.write_control(records);
        }
    }
}

/// Records the ordinal's newest pod, and retires the others.
pub fn record_newest(outside: &mut Outside, pods: &[Pod], ordinal: Ordinal) {
    let mut pod = outside.kafka.latest_control().pods[&ordinal].clone();
    let mut uids: Vec<_> = pods.iter().filter(|it| it.ordinal == ordinal).map(|it| it.uid.clone()).collect();
    let newest = uids.pop();
    if pod.uid != newest {
        pod.retired.extend(std::mem::replace(&mut pod.uid, newest).into_iter().chain(uids));
        outside.kafka.write_control([ControlRecord::Pod { ordinal, pod }]);
    }
}

fn fence_pod(outside: &mut Outside, pods: &mut [Pod], ordinal: Ordinal, fence: Fence) {
    for epoch in pods.iter_mut().filter(|pod| pod.ordinal == ordinal).filter_map(Pod::offer_commit) {
        let _ = outside.kafka.commit(ordinal, epoch);
        outside.kafka.late_commits.push((ordinal, epoch));
    }
    // A pod that is fenced unheard in the very commit in which its coordinator crashes is a stated limit.
    if outside.kafka.is_half_committed(ordinal) {
        return;
    }
    if outside.flaw != Some(Flaw::NoFence) {
        outside.kafka.initialise(ordinal);
    }
    outside.note("a fence");
    outside.kafka.write_control(fence.succeeded());
}
