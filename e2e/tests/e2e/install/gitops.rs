//! What GitOps tools make of a resource's status. Helm's `--wait` judges by kstatus, the library that Flux uses.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_e2e::{
    cluster::{SHARD_LABEL, Sandbox, run},
    eventually, repository,
};

const APP: &str = "copy";

fn to_lua(value: &Value) -> String {
    let text =
        |text: &str| format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>());
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(string) => text(string),
        Value::Array(items) => table(items.iter().map(to_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, value)| format!("[{}]={}", text(name), to_lua(value))).collect())
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Runs the example's check in Lua 5.1, as Argo CD has it, and without the standard libraries that it hides.
fn argo_says(object: &Value) -> Result<String> {
    let config: Value =
        serde_saphyr::from_slice(&fs::read(repository().join("examples/argocd/health.yaml"))?)?;
    let key =
        format!("resource.customizations.health.weir.dev_{}", object["kind"].as_str().context("no kind")?);
    let (check, object) = (to_lua(&config["data"][key]), to_lua(object));
    let program = format!(
        "local health = setfenv(assert(loadstring({check})), {{obj = {object}, ipairs = ipairs}})()
         io.write(health.status, ' ', health.message)"
    );
    run(Command::new("lua5.1").arg("-"), &program)
}

/// A user's chart, which holds one app.
struct UserChart<'a> {
    sandbox: &'a Sandbox,
    dir: TempDir,
}

impl<'a> UserChart<'a> {
    fn new(sandbox: &'a Sandbox) -> Result<Self> {
        let (dir, name) = (tempfile::tempdir()?, &sandbox.name);
        fs::write(dir.path().join("Chart.yaml"), "{apiVersion: v2, name: user, version: 1.0.0}")?;
        fs::create_dir(dir.path().join("templates"))?;
        let pipeline = json!({
            "name": "copy", "from": {"topic": format!("{name}-in")}, "steps": [{"filter": "{{ .Values.filter }}"}],
            "to": {"topic": format!("{name}-out"), "create": {"partitions": 1}},
        });
        let app = json!({
            "apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp",
            "metadata": {"name": APP, "labels": {SHARD_LABEL: name}},
            "spec": {"applicationId": name, "connection": name, "storage": {"ephemeral": true}, "pipelines": [pipeline]},
        });
        fs::write(dir.path().join("templates/app.yaml"), app.to_string())?;
        Ok(Self { sandbox, dir })
    }

    fn apply(&self, filter: &str, flags: &[&str]) -> Result<String> {
        let mut helm = Command::new("helm");
        helm.args(["upgrade", "--install", "user", "--namespace", &self.sandbox.name, "--values=-"]);
        run(helm.arg(self.dir.path()).args(flags), &json!({"filter": filter}).to_string())
    }

    /// Helm names the verdict when it gives up. On a busy machine it may give up before it has one.
    fn ensure_kstatus_is(&self, verdict: &str, filter: &str) -> Result<()> {
        let passed = eventually(verdict, || match self.apply(filter, &["--wait", "--timeout=2s"]) {
            Ok(_) => Ok(true),
            Err(error) if error.to_string().contains(&format!("status: {verdict}")) => Ok(false),
            Err(error) => Err(error),
        })?;
        ensure!(!passed, "Helm takes the app for healthy");
        Ok(())
    }
}

#[test]
fn flux_and_argo_tell_waiting_from_healthy_suspended_and_failed() -> Result<()> {
    let sandbox = Sandbox::new("gitops")?;
    let chart = UserChart::new(&sandbox)?;
    let argo = |kind, name| argo_says(&sandbox.get(kind, name)?.0);
    let argo_on = |reason: &str| {
        sandbox.await_object("streamapp", APP, |app| {
            ensure!(app.condition("Ready")?["reason"] == reason, "its status is {}", app["status"]);
            argo_says(&app)
        })
    };

    chart.ensure_kstatus_is("InProgress", "true")?;
    assert_eq!(argo("streamapp", APP)?, "Progressing waiting for the operator");
    let _operator = sandbox.operator(&[])?;
    assert!(argo_on("InputMissing")?.starts_with("Progressing InputMissing: "));

    sandbox.apply_yaml(
        "{kind: ManagedTopic, metadata: {name: in}, spec: {topicName: $NAME-in, partitions: 2}}",
    )?;
    chart.apply("true", &["--wait"])?;
    let mut ready = sandbox.await_ready("streamapp", APP)?.0;
    assert_eq!(argo_says(&ready)?, "Healthy Running");
    assert!(argo_says(&sandbox.await_ready("kafkaconnection", &sandbox.name)?.0)?.starts_with("Healthy"));
    for reason in ["Draining", "Recomputing", "Replaying"] {
        let mut editing = ready.clone();
        editing["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "reason": reason}]);
        assert_eq!(argo_says(&editing)?, format!("Progressing {reason}"));
    }
    ready["metadata"]["generation"] = json!(99);
    assert_eq!(argo_says(&ready)?, "Progressing waiting for the operator");

    chart.ensure_kstatus_is("Failed", "valeu > 1")?;
    assert!(argo_on("InvalidExpression")?.starts_with("Degraded InvalidExpression: "));
    chart.apply("true", &["--wait"])?;
    sandbox.patch("streamapp", APP, &json!({"spec": {"suspend": true}}))?;
    assert!(argo_on("Suspended")?.starts_with("Suspended"));

    sandbox.patch("managedtopic", "in", &json!({"spec": {"partitions": 1}}))?;
    sandbox.await_reason("managedtopic", "in", "Stalled", "FewerPartitions")?;
    assert!(argo("managedtopic", "in")?.starts_with("Degraded FewerPartitions: "));
    sandbox.create_query(&sandbox.query("absent", "lost", "true"))?;
    sandbox.await_reason("streamquery", "lost", "Ready", "AppMissing")?;
    assert!(argo("streamquery", "lost")?.starts_with("Progressing AppMissing: "));
    Ok(())
}
