//! Opens a unit's stores, and finds out how far each has to be restored.
//!
//! Invariant: a task takes no input until its stores hold every committed write. The last owner has
//! released or been fenced before the grant, so it can add nothing.

use std::{path::PathBuf, sync::Arc};

use weir_engine::{Position, Program, StoreCodec, StoreError};
use weir_plan::{
    range::{ChangelogRange, Ranges, Repair, Tail},
    report::{Problem, Reason},
};
use weir_supervisor::{Damage, Failure, Offsets, StoreBinding, Unit, problem};

use super::{
    PartitionRestore,
    changelogs::{ChangelogReader, ChangelogState, with_ranges},
    rewrite::{Rewrite, holds_exactly},
    tail_check::TailCheck,
    validation::{LogBounds, has_all_below, validate},
};
use crate::{
    changelog_writer::ChangelogWriter,
    clock::now_ms,
    crash::{self, Point},
    store::{ChangelogPosition, StateStore},
};

pub struct Preparation {
    pub reader: ChangelogReader,
    pub program: Arc<Program>,
    pub unit: Unit,
    /// It may say that the stores have to be thrown away, or a changelog rewritten.
    pub last_failure: Option<Failure>,
    pub writer: ChangelogWriter,
}

pub struct Prepared {
    pub stores: Vec<Arc<StateStore>>,
    pub partitions: Vec<PartitionRestore>,
    pub start: StartingPoint,
    pub rebuilt: Option<Problem>,
}

/// Where an active task goes on.
#[derive(Default)]
pub struct StartingPoint {
    /// One for each input.
    pub positions: Vec<Option<Position>>,
    /// One for each store; `None` where the task does not write the changelog.
    pub ranges: Vec<Option<ChangelogRange>>,
    /// The committed offsets with these ranges, if they say anything else. They commit before any record.
    pub opening: Offsets,
    /// To be mended once the stores are restored, before the task runs.
    pub damage: Option<Damage>,
}

impl Preparation {
    pub fn run(self) -> Result<Prepared, Failure> {
        let logs = self.reader.read()?;
        let (committed, mut ranges) = (&logs.committed, Ranges::default());
        let mut prepared = Prepared {
            stores: Vec::new(),
            partitions: Vec::new(),
            start: StartingPoint {
                positions: self
                    .reader
                    .source
                    .binding
                    .positions(committed, &self.reader.topology.names().group())?,
                ..StartingPoint::default()
            },
            rebuilt: None,
        };
        let metadata = prepared.start.positions.iter().flatten().map(|position| position.metadata.as_str());
        let times = self
            .reader
            .source
            .binding
            .processing
            .as_ref()
            .map(|work| self.program.expiry_times(&work.subtopology.id, metadata));
        let mut times = times.into_iter().flatten();
        for (store, extents) in self.reader.source.binding.stores.iter().zip(&logs.extents) {
            let codec = self.program.store_codec(&store.name);
            let codec = codec.ok_or_else(|| {
                Failure::Park(problem(
                    Reason::PlanUnreadable,
                    format!("the plan has no store {}", store.name),
                ))
            })?;
            let own = extents
                .first()
                .filter(|_| store.is_logged && self.reader.source.binding.processing.is_some());
            let opened = match &self.last_failure {
                Some(Failure::Rewrite(damage)) if damage.store == store.name => {
                    Err(Failure::Rewrite(damage.clone()))
                }
                _ => self.open_or_rebuild(store, &codec, extents, &mut prepared.rebuilt),
            };
            let files = match (opened, own) {
                (Err(Failure::Rewrite(damage)), Some(extent)) => {
                    return Err(self.rewrite(store, codec, extent, &logs, damage.halt));
                }
                (Err(Failure::Halt(halt)), Some(extent)) if may_rewrite(extent) => {
                    return Err(self.rewrite(store, codec, extent, &logs, Some(halt)));
                }
                (opened, _) => opened?,
            };
            files.set_stream_time(times.next().flatten());
            if self.reader.source.binding.processing.is_none() {
                files.drop_cache();
            }
            let (start, range) = (&mut prepared.start, own.map(|extent| range(store, extent, &files)));
            start.ranges.push(range);
            ranges.0.extend(range.map(|range| (store.topic_id.into(), range)));
            if own.and_then(LogBounds::lost_head).is_some() {
                start.damage = Some(Damage { store: store.name.clone(), halt: None });
            }
            for extent in extents {
                if extent.table.is_some() && extent.lost_head().is_some() {
                    tracing::error!(task = %self.unit, reason = Reason::TableTrimmed.as_str(), "only this volume has the rows that {} has lost", extent.partition);
                }
                prepared.partitions.push(PartitionRestore {
                    table: self.program.source_table(&store.name).cloned(),
                    tail_check: own.and_then(|own| TailCheck::new(own, store.max_staleness_ms, now_ms())),
                    may_rewrite: may_rewrite(extent).then(|| store.name.clone()),
                    ..restore_of(store, &files, &codec, extent, committed)?
                });
            }
            prepared.stores.push(files);
        }
        if !ranges.0.is_empty() && ranges != logs.ranges {
            prepared.start.opening = with_ranges(logs.committed.clone(), &ranges);
        }
        self.remove_unplanned_stores()?;
        crash::point(Point::RestoreOpened);
        Ok(prepared)
    }

