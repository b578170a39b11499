//! A whole app with no broker, on topics of many partitions. A seed says which task does what next.

#[cfg(test)]
pub(crate) mod editor;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use weir_plan::{SubTopologyId, TaskId, Timing, TopicRef};

use super::{Caller, MAX_HOPS, Produced, advance, apply, circle, fill_globals, no_caller, notices};
use crate::{
    Call, MemoryStore, ObservedOffsets, Partition, Position, Program, ProgressTracker, QUEUE_ALLOWANCE,
    Record, Shape, Store, Task, TaskError,
};

struct Member {
    id: TaskId,
    /// After an edit it keeps the old one for a while, as a pod does.
    program: Arc<Program>,
    task: Task,
    inputs: Vec<Option<Fetcher>>,
    /// The most records in one of its fetches. Tasks differ in speed, as those of real pods do.
    speed: usize,
}

struct Fetcher {
    from: (String, u32),
    next: usize,
}

pub struct Cluster {
    program: Arc<Program>,
    /// The partitions of each topic that tasks read.
    logs: BTreeMap<String, Vec<Vec<Produced>>>,
    globals: BTreeMap<String, Arc<MemoryStore>>,
    /// Both by name and partition.
    stores: BTreeMap<(String, u32), Arc<MemoryStore>>,
    committed: BTreeMap<(String, u32), Position>,
    /// Of each input.
    partitions: u32,
    members: Vec<Member>,
    tracker: ProgressTracker,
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
        let mut cluster = Self {
            logs: BTreeMap::new(),
            globals: BTreeMap::new(),
            stores: BTreeMap::new(),
            committed: BTreeMap::new(),
            partitions,
            members: Vec::new(),
            tracker: ProgressTracker::new(Timing::default(), |_| 0),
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
        cluster.put_in_force(program).map(|()| cluster)
    }

