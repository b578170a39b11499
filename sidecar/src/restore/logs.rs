//! What Kafka has of a unit's changelogs, and what its last commit says that they must have.
//!
//! We read the stable offsets, and then the high watermark. The last stable offset would not do: an open
//! transaction of anybody's hides the committed writes behind it. The changelog's start is read before
//! the offsets, since an owner trims it only after a commit that allows that.

use std::sync::Arc;

use weir_kafka::{Admin, ClientSettings, OffsetSpec, TopicPartition};
use weir_plan::range::{ChangelogRange, Ranges, Tail};

use super::{audit::Audit, scan::scan, verdict::Extent};
use crate::{
    blueprint::{Blueprint, StoreBlueprint},
    clock::now_ms,
    commit::Offsets,
    failure::Failure,
    process::Process,
};

/// Where to find a unit's changelogs and offsets.
pub struct Sources {
    pub process: Arc<Process>,
    pub admin: Admin,
    pub settings: ClientSettings,
    pub blueprint: Arc<Blueprint>,
    /// Of the task, also for a standby.
    pub inputs: Vec<TopicPartition>,
    /// An edit has taken them away, and their offsets may still have the last word on a changelog.
    pub past_inputs: Vec<TopicPartition>,
}

pub struct Logs {
    /// Of the task's inputs.
    pub committed: Offsets,
    /// Of the task's stores.
    pub ranges: Ranges,
    /// By store, and then by partition.
    pub extents: Vec<Vec<Extent>>,
}

pub fn with_ranges(mut offsets: Offsets, ranges: &Ranges) -> Offsets {
    offsets.values_mut().for_each(|at| at.metadata = ranges.written_into(at.offset, &at.metadata));
    offsets
}

impl Sources {
    pub fn read(&self) -> Result<Logs, Failure> {
        let (admin, stores, group) = (&self.admin, &self.blueprint.stores, self.process.names().group());
        let changelogs: Vec<_> = stores.iter().flat_map(|store| store.changelog.clone()).collect();
        let starts = admin.list_offsets(&changelogs, OffsetSpec::Start)?;
        let committed = admin.committed_offsets(&group, &self.inputs)?;
        let past = match admin.committed_offsets(&group, &self.past_inputs) {
            Err(error) if error.is_authorization() => Offsets::new(),
            past => past?,
        };
        let ends = admin.list_offsets(&changelogs, OffsetSpec::HighWatermark)?;
        let mut ranges =
            Ranges::committed(past.values().chain(committed.values()).map(|at| (at.offset, &*at.metadata)));
        ranges.0.retain(|topic, _| stores.iter().any(|store| *topic == store.topic_id.into()));
        let extent = |store: &StoreBlueprint, partition: &TopicPartition| {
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
            Ok(Extent { partition: partition.clone(), start, high_watermark, needed, table })
        };
        let of = |store: &StoreBlueprint| store.changelog.iter().map(|it| extent(store, it)).collect();
        Ok(Logs { extents: stores.iter().map(of).collect::<Result<_, _>>()?, committed, ranges })
    }

    /// Fails unless the stores can be made without any files. The task may be running elsewhere.
    pub fn prove_replaceable(&self) -> Result<(), Failure> {
        let logs = self.read()?;
        logs.extents.iter().flatten().try_for_each(Extent::prove_whole)?;
        let audit = |(store, extents): (&StoreBlueprint, &Vec<Extent>)| {
            let Some(extent) = extents.first() else { return Ok(()) };
            let Some(mut audit) = Audit::new(extent, store.max_staleness_ms, now_ms()) else { return Ok(()) };
            let Some(from) = audit.wanted() else { return Ok(()) };
            scan(&self.process, &self.settings, &extent.partition, from..extent.high_watermark, |records| {
                records.iter().try_for_each(|record| audit.see(record.offset()))
            })?;
            audit.pass(extent.high_watermark)
        };
        match self.blueprint.stores.iter().zip(&logs.extents).try_for_each(audit) {
            // An owner that commits has checked the changelogs itself.
            Err(_) if self.read()?.ranges != logs.ranges => Ok(()),
            audited => audited,
        }
    }
}
