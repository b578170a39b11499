//! Avro with a real Schema Registry, against the bytes of Java's library.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use weir_e2e::Record;
use weir_e2e::java::{SchemaRegistry, avro_bytes};
use weir_e2e::process::Signal;
use weir_e2e::sidecar::Launch;

use super::{App, ready};

/// Avro in a source, a repartition, a store and two sinks. Only the store declares its schema.
const SPEC: &str = r#"
    queryable: {open: true}
    pipelines:
      - name: orders
        from: {topic: APP-orders, valueFormat: avro}
        onError: {action: DeadLetter, topic: APP-dead}
      - name: doubled
        from: {pipelines: [orders]}
        steps: [map: {value: 'value.with({"total": value.total * 2})'}]
        to: {topic: APP-doubled, valueFormat: avro}
      - name: spend
        from: {pipelines: [orders]}
        steps:
          - groupBy: {key: value.to.city}
          - aggregate:
              store: spend
              valueFormat: avro
              valueSchema: 'SPEND'
              initial: '{"orders": 0, "total": 0}'
              add: '{"orders": acc.orders + 1, "total": acc.total + value.total}'
        to: {topic: APP-spend}"#;

fn record_schema(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn order_schema(address: Value, has_note: bool) -> Value {
    let mut fields = vec![json!({"name": "total", "type": "double"}), json!({"name": "to", "type": address})];
    fields.extend(has_note.then(|| json!({"name": "note", "type": ["null", "string"], "default": null})));
    record_schema("Order", fields.into())
}

fn framed(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), datum].concat()
}

fn values(records: Vec<Record>) -> Vec<Vec<u8>> {
    records.into_iter().filter_map(|record| record.value).collect()
}

#[test]
fn avro_matches_java_through_a_schema_change_a_lost_volume_and_a_registry_outage() -> Result<()> {
    let spend = record_schema(
        "Spend",
        json!([{"name": "orders", "type": "int"}, {"name": "total", "type": "double"}]),
    );
    let address = record_schema("Address", json!([{"name": "city", "type": "string"}]));
    let (old, new) = (order_schema(address.clone(), false), order_schema(address.clone(), true));
    let order = |total: f64, note: Value| json!({"total": total, "to": {"city": "Köln"}, "note": note});
    let gift = || json!({"string": "gift"});
    let old_bytes = avro_bytes(&old, &[json!({"total": 1.5, "to": {"city": "Köln"}})])?;
    let new_bytes = avro_bytes(&new, &[order(10.0, gift()), order(3.0, Value::Null), order(20.0, gift())])?;
    let spend_bytes =
        avro_bytes(&spend, &[json!({"orders": 1, "total": 1.5}), json!({"orders": 2, "total": 11.5})])?;

    let app =
        App::new(&SPEC.replace("SPEND", &spend.to_string()), 1, &["orders", "doubled", "spend", "dead"])?;
    let mut registry = SchemaRegistry::start()?;
    registry.register("Address", &address, &[])?;
    let old_id = registry.register(&app.topic("orders-value"), &old, &[])?;
    let new_id = registry.register(&app.topic("orders-value"), &new, &[])?;
    let doubled_id = registry.register(
        &app.topic("doubled-value"),
        &order_schema("Address".into(), true),
        &["Address"],
    )?;

    let connections = app.dir.path().join("connections.json");
    let own = json!({"bootstrapServers": [app.kafka.bootstrap()], "schemaRegistry": {"url": registry.url}});
    fs::write(&connections, json!({"own": own}).to_string())?;
    let launch = Launch::manifest(&app.manifest(), &app.volume()).flag("--connections", &connections);

    let unknown_schema = framed(999_999, &old_bytes[0]);
    app.send(
        "orders",
        [Record::new("1", framed(old_id, &old_bytes[0])), Record::new("2", unknown_schema.clone())],
    )?;
    let mut sidecar = ready(&launch)?;
    app.await_records("spend", 1)?;
    app.await_consumed(&["orders"])?;
    sidecar.kill()?;
    app.empty_volume()?;

    registry.process.signal(Signal::STOP)?;
    app.send("orders", [Record::new("3", framed(new_id, &new_bytes[0]))])?;
    let mut sidecar = launch.start()?;
    sidecar.await_report("the outage to be reported", |report| {
        report.problems().find(|problem| problem.message.contains("Schema Registry")).map(drop)
    })?;
    registry.process.signal(Signal::CONT)?;

    let spend_id = registry.latest_id(&app.topic("spend-changelog-value"))?;
    let spent: Vec<_> = spend_bytes.iter().map(|datum| framed(spend_id, datum)).collect();
    assert_eq!(values(app.await_records("spend", 2)?), spent);
    assert_eq!(values(app.read("spend-changelog")?), spent);
    assert_eq!(
        values(app.await_records("doubled", 2)?),
        [1, 2].map(|nth| framed(doubled_id, &new_bytes[nth]))
    );
    assert_eq!(values(app.read("dead")?), [unknown_schema]);
    sidecar.stores()?.await_value("/spend/keys/Köln", &json!({"orders": 2, "total": 11.5}))?;
    Ok(())
}

