//! A thread that fetches the inputs of its tasks and runs the engine on them, in place.

mod function_caller;
mod lost_input;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use weir_engine::{QUEUE_ALLOWANCE, Record, Task, TaskError};
use weir_kafka::{Admin, KafkaError, Message, Notice, PartitionKey, TopicPartition};
use weir_plan::{
    TaskId,
    report::{Problem, Reason, TaskState},
};
use weir_supervisor::{Event, Failure, problem};

use self::{
    function_caller::{FunctionCaller, Wake},
    lost_input::LostInput,
};
use crate::{
    backpressure::Backpressure,
    clock::now_ms,
    consumer::Consumer,
    running::RunningTask,
    threads::{self, Done, Poller},
    topology::Topology,
};

const BATCH_RECORDS: usize = 1024;

/// Nothing wakes the worker when a seal makes room for queued records, or a schema arrives, so it looks this often.
const QUEUE_WAIT: Duration = Duration::from_millis(10);

/// An input is started again at half of this, and the engine counts on that.
const MIN_QUEUE_BYTES: usize = 2 * QUEUE_ALLOWANCE;

/// How long a worker may leave its consumer alone, so that a function can catch up.
const MAX_HOLD: Duration = Duration::from_millis(20);

pub enum Command {
    Add(Arc<RunningTask>),
    /// Once this is done, the task gets no more records.
    Remove(TaskId, Done),
}

pub fn start(
    topology: Arc<Topology>,
    consumer: Consumer,
    backpressure: Arc<Backpressure>,
    admin: Admin,
    events: Sender<Event>,
    nudge: Sender<()>,
) -> std::io::Result<Poller<Command>> {
    let waker = consumer.waker();
    let ((answer, answered), consumer_waker) = (crossbeam_channel::bounded(1), waker.clone());
    let worker = Worker {
        topology,
        wake: Arc::new(move || {
            let _ = answer.try_send(());
            consumer_waker.wake();
        }),
        answered,
        hold: None,
        consumer,
        backpressure,
        admin,
        events,
        nudge,
        tasks: BTreeMap::new(),
        routes: HashMap::new(),
        ticked: Instant::now(),
    };
    Poller::start("worker", waker, |commands| worker.run(&commands))
}

struct Worker {
    topology: Arc<Topology>,
    /// Called when a call to a function has ended. It ends a poll, and a wait on `answered`.
    wake: Wake,
    answered: Receiver<()>,
    /// A task that has just got records, and until when its function may keep the next ones waiting.
    hold: Option<(TaskId, Instant)>,
    consumer: Consumer,
    backpressure: Arc<Backpressure>,
    admin: Admin,
    events: Sender<Event>,
    /// Tells the thread that follows progress that records flow.
    nudge: Sender<()>,
    tasks: BTreeMap<TaskId, AssignedTask>,
    routes: HashMap<PartitionKey, (TaskId, usize)>,
    ticked: Instant,
}

struct AssignedTask {
    task: Arc<RunningTask>,
    inputs: Vec<Input>,
    /// The engine holds records that it has not processed, or results that it has not released, or it lacks a schema.
    has_queue: bool,
    /// Its queue is halfway to where an input is stopped.
    is_crowded: bool,
    is_at_rest: bool,
    caller: FunctionCaller,
    /// Why its status says that it is parked, while it stays with this worker.
    shown: Option<Problem>,
}

/// Why a task leaves its worker.
enum Stop {
    Engine(TaskError),
    Kafka(KafkaError),
    /// Only a broker can say what was lost, and a worker waits for none.
    InputLost(LostInput),
}

impl From<TaskError> for Stop {
    fn from(error: TaskError) -> Self {
        Self::Engine(error)
    }
}

impl From<KafkaError> for Stop {
    fn from(error: KafkaError) -> Self {
        Self::Kafka(error)
    }
}

struct Input {
    /// Among the task's inputs, the held ones included.
    index: usize,
    partition: TopicPartition,
    next: i64,
    fetching: bool,
    at_end: bool,
}

impl Worker {
    fn run(mut self, commands: &Receiver<Command>) {
        loop {
            let command =
                if self.tasks.is_empty() { commands.recv().map_err(Into::into) } else { commands.try_recv() };
            match command {
                Ok(Command::Add(task)) => self.add(task),
                Ok(Command::Remove(task, _done)) => drop(self.remove(&task)),
                Err(TryRecvError::Empty) if self.backpressure.wait_for_room() => self.poll(),
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return,
            }
        }
    }

    /// A consumer that was made anew has started no input.
    fn follow_share(&mut self) {
        if self.consumer.follow_share() {
            self.routes.clear();
            self.tasks
                .values_mut()
                .flat_map(|assigned| &mut assigned.inputs)
                .for_each(|input| input.fetching = false);
            Vec::from_iter(self.tasks.keys().cloned()).iter().for_each(|id| self.tend(id));
        }
    }

