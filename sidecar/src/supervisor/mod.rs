//! Runs one session after another. A session lasts from one initialisation of the transactional id
//! to the first transaction error.
//!
//! Nothing of a failed session is reused but the stores' files: no producer, buffer, position or
//! clock. A commit that reported an error may have succeeded, and a task may have left and come back.

mod blame;
mod certificate;
mod crew;
mod housekeeping;
mod lifecycle;
mod lost_input;
mod publish;
mod queries;
mod reconcile;
mod session;
mod slot;
mod start;
mod stopped;
mod survey;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

pub use lost_input::LostInput;
use weir_kafka::KafkaError;
use weir_plan::{
    TaskId,
    control::ControlState,
    report::{Problem, reason},
};

use crate::{
    commit::Stop,
    failure::{Failure, problem},
    process::Process,
    restore::{Inspected, Prepared},
    standalone::Standalone,
    state_dir::{Identity, StateDirError, Unit},
};

/// A session that lasted this long makes its failure the first in a row.
const STEADY: Duration = Duration::from_secs(30);

/// Names one attempt to start a unit, so that news of an earlier attempt is not taken for this one's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub unit: Unit,
    number: u64,
}

pub enum Event {
    Control(Result<ControlState, KafkaError>),
    /// The control topic's state, and the topics that are new in it.
    Described(Result<Box<session::Described>, KafkaError>),
    InputLost(Ticket, LostInput),
    Surveyed(Box<survey::Survey>),
    QueryTopics(Option<u64>, Result<crate::facts::Facts, KafkaError>),
    Prepared(Ticket, Result<Prepared, Failure>),
    Inspected(Ticket, Inspected),
    Restored(Ticket),
    Failed(Ticket, Failure),
    Closed(Unit),
    CommitterStopped,
    /// A reader of the stores wants to see a transaction commit.
    ProofWanted(crossbeam_channel::Sender<()>),
    /// A reader has found that the transactional id is no longer this session's.
    EpochLost,
}

/// Why a session is over, or never began.
pub enum End {
    Terminated,
    /// Something that a session is built on has changed.
    Outdated(&'static str),
    /// With no operator, the start of a session is what takes an edit further.
    EditDue,
    Failed(Problem),
    Commit(Stop),
    /// A later pod holds the ordinal.
    Retired,
    /// Trying again cannot help.
    Fatal(anyhow::Error),
}

impl From<KafkaError> for End {
    fn from(error: KafkaError) -> Self {
        Self::Failed(problem(reason::KAFKA_UNAVAILABLE, error))
    }
}

impl From<StateDirError> for End {
    fn from(error: StateDirError) -> Self {
        Self::Failed(problem(reason::STORE_FAILED, error))
    }
}

impl From<std::io::Error> for End {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(problem(reason::STARTING, format!("cannot start a thread: {error}")))
    }
}

impl From<Option<Stop>> for End {
    fn from(stop: Option<Stop>) -> Self {
        stop.map_or(Self::Outdated("the committer has stopped"), Self::Commit)
    }
}

/// What outlives a session. None of it bears on a result.
struct Memory {
    identity: Identity,
    standalone: Option<Standalone>,
    last_initialised: Option<Instant>,
    suspects: BTreeMap<TaskId, Suspicion>,
    blame: blame::Blame,
    rebuilt: BTreeMap<TaskId, Problem>,
    /// Since when each task that has files has been placed elsewhere.
    departed: BTreeMap<TaskId, Instant>,
}

/// A task was in a transaction that failed.
struct Suspicion {
    problem: Problem,
    failures_alone: u32,
    parked_until: Instant,
}

pub fn run(process: &Arc<Process>, identity: Identity, standalone: Option<Standalone>) -> anyhow::Result<()> {
    let mut memory = Memory {
        identity,
        standalone,
        last_initialised: None,
        suspects: BTreeMap::new(),
        blame: blame::Blame::default(),
        rebuilt: BTreeMap::new(),
        departed: BTreeMap::new(),
    };
    let outcome = run_sessions(process, &mut memory);
    if let Some(standalone) = memory.standalone {
        standalone.leave_group(process.settings.timers.call_timeout());
    }
    outcome
}

fn run_sessions(process: &Arc<Process>, memory: &mut Memory) -> anyhow::Result<()> {
    let mut failures = 0;
    while !process.is_terminated() {
        let began = Instant::now();
        let end = match start::session(process, memory) {
            Ok(session) => session.run(),
            Err(end) => end,
        };
        process.status.hide_all();
        process.catalog.close();
        process.stores.close_where(|path| process.state_dir.holds(path));
        failures = if began.elapsed() > STEADY { 1 } else { failures + 1 };

        let problem = match end {
            End::Terminated => break,
            End::Fatal(error) => return Err(error),
            End::Retired => return retire(process, memory),
            End::EditDue => {
                tracing::info!("the edit goes on to its next step");
                failures = 0;
                continue;
            }
            End::Failed(problem) => problem,
            End::Outdated(why) | End::Commit(Stop::EpochSpent(why)) => {
                failures = 0;
                problem(reason::STARTING, why)
            }
            End::Commit(Stop::Failed { error, tasks }) => {
                if memory.blame.assign(&error, process.settings.timers.query_retry_interval)
                    || memory.suspect(process, &error, tasks)
                {
                    // The query or the task waits, so the pod need not.
                    failures = 0;
                }
                problem(reason::TRANSACTION_FAILED, error)
            }
        };
        tracing::warn!(reason = problem.reason, "starting over: {}", problem.message);
        process.status.pod().problem = Some(problem);
        let _ = process.terminated.recv_timeout(process.settings.timers.backoff(failures.min(6)));
    }
    tracing::info!("stopped");
    Ok(())
}

/// A retired pod never initialises again, or it and its successor would fence each other for ever.
fn retire(process: &Process, memory: &Memory) -> anyhow::Result<()> {
    anyhow::ensure!(
        memory.standalone.is_none(),
        "another process has taken over the application {}",
        process.application_id
    );
    let problem =
        problem(reason::RETIRED, "a later pod holds this ordinal; this one will process nothing more");
    tracing::warn!(reason = problem.reason, "{}", problem.message);
    process.status.pod().problem = Some(problem);
    // Exiting would only have kubelet start it again.
    let _ = process.terminated.recv();
    Ok(())
}

impl Memory {
    /// Says whether the failure is put down to the tasks. Being fenced is no task's fault.
    fn suspect(&mut self, process: &Process, error: &KafkaError, tasks: Vec<TaskId>) -> bool {
        if error.kind() == weir_kafka::ErrorKind::Fenced || tasks.is_empty() {
            return false;
        }
        let alone = tasks.len() == 1;
        for task in tasks {
            let failures_alone =
                self.suspects.get(&task).map_or(0, |earlier| earlier.failures_alone) + u32::from(alone);
            // Each retry that fails restarts the other tasks too, so these waits grow fast.
            let wait = if failures_alone > 1 {
                4 * process.settings.timers.backoff(2 * failures_alone)
            } else {
                Duration::ZERO
            };
            let problem = problem(reason::WRITE_FAILED, format!("{error}; the task tries again by itself"));
            self.suspects
                .insert(task, Suspicion { problem, failures_alone, parked_until: Instant::now() + wait });
        }
        true
    }
}
