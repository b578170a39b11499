//! The keys of `hmac`, in pods.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use weir_e2e::{Record, cluster::ENGINE, eventually};

use super::{APP, Counter};

/// It is no text, and ends in a line break.
const KEY: &str = "/wBodXNoLWh1c2gK";
/// HMAC-SHA256 of "ada" with that key.
const DIGEST: &str = "fb8b785b0574e52d1e3065f6469df12fb0c8ab0b46672d0b318061a3465cf6f3";

impl Counter {
    fn set_key(&self, base64: &str) -> Result<()> {
        let (metadata, data) = (json!({"name": "keys"}), json!({"k": base64}));
        self.sandbox.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}))
    }

    fn hashing(&self, secret: &str) -> Value {
        let steps = json!([{"map": {"value": format!("hex.encode(hmac.sha256('{secret}', value))")}}]);
        let secrets = [json!({"name": secret, "secret": "keys", "key": "k"})];
        json!({"replicas": 2, "secrets": secrets, "pipelines": [self.pipeline(&steps)]})
    }

    /// What each of the two tasks makes of "ada".
    fn results(&self) -> Result<Vec<String>> {
        let before = self.kafka().read_settled(&self.output)?.len();
        self.kafka().produce(&self.input, [0, 1].map(|at| Record::new("k", "ada").on_partition(at)))?;
        let records = self.kafka().await_records(&self.output, before + 2)?;
        Ok(records[before..].iter().map(|record| record.value_text().into_owned()).collect())
    }
}

#[test]
fn an_app_waits_for_its_key_runs_with_no_other_and_goes_on_without_it() -> Result<()> {
    let app = Counter::new("secrets", 2, &[])?;
    app.apply(&app.hashing("pepper"))?;
    assert!(app.stopped_by("SecretMissing")?.contains("the secret pepper"));

    app.set_key(KEY)?;
    // A change to a pod makes kubelet look at its Secrets now, and not within a minute.
    eventually("the key to be taken", || {
        for pod in app.sandbox.pods_of(APP)? {
            let annotations = json!({"poke": weir_e2e::unique("poke")});
            app.sandbox.patch("pod", pod.name(), &json!({"metadata": {"annotations": annotations}}))?;
        }
        app.sandbox.get("streamapp", APP)?.ensure_ready()
    })?;
    app.settled()?;
    assert_eq!(app.results()?, [DIGEST; 2]);

    app.set_key("b3RoZXI=")?;
    app.pod(1)?.delete()?;
    assert!(app.stopped_by("SecretChanged")?.contains(&format!("pod {APP}-1 has another key")));
    eventually("the pod to refuse the plan", || {
        let log = app.pod(1)?.logs(ENGINE)?;
        ensure!(log.contains("SecretChanged"), "its log is {log}");
        Ok(())
    })?;
    app.set_key(KEY)?;
    app.pod(1)?.delete()?;
    app.settled()?;

    // One edit removes a secret and adds another, each with its expression.
    app.edit(&app.hashing("salt"))?;
    app.settled()?;
    assert_eq!(app.results()?, [DIGEST; 2]);
    let control = app.kafka().read_settled(&format!("{}-weir-control", app.id()))?;
    let texts = control.iter().map(|record| record.value_text().into_owned());
    for text in texts.chain([app.pod(0)?.logs(ENGINE)?, app.pod(0)?.http("/v1/tasks")?]) {
        assert!(!text.contains("hush") && !text.contains(KEY), "{text}");
    }
    eventually("the old secret to leave the pods", || {
        let report = app.pod(0)?.http("/v1/tasks")? + &app.pod(1)?.http("/v1/tasks")?;
        ensure!(!report.contains("pepper"), "{report}");
        Ok(())
    })
}
