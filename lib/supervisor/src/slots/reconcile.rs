//! Brings the slots in line with the control topic: first what has to stop, then what has to start.

use std::{collections::BTreeMap, sync::Arc};

use weir_plan::{
    control::{ControlState, Duty, GrantNumber, duty},
    report::Reason,
};

use super::{
    Slots,
    slot::{Phase, Slot},
};
use crate::{
    binding::task_inputs, context::Context, effect::TaskEffect, end::End, failure::problem, unit::Unit,
};

impl Slots {
    pub fn reconcile(&mut self, cx: &mut Context, control: &ControlState) -> Result<(), End> {
        let duties = self.duties(cx, control);
        if duties.values().any(|duty| *duty == Duty::Abandon) {
            let why = "this pod was fenced, and a task of its has moved on";
            return Err(End::Failed(problem(Reason::Starting, why)));
        }
        let revoked = duties.iter().filter(|(_, duty)| matches!(duty, Duty::Release(_)));
        // Another pod waits for the release, so nothing comes between it and its commit. The answer brings us back here.
        if self.release(cx, revoked.filter_map(|(unit, _)| unit.task())) {
            return Ok(());
        }
        for (unit, duty) in duties {
            match duty {
                Duty::Run(grant) => self.keep(cx, &unit, Some(grant)),
                Duty::Standby => self.keep(cx, &unit, None),
                Duty::None => self.dismiss(cx, &unit),
                Duty::Release(_) | Duty::Abandon => {}
            }
        }
        self.start_due(cx);
        self.inspect_stopped(cx);
        Ok(())
    }

    /// For every unit that has a slot or should have one, but for those that are being released. The operator may act on
    /// a release before we hear that it is written.
    fn duties(&self, cx: &Context, control: &ControlState) -> BTreeMap<Unit, Duty> {
        let plan = &self.plan.deployment.plan;
        let mut duties: BTreeMap<_, _> = self.slots.keys().map(|unit| (unit.clone(), Duty::None)).collect();
        duties.extend(plan.globals.iter().map(|store| (Unit::Global(store.name.clone()), Duty::Standby)));
        for (task, assignment) in &control.assignments {
            let unit = Unit::Task(task.clone());
            let has_state =
                || plan.subtopology(&task.subtopology_id()).is_some_and(|it| !it.stores.is_empty());
            match duty(Some(assignment), cx.config.ordinal, self.slots.get(&unit).and_then(|slot| slot.grant))
            {
                Duty::None => {}
                Duty::Standby if !has_state() => {}
                duty => drop(duties.insert(unit, duty)),
            }
        }
        duties.retain(|unit, _| !self.slots.get(unit).is_some_and(Slot::is_releasing));
        duties
    }

    /// Makes sure that the unit has a slot for this grant, on the topics as they are now.
    fn keep(&mut self, cx: &mut Context, unit: &Unit, grant: Option<GrantNumber>) {
        let bound_to = Some(self.plan.number);
        let held = self.slots.get_mut(unit).filter(|slot| slot.grant == grant && slot.bound_to.is_some());
        if held.as_ref().is_some_and(|slot| slot.bound_to == bound_to) {
            return;
        }
        let binding = self.plan.bind(unit, grant.is_some()).map(Arc::new);
        if let Some(slot) = held.filter(|slot| slot.binding == binding) {
            slot.bound_to = bound_to;
            return;
        }
        // With a topic gone or changed, what the task has not committed is better dropped.
        self.stop(cx, unit, binding.is_ok());
        self.slots.remove(unit);
        if let Unit::Task(task) = unit {
            let inputs = grant.map(|_| task_inputs(&self.plan.deployment, task)).unwrap_or_default();
            cx.emit(TaskEffect::Show {
                task: task.clone(),
                grant,
                inputs,
                rebuilt: cx.rebuilt.get(task).cloned(),
            });
        }
        let mut slot = Slot {
            unit: unit.clone(),
            grant,
            bound_to,
            phase: if binding.is_ok() { Phase::Waiting(cx.now) } else { Phase::Halted },
            binding: binding.clone(),
            attempt: None,
            inspection: None,
            worker: self.quietest_worker(cx, grant.is_some()),
            problem: None,
            failures: 0,
            last_failure: None,
        };
        match binding {
            Ok(_) => slot.show_starting(cx),
            Err(failure) => {
                failure.log(unit);
                slot.show_failure(cx, &failure);
            }
        }
        self.slots.insert(unit.clone(), slot);
    }

    fn quietest_worker(&self, cx: &Context, active: bool) -> usize {
        let load = |worker: &usize| {
            self.slots
                .values()
                .filter(|slot| slot.worker == *worker && slot.grant.is_some() == active)
                .count()
        };
        (0..cx.config.workers).min_by_key(load).unwrap_or(0)
    }

    /// A task's files stay for a while, in case it comes back. A global store's go with its step.
    fn dismiss(&mut self, cx: &mut Context, unit: &Unit) {
        self.stop(cx, unit, false);
        if let Unit::Task(task) = unit {
            cx.emit(TaskEffect::Hide(task.clone()));
            cx.suspects.clear(task);
            self.have_files_changed = true;
        }
        if self.busy.contains(unit) {
            self.slots.entry(unit.clone()).and_modify(|slot| slot.bound_to = None);
        } else {
            self.slots.remove(unit);
            self.close(cx, unit, matches!(unit, Unit::Global(_)));
        }
    }
}
