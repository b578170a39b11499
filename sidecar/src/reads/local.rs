//! Reads this pod's own copy, on threads that exist only while there are readers.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::value::RawValue;
use tokio::sync::{Mutex, Semaphore};
use weir_engine::{Keys, Lookup, StoreError};
use weir_format::{Codec, FormatError};
use weir_kafka::TopicPartition;
use weir_plan::Ordinal;

use super::{PartitionRequest, Query, params::Cursor};
use crate::catalog::{
    LocalCopy, QueryableStore, Role,
    answer::{Entry, PAGE_BYTES, Page, Position, Reason, Refusal, Window},
    blocking,
    placement::Hint,
};
use crate::{
    json::to_json,
    store::{ChangelogPosition, PageBounds, StateStore, StorePage},
};

const POINT_READERS: usize = 2;
/// A scan looks through a store's unflushed writes while the engine waits. All scans together get a
/// tenth of the time for that.
const REST_FOR_EACH_LOCK: u32 = 9;

pub struct Local {
    points: Arc<Semaphore>,
    /// When the next scan may begin.
    scans: Arc<Mutex<Instant>>,
}

impl Local {
    pub fn new() -> Self {
        Self { points: Arc::new(Semaphore::new(POINT_READERS)), scans: Arc::new(Mutex::new(Instant::now())) }
    }

    /// For work that may wait for the disk or the Schema Registry.
    pub async fn briefly<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.points.clone().acquire_owned().await;
        blocking(move || work().inspect(|_| drop(turn))).await
    }

    pub async fn read(
        &self,
        query: &Query<'_>,
        piece: &PartitionRequest,
        pause: Duration,
    ) -> Result<Page, Refusal> {
        let Query { call, topology, served, lookup, .. } = query;
        let copy = topology.catalog.copy(served, &served.unit(piece.from.partition))?;
        let stale = call.params.accepts_stale();
        if !stale {
            confirm(query, &copy, pause).await?;
        }
        let job = Job {
            store: copy.store,
            served: served.clone(),
            lookup: lookup.clone(),
            piece: piece.clone(),
            pod: topology.process.ordinal,
            stale,
            times: call.params.times()?,
            may_respell: call.params.key_encoding.is_none(),
        };
        if lookup.exact().is_some() {
            return self.briefly(move || job.render(job.find()?)).await;
        }
        let mut turn = self.scans.clone().lock_owned().await;
        blocking(move || {
            std::thread::sleep(turn.saturating_duration_since(Instant::now()));
            let found = job.find()?;
            *turn = Instant::now() + found.0.locked_for * REST_FOR_EACH_LOCK;
            job.render(found)
        })
        .await
    }
}

async fn confirm(
    Query { call, served, .. }: &Query<'_>,
    copy: &LocalCopy,
    pause: Duration,
) -> Result<(), Refusal> {
    match &copy.role {
        Role::Owner => return copy.epoch_check.confirm(call.arrived).await,
        Role::Stopped(commit) => return copy.epoch_check.confirm_stopped(commit, call.arrived).await,
        Role::Unproven(why) => {
            let remedy = "Its files may lack the last commit; add stale=true to accept them";
            return Err(Refusal::unavailable(format!("{why}. {remedy}")));
        }
        Role::Follower => {}
    }
    if !served.is_global() {
        return Err(Refusal::unavailable("the pod has only a standby copy; add stale=true to accept one"));
    }
    let partitions = (0..served.partitions).map(|index| TopicPartition::new(&served.plan.changelog, index));
    for (partition, end) in copy.epoch_check.ends(&served.ends, partitions.collect(), call.arrived).await? {
        let mut wait = pause / 64;
        while open(&copy.store)?.mark(partition.partition).is_none_or(|mark| mark.offset < end) {
            call.note(format!("the pod's copy has not reached offset {end} of {partition}"));
            tokio::time::sleep(wait).await;
            wait = pause.min(2 * wait);
        }
    }
    Ok(())
}

fn open(store: &Weak<StateStore>) -> Result<Arc<StateStore>, Refusal> {
    store.upgrade().ok_or_else(|| Refusal::unavailable("the pod has closed its copy"))
}

struct Job {
    store: Weak<StateStore>,
    served: Arc<QueryableStore>,
    lookup: Arc<Lookup>,
    piece: PartitionRequest,
    pod: Ordinal,
    stale: bool,
    times: RangeInclusive<i64>,
    may_respell: bool,
}

