//! Store queries across pods, while tasks move and owners fail.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Record, eventually, free_port, holds_for, load,
    process::Signal,
    proxy::{Action, ApiKey, Proxy},
    sidecar::{Launch, Sidecar},
    stores::{StoreClient, ensure_committed},
    wait::PATIENCE,
};

use super::{
    app::{A_WHILE, App},
    stand_in::{StandIn, launch_pod, uid},
    store_reads::KEY,
};

/// Pods that differ only in their loopback address, as those of a cluster do in their name.
struct Fleet {
    app: App,
    operator: StandIn,
    peers: String,
}

impl Fleet {
    fn new(partitions: usize) -> Result<Self> {
        let app = App::count(partitions)?;
        let peers = format!("127.{}.{}.1{{ordinal}}:{}", fastrand::u8(1..), fastrand::u8(..), free_port());
        Ok(Self { operator: StandIn::take_over(&app)?, app, peers })
    }

    fn launch(&self, ordinal: u32, uid: &str, bootstrap: &str) -> Result<Launch> {
        Ok(launch_pod(&self.app, ordinal, uid, bootstrap, &self.app.new_volume())?
            .env("WEIR_STORES_OPEN", "true")
            .env("WEIR_STORES_TIMEOUT", "2s")
            .env("WEIR_PEERS", &self.peers))
    }

    fn start_at(&self, ordinal: u32, bootstrap: &str) -> Result<(Sidecar, StoreClient)> {
        let address = self.peers.replace("{ordinal}", &ordinal.to_string());
        let pod = self.launch(ordinal, &uid(ordinal), bootstrap)?.env("WEIR_LISTEN", &address).start()?;
        Ok((pod, StoreClient::new(&address)?))
    }

    fn start(&self, ordinal: u32) -> Result<(Sidecar, StoreClient)> {
        self.start_at(ordinal, self.app.kafka.bootstrap())
    }
}

fn source(answer: &Value) -> Value {
    let position = &answer["positions"][0];
    json!([position["pod"], position["stale"], position["lag"]])
}

/// The pod says nothing, or at least `count`.
fn ensure_not_behind(stores: &StoreClient, count: i64) -> Result<()> {
    holds_for(A_WHILE, "the order of the answers", || {
        let (status, answer) = stores.ask(KEY)?;
        ensure!(status == 503 || answer["value"].as_i64() >= Some(count), "it went back to {answer}");
        Ok(())
    })
}

#[test]
fn any_pod_answers_for_every_partition_and_a_scan_goes_on_across_a_move() -> Result<()> {
    let fleet = Fleet::new(2)?;
    let pods = [fleet.start(0)?, fleet.start(1)?, fleet.start(2)?];
    let first = fleet.operator.grant_first(0, 0)?;
    fleet.operator.grant_first(1, 1)?;
    fleet.app.send(40, 20)?;
    let mut answers = Vec::new();
    for key in 0..20 {
        let (_, stores) = &pods[key % 3];
        let answer = stores.await_value(&format!("/state/keys/{}", load::key(key)), &json!(2))?;
        assert_eq!(source(&answer), json!([answer["partition"], false, 0]));
        answers.push(answer);
    }
    let changelog = fleet.app.kafka.read_settled(&fleet.app.changelog)?;
    answers.iter().try_for_each(|answer| ensure_committed(answer, &changelog))?;

    let page = pods[2].1.get("/state/keys?limit=3")?;
    fleet.operator.hand_over(first, 2)?;
    let rest = pods[0].1.scan_from("/state/keys?limit=4", page["next"].as_str().unwrap())?;
    let entries = page["entries"].as_array().unwrap().iter().chain(&rest);
    let mut keys: Vec<_> = entries.map(|entry| entry["key"].as_str().unwrap()).collect();
    keys.sort_unstable();
    assert_eq!(keys, Vec::from_iter((0..20).map(load::key)));

    // What one pod forwards, the next never passes on.
    let changelog_id = fleet.app.kafka.topic(&fleet.app.changelog)?.id;
    let forwarded = |pod: usize, id: &str| pods[pod].1.with_header("weir-forwarded", id);
    forwarded(2, &changelog_id).get("/state/keys?partition=0")?;
    forwarded(1, &changelog_id).expect("/state/keys?partition=0", 503)?;
    forwarded(2, "of another app").expect("/state/keys?partition=0", 503).map(drop)
}

