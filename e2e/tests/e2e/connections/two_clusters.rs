use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use kafka_protocol::messages::{ApiKey, MetadataResponse};
use serde_json::json;
use weir_e2e::{
    Kafka, Record,
    cluster::{ENGINE, Sandbox},
    eventually, holds_for,
    proxy::Proxy,
    secured::{Scram, SecuredKafka},
    wait_until,
};

use super::{ATTENTIVE, other_connection};
use crate::security::{Mechanism, Secured};

const WRITES: [ApiKey; 6] = [
    ApiKey::CreateTopics,
    ApiKey::CreatePartitions,
    ApiKey::IncrementalAlterConfigs,
    ApiKey::DeleteTopics,
    ApiKey::DeleteRecords,
    ApiKey::Produce,
];

fn apply_topic(sandbox: &Sandbox, name: &str, connection: &str, topic: &str) -> Result<()> {
    let spec =
        json!({"connection": connection, "topicName": topic, "partitions": 1, "deletionPolicy": "Delete"});
    sandbox.apply(&json!({"kind": "ManagedTopic", "metadata": {"name": name}, "spec": spec}))
}

#[test]
fn one_name_on_two_clusters_is_two_topics() -> Result<()> {
    let second = SecuredKafka::shared()?.kafka;
    let proxy = Proxy::start(&second)?;
    let sandbox = Sandbox::without_connection("two", Kafka::shared())?;
    let (reaper, orders) = (json!({"grace": "1s"}), format!("{}-orders", sandbox.name));
    sandbox.apply_connection(&json!({"reaper": reaper}))?;
    let other =
        other_connection(&sandbox, &json!({"bootstrapServers": [proxy.bootstrap()], "reaper": reaper}))?;
    apply_topic(&sandbox, "here", &sandbox.name, &orders)?;
    apply_topic(&sandbox, "there", &other, &orders)?;
    let _operator = sandbox.operator(&[])?;
    sandbox.await_ready("managedtopic", "here")?;
    sandbox.await_ready("managedtopic", "there")?;
    let survivor = second.topic(&orders)?;

    sandbox.delete("managedtopic", "here")?;
    wait_until("the first cluster to lose the topic", || Ok(sandbox.kafka.describe(&orders)?.is_none()))?;

    assert_eq!(second.topic(&orders)?, survivor);
    assert!(proxy.seen(ApiKey::DeleteTopics).is_empty());
    assert_eq!(sandbox.get("kafkaconnection", &other)?.condition("AutoCreatesTopics")?["status"], "False");
    let events = sandbox.list("event")?;
    assert!(events.iter().all(|event| !event.text("/reason").contains("Conflict")), "{events:#?}");
    Ok(())
}

#[test]
fn another_cluster_behind_the_address_gets_no_write_until_it_is_accepted() -> Result<()> {
    let (first, second) = (Kafka::shared(), SecuredKafka::shared()?.kafka);
    let proxy = Proxy::start(&first)?;
    let sandbox = Sandbox::without_connection("swap", Kafka::at(proxy.bootstrap()))?;
    let name = &sandbox.name;
    let [orders, fresh] = ["orders", "fresh"].map(|topic| format!("{name}-{topic}"));
    let mut spec = json!({"reaper": {"grace": "1s", "interval": "1s"}});
    sandbox.apply_connection(&spec)?;
    apply_topic(&sandbox, "orders", name, &orders)?;
    // The check at the interval never comes, so the first write has to notice the swap by itself.
    let mut operator = sandbox.operator(&["--connection-interval", "1h"])?;
    sandbox.await_ready("managedtopic", "orders")?;
    let restored = second.create_topic(&orders, 1, &[])?;
    let writes = || WRITES.map(|api| proxy.seen(api).len());

    proxy.redirect(&second);
    let before = writes();
    apply_topic(&sandbox, "fresh", name, &fresh)?;
    sandbox.await_object("managedtopic", "fresh", |topic| {
        ensure!(topic.condition("Ready")?.text("/message").contains("answers in place of cluster"));
        Ok(())
    })?;
    sandbox.delete("managedtopic", "orders")?;

    // A new operator knows the right cluster only from the status.
    operator.process.kill()?;
    let _operator = sandbox.operator(ATTENTIVE)?;
    let ready = sandbox.await_reason("kafkaconnection", name, "Ready", "ClusterIdMismatch")?;
    for id in [first.cluster_id()?, second.cluster_id()?] {
        assert!(ready.text("/message").contains(&id), "{}", ready.0);
    }
    holds_for(Duration::from_secs(3), "no write", || {
        ensure!(writes() == before, "the counts of {WRITES:?} went from {before:?} to {:?}", writes());
        Ok(())
    })?;

    spec["clusterId"] = second.cluster_id()?.into();
    sandbox.apply_connection(&spec)?;
    sandbox.await_ready("managedtopic", "fresh")?;
    sandbox.await_gone("managedtopic", "orders")?;
    holds_for(Duration::from_secs(3), "the restored topic", || {
        ensure!(second.topic(&orders)? == restored && proxy.seen(ApiKey::DeleteTopics).is_empty());
        Ok(())
    })
}

