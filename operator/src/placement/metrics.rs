//! The metrics of apps and their moves.

use std::time::Duration;

use prometheus::{Histogram, IntCounter, IntCounterVec, IntGaugeVec, histogram_opts, opts};
use weir_crds::app::EditPhase;

use super::{assign::Cause, status::PlacementStatus};
use crate::metrics::Metrics;

const STATES: [&str; 6] = ["running", "restoring", "parked", "halted", "pending", "standby"];
const PHASES: [(EditPhase, &str); 3] = [
    (EditPhase::Draining, "draining"),
    (EditPhase::Recomputing, "recomputing"),
    (EditPhase::Replaying, "replaying"),
];

#[derive(Clone)]
pub struct PlacementMetrics {
    pub moves: IntCounterVec,
    pub fences: IntCounter,
    pub handover_seconds: Histogram,
    pub pods_deleted: IntCounterVec,
    tasks: IntGaugeVec,
    lag: IntGaugeVec,
    holders: IntGaugeVec,
    edit: IntGaugeVec,
    edit_idle: IntGaugeVec,
}

impl PlacementMetrics {
    pub fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        let gauge =
            |name, help, labels: &[&str]| metrics.register(IntGaugeVec::new(opts!(name, help), labels)?);
        let counter = |name, help| metrics.register(IntCounterVec::new(opts!(name, help), &["cause"])?);
        let handover =
            histogram_opts!("weir_handover_seconds", "Time from a task's revocation to its next grant");
        let moves = counter("weir_task_moves_total", "Tasks that went to another pod")?;
        // Prometheus sees no increase in a series that begins at 1.
        for cause in Cause::ALL {
            moves.with_label_values(&[cause.label()]);
        }
        Ok(Self {
            moves,
            fences: metrics
                .register(IntCounter::new("weir_pod_fences_total", "Pods fenced for want of a release")?)?,
            handover_seconds: metrics.register(Histogram::with_opts(handover)?)?,
            pods_deleted: counter("weir_pods_replaced_total", "Pods that the operator deleted")?,
            tasks: gauge("weir_app_tasks", "An app's tasks, by state", &["namespace", "app", "state"])?,
            holders: gauge(
                "weir_app_holding_tasks",
                "Tasks that hold back those behind a repartition",
                &["namespace", "app"],
            )?,
            edit: gauge(
                "weir_app_edit",
                "1 for the phase of an edit under way",
                &["namespace", "app", "phase"],
            )?,
            edit_idle: gauge(
                "weir_app_edit_idle_seconds",
                "Time since an edit last made progress",
                &["namespace", "app"],
            )?,
            lag: gauge("weir_app_lag", "Input offsets that are not yet committed", &["namespace", "app"])?,
        })
    }

    pub fn show(&self, namespace: &str, app: &str, placement: &PlacementStatus) {
        let tasks = placement.tasks;
        let counts =
            [tasks.running, tasks.restoring, tasks.parked, tasks.halted, tasks.pending, tasks.standby];
        for (state, count) in STATES.into_iter().zip(counts) {
            self.tasks.with_label_values(&[namespace, app, state]).set(count.into());
        }
        self.holders.with_label_values(&[namespace, app]).set(placement.held_by.len() as i64);
        match placement.figures.lag {
            Some(lag) => self.lag.with_label_values(&[namespace, app]).set(lag.cast_signed()),
            None => drop(self.lag.remove_label_values(&[namespace, app])),
        }
    }

    /// `edit` is its phase, and for how long it has stood still.
    pub fn show_edit(&self, namespace: &str, app: &str, edit: Option<(EditPhase, Duration)>) {
        let (current, idle) = edit.unzip();
        for (phase, label) in PHASES {
            self.edit.with_label_values(&[namespace, app, label]).set((current == Some(phase)).into());
        }
        let idle = idle.unwrap_or_default().as_secs().cast_signed();
        self.edit_idle.with_label_values(&[namespace, app]).set(idle);
    }

    pub fn forget(&self, namespace: &str, app: &str) {
        for (_, phase) in PHASES {
            let _ = self.edit.remove_label_values(&[namespace, app, phase]);
        }
        let _ = self.edit_idle.remove_label_values(&[namespace, app]);
        for state in STATES {
            let _ = self.tasks.remove_label_values(&[namespace, app, state]);
        }
        let _ = self.lag.remove_label_values(&[namespace, app]);
        let _ = self.holders.remove_label_values(&[namespace, app]);
    }
}