#[test]
fn a_standby_answers_only_those_who_accept_it_while_the_owner_is_frozen() -> Result<()> {
    let fleet = Fleet::new(1)?;
    let ((mut owner, _), (_standby, at_standby), (_other, stores)) =
        (fleet.start(0)?, fleet.start(1)?, fleet.start(2)?);
    fleet.operator.grant(StandIn::unowned(0).next(0), &[1])?;
    fleet.app.send(3, 1)?;
    let offset = stores.await_value(KEY, &json!(3))?["positions"][0]["offset"].clone();
    assert_eq!(source(&at_standby.get(KEY)?), json!([0, false, 0]));

    owner.freeze()?;
    let answer = stores.get(&format!("{KEY}?stale=true&minOffset={offset}"))?;
    assert_eq!(
        (&answer["value"], &source(&answer)[0], &source(&answer)[1]),
        (&json!(3), &json!(1), &json!(true))
    );
    at_standby.expect(&format!("{KEY}?stale=true&minOffset=1000"), 503)?;
    let refusal = at_standby.expect(KEY, 503)?;
    assert!(refusal["message"].as_str().unwrap().starts_with("partition 0 of state: pod 0"), "{refusal}");

    // An open transaction keeps the standby from the changelog's end.
    let writer = fleet.app.kafka.transactional_writer(&fleet.app.changelog, PATIENCE * 2)?;
    writer.begin()?;
    writer.write(&fleet.app.changelog, vec![Record::long("key-0000000", 99); 5])?;
    eventually("the standby to show its lag", || {
        let answer = at_standby.get(&format!("{KEY}?stale=true"))?;
        assert_eq!(answer["value"], 3);
        ensure!(answer["positions"][0]["lag"].as_u64() >= Some(5), "it gives {answer}");
        Ok(())
    })?;
    writer.abort()
}

#[test]
fn an_old_owner_that_has_not_heard_of_its_move_gives_no_old_answer() -> Result<()> {
    let fleet = Fleet::new(1)?;
    let proxy = Proxy::start(&fleet.app.kafka)?;
    let ((mut old, at_old), (_new, at_new)) = (fleet.start_at(0, &proxy.bootstrap())?, fleet.start(1)?);
    let grant = fleet.operator.grant_first(0, 0)?;
    fleet.app.send(3, 1)?;
    at_old.await_value(KEY, &json!(3))?;

    // It wakes with Kafka in reach, and the news of the control topic still on its way.
    old.freeze()?;
    proxy.cut();
    fleet.operator.revoke(grant, &[])?;
    fleet.operator.fence(0)?;
    fleet.operator.grant(grant.next(1), &[])?;
    fleet.app.send(2, 1)?;
    at_new.await_value(KEY, &json!(5))?;
    proxy.heal();
    proxy.on(ApiKey::Fetch, |_| Ok(Action::DropRequest));
    old.signal(Signal::CONT)?;

    let stale = at_old.get(&format!("{KEY}?stale=true"))?;
    assert_eq!((&stale["value"], source(&stale)), (&json!(3), json!([0, true, 0])));
    ensure_not_behind(&at_old, 5)?;
    proxy.heal();
    assert_eq!(source(&at_old.await_value(KEY, &json!(5))?)[0], 1);
    Ok(())
}

#[test]
fn a_pod_whose_twin_has_taken_its_ordinal_gives_no_old_answer() -> Result<()> {
    let fleet = Fleet::new(1)?;
    let proxy = Proxy::start(&fleet.app.kafka)?;
    let (_old, at_old) = fleet.start_at(0, &proxy.bootstrap())?;
    fleet.operator.grant_first(0, 0)?;
    fleet.app.send(3, 1)?;
    at_old.await_value(KEY, &json!(3))?;

    // With no operator, the control topic says nothing of it. The old pod gets no input to fail on.
    proxy.on(ApiKey::Fetch, |_| Ok(Action::DropRequest));
    let twin = fleet.launch(0, "twin", fleet.app.kafka.bootstrap())?.start()?;
    twin.stores()?.await_value(KEY, &json!(3))?;
    fleet.app.send(2, 1)?;
    twin.stores()?.await_value(KEY, &json!(5))?;
    assert_eq!(at_old.get(&format!("{KEY}?stale=true"))?["value"], 3);
    ensure_not_behind(&at_old, 5)
}

