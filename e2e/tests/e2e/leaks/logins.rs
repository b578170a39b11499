//! Passwords that the broker refuses. Unlike a record, a password may not reach a log either.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{cluster::ENGINE, eventually, secured::Scram};

use super::{APP, MARK, POD, ensure_no_marker};
use crate::security::{Mechanism, Secured};

#[test]
fn a_refused_password_of_a_pod_or_of_the_operator_is_shown_nowhere() -> Result<()> {
    let (world, mechanism) = (Secured::new("leak-login")?, Mechanism::Scram(Scram::Sha256));
    let (sandbox, user) = (&world.sandbox, world.name("pod"));
    let (input, output) = (world.foreign("in"), world.foreign("out"));
    for topic in [&input, &output] {
        world.broker.kafka.create_topic(topic, 1, &[])?;
    }
    world.connect(mechanism, &world.name("operator"))?;
    world.grant_app(&user)?;
    world.orders(1, "1d")?;
    let mut login = world.login(mechanism, &user, "app")?;
    login["connection"] = sandbox.name.clone().into();
    let wrong = json!({"password": format!("{MARK}-wrong")});
    world.secret("app", &wrong)?;
    let spec = json!({
        "applicationId": world.name("app"), "credentials": [login], "storage": {"ephemeral": true},
        "pipelines": [{"name": "copy", "from": {"topic": input}, "to": {"topic": output}}],
    });
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
    let operator = sandbox.operator(&[
        "--connection-interval=500ms",
        "--kafka-timeout=5s",
        "--app-status-interval=1s",
    ])?;

    eventually("the pod's login to fail", || {
        let pod = sandbox.pod(POD)?;
        let (report, log) = (pod.report()?, pod.logs(ENGINE)?);
        let is_told = report.problems().any(|problem| problem.reason == "KafkaUnavailable");
        ensure!(is_told && log.to_lowercase().contains("authentication"), "it says {report:?} and {log}");
        Ok(())
    })?;
    sandbox.await_ready("managedtopic", "orders")?;
    ensure_no_marker(sandbox, &operator, &["KafkaUnavailable"])?;

    world.secret("operator", &wrong)?;
    sandbox.await_reason("kafkaconnection", &sandbox.name, "Ready", "AuthenticationFailed")?;
    world.orders(1, "2d")?;
    sandbox.await_object("managedtopic", "orders", |topic| {
        ensure!(topic.condition("Ready")?["status"] != "True", "it is still ready");
        Ok(())
    })?;
    ensure_no_marker(sandbox, &operator, &["AuthenticationFailed"])?;
    for log in [operator.process.log()?, sandbox.pod(POD)?.logs(ENGINE)?] {
        assert!(!log.contains(MARK), "{log}");
    }
    Ok(())
}
