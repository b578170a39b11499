//! What a task knows of its queries: where each started, what it has counted, and whether it is parked.
//!
//! Invariant: all of that is rows of a store, written in the batch that holds the outputs and the offsets
//! which they describe. So whoever runs the task next finds rows that fit its offsets exactly: either the
//! query has started and goes on, or nothing of it was committed and it starts there.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_plan::QueryId;
use weir_plan::report::{Problem, QueryProgress, Reason};

use super::{Attached, QueryOrder, QuerySet};
use crate::fault::{Fault, Result};
use crate::graph::Graph;
use crate::state::{Row, State};
use crate::{Cause, Step};

/// The counts change with every commit, so they have a small row of their own.
const STANDING: u8 = b's';
const COUNTS: u8 = b'c';

const MAX_MESSAGE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome {
    Wrote(u32),
    Failed,
}

#[derive(Default)]
pub(crate) struct QueryStates {
    /// By the index of each attachment's store.
    by_store: BTreeMap<usize, AttachedStates>,
    /// The store, the query's position and the outcome. Unlike a sum, this can be rolled back.
    pub journal: Vec<(usize, usize, Outcome)>,
    /// Kept for its allocation.
    pub candidates: Vec<usize>,
    /// For the next batch.
    news: Vec<(QueryId, Option<QueryProgress>)>,
    /// For the next batch: the failures that `news` tells of in part.
    pub withheld: Vec<(QueryId, String)>,
}

#[derive(Default)]
struct AttachedStates {
    attached: Arc<Attached>,
    /// As `attached.orders`.
    entries: Vec<Entry>,
}

struct Entry {
    progress: QueryProgress,
    /// The record that `progress.failure` tells of may still be rolled back.
    first_failure: Option<Cause>,
    standing_changed: bool,
    counts_changed: bool,
}

impl QueryStates {
    #[inline]
    pub fn attached(&self, store: usize) -> Option<Arc<Attached>> {
        self.by_store
            .get(&store)
            .filter(|states| !states.entries.is_empty())
            .map(|states| states.attached.clone())
    }

    #[inline]
    pub fn is_parked(&self, store: usize, position: usize) -> bool {
        let entry = self.by_store.get(&store).and_then(|states| states.entries.get(position));
        entry.is_none_or(|entry| entry.progress.parked.is_some())
    }

    pub fn fail(&mut self, store: usize, position: usize, cause: Cause) {
        self.journal.push((store, position, Outcome::Failed));
        if let Some(entry) = self.entry(store, position) {
            entry.first_failure.get_or_insert(cause);
        }
    }

    pub fn park(&mut self, store: usize, position: usize, reason: Reason, message: String) {
        if let Some(entry) = self.entry(store, position) {
            entry.progress.parked = Some(Problem { reason, message: clipped(message) });
            entry.standing_changed = true;
        }
    }

    fn entry(&mut self, store: usize, position: usize) -> Option<&mut Entry> {
        self.by_store.get_mut(&store)?.entries.get_mut(position)
    }