#[test]
fn a_halted_task_is_read_through_any_pod_and_wherever_it_moves() -> Result<()> {
    let fleet = Fleet::new(1)?;
    let ((mut owner, _), (mut next, stores)) = (fleet.start(0)?, fleet.start(1)?);
    let grant = fleet.operator.grant_first(0, 0)?;
    fleet.app.send(3, 1)?;
    stores.await_value(KEY, &json!(3))?;

    fleet.app.kafka.grow_topic(&fleet.app.input, 2)?;
    owner.await_problem("PartitionsChanged")?;
    let answer = stores.get(KEY)?;
    assert_eq!((&answer["value"], source(&answer)), (&json!(3), json!([0, false, 0])));

    fleet.operator.hand_over(grant, 1)?;
    next.await_problem("PartitionsChanged")?;
    let answer = stores.get(KEY)?;
    assert_eq!((&answer["value"], source(&answer)), (&json!(3), json!([1, false, 0])));
    Ok(())
}

#[test]
fn a_parked_owner_that_has_not_heard_of_its_move_gives_no_old_answer() -> Result<()> {
    let fleet = Fleet::new(1)?;
    let proxy = Proxy::start(&fleet.app.kafka)?;
    let (mut old, at_old) = fleet.start_at(0, &proxy.bootstrap())?;
    let grant = fleet.operator.grant_first(0, 0)?;
    fleet.app.send(3, 1)?;
    at_old.await_value(KEY, &json!(3))?;
    fleet.app.kafka.delete_topic(&fleet.app.output)?;
    old.await_problem("TopicMissing")?;
    assert_eq!(at_old.get(KEY)?["value"], 3);

    old.freeze()?;
    proxy.cut();
    fleet.app.kafka.create_topic(&fleet.app.output, 1, &[])?;
    fleet.operator.revoke(grant, &[])?;
    fleet.operator.fence(0)?;
    fleet.operator.grant(grant.next(1), &[])?;
    let (_new, at_new) = fleet.start(1)?;
    fleet.app.send(2, 1)?;
    at_new.await_value(KEY, &json!(5))?;
    proxy.heal();
    proxy.on(ApiKey::Fetch, |_| Ok(Action::DropRequest));
    old.signal(Signal::CONT)?;
    ensure_not_behind(&at_old, 5)
}

#[test]
fn a_key_is_found_on_another_pod_wherever_its_producer_has_put_it() -> Result<()> {
    let fleet = Fleet::new(2)?;
    let pods = [fleet.start(0)?, fleet.start(1)?];
    fleet.operator.grant_first(0, 0)?;
    fleet.operator.grant_first(1, 1)?;
    let records = (0..20).map(|key| Record::new(load::key(key), "").on_partition(i32::from(key >= 10)));
    fleet.app.kafka.produce(&fleet.app.input, records)?;
    for key in 0..20 {
        let (stores, path) = (&pods[key % 2].1, format!("/state/keys/{}", load::key(key)));
        let answer = stores.await_value(&path, &json!(1))?;
        assert_eq!(answer["partition"], i32::from(key >= 10));
        let offset = &answer["positions"][0]["offset"];
        assert_eq!(stores.get(&format!("{path}?minOffset={offset}"))?["value"], 1);
    }
    assert_eq!(pods[0].1.expect("/state/keys/nobody", 404)?["positions"].as_array().map(Vec::len), Some(2));
    Ok(())
}

#[test]
fn a_miss_needs_no_other_pod_where_the_keys_prove_javas_partitioner() -> Result<()> {
    let fleet = Fleet::new(2)?;
    let (_pod, stores) = fleet.start(0)?;
    fleet.operator.grant_first(0, 0)?;
    fleet.app.send(200, 200)?;
    let absent = Vec::from_iter((0..8).map(|nth| Record::new(format!("absent-{nth}"), "")));
    // The other partition has no owner, and a topic of the same size tells which keys are not its own.
    let probe = format!("{}-probe", fleet.app.id);
    fleet.app.kafka.create_topic(&probe, 2, &[])?;
    fleet.app.kafka.produce(&probe, absent)?;
    let placed = fleet.app.kafka.await_records(&probe, 8)?;
    let own = placed.iter().find(|record| record.partition == Some(0)).unwrap();
    let missing = stores.await_status(&format!("/state/keys/{}", own.key_text()), 404)?;
    assert_eq!(
        (&missing["reason"], &missing["positions"][0]["partition"]),
        (&json!("KeyNotFound"), &json!(0))
    );
    Ok(())
}
