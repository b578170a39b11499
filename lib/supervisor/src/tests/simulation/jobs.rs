//! A session's background work. Any of it may be slow, finish out of order, or fail.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use weir_engine::{Position, Record, WriteSet};
use weir_plan::{
    CommittedOffset, TaskId, TopicPartition, TopicRef,
    control::{ControlRecord, GrantNumber},
};

use super::{Flaw, Outside, PROGRAM, volume::Volume};
use crate::{
    Attempt, End, Event, Failure, Files, KafkaSnapshot, Prepared, Purpose, RestoreSource, SnapshotRequest,
    TaskBinding, Unit, tests::describe,
};

pub enum Job {
    Describe(Purpose, Vec<TopicRef>),
    Snapshot(SnapshotRequest),
    /// It may have to throw the files away.
    Prepare(Attempt, RestoreSource, bool),
    Restore {
        attempt: Attempt,
        follows: bool,
        is_reported: bool,
    },
    Close(Unit, Files),
    ReadOffsets(BTreeMap<TaskId, Vec<TopicPartition>>),
    WriteReleases(Vec<(TaskId, GrantNumber)>),
}

pub struct Held {
    pub attempt: Attempt,
    pub positions: Vec<Option<Position>>,
    binding: Arc<TaskBinding>,
    /// The changelog's high watermark, when it was prepared.
    target: usize,
}

impl Held {
    pub fn new(attempt: Attempt, binding: Arc<TaskBinding>) -> Self {
        Self { attempt, positions: Vec::new(), binding, target: 0 }
    }
}

impl Job {
    /// Whose files it works on.
    pub fn task(&self) -> Option<&TaskId> {
        match self {
            Self::Prepare(attempt, ..) | Self::Restore { attempt, .. } => attempt.unit.task(),
            Self::Close(unit, _) => unit.task(),
            Self::Describe(..) | Self::Snapshot(_) | Self::ReadOffsets(_) | Self::WriteReleases(_) => None,
        }
    }

    /// Gives itself back unless it is done.
    pub fn step(
        mut self,
        held: &mut BTreeMap<TaskId, Held>,
        inbox: &mut VecDeque<Event>,
        volume: &mut Volume,
        outside: &mut Outside,
    ) -> Option<Self> {
        let fails = outside.strikes(40);
        let event = match &mut self {
            Self::Describe(..) | Self::ReadOffsets(_) if fails => Some(Event::Abort(End::kafka("a timeout"))),
            Self::Describe(purpose, topics) => Some(Event::Described(*purpose, Ok(describe(topics)))),
            Self::Snapshot(request) => Some(Event::Snapshot(Box::new(KafkaSnapshot {
                deployment: request.deployment.clone(),
                topics: Some(describe(&request.topics)),
                outage: None,
                have_connections_changed: fails,
                trimmed: Vec::new(),
                group_in_use: None,
                is_edit_due: false,
            }))),
            Self::Prepare(attempt, ..) if fails => {
                Some(Event::Prepared(attempt.clone(), Err(Failure::kafka("a timeout"))))
            }
            Self::Prepare(attempt, source, rebuilds) => {
                prepare(attempt, source, *rebuilds, held, volume, outside)
            }
            Self::Restore { attempt, .. } if fails => Some(Event::Failed(attempt.clone(), Failure::Recheck)),
            Self::Restore { attempt, follows, is_reported } => {
                let is_done = restore(&held[attempt.unit.task().unwrap()], volume, outside);
                if is_done && !std::mem::replace(is_reported, true) {
                    inbox.push_back(Event::Restored(attempt.clone()));
                }
                if is_done && !*follows {
                    return None;
                }
                None
            }
            Self::Close(unit, files) => {
                if *files != Files::Keep {
                    outside.note("a removal of files");
                    volume.tasks.remove(unit.task().unwrap());
                }
                Some(Event::Closed(unit.clone()))
            }
            Self::ReadOffsets(inputs) => {
                outside.note("a revocation of a task that does not run");
                let read = inputs
                    .iter()
                    .map(|(task, inputs)| Some((task.clone(), outside.kafka.stable_offsets(inputs)?)));
                read.collect::<Option<_>>().map(Event::OffsetsRead)
            }
            Self::WriteReleases(releases) => {
                outside.note("a release");
                let records =
                    releases.iter().cloned().map(|(task, grant)| ControlRecord::Release { task, grant });
                outside.kafka.write_control(records);
                // The answer may come after the operator has acted on it.
                if outside.strikes(3) {
                    None
                } else {
                    Some(Event::ReleasesWritten(releases.iter().map(|(task, _)| task.clone()).collect()))
                }
            }
        };
        let is_done = event.is_some();
        inbox.extend(event);
        (!is_done).then_some(self)
    }
}

fn prepare(
    attempt: &Attempt,
    RestoreSource { binding, inputs, .. }: &RestoreSource,
    rebuilds: bool,
    held: &mut BTreeMap<TaskId, Held>,
    volume: &mut Volume,
    outside: &mut Outside,
) -> Option<Event> {
    let (task, mut committed) = (attempt.unit.task()?, outside.kafka.stable_offsets(inputs)?);
    if outside.flaw == Some(Flaw::LostOffsetTakenForNew) {
        committed.entry(inputs[0].clone()).or_insert(CommittedOffset { offset: 0, metadata: String::new() });
    }
    let prepared = binding.positions(&committed, "app").map(|positions| {
        let changelog = binding.stores.first().map(|store| outside.kafka.log(&store.changelog[0]).len());
        if rebuilds {
            volume.tasks.remove(task);
        }
        volume.tasks.entry(task.clone()).or_default();
        if let Some(held) = held.get_mut(task).filter(|held| held.attempt == *attempt) {
            (held.positions, held.target) = (positions, changelog.unwrap_or(0));
        }
        Prepared::default()
    });
    prepared.iter().for_each(|_| outside.note("a restore"));
    Some(Event::Prepared(attempt.clone(), prepared))
}

/// Takes a few records, and waits at an open transaction. Says whether the files have reached the target.
fn restore(Held { attempt, binding, target, .. }: &Held, volume: &mut Volume, outside: &mut Outside) -> bool {
    let Some(store) = binding.stores.first() else { return true };
    let (files, mut writes) =
        (volume.tasks.get_mut(attempt.unit.task().unwrap()).unwrap(), WriteSet::new(false));
    for entry in
        outside.kafka.log(&store.changelog[0]).iter().skip(files.offset).take(outside.random.usize(1..12))
    {
        let Some(is_committed) = entry.is_committed else { break };
        if is_committed {
            let record = Record {
                key: Some(&entry.key),
                value: Some(&entry.value),
                timestamp: 1,
                ..Record::default()
            };
            PROGRAM.store_codec(&store.name).unwrap().restore(&record, &mut writes).unwrap();
        }
        files.offset += 1;
    }
    files.store.apply(&writes, None);
    files.offset >= *target || outside.flaw == Some(Flaw::RunningBeforeTheRestoreEnds)
}
