use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{
    check,
    cluster::ENGINE,
    eventually, load,
    secured::{PLAIN_USERS, Scram},
    wait_until,
};

use super::{Mechanism, Secured};

/// It has a changelog and a repartition topic, and it owns neither its input nor its output.
pub fn counting_app(world: &Secured, mut login: Value) -> Value {
    login["connection"] = world.sandbox.name.clone().into();
    json!({"kind": "StreamApp", "metadata": {"name": "app"}, "spec": {
        "applicationId": world.name("app"),
        "credentials": [login],
        "storage": {"ephemeral": true},
        "deletionPolicy": "Delete",
        "pod": {"env": [{"name": "WEIR_LOG", "value": "debug"}]},
        "pipelines": [{
            "name": "count",
            "from": {"topic": world.foreign("in")},
            "steps": [{"map": {"key": "key + ''"}}, {"count": {"store": "counts"}}],
            "to": {"topic": world.foreign("out")},
        }],
    }})
}

#[rstest]
#[case::plain(Mechanism::Plain)]
#[case::scram_sha_256(Mechanism::Scram(Scram::Sha256))]
#[case::scram_sha_512(Mechanism::Scram(Scram::Sha512))]
#[case::mutual_tls(Mechanism::MutualTls)]
#[case::oauth(Mechanism::OAuth)]
fn a_topic_and_an_app_live_and_go_with_only_the_documented_acls(#[case] mechanism: Mechanism) -> Result<()> {
    let world = Secured::new("login")?;
    let (sandbox, kafka) = (&world.sandbox, &world.broker.kafka);
    let users = match mechanism {
        Mechanism::Plain => PLAIN_USERS.map(str::to_owned),
        _ => [world.name("operator"), world.name("pod")],
    };
    let earlier_denials =
        users.each_ref().map(|user| world.broker.denials(user).map_or(0, |lines| lines.len()));
    let (input, output) = (world.foreign("in"), world.foreign("out"));
    for topic in [&input, &output] {
        kafka.create_topic(topic, 2, &[])?;
    }
    kafka.produce(&input, load::records(100, 10))?;
    world.connect(mechanism, &users[0])?;
    world.grant_app(&users[1])?;
    world.orders(1, "1d")?;
    sandbox.apply(&counting_app(&world, world.login(mechanism, &users[1], "app")?))?;
    let operator = sandbox.operator_with(&[], &[("WEIR_LOG", "weir=debug,librdkafka=debug,info")])?;

    sandbox.await_ready("managedtopic", "orders")?;
    world.orders(2, "2d")?;
    sandbox.await_ready("managedtopic", "orders")?;
    assert_eq!(kafka.topic(&world.name("orders"))?.partitions, 2);

    sandbox.await_ready("streamapp", "app")?;
    eventually("the counts", || check::exact_counts(&kafka.read(&input)?, &kafka.read(&output)?))?;

    let mut texts = vec![sandbox.pod("app-0")?.logs(ENGINE)?, sandbox.pod("app-0")?.http("/v1/tasks")?];
    texts.extend(
        kafka.read(&world.name("app-weir-control"))?.iter().map(|record| record.value_text().into_owned()),
    );
    world.ensure_no_leak(texts)?;

    sandbox.delete("managedtopic", "orders")?;
    sandbox.delete("streamapp", "app")?;
    wait_until("the topics to be deleted", || Ok(kafka.topics(&sandbox.name)?.is_empty()))?;
    world.ensure_no_leak([operator.process.log()?, operator.metrics()?])?;
    for (user, earlier) in users.iter().zip(earlier_denials) {
        let mut denials = world.broker.denials(user)?.split_off(earlier);
        // The broker also logs the topics of other tests that it leaves out of a group's offsets.
        denials.retain(|line| {
            line.rsplit("resource =").next().is_some_and(|resource| resource.contains(&sandbox.name))
                || !line.contains("OffsetFetch")
        });
        ensure!(denials.is_empty(), "the documented ACLs are not enough: {denials:#?}");
    }
    Ok(())
}
