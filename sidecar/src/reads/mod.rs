//! Store queries: answers a request from the copies of whichever pods have them.
//!
//! Only a `StateStore` is ever read, and it holds only committed writes. `catalog::epoch_check` says why an
//! owner's answer does not go backwards. Nothing here starts a thread or a client before the first request.

mod access;
mod keys;
mod local;
mod manifest;
mod memory;
pub mod params;
mod peers;
mod search;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use access::Access;
use axum::http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use futures::{StreamExt, stream::FuturesUnordered};
use local::Local;
pub use manifest::follow_manifest;
use memory::AnswerBudget;
pub use memory::Share;
use params::{Cursor, Params, Partitions, Route};
use parking_lot::Mutex;
use peers::{FORWARDED, Peers};
use tokio::time::{sleep, timeout_at};
use weir_crds::pipeline::Format;
use weir_engine::Lookup;
use weir_plan::Ordinal;

use crate::{
    catalog::{
        QueryableStore,
        answer::{Entry, Hit, Kind, PAGE_BYTES, Page, Reason, Refusal, StoreList},
    },
    process::Process,
    topologies::Topologies,
    topology::Topology,
};

/// One request.
pub struct Call {
    route: Route,
    store: String,
    params: Params,
    authorization: Option<HeaderValue>,
    forwarded: Option<HeaderValue>,
    arrived: Instant,
    /// What it last waited for.
    obstacle: Mutex<String>,
}

impl Call {
    pub fn new(route: Route, store: String, params: Params, headers: &HeaderMap) -> Self {
        let (authorization, forwarded) =
            (headers.get(AUTHORIZATION).cloned(), headers.get(FORWARDED).cloned());
        Self {
            route,
            store,
            params,
            authorization,
            forwarded,
            arrived: Instant::now(),
            obstacle: Mutex::default(),
        }
    }

    pub fn is_forwarded(headers: &HeaderMap) -> bool {
        headers.contains_key(FORWARDED)
    }

    fn note(&self, obstacle: String) {
        *self.obstacle.lock() = obstacle;
    }
}

/// A request, bound to its store.
struct Query<'a> {
    call: &'a Call,
    topology: Arc<Topology>,
    served: Arc<QueryableStore>,
    lookup: Arc<Lookup>,
    /// Where to look first. Empty unless it is for one key of a task's store.
    home: Vec<u32>,
}

/// What one partition is asked for.
#[derive(Clone)]
struct PartitionRequest {
    from: Cursor,
    limit: usize,
    min_offset: Option<i64>,
}

pub struct Reader {
    pub process: Arc<Process>,
    topologies: Arc<Topologies>,
    pub access: Access,
    local: Local,
    peers: Peers,
    memory: AnswerBudget,
    timeout: Duration,
    /// Before a pod is asked again, and before a standby is asked as well.
    pause: Duration,
}

impl Reader {
    /// There is none unless the app is queryable.
    pub fn new(topologies: &Arc<Topologies>) -> Option<Self> {
        let process = &topologies.main.process;
        let (reads, timers) = (&process.settings.reads, &process.settings.timers);
        reads.are_on().then(|| Self {
            process: process.clone(),
            topologies: topologies.clone(),
            access: Access::new(reads.stores_token_file.clone(), timers.metadata_interval),
            local: Local::new(),
            peers: Peers::new(reads.peers.clone(), reads.stores_timeout / 4),
            memory: AnswerBudget::new(process.budget.answers),
            timeout: reads.stores_timeout,
            pause: timers.retry_backoff / 5,
        })
    }

    pub fn list(&self) -> Result<StoreList, Refusal> {
        let mut stores: Vec<_> =
            self.topologies.main.catalog.stores()?.iter().map(|store| store.info(None)).collect();
        for name in self.topologies.main.catalog.topologies() {
            stores.extend(
                self.topology(Some(&name))?.catalog.stores()?.iter().map(|store| store.info(Some(&name))),
            );
        }
        Ok(StoreList { stores })
    }

    pub async fn get(&self, call: &Call) -> Result<(Hit, Share), Refusal> {
        let query = self.bind(call).await?;
        let (Page { mut entries, positions, .. }, share) = self.answer(&query).await?;
        let Some(entry) = entries.pop() else {
            let message = match call.params.partitions(query.served.partitions)? {
                Partitions::Only(only) if !query.home.is_empty() && query.served.partitions > 1 => {
                    format!("partition {only} has no such key; without partition, the key's own is found")
                }
                _ => "the store has no such key".to_owned(),
            };
            return Err(Refusal { positions, ..Refusal::new(Reason::KeyNotFound, message) });
        };
        Ok((Hit { entry, positions }, share))
    }

