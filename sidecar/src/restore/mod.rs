//! Brings stores up to their changelogs, and keeps standbys and global stores there.
//!
//! Restorers have threads and consumers of their own, so running tasks go on committing meanwhile.

mod audit;
mod feed;
mod inspect;
mod job;
mod logs;
mod prepare;
mod rewrite;
mod scan;
mod verdict;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
pub use feed::Feed;
pub use inspect::{Inspected, InspectedStore, Inspection};
pub use job::Job;
pub use logs::Sources;
pub use prepare::{Outset, Preparation, Prepared};
use weir_kafka::{BatchConsumer, Message, Notice, PartitionKey, TopicPartition};

use crate::{
    clock::now_ms,
    crash::{self, Point},
    failure::Failure,
    process::Process,
    state_dir::Unit,
    supervisor::Event,
    threads::{Done, Poller},
};

const BATCH_RECORDS: usize = 4096;

/// A transaction marker wakes no poll, and most changelogs end in one.
const MARKER_WAIT: Duration = Duration::from_millis(3);
const FOLLOW_WAIT: Duration = Duration::from_millis(250);

pub enum Command {
    Add(Job),
    /// Once this is done, the restorer holds none of the unit's stores.
    Remove(Unit, Done),
    /// High watermarks, and the time before they were asked for.
    Ends(BTreeMap<TopicPartition, i64>, i64),
}

pub fn start(
    process: Arc<Process>,
    consumer: BatchConsumer,
    events: Sender<Event>,
) -> std::io::Result<Poller<Command>> {
    let waker = consumer.waker();
    let restorer = Restorer { process, consumer, events, jobs: BTreeMap::new(), fetched: HashMap::new() };
    Poller::start("restore", waker, |commands| restorer.run(&commands))
}

struct Restorer {
    process: Arc<Process>,
    consumer: BatchConsumer,
    events: Sender<Event>,
    jobs: BTreeMap<Unit, Job>,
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

    fn add(&mut self, mut job: Job) {
        job.publish();
        let (unit, is_long) = (job.unit().clone(), |feed: &Feed| {
            feed.remaining() > 4 * self.process.settings.timers.flush_records
        });
        let bulk =
            job.feeds.iter().filter(|feed| is_long(feed)).try_for_each(|feed| feed.store.set_restoring(true));
        let partitions: Vec<_> = job
            .feeds
            .iter()
            .filter(|feed| wants_more(&job, feed))
            .map(|feed| feed.partition.clone())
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
            self.fetched.insert(self.consumer.start(&partition, offset)?, partition);
        }
        Ok(())
    }

    fn first_wanted(&self, partition: &TopicPartition) -> Option<i64> {
        let feeds =
            self.jobs.values().flat_map(|job| job.feeds.iter().filter(move |feed| wants_more(job, feed)));
        feeds.filter(|feed| feed.partition == *partition).map(Feed::wanted).min()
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

    fn remove(&mut self, unit: &Unit) -> Option<Job> {
        let job = self.jobs.remove(unit);
        self.stop_unwanted();
        job
    }

    fn fail(&mut self, unit: &Unit, failure: Failure) {
        if let Some(Job { ticket, .. }) = self.remove(unit) {
            let _ = self.events.send(Event::Failed(ticket, failure));
        }
    }

    fn confirm_ends(&mut self, ends: &BTreeMap<TopicPartition, i64>, at_ms: i64) {
        for feed in self.jobs.values_mut().flat_map(|job| &mut job.feeds) {
            // A store that fails keeps its failure, where the supervisor finds it.
            let _ = ends.get(&feed.partition).map(|end| feed.confirm_end(*end, at_ms));
        }
    }

    fn poll(&mut self) {
        let hurry = self.jobs.values().any(|job| !job.reached_target);
        let batch = self.consumer.poll(if hurry { MARKER_WAIT } else { FOLLOW_WAIT }, BATCH_RECORDS);
        let (now_ms, mut failures) = (now_ms(), BTreeMap::new());
        let mut each_feed = |partition: &TopicPartition, step: &dyn Fn(&mut Feed) -> Result<(), Failure>| {
            for (unit, job) in &mut self.jobs {
                if !failures.contains_key(unit)
                    && let Err(failure) =
                        job.feeds.iter_mut().filter(|feed| feed.partition == *partition).try_for_each(step)
                {
                    failures.insert(unit.clone(), failure);
                }
            }
        };
        for (key, run) in batch.runs() {
            let Some(partition) = self.fetched.get(&key) else { continue };
            let end = self.consumer.high_watermark(partition);
            for part in run.chunk_by(|a, b| a.notice().is_none() && b.notice().is_none()) {
                each_feed(partition, &|feed| take(feed, part, end, now_ms));
            }
        }
        // The consumer's position counts only now that all it has passed is in the stores.
        for partition in self.fetched.values() {
            if let Some(position) = self.consumer.position(partition) {
                let end = self.consumer.high_watermark(partition);
                let is_news = |feed: &Feed| position > feed.wanted() || end > Some(feed.mark.seen_end);
                each_feed(partition, &|feed| {
                    if is_news(feed) { feed.pass(position, end, now_ms) } else { Ok(()) }
                });
            }
        }
        let records = batch.messages().iter().filter(|message| message.notice().is_none()).count();
        drop(batch);
        failures.into_iter().for_each(|(unit, failure)| self.fail(&unit, failure));
        self.jobs.values_mut().for_each(Job::publish);
        if records > 0 {
            self.process.metrics.restored_records.inc_by(records as u64);
            crash::point(Point::RestoreApplied);
            self.process.stores.settle_restore();
        }
    }

    fn finish_jobs(&mut self) {
        let finished = self.jobs.values_mut().filter(|job| !job.reached_target && job.is_at_target());
        let finished: Vec<_> = finished.map(|job| (job.ticket.clone(), job.follows, job.finish())).collect();
        for (ticket, follows, outcome) in finished {
            crash::point(Point::RestoreDone);
            match outcome {
                Ok(()) if follows => self.stop_unwanted(),
                Ok(()) => drop(self.remove(&ticket.unit)),
                Err(error) => {
                    self.fail(&ticket.unit, error.into());
                    continue;
                }
            }
            let _ = self.events.send(Event::Restored(ticket));
        }
    }
}

fn wants_more(job: &Job, feed: &Feed) -> bool {
    !feed.reached_target() || (job.follows && !feed.stops_at_target)
}

/// `part` is some records, or one notice.
fn take(feed: &mut Feed, part: &[Message], high_watermark: Option<i64>, now_ms: i64) -> Result<(), Failure> {
    match part.first().and_then(Message::notice) {
        None => {
            feed.apply(part, now_ms)?;
            feed.advance(feed.mark.offset, high_watermark, now_ms)
        }
        // The target will never come: the log was cut back after we read its end.
        Some(Notice::End(_)) if high_watermark.is_some_and(|end| end < feed.target) => Err(Failure::Recheck),
        Some(Notice::End(offset)) => feed.pass(offset, high_watermark, now_ms),
        Some(Notice::OutOfRange(_)) => Err(Failure::Recheck),
        Some(Notice::Failed(error)) if error.is_transient() => Ok(()),
        Some(Notice::Failed(error)) => Err(error.context(format_args!("reading {}", feed.partition)).into()),
    }
}
