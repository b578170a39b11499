//! An app whose edit is under way.

use rstest::rstest;
use weir_crds::{
    Reason,
    app::{AppProblem, EditPhase, StreamAppStatus},
    condition::READY,
};
use weir_plan::control::Deployment;

use super::*;
use crate::{app::status::but_for_figures, placement::EditSummary};

impl Seen {
    fn editing(mut self, phase: EditPhase) -> Self {
        self.driver().edit = Some(EditSummary { phase, message: "why".into() });
        self
    }

    fn status(&self) -> StreamAppStatus {
        status(self, &self.plan(), &Default::default(), &Default::default())
    }

    fn reason(&self) -> String {
        condition::find(&self.status().conditions, READY).unwrap().reason.clone()
    }

    /// The plan in force and the StatefulSet become those of `other`'s spec.
    fn running(mut self, other: &Self) -> Self {
        let deployment = Deployment {
            revision: 1,
            plan: weir_plan::compile(&other.app.spec, "app", None).unwrap(),
            features: Default::default(),
            commit_interval_ms: 100,
            tasks: Vec::new(),
            pins: Default::default(),
            state_epoch: 0,
            identity_epoch: 0,
            table_starts: Default::default(),
            past_inputs: Default::default(),
            history: Default::default(),
        };
        self.driver().deployment = Some(Arc::new(deployment));
        self.set = Some(Arc::new(serde_json::from_value(other.plan().set.unwrap()).unwrap()));
        self
    }
}

#[rstest]
#[case(EditPhase::Draining, "Draining")]
#[case(EditPhase::Recomputing, "Recomputing")]
#[case(EditPhase::Replaying, "Replaying")]
fn an_edit_is_a_wait_and_no_fault(#[case] phase: EditPhase, #[case] reason: &str) {
    let status = seen(json!({})).editing(phase).status();
    let ready = condition::find(&status.conditions, READY).unwrap();
    assert_eq!([&ready.status, &ready.reason, &ready.message], ["False", reason, "why"]);
    assert_eq!(status.edit.map(|edit| edit.phase), Some(phase));
    assert!(!Reason::from(reason).is_fault() && condition::find(&status.conditions, "Stalled").is_none());
}

#[test]
fn what_holds_an_edit_up_is_named_in_its_place() {
    let draining = |fields| seen(fields).editing(EditPhase::Draining);
    assert_eq!(draining(json!({"suspend": true})).reason(), "Suspended");

    let mut halted = draining(json!({}));
    halted.driver().problems.push(AppProblem { reason: Reason::BadRecord, ..Default::default() });
    assert_eq!(halted.reason(), "BadRecord");
    assert!(halted.status().edit.is_some());

    let mut podless = draining(json!({}));
    podless.pods.clear();
    podless.driver().pods.values_mut().for_each(|pod| pod.failed = true);
    assert_eq!(podless.reason(), "Starting");
}

#[test]
fn a_new_phase_is_news_and_a_new_figure_is_not() {
    let at = |phase, records_left| {
        let mut seen = seen(json!({"suspend": true})).editing(phase);
        seen.driver().figures.edit.records_left = records_left;
        seen.status()
    };
    let previous = at(EditPhase::Draining, 9);
    assert_ne!(at(EditPhase::Draining, 8), previous);
    assert_eq!(but_for_figures(&at(EditPhase::Draining, 8), &previous), previous);
    assert_ne!(but_for_figures(&at(EditPhase::Replaying, 9), &previous), previous);
}

#[test]
fn a_removed_function_stays_in_the_pods_while_the_plan_in_force_calls_it() {
    let mounts = [json!({"name": "model", "mountPath": "/model"})];
    let (removed, other) =
        (json!({"name": "f", "image": "i", "volumeMounts": mounts}), json!({"name": "g", "image": "i"}));
    let steps = [json!({"function": {"name": "f"}})];
    let old = seen(json!({
        "functions": [removed, other],
        "pod": {"volumes": [{"name": "model", "emptyDir": {}}]},
        "pipelines": [{"name": "p", "from": {"topic": "in"}, "steps": steps, "to": {"topic": "out"}}],
    }));
    let new = || seen(json!({"functions": [other]}));
    let draining = new().running(&old);
    assert_eq!(draining.plan().set, old.plan().set);

    let mut done = Seen { set: draining.set, ..new().running(&new()) };
    assert_eq!(done.plan().set, new().plan().set);
    done.driver().lacks_a_plan = true;
    assert_eq!(done.plan().set, old.plan().set);
}

#[test]
fn a_removed_login_stays_only_for_a_sink_that_is_removed_with_it() {
    let to = json!({"topic": "out", "connection": "far"});
    let pipelines = json!([{"name": "p", "from": {"topic": "in"}, "to": to}]);
    let old = seen(json!({"pipelines": pipelines, "credentials": [{"connection": "far"}]}));
    let logins =
        |new: Seen| leftovers::restore(&new.app, &new.placement, new.set.as_deref()).spec.credentials;
    assert_eq!(logins(seen(json!({})).running(&old)), old.app.spec.credentials);
    assert_eq!(logins(seen(json!({"pipelines": pipelines})).running(&old)), []);
}

fn hashing(name: &str) -> Seen {
    let steps = [json!({"map": {"value": format!("hmac.sha256('{name}', value)")}})];
    seen(json!({
        "secrets": [{"name": name, "secret": "keys", "key": "k"}],
        "functions": [{"name": "f", "image": "i"}],
        "pipelines": [{"name": "p", "from": {"topic": "in"}, "steps": steps, "to": {"topic": "out"}}],
    }))
}

#[test]
fn a_secret_is_mounted_in_the_engine_alone() {
    let set = hashing("pepper").plan().set.unwrap();
    let pod = &set["spec"]["template"]["spec"];
    let source =
        json!({"secret": {"name": "keys", "items": [{"key": "k", "path": "pepper"}], "optional": true}});
    let volume = json!({"name": "weir-keys", "projected": {"sources": [source], "defaultMode": 0o440}});
    assert!(pod["volumes"].as_array().unwrap().contains(&volume), "{pod}");
    let mounts = |containers: &str| pod[containers][0]["volumeMounts"].to_string().contains("weir-keys");
    assert_eq!((mounts("initContainers"), mounts("containers")), (true, false));
}

#[test]
fn a_removed_secret_stays_in_the_pods_while_the_plan_in_force_uses_it() {
    let names = |new: Seen| {
        Vec::from_iter(leftovers::restore(&new.app, &new.placement, new.set.as_deref()).spec.secret_names())
    };
    let waiting = hashing("new").running(&hashing("old"));
    let done = Seen { set: waiting.set.clone(), ..hashing("new").running(&hashing("new")) };
    assert_eq!(names(waiting), ["new", "old"]);
    assert_eq!(names(done), ["new"]);
}
