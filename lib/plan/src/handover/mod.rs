//! The operator's half of a hand-over. The pod's half is [`crate::control::duty`].
//!
//! Invariant: at most one process can commit for a task, and it has read all that the others
//! committed. A move therefore has three steps that never swap places: the revocation is committed;
//! the grant ends, by the owner's release or by a fence; a grant with a new number is committed.
//!
//! Everything here is a function of the control topic, so a new leader carries on where the last
//! one stopped. `state` must hold only committed records. It may be stale: a leader that has missed
//! another's records is fenced, and commits nothing.

#[cfg(test)]
mod model;

use crate::{
    Ordinal, TaskId,
    control::{ControlRecord, ControlState, Grant, GrantNumber},
};

/// The task's grant, if it is revoked and its owner may still be committing.
pub fn awaiting_release(state: &ControlState, task: &TaskId) -> Option<Grant> {
    let grant = state.assignments.get(task)?.grant;
    // A release counts only for the grant that it names. An older one may arrive late.
    (grant.revoked && state.releases.get(task) != Some(&grant.number)).then_some(grant)
}

/// The grant that the task should have next, on its way to `wanted`. It is the current one when
/// the task has arrived, or has to wait.
pub fn next_grant(state: &ControlState, task: &TaskId, wanted: Option<Ordinal>) -> Option<Grant> {
    let fresh = |number| wanted.map(|owner| Grant { number: GrantNumber(number), owner, revoked: false });
    let Some(current) = state.assignments.get(task).map(|assignment| assignment.grant) else {
        return fresh(1);
    };
    if !current.revoked {
        return Some(Grant { revoked: wanted != Some(current.owner), ..current });
    }
    if awaiting_release(state, task).is_some() {
        return Some(current);
    }
    // A revocation is never taken back, even for the same owner: it may have let go already.
    current.number.0.checked_add(1).and_then(fresh).or(Some(current))
}

/// One attempt to fence a pod that does not release its tasks.
///
/// Make it before initialising the pod's transactional id. It covers only what was revoked by then:
/// after an earlier fence, the pod could have initialised again and taken up a grant that still stood.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    covers: Vec<(TaskId, GrantNumber)>,
}

impl Fence {
    pub fn begin(state: &ControlState, ordinal: Ordinal) -> Self {
        let awaited = |task: &TaskId| {
            let grant = awaiting_release(state, task).filter(|grant| grant.owner == ordinal)?;
            Some((task.clone(), grant.number))
        };
        Self { covers: state.assignments.keys().filter_map(awaited).collect() }
    }

    /// Call it only when Kafka has confirmed the fence. The operator writes these releases in the
    /// pod's place, so that no later leader has to fence it again.
    pub fn succeeded(self) -> Vec<ControlRecord> {
        self.covers.into_iter().map(|(task, grant)| ControlRecord::Release { task, grant }).collect()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::control::Assignment;

    fn grant(number: u64, owner: u32, revoked: bool) -> Grant {
        Grant { number: GrantNumber(number), owner: Ordinal(owner), revoked }
    }

    pub fn state(grant: Option<Grant>, released: Option<GrantNumber>) -> ControlState {
        let task = TaskId::new(0, 0);
        let assignment = grant.map(|grant| Assignment { grant, standbys: [].into() });
        ControlState {
            assignments: assignment.map(|assignment| (task.clone(), assignment)).into_iter().collect(),
            releases: released.map(|grant| (task, grant)).into_iter().collect(),
            ..Default::default()
        }
    }

    #[rstest]
    #[case::a_new_task_is_granted(None, None, Some(1), grant(1, 1, false))]
    #[case::a_task_in_place_stays(Some(grant(4, 1, false)), None, Some(1), grant(4, 1, false))]
    #[case::a_move_starts_with_a_revocation(Some(grant(4, 0, false)), None, Some(1), grant(4, 0, true))]
    #[case::an_old_release_does_not_count(Some(grant(4, 0, true)), Some(3), Some(1), grant(4, 0, true))]
    #[case::a_revocation_is_not_taken_back(Some(grant(4, 0, true)), None, Some(0), grant(4, 0, true))]
    #[case::a_released_task_gets_a_new_number(Some(grant(4, 0, true)), Some(4), Some(0), grant(5, 0, false))]
    #[case::an_unwanted_task_stays_revoked(Some(grant(4, 0, true)), Some(4), None, grant(4, 0, true))]
    fn a_move_takes_one_step_at_a_time(
        #[case] current: Option<Grant>,
        #[case] released: Option<u64>,
        #[case] wanted: Option<u32>,
        #[case] next: Grant,
    ) {
        let state = state(current, released.map(GrantNumber));
        assert_eq!(next_grant(&state, &TaskId::new(0, 0), wanted.map(Ordinal)), Some(next));
    }

    #[test]
    fn a_fence_covers_only_what_its_pod_had_lost_before_it_began() {
        let covered =
            |grant, ordinal| Fence::begin(&state(Some(grant), None), Ordinal(ordinal)).succeeded().len();
        assert_eq!(covered(grant(4, 0, true), 0), 1);
        assert_eq!(covered(grant(4, 0, false), 0), 0);
        assert_eq!(covered(grant(4, 0, true), 1), 0);
    }
}
