//! The restore of one unit, and its progress.

use std::time::{Duration, Instant};

use weir_engine::StoreError;
use weir_plan::report::RestoreReport;
use weir_supervisor::{Attempt, Unit};

use super::PartitionRestore;
use crate::status::TaskView;

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct RestoreJob {
    pub attempt: Attempt,
    pub partitions: Vec<PartitionRestore>,
    /// A standby and a global store go on after the target.
    pub follows: bool,
    pub reached_target: bool,
    /// The disk failed last time, so the job is not done until a write has succeeded.
    proves_disk: bool,
    view: Option<TaskView>,
    began: Instant,
    logged: Instant,
}

impl RestoreJob {
    pub fn new(
        attempt: Attempt,
        partitions: Vec<PartitionRestore>,
        follows: bool,
        proves_disk: bool,
        view: Option<TaskView>,
    ) -> Self {
        let began = Instant::now();
        Self { attempt, partitions, follows, reached_target: false, proves_disk, view, began, logged: began }
    }

    pub fn unit(&self) -> &Unit {
        &self.attempt.unit
    }

    pub fn is_at_target(&self) -> bool {
        self.partitions.iter().all(PartitionRestore::reached_target)
    }

    pub fn finish(&mut self) -> Result<(), StoreError> {
        for restore in &self.partitions {
            restore.store.set_restoring(false)?;
            if self.proves_disk {
                restore.store.flush()?;
            }
        }
        self.reached_target = true;
        let (offsets, ms) = (self.progress().restored, self.began.elapsed().as_millis());
        if offsets > 0 {
            tracing::info!(task = %self.unit(), offsets, ms, "restored");
        }
        Ok(())
    }

    pub fn publish(&mut self) {
        let progress = self.progress();
        if let Some(view) = &self.view {
            view.lock().restore = Some(progress);
        }
        if !self.reached_target && self.logged.elapsed() >= LOG_INTERVAL {
            self.logged = Instant::now();
            let RestoreReport { restored, remaining, estimated_ms_left } = progress;
            tracing::info!(task = %self.unit(), restored, remaining, estimated_ms_left, "restoring");
        }
    }

    fn progress(&self) -> RestoreReport {
        let restored =
            self.partitions.iter().map(|restore| restore.mark.offset.abs_diff(restore.start)).sum();
        let remaining = self.partitions.iter().map(PartitionRestore::remaining).sum();
        let estimate =
            (self.began.elapsed().as_millis() * u128::from(remaining)).checked_div(u128::from(restored));
        let estimated_ms_left = estimate.filter(|_| !self.reached_target).and_then(|ms| ms.try_into().ok());
        RestoreReport { restored, remaining, estimated_ms_left }
    }
}
