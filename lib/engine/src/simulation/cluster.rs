//! A whole app with no broker, on topics of many partitions. A seed says which task does what next.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use weir_plan::{SubTopology, TaskId, TopicRef};

use super::{Caller, MAX_HOPS, Produced, advance, apply, circle, fill_globals, no_caller, notices};
use crate::{
    Call, MemoryStore, Partition, Position, Program, QUEUE_ALLOWANCE, Record, Shape, Sighting, Store, Task,
    TaskError, Tracker,
};

struct Member {
    id: TaskId,
    subtopology: usize,
    task: Task,
    stores: Vec<Arc<MemoryStore>>,
    committed: Vec<Option<Position>>,
    /// For each input, the next offset to fetch.
    fetched: Vec<usize>,
    /// The most records in one of its fetches. Tasks differ in speed, as those of real pods do.
    speed: usize,
}

pub struct Cluster {
    program: Arc<Program>,
    /// The partitions of each topic that tasks read.
    logs: BTreeMap<String, Vec<Vec<Produced>>>,
    globals: BTreeMap<String, Arc<MemoryStore>>,
    members: Vec<Member>,
    tracker: Tracker,
    random: Rng,
    now_ms: i64,
    /// The tracker's clock, which goes on at the end of the input while the wall clock stands still.
    elapsed_ms: i64,
    /// How many more records the app may write to its own inputs.
    hops_left: usize,
    written: Vec<Produced>,
    notices: Vec<String>,
    caller: Caller,
    /// One step in this many kills a task.
    pub(crate) kills: Option<usize>,
}

impl Cluster {
    /// Every input has this many partitions.
    pub fn new(program: Arc<Program>, partitions: u32, seed: u64, now_ms: i64) -> Result<Self, TaskError> {
        let plan = program.plan();
        let topics = || plan.subtopologies.iter().flat_map(|part| &part.sources).map(|source| &source.topic);
        let inputs = topics().filter(|topic| plan.channels().all(|channel| channel.topic != **topic));
        let layout = plan.layout(&inputs.map(|topic| (topic.clone(), partitions)).collect());
        let layout = layout.map_err(|error| TaskError::Mismatch(error.to_string()))?;
        let count = |topic: &str| layout.internal_partitions.get(topic).copied().unwrap_or(partitions);
        let mut cluster = Self {
            logs: topics().map(|topic| (topic.clone(), vec![Vec::new(); count(topic) as usize])).collect(),
            globals: plan.globals.iter().map(|store| (store.name.clone(), Arc::default())).collect(),
            members: Vec::new(),
            tracker: Tracker::new(program.timing().clone(), count),
            random: Rng::with_seed(seed),
            now_ms,
            elapsed_ms: 0,
            hops_left: MAX_HOPS,
            written: Vec::new(),
            notices: Vec::new(),
            caller: no_caller(),
            kills: None,
            program: program.clone(),
        };
        for (subtopology, part) in plan.subtopologies.iter().enumerate() {
            for id in (0..layout.tasks[&part.id]).map(|partition| part.id.task(partition)) {
                let has = |topic: &str| (id.partition < count(topic)).then(Position::default);
                let committed: Vec<_> = part.sources.iter().map(|source| has(&source.topic)).collect();
                let stores: Vec<_> = part.stores.iter().map(|_| Arc::default()).collect();
                let task = cluster.start(part, &id, &stores, &committed)?;
                let (fetched, speed) = (vec![0; committed.len()], 1 << cluster.random.u32(0..8));
                cluster.members.push(Member { id, subtopology, task, stores, committed, fetched, speed });
            }
        }
        Ok(cluster)
    }

    pub fn call_functions_with(&mut self, caller: impl FnMut(&Call) -> Result<Bytes, String> + 'static) {
        self.caller = Box::new(caller);
    }

    /// What has been committed since the last call, but for changelogs and repartitions.
    pub fn take_written(&mut self) -> Vec<Produced> {
        std::mem::take(&mut self.written)
    }

    /// Why records have left the flow since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Puts a record where Kafka's Java producer would, and returns its partition and offset if tasks read it.
    pub fn append(&mut self, topic: &str, record: &Record<'_>) -> Result<Option<(u32, i64)>, TaskError> {
        let bytes = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
        let produced = Produced {
            topic: TopicRef::local(topic),
            internal: false,
            timestamp: record.timestamp,
            key: bytes(record.key),
            value: bytes(record.value),
            headers: record.headers.iter().map(|(name, value)| (name.to_vec(), bytes(*value))).collect(),
            shape: Shape::OPAQUE,
        };
        self.hops_left += 100;
        self.store(produced, Partition::of(record.key))
    }

    /// Runs all that has been appended, and then lets this much time pass.
    pub fn wait(&mut self, ms: i64) -> Result<(), TaskError> {
        self.run()?;
        (self.now_ms, self.elapsed_ms) = (self.now_ms.saturating_add(ms), self.elapsed_ms.saturating_add(ms));
        self.run()
    }

    /// Runs all that has been appended, and goes on until every input is idle.
    pub fn finish(&mut self) -> Result<(), TaskError> {
        let inputs = self.program.timing().tasks.values().flat_map(|task| &task.inputs);
        let longest = inputs.map(|input| input.idle_after).max().unwrap_or(0);
        self.run()?;
        loop {
            self.elapsed_ms = self.elapsed_ms.saturating_add(longest);
            if !self.step_all()? {
                return Ok(());
            }
            self.run()?;
        }
    }

    fn run(&mut self) -> Result<(), TaskError> {
        while self.step_at_random()? || self.step_all()? {}
        Ok(())
    }

