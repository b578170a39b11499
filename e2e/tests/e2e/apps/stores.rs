//! Store queries in pods.

use std::{collections::BTreeMap, thread};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    eventually, load,
    stores::{StoreClient, ensure_committed},
};

use super::{APP, Counter};

const KEYS: usize = 8;
/// No other test has a store of this name, in case one of its pods gets the address of one of ours.
const STORE: &str = "served";

impl Counter {
    fn set_tokens(&self, tokens: &str) -> Result<()> {
        let metadata = json!({"name": "readers"});
        self.sandbox.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": tokens}}))
    }

    fn readers(&self, client: &StoreClient) -> Result<Vec<StoreClient>> {
        let pods = self.sandbox.pods_of(APP)?;
        Ok(pods.iter().filter_map(|pod| Some(client.at(&format!("{}:8080", pod.ip().ok()?)))).collect())
    }
}

fn path(key: usize) -> String {
    format!("/{STORE}/keys/{}", load::key(key))
}

/// Reads each key through each pod, one request after another, and returns the answers in that order.
fn read_all(app: &Counter, client: &StoreClient) -> Result<Vec<Value>> {
    let mut answers = Vec::new();
    for reader in app.readers(client)? {
        // A pod that comes or goes may not answer.
        let asked =
            (0..KEYS).map_while(|key| reader.ask(&path(key)).ok().filter(|(status, _)| *status != 503));
        for (status, answer) in asked {
            ensure!(status == 200, "it gave {status}: {answer}");
            answers.push(answer);
        }
    }
    Ok(answers)
}

#[test]
fn reads_through_a_rollout_are_committed_and_never_go_back_and_need_no_operator() -> Result<()> {
    let mut app = Counter::new("stores", 4, &[])?;
    let refused = app.apply(&json!({"queryable": {}})).unwrap_err();
    assert!(format!("{refused:#}").contains("give either tokenSecret or open"), "{refused:#}");
    app.set_tokens("first")?;
    let pipelines = [app.pipeline(&json!([{"count": {"store": STORE}}]))];
    let queryable = json!({"tokenSecret": {"secret": "readers", "key": "token"}});
    app.apply(&json!({"replicas": 2, "standbys": 1, "queryable": queryable, "pipelines": pipelines}))?;
    app.settled()?;
    let (load, nobody) = (app.load(KEYS, 200)?, StoreClient::new("")?);
    let (old, new) = (nobody.with_token("first"), nobody.with_token("second"));
    for reader in app.readers(&old)? {
        (0..KEYS).try_for_each(|key| reader.await_status(&path(key), 200).map(drop))?;
    }
    for reader in [app.readers(&nobody)?, app.readers(&new)?].concat() {
        reader.expect(&path(0), 401)?;
    }
    let service = format!("/api/v1/namespaces/{}/services/{APP}-stores:http/proxy/v1/openapi.json", app.id());
    eventually("the Service to lead to a pod", || app.sandbox.kubectl(&["get", "--raw", &service]))?;

    let (before, mut answers) = (app.uids("pod")?, read_all(&app, &old)?);
    app.edit(&json!({"pod": {"annotations": {"round": "2"}}}))?;
    thread::scope(|scope| {
        let rollout = scope.spawn(|| app.settled());
        while !rollout.is_finished() {
            answers.extend(read_all(&app, &old)?);
            thread::sleep(std::time::Duration::from_millis(20));
        }
        rollout.join().unwrap()
    })?;
    assert!(app.uids("pod")?.iter().all(|uid| !before.contains(uid)));
    load.finish()?;

    app.operator.process.kill()?;
    let counts = weir_e2e::check::await_exact_counts(app.kafka(), app.id(), &app.input, &app.output)?;
    for reader in app.readers(&old)? {
        for (key, count) in &counts {
            answers.push(reader.await_value(&format!("/{STORE}/keys/{key}"), &json!(count))?);
        }
    }
    let changelog = app.kafka().read_settled(&format!("{}-{STORE}-changelog", app.id()))?;
    let mut last = BTreeMap::new();
    let pods = answers
        .iter()
        .filter(|answer| answer["key"] == load::key(0))
        .map(|answer| &answer["positions"][0]["pod"]);
    let moves = pods.clone().zip(pods.skip(1)).filter(|(before, after)| before != after).count();
    eprintln!("{} answers, across {moves} moves of the first key", answers.len());
    for answer in &answers {
        ensure_committed(answer, &changelog)?;
        let now = (answer["value"].as_i64(), answer["positions"][0]["offset"].as_i64());
        let earlier = last.insert(answer["key"].to_string(), now).unwrap_or_default();
        assert!(earlier.0 <= now.0 && earlier.1 <= now.1, "after {earlier:?} came {answer}");
    }

    // A change to a pod makes kubelet look at its Secrets now, and not within a minute.
    let incarnations = [app.incarnation(0)?, app.incarnation(1)?];
    app.set_tokens("second")?;
    eventually("the new token to be taken", || {
        for (pod, reader) in app.sandbox.pods_of(APP)?.iter().zip(app.readers(&new)?) {
            if reader.ask("")?.0 != 200 {
                let annotations = json!({"poke": weir_e2e::unique("poke")});
                app.sandbox.patch("pod", pod.name(), &json!({"metadata": {"annotations": annotations}}))?;
                anyhow::bail!("{} refuses it", pod.name());
            }
        }
        Ok(())
    })?;
    app.readers(&old)?.iter().try_for_each(|reader| reader.expect("", 401).map(drop))?;
    assert_eq!([app.incarnation(0)?, app.incarnation(1)?], incarnations);

    app.operator = app.sandbox.operator(&[])?;
    app.edit(&json!({"queryable": null}))?;
    app.sandbox.await_gone("service", &format!("{APP}-stores"))
}
