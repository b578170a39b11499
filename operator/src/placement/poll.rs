//! Reads one pod's status, again and again.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Instant,
};

use anyhow::ensure;
use serde::de::DeserializeOwned;
use weir_plan::{
    Ordinal,
    report::{QueriesReport, SidecarReport},
};

use super::{
    pod_tracker::{Answer, TrackedPod, freshness},
    shared::Shared,
};

pub const HTTP_PORT: u16 = 8080;

/// A pod runs a user's image, and must not be able to exhaust the operator's memory.
const MAX_REPORT_BYTES: usize = 16 << 20;

pub async fn poll(shared: Arc<Shared>, ordinal: Ordinal, uid: String, ip: IpAddr) {
    let settings = &shared.services.settings;
    let topology = shared.orders.lock().as_ref().and_then(|orders| orders.app.spec.selected_topology.clone());
    let url = format!(
        "http://{}/v1/tasks?topology={}",
        SocketAddr::new(ip, HTTP_PORT),
        topology.unwrap_or_default()
    );
    loop {
        let (asked, pod_event) = (Instant::now(), shared.pod_event.notified());
        let request = shared.services.http.get(&url).timeout(settings.pod_failure_timeout / 2);
        let answer = match fetch::<SidecarReport>(request).await {
            Ok(report) if report.pod_uid == uid => Answer::Report(Arc::new(report)),
            Ok(_) => Answer::Silence("another pod answers at its address".to_owned()),
            Err(error) => match error.downcast_ref::<reqwest::Error>() {
                Some(error) if error.is_timeout() => {
                    Answer::Silence(format!("port {HTTP_PORT} does not answer"))
                }
                Some(error) if error.is_connect() => Answer::Refused,
                _ => Answer::Silence(error.root_cause().to_string()),
            },
        };
        let changed = {
            let mut tracker = shared.tracker.lock();
            let before = tracker.pods.get(&ordinal).map(|pod| gist(pod, settings.acceptable_lag));
            tracker.hear(ordinal, &uid, answer, asked);
            before != tracker.pods.get(&ordinal).map(|pod| gist(pod, settings.acceptable_lag))
        };
        if changed {
            shared.wake();
        }
        tokio::select! {
            () = tokio::time::sleep(settings.pod_poll_interval) => {}
            () = pod_event => {}
        }
    }
}

/// It has its own loop, since thousands of queries make a long answer, and no move may wait for that.
pub async fn poll_queries(shared: Arc<Shared>, ordinal: Ordinal, uid: String, ip: IpAddr) {
    let settings = &shared.services.settings;
    let url = format!("http://{}/v1/queries", SocketAddr::new(ip, HTTP_PORT));
    loop {
        if shared.orders.lock().as_ref().is_some_and(|orders| !orders.queries.is_empty()) {
            let report =
                fetch::<QueriesReport>(shared.services.http.get(&url).timeout(settings.pod_failure_timeout))
                    .await;
            let mut tracker = shared.tracker.lock();
            let pod = tracker
                .pods
                .get_mut(&ordinal)
                .filter(|pod| pod.facts.as_ref().is_some_and(|facts| facts.uid == uid));
            if let Some(pod) = pod {
                pod.queries = report.ok().filter(|report| report.pod_uid == uid).map(Arc::new);
            }
        }
        tokio::time::sleep(2 * settings.pod_poll_interval).await;
    }
}

async fn fetch<R: DeserializeOwned>(request: reqwest::RequestBuilder) -> anyhow::Result<R> {
    let mut response = request.send().await?.error_for_status()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_REPORT_BYTES, "its status is larger than {MAX_REPORT_BYTES} bytes");
    }
    // The parser's message could quote whatever answered, and this one ends up in the app's status.
    serde_json::from_slice(&body).map_err(|_| anyhow::anyhow!("its answer is not an engine's status"))
}

/// What the driver should hear of at once. Offsets and progress can wait for its next round.
fn gist(pod: &TrackedPod, acceptable_lag: u64) -> impl PartialEq + use<> {
    let report = pod.report.as_ref().map(|report| {
        let tasks = report.tasks.iter().map(|task| (task.state, task.grant, freshness(task, acceptable_lag)));
        (report.process_id, report.ready, report.draining, report.revision, tasks.collect::<Vec<_>>())
    });
    (pod.works(), report)
}
