//! Steps and formats that the comparison with Kafka Streams does not reach.

use rstest::rstest;

use super::{Rig, chain, header, input, program, shown};
use crate::{Partition, Simulation};

fn json_chain(steps: &str) -> Simulation {
    Simulation::of(&chain(steps).replace("{topic: in}", "{topic: in, valueFormat: json}"))
}

#[test]
fn unchanged_bytes_stay_as_they_are() {
    let value = r#"{ "b": 1.50,  "a": [1e3] }"#;
    let mut app = json_chain("{filter: value.b > 1}, {map: {key: key, value: value}}, {table: {store: t}}");
    assert_eq!(app.send("in", "k", value, 1), [format!("k={value}@1")]);
}

#[test]
fn many_branches_give_what_each_gives_alone_and_in_their_order() {
    let branch = |nth: usize| {
        let step = match nth % 4 {
            0 => format!("filter: value.n == {}", nth % 3),
            1 => format!("filter: value.n > {} && value.n < 3", nth % 3),
            2 => format!("filter: key == '{}'", nth % 3),
            _ => "map: {key: key}".to_owned(),
        };
        format!(
            "- {{name: b{nth:02}, from: {{pipelines: [all]}}, steps: [{{{step}}}, map: {{value: '{nth}'}}], \
             to: {{topic: out}}, onError: {{action: DeadLetter, topic: dead}}}}\n"
        )
    };
    let app = |branches: String| {
        Simulation::of(&format!("- {{name: all, from: {{topic: in, valueFormat: json}}}}\n{branches}"))
    };
    let (mut together, mut alone) = (app((0..12).map(branch).collect()), [0; 12].map(|_| None));
    for (key, value) in
        [("0", r#"{"n":0}"#), ("1", r#"{"n":2}"#), ("2", r#"{"n":"x"}"#), ("null", "{}"), ("2", "null")]
    {
        let each = alone.iter_mut().enumerate();
        let expected: Vec<_> = each
            .flat_map(|(nth, one)| one.get_or_insert_with(|| app(branch(nth))).send("in", key, value, 1))
            .collect();
        assert!(expected.len() > 3);
        assert_eq!(together.send("in", key, value, 1), expected);
    }
}

#[test]
fn branches_that_read_different_fields_share_one_parse() {
    let mut app = Simulation::of(
        "
- {name: all, from: {topic: in, valueFormat: json}}
- {name: a, from: {pipelines: [all]}, steps: [{map: {value: value.a}}], to: {topic: a}}
- {name: b, from: {topic: in, valueFormat: json}, steps: [{filter: value.b > 1}, {map: {key: value.c}}], to: {topic: b}}
- {name: both, from: {pipelines: [a, b]}, steps: [{map: {value: '[value]'}}], to: {topic: both}}",
    );
    let written = app.send("in", "k", r#"{"a":"x","b":2,"c":"z","d":0}"#, 1);
    assert_eq!(
        written,
        [
            "k=x@1",
            r#"k=["x"]@1"#,
            r#"z={"a":"x","b":2,"c":"z","d":0}@1"#,
            r#"z=[{"a":"x","b":2,"c":"z","d":0}]@1"#
        ]
    );
}

#[rstest]
#[case::a_count_is_a_long("{count: {store: s}}, {map: {value: value * 2}}", &2_i64.to_be_bytes())]
#[case::a_map_is_json(r#"{map: {value: '{"n": value.n}'}}"#, br#"{"n":7}"#)]
#[case::text_of_unknown_type_is_a_string("{map: {value: value.s}}", b"x")]
#[case::a_number_of_unknown_type_is_json("{map: {value: value.n}}", b"7")]
#[case::a_sum_of_doubles_is_a_double("{aggregate: {store: s, initial: 0, add: acc + 0.5}}", &0.5_f64.to_be_bytes())]
#[case::a_result_goes_on_as_it_was_stored(
    "{aggregate: {store: s, initial: 0, add: acc + value.n, valueFormat: double}}, {map: {value: value / 2}}",
    &3.5_f64.to_be_bytes()
)]
fn a_format_follows_the_data(#[case] steps: &str, #[case] bytes: &[u8]) {
    let written = json_chain(steps).feed(&input("in", "k", r#"{"n":7,"s":"x"}"#, 1));
    assert_eq!(written.iter().find(|record| !record.internal).unwrap().value.as_deref(), Some(bytes));
}

#[test]
fn headers_are_read_and_set() {
    let mut app =
        Simulation::of(&chain(r#"{map: {headers: 'headers.with({"n": 1})', value: headers.trace}}"#));
    let mut record = input("in", "k", "v", 1);
    record.headers.push((b"trace".to_vec(), Some(b"t1".to_vec())));
    let written = app.feed(&record);
    assert_eq!(shown(&written), ["k=t1@1"]);
    assert_eq!((header(&written[0], "trace"), header(&written[0], "n")), ("t1", "1"));
}

#[test]
fn a_timestamp_comes_from_the_value_except_in_a_tombstone() {
    let mut app =
        Simulation::of(&chain("").replace("{topic: in}", "{topic: in, valueFormat: json, timestamp: value}"));
    assert_eq!(app.send("in", "k", "42", -1), ["k=42@42"]);
    assert_eq!(app.send("in", "k", r#""1970-01-01T00:00:01Z""#, 5), [r#"k="1970-01-01T00:00:01Z"@1000"#]);
    assert_eq!(app.send("in", "k", "null", 5), ["k=null@5"]);
}

#[test]
fn every_window_of_a_key_goes_to_the_partition_of_that_key() {
    let mut rig =
        Rig::new(program(&chain("{count: {store: s, window: {hopping: {size: 10ms, advance: 5ms}}}}")));
    rig.offer(0, &input("in", "foobar", "v", 7)).unwrap();
    let partitions: Vec<_> = rig.task.seal().outputs.iter().map(|output| output.partition).collect();
    let hashed = Partition::of(Some(b"foobar"));
    assert_eq!(partitions, [hashed, hashed, Partition::Exact(0), Partition::Exact(0)]);
    assert!(matches!(hashed, Partition::Hashed(hash) if hash % 12 == 6));
}

#[test]
fn dedupe_drops_a_repeat_within_the_time_whatever_its_key() {
    let mut app = json_chain("{dedupe: {store: d, by: value.id, within: 10ms}}, {map: {value: value.id}}");
    let mut send = |key, id: &str, time| app.send("in", key, &format!(r#"{{"id": {id}}}"#), time);
    assert_eq!(send("a", "1", 100), ["a=1@100"]);
    assert_eq!(send("null", "2", 101), ["null=2@101"]);
    assert!(send("b", "1", 110).is_empty() && send("a", "1", 90).is_empty());
    assert_eq!(send("a", "1", 89), ["a=1@89"]);
    assert!(send("a", "1", 105).is_empty());
    assert_eq!(send("a", "1", 111), ["a=1@111"]);
    assert_eq!([send("a", "null", 111), send("a", "null", 111)].concat().len(), 2);
}

#[test]
fn dedupe_sends_repeats_to_one_partition() {
    let mut rig = Rig::new(program(&chain("{dedupe: {store: d, by: value, within: 10ms}}")));
    for (offset, (key, value)) in [("a", "x"), ("b", "x"), ("a", "y")].into_iter().enumerate() {
        rig.offer(offset as i64, &input("in", key, value, 1)).unwrap();
    }
    let partitions: Vec<_> = rig.task.seal().outputs.iter().map(|output| output.partition).collect();
    assert!(partitions[0] == partitions[1] && partitions[1] != partitions[2], "{partitions:?}");
}

#[test]
fn dedupe_per_key_compares_within_a_key_only() {
    let mut app = Simulation::of(&chain("{dedupe: {store: d, by: value, perKey: true, within: 10ms}}"));
    let written =
        [("a", "x"), ("b", "x"), ("a", "x"), ("a", "y")].map(|(key, value)| app.send("in", key, value, 1));
    assert_eq!(written.concat(), ["a=x@1", "b=x@1", "a=y@1"]);
}

#[test]
fn a_row_expires_from_the_store_the_changelog_and_the_sink() {
    let mut app = Simulation::of(&chain("{count: {store: s, ttl: 10ms}}"));
    app.send("in", "a", "v", 0);
    app.send("in", "b", "v", 1);
    assert_eq!(app.send("in", "a", "v", 9), ["a=2@9"]);
    let written = app.feed(&input("in", "c", "v", 11));
    assert_eq!(shown(&written), ["c=1@11", "b=null@11"]);
    assert!(
        written
            .iter()
            .any(|record| record.internal && record.key.as_deref() == Some(b"b") && record.value.is_none())
    );
    assert_eq!(app.send("in", "a", "v", 50), ["a=null@50", "a=1@50", "c=null@50"]);
    assert_eq!(app.stores["s"].entries().len(), 2, "one row and its place in the queue");
}

#[test]
fn an_expired_row_leaves_its_group() {
    let mut app = Simulation::of(&chain(
        "{table: {store: t, ttl: 10ms}}, {groupBy: {key: value}}, {count: {store: c}}",
    ));
    app.send("in", "a", "x", 0);
    assert_eq!(app.send("in", "b", "y", 10), ["y=1@10", "x=0@10"]);
}

#[test]
fn a_new_key_has_no_old_row_to_subtract() {
    let mut app =
        Simulation::of(&chain(r#"{count: {store: s}}, {groupBy: {key: '"all"'}}, {count: {store: keys}}"#));
    assert_eq!(
        ["a", "b", "a"].map(|key| app.send("in", key, "v", 1)).concat(),
        ["all=1@1", "all=2@1", "all=2@1"]
    );
}

#[test]
fn a_table_that_is_restored_from_its_topic_writes_no_changelog() {
    let mut app = Simulation::of(
        "
- {name: t, from: {topic: rows}, steps: [{table: {store: t, sourceAsChangelog: true}}]}
- {name: j, from: {topic: in}, steps: [{join: {table: t, value: right}}], to: {topic: out}}",
    );
    let row = input("rows", "k", "row", 1);
    assert_eq!(app.feed(&row), []);
    app.restore(&[row]);
    assert_eq!(app.send("in", "k", "v", 2), ["k=row@2"]);
}

#[test]
fn a_rekeyed_stream_takes_the_key_format_of_the_table_that_it_joins() {
    let mut app = Simulation::of(
        "
- {name: t, from: {topic: rows, keyFormat: long}, steps: [{table: {store: t}}]}
- name: j
  from: {topic: in, valueFormat: json}
  steps: [{map: {key: value.id}}, {join: {table: t, value: right}}]
  to: {topic: out}",
    );
    app.feed(&crate::Produced { key: Some(7_i64.to_be_bytes().into()), ..input("rows", "", "row", 1) });
    assert_eq!(app.send("in", "k", r#"{"id": 7}"#, 2), ["7=row@2"]);
}

#[test]
fn a_sink_on_another_cluster_is_its_own_destination() {
    let mut app = Simulation::of("[{name: copy, from: {topic: in}, to: {topic: in, connection: legacy}}]");
    let written = app.feed(&input("in", "k", "v", 1));
    assert_eq!(
        written.iter().map(|record| record.topic.connection.as_deref()).collect::<Vec<_>>(),
        [Some("legacy")]
    );
}