    pub async fn page(&self, call: &Call) -> Result<(Page, Share), Refusal> {
        self.answer(&self.bind(call).await?).await
    }

    fn topology(&self, name: Option<&str>) -> Result<Arc<Topology>, Refusal> {
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return Ok(self.topologies.main.clone());
        };
        self.topologies.main.catalog.stores()?;
        if !self.topologies.main.catalog.topologies().contains(name) {
            return Err(Refusal::new(Reason::StoreNotFound, format!("the app has no topology {name:?}")));
        }
        self.topologies
            .named(name)
            .ok_or_else(|| Refusal::unavailable(format!("this pod has not started the topology {name} yet")))
    }

    async fn bind<'a>(&self, call: &'a Call) -> Result<Query<'a>, Refusal> {
        let topology = self.topology(call.params.topology.as_deref())?;
        let served = topology.catalog.stores()?.into_iter().find(|store| store.plan.name == call.store);
        let served = served.ok_or_else(|| self.no_such_store(&call.store))?;
        let wrong_kind = |message: &str| Refusal::new(Reason::WrongStoreKind, message);
        match (served.kind, call.route) {
            (Kind::KeyValue, Route::Windows) => {
                return Err(wrong_kind("the store has no windows; ask for /keys"));
            }
            (Kind::Window | Kind::Session, Route::Key | Route::Keys) => {
                return Err(wrong_kind("the store holds windows; ask for /windows?key=KEY"));
            }
            _ => {}
        }
        let (keys, home) = if served.key.format() == Format::Avro {
            let (params, served) = (call.params.clone(), served.clone());
            call.note("the Schema Registry has not answered".to_owned());
            self.in_time(call, self.local.briefly(move || keys::bound(&params, &served))).await?
        } else {
            keys::bound(&call.params, &served)?
        };
        let lookup = Lookup::new(served.plan.kind, keys, call.params.times()?);
        let lookup = lookup.ok_or_else(|| self.no_such_store(&call.store))?.into();
        let query = Query { call, topology, served, lookup, home };
        if call.forwarded.as_ref().is_some_and(|expected| *expected != query.fingerprint()) {
            return Err(Refusal::unavailable("the pod at its address has a store of another changelog"));
        }
        Ok(query)
    }

    fn no_such_store(&self, name: &str) -> Refusal {
        let known = self.list().into_iter().flat_map(|list| list.stores).map(|store| match store.topology {
            Some(topology) => format!("{} (with topology={topology})", store.name),
            None => store.name,
        });
        let known = known.collect::<Vec<_>>().join(", ");
        let others = if known.is_empty() { known } else { format!("; the app has {known}") };
        Refusal::new(Reason::StoreNotFound, format!("there is no store {name:?} to read{others}"))
    }

    async fn answer(&self, query: &Query<'_>) -> Result<(Page, Share), Refusal> {
        let Call { params, forwarded, .. } = query.call;
        let is_search =
            !query.home.is_empty() && params.partitions(query.served.partitions)? == Partitions::Natural;
        let (mut page, share) = match is_search {
            true => self.search(query).await?,
            false => self.gather(query, &query.partitions()?, params.cursor()?, params.min_offset).await?,
        };
        page.hint.take_if(|_| forwarded.is_none());
        Ok((page, share))
    }

    /// Goes through the partitions, which ascend, until the page is full.
    async fn gather(
        &self,
        query: &Query<'_>,
        partitions: &[u32],
        cursor: Cursor,
        min_offset: Option<i64>,
    ) -> Result<(Page, Share), Refusal> {
        let (call, limit) = (query.call, query.call.params.limit()?);
        let (mut page, mut share, mut bytes) = (Page::default(), self.memory.share(), 0);
        for partition in partitions.iter().copied().filter(|partition| *partition >= cursor.partition) {
            let is_slow = call.route != Route::Key && call.arrived.elapsed() > self.timeout / 2;
            if page.entries.len() >= limit || bytes >= PAGE_BYTES || is_slow && !page.positions.is_empty() {
                page.next = Some(Cursor::start_of(partition).encode());
                break;
            }
            let from =
                if partition == cursor.partition { cursor.clone() } else { Cursor::start_of(partition) };
            let piece = PartitionRequest { from, limit: limit - page.entries.len(), min_offset };
            let part = match call.forwarded {
                Some(_) => {
                    call.note("the pod has not answered".to_owned());
                    self.in_time(call, self.read_own(query, &piece)).await?
                }
                None => self.in_time(call, self.read_anywhere(query, &piece)).await.map_err(|refusal| {
                    Refusal::new(refusal.reason, format!("{}: {}", query.name_of(partition), refusal.message))
                })?,
            };
            let size = part.entries.iter().map(Entry::bytes).sum();
            share.grow(size)?;
            bytes += size;
            page.entries.extend(part.entries);
            page.positions.extend(part.positions);
            (page.next, page.hint) = (part.next, part.hint);
            if page.next.is_some() {
                break;
            }
        }
        Ok((page, share))
    }

    async fn in_time<T>(
        &self,
        call: &Call,
        work: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let outcome = timeout_at((call.arrived + self.timeout).into(), work).await;
        outcome.unwrap_or_else(|_| Err(Refusal::unavailable(call.obstacle.lock())))
    }

    /// Takes the first answer from the pods that should have a copy, and follows the task if it moves.
    async fn read_anywhere(&self, query: &Query<'_>, piece: &PartitionRequest) -> Result<Page, Refusal> {
        let (unit, call) = (query.served.unit(piece.from.partition), query.call);
        let holders =
            || query.topology.catalog.holders(&unit, self.process.ordinal, call.params.accepts_stale());
        loop {
            let pods = holders();
            call.note(
                pods.first()
                    .map_or("no pod has its task".to_owned(), |pod| format!("pod {pod} has not answered")),
            );
            let mut asked: FuturesUnordered<_> =
                (0..).zip(&pods).map(|(rank, pod)| self.keep_asking(*pod, rank, query, piece)).collect();
            let moved = async {
                while holders() == pods {
                    sleep(self.pause).await;
                }
            };
            tokio::select! { biased; Some(answer) = asked.next() => return answer, () = moved => {} }
        }
    }

    async fn keep_asking(
        &self,
        pod: Ordinal,
        rank: u32,
        query: &Query<'_>,
        piece: &PartitionRequest,
    ) -> Result<Page, Refusal> {
        if rank > 0 {
            sleep(self.pause * rank).await;
        }
        loop {
            let answer = if pod == self.process.ordinal {
                self.read_own(query, piece).await
            } else {
                let answer = self.peers.read(pod, query, piece, &self.memory).await;
                let outcome = if answer.is_ok() { "ok" } else { "failed" };
                self.process.metrics.store_forwards.with_label_values(&[outcome]).inc();
                answer
            };
            match answer {
                Err(Refusal { reason: Reason::Unavailable, message, .. }) => {
                    query.call.note(format!("pod {pod}: {message}"));
                }
                answer => return answer,
            }
            sleep(self.pause).await;
        }
    }

    async fn read_own(&self, query: &Query<'_>, piece: &PartitionRequest) -> Result<Page, Refusal> {
        let (page, params) = (self.local.read(query, piece, self.pause).await?, &query.call.params);
        let Some(least) = piece.min_offset else { return Ok(page) };
        let named = params.partitions(query.served.partitions)?;
        let is_meant = |partition| !matches!(named, Partitions::Only(only) if only != partition);
        match page.positions.iter().find(|position| is_meant(position.partition) && position.offset < least) {
            Some(behind) => {
                Err(Refusal::unavailable(format!("its copy is at offset {}, below minOffset", behind.offset)))
            }
            None => Ok(page),
        }
    }
}

impl Query<'_> {
    /// Ascending. A global store is read as one, whatever its topic has.
    fn partitions(&self) -> Result<Vec<u32>, Refusal> {
        let (served, params) = (&self.served, &self.call.params);
        let partitions = match params.partitions(served.partitions)? {
            Partitions::Only(partition) => vec![partition],
            Partitions::Natural | Partitions::All => Vec::from_iter(0..served.partitions),
        };
        if params.min_offset.is_some() && partitions.len() > 1 {
            return Err(Refusal::ambiguous_offset());
        }
        Ok(if served.is_global() { vec![0] } else { partitions })
    }

    fn name_of(&self, partition: u32) -> String {
        let store = &self.served.plan.name;
        if self.served.is_global() {
            format!("store {store}")
        } else {
            format!("partition {partition} of {store}")
        }
    }

    fn fingerprint(&self) -> String {
        self.served.topic_id.map_or_else(|| "unknown".to_owned(), String::from)
    }
}
