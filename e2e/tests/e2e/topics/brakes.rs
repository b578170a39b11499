//! The rate limit and the breaker.

use std::time::Duration;

use anyhow::{Result, ensure};
use kafka_protocol::messages::{ApiKey, DeleteTopicsRequest};
use serde_json::json;
use weir_e2e::wait_until;

use super::scene::{Scene, TOPIC, assert_says};

#[test]
fn a_wiped_namespace_opens_the_breaker_until_a_person_confirms() -> Result<()> {
    let scene = Scene::new("wiped")?;
    let mut operator = scene.start()?;
    let names = scene.many(20)?;
    let writer = scene.kafka.writer()?;
    let fill = |name: &String| {
        writer.write(&scene.topic(name), [weir_e2e::Record::new("key", "value")]).and(scene.id(name))
    };
    let ids = names.iter().map(fill).collect::<Result<Vec<_>>>()?;
    operator.process.kill()?;
    names.iter().try_for_each(|name| scene.wipe(name))?;

    let mut operator = scene.start()?;
    let status = scene.reaping("BreakerOpen")?;
    assert_says(status.text("/conditions/0/message"), "would remove too much");
    let stale_token = status["confirm"].clone();

    // Too few are left to open it, but it stays open, across a restart and against a token for other topics.
    operator.process.kill()?;
    names[5..].iter().try_for_each(|name| scene.declare(name, json!({})))?;
    scene.configure(json!({"reaper": {"confirm": stale_token}}))?;
    let _operator = scene.start()?;
    let token = scene.await_reaper(|status| {
        ensure!(status["pending"] == 5, "five should be pending");
        Ok(status["confirm"].clone())
    })?;
    scene.topics_stay(20)?;
    names.iter().zip(&ids).try_for_each(|(name, id)| scene.ensure_intact(name, id))?;

    scene.configure(json!({"reaper": {"confirm": token}}))?;
    scene.await_topics(15).and(scene.reaping("Running")).map(drop)
}

fn deletions_keep_to_the_limit_across_a_restart(topics: usize, window: Duration) -> Result<()> {
    const LIMIT: usize = 10;
    let (scene, proxy) = Scene::proxied("rate")?;
    scene.configure(json!({"reaper": {"deletesPerMinute": LIMIT}}))?;
    let flag = format!("--deletion-rate-window={}s", window.as_secs());
    let flags = [flag.as_str(), "--deletion-settle-time=20s"];
    let mut operator = scene.operator(&flags)?;
    scene.many(topics)?.iter().try_for_each(|name| scene.delete(TOPIC, name))?;
    wait_until(
        "the first deletions",
        || Ok(operator.metric("weir_reaper_deletions_total")? >= LIMIT as f64),
    )?;
    operator.process.kill()?;

    let _operator = scene.operator(&flags)?;
    scene.declare("new", json!({}))?;
    scene.ready("new")?;
    assert!(scene.topics()?.len() > 1, "the new topic had to wait for the deletions");
    for left in (0..topics - LIMIT).step_by(LIMIT).rev() {
        weir_e2e::wait::within(window + weir_e2e::wait::PATIENCE, "the next deletions", || {
            ensure!(scene.topics()?.len() <= left + 1, "they have not come");
            Ok(())
        })?;
    }

    let mut times = Vec::new();
    for request in proxy.seen(ApiKey::DeleteTopics) {
        times.extend(request.decode::<DeleteTopicsRequest>()?.topics.iter().map(|_| request.received));
    }
    assert_eq!(times.len(), topics);
    let tightest = times.windows(LIMIT + 1).map(|run| run[LIMIT] - run[0]).min();
    assert!(tightest >= Some(window), "{} deletions came within {tightest:?}", LIMIT + 1);
    Ok(())
}

#[test]
fn no_window_holds_more_deletions_than_the_limit() -> Result<()> {
    deletions_keep_to_the_limit_across_a_restart(40, Duration::from_secs(5))
}

#[test]
#[ignore = "soak"]
fn three_hundred_topics_go_at_ten_a_minute() -> Result<()> {
    deletions_keep_to_the_limit_across_a_restart(300, Duration::from_secs(60))
}
