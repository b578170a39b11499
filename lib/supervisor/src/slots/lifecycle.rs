//! One unit's way from waiting through its restore to running, and back.
//!
//! Invariant: a task takes no input until its stores hold every committed write. So it runs only after the restore of
//! this very attempt, which began after its grant was read.

use std::mem;

use super::{
    Slots,
    slot::{Phase, Slot},
};
use crate::{
    config::STEADY,
    context::Context,
    effect::{Files, FinalCommit, Launch, SessionEffect, TaskEffect},
    event::Prepared,
    failure::Failure,
    unit::{Attempt, Unit},
};

impl Slots {
    pub(super) fn start_due(&mut self, cx: &mut Context) {
        let is_due = |slot: &Slot| {
            matches!(slot.phase, Phase::Waiting(until) if until <= cx.now) && !self.busy.contains(&slot.unit)
        };
        for unit in self.units(is_due) {
            if self.may_start(cx, &unit) {
                self.prepare(cx, &unit);
            }
        }
    }

    /// An active task waits out its parking, and for the global stores that it reads.
    fn may_start(&mut self, cx: &mut Context, unit: &Unit) -> bool {
        let Some((task, slot)) = unit.task().zip(self.slots.get(unit).filter(|slot| slot.grant.is_some()))
        else {
            return true;
        };
        let parked = cx.suspects.get(task).filter(|suspicion| suspicion.parked_until > cx.now);
        let mut globals =
            slot.globals().iter().filter_map(|name| self.slots.get(&Unit::Global(name.clone())));
        let obstacle = match (parked, globals.find(|global| !global.is_current())) {
            (None, None) => return true,
            (Some(suspicion), _) => Some(Failure::Park(suspicion.problem.clone())),
            (None, Some(Slot { binding: Err(failure), .. })) => Some(failure.clone()),
            (None, Some(global)) => global
                .last_failure
                .as_ref()
                .filter(|_| global.is_stopped())
                .map(|(_, failure)| failure.clone()),
        };
        self.slots.entry(unit.clone()).and_modify(|slot| match &obstacle {
            Some(failure) => slot.show_failure(cx, failure),
            None => slot.show_starting(cx),
        });
        false
    }

    fn prepare(&mut self, cx: &mut Context, unit: &Unit) {
        self.detach(cx, unit);
        let attempt = self.next_attempt(unit);
        let Some(slot) = self.slots.get_mut(unit) else { return };
        let Ok(binding) = slot.binding.clone() else { return };
        (slot.phase, slot.attempt) = (Phase::Preparing, Some(attempt.clone()));
        self.busy.insert(unit.clone());
        let last_failure = slot.last_failure.as_ref().map(|(_, failure)| failure.clone());
        cx.emit(TaskEffect::Prepare {
            attempt,
            source: self.plan.restore_source(unit, binding),
            last_failure,
        });
    }

    pub fn prepared(&mut self, cx: &mut Context, attempt: Attempt, prepared: Result<Prepared, Failure>) {
        self.busy.remove(&attempt.unit);
        self.have_files_changed = true;
        let Some(slot) = self.slot_of(&attempt) else { return };
        let Prepared { rebuilt, damage } = match prepared {
            Ok(prepared) => prepared,
            Err(failure) => return self.fail(cx, &attempt.unit, failure),
        };
        cx.rebuilt.extend(attempt.unit.task().cloned().zip(rebuilt));
        let (follows, proves_disk) = (slot.grant.is_none(), slot.has_disk_failed());
        if !proves_disk {
            slot.show_starting(cx);
        }
        // It has been done, and the next attempt must not do it again.
        if let Some((_, failure @ (Failure::Rebuild(_) | Failure::Rewrite(_)))) = &mut slot.last_failure {
            *failure = Failure::Recheck;
        }
        slot.phase = if follows { Phase::Following(None) } else { Phase::Restoring(damage) };
        cx.emit(TaskEffect::Restore { attempt, worker: slot.worker, follows, proves_disk });
    }

    pub fn restored(&mut self, cx: &mut Context, attempt: Attempt) {
        if let Some(inspection) = self.inspection_of(&attempt) {
            inspection.is_restoring = false;
        }
        let Some(slot) = self.slot_of(&attempt) else { return };
        match (&attempt.unit, &slot.phase, &slot.binding) {
            (_, Phase::Restoring(Some(damage)), _) => {
                let failure = Failure::Rewrite(damage.clone());
                self.fail(cx, &attempt.unit, failure);
            }
            (Unit::Task(task), Phase::Restoring(None), Ok(binding)) => {
                let suspicion = cx.suspects.get(task).map(|suspicion| suspicion.problem.clone());
                let (task, binding) = (task.clone(), binding.clone());
                cx.emit(TaskEffect::Launch(Launch {
                    attempt,
                    task,
                    binding,
                    worker: slot.worker,
                    suspicion,
                }));
                (slot.phase, slot.problem) = (Phase::Running, None);
            }
            (_, Phase::Following(_), _) => {
                slot.phase = Phase::Following(Some(cx.now));
                slot.show_starting(cx);
            }
            _ => {}
        }
    }

