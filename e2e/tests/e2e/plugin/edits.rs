//! `diff` and `reset`, where results are computed again.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use weir_e2e::{Record, cluster::Sandbox};

use super::{Plugin, says};

const ROWS: usize = 5;

/// The table's changelog is its input, which has no commit markers. So its figure is exact.
const APP: &str = "
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: app}
spec:
  applicationId: $NAME
  connection: $NAME
  pipelines:
    - name: orders
      from: {topic: $NAME-orders, valueFormat: string}
      steps: [{table: {store: orders, sourceAsChangelog: true}}, {filter: value != 'void'}]
      to: {topic: $NAME-rows, create: {partitions: 1}}
    - name: clicks
      from: {topic: $NAME-clicks}
      steps: [{count: {store: clicks}}]
      to: {topic: $NAME-counts, create: {partitions: 1}}
";

#[test]
fn a_diff_counts_rows_and_a_reset_goes_back_only_when_told_how() -> Result<()> {
    let sandbox = Sandbox::new("recount")?;
    let (kafka, plugin) = (&sandbox.kafka, Plugin::new(&sandbox.name)?);
    let [orders, clicks, rows, counts] =
        ["orders", "clicks", "rows", "counts"].map(|name| format!("{}-{name}", sandbox.name));
    kafka.create_topic(&orders, 2, &[("cleanup.policy", "compact")])?;
    kafka.create_topic(&clicks, 1, &[])?;
    let operator = sandbox.operator(&[])?;
    sandbox.apply_yaml(APP)?;
    sandbox.await_ready("streamapp", "app")?;
    kafka.produce(&orders, (0..ROWS).map(|row| Record::new(row.to_string(), "new")))?;
    kafka.produce(&clicks, ["1", "2"].map(|value| Record::new("a", value)))?;
    kafka.await_records(&rows, ROWS)?;
    let totals = |records| -> Result<Vec<i64>> {
        kafka.await_records(&counts, records)?.iter().map(Record::value_long).collect()
    };
    assert_eq!(totals(2)?, [1, 2]);
    kafka.await_consumed(&sandbox.name, &clicks)?;

    let address = operator.inspect_address();
    let diff = |flags: &str, manifest: &str, code| {
        plugin
            .run(&format!("diff -f - --operator-address {address}{flags}"), manifest)?
            .exits(code)
            .map(|ran| ran.out)
    };
    let edited = APP.replace("'void'", "'new'");
    says(
        &diff("", &edited, 1)?,
        &["~ sink $NAME-rows gets the rows of orders that differ", "(up to 5 rows)"],
    )?;
    let foreseen: Value = serde_json::from_str(&diff(" -o json", &edited, 1)?)?;
    let mut changes = foreseen["changes"].as_array().into_iter().flatten();
    let sink = changes.find(|change| change["kind"] == "sink").context("no sink is among the changes")?;
    assert_eq!((&sink["maxRecords"], &sink["fates"]), (&json!(ROWS), &json!(["Withdrawn", "Recomputed"])));

    let back = format!(
        "{APP}  reset: {{sequence: 1, to: {{offsets: [{{topic: $NAME-clicks, partition: 0, offset: 1}}]}}}}\n"
    );
    let way_out = "state: CountTwice if that is meant";
    says(&diff("", &back, 2)?, &["InvalidReset", way_out])?;
    let go_back = "reset app --to-offset $NAME-clicks:0:1 --yes";
    plugin.fails(go_back, "", &format!("{way_out}; the reset was withdrawn"))?;
    sandbox.await_ready("streamapp", "app")?;
    says(&plugin.text(&format!("{go_back} --count-twice"))?, &["Reset 1 of app is done"])?;
    assert_eq!(totals(3)?, [1, 2, 3]);

    assert_eq!(plugin.await_completions("reset -n $NAME app --recompute ")?, ["clicks", ":4"]);
    plugin.fails("reset app --recompute typo --yes", "", "no step has a store named")?;
    says(&plugin.text("reset app --recompute clicks --yes")?, &["Reset 2 of app is done"])?;
    assert_eq!(totals(5)?, [1, 2, 3, 1, 2]);
    Ok(())
}
