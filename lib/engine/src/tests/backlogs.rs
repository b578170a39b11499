//! A backlog gives what a batch job gives, at any partition count, in any order of tasks, and through kills.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rstest::rstest;
use serde_json::{Value, json};

use super::{NOW, input, program};
use crate::Cluster;

const KEYS: i64 = 20;
const FIRST: i64 = 10_000;
/// From here on come only records that close the windows of the others, a wave for each step.
const CLOSING: i64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    key: i64,
    value: i64,
    time: i64,
}

/// An app, its input, and what a batch job makes of that.
struct Scenario {
    random: Rng,
    grace: i64,
    pipelines: Vec<Value>,
    steps: Vec<Value>,
    topics: BTreeMap<String, Vec<Event>>,
    results: Vec<Event>,
    /// Its records come from closed windows, in order, and so need no grace.
    is_final: bool,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let grace = [0, 0, 7, 60][random.usize(..4)];
        let (pipelines, steps, topics, results) = Default::default();
        let mut scenario = Self { random, grace, pipelines, steps, topics, results, is_final: false };
        let mut sources = vec!["a"];
        sources.extend(scenario.random.bool().then_some("b"));
        for source in &sources {
            let events = scenario.source(source);
            scenario.results.extend(events);
        }
        if scenario.random.u8(..4) == 0 {
            scenario.dedupe();
        }
        for step in 0..scenario.random.usize(1..=3) {
            if scenario.random.u8(..4) == 0 {
                scenario.filter();
            }
            if scenario.random.u8(..3) > 0 {
                scenario.steps.push(rekey(&mut scenario.results));
            }
            match scenario.random.u8(..6) {
                0 => scenario.look_up(&format!("t{step}")),
                1 | 2 => scenario.join(&format!("j{step}")),
                _ => scenario.window(&format!("w{step}")),
            }
        }
        let sink = json!({"topic": "out", "valueFormat": "json"});
        let main =
            json!({"name": "main", "from": {"pipelines": sources}, "steps": scenario.steps, "to": sink});
        scenario.pipelines.push(main);
        scenario
    }

    /// A pipeline that reads a topic, and may repartition it.
    fn source(&mut self, name: &str) -> Vec<Event> {
        let random = &mut self.random;
        let (mut clock, pace) = (FIRST + random.i64(0..300), random.i64(2..20));
        let mut events = Vec::new();
        for _ in 0..random.usize(40..160) {
            clock += random.i64(1..pace);
            let time = clock - if random.bool() { random.i64(0..self.grace.max(1)) } else { 0 };
            // Some keys are rare, so that partitions differ in pace.
            events.push(Event {
                key: random.i64(0..KEYS).min(random.i64(0..KEYS)),
                value: random.i64(1..1000),
                time,
            });
        }
        let waves = (1..=4)
            .flat_map(|wave| (0..KEYS).map(move |key| Event { key, value: key, time: wave * CLOSING }));
        events.extend(waves);
        self.topics.insert(name.to_owned(), events.clone());
        let mut steps = Vec::new();
        if self.random.u8(..3) == 0 {
            steps.push(rekey(&mut events));
            steps[0]["groupBy"]["repartition"] = json!({"name": name});
        }
        self.pipelines
            .push(json!({"name": name, "from": {"topic": name, "valueFormat": "json"}, "steps": steps}));
        events
    }

    fn filter(&mut self) {
        self.steps.push(json!({"filter": format!("timestamp >= {CLOSING} || value % 3 > 0")}));
        self.results.retain(|event| event.time >= CLOSING || event.value % 3 > 0);
    }

    /// Each record comes twice, and its identity recurs much later.
    fn dedupe(&mut self) {
        let within = self.grace + 1;
        let by = format!("[key, value, timestamp % {}]", 20 * within);
        self.steps.push(json!({"dedupe": {"store": "seen", "by": by, "within": format!("{within}ms")}}));
        for events in self.topics.values_mut() {
            *events = events.iter().flat_map(|event| [*event; 2]).collect();
        }
        self.results = BTreeSet::from_iter(self.results.drain(..)).into_iter().collect();
    }

    /// The rows are older than every record, and come through a repartition.
    fn look_up(&mut self, name: &str) {
        let rows = (0..KEYS).filter(|key| key % 5 > 0).map(|key| Event {
            key: key * 7 % KEYS,
            value: key,
            time: key,
        });
        self.topics.insert(name.to_owned(), rows.collect());
        let steps = json!([{"groupBy": {"key": "string(value)"}}, {"table": {"store": name}}]);
        self.pipelines
            .push(json!({"name": name, "from": {"topic": name, "valueFormat": "json"}, "steps": steps}));
        let value = "left + (right == null ? 0 : right)";
        self.steps.push(json!({"join": {"table": name, "type": "Left", "value": value}}));
        self.results.iter_mut().filter(|event| event.key % 5 > 0).for_each(|event| event.value += event.key);
    }

    fn join(&mut self, name: &str) {
        let (others, kind) = (self.source(name), ["Inner", "Left", "Outer"][self.random.usize(..3)]);
        let [before, after] = [(); 2].map(|()| [0, 5, 40][self.random.usize(..3)]);
        let within = json!({"before": ms(before), "after": ms(after), "grace": ms(self.grace)});
        let value = "(left == null ? 0 : left) + (right == null ? 0 : 3 * right)";
        self.steps.push(
            json!({"join": {"stream": name, "store": name, "type": kind, "within": within, "value": value}}),
        );
        let meet = |left: &Event, right: &Event| {
            left.key == right.key && (left.time - before..=left.time + after).contains(&right.time)
        };
        let mut joined = Vec::new();
        for left in &self.results {
            let pair = |right: &Event| Event {
                value: left.value + 3 * right.value,
                time: left.time.max(right.time),
                ..*left
            };
            let pairs: Vec<_> = others.iter().filter(|right| meet(left, right)).map(pair).collect();
            joined.extend((pairs.is_empty() && kind != "Inner").then_some(*left).into_iter().chain(pairs));
        }
        let lonely = others
            .iter()
            .filter(|right| kind == "Outer" && !self.results.iter().any(|left| meet(left, right)));
        joined.extend(lonely.map(|right| Event { value: 3 * right.value, ..*right }));
        (self.results, self.is_final) = (joined, false);
    }

    fn window(&mut self, name: &str) {
        let (size, kind) = ([10, 30, 100][self.random.usize(..3)], self.random.u8(..4));
        let mut window = match kind {
            0 => json!({"tumbling": {"size": ms(size)}}),
            1 => json!({"hopping": {"size": ms(size), "advance": ms(size / 2)}}),
            2 => json!({"sliding": {"size": ms(size)}}),
            _ => json!({"session": {"gap": ms(size)}}),
        };
        // A session closes just as the last record that could join it is due, and so needs a moment more.
        window["grace"] = ms(if self.is_final { 0 } else { self.grace } + i64::from(kind == 3)).into();
        self.steps.push(
            json!({"reduce": {"store": name, "add": "acc + value", "window": window, "emit": "Final"}}),
        );
        self.steps.push(json!({"toStream": {}}));
        self.steps.push(json!({"map": {"key": "key", "value": "int(value) + window.start % 97"}}));

        let mut results = Vec::new();
        for key in 0..KEYS {
            let events = || self.results.iter().filter(|event| event.key == key);
            let times: BTreeSet<_> = events().map(|event| event.time).collect();
            let mut windows = BTreeMap::new();
            for time in times {
                match kind {
                    0 => windows.extend([(time / size * size, time / size * size + size - 1)]),
                    1 => windows.extend(
                        [0, 1]
                            .map(|back| (time / (size / 2) - back) * (size / 2))
                            .map(|start| (start, start + size - 1)),
                    ),
                    2 => windows.extend([time - size, time + 1].map(|start| (start, start + size))),
                    _ => {
                        let open = windows.last_key_value().filter(|(_, end)| time - **end <= size);
                        windows.insert(open.map_or(time, |(start, _)| *start), time);
                    }
                }
            }
            for (start, last) in windows {
                let inside = || events().filter(|event| (start..=last).contains(&event.time));
                let value = inside().map(|event| event.value).sum::<i64>() + start % 97;
                results.extend(inside().map(|event| event.time).max().map(|time| Event { key, value, time }));
            }
        }
        (self.results, self.is_final) = (results, true);
    }

    fn run(&self, partitions: u32, seed: u64) -> Vec<Event> {
        let mut cluster =
            Cluster::new(program(&json!(self.pipelines).to_string()), partitions, seed, NOW).unwrap();
        cluster.kills = Some(40).filter(|_| seed.is_multiple_of(2));
        // For some seeds, all producers pause at one moment, for long enough that every partition goes idle.
        let pause = if seed % 4 < 2 { 0 } else { FIRST + 400 };
        for is_before in [true, false] {
            for (topic, events) in &self.topics {
                let (before, after) =
                    events.split_at(events.iter().take_while(|it| it.time <= pause).count());
                for event in if is_before { before } else { after } {
                    let record = input(topic, &event.key.to_string(), &event.value.to_string(), event.time);
                    record.with_record(0, |record| cluster.append(topic, record)).unwrap();
                }
            }
            if is_before && pause > 0 {
                (0..4).for_each(|_| cluster.wait(30_000).unwrap());
            }
        }
        cluster.finish().unwrap();
        let number =
            |bytes: &Option<Vec<u8>>| str::from_utf8(bytes.as_ref().unwrap()).unwrap().parse().unwrap();
        let written = cluster.take_written();
        let late = written.iter().find(|record| record.topic.name != "out");
        assert_eq!(
            late.map(|record| (super::header(record, "weir.error.cause"), record.timestamp)),
            None,
            "{self}"
        );
        settled(written.iter().map(|it| Event {
            key: number(&it.key),
            value: number(&it.value),
            time: it.timestamp,
        }))
    }
}

