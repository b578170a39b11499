//! Opens a unit's stores, and finds out how far each has to be restored.
//!
//! Invariant: a task takes no input until its stores hold every committed write. The last owner has
//! released or been fenced before the grant, so it can add nothing. We read the stable offsets, and
//! then the high watermark. The last stable offset would not do: an open transaction of anybody's
//! hides the committed writes behind it. The changelog's start is read before the offsets, since an owner
//! trims it only after a commit that allows that.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use weir_engine::{ChangelogRange, Position, Program, StoreCodec, StoreError};
use weir_kafka::{Admin, CommittedOffset, OffsetSpec, TopicPartition};
use weir_plan::report::{Problem, reason};

use super::{
    Feed,
    verdict::{Extent, has_all_below, judge},
};
use crate::{
    blueprint::{Blueprint, StoreBlueprint},
    clock::now_ms,
    crash::{self, Point},
    failure::{Failure, problem},
    process::Process,
    state_dir::Unit,
    store::{Mark, StateStore},
};

pub struct Preparation {
    pub process: Arc<Process>,
    pub admin: Admin,
    pub program: Arc<Program>,
    pub unit: Unit,
    pub blueprint: Arc<Blueprint>,
    /// Of the task, also for a standby.
    pub inputs: Vec<TopicPartition>,
    /// Why the stores have to be thrown away, if that is known already.
    pub discard: Option<Problem>,
}

pub struct Prepared {
    pub stores: Vec<Arc<StateStore>>,
    pub feeds: Vec<Feed>,
    pub outset: Outset,
    pub rebuilt: Option<Problem>,
}

/// Where an active task goes on.
#[derive(Default)]
pub struct Outset {
    /// One for each input.
    pub positions: Vec<Option<Position>>,
    /// One for each store; `None` where the task does not write the changelog.
    pub ranges: Vec<Option<ChangelogRange>>,
}

type Offsets = BTreeMap<TopicPartition, CommittedOffset>;

impl Preparation {
    pub fn run(self) -> Result<Prepared, Failure> {
        let changelogs: Vec<_> =
            self.blueprint.stores.iter().flat_map(|store| store.changelog.clone()).collect();
        let starts = self.admin.list_offsets(&changelogs, OffsetSpec::Start)?;
        let committed = self.admin.committed_offsets(&self.process.names().group(), &self.inputs)?;
        let ends = self.admin.list_offsets(&changelogs, OffsetSpec::HighWatermark)?;
        let mut prepared = Prepared {
            stores: Vec::new(),
            feeds: Vec::new(),
            outset: Outset { positions: self.positions(&committed)?, ranges: Vec::new() },
            rebuilt: None,
        };
        let metadata = prepared.outset.positions.iter().flatten().map(|position| position.metadata.as_str());
        let times = self
            .blueprint
            .work
            .as_ref()
            .map(|work| self.program.expiry_times(&work.subtopology.id, metadata));
        let mut times = times.into_iter().flatten();
        for store in &self.blueprint.stores {
            let codec = self.program.store_codec(&store.name);
            let codec = codec.ok_or_else(|| {
                Failure::Park(problem(
                    reason::PLAN_UNREADABLE,
                    format!("the plan has no store {}", store.name),
                ))
            })?;
            let extents = extents(store, &starts, &ends, &committed)?;
            let files = match self.open_trusted(store, &codec, &extents) {
                Err(Failure::Rebuild(why)) => {
                    extents.iter().try_for_each(Extent::prove_whole)?;
                    tracing::warn!(task = %self.unit, reason = why.reason, "rebuilding from the changelog: {}", why.message);
                    self.process.metrics.rebuilds.with_label_values(&[&why.reason]).inc();
                    prepared.rebuilt = Some(why);
                    self.process.stores.wipe(&self.path(&store.name)?)?;
                    self.open(store, &codec)?
                }
                opened => opened?,
            };
            files.set_stream_time(times.next().flatten());
            if self.blueprint.work.is_none() {
                files.drop_cache();
            }
            prepared
                .outset
                .ranges
                .push(extents.first().filter(|_| store.is_logged).map(|it| range(store, it)));
            for extent in extents {
                if let Err(Failure::Halt(Problem { reason, .. })) = extent.prove_whole() {
                    tracing::error!(task = %self.unit, reason, "only this volume has the state that {} has lost", extent.partition);
                }
                prepared.feeds.push(feed(store, &files, &codec, extent, &committed)?);
            }
            prepared.stores.push(files);
        }
        self.remove_unplanned_stores()?;
        crash::point(Point::RestoreOpened);
        Ok(prepared)
    }

