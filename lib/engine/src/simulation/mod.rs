//! A whole app with no broker: every topic has one partition, and every record is committed alone.

mod cluster;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
pub use cluster::Cluster;
#[cfg(test)]
pub(crate) use cluster::editor::Editor;
use weir_plan::{SubTopology, TopicRef, TopicRole};

use crate::{
    Batch, Call, Cause, Header, MemoryStore, Output, Position, Program, Record, Shape, Store, Task,
    TaskError, WriteSet,
};

/// Topics can feed each other in a circle, so a record may never come to rest.
const MAX_HOPS: usize = 1_000_000;

/// A record that an app has written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Produced {
    pub topic: TopicRef,
    /// It went to a changelog or a repartition topic.
    pub internal: bool,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub shape: Shape,
}

impl Produced {
    pub(crate) fn new(program: &Program, output: &Output<'_>) -> Self {
        let topic = program.destinations()[output.destination].clone();
        let mut planned = program.plan().topics.iter().filter(|planned| planned.topic == topic);
        Self {
            internal: planned
                .any(|planned| matches!(planned.role, TopicRole::Changelog | TopicRole::Repartition)),
            topic,
            timestamp: output.timestamp,
            key: output.key.map(<[u8]>::to_vec),
            value: output.value.map(<[u8]>::to_vec),
            headers: output
                .headers()
                .map(|(name, value)| (name.to_vec(), value.map(<[u8]>::to_vec)))
                .collect(),
            shape: output.shape,
        }
    }

    pub(crate) fn with_record<T>(&self, offset: i64, take: impl FnOnce(&Record<'_>) -> T) -> T {
        let headers: Vec<Header<'_>> =
            self.headers.iter().map(|(name, value)| (name.as_slice(), value.as_deref())).collect();
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        take(&Record { offset, timestamp: self.timestamp, key, value, headers: &headers })
    }
}

/// Gives a function's encoded reply, or the reason why there is none.
type Caller = Box<dyn FnMut(&Call) -> Result<Bytes, String>>;

pub struct Simulation {
    pub(crate) program: Arc<Program>,
    pub(crate) stores: BTreeMap<String, Arc<MemoryStore>>,
    /// With each task, the positions that it has committed.
    pub(crate) tasks: Vec<(Task, Vec<Option<Position>>)>,
    next_offsets: BTreeMap<String, i64>,
    now_ms: i64,
    notices: Vec<String>,
    caller: Caller,
}

impl Simulation {
    pub fn new(program: Arc<Program>, now_ms: i64) -> Result<Self, TaskError> {
        let stores = program.plan().stores().map(|store| (store.name.clone(), Arc::default())).collect();
        let mut simulation = Self {
            program: program.clone(),
            stores,
            tasks: Vec::new(),
            next_offsets: BTreeMap::new(),
            now_ms,
            notices: Vec::new(),
            caller: no_caller(),
        };
        for subtopology in &program.plan().subtopologies {
            let positions = vec![Some(Position::default()); subtopology.sources.len()];
            simulation.tasks.push((simulation.start(subtopology, positions.clone())?, positions));
        }
        Ok(simulation)
    }

    pub fn call_functions_with(&mut self, caller: impl FnMut(&Call) -> Result<Bytes, String> + 'static) {
        self.caller = Box::new(caller);
    }

    /// Why records have left the flow since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Sets the wall clock, and returns what that alone causes.
    pub fn set_time(&mut self, now_ms: i64) -> Result<Vec<Produced>, TaskError> {
        self.now_ms = now_ms;
        let mut produced = Vec::new();
        for task in 0..self.tasks.len() {
            self.commit(task, &mut produced)?;
        }
        self.follow(produced)
    }

    /// Appends a record to a topic, whatever its own offset, and runs until nothing is left to do.
    /// Returns all that was written, in order.
    pub fn pipe(&mut self, topic: &str, record: &Record<'_>) -> Result<Vec<Produced>, TaskError> {
        let produced = self.deliver(topic, record)?;
        self.follow(produced)
    }

    pub(crate) fn start(
        &self,
        subtopology: &SubTopology,
        positions: Vec<Option<Position>>,
    ) -> Result<Task, TaskError> {
        let store = |name: &String| self.stores[name].clone() as Arc<dyn Store>;
        let stores = subtopology.stores.iter().map(|planned| store(&planned.name)).collect();
        let globals = subtopology.globals.iter().map(store).collect();
        let mut task = Task::new(
            self.program.clone(),
            subtopology.id.task(0),
            stores,
            globals,
            positions,
            &|_| 1,
            self.now_ms,
        )?;
        task.never_wait();
        (0..subtopology.sources.len())
            .try_for_each(|input| task.reached_end(input, self.end_of(subtopology, input), self.now_ms))?;
        Ok(task)
    }

    fn end_of(&self, subtopology: &SubTopology, input: usize) -> i64 {
        self.next_offsets.get(&subtopology.sources[input].topic).copied().unwrap_or(0)
    }

