//! Tests of whole apps, and what they share.

mod backlogs;
mod cases;
mod edits;
mod failures;
mod functions;
mod integration;
mod keys;
mod progress;
mod ranges;
mod restarts;
mod rows;
mod schemas;
mod steps;
mod tasks;
mod times;
mod values;
mod windows;

use std::sync::Arc;

use weir_crds::app::StreamAppSpec;
use weir_crds::pipeline::Format;
use weir_plan::{TopicRef, WindowSuffix};

use crate::{
    Environment, MemoryStore, Position, Produced, Program, Shape, Simulation, Store, Task, TaskError,
    WriteSet,
};

const APP: &str = "app";

/// A wall clock that is ahead of the records of most tests.
const NOW: i64 = 100_000_000;

/// `pipelines` is a YAML list, or a JSON one.
fn spec(pipelines: &str) -> StreamAppSpec {
    let pipelines: serde_json::Value = serde_saphyr::from_str(pipelines).unwrap();
    serde_json::from_value(
        serde_json::json!({"functions": [{"name": "f", "image": "i"}], "pipelines": pipelines}),
    )
    .unwrap()
}

fn program_in(pipelines: &str, environment: Environment) -> Arc<Program> {
    let plan = weir_plan::compile(&spec(pipelines), APP, None)
        .unwrap_or_else(|error| panic!("{error}\n{pipelines}"));
    // A plan reaches the engine through a topic.
    let plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
    Arc::new(Program::new(&plan, environment).unwrap())
}

fn program(pipelines: &str) -> Arc<Program> {
    program_in(pipelines, Environment::default())
}

/// An app of one pipeline, from `in` to `out`.
fn chain(steps: &str) -> String {
    format!("[{{name: main, from: {{topic: in}}, steps: [{steps}], to: {{topic: out}}}}]")
}

/// A record of text, in which `null` is null.
fn input(topic: &str, key: &str, value: &str, timestamp: i64) -> Produced {
    let bytes = |text: &str| (text != "null").then(|| text.as_bytes().to_vec());
    Produced {
        topic: TopicRef::local(topic),
        internal: false,
        timestamp,
        key: bytes(key),
        value: bytes(value),
        headers: Vec::new(),
        shape: Shape { key: Format::String, value: Format::String, window: None },
    }
}

/// `key=value@timestamp`, with a window as `key[start]` or `key[start,end]`.
fn show(record: &Produced) -> String {
    let text = |bytes: Option<&[u8]>, format| match (bytes, format) {
        (None, _) => "null".to_owned(),
        (Some(bytes), Format::Long) => i64::from_be_bytes(bytes.try_into().unwrap()).to_string(),
        (Some(bytes), Format::Double) => format!("{:?}", f64::from_be_bytes(bytes.try_into().unwrap())),
        (Some(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
    };
    let mut key = record.key.as_deref().map(crate::wire::Reader);
    let mut time = || key.as_mut().unwrap().last_long().unwrap();
    let window = match record.shape.window {
        None => String::new(),
        Some(WindowSuffix::Start) => format!("[{}]", time()),
        Some(WindowSuffix::EndAndStart) => format!("[{},{}]", time(), time()),
    };
    let (key, value) =
        (text(key.map(|key| key.0), record.shape.key), text(record.value.as_deref(), record.shape.value));
    format!("{key}{window}={value}@{}", record.timestamp)
}

fn shown(records: &[Produced]) -> Vec<String> {
    records.iter().filter(|record| !record.internal).map(show).collect()
}

fn header<'a>(record: &'a Produced, name: &str) -> &'a str {
    let (_, value) = record.headers.iter().find(|(own, _)| own == name.as_bytes()).unwrap();
    str::from_utf8(value.as_deref().unwrap()).unwrap()
}

impl Simulation {
    fn of(pipelines: &str) -> Self {
        Self::new(program(pipelines), NOW).unwrap()
    }

    fn try_feed(&mut self, record: &Produced) -> Result<Vec<Produced>, TaskError> {
        record.with_record(0, |borrowed| self.pipe(&record.topic.name, borrowed))
    }

