//! The chart's roles: those for people and services, and the operator's own.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{
    Record,
    cluster::{Release, SHARD_LABEL, Sandbox, run},
    eventually, repository, wait_until,
};

use crate::count::{APP, Count};

fn example(name: &str) -> Result<String> {
    Ok(fs::read_to_string(repository().join("examples/queries").join(name))?)
}

/// Runs kubectl as a service account of the sandbox.
fn kubectl_as(sandbox: &Sandbox, account: &str, args: &str, input: &str) -> Result<String> {
    let account = format!("--as=system:serviceaccount:{}:{account}", sandbox.name);
    run(Command::new("kubectl").args(["--namespace", &sandbox.name, &account]).args(args.split(' ')), input)
}

/// Each "verb resource" that the API server allows the account in the sandbox's namespace.
fn rights(sandbox: &Sandbox, account: &str) -> Result<BTreeSet<String>> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": sandbox.name},
    });
    let answer = kubectl_as(sandbox, account, "create --validate=false -o json -f -", &review.to_string())?;
    let answer: Value = serde_json::from_str(&answer)?;
    let mut rights = BTreeSet::new();
    for rule in answer["status"]["resourceRules"].as_array().context("no rules")? {
        let texts = |field: &str| serde_json::from_value::<Vec<String>>(rule[field].clone());
        for resource in texts("resources")? {
            rights.extend(texts("verbs")?.iter().map(|verb| format!("{verb} {resource}")));
        }
    }
    Ok(rights)
}

/// The operator retries what is refused, so a missing right may show nowhere else.
fn ensure_nothing_was_forbidden(release: &Release) -> Result<()> {
    let log = release.await_leader()?.logs("operator")?;
    let refusals: Vec<_> = log.lines().filter(|line| line.contains("forbidden: User")).collect();
    ensure!(refusals.is_empty(), "{refusals:#?}");
    Ok(())
}

/// With rights in one namespace only, and a log that tells of each event that is refused.
fn install_bound(sandbox: &Sandbox) -> Result<Release<'_>> {
    let log = json!({"level": "info,weir_operator::events=debug"});
    sandbox.install_chart(&json!({"watchNamespaces": [sandbox.name], "log": log}))
}

