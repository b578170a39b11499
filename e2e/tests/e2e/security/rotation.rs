use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    check,
    cluster::ENGINE,
    load,
    secured::{Listener, SECRET_MARK, Scram, SecuredKafka},
    sidecar::Launch,
    unique,
    wait::{PATIENCE, within},
};

use super::{Mechanism, Secured, logins::counting_app};
use crate::connections::ATTENTIVE;

/// Changes a topic before and after `rotate`, under one operator process.
fn survives(mechanism: Mechanism, rotate: impl FnOnce(&Secured, &str) -> Result<()>) -> Result<()> {
    let world = Secured::new("rotation")?;
    let (sandbox, user) = (&world.sandbox, world.name("operator"));
    world.connect(mechanism, &user)?;
    world.orders(1, "1d")?;
    let mut operator = sandbox.operator(ATTENTIVE)?;
    sandbox.await_ready("managedtopic", "orders")?;

    rotate(&world, &user)?;

    world.orders(3, "1d")?;
    sandbox.await_ready("managedtopic", "orders")?;
    assert_eq!(world.broker.kafka.topic(&world.name("orders"))?.partitions, 3);
    // A release also needs the ledger's clients, and the connection that deletes by id.
    sandbox.delete("managedtopic", "orders")?;
    weir_e2e::wait_until("the topic to be deleted", || {
        Ok(world.broker.kafka.describe(&world.name("orders"))?.is_none())
    })?;
    operator.process.ensure_running()?;
    world.ensure_no_leak([operator.process.log()?])
}

#[test]
fn the_operator_follows_a_new_password() -> Result<()> {
    survives(Mechanism::Scram(Scram::Sha512), |world, user| {
        let password = format!("{SECRET_MARK}-new");
        world.broker.set_password(Scram::Sha512, user, &password)?;
        // The broker ends each session within seconds, and then refuses the old password.
        world.sandbox.await_reason(
            "kafkaconnection",
            &world.sandbox.name,
            "Ready",
            "AuthenticationFailed",
        )?;
        world.secret("operator", &json!({"password": password}))
    })
}

#[test]
fn the_operator_follows_a_new_certificate() -> Result<()> {
    survives(Mechanism::MutualTls, |world, user| {
        let successor = world.name("successor");
        world.grant_operator(&successor)?;
        world.broker.revoke(user, None)?;
        world.login(Mechanism::MutualTls, &successor, "operator").map(drop)
    })
}

#[test]
fn a_sidecar_follows_a_new_password_and_counts_on_exactly() -> Result<()> {
    let (broker, dir, app) = (SecuredKafka::shared()?, tempfile::tempdir()?, unique("rotation"));
    let (kafka, input, output) = (&broker.kafka, format!("in-{app}"), format!("out-{app}"));
    for topic in [&input, &output] {
        kafka.create_topic(topic, 2, &[])?;
    }
    // Without an operator, the sidecar does the work of both.
    let names = [("<app>", &*app), ("<input>", &input), ("<output>", &output)];
    for table in ["The operator's ACLs", "An app's ACLs"] {
        broker.grant_documented(&app, table, &names)?;
    }
    let rotate = |password: &str| {
        let password = format!("{SECRET_MARK}-{password}");
        broker.set_password(Scram::Sha512, &app, &password)?;
        anyhow::Ok(fs::write(dir.path().join("password"), password)?)
    };
    let connections = json!({"own": {
        "bootstrapServers": [broker.address(Listener::Sasl)],
        "tls": {"ca": broker.authority.own.cert},
        "sasl": {"scramSha512": {"username": app, "password": "password"}},
    }});
    let manifest = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": app}, "spec": {
        "pipelines": [{"name": "count", "from": {"topic": input}, "steps": [{"count": {"store": "counts"}}], "to": {"topic": output}}],
    }});
    let (connections_file, manifest_file) =
        (dir.path().join("connections.json"), dir.path().join("app.json"));
    fs::write(&connections_file, connections.to_string())?;
    fs::write(&manifest_file, manifest.to_string())?;
    rotate("old")?;
    let mut sidecar = Launch::manifest(&manifest_file, &dir.path().join("state"))
        .flag("--connections", &connections_file)
        .flag("--metadata-interval", "1s")
        .start()?;
    kafka.produce(&input, load::records(100, 10))?;
    check::await_exact_counts(kafka, &app, &input, &output)?;

    let load = load::Load::start(kafka, &input, 10, 200)?;
    rotate("new")?;
    // By then, every session that began with the old password has ended.
    kafka.await_records(&output, 1_100)?;
    load.finish()?;

    check::await_exact_counts(kafka, &app, &input, &output)?;
    sidecar.ensure_running()?;
    assert!(!sidecar.log()?.contains(SECRET_MARK));
    Ok(())
}

/// kubelet takes up to a minute and a half to show a pod its changed Secret.
#[test]
#[ignore = "soak"]
fn a_pod_follows_its_secret_without_a_restart() -> Result<()> {
    let (world, mechanism) = (Secured::new("rotation")?, Mechanism::Scram(Scram::Sha512));
    let (sandbox, kafka, user) = (&world.sandbox, &world.broker.kafka, world.name("pod"));
    let (input, output) = (world.foreign("in"), world.foreign("out"));
    for topic in [&input, &output] {
        kafka.create_topic(topic, 2, &[])?;
    }
    world.connect(mechanism, &world.name("operator"))?;
    world.grant_app(&user)?;
    sandbox.apply(&counting_app(&world, world.login(mechanism, &user, "app")?))?;
    let _operator = sandbox.operator(&[])?;
    sandbox.await_ready("streamapp", "app")?;
    let (engine, load) =
        (sandbox.pod("app-0")?.container_id(ENGINE)?, load::Load::start(kafka, &input, 10, 100)?);

    let password = format!("{SECRET_MARK}-new");
    world.broker.set_password(Scram::Sha512, &user, &password)?;
    sandbox.await_object("streamapp", "app", |app| {
        ensure!(app.ensure_ready().is_err(), "the old password still works");
        Ok(())
    })?;
    world.secret("app", &json!({"password": password}))?;
    load.finish()?;
    kafka.produce(&input, load::records(10, 10))?;

    within(3 * PATIENCE, "the counts", || check::exact_counts(&kafka.read(&input)?, &kafka.read(&output)?))?;
    assert_eq!(sandbox.pod("app-0")?.container_id(ENGINE)?, engine);
    world.ensure_no_leak([sandbox.pod("app-0")?.logs(ENGINE)?])
}
