//! Brings stores up to their changelogs, and keeps standbys and global stores there.
//!
//! Restorers have threads and consumers of their own, so running tasks go on committing meanwhile.

mod changelogs;
mod inspect;
mod job;
mod partition;
mod prepare;
mod rewrite;
mod scan;
mod tail_check;
mod validation;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

pub use changelogs::ChangelogReader;
use crossbeam_channel::{Receiver, Sender, TryRecvError};
pub use inspect::{Inspected, InspectedStore, Inspection};
pub use job::RestoreJob;
pub use partition::PartitionRestore;
pub use prepare::{Preparation, Prepared, StartingPoint};
use weir_kafka::{Message, Notice, PartitionKey, TopicPartition};
use weir_supervisor::{Event, Failure, Unit};

use crate::{
    clock::now_ms,
    consumer::Consumer,
    crash::{self, Point},
    threads::{Done, Poller},
    topology::Topology,
};

const BATCH_RECORDS: usize = 4096;

/// A transaction marker wakes no poll, and most changelogs end in one.
const MARKER_WAIT: Duration = Duration::from_millis(3);
const FOLLOW_WAIT: Duration = Duration::from_millis(250);

pub enum Command {
    Add(RestoreJob),
    /// Once this is done, the restorer holds none of the unit's stores.
    Remove(Unit, Done),
    /// High watermarks, and the time before they were asked for.
    Ends(BTreeMap<TopicPartition, i64>, i64),
}

pub fn start(
    topology: Arc<Topology>,
    consumer: Consumer,
    events: Sender<Event>,
) -> std::io::Result<Poller<Command>> {
    let waker = consumer.waker();
    let restorer = Restorer { topology, consumer, events, jobs: BTreeMap::new(), fetched: HashMap::new() };
    Poller::start("restore", waker, |commands| restorer.run(&commands))
}

struct Restorer {
    topology: Arc<Topology>,
    consumer: Consumer,
    events: Sender<Event>,
    jobs: BTreeMap<Unit, RestoreJob>,
    /// Several stores can follow one partition.
    fetched: HashMap<PartitionKey, TopicPartition>,
}

impl Restorer {
    fn run(mut self, commands: &Receiver<Command>) {
        loop {
            let command =
                if self.jobs.is_empty() { commands.recv().map_err(Into::into) } else { commands.try_recv() };
            match command {
                Ok(Command::Add(job)) => self.add(job),
                Ok(Command::Remove(unit, _done)) => drop(self.remove(&unit)),
                Ok(Command::Ends(ends, at_ms)) => self.confirm_ends(&ends, at_ms),
                Err(TryRecvError::Empty) => self.poll(),
                Err(TryRecvError::Disconnected) => return,
            }
            self.finish_jobs();
        }
    }

    /// A consumer that was made anew has started no partition.
    fn follow_share(&mut self) {
        if !self.consumer.follow_share() {
            return;
        }
        for partition in std::mem::take(&mut self.fetched).into_values() {
            let Err(failure) = self.fetch(partition.clone()) else { continue };
            let reads_it = |job: &&RestoreJob| job.partitions.iter().any(|own| own.partition == partition);
            let units: Vec<_> = self.jobs.values().filter(reads_it).map(|job| job.unit().clone()).collect();
            units.iter().for_each(|unit| self.fail(unit, failure.clone()));
        }
    }

    fn add(&mut self, mut job: RestoreJob) {
        self.follow_share();
        job.publish();
        let (unit, is_long) = (job.unit().clone(), |restore: &PartitionRestore| {
            restore.remaining() > 4 * self.topology.timers().flush_records
        });
        let bulk = job
            .partitions
            .iter()
            .filter(|restore| is_long(restore))
            .try_for_each(|restore| restore.store.set_restoring(true));
        let partitions: Vec<_> = job
            .partitions
            .iter()
            .filter(|restore| wants_more(&job, restore))
            .map(|restore| restore.partition.clone())
            .collect();
        self.jobs.insert(unit.clone(), job);
        let started = bulk
            .map_err(Failure::from)
            .and_then(|()| partitions.into_iter().try_for_each(|partition| self.fetch(partition)));
        if let Err(failure) = started {
            self.fail(&unit, failure);
        }
    }

    fn fetch(&mut self, partition: TopicPartition) -> Result<(), Failure> {
        if let Some(offset) = self.first_wanted(&partition) {
            self.fetched.insert(self.consumer.start(&partition, offset).map_err(Failure::kafka)?, partition);
        }
        Ok(())
    }

    fn first_wanted(&self, partition: &TopicPartition) -> Option<i64> {
        let partitions = self
            .jobs
            .values()
            .flat_map(|job| job.partitions.iter().filter(move |restore| wants_more(job, restore)));
        partitions.filter(|restore| restore.partition == *partition).map(PartitionRestore::wanted).min()
    }

