//! Hands revoked tasks back.
//!
//! Invariant: a release follows a transaction that holds the task's offsets. An empty one would never reach the broker,
//! and a fenced twin of this pod could then release what the live one runs. For a task that can prove nothing, no
//! release is written, and the operator fences.

use std::collections::BTreeMap;

use weir_plan::TaskId;

use super::{
    Slots,
    slot::{Phase, Release, Slot},
};
use crate::{
    binding::{Offsets, task_inputs},
    context::Context,
    effect::{FinalCommit, SessionEffect},
    unit::Unit,
};

impl Slots {
    /// Says whether it has asked for a commit. A task that does not run has to read its offsets first, and holds up none that does.
    pub(super) fn release<'a>(
        &mut self,
        cx: &mut Context,
        revoked: impl Iterator<Item = &'a TaskId>,
    ) -> bool {
        let (mut running, mut stopped) = (Vec::new(), BTreeMap::new());
        for task in revoked {
            if self.detach(cx, &Unit::Task(task.clone())) {
                self.set_step(task, Release::Committing { has_offsets: false });
                running.push(task.clone());
            } else {
                self.set_step(task, Release::ReadingOffsets);
                stopped.insert(task.clone(), task_inputs(&self.plan.deployment, task));
            }
        }
        if !stopped.is_empty() {
            cx.emit(SessionEffect::ReadOffsets(stopped));
        }
        let commits = !running.is_empty();
        if commits {
            cx.emit(SessionEffect::CommitRevoked(FinalCommit { commit: running, ..FinalCommit::default() }));
        }
        commits
    }

    /// If another owner has moved these offsets since, this pod was fenced before, and cannot commit them.
    pub fn offsets_read(&mut self, cx: &mut Context, read: BTreeMap<TaskId, Offsets>) {
        let mut commit = FinalCommit::default();
        for (task, offsets) in read {
            self.set_step(&task, Release::Committing { has_offsets: !offsets.is_empty() });
            commit.offsets.extend(offsets);
        }
        cx.emit(SessionEffect::CommitRevoked(commit));
    }

    pub fn revoked_committed(&mut self, cx: &mut Context, committed: &[TaskId]) {
        let mut releases = Vec::new();
        for slot in self.slots.values_mut() {
            let (Unit::Task(task), Some(grant), &Phase::Releasing(Release::Committing { has_offsets })) =
                (&slot.unit, slot.grant, &slot.phase)
            else {
                continue;
            };
            if has_offsets || committed.contains(task) {
                releases.push((task.clone(), grant));
                slot.phase = Phase::Releasing(Release::Writing);
            } else {
                give_up_grant(slot);
            }
        }
        if !releases.is_empty() {
            // Another pod waits for them, so they go ahead of all housekeeping.
            cx.effects.push_front(SessionEffect::WriteReleases(releases).into());
        }
    }

    pub fn releases_written(&mut self, tasks: &[TaskId]) {
        let is_released = |slot: &&mut Slot| slot.unit.task().is_some_and(|task| tasks.contains(task));
        self.slots.values_mut().filter(is_released).for_each(give_up_grant);
    }

    fn set_step(&mut self, task: &TaskId, step: Release) {
        self.slots.entry(Unit::Task(task.clone())).and_modify(|slot| slot.phase = Phase::Releasing(step));
    }
}

/// The next `reconcile` dismisses it, or makes it anew.
fn give_up_grant(slot: &mut Slot) {
    (slot.grant, slot.bound_to, slot.phase) = (None, None, Phase::Halted);
}
