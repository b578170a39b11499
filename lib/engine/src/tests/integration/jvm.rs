use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use weir_plan::{StoreKind, WindowKind, Windows};

use crate::state::values::BufferedResult;
use crate::tests::cases::{AS_IN_JAVA, Case, Move, Windowing};
use crate::tests::{NOW, input, program, show};
use crate::{Produced, Simulation};

/// What each input record made Kafka Streams write.
type Results = Vec<Vec<Produced>>;

fn run_on_java(cases: &[Case]) -> Vec<Results> {
    let default = || std::env::home_dir().unwrap().join(".cache/weir/kafka-4.4.0");
    let jars = std::env::var_os("WEIR_KAFKA_JARS").map_or_else(default, PathBuf::from);
    // Kafka Streams syncs its files at every record.
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let [source, asked, answered, state] =
        ["Reference.java", "cases", "results", "state"].map(|name| dir.path().join(name));
    let case = |case: &Case| json!({"pipelines": case.pipelines, "inputs": case.inputs.iter().map(to_json).collect::<Value>()});
    std::fs::write(&source, include_str!("Reference.java")).unwrap();
    std::fs::write(&asked, cases.iter().map(case).collect::<Value>().to_string()).unwrap();
    let output = Command::new("java")
        .args([
            "-Xmx400m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        ])
        .arg("-cp")
        .args([jars.join("*"), source, asked, answered.clone(), state])
        .output()
        .expect("java must be installed");
    assert!(
        output.status.success(),
        "with the jars in {jars:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let results: Vec<Vec<Vec<Value>>> = serde_json::from_slice(&std::fs::read(answered).unwrap()).unwrap();
    assert_eq!(results.len(), cases.len());
    results
        .iter()
        .map(|case| case.iter().map(|written| written.iter().map(from_json).collect()).collect())
        .collect()
}

fn to_json(record: &Produced) -> Value {
    let hex = |bytes: &Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let headers: Value =
        record.headers.iter().map(|(name, value)| json!([hex(name), value.as_ref().map(hex)])).collect();
    json!([
        record.topic.name,
        record.key.as_ref().map(hex),
        record.value.as_ref().map(hex),
        record.timestamp,
        headers
    ])
}

fn from_json(row: &Value) -> Produced {
    let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
    let bytes = |hex: &Value| Some(hex.as_str()?.as_bytes().chunks(2).map(byte).collect::<Vec<_>>());
    let headers =
        row[4].as_array().unwrap().iter().map(|header| (bytes(&header[0]).unwrap(), bytes(&header[1])));
    let empty = input(row[0].as_str().unwrap(), "", "", row[3].as_i64().unwrap());
    Produced { key: bytes(&row[1]), value: bytes(&row[2]), headers: headers.collect(), ..empty }
}

/// What one side has written, as text: for each topic, the last input's records in order, or for a changelog,
/// all that a restore would now get from it.
#[derive(Default)]
struct Written {
    topics: BTreeMap<String, Vec<String>>,
    changelogs: BTreeMap<(String, String), String>,
}

impl Written {
    fn take(&mut self, records: &[Produced], with_changelogs: bool) {
        let text = |bytes: &Option<Vec<u8>>| {
            bytes.as_ref().map_or("null".into(), |bytes| format!("'{}'", bytes.escape_ascii()))
        };
        self.topics.clear();
        // Kafka Streams drops late records.
        for record in records.iter().filter(|record| record.topic.name != "app-late") {
            let (topic, key, value) = (record.topic.name.clone(), text(&record.key), text(&record.value));
            let headers =
                record.headers.iter().map(|(name, value)| format!("{}:{}", name.escape_ascii(), text(value)));
            let (headers, timestamp) = (headers.collect::<Vec<_>>(), record.timestamp);
            if !topic.ends_with("-changelog") {
                self.topics.entry(topic).or_default().push(format!("{key}={value}@{timestamp} {headers:?}"));
                continue;
            }
            let row = record.value.as_ref().and_then(|bytes| match topic.contains("-final-") {
                // These have their time in the value, and Kafka Streams keeps deleted ones until they close.
                true => {
                    BufferedResult::parse(bytes).unwrap().value.map(|_| format!("{key}={value} {headers:?}"))
                }
                false => Some(format!("{key}={value}@{timestamp}")),
            });
            match row {
                Some(row) => self.changelogs.insert((topic, key), row),
                None => self.changelogs.remove(&(topic, key)),
            };
        }
        for ((topic, _), row) in self.changelogs.iter().filter(|_| with_changelogs) {
            self.topics.entry(topic.clone()).or_default().push(row.clone());
        }
    }
}

/// Compares every record's results from `first` on, and describes the first that differ.
fn difference(
    case: &Case,
    java: &Results,
    mut weir: Simulation,
    first: usize,
    with_changelogs: bool,
) -> Option<String> {
    let (mut ours, mut theirs) = (Written::default(), Written::default());
    case.inputs.iter().zip(java).enumerate().skip(first).find_map(|(position, (record, expected))| {
        ours.take(&weir.feed(record), with_changelogs);
        theirs.take(expected, with_changelogs);
        let (written, expected) = (&ours.topics, &theirs.topics);
        let topic = written
            .keys()
            .chain(expected.keys())
            .find(|topic| written.get(*topic) != expected.get(*topic))?;
        let history: Vec<_> = case.inputs[..=position]
            .iter()
            .map(|record| format!("{}:{}", record.topic.name, show(record)))
            .collect();
        let (weir, java) = (written.get(topic), expected.get(topic));
        Some(format!(
            "{case}\nWeir ran from record {first} of {history:?}\n{topic}\nWeir: {weir:?}\nJava: {java:?}"
        ))
    })
}

/// `adjust` takes the deliberate differences out of Java's results, and tells whether to compare changelogs.
fn assert_same(cases: &[Case], adjust: impl Fn(&Case, &mut Results) -> bool) {
    let (mut differences, mut sunk) = (Vec::new(), 0);
    for (case, mut java) in cases.iter().zip(run_on_java(cases)) {
        let with_changelogs = adjust(case, &mut java);
        sunk += java.iter().flatten().filter(|record| record.topic.name == "out").count();
        differences.extend(difference(case, &java, fresh(case), 0, with_changelogs).or_else(|| {
            let first = is_resumable_exactly(case).then(|| takeover_point(case, &java))?;
            difference(case, &java, taken_over(case, &java, first), first, false)
        }));
    }
    let (count, total) = (differences.len(), cases.len());
    assert!(count == 0, "{count} of {total} cases differ:\n\n{}", differences.join("\n\n"));
    assert!(sunk > 10 * total, "only {sunk} records reached a sink");
}

fn fresh(case: &Case) -> Simulation {
    Simulation::new(program(&case.pipelines.to_string()), NOW).unwrap()
}

/// Weir with nothing but the changelogs that Kafka Streams wrote for the first records.
fn taken_over(case: &Case, java: &Results, records: usize) -> Simulation {
    let mut weir = fresh(case);
    weir.restore(&[&case.inputs[..records], &java[..records].concat()].concat());
    weir
}

/// Halfway, or the nearest point before it at which each time window store's newest write is a row. A null aggregate
/// moves the step's clock and leaves no row to tell of it.
fn takeover_point(case: &Case, java: &Results) -> usize {
    let program = program(&case.pipelines.to_string());
    let is_time_window =
        |kind| matches!(kind, StoreKind::Windowed(Windows { kind: WindowKind::Hopping { .. }, .. }));
    let windowed = || program.plan().stores().filter(|store| is_time_window(store.kind));
    let tells_its_time = |changelog: &str, records: usize| {
        let written = || java[..records].iter().flatten().filter(|record| record.topic.name == changelog);
        let newest_row = written().filter(|record| record.value.is_some()).map(|row| row.timestamp).max();
        newest_row == written().map(|record| record.timestamp).max()
    };
    (20..=30)
        .rfind(|records| windowed().all(|store| tells_its_time(&store.changelog, *records)))
        .unwrap_or_else(|| panic!("{case} has no point for a takeover"))
}

/// A record with a null key or value moves the clock of an outer join, and leaves no trace in a changelog.
fn is_resumable_exactly(case: &Case) -> bool {
    !program(&case.pipelines.to_string())
        .plan()
        .stores()
        .any(|store| matches!(store.kind, StoreKind::Unmatched(_)))
}

fn assert_all_same(cases: &[Case]) {
    assert_same(cases, |_, _| true);
}

#[test]
fn every_step_writes_what_kafka_streams_writes_and_takes_over_its_state() {
    let seeds = |step: Move| if matches!(step, Move::StreamJoin | Move::TableJoin) { 0..24 } else { 0..8 };
    assert_all_same(
        &AS_IN_JAVA
            .iter()
            .flat_map(|step| seeds(*step).map(|seed| Case::new(seed, &[*step], None)))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn random_chains_write_what_kafka_streams_writes_and_take_over_its_state() {
    assert_all_same(&(0..120).map(|seed| Case::chain(seed, AS_IN_JAVA)).collect::<Vec<_>>());
}

#[test]
#[ignore = "soak"]
fn many_random_chains_write_what_kafka_streams_writes() {
    for round in 1..=10 {
        assert_all_same(
            &(0..200).map(|seed| Case::chain(1000 * round + seed, AS_IN_JAVA)).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn sliding_windows_and_final_sessions_differ_from_kafka_streams_only_by_its_repeats() {
    // Beyond the grace period, Kafka Streams loses values from sliding windows.
    let sliding =
        (0..30).map(|seed| Case::new(seed, &[Move::Window(Windowing::Sliding)], Some(seed as i64 % 3 * 10)));
    let sessions = (0..15).map(|seed| Case::new(seed, &[Move::Final(Windowing::Session)], None));
    let cases: Vec<_> = sliding.chain(sessions).collect();
    assert_same(&cases, |case, java| {
        let is_sliding = case.moves == [Move::Window(Windowing::Sliding)];
        let mut emitted = BTreeSet::new();
        for written in java {
            if is_sliding {
                emitted.clear();
            }
            written.retain(|record| record.topic.name != "out" || emitted.insert(record.key.clone()));
        }
        is_sliding
    });
}
