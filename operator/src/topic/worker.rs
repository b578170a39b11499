//! The thread that reconciles one connection's topics, a batch at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use weir_crds::{
    Reason,
    topic::{FINALIZER, ManagedTopicStatus},
};

use super::item::{Finding, Item, Memory, Trigger};
use super::metrics::TopicMetrics;
use super::queue::{Key, Queue};

use super::{disk, durability, pass, release, write};
use crate::api_server::in_time;
use crate::scope::reference;
use crate::topic_context::{TopicContext, WorkerSignal};

/// Bounds both the memory that a pass takes and the wait of a change that comes during one.
const BATCH: usize = 100;
const CONCURRENT_WRITES: usize = 16;
/// How long the cache may take to show a status that this worker wrote.
const CACHE_LAG: Duration = Duration::from_secs(30);

pub struct Worker {
    shared: Arc<TopicContext>,
    metrics: TopicMetrics,
    queue: Queue,
    memories: HashMap<Key, Memory>,
    /// Statuses that were written and that the cache does not show yet.
    written: HashMap<Key, (Box<ManagedTopicStatus>, Instant)>,
    ledger_shortfall: Option<Reason>,
}

impl Worker {
    pub fn new(shared: Arc<TopicContext>, metrics: TopicMetrics) -> Self {
        Self {
            shared,
            metrics,
            queue: Queue::default(),
            memories: HashMap::new(),
            written: HashMap::new(),
            ledger_shortfall: None,
        }
    }

    pub fn run(mut self, signals: &Receiver<WorkerSignal>) {
        let mut next_resync = Instant::now();
        loop {
            let now = Instant::now();
            let due = self.queue.due(now).map_or(next_resync, |due| due.min(next_resync));
            let first = signals.recv_timeout(due.saturating_duration_since(now)).ok();
            let (mut unready, mut everything) = (false, next_resync <= Instant::now());
            for signal in first.into_iter().chain(signals.try_iter()) {
                match signal {
                    WorkerSignal::Changed(key) => self.notice(key),
                    WorkerSignal::Unready => unready = true,
                    WorkerSignal::Everything => everything = true,
                    WorkerSignal::Stop => return self.metrics.forget(&self.shared.connection),
                }
            }
            if everything {
                next_resync = Instant::now() + self.shared.settings().topic_resync;
            }
            if everything || unready {
                let resources = self
                    .shared
                    .own_resources()
                    .into_iter()
                    .filter(|resource| everything || !resource.is_ready());
                resources.for_each(|resource| self.queue.push_routine(reference(&*resource)));
            }
            self.reconcile_batch();
            if everything {
                self.review_ledger();
            }
            self.metrics.count_topics(&self.shared, self.ledger_shortfall.as_ref());
        }
    }

    fn review_ledger(&mut self) {
        let Ok(connection) = self.shared.context.connections.get(&self.shared.connection) else { return };
        match durability::review_ledger(&self.shared, &connection, self.ledger_shortfall.as_ref()) {
            Ok(shortfall) => self.ledger_shortfall = shortfall,
            Err(error) => {
                tracing::debug!(connection = connection.name, %error, "the ledger was not reviewed")
            }
        }
    }

    fn notice(&mut self, key: Key) {
        let resource = self.shared.resources.get(&key);
        let status = resource.as_ref().and_then(|resource| resource.status.as_ref());
        if self.written.get(&key).is_some_and(|(written, _)| status == Some(written)) {
            self.written.remove(&key);
        }
        let handled = self.memories.get(&key).map(|memory| &memory.handled);
        if handled.is_none() || handled != resource.map(|resource| Trigger::of(&resource)).as_ref() {
            self.queue.push(key);
        }
    }

