//! The gauges that repeat the status of apps and queries. They are read off the caches at each scrape,
//! so an object that has gone leaves no series behind.

use kube::{ResourceExt, runtime::reflector::Store};
use prometheus::{
    IntGaugeVec,
    core::{Collector, Desc},
    opts,
    proto::MetricFamily,
};
use weir_crds::{
    Reason,
    app::StreamApp,
    condition::{self, Condition, READY},
    query::StreamQuery,
};

#[derive(Clone)]
pub struct StatusGauges {
    apps: Store<StreamApp>,
    queries: Store<StreamQuery>,
    /// Never set. It describes the gauges to the registry.
    blank: Gauges,
}

#[derive(Clone)]
struct Gauges {
    ready: IntGaugeVec,
    status: IntGaugeVec,
    pods: IntGaugeVec,
    queries: IntGaugeVec,
}

impl Gauges {
    fn new() -> prometheus::Result<Self> {
        let gauge = |name, help, more: &[&str]| {
            IntGaugeVec::new(opts!(name, help), &[&["namespace", "app"], more].concat())
        };
        Ok(Self {
            ready: gauge("weir_app_ready", "1 while the app is Ready", &[])?,
            status: gauge("weir_app_status", "1 for the reason of the app's Ready condition", &["reason"])?,
            pods: gauge("weir_app_pods", "The pods that an app should have, and has ready", &["state"])?,
            queries: gauge("weir_app_queries", "An app's queries, by the reason of Ready", &["reason"])?,
        })
    }

    fn all(&self) -> [&IntGaugeVec; 4] {
        [&self.ready, &self.status, &self.pods, &self.queries]
    }
}

impl StatusGauges {
    pub fn new(apps: Store<StreamApp>, queries: Store<StreamQuery>) -> prometheus::Result<Self> {
        Ok(Self { apps, queries, blank: Gauges::new()? })
    }
}

impl Collector for StatusGauges {
    fn desc(&self) -> Vec<&Desc> {
        self.blank.all().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(gauges) = Gauges::new() else { return Vec::new() };
        for app in self.apps.state() {
            let (namespace, name) = (app.namespace().unwrap_or_default(), app.name_any());
            let (namespace, name) = (namespace.as_str(), name.as_str());
            let status = app.status.clone().unwrap_or_default();
            let is_ready = condition::is_true(&status.conditions, READY);
            gauges.ready.with_label_values(&[namespace, name]).set(is_ready.into());
            gauges.status.with_label_values(&[namespace, name, reason(&status.conditions)]).set(1);
            let wanted = if app.spec.suspend { 0 } else { app.spec.replicas };
            for (state, pods) in [("wanted", wanted), ("ready", status.ready_replicas)] {
                gauges.pods.with_label_values(&[namespace, name, state]).set(pods.into());
            }
        }
        for query in self.queries.state() {
            let (namespace, app) = (query.namespace().unwrap_or_default(), query.spec.from.app.as_str());
            let reason = reason(query.status.as_ref().map_or(&[], |status| &status.conditions));
            // Each query could name another app that does not exist, and so get a series of its own.
            let key = crate::query::app_of(&query);
            let app = if key.is_some_and(|key| self.apps.get(&key).is_some()) { app } else { "" };
            gauges.queries.with_label_values(&[namespace.as_str(), app, reason]).inc();
        }
        gauges.all().into_iter().flat_map(Collector::collect).collect()
    }
}

fn reason(conditions: &[Condition]) -> &str {
    condition::find(conditions, READY).map_or(Reason::Starting.as_str(), |ready| &ready.reason)
}
