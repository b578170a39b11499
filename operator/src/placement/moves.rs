//! Carries out a placement: records the pods, and takes each task one step towards its place.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use kube::ResourceExt;
use weir_crds::Reason;
use weir_deploy::{NotReady, Session};
use weir_plan::{
    Ordinal, TaskId,
    control::{Assignment, ControlRecord, ControlState},
    handover::{awaiting_release, next_grant},
};

use super::{
    assign::{self, Cause, Place, Policy},
    orders::Orders,
    pod_records,
    pod_tracker::PodTracker,
    shared::Services,
    view::{Health, Members, Task},
};

pub type Places = BTreeMap<TaskId, Place>;

/// What a new leader can do without: forgetting it costs a timeout or a restore.
#[derive(Default)]
pub struct TaskMover {
    revoked_at: BTreeMap<TaskId, Instant>,
    heirs: BTreeMap<TaskId, Ordinal>,
}

pub struct Round<'a> {
    pub session: &'a mut Session,
    pub orders: &'a Orders,
    pub services: &'a Services,
    pub tracker: &'a PodTracker,
    pub members: &'a Members,
    pub now: Instant,
}

impl TaskMover {
    pub fn record_pods(&mut self, round: &mut Round) -> Result<(), NotReady> {
        round.session.unfinished_commits.extend(round.tracker.unfinished_commits());
        let (app, before) = (&*round.orders.app, round.session.state.pods.clone());
        let changes = pod_records::changes(&before, round.tracker);
        let record =
            |(ordinal, pod): (&Ordinal, &_)| ControlRecord::Pod { ordinal: *ordinal, pod: Clone::clone(pod) };
        round.session.commit(&changes.changed.iter().map(record).collect::<Vec<_>>())?;

        for (ordinal, pod) in &changes.changed {
            let old = before.get(ordinal).cloned().unwrap_or_default();
            if let Some(id) = pod.duplicate_process_id.filter(|id| old.duplicate_process_id != Some(*id)) {
                let note = format!(
                    "{}-{ordinal} has a copy of another pod's volume ({id}), and gets a new process id",
                    app.name_any()
                );
                round.services.events.warning(app, Reason::DuplicateProcessId, note);
            }
            // No successor will come to fence a pod that was force-deleted and lives on.
            if old.uid.is_some() && pod.uid.is_none() && ordinal.0 >= round.orders.replicas() {
                round.session.fence(*ordinal)?;
            }
        }
        for (task, assignment) in &round.session.state.assignments {
            if let Some(heir) = changes.moved_volumes.get(&assignment.grant.owner) {
                self.heirs.insert(task.clone(), *heir);
            }
        }
        Ok(())
    }

    pub fn place(&mut self, round: &mut Round) -> Result<Places, NotReady> {
        let policy = Policy {
            standbys: round.orders.app.spec.standbys as usize,
            warm_ups: round.services.settings.warm_ups.into(),
        };
        let mut tasks = self.tasks(&round.session.state);
        tasks.retain(|_| !round.orders.app.spec.is_part_suspended());
        let places = assign::place(&tasks, round.members, policy);
        let planned = tasks.iter().map(|task| &task.id).collect();

        self.step(round, &places, &planned, Vec::new())?;
        let mut releases = Vec::new();
        for ordinal in self.overdue(round) {
            releases.extend(round.session.fence(ordinal)?);
            round.services.metrics.fences.inc();
            tracing::info!(%ordinal, "fenced a pod");
        }
        // The commit above may have brought a release in as well.
        self.step(round, &places, &planned, releases)?;
        Ok(places)
    }

