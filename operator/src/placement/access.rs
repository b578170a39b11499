//! Whether an app's namespace may use the id and the topics that a plan names.

use kube::ResourceExt;
use weir_crds::{
    Reason,
    app::StreamApp,
    connection::{Access, KafkaConnectionSpec},
};
use weir_deploy::{self as deploy, NotReady};
use weir_plan::{Plan, TopicRef, TopicRole};

use crate::{connection_registry::Connections, ledger::LEDGER_TOPIC};

const UPGRADE_STEP: &str = "see \"Tenants\" under Upgrading in CHANGELOG.md";

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub not_ready: NotReady,
    /// A plan that is in force has to stop. Any other runs on, since it may be from before the rule.
    pub stops: bool,
}

impl Refusal {
    fn new(message: String, stops: bool) -> Self {
        Self { not_ready: NotReady::new(Reason::AccessNotAllowed, message), stops }
    }

    /// False if Kafka or a connection could not be asked.
    pub fn is_verdict(&self) -> bool {
        self.not_ready.reason == Reason::AccessNotAllowed
    }
}

impl From<NotReady> for Refusal {
    fn from(not_ready: NotReady) -> Self {
        Self { not_ready, stops: false }
    }
}

pub struct Tenant<'a> {
    pub app: &'a StreamApp,
    pub connections: &'a Connections,
}

impl Tenant<'_> {
    /// Of several refusals, one that stops the app comes first.
    pub fn check_plan(&self, plan: &Plan) -> Result<(), Refusal> {
        let id = TopicRef::local(format!("{}-", self.app.spec.outer_id(&plan.application_id)));
        let mut checks = vec![self.check(Access::Own, &id)];
        checks.extend(
            deploy::inputs(plan).into_iter().map(|topic| self.check(Access::Read, &TopicRef::local(topic))),
        );
        for topic in sinks(plan) {
            let is_made = plan.topics.iter().any(|it| it.topic == *topic && it.role == TopicRole::Created);
            checks.push(self.check(Access::Write, topic).and_then(|()| self.check_sink(topic, is_made)));
        }
        checks.into_iter().filter_map(Result::err).min_by_key(|refusal| !refusal.stops).map_or(Ok(()), Err)
    }

    /// It asks nothing of Kafka.
    pub fn check(&self, access: Access, topic: &TopicRef) -> Result<(), Refusal> {
        let name = self.connection_of(topic);
        let connection = self.connections.known(name)?;
        check_rules(name, &connection.spec, &self.app.namespace().unwrap_or_default(), access, &topic.name)
    }

    /// Records in another app's changelog or repartition topic would replace its state.
    fn check_sink(&self, topic: &TopicRef, is_made: bool) -> Result<(), Refusal> {
        let name = &topic.name;
        if !deploy::looks_internal(name) {
            return Ok(());
        }
        let kafka = self.connections.get(self.connection_of(topic))?;
        if let Some(id) = deploy::app_behind(&kafka.settings, &kafka.admin, name)? {
            let message =
                format!("{name} is an internal topic of the application {id}; write to another topic");
            return Err(Refusal::new(message, true));
        }
        // The sink would wait for the topic, and write as soon as some app had made it.
        if !is_made && !deploy::topic_exists(&kafka.admin, name)? {
            let message = format!(
                "{name} does not exist, and is named like an app's internal topic; make it first, or give the sink a create"
            );
            return Err(Refusal::new(message, false));
        }
        Ok(())
    }

    fn connection_of<'a>(&'a self, topic: &'a TopicRef) -> &'a str {
        topic.connection.as_deref().unwrap_or(&self.app.spec.connection)
    }
}

/// With the topics for dead letters and late records.
fn sinks(plan: &Plan) -> impl Iterator<Item = &TopicRef> {
    let outputs = plan.subtopologies.iter().flat_map(|subtopology| &subtopology.outputs);
    outputs.filter(|topic| topic.connection.is_some() || !plan.is_internal(&topic.name))
}

fn check_rules(
    connection: &str,
    spec: &KafkaConnectionSpec,
    namespace: &str,
    access: Access,
    name: &str,
) -> Result<(), Refusal> {
    if access == Access::Write {
        check_reserved(spec, namespace, name)?;
    }
    let Err(prefixes) = spec.check_access(namespace, access, name) else { return Ok(()) };
    let (what, field) = match access {
        Access::Own => {
            (format!("use the applicationId {}", name.strip_suffix('-').unwrap_or(name)), "prefixes")
        }
        Access::Read => (format!("read {name}"), "reads"),
        Access::Write => (format!("write {name}"), "writes"),
    };
    let allowed = match prefixes.as_slice() {
        [] => "nothing".to_owned(),
        prefixes => format!("only names that start with {}", prefixes.join(" or ")),
    };
    let message = format!(
        "the namespace {namespace} may not {what}: the KafkaConnection {connection} gives it {allowed}; choose another \
         name, or add to its {field} in spec.namespaces there ({UPGRADE_STEP})"
    );
    Err(Refusal::new(message, spec.limits_traffic()))
}

