//! The pod of an app. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use serde_json::{Map, Value, json};
use weir_crds::{
    SecretKeyRef,
    app::{NamedSecret, PodSettings, Schemaless, StreamApp},
};

use super::{functions, grace_period};
use crate::placement::{HTTP_PORT, digest};

pub const APP_LABEL: &str = "weir.dev/app";
pub const ENGINE: &str = "weir";
pub const STATE_VOLUME: &str = "state";
/// Stands for the whole template. A pod with another value is due to be replaced.
pub const REVISION: &str = "weir.dev/revision";
pub const SECRETS_DIR: &str = "/run/weir/secrets";

const CONNECTIONS: &str = "weir.dev/connections";
const STATE_DIR: &str = "/var/lib/weir";
const CONFIG_DIR: &str = "/etc/weir";
const TOKEN_DIR: &str = "/run/weir/stores";
const TOKEN_VOLUME: &str = "weir-stores-token";
const TLS_DIR: &str = "/run/weir/stores-tls";
const TLS_VOLUME: &str = "weir-stores-tls";
const KEYS_DIR: &str = "/run/weir/keys";
const KEYS_VOLUME: &str = "weir-keys";
const USER: u32 = 65532;

/// What the pod needs from outside the app's spec.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    pub image: String,
    pub pull_policy: String,
    pub pull_secrets: Vec<String>,
    /// The connections file. It names secrets, and holds none.
    pub connections: String,
    pub secrets: BTreeSet<SecretKeyRef>,
    pub log_json: bool,
}

/// The app's own labels are never among them: a tool that tracks by label would take what Weir
/// generates for its own, and prune it.
pub fn labels(app: &StreamApp) -> BTreeMap<String, String> {
    let managed_by = ("app.kubernetes.io/managed-by".to_owned(), "weir".to_owned());
    [(APP_LABEL.to_owned(), app.name_any()), managed_by].into()
}

pub fn selector(app: &StreamApp) -> Value {
    json!({"matchLabels": {APP_LABEL: app.name_any()}})
}

/// The template, and its revision. Neither depends on the replicas or the pipelines.
pub fn pod_template(app: &StreamApp, engine: &Engine) -> (Value, String) {
    let pod = &app.spec.pod;
    let mut pod_labels = pod.labels.clone();
    pod_labels.extend(labels(app));
    let mut annotations = pod.annotations.clone();
    // In the pod itself, the file always fits the secrets that this very pod mounts.
    annotations.insert(CONNECTIONS.to_owned(), engine.connections.clone());

    let mut template = json!({"metadata": {"labels": pod_labels, "annotations": annotations}, "spec": pod_spec(app, engine)});
    template.sort_all_objects();
    let revision = digest(&template.to_string());
    template["metadata"]["annotations"][REVISION] = revision.as_str().into();
    (template, revision)
}

