//! Keeps in the pods what the spec has dropped and the plan in force still needs. No I/O.
//!
//! The last plan outlives its spec while it drains, or while an edit is refused. A plan has only the names of its
//! functions, connections and secrets, so the StatefulSet remembers the rest.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_crds::app::{Credentials, Function, NamedSecret, Schemaless, StreamApp, StreamAppSpec};
use weir_plan::secret_feature;

use crate::placement::PlacementStatus;

pub const ANNOTATION: &str = "weir.dev/made-from";

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Parts {
    functions: Vec<Function>,
    volumes: Vec<Schemaless>,
    credentials: Vec<Credentials>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<NamedSecret>,
}

/// The value of the annotation, unless there is nothing to remember.
pub fn record(spec: &StreamAppSpec) -> Option<String> {
    let parts = Parts {
        functions: spec.functions.clone(),
        volumes: if spec.functions.is_empty() { Vec::new() } else { spec.pod.volumes.clone() },
        credentials: spec.credentials.clone(),
        secrets: spec.secrets.clone(),
    };
    serde_json::to_string(&parts).ok().filter(|_| parts != Parts::default())
}

/// The app that the pods are made from.
pub fn restore(app: &StreamApp, placement: &PlacementStatus, set: Option<&StatefulSet>) -> StreamApp {
    let recorded = set.and_then(|set| serde_json::from_str(set.annotations().get(ANNOTATION)?).ok());
    let Parts { functions, volumes, credentials, secrets } = recorded.unwrap_or_default();
    // While some plan is unknown, it may need anything.
    let plan = placement.deployment.as_ref().filter(|_| !placement.lacks_a_plan).map(|it| &it.plan);
    let (spec, mut whole) = (&app.spec, app.clone());

    let keeps_function = |old: &Function| {
        spec.functions.iter().all(|own| own.name != old.name)
            && plan.is_none_or(|plan| plan.function_calls().any(|call| call.function == old.name))
    };
    let mounts = || functions.iter().filter(|old| keeps_function(old)).flat_map(|old| &old.volume_mounts);
    let keeps_volume = |old: &Schemaless| {
        spec.pod.volumes.iter().all(|own| name(own) != name(old))
            && mounts().any(|mount| name(mount) == name(old))
    };
    // A login that is taken from a connection which the spec still uses is meant to go.
    let keeps_login = |old: &Credentials| {
        let is_it = |connection: &String| *connection == old.connection;
        let sinks = spec.pipelines.iter().filter_map(|pipeline| pipeline.to.as_ref()?.connection.as_ref());
        let logins = spec.credentials.iter().map(|own| &own.connection);
        !sinks.chain(logins).chain(spec.queries.connections()).chain([&spec.connection]).any(is_it)
            && plan.is_none_or(|plan| plan.topics.iter().flat_map(|it| &it.topic.connection).any(is_it))
    };
    let keeps_secret = |old: &NamedSecret| {
        spec.secrets.iter().all(|own| own.name != old.name)
            && plan.is_none_or(|plan| plan.expression_features.contains(&secret_feature(&old.name)))
    };
    put_back(&mut whole.spec.secrets, &secrets, keeps_secret);
    put_back(&mut whole.spec.functions, &functions, keeps_function);
    put_back(&mut whole.spec.pod.volumes, &volumes, keeps_volume);
    put_back(&mut whole.spec.credentials, &credentials, keeps_login);
    whole
}

fn name(object: &Schemaless) -> Option<&Value> {
    object.0.get("name")
}

/// Each goes where it was, since another order would replace the pods.
fn put_back<T: Clone>(list: &mut Vec<T>, recorded: &[T], keeps: impl Fn(&T) -> bool) {
    for (index, item) in recorded.iter().enumerate().filter(|(_, item)| keeps(item)) {
        list.insert(index.min(list.len()), item.clone());
    }
}