    fn open_or_rebuild(
        &self,
        store: &StoreBinding,
        codec: &StoreCodec,
        extents: &[LogBounds],
        rebuilt: &mut Option<Problem>,
    ) -> Result<Arc<StateStore>, Failure> {
        let why = match self.open_trusted(store, codec, extents) {
            Err(Failure::Rebuild(why)) => why,
            opened => return opened,
        };
        extents.iter().try_for_each(LogBounds::prove_whole)?;
        tracing::warn!(task = %self.unit, reason = why.reason.as_str(), "rebuilding from the changelog: {}", why.message);
        self.reader.topology.process.metrics.rebuilds.with_label_values(&[why.reason.as_str()]).inc();
        *rebuilt = Some(why);
        self.reader.topology.process.stores.wipe(&self.path(&store.name)?)?;
        self.open(store, codec)
    }

    /// Says what comes next. After a rewrite that is another look at the changelog, which proves it.
    fn rewrite(
        &self,
        store: &StoreBinding,
        codec: StoreCodec,
        extent: &LogBounds,
        logs: &ChangelogState,
        halt: Option<Problem>,
    ) -> Failure {
        let is_tail_sound = halt.is_none();
        let refusal = halt.map_or(Failure::Recheck, Failure::Halt);
        let (Unit::Task(task), Some(needed)) = (&self.unit, extent.needed) else { return refusal };
        let files = match self.open(store, &codec) {
            Ok(files) => files,
            Err(Failure::Rebuild(_)) => return refusal,
            Err(failure) => return failure,
        };
        let (range, may) = if is_tail_sound {
            let range = range(store, extent, &files);
            (range, files.mark(task.partition).is_some_and(|mark| mark.offset >= range.end))
        } else {
            (needed, holds_exactly(&files.checkpoint(), task.partition, store.topic_id, &needed))
        };
        if !may || files.checkpoint().segment_length != codec.segment_length() {
            return refusal;
        }
        let (Self { reader, writer, .. }, topic_id, files) = (self, store.topic_id, &*files);
        let rewrite =
            Rewrite { reader, writer, task, topic_id, codec, files, extent, logs, range, is_tail_sound };
        match rewrite.run() {
            Ok(()) => Failure::Recheck,
            Err(Failure::Rebuild(_)) if !is_tail_sound => refusal,
            Err(failure) => failure,
        }
    }

