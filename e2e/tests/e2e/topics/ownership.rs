//! Who owns a topic: adoption, conflicts, rival installations and lost topics.

use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use serde_json::json;
use weir_e2e::proxy::Action;

use super::scene::{Scene, TOPIC, assert_says, await_checks, deletable};

#[test]
fn a_foreign_topic_is_untouched_until_it_is_adopted() -> Result<()> {
    let scene = Scene::new("adopt")?;
    let _operator = scene.start()?;
    let theirs = scene.kafka.create_topic(&scene.topic("theirs"), 1, &[])?.id;
    scene.fill("theirs")?;
    let spec = json!({"deletionPolicy": "Delete", "retention": {"time": "9d"}});
    scene.declare("theirs", spec.clone())?;
    assert_says(&scene.refused("theirs", "TopicExists")?, "spec.adopt");
    scene.remove("theirs")?;

    scene.filled("mine", spec.clone())?;
    let renamed = scene.edit("mine", json!({"topicName": scene.topic("theirs")}));
    assert_says(&renamed.unwrap_err().to_string(), "topicName cannot change");
    assert_says(
        &scene.edit("mine", json!({"topicName": null})).unwrap_err().to_string(),
        "topicName cannot change",
    );
    scene.remove("mine")?;
    scene.await_topics(1)?;
    scene.ensure_intact("theirs", &theirs)?;
    assert!(scene.kafka.configs(&scene.topic("theirs"))?.is_empty());

    scene.declare("theirs", spec)?;
    scene.edit("theirs", json!({"adopt": true}))?;
    assert_eq!(scene.ready("theirs")?, theirs);
    scene.await_config("theirs", "retention.ms", Some("777600000"))
}

#[test]
fn the_older_claim_wins_and_the_younger_may_adopt_when_it_goes() -> Result<()> {
    let scene = Scene::new("conflict")?;
    let _operator = scene.start()?;
    let id = scene.filled("a", deletable())?;
    let rival = json!({"topicName": scene.topic("a"), "deletionPolicy": "Delete"});
    scene.declare("b", rival.clone())?;
    assert_says(&scene.refused("b", "Conflict")?, "/a");
    scene.remove("b")?;

    scene.declare("b", rival)?;
    scene.refused("b", "Conflict")?;
    scene.remove("a")?;
    assert_says(&scene.refused("b", "TopicExists")?, "spec.adopt");
    scene.edit("b", json!({"adopt": true}))?;
    assert_eq!(scene.ready("b")?, id);
    scene.topics_stay(1)?;
    scene.ensure_intact("a", &id)
}

#[test]
fn two_installations_leave_each_others_topics_alone() -> Result<()> {
    let (ours, theirs) = (Scene::new("ours")?, Scene::new("theirs")?);
    for (scene, other) in [(&ours, &theirs), (&theirs, &ours)] {
        let unmanaged = json!({"mode": "Delete", "match": [other.topic(".*")], "idleFor": "1s"});
        scene.configure(json!({"reaper": {"unmanaged": unmanaged}}))?;
    }
    let _operators = (ours.start()?, theirs.start()?);
    ours.many(5).and(theirs.many(5))?;
    let grab = json!({"topicName": theirs.topic("q0"), "adopt": true, "deletionPolicy": "Delete", "retention": {"time": "1s"}});
    ours.declare("grab", grab)?;
    assert_says(&ours.refused("grab", "Conflict")?, &theirs.name);
    ours.remove("grab")?;

    ours.topics_stay(5).and(theirs.await_topics(5))?;
    assert!(theirs.kafka.configs(&theirs.topic("q0"))?.is_empty());
    assert!(ours.reaping("Running")?["orphans"].is_null() && theirs.reaping("Running")?["orphans"].is_null());
    Ok(())
}

#[test]
fn a_topic_made_just_before_a_crash_is_claimed_and_is_retained_if_it_has_records() -> Result<()> {
    let (scene, proxy) = Scene::proxied("intent")?;
    scene.declare("empty", deletable()).and(scene.declare("written", deletable()))?;
    // Once the topics are made, the operator can no longer write its claims.
    let mut created = false;
    let name = scene.topic("");
    proxy.intercept(move |request| {
        created |= request.api == ApiKey::CreateTopics && request.mentions(&name);
        Ok(if created && request.api == ApiKey::Produce { Action::DropRequest } else { Action::Pass })
    });
    let mut operator = scene.start()?;
    scene.await_topics(2)?;
    operator.process.kill()?;
    proxy.heal();
    scene.fill("written")?;

    let _operator = scene.start()?;
    scene.ready("empty").and(scene.ready("written"))?;
    scene.await_reason(TOPIC, "written", "Owned", "Unproven")?;
    scene.remove("empty").and(scene.remove("written"))?;
    scene.orphan("written", "Retained", "Retained")?;
    scene.await_topics(1)
}

#[test]
fn a_lost_topic_is_made_again_unless_it_is_made_once() -> Result<()> {
    let scene = Scene::new("lost")?;
    let operator = scene.start()?;
    let plain = scene.filled("plain", json!({}))?;
    let once = scene.filled("once", json!({"createOnce": true}))?;
    scene.kafka.delete_topic(&scene.topic("plain")).and(scene.kafka.delete_topic(&scene.topic("once")))?;
    assert_says(&scene.await_event("plain", "Recreated")?, &plain);
    assert_says(&scene.refused("once", "TopicLost")?, &once);
    await_checks(&operator, 4)?;
    assert_eq!(scene.topics()?, [scene.topic("plain")]);

    scene.edit("once", json!({"incarnation": 1}))?;
    assert_ne!(scene.ready("once")?, once);
    Ok(())
}

#[test]
fn raising_the_incarnation_replaces_the_topic_and_applying_it_does_not() -> Result<()> {
    let scene = Scene::new("clear")?;
    scene.configure(json!({"reaper": {"interval": "1h"}}))?;
    let _operator = scene.operator(&[])?;
    let first = scene.filled("a", json!({"partitions": 3, "createOnce": true}))?;
    scene.remove("a")?;
    scene.declare("a", json!({"partitions": 3, "createOnce": true, "incarnation": 4}))?;
    assert_eq!(scene.ready("a")?, first);

    scene.edit("a", json!({"partitions": 2, "incarnation": 5, "deletionPolicy": "Delete"}))?;
    assert_ne!(scene.ready("a")?, first);
    assert_eq!(scene.kafka.end_offsets(&scene.topic("a"))?, [0, 0]);
    Ok(())
}

#[test]
fn a_topic_that_a_newer_release_has_claimed_cannot_be_adopted() -> Result<()> {
    let scene = Scene::new("newer")?;
    let _operator = scene.start()?;
    scene.filled("first", deletable())?;
    let id = scene.kafka.create_topic(&scene.topic("theirs"), 1, &[])?.id;
    let claim = weir_e2e::Record::new(format!("{id}/claim/later"), r#"{"version": 2}"#);
    scene.kafka.produce("_weir-topics", [claim])?;

    scene.declare("theirs", json!({"adopt": true, "retention": {"time": "9d"}}))?;
    assert_says(&scene.refused("theirs", "Conflict")?, "upgrade this operator");
    assert!(scene.kafka.configs(&scene.topic("theirs"))?.is_empty());
    Ok(())
}
