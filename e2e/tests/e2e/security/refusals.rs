use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    holds_for,
    secured::{Authority, Listener, SECRET_MARK, Scram},
};

use super::{Mechanism, Secured};
use crate::connections::ATTENTIVE;

#[test]
fn each_refused_login_is_named_without_its_secret() -> Result<()> {
    let world = Secured::new("refusal")?;
    let sandbox = &world.sandbox;
    let operator = sandbox.operator(&[ATTENTIVE, &["--kafka-timeout", "5s"]].concat())?;
    let user = world.name("operator");
    let expect = |spec: &Value, reason: &str, complaint: &str| {
        sandbox.apply_connection(spec)?;
        sandbox.await_object("kafkaconnection", &sandbox.name, |connection| {
            let ready = connection.condition("Ready")?;
            ensure!(
                ready["reason"] == reason && ready.text("/message").contains(complaint),
                "it says {}",
                ready.0
            );
            Ok(())
        })?;
        world.ensure_no_leak([operator.process.log()?])
    };
    let wrong_password = json!({"password": format!("{SECRET_MARK}-wrong")});

    let scram = world.login(Mechanism::Scram(Scram::Sha256), &user, "scram")?;
    world.secret("scram", &wrong_password)?;
    expect(&world.connection_spec(&scram), "AuthenticationFailed", "SCRAM-SHA-256")?;

    let oauth = world.login(Mechanism::OAuth, &user, "oauth")?;
    world.secret("oauth", &wrong_password)?;
    expect(&world.connection_spec(&oauth), "AuthenticationFailed", "token")?;

    let mtls = world.connection_spec(&json!({"mtls": {"secret": "mtls"}}));
    let stranger = Authority::create()?;
    let identity = stranger.issue(&user, None)?;
    world.secret("mtls", &json!({"tls.crt": identity.cert, "tls.key": stranger.own.key}))?;
    expect(&mtls, "InvalidSpec", "key")?;
    world.secret("mtls", &json!({"tls.crt": identity.cert, "tls.key": identity.key}))?;
    expect(&mtls, "AuthenticationFailed", &world.broker.address(Listener::MutualTls))?;

    let mut tls_only = world.connection_spec(&Value::Null);
    expect(&tls_only, "Connected", "")?;
    world.secret("stranger", &json!({"ca.crt": stranger.own.cert}))?;
    tls_only["tls"]["ca"]["secret"] = "stranger".into();
    expect(&tls_only, "AuthenticationFailed", "certificate verify failed")
}

#[test]
fn a_topic_that_may_not_be_described_is_not_taken_for_missing() -> Result<()> {
    let world = Secured::new("blind")?;
    let (sandbox, kafka, user) = (&world.sandbox, &world.broker.kafka, world.name("operator"));
    world.connect(Mechanism::MutualTls, &user)?;
    world.orders(1, "1d")?;
    let _operator = sandbox.operator(ATTENTIVE)?;
    let before = sandbox.await_ready("managedtopic", "orders")?;
    let topic = kafka.topic(&world.name("orders"))?;

    world.broker.revoke(&user, Some(&world.name("")))?;
    world.orders(1, "2d")?;

    let ready = sandbox.await_reason("managedtopic", "orders", "Ready", "NotAuthorized")?;
    assert!(
        ready.text("/message").contains(&format!("Describe on topic {}", world.name("orders"))),
        "{}",
        ready.0
    );
    holds_for(Duration::from_secs(3), "the topic's id in status", || {
        ensure!(sandbox.get("managedtopic", "orders")?["status"]["topicId"] == before["status"]["topicId"]);
        Ok(())
    })?;
    let denials = world.broker.denials(&user)?;
    assert!(
        !denials.iter().any(|line| line.contains("CreateTopics") || line.contains("DeleteTopics")),
        "{denials:#?}"
    );

    world.grant_operator(&user)?;
    let after = sandbox.await_ready("managedtopic", "orders")?;
    assert_eq!(after["status"]["topicId"], before["status"]["topicId"]);
    assert_eq!(kafka.topic(&world.name("orders"))?, topic);
    Ok(())
}