    fn add(&mut self, task: Arc<RunningTask>) {
        self.follow_share();
        let engine = task.engine.lock();
        let inputs =
            task.inputs().filter(|(index, _)| !engine.is_held(*index)).filter_map(|(index, partition)| {
                Some(Input {
                    index,
                    partition: partition.clone(),
                    next: (*task.starts.get(index)?)?,
                    fetching: false,
                    at_end: false,
                })
            });
        let (id, inputs) = (task.id.clone(), inputs.collect());
        drop(engine);
        self.tasks.insert(
            id.clone(),
            AssignedTask {
                inputs,
                task,
                has_queue: false,
                is_crowded: false,
                is_at_rest: false,
                caller: FunctionCaller::default(),
                shown: None,
            },
        );
        self.tend(&id);
    }

    fn remove(&mut self, task: &TaskId) -> Option<Arc<RunningTask>> {
        let assigned = self.tasks.remove(task)?;
        assigned.inputs.iter().for_each(|input| self.consumer.stop(&input.partition));
        self.routes.retain(|_, (routed, _)| routed != task);
        Some(assigned.task)
    }

    fn fail(&mut self, task: &TaskId, stop: Stop) {
        let Some(task) = self.remove(task) else { return };
        let failure = match stop {
            Stop::Engine(error) => {
                if let Some(whole) = error.withheld() {
                    tracing::error!(task = %task.id, "{whole}");
                }
                error.into()
            }
            Stop::Kafka(error) => Failure::kafka(error),
            Stop::InputLost(lost) => {
                let unexplained = Failure::offsets_lost(lost.cause(None, None));
                let (admin, events, attempt) =
                    (self.admin.clone(), self.events.clone(), task.attempt.clone());
                let explain = move || events.send(Event::Failed(attempt, lost.failure(&admin))).is_ok();
                if threads::spawn("offsets", explain).is_ok() {
                    return;
                }
                unexplained
            }
        };
        let _ = self.events.send(Event::Failed(task.attempt.clone(), failure));
    }

    /// To stop an input throws away what was fetched ahead. So while only functions are behind, and briefly,
    /// the worker waits for a reply instead, and the consumer's own full queue holds the fetches back.
    fn poll(&mut self) {
        self.follow_share();
        let is_behind = |id: &TaskId| {
            self.tasks.get(id).is_some_and(|assigned| assigned.is_crowded && assigned.caller.is_calling())
        };
        match self.hold.as_ref().filter(|(id, until)| is_behind(id) && Instant::now() < *until) {
            Some((_, until)) => drop(self.answered.recv_deadline(*until)),
            None => self.fetch(),
        }
        let tick = self.ticked.elapsed() >= self.topology.timers().tick_interval;
        if tick {
            self.ticked = Instant::now();
        }
        let is_due = |assigned: &AssignedTask| tick || assigned.has_queue || assigned.caller.has_news();
        let due: Vec<_> =
            self.tasks.iter().filter(|(_, assigned)| is_due(assigned)).map(|(id, _)| id.clone()).collect();
        due.iter().for_each(|id| self.tend(id));
    }

    fn fetch(&mut self) {
        let tick = self.topology.timers().tick_interval;
        let wait = self.tasks.values().map(|assigned| assigned.longest_wait(tick)).min().unwrap_or(tick);
        let batch = self.consumer.poll(wait, BATCH_RECORDS);
        let (now_ms, mut failures) = (now_ms(), BTreeMap::new());
        let (mut all_queued, mut to_hold) = (true, None);
        for (key, run) in batch.runs() {
            let Some((id, input)) = self.routes.get(&key).filter(|(id, _)| !failures.contains_key(id)) else {
                continue;
            };
            let Some(assigned) = self.tasks.get_mut(id) else { continue };
            if let Err(failure) = assigned.take(*input, run, &self.backpressure, now_ms) {
                failures.insert(id.clone(), failure);
            }
            if assigned.task.processing.timing.is_watching() {
                let _ = self.nudge.try_send(());
            }
            all_queued &= assigned.has_queue;
            to_hold = to_hold.filter(|_| !assigned.is_crowded).or(Some(id));
        }
        self.hold = to_hold.filter(|_| all_queued).map(|id| (id.clone(), Instant::now() + MAX_HOLD));
        drop(batch);
        failures.into_iter().for_each(|(id, failure)| self.fail(&id, failure));
    }

    fn tend(&mut self, id: &TaskId) {
        if let Err(failure) = self.tick_and_steer(id) {
            self.fail(id, failure);
        }
    }

