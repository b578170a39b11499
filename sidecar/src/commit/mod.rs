//! The only owner of the producer. It commits for all tasks, while workers fill the next batch.
//!
//! Any error ends this thread, and with it the session.

mod changelog_batch;
mod end_txn;
mod pending_file;
mod producers;
mod query_routes;
mod transaction;

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use changelog_batch::commit_batch;
use crossbeam_channel::{Receiver, Sender, select_biased};
pub use end_txn::{EndTxn, finish_last_commit};
pub use producers::Producers;
use query_routes::{QueryRoutes, QueryTopics};
use transaction::{Member, Transaction};
use weir_engine::QuerySet;
use weir_kafka::{ErrorKind, KafkaError};
use weir_plan::TaskId;
use weir_supervisor::{CommitError, CommitErrorKind, End, Event, FinalCommit, Offsets, transactions};

use crate::{
    backpressure::Backpressure,
    changelog_writer::{ChangelogWriter, WritePermit, WriteRequest},
    running::RunningTask,
    threads,
    topology::Topology,
};

/// The queries that every task runs from now on.
pub struct QueryChange {
    pub revision: u64,
    pub set: Arc<QuerySet>,
    pub topics: QueryTopics,
}

enum Command {
    SetQueries(QueryChange),
    Add(Arc<RunningTask>, Offsets),
    SetInterval(Duration),
    Prove(Sender<()>),
    /// Answers with the tasks that committed.
    Finish(FinalCommit, Sender<Vec<TaskId>>),
}

pub struct Committer {
    commands: Option<Arc<Sender<Command>>>,
    writes: Option<Arc<Sender<WriteRequest>>>,
    backpressure: Arc<Backpressure>,
    thread: Option<JoinHandle<Result<(), End>>>,
}

impl Committer {
    pub fn start(
        topology: Arc<Topology>,
        producers: Producers,
        probes_queries: bool,
        events: Sender<Event>,
    ) -> io::Result<Self> {
        let (commands, received) = crossbeam_channel::unbounded();
        let (writes, requested) = crossbeam_channel::unbounded();
        let (backpressure, woken) = Backpressure::new(topology.process.share.clone());
        let backpressure = Arc::new(backpressure);
        let commit_loop = CommitLoop {
            topology,
            producers,
            queries: QueryRoutes::new(probes_queries),
            backpressure: backpressure.clone(),
            members: BTreeMap::new(),
            opening: Offsets::new(),
            interval: Duration::ZERO,
            last_round: None,
            last_keep_alive: Instant::now(),
        };
        let thread = threads::spawn("commit", move || {
            commit_loop
                .run(&received, &requested, &woken)
                .inspect_err(|end| drop(events.send(Event::Abort(end.clone()))))
        })?;
        Ok(Self {
            commands: Some(commands.into()),
            writes: Some(writes.into()),
            backpressure,
            thread: Some(thread),
        })
    }

    pub fn backpressure(&self) -> Arc<Backpressure> {
        self.backpressure.clone()
    }

    /// `opening` commits before any of its records. No worker may have the task yet.
    pub fn add(&self, task: Arc<RunningTask>, opening: Offsets) {
        self.backpressure.admit(&task.engine.lock());
        self.send(Command::Add(task, opening));
    }

    pub fn set_queries(&self, change: QueryChange) {
        self.send(Command::SetQueries(change));
    }

    pub fn set_interval(&self, interval: Duration) {
        self.send(Command::SetInterval(interval));
    }

    /// What it returns commits at once, even with nothing new, and answers if that has reached the broker.
    pub fn prover(&self) -> impl Fn(Sender<()>) + use<> {
        let commands = self.commands.as_ref().map(Arc::downgrade).unwrap_or_default();
        move |committed| drop(commands.upgrade().map(|commands| commands.send(Command::Prove(committed))))
    }

    pub fn changelog_writer(&self) -> (ChangelogWriter, WritePermit) {
        ChangelogWriter::new(self.writes.as_ref().map(Arc::downgrade).unwrap_or_default())
    }

