//! Orphans that a share group reads.

use std::time::Duration;

use anyhow::Result;
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, ApiVersionsResponse, GroupId, ListGroupsResponse, ShareGroupDescribeResponse,
        list_groups_response::ListedGroup,
    },
    protocol::StrBytes,
};
use weir_e2e::{
    Record,
    broker::Broker,
    holds_for,
    java::with_kafka_jars,
    process::Process,
    proxy::{Action, Request},
    repository, wait_until,
};

use crate::topics::scene::{Scene, assert_says, deletable};

mod on_a_jvm {
    use super::*;

    #[test]
    fn a_released_topic_stays_until_its_share_group_has_stopped() -> Result<()> {
        let broker = Broker::start(&[
            "share.coordinator.state.topic.num.partitions=1",
            "share.coordinator.state.topic.replication.factor=1",
            "share.coordinator.state.topic.min.isr=1",
            "group.share.min.heartbeat.interval.ms=500",
            "group.share.heartbeat.interval.ms=500",
            "group.share.min.session.timeout.ms=6000",
            "group.share.session.timeout.ms=6000",
        ])?;
        let scene = Scene::on("share", broker.kafka())?;
        let _operator = scene.start()?;
        let id = scene.filled("jobs", deletable())?;

        let temporary = tempfile::tempdir()?;
        let mut java = with_kafka_jars(temporary.path())?;
        java.arg(repository().join("e2e/twin/ShareReader.java"));
        java.args([scene.kafka.bootstrap(), "workers", &scene.topic("jobs")]);
        let mut worker = Process::spawn("share-reader", &mut java)?;
        // A share group starts at the end of the log.
        let writer = scene.kafka.writer()?;
        wait_until("the worker to read", || {
            writer.write(&scene.topic("jobs"), [Record::new("key", "value")])?;
            Ok(worker.log()?.contains("took a record"))
        })?;

        scene.remove("jobs")?;
        holds_for(Duration::from_secs(4), "the topic", || scene.ensure_intact("jobs", &id))?;
        let orphan = scene.orphan("jobs", "Released", "InUse")?;
        assert_says(orphan.text("/message"), "client \"worker\" on host /");
        assert_says(orphan.text("/message"), "in share group \"workers\"");
        assert_says(orphan.text("/message"), "offsets of share group \"workers\"");

        worker.kill()?;
        scene.await_topics(0)
    }
}

fn list_share_group(request: &Request, state: &'static str) -> Result<Action> {
    request.edit_response(move |response: &mut ListGroupsResponse| {
        let group = ListedGroup::default()
            .with_group_id(GroupId(StrBytes::from_static_str("workers")))
            .with_protocol_type(StrBytes::from_static_str("share"))
            .with_group_state(StrBytes::from_static_str(state));
        response.groups.push(group);
    })
}

#[test]
fn a_share_group_that_may_not_be_described_holds_the_deletion_and_the_acl_is_named() -> Result<()> {
    let (scene, proxy) = Scene::proxied("share-acl")?;
    proxy.intercept(|request| match request.api {
        ApiKey::ListGroups => list_share_group(request, "Stable"),
        ApiKey::ShareGroupDescribe => request.edit_response(|response: &mut ShareGroupDescribeResponse| {
            for group in &mut response.groups {
                group.error_code = ResponseError::GroupAuthorizationFailed.code();
            }
        }),
        _ => Ok(Action::Pass),
    });
    let _operator = scene.start()?;
    let id = scene.filled("jobs", deletable())?;
    scene.remove("jobs").and(scene.topics_stay(1))?;
    let orphan = scene.orphan("jobs", "Released", "UseUnknown")?;
    assert_says(orphan.text("/message"), "grant this login Describe on group workers");
    scene.ensure_intact("jobs", &id)
}

#[test]
fn a_broker_without_the_requests_of_share_groups_still_has_its_orphans_deleted() -> Result<()> {
    const ABSENT: [i16; 2] = [ApiKey::ShareGroupDescribe as i16, ApiKey::DescribeShareGroupOffsets as i16];
    let (scene, proxy) = Scene::proxied("share-less")?;
    proxy.intercept(|request| match request.api {
        ApiKey::ListGroups => list_share_group(request, "Empty"),
        // librdkafka asks in a later version, and sends neither request.
        ApiKey::ApiVersions if request.version == 0 => {
            request.edit_response(|response: &mut ApiVersionsResponse| {
                response.api_keys.retain(|api| !ABSENT.contains(&api.api_key));
            })
        }
        _ => Ok(Action::Pass),
    });
    let _operator = scene.start()?;
    scene.filled("jobs", deletable())?;
    scene.remove("jobs").and(scene.await_topics(0))?;
    assert!(proxy.seen(ApiKey::ShareGroupDescribe).is_empty());
    Ok(())
}
