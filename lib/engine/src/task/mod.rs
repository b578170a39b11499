//! One partition of one sub-topology: takes records, and gives batches to commit.
//!
//! Invariant: a batch holds all effects of the records below its positions, and none of any other. Work is
//! done in units, and a unit that fails is rolled back before its error is returned.

mod calls;
mod idle_close;
mod order;
mod orders;
mod progress;
mod schemas;
mod seal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_format::Pending;
use weir_plan::TaskId;
use weir_plan::report::Losses;

use crate::fault::Fault;
use crate::function::{AnswerQueue, CallBatch, Calls};
use crate::graph::clocks::Source;
use crate::graph::{Graph, Node};
use crate::input::{Input, Queued};
use crate::keys::KeyCheck;
use crate::metadata::Metadata;
use crate::run::{Effects, FanOut, InputTimes, Run};
use crate::state::values::Origin;
use crate::state::{State, UNSET};
use crate::step::read::Decoded;
use crate::{
    Outputs, Position, Program, QuerySet, Record, Shape, Stats, Store, TaskError, fault, saved_clocks,
};
use calls::TimerClock;
use idle_close::IdleClose;
use orders::ScanState;

pub use seal::Batch;

/// A backlog of due entries, or of queued records, is worked off only while the open buffer is below this, or less.
const BUFFER_LIMIT: usize = 8 << 20;

pub struct Task {
    graph: Arc<Graph>,
    name: String,
    partition: u32,
    globals: Vec<Arc<dyn Store>>,
    inputs: Vec<Option<Input>>,
    effects: Effects,
    decoded: Decoded,
    /// For each node.
    idle_close: Vec<IdleClose>,
    /// The input and the offset of the last record, which work that has no record is blamed on.
    last_record: (usize, i64),
    now: i64,
    timer_clock: TimerClock,
    /// The call that is under way, and when it began.
    asked: Option<(CallBatch, i64)>,
    /// The schema that the next piece of work lacks. Nothing is tried again before the next tick.
    pending: Option<Pending>,
    /// That work is the release of the held updates, without which nothing can be sealed.
    is_seal_pending: bool,
    /// The open buffer holds outputs of queries that have gone since.
    has_former_queries: bool,
    is_dirty: bool,
    /// No record is ever on its way to it, so none waits, and no input holds a clock back.
    is_eager: bool,
    buffer_limit: usize,
    scanning: ScanState,
    losses: Losses,
    sealed_progress: BTreeMap<String, i64>,
    sealed_positions: Vec<Option<Position>>,
    /// Why the last seal gave nothing. Unless the cause is one that passes, only a new task can go on.
    broken: Option<TaskError>,
}

impl Task {
    /// `stores`, `globals` and `inputs` are in the order of the sub-topology's plan. An input is `None`
    /// where its topic lacks this partition. `partitions` tells how many a topic has.
    pub fn new(
        program: Arc<Program>,
        id: TaskId,
        stores: Vec<Arc<dyn Store>>,
        globals: Vec<Arc<dyn Store>>,
        inputs: Vec<Option<Position>>,
        partitions: &dyn Fn(&str) -> u32,
        now_ms: i64,
    ) -> Result<Self, TaskError> {
        let given = (stores.len(), globals.len(), inputs.len());
        let graph = program.graph(&id.subtopology_id());
        let graph =
            graph.filter(|graph| given == (graph.stores.len(), graph.globals.len(), graph.inputs.len()));
        let graph = graph.ok_or_else(|| {
            TaskError::Mismatch(format!("the plan has no task {id} with these stores and inputs"))
        })?;

        let parse = |position: &Option<Position>| {
            Metadata::parse(position.as_ref().map_or("", |position| &position.metadata))
        };
        let metadata: Vec<_> = inputs.iter().map(parse).collect();
        let input = |(index, position): (usize, &Option<Position>)| {
            let mut input = Input::new(position.as_ref()?.offset, metadata[index].time);
            input.at_end = graph.inputs[index].is_held;
            Some(input)
        };
        let (scanning, cursor, answers) = ScanState::resume(graph, &metadata);
        let mut task = Self {
            name: id.to_string(),
            partition: id.partition,
            globals,
            inputs: inputs.iter().enumerate().map(input).collect(),
            effects: Effects {
                state: State::new(&graph.stores, stores, &graph.clocks.slots),
                outputs: Outputs::default(),
                held: Outputs::default(),
                stats: Stats::default(),
                queries: Default::default(),
                calls: Calls {
                    answers: graph.functions().map(|_| AnswerQueue::new()).collect(),
                    ..Calls::default()
                },
                cursor,
                keys: graph
                    .copartition_groups
                    .iter()
                    .map(|group| KeyCheck::new(group, id.partition, partitions))
                    .collect(),
                // The last owner may have left one.
                backlog: true,
                wants_to_wait: false,
                last_handled: None,
            },
            decoded: Decoded::default(),
            idle_close: vec![IdleClose::NEVER; graph.nodes.len()],
            last_record: inputs
                .iter()
                .enumerate()
                .find_map(|(input, at)| Some((input, at.as_ref()?.offset - 1)))
                .unwrap_or_default(),
            now: now_ms,
            timer_clock: TimerClock::default(),
            asked: None,
            pending: None,
            is_seal_pending: false,
            has_former_queries: false,
            is_dirty: false,
            is_eager: false,
            buffer_limit: BUFFER_LIMIT,
            losses: saved_clocks::losses(&metadata),
            scanning,
            sealed_progress: answers,
            sealed_positions: inputs,
            broken: None,
            graph: graph.clone(),
        };
        saved_clocks::load(graph, &mut task.effects.state, &metadata, now_ms)
            .map_err(|fault| task.error(*fault, task.last_record))?;
        Ok(task)
    }

