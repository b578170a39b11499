//! One transaction: outputs, changelog records and input offsets commit together, or not at all.
//!
//! Invariant: a store gets a batch's writes only after the broker has confirmed the commit.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use weir_engine::{Batch, Position, StoreChanges};
use weir_kafka::{CommittedOffset, Delivered, ErrorKind, KafkaError, TopicPartition};
use weir_plan::range::{ChangelogRange, Ranges, Tail};
use weir_supervisor::Offsets;

use super::{
    producers::{Producers, Route},
    query_routes::QueryRoutes,
};
use crate::{
    backpressure::Backpressure,
    clock::now_ms,
    crash::{self, Point},
    running::RunningTask,
    store::ChangelogPosition,
    topology::Topology,
};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Member {
    pub task: Arc<RunningTask>,
    pub routes: Vec<Option<Route>>,
    /// When one of its bad records was last logged.
    pub logged: Cell<Option<Instant>>,
}

struct Sealed<'a> {
    member: &'a Member,
    batch: Batch,
    first_tag: usize,
}

pub struct Transaction<'a> {
    pub topology: &'a Topology,
    pub producers: &'a mut Producers,
    pub queries: &'a mut QueryRoutes,
    pub backpressure: &'a Backpressure,
    /// Every store notes that it is current, also one that got no writes.
    pub keeps_alive: bool,
}

impl Transaction<'_> {
    /// `offsets` are committed as well as the members' own.
    pub fn commit(self, members: &[&Member], mut offsets: Offsets) -> Result<(), KafkaError> {
        let (started, mut sealed, mut next_tag) = (Instant::now(), Vec::new(), 0);
        for member in members {
            member.task.committing.store(true, Ordering::SeqCst);
            let batch = self.backpressure.track(&mut member.task.engine.lock(), |engine| engine.seal());
            sealed.push(Sealed { member, batch, first_tag: next_tag });
            next_tag += member.task.stores.len();
        }
        self.backpressure.announce_room();
        crash::point(Point::CommitSealed);

        self.producers.own.begin()?;
        let mut written = 0;
        for Sealed { batch, .. } in &sealed {
            written += self.queries.send(self.producers, &batch.outputs)?;
        }
        for Sealed { member, batch, first_tag } in &mut sealed {
            written +=
                self.producers.send(&std::mem::take(&mut batch.outputs), &member.routes, *first_tag)?;
        }
        self.producers.flush_remotes()?;
        let delivered = self.producers.own.flush()?;
        crash::point(Point::CommitProduced);
        let marks = sealed
            .iter()
            .map(|sealed| sealed.marks(&delivered, self.keeps_alive))
            .collect::<Result<Vec<_>, _>>()?;
        let ranges: Vec<_> = sealed.iter().map(|sealed| sealed.ranges(&delivered)).collect();
        offsets.extend(sealed.iter().zip(&ranges).flat_map(|(sealed, ranges)| sealed.offsets(ranges)));
        self.producers.end_txn.commit(self.topology, &mut self.producers.own, &offsets, || {
            crash::point(Point::CommitOffsetsSent)
        })?;
        crash::point(Point::CommitEnded);

        self.topology.process.metrics.commit_seconds.observe(started.elapsed().as_secs_f64());
        self.topology.process.metrics.written_records.inc_by(written);
        for ((sealed, marks), ranges) in sealed.iter().zip(marks).zip(ranges) {
            *sealed.member.task.ranges.lock() = ranges;
            sealed.confirm(marks);
            sealed.count(self.topology);
        }
        self.topology.process.stores.settle_commit();
        Ok(())
    }
}

fn positions<'a>(
    task: &'a RunningTask,
    batch: &'a Batch,
) -> impl Iterator<Item = (&'a TopicPartition, &'a Position)> {
    task.inputs().filter_map(|(index, input)| Some((input, batch.positions.get(index)?.as_ref()?)))
}

