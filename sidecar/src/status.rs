//! What the process knows about itself. Every thread writes here, and only HTTP reads.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
use weir_kafka::TopicPartition;
use weir_plan::{
    QueryId, TaskId,
    commit::CommitGuard,
    control::GrantNumber,
    report::{
        InputReport, Problem, QueriesReport, QueryProgress, SidecarReport, TaskQueries, TaskReport, TaskState,
    },
};

use crate::secrets::Secrets;

pub struct Status {
    secrets: Arc<Secrets>,
    pod: Mutex<SidecarReport>,
    tasks: Mutex<BTreeMap<TaskId, TaskView>>,
    settled_query_revision: Mutex<Option<u64>>,
    commit: Mutex<LastCommit>,
}

pub struct LastCommit {
    pub guard: CommitGuard,
    /// If it has had no answer by then, reports invite the operator to finish it.
    pub doubted_from: Instant,
}

impl Status {
    pub fn new(pod: SidecarReport, secrets: Arc<Secrets>) -> Self {
        let commit = Mutex::new(LastCommit { guard: CommitGuard::default(), doubted_from: Instant::now() });
        Self {
            secrets,
            pod: Mutex::new(pod),
            tasks: Mutex::default(),
            settled_query_revision: Mutex::default(),
            commit,
        }
    }

    pub fn commit(&self) -> MutexGuard<'_, LastCommit> {
        self.commit.lock()
    }

    /// Its `ready` and `tasks` are filled in by `report`.
    pub fn pod(&self) -> MutexGuard<'_, SidecarReport> {
        self.pod.lock()
    }

    pub fn show(&self, task: TaskId, view: TaskView) {
        self.tasks.lock().insert(task, view);
    }

    pub fn hide(&self, task: &TaskId) {
        self.tasks.lock().remove(task);
    }

    pub fn hide_all(&self) {
        self.tasks.lock().clear();
        self.settle_queries(None);
    }

    pub fn settle_queries(&self, revision: Option<u64>) {
        *self.settled_query_revision.lock() = revision;
    }

    pub fn queries(&self) -> QueriesReport {
        let views: Vec<_> = self.tasks.lock().values().cloned().collect();
        let task = |view: &TaskView| {
            let report = view.lock();
            Some(TaskQueries {
                id: report.id.clone(),
                grant: report.grant?,
                queries: view.queries.lock().clone(),
            })
        };
        let (pod_uid, settled_revision) = (self.pod().pod_uid.clone(), *self.settled_query_revision.lock());
        QueriesReport { pod_uid, settled_revision, tasks: views.iter().filter_map(task).collect() }
    }

    pub fn report(&self) -> SidecarReport {
        let mut pod = self.pod.lock().clone();
        pod.features.extend(self.secrets.features());
        let tasks: Vec<_> = self.tasks.lock().values().map(|view| view.lock().clone()).collect();
        let works = |task: &TaskReport| task.state == TaskState::Running && task.problem.is_none();
        let ready = pod.problem.is_none() && tasks.iter().filter(|task| task.grant.is_some()).all(works);
        let LastCommit { guard, doubted_from } = &mut *self.commit();
        let unfinished_commit = (*doubted_from <= Instant::now()).then(|| guard.promise()).flatten();
        SidecarReport { ready, tasks, unfinished_commit, ..pod }
    }
}

#[derive(Clone)]
pub struct TaskView {
    report: Arc<Mutex<TaskReport>>,
    queries: Arc<Mutex<BTreeMap<QueryId, QueryProgress>>>,
}

impl TaskView {
    pub fn new(id: TaskId) -> Self {
        let report = TaskReport {
            name: id.to_string(),
            id,
            state: TaskState::Restoring,
            grant: None,
            topic_partitions: Vec::new(),
            idle_since: None,
            restore: None,
            problem: None,
            rebuilt: None,
            losses: None,
            held_by: Vec::new(),
        };
        Self { report: Arc::new(Mutex::new(report)), queries: Arc::default() }
    }

    /// Takes what a committed batch says of the task's queries.
    pub fn note_queries(&self, news: &[(QueryId, Option<QueryProgress>)]) {
        let mut queries = self.queries.lock();
        for (id, progress) in news {
            match progress {
                Some(progress) => queries.insert(*id, progress.clone()),
                None => queries.remove(id),
            };
        }
    }

    pub fn forget_queries(&self) {
        self.queries.lock().clear();
    }

    pub fn lock(&self) -> MutexGuard<'_, TaskReport> {
        self.report.lock()
    }

    pub fn set_state(&self, state: TaskState, problem: Option<Problem>) {
        let mut report = self.lock();
        (report.state, report.problem, report.idle_since, report.held_by) =
            (state, problem, None, Vec::new());
        report.restore.take_if(|_| state != TaskState::Standby);
    }

    /// Keeps the offsets of the inputs that it had already.
    pub fn assign(&self, grant: Option<GrantNumber>, inputs: &[TopicPartition], rebuilt: Option<Problem>) {
        let mut report = self.lock();
        (report.grant, report.restore, report.rebuilt) = (grant, None, rebuilt);
        report.losses.take_if(|_| grant.is_none());
        let inputs = inputs.iter().map(|input| {
            let known = report.topic_partitions.iter().find(|known| is_about(known, input)).cloned();
            known.unwrap_or(InputReport {
                topic: input.topic.clone(),
                partition: input.partition,
                committed_offset: None,
                end_offset: None,
            })
        });
        report.topic_partitions = inputs.collect();
    }

    pub fn set_committed(&self, input: &TopicPartition, offset: i64) {
        self.with_input(input, |report| {
            report.committed_offset = Some(offset);
            report.end_offset = report.end_offset.max(Some(offset));
        });
    }

    pub fn set_end(&self, input: &TopicPartition, offset: i64) {
        self.with_input(input, |report| report.end_offset = report.committed_offset.max(Some(offset)));
    }

    fn with_input(&self, input: &TopicPartition, change: impl FnOnce(&mut InputReport)) {
        self.lock().topic_partitions.iter_mut().find(|report| is_about(report, input)).map(change);
    }
}

/// A task can read several partitions of one topic.
fn is_about(report: &InputReport, input: &TopicPartition) -> bool {
    (&report.topic, report.partition) == (&input.topic, input.partition)
}
