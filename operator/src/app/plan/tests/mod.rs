mod edits;
mod volumes;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use weir_crds::{
    Reason,
    app::TaskCounts,
    condition::{self, DURABLE},
    topic::ManagedTopic,
};

use super::*;
use crate::{
    app::{pods::PodSeen, status::status, template::Engine},
    placement::{PlacementStatus, PodPlacement},
};

/// Three pods with a task and a volume each, and a spec with these fields.
fn seen(fields: Value) -> Seen {
    let mut spec = json!({"pipelines": [{"name": "p", "from": {"topic": "in"}, "to": {"topic": "out"}}]});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let app = json!({"metadata": {"name": "app", "uid": "1", "generation": 2}, "spec": spec});
    let app = Arc::new(serde_json::from_value(app).unwrap());
    let set = objects::stateful_set(&app, json!({}), 3, None);
    let ordinals = || (0..3).map(Ordinal);
    let placement = PlacementStatus {
        generation: Some(2),
        may_start: true,
        tasks: TaskCounts { total: 3, running: 3, ..Default::default() },
        pods: ordinals()
            .map(|ordinal| (ordinal, PodPlacement { has_tasks: true, ..Default::default() }))
            .collect(),
        ..Default::default()
    };
    Seen {
        policy: app.spec.deletion_policy,
        app,
        now: Timestamp::from_second(1000).unwrap(),
        placement: Arc::new(placement),
        watched_for: Duration::from_secs(1000),
        engine: Ok(Engine::default()),
        upgrade_queued: false,
        orphans: false,
        outage: None,
        set: Some(Arc::new(serde_json::from_value(set).unwrap())),
        pods: ordinals().map(|ordinal| (ordinal, PodSeen::default())).collect(),
        claims: ordinals().map(|ordinal| (ordinal, Arc::default())).collect(),
        topics: BTreeMap::new(),
    }
}

impl Seen {
    fn plan(&self) -> Plan {
        plan(self, &AppSettings::defaults())
    }

    fn set_replicas(&self) -> Value {
        self.plan().set.unwrap()["spec"]["replicas"].clone()
    }

    fn driver(&mut self) -> &mut PlacementStatus {
        Arc::make_mut(&mut self.placement)
    }

    fn shrink_to(&mut self, replicas: u32) {
        self.pods.retain(|ordinal, _| ordinal.0 < replicas);
        self.driver().pods.retain(|ordinal, _| ordinal.0 < replicas);
        let set = objects::stateful_set(&self.app, json!({}), replicas, None);
        self.set = Some(Arc::new(serde_json::from_value(set).unwrap()));
    }

    fn deleted(mut self, seconds_ago: i64) -> Self {
        let since = Time(Timestamp::from_second(1000 - seconds_ago).unwrap());
        Arc::make_mut(&mut self.app).metadata.deletion_timestamp = Some(since);
        self
    }
}

#[test]
fn no_pod_starts_before_the_app_owns_its_control_topic() {
    let mut seen = seen(json!({}));
    (seen.set, seen.driver().may_start) = (None, false);
    let plan = seen.plan();
    assert!(plan.set.is_none());
    assert_eq!(
        plan.topics.into_values().flat_map(|topic| topic.topic_name).collect::<Vec<_>>(),
        ["app-weir-control"]
    );
}

#[test]
fn a_leaving_pod_stays_until_it_has_handed_over() {
    let mut seen = seen(json!({"replicas": 1}));
    assert_eq!(seen.set_replicas(), 3);
    seen.driver().pods.get_mut(&Ordinal(2)).unwrap().has_tasks = false;
    assert_eq!(seen.set_replicas(), 2);
}

#[test]
fn the_volume_of_a_pod_that_left_goes_only_once_every_task_runs() {
    let mut seen = seen(json!({"replicas": 2}));
    assert_eq!(seen.plan().delete_claims, []);
    seen.shrink_to(2);
    assert_eq!(seen.plan().delete_claims, [Ordinal(2)]);
    seen.driver().tasks.running = 2;
    assert_eq!(seen.plan().delete_claims, []);
}

#[test]
fn an_app_without_pods_keeps_every_volume() {
    for fields in [json!({"replicas": 0}), json!({"suspend": true})] {
        let mut seen = seen(fields);
        assert_eq!(seen.set_replicas(), 0);
        seen.shrink_to(0);
        assert_eq!(seen.plan().delete_claims, []);
    }
}

#[test]
fn a_topic_that_left_the_plan_goes_only_once_its_writers_have_stopped() {
    let mut seen = seen(json!({}));
    seen.topics.insert("old".into(), Arc::new(ManagedTopic::new("old", ManagedTopicSpec::default())));
    assert_eq!(seen.plan().delete_topics, [""; 0]);
    seen.driver().may_prune = true;
    assert_eq!(seen.plan().delete_topics, ["old"]);
    seen.driver().generation = Some(1);
    assert_eq!(seen.plan().delete_topics, [""; 0]);
}

