//! Tasks move between pods, and no count goes wrong.

use anyhow::{Result, ensure};
use serde_json::json;
use weir_e2e::{cluster::ENGINE, eventually, holds_for};

use super::{APP, Counter};

#[test]
fn a_standby_takes_a_task_from_a_silent_pod_and_gives_it_back_without_a_restart() -> Result<()> {
    let app = Counter::running("standby", 2, &json!({"replicas": 2, "standbys": 1}))?;
    assert_eq!(app.settled()?["status"]["tasks"]["standby"], 2);
    let (load, before) = (app.load(4, 200)?, [app.incarnation(0)?, app.incarnation(1)?]);

    let cut = app.pod(0)?.cut_from_operator()?;
    app.await_tasks(1, &["0_0", "0_1"])?;
    assert!(app.stopped_by("PodUnreachable")?.contains("count-0"));
    drop(cut);
    app.await_tasks(0, &["0_0"])?;
    assert_eq!([app.incarnation(0)?, app.incarnation(1)?], before);
    assert!(
        app.events("TasksMoved")?
            .contains(&"from count-0 to count-1, because the pod has failed: 0_0".into())
    );

    app.settled()?;
    app.pod(1)?.signal(ENGINE, "KILL")?;
    eventually("the killed pod's task to move", || {
        ensure!(app.events("TasksMoved")?.iter().any(|note| note.ends_with("has failed: 0_1")), "it has not");
        Ok(())
    })?;
    load.finish()?;
    app.counts_on()
}

#[test]
fn scaling_up_and_down_under_load_restarts_no_survivor_and_frees_the_volumes() -> Result<()> {
    let app = Counter::running("scaling", 12, &json!({"replicas": 3}))?;
    let (load, before) = (app.load(1000, 2000)?, [app.incarnation(0)?, app.incarnation(1)?]);

    app.edit(&json!({"replicas": 6}))?;
    app.settled()?;
    for ordinal in 0..6 {
        assert_eq!(app.running_tasks(ordinal)?.len(), 2);
    }
    app.sandbox.kubectl(&["scale", "streamapp", APP, "--replicas=2"])?;
    assert_eq!(app.settled()?["status"]["replicas"], 2);
    load.finish()?;

    assert_eq!([app.running_tasks(0)?.len(), app.running_tasks(1)?.len()], [6, 6]);
    assert_eq!([app.incarnation(0)?, app.incarnation(1)?], before);
    assert!(
        app.operator.metrics()?.contains("weir_pod_fences_total 0"),
        "a task that stayed was interrupted"
    );
    app.await_count("persistentvolumeclaim", 2)?;
    app.counts_on()
}

#[test]
fn no_scaling_edit_or_new_leader_touches_the_first_pod() -> Result<()> {
    let mut app = Counter::running("steady", 3, &json!({"replicas": 3}))?;
    let revision =
        || Ok::<_, anyhow::Error>(app.sandbox.get("statefulset", APP)?["status"]["updateRevision"].clone());
    let before = (app.incarnation(0)?, revision()?);
    for replicas in [1, 3] {
        app.edit(&json!({"replicas": replicas}))?;
        app.settled()?;
    }
    for replicas in [1, 3] {
        app.sandbox.patch("streamapp", &format!("{APP}/scale"), &json!({"spec": {"replicas": replicas}}))?;
        assert_eq!(app.settled()?["status"]["replicas"], replicas);
    }
    let steps = json!([{"filter": "value != 'skip'"}, {"count": {"store": "counts"}}]);
    app.edit(&json!({"pipelines": [app.pipeline(&steps)], "commitInterval": "50ms"}))?;
    app.settled()?;
    assert_eq!((app.incarnation(0)?, revision()?), before);

    // A new leader carries on from the control topic, and has nothing to write anywhere.
    let control = format!("{}-weir-control", app.id());
    let written = app.kafka().read_settled(&control)?.len();
    let conditions = app.settled()?["status"]["conditions"].clone();
    app.restart_operator(&[])?;
    eventually("the new leader to hear of all tasks", || {
        ensure!(app.operator.metrics()?.contains("state=\"running\"} 3"), "it has not");
        Ok(())
    })?;
    holds_for(std::time::Duration::from_secs(2), "the quiet", || {
        ensure!(app.kafka().read(&control)?.len() == written, "the control topic was written");
        let now = app.sandbox.get("streamapp", APP)?["status"]["conditions"].clone();
        ensure!(now == conditions, "the conditions became {now}");
        Ok(())
    })?;
    app.counts_on()
}