    pub fn failed(&mut self, cx: &mut Context, attempt: &Attempt, failure: Failure) {
        if self.inspection_of(attempt).is_some() {
            self.inspect_after(cx, &attempt.unit, &failure);
        } else if self.slot_of(attempt).is_some() {
            self.fail(cx, &attempt.unit, failure);
        }
    }

    /// What came before a bad record is committed, so the offset stops exactly at it.
    pub fn fail(&mut self, cx: &mut Context, unit: &Unit, failure: Failure) {
        self.stop(cx, unit, !matches!(failure, Failure::Rebuild(_)));
        let Some(slot) = self.slots.get_mut(unit) else { return };
        let earlier = slot.last_failure.as_ref().filter(|(at, _)| cx.since(*at) < 2 * STEADY);
        if earlier.is_none_or(|(_, earlier)| *earlier != failure) {
            failure.log(unit);
        }
        slot.failures = if earlier.is_some() { slot.failures.saturating_add(1) } else { 1 };
        let retry = |failures| Phase::Waiting(cx.now + cx.config.backoff(failures));
        slot.phase = match failure {
            // A standby goes on trying, since the task's owner may mend the changelog.
            Failure::Halt(_) if slot.grant.is_some() || !failure.is_of_the_changelog() => Phase::Halted,
            Failure::Halt(_) | Failure::Park(_) => retry(slot.failures.saturating_add(1)),
            Failure::Rebuild(_) | Failure::Recheck | Failure::Rewrite(_) => retry(slot.failures),
        };
        slot.show_failure(cx, &failure);
        slot.last_failure = Some((cx.now, failure));
    }

    /// Leaves the slot waiting, with its stores open and held by no thread. A global store's readers stop before it does.
    pub(super) fn stop(&mut self, cx: &mut Context, unit: &Unit, commit: bool) {
        if let Unit::Global(name) = unit {
            for reader in self.units(|slot| !slot.is_stopped() && slot.globals().contains(name)) {
                self.stop(cx, &reader, true);
            }
        }
        if let (true, Unit::Task(task)) = (self.detach(cx, unit), unit) {
            let mut last = FinalCommit::default();
            if commit { &mut last.commit } else { &mut last.discard }.push(task.clone());
            cx.emit(SessionEffect::FinalCommit(last));
        }
    }

    /// Says whether the committer still has it.
    pub(super) fn detach(&mut self, cx: &mut Context, unit: &Unit) -> bool {
        let Some(slot) = self.slots.get_mut(unit) else { return false };
        if slot.inspection.take().is_some() || !slot.is_stopped() {
            cx.emit(TaskEffect::Detach(unit.clone()));
        }
        slot.attempt = None;
        !slot.is_stopped() && mem::replace(&mut slot.phase, Phase::Waiting(cx.now)) == Phase::Running
    }

    pub fn commit_all(&mut self, cx: &mut Context) {
        let running = self.units(|slot| slot.phase == Phase::Running);
        for unit in &running {
            self.detach(cx, unit);
        }
        let commit = running.iter().filter_map(Unit::task).cloned().collect();
        cx.emit(SessionEffect::FinalCommit(FinalCommit { commit, ..FinalCommit::default() }));
    }

    /// A standby whose changelog is its input has to learn how far the owner has committed.
    pub fn refresh_standbys(&mut self, cx: &mut Context) {
        let interval = cx.config.timers.metadata_interval;
        let is_due = |slot: &Slot| {
            matches!(slot.phase, Phase::Following(Some(since)) if cx.since(since) >= interval)
                && slot.binding.iter().flat_map(|binding| &binding.stores).any(|store| store.ends_at_commit)
        };
        for unit in self.units(is_due) {
            self.detach(cx, &unit);
        }
    }

    /// The unit must have no slot, and not be busy.
    pub(super) fn close(&mut self, cx: &mut Context, unit: &Unit, remove: bool) {
        self.busy.insert(unit.clone());
        let removal = || self.plan.passive_source(unit).map_or(Files::Remove, Files::RemoveIfReplaceable);
        cx.emit(TaskEffect::Close(unit.clone(), if remove { removal() } else { Files::Keep }));
    }

    pub fn closed(&mut self, unit: &Unit) {
        self.busy.remove(unit);
    }
}