/// The orders' topic has no subject of its own, and the shops' keys have two versions.
const EVOLVING: &str = r#"
    pipelines:
      - name: shops
        from: {topic: APP-shops, keyFormat: avro}
        steps: [table: {store: shops, global: true}]
      - name: orders
        from: {topic: APP-orders, valueSchema: 'READER'}
        steps:
          - join:
              table: shops
              lookup: '{"id": value.shop}'
              value: 'avro.branch(left.total < 0.0 ? "Refund" : "Sale", {"shop": right, "total": left.total, "note": left.note})'
        to: {topic: APP-events, valueSchema: 'EVENTS', valueSubjectStrategy: TopicRecordName}"#;

#[test]
fn a_readers_schema_header_ids_record_subjects_and_keys_of_two_versions_work_together() -> Result<()> {
    let field = |name: &str, kind: &str| json!({"name": name, "type": kind});
    let optional = |name: &str| json!({"name": name, "type": "string", "default": "none"});
    let old_key = record_schema("Shop", json!([field("id", "long")]));
    let new_key = record_schema("Shop", json!([optional("region"), field("id", "long")]));
    let old_order = record_schema("Order", json!([field("sum", "int"), field("shop", "int")]));
    let total = json!({"name": "total", "type": "double", "aliases": ["sum"]});
    let new_order = record_schema("Order", json!([field("shop", "long"), total, optional("note")]));
    let [sale, refund] = ["Sale", "Refund"].map(|name| {
        record_schema(
            name,
            json!([field("shop", "string"), field("total", "double"), field("note", "string")]),
        )
    });
    let events = [
        json!({"shop": "north", "total": 5.0, "note": "none"}),
        json!({"shop": "south", "total": -1.5, "note": "torn"}),
    ];
    let event_bytes = avro_bytes(&sale, &events)?;
    let new_bytes = avro_bytes(&new_order, &[json!({"shop": 2, "total": -1.5, "note": "torn"})])?;

    let spec = EVOLVING
        .replace("READER", &new_order.to_string())
        .replace("EVENTS", &json!([sale, refund]).to_string());
    let app = App::new(&spec, 1, &["orders", "events"])?;
    app.kafka.create_topic(&app.topic("shops"), 2, &[("cleanup.policy", "compact")])?;
    let registry = SchemaRegistry::start()?;
    let old_key_id = registry.register(&app.topic("shops-key"), &old_key, &[])?;
    let new_key_id = registry.register(&app.topic("shops-key"), &new_key, &[])?;
    let old_id = registry.register("Order", &old_order, &[])?;
    let new_id = registry.register("Order", &new_order, &[])?;

    let header = |name: &str, id: u32| (name.to_owned(), Some(framed(id, &[])));
    let south = Record {
        headers: vec![header("__key_schema_id", new_key_id)],
        ..Record::new(*b"\x08none\x04", "south")
    };
    app.send("shops", [Record::new(framed(old_key_id, &[2]), "north"), south])?;
    let trace = ("trace".to_owned(), Some(b"t".to_vec()));
    let old = Record {
        headers: vec![header("__value_schema_id", old_id), trace.clone()],
        ..Record::new("1", [10, 2])
    };
    app.send("orders", [old, Record::new("2", framed(new_id, &new_bytes[0]))])?;

    let connections = app.dir.path().join("connections.json");
    let own = json!({"bootstrapServers": [app.kafka.bootstrap()], "schemaRegistry": {"url": registry.url}});
    fs::write(&connections, json!({"own": own}).to_string())?;
    let _sidecar =
        ready(&Launch::manifest(&app.manifest(), &app.volume()).flag("--connections", &connections))?;

    let written = app.await_records("events", 2)?;
    let (sale_id, refund_id) =
        (registry.latest_id(&app.topic("events-Sale"))?, registry.latest_id(&app.topic("events-Refund"))?);
    assert_ne!(sale_id, refund_id);
    assert_eq!(written[0].headers, [trace]);
    assert_eq!(values(written), [framed(sale_id, &event_bytes[0]), framed(refund_id, &event_bytes[1])]);
    assert!(registry.latest_id(&app.topic("events-value")).is_err());
    Ok(())
}
