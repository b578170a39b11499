//! Pods are replaced one at a time, and a bad image gets no further than the first.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{
    cluster::{ENGINE, image},
    eventually, holds_for,
};

use super::{APP, Counter};

const MISSING_IMAGE: &str = "localhost/weir/missing:1";

#[test]
fn one_edit_grows_the_volumes_and_rolls_a_new_image_while_tasks_move_out_of_the_way() -> Result<()> {
    let app = Counter::new("rolling", 4, &[])?;
    let (sandbox, class, next) =
        (&app.sandbox, app.sandbox.expandable_class()?, format!("{}-next", image("sidecar")));
    for node in sandbox.nodes()? {
        node.run(&["ctr", "-n", "k8s.io", "images", "tag", "--force", &image("sidecar"), &next])?;
    }
    app.apply(&json!({"replicas": 2, "standbys": 1, "storage": {"size": "1Gi", "storageClassName": class}}))?;
    app.settled()?;
    let (load, claims) = (app.load(100, 500)?, app.uids("persistentvolumeclaim")?);
    assert_eq!(sandbox.get("poddisruptionbudget", APP)?["spec"]["maxUnavailable"], 1);

    app.edit(&json!({"storage": {"size": "2Gi"}, "sidecar": {"image": next}}))?;
    app.settled()?;
    load.finish()?;
    for ordinal in 0..2 {
        assert_eq!(app.pod(ordinal)?.text("/spec/containers/0/image"), next);
        let handed_over =
            format!("from count-{ordinal} to count-{}, because the pod is leaving", 1 - ordinal);
        assert!(app.events("TasksMoved")?.iter().any(|note| note.starts_with(&handed_over)));
    }
    assert_eq!(app.uids("persistentvolumeclaim")?, claims);
    for claim in sandbox.list("persistentvolumeclaim")? {
        assert_eq!(claim.text("/spec/resources/requests/storage"), "2Gi");
    }
    let set = sandbox.get("statefulset", APP)?;
    assert_eq!(set.text("/spec/volumeClaimTemplates/0/spec/resources/requests/storage"), "2Gi");
    assert_eq!(app.events("ObjectRefused")?, [""; 0]);
    app.counts_on()
}

#[test]
fn a_bad_image_stops_at_the_first_pod_and_a_corrected_spec_heals_it() -> Result<()> {
    let app = Counter::running("bad-image", 2, &json!({"replicas": 2}))?;
    let untouched = app.incarnation(0)?;

    // The first never starts. The second has no engine, and crashes.
    for (bad, cause) in [(MISSING_IMAGE.to_owned(), "Image"), (image("tools"), "exits with code")] {
        app.edit(&json!({"sidecar": {"image": bad}}))?;
        let failure = app.sandbox.await_object("streamapp", APP, |now| {
            assert!(now.ensure_ready().is_err(), "it is Ready on {bad}");
            let ready = now.condition("Ready")?;
            ensure!(ready["reason"] == "PodFailing" && ready.text("/message").contains(cause), "{}", ready.0);
            Ok(ready)
        })?;
        assert!(failure.text("/message").starts_with("pod count-1: "), "{}", failure.0);
        assert_eq!(app.incarnation(0)?, untouched);
    }

    let pod = json!({"labels": {"team": "a"}, "env": [{"name": "GREETING", "value": "hello"}]});
    app.edit(&json!({"sidecar": null, "pod": pod, "storage": {"size": "2Gi"}}))?;
    assert_eq!(app.settled()?["status"]["updatedReplicas"], 2);
    assert_eq!(app.pod(0)?.text("/metadata/labels/team"), "a");
    assert!(app.pod(0)?.items("/spec/containers/0/env").any(|variable| variable["name"] == "GREETING"));
    // The default class cannot expand, which stops nothing else.
    app.sandbox.await_reason("streamapp", APP, "VolumesSized", "ExpansionRefused")?;
    app.counts_on()
}

#[test]
fn a_bad_release_of_the_operator_reaches_one_app_and_none_that_is_pinned() -> Result<()> {
    let mut app = Counter::new("upgrade", 1, &[])?;
    for (name, sidecar) in
        [("a", json!({})), ("b", json!({})), ("pinned", json!({"image": image("sidecar")}))]
    {
        let pipeline =
            json!({"name": "p", "from": {"topic": app.input}, "steps": [{"count": {"store": "s"}}]});
        let id = format!("{}-{name}", app.id());
        let spec = json!({"applicationId": id, "sidecar": sidecar, "storage": {"ephemeral": true}, "pipelines": [pipeline]});
        app.sandbox.apply(&json!({"kind": "StreamApp", "metadata": {"name": name}, "spec": spec}))?;
    }
    let all_ready = |app: &Counter| {
        ["a", "b", "pinned"].iter().try_for_each(|name| app.sandbox.await_ready("streamapp", name).map(drop))
    };
    all_ready(&app)?;
    let pinned = app.sandbox.pod("pinned-0")?.container_id(ENGINE)?;

    app.restart_operator(&["--sidecar-image", MISSING_IMAGE, "--concurrent-upgrades", "1"])?;
    let one_is_broken = || {
        let pods = app.sandbox.list("pod")?;
        let broken = pods.iter().filter(|pod| pod.text("/spec/containers/0/image") == MISSING_IMAGE).count();
        let queued =
            app.sandbox.list("streamapp")?.iter().filter(|app| app.condition("Upgraded").is_ok()).count();
        ensure!((broken, queued) == (1, 1), "{broken} pods have the image, and {queued} apps wait");
        Ok(())
    };
    eventually("one app to get the image", one_is_broken)?;
    holds_for(Duration::from_secs(5), "the queue", one_is_broken)?;

    app.restart_operator(&["--concurrent-upgrades", "1"])?;
    all_ready(&app)?;
    assert_eq!(app.sandbox.pod("pinned-0")?.container_id(ENGINE)?, pinned);
    Ok(())
}
