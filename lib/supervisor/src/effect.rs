//! What the supervisor has a driver do. Each names the event that answers it, if one does.

use std::{collections::BTreeMap, sync::Arc};

use weir_plan::{
    StorePlan, TaskId, TopicId, TopicPartition, TopicRef,
    control::{ControlState, Deployment, GrantNumber, QueryRecord},
    report::{Problem, TaskState},
};

use crate::{
    binding::{Offsets, RestoreSource, TaskBinding},
    config::Identity,
    failure::Failure,
    topics::{TopicInfo, TopicMetadata},
    unit::{Attempt, Unit},
};

/// Queries are numbered from here, far above the destinations of any program.
pub const FIRST_QUERY_DESTINATION: usize = 1 << 30;

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Make the session's clients.
    Connect,
    Start(StartEffect),
    Session(SessionEffect),
    Task(TaskEffect),
    /// In the background: `Described`.
    DescribeTopics(Purpose, Vec<TopicRef>),
    /// With a new process id, if `renews`: `IdentitySaved`.
    SaveIdentity {
        identity: Identity,
        renews: bool,
    },
    /// Why the pod as a whole cannot work.
    ShowProblem(Option<Problem>),
    /// Stop every thread, destroy the producer, drop all that is not in the stores' files, and close those: `SessionClosed`.
    CloseSession,
    Exit(Result<(), String>),
}

/// Between `Connect` and the session's first task.
#[derive(Debug, PartialEq)]
pub enum StartEffect {
    /// Send the commit again that this process, or the volume's last holder, got no answer to.
    FinishLastCommit,
    /// Play the operator's part, and read the control topic: `Deployed`.
    Deploy,
    /// Read the control topic from its start: `Control` or `NoControlTopic`.
    OpenControl,
    /// Wait briefly for more of it: `Control`.
    PollControl,
    /// Read it up to its high watermark: `Control`.
    ReadControl,
    /// Initialise the transactional id.
    Initialise {
        max_batch_bytes: usize,
    },
    RemoveAllState,
    /// From now on, each change of the control topic comes as `Control`. With `probes_queries`, the first record of each
    /// query's topic is awaited alone.
    StartThreads {
        probes_queries: bool,
        deployment: Arc<Deployment>,
        topics: Arc<TopicMetadata>,
    },
}

#[derive(Debug, PartialEq)]
pub enum SessionEffect {
    /// Tasks that start from now on run this.
    LoadPlan(Arc<Deployment>, Arc<TopicMetadata>),
    /// Every task runs these from now on, and no others.
    SetQueries {
        revision: u64,
        queries: Vec<BoundQuery>,
    },
    /// Start and stop named topologies, as the loaded plan lists them.
    FollowTopologies,
    /// Tell readers of the stores where the tasks are, and what this pod has.
    Publish(Arc<ControlState>, Vec<(Unit, LocalCopy)>),
    /// In the background: `CertificateSent`.
    WriteCertificate(Arc<str>),
    /// In the background: `Snapshot`.
    TakeSnapshot(SnapshotRequest),
    /// Trim the caches, and list the directory: `StoredTasks`, unless that fails.
    Tidy,
    FinalCommit(FinalCommit),
    /// The stable offsets of these inputs, in the background: `OffsetsRead`.
    ReadOffsets(BTreeMap<TaskId, Vec<TopicPartition>>),
    /// As `FinalCommit`: `RevokedCommitted`.
    CommitRevoked(FinalCommit),
    /// In the background: `ReleasesWritten`.
    WriteReleases(Vec<(TaskId, GrantNumber)>),
}

