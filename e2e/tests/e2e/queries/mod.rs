//! `StreamQuery`s, hot edits and named topologies, in pods.

mod edits;
mod parking;
mod refusals;
mod topologies;
mod waves;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, Record,
    cluster::{ENGINE, Object, Operator, Sandbox},
    eventually,
};

const APP: &str = "app";
const FLAGS: &[&str] = &["--app-status-interval=2s"];

/// An app with one attachable pipeline of JSON. Its application id is the sandbox's name.
struct Host {
    // Fields drop in order, and the operator has to stop before its sandbox is cleared.
    operator: Operator,
    sandbox: Sandbox,
    input: String,
}

impl Host {
    /// `fields` go into the app's spec.
    fn start(prefix: &str, partitions: usize, fields: &Value) -> Result<Self> {
        Self::in_sandbox(Sandbox::new(prefix)?, partitions, fields)
    }

    fn in_sandbox(sandbox: Sandbox, partitions: usize, fields: &Value) -> Result<Self> {
        sandbox.apply_connection(
            &json!({"reaper": {"grace": "1s", "interval": "2s", "deletesPerMinute": 6000}}),
        )?;
        let input = format!("{}-in", sandbox.name);
        sandbox.kafka.create_topic(&input, partitions, &[])?;
        let host = Self { operator: sandbox.operator(FLAGS)?, sandbox, input };
        let mut spec = json!({"applicationId": host.sandbox.name, "storage": {"ephemeral": true}, "pipelines": [host.events()]});
        for (field, value) in fields.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        host.sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
        host.sandbox.await_ready("streamapp", APP)?;
        Ok(host)
    }

    fn events(&self) -> Value {
        json!({"name": "events", "from": {"topic": self.input, "valueFormat": "json"}, "attachable": true})
    }

    fn kafka(&self) -> &Kafka {
        &self.sandbox.kafka
    }

    fn edit(&self, spec: &Value) -> Result<()> {
        self.sandbox.patch("streamapp", APP, &json!({"spec": spec})).map(drop)
    }

    fn add(&self, name: &str, filter: &str) -> Result<()> {
        self.sandbox.create_query(&self.sandbox.query(APP, name, filter))
    }

    fn ready(&self, name: &str) -> Result<Object> {
        self.sandbox.await_ready("streamquery", name)
    }

    /// Waits until the query's Ready has this reason, and returns the message.
    fn stopped_by(&self, name: &str, reason: &str) -> Result<String> {
        Ok(self.sandbox.await_reason("streamquery", name, "Ready", reason)?.text("/message").to_owned())
    }

    fn send(&self, values: &[&str]) -> Result<()> {
        self.kafka().produce(&self.input, values.iter().map(|value| Record::new("key", *value)))
    }

    fn await_values(&self, topic: &str, expected: &[&str]) -> Result<()> {
        let records = self.kafka().await_records(topic, expected.len())?;
        assert_eq!(records.iter().map(Record::value_text).collect::<Vec<_>>(), expected);
        Ok(())
    }

    fn await_matches(&self, query: &str, expected: &[&str]) -> Result<()> {
        self.await_values(&self.sandbox.query_topic(query), expected)
    }

    fn await_counts(&self, query: &str, matched: usize, failed: usize) -> Result<Object> {
        self.sandbox.await_object("streamquery", query, |query| {
            let status = &query["status"];
            ensure!(status["matched"] == matched && status["failed"] == failed, "its status is {status}");
            Ok(query)
        })
    }

    fn await_no_topic(&self, prefix: &str) -> Result<()> {
        eventually(&format!("the topics {prefix}* to go"), || {
            let left = self.kafka().topics(prefix)?;
            ensure!(left.is_empty(), "there are {left:?}");
            Ok(())
        })
    }

    /// Changes if the first pod's engine restarts, or starts a new session.
    fn session(&self) -> Result<(String, Option<String>)> {
        let pod = self.sandbox.pod(&format!("{APP}-0"))?;
        let metrics = pod.http("/metrics")?;
        let sessions = metrics.lines().find(|line| line.starts_with("weir_initialisations_total"));
        ensure!(sessions.is_some(), "the pod does not count its initialisations");
        Ok((pod.container_id(ENGINE)?, sessions.map(str::to_owned)))
    }
}
