//! The only owner of the producer. It commits for all tasks, while workers fill the next batch.
//!
//! Any error ends this thread, and with it the session.

mod closer;
mod note;
mod outlet;
mod pace;
mod query_outlet;
mod scribe;
mod transaction;

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

pub use closer::{Closer, finish_last_commit};
use crossbeam_channel::{Receiver, Sender, select_biased};
pub use outlet::Outlets;
pub use pace::Pace;
pub use query_outlet::{FIRST_QUERY_DESTINATION, QueryTopics};
pub use scribe::{Page, Permit, Scribe};
use transaction::{Member, Transaction};
use weir_engine::QuerySet;
use weir_kafka::{CommittedOffset, KafkaError, TopicPartition};
use weir_plan::TaskId;

use crate::{process::Process, running::RunningTask, supervisor::Event, threads};

pub type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

/// Why the committer has stopped.
#[derive(Debug)]
pub enum Stop {
    /// The transaction may have committed all the same.
    Failed { error: KafkaError, tasks: Vec<TaskId> },
    /// The last transaction committed, and a copy of its closing request may yet arrive. It says why.
    EpochSpent(&'static str),
}

/// The last transaction of some tasks. Their workers must have let go of them.
#[derive(Default)]
pub struct Farewell {
    /// They commit even with nothing new, so that the transaction holds their offsets.
    pub commit: Vec<TaskId>,
    /// They go with what they have not committed.
    pub discard: Vec<TaskId>,
    /// Of tasks that were not running.
    pub offsets: Offsets,
}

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
    /// Answers with the end of the records.
    Write(Box<Page>, Sender<Option<i64>>),
    /// Answers with the tasks that committed.
    Finish(Farewell, Sender<Vec<TaskId>>),
}

pub struct Committer {
    commands: Option<Arc<Sender<Command>>>,
    thread: Option<JoinHandle<Result<(), Stop>>>,
}

impl Committer {
    pub fn start(
        process: Arc<Process>,
        outlets: Outlets,
        events: Sender<Event>,
    ) -> io::Result<(Self, Arc<Pace>)> {
        let (commands, received) = crossbeam_channel::unbounded();
        let (pace, woken) = Pace::new(process.budget.open_batch);
        let pace = Arc::new(pace);
        let rounds = Rounds {
            process,
            outlets,
            pace: pace.clone(),
            members: BTreeMap::new(),
            opening: Offsets::new(),
            interval: Duration::ZERO,
            last_round: None,
            last_keep_alive: Instant::now(),
        };
        let thread = threads::spawn("commit", move || {
            let outcome = rounds.run(&received, &woken);
            let _ = events.send(Event::CommitterStopped);
            outcome
        })?;
        Ok((Self { commands: Some(Arc::new(commands)), thread: Some(thread) }, pace))
    }

    /// `opening` commits before any of its records.
    pub fn add(&self, task: Arc<RunningTask>, opening: Offsets) {
        self.send(Command::Add(task, opening));
    }

    pub fn set_queries(&self, change: QueryChange) {
        self.send(Command::SetQueries(change));
    }

    pub fn set_interval(&self, interval: Duration) {
        self.send(Command::SetInterval(interval));
    }

    /// Commits at once, even with nothing new, and answers if that has reached the broker.
    pub fn prove(&self, committed: Sender<()>) {
        self.send(Command::Prove(committed));
    }

    pub fn scribe(&self) -> (Scribe, Permit) {
        Scribe::new(self.commands.as_ref().map(Arc::downgrade).unwrap_or_default())
    }