    fn open_trusted(
        &self,
        store: &StoreBinding,
        codec: &StoreCodec,
        extents: &[LogBounds],
    ) -> Result<Arc<StateStore>, Failure> {
        if let Some(Failure::Rebuild(why)) = &self.last_failure {
            return Err(Failure::Rebuild(why.clone()));
        }
        let files = self.open(store, codec)?;
        validate(store, &files.checkpoint(), extents, now_ms())?;
        if files.checkpoint().segment_length != codec.segment_length() {
            let message = format!("store {}: its files are laid out for another window", store.name);
            return Err(Failure::Rebuild(problem(Reason::ForeignStore, message)));
        }
        if files.checkpoint().has_keys_by_value() != self.is_by_value(store) {
            let message = format!("store {}: its files have the keys in another form", store.name);
            return Err(Failure::Rebuild(problem(Reason::ForeignStore, message)));
        }
        Ok(files)
    }

    fn is_by_value(&self, store: &StoreBinding) -> bool {
        self.program.source_table(&store.name).is_some_and(|table| table.is_by_value())
    }

    fn open(&self, store: &StoreBinding, codec: &StoreCodec) -> Result<Arc<StateStore>, Failure> {
        let files = self.reader.topology.process.stores.open(
            &self.path(&store.name)?,
            store.topic_id,
            codec.ordered(),
        )?;
        files.note_layout(codec.segment_length(), self.is_by_value(store));
        Ok(files)
    }

    fn path(&self, store: &str) -> Result<PathBuf, StoreError> {
        Ok(self.reader.topology.state_dir.store_path(&self.unit, store)?)
    }

    /// Those of steps that an edit has removed.
    fn remove_unplanned_stores(&self) -> Result<(), StoreError> {
        let Unit::Task(task) = &self.unit else { return Ok(()) };
        let mut names = self.reader.topology.state_dir.stores_of(task).into_iter();
        names.try_for_each(|name| {
            match self.reader.source.binding.stores.iter().any(|store| store.name == name) {
                true => Ok(()),
                false => self.reader.topology.process.stores.wipe(&self.path(&name)?),
            }
        })
    }
}

/// Where no commit has said what the state needs, it is all that the log has now.
fn range(store: &StoreBinding, extent: &LogBounds, files: &StateStore) -> ChangelogRange {
    let mut unknown = ChangelogRange::new(None, 0, Tail::Open);
    unknown.edition = files.mark(extent.partition.partition).map_or(0, |mark| mark.edition);
    let head = Some(extent.start).filter(|_| !store.is_expired_by_broker);
    extent.needed.unwrap_or(unknown).resumed(head, extent.high_watermark)
}

fn may_rewrite(extent: &LogBounds) -> bool {
    extent.needed.is_some_and(|needed| needed.repair != Repair::None)
}

pub(super) fn restore_of(
    store: &StoreBinding,
    files: &Arc<StateStore>,
    codec: &StoreCodec,
    extent: &LogBounds,
    committed: &Offsets,
) -> Result<PartitionRestore, StoreError> {
    let LogBounds { partition, start, high_watermark, needed, .. } = extent.clone();
    let target = match store.ends_at_commit {
        true => committed.get(&partition).map_or(0, |committed| committed.offset).min(high_watermark),
        false => high_watermark,
    };
    let stored = files.mark(partition.partition);
    let edition = needed.map_or(0, |needed| needed.edition);
    // What lies before the head has expired, or was replaced by a rewrite.
    let head = needed.and_then(|needed| needed.head).unwrap_or(start);
    let mut mark =
        stored.unwrap_or(ChangelogPosition { edition, ..ChangelogPosition::at_end(head, now_ms()) });
    (mark.offset, mark.seen_end) = (mark.offset.max(start), mark.seen_end.max(target));
    if has_all_below(&mark, target, store) || extent.is_held_by(&mark) {
        mark.current_at = now_ms();
    }
    files.load(partition.partition, |_| mark)?;
    Ok(PartitionRestore {
        store: files.clone(),
        codec: *codec,
        table: None,
        partition,
        start: mark.offset,
        is_cold: stored.is_none() && mark.offset < target,
        mark,
        target,
        stops_at_target: store.ends_at_commit,
        max_staleness_ms: store.max_staleness_ms,
        sighting: None,
        tail_check: None,
        may_rewrite: None,
    })
}
