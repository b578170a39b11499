//! An API server that fails, lies or has the wrong CRD deletes no topic.

use std::time::{Duration, Instant};

use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use serde_json::{Value, json};
use weir_e2e::{cluster::Reply, wait_until};

use super::scene::{FLAGS, Scene, assert_says, deletable};

const CRD: &str = "/customresourcedefinitions/managedtopics.weir.dev";

/// The topic controller's own list. The app controller lists some topics too, by a second label.
fn is_list(path: &str) -> bool {
    path.contains("/managedtopics?") && !path.contains("watch=true") && !path.contains("%2C")
}

#[test]
fn failed_partial_and_empty_lists_delete_nothing() -> Result<()> {
    let (scene, kafka) = Scene::proxied("lists")?;
    let mut operator = scene.start()?;
    scene.many(50)?;
    operator.process.kill()?;

    let api = scene.api_proxy()?;
    let mut lists = 0;
    api.intercept(move |_, path| {
        lists += usize::from(is_list(path));
        match lists {
            _ if !is_list(path) => Reply::Pass,
            1 => Reply::Fail(504),
            2 => Reply::Edit(|list| {
                list["items"] = json!([list["items"][0]]);
                list["metadata"]["continue"] = "second-page".into();
            }),
            _ if path.contains("second-page") => Reply::Fail(500),
            _ => Reply::Edit(|list| list["items"] = json!([])),
        }
    });
    let operator = scene.operator_behind(&api, &FLAGS)?;
    let reads = || api.seen().iter().filter(|request| request.ends_with("/managedtopics/q49")).count();
    wait_until("several rounds on the empty list", || Ok(reads() >= 4))?;

    assert!(api.seen().iter().any(|request| request.contains("second-page")));
    assert_eq!(operator.inspect("topics")?, json!([]));
    assert!(kafka.seen(ApiKey::DeleteTopics).is_empty());
    assert!(scene.reaping("Running")?["orphans"].is_null());
    scene.await_topics(50)
}

#[test]
fn an_outdated_crd_is_reported_and_stops_deletions() -> Result<()> {
    let scene = Scene::new("outdated")?;
    let api = scene.api_proxy()?;
    api.intercept(|_, path| match path.ends_with(CRD) {
        true => Reply::Edit(|crd| {
            let status = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
            status["properties"].as_object_mut().map(|fields| fields.remove("topicId")).unwrap();
        }),
        false => Reply::Pass,
    });
    let _operator = scene.operator_behind(&api, &FLAGS)?;
    scene.filled("a", deletable()).and(scene.remove("a"))?;
    assert_says(scene.reaping("CrdOutdated")?.text("/conditions/0/message"), "status.topicId");
    scene.topics_stay(1)?;
    api.heal();
    scene.await_topics(0)
}

#[test]
fn resources_that_go_with_their_crd_leave_their_topics() -> Result<()> {
    let scene = Scene::new("uninstall")?;
    let api = scene.api_proxy()?;
    let _operator = scene.operator_behind(&api, &FLAGS)?;
    let id = scene.filled("a", deletable())?;
    let being_deleted =
        |crd: &mut Value| crd["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
    api.intercept(move |_, path| if path.ends_with(CRD) { Reply::Edit(being_deleted) } else { Reply::Pass });
    scene.remove("a")?;

    api.heal();
    scene.orphan("a", "Retained", "Retained")?;
    scene.ensure_intact("a", &id)
}

#[test]
fn an_outage_of_the_api_server_does_not_use_up_the_grace_period() -> Result<()> {
    const GRACE: Duration = Duration::from_secs(6);
    let scene = Scene::new("outage")?;
    scene.configure(json!({"reaper": {"grace": "1h"}}))?;
    let api = scene.api_proxy()?;
    let _operator = scene.operator_behind(&api, &FLAGS)?;
    scene.filled("a", deletable())?;
    let released = Instant::now();
    scene.remove("a").and(scene.orphan("a", "Released", "Grace"))?;

    api.intercept(|_, path| {
        if path.contains("/leases") || path.contains("/kafkaconnections") {
            Reply::Pass
        } else {
            Reply::Fail(500)
        }
    });
    scene.reaping("ScanFailed")?;
    let watched = released.elapsed();
    let grace = watched + GRACE;
    scene.configure(json!({"reaper": {"grace": format!("{}ms", grace.as_millis())}}))?;
    weir_e2e::holds_for(GRACE, "the topic", || scene.id("a").map(drop))?;

    let healed = Instant::now();
    api.heal();
    scene.await_topics(0)?;
    assert!(healed.elapsed() >= GRACE, "it went {:?} after the outage", healed.elapsed());
    Ok(())
}
