//! Installing Weir: the CRDs, the chart's values, its permissions and its leader election.

mod disruptive;
mod gitops;
mod roles;
mod upgrades;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{
    Kafka,
    cluster::{Sandbox, chart, run},
    eventually, repository,
};

pub fn render(values: &Value) -> Result<Vec<Value>> {
    let mut helm = Command::new("helm");
    let yaml = run(helm.args(["template", "weir", "--values", "-"]).arg(chart()), &values.to_string())?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn apply_topic(sandbox: &Sandbox, name: &str) -> Result<()> {
    let spec = json!({"topicName": format!("{}-{name}", sandbox.name), "partitions": 1});
    sandbox.apply(&json!({"kind": "ManagedTopic", "metadata": {"name": name}, "spec": spec}))?;
    sandbox.await_ready("managedtopic", name).map(drop)
}

/// A client-side apply keeps the whole object in an annotation, whose size is limited.
#[test]
fn plain_kubectl_apply_takes_the_crds_and_the_chart_has_the_same() -> Result<()> {
    let dry_apply = |path: &Path, input: &str| -> Result<Vec<Value>> {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(["apply", "--dry-run=server", "--output=json", "-f"]).arg(path);
        let mut list: Value = serde_json::from_str(&run(&mut kubectl, input)?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    };
    let plain = dry_apply(&repository().join("crds"), "")?;
    let copies =
        of_kind(&render(&json!({}))?, "CustomResourceDefinition").map(Value::to_string).collect::<String>();
    let copies = dry_apply(Path::new("-"), &copies)?;

    ensure!(copies.len() == plain.len() && copies.len() >= 3);
    for (copy, plain) in copies.iter().zip(plain) {
        ensure!(copy["spec"] == plain["spec"], "the chart's {} differs", copy["metadata"]["name"]);
        ensure!(copy["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep");
    }
    Ok(())
}

#[test]
fn the_image_values_reach_both_the_operator_and_its_apps() -> Result<()> {
    let image = json!({"repository": "example.test/team", "tag": "9", "pullSecrets": ["one", "two"]});
    let rendered = render(&json!({"image": image}))?;
    let pod = &of_kind(&rendered, "Deployment").next().context("no Deployment")?["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "example.test/team/operator:9");
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "one"}, {"name": "two"}]));
    let args = pod["containers"][0]["args"].as_array().context("no args")?;
    assert!(args.contains(&json!("--sidecar-image=example.test/team/sidecar:9")), "{args:?}");
    assert!(args.contains(&json!("--sidecar-pull-secrets=one,two")), "{args:?}");
    Ok(())
}