    /// Processes a record, or queues it until its turn. One that was offered before is not taken twice.
    #[inline]
    pub fn offer(&mut self, input: usize, record: &Record<'_>, now_ms: i64) -> Result<(), TaskError> {
        let is_held = self.is_held(input);
        let own = self.begin(input, now_ms)?;
        if record.offset < own.fetched || is_held {
            return self.work_off();
        }
        (own.at_end, own.is_stalled, own.offered_below) = (false, false, record.offset.saturating_add(1));
        if !own.deferred.is_empty() {
            own.deferred.push(record);
            return Ok(());
        }
        let is_first = own.head().is_none();
        self.end_idleness(input);
        let waits_for = |(index, other): (usize, &Option<Input>)| {
            index != input && other.as_ref().is_some_and(|other| !other.is_drained())
        };
        let spec = &self.graph.inputs[input];
        let awaits = spec.timing.awaits_itself || !spec.timing.awaits.is_empty();
        let may_wait =
            self.effects.backlog || !self.graph.calling.is_empty() || awaits || self.pending.is_some();
        let may_wait = may_wait || self.stands_still() || self.may_scan();
        if is_first && !may_wait && !self.inputs.iter().enumerate().any(waits_for) {
            let Err(error) = self.process(input, record) else { return Ok(()) };
            self.wait_if_pending(error)?;
        }
        match self.turn(input, record) {
            Ok(turn) => self.begin(input, now_ms)?.push(record, turn),
            Err(error) => {
                self.wait_if_pending(error)?;
                self.begin(input, now_ms)?.deferred.push(record);
            }
        }
        self.work_off()
    }

    /// Nothing more is to be fetched below `offset`. That moves the position past transaction markers, and
    /// lets the other inputs go on.
    pub fn reached_end(&mut self, input: usize, offset: i64, now_ms: i64) -> Result<(), TaskError> {
        self.is_dirty |= !self.is_held(input) && self.begin(input, now_ms)?.reach_end(offset);
        self.work_off()
    }

    /// Does what depends on the wall clock, and goes on with what had to wait for a seal or a schema.
    pub fn tick(&mut self, now_ms: i64) -> Result<(), TaskError> {
        self.report_failed_seal()?;
        (self.now, self.pending) = (now_ms, None);
        self.scanning.renew_allowance();
        if self.is_seal_pending && !self.resume_seal()? {
            return Ok(());
        }
        self.work_off()?;
        self.queue_deferred()?;
        if self.is_between_calls() {
            self.find_first_waiting()?;
            self.follow_inputs();
            self.move_timer_clock();
        }
        let is_drained = self.is_drained();
        let times = InputTimes { inputs: &self.inputs, current: None, is_eager: self.is_eager, now: now_ms };
        for (node, idle_close) in self.graph.nodes.iter().zip(&mut self.idle_close) {
            if let Some(timer) = &node.timer
                && let Some(fed) = &self.graph.clocks.of_stores[timer.clock]
                && idle_close.advance(timer, fed, &mut self.effects.state, times, is_drained)
            {
                (self.effects.backlog, self.is_dirty) = (true, true);
            }
        }
        self.work_off()?;
        self.is_dirty = self.is_dirty || self.progress() != self.sealed_progress;
        Ok(())
    }

