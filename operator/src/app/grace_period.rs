//! How long kubelet waits for a pod to stop. SIGKILL could cut the last commit, and leave readers behind
//! an open transaction. A pod that stops sooner does not wait the period out.

use std::time::Duration;

use weir_crds::app::{
    StreamAppSpec,
    shutdown::{self, DRAIN_TIMEOUT, KAFKA_TIMEOUT, TRANSACTION_TIMEOUT, Timer},
};

/// Kubernetes' default. The engine gets SIGTERM only once the pod's other containers have stopped.
const OTHER_CONTAINERS: Duration = Duration::from_secs(30);
/// For the signal to arrive, and the process to end.
const MARGIN: Duration = Duration::from_secs(3);
/// For a timer that only kubelet can resolve: the longest transaction that a broker allows by default.
const UNKNOWN: Duration = Duration::from_secs(15 * 60);
/// The engine takes no longer timer.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn seconds(spec: &StreamAppSpec) -> u64 {
    let [drain, kafka, transaction] =
        [DRAIN_TIMEOUT, KAFKA_TIMEOUT, TRANSACTION_TIMEOUT].map(|timer| value(spec, timer));
    let is_alone = spec.functions.is_empty() && spec.pod.containers.is_empty();
    let others = if is_alone { Duration::ZERO } else { OTHER_CONTAINERS };
    let period = others + shutdown::longest(drain, kafka, transaction) + MARGIN;
    period.as_secs() + u64::from(period.subsec_nanos() > 0)
}

fn value(spec: &StreamAppSpec, timer: Timer) -> Duration {
    let own = spec.pod.env.iter().rfind(|own| own.0.get("name").is_some_and(|name| name == timer.variable));
    let text = own.map_or(Some(timer.default), |own| own.0.get("value")?.as_str());
    let parsed = text.and_then(|text| text.parse::<weir_crds::Duration>().ok());
    parsed.map_or(UNKNOWN, |duration| duration.to_std().min(LONGEST))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};
    use weir_crds::app::StreamApp;

    use crate::app::template::{Engine, pod_template};

    fn env(name: &str, value: &str) -> Value {
        json!({"pod": {"env": [{"name": name, "value": value}]}})
    }

    #[rstest]
    #[case::the_defaults(json!({}), 45)]
    #[case::a_function(json!({"functions": [{"name": "f", "image": "i"}]}), 75)]
    #[case::a_container(json!({"pod": {"containers": [{"name": "web"}]}}), 75)]
    #[case::a_long_transaction(env("WEIR_TRANSACTION_TIMEOUT", "2m"), 135)]
    #[case::a_short_transaction_caps_a_call(env("WEIR_TRANSACTION_TIMEOUT", "3s"), 11)]
    #[case::a_long_call(env("WEIR_KAFKA_TIMEOUT", "20s"), 55)]
    #[case::part_of_a_second(env("WEIR_DRAIN_TIMEOUT", "2500ms"), 46)]
    #[case::another_variable(env("WEIR_TRANSACTION_TIMEOUT", "$(OTHER)"), 915)]
    #[case::a_config_map(json!({"pod": {"env": [{"name": "WEIR_DRAIN_TIMEOUT", "valueFrom": {}}]}}), 943)]
    fn the_grace_period_covers_the_shutdown(#[case] mut spec: Value, #[case] seconds: u64) {
        spec["pipelines"] = json!([]);
        let app = StreamApp::new("app", serde_json::from_value(spec).unwrap());
        assert_eq!(
            pod_template(&app, &Engine::default()).0["spec"]["terminationGracePeriodSeconds"],
            seconds
        );
    }
}
