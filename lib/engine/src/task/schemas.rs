//! A task's wait for a schema that is being fetched.
//!
//! The work that lacks it is rolled back, its record stays in the queue, and each tick tries again. So the task
//! holds up no thread, and can commit what came before.

use weir_format::Pending;

use super::Task;
use crate::TaskError;

impl Task {
    /// Why the task stands still until a later tick.
    pub fn pending_schema(&self) -> Option<&Pending> {
        self.pending.as_ref()
    }

    /// Gives any other error back.
    #[cold]
    pub(super) fn wait_if_pending(&mut self, error: TaskError) -> Result<(), TaskError> {
        let TaskError::Pending(pending) = error else { return Err(error) };
        self.pending = Some(pending);
        Ok(())
    }

    /// Releases the held updates that the last seal could not, and tells whether the next one can commit.
    pub(super) fn resume_seal(&mut self) -> Result<bool, TaskError> {
        self.release_held();
        self.report_failed_seal()?;
        self.is_dirty |= self.can_seal();
        Ok(self.can_seal())
    }

    /// Queues the deferred records whose turn can be told by now.
    pub(super) fn queue_deferred(&mut self) -> Result<(), TaskError> {
        (0..self.inputs.len())
            .try_for_each(|input| self.queue_deferred_of(input).or_else(|error| self.wait_if_pending(error)))
    }

    fn queue_deferred_of(&mut self, input: usize) -> Result<(), TaskError> {
        while let Some(first) = self.inputs[input].as_ref().and_then(|own| own.deferred.first()) {
            let turn = first.with_record(|record| self.turn(input, record))?;
            self.begin(input, self.now)?.push_deferred(turn);
        }
        if let Some(own) = &mut self.inputs[input]
            && let Some(end) = own.deferred.end.take()
        {
            self.is_dirty |= own.reach_end(end);
        }
        Ok(())
    }
}
