//! What a session does by the clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use weir_kafka::{CommittedOffset, TopicPartition};
use weir_plan::{TaskId, TopicRole, report::TaskState};

use super::{
    End, Event,
    session::Session,
    slot::{Phase, Slot},
    survey,
};
use crate::{
    blueprint, clock::now_ms, failure::Failure, restore, running::RunningTask, standalone::Standalone,
    state_dir::Unit, threads,
};

/// A suspect that has had nothing to do for this long has nothing that fails either.
const IDLE_ACQUITTAL_MS: i64 = 500;
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

impl Session<'_> {
    pub fn keep_house(&mut self) -> Result<(), End> {
        self.notice_failed_stores()?;
        self.refresh_standbys();
        self.note_acquittals();
        self.follow_topologies();
        self.survey()?;
        self.check_queries()?;
        let interval = TIDY_INTERVAL.min(self.process.settings.timers.cleanup_delay);
        if self.tidied.is_none_or(|tidied| tidied.elapsed() >= interval) {
            self.tidied = Some(Instant::now());
            self.process.stores.tidy_caches();
            self.remove_departed();
            self.process.topologies.remove_departed(self.process);
        }
        Ok(())
    }

    pub fn follow_topologies(&self) {
        let (wanted, standalone) = (&self.basis.deployment.plan.topologies, self.memory.standalone.as_ref());
        if let Err(error) = self.process.topologies.follow(self.process, wanted, standalone) {
            tracing::warn!("cannot start a named topology: {error:#}");
        }
    }

    /// A flush fails on a thread that knows no task.
    fn notice_failed_stores(&mut self) -> Result<(), End> {
        let failed = |(unit, slot): (&Unit, &Slot)| {
            Some((unit.clone(), slot.stores.iter().find_map(|store| store.failure())?))
        };
        let failed: Vec<_> = self.slots.iter().filter_map(failed).collect();
        failed.into_iter().try_for_each(|(unit, error)| self.fail(&unit, Failure::from(error)))
    }

    /// A standby whose changelog is its input has to learn how far the owner has committed.
    fn refresh_standbys(&mut self) {
        let interval = self.process.settings.timers.metadata_interval;
        let is_due = |slot: &Slot| {
            let ends_at_commit = slot
                .blueprint
                .iter()
                .flat_map(|blueprint| &blueprint.stores)
                .any(|store| store.ends_at_commit);
            ends_at_commit
                && matches!(slot.phase, Phase::Following(Some(since)) if since.elapsed() >= interval)
        };
        let due: Vec<_> =
            self.slots.iter().filter(|(_, slot)| is_due(slot)).map(|(unit, _)| unit.clone()).collect();
        for unit in &due {
            self.detach(unit);
        }
    }

    pub fn note_acquittals(&mut self) {
        for task in self.slots.values().filter_map(Slot::running) {
            let long_idle =
                || task.view.lock().idle_since.is_some_and(|since| now_ms() - since > IDLE_ACQUITTAL_MS);
            if task.is_suspect() && long_idle() && task.has_committed_all() {
                task.acquit();
            }
            if !task.is_suspect() {
                self.memory.suspects.remove(&task.id);
            }
        }
    }

    fn survey(&mut self) -> Result<(), End> {
        let (timers, (began, answered)) = (&self.process.settings.timers, self.surveyed);
        // A broker may not know a new topic yet, so a task that misses one looks again soon.
        let is_blocked = self.slots.values().any(|slot| slot.blueprint.is_err());
        let steers_edit = self.memory.standalone.as_ref().is_some_and(Standalone::may_steer)
            && self.basis.deployment.plan.has_orders();
        let interval = if is_blocked || steers_edit {
            timers.metadata_interval.min(4 * timers.retry_backoff)
        } else {
            timers.metadata_interval
        };
        if !answered || began.elapsed() < interval {
            return Ok(());
        }
        self.surveyed = (Instant::now(), false);
        let followed = self.slots.values().filter(|slot| slot.is_current()).flat_map(|slot| &slot.blueprint);
        let mut partitions: BTreeSet<_> = followed
            .flat_map(|blueprint| &blueprint.stores)
            .flat_map(|store| store.changelog.clone())
            .collect();
        let mut purge = BTreeMap::new();
        let purges = self.purged.elapsed() >= timers.purge_interval;
        if purges {
            self.purged = Instant::now();
            purge.extend(
                self.slots.values().filter_map(Slot::running).flat_map(|task| task.changelog_heads()),
            );
        }
        for report in self.slots.values().filter_map(|slot| Some(slot.view.as_ref()?.lock())) {
            for input in &report.topic_partitions {
                let partition = TopicPartition::new(&input.topic, input.partition);
                if purges && report.state == TaskState::Running && self.is_repartition(&input.topic) {
                    purge.extend(input.committed_offset.map(|offset| (partition.clone(), offset)));
                }
                partitions.insert(partition);
            }
        }
        let running = self.slots.values().filter_map(Slot::running);
        let written = running.flat_map(|task| task.changelogs()).map(|(_, log, _)| log.clone()).collect();
        let needs_offsets = self.expiring_standbys().next().is_some();
        let (process, clusters, deployment) =
            (self.process.clone(), self.clusters.clone(), self.basis.deployment.clone());
        let (request, events) = (
            survey::Request {
                process,
                clusters,
                deployment,
                partitions: Vec::from_iter(partitions),
                written,
                purge,
                needs_offsets,
                steers_edit,
            },
            self.crew.sender.clone(),
        );
        threads::spawn("survey", move || events.send(Event::Surveyed(request.run().into())).is_ok())?;
        Ok(())
    }

    fn is_repartition(&self, topic: &str) -> bool {
        self.basis
            .deployment
            .plan
            .topics
            .iter()
            .any(|planned| planned.topic.name == topic && planned.role == TopicRole::Repartition)
    }

    pub fn share_ends(&self, ends: &BTreeMap<TopicPartition, i64>, at_ms: i64) {
        self.crew
            .restorers
            .iter()
            .for_each(|restorer| restorer.send(restore::Command::Ends(ends.clone(), at_ms)));
        for (unit, slot) in &self.slots {
            let (Unit::Task(task), Some(view)) = (unit, &slot.view) else { continue };
            let inputs = blueprint::inputs(&self.basis.deployment, task);
            let own = inputs.iter().flatten().filter_map(|input| ends.get_key_value(input));
            own.for_each(|(input, end)| view.set_end(input, *end));
        }
    }

    /// The next start writes such a changelog anew, while the volume still has what it lost.
    pub fn notice_trimmed_changelogs(&mut self, starts: &BTreeMap<TopicPartition, i64>) -> Result<(), End> {
        let is_trimmed = |task: &&Arc<RunningTask>| {
            let changelogs = task.changelogs();
            changelogs
                .iter()
                .any(|(_, log, range)| starts.get(log).is_some_and(|start| range.lacks_head(*start)))
        };
        let running = self.slots.values().filter_map(Slot::running);
        let trimmed: Vec<_> = running.filter(is_trimmed).map(|task| task.ticket.unit.clone()).collect();
        trimmed.iter().try_for_each(|unit| self.fail(unit, Failure::Recheck))
    }

    fn expiring_standbys(&self) -> impl Iterator<Item = (&TaskId, &Slot)> {
        self.slots.iter().filter_map(|(unit, slot)| {
            let (Unit::Task(task), Phase::Following(_), Ok(blueprint)) = (unit, &slot.phase, &slot.blueprint)
            else {
                return None;
            };
            blueprint.stores.iter().any(|store| store.kind.retention().is_some()).then_some((task, slot))
        })
    }

    pub fn expire_standbys(&self, committed: &BTreeMap<TopicPartition, CommittedOffset>) {
        for (task, slot) in self.expiring_standbys() {
            let inputs = blueprint::inputs(&self.basis.deployment, task).into_iter().flatten();
            let metadata = inputs.filter_map(|input| Some(committed.get(&input)?.metadata.as_str()));
            let times = self.basis.program.expiry_times(&task.subtopology_id(), metadata);
            slot.stores.iter().zip(times).for_each(|(store, time)| store.set_stream_time(time));
        }
    }

    fn remove_departed(&mut self) {
        let Ok(stored) = self.process.state_dir.stored_tasks() else { return };
        let departed: Vec<_> = stored.iter().filter(|task| self.has_departed(task)).collect();
        self.memory.departed.retain(|task, _| departed.contains(&task));
        for task in departed {
            let since = self.memory.departed.entry(task.clone()).or_insert_with(Instant::now);
            if since.elapsed() >= self.process.settings.timers.cleanup_delay {
                *since = Instant::now();
                self.close(&Unit::Task(task.clone()), true);
            }
        }
        self.process.status.pod().stored_tasks = stored;
    }

    /// A suspended app keeps its files, and so does a task whose changelog is lost: they are its last copy.
    fn has_departed(&self, task: &TaskId) -> bool {
        let unit = Unit::Task(task.clone());
        let runs_elsewhere =
            self.control.assignments.get(task).is_some_and(|assignment| !assignment.grant.revoked);
        let is_planned = self.basis.deployment.plan.subtopology(&task.subtopology_id()).is_some();
        let is_replaceable = || runs_elsewhere && self.basis.binder().bind(&unit, false).is_ok();
        !self.slots.contains_key(&unit) && !self.busy.contains(&unit) && (!is_planned || is_replaceable())
    }
}
