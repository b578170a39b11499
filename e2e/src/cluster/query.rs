//! `StreamQuery` objects, many at a time.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Object, Sandbox, sandbox::SHARD_LABEL};
use crate::eventually;

impl Sandbox {
    pub fn query_topic(&self, query: &str) -> String {
        format!("{}-query-{query}", self.name)
    }

    /// A query of the pipeline `events` of `app`, with one filter and a topic of one partition.
    pub fn query(&self, app: &str, name: &str, filter: &str) -> Value {
        let to = json!({"topic": self.query_topic(name), "create": {"partitions": 1}});
        let spec =
            json!({"from": {"app": app, "pipeline": "events"}, "steps": [{"filter": filter}], "to": to});
        let metadata = json!({"name": name, "labels": {SHARD_LABEL: self.name}});
        json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamQuery", "metadata": metadata, "spec": spec})
    }

    /// Far quicker than `apply`, which starts kubectl.
    pub fn create_query(&self, query: &Value) -> Result<()> {
        self.api.create("streamquery", query).map(drop)
    }

    /// Waits until there are this many queries, and all are ready.
    pub fn await_queries(&self, count: usize) -> Result<Vec<Object>> {
        eventually(&format!("{count} ready queries"), || {
            let queries = self.list("streamquery")?;
            ensure!(queries.len() == count, "there are {}", queries.len());
            queries.iter().try_for_each(Object::ensure_ready)?;
            Ok(queries)
        })
    }
}
