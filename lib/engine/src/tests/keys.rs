//! Equal keys meet, or the task halts and names the remedy.

use std::sync::Arc;

use rstest::rstest;
use weir_format::{MemoryRegistry, SchemaRegistry};

use super::{APP, NOW, input, program, program_in, shown, spec};
use crate::{Cluster, Environment, Produced, Program, Simulation, TaskError};

const SPELLINGS: [fn(usize) -> String; 3] = [
    |id| format!(r#"{{"id":{id},"db":"é"}}"#),
    |id| format!(r#"{{"id": {id}, "db": "\u00e9"}}"#),
    |id| format!(r#"{{"db":"é","id":{id}.0}}"#),
];

type Place = fn(&[u8], u32) -> u32;
const JAVA: Place = |key, count| crate::likely_partitions(key, count)[0];
const LIBRDKAFKA: Place = |key, count| crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(key) % count;
const OWN: Place = |key, count| key.iter().map(|byte| u32::from(*byte)).sum::<u32>() % count;

fn join(from_rows: &str, from_in: &str) -> String {
    format!(
        "[{{name: rows, from: {{topic: rows, {from_rows}}}, steps: [table: {{store: rows}}]}},
          {{name: main, from: {{topic: in, {from_in}}}, steps: [join: {{table: rows, value: right}}], to: {{topic: out}}}}]"
    )
}

fn count(from: &str) -> String {
    format!("[{{name: main, from: {{topic: in, {from}}}, steps: [count: {{store: s}}], to: {{topic: out}}}}]")
}

impl Cluster {
    fn of(program: Arc<Program>) -> Self {
        let mut cluster = Self::new(program, 6, 1, NOW).unwrap();
        cluster.kills = Some(50);
        cluster
    }

    /// Runs 300 keys, and gives what the sinks get.
    fn batch(
        &mut self,
        topic: &str,
        key: impl Fn(usize) -> String,
        place: Place,
    ) -> Result<Vec<String>, TaskError> {
        for key in (0..300).map(key) {
            self.append_to(place(key.as_bytes(), 6), input(topic, &key, "v", 1));
        }
        self.finish().map(|()| shown(&self.take_written()))
    }
}

fn text(id: usize) -> String {
    format!("customer-{id}")
}

#[track_caller]
fn assert_halts(result: Result<Vec<String>, TaskError>, words: &[&str]) {
    let Err(TaskError::KeysApart(cause)) = result else {
        panic!("it went on: {:.200}", format!("{result:?}"))
    };
    assert!(words.iter().all(|word| cause.contains(word)), "{cause}");
    assert!(!cause.contains("customer-"), "{cause}");
}

#[rstest]
#[case(LIBRDKAFKA, JAVA, &["rows were partitioned by CRC32", "`keys: Repartition` to the `from` of the pipeline rows,"])]
#[case(JAVA, LIBRDKAFKA, &["in by CRC32", "the pipeline main,"])]
#[case(JAVA, OWN, &["in in another way", "the pipeline main,"])]
fn inputs_with_different_partitioners_halt_and_the_line_that_it_names_joins_them(
    #[case] rows: Place,
    #[case] stream: Place,
    #[case] words: &[&str],
) {
    let run = |pipelines: &str| {
        let mut cluster = Cluster::of(program(pipelines));
        cluster.batch("rows", text, rows).and_then(|_| cluster.batch("in", text, stream))
    };
    assert_halts(run(&join("", "")), words);
    let line = "keys: Repartition";
    let mended = if words[1].contains("rows") { join(line, "") } else { join("", line) };
    assert_eq!(run(&mended).unwrap().len(), 300);
}

#[rstest]
#[case(JAVA, "")]
#[case(LIBRDKAFKA, "")]
#[case(OWN, "")]
#[case(OWN, "keys: Trust")]
fn inputs_that_agree_on_a_partitioner_join(#[case] place: Place, #[case] from: &str) {
    let mut cluster = Cluster::of(program(&join(from, "")));
    cluster.kills = None;
    cluster.batch("rows", text, place).unwrap();
    assert_eq!(cluster.batch("in", text, place).unwrap().len(), 300);
}

#[test]
fn a_stream_that_weir_partitions_does_not_miss_a_table_of_librdkafkas() {
    let mut cluster =
        Cluster::of(program(&join("", "").replace("steps: [join", "steps: [map: {key: 'key + \"\"'}, join")));
    let result = cluster.batch("rows", text, LIBRDKAFKA).and_then(|_| cluster.batch("in", text, JAVA));
    assert_halts(result, &["CRC32", "the pipeline rows,"]);
}

#[test]
fn an_input_that_an_edit_joins_to_a_group_is_checked_too() {
    let totals = "{name: rows, from: {topic: rows, valueFormat: json}, steps: [groupBy: {key: value}, count: {store: s}]}";
    let joining = "{name: main, from: {topic: in}, steps: [join: {table: s, value: right}]}";
    let running = weir_plan::compile(&spec(&format!("[{totals}]")), APP, None).unwrap();
    let edited = weir_plan::compile(&spec(&format!("[{totals}, {joining}]")), APP, Some(&running)).unwrap();
    let mut cluster = Cluster::of(Arc::new(Program::new(&edited, Environment::default()).unwrap()));
    assert_halts(cluster.batch("in", text, LIBRDKAFKA), &["the pipeline main,"]);
}

#[test]
fn two_producers_of_one_topic_do_not_split_a_count() {
    let mut cluster = Cluster::of(program(&count("")));
    cluster.batch("in", text, JAVA).unwrap();
    assert_halts(cluster.batch("in", text, LIBRDKAFKA), &["some keys of in", "the pipeline main,"]);

    let mut cluster = Cluster::of(program(&count("")));
    let by_turns: Place = |key, count| [JAVA, LIBRDKAFKA][usize::from(key[key.len() - 1]) % 2](key, count);
    assert_halts(
        cluster
            .batch("in", |id| format!("k{id}"), by_turns)
            .and_then(|_| cluster.batch("in", text, by_turns)),
        &["CRC32"],
    );
}

#[test]
fn a_task_that_starts_learns_the_partitioner_from_its_store() {
    let mut cluster = Cluster::of(program(&join("", "")));
    cluster.batch("rows", text, LIBRDKAFKA).unwrap();
    cluster.kills = Some(1);
    assert_halts(cluster.batch("in", text, JAVA), &["CRC32"]);
}

#[rstest]
fn spellings_in_several_partitions_halt_until_they_are_repartitioned(#[values(1, 2)] other: usize) {
    let run = |from: &str| {
        let mut cluster = Cluster::of(program(&join(from, from)));
        cluster.batch("rows", SPELLINGS[0], JAVA).and_then(|_| cluster.batch("in", SPELLINGS[other], JAVA))
    };
    assert_halts(run("keyFormat: json"), &["spelled in several ways", "the pipelines"]);
    let joined = run("keyFormat: json, keys: Repartition").unwrap();
    assert_eq!(joined.len(), 300);
    assert!(joined.contains(&format!("{}=v@1", SPELLINGS[other](7))), "a record keeps its own key");
}

#[rstest]
#[case::text("value")]
#[case::json("\"{'of': value}\"")]
fn a_group_has_all_its_records_however_they_are_spelled(#[case] key: &str) {
    let pipelines =
        count("valueFormat: json").replace("steps: [", &format!("steps: [groupBy: {{key: {key}}}, "));
    let mut cluster = Cluster::of(program(&pipelines));
    for (id, spelling) in (0..40).flat_map(|id| (0..3).map(move |turn| (id, SPELLINGS[(id + turn) % 3]))) {
        cluster.append_to(id as u32 % 6, input("in", "null", &spelling(id), 1));
    }
    cluster.finish().unwrap();
    assert_eq!(shown(&cluster.take_written()).iter().filter(|count| count.ends_with("=3@1")).count(), 40);
}

#[rstest]
#[case::by_key("{store: d, within: 1h}")]
#[case::by_value("{store: d, within: 1h, by: value}")]
#[case::by_both("{store: d, within: 1h, by: value, perKey: true}")]
fn a_repeat_in_another_spelling_is_a_repeat(#[case] dedupe: &str) {
    let mut app = Simulation::of(
        &count("keyFormat: json, valueFormat: json")
            .replace("count: {store: s}", &format!("dedupe: {dedupe}")),
    );
    assert_eq!(SPELLINGS.map(|spelling| app.send("in", &spelling(1), &spelling(2), 1).len()), [1, 0, 0]);
}

#[rstest]
fn in_one_partition_a_store_keeps_its_first_spelling_across_a_restore(#[values(0, 1, 2)] first: usize) {
    let mut app = Simulation::of(&count("keyFormat: json"));
    let mut log = app.feed(&input("in", &SPELLINGS[first](1), "v", 1));
    for turn in 1..4 {
        app.restore(&log);
        let written = app.feed(&input("in", &SPELLINGS[(first + turn) % 3](1), "v", 1));
        assert_eq!(shown(&written), [format!("{}={}@1", SPELLINGS[first](1), turn + 1)]);
        log.extend(written);
    }
}

#[test]
fn a_store_that_already_has_a_key_twice_halts() {
    let mut trusting = Simulation::of(&count("keyFormat: json, keys: Trust"));
    let log = Vec::from_iter(
        SPELLINGS.iter().flat_map(|spelling| trusting.feed(&input("in", &spelling(1), "v", 1))),
    );
    let mut app = Simulation::of(&count("keyFormat: json"));
    app.restore(&log);
    assert_halts(
        app.try_feed(&input("in", &SPELLINGS[0](1), "v", 1)).map(|own| shown(&own)),
        &["state: Clear"],
    );
}

#[test]
fn a_global_table_is_found_replaced_and_deleted_in_any_spelling() {
    let mut app = Simulation::of(
        "[{name: rows, from: {topic: rows, keyFormat: json}, steps: [table: {store: rows, global: true}]},
          {name: main, from: {topic: in}, to: {topic: out},
           steps: [join: {table: rows, lookup: \"{'db': 'é', 'id': int(value)}\", value: right}]}]",
    );
    for (spelling, row, found) in [(0, "a", vec!["k=a@1"]), (1, "b", vec!["k=b@1"]), (2, "null", vec![])] {
        app.send("rows", &SPELLINGS[spelling](7), row, 1);
        assert_eq!(app.send("in", "k", "7", 1), found);
    }
}

#[test]
fn avro_keys_meet_across_versions_of_their_schema() {
    let key = |more: &str| {
        format!(r#"{{"type": "record", "name": "K", "fields": [{more}{{"name": "id", "type": "long"}}]}}"#)
    };
    let registry = Arc::new(MemoryRegistry::default());
    registry.register("rows-key", &key("")).unwrap();
    registry.register("in-key", &key(r#"{"name": "zone", "type": "int", "default": 0}, "#)).unwrap();
    let environment = || Environment { registry: Some(registry.clone()), ..Environment::default() };
    let record =
        |topic, key: &[u8]| Produced { key: Some([&[0; 4], key].concat()), ..input(topic, "", "v", 1) };
    let run = |from: &str, partitions| {
        let mut cluster =
            Cluster::new(program_in(&join(from, from), environment()), partitions, 1, NOW).unwrap();
        let rows = (0..60).map(|id| record("rows", &[1, id * 2]));
        let lookups = (0..60).flat_map(|id| [0, 2].map(|zone| record("in", &[2, zone, id * 2])));
        for batch in [Vec::from_iter(rows), Vec::from_iter(lookups)] {
            batch
                .into_iter()
                .for_each(|own| cluster.append_to(JAVA(own.key.as_ref().unwrap(), partitions), own));
            cluster.finish()?;
        }
        Ok(shown(&cluster.take_written()))
    };
    assert_eq!(run("keyFormat: avro", 1).unwrap().len(), 60);
    assert_halts(run("keyFormat: avro", 4), &["several schemas"]);
    assert_eq!(run("keyFormat: avro, keys: Repartition", 4).unwrap().len(), 60);
}

#[test]
fn a_takeover_partitions_keys_by_their_bytes_and_an_edit_never_moves_them() {
    let pipelines =
        count("valueFormat: json").replace("steps: [", "steps: [groupBy: {key: \"{'z': value, 'a': 1}\"}, ");
    let mut adopting = spec(&pipelines);
    adopting.internal_topics.adopt = true;
    let renamed = spec(&pipelines.replace("1}\"}", "1}\", repartition: {name: other}}"));
    for (first, by_value) in [(adopting, false), (spec(&pipelines), true)] {
        let first = weir_plan::compile(&first, APP, None).unwrap();
        let next = weir_plan::compile(&renamed, APP, Some(&first)).unwrap();
        for plan in [first, next] {
            assert_eq!(Vec::from_iter(plan.channels().map(|channel| channel.by_value)), [by_value]);
            assert_eq!(plan.features().contains("values"), by_value);
        }
    }
}
