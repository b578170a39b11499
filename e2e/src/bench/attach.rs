//! Gives an app its queries with no cluster, by writing the control records that the operator would.

use anyhow::Result;
use serde_json::{Value, json};
use weir_e2e::Record;

use crate::{
    contender::App,
    scratch::in_parallel,
    workload::{ATTACHABLE, query_filter},
};

/// One for each output. The app is deployed suspended first, so that it takes no record without them.
pub fn queries(app: &App<'_>) -> Result<()> {
    let mut manifest = app.manifest();
    manifest["spec"]["suspend"] = true.into();
    let mut sidecar = app.launch(&manifest)?.start()?.quiet();
    sidecar.await_report("the app to be deployed", |report| report.ready.then_some(()))?;
    sidecar.stop()?;

    let (kafka, outputs) = (&app.arena.kafka, app.outputs());
    let topic_ids = in_parallel(&outputs, |output| Ok(kafka.topic(output)?.id))?;
    let queries = outputs.iter().zip(topic_ids).enumerate().map(|(shop, (output, topic_id))| {
        let (id, topic) = (format!("00000000-0000-4000-8000-{shop:012}"), json!({"name": output}));
        let steps = json!([
            {"filter": {"condition": query_filter(shop), "table": false}},
            {"write": {"topic": topic, "key": {"format": "string"}, "value": {"format": "json"}}},
        ]);
        let plan = json!({"pipeline": ATTACHABLE, "steps": steps, "topic": topic});
        let query = json!({"id": id, "revision": 1, "plan": plan, "topicId": topic_id});
        control_record(&format!("query/{id}"), &json!({"query": query}))
    });
    let revision = control_record("query-revision", &json!({"queryRevision": 1}));
    kafka.produce(&format!("{}-weir-control", app.id()), queries.chain([revision]))
}

fn control_record(key: &str, record: &Value) -> Record {
    Record::new(key, json!({"version": 1, "record": record}).to_string())
}
