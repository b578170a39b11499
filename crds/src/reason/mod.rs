//! Every reason that Weir gives in a condition, an event or a pod's report. docs/operations.md explains each.
//!
//! A reason is declared under its [`Class`]. Code that treats reasons by kind matches on the class, with no
//! catch-all arm, so declaring a reason decides how every part of Weir treats it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(test)]
mod tests;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing is wrong: all is as the spec asks, or on its way there.
    Normal,
    /// A plan waits for a step of its own deployment.
    Deploying,
    /// The operator is changing a topic.
    TopicChanging,
    /// A request to Kafka failed, and the next may not.
    RequestFailed,
    /// Kafka lacks something that may be about to come, or has something that may be about to go.
    Awaited,
    /// It may end without any change that the operator would hear of.
    Obstructed,
    /// Any other fault or notice that may pass. A parked task has one of these.
    MayPass,
    /// It lasts until a person acts. A halted task has one of these.
    NeedsPerson,
    /// An edit or a reset does not fit the app's state, which also lasts until a person acts.
    EditRefused,
    /// An orphan would be deleted but for this.
    DeletionDelayed,
    /// A deleted topic is back, and the reaper leaves it alone.
    TopicReturned,
}

macro_rules! reasons {
    ($($class:ident: $($name:ident),+;)+) => {
        /// It is written as the name of its variant.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Reason {
            $($($name,)+)+
            /// The word of a newer release, or of Kubernetes. It is passed on as it came.
            Unknown(UnknownWord),
        }

        impl Reason {
            pub const KNOWN: &[Self] = &[$($(Self::$name,)+)+];

            pub fn as_str(&self) -> &str {
                match self {
                    $($(Self::$name => stringify!($name),)+)+
                    Self::Unknown(UnknownWord(word)) => word,
                }
            }

            pub fn class(&self) -> Class {
                match self {
                    $($(Self::$name)|+ => Class::$class,)+
                    Self::Unknown(_) => Class::MayPass,
                }
            }
        }
    };
}

reasons! {
    Normal:
        // Apps and queries
        Balanced, Connecting, Deleting, Deployed, Draining, NoneMissed, Placing, PodReplaced, Recomputing,
        Replaying, ResetDone, ResetStarted, ResetWithdrawn, Restoring, RollingOut, Running, ScaledToZero,
        Scaling, Sized, Starting, Suspended, TasksMoved,
        // Topics and connections
        Claimed, Configured, Connected, Created, Disabled, Enabled, Grown, LoweredBySpec, NotShown, Ready,
        Released, ReplicasAdded, Replicated, RollsInTime, TooFewBrokers, TopicDeleted;
    Deploying: CheckingVersions, CreatingTopics;
    TopicChanging: Pending, Recreating;
    RequestFailed: KafkaError, KafkaUnreachable;
    Awaited: GroupInUse, InputMissing, NotEnoughBrokers;
    Obstructed: BeingDeleted, Conflict, ConnectionUnavailable, NotAuthorized, ReleaseBlocked;
    MayPass:
        // Connections. A missing Secret, like a missing app, may be the next object of the same apply.
        AuthenticationFailed, ClusterIdNotRecorded, ConnectionNotFound, KafkaRefused, SecretMissing,
        SecretUnreadable,
        // Topics
        ConfigContested, LimitExceeded, MinInSyncTooLow, NameNotAllowed, Recreated, RollDefeatsRetention,
        TooFewReplicas, TopicLeftBehind, UncleanElection, UnderReplicated, Unproven,
        // Apps
        CannotShrink, CatchingUp, DuplicateProcessId, Expanding, ExpansionRefused, GroupLeftBehind, NodesDown,
        OffsetsNotSaved, PodFailing, PodUnreachable, Queued, SecretChanged, SidecarTooOld, VolumeKept,
        // Pods
        EngineProblem, PlanUnreadable, Retired, TopologyStopped, TransactionFailed, WaitingForPlan,
        // Parked tasks
        DependencyUnavailable, DiskFull, FunctionFailed, FunctionTimedOut, FunctionUnavailable,
        KafkaUnavailable, StoreFailed, TableNotCompacted, TopicMissing, WriteFailed,
        // Rebuilt stores
        ForeignStore, StoreCorrupt, StoreTooOld,
        // Queries
        AppMissing, AppNotReady, ConnectionNotAllowed, NotAttachable, QuotaExceeded, RecordsMissed,
        RecordsSkipped,
        // Orphans
        Breaker, Compacted, Grace, HeldTooLong, Kept, NamedByPlan, NotAutoCreated, OtherCluster, ReportOnly,
        Retained, TopicAbandoned, TopicResurrected, TopicUnmanaged, UnreadableRecord,
        // The reaper
        BreakerOpen, CrdBeingDeleted, CrdOutdated, KeepListUnreadable, LedgerRestored, Paused, ScanFailed;
    NeedsPerson:
        // Connections and topics
        ClusterIdMismatch, ConfigRefused, CreationRefused, FewerPartitions, GrowthRefused, IncarnationRefused,
        InvalidSpec, ReplicationFactorDiffers, StatefulReader, TopicExists, TopicLost, WouldDropRecords,
        // Apps and queries
        AccessNotAllowed, ApplicationIdTaken, InvalidCredentials, InvalidExpression, InvalidPipeline,
        NameTaken, NotCopartitioned, ObjectRefused, OffsetsExist, TakeoverRefused, TooCostly,
        // Halted tasks
        BadRecord, BadStoredValue, ChangelogDiffers, ChangelogLost, ChangelogTrimmed, ChangelogTruncated,
        KeysDoNotMeet, OffsetsLost, PartitionsChanged, RestoreTooSlow, TableTrimmed;
    EditRefused: InvalidReset, PartitionsDiffer, StateOutOfStep, UnsafeEdit;
    DeletionDelayed: DeletionDisabled, DeletionFailed, InUse, UseUnknown;
    TopicReturned: HasRecords, KeepsReturning;
}

/// Only parsing makes one, so it never spells a known reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownWord(Box<str>);

impl Reason {
    /// Whether it deserves a warning.
    pub fn is_fault(&self) -> bool {
        use Class::*;
        match self.class() {
            Normal | Deploying => false,
            TopicChanging | RequestFailed | Awaited | Obstructed | MayPass | NeedsPerson | EditRefused
            | DeletionDelayed | TopicReturned => true,
        }
    }
}

/// The empty word, for a status that has none.
impl Default for Reason {
    fn default() -> Self {
        Self::from("")
    }
}

impl From<&str> for Reason {
    fn from(word: &str) -> Self {
        let known = Self::KNOWN.iter().find(|known| known.as_str() == word);
        known.cloned().unwrap_or_else(|| Self::Unknown(UnknownWord(word.into())))
    }
}

/// Kubernetes' own types hold a reason as text.
impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.as_str().into())
    }
}
