//! Sums up the control topic and the pods' reports for the app controller. No I/O.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use weir_crds::{
    Reason,
    app::{AppProblem, Holder, RestoreStatus, TaskCounts},
};
use weir_plan::{
    Ordinal, TaskId,
    control::{ControlState, Standing, standing},
    handover::awaiting_release,
    report::{Losses, TaskReport, TaskState},
};

use super::{
    edit,
    limits::{MAX_MESSAGE_BYTES, condition_reason, sum},
    moves::Places,
    pod_tracker::{PodTracker, TrackedPod},
    status::{Figures, PlacementStatus, PodPlacement},
    view::{Freshness, Health, Members},
};
use crate::events::clip;

const MAX_PROBLEMS: usize = 10;

pub struct Snapshot<'a> {
    pub app_name: &'a str,
    pub state: &'a ControlState,
    pub tracker: &'a PodTracker,
    pub members: &'a Members,
    pub places: &'a Places,
    pub replace: Option<&'a str>,
    pub failure_timeout: Duration,
    pub now: Instant,
}

impl Snapshot<'_> {
    pub fn summarise(&self) -> PlacementStatus {
        let state = self.state;
        let owners = state.assignments.values().map(|assignment| assignment.grant.owner);
        let ordinals: BTreeSet<_> = self.tracker.pods.keys().copied().chain(owners).collect();
        let moving = |task: &TaskId| state.assignments.get(task).is_none_or(|now| now.grant.revoked);
        PlacementStatus {
            deployment: state.deployment.clone(),
            edit: state.deployment.as_ref().and_then(|deployment| edit::summary(&deployment.plan)),
            reset_sequence: state.reset.filter(|reset| reset.done).map(|reset| reset.sequence),
            assignments: state
                .assignments
                .iter()
                .map(|(task, now)| (task.to_string(), now.clone()))
                .collect(),
            may_prune: self.old_plans_have_stopped(),
            pods: ordinals.into_iter().map(|ordinal| (ordinal, self.pod(ordinal))).collect(),
            tasks: self.counts(),
            unsettled: self.places.iter().filter(|(task, place)| !place.settled || moving(task)).count(),
            problems: self.problems(),
            held_by: self.holders(),
            figures: self.figures(),
            ..Default::default()
        }
    }

    fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.state.deployment.iter().flat_map(|deployment| deployment.task_ids())
    }

    /// What the task's owner says of it under the grant in force.
    fn active(&self, task: &TaskId) -> Option<&TaskReport> {
        let grant = self.state.assignments.get(task).map(|now| now.grant).filter(|grant| !grant.revoked)?;
        let report = self.tracker.pods.get(&grant.owner)?.live_report()?;
        report.tasks.iter().find(|report| report.id == *task && report.grant == Some(grant.number))
    }

    fn is_current(&self, pod: &TrackedPod) -> bool {
        let revision = self.state.deployment.as_ref().map(|deployment| deployment.revision);
        pod.live_report().is_some_and(|report| report.revision == revision)
    }

    fn old_plans_have_stopped(&self) -> bool {
        let mut pods = self.tracker.pods.values().filter(|pod| pod.facts.is_some());
        self.state.deployment.iter().all(|deployment| deployment.plan.drain.is_empty())
            && pods.all(|pod| self.is_current(pod))
            && self.state.assignments.keys().all(|task| awaiting_release(self.state, task).is_none())
    }

    fn pod(&self, ordinal: Ordinal) -> PodPlacement {
        let owned = self.state.assignments.iter().filter(|(_, now)| now.grant.owner == ordinal);
        let mut held =
            owned.filter(|(task, now)| !now.grant.revoked || awaiting_release(self.state, task).is_some());
        let has_tasks = held.clone().next().is_some();
        let Some(pod) = self.tracker.pods.get(&ordinal) else {
            return PodPlacement { has_tasks, ..Default::default() };
        };
        let uid = pod.facts.as_ref().map(|facts| facts.uid.as_str());
        let member = self.members.get(&ordinal).filter(|member| member.health == Health::Leaving);
        let may_stay = |task: &TaskId| {
            // A stuck task has nothing to lose by a restart, and its copies may never catch up.
            let stuck = self.active(task).is_some_and(|task| task.problem.is_some());
            let stays = self.places.get(task).is_some_and(|place| place.owner == ordinal);
            stays && (stuck || member.is_some_and(|member| !member.evacuate))
        };
        PodPlacement {
            uid: uid.map(str::to_owned),
            works: pod.works(),
            failed: pod
                .failing_since
                .is_some_and(|since| self.now.saturating_duration_since(since) >= self.failure_timeout),
            silence: pod.silence.clone(),
            was_ready: pod.was_ready,
            current: self.is_current(pod),
            retired: uid.is_some_and(|uid| standing(self.state.pods.get(&ordinal), uid) == Standing::Retired),
            has_tasks,
            may_stop: member.is_some() && uid == self.replace && held.all(|(task, _)| may_stay(task)),
        }
    }

    fn counts(&self) -> TaskCounts {
        let mut counts = TaskCounts::default();
        for task in self.tasks() {
            counts.total += 1;
            *match self.active(&task).map(|report| report.state) {
                Some(TaskState::Running) => &mut counts.running,
                Some(TaskState::Restoring) => &mut counts.restoring,
                Some(TaskState::Parked) => &mut counts.parked,
                Some(TaskState::Halted) => &mut counts.halted,
                Some(TaskState::Standby) | None => &mut counts.pending,
            } += 1;
            let Some(assignment) = self.state.assignments.get(&task) else { continue };
            for standby in assignment.standbys.iter().filter(|standby| **standby != assignment.grant.owner) {
                let copy = self.members.get(standby).map(|member| member.copy(&task));
                counts.standby += u32::from(copy == Some(Freshness::CaughtUp));
            }
        }
        counts
    }

    fn problems(&self) -> Vec<AppProblem> {
        let mut problems = Vec::new();
        for (ordinal, pod) in &self.tracker.pods {
            let Some(report) = pod.live_report() else { continue };
            let passing = [Reason::Starting, Reason::WaitingForPlan];
            let own = report.problem.iter().filter(|problem| !passing.contains(&problem.reason));
            let of_tasks =
                report.tasks.iter().filter_map(|task| Some((Some(&task.id), task.problem.as_ref()?)));
            for (task, problem) in own.map(|problem| (None, problem)).chain(of_tasks).take(MAX_PROBLEMS) {
                problems.push(AppProblem {
                    pod: format!("{}-{ordinal}", self.app_name),
                    task: task.map(|task| clip(&task.to_string(), MAX_MESSAGE_BYTES).to_owned()),
                    reason: condition_reason(problem),
                    message: clip(&problem.message, MAX_MESSAGE_BYTES).to_owned(),
                });
            }
        }
        problems.truncate(MAX_PROBLEMS);
        problems
    }

    /// A pod's word counts only for a task and a topic of the plan.
    fn holders(&self) -> Vec<Holder> {
        let names: BTreeSet<_> = self.tasks().map(|task| task.to_string()).collect();
        let is_input = |topic: &String| self.state.deployment.iter().any(|it| it.pins.contains_key(topic));
        let said = self.tasks().filter_map(|task| self.active(&task)).flat_map(|task| &task.held_by);
        let holders: BTreeSet<_> =
            said.filter(|it| names.contains(&it.task) && is_input(&it.topic)).collect();
        holders.into_iter().take(MAX_PROBLEMS).cloned().collect()
    }

    fn figures(&self) -> Figures {
        let add = |sum: Losses, task: TaskId| Some(sum + self.active(&task)?.losses?);
        let losses =
            self.tasks().try_fold(Losses::default(), add).filter(|_| self.state.deployment.is_some());
        let mut figures = Figures { losses, ..Figures::default() };
        for task in self.tasks().filter_map(|task| self.active(&task)) {
            for input in &task.topic_partitions {
                if let (Some(committed), Some(end)) = (input.committed_offset, input.end_offset) {
                    let behind = u64::try_from(end.saturating_sub(committed)).unwrap_or(0);
                    figures.lag = Some(sum(figures.lag.unwrap_or(0), behind));
                }
            }
            if let Some(restore) = task.restore.filter(|_| task.state == TaskState::Restoring) {
                let RestoreStatus { restored, remaining } = figures.restore.unwrap_or_default();
                let (restored, remaining) =
                    (sum(restored, restore.restored), sum(remaining, restore.remaining));
                figures.restore = Some(RestoreStatus { restored, remaining });
            }
        }
        figures
    }
}
