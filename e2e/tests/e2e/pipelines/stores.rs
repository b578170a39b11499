//! Every kind of store, read over HTTP.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::stores::StoreClient;
use weir_e2e::{Record, eventually, load};

use super::{App, MINUTE, SECOND, minutes_ago, ready};

const TABLES: &str = r#"
    queryable: {open: true}
    pipelines:
      - {name: counts, from: {topic: APP-clicks, keys: Trust}, steps: [count: {store: counts}]}
      - name: accounts
        from: {topic: APP-accounts, keyFormat: long, valueFormat: json}
        steps: [table: {store: accounts, ttl: 1d}]
      - {name: rates, from: {topic: APP-rates, valueFormat: double}, steps: [table: {store: rates, global: true}]}
      - {name: audit, topology: audit, from: {topic: APP-clicks, keys: Trust}, steps: [table: {store: last}]}"#;

const WINDOWS: &str = r#"
    queryable: {open: true}
    pipelines:
      - {name: clicks, from: {topic: APP-clicks}}
      - name: minutes
        from: {pipelines: [clicks]}
        steps: [count: {store: minutes, emit: Final, window: {tumbling: {size: 1m}, grace: 1h}}]
      - name: visits
        from: {pipelines: [clicks]}
        steps: [count: {store: visits, window: {session: {gap: 30s}, grace: 1h}}]
      - name: recent
        from: {pipelines: [clicks]}
        steps: [count: {store: recent, window: {sliding: {size: 5s}, grace: 1h}}]"#;

/// The given fields of each entry, sorted.
fn scan(stores: &StoreClient, path: &str, fields: &[&str]) -> Result<Vec<Value>> {
    let row = |entry: &Value| {
        fields.iter().map(|field| entry.pointer(field).cloned().unwrap_or_default()).collect()
    };
    let mut rows: Vec<Value> = stores.scan(path)?.iter().map(row).collect();
    rows.sort_by_key(Value::to_string);
    Ok(rows)
}

fn await_scan(stores: &StoreClient, path: &str, fields: &[&str], want: &Value) -> Result<()> {
    eventually(path, || {
        let got = Value::from(scan(stores, path, fields)?);
        ensure!(got == *want, "it gives {got}, not {want}");
        Ok(())
    })
}

fn listed(stores: &StoreClient) -> Result<Vec<String>> {
    let list = stores.get("")?;
    let line = |store: &Value| {
        let fields = ["name", "topology", "kind", "global", "keyFormat", "valueFormat", "partitions"];
        fields.map(|field| store[field].to_string().replace('"', "")).join(" ")
    };
    let mut lines: Vec<_> = list["stores"].as_array().into_iter().flatten().map(line).collect();
    lines.sort();
    Ok(lines)
}