    fn feed(&mut self, record: &Produced) -> Vec<Produced> {
        self.try_feed(record).unwrap()
    }

    /// What the sinks get for one record.
    fn send(&mut self, topic: &str, key: &str, value: &str, timestamp: i64) -> Vec<String> {
        shown(&self.feed(&input(topic, key, value, timestamp)))
    }

    /// New tasks, on the same stores and offsets.
    fn restart(&mut self) {
        for (index, subtopology) in self.program.clone().plan().subtopologies.iter().enumerate() {
            self.tasks[index].0 = self.start(subtopology, self.tasks[index].1.clone()).unwrap();
        }
    }

    /// New tasks, on stores that are rebuilt from `log`.
    fn restore(&mut self, log: &[Produced]) {
        for store in self.program.plan().stores() {
            self.stores.insert(store.name.clone(), restored(&self.program, &store.name, log));
        }
        self.restart();
    }
}

fn restored(program: &Program, store: &str, log: &[Produced]) -> Arc<MemoryStore> {
    let changelog = &program.plan().stores().find(|planned| planned.name == store).unwrap().changelog;
    let codec = program.store_codec(store).unwrap();
    let mut writes = WriteSet::new(codec.ordered());
    for record in log.iter().filter(|record| record.topic.name == *changelog) {
        record.with_record(0, |record| codec.restore(record, &mut writes)).unwrap();
    }
    let store = MemoryStore::default();
    store.apply(&writes, None);
    Arc::new(store)
}

/// The first task of a program, with its commits in the test's hands.
struct Rig {
    program: Arc<Program>,
    task: Task,
    stores: Vec<Arc<MemoryStore>>,
    positions: Vec<Option<Position>>,
    sealed: Option<crate::Batch>,
    /// All that has been committed.
    log: Vec<Produced>,
}

impl Rig {
    fn new(program: Arc<Program>) -> Self {
        let inputs = program.plan().subtopologies[0].sources.len();
        Self::resume(program, vec![Some(Position::default()); inputs], Vec::new())
    }

    fn resume(program: Arc<Program>, positions: Vec<Option<Position>>, log: Vec<Produced>) -> Self {
        let subtopology = &program.plan().subtopologies[0];
        let stores: Vec<_> =
            subtopology.stores.iter().map(|store| restored(&program, &store.name, &log)).collect();
        let shared = stores.iter().map(|store| store.clone() as Arc<dyn Store>).collect();
        let task = Task::new(
            program.clone(),
            subtopology.id.task(0),
            shared,
            Vec::new(),
            positions.clone(),
            &|_| 1,
            NOW,
        )
        .unwrap();
        Self { program, task, stores, positions, sealed: None, log }
    }

    /// Loses all that is not committed, and the stores too.
    fn crash(self) -> Self {
        Self::resume(self.program, self.positions, self.log)
    }

    fn input_of(&self, topic: &str) -> usize {
        self.program.plan().subtopologies[0].sources.iter().position(|source| source.topic == topic).unwrap()
    }

    fn offer(&mut self, offset: i64, record: &Produced) -> Result<(), TaskError> {
        let input = self.input_of(&record.topic.name);
        record.with_record(offset, |record| self.task.offer(input, record, NOW))
    }

    fn offset(&self, input: usize) -> i64 {
        self.positions[input].as_ref().unwrap().offset
    }

    fn seal(&mut self) {
        self.confirm();
        self.sealed = Some(self.task.seal());
    }

    fn confirm(&mut self) {
        let Some(batch) = self.sealed.take() else { return };
        for (store, changes) in self.stores.iter().zip(&batch.changes) {
            store.apply(&changes.writes, changes.expired_below.as_ref());
        }
        self.log.extend(batch.outputs.iter().map(|output| Produced::new(&self.program, &output)));
        self.positions = batch.positions;
        self.task.confirm();
    }

    /// Returns what the sinks get in this commit.
    fn commit(&mut self) -> Vec<String> {
        self.seal();
        let before = self.log.len();
        self.confirm();
        shown(&self.log[before..])
    }
}