/// For one task or global store.
#[derive(Debug, PartialEq)]
pub enum TaskEffect {
    /// List the task in the pod's status. A standby has no grant and no inputs.
    Show {
        task: TaskId,
        grant: Option<GrantNumber>,
        inputs: Vec<TopicPartition>,
        rebuilt: Option<Problem>,
    },
    ShowState(TaskId, TaskState, Option<Problem>),
    Hide(TaskId),
    /// Read the stable offsets and then the changelogs' ends, and open the stores, in the background: `Prepared`.
    /// `last_failure` may say that the stores have to be thrown away, or a changelog rewritten.
    Prepare {
        attempt: Attempt,
        source: RestoreSource,
        last_failure: Option<Failure>,
    },
    /// Open a stopped task's stores for readers, in the background: `Inspected`.
    Inspect(Inspection),
    /// Bring what was prepared or inspected up to date, in the background: `Restored` or `Failed`. One that `follows`
    /// goes on after that. One that `proves_disk` is not done until a write has succeeded.
    Restore {
        attempt: Attempt,
        worker: usize,
        follows: bool,
        proves_disk: bool,
    },
    /// Hand a restored task to the committer and its worker, and show that it runs. It may answer `Failed`, at once or later.
    Launch(Launch),
    /// Take the unit from its readers, worker and restorer, and let it write no changelog. Only the committer may keep it.
    Detach(Unit),
    /// Close its stores, in the background: `Closed`.
    Close(Unit, Files),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The topics that are new in a state of the control topic.
    Control,
    /// The queries' topics, under this revision of the queries.
    Queries(Option<u64>),
}

/// The last transaction of some tasks, which are detached.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FinalCommit {
    /// They commit even with nothing new, so that the transaction holds their offsets.
    pub commit: Vec<TaskId>,
    /// They go with what they have not committed.
    pub discard: Vec<TaskId>,
    /// Of tasks that were not running.
    pub offsets: Offsets,
}

#[derive(Debug, PartialEq)]
pub struct Launch {
    pub attempt: Attempt,
    pub task: TaskId,
    pub binding: Arc<TaskBinding>,
    pub worker: usize,
    /// It was in a transaction that failed, as this says, and so commits alone.
    pub suspicion: Option<Problem>,
}

#[derive(Debug, PartialEq)]
pub struct Inspection {
    pub attempt: Attempt,
    pub task: TaskId,
    /// Each with the id that the plan pins for its changelog.
    pub stores: Vec<(StorePlan, TopicId)>,
    /// Absent if a changelog is gone, or is another topic by now.
    pub source: Option<RestoreSource>,
    /// False once a restore has failed.
    pub may_restore: bool,
}

#[derive(Debug, PartialEq)]
pub enum Files {
    Keep,
    Remove,
    /// Only on proof that the changelogs can rebuild them. They may be the last copy of what one has lost.
    RemoveIfReplaceable(RestoreSource),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BoundQuery {
    pub record: Arc<QueryRecord>,
    /// A query that has changed in any way has a new one.
    pub destination: usize,
    /// Or why it is parked.
    pub topic: Result<TopicInfo, Problem>,
}

/// What readers get of a unit's stores.
#[derive(Debug, PartialEq)]
pub enum LocalCopy {
    Owner,
    /// A standby or a global store that has caught up.
    Follower,
    /// Only what an inspection has opened, less what it still restores. `why` is said of the rest.
    Inspected {
        why: String,
        is_restoring: bool,
    },
}

#[derive(Debug, PartialEq)]
pub struct SnapshotRequest {
    pub deployment: Arc<Deployment>,
    pub topics: Vec<TopicRef>,
    /// Their ends are wanted: the active tasks' inputs, and the changelogs that are followed.
    pub partitions: Vec<TopicPartition>,
    /// Delete the repartition records and expired changelog records that this pod has committed past.
    pub purges: bool,
    /// A standby has entries that expire.
    pub needs_offsets: bool,
    /// There is no operator to take an edit to its next step.
    pub steers_edit: bool,
}

impl From<StartEffect> for Effect {
    fn from(effect: StartEffect) -> Self {
        Self::Start(effect)
    }
}

impl From<SessionEffect> for Effect {
    fn from(effect: SessionEffect) -> Self {
        Self::Session(effect)
    }
}

impl From<TaskEffect> for Effect {
    fn from(effect: TaskEffect) -> Self {
        Self::Task(effect)
    }
}
