//! What store queries may read, and keeps the stores of halted and parked tasks open for them.
//!
//! Nothing here changes a task's phase or its status, and a task that starts or leaves drops its inspection first.

use std::time::Instant;

use weir_plan::{StorePlan, report::Problem};

use super::{
    Slots,
    slot::{InspectionState, Phase, Slot},
};
use crate::{
    context::Context,
    effect::{Inspection, LocalCopy, TaskEffect},
    failure::Failure,
    unit::{Attempt, Unit},
};

impl Slots {
    pub fn local_copies(&self) -> Vec<(Unit, LocalCopy)> {
        self.slots.values().map(|slot| (slot.unit.clone(), local_copy(slot))).collect()
    }

    pub(super) fn inspect_stopped(&mut self, cx: &mut Context) {
        if !cx.config.serves_reads {
            return;
        }
        let is_outdated = |last: &InspectionState| {
            last.bound_to != self.plan.number || last.retry_at.is_some_and(|at| at <= cx.now)
        };
        let is_due = |slot: &Slot| {
            awaits_readers(slot)
                && !self.busy.contains(&slot.unit)
                && slot.inspection.as_ref().is_none_or(is_outdated)
        };
        for unit in self.units(is_due) {
            self.inspect(cx, &unit, true, None);
        }
    }

    fn inspect(&mut self, cx: &mut Context, unit: &Unit, may_restore: bool, retry_at: Option<Instant>) {
        self.detach(cx, unit);
        let (attempt, bound_to) = (self.next_attempt(unit), self.plan.number);
        let Some((task, slot)) = unit.task().zip(self.slots.get_mut(unit)) else { return };
        slot.inspection =
            Some(InspectionState { attempt: attempt.clone(), bound_to, is_restoring: false, retry_at });
        let deployment = &self.plan.deployment;
        let planned =
            deployment.plan.subtopology(&task.subtopology_id()).into_iter().flat_map(|it| &it.stores);
        let pinned = |store: &StorePlan| Some((store.clone(), deployment.pins.get(&store.changelog)?.id));
        let stores: Vec<_> = planned.filter_map(pinned).collect();
        if !stores.is_empty() {
            self.busy.insert(unit.clone());
            let (task, source) = (task.clone(), self.plan.passive_source(unit));
            cx.emit(TaskEffect::Inspect(Inspection { attempt, task, stores, source, may_restore }));
        }
    }

    pub fn inspected(
        &mut self,
        cx: &mut Context,
        attempt: Attempt,
        needs_restore: bool,
        is_incomplete: bool,
    ) {
        self.busy.remove(&attempt.unit);
        let worker = self.slots.get(&attempt.unit).map_or(0, |slot| slot.worker);
        let Some(inspection) = self.inspection_of(&attempt) else { return };
        if is_incomplete {
            inspection.retry_at = Some(cx.now + cx.config.timers.metadata_interval);
        }
        if needs_restore {
            inspection.is_restoring = true;
            cx.emit(TaskEffect::Restore { attempt, worker, follows: false, proves_disk: false });
        }
    }

    pub fn inspect_again(&mut self, cx: &Context, attempt: &Attempt) {
        self.inspection_of(attempt).into_iter().for_each(|inspection| inspection.retry_at = Some(cx.now));
    }

    /// A restore for readers has failed. What the files have is still good for stale reads.
    pub(super) fn inspect_after(&mut self, cx: &mut Context, unit: &Unit, failure: &Failure) {
        let retry_at = cx.now + cx.config.timers.metadata_interval;
        self.inspect(cx, unit, false, (!matches!(failure, Failure::Halt(_))).then_some(retry_at));
    }

    pub(super) fn inspection_of(&mut self, attempt: &Attempt) -> Option<&mut InspectionState> {
        self.slots.get_mut(&attempt.unit)?.inspection.as_mut().filter(|it| it.attempt == *attempt)
    }
}

/// A disk that has failed is left to the task's own retries.
fn awaits_readers(slot: &Slot) -> bool {
    let is_stuck = slot.is_stopped() && !slot.is_releasing() && slot.problem.is_some();
    slot.grant.is_some() && is_stuck && !slot.has_disk_failed()
}

fn local_copy(slot: &Slot) -> LocalCopy {
    let why = match (&slot.phase, &slot.problem) {
        (Phase::Running, _) => return LocalCopy::Owner,
        (Phase::Following(Some(_)), _) => return LocalCopy::Follower,
        (Phase::Releasing(_), _) => "the pod has no copy of it just now".to_owned(),
        (_, Some(Problem { reason, .. })) => {
            format!("its task has stopped with {reason}; see the app's status")
        }
        (_, None) => "its copy is being restored".to_owned(),
    };
    LocalCopy::Inspected { why, is_restoring: slot.inspection.as_ref().is_some_and(|it| it.is_restoring) }
}
