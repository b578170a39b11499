//! What `spec.functions` adds to the pod. Each function shares a volume for its socket with the engine
//! alone, so no other container can answer in its place.

use serde_json::{Map, Value, json};
use weir_crds::app::{Function, Schemaless};

fn volume_name(function: &Function) -> String {
    format!("weir-function-{}", function.name)
}

fn dir(function: &Function) -> String {
    format!("/run/weir/functions/{}", function.name)
}

fn address(function: &Function) -> String {
    format!("unix:{}/socket", dir(function))
}

pub fn volume(function: &Function) -> Value {
    json!({"name": volume_name(function), "emptyDir": {}})
}

pub fn mount(function: &Function) -> Value {
    json!({"name": volume_name(function), "mountPath": dir(function)})
}

pub fn engine_env(functions: &[Function]) -> Option<Value> {
    let addresses: Vec<_> =
        functions.iter().map(|function| format!("{}={}", function.name, address(function))).collect();
    (!functions.is_empty()).then(|| json!({"name": "WEIR_FUNCTIONS", "value": addresses.join(",")}))
}

/// The timeout is part of the plan, and so stays out of this.
pub fn container(function: &Function) -> Schemaless {
    let with = |own: &[Schemaless], ours: Value| -> Value {
        own.iter().map(|item| item.0.clone().into()).chain([ours]).collect()
    };
    let fields = [
        ("name", json!(function.name)),
        ("image", json!(function.image)),
        ("imagePullPolicy", json!(function.image_pull_policy)),
        ("command", json!(function.command)),
        ("args", json!(function.args)),
        ("env", with(&function.env, json!({"name": "WEIR_FUNCTION_ADDRESS", "value": address(function)}))),
        ("envFrom", json!(function.env_from)),
        ("resources", json!(function.resources)),
        ("volumeMounts", with(&function.volume_mounts, mount(function))),
        ("livenessProbe", json!(function.liveness_probe)),
        ("securityContext", json!(function.security_context)),
    ];
    let is_set = |(_, value): &(&str, Value)| !value.is_null() && *value != json!([]);
    Schemaless(Map::from_iter(fields.into_iter().filter(is_set).map(|(name, value)| (name.into(), value))))
}

#[cfg(test)]
mod tests {
    use weir_crds::app::StreamApp;

    use super::super::template::{Engine, pod_template};
    use super::*;

    fn template(function: Value) -> (Value, String) {
        let spec = json!({"functions": [function], "pipelines": []});
        pod_template(&StreamApp::new("app", serde_json::from_value(spec).unwrap()), &Engine::default())
    }

    #[test]
    fn a_function_gets_its_own_settings_and_of_the_engines_only_the_socket() {
        let (own_env, own_mount) =
            (json!({"name": "A", "value": "1"}), json!({"name": "v", "mountPath": "/v"}));
        let (pod, _) = template(json!({
            "name": "f", "image": "i", "args": ["-v"], "env": [own_env], "volumeMounts": [own_mount],
            "securityContext": {"runAsUser": 7},
        }));
        let expected = json!([{
            "name": "f", "image": "i", "args": ["-v"],
            "env": [own_env, {"name": "WEIR_FUNCTION_ADDRESS", "value": "unix:/run/weir/functions/f/socket"}],
            "volumeMounts": [own_mount, {"name": "weir-function-f", "mountPath": "/run/weir/functions/f"}],
            "securityContext": {"runAsUser": 7, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }]);
        assert_eq!(pod["spec"]["containers"], expected);
        assert_eq!(pod["spec"]["initContainers"][0]["restartPolicy"], "Always");
    }

    #[test]
    fn a_new_image_replaces_the_pods_and_a_new_timeout_does_not() {
        let revision = |image, timeout| template(json!({"name": "f", "image": image, "timeout": timeout})).1;
        assert_eq!(revision("i", "1s"), revision("i", "2s"));
        assert_ne!(revision("i", "1s"), revision("j", "1s"));
    }
}