    fn reconcile_batch(&mut self) {
        let (shared, started) = (self.shared.clone(), Instant::now());
        self.written.retain(|_, (_, at)| at.elapsed() < CACHE_LAG);
        let created =
            |key: &Key| shared.resources.get(key).and_then(|resource| resource.creation_timestamp());
        let keys = self.queue.take(BATCH, Instant::now(), created);
        let mut items: Vec<_> = keys.into_iter().filter_map(|key| self.load(key)).collect();
        if items.is_empty() {
            return;
        }
        // Of two claims to a topic the older comes first, and so it wins.
        items.sort_by_cached_key(|item| {
            (item.resource.creation_timestamp(), item.resource.namespace(), item.resource.name_any())
        });
        let (mut leaving, mut staying): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| item.resource.metadata.deletion_timestamp.is_some());

        let connection = shared.context.connections.get(&shared.connection);
        if connection.as_ref().is_err_and(|unavailable| unavailable.reason == Reason::Connecting) {
            return leaving.into_iter().chain(staying).for_each(|item| self.keep(item, true));
        }
        let connection = connection.as_deref().map_err(|unavailable| unavailable.clone().into());
        release::release(&shared, connection.clone(), &mut leaving);
        let reconciled = connection.and_then(|connection| {
            pass::reconcile(&shared, connection, &mut staying)?;
            durability::review(&shared, connection, &mut staying);
            disk::measure(connection, &mut staying, shared.settings().topic_resync);
            Ok(())
        });
        shared.context.metrics.reconciled("topic", started, reconciled.is_ok());
        if let Err(problem) = reconciled {
            for item in staying.iter_mut().filter(|item| !item.settled) {
                item.finding = Finding::Unknown(problem.clone());
            }
        }
        self.metrics.checked(&shared.connection, staying.len());
        self.publish(leaving.into_iter().chain(staying).collect());
    }

    fn load(&mut self, key: Key) -> Option<Item> {
        let resource = self
            .shared
            .resources
            .get(&key)
            .filter(|resource| resource.spec.connection == self.shared.connection);
        let uid = resource.as_ref().and_then(|resource| resource.uid());
        let memory = self.memories.remove(&key).filter(|memory| memory.handled.uid == uid);
        if memory.is_none() {
            self.written.remove(&key);
            self.queue.settle(&key);
        }
        let mut resource = resource?;
        if resource.metadata.deletion_timestamp.is_some()
            && !resource.finalizers().iter().any(|name| name == FINALIZER)
        {
            return None;
        }
        if let Some((status, _)) = self.written.get(&key) {
            Arc::make_mut(&mut resource).status = Some(ManagedTopicStatus::clone(status));
        }
        let memory = Memory { handled: Trigger::of(&resource), ..memory.unwrap_or_default() };
        Some(Item::new(resource, memory))
    }

    fn publish(&mut self, items: Vec<Item>) {
        let shared = &self.shared;
        let writes = stream::iter(items)
            .map(async |item| (in_time(write::publish(&shared.context, &item)).await, item));
        for (written, item) in
            shared.runtime.block_on(writes.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>())
        {
            for change in item
                .notes
                .iter()
                .map(|note| note.reason.clone())
                .chain(item.attempts.created.then_some(Reason::Created))
            {
                self.metrics.changed(&self.shared.connection, change);
            }
            let retry = written.is_err() || item.is_worth_retrying();
            match written {
                Ok(Some(status)) => {
                    self.written.insert(reference(&*item.resource), (Box::new(status), Instant::now()));
                }
                Ok(None) => {}
                Err(error) => {
                    let (namespace, name) = (item.resource.namespace(), item.resource.name_any());
                    tracing::info!(namespace, name, %error, "a ManagedTopic was not updated, and is tried again");
                }
            }
            self.keep(item, retry);
        }
    }

    fn keep(&mut self, item: Item, retry: bool) {
        let key = reference(&*item.resource);
        if retry {
            self.queue.retry(key.clone(), Instant::now());
        } else {
            self.queue.settle(&key);
        }
        self.memories.insert(key, item.memory);
    }
}
