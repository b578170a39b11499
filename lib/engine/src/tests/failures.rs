//! `onError`, `onLate` and the limits.

use std::sync::Arc;

use rstest::rstest;
use weir_plan::TopicRef;

use super::{NOW, Rig, chain, header, input, program, program_in, shown};
use crate::{Environment, Record, Simulation, TaskError, WriteSet};
use weir_format::{MemoryRegistry, SchemaRegistry};

const DEAD: &str = "{action: DeadLetter, topic: dead}";

fn with(field: &str, pipeline: &str) -> String {
    pipeline.replace("name: main,", &format!("name: main, {field},"))
}

fn cause(error: TaskError) -> String {
    let TaskError::Record { cause, .. } = error else { panic!("{error}") };
    cause.to_string()
}

#[rstest]
#[case::in_another_unit("1714564987")]
#[case::negative("-1714564987")]
#[case::far_ahead("171456498700000")]
fn a_halt_withholds_the_time_that_a_record_holds(#[case] at: &str) {
    let pipeline = "[{name: main, from: {topic: in, valueFormat: json, timestamp: value, maxAhead: 1h}, to: {topic: out}}]";
    let error = Rig::new(program(pipeline)).offer(0, &input("in", "k", at, 1)).unwrap_err();
    assert!(!format!("{error} {error:?}").contains("1714564987"), "{error}");
    assert!(error.withheld().unwrap().contains(at), "{error}");
}

#[test]
fn a_failed_record_leaves_no_effect_and_all_before_it_is_committed() {
    let steps = r#"{flatMap: {items: 'value.split(" ")'}}, {reduce: {store: s, add: acc + value}}, {map: {value: int(value)}}"#;
    let mut rig = Rig::new(program(&chain(steps)));
    rig.offer(4, &input("in", "k", "1", 1)).unwrap();
    let error = rig.offer(5, &input("in", "k", "2 x", 2)).unwrap_err();
    assert!(
        error.to_string().contains("offset 5 of in partition 0 failed in pipeline main, steps[2]: value: "),
        "{error}"
    );
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k=1@1".to_owned()], 5));
    rig = rig.crash();
    rig.offer(5, &input("in", "k", "3", 3)).unwrap();
    assert_eq!(rig.commit(), ["k=13@3"]);
}

