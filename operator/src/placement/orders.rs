//! What the app controller tells a driver, and what it hears back.

use std::{collections::BTreeMap, sync::Arc};

use weir_crds::{
    DeletionPolicy,
    app::{AppProblem, Holder, RestoreStatus, StreamApp, TaskCounts},
    topic::{ManagedTopic, ManagedTopicSpec},
};
use weir_deploy::Blocker;
use weir_plan::{
    Ordinal, QueryId,
    control::{Assignment, Deployment},
    report::Losses,
};

use super::{
    QueryOrder,
    edit::{EditFigures, EditOutlook},
};
use crate::connection::Connection;

#[derive(Clone)]
pub struct Orders {
    pub app: Arc<StreamApp>,
    pub kafka: Result<Arc<Connection>, Blocker>,
    /// The app's `ManagedTopic`s, by object name.
    pub topics: BTreeMap<String, Arc<ManagedTopic>>,
    /// All queries that name the app. One that is not among them is taken out of the control topic.
    pub queries: BTreeMap<QueryId, QueryOrder>,
    /// The UID of the pod that a rollout wants to stop next.
    pub replace: Option<String>,
    /// The app is being deleted, or the topology removed: stop its tasks for good, and save their offsets.
    pub wind_up: bool,
    /// Whether winding up deletes the group. An uninstall retains it, whatever the spec says.
    pub policy: DeletionPolicy,
}

impl Orders {
    /// How many pods the app should have.
    pub fn replicas(&self) -> u32 {
        if self.app.spec.suspend || self.wind_up { 0 } else { self.app.spec.replicas }
    }

    /// The app's name in metrics, where a named topology has its own.
    pub fn label(&self) -> String {
        let name = self.app.metadata.name.clone().unwrap_or_default();
        self.app
            .spec
            .selected_topology
            .as_ref()
            .map_or(name.clone(), |topology| format!("{name}__{topology}"))
    }

    pub fn peak_replicas(&self) -> u32 {
        self.app.status.as_ref().map_or(0, |status| status.peak_replicas)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The generation of the spec that the driver has looked at. The rest may be about an older one.
    pub generation: Option<i64>,
    /// Why that spec is not in force. The last good plan keeps running.
    pub blocker: Option<Blocker>,
    /// The edit that is under way. While it drains, the last plan is still in force.
    pub edit: Option<EditOutlook>,
    /// The `ManagedTopic`s that the plan needs, as far as they are known, by object name.
    pub topics: BTreeMap<String, ManagedTopicSpec>,
    /// The app owns its control topic and its group, and has a plan, so pods may start.
    pub may_start: bool,
    /// No pod writes any longer to a topic that is not in `topics`.
    pub may_prune: bool,
    /// No pod can commit, and the group is deleted.
    pub wound_up: bool,
    pub deployment: Option<Arc<Deployment>>,
    /// That of some named topology is not known, and so not part of `deployment`.
    pub lacks_a_plan: bool,
    pub reset_sequence: Option<u64>,
    pub assignments: BTreeMap<String, Assignment>,
    pub pods: BTreeMap<Ordinal, PodOutlook>,
    pub tasks: TaskCounts,
    /// Tasks that have yet to move, or whose standbys have yet to catch up.
    pub unsettled: usize,
    pub problems: Vec<AppProblem>,
    pub held_by: Vec<Holder>,
    pub figures: Figures,
}

/// These change all the time, and so wake no controller.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub lag: Option<u64>,
    pub restore: Option<RestoreStatus>,
    pub edit: EditFigures,
    /// Absent unless every task has said its own.
    pub losses: Option<Losses>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodOutlook {
    /// Absent if the ordinal has no pod.
    pub uid: Option<String>,
    /// It answers, and can commit.
    pub works: bool,
    /// It has not worked for the failure timeout.
    pub failed: bool,
    /// Why its status cannot be read.
    pub silence: Option<String>,
    /// It has run all its tasks at some time.
    pub was_ready: bool,
    /// It runs the deployment in force.
    pub current: bool,
    /// It is retired, and will never commit again.
    pub retired: bool,
    pub has_tasks: bool,
    /// It is the pod to replace, and whatever had to leave it has left.
    pub may_stop: bool,
}