    /// Starting offsets are committed before the first grant, so one that is missing was lost.
    fn positions(&self, committed: &Offsets) -> Result<Vec<Option<Position>>, Failure> {
        let position = |input: &TopicPartition| match committed.get(input).cloned() {
            Some(CommittedOffset { offset, metadata }) => Ok(Position { offset, metadata }),
            None => Err(Failure::offsets_lost(format_args!(
                "the committed offset of {input} is missing from group {}",
                self.process.names().group()
            ))),
        };
        self.blueprint
            .work
            .iter()
            .flat_map(|work| &work.inputs)
            .map(|input| input.as_ref().map(position).transpose())
            .collect()
    }

    fn open_trusted(
        &self,
        store: &StoreBlueprint,
        codec: &StoreCodec,
        extents: &[Extent],
    ) -> Result<Arc<StateStore>, Failure> {
        if let Some(why) = &self.discard {
            return Err(Failure::Rebuild(why.clone()));
        }
        let files = self.open(store, codec)?;
        judge(store, &files.checkpoint(), extents, now_ms())?;
        if files.checkpoint().segment_length != codec.segment_length() {
            let message = format!("store {}: its files are laid out for another window", store.name);
            return Err(Failure::Rebuild(problem(reason::FOREIGN_STORE, message)));
        }
        Ok(files)
    }

    fn open(&self, store: &StoreBlueprint, codec: &StoreCodec) -> Result<Arc<StateStore>, Failure> {
        let files = self.process.stores.open(&self.path(&store.name)?, store.topic_id, codec.ordered())?;
        files.note_segment_length(codec.segment_length());
        Ok(files)
    }

    fn path(&self, store: &str) -> Result<PathBuf, StoreError> {
        Ok(self.process.state_dir.store_path(&self.unit, store)?)
    }

    /// Those of steps that an edit has removed.
    fn remove_unplanned_stores(&self) -> Result<(), StoreError> {
        let Unit::Task(task) = &self.unit else { return Ok(()) };
        let mut names = self.process.state_dir.stores_of(task).into_iter();
        names.try_for_each(|name| match self.blueprint.stores.iter().any(|store| store.name == name) {
            true => Ok(()),
            false => self.process.stores.wipe(&self.path(&name)?),
        })
    }
}

fn extents(
    store: &StoreBlueprint,
    starts: &BTreeMap<TopicPartition, i64>,
    ends: &BTreeMap<TopicPartition, i64>,
    committed: &Offsets,
) -> Result<Vec<Extent>, Failure> {
    let metadata = committed.values().map(|offset| offset.metadata.as_str());
    let needed = ChangelogRange::committed(store.topic_id, store.kind.retention().is_some(), metadata);
    let extent = |partition: &TopicPartition| match (starts.get(partition), ends.get(partition)) {
        (Some(&start), Some(&high_watermark)) => {
            Ok(Extent { partition: partition.clone(), start, high_watermark, needed })
        }
        _ => Err(Failure::unavailable(format_args!("the end of {partition} is not known"))),
    };
    store.changelog.iter().map(extent).collect()
}

/// Where no commit has said what the state needs, it is all that the log has now.
fn range(store: &StoreBlueprint, extent: &Extent) -> ChangelogRange {
    let head = Some(extent.start).filter(|_| !store.is_expired_by_broker);
    let known = extent.needed.filter(|needed| needed.head.is_some());
    known.unwrap_or(ChangelogRange::new(head, extent.high_watermark))
}

fn feed(
    store: &StoreBlueprint,
    files: &Arc<StateStore>,
    codec: &StoreCodec,
    extent: Extent,
    committed: &Offsets,
) -> Result<Feed, StoreError> {
    let Extent { partition, start, high_watermark, .. } = extent;
    let target = match store.ends_at_commit {
        true => committed.get(&partition).map_or(0, |committed| committed.offset).min(high_watermark),
        false => high_watermark,
    };
    let stored = files.mark(partition.partition);
    let mut mark = stored.unwrap_or(Mark::at_end(start, now_ms()));
    (mark.offset, mark.seen_end) = (mark.offset.max(start), mark.seen_end.max(target));
    if has_all_below(&mark, target, store) {
        mark.current_at = now_ms();
    }
    files.load(partition.partition, |_| mark)?;
    Ok(Feed {
        store: files.clone(),
        codec: *codec,
        partition,
        start: mark.offset,
        began_empty: stored.is_none(),
        mark,
        target,
        stops_at_target: store.ends_at_commit,
        max_staleness_ms: store.max_staleness_ms,
    })
}