#[test]
fn the_service_of_the_example_manages_its_queries_and_nothing_else() -> Result<()> {
    let sandbox = Sandbox::new("role")?;
    sandbox.apply_connection(&json!({"reaper": {"grace": "1s"}}))?;
    let release = install_bound(&sandbox)?;
    let (input, output) = (format!("{}-orders", sandbox.name), sandbox.query_topic("8812"));
    sandbox.kafka.create_topic(&input, 1, &[])?;
    let mut app: Value = serde_saphyr::from_str(&example("app.yaml")?)?;
    app["spec"]["applicationId"] = json!(sandbox.name);
    app["spec"]["pipelines"][0]["from"]["topic"] = json!(input);
    sandbox.apply(&app)?;
    sandbox.apply_yaml(&example("role.yaml")?.replace(":weir-system:", ":$NAME:"))?;

    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
    eventually("the role to count", || {
        let granted = &rights(&sandbox, "query-service")? - &rights(&sandbox, "nobody")?;
        ensure!(granted == verbs.map(|verb| format!("{verb} streamqueries")).into(), "it has {granted:?}");
        Ok(())
    })?;
    let service = |args: &str, input: &str| kubectl_as(&sandbox, "query-service", args, input);
    for refused in ["delete streamapp shop", "get streamqueries --namespace=default"] {
        let error = service(refused, "").err().with_context(|| format!("it may {refused}"))?;
        ensure!(error.to_string().contains("forbidden"), "{error}");
    }

    let mut query: Value = serde_saphyr::from_str(&example("query.yaml")?)?;
    query["metadata"]["labels"] = json!({SHARD_LABEL: sandbox.name});
    query["spec"]["to"]["topic"] = json!(output);
    service("apply -f -", &query.to_string())?;
    sandbox.await_ready("streamquery", "query-8812")?;
    let order =
        |id, country| Record::new("k", json!({"id": id, "country": country, "total": 120}).to_string());
    sandbox.kafka.produce(&input, [order(1, "FR"), order(2, "DE")])?;
    assert_eq!(sandbox.kafka.await_records(&output, 1)?[0].value_text(), r#"{"id":2,"total":120}"#);

    service("delete streamquery query-8812 --timeout=90s", "")?;
    wait_until("the query's topic to go", || Ok(sandbox.kafka.describe(&output)?.is_none()))?;
    ensure_nothing_was_forbidden(&release)
}

#[test]
fn the_operator_has_the_rights_to_scale_grow_reset_and_delete_an_app() -> Result<()> {
    let sandbox = Sandbox::new("rights")?;
    sandbox.apply_connection(&json!({"reaper": {"grace": "1s"}}))?;
    let release = install_bound(&sandbox)?;
    let storage = json!({"size": "1Gi", "storageClassName": sandbox.expandable_class()?});
    let count =
        Count::start(&sandbox, json!({"replicas": 2, "storage": storage, "deletionPolicy": "Delete"}))?;
    let await_claims = |want: &[&str]| {
        eventually("the claims", || {
            let claims = sandbox.list("persistentvolumeclaim")?;
            let sizes: Vec<_> =
                claims.iter().map(|claim| claim.text("/spec/resources/requests/storage")).collect();
            ensure!(sizes == want, "they are {sizes:?}");
            Ok(())
        })
    };

    sandbox.kubectl(&["scale", "streamapp", APP, "--replicas=1"])?;
    await_claims(&["1Gi"])?;
    sandbox.patch("streamapp", APP, &json!({"spec": {"storage": {"size": "2Gi"}}}))?;
    await_claims(&["2Gi"])?;
    sandbox.await_object("statefulset", APP, |set| {
        ensure!(set.text("/spec/volumeClaimTemplates/0/spec/resources/requests/storage") == "2Gi");
        Ok(())
    })?;
    let input = count.input.clone();
    count.finish()?;

    sandbox.patch("streamapp", APP, &json!({"spec": {"reset": {"sequence": 1, "state": "Clear"}}}))?;
    sandbox.await_event(APP, "ResetDone")?;
    sandbox.await_ready("streamapp", APP)?;

    sandbox.delete("streamapp", APP)?;
    await_claims(&[])?;
    wait_until("the app's topics to go", || Ok(sandbox.kafka.topics(&sandbox.name)? == [input.as_str()]))?;
    ensure_nothing_was_forbidden(&release)
}

#[test]
fn view_and_edit_reach_weirs_resources_but_change_no_connection_and_no_status() -> Result<()> {
    let sandbox = Sandbox::new("aggregate")?;
    let _release = sandbox.install_chart(&json!({"rbac": {"aggregate": true}}))?;
    for role in ["view", "edit"] {
        let flags = [format!("--clusterrole={role}"), format!("--serviceaccount={}:{role}", sandbox.name)];
        sandbox.kubectl(&["create", "rolebinding", role, &flags[0], &flags[1]])?;
    }
    let expect = |role: &str, may: &[&str], may_not: &[&str]| {
        eventually(&format!("the rights of {role}"), || {
            let rights = rights(&sandbox, role)?;
            ensure!(may.iter().all(|right| rights.contains(*right)), "it lacks one of {may:?}");
            ensure!(!may_not.iter().any(|right| rights.contains(*right)), "it has one of {may_not:?}");
            Ok(())
        })
    };
    expect("view", &["list streamapps", "watch streamqueries", "get managedtopics"], &["patch streamapps"])?;
    let edits = ["get streamapps", "patch streamapps/scale", "create streamqueries", "delete managedtopics"];
    expect("edit", &edits, &["patch kafkaconnections", "patch managedtopics/status"])
}
