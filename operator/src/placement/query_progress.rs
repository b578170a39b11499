//! Sums up what the pods say of each query. No I/O.

use std::collections::BTreeMap;

use weir_crds::{Reason, app::PartitionOffset};
use weir_deploy::NotReady;
use weir_plan::{
    TaskId,
    control::{ControlState, QueryRecord},
    report::TaskQueries,
};

use super::{
    limits::{self, MAX_MESSAGE_BYTES, condition_reason},
    pod_tracker::PodTracker,
};
use crate::events::clip;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub starting_offsets: Vec<PartitionOffset>,
    pub matched: u64,
    pub failed: u64,
    pub failure: Option<String>,
}

pub struct Reports<'a> {
    state: &'a ControlState,
    /// Only what a task's owner says under the grant in force.
    tasks: BTreeMap<&'a TaskId, &'a TaskQueries>,
}

impl<'a> Reports<'a> {
    pub fn new(state: &'a ControlState, tracker: &'a PodTracker) -> Self {
        let reported = tracker.pods.values().flat_map(|pod| &pod.queries).flat_map(|report| &report.tasks);
        let in_force = |task: &&TaskQueries| {
            state.assignments.get(&task.id).is_some_and(|now| now.grant.number == task.grant)
        };
        Self { state, tasks: reported.filter(in_force).map(|task| (&task.id, task)).collect() }
    }

    /// A sum over some of the tasks would seem to fall, so there is one only when all have answered.
    pub fn of(&self, query: &QueryRecord) -> (Option<Progress>, Option<NotReady>) {
        let Some(deployment) = &self.state.deployment else { return (None, None) };
        let Some((subtopology, _)) = deployment.plan.attachment(&query.plan.pipeline) else {
            return (None, None);
        };
        let (mut sum, mut parked, mut silent) = (Progress::default(), None, 0);
        for task in deployment.task_ids().filter(|task| task.subtopology_id() == subtopology.id) {
            let progress = self.tasks.get(&task).and_then(|task| task.queries.get(&query.id));
            let Some(progress) = progress.filter(|progress| progress.revision == query.revision) else {
                silent += 1;
                continue;
            };
            let starts = subtopology
                .sources
                .iter()
                .filter_map(|source| progress.starts.iter().find(|(topic, _)| *topic == source.topic));
            let start = |(topic, offset): &(String, i64)| PartitionOffset {
                topic: topic.clone(),
                partition: task.partition,
                offset: 0.max(*offset),
            };
            sum.starting_offsets.extend(starts.map(start));

            (sum.matched, sum.failed) =
                (limits::sum(sum.matched, progress.matched), limits::sum(sum.failed, progress.failed));
            sum.failure =
                sum.failure.or_else(|| Some(clip(progress.failure.as_ref()?, MAX_MESSAGE_BYTES).to_owned()));
            parked = parked.or_else(|| {
                let problem = progress.parked.as_ref()?;
                Some(NotReady::new(
                    condition_reason(problem),
                    format!("parked in task {task}: {}", clip(&problem.message, MAX_MESSAGE_BYTES)),
                ))
            });
        }
        let starting = (silent > 0).then(|| {
            NotReady::new(
                Reason::Starting,
                "some tasks do not run it yet; if that lasts, see the app's status",
            )
        });
        ((silent == 0).then_some(sum), parked.or(starting))
    }
}
