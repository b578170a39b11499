//! What is drawn, and what `-o json` prints. Unlike a plan, its shape holds from release to release.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::ResourceExt;
use serde::Serialize;
use weir_crds::app::StreamApp;
use weir_plan::{FailureAction, Plan, StorePlan, SubTopology, control::TaskCount};

use super::steps::{self, Step};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Graph {
    pub app: String,
    pub subtopologies: Vec<Part>,
    pub global_stores: Vec<Store>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    /// What its tasks' names start with, such as `0` or `audit__1`.
    pub id: String,
    pub topology: Option<String>,
    /// Known only of an app that runs.
    pub tasks: Option<u32>,
    pub steps: Vec<Step>,
    pub stores: Vec<Store>,
    pub dead_letters: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    pub name: String,
    pub topology: Option<String>,
    pub key_format: String,
    pub value_format: String,
    pub changelog: String,
}

impl Graph {
    pub fn of_spec(app: &StreamApp) -> Result<Self> {
        let plans = app.parts().map(|part| weir_plan::outline(&part.spec, &part.application_id()));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        Ok(Self::new(app.name_any(), plans.iter().map(|plan| (plan, &[][..]))))
    }

    /// The plan of the unnamed topology comes first.
    pub fn new<'a>(app: String, plans: impl Iterator<Item = (&'a Plan, &'a [TaskCount])>) -> Self {
        let mut graph = Self { app, subtopologies: Vec::new(), global_stores: Vec::new() };
        let mut outer_id = None;
        for (plan, tasks) in plans {
            let outer_id = *outer_id.get_or_insert(&plan.application_id);
            let topology =
                plan.application_id.strip_prefix(outer_id).and_then(|rest| rest.strip_prefix("__"));
            graph.subtopologies.extend(plan.subtopologies.iter().map(|part| Part::new(part, tasks)));
            graph.global_stores.extend(plan.globals.iter().map(|store| Store::new(store, topology)));
        }
        graph
    }
}

impl Part {
    fn new(part: &SubTopology, tasks: &[TaskCount]) -> Self {
        let topology = part.id.topology.as_deref();
        let has_windows = part.stores.iter().any(|store| store.kind.grace().is_some());
        let on_late = part.policies.values().filter(|_| has_windows).map(|policy| &policy.on_late);
        let remedies = part.policies.values().map(|policy| &policy.on_error).chain(on_late);
        let dead_letters = remedies.filter_map(|remedy| match remedy {
            FailureAction::DeadLetter(topic) => Some(topic.clone()),
            FailureAction::Stop | FailureAction::Skip => None,
        });
        Self {
            id: topology.map(|name| format!("{name}__")).unwrap_or_default() + &part.id.number.to_string(),
            topology: topology.map(str::to_owned),
            tasks: tasks.iter().find(|tasks| tasks.subtopology == part.id).map(|tasks| tasks.count),
            steps: part.nodes.iter().map(|node| steps::step(node, &part.stores)).collect(),
            stores: part.stores.iter().map(|store| Store::new(store, topology)).collect(),
            dead_letters: dead_letters.collect(),
        }
    }

    pub fn title(&self) -> String {
        let tasks = self.tasks.map(|tasks| format!(", {}", crate::output::count(tasks, "task")));
        format!("sub-topology {}{}", self.id, tasks.unwrap_or_default())
    }
}

impl Store {
    fn new(store: &StorePlan, topology: Option<&str>) -> Self {
        Self {
            name: store.name.clone(),
            topology: topology.map(str::to_owned),
            key_format: store.key.format.to_string(),
            value_format: store.value.format.to_string(),
            changelog: store.changelog.clone(),
        }
    }
}