impl std::fmt::Display for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        json!(self.pipelines).fmt(f)
    }
}

fn rekey(events: &mut [Event]) -> Value {
    events.iter_mut().filter(|event| event.time < CLOSING).for_each(|event| event.key = event.value % 7);
    json!({"groupBy": {"key": format!("timestamp >= {CLOSING} ? key : string(value % 7)")}})
}

fn ms(length: i64) -> String {
    format!("{length}ms")
}

fn settled(events: impl Iterator<Item = Event>) -> Vec<Event> {
    let mut events: Vec<_> = events.filter(|event| event.time < CLOSING).collect();
    events.sort_unstable();
    events
}

fn assert_as_in_batch(seeds: std::ops::Range<u64>, partitions: u32) {
    let mut compared = 0;
    for seed in seeds.clone() {
        let scenario = Scenario::new(seed);
        let (results, expected) = (scenario.run(partitions, seed), settled(scenario.results.iter().copied()));
        let first_wrong = results.iter().zip(&expected).find(|(result, expected)| result != expected);
        assert_eq!((first_wrong, results.len()), (None, expected.len()), "seed {seed}: {scenario}");
        compared += expected.len();
    }
    assert!(compared > 50 * seeds.count(), "only {compared} results were compared");
}

#[rstest]
fn random_pipelines_give_what_a_batch_job_gives(#[values(1, 4, 16)] partitions: u32) {
    assert_as_in_batch(0..150, partitions);
}

#[rstest]
#[ignore = "soak"]
fn many_random_pipelines_give_what_a_batch_job_gives(#[values(1, 4, 16)] partitions: u32) {
    assert_as_in_batch(150..5_000, partitions);
}
