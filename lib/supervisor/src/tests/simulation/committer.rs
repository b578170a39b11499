//! A session's workers and committer, with real tasks. Each call to Kafka is a step of its own.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use weir_engine::{Batch, Record, Task};
use weir_plan::{
    CommittedOffset, Ordinal, TaskId, TopicPartition, TopicRef,
    commit::{CommitGuard, ProducerEpoch},
    control::GrantNumber,
};

use super::{
    Flaw, Outside, PROGRAM, SUSPECTS_ALONE,
    kafka::{Entry, Fenced},
    volume::Volume,
};
use crate::{
    CommitError, CommitErrorKind, End, Event, FinalCommit, Offsets, TaskBinding, spent_epoch,
    tests::COPY_SINK, transactions,
};

pub struct Committer {
    pub id: Ordinal,
    pub epoch: ProducerEpoch,
    pub members: BTreeMap<TaskId, Member>,
    /// Why it has stopped.
    pub end: Option<End>,
    /// The driver waits meanwhile.
    pub finishing: Option<Finishing>,
    queue: VecDeque<(Vec<TaskId>, Offsets)>,
    open: Option<Transaction>,
    was_sent_twice: bool,
}

pub struct Member {
    pub engine: Task,
    pub binding: Arc<TaskBinding>,
    pub grant: GrantNumber,
    pub input: TopicPartition,
    /// The offset to fetch. Absent once its worker has let go of it.
    pub next: Option<usize>,
    pub is_suspect: bool,
}

pub struct Finishing {
    pub last: FinalCommit,
    pub is_revoked: bool,
    pub has_begun: bool,
}

struct Transaction {
    /// Each with the end of its changelog records.
    batches: Vec<(TaskId, Batch, Option<usize>)>,
    /// Until they are sent.
    offsets: Option<Offsets>,
}

/// What the committer shares with the rest of its pod.
pub struct Shared<'a> {
    pub volume: &'a mut Volume,
    pub guard: &'a mut CommitGuard,
    /// The tasks that were in a failed transaction, as the checks know them.
    pub suspects: &'a mut BTreeSet<TaskId>,
    pub inbox: &'a mut VecDeque<Event>,
    pub is_only_pod: bool,
}

type Refusal = (CommitErrorKind, Option<TopicRef>);

impl Member {
    pub fn process(&mut self, outside: &mut Outside) {
        let Some(next) = &mut self.next else { return };
        let log = outside.kafka.log(&self.input);
        for entry in log.iter().skip(*next).take(outside.random.usize(1..4)) {
            let (key, value) = (Some(entry.key.as_slice()), Some(entry.value.as_slice()));
            let record = Record { offset: *next as i64, timestamp: 1, key, value, headers: &[] };
            self.engine.offer(0, &record, 1).unwrap();
            *next += 1;
        }
        self.engine.tick(1).unwrap();
    }
}

impl Committer {
    pub fn new(id: Ordinal, epoch: ProducerEpoch) -> Self {
        let (members, queue) = Default::default();
        Self { id, epoch, members, end: None, finishing: None, queue, open: None, was_sent_twice: false }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_none() && self.queue.is_empty()
    }

    /// Gives the answer to the final commit, once that is done.
    pub fn step(&mut self, outside: &mut Outside, shared: &mut Shared<'_>) -> Option<Event> {
        if let Some(end) = &self.end {
            return self.finishing.take().map(|_| Event::Abort(end.clone()));
        }
        let (tasks, outcome) = match (self.open.take(), self.queue.is_empty()) {
            (Some(open), _) => {
                (open.batches.iter().map(|it| it.0.clone()).collect(), self.go_on(open, outside, shared))
            }
            (None, false) => {
                let (tasks, offsets) = self.queue.pop_front()?;
                outside.require(
                    SUSPECTS_ALONE,
                    tasks.len() < 2 || !tasks.iter().any(|it| shared.suspects.contains(it)),
                );
                let begun = self.begin(&tasks, offsets, outside);
                (tasks, begun)
            }
            (None, true) => return self.plan(),
        };
        if let Err((kind, topic)) = outcome {
            if outside.flaw == Some(Flaw::GoingOnAfterAnError) {
                (self.epoch, *shared.guard) = (outside.kafka.initialise(self.id), CommitGuard::default());
                return None;
            }
            outside.note(if kind == CommitErrorKind::Fenced { "a fenced commit" } else { "a failed commit" });
            self.end =
                Some(End::CommitFailed(CommitError { kind, topic, message: String::new(), tasks }.into()));
        }
        shared.inbox.extend(self.end.clone().map(Event::Abort));
        None
    }