#[test]
fn keys_prefixes_and_ranges_are_read_from_tables_of_every_kind() -> Result<()> {
    let app = App::new(TABLES, 3, &["clicks", "accounts"])?;
    app.kafka.create_topic(&app.topic("rates"), 3, &[("cleanup.policy", "compact")])?;
    app.send(
        "clicks",
        load::records(100, 50).chain([Record::new("a/b é", "odd"), Record::new([0xff], "raw")]),
    )?;
    app.send("clicks", (0..3).map(|nth| Record::new(format!("stray-{nth}"), "").on_partition(nth)))?;
    let account =
        |id: i64| Record::new(id.to_be_bytes(), format!(r#"{{"id": {id}, "big": 9007199254740993}}"#));
    app.send("accounts", (-3..=3).map(account).chain([Record::tombstone(1_i64.to_be_bytes())]))?;
    let sidecar = ready(&app.launch().env("WEIR_FLUSH_INTERVAL", "50ms"))?;
    let stores = sidecar.stores()?;

    let want = [
        "accounts null KeyValue false long json 3",
        "counts null KeyValue false string long 3",
        "last audit KeyValue false string string 3",
        "rates null KeyValue true string double 3",
    ];
    assert_eq!(listed(&stores)?, want);

    let counts = |keys: std::ops::Range<usize>| keys.map(|key| json!([load::key(key), 2])).collect::<Value>();
    let fields = &["/key", "/value"];
    await_scan(&stores, "/counts/keys?prefix=key-&limit=7", fields, &counts(0..50))?;
    await_scan(&stores, "/counts/keys?prefix=key-000001", fields, &counts(10..20))?;
    await_scan(&stores, "/counts/keys?from=key-0000008&to=key-0000011&limit=1", fields, &counts(8..11))?;
    // A slow request ends its page early, at the end of a partition.
    eventually("a full page", || {
        let entries = stores.get("/counts/keys?limit=30")?["entries"].as_array().map_or(0, Vec::len);
        assert!(entries <= 30, "it has {entries} entries");
        ensure!(entries == 30, "it has {entries} entries");
        Ok(())
    })?;
    stores.await_value("/counts/keys/a%2Fb%20é", &json!(1))?;
    assert_eq!(stores.await_value("/counts/keys/_w?keyEncoding=base64", &json!(1))?["keyBase64"], "/w==");
    for nth in 0..3 {
        let found = stores.await_value(&format!("/counts/keys/stray-{nth}?partition=any"), &json!(1))?;
        assert_eq!(found["partition"], nth);
        assert_eq!(stores.get(&format!("/counts/keys/stray-{nth}"))?["partition"], nth);
    }
    let missing = stores.expect("/counts/keys/nobody", 404)?;
    assert_eq!(
        (&missing["reason"], &missing["positions"][0]["stale"]),
        (&json!("KeyNotFound"), &json!(false))
    );

    await_scan(&stores, "/accounts/keys?from=-2&to=3", &["/key"], &json!([[-1], [-2], [0], [2]]))?;
    stores.await_value("/accounts/keys/-3", &json!({"id": -3, "big": 9_007_199_254_740_993_i64}))?;
    stores.await_value("/last/keys/key-0000007?topology=audit", &json!("57"))?;

    // A global store waits for what its topic held when the request came.
    for rate in 1..=5 {
        app.send("rates", [Record::new("EUR", (f64::from(rate) / 4.0).to_be_bytes())])?;
        assert_eq!(stores.get("/rates/keys/EUR")?["value"], f64::from(rate) / 4.0);
    }
    app.send("rates", [Record::new("odd", "abc")])?;
    assert_eq!(
        scan(&stores, "/rates/keys?", &["/value", "/valueBase64"])?,
        [json!([1.25, null]), json!([null, "YWJj"])]
    );

    for (path, status, cause) in [
        ("/last/keys/a", 404, "last (with topology=audit)"),
        ("/last/keys/a?topology=none", 404, "no topology \"none\""),
        ("/accounts/keys/abc", 400, "whole number"),
        ("/counts/keys/%FF", 400, "keyEncoding=base64"),
        ("/counts/keys/a/b", 400, "%2F"),
        ("/counts/keys?prefx=a", 400, "unknown parameter \"prefx\""),
        ("/counts/keys?minOffset=1", 400, "needs partition"),
        ("/counts/windows", 400, "no windows"),
    ] {
        let refusal = stores.expect(path, status)?;
        assert!(
            refusal["message"].as_str().is_some_and(|message| message.contains(cause)),
            "{path}: {refusal}"
        );
    }

    let document: Value = sidecar.get("/v1/openapi.json")?.json()?;
    let names = |route: &str| {
        let parameters = &document["paths"][format!("/v1/stores/{{store}}/{route}")]["get"]["parameters"];
        parameters
            .as_array()
            .into_iter()
            .flatten()
            .map(|parameter| parameter["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        names("keys/{key}"),
        ["store", "key", "topology", "stale", "minOffset", "partition", "keyEncoding"]
    );
    assert!(names("windows").contains(&json!("since")) && !names("keys").contains(&json!("since")));
    for name in
        document.to_string().split("#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next())
    {
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not described");
    }
    assert!(
        sidecar.get("/metrics")?.text()?.contains(r#"weir_store_reads_total{code="400",route="windows"} 1"#)
    );
    Ok(())
}

#[test]
fn windows_and_sessions_are_read_by_time_before_and_after_a_restore() -> Result<()> {
    let (app, start) = (App::new(WINDOWS, 2, &["clicks"])?, minutes_ago(10)?);
    let at = |seconds: i64| start + seconds * SECOND;
    let clicks = [("ann", 10), ("ann", 12), ("bob", 50), ("ann", 70), ("ann", 130), ("anna", 135)];
    app.send("clicks", clicks.map(|(user, seconds)| Record::new(user, "").at(at(seconds))))?;

    for _ in 0..2 {
        let mut sidecar = app.start()?;
        let stores = sidecar.stores()?;
        let want = ["minutes null Window", "recent null Window", "visits null Session"];
        assert_eq!(listed(&stores)?, want.map(|store| format!("{store} false string long 2")));
        let check = |path: String, want: &[(&str, i64, i64, i64)]| {
            let row =
                |(key, from, to, count): &(&str, i64, i64, i64)| json!([key, at(*from), at(*to), count]);
            let fields = ["/key", "/window/start", "/window/end", "/value"];
            await_scan(&stores, &path, &fields, &want.iter().map(row).collect())
        };
        let minutes = [("ann", 0, 60, 2), ("ann", 60, 120, 1), ("ann", 120, 180, 1), ("anna", 120, 180, 1)];
        check("/minutes/windows?prefix=an&limit=1".into(), &minutes)?;
        check("/minutes/windows?key=ann".into(), &minutes[..3])?;
        check(
            format!("/minutes/windows?key=ann&since={}&until={}", start + MINUTE, at(120)),
            &minutes[1..3],
        )?;
        check(format!("/minutes/windows?until={}", at(59)), &[minutes[0], ("bob", 0, 60, 1)])?;
        check("/minutes/windows?until=2001-01-01T00:00:00Z".into(), &[])?;
        let visits = [("ann", 10, 12, 2), ("ann", 70, 70, 1), ("ann", 130, 130, 1)];
        check("/visits/windows?key=ann&limit=2".into(), &visits)?;
        check(
            format!("/visits/windows?since={}&until={}", at(11), at(69)),
            &[visits[0], ("bob", 50, 50, 1)],
        )?;
        check(
            format!("/recent/windows?key=ann&since={0}&until={0}", at(8)),
            &[("ann", 5, 10, 1), ("ann", 7, 12, 2)],
        )?;
        assert_eq!(stores.expect("/visits/keys/ann", 400)?["reason"], "WrongStoreKind");
        sidecar.kill()?;
        app.empty_volume()?;
    }
    Ok(())
}

const SPELLED: &str = r#"
    queryable: {open: true}
    pipelines:
      - name: rows
        from: {topic: APP-rows, keyFormat: json, valueFormat: json}
        steps: [table: {store: rows, ttl: 1d}]
      - name: minutes
        from: {topic: APP-clicks, keyFormat: json}
        steps: [count: {store: minutes, window: {tumbling: {size: 1m}, grace: 1h}}]
      - name: sums
        from: {topic: APP-sales, keyFormat: json, valueFormat: json, keys: Repartition}
        steps: [aggregate: {store: sums, initial: "0", add: acc + decimal(value.price)}]
      - name: shared
        from: {topic: APP-shared, keyFormat: json, valueFormat: json}
        steps: [table: {store: shared, global: true}]"#;

#[test]
fn json_keys_are_found_in_any_spelling_and_values_keep_their_digits() -> Result<()> {
    const VALUE: &str = r#"{"price":12345678901234567.10}"#;
    let (app, start) = (App::new(SPELLED, 3, &["rows", "clicks", "sales"])?, minutes_ago(10)?);
    app.kafka.create_topic(&app.topic("shared"), 3, &[("cleanup.policy", "compact")])?;
    let record = |id: usize| Record::new(format!(r#"{{"shop": "a", "id": {id}}}"#), VALUE);
    for topic in ["rows", "sales", "shared"] {
        app.send(topic, (0..120).map(record))?;
    }
    app.send("clicks", (0..240).map(|nth| record(nth % 120).at(start + (nth / 120) as i64 * MINUTE)))?;
    let sidecar = app.start()?;
    let stores = sidecar.stores()?;
    for (store, entries) in [("rows/keys", 120), ("sums/keys", 120), ("minutes/windows", 240)] {
        eventually(store, || {
            let found = stores.scan(&format!("/{store}?"))?.len();
            ensure!(found == entries, "it has {found} entries");
            Ok(())
        })?;
    }

    let typed = |id: usize| format!("%7B%22id%22:{id}.0,%20%22shop%22:%22a%22%7D");
    for id in (0..120).step_by(7) {
        for (store, value) in [("rows", VALUE), ("shared", VALUE), ("sums", "12345678901234567.10")] {
            let path = format!("/{store}/keys/{}", typed(id));
            assert_eq!(stores.get(&path)?["key"]["id"], id);
            let text = sidecar.get(&format!("/v1/stores{path}"))?.text()?;
            assert!(text.contains(&format!(r#""value":{value},"#)), "{text}");
        }
        assert_eq!(stores.scan(&format!("/minutes/windows?key={}&limit=1", typed(id)))?.len(), 2);
    }
    let missing = stores.expect(&format!("/sums/keys/{}", typed(999)), 404)?;
    assert_eq!(missing["positions"].as_array().map(Vec::len), Some(1));
    stores.expect(&format!("/rows/keys/{}", typed(999)), 404).map(drop)
}
