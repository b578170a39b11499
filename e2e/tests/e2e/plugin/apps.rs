//! `status`, `graph`, `diff`, `reset` and `get`, on running apps.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{Record, cluster::Sandbox, eventually, process::Process};

use super::{Plugin, says};

const APP: &str = "
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: app}
spec:
  applicationId: $NAME
  connection: $NAME
  pipelines:
    - name: count
      from: {topic: $NAME-in, valueFormat: json}
      steps: [{filter: value > 0}, {count: {store: counts}}]
      to: {topic: $NAME-out, create: {partitions: 1}}
";

const AUDIT: &str =
    "    - {name: audit, topology: audit, from: {topic: $NAME-in}, steps: [{count: {store: seen}}]}\n";

fn sandbox(prefix: &str) -> Result<(Sandbox, Plugin, String)> {
    let sandbox = Sandbox::new(prefix)?;
    let input = format!("{}-in", sandbox.name);
    sandbox.kafka.create_topic(&input, 2, &[])?;
    let plugin = Plugin::new(&sandbox.name)?;
    Ok((sandbox, plugin, input))
}

fn await_text(plugin: &Plugin, line: &str, phrases: &[&str]) -> Result<()> {
    eventually(line, || says(&plugin.text(line)?, phrases))
}

#[test]
fn an_edit_is_foreseen_and_the_running_plan_is_drawn() -> Result<()> {
    let (sandbox, plugin, _) = sandbox("foresee")?;
    // The replica that waits has no lists, and the port is not the usual one.
    let _release =
        sandbox.install_chart(&json!({"replicas": 2, "extraArgs": ["--inspect-listen=127.0.0.1:9099"]}))?;
    sandbox.await_ready("kafkaconnection", &sandbox.name)?;
    let shard = "name: app, labels: {weir.dev/shard: $NAME}";
    let manifest = APP.replace("name: app", shard) + AUDIT;
    let diff = |manifest: &str, code| plugin.run("diff -f -", manifest)?.exits(code).map(|ran| ran.out);

    // The connection's status is written a moment before the operator uses it.
    says(
        &eventually("a first diff", || diff(&manifest, 1))?,
        &["+ topic $NAME-counts-changelog is created with 2 partitions", "is a new app"],
    )?;
    ensure!(sandbox.find("streamapp", "app")?.is_none());
    sandbox.apply_yaml(&manifest)?;
    sandbox.await_ready("streamapp", "app")?;
    says(&diff(&manifest, 0)?, &["Nothing changes"])?;
    says(
        &diff(&manifest.replace("applicationId: $NAME", "applicationId: b"), 2)?,
        &["applicationId cannot be changed"],
    )?;
    says(&diff(&manifest.replace("$NAME-in", "$NAME-typo"), 2)?, &["InputMissing"])?;

    // A policy that was patched in outlives an apply that does not name it.
    sandbox.patch("streamapp", "app", &json!({"spec": {"deletionPolicy": "Delete"}}))?;
    let without_audit = APP.replace("name: app", shard);
    says(
        &diff(&without_audit, 1)?,
        &[
            "= store counts keeps",
            "deletes the records of $NAME-audit-seen-changelog, $NAME__audit-weir-control.",
        ],
    )?;

    // The operator says what the plugin foresaw, and goes on with the last good plan.
    let windowed = manifest.replace("store: counts", "store: counts, window: {tumbling: {size: 1h}}");
    let foreseen: Value = serde_json::from_str(&plugin.run("diff -f - -o json", &windowed)?.exits(2)?.out)?;
    sandbox.apply_yaml(&windowed)?;
    let refused = sandbox.await_reason("streamapp", "app", "Ready", "UnsafeEdit")?;
    assert_eq!(foreseen["refusal"], json!({"reason": "UnsafeEdit", "message": refused["message"]}));
    let graph = plugin.run("graph app", "")?.exits(0)?;
    says(&graph.out, &["sub-topology 0, 2 tasks", "count counts\n", "sub-topology audit__0, 2 tasks"])?;
    says(&graph.err, &["not the latest spec"])?;

    // Someone with rights on apps alone still gets a status and a drawing, and is told what is missing.
    sandbox.kubectl(&["create", "role", "viewer", "--verb=get,list", "--resource=streamapps,pods"])?;
    sandbox.kubectl(&["create", "rolebinding", "viewer", "--role=viewer", "--user=viewer"])?;
    await_text(
        &plugin,
        "status app --as viewer",
        &["UnsafeEdit", "4 unknown", "pods/portforward", "listing events"],
    )?;
    let graph = plugin.run("graph app --as viewer", "")?.exits(0)?;
    says(&graph.out, &["count counts, tumbling 1h"])
        .and(says(&graph.err, &["drawn from the spec", "--operator-namespace"]))?;
    assert_eq!(plugin.await_completions("status -n $NAME ")?, ["app", ":4"]);
    assert_eq!(plugin.await_completions("reset -n $NAME app --topology ")?, ["audit", ":4"]);
    Ok(())
}