#[test]
fn swapped_volumes_take_their_tasks_along_and_a_copied_one_gets_a_new_process_id() -> Result<()> {
    let app = Counter::new("volumes", 4, &[])?;
    let node = app.sandbox.nodes()?.remove(0);
    app.apply(&json!({"replicas": 2, "pod": {"nodeSelector": {"kubernetes.io/hostname": node.name}}}))?;
    app.settled()?;
    app.counts_on()?;
    let ids = || Ok::<_, anyhow::Error>([app.pod(0)?.report()?.process_id, app.pod(1)?.report()?.process_id]);
    let state =
        |ordinal| Ok::<_, anyhow::Error>(format!("{}/{}", app.pod(ordinal)?.volume_path()?, app.id()));
    let ([first, second], zero, one) = (ids()?, state(0)?, state(1)?);
    app.await_tasks(0, &["0_0", "0_2"])?;

    app.suspend()?;
    let aside = format!("{zero}.aside");
    for (from, to) in [(&zero, &aside), (&one, &zero), (&aside, &one)] {
        node.run(&["mv", from, to])?;
    }
    app.resume()?;
    assert_eq!(ids()?, [second, first.clone()]);
    app.await_tasks(1, &["0_0", "0_2"])?;
    app.counts_on()?;

    app.suspend()?;
    node.run(&["rm", "-r", &zero])?;
    node.run(&["cp", "-a", &one, &zero])?;
    app.resume()?;
    assert!(app.sandbox.await_event(APP, "DuplicateProcessId")?.starts_with("count-0 "));
    eventually("the copy to get a new process id", || {
        let [copy, original] = ids()?;
        ensure!(copy != first && original == first, "they are {copy} and {original}");
        Ok(())
    })?;
    app.counts_on()
}

#[test]
fn an_app_goes_on_after_its_control_topic_is_lost() -> Result<()> {
    let app = Counter::new("control", 2, &["--topic-resync", "1s"])?;
    app.apply(&json!({"replicas": 2, "reset": {"sequence": 3, "state": "Clear"}}))?;
    app.settled()?;
    let (load, control) = (app.load(10, 200)?, format!("{}-weir-control", app.id()));
    app.kafka().await_records(&app.output, 1)?;

    app.kafka().delete_topic(&control)?;
    eventually("a second deployment", || {
        ensure!(app.events("Deployed")?.len() == 2, "there is none");
        Ok(())
    })?;
    load.finish()?;
    app.counts_on()?;
    assert_eq!(app.settled()?["status"]["resetSequence"], 3);
    assert_eq!(app.events("ResetStarted")?, [""; 0]);
    Ok(())
}

#[test]
fn two_operators_that_both_believe_they_lead_change_no_count() -> Result<()> {
    let app = Counter::running("rivals", 4, &json!({"replicas": 2, "standbys": 1}))?;
    let load = app.load(100, 500)?;
    // It has the first one's identity, so the Lease stops neither.
    let rival = app.sandbox.operator(&[])?;
    eventually("each operator to have been fenced by the other", || {
        app.edit(&json!({"commitInterval": format!("{}ms", fastrand::u8(50..100))}))?;
        for operator in [&app.operator, &rival] {
            ensure!(operator.process.log()?.contains("the control topic cannot be used"), "one has not");
        }
        Ok(())
    })?;

    app.edit(&json!({"replicas": 3}))?;
    app.pod(0)?.signal(ENGINE, "KILL")?;
    eventually("the new pod to get a task", || {
        ensure!(!app.running_tasks(2)?.is_empty(), "it has none");
        Ok(())
    })?;
    drop(rival);
    app.settled()?;
    load.finish()?;
    app.counts_on()
}

#[test]
fn an_autoscaler_sets_the_replicas() -> Result<()> {
    let app = Counter::running("autoscaled", 2, &json!({}))?;
    let target = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "name": APP});
    app.sandbox.apply(&json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": APP},
        "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4},
    }))?;
    app.await_count("pod", 2)?;
    app.settled()?;
    assert_eq!([app.running_tasks(0)?.len(), app.running_tasks(1)?.len()], [1, 1]);
    // The autoscaler finds the pods' metrics by this selector.
    let selector = app.settled()?.text("/status/selector").to_owned();
    let pods = app.sandbox.kubectl(&["get", "pods", "--selector", &selector, "--output", "name"])?;
    assert_eq!(pods, "pod/count-0\npod/count-1\n");
    app.counts_on()
}

#[test]
fn a_damaged_store_is_rebuilt_and_an_event_says_why() -> Result<()> {
    let app = Counter::running("damaged", 1, &json!({}))?;
    app.counts_on()?;
    let (node, volume) = (app.pod(0)?.node(), app.pod(0)?.volume_path()?);
    app.suspend()?;
    node.run(&[
        "sh",
        "-ec",
        r#"find "$0" -name '*.sst' | while read -r file; do echo >"$file"; done"#,
        &volume,
    ])?;
    app.resume()?;
    assert!(app.sandbox.await_event(APP, "StoreCorrupt")?.starts_with("count-0 rebuilds task 0_0: "));
    app.counts_on()
}
