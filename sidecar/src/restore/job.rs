//! The restore of one unit, and its progress.

use std::time::{Duration, Instant};

use weir_engine::StoreError;
use weir_plan::report::RestoreReport;

use super::Feed;
use crate::{state_dir::Unit, status::TaskView, supervisor::Ticket};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Job {
    pub ticket: Ticket,
    pub feeds: Vec<Feed>,
    /// A standby and a global store go on after the target.
    pub follows: bool,
    pub reached_target: bool,
    /// The disk failed last time, so the job is not done until a write has succeeded.
    proves_disk: bool,
    view: Option<TaskView>,
    began: Instant,
    logged: Instant,
}

impl Job {
    pub fn new(
        ticket: Ticket,
        feeds: Vec<Feed>,
        follows: bool,
        proves_disk: bool,
        view: Option<TaskView>,
    ) -> Self {
        let began = Instant::now();
        Self { ticket, feeds, follows, reached_target: false, proves_disk, view, began, logged: began }
    }

    pub fn unit(&self) -> &Unit {
        &self.ticket.unit
    }

    pub fn is_at_target(&self) -> bool {
        self.feeds.iter().all(Feed::reached_target)
    }

    pub fn finish(&mut self) -> Result<(), StoreError> {
        for feed in &self.feeds {
            feed.store.set_restoring(false)?;
            if self.proves_disk {
                feed.store.flush()?;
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
        let restored = self.feeds.iter().map(|feed| feed.mark.offset.abs_diff(feed.start)).sum();
        let remaining = self.feeds.iter().map(Feed::remaining).sum();
        let estimate =
            (self.began.elapsed().as_millis() * u128::from(remaining)).checked_div(u128::from(restored));
        let estimated_ms_left = estimate.filter(|_| !self.reached_target).and_then(|ms| ms.try_into().ok());
        RestoreReport { restored, remaining, estimated_ms_left }
    }
}
