//! A count under steady load, which ends by checking every output.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{check::await_exact_counts, cluster::Sandbox, load::Load, wait_until};

pub const APP: &str = "count";
pub const POD: &str = "count-0";

/// An app that counts, and the load on it.
pub struct Count<'a> {
    sandbox: &'a Sandbox,
    pub input: String,
    output: String,
    load: Load,
}

impl<'a> Count<'a> {
    pub fn start(sandbox: &'a Sandbox, mut spec: Value) -> Result<Self> {
        let (input, output) = (format!("{}-in", sandbox.name), format!("{}-out", sandbox.name));
        sandbox.kafka.create_topic(&input, 6, &[])?;
        spec["applicationId"] = json!(sandbox.name);
        spec["pipelines"] = json!([{
            "name": "count",
            "from": {"topic": input},
            "steps": [{"count": {"store": "counts"}}],
            "to": {"topic": output, "create": {"partitions": 2}},
        }]);
        sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": APP}, "spec": spec}))?;
        let load = Load::start(&sandbox.kafka, &input, 100, 300)?;
        sandbox.await_ready("streamapp", APP)?;
        let count = Self { sandbox, input, output, load };
        count.await_progress()?;
        Ok(count)
    }

    /// Waits until a record that has not been sent yet is counted.
    pub fn await_progress(&self) -> Result<()> {
        let kafka = &self.sandbox.kafka;
        let before = kafka.end_offsets(&self.input)?;
        wait_until("more input", || Ok(kafka.end_offsets(&self.input)? != before))?;
        kafka.await_consumed(&self.sandbox.name, &self.input)
    }

    /// Every key's outputs are exactly 1, 2, 3 … n.
    pub fn finish(self) -> Result<()> {
        self.await_progress()?;
        let sent = self.load.finish()?;
        let counts = await_exact_counts(&self.sandbox.kafka, &self.sandbox.name, &self.input, &self.output)?;
        ensure!(
            counts.values().sum::<i64>() == i64::try_from(sent)?,
            "of {sent} records it counted {counts:?}"
        );
        Ok(())
    }
}