#[rstest]
#[case::a_mistyped_key(json!({"replica": 2}), "'replica' not allowed")]
#[case::a_mistyped_inner_key(json!({"image": {"tags": "1"}}), "'tags' not allowed")]
#[case::a_number_for_a_tag(json!({"image": {"tag": 1.10}}), "/image/tag")]
#[case::a_connection_without_brokers(json!({"defaultConnection": {"tls": {}}}), "bootstrapServers")]
#[case::a_broker_without_a_port(json!({"defaultConnection": {"bootstrapServers": ["k"]}}), "bootstrapServers/0")]
#[case::a_peer_that_would_match_nothing(json!({"networkPolicy": {"metricsFrom": [{"namespace": "a"}]}}), "'namespace' not allowed")]
#[case::policies_that_are_off(json!({"networkPolicy": {"appNamespaces": ["a"]}}), "without networkPolicy.enabled")]
fn a_wrong_value_fails_the_install(#[case] values: Value, #[case] message: &str) {
    let error = render(&values).unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

/// No driver's network is relied on to enforce them, so this shows only what they say.
#[test]
fn the_network_policies_admit_the_operator_and_the_named_peers_and_never_everyone() -> Result<()> {
    let policies = |values: Value| -> Result<Vec<Value>> {
        let rendered = render(&json!({"networkPolicy": values}))?;
        let policies: Vec<_> = of_kind(&rendered, "NetworkPolicy").cloned().collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": policies});
        run(Command::new("kubectl").args(["create", "--dry-run=server", "-f", "-"]), &list.to_string())?;
        Ok(policies.iter().map(|policy| policy["spec"].clone()).collect())
    };
    let closed = policies(json!({"enabled": true}))?;
    assert_eq!((closed.len(), &closed[0]["ingress"]), (1, &Value::Null));

    let peer = json!({"namespaceSelector": {"matchLabels": {"team": "monitoring"}}});
    let open = policies(json!({"enabled": true, "metricsFrom": [peer], "appNamespaces": ["default"]}))?;
    assert_eq!(open[0]["ingress"], json!([{"ports": [{"port": 8080}], "from": [peer]}]));
    let to_apps = &open[1]["ingress"][0]["from"];
    assert_eq!((&to_apps[0]["podSelector"], &to_apps[2]), (&open[0]["podSelector"], &peer));
    Ok(())
}

#[test]
fn the_chart_takes_every_field_of_a_connection() -> Result<()> {
    let fields = |schema: &Value| -> Vec<String> {
        let mut fields: Vec<_> =
            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
        fields.sort();
        fields
    };
    let values: Value =
        serde_json::from_slice(&fs::read(repository().join("charts/weir/values.schema.json"))?)?;
    let crd: Value = serde_saphyr::from_slice(&fs::read(repository().join("crds/kafkaconnections.yaml"))?)?;
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_eq!(fields(&values["properties"]["defaultConnection"]), fields(spec));
    Ok(())
}

#[test]
fn a_wrong_manifest_is_refused_with_the_fields_path_and_the_cause() -> Result<()> {
    let sandbox = Sandbox::new("refused")?;
    let _release = sandbox.install_chart(&json!({}))?;
    let app = |spec: &str| {
        sandbox.apply_yaml(&format!(
            "{{kind: StreamApp, metadata: {{name: app}}, spec: {{applicationId: $NAME, {spec}}}}}"
        ))
    };
    let pipeline = |step: &str| {
        format!(
            "pipelines: [{{name: a, from: {{topic: $NAME-in}}, steps: [{step}], to: {{topic: $NAME-out}}}}]"
        )
    };
    let good = pipeline("{filter: 'true'}");
    for (spec, path, cause) in [
        ("replicas: 1".to_owned(), "spec.pipelines", "Required"),
        (format!("replica: 1, {good}"), "spec.replica", "unknown field"),
        (format!("replicas: -1, {good}"), "spec.replicas", "greater than or equal to 0"),
        (format!("commitInterval: soon, {good}"), "spec.commitInterval", "soon"),
        (pipeline("{count: {}}"), "spec.pipelines[0].steps[0].count.store", "Required"),
        (pipeline("{filter: 'true', count: {store: s}}"), "spec.pipelines[0].steps[0]", "one"),
    ] {
        let error = app(&spec).err().with_context(|| format!("{spec} was taken"))?.to_string();
        ensure!(error.contains(path) && error.contains(cause), "{spec} gave {error}");
    }

    // No schema can check an expression, so the operator does.
    app(&pipeline("{filter: valeu > 1}"))?;
    sandbox.await_object("streamapp", "app", |app| {
        let ready = app.condition("Ready")?;
        let message = ready.text("/message");
        ensure!(
            ready["status"] == "False" && message.contains("spec.pipelines[0].steps[0].filter"),
            "{message}"
        );
        ensure!(message.contains("valeu"), "{message}");
        Ok(())
    })?;
    ensure!(sandbox.pods_of("app")?.is_empty() && sandbox.kafka.topics(&sandbox.name)?.is_empty());
    Ok(())
}

#[test]
fn one_replica_leads_and_the_other_takes_over_when_it_falls_silent() -> Result<()> {
    let sandbox = Sandbox::new("leader")?;
    let release = sandbox.install_chart(&json!({"replicas": 2, "extraArgs": ["--lease-duration=6s"]}))?;
    let leaders = || -> Result<Vec<String>> {
        let mut leaders = Vec::new();
        for pod in release.pods()? {
            if pod.http("/metrics")?.lines().any(|line| line == "weir_operator_leader 1") {
                leaders.push(pod.name().to_owned());
            }
        }
        Ok(leaders)
    };
    let await_sole_leader = |name: &str| {
        eventually("one leader", || {
            let leaders = leaders()?;
            ensure!(leaders == [name], "these lead: {leaders:?}");
            Ok(())
        })
    };
    let first = release.await_leader()?;
    await_sole_leader(first.name())?;
    apply_topic(&sandbox, "before")?;

    first.signal("operator", "STOP")?;
    apply_topic(&sandbox, "after")?;
    let second = release.await_leader()?;
    ensure!(second.name() != first.name());

    first.signal("operator", "CONT")?;
    await_sole_leader(second.name())
}

#[test]
fn an_operator_bound_to_a_namespace_applies_the_default_connection_and_can_do_little_else() -> Result<()> {
    let sandbox = Sandbox::without_connection("bound", Kafka::shared())?;
    let connection = json!({"bootstrapServers": [sandbox.kafka.bootstrap()]});
    let _release = sandbox
        .install_chart(&json!({"watchNamespaces": [sandbox.name], "defaultConnection": connection}))?;
    sandbox.await_ready("kafkaconnection", "default")?;
    sandbox.kafka.create_topic(&format!("{}-in", sandbox.name), 1, &[])?;
    sandbox.apply_yaml(
        "{kind: StreamApp, metadata: {name: app}, spec: {applicationId: $NAME, connection: default, pipelines: \
         [{name: a, from: {topic: $NAME-in}, to: {topic: $NAME-out, create: {}}}]}}",
    )?;
    sandbox.await_ready("streamapp", "app")?;

    let operator = format!("--as=system:serviceaccount:{}:weir-operator", sandbox.name);
    let can = |request: &str| {
        let args: Vec<_> = ["auth", "can-i", &operator].into_iter().chain(request.split(' ')).collect();
        sandbox.kubectl(&args).is_ok()
    };
    ensure!(can("create statefulsets") && can("get secrets"));
    for request in [
        "create statefulsets --namespace=default",
        "get secrets --namespace=kube-system",
        "create pods --subresource=exec",
        "delete streamapps",
        "patch kafkaconnections/other",
        "patch customresourcedefinitions",
        "patch nodes",
    ] {
        ensure!(!can(request), "it can {request}");
    }
    Ok(())
}
