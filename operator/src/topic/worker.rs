//! The thread that reconciles one connection's topics, a batch at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use weir_crds::topic::{FINALIZER, ManagedTopic, ManagedTopicStatus};
use weir_deploy::durability::Reason;

use super::forecast::RateMeter;
use super::metrics::TopicMetrics;
use super::pass::{Finding, Item};
use super::queue::{Key, Queue, Signal};
use super::repairs::Repairs;
use super::{ANNOTATIONS, Site, disk, durability, in_time, pass, release, write};
use crate::scope::reference;

/// Bounds both the memory that a pass takes and the wait of a change that comes during one.
const BATCH: usize = 100;
const CONCURRENT_WRITES: usize = 16;
/// How long the cache may take to show a status that this worker wrote.
const CACHE_LAG: Duration = Duration::from_secs(30);

/// What is kept of a resource between passes. Losing it costs time only.
#[derive(Default)]
pub struct Memory {
    pub repairs: Repairs,
    pub meter: Option<Box<RateMeter>>,
    pub release_blocked_since: Option<Instant>,
    handled: Trigger,
}

/// The parts of a resource whose change calls for a pass. Its status is not among them.
#[derive(Default, PartialEq)]
struct Trigger {
    uid: Option<String>,
    generation: Option<i64>,
    deleting: bool,
    annotations: [Option<String>; ANNOTATIONS.len()],
}

impl Trigger {
    fn of(resource: &ManagedTopic) -> Self {
        Self {
            uid: resource.uid(),
            generation: resource.metadata.generation,
            deleting: resource.metadata.deletion_timestamp.is_some(),
            annotations: ANNOTATIONS.map(|key| resource.annotations().get(key).cloned()),
        }
    }
}

pub struct Worker {
    site: Arc<Site>,
    metrics: TopicMetrics,
    queue: Queue,
    memories: HashMap<Key, Memory>,
    /// Statuses that were written and that the cache does not show yet.
    written: HashMap<Key, (Box<ManagedTopicStatus>, Instant)>,
    ledger_shortfall: Option<Reason>,
}

impl Worker {
    pub fn new(site: Arc<Site>, metrics: TopicMetrics) -> Self {
        Self {
            site,
            metrics,
            queue: Queue::default(),
            memories: HashMap::new(),
            written: HashMap::new(),
            ledger_shortfall: None,
        }
    }

    pub fn run(mut self, signals: &Receiver<Signal>) {
        let mut next_resync = Instant::now();
        loop {
            let now = Instant::now();
            let due = self.queue.due(now).map_or(next_resync, |due| due.min(next_resync));
            let first = signals.recv_timeout(due.saturating_duration_since(now)).ok();
            let (mut unready, mut everything) = (false, next_resync <= Instant::now());
            for signal in first.into_iter().chain(signals.try_iter()) {
                match signal {
                    Signal::Changed(key) => self.notice(key),
                    Signal::Unready => unready = true,
                    Signal::Everything => everything = true,
                    Signal::Stop => return self.metrics.forget(&self.site.connection),
                }
            }
            if everything {
                next_resync = Instant::now() + self.site.settings().topic_resync;
            }
            if everything || unready {
                let resources = self
                    .site
                    .own_resources()
                    .into_iter()
                    .filter(|resource| everything || !resource.is_ready());
                resources.for_each(|resource| self.queue.push_routine(reference(&*resource)));
            }
            self.reconcile_batch();
            if everything {
                self.review_ledger();
            }
            self.metrics.count_topics(&self.site, self.ledger_shortfall);
        }
    }

    fn review_ledger(&mut self) {
        let Ok(connection) = self.site.context.connections.get(&self.site.connection) else { return };
        match durability::review_ledger(&self.site, &connection, self.ledger_shortfall) {
            Ok(shortfall) => self.ledger_shortfall = shortfall,
            Err(error) => {
                tracing::debug!(connection = connection.name, %error, "the ledger was not reviewed")
            }
        }
    }

    fn notice(&mut self, key: Key) {
        let resource = self.site.resources.get(&key);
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
        let (site, started) = (self.site.clone(), Instant::now());
        self.written.retain(|_, (_, at)| at.elapsed() < CACHE_LAG);
        let created = |key: &Key| site.resources.get(key).and_then(|resource| resource.creation_timestamp());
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

        let connection = site.context.connections.get(&site.connection);
        if connection.as_ref().is_err_and(|unavailable| unavailable.is_pending()) {
            return leaving.into_iter().chain(staying).for_each(|item| self.keep(item, true));
        }
        let connection = connection.as_deref().map_err(|unavailable| unavailable.clone().into());
        release::release(&site, connection.clone(), &mut leaving);
        let reconciled = connection.and_then(|connection| {
            pass::reconcile(&site, connection, &mut staying)?;
            durability::review(&site, connection, &mut staying);
            disk::measure(connection, &mut staying, site.settings().topic_resync);
            Ok(())
        });
        site.context.metrics.reconciled("topic", started, reconciled.is_ok());
        if let Err(problem) = reconciled {
            for item in staying.iter_mut().filter(|item| !item.settled) {
                item.finding = Finding::Unknown(problem.clone());
            }
        }
        self.metrics.checked(&site.connection, staying.len());
        self.publish(leaving.into_iter().chain(staying).collect());
    }

    fn load(&mut self, key: Key) -> Option<Item> {
        let resource =
            self.site.resources.get(&key).filter(|resource| resource.spec.connection == self.site.connection);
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
        let site = &self.site;
        let writes =
            stream::iter(items).map(async |item| (in_time(write::publish(&site.context, &item)).await, item));
        for (written, item) in
            site.runtime.block_on(writes.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>())
        {
            for change in
                item.notes.iter().map(|note| note.reason).chain(item.attempts.created.then_some("Created"))
            {
                self.metrics.changed(&self.site.connection, change);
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
