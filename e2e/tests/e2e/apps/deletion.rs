//! What an app leaves behind, and what comes back with it.

use std::{fs, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{Record, eventually, footprint::Footprint, holds_for, sidecar::Launch};

use super::{APP, Counter};

impl Counter {
    fn delete(&self) -> Result<()> {
        self.sandbox.delete("streamapp", APP)?;
        ["streamapp", "managedtopic", "statefulset", "pod"].iter().try_for_each(|kind| self.await_none(kind))
    }

    /// An app under `Retain` that has counted 100 records and was then deleted.
    fn retained(prefix: &str) -> Result<Self> {
        let app = Self::running(prefix, 1, &json!({}))?;
        app.counts_on()?;
        app.delete()?;
        assert_eq!(app.kafka().committed_offsets(app.id(), &app.input)?, [Some(100)]);
        Ok(app)
    }

    fn expire_offsets(&self) -> Result<()> {
        eventually("the group to be empty", || self.kafka().delete_group(self.id()))
    }

    fn own_topics(&self) -> Result<Vec<String>> {
        let mut topics = self.kafka().topics(self.id())?;
        topics.retain(|topic| *topic != self.input);
        Ok(topics)
    }

    fn set_grace(&self, grace: &str) -> Result<()> {
        self.sandbox.apply_connection(&json!({"reaper": {"grace": grace}}))
    }
}

#[test]
fn a_retained_app_goes_on_with_its_volumes_and_passes_no_label_down() -> Result<()> {
    let app = Counter::new("retain", 2, &[])?;
    let mut manifest = app.manifest(&json!({}));
    manifest["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "tracked"});
    manifest["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "tracked"});
    app.sandbox.apply(&manifest)?;
    app.settled()?;
    // The one broker is reported, and stands in nobody's way.
    app.sandbox.await_reason("streamapp", APP, "Durable", "TooFewBrokers")?;
    app.counts_on()?;
    for kind in
        ["statefulset", "service", "poddisruptionbudget", "managedtopic", "pod", "persistentvolumeclaim"]
    {
        let objects = app.sandbox.list(kind)?;
        assert!(
            !objects.is_empty() && objects.iter().all(|object| !object.to_string().contains("tracked")),
            "{kind}"
        );
    }
    let kept =
        || Ok::<_, anyhow::Error>((app.uids("persistentvolumeclaim")?, app.pod(0)?.report()?.process_id));
    let before = kept()?;

    app.delete()?;
    app.sandbox.apply(&manifest)?;
    app.settled()?;
    assert_eq!(kept()?, before);
    app.counts_on()
}

#[test]
fn a_retained_app_goes_on_after_its_offsets_have_expired() -> Result<()> {
    let app = Counter::retained("expired")?;
    app.expire_offsets()?;
    app.apply(&json!({}))?;
    app.settled()?;
    app.counts_on()
}

#[test]
fn a_standalone_sidecar_adopts_a_retained_app_whose_offsets_have_expired() -> Result<()> {
    let app = Counter::retained("to-laptop")?;
    app.expire_offsets()?;
    let (dir, mut manifest) =
        (tempfile::tempdir()?, app.manifest(&json!({"internalTopics": {"adopt": true}})));
    manifest["apiVersion"] = json!("weir.dev/v1alpha1");
    let path = dir.path().join("app.yaml");
    fs::write(&path, manifest.to_string())?;
    let mut sidecar =
        Launch::standalone(&path, app.kafka().bootstrap(), &dir.path().join("state")).start()?;
    sidecar.await_ready()?;
    app.counts_on()
}

#[test]
fn saved_offsets_never_replace_those_that_were_committed_later() -> Result<()> {
    let app = Counter::retained("moved")?;
    app.kafka().commit_start(app.id(), &app.input)?;
    app.apply(&json!({"replicas": 0}))?;
    app.stopped_by("ScaledToZero")?;
    assert_eq!(app.kafka().committed_offsets(app.id(), &app.input)?, [Some(0)]);
    Ok(())
}

#[test]
fn saved_offsets_are_void_once_another_application_has_written_the_state() -> Result<()> {
    let app = Counter::retained("handed-back")?;
    app.kafka().produce(&app.changelog(), [Record::long("counted-by-java", 1)])?;
    app.expire_offsets()?;
    app.apply(&json!({}))?;
    app.stopped_by("OffsetsLost").map(drop)
}

#[test]
fn an_orphaning_delete_leaves_the_pods_counting() -> Result<()> {
    let app = Counter::running("orphaning", 1, &json!({}))?;
    app.sandbox.kubectl(&["delete", "streamapp", APP, "--cascade=orphan", "--timeout=60s"])?;
    app.counts_on()
}

#[test]
fn a_deletion_can_be_undone_within_the_grace_and_then_leaves_nothing() -> Result<()> {
    let app = Counter::running("delete", 2, &json!({"deletionPolicy": "Delete"}))?;
    app.counts_on()?;
    let group_is_gone = || {
        assert_eq!(app.kafka().committed_offsets(app.id(), &app.input)?, [None, None]);
        app.await_none("persistentvolumeclaim")
    };
    app.delete()?;
    group_is_gone()?;

    app.apply(&json!({"deletionPolicy": "Delete"}))?;
    app.settled()?;
    app.counts_on()?;

    app.set_grace("1s")?;
    app.delete()?;
    group_is_gone()?;
    eventually("the topics to go", || {
        let left = app.own_topics()?;
        ensure!(left.is_empty(), "{left:?} are left");
        Ok(())
    })
}

#[test]
fn the_late_clean_up_of_an_app_spares_the_topics_of_its_successor() -> Result<()> {
    let spec = json!({"deletionPolicy": "Delete", "replicas": 0});
    let app = Counter::new("successor", 1, &[])?;
    let deployed = || app.apply(&spec).and_then(|()| app.stopped_by("ScaledToZero"));
    deployed()?;
    app.delete()?;
    let topics = app.own_topics()?;
    assert_eq!(topics.len(), 3);
    topics.iter().try_for_each(|topic| app.kafka().delete_topic(topic))?;

    deployed()?;
    let ids = || topics.iter().map(|topic| Ok(app.kafka().topic(topic)?.id)).collect::<Result<Vec<_>>>();
    let fresh = ids()?;
    app.sandbox.apply_connection(&json!({"reaper": {"grace": "1s", "interval": "1s"}}))?;
    holds_for(Duration::from_secs(6), "the successor's topics", || {
        ensure!(ids()? == fresh, "they were replaced");
        Ok(())
    })
}

#[test]
#[ignore = "soak"]
fn apps_that_come_and_go_leave_the_operators_memory_threads_and_files_flat() -> Result<()> {
    let app = Counter::new("churn", 2, &[])?;
    app.sandbox.apply_connection(&json!({"reaper": {"grace": "1s", "deletesPerMinute": 6000}}))?;
    let churn = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            let id = format!("{}-{number}", app.id());
            app.apply(
                &json!({"applicationId": id, "deletionPolicy": "Delete", "storage": {"ephemeral": true}}),
            )?;
            app.settled()?;
            app.delete()?;
        }
        Footprint::of(&app.operator.process)
    };
    let early = churn(0..5)?;
    churn(5..25)?;
    early.await_same(&app.operator.process)
}
