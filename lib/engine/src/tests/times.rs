//! What one record's time can and cannot do to the others, and what becomes of late ones.

use std::sync::Arc;

use rstest::rstest;

use super::{APP, NOW, chain, header, input, program, shown};
use crate::{Cluster, Environment, Produced, Program, Simulation};

const MINUTE: i64 = 60_000;
const MINUTES: &str = "{count: {store: s, window: {tumbling: {size: 1m}, grace: 1m}}}";

fn written_to<'a>(topic: &'a str, written: &'a [Produced]) -> impl Iterator<Item = &'a Produced> {
    written.iter().filter(move |record| record.topic.name == topic)
}

fn is_late(written: &[Produced]) -> bool {
    written_to("app-late", written).count() == 1 && written_to("out", written).count() == 0
}

fn from_payload(from: &str, steps: &str) -> String {
    format!(
        "[{{name: main, from: {{topic: in, valueFormat: json, timestamp: value.at, {from}}}, steps: [{steps}], \
         onError: {{action: DeadLetter, topic: dead}}, to: {{topic: out}}}}]"
    )
}

fn backlog(pipelines: &str, partitions: u32, seed: u64, records: &[Produced]) -> Vec<Produced> {
    let mut cluster = Cluster::new(program(pipelines), partitions, seed, NOW).unwrap();
    for record in records {
        record.with_record(0, |own| cluster.append(&record.topic.name, own)).unwrap();
    }
    cluster.finish().unwrap();
    cluster.take_written()
}

#[rstest]
fn a_record_from_the_future_is_counted_and_makes_no_other_late(
    #[values("", "{groupBy: {key: '\"all\"'}},")] rekey: &str,
    #[values(None, Some(1), Some(4))] partitions: Option<u32>,
    // In a backlog, the wall clock is far ahead of the punctual records too.
    #[values(NOW - MINUTE, NOW - 600 * MINUTE)] start: i64,
) {
    let mut records = vec![input("in", "k", "", NOW + 50 * MINUTE)];
    records.extend((0..100).map(|nth| input("in", "k", "", start + nth * 500)));
    let pipelines = chain(&format!("{rekey} {MINUTES}"));
    let written = partitions.map_or_else(
        || {
            let mut app = Simulation::of(&pipelines);
            records.iter().flat_map(|record| app.feed(record)).collect()
        },
        |partitions| backlog(&pipelines, partitions, 1, &records),
    );
    assert_eq!((written_to("out", &written).count(), written_to("app-late", &written).count()), (101, 0));
}

#[test]
fn a_record_from_the_future_closes_no_window_until_its_time_has_come() {
    let mut app = Simulation::of(&chain(&MINUTES.replace("store: s", "store: s, emit: Final")));
    app.send("in", "k", "", 0);
    assert_eq!(app.send("in", "k", "", NOW + MINUTE), [""; 0]);
    app.restart();
    assert_eq!(shown(&app.set_time(NOW + MINUTE - 1).unwrap()), [""; 0]);
    assert_eq!(shown(&app.set_time(NOW + MINUTE).unwrap()), ["k[0]=1@0"]);
}

