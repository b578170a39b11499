//! `get`, on an app whose keys are spread over two pods.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{Record, cluster::Sandbox, eventually, secured::Authority, stores::StoreClient};

use super::{Plugin, says};

/// More than one page holds.
const KEYS: usize = 1_200;
const ODD_KEY: &str = "a/b?c=%&é";

const APP: &str = "
apiVersion: v1
kind: Secret
metadata: {name: token}
stringData: {tokens: \"new\\nold\\n\"}
---
kind: StreamApp
metadata: {name: app}
spec:
  applicationId: $NAME
  replicas: 2
  standbys: 1
  queryable: {tokenSecret: {secret: token, key: tokens}}
  pipelines:
    - {name: total, from: {topic: $NAME-in}, steps: [{count: {store: totals}}]}
    - name: hourly
      from: {topic: $NAME-in}
      steps: [{count: {store: hourly, window: {tumbling: {size: 1h}, grace: 1d}}}]
";

#[test]
fn stores_are_read_by_key_by_range_and_by_window() -> Result<()> {
    let sandbox = Sandbox::new("get")?;
    let (plugin, input) = (Plugin::new(&sandbox.name)?, format!("{}-in", sandbox.name));
    sandbox.kafka.create_topic(&input, 2, &[])?;
    // Old windows would fall to the changelog's retention.
    let hour =
        |ago: i64| jiff::Timestamp::from_second((jiff::Timestamp::now().as_second() / 3_600 - ago) * 3_600);
    let (earlier, later) = (hour(3)?, hour(1)?);
    let keys = (0..KEYS).map(|number| format!("k{number:04}")).chain([ODD_KEY.to_owned()]);
    let records = keys.map(|key| Record::new(key, "").at(earlier.as_millisecond()));
    sandbox.kafka.produce(&input, records.chain([Record::new(ODD_KEY, "").at(later.as_millisecond())]))?;
    let _operator = sandbox.operator(&[])?;
    sandbox.apply_yaml(APP)?;
    sandbox.await_object("streamapp", "app", |app| {
        ensure!(app.condition("Balanced")?["status"] == "True", "its status is {}", app["status"]);
        app.ensure_ready()
    })?;
    sandbox.kafka.await_consumed(&sandbox.name, &input)?;

    // A busy machine can make a pod miss a poll, and its task move.
    let shows = |line: &str, phrases: &[&str]| eventually(line, || says(&plugin.text(line)?, phrases));
    let refuses = |line: &str, words: &str| eventually(line, || plugin.fails(line, "", words));
    shows("status app", &["Lag: 0", "app-0 Ready 0 1 1", "app-1 Ready 0 1 1", "Standby", "caught up"])?;
    shows("get app", &["totals KeyValue string long 2", "hourly Window"])?;
    eventually("every key once", || {
        let all = plugin.json("get app totals --limit 0")?;
        let keys = Vec::from_iter(
            all["entries"].as_array().into_iter().flatten().filter_map(|entry| entry["key"].as_str()),
        );
        let distinct = std::collections::BTreeSet::from_iter(&keys).len();
        ensure!((keys.len(), distinct) == (KEYS + 1, KEYS + 1), "{} keys, {distinct} distinct", keys.len());
        ensure!(all["truncated"] == false && plugin.json("get app totals --limit 7")?["truncated"] == true);
        Ok(())
    })?;
    eventually("one value", || {
        let value = plugin.text(&format!("get app totals {ODD_KEY}"))?;
        ensure!(value == "2\n", "it is {value:?}");
        Ok(())
    })?;
    eventually("ranges and windows", || {
        let lines = |line: &str| plugin.text(line).map(|text| text.lines().skip(1).count());
        let found =
            (lines("get app totals --prefix k001")?, lines("get app totals --from k0005 --to k0008")?);
        ensure!(found == (10, 3), "they have {found:?} entries");
        let windows = plugin.json(&format!("get app hourly {ODD_KEY} --since {later}"))?["entries"].take();
        let starts =
            Vec::from_iter(windows.as_array().into_iter().flatten().map(|entry| &entry["window"]["start"]));
        ensure!(starts == [&json!(later.as_millisecond())], "{windows}");
        Ok(())
    })?;
    shows(
        &format!("get app hourly {ODD_KEY}"),
        &[&format!("{ODD_KEY} {earlier}"), &format!("{ODD_KEY} {later}")],
    )?;

    refuses("get app totals nobody", "totals has no key nobody")?;
    refuses("get app typo", "the app has no store typo")?;
    plugin.write("token", "wrong\n")?;
    refuses("get app totals --token-file token", "Unauthorized")?;
    eventually("the stores' names", || {
        let names = plugin.completions("get -n $NAME app t")?;
        ensure!(names == ["totals", ":4"], "{names:?}");
        Ok(())
    })
}

#[test]
fn with_tls_the_network_gets_no_plain_read_and_get_still_works() -> Result<()> {
    let sandbox = Sandbox::new("get-tls")?;
    let (plugin, input) = (Plugin::new(&sandbox.name)?, format!("{}-in", sandbox.name));
    sandbox.kafka.create_topic(&input, 2, &[])?;
    sandbox.kafka.produce(&input, (0..20).map(|number| Record::new(format!("k{number}"), "")))?;
    let authority = Authority::create()?;
    let pair = authority.issue("app-stores", None)?;
    let data = json!({"tls.crt": pair.cert, "tls.key": pair.key});
    sandbox.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": data}),
    )?;
    let _operator = sandbox.operator(&[])?;
    sandbox.apply_yaml(&APP.replace("key: tokens}}", "key: tokens}, tls: {secret: tls}}"))?;
    sandbox.await_object("streamapp", "app", |app| {
        ensure!(app.condition("Balanced")?["status"] == "True", "its status is {}", app["status"]);
        app.ensure_ready()
    })?;
    sandbox.kafka.await_consumed(&sandbox.name, &input)?;

    let pods = sandbox.pods_of("app")?;
    assert_eq!(pods.len(), 2);
    for pod in pods {
        let address = format!("{}:8080", pod.ip()?);
        let plain = StoreClient::new(&address)?.with_token("new");
        assert_eq!(plain.expect("/totals/keys/k0", 403)?["reason"], "TlsRequired");
        let secure = StoreClient::over_tls(&address, &authority.own.cert)?;
        secure.expect("/totals/keys/k0", 401)?;
        for number in 0..20 {
            secure.with_token("new").await_value(&format!("/totals/keys/k{number}"), &json!(1))?;
        }
    }
    let service = sandbox.get("service", "app-stores")?;
    assert_eq!(Vec::from_iter(service.items("/spec/ports").map(|port| &port["port"])), [&json!(443)]);
    eventually("a value", || {
        let value = plugin.text("get app totals k0")?;
        ensure!(value == "1\n", "it is {value:?}");
        Ok(())
    })
}