#[test]
fn a_backup_of_the_same_cluster_loses_none_of_its_topics() -> Result<()> {
    let (first, backup) = (Kafka::shared(), SecuredKafka::shared()?.kafka);
    let proxy = Proxy::start(&first)?;
    let cluster_id = first.cluster_id()?;
    proxy.on(ApiKey::Metadata, move |request| {
        let id = cluster_id.clone();
        request.edit_response(|response: &mut MetadataResponse| response.cluster_id = Some(id.into()))
    });
    let sandbox = Sandbox::without_connection("backup", Kafka::at(proxy.bootstrap()))?;
    let name = &sandbox.name;
    let unmanaged = json!({"mode": "Delete", "match": [format!("{name}-.*")], "idleFor": "1s"});
    sandbox
        .apply_connection(&json!({"reaper": {"grace": "1s", "interval": "1s", "unmanaged": unmanaged}}))?;
    apply_topic(&sandbox, "orders", name, &format!("{name}-orders"))?;
    let _operator = sandbox.operator(ATTENTIVE)?;
    sandbox.await_ready("managedtopic", "orders")?;
    sandbox.await_object("kafkaconnection", name, |connection| {
        ensure!(connection["status"]["reaper"]["ledger"].is_object(), "the ledger is not marked yet");
        Ok(())
    })?;
    for topic in ["orders", "forgotten"] {
        backup.create_topic(&format!("{name}-{topic}"), 1, &[])?;
    }

    proxy.redirect(&backup);

    sandbox.await_object("kafkaconnection", name, |connection| {
        ensure!(connection.items("/status/reaper/conditions").any(|held| held["reason"] == "LedgerRestored"));
        connection.ensure_ready()
    })?;
    holds_for(Duration::from_secs(5), "the restored topics", || {
        ensure!(backup.topics(name)?.len() == 2 && proxy.seen(ApiKey::DeleteTopics).is_empty());
        Ok(())
    })
}

#[test]
fn a_sink_on_another_cluster_gets_every_record_through_a_refusal_and_a_kill() -> Result<()> {
    let world = Secured::new("leg")?;
    let (sandbox, home, legacy) = (&world.sandbox, Kafka::shared(), &world.broker.kafka);
    let (input, copy, user) = (world.name("in"), world.name("copy"), world.name("pod"));
    let scram = Mechanism::Scram(Scram::Sha256);
    sandbox.apply_connection(&json!({"bootstrapServers": [home.bootstrap()]}))?;
    let other = other_connection(
        sandbox,
        &world.connection_spec(&world.login(scram, &world.name("operator"), "operator")?),
    )?;
    world.grant_operator(&world.name("operator"))?;
    let grant = || world.broker.grant_documented(&user, "An app's ACLs", &[("<output>", &copy)]);
    grant()?;
    let mut login = world.login(scram, &user, "app")?;
    login["connection"] = other.clone().into();
    home.create_topic(&input, 2, &[])?;
    sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": {
        "applicationId": world.name("app"),
        "credentials": [login],
        "storage": {"ephemeral": true},
        "pipelines": [{"name": "copy", "from": {"topic": input}, "to": {"topic": copy, "connection": other, "create": {}}}],
    }}))?;
    let _operator = sandbox.operator(&[])?;
    let send = |numbers: std::ops::Range<usize>| {
        home.produce(&input, numbers.map(|n| Record::new(n.to_string(), "v")))
    };
    let await_copied = |count: usize| {
        eventually("every record on the other cluster", || {
            let keys: BTreeSet<_> =
                legacy.read(&copy)?.iter().map(|record| record.key_text().into_owned()).collect();
            ensure!(keys == (0..count).map(|n| n.to_string()).collect(), "it has {} of {count}", keys.len());
            Ok(())
        })
    };
    send(0..100)?;
    await_copied(100)?;
    home.await_consumed(&world.name("app"), &input)?;
    let committed = home.committed_offsets(&world.name("app"), &input)?;

    world.broker.revoke(&user, None)?;
    send(100..200)?;
    wait_until("the other cluster to refuse", || Ok(!world.broker.denials(&user)?.is_empty()))?;
    holds_for(Duration::from_secs(2), "the input's offsets", || {
        ensure!(
            home.committed_offsets(&world.name("app"), &input)? == committed,
            "they passed undelivered records"
        );
        Ok(())
    })?;
    sandbox.pod("app-0")?.signal(ENGINE, "KILL")?;
    grant()?;

    await_copied(200)?;
    assert_eq!(home.describe(&copy)?, None);
    Ok(())
}
