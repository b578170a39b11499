//! What a driver tells the app controller.

use std::{collections::BTreeMap, sync::Arc};

use weir_crds::{
    app::{AppProblem, Holder, RestoreStatus, TaskCounts},
    topic::ManagedTopicSpec,
};
use weir_deploy::NotReady;
use weir_plan::{
    Ordinal,
    control::{Assignment, Deployment},
    report::Losses,
};

use super::{
    edit::{EditFigures, EditSummary},
    query_progress::Progress,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlacementStatus {
    /// The generation of the spec that the driver has looked at. The rest may be about an older one.
    pub generation: Option<i64>,
    /// Why that spec is not in force. The last good plan keeps running.
    pub not_ready: Option<NotReady>,
    /// The edit that is under way. While it drains, the last plan is still in force.
    pub edit: Option<EditSummary>,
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
    pub pods: BTreeMap<Ordinal, PodPlacement>,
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
pub struct PodPlacement {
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

#[derive(Clone, Debug, PartialEq)]
pub struct QueryPlacement {
    /// The generation of the spec that this is about.
    pub generation: Option<i64>,
    /// The connection of its topic, once it may have one.
    pub connection: Option<String>,
    /// Why it does not run in every task.
    pub not_ready: Option<NotReady>,
    /// Absent while some task does not say.
    pub progress: Option<Progress>,
    /// It is being deleted, and no pod writes its topic any longer.
    pub stopped: bool,
}
