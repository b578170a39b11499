//! Follows the edit that is under way: how far it is, and how soon to take it further. No I/O, and no clock.

use std::time::{Duration, Instant};

use weir_crds::{
    Reason,
    app::{EditPhase, EditStatus},
};
use weir_plan::{
    Plan,
    edit::{self, OffsetSnapshot, Phase, Progress},
};

use super::limits::{MAX_MESSAGE_BYTES, sum};
use crate::{events::clip, settings::PlacementSettings};

/// An edit that stands still is looked at this many times in as long again.
const LOOKS_PER_IDLE_TIME: u32 = 40;

/// What an edit says that does not change with each record. Of several, the least is in the earliest phase.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EditSummary {
    pub phase: EditPhase,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EditFigures {
    pub tasks_left: u32,
    pub records_left: u64,
    pub rows_done: u64,
}

impl EditSummary {
    pub fn reason(&self) -> Reason {
        match self.phase {
            EditPhase::Draining => Reason::Draining,
            EditPhase::Recomputing => Reason::Recomputing,
            EditPhase::Replaying => Reason::Replaying,
        }
    }

    pub fn status(&self, EditFigures { tasks_left, records_left, rows_done }: EditFigures) -> EditStatus {
        EditStatus { phase: self.phase, tasks_left, records_left, rows_done }
    }
}

impl EditFigures {
    pub fn plus(self, other: Self) -> Self {
        Self {
            tasks_left: self.tasks_left.saturating_add(other.tasks_left),
            records_left: sum(self.records_left, other.records_left),
            rows_done: sum(self.rows_done, other.rows_done),
        }
    }
}

/// The plan in force says whether there is an edit, so one shows even while Kafka cannot be asked how far it is.
pub fn summary(plan: &Plan) -> Option<EditSummary> {
    let progress = edit::progress(plan, &OffsetSnapshot::default())?;
    let phase = match progress.phase {
        Phase::Draining => EditPhase::Draining,
        Phase::Recomputing => EditPhase::Recomputing,
        Phase::Replaying => EditPhase::Replaying,
    };
    Some(EditSummary { phase, message: clip(&progress.to_string(), MAX_MESSAGE_BYTES).to_owned() })
}

#[derive(Default)]
pub struct EditWatch {
    progress: Option<Progress>,
    /// The generation of the spec that the progress was for.
    generation: Option<i64>,
    changed_at: Option<Instant>,
}

impl EditWatch {
    /// Takes the result of an attempt to deploy, and gives the pause before the next.
    pub fn note(
        &mut self,
        progress: Option<Progress>,
        generation: Option<i64>,
        settings: &PlacementSettings,
        now: Instant,
    ) -> Duration {
        if (&progress, generation) != (&self.progress, self.generation) {
            *self = Self { changed_at: progress.is_some().then_some(now), progress, generation };
        }
        match self.progress {
            Some(_) => (self.idle_for(now) / LOOKS_PER_IDLE_TIME)
                .min(settings.app_retry_interval)
                .max(settings.edit_check_interval),
            None => settings.input_check_interval,
        }
    }

    pub fn idle_for(&self, now: Instant) -> Duration {
        self.changed_at.map_or(Duration::ZERO, |at| now.saturating_duration_since(at))
    }

    pub fn figures(&self) -> EditFigures {
        let figures = |progress: &Progress| EditFigures {
            tasks_left: u32::try_from(progress.tasks_left).unwrap_or(u32::MAX),
            records_left: sum(progress.records_left, 0),
            rows_done: sum(progress.rows_done, 0),
        };
        self.progress.as_ref().map(figures).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Defaults {
        #[command(flatten)]
        settings: PlacementSettings,
    }

    fn draining(records_left: u64) -> Progress {
        Progress { phase: Phase::Draining, names: [].into(), tasks_left: 0, records_left, rows_done: 0 }
    }

    #[test]
    fn an_edit_is_looked_at_less_often_only_while_it_stands_still() {
        let (settings, start) = (Defaults::parse_from([""]).settings, Instant::now());
        let mut watch = EditWatch::default();
        let mut pause = |seconds, generation, left: Option<u64>| {
            let now = start + Duration::from_secs(seconds);
            watch.note(left.map(draining), Some(generation), &settings, now).as_millis()
        };
        assert_eq!([0, 10, 40, 900].map(|at| pause(at, 1, Some(9))), [250, 250, 1000, 2000]);
        assert_eq!(pause(901, 1, Some(8)), 250);
        assert_eq!(pause(2000, 2, Some(8)), 250);
        assert_eq!(pause(2001, 2, None), 30_000);
    }

    #[test]
    fn only_a_plan_with_orders_has_an_edit() {
        let mut plan = Plan::default();
        assert_eq!(summary(&plan), None);
        plan.drain.repartitions.extend((0..1000).map(|n| format!("app-{n}-repartition")));
        let edit = summary(&plan).unwrap();
        assert_eq!((edit.reason(), edit.message.len()), (Reason::Draining, MAX_MESSAGE_BYTES));
    }
}