    /// Stops an input that has run far ahead of the others, and starts it again once they are near.
    fn tick_and_steer(&mut self, id: &TaskId) -> Result<(), Stop> {
        // The records that wait for their turn in timestamp order get as much memory as those that are fetched.
        let most = (self.consumer.prefetch_bytes() / self.tasks.len().max(1)).max(MIN_QUEUE_BYTES);
        let Some(assigned) = self.tasks.get_mut(id) else { return Ok(()) };
        let engine = &mut *assigned.task.engine.lock();
        for (input, mark) in std::mem::take(&mut *assigned.task.marks.lock()) {
            engine.observe(input, mark);
        }
        assigned.caller.receive(&self.topology.process, engine);
        self.backpressure.track(engine, |engine| engine.tick(now_ms()))?;
        assigned.caller.send(&self.topology.process, engine, &self.wake);
        let overdue = engine.pending_schema().filter(|pending| pending.is_overdue);
        let obstacle = overdue.map(|pending| problem(Reason::DependencyUnavailable, pending));
        show(&assigned.task, &mut assigned.shown, obstacle.or_else(|| assigned.caller.problem().cloned()));
        let had_queue = std::mem::replace(&mut assigned.has_queue, has_work_left(engine));
        (assigned.is_crowded, assigned.is_at_rest) = (false, engine.is_at_rest());
        for (position, input) in assigned.inputs.iter_mut().enumerate() {
            let queued = engine.queued_bytes(input.index);
            assigned.has_queue |= queued > 0;
            assigned.is_crowded |= queued > most / 2;
            if input.fetching && queued > most {
                self.consumer.stop(&input.partition);
                input.fetching = false;
            } else if !input.fetching && queued <= most / 2 {
                self.routes
                    .insert(self.consumer.start(&input.partition, input.next)?, (id.clone(), position));
                input.fetching = true;
            }
            if !input.at_end
                && let Some(end) = self.consumer.high_watermark(&input.partition)
            {
                assigned.task.view.set_end(&input.partition, end);
            }
        }
        // With every input held, no fetch comes to say so.
        if had_queue || assigned.inputs.is_empty() {
            assigned.note_idleness(now_ms());
        }
        Ok(())
    }
}

/// Apart from its queued records.
fn has_work_left(engine: &Task) -> bool {
    engine.has_backlog() || engine.pending_schema().is_some()
}

/// Puts into the task's status what it waits for.
fn show(task: &RunningTask, shown: &mut Option<Problem>, obstacle: Option<Problem>) {
    if obstacle.is_none() && shown.is_none() {
        return;
    }
    match &obstacle {
        Some(_) if obstacle == *shown => {}
        Some(Problem { reason, message }) => {
            tracing::warn!(task = %task.id, reason = reason.as_str(), "parked: {message}")
        }
        None => tracing::info!(task = %task.id, "running again"),
    }
    let mut report = task.view.lock();
    report.state = if obstacle.is_some() { TaskState::Parked } else { TaskState::Running };
    report.problem.clone_from(&obstacle);
    *shown = obstacle;
}

impl AssignedTask {
    fn longest_wait(&self, tick: Duration) -> Duration {
        match (self.has_queue, self.is_at_rest) {
            (true, _) => tick.min(QUEUE_WAIT),
            (false, false) => tick,
            // Waking is most of what an idle pod costs. A record or a command ends this wait at once.
            (false, true) => tick * 10,
        }
    }

    fn take(
        &mut self,
        input: usize,
        run: &[Message],
        backpressure: &Backpressure,
        now_ms: i64,
    ) -> Result<(), Stop> {
        let Some(input) = self.inputs.get_mut(input) else { return Ok(()) };
        let engine = &mut *self.task.engine.lock();
        self.is_at_rest = false;
        backpressure.track(engine, |engine| input.offer(engine, run, now_ms))?;
        if input.at_end {
            self.task.view.set_end(&input.partition, input.next);
        }
        self.has_queue =
            has_work_left(engine) || self.inputs.iter().any(|input| engine.queued_bytes(input.index) > 0);
        self.note_idleness(now_ms);
        Ok(())
    }

    fn note_idleness(&self, now_ms: i64) {
        let idle = !self.has_queue && self.inputs.iter().all(|input| input.at_end);
        let idle_since = &mut self.task.view.lock().idle_since;
        *idle_since = idle.then(|| idle_since.unwrap_or(now_ms));
    }
}

impl Input {
    fn offer(&mut self, engine: &mut Task, run: &[Message], now_ms: i64) -> Result<(), Stop> {
        let mut headers = Vec::new();
        for message in run {
            match message.notice() {
                None => {
                    message.headers(&mut headers);
                    let (offset, timestamp) = (message.offset(), message.timestamp());
                    let record = Record {
                        offset,
                        timestamp,
                        key: message.key(),
                        value: message.value(),
                        headers: &headers,
                    };
                    engine.offer(self.index, &record, now_ms)?;
                    (self.next, self.at_end) = (offset + 1, false);
                }
                Some(Notice::End(offset)) => {
                    (self.next, self.at_end) = (self.next.max(offset), true);
                    engine.reached_end(self.index, self.next, now_ms)?;
                }
                // Going on from the start or the end would skip records or count them twice.
                Some(Notice::OutOfRange(_)) => {
                    let (partition, wanted) = (self.partition.clone(), self.next);
                    let unread = engine.offset(self.index).unwrap_or(wanted);
                    return Err(Stop::InputLost(LostInput { partition, unread, wanted }));
                }
                Some(Notice::Failed(error)) if error.is_transient() => {}
                Some(Notice::Failed(error)) => {
                    return Err(error.context(format_args!("reading {}", self.partition)).into());
                }
            }
        }
        Ok(())
    }
}
