//! Opens the stores of a halted or parked task for readers, and finds out which can be brought to its last commit.
//!
//! Invariant: the files may be the last copy, so none is thrown away, and none takes a record that a start would refuse.

use std::sync::Arc;

use weir_engine::{Program, StoreCodec};
use weir_plan::{StorePlan, TaskId, TopicId};
use weir_supervisor::{Offsets, StoreBinding, Unit};

use super::{
    PartitionRestore,
    changelogs::{ChangelogReader, ChangelogState},
    prepare::restore_of,
    tail_check::TailCheck,
    validation::{LogBounds, validate},
};
use crate::{clock::now_ms, store::StateStore, topology::Topology};

pub struct Inspection {
    pub topology: Arc<Topology>,
    pub program: Arc<Program>,
    pub task: TaskId,
    /// Each with the id that the plan pins for its changelog.
    pub stores: Vec<(StorePlan, TopicId)>,
    /// Absent if a changelog is gone, or is another topic by now.
    pub reader: Option<ChangelogReader>,
    /// False once a restore has failed.
    pub may_restore: bool,
}

#[derive(Default)]
pub struct Inspected {
    /// Those that are worth reading.
    pub stores: Vec<InspectedStore>,
    pub partitions: Vec<PartitionRestore>,
    pub committed: Offsets,
    /// Another look may find more.
    pub is_incomplete: bool,
}

pub struct InspectedStore {
    pub plan: StorePlan,
    pub files: Arc<StateStore>,
    /// It holds the last commit, once its restore is at its target.
    pub is_current: bool,
}

impl Inspection {
    pub fn run(self) -> Inspected {
        let logs = self.reader.as_ref().map(ChangelogReader::read).transpose();
        let mut found = Inspected { is_incomplete: logs.is_err(), ..Inspected::default() };
        let logs = logs.ok().flatten();
        for (plan, topic_id) in &self.stores {
            let (Some(codec), log) = (self.program.store_codec(&plan.name), self.log_of(plan, logs.as_ref()))
            else {
                continue;
            };
            // Opening would make them.
            if log.is_none() && !self.topology.state_dir.stores_of(&self.task).contains(&plan.name) {
                continue;
            }
            let Some(files) = self.open(plan, *topic_id, &codec) else { continue };
            let restore =
                log.zip(logs.as_ref()).filter(|_| self.may_restore).and_then(|((store, extent), logs)| {
                    proven_restore(store, &files, &codec, extent, &logs.committed)
                });
            if restore.is_some() || self.was_caught_up(&files, log.map(|(_, extent)| extent)) {
                found.stores.push(InspectedStore {
                    plan: plan.clone(),
                    files,
                    is_current: restore.is_some(),
                });
            }
            found.partitions.extend(restore);
        }
        Inspected { committed: logs.map(|logs| logs.committed).unwrap_or_default(), ..found }
    }

    fn log_of<'a>(
        &'a self,
        plan: &StorePlan,
        logs: Option<&'a ChangelogState>,
    ) -> Option<(&'a StoreBinding, &'a LogBounds)> {
        let mut stores = self.reader.as_ref()?.source.binding.stores.iter().zip(&logs?.extents);
        let (store, extents) = stores.find(|(store, _)| store.name == plan.name)?;
        Some((store, extents.first()?))
    }

    /// None unless the files are this store's.
    fn open(&self, plan: &StorePlan, topic_id: TopicId, codec: &StoreCodec) -> Option<Arc<StateStore>> {
        let path = self.topology.state_dir.store_path(&Unit::Task(self.task.clone()), &plan.name).ok()?;
        let files = self.topology.process.stores.open(&path, topic_id, codec.ordered());
        let files = files
            .inspect_err(|error| tracing::warn!(task = %self.task, %error, "cannot open a store for readers"))
            .ok()?;
        files.note_layout(codec.segment_length(), false);
        let checkpoint = files.checkpoint();
        ((checkpoint.topic_id, checkpoint.segment_length) == (topic_id, codec.segment_length()))
            .then_some(files)
    }

    /// Part of a restore from a compacted log is no state that the task ever had.
    fn was_caught_up(&self, files: &StateStore, extent: Option<&LogBounds>) -> bool {
        files.mark(self.task.partition).is_some_and(|mark| {
            // A task's mark stops short of its last commit marker.
            mark.offset + 1 >= mark.seen_end || extent.is_some_and(|extent| extent.is_held_by(&mark))
        })
    }
}

/// None unless the changelog can bring the files to the task's last commit.
fn proven_restore(
    store: &StoreBinding,
    files: &Arc<StateStore>,
    codec: &StoreCodec,
    extent: &LogBounds,
    committed: &Offsets,
) -> Option<PartitionRestore> {
    // With the offsets lost, nothing says where such a table ends, or whether a log has all its head.
    let lacks_end = store.ends_at_commit && !committed.contains_key(&extent.partition);
    let may_lack_head =
        extent.needed.is_none() && extent.start > 0 && files.mark(extent.partition.partition).is_none();
    if lacks_end || may_lack_head {
        return None;
    }
    validate(store, &files.checkpoint(), std::slice::from_ref(extent), now_ms()).ok()?;
    let tail_check = TailCheck::new(extent, store.max_staleness_ms, now_ms());
    Some(PartitionRestore { tail_check, ..restore_of(store, files, codec, extent, committed).ok()? })
}
