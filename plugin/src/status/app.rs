//! One app in full. Tasks and lag come from its pods, so they are current even while the operator is down.

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Serialize;
use weir_crds::{
    app::{EditStatus, Holder},
    condition::Condition,
};
use weir_plan::report::{InputReport, Losses, Problem, RestoreReport, SidecarReport, TaskReport, TaskState};

use super::overview::{self, AppSummary, NotReady};
use crate::cluster::{Cluster, ENGINE_PORT};

const PODS_AT_ONCE: usize = 16;
const WARNINGS_SHOWN: usize = 5;
const WARNINGS_MATTER_FOR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppDetail {
    #[serde(flatten)]
    pub summary: AppSummary,
    pub conditions: Vec<Condition>,
    pub edit: Option<EditStatus>,
    pub pods: Vec<PodDetail>,
    /// A task appears once for its owner, and once for each standby.
    pub tasks: Vec<TaskDetail>,
    pub late_records: Option<u64>,
    pub null_key_records: Option<u64>,
    pub not_ready: Vec<NotReady>,
    pub warnings: Vec<Warning>,
    /// What could not be read.
    pub errors: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct PodDetail {
    pub name: String,
    pub node: Option<String>,
    /// `Ready`, `NotReady`, or kubelet's word for what is in the way.
    pub status: String,
    pub restarts: i32,
    pub problem: Option<Problem>,
    /// Why its tasks are not known.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskDetail {
    pub name: String,
    pub pod: String,
    pub active: bool,
    pub state: TaskState,
    pub lag: Option<u64>,
    pub inputs: Vec<InputReport>,
    pub restore: Option<RestoreReport>,
    pub problem: Option<Problem>,
    pub rebuilt: Option<Problem>,
    pub losses: Option<Losses>,
    pub held_by: Vec<Holder>,
}

#[derive(Debug, Serialize)]
pub struct Warning {
    pub time: Timestamp,
    pub reason: String,
    pub message: String,
}

pub async fn gather(cluster: &Cluster, app: &DynamicObject) -> Result<AppDetail> {
    let pods = cluster.pods_of(&app.name_any()).await?;
    let reports = stream::iter(&pods).map(async |pod| (pod, report(cluster, pod).await));
    let (reports, (not_ready, mut errors), warnings) = tokio::join!(
        reports.buffered(PODS_AT_ONCE).collect::<Vec<_>>(),
        overview::not_ready(cluster, Some(app), false),
        warnings(cluster, app)
    );
    errors.extend(warnings.as_ref().err().map(|error| format!("listing events: {error:#}")));
    Ok(AppDetail { not_ready, errors, warnings: warnings.unwrap_or_default(), ..detail(app, reports) })
}

async fn report(cluster: &Cluster, pod: &Pod) -> Result<SidecarReport> {
    ensure!(pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some()), "it has not started");
    cluster.fetch(pod, ENGINE_PORT, "/v1/tasks").await?.json()
}

async fn warnings(cluster: &Cluster, app: &DynamicObject) -> Result<Vec<Warning>> {
    let fields = format!("type=Warning,involvedObject.uid={}", app.uid().unwrap_or_default());
    let events = cluster.ask(cluster.api::<Event>().list(&ListParams::default().fields(&fields))).await?;
    let warning = |event: Event| {
        let time = event.series.and_then(|series| series.last_observed_time).or(event.event_time)?.0;
        Some(Warning { time, reason: event.reason?, message: event.message? })
    };
    let mut warnings: Vec<_> = events.into_iter().filter_map(warning).collect();
    warnings.retain(|warning| Timestamp::now().duration_since(warning.time) < WARNINGS_MATTER_FOR);
    warnings.sort_by_key(|warning| warning.time);
    Ok(warnings.split_off(warnings.len().saturating_sub(WARNINGS_SHOWN)))
}

pub fn detail(app: &DynamicObject, reports: Vec<(&Pod, Result<SidecarReport>)>) -> AppDetail {
    let status = overview::app_status(app);
    let mut detail = AppDetail {
        summary: AppSummary::of(app),
        conditions: status.conditions,
        edit: status.edit,
        late_records: status.late_records,
        null_key_records: status.null_key_records,
        ..Default::default()
    };
    let mut tasks = Vec::new();
    for (pod, report) in reports {
        let mut shown = pod_detail(pod);
        match report {
            Ok(report) => {
                shown.problem = report.problem;
                tasks.extend(report.tasks.into_iter().map(|task| (task, pod.name_any())));
            }
            Err(error) => shown.error = Some(format!("{error:#}")),
        }
        detail.pods.push(shown);
    }
    tasks.sort_by_key(|(task, _)| (task.id.clone(), task.grant.is_none()));
    detail.tasks = tasks.into_iter().map(|(task, pod)| task_detail(task, pod)).collect();
    // With a pod missing, the sum would look better than it is.
    if detail.pods.iter().all(|pod| pod.error.is_none()) {
        detail.summary.lag = detail.tasks.iter().filter_map(|task| task.lag).reduce(u64::saturating_add);
    }
    let losses: Vec<_> = detail.tasks.iter().filter_map(|task| task.losses).collect();
    if detail.summary.task_counts.is_some_and(|tasks| tasks.total as usize == losses.len()) {
        let sum = losses.into_iter().fold(Losses::default(), |sum, own| sum + own);
        (detail.late_records, detail.null_key_records) = (Some(sum.late), Some(sum.null_keys));
    }
    detail
}

fn task_detail(task: TaskReport, pod: String) -> TaskDetail {
    let behind = |input: &InputReport| Some(input.end_offset?.saturating_sub(input.committed_offset?).max(0));
    let lags = task.topic_partitions.iter().filter_map(behind).map(i64::unsigned_abs);
    TaskDetail {
        lag: lags.reduce(u64::saturating_add).filter(|_| task.grant.is_some()),
        name: task.name,
        pod,
        active: task.grant.is_some(),
        state: task.state,
        inputs: task.topic_partitions,
        restore: task.restore,
        problem: task.problem,
        rebuilt: task.rebuilt,
        losses: task.losses,
        held_by: task.held_by,
    }
}

fn pod_detail(pod: &Pod) -> PodDetail {
    let status = pod.status.clone().unwrap_or_default();
    let containers = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let stopped = containers().filter_map(|container| container.state.clone()).find_map(|state| {
        state.waiting.and_then(|waiting| waiting.reason).or(state.terminated.and_then(|ended| ended.reason))
    });
    let ready = status.conditions.iter().flatten().any(|now| now.type_ == "Ready" && now.status == "True");
    let word = match (&pod.metadata.deletion_timestamp, stopped, status.phase.as_deref()) {
        (Some(_), ..) => "Terminating".to_owned(),
        (_, Some(reason), _) => reason,
        _ if ready => "Ready".to_owned(),
        (.., Some("Running")) => "NotReady".to_owned(),
        (.., phase) => phase.unwrap_or("Pending").to_owned(),
    };
    PodDetail {
        name: pod.name_any(),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        status: word,
        restarts: containers().map(|container| container.restart_count).fold(0, i32::saturating_add),
        ..Default::default()
    }
}
