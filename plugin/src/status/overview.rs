//! Apps in brief, and the resources that are not ready.
//!
//! Resources are read untyped, so that status works against an operator of any release.

use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::{
    app::{StreamAppStatus, TaskCounts},
    condition::{self, Condition, READY},
    connection::KafkaConnection,
    query::StreamQuery,
    reaper::REAPING,
    topic::{ManagedTopic, RECORDS_LOST},
};

use crate::cluster::{APP_LABEL, Cluster, is_refusal};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub apps: Vec<AppSummary>,
    pub not_ready: Vec<NotReady>,
    /// What could not be read.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Readiness {
    /// Absent while the operator has not looked at the present spec.
    pub ready: Option<bool>,
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppSummary {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub readiness: Readiness,
    pub replicas: u64,
    pub ready_replicas: u32,
    pub task_counts: Option<TaskCounts>,
    pub lag: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct NotReady {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub reason: String,
    pub message: String,
}

pub fn app_status(app: &DynamicObject) -> StreamAppStatus {
    StreamAppStatus::deserialize(&app.data["status"]).unwrap_or_default()
}

fn conditions(status: &Value) -> Vec<Condition> {
    Vec::deserialize(&status["conditions"]).unwrap_or_default()
}

fn readiness(object: &DynamicObject) -> Readiness {
    match condition::find(&conditions(&object.data["status"]), READY) {
        Some(ready) if ready.observed_generation == object.metadata.generation => Readiness {
            ready: Some(ready.status == "True"),
            reason: ready.reason.clone(),
            message: ready.message.clone(),
        },
        _ => Readiness {
            message: "the operator has not looked at this spec; if that lasts, check that it runs".to_owned(),
            ..Default::default()
        },
    }
}

impl AppSummary {
    pub fn of(app: &DynamicObject) -> Self {
        let (spec, status) = (&app.data["spec"], app_status(app));
        Self {
            namespace: app.namespace().unwrap_or_default(),
            name: app.name_any(),
            readiness: readiness(app),
            replicas: spec["replicas"].as_u64().filter(|_| spec["suspend"] != true).unwrap_or(0),
            ready_replicas: status.ready_replicas,
            task_counts: status.tasks,
            lag: status.lag,
        }
    }
}

fn faults(kind: &str, object: &DynamicObject) -> Option<NotReady> {
    let Readiness { ready, reason, message } = readiness(object);
    let reaper = conditions(&object.data["status"]["reaper"]);
    let own = conditions(&object.data["status"]);
    let (reason, message) = match (condition::find(&own, RECORDS_LOST), condition::find(&reaper, REAPING)) {
        _ if ready != Some(true) => (reason, message),
        (Some(lost), _) => (RECORDS_LOST.to_owned(), lost.message.clone()),
        (_, Some(held)) if held.status == "False" => {
            (held.reason.clone(), format!("the reaper: {}", held.message))
        }
        _ => return None,
    };
    let (kind, namespace, name) = (kind.to_owned(), object.namespace(), object.name_any());
    Some(NotReady { kind, namespace, name, reason, message })
}

pub async fn gather(cluster: &Cluster, apps: &[DynamicObject], all_namespaces: bool) -> Overview {
    let (not_ready, errors) = not_ready(cluster, None, all_namespaces).await;
    Overview { apps: apps.iter().map(AppSummary::of).collect(), not_ready, errors }
}

/// Connections, topics and queries, causes first. With `app`, only those that it needs or serves.
pub async fn not_ready(
    cluster: &Cluster,
    app: Option<&DynamicObject>,
    all_namespaces: bool,
) -> (Vec<NotReady>, Vec<String>) {
    let name = app.map(ResourceExt::name_any).unwrap_or_default();
    let concerns_app = |kind: &str, object: &DynamicObject| match app {
        Some(app) if kind == KafkaConnection::kind(&()) => {
            app.data["spec"]["connection"] == object.name_any()
        }
        Some(_) if kind == StreamQuery::kind(&()) => object.data["spec"]["from"]["app"] == name,
        _ => true,
    };
    let own_topics = app.map(|_| format!("{APP_LABEL}={name}")).unwrap_or_default();
    let kinds = [
        (ApiResource::erase::<KafkaConnection>(&()), false, ""),
        (ApiResource::erase::<ManagedTopic>(&()), !all_namespaces, own_topics.as_str()),
        (ApiResource::erase::<StreamQuery>(&()), !all_namespaces, ""),
    ];
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    for (resource, namespaced, labels) in kinds {
        match cluster.list(&cluster.untyped(&resource, namespaced), labels).await {
            Ok(objects) => {
                let objects = objects.iter().filter(|object| concerns_app(&resource.kind, object));
                found.extend(objects.filter_map(|object| faults(&resource.kind, object)));
            }
            // Few may read connections, and an app repeats the reason of its own.
            Err(error) if is_refusal(&error, 403) && resource.kind == KafkaConnection::kind(&()) => {}
            Err(error) => errors.push(format!("listing {}: {error:#}", resource.plural)),
        }
    }
    (found, errors)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn condition(kind: &str, status: &str, generation: i64) -> Value {
        json!([{"type": kind, "status": status, "reason": kind, "message": "", "observedGeneration": generation,
            "lastTransitionTime": "2026-01-01T00:00:00Z"}])
    }

    fn object(status: Value) -> DynamicObject {
        let metadata = json!({"name": "a", "generation": 2});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"newField": 1}, "status": status}))
            .unwrap()
    }

    #[test]
    fn ready_for_an_earlier_spec_is_not_shown_as_ready() {
        let ready = |generation| {
            readiness(&object(json!({"conditions": condition(READY, "True", generation)}))).ready
        };
        assert_eq!((ready(1), ready(2), readiness(&object(Value::Null)).ready), (None, Some(true), None));
    }

    #[test]
    fn a_ready_connection_is_listed_only_while_its_reaper_is_held() {
        let listed = |reaping| {
            let reaper = json!({"conditions": condition(REAPING, reaping, 2)});
            faults("", &object(json!({"conditions": condition(READY, "True", 2), "reaper": reaper})))
        };
        assert!(listed("True").is_none());
        assert_eq!(listed("False").unwrap().reason, REAPING);
    }
}