#[test]
fn a_dead_letter_is_the_record_itself_with_its_source_and_cause() {
    let pipeline = chain("").replace("{topic: in}", "{topic: in, valueFormat: json}");
    let mut rig = Rig::new(program(&with(&format!("onError: {DEAD}"), &pipeline)));
    let mut record = input("in", "k", "{not json", 9);
    record.headers.push((b"own".to_vec(), Some(b"1".to_vec())));
    rig.offer(500, &record).unwrap();
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k={not json@9".to_owned()], 501));
    let letter = &rig.log[0];
    let said = ["own", "weir.error.topic", "weir.error.partition", "weir.error.offset"]
        .map(|name| header(letter, name));
    assert_eq!((letter.topic.name.as_str(), said), ("dead", ["1", "in", "0", "500"]));
    assert!(header(letter, "weir.error.cause").starts_with("pipeline main, from: value: "));
}

#[test]
fn a_branch_fails_alone_whoever_set_its_policy() {
    let mut app = Simulation::of(
        "
- {name: apart, from: {topic: in}, to: {topic: apart}}
- {name: root, from: {topic: in}, onError: {action: Skip}, steps: [{count: {store: s}}], to: {topic: counts}}
- {name: heir, from: {pipelines: [root]}, steps: [{filter: 'key == \"heir\" ? 1 / 0 == 0 : false'}]}
- {name: own, from: {pipelines: [root]}, onError: {action: Skip}, steps: [{filter: 'key == \"own\" ? 1 / 0 == 0 : false'}]}
- {name: strict, from: {pipelines: [root]}, onError: {action: Stop}, steps: [{filter: 'key == \"strict\" ? 1 / 0 == 0 : false'}]}",
    );
    assert_eq!(app.send("in", "heir", "v", 1), ["heir=v@1", "heir=1@1"]);
    assert_eq!(app.send("in", "own", "v", 1), ["own=v@1", "own=1@1"]);
    assert_eq!(app.stores["s"].entries().len(), 2);
    assert!(cause(app.try_feed(&input("in", "strict", "v", 1)).unwrap_err()).starts_with("pipeline strict"));
}

#[test]
fn a_failure_with_no_branch_on_its_way_undoes_the_record() {
    let mut app = Simulation::of(
        "
- {name: root, from: {topic: in}, onError: {action: Skip}, steps: [{count: {store: s}}, {toStream: {}}]}
- {name: heir, from: {pipelines: [root]}, steps: [{filter: 1 / 0 == 0}]}",
    );
    app.send("in", "k", "v", 1);
    assert!(app.stores["s"].entries().is_empty());
}

#[test]
fn a_policy_reaches_past_a_repartition() {
    let steps = "{groupBy: {key: value}}, {aggregate: {store: s, initial: 0, add: acc + int(value)}}";
    let written =
        Simulation::of(&with(&format!("onError: {DEAD}"), &chain(steps))).feed(&input("in", "k", "x", 1));
    assert_eq!(header(written.last().unwrap(), "weir.error.topic"), "app-s-repartition");
}

#[test]
fn a_window_that_fails_on_closing_takes_nothing_else_with_it() {
    let steps = "{reduce: {store: s, add: value, emit: Final, window: {grace: 0s, tumbling: {size: 10ms}}}}, {map: {value: int(value)}}";
    let mut app = Simulation::of(&with(&format!("onError: {DEAD}"), &chain(steps)));
    app.send("in", "a", "bad", 1);
    app.send("in", "b", "2", 2);
    assert_eq!(app.send("in", "c", "3", 10), ["a=bad@1", "b[0]=2@2"]);
    assert_eq!(app.send("in", "c", "4", 20), ["c[10]=3@10"]);
}

#[test]
fn a_late_record_is_counted_and_can_become_a_dead_letter() {
    let steps = "{count: {store: s, window: {grace: 0s, hopping: {size: 10ms, advance: 5ms}}}}";
    let mut rig = Rig::new(program(&with(&format!("onLate: {DEAD}"), &chain(steps))));
    for (offset, (value, time)) in [("now", 12), ("partly", 7), ("late", 4)].into_iter().enumerate() {
        rig.offer(offset as i64, &input("in", "k", value, time)).unwrap();
    }
    rig.seal();
    let stats = rig.sealed.as_ref().unwrap().stats;
    assert_eq!((stats.processed, stats.late, stats.dead_letters), (3, 1, 1));
    rig.confirm();
    assert_eq!(shown(&rig.log), ["k[5]=1@12", "k[10]=1@12", "k[5]=2@12", "k=late@4"]);
}

#[test]
fn a_record_from_the_future_closes_no_window() {
    let pipeline = chain("{count: {store: s, window: {grace: 0s, tumbling: {size: 1m}}}}")
        .replace("{topic: in}", "{topic: in, maxAhead: 5m}");
    let mut app = Simulation::of(&with(&format!("onError: {DEAD}"), &pipeline));
    assert!(
        header(&app.feed(&input("in", "k", "v", NOW + 300_001))[0], "weir.error.cause").contains("maxAhead")
    );
    app.restart();
    assert_eq!(app.send("in", "k", "v", 1), ["k[0]=1@1"]);
}

#[rstest]
#[case::in_a_sink("out", "{map: {value: value + value}}")]
#[case::in_a_changelog("app-s-changelog", "{aggregate: {store: s, initial: value, add: acc + value}}")]
#[case::in_a_repartition("app-r-repartition", "{groupBy: {key: value, repartition: {name: r}}}")]
fn a_record_that_a_broker_would_refuse_fails_before_it_is_produced(#[case] topic: &str, #[case] steps: &str) {
    let max_record_bytes = [topic, "dead"].map(|topic| (TopicRef::local(topic), 1_000)).into();
    let program = program_in(
        &with(&format!("onError: {DEAD}"), &chain(steps)),
        Environment { max_record_bytes, ..Environment::default() },
    );
    let mut app = Simulation::new(program, NOW).unwrap();
    let written = app.feed(&input("in", "k", &"v".repeat(800), 1));
    assert_eq!(shown(&written), ["null=null@1"], "the dead letter is too large too");
    assert_eq!((written.len(), header(&written[0], "weir.error.truncated")), (1, "true"));
    assert!(header(&written[0], "weir.error.cause").contains(&format!("too large for {topic}")));
}

#[rstest]
fn a_timestamp_that_a_broker_would_refuse_fails_the_record_and_closes_no_window(
    #[values("out", "app-s-changelog")] topic: &str,
) {
    let environment =
        Environment { max_ahead_ms: [(TopicRef::local(topic), 3_600_000)].into(), ..Environment::default() };
    let pipeline = with(
        &format!("onError: {DEAD}"),
        &chain("{count: {store: s, window: {grace: 0s, tumbling: {size: 1m}}}}"),
    );
    let mut app = Simulation::new(program_in(&pipeline, environment), NOW).unwrap();
    let written = app.feed(&input("in", "k", "v", NOW + 3_600_001));
    assert_eq!((written.len(), shown(&written)), (1, vec![format!("k=v@{NOW}")]));
    assert!(header(&written[0], "weir.error.cause").contains(&format!("ahead of the clock for {topic}")));
    assert_eq!(app.send("in", "k", "v", 1), ["k[0]=1@1"]);
}

#[rstest]
#[case::in_a_sink(&["out"], 1)]
#[case::in_a_changelog(&["app-s-changelog"], 1)]
#[case::in_the_dead_letters_too(&["out", "dead"], NOW)]
fn a_timestamp_that_is_too_old_for_a_broker_fails_the_record(#[case] topics: &[&str], #[case] stamped: i64) {
    let max_behind_ms = topics.iter().map(|topic| (TopicRef::local(*topic), 60_000)).collect();
    let pipeline = with(&format!("onError: {DEAD}"), &chain("{count: {store: s}}"));
    let program = program_in(&pipeline, Environment { max_behind_ms, ..Environment::default() });
    let mut app = Simulation::new(program, NOW).unwrap();
    let written = app.feed(&input("in", "k", "v", 1));
    assert_eq!((written.len(), shown(&written)), (1, vec![format!("k=v@{stamped}")]));
    assert!(header(&written[0], "weir.error.cause").contains(&format!("behind the clock for {}", topics[0])));
    assert_eq!(app.send("in", "k", "v", NOW - 50_000), [format!("k=1@{}", NOW - 50_000)]);
}

#[rstest]
fn a_record_waits_for_the_registry_and_is_never_skipped(#[values("Every", "Latest")] emit: &str) {
    let pipeline = with("onError: {action: Skip}", &chain(&format!("{{count: {{store: s, emit: {emit}}}}}")));
    let registry = Arc::new(MemoryRegistry::default());
    let environment = Environment { registry: Some(registry.clone()), ..Environment::default() };
    let mut rig =
        Rig::new(program_in(&pipeline.replace("topic: out", "topic: out, valueFormat: avro"), environment));
    let record = input("in", "k", "v", 1);
    let offered = rig.offer(0, &record);
    assert_eq!((rig.commit().len(), rig.offset(0)), (0, 0));
    assert!(matches!(offered.and(rig.task.tick(NOW)), Err(TaskError::Unavailable(_))));

    registry.register("out-value", r#""long""#).unwrap();
    rig.offer(0, &record).unwrap();
    assert!(rig.task.has_uncommitted());
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k=\0\0\0\0\x01\x02@1".to_owned()], 1));
}

#[rstest]
#[case::in_steps("{filter: false}", "2000000 steps")]
#[case::in_bytes("{map: {value: value}}", "64 MiB")]
fn a_fan_out_without_measure_is_refused(#[case] last: &str, #[case] limit: &str) {
    let wide = format!("{{flatMap: {{items: '{:?}', value: value}}}}", [0; 200]);
    let mut app = Simulation::of(&chain(&format!("{wide}, {wide}, {wide}, {last}")));
    assert!(cause(app.try_feed(&input("in", "k", &"v".repeat(10_000), 1)).unwrap_err()).contains(limit));
}

#[rstest]
fn a_timestamp_out_of_range_fails_the_record(#[values(-1, i64::MIN, i64::MAX)] time: i64) {
    let mut app =
        Simulation::of(&chain("{count: {store: s, window: {session: {gap: 36500d}, grace: 36500d}}}"));
    assert!(cause(app.try_feed(&input("in", "k", "v", time)).unwrap_err()).contains("timestamp"));
}

#[test]
fn no_changelog_record_makes_a_restore_or_the_next_record_panic() {
    let program = program(
        "
- {name: r, from: {topic: in}}
- {name: j, from: {topic: in}, steps: [{join: {stream: r, store: j, type: Outer, value: left, within: {grace: 0s, after: 1s}}}]}
- {name: a, from: {topic: in}, steps: [{count: {store: a, emit: Final, window: {grace: 0s, session: {gap: 1s}}}}]}
- {name: b, from: {topic: in}, steps: [{count: {store: b, emit: Final, window: {grace: 0s, sliding: {size: 1s}}}}]}
- {name: c, from: {topic: in}, steps: [{count: {store: c, window: {grace: 0s, tumbling: {size: 1ms}}}}]}
- {name: d, from: {topic: in}, steps: [{count: {store: d, ttl: 1s}}]}",
    );
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..200 {
        let mut app = Simulation::new(program.clone(), NOW).unwrap();
        for (name, store) in &app.stores {
            let mut bytes = || {
                Vec::from_iter(
                    (0..random.usize(..30)).map(|_| [0, 0, 0, 0, 0, 1, 0x3f, 0xff][random.usize(..8)]),
                )
            };
            let (key, value) = (bytes(), bytes());
            let record = Record {
                timestamp: random.i64(..),
                key: Some(&key),
                value: Some(&value),
                ..Record::default()
            };
            let mut writes = WriteSet::new(true);
            accepted += usize::from(program.store_codec(name).unwrap().restore(&record, &mut writes).is_ok());
            store.apply(&writes, None);
        }
        app.restart();
        drop(app.try_feed(&input("in", "", "v", [0, (1 << 62) - 1][random.usize(..2)])));
    }
    assert!(accepted > 300, "{accepted}");
}