    /// Tells whether a record has been fetched.
    fn step_at_random(&mut self) -> Result<bool, TaskError> {
        let (count, mut has_fetched) = (self.members.len(), false);
        for _ in 0..8 * count {
            let member = self.random.usize(..count);
            if self.random.usize(..2 * count) == 0 {
                self.observe();
            } else if self.kills.is_some_and(|steps| self.random.usize(..steps) == 0) {
                self.kill(member)?;
            } else if self.random.u8(..3) == 0 {
                self.commit(member)?;
            } else {
                let Member { fetched, speed, .. } = &self.members[member];
                let (input, most) = (self.random.usize(..fetched.len()), self.random.usize(1..=*speed));
                has_fetched |= self.fetch(member, input, most)?;
            }
        }
        Ok(has_fetched)
    }

    /// Tells whether anything was left to do.
    fn step_all(&mut self) -> Result<bool, TaskError> {
        let mut has_worked = self.observe();
        for member in 0..self.members.len() {
            for input in 0..self.members[member].fetched.len() {
                has_worked |= self.fetch(member, input, self.members[member].speed)?;
            }
            has_worked |= self.commit(member)?;
        }
        Ok(has_worked)
    }

    fn fetch(&mut self, member: usize, input: usize, most: usize) -> Result<bool, TaskError> {
        let Member { id, subtopology, task, fetched, .. } = &mut self.members[member];
        let topic = &self.program.plan().subtopologies[*subtopology].sources[input].topic;
        let (Some(log), first) = (self.logs[topic].get(id.partition as usize), fetched[input]) else {
            return Ok(false);
        };
        while fetched[input] < log.len().min(first + most) && task.queued_bytes(input) <= 2 * QUEUE_ALLOWANCE
        {
            log[fetched[input]]
                .with_record(fetched[input] as i64, |record| task.offer(input, record, self.now_ms))?;
            fetched[input] += 1;
        }
        if fetched[input] == log.len() {
            task.reached_end(input, log.len() as i64, self.now_ms)?;
        }
        Ok(fetched[input] > first)
    }

    fn commit(&mut self, member: usize) -> Result<bool, TaskError> {
        let Member { task, stores, committed, .. } = &mut self.members[member];
        advance(task, &mut self.caller, self.now_ms)?;
        if !task.has_uncommitted() {
            return Ok(false);
        }
        let batch = task.seal();
        apply(stores.iter(), &batch);
        committed.clone_from(&batch.positions);
        task.confirm();
        self.notices.extend(notices(&batch));
        for output in batch.outputs.iter() {
            let produced = Produced::new(&self.program, &output);
            if !produced.internal {
                self.written.push(produced.clone());
            }
            let (topic, is_internal) = (produced.topic.name.clone(), produced.internal);
            if let Some((partition, offset)) =
                self.store(produced, output.partition)?.filter(|_| !is_internal)
            {
                self.hops_left =
                    self.hops_left.checked_sub(1).ok_or_else(|| circle(topic, partition, offset))?;
            }
        }
        Ok(true)
    }

    fn store(&mut self, record: Produced, partition: Partition) -> Result<Option<(u32, i64)>, TaskError> {
        if record.topic.connection.is_some() {
            return Ok(None);
        }
        record.with_record(0, |own| fill_globals(&self.program, &self.globals, &record.topic.name, own))?;
        let Some(logs) = self.logs.get_mut(&record.topic.name) else { return Ok(None) };
        let partition = match partition {
            Partition::Exact(number) | Partition::Hashed(number) => number as usize % logs.len(),
            Partition::Any => self.random.usize(..logs.len()),
        };
        logs[partition].push(record);
        Ok(Some((partition as u32, logs[partition].len() as i64 - 1)))
    }

    /// Tells whether the offsets or the ends have changed.
    fn observe(&mut self) -> bool {
        let mut committed = BTreeMap::new();
        for Member { id, subtopology, committed: own, .. } in &self.members {
            let sources = self.program.plan().subtopologies[*subtopology].sources.iter();
            committed.extend(
                sources.zip(own).map(|(source, at)| ((source.topic.as_str(), id.partition), at.as_ref())),
            );
        }
        let look = |topic: &str, partition: u32| Sighting {
            committed: committed.get(&(topic, partition)).copied().flatten(),
            end: Some(self.logs[topic][partition as usize].len() as i64),
        };
        let has_changed = self.tracker.observe(look, self.elapsed_ms);
        for Member { id, task, .. } in &mut self.members {
            self.tracker.marks(id).into_iter().for_each(|(input, mark)| task.observe(input, mark));
        }
        has_changed
    }

    /// It loses all that it has not committed.
    fn kill(&mut self, member: usize) -> Result<(), TaskError> {
        let Member { id, subtopology, stores, committed, .. } = &self.members[member];
        let task = self.start(&self.program.plan().subtopologies[*subtopology], id, stores, committed)?;
        let fetched = committed.iter().map(|at| at.as_ref().map_or(0, |at| at.offset as usize)).collect();
        (self.members[member].task, self.members[member].fetched) = (task, fetched);
        Ok(())
    }

    fn start(
        &self,
        part: &SubTopology,
        id: &TaskId,
        stores: &[Arc<MemoryStore>],
        committed: &[Option<Position>],
    ) -> Result<Task, TaskError> {
        let readable = |store: &Arc<MemoryStore>| store.clone() as Arc<dyn Store>;
        let globals = part.globals.iter().map(|name| readable(&self.globals[name])).collect();
        let stores = stores.iter().map(readable).collect();
        Task::new(self.program.clone(), id.clone(), stores, globals, committed.to_vec(), self.now_ms)
    }
}