    fn tasks(&mut self, state: &ControlState) -> Vec<Task> {
        self.heirs
            .retain(|task, heir| state.assignments.get(task).is_some_and(|now| now.grant.owner != *heir));
        // A reset keeps every task stopped until it is done.
        let deployment = state.deployment.as_ref().filter(|_| state.reset.is_none_or(|reset| reset.done));
        let Some(deployment) = deployment else { return Vec::new() };
        let task = |id: TaskId| {
            let subtopology = deployment.plan.subtopology(&id.subtopology_id());
            let assignment = state.assignments.get(&id);
            Task {
                stateful: subtopology.is_some_and(|subtopology| !subtopology.stores.is_empty()),
                owner: assignment.map(|assignment| assignment.grant.owner),
                revoked: assignment.is_some_and(|assignment| assignment.grant.revoked),
                heir: self.heirs.get(&id).copied(),
                standbys: assignment.map(|assignment| assignment.standbys.clone()).unwrap_or_default(),
                id,
            }
        };
        deployment.task_ids().map(task).collect()
    }

    /// Commits `releases`, and with them every revocation and grant that is possible now.
    fn step(
        &mut self,
        round: &mut Round,
        places: &Places,
        planned: &BTreeSet<&TaskId>,
        releases: Vec<ControlRecord>,
    ) -> Result<(), NotReady> {
        let mut state = round.session.state.clone();
        releases.iter().cloned().for_each(|release| state.apply(release));
        let (mut records, mut moves) = (releases, BTreeMap::<_, Vec<_>>::new());
        let dropped = state.assignments.keys().filter(|task| !planned.contains(task));
        for task in places.keys().chain(dropped) {
            let (place, old) = (places.get(task), state.assignments.get(task));
            let Some(grant) = next_grant(&state, task, place.map(|place| place.owner)) else { continue };
            let standbys = place.map(|place| place.standbys.clone()).unwrap_or_default();
            let assignment = Assignment { grant, standbys };
            if old == Some(&assignment) {
                continue;
            }
            if let (Some(old), Some(cause)) = (old, place.and_then(|place| place.moved))
                && old.grant.number != grant.number
            {
                moves.entry((old.grant.owner, grant.owner, cause)).or_default().push(task);
            }
            records.push(ControlRecord::Assignment { task: task.clone(), assignment });
        }
        round.session.commit(&records)?;
        for ((from, to, cause), tasks) in moves {
            self.report(round, from, to, cause, &tasks);
        }
        Ok(())
    }

    fn report(&self, round: &Round, from: Ordinal, to: Ordinal, cause: Cause, tasks: &[&TaskId]) {
        let (app, metrics) = (&*round.orders.app, &round.services.metrics);
        for task in tasks {
            metrics.moves.with_label_values(&[cause.label()]).inc();
            let revoked_at = self.revoked_at.get(task).unwrap_or(&round.now);
            metrics.handover_seconds.observe(revoked_at.elapsed().as_secs_f64());
        }
        let (name, tasks) = (app.name_any(), tasks.iter().map(ToString::to_string).collect::<Vec<_>>());
        let note =
            format!("from {name}-{from} to {name}-{to}, {}: {}", cause.explanation(), tasks.join(", "));
        round.services.events.normal(app, Reason::TasksMoved, note);
    }

    /// The pods to fence. That interrupts all their tasks, so a working pod gets time to release.
    fn overdue(&mut self, round: &Round) -> BTreeSet<Ordinal> {
        let state = &round.session.state;
        self.revoked_at.retain(|task, _| state.assignments.get(task).is_some_and(|now| now.grant.revoked));
        let mut overdue = BTreeSet::new();
        for task in state.assignments.keys() {
            let Some(grant) = awaiting_release(state, task) else { continue };
            let waited = round
                .now
                .saturating_duration_since(*self.revoked_at.entry(task.clone()).or_insert(round.now));
            let health = round.members.get(&grant.owner).map_or(Health::Lost, |member| member.health);
            let report = round.tracker.pods.get(&grant.owner).and_then(|pod| pod.report.as_ref());
            let holds = report.is_some_and(|report| {
                report.tasks.iter().any(|held| held.id == *task && held.grant == Some(grant.number))
            });
            // A pod that does not hold the grant has just sent its release, or never will.
            let patience = round.services.settings.hand_over_timeout / if holds { 1 } else { 5 };
            if matches!(health, Health::Down | Health::Lost) || waited >= patience {
                overdue.insert(grant.owner);
            }
        }
        overdue
    }
}