    fn plan(&mut self) -> Option<Event> {
        if let Some(Finishing { last, is_revoked, .. }) = self.finishing.take_if(|it| it.has_begun) {
            self.members.retain(|task, _| !last.commit.contains(task) && !last.discard.contains(task));
            return is_revoked.then_some(Event::RevokedCommitted(last.commit));
        }
        let last = self.finishing.as_mut().map(|finishing| {
            finishing.has_begun = true;
            &finishing.last
        });
        let is_due = |(task, member): &(&TaskId, &Member)| {
            last.map_or(member.engine.has_uncommitted(), |last| last.commit.contains(task))
        };
        let tasks = self.members.iter().filter(is_due).map(|(task, _)| task.clone());
        let offsets = last.map(|last| last.offsets.clone()).unwrap_or_default();
        self.queue.extend(transactions(tasks, offsets, |task| self.members[task].is_suspect));
        None
    }

    fn begin(
        &mut self,
        tasks: &[TaskId],
        mut offsets: Offsets,
        outside: &mut Outside,
    ) -> Result<(), Refusal> {
        let mut batches = Vec::new();
        for task in tasks {
            let member = self.members.get_mut(task).unwrap();
            let (batch, mut changelog_end) = (member.engine.seal(), None);
            for output in batch.outputs.iter() {
                let topic = &PROGRAM.destinations()[output.destination];
                if outside.refuses_sink && topic.name == COPY_SINK {
                    return Err((CommitErrorKind::Refused, Some(topic.clone())));
                }
                let to = TopicPartition::new(&topic.name, task.partition);
                let is_changelog = member.binding.stores.iter().any(|store| store.changelog.contains(&to));
                let (key, value) = (output.key.unwrap().to_vec(), output.value.unwrap().to_vec());
                let end =
                    outside.kafka.produce(self.id, self.epoch, to, Entry { key, value, is_committed: None });
                changelog_end = Some(end.map_err(fenced)?).filter(|_| is_changelog).or(changelog_end);
            }
            let position = batch.positions[0].clone().unwrap();
            offsets.insert(
                member.input.clone(),
                CommittedOffset { offset: position.offset, metadata: position.metadata },
            );
            batches.push((task.clone(), batch, changelog_end));
        }
        self.open = Some(Transaction { batches, offsets: Some(offsets) });
        Ok(())
    }

    fn go_on(
        &mut self,
        mut open: Transaction,
        outside: &mut Outside,
        shared: &mut Shared<'_>,
    ) -> Result<(), Refusal> {
        let (id, epoch, timeout) = (self.id, self.epoch, Err((CommitErrorKind::Transient, None)));
        if let Some(offsets) = open.offsets.take() {
            if outside.strikes(40) {
                return timeout;
            }
            outside.kafka.send_offsets(id, epoch, offsets).map_err(fenced)?;
            shared.guard.ask(epoch);
            (shared.volume.pending_commit, self.open) = (Some(epoch), Some(open));
            return Ok(());
        }
        if outside.strikes(15) {
            match outside.random.u8(0..4) {
                0 => outside.kafka.late_commits.push((id, epoch)),
                1 if shared.is_only_pod => {
                    outside.kafka.commit_half(id, epoch).map_err(fenced)?;
                    outside.note("a coordinator's crash");
                }
                2 => {
                    outside.kafka.commit(id, epoch).map_err(fenced)?;
                    outside.note("a commit that succeeded and reported an error");
                }
                _ => {}
            }
            return timeout;
        }
        outside.kafka.commit(id, epoch).map_err(fenced)?;
        shared.guard.confirm();
        shared.volume.pending_commit = None;
        if outside.strikes(15) {
            self.was_sent_twice = true;
            outside.kafka.late_commits.push((id, epoch));
        }
        for (task, batch, changelog_end) in open.batches {
            for (files, changes) in shared.volume.tasks.get_mut(&task).into_iter().zip(&batch.changes) {
                files.store.apply(&changes.writes, None);
                files.offset = changelog_end.unwrap_or(files.offset);
            }
            self.members.get_mut(&task).unwrap().engine.confirm();
            if batch.stats.processed > 0 {
                self.clear_suspect(&task, shared);
            }
        }
        let spent = spent_epoch(epoch, shared.guard, self.was_sent_twice, false);
        self.end = spent.filter(|_| outside.flaw != Some(Flaw::KeepingASpentEpoch)).map(End::EpochSpent);
        self.end.iter().for_each(|_| outside.note("a spent epoch"));
        Ok(())
    }

    pub fn clear_suspect(&mut self, task: &TaskId, shared: &mut Shared<'_>) {
        shared.suspects.remove(task);
        if self.members.get_mut(task).is_some_and(|member| std::mem::take(&mut member.is_suspect)) {
            shared.inbox.push_back(Event::SuspectCleared(task.clone()));
        }
    }
}

fn fenced(Fenced: Fenced) -> Refusal {
    (CommitErrorKind::Fenced, None)
}
