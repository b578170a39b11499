//! A sandbox with short timers, whose topics are named after it and go with it.

use std::{ops::Deref, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka, Record,
    cluster::{Object, Operator, Sandbox},
    eventually, holds_for,
    proxy::Proxy,
};

pub const TOPIC: &str = "managedtopic";
pub const FLAGS: [&str; 2] = ["--topic-resync=1s", "--deletion-settle-time=20s"];
/// Several times the grace period and the scan interval.
const LONG_ENOUGH: Duration = Duration::from_secs(4);

pub struct Scene(Sandbox);

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Scene {
    pub fn new(prefix: &str) -> Result<Self> {
        Self::on(prefix, Kafka::shared())
    }

    pub fn on(prefix: &str, kafka: Kafka) -> Result<Self> {
        let scene = Self(Sandbox::without_connection(prefix, kafka)?);
        let reaper =
            json!({"grace": "1s", "abandonedGrace": "1s", "interval": "1s", "deletesPerMinute": 1000});
        scene.apply_connection(&json!({"reaper": reaper, "topicDefaults": {"partitions": 1}}))?;
        Ok(scene)
    }

    /// The operator reaches Kafka through the proxy, and the test does not.
    pub fn proxied(prefix: &str) -> Result<(Self, Proxy)> {
        let scene = Self::new(prefix)?;
        let proxy = Proxy::start(&scene.kafka)?;
        scene.configure(json!({"bootstrapServers": [proxy.bootstrap()]}))?;
        Ok((scene, proxy))
    }

    pub fn start(&self) -> Result<Operator> {
        self.operator(&FLAGS)
    }

    /// Merges this into the connection's spec.
    pub fn configure(&self, spec: Value) -> Result<()> {
        self.patch("kafkaconnection", &self.name, &json!({"spec": spec})).map(drop)
    }

    /// The Kafka name of the topic that the resource `name` declares by default.
    pub fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    pub fn declare(&self, name: &str, mut spec: Value) -> Result<()> {
        if spec["topicName"].is_null() {
            spec["topicName"] = self.topic(name).into();
        }
        self.create(&json!({"kind": "ManagedTopic", "metadata": {"name": name}, "spec": spec})).map(drop)
    }

    pub fn edit(&self, name: &str, spec: Value) -> Result<()> {
        self.patch(TOPIC, name, &json!({"spec": spec})).map(drop)
    }

    /// Waits for Ready, and returns the topic's id.
    pub fn ready(&self, name: &str) -> Result<String> {
        Ok(self.await_ready(TOPIC, name)?.text("/status/topicId").to_owned())
    }

    /// Declares a topic, puts a record in it, and returns its id.
    pub fn filled(&self, name: &str, spec: Value) -> Result<String> {
        self.declare(name, spec)?;
        let id = self.ready(name)?;
        self.fill(name)?;
        Ok(id)
    }

    pub fn fill(&self, name: &str) -> Result<()> {
        self.kafka.produce(&self.topic(name), [Record::new("key", "value")])
    }

    /// Declares `q0`, `q1` … under `Delete`, waits for all, and returns their names.
    pub fn many(&self, count: usize) -> Result<Vec<String>> {
        let names: Vec<_> = (0..count).map(|index| format!("q{index}")).collect();
        names.iter().try_for_each(|name| self.declare(name, deletable()))?;
        names.iter().try_for_each(|name| self.ready(name).map(drop))?;
        Ok(names)
    }

    /// Waits for this reason of `Ready`, and returns the message.
    pub fn refused(&self, name: &str, reason: &str) -> Result<String> {
        Ok(self.await_reason(TOPIC, name, "Ready", reason)?.text("/message").to_owned())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.delete(TOPIC, name)?;
        self.await_gone(TOPIC, name)
    }

    /// Removes a resource so that no release is recorded. The operator must be stopped.
    pub fn wipe(&self, name: &str) -> Result<()> {
        self.patch(TOPIC, name, &json!({"metadata": {"finalizers": null}}))?;
        self.remove(name)
    }

    pub fn id(&self, name: &str) -> Result<String> {
        Ok(self.kafka.topic(&self.topic(name))?.id)
    }

    pub fn topics(&self) -> Result<Vec<String>> {
        self.kafka.topics(&self.topic(""))
    }

    pub fn ensure_intact(&self, name: &str, id: &str) -> Result<()> {
        ensure!(self.id(name)? == id, "{name} has another id");
        ensure!(
            self.kafka.end_offsets(&self.topic(name))?.iter().sum::<i64>() > 0,
            "{name} has lost its records"
        );
        Ok(())
    }

    /// Fails if any topic comes or goes while the reaper has time to act.
    pub fn topics_stay(&self, count: usize) -> Result<()> {
        holds_for(LONG_ENOUGH, "the topics", || self.ensure_count(count))
    }

    pub fn await_topics(&self, count: usize) -> Result<()> {
        eventually("the number of topics", || self.ensure_count(count))
    }

    fn ensure_count(&self, count: usize) -> Result<()> {
        let topics = self.topics()?;
        ensure!(topics.len() == count, "there are {} and not {count}: {topics:?}", topics.len());
        Ok(())
    }

    pub fn await_config(&self, name: &str, key: &str, value: Option<&str>) -> Result<()> {
        eventually(&format!("{key} to be {value:?}"), || {
            let configs = self.kafka.configs(&self.topic(name))?;
            ensure!(configs.get(key).map(String::as_str) == value, "the topic has {configs:?}");
            Ok(())
        })
    }

    pub fn await_reaper<T>(&self, mut check: impl FnMut(Object) -> Result<T>) -> Result<T> {
        self.await_object("kafkaconnection", &self.name, |connection| {
            let status = Object(connection["status"]["reaper"].clone());
            check(status.clone()).with_context(|| format!("the reaper says {}", status.0))
        })
    }

    /// Waits for an event on the connection, and returns the messages of all with this reason.
    pub fn connection_event(&self, reason: &str) -> Result<String> {
        let selector = format!("--field-selector=involvedObject.name={},reason={reason}", self.name);
        eventually(&format!("the event {reason}"), || {
            let messages =
                self.kubectl(&["get", "events", "-n=default", &selector, "-o=jsonpath={.items[*].message}"])?;
            ensure!(!messages.is_empty(), "there is none");
            Ok(messages)
        })
    }

    /// Waits for this reason of `Reaping`, and returns the reaper's status.
    pub fn reaping(&self, reason: &str) -> Result<Object> {
        self.await_reaper(|status| {
            ensure!(status.text("/conditions/0/reason") == reason, "it is not {reason}");
            Ok(status)
        })
    }

    /// Waits until the connection's status lists the topic so, and returns that entry.
    pub fn orphan(&self, name: &str, kind: &str, reason: &str) -> Result<Object> {
        self.await_reaper(|status| {
            let listed = status.items("/orphans").find(|orphan| orphan["topic"] == self.topic(name));
            let matching = listed.filter(|orphan| orphan["kind"] == kind && orphan["reason"] == reason);
            Ok(Object(matching.with_context(|| format!("{name} is not {kind} and {reason}"))?.clone()))
        })
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if let Err(error) = self.kafka.delete_topics(&self.topic("")) {
            eprintln!("topics of {} may be left: {error:#}", self.name);
        }
    }
}

pub fn deletable() -> Value {
    json!({"deletionPolicy": "Delete"})
}

/// Waits until the operator has compared this many more topics with Kafka.
pub fn await_checks(operator: &Operator, more: usize) -> Result<()> {
    let target = operator.metric("weir_topic_checks_total")? + more as f64;
    weir_e2e::wait_until("more passes", || Ok(operator.metric("weir_topic_checks_total")? >= target))
}

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words:?} is not in {message:?}");
}
