use std::{net::TcpListener, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{Kafka, cluster::Sandbox, holds_for, proxy::Proxy};

use super::{ATTENTIVE, other_connection};

const KIND: &str = "kafkaconnection";

#[test]
fn a_connection_shows_its_cluster_and_an_outage_and_is_otherwise_left_alone() -> Result<()> {
    let proxy = Proxy::start(&Kafka::shared())?;
    let sandbox = Sandbox::on("connection", Kafka::at(proxy.bootstrap()))?;
    let operator = sandbox.operator(&[ATTENTIVE, &["--kafka-timeout", "2s"]].concat())?;
    let name = &sandbox.name;

    let connection = sandbox.await_ready(KIND, name)?;
    assert_eq!(connection.text("/status/clusterId"), Kafka::shared().cluster_id()?);
    assert_eq!(connection["status"]["brokers"], 1);
    assert_eq!(connection.condition("AutoCreatesTopics")?["status"], "True");
    assert!(operator.metrics()?.contains(&format!("weir_connection_ready{{connection=\"{name}\"}} 1")));

    proxy.cut();
    let outage = sandbox.await_reason(KIND, name, "Ready", "KafkaUnreachable")?;
    operator.process.await_log("KafkaUnreachable")?;
    holds_for(Duration::from_secs(5), "the outage's condition", || {
        ensure!(sandbox.get(KIND, name)?.condition("Ready")? == outage, "it was written again");
        Ok(())
    })?;

    proxy.heal();
    sandbox.await_ready(KIND, name).map(drop)
}

#[test]
fn a_wrong_spec_is_refused_by_name_and_a_corrected_one_works() -> Result<()> {
    let sandbox = Sandbox::new("connection")?;
    let _operator = sandbox.operator(&[])?;
    let login = json!({"username": "weir", "password": {"secret": "weir", "key": "password"}});

    for (spec, complaint) in [
        (json!({"bootstrapServers": ["kafka"]}), "bootstrapServers"),
        (json!({"auth": {"plain": login, "scramSha512": login}}), "at most one"),
        (json!({"auth": {"mtls": {"secret": "weir"}}}), "needs tls"),
        (json!({"schemaRegistry": {"url": "https://user:password@registry"}}), "schemaRegistry.url"),
    ] {
        let refusal = sandbox.apply_connection(&spec).unwrap_err().to_string();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    for (spec, reason, complaint) in [
        (
            json!({"clientConfig": {"allow.auto.create.topics": true}}),
            "InvalidSpec",
            "allow.auto.create.topics is not allowed",
        ),
        (json!({"clientConfig": {"batch.size": "big"}}), "InvalidSpec", "batch.size"),
        (json!({"auth": {"plain": login}}), "SecretMissing", "no Secret weir"),
    ] {
        sandbox.apply_connection(&spec)?;
        let ready = sandbox.await_reason(KIND, &sandbox.name, "Ready", reason)?;
        assert!(ready.text("/message").contains(complaint), "{}", ready.0);
    }

    sandbox.apply_connection(&json!({"clientConfig": {"compression.type": "zstd", "batch.size": 65536}}))?;
    sandbox.await_ready(KIND, &sandbox.name).map(drop)
}

#[test]
fn a_password_goes_in_the_clear_only_where_the_connection_allows_it() -> Result<()> {
    let sandbox = Sandbox::new("cleartext")?;
    let (name, _operator) = (&sandbox.name, sandbox.operator(ATTENTIVE)?);
    let data = json!({"password": "word"});
    sandbox.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "weir"}, "stringData": data}),
    )?;
    let login = json!({"username": "weir", "password": {"secret": "weir", "key": "password"}});
    sandbox.apply_connection(&json!({"auth": {"plain": login}}))?;
    let ready = sandbox.await_reason(KIND, name, "Ready", "InvalidSpec")?;
    assert!(ready.text("/message").contains("allowCleartextPasswords"), "{}", ready.0);

    // The app has no Avro and no pods, so nothing calls the registry.
    let registry = TcpListener::bind("127.0.0.1:0")?;
    let mut spec = json!({"schemaRegistry": {"url": format!("http://{}", registry.local_addr()?)}});
    sandbox.apply_connection(&spec)?;
    let (input, output) = (format!("{name}-in"), format!("{name}-out"));
    sandbox.kafka.create_topic(&input, 1, &[])?;
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": {
        "applicationId": name, "replicas": 0,
        "credentials": [{"connection": name, "schemaRegistry": login}],
        "pipelines": [{"name": "copy", "from": {"topic": input}, "to": {"topic": output, "create": {}}}],
    }}))?;
    let ready = sandbox.await_reason("streamapp", "app", "Ready", "InvalidCredentials")?;
    assert!(ready.text("/message").contains("allowCleartextPasswords"), "{}", ready.0);
    assert!(sandbox.find("statefulset", "app")?.is_none());

    spec["allowCleartextPasswords"] = true.into();
    sandbox.apply_connection(&spec)?;
    sandbox.await_reason("streamapp", "app", "Ready", "ScaledToZero").map(drop)
}

#[test]
fn a_cluster_that_never_answers_delays_nothing_on_another() -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let sandbox = Sandbox::new("connection")?;
    let stuck = other_connection(&sandbox, &json!({"bootstrapServers": [silent.local_addr()?.to_string()]}))?;
    let topic = |name: &str, connection: &str| {
        let spec = json!({"connection": connection, "topicName": format!("{}-{name}", sandbox.name)});
        sandbox.apply(&json!({"kind": "ManagedTopic", "metadata": {"name": name}, "spec": spec}))
    };
    topic("stuck", &stuck)?;
    // Whatever waited for the silent cluster would wait longer than this test does.
    let _operator = sandbox.operator(&["--kafka-timeout", "30m"])?;

    topic("free", &sandbox.name)?;
    sandbox.await_ready("managedtopic", "free")?;

    // Nor does a correction wait for the check that is under way.
    other_connection(&sandbox, &json!({"bootstrapServers": [sandbox.kafka.bootstrap()]}))?;
    sandbox.await_ready("managedtopic", "stuck").map(drop)
}