#[test]
fn a_deleted_app_waits_for_its_writers_but_not_for_ever() {
    let deleted = |seconds_ago| seen(json!({"deletionPolicy": "Delete"})).deleted(seconds_ago);
    let waiting = deleted(119).plan();
    assert!(waiting.finalizer && waiting.delete_claims.is_empty());
    let late = deleted(120).plan();
    assert!(!late.finalizer && late.leaves_group && late.delete_claims.len() == 3);

    let mut after_an_outage = deleted(900);
    after_an_outage.watched_for = Duration::ZERO;
    assert!(after_an_outage.plan().finalizer);
}

#[test]
fn a_retained_app_waits_until_its_offsets_are_saved_but_not_for_ever() {
    assert!(seen(json!({})).plan().finalizer);
    let mut deleted = seen(json!({})).deleted(119);
    assert!(deleted.plan().finalizer);
    deleted.driver().wound_up = true;
    assert!(!deleted.plan().finalizer && !deleted.plan().leaves_group);

    let late = seen(json!({})).deleted(120).plan();
    assert!(!late.finalizer && late.leaves_group && late.delete_claims.is_empty());
}

#[test]
fn an_orphaning_delete_waits_for_nothing() {
    let plan = Seen { orphans: true, ..seen(json!({})).deleted(0) }.plan();
    assert!(!plan.finalizer && !plan.leaves_group && plan.delete_set.is_none());
}

#[test]
fn an_app_shows_the_gravest_shortfall_of_its_topics() {
    let durable = |reasons: &[&str]| {
        let mut seen = seen(json!({}));
        for (index, reason) in reasons.iter().enumerate() {
            let mut topic = ManagedTopic::new(&format!("t{index}"), ManagedTopicSpec::default());
            let own =
                condition::new(DURABLE, *reason == "Replicated", (*reason).into(), "why", None, seen.now);
            topic.status.get_or_insert_default().conditions.extend((!reason.is_empty()).then_some(own));
            seen.topics.insert(index.to_string(), Arc::new(topic));
        }
        let status = status(&seen, &seen.plan(), &Default::default(), &Default::default());
        condition::find(&status.conditions, DURABLE)
            .map(|it| format!("{} {} {}", it.status, it.reason, it.message))
    };
    assert_eq!(durable(&["Replicated", ""]), None);
    assert_eq!(durable(&["Replicated", "Replicated"]).unwrap(), "True Replicated ");
    assert_eq!(
        durable(&["LoweredBySpec", "UnderReplicated", "Replicated"]).unwrap(),
        "False UnderReplicated 2 of 3 topics fall short; t1: why"
    );
}

#[test]
fn a_blocker_ends_the_wait_only_of_an_app_that_was_never_deployed() {
    let mut seen = seen(json!({"deletionPolicy": "Delete", "replicas": 0})).deleted(0);
    (seen.set, seen.pods) = Default::default();
    seen.driver().not_ready = Some(weir_deploy::NotReady::new(Reason::GroupInUse, "its keeper is leaving"));
    assert!(seen.plan().finalizer);
    seen.driver().tasks = TaskCounts::default();
    assert!(!seen.plan().finalizer && !seen.plan().leaves_group);
}

#[test]
fn a_deletion_that_is_not_meant_retains_topics_and_volumes() {
    let mut seen = seen(json!({"deletionPolicy": "Delete"})).deleted(0);
    let spec = ManagedTopicSpec { deletion_policy: DeletionPolicy::Delete, ..Default::default() };
    seen.topics.insert("topic".into(), Arc::new(ManagedTopic::new("topic", spec)));
    (seen.policy, seen.driver().wound_up) = (DeletionPolicy::Retain, true);
    let plan = seen.plan();
    assert_eq!(plan.topics["topic"].deletion_policy, DeletionPolicy::Retain);
    assert!(!plan.finalizer && plan.delete_claims.is_empty() && plan.delete_set.is_none());
}

#[test]
fn beside_a_container_of_the_users_the_engine_is_a_native_sidecar_with_no_token() {
    let set = seen(json!({"pod": {"containers": [{"name": "web"}]}})).plan().set.unwrap();
    let pod = &set["spec"]["template"]["spec"];
    assert_eq!(pod["initContainers"][0]["restartPolicy"], "Always");
    assert_eq!(pod["containers"][0]["securityContext"]["allowPrivilegeEscalation"], false);
    assert_eq!(pod["automountServiceAccountToken"], false);
}
