//! The topics of a connection as Kafka has them now, whoever made them.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Query, State},
};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_crds::topic::KEEPING_KEYS;
use weir_kafka::{
    Admin, TopicDescription,
    admin::{ConfigSource, Configs},
};

use super::{Refusal, ask_kafka};
use crate::context::Context;

struct Settings {
    overrides: BTreeMap<String, String>,
    /// Those in force that decide what is kept, wherever they are set.
    keeping: BTreeMap<&'static str, String>,
}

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
    let mut configs = admin.describe_topic_configs_with(&present, settings)?;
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

fn settings(configs: Configs) -> Settings {
    let keeping =
        KEEPING_KEYS.into_iter().filter_map(|key| Some((key, configs.get(key)?.value.clone()?))).collect();
    let own = configs.into_iter().filter(|(_, entry)| entry.source == ConfigSource::Topic);
    Settings { overrides: own.filter_map(|(key, entry)| Some((key, entry.value?))).collect(), keeping }
}

fn row(topic: &TopicDescription, config: weir_kafka::Result<Settings>) -> Value {
    let mut row = json!({
        "id": topic.id,
        "partitions": topic.partition_count(),
        // A partition that is being moved has more.
        "replicationFactor": topic.partitions.iter().map(|partition| partition.replicas.len()).min(),
    });
    match config {
        Ok(settings) => {
            row["config"] = json!(settings.overrides);
            row["keeping"] = json!(settings.keeping);
        }
        Err(error) => row["error"] = error.to_string().into(),
    }
    row
}