    /// The tasks of `last.commit` that did commit: one whose store has failed cannot.
    pub fn finish(&mut self, last: FinalCommit) -> Result<Vec<TaskId>, End> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.send(Command::Finish(last, answer));
        answered.recv().map_err(|_| self.stop().unwrap_or(End::Outdated("the committer has stopped")))
    }

    /// Waits for the thread, and so for the producer to be destroyed.
    fn stop(&mut self) -> Option<End> {
        (self.commands, self.writes) = (None, None);
        self.thread.take()?.join().ok()?.err()
    }

    fn send(&self, command: Command) {
        // If the thread has stopped, the supervisor is about to hear of it.
        self.commands.as_ref().map(|commands| commands.send(command));
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.stop();
    }
}

struct CommitLoop {
    topology: Arc<Topology>,
    producers: Producers,
    queries: QueryRoutes,
    backpressure: Arc<Backpressure>,
    members: BTreeMap<TaskId, Member>,
    /// Of the tasks that have just come, so that many share one transaction.
    opening: Offsets,
    interval: Duration,
    last_round: Option<Instant>,
    last_keep_alive: Instant,
}

impl CommitLoop {
    fn run(
        mut self,
        commands: &Receiver<Command>,
        writes: &Receiver<WriteRequest>,
        woken: &Receiver<()>,
    ) -> Result<(), End> {
        loop {
            select_biased! {
                recv(commands) -> command => match command {
                    Ok(command) => self.obey(command)?,
                    Err(_) => return Ok(()),
                },
                recv(writes) -> request => match request {
                    Ok(request) => self.write(request)?,
                    Err(_) => return Ok(()),
                },
                recv(woken) -> _ => {}
                default(self.due().saturating_duration_since(Instant::now())) => {}
            }
            if commands.is_empty() {
                self.open()?;
            }
            if commands.is_empty() && self.due() <= Instant::now() {
                self.round()?;
            }
        }
    }

    /// A record that comes after a quiet spell is committed at once.
    fn due(&self) -> Instant {
        let keep_alive = self.last_keep_alive + self.topology.timers().keep_alive_interval;
        match self.last_round.filter(|_| !self.backpressure.is_full()) {
            _ if !self.backpressure.has_uncommitted() => keep_alive,
            Some(last_round) => {
                last_round.checked_add(self.interval).map_or(keep_alive, |due| due.min(keep_alive))
            }
            None => self.last_keep_alive,
        }
    }

    fn obey(&mut self, command: Command) -> Result<(), End> {
        match command {
            Command::Add(task, opening) => {
                let routes = self
                    .producers
                    .routes(&task)
                    .map_err(|error| failed(&error, std::slice::from_ref(&task.id)))?;
                self.backpressure.track(&mut task.engine.lock(), |_| ());
                self.members.insert(task.id.clone(), Member { task, routes, logged: None.into() });
                self.opening.extend(opening);
            }
            Command::SetQueries(change) => self.set_queries(&change)?,
            Command::SetInterval(interval) => self.interval = interval,
            Command::Prove(committed) => {
                if !self.commit(|_| true, Offsets::new(), false)?.is_empty() {
                    let _ = committed.send(());
                }
            }
            Command::Finish(FinalCommit { commit, discard, offsets }, answer) => {
                let committed = self.commit(|task| commit.contains(&task.id), offsets, true)?;
                for member in commit.iter().chain(&discard).filter_map(|task| self.members.remove(task)) {
                    self.backpressure.forget(&member.task.engine.lock());
                }
                let _ = answer.send(committed);
            }
        }
        Ok(())
    }

    fn write(&mut self, (batch, answer): WriteRequest) -> Result<(), End> {
        let tasks = [batch.task.clone()];
        let end = commit_batch(batch, &self.topology, &mut self.producers);
        let _ = answer.send(self.conclude(end, &tasks)?);
        Ok(())
    }

