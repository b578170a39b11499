//! What Kafka has of a unit's changelogs, and what its last commit says that they must have.
//!
//! We read the stable offsets, and then the high watermark. The last stable offset would not do: an open
//! transaction of anybody's hides the committed writes behind it. The changelog's start is read before
//! the offsets, since an owner trims it only after a commit that allows that.

use std::sync::Arc;

use weir_kafka::{Admin, ClientSettings, OffsetSpec, TopicPartition};
use weir_plan::range::{ChangelogRange, Ranges, Tail};
use weir_supervisor::{Failure, Offsets, RestoreSource, StoreBinding};

use super::{scan::scan, tail_check::TailCheck, validation::LogBounds};
use crate::{clock::now_ms, topology::Topology};

/// Reads a unit's changelogs and offsets.
pub struct ChangelogReader {
    pub topology: Arc<Topology>,
    pub admin: Admin,
    pub settings: ClientSettings,
    pub source: RestoreSource,
}

pub struct ChangelogState {
    /// Of the task's inputs.
    pub committed: Offsets,
    /// Of the task's stores.
    pub ranges: Ranges,
    /// By store, and then by partition.
    pub extents: Vec<Vec<LogBounds>>,
}

pub fn with_ranges(mut offsets: Offsets, ranges: &Ranges) -> Offsets {
    offsets.values_mut().for_each(|at| at.metadata = ranges.written_into(at.offset, &at.metadata));
    offsets
}

impl ChangelogReader {
    pub fn read(&self) -> Result<ChangelogState, Failure> {
        let (admin, stores, group) =
            (&self.admin, &self.source.binding.stores, self.topology.names().group());
        let changelogs: Vec<_> = stores.iter().flat_map(|store| store.changelog.clone()).collect();
        let starts = admin.list_offsets(&changelogs, OffsetSpec::Start).map_err(Failure::kafka)?;
        let committed = admin.committed_offsets(&group, &self.source.inputs).map_err(Failure::kafka)?;
        let past = match admin.committed_offsets(&group, &self.source.past_inputs) {
            Err(error) if error.is_authorization() => Offsets::new(),
            past => past.map_err(Failure::kafka)?,
        };
        let ends = admin.list_offsets(&changelogs, OffsetSpec::HighWatermark).map_err(Failure::kafka)?;
        let mut ranges =
            Ranges::committed(past.values().chain(committed.values()).map(|at| (at.offset, &*at.metadata)));
        ranges.0.retain(|topic, _| stores.iter().any(|store| *topic == store.topic_id.into()));
        let extent = |store: &StoreBinding, partition: &TopicPartition| {
            let (Some(&start), Some(&high_watermark)) = (starts.get(partition), ends.get(partition)) else {
                return Err(Failure::unavailable(format_args!("the end of {partition} is not known")));
            };
            let head = |starts: &Vec<i64>| starts.get(partition.partition as usize).copied().unwrap_or(0);
            let needed = match store.is_logged {
                true => ranges.get(store.topic_id),
                false => Some(ChangelogRange::new(
                    store.table_starts.as_ref().map(head),
                    high_watermark,
                    Tail::Open,
                )),
            };
            let table = (!store.is_logged).then(|| store.name.clone());
            Ok(LogBounds { partition: partition.clone(), start, high_watermark, needed, table })
        };
        let of = |store: &StoreBinding| store.changelog.iter().map(|it| extent(store, it)).collect();
        Ok(ChangelogState { extents: stores.iter().map(of).collect::<Result<_, _>>()?, committed, ranges })
    }

    /// Fails unless the stores can be made without any files. The task may be running elsewhere.
    pub fn prove_replaceable(&self) -> Result<(), Failure> {
        let logs = self.read()?;
        logs.extents.iter().flatten().try_for_each(LogBounds::prove_whole)?;
        let tail_check = |(store, extents): (&StoreBinding, &Vec<LogBounds>)| {
            let Some(extent) = extents.first() else { return Ok(()) };
            let Some(mut tail_check) = TailCheck::new(extent, store.max_staleness_ms, now_ms()) else {
                return Ok(());
            };
            let Some(from) = tail_check.wanted() else { return Ok(()) };
            scan(
                &self.topology,
                &self.settings,
                &extent.partition,
                from..extent.high_watermark,
                |records| records.iter().try_for_each(|record| tail_check.see(record.offset())),
            )?;
            tail_check.pass(extent.high_watermark)
        };
        match self.source.binding.stores.iter().zip(&logs.extents).try_for_each(tail_check) {
            // An owner that commits has checked the changelogs itself.
            Err(_) if self.read()?.ranges != logs.ranges => Ok(()),
            checked => checked,
        }
    }
}
