//! The plans that the operator would make of a spec, or why it would refuse. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use weir_crds::{
    Reason,
    app::{Reset, ResetState, StreamApp},
    connection::TopicDefaults,
};
use weir_plan::{
    AppNames, Layout, Plan, PlanError, StartAt, TopicId, TopicRole,
    control::{Deployment, PinnedTopic},
    edit::{Edit, History, reset},
};

use super::{
    moves,
    offsets::KafkaOffsets,
    part::{Moves, Part},
};

static NO_OFFSETS: KafkaOffsets = KafkaOffsets(BTreeMap::new());

#[derive(Debug, Default)]
pub struct ClusterState {
    pub live: Option<StreamApp>,
    pub deployments: Vec<Deployment>,
    /// Of the topics that exist on the app's connection.
    pub partitions: BTreeMap<String, u32>,
    pub ids: BTreeMap<String, TopicId>,
    /// The retention and cleanup policy in force.
    pub keeping: BTreeMap<String, super::drops::Config>,
    /// By application id, for the topologies that run.
    pub kafka_offsets: BTreeMap<String, KafkaOffsets>,
    /// The `ManagedTopic`s in the same file, with their partitions.
    pub declared: BTreeMap<String, Option<u32>>,
    /// The connection's, if it may be read.
    pub default_partitions: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: Reason, message: String) -> Self {
        Self { reason, message }
    }
}

impl From<PlanError> for Refusal {
    fn from(error: PlanError) -> Self {
        Self::new(error.reason(), error.to_string())
    }
}

fn compile<'a>(app: &StreamApp, cluster_state: &'a ClusterState) -> Result<Part<'a>, PlanError> {
    let id = app.application_id();
    let running = cluster_state.deployments.iter().find(|running| running.plan.application_id == id);
    let reset = app.spec.reset.clone().filter(|reset| cluster_state.is_due(app, reset));
    let clears = reset.as_ref().is_some_and(|reset| reset.state == ResetState::Clear);
    let plan = weir_plan::compile(&app.spec, &id, running.filter(|_| !clears).map(|kept| &kept.plan))?;
    let pins = || running.into_iter().flat_map(|running| &running.pins);
    let replaced =
        pins().filter(|(topic, pin)| cluster_state.ids.get(*topic).is_some_and(|id| *id != pin.id));
    let changelogs = plan.stores().map(|store| &store.changelog);
    let unmade = changelogs.filter(|topic| {
        !cluster_state.partitions.contains_key(*topic) && pins().all(|(old, _)| old != *topic)
    });
    Ok(Part {
        running,
        layout: Layout::default(),
        reset,
        clears,
        history: running.map(|running| running.history.clone()).unwrap_or_default(),
        edit: None,
        moves: Moves::new(),
        kafka_offsets: cluster_state.kafka_offsets.get(&id).unwrap_or(&NO_OFFSETS),
        replaced: replaced.map(|(topic, _)| topic.clone()).collect(),
        unmade: unmade.cloned().collect(),
        plan,
    })
}

/// Takes the operator's steps, in its order. `counts` are the partitions that the topics will have.
fn deploy(
    part: &mut Part<'_>,
    app: &StreamApp,
    cluster_state: &ClusterState,
    counts: &BTreeMap<String, u32>,
) -> Result<(), Refusal> {
    if let Some(running) = part.running {
        let pin = |topic: &String| {
            Some((
                topic.clone(),
                PinnedTopic { id: *cluster_state.ids.get(topic)?, partitions: *counts.get(topic)? },
            ))
        };
        let inputs =
            part.plan.sources().map(|source| &source.topic).filter(|topic| !part.plan.is_internal(topic));
        part.history.note_growth(&running.pins, &inputs.filter_map(pin).collect());
    }
    if let Some(reset) = part.reset.as_ref().filter(|_| part.clears) {
        part.history = History { grown_inputs: part.history.grown_inputs.clone(), ..History::default() };
        let gathered = reset::to_gather(&part.plan, &part.history, reset);
        part.plan = weir_plan::compile_gathering(&app.spec, &app.application_id(), &gathered)?;
    }
    part.edit = Edit::to(part.kept().map(|kept| &kept.plan), &part.plan, &part.history, part.reset.as_ref())?;
    part.layout = layout(&part.plan, part.kept(), counts)?;
    part.moves = moves::predict(part, counts)?;
    Ok(())
}

impl ClusterState {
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

/// The topics whose offsets can matter to an edit of a topology that runs, and the times at which they can.
pub fn to_measure(app: &StreamApp, running: &Plan) -> (Vec<String>, Vec<i64>) {
    let (mut names, mut times) = (BTreeSet::new(), BTreeSet::new());
    let Some(part) = app.parts().find(|part| part.application_id() == running.application_id) else {
        return Default::default();
    };
    let outline = weir_plan::outline(&part.spec, &running.application_id).unwrap_or_default();
    for plan in [running, &outline] {
        names.extend(plan.sources().map(|source| source.topic.clone()));
        names.extend(plan.stores().map(|store| store.changelog.clone()));
    }
    if let Some(reset) = &part.spec.reset {
        let starts = outline.sources().map(|source| reset::position(reset).unwrap_or(source.start.clone()));
        times.extend(
            starts.filter_map(|start| if let StartAt::Time(time) = start { Some(time) } else { None }),
        );
    }
    (names.into_iter().collect(), times.into_iter().collect())
}

pub fn parts<'a>(app: &StreamApp, cluster_state: &'a ClusterState) -> Result<Vec<Part<'a>>, Refusal> {
    let mut parts = app.parts().map(|part| compile(&part, cluster_state)).collect::<Result<Vec<_>, _>>()?;
    // One topology may read what another creates.
    let planned =
        parts.iter().flat_map(|part| &part.plan.topics).filter(|planned| planned.topic.connection.is_none());
    let created =
        planned.filter_map(|planned| Some((planned.topic.name.clone(), planned.create.as_ref()?.partitions)));
    let default = cluster_state.default_partitions.unwrap_or(TopicDefaults::default().partitions);
    let mut counts = cluster_state.partitions.clone();
    for (topic, asked) in created.chain(cluster_state.declared.clone()) {
        let count = counts.entry(topic).or_insert(asked.unwrap_or(default));
        *count = asked.unwrap_or(0).max(*count);
    }
    for (part, own) in parts.iter_mut().zip(app.parts()) {
        deploy(part, &own, cluster_state, &counts)?;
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
                return Err(Refusal::new(Reason::InputMissing, message));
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
            return Err(Refusal::new(Reason::PartitionsDiffer, message));
        }
    }
    Ok(layout)
}
