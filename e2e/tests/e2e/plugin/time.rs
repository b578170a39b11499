use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use weir_e2e::{Record, cluster::Sandbox, eventually};

use super::Plugin;

const APP: &str = "
kind: StreamApp
metadata: {name: views}
spec:
  applicationId: $NAME
  pod: {env: [{name: WEIR_HOLD_REPORT_DELAY, value: 1s}]}
  pipelines:
    - name: views
      from: {topic: $NAME-in, valueFormat: json, idleAfter: 1s}
      steps:
        - groupBy: {key: value.page}
        - count: {store: views, emit: Final, window: {tumbling: {size: 1m}, grace: 0s}}
      to: {topic: $NAME-out, create: {}}";

#[test]
fn status_names_a_halted_task_that_holds_windows_open_and_counts_null_keys() -> Result<()> {
    let sandbox = Sandbox::new("held")?;
    let (plugin, operator, kafka) = (Plugin::new(&sandbox.name)?, sandbox.operator(&[])?, &sandbox.kafka);
    let [input, output] = ["in", "out"].map(|end| format!("{}-{end}", sandbox.name));
    kafka.create_topic(&input, 2, &[])?;
    let (start, page) = ((Timestamp::now().as_second() / 60 - 60) * 60_000, r#"{"page": "home"}"#);
    let views = [(0, 0, page), (0, 0, r#"{"page": null}"#), (0, 5, page), (1, 0, "{"), (1, 0, page)];
    let view = |(partition, minute, json): (i32, i64, &str)| {
        Record::new("visitor", json).on_partition(partition).at(start + minute * 60_000)
    };
    kafka.produce(&input, views.map(view))?;
    sandbox.apply_yaml(APP)?;

    sandbox.await_object("streamapp", "views", |app| {
        let holder = json!([{"task": "0_1", "topic": input, "partition": 1}]);
        ensure!(app["status"]["heldBy"] == holder, "its status is {}", app["status"]);
        Ok(())
    })?;
    eventually("the plugin and the metric to say so", || {
        let text = plugin.run("status views", "")?.out;
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(
            words.contains("Holding windows open") && words.contains("no progress on $NAME-in:1"),
            "{text}"
        );
        ensure!(words.contains("Null keys: 1 record dropped"), "{text}");
        ensure!(operator.metric("weir_app_holding_tasks")? == 1.0, "the metric does not");
        Ok(())
    })?;
    assert_eq!(kafka.read_settled(&output)?.len(), 0);

    sandbox.apply_yaml(&format!("{APP}\n      onError: {{action: Skip}}"))?;
    assert_eq!(kafka.await_records(&output, 1)?[0].value_long()?, 2);
    sandbox.await_object("streamapp", "views", |app| {
        let status = &app["status"];
        ensure!(status["heldBy"][0].is_null() && status["nullKeyRecords"] == 1, "its status is {status}");
        Ok(())
    })
}