impl Sealed<'_> {
    fn ranges(&self, delivered: &Delivered) -> Vec<Option<ChangelogRange>> {
        let before = self.member.task.ranges.lock();
        let stores = before.iter().zip(&self.batch.changes).zip(self.first_tag..);
        let after = |((range, changes), tag): ((&Option<ChangelogRange>, &StoreChanges), usize)| {
            let tail = || Tail::written(changes.writes.iter().any(|(_, row)| row.is_none()), now_ms());
            Some((*range)?.after(delivered.end(tag).map(|end| (end, tail())), changes.lifetimes))
        };
        stores.map(after).collect()
    }

    fn offsets(&self, ranges: &[Option<ChangelogRange>]) -> Offsets {
        let task = &self.member.task;
        let stores = task.stores.iter().zip(ranges);
        let ranges = Ranges(
            stores.filter_map(|((store, _), range)| Some((store.topic_id.into(), (*range)?))).collect(),
        );
        let offset = |(input, Position { offset, metadata }): (&TopicPartition, &Position)| {
            (
                input.clone(),
                CommittedOffset { offset: *offset, metadata: ranges.written_into(*offset, metadata) },
            )
        };
        positions(task, &self.batch).map(offset).collect()
    }

    /// Where each store that changed will stand in its changelog, by the store's index.
    fn marks(
        &self,
        delivered: &Delivered,
        keeps_alive: bool,
    ) -> Result<BTreeMap<usize, ChangelogPosition>, KafkaError> {
        let (task, now_ms, mut marks) = (&self.member.task, now_ms(), BTreeMap::new());
        for (index, ((store, files), changes)) in task.stores.iter().zip(&self.batch.changes).enumerate() {
            let Some(changelog) = store.changelog.first() else { continue };
            let mark = files.mark(changelog.partition).unwrap_or(ChangelogPosition::at_end(0, now_ms));
            let before = mark.offset;
            let after = match store.ends_at_commit {
                true => positions(task, &self.batch)
                    .find(|(input, _)| *input == changelog)
                    .map(|(_, position)| position.offset),
                false => delivered.end(self.first_tag + index),
            };
            if let Some(first) = delivered.start(self.first_tag + index).filter(|first| *first < before) {
                // The aborted records may carry the log past the mark again, and hide the cut.
                let _ = files
                    .load(changelog.partition, |_| ChangelogPosition { cut_at: Some(first), ..mark })
                    .and_then(|()| files.flush());
                let message = format!(
                    "the changelog {changelog} took a record at offset {first}, and had reached {before}; it was cut or made again"
                );
                return Err(KafkaError::new(ErrorKind::Other, message));
            }
            if keeps_alive
                || after.is_some_and(|after| after != before)
                || !changes.writes.is_empty()
                || changes.expired_below.is_some()
            {
                let (records_end, edition) = (after.or(mark.records_end), mark.edition);
                marks.insert(
                    index,
                    ChangelogPosition {
                        records_end,
                        edition,
                        ..ChangelogPosition::at_end(after.unwrap_or(before), now_ms)
                    },
                );
            }
        }
        Ok(marks)
    }

    fn confirm(&self, marks: BTreeMap<usize, ChangelogPosition>) {
        let task = &self.member.task;
        let mut applied = true;
        for (index, ((_, files), StoreChanges { writes, expired_below, .. })) in
            task.stores.iter().zip(&self.batch.changes).enumerate()
        {
            if let Some(mark) = marks.get(&index) {
                applied &= files.apply(writes, expired_below.as_ref(), task.id.partition, *mark).is_ok();
                crash::point(Point::CommitStoreApplied);
            }
        }
        // Until this, reads find the batch in the engine. If a store has failed they go on doing so,
        // and the task commits nothing more before the supervisor stops it.
        if applied {
            task.engine.lock().confirm();
        }
        positions(task, &self.batch)
            .for_each(|(input, position)| task.view.set_committed(input, position.offset));
        task.view.lock().losses = Some(self.batch.losses);
        task.view.note_queries(&self.batch.queries);
        task.committing.store(false, Ordering::SeqCst);
        if self.batch.stats.processed > 0 {
            task.clear_suspicion();
        }
    }

    fn count(&self, topology: &Topology) {
        let (stats, task) = (&self.batch.stats, self.member.task.id.to_string());
        let outcomes = [
            ("processed", stats.processed),
            ("skipped", stats.skipped),
            ("dead_letter", stats.dead_letters),
            ("late", stats.late),
            ("dropped", stats.dropped),
            ("null_key", stats.null_keys),
            ("ahead", stats.ahead),
        ];
        if let Some(cause) = &self.batch.last_handled
            && self.member.logged.get().is_none_or(|logged| logged.elapsed() > LOG_INTERVAL)
        {
            self.member.logged.set(Some(Instant::now()));
            tracing::warn!(task, "onError has dealt with a record: {cause}");
        }
        for (query, cause) in &self.batch.query_failures {
            tracing::warn!(task, %query, "a query has failed on a record: {cause}");
        }
        for (outcome, records) in outcomes {
            topology.process.metrics.records.with_label_values(&[&task, outcome]).inc_by(records);
        }
    }
}
