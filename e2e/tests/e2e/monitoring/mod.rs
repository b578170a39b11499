//! The metrics, and all that names them: the manual, the dashboard, the alerts and the PodMonitors.

mod prometheus;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::{Value, json};
use weir_e2e::{
    cluster::{Sandbox, image},
    eventually, files_under,
    load::Load,
    repository,
};

use self::prometheus::Prometheus;
use crate::{
    install::{of_kind, render},
    manual::ensure_link_works,
};

const ALERTS: &str = "charts/weir/files/alerts.yaml";
const PAGE: &str = "docs/monitoring.md";
const APP: &str = "crash-recovery-demo";

fn read(path: &str) -> Result<String> {
    fs::read_to_string(repository().join(path)).with_context(|| format!("reading {path}"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The first group of each match.
fn all(pattern: &str, text: &str) -> Result<Vec<String>> {
    Ok(Regex::new(pattern)?.captures_iter(text).map(|found| found[1].to_owned()).collect())
}

/// Each metric in the manual's tables, with its labels.
fn documented() -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut metrics = BTreeMap::new();
    for row in Regex::new(r"(?m)^\| `(weir_\w+)` \|([^|]*)\|")?.captures_iter(&read(PAGE)?) {
        let labels = all(r"`(\w+)`", &row[2])?.into_iter().collect();
        ensure!(metrics.insert(row[1].to_owned(), labels).is_none(), "{} is listed twice", &row[1]);
    }
    Ok(metrics)
}

#[test]
fn the_manual_lists_every_metric_once_and_no_other() -> Result<()> {
    let mut in_code = BTreeSet::new();
    for file in [files_under("operator/src", "rs")?, files_under("sidecar/src", "rs")?].concat() {
        in_code.extend(all(r#""(weir_[a-z_]+)""#, &fs::read_to_string(file)?)?);
    }
    assert_eq!(documented()?.into_keys().collect::<BTreeSet<_>>(), in_code, "{PAGE} is stale");
    for page in files_under("docs", "md")?.into_iter().filter(|page| !page.ends_with(PAGE)) {
        let rows = all(r"(?m)^\| `(weir_\w+)[^|]*` \|", &fs::read_to_string(&page)?)?;
        ensure!(rows.is_empty(), "{} lists {rows:?}; they belong in {PAGE} alone", page.display());
    }
    Ok(())
}

#[test]
fn every_alert_has_a_test_a_row_in_the_manual_and_a_link_that_works() -> Result<()> {
    let monitoring = json!({"alerts": true, "docsUrl": "https://example.test/manual/"});
    let rendered = render(&json!({"monitoring": monitoring}))?;
    let groups = &of_kind(&rendered, "PrometheusRule").next().context("no rules")?["spec"]["groups"];
    let mut alerts = BTreeSet::new();
    for rule in items(groups).flat_map(|group| items(&group["rules"])) {
        let link = text(&rule["annotations"]["runbook_url"]).strip_prefix("https://example.test/manual/");
        ensure_link_works(&repository().join(PAGE), link.with_context(|| format!("{rule} has no link"))?)?;
        alerts.insert(text(&rule["alert"]).to_owned());
    }
    assert_eq!(alerts, all(r"alertname: (\w+)", &read("e2e/alerts.yaml")?)?.into_iter().collect());
    assert_eq!(alerts, all(r"(?m)^\| `(Weir\w+)` \|", &read(PAGE)?)?.into_iter().collect());
    Ok(())
}

/// The demo's app, with a standby, a query, a function and open stores, so that it has a series of every kind.
fn start_demo_app(sandbox: &Sandbox) -> Result<Load> {
    let (name, input) = (&sandbox.name, format!("{}-input", sandbox.name));
    let manifest = read("examples/crash-recovery/app.yaml")?
        .replace("crash-input", &input)
        .replace("crash-counts", &format!("{name}-counts"))
        .replace("kafka.kafka:9092", sandbox.kafka.bootstrap())
        .replace("localhost/weir/tools:dev", &image("tools"));
    let mut app: Value = serde_saphyr::from_str(&manifest)?;
    let spec = &mut app["spec"];
    (spec["applicationId"], spec["replicas"], spec["standbys"]) = (json!(name), json!(2), json!(1));
    let events = json!({"name": "events", "from": {"topic": input}, "attachable": true});
    let call = json!({"name": "fraud", "handler": "detect", "stores": [{"store": "watches"}]});
    let steps = json!([{"map": {"value": "{'cents': 500}"}}, {"function": call}]);
    let fraud = json!({"name": "fraud", "from": {"topic": input}, "steps": steps});
    spec["pipelines"].as_array_mut().context("no pipelines")?.extend([events, fraud]);
    spec["functions"] =
        json!([{"name": "fraud", "image": image("python"), "command": ["python3", "/examples/fraud.py"]}]);
    spec["queryable"] = json!({"open": true});
    sandbox.kafka.create_topic(&input, 2, &[])?;
    sandbox.apply(&app)?;
    sandbox.create_query(&sandbox.query(APP, "all", "true"))?;
    Load::start(&sandbox.kafka, &input, 10, 20)
}

fn check_dashboard(prometheus: &Prometheus, dashboard: &Value, namespace: &str) -> Result<()> {
    let fill = |query: &str| {
        query.replace("$namespace", namespace).replace("$app", APP).replace("$__rate_interval", "1m")
    };
    let variables = items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query");
    for variable in variables {
        let call = text(&variable["query"]).strip_prefix("label_values(").and_then(|it| it.strip_suffix(')'));
        let (series, label) = call.and_then(|call| call.rsplit_once(", ")).context("not label_values")?;
        let values = prometheus.ask(&format!("label/{label}/values"), &[("match[]", &fill(series))])?;
        ensure!(
            values == json!([fill(&format!("${}", text(&variable["name"])))]),
            "{variable} gives {values}"
        );
    }
    for panel in items(&dashboard["panels"]).filter(|panel| panel["type"] != "row") {
        ensure!(items(&panel["targets"]).count() > 0, "{} has no query", panel["title"]);
        for target in items(&panel["targets"]) {
            let series = prometheus.query(&fill(text(&target["expr"])))?;
            for label in all(r"\{\{(\w+)\}\}", text(&target["legendFormat"]))? {
                ensure!(
                    series.iter().all(|(labels, _)| labels[&label].is_string()),
                    "{target} lacks {label}"
                );
            }
        }
    }
    Ok(())
}

/// promtool's tests make their own series up, so they cannot show that these exist.
fn check_alerts(prometheus: &Prometheus) -> Result<()> {
    let rules = prometheus.ask("rules", &[])?;
    let rules: Vec<_> = items(&rules["groups"]).flat_map(|group| items(&group["rules"])).collect();
    ensure!(!rules.is_empty(), "no rule is loaded");
    for rule in rules {
        ensure!(rule["health"] == "ok", "{rule}");
        // A reason is there only while it holds.
        for selector in all(r"(weir_\w+(?:\{[^}]*\})?)", text(&rule["query"]))? {
            prometheus.query(selector.split("{reason").next().unwrap_or_default())?;
        }
    }
    Ok(())
}

fn check_labels(prometheus: &Prometheus) -> Result<()> {
    let (documented, histogram_part) = (documented()?, Regex::new("_(bucket|sum|count)$")?);
    for (labels, _) in prometheus.query(r#"{__name__=~"weir_.+"}"#)? {
        let name = histogram_part.replace(text(&labels["__name__"]), "");
        let mut want = documented.get(&*name).with_context(|| format!("{PAGE} lacks {name}"))?.clone();
        want.extend(["__name__", "instance", "job", "namespace", "pod"].map(str::to_owned));
        want.extend((labels["job"] == "weir-app").then(|| "app".to_owned()));
        let have = labels.as_object().into_iter().flatten().map(|(label, _)| label.clone());
        ensure!(
            have.filter(|label| label != "le").collect::<BTreeSet<_>>() == want,
            "{PAGE} is wrong of {labels}"
        );
    }
    Ok(())
}

/// They must find the very pods that the example's jobs do, and give them the same job.
fn check_pod_monitors(prometheus: &Prometheus, sandbox: &Sandbox, rendered: &[Value]) -> Result<()> {
    let mut found = BTreeSet::new();
    for spec in of_kind(rendered, "PodMonitor").map(|monitor| &monitor["spec"]) {
        let (selector, endpoint) = (&spec["selector"], &spec["podMetricsEndpoints"][0]);
        let equal = selector["matchLabels"].as_object().into_iter().flatten();
        let exist = items(&selector["matchExpressions"]).map(|exists| text(&exists["key"]).to_owned());
        let terms: Vec<_> =
            equal.map(|(label, value)| format!("{label}={}", text(value))).chain(exist).collect();
        let each = r#"--output=jsonpath={range .items[*]}{.metadata.name} {..ports[*].name}{"\n"}{end}"#;
        let pods = sandbox.kubectl(&["get", "pods", "--selector", &terms.join(","), each])?;
        for (pod, _) in
            pods.lines().filter_map(|line| line.split_once(' ')).filter(|pod| endpoint["port"] == pod.1)
        {
            found.insert(format!("{} {pod}", text(&endpoint["relabelings"][0]["replacement"])));
        }
    }
    let up = prometheus.query("up == 1")?;
    let up =
        up.iter().map(|(labels, _)| format!("{} {}", text(&labels["job"]), text(&labels["pod"]))).collect();
    ensure!(found == up && found.len() == 3, "the PodMonitors find {found:?}, and Prometheus {up:?}");
    Ok(())
}

#[test]
fn every_query_of_the_dashboard_and_the_alerts_finds_its_series_in_a_real_prometheus() -> Result<()> {
    let sandbox = Sandbox::new("metrics")?;
    let _release = sandbox.install_chart(&json!({"monitoring": {"dashboard": true}}))?;
    let dashboard = sandbox.get("configmap", "weir-dashboard")?;
    let dashboard: Value = serde_json::from_str(dashboard.text("/data/weir.json"))?;
    let prometheus = Prometheus::start(&sandbox.name)?;
    let load = start_demo_app(&sandbox)?;
    sandbox.await_ready("streamapp", APP)?;
    eventually("a read", || sandbox.pod(&format!("{APP}-0"))?.http("/v1/stores/watches/keys"))?;

    eventually("the dashboard", || check_dashboard(&prometheus, &dashboard, &sandbox.name))?;
    eventually("the alerts", || check_alerts(&prometheus))?;
    eventually("the labels", || check_labels(&prometheus))?;
    let rendered = render(&json!({"monitoring": {"podMonitors": true}}))?;
    eventually("the PodMonitors", || check_pod_monitors(&prometheus, &sandbox, &rendered))?;

    let sent = load.finish()? as f64;
    let expect = |query: &str, want: f64| {
        eventually(query, || {
            let series = prometheus.query(query)?;
            ensure!(series.len() == 1 && series[0].1 == want, "it gives {series:?}, not {want}");
            Ok(())
        })
    };
    eventually("each record to be counted once", || {
        let counted = prometheus.query(r#"sum(weir_task_records_total{outcome="processed"})"#)?[0].1;
        // A commit that reported an error may have succeeded, uncounted.
        let in_doubt = prometheus.query("sum(weir_commit_failures_total)")?[0].1 > 0.0;
        ensure!(counted == sent || in_doubt && counted < sent, "it has {counted} of {sent}");
        Ok(())
    })?;
    expect("weir_app_lag", 0.0)?;
    expect(r#"weir_app_pods{state="ready"}"#, 2.0)?;
    expect(r#"weir_app_queries{reason="Running"}"#, 1.0)?;
    sandbox.delete("streamapp", APP)?;
    expect(r#"absent({__name__=~"weir_app_(ready|status|pods|tasks|lag|edit.*)"})"#, 1.0)
}
