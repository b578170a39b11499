//! What a driver tells the supervisor.

use std::{collections::BTreeMap, sync::Arc};

use weir_plan::{
    TaskId,
    control::{ControlState, Deployment},
    report::Problem,
};

use crate::{
    binding::Offsets,
    config::Identity,
    effect::Purpose,
    end::End,
    failure::{Damage, Failure},
    topics::TopicMetadata,
    unit::{Attempt, Unit},
};

#[derive(Debug)]
pub enum Event {
    /// [`crate::Supervisor::timeout`] has passed with no other event.
    Tick,
    /// SIGTERM.
    Terminate,
    /// An effect or a thread has failed, or has found that the session cannot go on.
    Abort(End),
    /// With the suspects that were cleared and not yet reported.
    SessionClosed(Vec<TaskId>),
    IdentitySaved(Identity),

    NoControlTopic,
    Control(Arc<ControlState>),
    /// `is_blocked` if the plan before it stays in force.
    Deployed {
        control: Arc<ControlState>,
        is_blocked: bool,
    },
    /// It fails only if the app's own cluster does.
    Described(Purpose, Result<TopicMetadata, End>),
    Snapshot(Box<KafkaSnapshot>),
    StoredTasks(Vec<TaskId>),
    /// Whether or not it succeeded.
    CertificateSent,

    Prepared(Attempt, Result<Prepared, Failure>),
    Restored(Attempt),
    Failed(Attempt, Failure),
    Closed(Unit),
    /// A suspect has committed a record, or has nothing to commit.
    SuspectCleared(TaskId),

    Inspected {
        attempt: Attempt,
        needs_restore: bool,
        is_incomplete: bool,
    },
    /// A reader has found other offsets in the group than those of an inspection.
    InspectionOutdated(Attempt),

    OffsetsRead(BTreeMap<TaskId, Offsets>),
    /// With the running tasks that did commit: one whose store has failed cannot.
    RevokedCommitted(Vec<TaskId>),
    ReleasesWritten(Vec<TaskId>),
}

#[derive(Debug, Default)]
pub struct Prepared {
    /// Why its files were thrown away, if they were.
    pub rebuilt: Option<Problem>,
    /// To be mended once the stores are restored, before the task runs.
    pub damage: Option<Damage>,
}

/// The periodic look at Kafka. It is how an idle pod notices an outage, a lost topic or a new secret.
#[derive(Debug)]
pub struct KafkaSnapshot {
    /// That of the request.
    pub deployment: Arc<Deployment>,
    pub topics: Option<TopicMetadata>,
    pub outage: Option<Problem>,
    pub have_connections_changed: bool,
    /// Running tasks whose changelogs have lost records that their state needs.
    pub trimmed: Vec<TaskId>,
    /// Another application has got into the group, and so commits beside this one.
    pub group_in_use: Option<Problem>,
    pub is_edit_due: bool,
}
