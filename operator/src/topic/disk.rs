//! Measures the topics of a batch on disk. It is for the status only, so a failure is no problem.

use std::time::{Duration, Instant};

use weir_deploy::partitions_of;
use weir_kafka::{OffsetSpec, Result};

use super::forecast::{PartitionLog, RateMeter};

use super::item::{Disk, Finding, Item};
use crate::connection_registry::Connection;

pub fn measure(connection: &Connection, items: &mut [Item], resync: Duration) {
    if let Err(error) = try_measure(connection, items, resync) {
        tracing::debug!(connection = connection.name, %error, "topics were not measured");
    }
}

fn try_measure(connection: &Connection, items: &mut [Item], resync: Duration) -> Result<()> {
    let mut partitions = Vec::new();
    for item in items.iter().filter(|item| !item.attempts.created) {
        if let Finding::Owned(owned) = &item.finding {
            partitions.extend(partitions_of(item.resource.topic_name(), owned.seen.partitions()));
        }
    }
    let admin = &connection.admin;
    let sizes = if partitions.is_empty() { Default::default() } else { admin.log_sizes(&partitions)? };
    partitions.retain(|partition| {
        sizes.get(partition).is_some_and(|replicas| replicas.values().any(|bytes| *bytes > 0))
    });
    let (starts, ends) = if partitions.is_empty() {
        Default::default()
    } else {
        (
            admin.list_offsets(&partitions, OffsetSpec::Start)?,
            admin.list_offsets(&partitions, OffsetSpec::HighWatermark)?,
        )
    };

    let now = Instant::now();
    for item in items {
        let Finding::Owned(owned) = &mut item.finding else { continue };
        let (mut bytes, mut logs) = (0, Vec::new());
        for (partition, replicas) in
            partitions_of(item.resource.topic_name(), owned.seen.partitions()).zip(&owned.seen.replicas)
        {
            let copies = sizes.get(&partition).into_iter().flat_map(|replicas| replicas.values().copied());
            bytes += copies.clone().sum::<u64>();
            let offsets = starts.get(&partition).copied().zip(ends.get(&partition).copied());
            logs.push(PartitionLog { bytes: copies.max().unwrap_or(0), replicas: *replicas, offsets });
        }
        let meter = &mut item.memory.meter;
        if item.attempts.created {
            *meter = None;
        }
        if bytes > 0 {
            meter.get_or_insert_with(|| Box::new(RateMeter::new(&logs, now))).sample(&logs, now, resync / 2);
        }
        owned.disk =
            Some(Disk { bytes, rates: meter.as_ref().map(|meter| meter.rates()).unwrap_or_default(), logs });
    }
    Ok(())
}
