//! The objects that an app owns, as they are applied. No I/O.

use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::PersistentVolumeClaimSpec};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use weir_crds::{Size, app::StreamApp, topic::ManagedTopicSpec};

use super::{
    leftovers,
    template::{ENGINE, STATE_VOLUME, labels, selector},
};
use crate::{placement::HTTP_PORT, scope::SHARD_LABEL};

/// On a StatefulSet whose image is the operator's choice.
const FOLLOWS_OPERATOR: &str = "weir.dev/follows-operator";
const DEFAULT_SIZE: Size = Size::from_bytes(1 << 30);

fn owned(app: &StreamApp, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let mut labels = labels(app);
    labels.extend(app.labels().get_key_value(SHARD_LABEL).map(|(key, shard)| (key.clone(), shard.clone())));
    let owners = Vec::from_iter(app.controller_owner_ref(&()));
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": owners});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn managed_topic(app: &StreamApp, name: &str, spec: &ManagedTopicSpec) -> Value {
    owned(app, "weir.dev/v1alpha1", "ManagedTopic", name, json!(spec))
}

pub fn service(app: &StreamApp) -> Value {
    let spec = json!({
        "clusterIP": "None",
        // A pod's status and metrics matter most while it is not ready.
        "publishNotReadyAddresses": true,
        "selector": selector(app)["matchLabels"],
        "ports": [{"name": "weir", "port": HTTP_PORT}],
    });
    owned(app, "v1", "Service", &app.name_any(), spec)
}

pub fn stores_service_name(app: &StreamApp) -> String {
    format!("{}-stores", app.name_any())
}

/// For readers: one address, that leads to any pod that is ready.
pub fn stores_service(app: &StreamApp) -> Value {
    // With port 80 gone, a reader that still speaks plain HTTP never gets to send its token.
    let has_tls = app.spec.queryable.as_ref().is_some_and(|queryable| queryable.tls.is_some());
    let (name, port) = if has_tls { ("https", 443) } else { ("http", 80) };
    let ports = [json!({"name": name, "port": port, "targetPort": HTTP_PORT})];
    let spec = json!({"selector": selector(app)["matchLabels"], "ports": ports});
    owned(app, "v1", "Service", &stores_service_name(app), spec)
}

pub fn disruption_budget(app: &StreamApp) -> Value {
    // A halted app is never ready, and must not block a drain for that.
    let spec =
        json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector(app)});
    owned(app, "policy/v1", "PodDisruptionBudget", &app.name_any(), spec)
}

/// Kubernetes forbids a change to the claim template, so an existing set keeps the one that it has.
pub fn stateful_set(
    app: &StreamApp,
    template: Value,
    replicas: u32,
    existing: Option<&StatefulSet>,
) -> Value {
    let claim =
        existing.map_or_else(|| wanted_claim(app), |existing| claim_template(existing).map(ClaimShape::of));
    let claim = claim.map(|claim| {
        let mut spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": claim.size}}});
        if let Some(class) = claim.class {
            spec["storageClassName"] = class.into();
        }
        json!({"metadata": {"name": STATE_VOLUME, "labels": labels(app)}, "spec": spec})
    });
    let spec = json!({
        "replicas": replicas,
        "serviceName": app.name_any(),
        "selector": selector(app),
        "podManagementPolicy": "Parallel",
        // The operator replaces pods itself, once their tasks are safe.
        "updateStrategy": {"type": "OnDelete"},
        "template": template,
        "volumeClaimTemplates": Vec::from_iter(claim),
    });
    let mut set = owned(app, "apps/v1", "StatefulSet", &app.name_any(), spec);
    set["metadata"]["annotations"] = json!({FOLLOWS_OPERATOR: app.spec.sidecar.image.is_none().to_string()});
    if let Some(parts) = leftovers::record(&app.spec) {
        set["metadata"]["annotations"][leftovers::ANNOTATION] = parts.into();
    }
    set
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimShape {
    pub size: Size,
    pub class: Option<String>,
}

impl ClaimShape {
    pub fn of(spec: &PersistentVolumeClaimSpec) -> Self {
        let requested =
            spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()?.get("storage"));
        let size = requested.and_then(|quantity| quantity.0.parse().ok());
        Self { size: size.unwrap_or(DEFAULT_SIZE), class: spec.storage_class_name.clone() }
    }
}

pub fn wanted_claim(app: &StreamApp) -> Option<ClaimShape> {
    let storage = &app.spec.storage;
    let shape =
        ClaimShape { size: storage.size.unwrap_or(DEFAULT_SIZE), class: storage.storage_class_name.clone() };
    (!storage.ephemeral).then_some(shape)
}

pub fn claim_template(set: &StatefulSet) -> Option<&PersistentVolumeClaimSpec> {
    set.spec.as_ref()?.volume_claim_templates.as_ref()?.first()?.spec.as_ref()
}

pub fn replicas(set: &StatefulSet) -> u32 {
    set.spec.as_ref().and_then(|spec| spec.replicas?.try_into().ok()).unwrap_or(0)
}

/// The engine's image, unless the app pinned it.
pub fn followed_image(set: &StatefulSet) -> Option<&str> {
    set.annotations().get(FOLLOWS_OPERATOR).filter(|follows| *follows == "true")?;
    let pod = set.spec.as_ref()?.template.spec.as_ref()?;
    let mut containers = pod.init_containers.iter().flatten().chain(&pod.containers);
    containers.find(|container| container.name == ENGINE)?.image.as_deref()
}