    /// Makes the topics and starts the tasks that are new. The others take the program at their next start.
    fn put_in_force(&mut self, program: Arc<Program>) -> Result<(), TaskError> {
        let plan = program.plan();
        let topics = || plan.subtopologies.iter().flat_map(|part| &part.sources).map(|source| &source.topic);
        let known = |topic: &String| {
            let is_input = plan.channels().all(|channel| channel.topic != *topic);
            let made = self.logs.get(topic).map(|logs| logs.len() as u32);
            Some((topic.clone(), made.or(is_input.then_some(self.partitions))?))
        };
        let layout = plan.layout(&topics().filter_map(known).collect());
        let layout = layout.map_err(|error| TaskError::Mismatch(error.to_string()))?;
        let count = |topic: &str| layout.internal_partitions.get(topic).copied().unwrap_or(self.partitions);
        for topic in topics() {
            self.logs.entry(topic.clone()).or_insert_with(|| vec![Vec::new(); count(topic) as usize]);
        }
        for store in &plan.globals {
            self.globals.entry(store.name.clone()).or_default();
        }
        self.tracker = ProgressTracker::new(program.timing().clone(), count);
        self.program = program.clone();

        let of_part =
            |(id, count): (&SubTopologyId, &u32)| Vec::from_iter((0..*count).map(|index| id.task(index)));
        let tasks: Vec<_> = layout.tasks.iter().flat_map(of_part).collect();
        self.members.retain(|member| tasks.contains(&member.id));
        for id in tasks {
            if self.members.iter().all(|member| member.id != id) {
                let speed = 1 << self.random.u32(0..8);
                let member = self.start(id, speed)?;
                self.members.push(member);
            }
        }
        Ok(())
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

    #[cfg(test)]
    pub(crate) fn append_to(&mut self, partition: u32, record: Produced) {
        self.hops_left += 100;
        self.store(record, Partition::Exact(partition)).unwrap();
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
                let Member { inputs, speed, .. } = &self.members[member];
                let (input, most) = (self.random.usize(..inputs.len()), self.random.usize(1..=*speed));
                has_fetched |= self.fetch(member, input, most)?;
            }
        }
        Ok(has_fetched)
    }

    /// Tells whether anything was left to do.
    fn step_all(&mut self) -> Result<bool, TaskError> {
        let mut has_worked = self.observe();
        for member in 0..self.members.len() {
            if !Arc::ptr_eq(&self.members[member].program, &self.program) {
                self.kill(member)?;
                has_worked = true;
            }
            for input in 0..self.members[member].inputs.len() {
                has_worked |= self.fetch(member, input, self.members[member].speed)?;
            }
            has_worked |= self.commit(member)?;
        }
        Ok(has_worked)
    }

    fn fetch(&mut self, member: usize, input: usize, most: usize) -> Result<bool, TaskError> {
        let Member { task, inputs, .. } = &mut self.members[member];
        let Some(Fetcher { from: (topic, partition), next }) =
            inputs[input].as_mut().filter(|_| !task.is_held(input))
        else {
            return Ok(false);
        };
        let (log, first) = (&self.logs[topic][*partition as usize], *next);
        while *next < log.len().min(first + most) && task.queued_bytes(input) <= 2 * QUEUE_ALLOWANCE {
            log[*next].with_record(*next as i64, |record| task.offer(input, record, self.now_ms))?;
            *next += 1;
        }
        if *next == log.len() {
            task.reached_end(input, log.len() as i64, self.now_ms)?;
        }
        Ok(*next > first)
    }

    fn commit(&mut self, member: usize) -> Result<bool, TaskError> {
        let Member { id, program, task, inputs, .. } = &mut self.members[member];
        advance(task, &mut self.caller, self.now_ms)?;
        if !task.has_uncommitted() {
            return Ok(false);
        }
        let (batch, program) = (task.seal(), program.clone());
        let stores =
            program.plan().subtopology(&id.subtopology_id()).into_iter().flat_map(|part| &part.stores);
        apply(stores.map(|store| &self.stores[&(store.name.clone(), id.partition)]), &batch);
        let position = |(input, at): (&Option<Fetcher>, &Option<Position>)| {
            Some((input.as_ref()?.from.clone(), at.clone()?))
        };
        self.committed.extend(inputs.iter().zip(&batch.positions).filter_map(position));
        task.confirm();
        self.notices.extend(notices(&batch));
        for output in batch.outputs.iter() {
            let produced = Produced::new(&program, &output);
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
        let look = |topic: &str, partition: u32| ObservedOffsets {
            committed: self.committed.get(&(topic.to_owned(), partition)),
            end: Some(self.logs[topic][partition as usize].len() as i64),
        };
        let has_changed = self.tracker.observe(look, self.elapsed_ms);
        for Member { id, program, task, .. } in &mut self.members {
            if Arc::ptr_eq(program, &self.program) {
                self.tracker.marks(id).into_iter().for_each(|(input, mark)| task.observe(input, mark));
            }
        }
        has_changed
    }

    /// It loses all that it has not committed.
    fn kill(&mut self, member: usize) -> Result<(), TaskError> {
        let Member { id, speed, .. } = &self.members[member];
        self.members[member] = self.start(id.clone(), *speed)?;
        Ok(())
    }

    fn start(&mut self, id: TaskId, speed: usize) -> Result<Member, TaskError> {
        let program = self.program.clone();
        let part = program.plan().subtopology(&id.subtopology_id());
        let part = part.ok_or_else(|| TaskError::Mismatch(format!("the plan has no task {id}")))?;
        let readable = |store: &Arc<MemoryStore>| store.clone() as Arc<dyn Store>;
        let globals = part.globals.iter().map(|name| readable(&self.globals[name])).collect();
        let stores = part.stores.iter().map(|store| (store.name.clone(), id.partition));
        let stores = stores.map(|store| readable(self.stores.entry(store).or_default())).collect();
        let input = |(topic, partition): (&str, u32)| {
            self.logs[topic].get(partition as usize)?;
            let from = (topic.to_owned(), partition);
            let position = self.committed.entry(from.clone()).or_default().clone();
            Some((Fetcher { from, next: position.offset as usize }, position))
        };
        let (inputs, positions) = part.inputs(id.partition).map(input).map(Option::unzip).unzip();
        let partitions = |topic: &str| self.logs.get(topic).map_or(1, |logs| logs.len() as u32);
        let task =
            Task::new(program.clone(), id.clone(), stores, globals, positions, &partitions, self.now_ms)?;
        Ok(Member { id, program, task, inputs, speed })
    }
}
