//! Edits of an app's own pipelines, while it runs.

use anyhow::Result;
use serde_json::json;

use super::{APP, Host};

#[test]
fn pipelines_come_and_go_with_no_restart_and_a_removed_one_takes_its_topics_along() -> Result<()> {
    let host = Host::start("edits", 1, &json!({"deletionPolicy": "Delete"}))?;
    let (sandbox, session) = (&host.sandbox, host.session()?);
    host.add("all", "true")?;
    let started = host.ready("all")?["status"]["startingOffsets"].clone();
    host.send(&["1"])?;
    host.await_matches("all", &["1"])?;

    let (prefix, sink) = (format!("{}-sums", sandbox.name), format!("{}-sums-out", sandbox.name));
    let sums = |format: &str| {
        let sum = json!({"aggregate": {"store": "sums", "initial": "0", "add": "acc + value", "valueFormat": format}});
        let to = json!({"topic": sink, "valueFormat": "json", "create": {"partitions": 1}});
        json!({"pipelines": [host.events(), {"name": "sums", "from": {"pipelines": ["events"]}, "steps": [sum], "to": to}]})
    };
    host.edit(&sums("long"))?;
    sandbox.await_ready("streamapp", APP)?;
    host.send(&["2", "3"])?;
    host.await_values(&sink, &["2", "5"])?;
    assert_eq!(host.kafka().topics(&prefix)?.len(), 2);

    host.edit(&sums("double"))?;
    sandbox.await_reason("streamapp", APP, "Ready", "UnsafeEdit")?;
    host.send(&["4"])?;
    host.await_values(&sink, &["2", "5", "9"])?;

    host.edit(&json!({"pipelines": [host.events()]}))?;
    host.await_no_topic(&prefix)?;
    host.send(&["5"])?;
    host.await_matches("all", &["1", "2", "3", "4", "5"])?;
    assert_eq!(host.await_counts("all", 5, 0)?["status"]["startingOffsets"], started);
    assert_eq!(host.session()?, session);
    Ok(())
}