    fn stop_unwanted(&mut self) {
        let unwanted: Vec<_> = self
            .fetched
            .iter()
            .filter(|(_, partition)| self.first_wanted(partition).is_none())
            .map(|(key, _)| *key)
            .collect();
        for partition in unwanted.iter().filter_map(|key| self.fetched.remove(key)) {
            self.consumer.stop(&partition);
        }
    }

    fn remove(&mut self, unit: &Unit) -> Option<RestoreJob> {
        let job = self.jobs.remove(unit);
        self.stop_unwanted();
        job
    }

    fn fail(&mut self, unit: &Unit, failure: Failure) {
        if let Some(RestoreJob { attempt, .. }) = self.remove(unit) {
            let _ = self.events.send(Event::Failed(attempt, failure));
        }
    }

    fn confirm_ends(&mut self, ends: &BTreeMap<TopicPartition, i64>, at_ms: i64) {
        for restore in self.jobs.values_mut().flat_map(|job| &mut job.partitions) {
            // A store that fails keeps its failure, where the supervisor finds it.
            let _ = ends.get(&restore.partition).map(|end| restore.confirm_end(*end, at_ms));
        }
    }

    fn poll(&mut self) {
        self.follow_share();
        let hurry = self.jobs.values().any(|job| !job.reached_target);
        let batch = self.consumer.poll(if hurry { MARKER_WAIT } else { FOLLOW_WAIT }, BATCH_RECORDS);
        let (now_ms, mut failures) = (now_ms(), BTreeMap::new());
        let mut each_restore =
            |partition: &TopicPartition, step: &dyn Fn(&mut PartitionRestore) -> Result<(), Failure>| {
                for (unit, job) in &mut self.jobs {
                    if !failures.contains_key(unit)
                        && let Err(failure) = job
                            .partitions
                            .iter_mut()
                            .filter(|restore| restore.partition == *partition)
                            .try_for_each(step)
                    {
                        failures.insert(unit.clone(), failure);
                    }
                }
            };
        for (key, run) in batch.runs() {
            let Some(partition) = self.fetched.get(&key) else { continue };
            let end = self.consumer.high_watermark(partition);
            for part in run.chunk_by(|a, b| a.notice().is_none() && b.notice().is_none()) {
                each_restore(partition, &|restore| take(restore, part, end, now_ms));
            }
        }
        // The consumer's position counts only now that all it has passed is in the stores.
        for partition in self.fetched.values() {
            if let Some(position) = self.consumer.position(partition) {
                let end = self.consumer.high_watermark(partition);
                let is_news = |restore: &PartitionRestore| {
                    position > restore.wanted() || end > Some(restore.mark.seen_end)
                };
                each_restore(partition, &|restore| {
                    if is_news(restore) { restore.pass(position, end, now_ms) } else { Ok(()) }
                });
            }
        }
        let records = batch.messages().iter().filter(|message| message.notice().is_none()).count();
        drop(batch);
        failures.into_iter().for_each(|(unit, failure)| self.fail(&unit, failure));
        self.jobs.values_mut().for_each(RestoreJob::publish);
        if records > 0 {
            self.topology.process.metrics.restored_records.inc_by(records as u64);
            crash::point(Point::RestoreApplied);
            self.topology.process.stores.settle_restore();
        }
    }

    fn finish_jobs(&mut self) {
        let finished = self.jobs.values_mut().filter(|job| !job.reached_target && job.is_at_target());
        let finished: Vec<_> = finished.map(|job| (job.attempt.clone(), job.follows, job.finish())).collect();
        for (attempt, follows, outcome) in finished {
            crash::point(Point::RestoreDone);
            match outcome {
                Ok(()) if follows => self.stop_unwanted(),
                Ok(()) => drop(self.remove(&attempt.unit)),
                Err(error) => {
                    self.fail(&attempt.unit, error.into());
                    continue;
                }
            }
            let _ = self.events.send(Event::Restored(attempt));
        }
    }
}

fn wants_more(job: &RestoreJob, restore: &PartitionRestore) -> bool {
    !restore.reached_target() || (job.follows && !restore.stops_at_target)
}

/// `part` is some records, or one notice.
fn take(
    restore: &mut PartitionRestore,
    part: &[Message],
    high_watermark: Option<i64>,
    now_ms: i64,
) -> Result<(), Failure> {
    match part.first().and_then(Message::notice) {
        None => {
            restore.apply(part, now_ms)?;
            restore.advance(restore.mark.offset, high_watermark, now_ms)
        }
        // The target will never come: the log was cut back after we read its end.
        Some(Notice::End(_)) if high_watermark.is_some_and(|end| end < restore.target) => {
            Err(Failure::Recheck)
        }
        Some(Notice::End(offset)) => restore.pass(offset, high_watermark, now_ms),
        Some(Notice::OutOfRange(_)) => Err(Failure::Recheck),
        Some(Notice::Failed(error)) if error.is_transient() => Ok(()),
        Some(Notice::Failed(error)) => {
            Err(Failure::kafka(error.context(format_args!("reading {}", restore.partition))))
        }
    }
}
