//! What no expression computes comes out as it went in, and decimals stay exact, on every way through an app.

use std::sync::Arc;

use rstest::rstest;
use weir_format::{MemoryRegistry, SchemaRegistry};

use super::{NOW, input, program_in, shown};
use crate::{Environment, Produced, Simulation};

fn app(steps: &str) -> String {
    format!(
        "[{{name: other, from: {{topic: other, valueFormat: json}}}},
          {{name: rows, from: {{topic: rows, valueFormat: json}}, steps: [table: {{store: rows}}]}},
          {{name: main, from: {{topic: in, valueFormat: json}}, steps: [{steps}], to: {{topic: out}},
            onError: {{action: DeadLetter, topic: dead}}}}]"
    )
}

const ODD: &str = r#""a":12345678901234567.89,"b":1.10,"c":{ "d" : ["\u00e9", -0, 1e999] }"#;

#[rstest]
#[case::an_edit("map: {value: \"value.with({'n': 1})\"}")]
#[case::a_repartition("groupBy: {key: key, value: \"value.with({'n': 1})\", repartition: {name: r}}")]
#[case::a_table(
    "map: {value: \"value.with({'n': 0})\"}}, {table: {store: t}}, {map: {value: \"value.with({'n': 1})\"}"
)]
#[case::an_aggregate("aggregate: {store: s, initial: '{}', add: \"acc.with(value).with({'n': 1})\"}")]
#[case::a_table_join("join: {table: rows, value: \"right.with({'n': 1})\"}")]
#[case::a_stream_join(
    "join: {stream: other, store: j, within: {before: 1s, after: 1s, grace: 0s}, value: \"right.with({'n': 1})\"}"
)]
#[case::a_list("flatMap: {items: '[value]', value: \"item.with({'n': 1})\"}")]
fn other_fields_keep_their_bytes_through(#[case] steps: &str) {
    let (mut app, record) = (Simulation::of(&app(&format!("{{{steps}}}"))), format!("{{{ODD}}}"));
    app.send("rows", "k", &record, 1);
    app.send("other", "k", &record, 1);
    assert_eq!(app.send("in", "k", &record, 1), [format!(r#"k={{{ODD},"n":1}}@1"#)]);
}

#[rstest]
#[case::a_store(
    "aggregate: {store: s, initial: \"{'net': 0, 'tax': 0}\", add: \"{'net': acc.net + value.net, 'tax': acc.tax + value.tax}\"}"
)]
#[case::a_repartition("groupBy: {key: key, repartition: {name: r}}")]
#[case::a_table("table: {store: t}")]
fn decimals_are_still_decimals_behind(#[case] step: &str) {
    let exact = "{map: {value: \"{'net': decimal(value.net), 'tax': decimal(value.tax)}\"}}";
    let mut app = Simulation::of(&app(&format!(
        "{exact}, {{{step}}}, {{map: {{value: '[value, value.net + value.tax]'}}}}"
    )));
    let sent = app.send("in", "k", r#"{"net": 1234567890123456.10, "tax": "0.20"}"#, 1);
    assert_eq!(sent, [r#"k=[{"net":1234567890123456.10,"tax":0.20},1234567890123456.30]@1"#]);
}

#[test]
fn a_sum_of_decimals_is_exact_after_a_restore_and_leaves_as_plain_json() {
    let mut app = Simulation::of(&app("{aggregate: {store: s, initial: 0, add: acc + decimal(value)}}"));
    let log = app.feed(&input("in", "k", "0.10", 1));
    app.restore(&log);
    assert_eq!(app.send("in", "k", "0.20", 2), ["k=0.30@2"]);
}

#[test]
fn a_dead_letter_of_a_stored_row_is_plain_json() {
    let mut app = Simulation::of(&app(
        "{aggregate: {store: s, initial: 0, add: acc + decimal(value)}}, {map: {value: value * 1.5}}",
    ));
    let written = app.feed(&input("in", "k", "0.10", 1));
    assert_eq!(
        shown(&Vec::from_iter(written.into_iter().filter(|own| own.topic.name == "dead"))),
        ["k=0.10@1"]
    );
}

#[test]
fn headers_that_an_edit_leaves_alone_keep_their_repeats_order_and_bytes() {
    let mut app = Simulation::of(&app(
        "{map: {headers: \"headers.without('gone').with({'set': value, 'new': b'\\\\xff'})\"}}",
    ));
    let header = |name: &[u8], value: Option<&[u8]>| (name.to_vec(), value.map(<[u8]>::to_vec));
    let kept = [header(b"hop", Some(b"1")), header(b"\xfe", None), header(b"hop", Some(b"\xff"))];
    let others = [header(b"gone", Some(b"x")), header(b"set", Some(b"a")), header(b"set", Some(b"b"))];
    let written =
        app.feed(&Produced { headers: [kept.clone(), others].concat(), ..input("in", "k", "1.10", 1) });
    assert_eq!(
        written[0].headers,
        [&kept[..], &[header(b"set", Some(b"1.10")), header(b"new", Some(b"\xff"))]].concat()
    );
}

#[test]
fn avros_branches_bytes_and_decimals_survive_a_repartition_in_json() {
    const MOVE: &str = r#"{"type": "record", "name": "Move", "fields": [
        {"name": "tries", "type": "int"},
        {"name": "kind", "type": [
            {"type": "record", "name": "In", "fields": [{"name": "cents", "type": "long"}]},
            {"type": "record", "name": "Out", "fields": [{"name": "cents", "type": "long"}]}]},
        {"name": "hash", "type": "bytes"},
        {"name": "fee", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]}"#;
    let registry = Arc::new(MemoryRegistry::default());
    for subject in ["in-value", "out-value"] {
        registry.register(subject, MOVE).unwrap();
    }
    let pipelines =
        "[{name: main, from: {topic: in, valueFormat: avro}, to: {topic: out, valueFormat: avro}, steps: [
        {groupBy: {key: key, value: \"value.with({'tries': 2})\", repartition: {name: r}}},
        {filter: 'value.fee > decimal(\"0.9\")'}]}]";
    let program = program_in(pipelines, Environment { registry: Some(registry), ..Environment::default() });
    let datum = |tries: u8| Some(vec![0, 0, 0, 0, 1, tries * 2, 2, 100, 2, 0xff, 2, 110]);
    let written =
        Simulation::new(program, NOW).unwrap().feed(&Produced { value: datum(1), ..input("in", "k", "", 1) });
    assert_eq!(written.last().unwrap().value, datum(2));
}