fn pod_spec(app: &StreamApp, engine: &Engine) -> Value {
    let pod = &app.spec.pod;
    let security = json!({
        "runAsNonRoot": true,
        "runAsUser": USER,
        "runAsGroup": USER,
        "fsGroup": USER,
        // Otherwise every start would walk all the files of the state.
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let pull_secrets =
        engine.pull_secrets.iter().filter(|name| !name.is_empty()).map(|name| json!({"name": name}));
    let mut spec = json!({
        "automountServiceAccountToken": false,
        // A Service whose name starts with "weir" would otherwise set the engine's flags.
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": grace_period::seconds(&app.spec),
        "securityContext": over(security, pod.security_context.as_ref().map(|own| &own.0)),
        "imagePullSecrets": followed_by(pull_secrets, &pod.image_pull_secrets),
        "volumes": followed_by(volumes(app, engine), &pod.volumes),
        "nodeSelector": pod.node_selector,
        "affinity": pod.affinity,
        "tolerations": pod.tolerations,
        "topologySpreadConstraints": pod.topology_spread_constraints,
        "priorityClassName": pod.priority_class_name,
    });
    let mut container = engine_container(app, engine);
    let own: Vec<_> =
        app.spec.functions.iter().map(functions::container).chain(pod.containers.clone()).collect();
    if own.is_empty() {
        spec["containers"] = json!([container]);
    } else {
        container["restartPolicy"] = "Always".into();
        spec["initContainers"] = json!([container]);
        spec["containers"] = own.iter().map(own_container).collect();
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    spec
}

fn engine_container(app: &StreamApp, engine: &Engine) -> Value {
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mut env = vec![
        json!({"name": "WEIR_APPLICATION_ID", "value": app.application_id()}),
        json!({"name": "WEIR_CONNECTIONS", "value": format!("{CONFIG_DIR}/connections.json")}),
        json!({"name": "WEIR_STATE_DIR", "value": STATE_DIR}),
        json!({"name": "WEIR_LISTEN", "value": format!("0.0.0.0:{HTTP_PORT}")}),
        json!({"name": "WEIR_TERMINATION_LOG", "value": "/dev/termination-log"}),
        field("WEIR_POD_NAME", "metadata.name"),
        field("WEIR_POD_UID", "metadata.uid"),
        json!({"name": "WEIR_MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}),
    ];
    let log_format = engine.log_json.then(|| json!({"name": "WEIR_LOG_FORMAT", "value": "json"}));
    env.extend(log_format.filter(|_| !sets(&app.spec.pod, "WEIR_LOG_FORMAT")));
    let mut mounts = vec![
        json!({"name": STATE_VOLUME, "mountPath": STATE_DIR}),
        json!({"name": "weir-config", "mountPath": CONFIG_DIR, "readOnly": true}),
    ];
    if !engine.secrets.is_empty() {
        mounts.push(json!({"name": "weir-secrets", "mountPath": SECRETS_DIR, "readOnly": true}));
    }
    if !app.spec.secrets.is_empty() {
        let names = Vec::from_iter(app.spec.secret_names()).join(",");
        env.push(json!({"name": "WEIR_SECRETS_DIR", "value": KEYS_DIR}));
        env.push(json!({"name": "WEIR_SECRET_NAMES", "value": names}));
        mounts.push(json!({"name": KEYS_VOLUME, "mountPath": KEYS_DIR, "readOnly": true}));
    }
    if let Some(queryable) = &app.spec.queryable {
        // The headless Service names each pod, also while the operator is away. While a pod is gone, a
        // shorter name such as shop-1.shop would be looked up on the internet.
        let (name, namespace) = (app.name_any(), app.namespace().unwrap_or_default());
        let peers = format!("{name}-{{ordinal}}.{name}.{namespace}.svc:{HTTP_PORT}");
        env.push(json!({"name": "WEIR_PEERS", "value": peers}));
        if queryable.token_secret.is_some() {
            env.push(json!({"name": "WEIR_STORES_TOKEN_FILE", "value": format!("{TOKEN_DIR}/token")}));
            mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true}));
        } else {
            env.push(json!({"name": "WEIR_STORES_OPEN", "value": queryable.open.to_string()}));
        }
        if queryable.tls.is_some() {
            env.push(json!({"name": "WEIR_STORES_TLS_CERT", "value": format!("{TLS_DIR}/tls.crt")}));
            env.push(json!({"name": "WEIR_STORES_TLS_KEY", "value": format!("{TLS_DIR}/tls.key")}));
            mounts.push(json!({"name": TLS_VOLUME, "mountPath": TLS_DIR, "readOnly": true}));
        }
    }
    mounts.extend(app.spec.functions.iter().map(functions::mount));
    let env = env.into_iter().chain(functions::engine_env(&app.spec.functions));
    let probe = |path, period, failures| {
        let request = json!({"path": path, "port": HTTP_PORT});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures})
    };
    json!({
        "name": ENGINE,
        "image": engine.image,
        "imagePullPolicy": engine.pull_policy,
        "args": ["run"],
        "env": followed_by(env, &app.spec.pod.env),
        "ports": [{"name": "weir", "containerPort": HTTP_PORT}],
        "resources": resources(&app.spec.pod),
        "volumeMounts": mounts,
        "readinessProbe": probe("/readyz", 2, 2),
        "livenessProbe": probe("/healthz", 10, 6),
        // The log's tail may quote records, and must not reach the pod's status.
        "terminationMessagePolicy": "File",
        "securityContext": over(restricted(), json!({"readOnlyRootFilesystem": true}).as_object()),
    })
}

