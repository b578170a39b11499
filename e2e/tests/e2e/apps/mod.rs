//! `StreamApp`s in pods, under an operator of their own.

mod deletion;
mod disruptive;
mod placement;
mod refusals;
mod reset;
mod rollout;
mod secrets;
mod stores;
mod time;
mod upgrade;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Kafka,
    check::await_exact_counts,
    cluster::{ENGINE, Object, Operator, Pod, Sandbox},
    eventually,
    load::{Load, records},
    report::State,
};

const APP: &str = "count";

/// An app that counts one input by key. Its application id is the sandbox's name.
struct Counter {
    // Fields drop in order, and the operator has to stop before its sandbox is cleared.
    operator: Operator,
    sandbox: Sandbox,
    input: String,
    output: String,
}

impl Counter {
    /// Makes the input and starts the operator, and applies nothing.
    fn new(prefix: &str, partitions: usize, flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::new(prefix)?;
        let (input, output) = (format!("{}-in", sandbox.name), format!("{}-out", sandbox.name));
        sandbox.kafka.create_topic(&input, partitions, &[])?;
        Ok(Self { operator: sandbox.operator(flags)?, sandbox, input, output })
    }

    /// Returns once the app has settled.
    fn running(prefix: &str, partitions: usize, spec: &Value) -> Result<Self> {
        let counter = Self::new(prefix, partitions, &[])?;
        counter.apply(spec)?;
        counter.settled()?;
        Ok(counter)
    }

    fn id(&self) -> &str {
        &self.sandbox.name
    }

    fn kafka(&self) -> &Kafka {
        &self.sandbox.kafka
    }

    fn changelog(&self) -> String {
        format!("{}-counts-changelog", self.id())
    }

    fn pipeline(&self, steps: &Value) -> Value {
        let to = json!({"topic": self.output, "create": {"partitions": 1}});
        json!({"name": "count", "from": {"topic": self.input}, "steps": steps, "to": to})
    }

    /// The app, with these fields in its spec.
    fn manifest(&self, fields: &Value) -> Value {
        let pipeline = self.pipeline(&json!([{"count": {"store": "counts"}}]));
        let mut spec = json!({"applicationId": self.id(), "pipelines": [pipeline]});
        for (field, value) in fields.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec})
    }

    fn apply(&self, fields: &Value) -> Result<()> {
        self.sandbox.apply(&self.manifest(fields))
    }

    fn edit(&self, spec: &Value) -> Result<Object> {
        self.sandbox.patch("streamapp", APP, &json!({"spec": spec}))
    }

    /// Waits until it is ready, and no task is going to move.
    fn settled(&self) -> Result<Object> {
        self.sandbox.await_object("streamapp", APP, |app| {
            app.ensure_ready()?;
            ensure!(app.condition("Balanced")?["status"] == "True", "its status is {}", app["status"]);
            Ok(app)
        })
    }

    /// Waits until Ready has this reason, and returns the message.
    fn stopped_by(&self, reason: &str) -> Result<String> {
        Ok(self.sandbox.await_reason("streamapp", APP, "Ready", reason)?.text("/message").to_owned())
    }

    fn suspend(&self) -> Result<()> {
        self.edit(&json!({"suspend": true}))?;
        self.stopped_by("Suspended")?;
        self.await_none("pod")
    }

    fn resume(&self) -> Result<Object> {
        self.edit(&json!({"suspend": false}))?;
        self.settled()
    }

    fn restart_operator(&mut self, flags: &[&str]) -> Result<()> {
        self.operator.process.kill()?;
        self.operator = self.sandbox.operator(flags)?;
        Ok(())
    }

    fn pod(&self, ordinal: u32) -> Result<Pod<'_>> {
        self.sandbox.pod(&format!("{APP}-{ordinal}"))
    }

    /// Changes if the pod is replaced or its engine restarts.
    fn incarnation(&self, ordinal: u32) -> Result<String> {
        self.pod(ordinal)?.container_id(ENGINE)
    }

    fn running_tasks(&self, ordinal: u32) -> Result<Vec<String>> {
        let tasks = self.pod(ordinal)?.report()?.tasks.into_iter();
        Ok(tasks.filter(|task| task.state == State::Running).map(|task| task.name).collect())
    }

    fn await_tasks(&self, ordinal: u32, tasks: &[&str]) -> Result<()> {
        eventually(&format!("pod {ordinal} to run {tasks:?}"), || {
            let running = self.running_tasks(ordinal)?;
            ensure!(running == tasks, "it runs {running:?}");
            Ok(())
        })
    }

    fn uids(&self, kind: &str) -> Result<Vec<String>> {
        Ok(self.sandbox.list(kind)?.iter().map(|object| object.uid().to_owned()).collect())
    }

    fn await_count(&self, kind: &str, count: usize) -> Result<()> {
        eventually(&format!("{count} of kind {kind}"), || {
            let found = self.sandbox.list(kind)?.len();
            ensure!(found == count, "there are {found}");
            Ok(())
        })
    }

    fn await_none(&self, kind: &str) -> Result<()> {
        self.await_count(kind, 0)
    }

    /// The messages of the app's events with this reason.
    fn events(&self, reason: &str) -> Result<Vec<String>> {
        let events = self.sandbox.list("event")?.into_iter().filter(|event| event["reason"] == reason);
        Ok(events.map(|event| event.text("/message").to_owned()).collect())
    }

    fn load(&self, keys: usize, per_second: usize) -> Result<Load> {
        Load::start(self.kafka(), &self.input, keys, per_second)
    }

    /// Sends 100 more records, and checks every count since the start.
    fn counts_on(&self) -> Result<()> {
        self.kafka().produce(&self.input, records(100, 20))?;
        await_exact_counts(self.kafka(), self.id(), &self.input, &self.output).map(drop)
    }
}