    /// True only if a tick would do nothing, until the next record or the next set of queries.
    pub fn is_at_rest(&self) -> bool {
        let is_ahead = |source: &Source| self.effects.state.time(source.ahead[0]) != UNSET;
        let follows_clock = self.graph.may_follow_clock() || self.graph.clocks.sources.iter().any(is_ahead);
        let is_held = self.graph.clocks.buffers().any(|store| self.effects.state.has_stale_floor(store));
        let is_busy = follows_clock || is_held || self.has_orders_left();
        !self.is_dirty && self.broken.is_none() && self.is_drained() && !is_busy
    }

    /// Those of a task that has committed these positions.
    pub fn losses_at<'a>(positions: impl Iterator<Item = &'a Position>) -> Losses {
        saved_clocks::losses(&Vec::from_iter(positions.map(|position| Metadata::parse(&position.metadata))))
    }

    fn is_drained(&self) -> bool {
        !self.effects.backlog && self.pending.is_none() && self.inputs.iter().flatten().all(Input::is_drained)
    }

    /// Runs these queries, and no others, from the next record on. A new task must be given its queries
    /// before its first record. If the store cannot be read, the next call says so, and nothing more commits.
    pub fn set_queries(&mut self, queries: &QuerySet) {
        let offset = |(index, input): (usize, &Option<Input>)| {
            Some((self.graph.topic(index).to_owned(), input.as_ref()?.offset))
        };
        let offsets: Vec<_> = self.inputs.iter().enumerate().filter_map(offset).collect();
        let mut gone: BTreeSet<_> = self.effects.queries.destinations().collect();
        match self.effects.queries.replace(queries, &self.graph, &mut self.effects.state, &offsets) {
            Ok(changed) => self.is_dirty |= changed,
            Err(fault) => self.broken = Some(self.error(*fault, self.last_record)),
        }
        for kept in self.effects.queries.destinations() {
            gone.remove(&kept);
        }
        self.has_former_queries |=
            !gone.is_empty() && self.effects.outputs.iter().any(|output| gone.contains(&output.destination));
    }

    pub fn queued_bytes(&self, input: usize) -> usize {
        self.inputs.get(input).and_then(Option::as_ref).map_or(0, Input::queued_bytes)
    }

    /// All of the input below this has been processed.
    pub fn offset(&self, input: usize) -> Option<i64> {
        Some(self.inputs.get(input)?.as_ref()?.offset)
    }

    /// The memory that a commit would free. A buffer that cannot be sealed does not grow, and must not keep other
    /// tasks waiting for room.
    pub fn buffered_bytes(&self) -> usize {
        if self.can_seal() { self.effects.bytes() } else { 0 }
    }

    /// Work that can wait for a commit adds about this much to the open buffer at most, until the next call.
    pub fn set_room(&mut self, bytes: usize) {
        self.buffer_limit = BUFFER_LIMIT.min(self.effects.bytes().saturating_add(bytes));
    }

    /// Results may be due that a tick would release, or it would go on with a scan.
    pub fn has_backlog(&self) -> bool {
        (self.effects.backlog && !self.stands_still()) || self.has_orders_left()
    }

    pub fn has_uncommitted(&self) -> bool {
        self.is_dirty
    }

    #[inline]
    fn begin(&mut self, input: usize, now: i64) -> Result<&mut Input, TaskError> {
        if self.broken.is_some() {
            self.report_failed_seal()?;
        }
        self.now = now;
        let own = self.inputs.get_mut(input).and_then(Option::as_mut);
        own.ok_or_else(|| TaskError::Mismatch(format!("the task has no input {input}")))
    }

    /// Releases what is due, and takes queued records in the order of their times.
    fn work_off(&mut self) -> Result<(), TaskError> {
        while !self.effects.calls.is_waiting
            && self.pending.is_none()
            && self.effects.bytes() < self.buffer_limit
        {
            match self.work_once(|_, _| ()) {
                Ok(true) => {}
                Err(error) if !self.effects.calls.is_waiting => return self.wait_if_pending(error),
                Ok(false) | Err(_) => break,
            }
        }
        Ok(())
    }

    /// Tells whether there was anything to do. A record that it takes from a queue goes to `taken`.
    #[inline]
    fn work_once(&mut self, taken: impl FnOnce(usize, Queued)) -> Result<bool, TaskError> {
        if self.follow_orders()? {
            return Ok(true);
        }
        if self.stands_still() {
            return Ok(false);
        }
        if self.effects.backlog {
            return self.release_backlog().map(|()| true);
        }
        if self.fire_timer()? {
            return Ok(true);
        }
        let Some(input) = self.next_input() else { return Ok(false) };
        let Some(queued) = self.inputs[input].as_mut().and_then(Input::pop) else { return Ok(false) };
        if let Err(error) = queued.with_record(|record| self.process(input, record)) {
            let waits = std::mem::take(&mut self.effects.wants_to_wait);
            let own = self.begin(input, self.now)?;
            own.unpop(queued);
            own.is_stalled = waits;
            return if waits { Ok(true) } else { Err(error) };
        }
        taken(input, queued);
        Ok(true)
    }

    /// Gives the first timer that has due entries another share. What has left may have held a clock back.
    fn release_backlog(&mut self) -> Result<(), TaskError> {
        let state = &self.effects.state;
        let is_due = |node: &Node| {
            node.timer
                .as_ref()
                .is_some_and(|timer| state.may_be_due(timer, state.get(timer.clock, timer.register)))
        };
        let Some(node) = self.graph.nodes.iter().position(is_due) else {
            self.effects.backlog = false;
            self.advance_clocks();
            return Ok(());
        };
        self.unit(self.last_record, &Record::default(), |run, _| {
            run.release_due(&run.graph.nodes[node], &[])
        })?;
        self.is_dirty |= self.effects.bytes() > 0;
        Ok(())
    }

    #[inline]
    fn process(&mut self, input: usize, record: &Record<'_>) -> Result<(), TaskError> {
        let replay_until = self.graph.inputs[input].replay_until.get(self.partition_of(input) as usize);
        let is_replaying = replay_until.is_some_and(|until| record.offset < *until);
        self.scanning.end_slice();
        let time = self.unit((input, record.offset), record, |run, decoded| {
            run.is_replaying = is_replaying;
            (run.effects.calls.record, run.times.current) = (Some((input, record.offset)), Some(input));
            let time = run.read(&run.graph.inputs[input], decoded)?;
            run.effects.calls.answers.iter_mut().for_each(|queue| queue.leave_record((input, record.offset)));
            Ok(time)
        })?;
        if let Some(own) = &mut self.inputs[input] {
            own.fetched = own.fetched.max(record.offset.saturating_add(1));
            own.time = own.time.max(time.unwrap_or(UNSET));
            own.catch_up();
        }
        (self.last_record, self.is_dirty, self.timer_clock.is_fresh) = ((input, record.offset), true, false);
        if self.graph.clocks.follows_inputs && self.graph.calling.is_empty() {
            // If it waited for a tick, the timing of ticks would decide which of the next records are late.
            self.advance_clocks();
        }
        Ok(())
    }

    /// Does all of `work`, or none of it.
    #[inline]
    fn unit<T>(
        &mut self,
        (input, offset): (usize, i64),
        record: &Record<'_>,
        work: impl FnOnce(&mut Run<'_>, &mut Decoded) -> fault::Result<T>,
    ) -> Result<T, TaskError> {
        let (savepoint, partition) = (self.effects.savepoint(), self.partition_of(input));
        let mut run = Run {
            graph: &self.graph,
            globals: &self.globals,
            effects: &mut self.effects,
            origin: Origin { topic: self.graph.topic(input), partition, offset },
            subject: (record, Shape::OPAQUE),
            times: InputTimes { inputs: &self.inputs, current: None, is_eager: self.is_eager, now: self.now },
            is_releasing: false,
            is_replaying: false,
            fan_out: FanOut::default(),
        };
        let result = work(&mut run, &mut self.decoded);
        self.effects.calls.record = None;
        if result.is_err() {
            self.effects.roll_back(&savepoint);
            self.effects.calls.answers.iter_mut().for_each(AnswerQueue::rewind);
        }
        if !self.effects.calls.is_rehearsing {
            self.effects.state.settle();
            self.effects.calls.settle(result.is_ok());
        }
        result.map_err(|fault| self.error(*fault, (input, offset)))
    }

    #[inline]
    fn partition_of(&self, input: usize) -> u32 {
        self.graph.inputs.get(input).and_then(|input| input.partition).unwrap_or(self.partition)
    }

    #[cold]
    fn error(&self, fault: Fault, (input, offset): (usize, i64)) -> TaskError {
        match fault {
            Fault::Bad { cause, .. } | Fault::Stop(cause) => TaskError::Record {
                topic: self.graph.topic(input).to_owned(),
                partition: self.partition_of(input),
                offset,
                cause,
            },
            Fault::Stored(cause) => TaskError::Stored(cause),
            Fault::KeysApart(cause) => TaskError::KeysApart(cause),
            Fault::Store(error) => TaskError::Store(error),
            Fault::Unavailable(cause) => TaskError::Unavailable(cause),
            Fault::Pending(pending) => TaskError::Pending(pending),
        }
    }
}
