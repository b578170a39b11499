//! The pod's half of a hand-over: what the control topic asks of one pod.

use super::{Assignment, GrantNumber, PodRecord};
use crate::Ordinal;

/// Whether a pod may initialise its ordinal's transactional id, which fences any other holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Recorded,
    /// It may, but seldom: two such pods would otherwise fence each other without end.
    Unrecorded,
    Retired,
}

pub fn standing(record: Option<&PodRecord>, uid: &str) -> Standing {
    match record {
        Some(record) if record.uid.as_deref() == Some(uid) => Standing::Recorded,
        Some(record) if record.retired.iter().any(|retired| retired == uid) => Standing::Retired,
        _ => Standing::Unrecorded,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Read the stable offsets, restore and run, under this grant.
    Run(GrantNumber),
    /// Commit a transaction that holds the task's offsets, then write a release of this grant.
    Release(GrantNumber),
    /// Forget the held grant without committing. It was fenced, so a commit could only fail.
    Abandon,
    Standby,
    None,
}

/// `assignment` must have been read after the pod initialised its transactional id, and `held` is
/// the grant that it took up since.
///
/// A grant that was already revoked when the pod first saw it is never released. The operator may
/// have fenced before this initialisation, so committing the task's offsets could overwrite the
/// next owner's.
pub fn duty(assignment: Option<&Assignment>, me: Ordinal, held: Option<GrantNumber>) -> Duty {
    let mine = assignment.map(|assignment| assignment.grant).filter(|grant| grant.owner == me);
    match (mine, held) {
        (Some(grant), Some(held)) if grant.number == held && grant.revoked => Duty::Release(held),
        (Some(grant), Some(held)) if grant.number == held => Duty::Run(held),
        (_, Some(_)) => Duty::Abandon,
        (Some(grant), None) if !grant.revoked => Duty::Run(grant.number),
        _ if assignment.is_some_and(|assignment| assignment.standbys.contains(&me)) => Duty::Standby,
        _ => Duty::None,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::control::Grant;

    #[rstest]
    #[case::a_new_grant_runs(0, false, None, Duty::Run(GrantNumber(5)))]
    #[case::a_held_grant_is_released_once_revoked(0, true, Some(5), Duty::Release(GrantNumber(5)))]
    #[case::a_grant_that_was_never_held_is_not_released(0, true, None, Duty::Standby)]
    #[case::an_older_grant_does_not_count_for_a_newer_one(0, true, Some(4), Duty::Abandon)]
    #[case::a_task_that_went_elsewhere_is_abandoned(1, false, Some(4), Duty::Abandon)]
    fn a_pod_follows_its_grant(
        #[case] owner: u32,
        #[case] revoked: bool,
        #[case] held: Option<u64>,
        #[case] want: Duty,
    ) {
        let grant = Grant { number: GrantNumber(5), owner: Ordinal(owner), revoked };
        let assignment = Assignment { grant, standbys: [Ordinal(0)].into() };
        assert_eq!(duty(Some(&assignment), Ordinal(0), held.map(GrantNumber)), want);
    }

    #[rstest]
    #[case("new", Standing::Recorded)]
    #[case("old", Standing::Retired)]
    #[case("newer", Standing::Unrecorded)]
    fn a_pod_stands_by_its_uid(#[case] uid: &str, #[case] want: Standing) {
        let record = PodRecord { uid: Some("new".into()), retired: vec!["old".into()], ..Default::default() };
        assert_eq!(standing(Some(&record), uid), want);
    }
}
