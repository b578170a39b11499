//! The topics of a connection as Kafka has them now, whoever made them.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_kafka::{
    Admin, TopicDescription,
    admin::{ConfigSource, Configs},
};

use super::{Refusal, ask_kafka};
use crate::context::Context;

type Overrides = BTreeMap<String, String>;

#[derive(Deserialize)]
pub struct Selection {
    /// Separated by commas. Without it, all that the operator may describe.
    names: Option<String>,
}

pub async fn list(
    State(context): State<Arc<Context>>,
    Path(connection): Path<String>,
    Query(selection): Query<Selection>,
) -> Result<Json<Value>, Refusal> {
    ask_kafka(&context, &connection, move |admin| describe(admin, &selection)).await
}

/// A topic that is left out does not exist. One that cannot be described has an `error`.
fn describe(admin: &Admin, selection: &Selection) -> weir_kafka::Result<Value> {
    let names = match &selection.names {
        Some(names) => names.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect(),
        None => admin.list_topics()?,
    };
    let described = admin.describe_topics(&names)?;
    let present: Vec<_> =
        described.iter().filter(|(_, topic)| matches!(topic, Ok(Some(_)))).map(|(name, _)| name).collect();
    let mut configs = admin.describe_topic_configs_with(&present, overrides)?;
    let rows = described.into_iter().filter_map(|(name, topic)| {
        let mut row = match topic.transpose()? {
            Ok(topic) => row(&topic, configs.remove(&name)?),
            Err(error) => json!({"error": error.to_string()}),
        };
        row["name"] = name.into();
        Some(row)
    });
    Ok(rows.collect())
}

fn overrides(configs: Configs) -> Overrides {
    let own = configs.into_iter().filter(|(_, entry)| entry.source == ConfigSource::Topic);
    own.filter_map(|(key, entry)| Some((key, entry.value?))).collect()
}

fn row(topic: &TopicDescription, config: weir_kafka::Result<Overrides>) -> Value {
    let mut row = json!({
        "id": topic.id,
        "partitions": topic.partition_count(),
        // A partition that is being moved has more.
        "replicationFactor": topic.partitions.iter().map(|partition| partition.replicas.len()).min(),
    });
    match config {
        Ok(config) => row["config"] = json!(config),
        Err(error) => row["error"] = error.to_string().into(),
    }
    row
}
