//! Removes the files of tasks that have been elsewhere for a while.

use weir_plan::{
    Ordinal, TaskId,
    control::{Assignment, ControlState},
};

use super::Slots;
use crate::{context::Context, unit::Unit};

impl Slots {
    pub fn remove_departed(&mut self, cx: &mut Context, control: &ControlState, stored: &[TaskId]) {
        let departed: Vec<_> =
            stored.iter().filter(|task| self.has_departed(cx.config.ordinal, control, task)).collect();
        cx.departed.retain(|task, _| departed.contains(&task));
        for task in departed {
            let since = cx.departed.entry(task.clone()).or_insert(cx.now);
            if cx.now >= *since + cx.config.timers.cleanup_delay {
                *since = cx.now;
                self.close(cx, &Unit::Task(task.clone()), true);
            }
        }
    }

    /// A suspended app keeps its files, and so does a task whose changelog is lost: they are its last copy.
    fn has_departed(&self, own: Ordinal, control: &ControlState, task: &TaskId) -> bool {
        let unit = Unit::Task(task.clone());
        // A task that has just been given to this pod may have no slot yet.
        let runs_elsewhere = control.assignments.get(task).is_some_and(|Assignment { grant, standbys }| {
            !grant.revoked && grant.owner != own && !standbys.contains(&own)
        });
        let is_planned = self.plan.deployment.plan.subtopology(&task.subtopology_id()).is_some();
        let is_replaceable = || runs_elsewhere && self.plan.bind(&unit, false).is_ok();
        !self.slots.contains_key(&unit) && !self.busy.contains(&unit) && (!is_planned || is_replaceable())
    }
}
