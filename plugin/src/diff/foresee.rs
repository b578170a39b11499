//! The plans that the operator would make of a spec, or why it would refuse. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use weir_crds::{
    app::{Reset, ResetState, StreamApp},
    connection::TopicDefaults,
};
use weir_plan::{AppNames, Layout, Plan, PlanError, TopicRole, control::Deployment};

#[derive(Debug, Default)]
pub struct Facts {
    pub live: Option<StreamApp>,
    pub deployments: Vec<Deployment>,
    /// Of the topics that exist on the app's connection.
    pub partitions: BTreeMap<String, u32>,
    /// The `ManagedTopic`s in the same file, with their partitions.
    pub declared: BTreeMap<String, Option<u32>>,
    /// The connection's, if it may be read.
    pub default_partitions: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message }
    }
}

impl From<PlanError> for Refusal {
    fn from(error: PlanError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

/// One topology, before and after.
pub struct Part<'a> {
    pub running: Option<&'a Deployment>,
    pub plan: Plan,
    pub layout: Layout,
    pub clears: bool,
}

impl Facts {
    /// One that is there when the app is first made counts as done. A deleted app's control topic
    /// remembers a sequence that cannot be read from here, so then any may be due.
    pub fn is_due(&self, app: &StreamApp, reset: &Reset) -> bool {
        match &self.live {
            Some(live) => {
                Some(reset.sequence) > live.status.as_ref().and_then(|status| status.reset_sequence)
            }
            None => self.partitions.contains_key(&AppNames(&app.application_id()).control_topic()),
        }
    }
}

/// The topics on the app's own connection. A spec that does not compile has none.
pub fn topic_names(app: &StreamApp) -> Vec<String> {
    let mut names = BTreeSet::new();
    for plan in app.parts().filter_map(|part| weir_plan::outline(&part.spec, &part.application_id()).ok()) {
        names.insert(AppNames(&plan.application_id).control_topic());
        let local = plan.topics.into_iter().filter(|planned| planned.topic.connection.is_none());
        names.extend(local.map(|planned| planned.topic.name));
    }
    names.into_iter().collect()
}

pub fn parts<'a>(app: &StreamApp, facts: &'a Facts) -> Result<Vec<Part<'a>>, Refusal> {
    let mut parts = Vec::new();
    for part in app.parts() {
        let id = part.application_id();
        let running = facts.deployments.iter().find(|running| running.plan.application_id == id);
        let clears = part
            .spec
            .reset
            .as_ref()
            .is_some_and(|reset| facts.is_due(app, reset) && reset.state == ResetState::Clear);
        let plan = weir_plan::compile(&part.spec, &id, running.filter(|_| !clears).map(|kept| &kept.plan))?;
        parts.push(Part { running, plan, layout: Layout::default(), clears });
    }
    // One topology may read what another creates.
    let planned =
        parts.iter().flat_map(|part| &part.plan.topics).filter(|planned| planned.topic.connection.is_none());
    let created =
        planned.filter_map(|planned| Some((planned.topic.name.clone(), planned.create.as_ref()?.partitions)));
    let default = facts.default_partitions.unwrap_or(TopicDefaults::default().partitions);
    let mut counts = facts.partitions.clone();
    for (topic, asked) in created.chain(facts.declared.clone()) {
        let count = counts.entry(topic).or_insert(asked.unwrap_or(default));
        *count = asked.unwrap_or(0).max(*count);
    }
    for part in &mut parts {
        part.layout = layout(&part.plan, part.running.filter(|_| !part.clears), &counts)?;
    }
    Ok(parts)
}

fn layout(plan: &Plan, kept: Option<&Deployment>, counts: &BTreeMap<String, u32>) -> Result<Layout, Refusal> {
    let pinned = |topic: &str| Some(kept?.pins.get(topic)?.partitions);
    let mut known = BTreeMap::new();
    let sources = plan
        .subtopologies
        .iter()
        .flat_map(|part| part.sources.iter().map(|source| (&source.topic, !part.stores.is_empty())));
    for (topic, stateful) in sources.chain(plan.globals.iter().map(|store| (&store.changelog, false))) {
        let is_internal = plan
            .topics
            .iter()
            .any(|planned| planned.topic.name == *topic && planned.role == TopicRole::Repartition);
        let count = match counts.get(topic) {
            _ if is_internal => pinned(topic),
            // State keeps an input at the count that it was built for.
            Some(count) => pinned(topic).filter(|_| stateful).or(Some(*count)),
            None => {
                let message = format!(
                    "the input topic {topic} does not exist; make it, for example with a ManagedTopic"
                );
                return Err(Refusal::new("InputMissing", message));
            }
        };
        known.extend(count.map(|count| (topic.clone(), count)));
    }
    let layout = plan.layout(&known)?;
    for (topic, needed) in &layout.internal_partitions {
        if let Some(has) = pinned(topic).filter(|has| has != needed) {
            let message = format!(
                "{topic} has {has} partitions, and the plan needs {needed}; undo the edit, or add a Clear reset"
            );
            return Err(Refusal::new("PartitionsDiffer", message));
        }
    }
    Ok(layout)
}
