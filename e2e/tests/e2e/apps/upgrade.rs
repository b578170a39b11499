//! A running app of the last release, as `scripts/last-release` builds it, goes on under this one.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use rstest::rstest;
use serde_json::{Value, json};
use weir_e2e::{
    Record,
    cluster::{Operator, Sandbox, image, image_repository},
    eventually, holds_for,
    load::key,
    repository,
};

use super::Counter;

const WINDOW_MS: i64 = 2_000;
const KEYS: usize = 50;

fn old_image() -> String {
    format!("{}/sidecar:last-release", image_repository())
}

fn old_operator(sandbox: &Sandbox) -> Result<Operator> {
    let program = repository().join("out/last-release/target/release/weir-operator");
    sandbox.operator_from(&program, &["--sidecar-image", &old_image()], &[])
}

fn window_start(input: &Record) -> i64 {
    input.timestamp.unwrap_or(0) / WINDOW_MS * WINDOW_MS
}

fn counts(outputs: &[Record]) -> Result<BTreeMap<Vec<u8>, i64>> {
    outputs.iter().map(|output| Ok((output.key.clone().unwrap_or_default(), output.value_long()?))).collect()
}

impl Counter {
    /// Counts in windows twice: with every update, and with final results.
    fn released(grace: Option<&str>, sidecar: &Value) -> Result<Self> {
        let sandbox = Sandbox::new("released")?;
        let [input, output] = ["in", "out"].map(|end| format!("{}-{end}", sandbox.name));
        sandbox.kafka.create_topic(&input, 4, &[])?;
        let app = Self { operator: old_operator(&sandbox)?, sandbox, input, output };
        let window = json!({"tumbling": {"size": format!("{WINDOW_MS}ms")}, "grace": grace});
        let pipelines = [("Every", app.output.clone()), ("Final", app.finals())].map(|(emit, topic)| {
            let (name, to) = (emit.to_lowercase(), json!({"topic": topic, "create": {}}));
            let steps = json!([{"count": {"store": name, "emit": emit, "window": window}}]);
            json!({"name": name, "from": {"topic": app.input}, "steps": steps, "to": to})
        });
        app.apply(&json!({"replicas": 2, "standbys": 1, "pipelines": pipelines, "sidecar": sidecar}))?;
        app.settled()?;
        Ok(app)
    }

    fn finals(&self) -> String {
        format!("{}-final", self.id())
    }

    fn closes_windows_on(&self, image: &str) -> Result<()> {
        eventually("both pods to have the image", || {
            (0..2).try_for_each(|ordinal| {
                ensure!(
                    self.pod(ordinal)?.text("/spec/containers/0/image") == image,
                    "pod {ordinal} has not"
                );
                Ok(())
            })
        })?;
        let closed = self.kafka().read(&self.finals())?.len();
        self.kafka().await_records(&self.finals(), closed + 2 * KEYS).map(drop)
    }

    fn check_windows(&self, inputs: &[Record]) -> Result<()> {
        let mut expected = BTreeMap::new();
        for input in inputs {
            let window = [input.key_text().as_bytes(), &window_start(input).to_be_bytes()].concat();
            *expected.entry(window).or_default() += 1;
        }
        self.kafka().await_consumed(self.id(), &self.input)?;
        assert_eq!(counts(&self.kafka().read_settled(&self.output)?)?, expected);

        let emitted = self.kafka().read_settled(&self.finals())?;
        let closed = counts(&emitted)?;
        assert_eq!(closed.len(), emitted.len(), "a window has closed twice");
        assert!(closed.iter().all(|(window, count)| expected.get(window) == Some(count)));
        assert!(
            expected.len() - closed.len() <= 2 * KEYS,
            "{} of {} have closed",
            closed.len(),
            expected.len()
        );
        Ok(())
    }
}

#[rstest]
#[ignore = "soak"]
fn windows_that_name_no_grace_go_on_under_load(#[values(false, true)] is_pinned: bool) -> Result<()> {
    let mut app = Counter::released(None, &json!({"image": is_pinned.then(old_image)}))?;
    let load = app.load(KEYS, 200)?;
    app.closes_windows_on(&old_image())?;

    app.restart_operator(&[])?;
    if is_pinned {
        assert!(app.stopped_by("SidecarTooOld")?.contains("spec.sidecar.image"));
        app.closes_windows_on(&old_image())?;
        app.edit(&json!({"sidecar": {"image": null}}))?;
    }
    app.closes_windows_on(&image("sidecar"))?;
    app.settled()?;
    app.closes_windows_on(&image("sidecar"))?;
    load.finish()?;

    // The first window had closed before the upgrade, so the longer default does not open it again.
    let inputs = app.kafka().read(&app.input)?;
    let first = inputs.iter().map(window_start).min().context("there is no input")?;
    app.kafka().produce(&app.input, [Record::new(key(0), "late").at(first)])?;
    app.check_windows(&inputs)?;
    let late = app.kafka().read_settled(&format!("{}-late", app.id()))?;
    assert_eq!(late.iter().map(Record::value_text).collect::<Vec<_>>(), ["late", "late"]);
    Ok(())
}

#[test]
#[ignore = "soak"]
fn windows_that_name_their_grace_can_also_roll_back() -> Result<()> {
    let mut app = Counter::released(Some("0s"), &json!({}))?;
    let load = app.load(KEYS, 200)?;
    app.closes_windows_on(&old_image())?;
    app.restart_operator(&[])?;
    app.closes_windows_on(&image("sidecar"))?;
    app.settled()?;

    app.operator.process.kill()?;
    app.operator = old_operator(&app.sandbox)?;
    app.closes_windows_on(&old_image())?;
    app.settled()?;
    load.finish()?;
    app.check_windows(&app.kafka().read(&app.input)?)
}

#[test]
#[ignore = "soak"]
fn a_new_app_gets_no_task_on_an_image_that_is_too_old_for_it() -> Result<()> {
    let app = Counter::new("too-old", 1, &[])?;
    app.kafka().produce(&app.input, [Record::new("k", "")])?;
    let pipeline =
        app.pipeline(&json!([{"count": {"store": "counts", "window": {"tumbling": {"size": "1m"}}}}]));
    app.apply(&json!({"pipelines": [pipeline], "sidecar": {"image": old_image()}}))?;
    app.stopped_by("SidecarTooOld")?;
    holds_for(Duration::from_secs(3), "the pod to run nothing", || {
        ensure!(app.running_tasks(0)?.is_empty(), "it runs a task");
        Ok(())
    })?;
    app.edit(&json!({"sidecar": {"image": null}}))?;
    app.settled()?;
    app.kafka().await_records(&app.output, 1).map(drop)
}