#[test]
fn a_halted_task_is_found_and_reset() -> Result<()> {
    let (sandbox, plugin, input) = sandbox("halted")?;
    let operator = sandbox.operator(&[])?;
    says(&plugin.text("status")?, &["No apps in namespace $NAME"])?;
    plugin.fails("status app", "", "\"app\" not found")?;
    sandbox.apply_yaml(APP)?;
    sandbox.await_ready("streamapp", "app")?;
    let watch = Process::spawn("watch", &mut plugin.command("status app --watch --interval 500ms"))?;
    watch.await_log("2 running")?;

    sandbox.kafka.produce(&input, ["1", "oops", "1"].map(|value| Record::new("a", value).on_partition(1)))?;
    watch.await_log("task 0_1 on app-0: BadRecord")?;
    drop(watch);
    await_text(
        &plugin,
        "status app",
        &["False (BadRecord", "1 running, 1 halted", "0_1 app-0 Halted 2 $NAME-in:1", "Z: BadRecord"],
    )?;
    await_text(
        &plugin,
        "status -A",
        &["$NAME app False BadRecord", "streamapp $NAME/app: BadRecord: task 0_1"],
    )?;
    let status: Value = serde_saphyr::from_str(&plugin.text("status app -o yaml")?)?;
    assert_eq!(
        (&status["ready"], &status["tasks"][1]["inputs"][0]["committedOffset"]),
        (&json!(false), &json!(1))
    );

    let step_over = "reset app --to-offset $NAME-in:1:2";
    plugin.fails(step_over, "n\n", "nothing was changed")?;
    plugin.fails(step_over, "", "pass --yes")?;
    says(&plugin.text("reset app --clear --dry-run")?, &["deleted at once", "$NAME-counts-changelog"])?;
    ensure!(sandbox.get("streamapp", "app")?["metadata"]["generation"] == 1);
    plugin.fails(
        "reset app --to-offset $NAME-in:1:99 --yes",
        "",
        "from 0 to 3, not 99; the reset was withdrawn",
    )?;
    ensure!(sandbox.get("streamapp", "app")?["spec"]["reset"].is_null());

    let counts = |records| -> Result<Vec<i64>> {
        sandbox
            .kafka
            .await_records(&plugin.fill("$NAME-out"), records)?
            .iter()
            .map(Record::value_long)
            .collect()
    };
    says(&plugin.run(step_over, "y\n")?.exits(0)?.out, &["Reset 1 of app is done"])?;
    assert_eq!(counts(2)?, [1, 2]);
    assert_eq!(plugin.json("reset app --clear --to latest --yes")?["reset"]["sequence"], 2);
    sandbox.kafka.produce(&input, [Record::new("a", "1").on_partition(1)])?;
    assert_eq!(counts(3)?, [1, 2, 1]);

    // This operator is no pod.
    let address = operator.inspect_address();
    says(&plugin.run("graph app", "")?.exits(0)?.err, &["pass --operator-address"])?;
    says(&plugin.text(&format!("graph app --operator-address {address}"))?, &["sub-topology 0, 2 tasks"])
}