/// The API server refuses a variable that is there twice.
fn sets(pod: &PodSettings, variable: &str) -> bool {
    pod.env.iter().any(|own| own.0.get("name").is_some_and(|name| name == variable))
}

/// Without a memory limit, the engine would size its caches by the node.
fn resources(pod: &PodSettings) -> Value {
    let Some(Schemaless(own)) = &pod.resources else {
        return json!({"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}});
    };
    let requested = own.get("requests").and_then(|requests| requests.get("memory")).cloned();
    with_defaults(own, "limits", json!({"memory": requested.unwrap_or("512Mi".into())}))
}

fn restricted() -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
}

fn own_container(container: &Schemaless) -> Value {
    with_defaults(&container.0, "securityContext", restricted())
}

/// A value of the wrong type stays as it is, for the API server to refuse by name.
fn with_defaults(object: &Map<String, Value>, field: &str, defaults: Value) -> Value {
    let mut object = object.clone();
    let own = object.entry(field).or_insert(json!({}));
    if own.is_object() {
        *own = over(defaults, own.as_object());
    }
    object.into()
}

fn over(mut defaults: Value, own: Option<&Map<String, Value>>) -> Value {
    if let (Some(fields), Some(own)) = (defaults.as_object_mut(), own) {
        fields.extend(own.clone());
    }
    defaults
}

fn followed_by(ours: impl IntoIterator<Item = Value>, own: &[Schemaless]) -> Value {
    ours.into_iter().chain(own.iter().map(|item| item.0.clone().into())).collect()
}

fn volumes(app: &StreamApp, engine: &Engine) -> Vec<Value> {
    let annotation = json!({"fieldPath": format!("metadata.annotations['{CONNECTIONS}']")});
    let config = json!({"items": [{"path": "connections.json", "fieldRef": annotation}]});
    let mut volumes = vec![json!({"name": "weir-config", "downwardAPI": config})];
    if !engine.secrets.is_empty() {
        let source = |SecretKeyRef { secret, key }: &SecretKeyRef| json!({"secret": {"name": secret, "items": [{"key": key, "path": format!("{secret}/{key}")}]}});
        let sources: Vec<_> = engine.secrets.iter().map(source).collect();
        volumes
            .push(json!({"name": "weir-secrets", "projected": {"sources": sources, "defaultMode": 0o440}}));
    }
    if !app.spec.secrets.is_empty() {
        // Without its Secret the pod still starts: it runs the last plan, and can say what it lacks.
        let source = |NamedSecret { name, secret, key }: &NamedSecret| {
            let items = [json!({"key": key, "path": name})];
            json!({"secret": {"name": secret, "items": items, "optional": true}})
        };
        let sources: Vec<_> = app.spec.secrets.iter().map(source).collect();
        volumes.push(json!({"name": KEYS_VOLUME, "projected": {"sources": sources, "defaultMode": 0o440}}));
    }
    if let Some(SecretKeyRef { secret, key }) =
        app.spec.queryable.as_ref().and_then(|on| on.token_secret.as_ref())
    {
        // A missing token keeps readers out, and must not keep the pod from processing.
        let items = [json!({"key": key, "path": "token"})];
        let source = json!({"secretName": secret, "items": items, "optional": true, "defaultMode": 0o440});
        volumes.push(json!({"name": TOKEN_VOLUME, "secret": source}));
    }
    if let Some(tls) = app.spec.queryable.as_ref().and_then(|on| on.tls.as_ref()) {
        // Nor must a certificate that has not been issued yet.
        let source = json!({"secretName": tls.secret, "optional": true, "defaultMode": 0o440});
        volumes.push(json!({"name": TLS_VOLUME, "secret": source}));
    }
    volumes.extend(app.spec.functions.iter().map(functions::volume));
    if app.spec.storage.ephemeral {
        let limit = app.spec.storage.size.map_or(json!({}), |size| json!({"sizeLimit": size}));
        volumes.push(json!({"name": STATE_VOLUME, "emptyDir": limit}));
    }
    volumes
}