    /// The tasks of `farewell.commit` that did commit: one whose store has failed cannot.
    pub fn finish(&mut self, farewell: Farewell) -> Result<Vec<TaskId>, Option<Stop>> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.send(Command::Finish(farewell, answer));
        answered.recv().map_err(|_| self.stop())
    }

    /// Waits for the thread, and so for the producer to be destroyed.
    pub fn stop(&mut self) -> Option<Stop> {
        self.commands = None;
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

struct Rounds {
    process: Arc<Process>,
    outlets: Outlets,
    pace: Arc<Pace>,
    members: BTreeMap<TaskId, Member>,
    /// Of the tasks that have just come, so that many share one transaction.
    opening: Offsets,
    interval: Duration,
    last_round: Option<Instant>,
    last_keep_alive: Instant,
}

impl Rounds {
    fn run(mut self, commands: &Receiver<Command>, woken: &Receiver<()>) -> Result<(), Stop> {
        loop {
            select_biased! {
                recv(commands) -> command => match command {
                    Ok(command) => self.obey(command)?,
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
        let keep_alive = self.last_keep_alive + self.process.settings.timers.keep_alive_interval;
        match self.last_round.filter(|_| !self.pace.is_full()) {
            _ if !self.pace.has_uncommitted() => keep_alive,
            Some(last_round) => {
                last_round.checked_add(self.interval).map_or(keep_alive, |due| due.min(keep_alive))
            }
            None => self.last_keep_alive,
        }
    }

    fn obey(&mut self, command: Command) -> Result<(), Stop> {
        match command {
            Command::Add(task, opening) => {
                let routes = self
                    .outlets
                    .routes(&task)
                    .map_err(|error| Stop::Failed { error, tasks: vec![task.id.clone()] })?;
                self.pace.track(&mut task.engine.lock(), |_| ());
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
            Command::Write(page, answer) => {
                let tasks = vec![page.task.clone()];
                let end = page.commit(&self.process, &mut self.outlets);
                let _ = answer.send(self.conclude(end, &tasks)?);
            }
            Command::Finish(Farewell { commit, discard, offsets }, answer) => {
                let committed = self.commit(|task| commit.contains(&task.id), offsets, true)?;
                for member in commit.iter().chain(&discard).filter_map(|task| self.members.remove(task)) {
                    self.pace.forget(&member.task.engine.lock());
                }
                let _ = answer.send(committed);
            }
        }
        Ok(())
    }

    /// One transaction holds the last outputs of the queries that go, and the starting offsets of those
    /// that come. The revision is settled only after it: its success shows that this process is not a
    /// fenced twin, and any later holder of the id reads the control topic first.
    fn set_queries(&mut self, QueryChange { revision, set, topics }: &QueryChange) -> Result<(), Stop> {
        self.outlets.add_query_routes(topics).map_err(|error| Stop::Failed { error, tasks: Vec::new() })?;
        for member in self.members.values() {
            self.pace.track(&mut member.task.engine.lock(), |engine| engine.set_queries(set));
        }
        self.commit(|_| true, Offsets::new(), false)?;
        self.outlets.keep_query_routes(topics);
        self.process.status.settle_queries(Some(*revision));
        Ok(())
    }

    fn round(&mut self) -> Result<(), Stop> {
        let now = Instant::now();
        let keeps_alive = now >= self.last_keep_alive + self.process.settings.timers.keep_alive_interval;
        if keeps_alive {
            self.last_keep_alive = now;
        }
        self.last_round = Some(now);
        self.pace.begin_round();
        self.commit(|task| keeps_alive || task.engine.lock().has_uncommitted(), Offsets::new(), keeps_alive)
            .map(drop)
    }

    /// Tasks that were in a failed transaction commit one at a time. So the one that cannot write
    /// is found and parked, and a missing sink does not stop the pod.
    fn commit(
        &mut self,
        chosen: impl Fn(&RunningTask) -> bool,
        offsets: Offsets,
        keeps_alive: bool,
    ) -> Result<Vec<TaskId>, Stop> {
        self.open()?;
        let is_sound = |task: &RunningTask| task.stores.iter().all(|(_, files)| files.failure().is_none());
        let members = self.members.values().filter(|member| chosen(&member.task) && is_sound(&member.task));
        let (suspects, others): (Vec<_>, Vec<_>) = members.partition(|member| member.task.is_suspect());
        let groups = std::iter::once((others, offsets))
            .chain(suspects.into_iter().map(|suspect| (vec![suspect], Offsets::new())));

        let mut committed = Vec::new();
        for (members, offsets) in
            groups.filter(|(members, offsets)| !members.is_empty() || !offsets.is_empty())
        {
            let tasks: Vec<_> = members.iter().map(|member| member.task.id.clone()).collect();
            let transaction = Transaction {
                process: &self.process,
                outlets: &mut self.outlets,
                pace: &self.pace,
                keeps_alive,
            };
            let outcome = transaction.commit(&members, offsets);
            self.conclude(outcome, &tasks)?;
            committed.extend(tasks);
        }
        Ok(committed)
    }

    /// Puts on record what the new tasks' changelogs hold, so that even their first commit can be checked.
    fn open(&mut self) -> Result<(), Stop> {
        let (offsets, Outlets { own, closer, .. }) = (std::mem::take(&mut self.opening), &mut self.outlets);
        if offsets.is_empty() {
            return Ok(());
        }
        let outcome = own.begin().and_then(|()| closer.commit(&self.process, own, &offsets, || ()));
        self.conclude(outcome, &[])
    }

    /// Succeeds if another transaction may follow this one.
    fn conclude<T>(&self, outcome: Result<T, KafkaError>, tasks: &[TaskId]) -> Result<T, Stop> {
        let done = outcome.map_err(|error| {
            self.process.metrics.failed_commits.inc();
            Stop::Failed { error, tasks: tasks.to_vec() }
        })?;
        self.outlets
            .closer
            .spent(&self.process, &self.outlets.own)
            .map_or(Ok(done), |why| Err(Stop::EpochSpent(why)))
    }
}
