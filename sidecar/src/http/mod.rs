//! The read-only HTTP surface. It has a thread of its own, so it answers whatever the engine waits for.

mod server;
mod stores;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, Uri},
    routing::get,
};
pub use server::{listen, serve};
use weir_plan::report::{QueriesReport, SidecarReport, TaskState};

use crate::topologies::Topologies;

pub struct Routes {
    /// For TLS, and for what never left the host, as a port-forward.
    private: Router,
    /// For plain HTTP from the network.
    exposed: Router,
}

pub fn routes(topologies: &Arc<Topologies>) -> Routes {
    // These need no login, so they may hold nothing of a record.
    let public = Router::new()
        // A restart cures nothing that the engine does not retry by itself, and would set a restore back.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/v1/tasks", get(tasks))
        .route("/v1/queries", get(queries))
        .with_state(topologies.clone());
    let (private, reads) =
        (public.clone().merge(stores::routes(topologies)), &topologies.main.process.settings.reads);
    let needs_tls = reads.are_on() && reads.tls_files().is_some();
    let exposed = if needs_tls { public.merge(stores::without_tls()) } else { private.clone() };
    Routes { private, exposed }
}

async fn ready(State(topologies): State<Arc<Topologies>>) -> (StatusCode, String) {
    let report = topologies.whole_report();
    if report.ready {
        return (StatusCode::OK, "ok\n".to_owned());
    }
    let pod = report.problem.iter().map(|problem| format!("{}: {}\n", problem.reason, problem.message));
    let tasks =
        report.tasks.iter().filter(|task| task.grant.is_some()).filter_map(|task| match &task.problem {
            Some(problem) => Some(format!("task {}: {}: {}\n", task.name, problem.reason, problem.message)),
            None => {
                (task.state != TaskState::Running).then(|| format!("task {}: {:?}\n", task.name, task.state))
            }
        });
    (StatusCode::SERVICE_UNAVAILABLE, pod.chain(tasks).collect())
}

async fn metrics(State(topologies): State<Arc<Topologies>>) -> Result<String, (StatusCode, String)> {
    // Reading the stores' sizes can wait for the disk.
    let render = move || {
        let process = &topologies.main.process;
        process.metrics.render(&topologies.whole_report(), &process.stores).map_err(|error| error.to_string())
    };
    let rendered = tokio::task::spawn_blocking(render).await.unwrap_or_else(|error| Err(error.to_string()));
    rendered.map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, cause))
}

/// `?topology=NAME` narrows it to one named topology, and an empty name to the tasks outside any.
async fn tasks(
    State(topologies): State<Arc<Topologies>>,
    uri: Uri,
) -> Result<Json<SidecarReport>, StatusCode> {
    let report = match uri.query().and_then(|query| query.strip_prefix("topology=")) {
        None => topologies.whole_report(),
        Some("") => topologies.main.status.report(),
        Some(name) => topologies.named(name).ok_or(StatusCode::NOT_FOUND)?.status.report(),
    };
    Ok(Json(report))
}

async fn queries(State(topologies): State<Arc<Topologies>>) -> Json<QueriesReport> {
    Json(topologies.main.status.queries())
}