impl Job {
    /// A key that is not there as it was typed is looked for as the partition's own keys are spelled.
    fn find(&self) -> Result<(StorePage, Option<Hint>), Refusal> {
        let (served, store, Cursor { partition, stored_key }) =
            (&self.served, open(&self.store)?, &self.piece.from);
        // A store that was closed, or whose failure the supervisor knows, is about to be replaced.
        let failed = |error: StoreError| match store.failure() {
            Some(_) => Refusal::unavailable(error),
            None => Refusal::new(Reason::StoreFailed, error),
        };
        let bounds = PageBounds { from: stored_key, entries: self.piece.limit, bytes: PAGE_BYTES };
        let mut page = store.page(&self.lookup, bounds).map_err(failed)?;
        let (placement, respells) = (&served.placement, self.may_respell && served.key.has_spellings());
        let is_open = page.entries.is_empty() && !served.is_global() && (respells || !placement.is_fixed());
        let (Keys::One(key), true) = (self.lookup.keys(), is_open) else { return Ok((page, None)) };

        let sample = served.samples.of(&store, served.plan.kind, *partition).map_err(failed)?;
        let mut spellings = if respells { placement.spellings(key, &sample)? } else { Vec::new() };
        let lookup =
            |key: &Vec<u8>| Lookup::new(served.plan.kind, Keys::One(key.clone()), self.times.clone());
        for lookup in spellings.iter().filter_map(lookup) {
            let mut other = store.page(&lookup, bounds).map_err(failed)?;
            other.locked_for += page.locked_for;
            if !other.entries.is_empty() {
                return Ok((other, None));
            }
            // The earlier position stays, since the first spelling may have been written after it.
            page.next = page.next.into_iter().chain(other.next).min();
            page.locked_for = other.locked_for;
        }
        spellings.push(key.clone());
        Ok((page, (!placement.is_fixed()).then(|| placement.hint(&spellings, *partition, &sample))))
    }

    fn render(&self, (page, hint): (StorePage, Option<Hint>)) -> Result<Page, Refusal> {
        let StorePage { entries, mut next, marks, .. } = page;
        let (partition, global) = (self.piece.from.partition, self.served.is_global());
        let position = |partition| {
            let ChangelogPosition { offset, seen_end, .. } =
                marks.get(&partition).copied().unwrap_or(ChangelogPosition::at_end(0, 0));
            let lag = (seen_end - offset).try_into().unwrap_or(0);
            Position { partition, offset, pod: self.pod.0, stale: self.stale, lag }
        };
        let read = if global { 0..self.served.partitions } else { partition..partition + 1 };
        let (mut page, mut bytes) =
            (Page { positions: read.map(position).collect(), hint, ..Page::default() }, 0);
        for (stored, row) in entries {
            // JSON can be many times the size of what is stored.
            if bytes >= PAGE_BYTES {
                next = Some(stored);
                break;
            }
            let found = self.lookup.found(&stored, &row);
            let found =
                found.ok_or_else(|| Refusal::new(Reason::StoreFailed, "a stored entry is damaged"))?;
            let (key, key_base64) = show(&self.served.stored_key, found.key)?;
            let (value, value_base64) = show(&self.served.value, found.value)?;
            let window = found.window.map(|(start, end)| Window { start, end });
            let (timestamp, partition) = (found.timestamp, (!global).then_some(partition));
            let entry = Entry { key, key_base64, window, value, value_base64, timestamp, partition };
            bytes += entry.bytes();
            page.entries.push(entry);
        }
        page.next = next.map(|next| Cursor { partition, stored_key: next.to_vec() }.encode());
        Ok(page)
    }
}

/// As JSON, or else in base64, so that one odd entry does not end a scan.
fn show(codec: &Codec, bytes: &[u8]) -> Result<(Option<Box<RawValue>>, Option<String>), Refusal> {
    match to_json(codec, Some(bytes)).map_err(anyhow::Error::downcast) {
        Ok(json) => Ok((Some(json), None)),
        Err(Ok(FormatError::Unavailable(cause))) => Err(Refusal::unavailable(cause)),
        Err(_) => Ok((None, Some(STANDARD.encode(bytes)))),
    }
}