    /// Hands each record to whatever reads its topic.
    fn follow(&mut self, produced: Vec<Produced>) -> Result<Vec<Produced>, TaskError> {
        let (mut pending, mut done) = (VecDeque::from(produced), Vec::new());
        while let Some(next) = pending.pop_front() {
            if next.topic.connection.is_none() {
                pending.extend(next.with_record(0, |record| self.deliver(&next.topic.name, record))?);
            }
            if done.len() + pending.len() > MAX_HOPS {
                let offset = self.next_offsets.get(&next.topic.name).map_or(0, |next| next - 1);
                return Err(circle(next.topic.name, 0, offset));
            }
            done.push(next);
        }
        Ok(done)
    }

    fn deliver(&mut self, topic: &str, record: &Record<'_>) -> Result<Vec<Produced>, TaskError> {
        let next_offset = self.next_offsets.entry(topic.to_owned()).or_default();
        let record = Record { offset: *next_offset, ..*record };
        *next_offset += 1;

        let program = self.program.clone();
        fill_globals(&program, &self.stores, topic, &record)?;
        let front = self.tasks.iter().find_map(|(task, _)| task.front(topic));
        let mut produced = Vec::new();
        for (index, subtopology) in program.plan().subtopologies.iter().enumerate() {
            if let Some(input) = subtopology.sources.iter().position(|source| source.topic == topic) {
                let task = &mut self.tasks[index].0;
                front.into_iter().for_each(|front| task.set_front(input, front));
                task.offer(input, &record, self.now_ms)?;
                task.reached_end(input, record.offset + 1, self.now_ms)?;
                self.commit(index, &mut produced)?;
            }
        }
        Ok(produced)
    }

    fn commit(&mut self, index: usize, produced: &mut Vec<Produced>) -> Result<(), TaskError> {
        let (task, positions) = &mut self.tasks[index];
        advance(task, &mut self.caller, self.now_ms)?;
        while task.has_uncommitted() {
            let batch = task.seal();
            let planned = &self.program.plan().subtopologies[index].stores;
            apply(planned.iter().map(|store| &self.stores[&store.name]), &batch);
            produced.extend(batch.outputs.iter().map(|output| Produced::new(&self.program, &output)));
            self.notices.extend(notices(&batch));
            *positions = batch.positions;
            task.confirm();
            advance(task, &mut self.caller, self.now_ms)?;
        }
        Ok(())
    }
}

/// Lets a task do all that it can before a commit.
fn advance(task: &mut Task, caller: &mut Caller, now_ms: i64) -> Result<(), TaskError> {
    task.tick(now_ms)?;
    while let Some(call) = task.next_call(now_ms) {
        let reply = caller(&call).inspect_err(|_| task.abandon_call());
        let named = |cause| {
            TaskError::Function(Cause::new("function {}: {}", [Cause::public(&call.function), cause]))
        };
        task.take_reply(reply.map_err(|words| named(Cause::private(words)))?, now_ms).map_err(|error| {
            match error {
                TaskError::Function(cause) => named(cause),
                other => other,
            }
        })?;
        task.tick(now_ms)?;
    }
    Ok(())
}

fn no_caller() -> Caller {
    Box::new(|_| Err("there is no way to call it".to_owned()))
}

fn apply<'a>(stores: impl Iterator<Item = &'a Arc<MemoryStore>>, batch: &Batch) {
    for (store, changes) in stores.zip(&batch.changes) {
        store.apply(&changes.writes, changes.expired_below.as_ref());
    }
}

fn fill_globals(
    program: &Program,
    stores: &BTreeMap<String, Arc<MemoryStore>>,
    topic: &str,
    record: &Record<'_>,
) -> Result<(), TaskError> {
    for global in program.plan().globals.iter().filter(|global| global.changelog == topic) {
        let mut writes = WriteSet::new(false);
        let mut restore =
            |record: &Record<'_>| crate::StoreCodec::new(global.kind).restore(record, &mut writes);
        let restored = match program.source_table(&global.name) {
            Some(table) => table
                .with_stored(record, restore)
                .map_err(|error| TaskError::Unavailable(error.to_string()))?,
            None => restore(record),
        };
        restored.map_err(|error| TaskError::Mismatch(error.to_string()))?;
        stores[&global.name].apply(&writes, None);
    }
    Ok(())
}

fn notices(batch: &Batch) -> impl Iterator<Item = String> {
    let counted = [
        (batch.stats.late, "a record came after its windows had closed"),
        (batch.stats.dropped, "a step dropped a record with a null key or value"),
        (batch.stats.ahead, "a record is ahead of the wall clock, and so does not move stream time"),
    ];
    let handled = batch.last_handled.iter().map(|failure| format!("onError took the record at {failure}"));
    handled.chain(counted.into_iter().filter(|(count, _)| *count > 0).map(|(_, notice)| notice.to_owned()))
}

fn circle(topic: String, partition: u32, offset: i64) -> TaskError {
    let cause = format!(
        "the app, where it caused more than {MAX_HOPS} records; topics may feed each other in a circle"
    );
    TaskError::Record { topic, partition, offset, cause: Cause::public(cause) }
}