    /// Those that the outputs of the queries carry.
    pub fn destinations(&self) -> impl Iterator<Item = usize> {
        let queries =
            self.by_store.values().flat_map(|states| &states.attached.orders).flat_map(|order| &order.query);
        queries.map(|query| query.destination)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.journal.as_slice())
    }

    /// Puts `set` in force from `offsets` on. Says whether there is anything to commit. If it fails,
    /// nothing has changed.
    pub fn replace(
        &mut self,
        set: &QuerySet,
        graph: &Graph,
        state: &mut State,
        offsets: &[(String, i64)],
    ) -> Result<bool> {
        self.write(state);
        let mut next = BTreeMap::new();
        for node in &graph.nodes {
            let Step::Attach(attach) = &node.step else { continue };
            let (pipeline, store) = (&attach.pipeline, &attach.store);
            let attached = set.0.get(pipeline).cloned().unwrap_or_default();
            let known = self.by_store.get(store).into_iter().flat_map(AttachedStates::progress);
            let mut known: BTreeMap<_, _> = known.collect();
            let entry = |order: &QueryOrder| {
                let held = known.remove(&order.id);
                let before =
                    held.cloned().map_or_else(|| load(state, *store, order.id), |held| Ok(Some(held)))?;
                let progress = follow(before, order, offsets);
                let changed = held != Some(&progress);
                Ok(Entry {
                    progress,
                    first_failure: None,
                    standing_changed: changed,
                    counts_changed: changed,
                })
            };
            let entries = attached.orders.iter().map(entry).collect::<Result<_>>()?;
            next.insert(
                *store,
                (AttachedStates { attached, entries }, known.into_keys().collect::<Vec<_>>()),
            );
        }
        for (store, (states, removed)) in next {
            for id in removed {
                [STANDING, COUNTS].into_iter().for_each(|kind| state.write(store, &key(kind, id), None));
                self.news.push((id, None));
            }
            self.by_store.insert(store, states);
        }
        self.write(state);
        Ok(!self.news.is_empty())
    }

    /// Writes the rows that have changed, and returns all that is new since the last batch.
    pub fn seal(&mut self, state: &mut State) -> Vec<(QueryId, Option<QueryProgress>)> {
        self.write(state);
        std::mem::take(&mut self.news)
    }

    fn write(&mut self, state: &mut State) {
        for (store, position, outcome) in self.journal.drain(..) {
            if let Some(entry) =
                self.by_store.get_mut(&store).and_then(|states| states.entries.get_mut(position))
            {
                entry.count(outcome);
            }
        }
        for (store, states) in &mut self.by_store {
            for (QueryOrder { id, .. }, entry) in states.attached.orders.iter().zip(&mut states.entries) {
                let progress = &entry.progress;
                if let Some(cause) = entry.first_failure.take_if(|_| progress.failure.is_some())
                    && entry.standing_changed
                {
                    self.withheld.extend(cause.withheld().map(|whole| (*id, whole.to_owned())));
                }
                if entry.standing_changed {
                    let standing = serde_json::to_vec(progress).unwrap_or_default();
                    state.write(*store, &key(STANDING, *id), Some(Row::new(0, &standing)));
                }
                if std::mem::take(&mut entry.standing_changed) | std::mem::take(&mut entry.counts_changed) {
                    let counts = [progress.matched.to_be_bytes(), progress.failed.to_be_bytes()];
                    state.write(*store, &key(COUNTS, *id), Some(Row::new(0, counts.as_flattened())));
                    self.news.push((*id, Some(progress.clone())));
                }
            }
        }
        state.settle();
    }
}

impl AttachedStates {
    fn progress(&self) -> impl Iterator<Item = (QueryId, &QueryProgress)> {
        self.attached.orders.iter().zip(&self.entries).map(|(order, entry)| (order.id, &entry.progress))
    }
}

impl Entry {
    fn count(&mut self, outcome: Outcome) {
        let progress = &mut self.progress;
        match outcome {
            Outcome::Wrote(records) => progress.matched = progress.matched.saturating_add(records.into()),
            Outcome::Failed => {
                progress.failed = progress.failed.saturating_add(1);
                if progress.failure.is_none() {
                    (progress.failure, self.standing_changed) =
                        (self.first_failure.as_ref().map(|cause| clipped(cause.to_string())), true);
                }
            }
        }
        self.counts_changed = true;
    }
}

/// A query that was parked has missed records, so it goes on with new starting offsets. One that was too
/// costly stays parked until it is edited.
fn follow(before: Option<QueryProgress>, order: &QueryOrder, offsets: &[(String, i64)]) -> QueryProgress {
    let new = || QueryProgress { revision: order.revision, starts: offsets.to_vec(), ..Default::default() };
    let progress = before.filter(|before| before.revision == order.revision).unwrap_or_else(new);
    match (&progress.parked, &order.query) {
        (Some(parked), _) if parked.reason == Reason::TooCostly => progress,
        (_, Err(problem)) => {
            let problem =
                Problem { reason: problem.reason.clone(), message: clipped(problem.message.clone()) };
            QueryProgress { parked: Some(problem), ..progress }
        }
        (Some(_), Ok(_)) => QueryProgress { parked: None, starts: offsets.to_vec(), ..progress },
        (None, Ok(_)) => progress,
    }
}

fn load(state: &State, store: usize, id: QueryId) -> Result<Option<QueryProgress>> {
    let rows = state.store(store);
    let (Some(standing), Some(counts)) = (rows.get(&key(STANDING, id))?, rows.get(&key(COUNTS, id))?) else {
        return Ok(None);
    };
    match (serde_json::from_slice(standing.value()), counts.value().as_chunks()) {
        (Ok(progress), ([matched, failed], [])) => Ok(Some(QueryProgress {
            matched: u64::from_be_bytes(*matched),
            failed: u64::from_be_bytes(*failed),
            ..progress
        })),
        _ => Err(Fault::corrupt("a query's row")),
    }
}

fn key(kind: u8, id: QueryId) -> [u8; 17] {
    let mut key = [kind; 17];
    key[1..].copy_from_slice(id.0.as_bytes());
    key
}

fn clipped(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    message
}
