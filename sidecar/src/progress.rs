//! A thread that tells this pod's tasks how far the app's inputs and other tasks have come.
//!
//! Invariant: ends are read after offsets. An offset commits after its transaction's records are in their logs, so
//! these lie below the high watermarks. The offsets need not be stable: one that is out of date only says less.

use std::{
    io,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError, select};
use weir_engine::{ObservedOffsets, Position, ProgressTracker};
use weir_kafka::{Admin, KafkaError, OffsetSpec, TopicPartition};
use weir_plan::{Timing, control::Deployment};

use crate::{running::RunningTask, settings::Timers, threads};

/// After this many rounds with no change, it looks this many times less often, until a task gets a record.
const QUIET_ROUNDS: u32 = 10;
const MAX_HOLDERS: usize = 10;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

enum Command {
    Follow(ProgressTracker),
    /// Weak, so that a call which hangs keeps no store open.
    Add(Weak<RunningTask>),
}

/// The thread ends by itself once this is dropped. Nobody waits for it, since it writes nothing.
pub struct Progress {
    commands: Sender<Command>,
    nudge: Sender<()>,
}

impl Progress {
    pub fn start(admin: Admin, group: String, timers: Timers) -> io::Result<Self> {
        let ((commands, received), (nudge, nudged)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::bounded(1));
        let watched = Watched { total: Duration::ZERO, last: Instant::now() };
        let reader = ProgressReader { admin, group, timers, tracker: None, tasks: Vec::new(), watched };
        threads::spawn("progress", move || reader.run(&received, &nudged))?;
        Ok(Self { commands, nudge })
    }

    pub fn follow(&self, timing: &Timing, deployment: &Deployment) {
        let partitions = |topic: &str| deployment.pins.get(topic).map_or(0, |pin| pin.partitions);
        let _ = self.commands.send(Command::Follow(ProgressTracker::new(timing.clone(), partitions)));
    }

    pub fn add(&self, task: &Arc<RunningTask>) {
        if task.processing.timing.is_watching() {
            let _ = self.commands.send(Command::Add(Arc::downgrade(task)));
        }
    }

    /// For workers to say that records flow again.
    pub fn nudge(&self) -> Sender<()> {
        self.nudge.clone()
    }
}

struct ProgressReader {
    admin: Admin,
    group: String,
    timers: Timers,
    tracker: Option<ProgressTracker>,
    tasks: Vec<Weak<RunningTask>>,
    watched: Watched,
}

/// The time for which the inputs were in sight. Producers may have waited out the same outage as a call that hung, so
/// a long gap between two looks counts as a short one.
struct Watched {
    total: Duration,
    last: Instant,
}

impl Watched {
    fn advance(&mut self, now: Instant, longest_gap: Duration) -> Duration {
        self.total += now.duration_since(std::mem::replace(&mut self.last, now)).min(longest_gap);
        self.total
    }
}

impl ProgressReader {
    fn run(mut self, commands: &Receiver<Command>, nudged: &Receiver<()>) {
        let (interval, mut quiet_rounds, mut logged) = (self.timers.progress_interval, 0, None::<Instant>);
        loop {
            self.tasks.retain(|task| task.strong_count() > 0);
            let command =
                if self.tasks.is_empty() { commands.recv().map_err(Into::into) } else { commands.try_recv() };
            match command {
                Ok(command) => {
                    self.obey(command);
                    quiet_rounds = 0;
                    continue;
                }
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => {}
            }
            let next = Instant::now() + interval;
            match self.round() {
                Ok(true) => quiet_rounds = 0,
                Ok(false) => quiet_rounds = QUIET_ROUNDS.min(quiet_rounds + 1),
                Err(error) if logged.is_none_or(|at| at.elapsed() > LOG_INTERVAL) => {
                    logged = Some(Instant::now());
                    tracing::warn!(%error, "cannot follow the inputs' progress, so windows stay open");
                }
                Err(_) => {}
            }
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
            if quiet_rounds == QUIET_ROUNDS {
                select! {
                    recv(nudged) -> _ => {}
                    recv(commands) -> command => command.into_iter().for_each(|command| self.obey(command)),
                    default(interval * (QUIET_ROUNDS - 1)) => {}
                }
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Follow(tracker) => self.tracker = Some(tracker),
            Command::Add(task) => self.tasks.push(task),
        }
    }

    /// Tells whether anything has changed.
    fn round(&mut self) -> Result<bool, KafkaError> {
        let Some(tracker) = &mut self.tracker else { return Ok(false) };
        let partitions: Vec<_> =
            tracker.partitions().map(|(topic, index)| TopicPartition::new(topic, index)).collect();
        let read = self.admin.group_offsets(&self.group).and_then(|committed| {
            Ok((committed, self.admin.list_offsets_each(&partitions, OffsetSpec::HighWatermark)?))
        });
        // What cannot be seen is not idle: its producers may be waiting for the same broker.
        let ((committed, ends), failure) = match read {
            Ok(read) => (read, None),
            Err(error) => (Default::default(), Some(error)),
        };
        let committed: std::collections::BTreeMap<_, _> = committed
            .into_iter()
            .map(|(at, it)| (at, Position { offset: it.offset, metadata: it.metadata }))
            .collect();
        let look = |topic: &str, index| {
            let partition = TopicPartition::new(topic, index);
            ObservedOffsets {
                committed: committed.get(&partition),
                end: ends.get(&partition).and_then(|end| end.clone().ok()),
            }
        };
        let now = self.watched.advance(Instant::now(), self.timers.progress_interval * (QUIET_ROUNDS + 2));
        let has_changed = tracker.observe(look, millis(now));

        for task in self.tasks.iter().filter_map(Weak::upgrade) {
            if tracker.timing(&task.id) == Some(&task.processing.timing) {
                *task.marks.lock() = tracker.marks(&task.id);
                let holders = tracker.holders(&task.id, millis(self.timers.hold_report_delay));
                task.view.lock().held_by =
                    holders.into_iter().filter(|_| failure.is_none()).take(MAX_HOLDERS).collect();
            }
        }
        failure.map_or(Ok(has_changed), Err)
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_in_watching_is_not_idle_time() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut watched = Watched { total: Duration::ZERO, last: start };
        assert_eq!(watched.advance(start + second, second * 2), second);
        assert_eq!(watched.advance(start + second * 60, second * 2), second * 3);
        assert_eq!(watched.advance(start + second * 61, second * 2), second * 4);
    }
}
