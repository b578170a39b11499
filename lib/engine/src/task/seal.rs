//! Closes a task's open buffer into the batch that one transaction commits.

use std::sync::Arc;

use weir_plan::QueryId;
use weir_plan::report::{Losses, QueryProgress};

use super::Task;
use crate::input::Input;
use crate::run::Effects;
use crate::saved_clocks::SavedClocks;
use crate::state::UNSET;
use crate::{Outputs, Position, Record, Stats, StoreChanges, TaskError, WriteSet};

/// What one transaction commits.
#[derive(Debug)]
pub struct Batch {
    /// For sinks, repartitions, dead letters and changelogs.
    pub outputs: Outputs,
    /// For each store.
    pub changes: Vec<StoreChanges>,
    /// For each input.
    pub positions: Vec<Option<Position>>,
    pub stats: Stats,
    /// Of this batch and all before it.
    pub losses: Losses,
    /// The queries whose progress has changed, in order; `None` for one that is gone.
    pub queries: Vec<(QueryId, Option<QueryProgress>)>,
    /// The last failure that was skipped or became a dead letter, for the log.
    pub last_handled: Option<String>,
    /// The whole text of the failures that `queries` gives in part, for the log.
    pub query_failures: Vec<(QueryId, String)>,
}

impl Task {
    /// The open buffer becomes the committing one. Processing can go on meanwhile.
    pub fn seal(&mut self) -> Batch {
        self.is_dirty = false;
        if self.broken.is_none() && !self.effects.held.is_empty() {
            self.release_held();
        }
        if self.is_seal_pending && self.has_former_queries {
            // No later transaction may write their topics, so the records must be read again.
            self.broken = self.pending.clone().map(TaskError::Pending);
        }
        if self.can_seal() {
            self.broken = self.settle_scan().err().map(|fault| self.error(*fault, self.last_record));
        }
        if !self.can_seal() {
            return self.empty_batch();
        }
        self.has_former_queries = false;
        let time = self.inputs.iter().flatten().map(|input| input.time).max().unwrap_or(UNSET);
        self.sealed_progress = self.progress();
        let Effects { state, outputs, stats, queries, last_handled, .. } = &mut self.effects;
        let (queries, query_failures) = (queries.seal(state), std::mem::take(&mut queries.withheld));
        let changes = state.seal(&self.graph.stores, self.partition, time, outputs);
        self.losses = self.losses + Losses { late: stats.late, null_keys: stats.null_keys };
        let saved = SavedClocks::new(&self.graph, state, time, self.sealed_progress.clone(), self.losses);
        let position = |(index, input): (usize, &Option<Input>)| {
            let Input { offset, time, .. } = *input.as_ref()?;
            Some(Position { offset, metadata: saved.metadata(&self.graph, state, index, time) })
        };
        self.sealed_positions = self.inputs.iter().enumerate().map(position).collect();
        let positions = self.sealed_positions.clone();
        Batch {
            outputs: outputs.renew(),
            changes,
            positions,
            stats: std::mem::take(stats),
            losses: self.losses,
            queries,
            last_handled: last_handled.take(),
            query_failures,
        }
    }

    /// The oldest sealed batch is committed, and in the stores.
    pub fn confirm(&mut self) {
        self.effects.state.confirm();
    }

    pub(super) fn can_seal(&self) -> bool {
        self.broken.is_none() && !self.is_seal_pending
    }

    pub(super) fn release_held(&mut self) {
        let held = self.effects.held.renew();
        let released = self.unit(self.last_record, &Record::default(), |run, _| run.release_held(&held));
        self.is_seal_pending = matches!(released, Err(TaskError::Pending(_)));
        match released {
            // Under load, only now is nothing held back from the clocks behind those steps.
            Ok(()) => self.advance_clocks(),
            Err(error) => (self.effects.held, self.broken) = (held, self.wait_if_pending(error).err()),
        }
    }

    /// A held update has failed, or lacks a schema, after its record had passed. So that the record is not lost,
    /// nothing since the last seal is committed.
    fn empty_batch(&mut self) -> Batch {
        self.effects.state.seal_nothing();
        let unchanged =
            StoreChanges { writes: Arc::new(WriteSet::new(false)), expired_below: None, lifetimes: None };
        Batch {
            outputs: Outputs::default(),
            changes: vec![unchanged; self.graph.stores.len()],
            positions: self.sealed_positions.clone(),
            stats: Stats::default(),
            losses: self.losses,
            queries: Vec::new(),
            last_handled: None,
            query_failures: Vec::new(),
        }
    }

    #[cold]
    pub(super) fn report_failed_seal(&mut self) -> Result<(), TaskError> {
        let passing = self.broken.take_if(|error| matches!(error, TaskError::Unavailable(_)));
        self.is_dirty |= passing.is_some();
        passing.or_else(|| self.broken.clone()).map_or(Ok(()), Err)
    }
}