fn check_reserved(spec: &KafkaConnectionSpec, namespace: &str, name: &str) -> Result<(), Refusal> {
    if name == LEDGER_TOPIC || name.ends_with("-weir-control") {
        let message = format!("{name} is named as Weir's ledger or a control topic; write to another topic");
        return Err(Refusal::new(message, true));
    }
    let own = spec.namespaces.iter().flatten().filter(|rule| rule.name == namespace);
    let mut given = own.flat_map(|rule| rule.writes.iter().flatten().chain(&rule.prefixes));
    if name.starts_with('_') && !given.any(|prefix| prefix.starts_with('_') && name.starts_with(prefix)) {
        let message = format!(
            "{name} starts with _, as the topics of Kafka and its tools do; write to another topic, or add it to the \
             writes of {namespace} in the KafkaConnection's spec.namespaces ({UPGRADE_STEP})"
        );
        return Err(Refusal::new(message, spec.limits_traffic()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, from_value, json};
    use weir_crds::connection::KafkaConnection;

    use super::*;

    /// The app `shop` of the namespace `shop`, with these rules on both of its connections.
    fn verdict(namespaces: &Value, pipeline: Value) -> Result<(), Refusal> {
        let spec = json!({"bootstrapServers": [], "namespaces": namespaces});
        let connection = |name| KafkaConnection::new(name, from_value(spec.clone()).unwrap());
        let connections = Connections::of(["default", "other"].map(connection));
        let mut whole = json!({"name": "p", "from": {"topic": "shop-in"}, "to": {"topic": "shop-out"}});
        whole.as_object_mut().unwrap().extend(pipeline.as_object().unwrap().clone());
        let mut app = StreamApp::new("shop", from_value(json!({"pipelines": [whole]})).unwrap());
        app.metadata.namespace = Some("shop".to_owned());
        let plan = weir_plan::compile(&app.spec, "shop", None).unwrap();
        Tenant { app: &app, connections: &connections }.check_plan(&plan)
    }

    fn confined() -> Value {
        json!([{"name": "shop", "prefixes": ["shop-"], "reads": ["public-"], "writes": ["audit-", "_metrics"]}])
    }

    #[rstest]
    #[case::its_own(json!({"steps": [{"map": {"key": "value"}}, {"count": {"store": "s"}}]}))]
    #[case::a_listed_input(json!({"from": {"topic": "public-rates"}}))]
    #[case::a_listed_sink(json!({"to": {"topic": "audit-log", "connection": "other"}}))]
    #[case::a_listed_reserved_name(json!({"to": {"topic": "_metrics"}}))]
    fn a_confined_app_uses_what_it_is_given(#[case] pipeline: Value) {
        assert_eq!(verdict(&confined(), pipeline), Ok(()));
    }

    #[rstest]
    #[case::an_input(json!({"from": {"topic": "audit-log"}}), "read audit-log")]
    #[case::a_sink(json!({"to": {"topic": "public-rates"}}), "write public-rates")]
    #[case::a_sink_elsewhere(json!({"to": {"topic": "bank", "connection": "other"}}), "KafkaConnection other")]
    #[case::dead_letters(json!({"onError": {"action": "DeadLetter", "topic": "bank"}}), "write bank")]
    fn a_confined_app_is_stopped_for_anything_else(#[case] pipeline: Value, #[case] complaint: &str) {
        let Refusal { not_ready, stops } = verdict(&confined(), pipeline).unwrap_err();
        assert!(stops && not_ready.message.contains(complaint), "{not_ready}");
    }

    #[test]
    fn prefixes_alone_limit_the_id_and_stop_nothing_that_runs() {
        let foreign = || json!({"from": {"topic": "bank-in"}, "to": {"topic": "bank-out"}});
        assert_eq!(verdict(&json!([{"name": "shop", "prefixes": ["shop-"]}]), foreign()), Ok(()));
        let refusal = verdict(&json!([{"name": "shop", "prefixes": ["shop-eu-"]}]), foreign()).unwrap_err();
        assert!(!refusal.stops && refusal.not_ready.message.contains("applicationId shop:"), "{refusal:?}");
    }

    #[rstest]
    #[case("_weir-topics", true)]
    #[case("bank-weir-control", true)]
    #[case("_schemas", false)]
    fn a_reserved_topic_is_no_sink_without_any_rule(#[case] topic: &str, #[case] stops: bool) {
        let refusal = verdict(&Value::Null, json!({"to": {"topic": topic}})).unwrap_err();
        assert_eq!((refusal.not_ready.reason, refusal.stops), (Reason::AccessNotAllowed, stops));
    }
}