    /// One transaction holds the last outputs of the queries that go, and the starting offsets of those
    /// that come. The revision is settled only after it: its success shows that this process is not a
    /// fenced twin, and any later holder of the id reads the control topic first.
    fn set_queries(&mut self, QueryChange { revision, set, topics }: &QueryChange) -> Result<(), End> {
        self.queries.add(&mut self.producers, topics).map_err(|error| failed(&error, &[]))?;
        for member in self.members.values() {
            self.backpressure.track(&mut member.task.engine.lock(), |engine| engine.set_queries(set));
        }
        self.commit(|_| true, Offsets::new(), false)?;
        self.queries.keep(topics);
        self.topology.status.settle_queries(Some(*revision));
        Ok(())
    }

    fn round(&mut self) -> Result<(), End> {
        let now = Instant::now();
        let keeps_alive = now >= self.last_keep_alive + self.topology.timers().keep_alive_interval;
        if keeps_alive {
            self.last_keep_alive = now;
        }
        self.last_round = Some(now);
        self.backpressure.begin_round();
        self.commit(|task| keeps_alive || task.engine.lock().has_uncommitted(), Offsets::new(), keeps_alive)
            .map(drop)
    }

    fn commit(
        &mut self,
        chosen: impl Fn(&RunningTask) -> bool,
        offsets: Offsets,
        keeps_alive: bool,
    ) -> Result<Vec<TaskId>, End> {
        self.open()?;
        let is_sound = |task: &RunningTask| task.stores.iter().all(|(_, files)| files.failure().is_none());
        let members = self.members.values().filter(|member| chosen(&member.task) && is_sound(&member.task));

        let mut committed = Vec::new();
        for (members, offsets) in transactions(members, offsets, |member| member.task.is_suspect()) {
            let tasks: Vec<_> = members.iter().map(|member| member.task.id.clone()).collect();
            let transaction = Transaction {
                topology: &self.topology,
                producers: &mut self.producers,
                queries: &mut self.queries,
                backpressure: &self.backpressure,
                keeps_alive,
            };
            let outcome = transaction.commit(&members, offsets);
            self.conclude(outcome, &tasks)?;
            committed.extend(tasks);
        }
        Ok(committed)
    }

    /// Puts on record what the new tasks' changelogs hold, so that even their first commit can be checked.
    fn open(&mut self) -> Result<(), End> {
        let (offsets, Producers { own, end_txn, .. }) =
            (std::mem::take(&mut self.opening), &mut self.producers);
        if offsets.is_empty() {
            return Ok(());
        }
        let outcome = own.begin().and_then(|()| end_txn.commit(&self.topology, own, &offsets, || ()));
        self.conclude(outcome, &[])
    }

    /// Succeeds if another transaction may follow this one.
    fn conclude<T>(&self, outcome: Result<T, KafkaError>, tasks: &[TaskId]) -> Result<T, End> {
        let done = outcome.map_err(|error| {
            self.topology.process.metrics.failed_commits.inc();
            failed(&error, tasks)
        })?;
        self.producers
            .end_txn
            .spent(&self.topology, &self.producers.own)
            .map_or(Ok(done), |why| Err(End::EpochSpent(why)))
    }
}

fn failed(error: &KafkaError, tasks: &[TaskId]) -> End {
    let kind = match error.kind() {
        ErrorKind::Fenced => CommitErrorKind::Fenced,
        ErrorKind::Transient => CommitErrorKind::Transient,
        _ => CommitErrorKind::Refused,
    };
    let (topic, message) = (error.written_topic(), error.to_string());
    End::CommitFailed(CommitError { kind, topic, message, tasks: tasks.to_vec() }.into())
}

#[cfg(test)]
mod tests {
    use weir_plan::TopicRef;

    use super::*;

    fn blamed(error: &KafkaError) -> Option<TopicRef> {
        let End::CommitFailed(error) = failed(error, &[]) else { panic!("it is no failed commit") };
        error.topic
    }

    #[test]
    fn a_failed_write_is_known_by_its_topic_and_never_by_its_words() {
        let error = KafkaError::new(ErrorKind::Other, "writing to topic other: refused");
        assert_eq!(blamed(&error), None);
        let error = error.writing_to("out").context("committing");
        assert_eq!(blamed(&error), Some(TopicRef::local("out")));
        let remote = TopicRef { name: "out".into(), connection: Some("legacy".into()) };
        assert_eq!(blamed(&error.on_connection("legacy")), Some(remote));
    }
}
