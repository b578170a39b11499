//! The fraud-detection example in a pod, while its parts are killed in turn.

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, Record,
    cluster::{ENGINE, Sandbox, image},
    eventually,
};

use super::example;

const APP: &str = "fraud-detection";
const POD: &str = "fraud-detection-0";
const WATCH_MS: i64 = 60_000;
const CARDS: u32 = 40;

struct Payment {
    card: String,
    cents: i64,
    at: i64,
}

/// By card: the timestamp and the value of each alert.
type Alerts = BTreeMap<String, Vec<(i64, Value)>>;

/// The example's rules, for payments in the order of their times. The last ones end every watch.
fn expected_alerts(payments: &[Payment]) -> Alerts {
    let (mut alerts, mut watches) = (Alerts::new(), BTreeMap::<&str, (i64, i64)>::new());
    for Payment { card, cents, at } in payments {
        for (card, (until, probes)) in watches.extract_if(.., |_, (until, _)| *until <= *at) {
            let alert = (until, json!({"alert": "many probes", "probes": probes}));
            alerts.entry(card.to_owned()).or_default().extend((probes >= 3).then_some(alert));
        }
        if *cents <= 100 {
            watches.entry(card).or_insert((at + WATCH_MS, 0)).1 += 1;
        } else if let Some((_, probes)) = watches.get(card.as_str()).filter(|_| *cents >= 50_000) {
            let alert = json!({"alert": "large payment", "cents": cents, "probes": probes});
            alerts.entry(card.clone()).or_default().push((*at, alert));
        }
    }
    alerts.retain(|_, own| !own.is_empty());
    alerts
}

/// Sends payments until `stop` is set. Each moves event time on by up to half a second.
fn pay(kafka: &Kafka, topic: &str, stop: &AtomicBool) -> Result<Vec<Payment>> {
    let (writer, mut random, mut payments) = (kafka.writer()?, fastrand::Rng::with_seed(10), Vec::new());
    // Far enough back never to reach the present, and not so far that retention takes the alerts.
    let mut at = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis())? - 86_400_000;
    let mut send = |card: u32, cents: i64, at: i64| {
        let card = format!("card-{card}");
        let value = json!({"card": card, "cents": cents, "at": at}).to_string();
        payments.push(Payment { card, cents, at });
        writer.send(topic, &Record::new(format!("p-{}", payments.len()), value))
    };
    while !stop.load(Ordering::SeqCst) {
        at += random.i64(0..500);
        send(random.u32(..CARDS), [1, 99, 2_000, 50_000 + at % 1_000][random.usize(..4)], at)?;
        thread::sleep(Duration::from_millis(2));
    }
    // Only one card of each partition moves its clock, so timers end the watches of the others.
    (0..CARDS).try_for_each(|card| send(card, 2_000, at + 2 * WATCH_MS))?;
    writer.flush()?;
    Ok(payments)
}

/// The example's manifest, with topics and an image of this test's.
fn manifest(name: &str) -> Result<Value> {
    let text = fs::read_to_string(example(APP).join("app.yaml"))?;
    let mut app: Value = serde_saphyr::from_str(&text.replace("topic: ", &format!("topic: {name}-")))?;
    app["spec"]["applicationId"] = name.into();
    app["spec"]["functions"][0]["image"] = image("python").into();
    app["spec"]["pipelines"][0]["steps"][0]["groupBy"]["repartition"] = json!({"partitions": 3});
    app["spec"]["pipelines"][0]["to"]["create"] = json!({"partitions": 1});
    app["spec"]["pipelines"][0]["onError"]["create"] = json!({"partitions": 1});
    Ok(app)
}

/// Waits until the pod is ready with another such container than `former`, and alerts come again.
fn await_recovery(sandbox: &Sandbox, container: &str, former: &str) -> Result<()> {
    eventually(&format!("a new container {container}"), || {
        let pod = sandbox.pod(POD)?;
        ensure!(!pod.is_deleting() && pod.container_id(container)? != former, "it is the old one");
        ensure!(pod.report()?.ready, "its engine is not ready");
        pod.ensure_ready()
    })?;
    let alerts = format!("{}-fraud-alerts", sandbox.name);
    sandbox.kafka.await_records(&alerts, sandbox.kafka.read(&alerts)?.len() + 20).map(drop)
}

fn kill_in_turn(sandbox: &Sandbox) -> Result<()> {
    await_recovery(sandbox, ENGINE, "")?;
    for container in ["fraud", ENGINE] {
        let pod = sandbox.pod(POD)?;
        pod.signal(container, "KILL")?;
        await_recovery(sandbox, container, &pod.container_id(container)?)?;
    }
    // The volume goes too, so the watches and the timers come back from their changelogs.
    let pod = sandbox.pod(POD)?;
    pod.delete_volume()?;
    pod.signal("fraud", "STOP")?;
    pod.signal(ENGINE, "STOP")?;
    sandbox.kubectl(&["delete", "pod", POD, "--grace-period=1", "--wait=false"])?;
    await_recovery(sandbox, ENGINE, &pod.container_id(ENGINE)?)
}

#[test]
fn alerts_stay_exact_while_the_function_the_engine_and_the_pod_are_killed_in_turn() -> Result<()> {
    let sandbox = Sandbox::new("fraud")?;
    let (kafka, topic) = (&sandbox.kafka, |name: &str| format!("{}-{name}", sandbox.name));
    // One partition keeps the payments in the order of their times, also behind the repartition.
    kafka.create_topic(&topic("payments"), 1, &[])?;
    let _operator = sandbox.operator(&[])?;
    sandbox.apply(&manifest(&sandbox.name)?)?;
    sandbox.await_ready("streamapp", APP)?;

    let stop = AtomicBool::new(false);
    let payments = thread::scope(|scope| {
        let load = scope.spawn(|| pay(kafka, &topic("payments"), &stop));
        let killed = kill_in_turn(&sandbox);
        stop.store(true, Ordering::SeqCst);
        killed.and(load.join().ok().context("the load has panicked")?)
    })?;

    let expected = expected_alerts(&payments);
    kafka.await_consumed(&sandbox.name, &topic("payments"))?;
    kafka.await_consumed(&sandbox.name, &topic("watches-repartition"))?;
    // The last timers fire after the last record, and so may be in a later commit than its offset.
    kafka.await_records(&topic("fraud-alerts"), expected.values().map(Vec::len).sum())?;
    let mut found = Alerts::new();
    for alert in kafka.read_settled(&topic("fraud-alerts"))? {
        let value = serde_json::from_str(&alert.value_text())?;
        found.entry(alert.key_text().into()).or_default().push((alert.timestamp.unwrap_or(0), value));
    }
    assert_eq!(found, expected);
    assert_eq!(kafka.read(&topic("bad-payments"))?, []);

    let mut mistyped = manifest(&sandbox.name)?;
    mistyped["spec"]["pipelines"][0]["steps"][1]["function"]["handler"] = "detcet".into();
    sandbox.apply(&mistyped)?;
    let ready = sandbox.await_reason("streamapp", APP, "Ready", "FunctionFailed")?;
    assert!(
        ready.text("/message").contains("it lacks the step's handler: [see the sidecar's log]"),
        "{}",
        ready.0
    );
    let log = sandbox.pod(POD)?.logs(ENGINE)?;
    assert!(log.contains("it has no handler 'detcet', only detect"), "{log}");
    Ok(())
}
