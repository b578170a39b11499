//! What must hold between the topologies of one app, each of which has a plan of its own.

use weir_crds::app::StreamAppSpec;

use super::{Prior, compile_part};
use crate::builder::path::{Path, Result};
use crate::{Plan, PlanError, TopicRole};

const MAX_TOPOLOGIES: usize = 16;

pub(super) fn check(spec: &StreamAppSpec, plan: &Plan) -> Result<()> {
    let (topologies, own) = (spec.topologies(), spec.selected_topology.as_deref());
    let invalid = |path: &str, cause: String| Err(PlanError::Invalid { path: path.to_owned(), cause });
    if topologies.len() > MAX_TOPOLOGIES {
        return invalid("spec.pipelines", format!("an app has at most {MAX_TOPOLOGIES} named topologies"));
    }
    if let Some(name) =
        spec.suspended_topologies.iter().find(|name| own.is_none() && !topologies.contains(name.as_str()))
    {
        return invalid("spec.suspendedTopologies", format!("no pipeline is in the topology {name:?}"));
    }
    let is_refused = |index: &usize| {
        own.is_some()
            && spec.pipelines[*index].topology.as_deref() == own
            && spec.pipelines[*index].attachable
    };
    if let Some(index) = (0..spec.pipelines.len()).find(is_refused) {
        return Err(Path::new(index, "attachable")
            .invalid("queries cannot read a named topology; remove one of the two fields"));
    }

    // The store `audit-seen`, and the store `seen` of the topology `audit`, would share a changelog.
    let outer_id = spec.outer_id(&plan.application_id);
    let others: Vec<_> = if own.is_some() { vec![None] } else { topologies.into_iter().map(Some).collect() };
    for other in
        others.into_iter().filter_map(|other| compile_part(spec, other, outer_id, Prior::Unknown).ok())
    {
        let mut internal = plan
            .topics
            .iter()
            .filter(|planned| matches!(planned.role, TopicRole::Changelog | TopicRole::Repartition));
        if let Some(shared) =
            internal.find(|planned| other.topics.iter().any(|theirs| theirs.topic == planned.topic))
        {
            return invalid(
                "spec.pipelines",
                format!("two topologies would share the topic {}; rename a store", shared.topic.name),
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use weir_crds::app::StreamAppSpec;

    use crate::{Plan, PlanError};

    fn counter(name: &str, topology: Option<&str>, store: &str) -> Value {
        json!({"name": name, "topology": topology, "from": {"topic": "in"}, "steps": [{"count": {"store": store}}]})
    }

    fn plans(pipelines: &[Value]) -> Vec<Result<Plan, PlanError>> {
        let spec: StreamAppSpec = serde_json::from_value(json!({"pipelines": pipelines})).unwrap();
        let plan = |topology: Option<&str>| {
            let part = StreamAppSpec { selected_topology: topology.map(str::to_owned), ..spec.clone() };
            crate::compile(&part, &topology.map_or("app".to_owned(), |name| format!("app__{name}")), None)
        };
        [None].into_iter().chain(spec.topologies().into_iter().map(Some)).map(plan).collect()
    }

    #[test]
    fn a_topology_names_its_tasks_and_changelogs_as_kafka_streams_does() {
        let plans = plans(&[counter("a", None, "s"), counter("b", Some("audit"), "s")]);
        let names = plans.iter().flatten().flat_map(|plan| &plan.subtopologies);
        let names: Vec<_> =
            names.map(|part| format!("{} {}", part.id.task(1), part.stores[0].changelog)).collect();
        assert_eq!(names, ["0_1 app-s-changelog", "audit__0_1 app-audit-s-changelog"]);
    }

    #[test]
    fn topologies_share_neither_a_changelog_nor_a_pipeline() {
        let clash = plans(&[counter("a", None, "audit-s"), counter("b", Some("audit"), "s")]);
        assert!(
            clash
                .iter()
                .all(|plan| plan.as_ref().is_err_and(|error| error.to_string().contains("share the topic")))
        );
        let across = plans(&[
            counter("a", None, "s"),
            json!({"name": "b", "topology": "t", "from": {"pipelines": ["a"]}}),
        ]);
        let error = across[1].as_ref().unwrap_err().to_string();
        assert!(
            across[0].is_ok()
                && error.starts_with("spec.pipelines[1].from")
                && error.contains("another topology"),
            "{error}"
        );
    }
}