#[rstest]
fn a_tombstone_with_no_payload_to_take_a_time_from_moves_no_clock(
    #[values("", "{groupBy: {key: '\"k\"'}},")] rekey: &str,
) {
    let mut app = Simulation::of(&from_payload("", &format!("{rekey} {MINUTES}")));
    app.send("in", "k", r#"{"at": 5}"#, NOW);
    app.send("in", "k", "null", NOW);
    assert_eq!(app.send("in", "k", r#"{"at": 6}"#, NOW), ["k[0]=2@6"]);
}

#[rstest]
#[case("s", "1714564800", 1_714_564_800_000)]
#[case("s", "1714564800.123", 1_714_564_800_123)]
#[case("ms", "1714564800", 1_714_564_800)]
#[case("us", "1714564800123999", 1_714_564_800_123)]
#[case("ns", "1714564800123999999", 1_714_564_800_123)]
#[case("s", "\"2024-05-01T12:00:00Z\"", 1_714_564_800_000)]
fn a_time_is_read_in_its_unit(#[case] unit: &str, #[case] at: &str, #[case] expected: i64) {
    let mut app = Simulation::of(&from_payload(&format!("timestampUnit: {unit}"), ""));
    let written = app.feed(&input("in", "k", &format!(r#"{{"at": {at}}}"#), 0));
    assert_eq!(written_to("out", &written).map(|record| record.timestamp).collect::<Vec<_>>(), [expected]);
}

#[rstest]
#[case("1714564800", "timestampUnit: s,")]
#[case("1714564800.5", "timestampUnit: s,")]
#[case("1714564800123456", "timestampUnit: us,")]
#[case("1714564800123456789", "timestampUnit: ns,")]
fn a_time_that_is_plainly_in_another_unit_is_an_error(#[case] at: &str, #[case] remedy: &str) {
    let written =
        Simulation::of(&from_payload("", "")).feed(&input("in", "k", &format!(r#"{{"at": {at}}}"#), 0));
    let [letter] = &written[..] else { panic!("{written:?}") };
    let cause = header(letter, "weir.error.cause");
    assert!(cause.contains(&format!("value.at is {at}")) && cause.contains(remedy), "{cause}");
}

#[test]
fn a_late_record_is_kept_as_it_came_with_its_cause() {
    let mut app = Simulation::of(&chain(MINUTES));
    app.send("in", "k", "", 2 * MINUTE);
    let written = app.feed(&input("in", "k", "behind", MINUTE - 1));
    assert!(is_late(&written));
    assert_eq!(shown(&written), ["k=behind@59999"]);
    assert!(
        header(&written[0], "weir.error.cause").contains("the record is late, since its windows have closed")
    );
}

#[rstest]
fn a_record_too_late_for_a_join_is_kept_and_not_called_unmatched(
    #[values("Inner", "Left", "Outer")] kind: &str,
    #[values("partnered", "alone")] key: &str,
) {
    let mut app = Simulation::of(&format!(
        "[{{name: right, from: {{topic: right}}}}, {{name: left, from: {{topic: left}}, to: {{topic: out}}, steps: \
         [{{join: {{stream: right, type: {kind}, store: j, value: key, within: {{after: 10ms, grace: 5ms}}}}}}]}}]"
    ));
    app.send("right", "partnered", "", 105);
    app.send("right", "other", "", 1000);
    assert!(is_late(&app.feed(&input("left", key, "", 100))));
    assert!(app.send("left", "other", "", 995) == ["other=other@1000"]);
}

#[test]
fn without_a_grace_a_record_may_be_a_day_behind() {
    let mut app = Simulation::of(&chain("{count: {store: s, window: {tumbling: {size: 1m}}}}"));
    app.send("in", "k", "", 1441 * MINUTE);
    assert_eq!(app.send("in", "k", "", MINUTE), ["k[60000]=1@60000"]);
    assert!(is_late(&app.feed(&input("in", "k", "", MINUTE - 1))));
}

impl Simulation {
    /// Goes on under an edited spec, with the same stores and offsets.
    fn edit(&mut self, pipelines: &str) {
        let spec = serde_saphyr::from_str(&format!("pipelines: {pipelines}")).unwrap();
        let plan = weir_plan::compile(&spec, APP, Some(self.program.plan())).unwrap();
        self.program = Arc::new(Program::new(&plan, Environment::default()).unwrap());
        self.restart();
    }
}

#[rstest]
fn grace_is_edited_in_place_and_a_closed_window_stays_closed(
    #[values("Every", "Final")] emit: &str,
    #[values(
        "tumbling: {size: 10ms}",
        "hopping: {size: 10ms, advance: 10ms}",
        "sliding: {size: 10ms}",
        "session: {gap: 10ms}"
    )]
    kind: &str,
) {
    let with = |grace: i64| {
        chain(&format!("{{count: {{store: s, emit: {emit}, window: {{{kind}, grace: {grace}ms}}}}}}"))
    };
    let mut app = Simulation::of(&with(20));
    let is_late_at = |app: &mut Simulation, time| {
        written_to("app-late", &app.feed(&input("in", "k", "", time))).count() == 1
    };
    assert_eq!([100, 200, 100].map(|time| is_late_at(&mut app, time)), [false, false, true]);

    app.edit(&with(500));
    assert_eq!([100, 190, 600, 190].map(|time| is_late_at(&mut app, time)), [true, false, false, false]);
    app.restart();
    assert_eq!([100, 190].map(|time| is_late_at(&mut app, time)), [true, false]);

    // A lower one closes windows, and to raise it again does not open them.
    app.edit(&with(20));
    assert_eq!([590, 190].map(|time| is_late_at(&mut app, time)), [false, true]);
    app.edit(&with(500));
    assert_eq!([190, 590].map(|time| is_late_at(&mut app, time)), [true, false]);
}

#[rstest]
fn a_ttl_behind_a_repartition_expires_nothing_that_a_slow_writer_still_adds_to(
    #[values(1, 4, 16)] partitions: u32,
) {
    let pipelines = chain("{groupBy: {key: value}}, {count: {store: s, ttl: 50ms}}");
    // Each key lives for 40 ms, and comes from all partitions.
    let records: Vec<_> =
        (0..4000).map(|time| input("in", &time.to_string(), &(time / 40).to_string(), time)).collect();
    for seed in 0..4 {
        let written = shown(&backlog(&pipelines, partitions, seed, &records));
        assert_eq!(written.iter().filter(|result| result.contains("=40@")).count(), 100, "seed {seed}");
    }
}

#[test]
fn a_table_that_is_made_from_the_stream_that_reads_it_stalls_nothing() {
    let pipelines = "[{name: rows, from: {topic: in}, steps: [{groupBy: {key: value}}, {count: {store: t}}]},
        {name: main, from: {topic: in}, steps: [{join: {table: t, type: Left, value: left}}], to: {topic: out}}]";
    let records: Vec<_> =
        (0..2000).map(|time| input("in", &(time % 50).to_string(), &(time % 7).to_string(), time)).collect();
    for seed in 0..4 {
        assert_eq!(backlog(pipelines, 4, seed, &records).len(), 2000, "seed {seed}");
    }
}

const ROLLUP: &str = "{groupBy: {key: '\"all\"'}}, {count: {store: all, emit: Final, window: {tumbling: {size: 1m}, grace: 0s}}}";

#[rstest]
fn a_partition_whose_step_gets_no_more_records_releases_its_results_in_time(
    #[values("goes idle", "is filtered out")] fate: &str,
    #[values(1, 4)] partitions: u32,
) {
    let first = "{count: {store: s, emit: Final, window: {tumbling: {size: 1m}, grace: 0s}}}, {toStream: {}}";
    let pipelines = chain(&format!("{{filter: value == 'kept'}}, {first}, {ROLLUP}"));
    let mut records: Vec<_> = (0..8).map(|key| input("in", &key.to_string(), "kept", key)).collect();
    for time in (1..5).map(|minute| minute * MINUTE) {
        records.extend(
            (1..8).filter(|_| fate != "goes idle").map(|key| input("in", &key.to_string(), "", time)),
        );
        records.push(input("in", "0", "kept", time));
    }
    let expected = ["all[0]=8@7", "all[60000]=1@60000"];
    assert_eq!(shown(&backlog(&pipelines, partitions, 1, &records))[..2], expected);
}

#[rstest]
fn records_that_have_found_their_match_hold_no_window_open(#[values(1, 4)] partitions: u32) {
    let pipelines = format!(
        "[{{name: right, from: {{topic: right}}}}, {{name: left, from: {{topic: left}}, to: {{topic: out}}, steps: \
         [{{join: {{stream: right, type: Left, store: j, value: key, within: {{after: 1h, grace: 0s}}}}}}, {ROLLUP}]}}]"
    );
    let pair = |nth: i64| ["left", "right"].map(|side| input(side, &nth.to_string(), "", nth * 10_000));
    let records: Vec<_> = (0..=60).flat_map(pair).collect();
    assert_eq!(backlog(&pipelines, partitions, 1, &records).len(), 10);
}
