//! Where topics begin and end, and how far a group has read them.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_kafka::{Admin, OffsetSpec, TopicPartition, admin::all};

use super::{Refusal, ask_kafka};
use crate::context::Context;

/// The lists are separated by commas.
#[derive(Deserialize)]
pub struct Selection {
    names: String,
    group: String,
    /// In epoch ms.
    #[serde(default)]
    times: String,
}

pub async fn list(
    State(context): State<Arc<Context>>,
    Path(connection): Path<String>,
    Query(Selection { names, group, times }): Query<Selection>,
) -> Result<Json<Value>, Refusal> {
    let times = items(&times).map(str::parse).collect::<Result<Vec<i64>, _>>();
    let times = times.map_err(|error| (StatusCode::BAD_REQUEST, format!("times: {error}\n")))?;
    let names: Vec<_> = items(&names).map(str::to_owned).collect();
    ask_kafka(&context, &connection, move |admin| describe(admin, &names, &group, &times)).await
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|item| !item.is_empty())
}

/// A topic that is left out does not exist.
fn describe(admin: &Admin, names: &[String], group: &str, times: &[i64]) -> weir_kafka::Result<Value> {
    let mut partitions = Vec::new();
    for (name, topic) in all(admin.describe_topics(names)?)? {
        let count = topic.map_or(0, |topic| topic.partition_count());
        partitions.extend((0..count).map(|index| TopicPartition::new(&name, index)));
    }
    if partitions.is_empty() {
        return Ok(json!({}));
    }
    // The ends are read last, so that no other offset lies past them.
    let committed = admin.group_offsets(group)?;
    let starts = admin.list_offsets(&partitions, OffsetSpec::Start)?;
    let mut by_time = Vec::new();
    for time in times {
        by_time.push((time, admin.list_offsets(&partitions, OffsetSpec::Time(*time))?));
    }
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (partition, end) in admin.list_offsets(&partitions, OffsetSpec::HighWatermark)? {
        let at: BTreeMap<_, _> =
            by_time.iter().map(|(time, offsets)| (time.to_string(), offsets.get(&partition))).collect();
        let committed = committed.get(&partition).map(|at| at.offset);
        let row = json!({"start": starts.get(&partition), "end": end, "committed": committed, "times": at});
        topics.entry(partition.topic).or_default().push(row);
    }
    Ok(json!(topics))
}
